"""What a command does before its work, and what it says of the time left."""

import subprocess
import sys

import pytest

import gregret_jax as gr
from gregret_jax._support import progress
from gregret_jax.cli.options import POLICY_HELP
from gregret_jax.policies import POLICIES
from gregret_jax.sweeps import forecast
from gregret_jax.tuning.measurement import MAX_RUNS


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout


@pytest.mark.parametrize("line", ["--help", "run --help", "search --polcy moss"])
def test_help_and_a_mistyped_option_do_not_import_jax(line):
    program = f"import sys; from gregret_jax.cli import main; main({line!r}.split())"
    assert python(f"{program}; print('numpy' in sys.modules)").endswith("False\n")


def test_a_submodule_can_be_the_first_name_used():
    assert python("import gregret_jax as gr; print(gr.instances.equal_gaps(3, 1).arms)") == "3\n"


def test_the_help_agrees_with_the_library(gregret):
    assert POLICY_HELP.startswith(f"{', '.join(POLICIES)}, or ")
    assert str(MAX_RUNS) in gregret("run --help")[1]


def test_the_time_left_leaves_out_the_wait_for_the_first_work(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    clock, lines = progress.Clock("job"), []
    for now[0], fraction in (1, 0), (30, 0.1), (31, 0.101), (40, 0.2):
        clock.tell(fraction)
        lines.append(clock.line())
    assert lines == [
        "job: 1 s so far",
        "job: 10% after 30 s",
        "job: 10% after 31 s",
        "job: 20% after 40 s, about 80 s left",
    ]


def test_a_dry_run_scales_its_probe_to_the_work(monkeypatch, tmp_path):
    spec = {"policies": "thompson", "horizon": 1e6, "arms": 20, "runs": 1000}
    spec["instances"] = [{"family": "equal-gaps", "gap": [0.1, 0.3]}]
    monkeypatch.setattr(forecast, "_probe", lambda policy, bandit: (2.0, 1e-9))
    seconds = gr.sweep(spec, tmp_path, dry_run=True).seconds
    assert seconds == pytest.approx(2 + 2 * 1000 * 1e6 * 20 * 1e-9)
