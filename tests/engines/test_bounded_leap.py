"""Leaps on rewards in [0, 1], and the strides that screen a search."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean_is, exact_bernoulli_pulls, extended, least_p_value
from scipy import stats

import gregret_jax as gr
from gregret_jax.engines.base import Request
from gregret_jax.engines.choice import choose_engine, screening_engine
from gregret_jax.engines.leap import leader
from gregret_jax.engines.leap.passage import safe_steps
from gregret_jax.estimation.play import RunRequest, play

# Ordinary gaps, tied best arms, both edges, and the rates of clicks.
CASES = gr.Bernoulli([[0.9, 0.6, 0.1], [0.2, 0.7, 0.7], [1, 0.95, 0], [0.05, 0.01, 0.02]])
WIDE = gr.Bernoulli(np.linspace(0.9, 0.1, 10))


@pytest.mark.parametrize("policy", [gr.UCB1(), *extended(gr.MOSS(), gr.UCB2(), gr.KLUCB())])
def test_the_law_is_the_scans(policy):
    assert least_p_value(policy, CASES, horizon=1500, runs=2000) > 0.01


@pytest.mark.extended
def test_the_law_is_the_scans_where_windows_are_long():
    assert least_p_value(gr.UCB1(), WIDE, horizon=50_000, runs=2000) > 0.01


@pytest.mark.extended
def test_windows_that_are_not_safe_fail_that_test(monkeypatch):
    class Uncached(gr.MOSS):
        pass

    monkeypatch.setattr(leader, "safe_steps", lambda *_: jnp.inf)
    assert least_p_value(gr.MOSS(), CASES, horizon=1500, runs=2000, leaping=Uncached()) < 1e-4


@pytest.mark.parametrize("name", extended("moss", "ucb1"))
def test_ties_break_as_in_an_exact_enumeration(name, key):
    policy, means = {"moss": gr.MOSS(), "ucb1": gr.UCB1()}[name], [0.7, 0.5]
    runs = gr.simulate(
        policy, gr.Bernoulli(means), horizon=40, runs=100_000, key=key, engine="leap"
    )
    assert_mean_is(runs.pulls, exact_bernoulli_pulls(name, means, 40), resolves=0.01)


@pytest.mark.parametrize(("mean", "distance"), [(0.5, 30), (0.9, 20), (0.05, 12), (0.5, 1.2)])
def test_a_safe_window_fails_no_more_often_than_it_says(mean, distance):
    count, rarity = 40_000.0, 6.0
    barrier = mean - distance / count
    with jax.enable_x64(True):
        steps = int(safe_steps(mean * count, count, barrier, (0, 1), rarity))
    # The worst true mean that Hoeffding's bound allows, and the exact law of the wins so far.
    chance, alive = mean - np.sqrt(rarity / (2 * count)), np.ones(1)
    for drawn in range(1, steps):
        alive = np.convolve(alive, [1 - chance, chance])
        alive *= distance + np.arange(drawn + 1) - barrier * drawn > 0
    assert steps >= max(distance / mean, distance**2 / (8 * rarity * mean * (1 - mean)))
    assert alive.sum() >= 1 - np.exp(-rarity)


@pytest.mark.extended
def test_a_billion_rounds_add_up_and_keep_their_noise(key):
    runs = gr.simulate(gr.MOSS(), WIDE, horizon=10**9, runs=128, key=key)
    assert runs.engine == "leap"
    assert (runs.pulls.sum(axis=-1) == 10**9).all()
    best = (runs.reward_sums[:, 0] - 0.9 * runs.pulls[:, 0]) / np.sqrt(0.09 * 10**9)
    assert stats.kstest(best, "norm").pvalue > 1e-3


@pytest.mark.extended
def test_weighted_runs_agree_between_the_engines(key):
    problem = gr.UCB1(0.8), gr.Bernoulli([0.8, 0.4])
    scanned, leapt = (
        gr.measure(*problem, horizon=3000, key=key, rtol=0.015, engine=x) for x in ("scan", "leap")
    )
    assert leapt.weighted
    assert abs(scanned.mean - leapt.mean) < 4 * np.hypot(scanned.stderr, leapt.stderr)


class Doubled(gr.RewardFamily):
    """Pays -1 or 1."""

    support = (-1.0, 1.0)
    sigma = 1.0

    def sample(self, key, mean):
        return 2.0 * jax.random.bernoulli(key, (1 + mean) / 2) - 1

    def sample_sum(self, key, mean, count):
        return 2 * jax.random.binomial(key, count, (1 + mean) / 2) - count


@pytest.mark.extended
def test_a_users_family_leaps_by_its_sample_sum():
    assert least_p_value(gr.UCB1(), Doubled([0.5, -0.2]), horizon=1000, runs=2000) > 0.01


def test_a_rewritten_sample_or_index_does_not_leap():
    class Sticky(gr.Bernoulli):
        def sample(self, key, mean):
            return mean

    class Falling(gr.KLUCB):
        def arm_index(self, mean, count, t, setting):
            return -mean

    assert choose_engine("auto", Request(gr.KLUCB(), WIDE, 10**8)).name == "leap"
    assert choose_engine("auto", Request(Falling(), WIDE, 10**8)).name == "scan"
    assert choose_engine("auto", Request(gr.UCB1(), Sticky(WIDE.means), 10**8)).name == "scan"


@pytest.mark.extended
def test_the_checker_catches_a_false_monotone_index():
    class Falling(gr.KLUCB):
        monotone_index: ClassVar[bool] = True

        def arm_index(self, mean, count, t, setting):
            return 1 / count - mean

    with pytest.raises(ValueError, match="falls with the mean"):
        gr.check_policy(Falling(), rewards="bernoulli")


@pytest.mark.extended
def test_strides_come_close_and_are_not_for_users(key):
    request = Request(gr.MOSS(), gr.instances.equal_gaps(10, 0.006), 10**6)
    engine = screening_engine("auto", request)[0]
    assert (engine.name, screening_engine("leap", request)[0].name) == ("stride", "leap")
    strided, exact = (
        play(RunRequest(*request[:3], key, 4096, x)).estimate() for x in (engine, "leap")
    )
    assert strided.mean == pytest.approx(exact.mean, rel=0.025)
    for name in "stride", engine:
        with pytest.raises((ValueError, TypeError), match="engine"):
            gr.simulate(*request[:2], horizon=10, key=key, engine=name)
    worst = gr.worst_case(
        gr.MOSS(), gr.Power(0.5), arms=2, horizon=1e7, runs=16, final_runs=512, key=key
    )
    assert worst.engine == "leap"
