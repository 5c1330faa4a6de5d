"""What long jobs say while they work."""

import signal
import subprocess
import sys
import threading
import types

import jax
import numpy as np
import pytest

import gregret_jax as gr
from gregret_jax._support import progress
from gregret_jax.estimation import sampler, weighting

BANDIT = gr.Gaussian([0.5, 0.4])


@pytest.fixture
def notebook(monkeypatch):
    """The texts that a cell has shown, and an event that is set with the first."""
    texts, has_shown = [], threading.Event()

    def show(data, raw):
        texts.append(data["text/plain"])
        has_shown.set()

    def display(data, raw, display_id):
        return types.SimpleNamespace(update=show)

    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    module = types.SimpleNamespace(display=display)
    monkeypatch.setitem(sys.modules, "IPython.display", module)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    return texts, has_shown


def test_a_notebook_shows_the_outermost_call_and_then_clears_it(notebook, key):
    texts, has_shown = notebook

    def g(gap):
        assert has_shown.wait(60)
        return gap

    gr.compare([gr.MOSS(), gr.UCB1()], g, bandit=BANDIT, horizon=20, runs=8, key=key)
    assert {text.partition(":")[0] for text in texts[:-1]} == {"comparing"}
    assert texts[-1] == ""


def test_a_progress_of_ones_own_replaces_the_display(notebook, key):
    seen = []
    gr.simulate(gr.MOSS(), BANDIT, horizon=20, key=key, progress=seen.append)
    assert (notebook[0], seen[-1]) == ([], 1)


def test_a_job_of_over_an_hour_says_so_once(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    display = progress.Display("starting")
    report = display.clock.stage("measuring")
    for now[0], fraction in (1, 1e-6), (4, 1.01e-4), (7, 2.01e-4):
        report(fraction)
        display._show()
    [warning] = [x for x in capsys.readouterr().err.splitlines() if "raise rtol" in x]
    assert "8.3 h" in warning


@pytest.mark.parametrize("call", ["measure", "bayes_regret"])
def test_the_fraction_follows_the_runs_and_counts_the_pilot(call, monkeypatch, key):
    played, seen, real = [0], [], sampler.Sampler.request

    def counted(self, key, runs, *more):
        played[0] += runs
        return real(self, key, runs, *more)

    monkeypatch.setattr(sampler.Sampler, "request", counted)
    size = {"horizon": 50, "key": key, "progress": lambda x: seen.append((played[0], x))}
    if call == "measure":
        gr.measure(gr.UCB1(), BANDIT, rtol=0.5, **size)
    else:
        gr.bayes_regret(
            gr.UCB1(), lambda key: gr.Gaussian(jax.random.uniform(key, (2,))), runs=1000, **size
        )
    runs, fractions = np.transpose(list(dict(seen).items()))
    assert runs[0] == weighting.PILOT_RUNS
    np.testing.assert_allclose(fractions, runs / runs[-1], rtol=1e-6)


@pytest.mark.extended
@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
@pytest.mark.parametrize(
    "line",
    ["run --means 0.5,0.4 --rtol 0.02", "search --arms 3"],
)
def test_an_endless_command_says_so_and_ends_at_ctrl_c(line):
    command = [sys.executable, "-m", "gregret_jax", *line.split(), "--policy", "thompson"]
    # A shell's background job ignores SIGINT, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*command, "--horizon", "1e9"], stderr=subprocess.PIPE, text=True) as job:
        timer = threading.Timer(120, job.kill)
        timer.start()
        warning = next((x for x in job.stderr if x.startswith("This will take")), "")
        job.send_signal(signal.SIGINT)
        assert job.wait() == 130
        timer.cancel()
    assert "To shorten it" in warning
