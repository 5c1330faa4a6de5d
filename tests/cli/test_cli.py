import json
import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import jax
import matplotlib
import pytest

import gregret_jax as gr
from gregret_jax.present.command_figures import curve_figure

RUN = "run --policy ucb1:a=3 --means 0.5,0.4,0.1 --horizon 1000"
SEARCH = "search --policy MOSS --g power:0.5 --arms 5 --horizon 1_000 --sigma 1"


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_run_reports_what_python_computes(gregret):
    status, out, _ = gregret(f"{RUN} --g sqrt --g hinge:epsilon=0.1 --runs 1e2 --seed 5 --json")
    result = strict_json(out)
    bandit, g = gr.Gaussian([0.5, 0.4, 0.1]), gr.Power(0.5)
    runs = gr.simulate(gr.UCB1(3), bandit, horizon=1000, runs=100, key=jax.random.key(5))
    assert status == 0
    assert (result["regret"], result["stderr"]) == (runs.estimate(g).mean, runs.estimate(g).stderr)
    assert result["pulls"] == runs.pulls.mean(axis=0).tolist()
    assert result["results"][1]["regret"] == pytest.approx(0.3 * result["pulls"][2])
    assert result["asymptotic_rate"] == pytest.approx(2 * (0.1**-1.5 + 0.4**-1.5))
    assert result["instance_upper"] == pytest.approx(1000 * 0.4**0.5)


@pytest.mark.extended
def test_run_reaches_a_trillion_rounds_and_obeys_engine(gregret):
    result = strict_json(gregret(f"{RUN} --horizon 1e12 --runs 16 --json")[1])
    assert (result["engine"], sum(result["pulls"])) == ("leap", 1e12)
    assert strict_json(gregret(f"{RUN} --runs 16 --engine leap --json")[1])["engine"] == "leap"


def test_sigma_on_bernoulli_arms_is_ignored_aloud(gregret):
    _, plain, quiet = gregret(f"{RUN} --rewards bernoulli --json")
    status, out, err = gregret(f"{RUN} --rewards bernoulli --json --sigma 1")
    assert (status, out, quiet, err.count("\n")) == (0, plain, "", 1)
    assert "sigma = 1.0 is ignored" in err


def test_run_gives_null_where_there_is_no_number(gregret):
    result = strict_json(gregret(f"{RUN} --g piecewise:0=1,1=1 --runs 1 --json")[1])
    assert result["regret"] == 1000
    assert result["stderr"] is result["instance_upper"] is result["asymptotic_rate"] is None


@pytest.mark.extended
def test_run_prints_a_table_warns_and_plots(gregret, tmp_path):
    line = "run --policy ucb1:0.5 --means -1,-1.5 --sigma 0.5 --horizon 1e4 --runs 256"
    status, out, _ = gregret(f"{line} --g identity --g mistakes --plot {tmp_path}/curve.png")
    assert status == 0
    assert "mistakes: Rare runs with a large regret may make" in out
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.extended
def test_search_as_json_and_as_a_plot(gregret, tmp_path):
    status, out, _ = gregret(f"{SEARCH} --json --plot {tmp_path}/worst.svg")
    result = strict_json(out)
    assert status == 0
    assert result["regret"] == pytest.approx(202.5, rel=0.02)
    assert result["minimax_lower"] < result["regret"] < result["minimax_upper"]
    assert gr.Gaussian(result["means"]).gaps.tolist() == result["gaps"]
    assert ElementTree.parse(tmp_path / "worst.svg").getroot().tag.endswith("svg")


@pytest.mark.extended
def test_search_says_why_a_bound_is_missing(gregret, tmp_path):
    line = "search --policy ftl --g mistakes --arms 2 --horizon 12 --rewards Bernoulli --runs 16"
    status, out, _ = gregret(f"{line} --plot {tmp_path}/worst.pdf")
    assert status == 0
    for words in "Gaussian arms only", "No sharper upper bound", "only approached":
        assert words in out


def test_bounds_lists_what_applies_and_why_the_rest_do_not(gregret):
    line = "bounds --policy moss --g power:0.5 --arms 10 --horizon 1e4 --sigma 1"
    result = strict_json(gregret(f"{line} --json")[1])
    assert result["minimax_lower"] == pytest.approx(304.72227)
    assert (result["minimax_upper"], result["instance_upper"]) == (1e4, None)
    status, out, _ = gregret(line)
    assert status == 0
    assert "304.722 *" in out
    for record in result["bounds"]:
        assert record["name"] in out
        assert (record["reason"] or f"{record['value']:,.6g}") in out


