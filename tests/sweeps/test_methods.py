"""A result from a method that was later corrected is marked, computed again, and kept."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import gregret_jax as gr
from gregret_jax.sweeps import methods, runner
from gregret_jax.sweeps.spec import read_spec

STORES = Path(__file__).parents[1] / "stores" / "format-1"
SPEC = {"policies": "uniform", "instances": [0.5, 0.4], "horizon": 10, "runs": 8}


@pytest.mark.extended
def test_a_search_of_the_first_release_is_computed_again(tmp_path):
    folder = shutil.copytree(STORES / "disaster", tmp_path / "copy")
    files, old = set(folder.glob("parts/*")), gr.load(folder)
    assert (old["regret"].item(), old["outdated"].item()) == (1.0, True)
    assert "outdated" in repr(gr.table(old))
    assert gr.sweep(STORES / "disaster.toml", folder).reused == 0
    new = gr.load(folder)
    assert new["regret"].item() == pytest.approx(3.5, rel=0.1)
    assert not new["outdated"].item()
    assert files < set(folder.glob("parts/*"))
    assert gr.load(folder, outdated=True)["regret"].item() == 1.0
    assert gr.sweep(STORES / "disaster.toml", folder).reused == 1


@pytest.mark.parametrize(("rewards", "is_kept"), [("beta", False), ("bernoulli", True)])
@pytest.mark.extended
def test_only_the_corrected_families_are_simulated_again(rewards, is_kept, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(methods, "VERSION", 1)
        gr.sweep(SPEC | {"rewards": rewards}, tmp_path)
    assert gr.load(tmp_path)["outdated"].item() != is_kept
    assert gr.sweep(SPEC | {"rewards": rewards}, tmp_path, dry_run=True).reused == is_kept
    assert f"gregret-jax {gr.__version__}" in gr.load(tmp_path)["versions"].item()
    assert gr.__version__ != "0.1.0"


def test_a_given_number_of_final_runs_is_played():
    spec = {"kind": "search", "policies": "moss", "arms": 2, "horizon": 10, "runs": 16}
    usual, given = read_spec(spec), read_spec(spec | {"search": {"final_runs": 2048}})
    assert usual.search.final_runs is None
    assert given.search.final_runs == 2048
    assert usual.cells[0].id != given.cells[0].id


def test_each_instance_assumes_its_own_noise():
    study = read_spec(SPEC | {"rewards": "poisson", "instances": [[100, 90], [4, 1]]})
    assert [cell.sigma for cell in study.cells] == [10, 2]
    search = {"kind": "search", "arms": 2, "rewards": "exponential", "policies": "moss"}
    study = read_spec(search | {"horizon": 10, "search": {"mean_range": [1, 50]}})
    assert study.cells[0].sigma == 50


@pytest.mark.extended
def test_a_sweep_plays_and_reports_that_noise(tmp_path):
    spec = SPEC | {"policies": "ucb1", "rewards": "poisson", "horizon": 100}
    gr.sweep(spec | {"instances": [{"means": [[100, 90], [4, 1]]}]}, tmp_path)
    data = gr.load(tmp_path)
    assert data["assumed_sigma"].values.tolist() == [10, 2]
    key = jax.random.key(data["seed"].values.ravel()[1])
    direct = gr.simulate(gr.UCB1(), gr.Poisson([4, 1]), horizon=100, runs=8, key=key)
    np.testing.assert_array_equal(data["pulls"].values.squeeze()[1], direct.pulls)


def test_a_sweep_too_large_for_the_disk_is_refused(gregret, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "size_of", lambda task: (1, 3 * 10**12))
    monkeypatch.setattr(runner, "expected_seconds", lambda tasks, progress: 1.0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(10**9, 0, 10**9))
    with pytest.raises(ValueError, match=r"3 TB.*1 GB"):
        gr.sweep(SPEC, tmp_path / "results")
    assert not (tmp_path / "results").exists()
    (tmp_path / "s.toml").write_text('policies="moss"\ninstances=[0.5,0.4]\nhorizon=10')
    status, printed, errors = gregret(f"sweep {tmp_path}/s.toml --dry-run")
    assert (status, "about 3 TB" in printed, "1 GB free" in errors) == (2, True, True)


@pytest.mark.parametrize(
    ("family", "policy", "g", "has_scores", "is_outdated"),
    [
        ("gaussian", "moss:c=4", "power:0.5", False, False),
        ("gaussian", "batched:size=5,policy=ucb1:a=4", None, True, False),
        ("gaussian", "top-two-thompson:beta=0.5", None, False, False),
        ("gaussian", "sequential-halving", None, False, False),
        ("gaussian", "mine.Policy", None, False, True),
        ("mine.Family", "moss:c=4", None, False, True),
        ("gaussian", "moss:c=4", "timed:mine.f", False, True),
        ("gaussian", "delayed:rounds=5,policy=explore-then-commit", None, False, True),
        ("bernoulli", "top-two-thompson:beta=0.5", None, False, True),
        ("gaussian", "sequential-halving", "simple-regret", False, True),
        ("empirical", "uniform", None, True, True),
    ],
)
def test_just_the_kinds_that_were_wrong_are_outdated(family, policy, g, has_scores, is_outdated):
    part = methods.PartKind(family, policy, g, has_scores, None)
    assert methods.is_outdated(2, part) == is_outdated


@pytest.mark.extended
def test_a_batched_schedule_of_the_third_release_is_computed_again(tmp_path):
    folder = shutil.copytree(STORES / "batched", tmp_path / "copy")
    old = gr.load(folder)
    assert old["outdated"].values.ravel().tolist() == [True, False]
    assert gr.sweep(STORES / "batched.toml", folder).reused == 1
    assert gr.load(folder)["regret"].values.ravel() == pytest.approx([20, old["regret"][1].item()])
    assert gr.load(folder, outdated=True)["regret"][0].item() == old["regret"][0].item() > 30
