"""Tuning and comparing, against closed forms and fresh runs."""

import dataclasses
import json

import jax
import numpy as np
import pytest
from reference import assert_mean_is
from scipy import stats

import gregret_jax as gr

BANDIT = gr.Gaussian([0.5, 0.4, 0.1])
TWO_ARMS = {"arms": 2, "horizon": 1000, "sigma": 1.0}


def explore_then_commit(m, gaps=None):
    """The worst regret on two unit-variance arms at T = 1000."""
    gaps = np.linspace(0, 1, 2001) if gaps is None else gaps
    return (gaps * (m + (1000 - 2 * m) * stats.norm.sf(gaps * np.sqrt(m / 2)))).max()


@pytest.mark.extended
@pytest.mark.parametrize("m", [10, 100])
def test_the_search_matches_explore_then_commits_closed_form(m, key):
    worst = gr.worst_case(
        gr.ExploreThenCommit(m), gr.Identity(), **TWO_ARMS, key=key, final_runs=4e5
    )
    assert worst.regret == pytest.approx(explore_then_commit(m), rel=0.01)
    assert explore_then_commit(m, worst.gaps) > 0.99 * explore_then_commit(m)


@pytest.mark.extended
def test_tune_matches_explore_then_commits_minimax_value(key):
    minimax = min(map(explore_then_commit, range(1, 500)))
    tuned = gr.tune(gr.ExploreThenCommit(), gr.Identity(), **TWO_ARMS, key=key)
    assert explore_then_commit(tuned.setting["m"]) < 1.02 * minimax
    assert tuned.worst.regret == pytest.approx(minimax, rel=0.02)
    assert tuned.default.regret == pytest.approx(explore_then_commit(63), rel=0.02)
    # The pool's instances cost no more than the worst case, and nearly that at the best setting.
    tried = tuned.tried.set_index("m")
    truth = np.array([explore_then_commit(m) for m in tried.index])
    assert (tried["regret"] < 1.001 * truth + 4 * tried["stderr"]).all()
    assert tried["regret"][tuned.setting["m"]] == pytest.approx(minimax, rel=0.03)


def test_the_settings_tried_are_listed_and_drawn(key):
    size = {"bandit": BANDIT, "horizon": 200}
    tuned = gr.tune(
        gr.MOSS(), gr.Identity(), parameters={"c": (0.5, 8)}, **size, rtol=0.03, key=key
    )
    tried = tuned.tried
    assert list(tried) == ["c", "regret", "stderr"]
    assert tried["c"].is_unique
    assert tuned.setting["c"] in set(tried["c"])
    for c, regret, stderr in tried.iloc[[0, -1]].to_numpy():
        assert abs(regret - gr.exact_regret(gr.MOSS(c), BANDIT, horizon=200)) < 4 * stderr
    drawn = {x.get_label(): x.get_xydata().tolist() for x in gr.plots.tuning(tuned).lines}
    assert drawn["tried"] == tried[["c", "regret"]].to_numpy().tolist()
    assert drawn["tuned"] == [[tuned.setting["c"], tuned.worst.regret]]
    with pytest.raises(ValueError, match="parameter"):
        gr.plots.tuning(tuned, "a")

    both = dataclasses.replace(
        tuned,
        setting=tuned.setting | {"d": 1.0},
        _tried=np.insert(tried.to_numpy(), 1, 1.0, axis=1),
    )
    first = gr.plots.tuning(both)
    assert [ax.get_xlabel() for ax in first.figure.axes] == ["c", "d"]


@pytest.mark.extended
def test_tune_is_not_fooled_by_under_exploration(gregret, key):
    line = "tune --policy ucb1 --parameter a=0.1:8 --arms 3 --horizon 500 --sigma 0.25 --json"
    result = json.loads(gregret(line)[1])
    assert not result["proved"]
    assert "needs a > 2" in result["notes"][0]
    assert result["regret"] < 0.8 * result["default"]["regret"]

    policy, size = gr.UCB1(**result["setting"]), {"horizon": 500, "runs": 100_000, "key": key}
    again = gr.simulate(policy, gr.Gaussian(result["means"], 0.25), **size)
    assert_mean_is(again.regret(), result["regret"], result["stderr"], resolves=0.05)
    others = gr.instances.equal_gaps(3, np.geomspace(0.03, 1, 8), sigma=0.25)
    estimate = gr.simulate(policy, others, **size).estimate()
    assert (estimate.mean - 4 * estimate.stderr).max() < 1.01 * result["regret"]


