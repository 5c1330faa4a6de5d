"""Errors that cover the truth: of a late disaster, of runs that all agree, and of a near tie."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats

import gregret_jax as gr

WRONG = gr.SimpleRegret(gr.Mistakes())
STORES = Path(__file__).parents[1] / "stores" / "format-1"


def assert_near(found, truth):
    assert abs(found.mean - truth) < 4 * found.stderr < 0.25 * truth


@pytest.mark.extended
def test_a_disaster_in_the_last_phase_is_measured(key):
    # The far arms are dropped first. The other two then get 100 fresh pulls each.
    bandit = gr.Gaussian([0.9, 0.5, -3, -3], 0.5)
    found = gr.measure(gr.SequentialHalving(), bandit, WRONG, horizon=400, key=key, rtol=0.03)
    assert_near(found, stats.norm.sf(0.4 / (0.5 * 0.02**0.5)))


@pytest.mark.extended
def test_a_ranking_sees_that_disaster(key):
    policies, bandit = [gr.SequentialHalving(), gr.SuccessiveRejects()], [0.9, 0.6, 0.2, 0.1]
    ranking = gr.compare(policies, WRONG, bandit=gr.Gaussian(bandit, 0.5), horizon=400, key=key)
    assert ranking[1].label == "sequential-halving"
    truth = stats.norm.sf(0.3 / (0.5 * 0.02**0.5))
    assert abs(ranking[1].regret - truth) < 4 * ranking[1].stderr < 0.4 * truth


@pytest.mark.extended
def test_a_disaster_in_a_middle_phase_is_measured(key):
    # With 50, 100 and 200 pulls each, the best arm can fall behind both rivals, or lose the final.
    bandit = gr.Gaussian([0.9, 0.6, 0.6, -3, -3, -3, -3, -3], 0.5)
    found = gr.measure(gr.SequentialHalving(), bandit, WRONG, horizon=1200, key=key, rtol=0.04)
    luck = np.linspace(-12, 0, 2001)
    behind_both = np.trapezoid(stats.norm.pdf(luck) * stats.norm.sf(6 + luck) ** 2, luck)
    assert_near(found, behind_both + stats.norm.sf(6))


@pytest.mark.slow
def test_a_late_disaster_is_measured_where_each_reward_is_weighed(key):
    class Normal(gr.RewardFamily):
        support, sigma = (-np.inf, np.inf), 0.5

        def sample(self, key, mean):
            return mean + 0.5 * jax.random.normal(key)

        def log_density(self, reward, mean):
            return -2 * (reward - mean) ** 2

    bandit = Normal([0.9, 0.5, -3, -3])
    found = gr.measure(gr.SequentialHalving(), bandit, WRONG, horizon=400, key=key, rtol=0.04)
    assert_near(found, stats.norm.sf(0.4 / (0.5 * 0.02**0.5)))


def test_a_chance_too_small_for_recorded_arms_to_show_has_an_error(key, tmp_path):
    logs, policy = [[0, 1, 1, 1, 1], [0, 0, 0, 0, 1]], gr.ExploreThenCommit(15)
    lead = np.convolve(*[stats.binom.pmf(range(16), 15, 0.8)] * 2)
    chance = lead[:15].sum() + lead[15] / 2
    size, bandit = {"horizon": 30, "key": key}, gr.Empirical(logs)
    plain = gr.simulate(policy, bandit, **size, runs=256).estimate(WRONG)
    measured = gr.measure(policy, bandit, WRONG, **size, max_runs=256)
    spec = {"policies": policy, "instances": {"csv": tmp_path / "log.csv"}, "rewards": "empirical"}
    rows = "".join(f"{arm},{x}\n" for arm, log in zip("ab", logs, strict=True) for x in log)
    (tmp_path / "log.csv").write_text(f"arm,reward\n{rows}")
    gr.sweep(spec | {"g": WRONG, "horizon": 30, "runs": 256}, tmp_path / "store")
    stored = gr.load(tmp_path / "store")
    assert plain.mean == measured.mean == stored["regret"].item() == 0 < chance
    for stderr in plain.stderr, measured.stderr, stored["stderr"].item():
        assert chance < stderr == pytest.approx(1 / 256)


@pytest.mark.parametrize("traced", [False, pytest.param(True, marks=pytest.mark.extended)])
def test_a_near_tie_is_no_rare_disaster(traced):
    def both(key):
        bandit = gr.Gaussian([1, 0.95, 0.95, 0.95], 0.5)
        runs = gr.simulate(gr.Thompson(), bandit, horizon=60, runs=24, key=key)
        return runs.estimate(), runs.regret()

    play = jax.jit(both) if traced else both
    for seed in range(10):
        estimate, regrets = play(jax.random.key(seed))
        assert estimate.stderr == pytest.approx(stats.sem(regrets), rel=1e-4)
        assert not estimate.dominated


def test_an_old_stores_sound_error_stays(tmp_path):
    data = gr.load(shutil.copytree(STORES / "near_tie", tmp_path / "copy"))
    regrets = data["pulls"].values.squeeze() @ data["gaps"].values.squeeze()
    assert data["stderr"].item() == pytest.approx(stats.sem(regrets))
    assert not data["dominated"].item()


@pytest.mark.extended
def test_simple_regret_far_from_zero_is_the_same_under_jit(key):
    def regret(offset):
        bandit = gr.Gaussian(np.array([0.5, 0.4, 0.1]) + offset)
        return gr.simulate(gr.MOSS(), bandit, horizon=200, key=key).regret(gr.SimpleRegret()).mean()

    assert jax.jit(lambda: regret(1e6))() == pytest.approx(regret(0), rel=0.01)