def test_bounds_on_an_instance_keep_the_rate_apart(gregret):
    line = "bounds --policy ucb1 --means 1,0.9,0.8,0.5 --horizon 1e4"
    result = strict_json(gregret(f"{line} --json")[1])
    assert [result["instance_upper"], result["asymptotic_rate"]] == pytest.approx([2545.5274, 34])
    assert "at no finite T" in gregret(line)[1]


def test_labels_stay_text(tmp_path, key):
    bandit = gr.Gaussian([0.5, 0.4, 0.1])
    runs = gr.simulate(gr.MOSS(), bandit, horizon=9, runs=64, checkpoints=[0, 9], key=key)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure = curve_figure(runs, {"$a_b$": gr.Identity()}, r"$\oops$")
        figure.savefig(tmp_path / "curve.svg")
    assert "g = $a_b$" in (tmp_path / "curve.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bounds --policy moss --horizon 10", "pass --arms"),
        ("bounds --arms 3 --means 1,0 --horizon 10", "make them agree"),
        ("bounds --arms 3 --horizon 10 --g piecewise:0=1,1=1", "g(0) = 1"),
        (f"{RUN} --policy mos", "did you mean 'moss'"),
        (f"{RUN} --policy ucb2:alpah=1", "did you mean 'alpha'"),
        (f"{RUN} --policy ucb1:a=1,a=2", "twice"),
        (f"{RUN} --policy ftl:3", "0 unnamed"),
        (f"{RUN} --g pwer:2", "did you mean 'power'"),
        (f"{RUN} --g power", "needs its alpha"),
        (f"{RUN} --g piecewise:0,1", "write points"),
        (f"{RUN} --g power:1e3 --means 0,10", "g returned inf"),
        (f"{RUN} --means 0.5,nan", "nan"),
        (f"{RUN} --means 0.5", "at least 2 arms"),
        (f"{RUN} --means '0.5;0.1'", "separated by commas"),
        (f"{RUN} --means 1.5,0 --rewards bernoulli", "1.5"),
        (f"{RUN} --sigma 0", "sigma"),
        (f"{RUN} --horizon 10.5", "10.5"),
        (f"{RUN} --horizon -3", "-3"),
        (f"{RUN} --horizon 1e30", "at most"),
        (f"{RUN} --runs 1e9", "limit"),
        (f"{RUN} --seed 4294967296", "seed"),
        (f"{RUN} --plot missing/folder.png", "does not exist"),
        (f"{RUN} --plot curve.xyz", ".png"),
        (f"{RUN} --polcy moss", "--policy"),
        (f"{SEARCH} --arms 1", "at least 2"),
        (f"{SEARCH} --g identity", "one --g"),
        ("search --policy moss --arms 2 --horizon 9 --g piecewise:0=1,1=1", "g(0) = 1"),
        ("search --policy moss", "--arms"),
        ("serch", "'search'"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(gregret, line, message):
    status, out, err = gregret(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("command", ["", "run", "search"])
def test_help_has_examples(gregret, command):
    status, out, _ = gregret(f"{command} --help")
    assert status == 0
    assert f"gregret {command or 'search'} --policy" in out


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.extended
def test_long_work_shows_a_bar_and_ctrl_c_stops_it():
    # A test runner in the background passes on an ignored SIGINT.
    script = "import runpy, signal; signal.signal(2, signal.default_int_handler)"
    script += "; runpy.run_module('gregret_jax', run_name='__main__')"
    line = f"{RUN} --horizon 2e9 --rewards bernoulli --json"
    with subprocess.Popen(
        [sys.executable, "-c", script, *line.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"},
    ) as process:
        try:
            shown = b""
            while b"simulating" not in shown:
                shown += (more := process.stderr.read(64))
                assert more, shown
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=30)
        finally:
            process.kill()
    assert (process.returncode, out) == (130, b"")
    assert b"Traceback" not in err


def test_importing_changes_no_setting_and_loads_nothing_heavy():
    script = """
import sys, jax
before = dict(jax.config.values)
import gregret_jax.cli
assert {name: jax.config.values[name] for name in before} == before
assert "matplotlib" not in sys.modules
jax.config.update("jax_num_cpu_devices", 3)  # refused once a backend has started
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_fault_in_the_library_is_not_blamed_on_the_input(gregret, monkeypatch):
    monkeypatch.setattr("gregret_jax.engines.tiling.tiling_for", lambda *_: int("wide"))
    status, _, errors = gregret("run --policy moss --means 0.5,0.4 --horizon 10")
    assert status == 1
    assert "Traceback" in errors
