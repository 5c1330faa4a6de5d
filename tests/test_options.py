"""Every call, command and spec takes the options of the search that have a meaning for it."""

import inspect
import json

import jax
import pytest
import xarray as xr

import gregret_jax as gr

PROBLEM = ["arms", "horizon", "sigma", "rewards", "gap_range", "mean_range"]
SEARCH = ["starts", "steps", "optimizer", "runs", "final_runs", "engine"]
OWN = {"search": ["certify", "against"], "compare": []}
SMALL = {"arms": 2, "horizon": 30, "runs": 8, "starts": 2, "steps": 2, "final_runs": 50}


@pytest.mark.parametrize("command", ["search", "tune", "compare", "train", "minimax"])
def test_a_call_and_its_command_take_the_same_options(command, gregret):
    function = gr.worst_case if command == "search" else getattr(gr, command)
    keywords, text = inspect.signature(function).parameters, gregret(f"{command} --help")[1]
    for name in PROBLEM + SEARCH + OWN.get(command, ["certify"]):
        assert name in keywords
        assert f"--{name.replace('_', '-')}" in text or name == "optimizer"
    assert (keywords["runs"].default, keywords["starts"].default) == (256, 4)


def test_an_unknown_keyword_is_refused_and_so_is_one_that_a_bandit_settles(key):
    both, size = [gr.UCB1(), gr.Greedy()], {"horizon": 10, "key": key}
    with pytest.raises(TypeError, match="against"):
        gr.compare(both, gr.Identity(), arms=2, against=gr.MOSS(), **size)
    with pytest.raises(TypeError, match="gap_range"):
        gr.compare(both, gr.Identity(), bandit=gr.Gaussian([1, 0]), gap_range=(0, 1), **size)


def test_compare_keeps_to_a_range_of_gaps_and_a_number_of_runs(key):
    ranking = gr.compare(
        [gr.UCB1(), gr.MOSS()], gr.Identity(), **SMALL, gap_range=(0, 0.05), key=key
    )
    assert [each.bandit.gaps.max() for each in ranking] == [0.05, 0.05]
    assert ranking.to_pandas()["runs"].tolist() == [50, 50]


@pytest.mark.extended
def test_tuning_and_training_report_the_runs_that_were_asked_for(key):
    size = SMALL | {"certify": False, "key": key}
    tuned, trained = (
        gr.tune(gr.UCB1(), gr.Identity(), **size),
        gr.minimax(gr.Identity(), **size, mean_range=(0, 0.5)),
    )
    assert (tuned.worst.final_runs, tuned.worst.history.regret.shape) == (50, (2, 2))
    assert (trained.solved, trained.worst.final_runs) == (False, 50)
    assert trained.worst.gaps.max() <= 0.5


@pytest.mark.extended
def test_a_spec_a_command_and_a_call_search_against_a_rival_alike(tmp_path, gregret):
    search = {"against": "greedy", "starts": 2, "steps": 2, "final_runs": 50}
    spec = {"kind": "search", "policies": "ucb1", "arms": 2, "horizon": 30, "runs": 8}
    gr.sweep(spec | {"search": search}, tmp_path / "spec")
    stored = gr.load(tmp_path / "spec")
    seed = stored["seed"].item()
    direct = gr.worst_case(
        gr.UCB1(), gr.Identity(), **SMALL, against=gr.Greedy(), key=jax.random.key(seed)
    )
    flags = " ".join(f"--{name.replace('_', '-')} {x}" for name, x in (SMALL | search).items())
    line = f"search --policy ucb1 {flags} --seed {seed} --json --out {tmp_path / 'command'}"
    assert json.loads(gregret(line)[1])["regret"] == direct.regret == stored["regret"].item()
    xr.testing.assert_equal(gr.load(tmp_path / "command")["gaps"], stored["gaps"])
    assert "excess" in gr.table(stored).to_latex()
    assert gregret(f"report {tmp_path / 'spec'}")[0] == 0
    other = spec | {"search": search | {"against": "moss"}}
    assert gr.sweep(other, tmp_path / "spec", dry_run=True).reused == 0
