PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA_VENV ?= .venv-cuda-compiler
GPU_VENV ?= .venv-gpu
GPU_EXTRA ?= cuda12
NEWEST_PYTHON ?= 3.14
CHECK_VENV := $(if $(findstring --cpu,$(ARGS)),$(VENV),$(GPU_VENV))
# These use JAX's traces and settings, and every other dependency.
SHORT_SUITE := -m "not slow" tests/objectives/test_enclosure.py tests/engines/test_identity.py \
	tests/test_settings.py tests/test_dependencies.py tests/exact/test_traced.py

.PHONY: demo test test-extended test-slow test-oldest test-newest lint benchmark experiments atlas notebooks docs gpu-compile gpu-check minimax-table constants noise accuracy

demo: $(VENV)/.installed
	$(BIN)/gregret search --policy moss --g power:0.5 --arms 10 --horizon 1e4 --sigma 1

# BLAS's idle threads would spin on the other worker's core.
test test-extended: export OPENBLAS_NUM_THREADS = 1

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2

test-extended: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m extended

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -m slow

test-oldest: .venv-oldest/.installed
	.venv-oldest/bin/pytest $(SHORT_SUITE)

test-newest: .venv-newest/.installed
	.venv-newest/bin/pytest -W error::DeprecationWarning $(SHORT_SUITE)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/.installed-dev
	$(BIN)/python -m experiments.benchmarks.engines
	$(BIN)/python -m experiments.benchmarks.policies
	$(BIN)/python -m experiments.benchmarks.objectives
	$(BIN)/python -m experiments.benchmarks.questions
	$(BIN)/python -m experiments.benchmarks.classes
	$(BIN)/python -m experiments.benchmarks.tables
	$(BIN)/python -m experiments.benchmarks.sweep
	$(BIN)/python -m experiments.benchmarks.choice
	$(BIN)/python -m experiments.benchmarks.release
	$(BIN)/python -m experiments.benchmarks.long_jobs
	$(BIN)/python -m experiments.benchmarks.long_searches

accuracy: $(VENV)/.installed
	$(BIN)/python -m experiments.benchmarks.accuracy $(ARGS)

experiments: $(VENV)/.installed
	$(BIN)/python -m experiments.papers.reproduce $(ARGS)

atlas: $(VENV)/.installed
	$(BIN)/python -m experiments.atlas $(ARGS)

minimax-table: $(VENV)/.installed
	$(BIN)/python -m experiments.minimax_table $(ARGS)

constants: $(VENV)/.installed
	$(BIN)/python -m experiments.moss_constants $(ARGS)

noise: $(VENV)/.installed
	$(BIN)/python -m experiments.noise_classes $(ARGS)

notebooks: $(VENV)/.installed-dev
	$(BIN)/jupyter execute notebooks/*.ipynb

docs: $(VENV)/.installed-dev
	$(BIN)/zensical build --strict --clean

gpu-compile: $(CUDA_VENV)/.installed
	$(CUDA_VENV)/bin/python -m experiments.gpu.compile $(ARGS)

gpu-check: $(CHECK_VENV)/.installed
	$(CHECK_VENV)/bin/python -m experiments.gpu.check $(ARGS)

$(GPU_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/python -m pip install --quiet --editable ".[$(GPU_EXTRA)]"
	@touch $@

# The budgets hold for one compiler, so its version is fixed.
$(CUDA_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(CUDA_VENV)
	$(CUDA_VENV)/bin/python -m pip install --quiet --editable . nvidia-cuda-nvcc-cu12==12.9.86 \
		$(addsuffix ==0.10.2,jax jaxlib jax-cuda12-plugin jax-cuda12-pjrt)
	@touch $@

.venv-oldest/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --editable . pytest hypothesis \
		$$(.venv-oldest/bin/python .ci/oldest.py)
	@touch $@

.venv-newest/.installed: pyproject.toml
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-newest" --channel conda-forge \
		python=$(NEWEST_PYTHON) pip
	.venv-newest/bin/python -m pip install --quiet --editable . pytest hypothesis
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@touch $@ $(VENV)/.installed