@pytest.mark.extended
def test_tune_varies_several_parameters_of_a_users_policy(key):
    class Detuned(gr.BonusPolicy):
        """UCB1 with a = 1 at (2, 3), and more eager anywhere else."""

        x: float = 1.0
        y: int = 8

        def bonus(self, count, t, setting):
            a = 1 + (self.x - 2) ** 2 + (self.y - 3) ** 2
            return setting.sigma * (a * jax.numpy.log(t) / count) ** 0.5

    tuned = gr.tune(Detuned(), gr.Identity(), arms=2, horizon=200, sigma=0.3, runs=64, key=key)
    assert tuned.setting == {"x": pytest.approx(2, abs=0.5), "y": 3}
    assert "none for Detuned" in tuned._repr_html_()


@pytest.mark.parametrize(
    ("policy", "parameters", "message"),
    [
        (gr.Greedy(), None, "1 to 4 parameters, got 0"),
        (gr.UCB1(), "alpha", "known: a, sigma"),
        (gr.UCB1(), {"a": (4, 1)}, r"must be \(low, high\)"),
        (gr.UCB1(), {"a": (-1, 1)}, "a must be between 0"),
        (gr.UCB1(), "sigma", "no usual range"),
    ],
)
def test_tune_refuses_a_bad_range_before_any_work(policy, parameters, message, key):
    with pytest.raises(ValueError, match=message):
        gr.tune(policy, gr.Identity(), parameters=parameters, arms=2, horizon=1e9, key=key)


@pytest.mark.parametrize("arms", [3, pytest.param(20, marks=pytest.mark.extended)])
def test_noise_by_arm_gives_every_policy_the_same_rewards(arms, key):
    bandit = gr.Gaussian(np.linspace(0, 0.3, arms))
    size = {"horizon": 100, "runs": 256, "key": key, "trajectory": True}
    runs = gr.simulate(gr.UCB1([0.5, 8]), bandit, noise="arm", **size)
    assert (runs.actions[0] != runs.actions[1]).any()
    for arm in range(arms):
        first, second = (runs.rewards[i, 0][runs.actions[i, 0] == arm] for i in range(2))
        np.testing.assert_array_equal(first[: len(second)], second[: len(first)])
    noise = runs.rewards[1] - bandit.means[runs.actions[1]]
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert len(np.unique(noise[0].round(6))) == 100
    with pytest.raises(ValueError, match='does not support noise="arm"'):
        gr.simulate(gr.UCB1(), bandit, horizon=10, key=key, noise="arm", engine="leap")


def test_compare_ranks_with_paired_errors_and_marks_ties(key):
    policies = {
        "wide": gr.UCB1(8),
        "one": gr.UCB1(2),
        "twin": gr.UCB1(2.0001),
        "near": gr.UCB1(2.2),
    }
    ranking = gr.compare(policies, gr.Identity(), bandit=BANDIT, horizon=500, key=key)
    places = {each.label: (each.rank, each.tied) for each in ranking}
    assert places == {"one": (1, True), "twin": (1, True), "near": (3, False), "wide": (4, False)}
    near, plain = (
        ranking[2],
        gr.simulate(gr.UCB1([2, 2.2]), BANDIT, horizon=500, runs=40_000, key=key),
    )
    assert near.behind_stderr < near.stderr / 2
    difference = np.diff(plain.regret(), axis=0)[0]
    assert_mean_is(difference, near.behind, near.behind_stderr, resolves=0.5)
    assert "1=" in str(ranking)


@pytest.mark.extended
def test_compare_at_the_worst_cases(gregret, tmp_path):
    line = "compare --policy uniform --policy explore-then-commit:10 --arms 2 --horizon 1000"
    first, second = json.loads(gregret(f"{line} --json --plot {tmp_path}/r.svg")[1])["ranking"]
    assert first["regret"] == pytest.approx(explore_then_commit(10), abs=4 * first["stderr"])
    assert (second["policy"], second["gaps"]) == ("uniform", [0, 1])
    assert second["regret"] == pytest.approx(500, abs=4 * second["stderr"])
    assert (tmp_path / "r.svg").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--policy moss --arms 2", "two or more policies"),
        ("--policy moss --policy ucb1", "either --means"),
        ("--policy moss --policy exp3 --arms 2", "Exp3 does not support Gaussian"),
    ],
)
def test_compare_refuses_bad_input_before_any_work(gregret, options, message):
    status, _, errors = gregret(f"compare {options} --horizon 1e9")
    assert status == 2
    assert message in errors
