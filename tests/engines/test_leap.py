from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import POLICIES, assert_mean_is, extended, least_p_value
from scipy import stats

import gregret_jax as gr
from gregret_jax.engines import hardware, tiling
from gregret_jax.engines.base import Request
from gregret_jax.engines.choice import choose_engine
from gregret_jax.engines.leap import engine as leap
from gregret_jax.engines.leap import leader
from gregret_jax.engines.leap.passage import Draws, walk_to_barrier

BY_BARRIER = ["ucb1", "moss", "moss-anytime", "single-pull-ucb2"]
# Ordinary gaps, tied best arms, and a tiny sigma with one gap near it and one far from it.
CASES = gr.Gaussian([[0.5, 0.3, 0.1], [0.2, 0.7, 0.7], [0.9, 0.8997, 0.1]], [0.5, 1, 0.001])
EASY = gr.instances.linear_gaps(10, 0.1, 0.9, sigma=0.1)


class SlowRoot(gr.BonusPolicy):
    monotone_bonus: ClassVar[bool] = True

    def bonus(self, count, t, setting):
        return jnp.where(count < 3, jnp.inf, setting.sigma * t**0.2 / jnp.sqrt(count))


@pytest.mark.parametrize(
    "policy",
    [
        *(POLICIES[name] for name in BY_BARRIER[:2]),
        *extended(*(POLICIES[name] for name in BY_BARRIER[2:]), gr.UCB2(), SlowRoot()),
    ],
)
def test_the_law_is_the_scans(policy):
    assert least_p_value(policy, CASES, horizon=600) > 0.01
    assert least_p_value(policy, CASES, horizon=5, runs=5000) > 0.01


@pytest.mark.parametrize("name", BY_BARRIER)
@pytest.mark.extended
def test_a_leap_that_ignores_touches_inside_the_window_fails_that_test(name, monkeypatch):
    def ends_only(start, drift, sigma, window, draws):
        # The largest word touches only if the walk ends below the barrier.
        return walk_to_barrier(
            start, drift, sigma, window, draws._replace(word=draws.word | np.uint32(2**32 - 1))
        )

    class Uncached(type(POLICIES[name])):
        pass

    monkeypatch.setattr(leader, "walk_to_barrier", ends_only)
    assert least_p_value(POLICIES[name], CASES, horizon=600, leaping=Uncached()) < 1e-4


@pytest.mark.extended
def test_the_law_is_the_scans_with_many_arms():
    bandit = gr.instances.linear_gaps(23, 0.1, 1, sigma=0.3)
    assert least_p_value(gr.MOSS(), bandit, horizon=1500, runs=4000) > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BY_BARRIER, "ucb2"])
def test_the_law_is_the_scans_on_long_runs(name):
    # In float32 an epoch of UCB2 ends a pull late: 1.1^103 = 18341.995 rounds past 18342.
    with jax.enable_x64(name == "ucb2"):
        assert least_p_value(POLICIES[name], CASES, horizon=30_000, runs=60_000) > 0.01


@pytest.mark.parametrize("drift", [-0.2, 0.1])
def test_a_walk_stops_at_the_brownian_passage_time(drift):
    size, start, sigma, window = 400_000, 2.0, 1.3, 40.0
    random = np.random.default_rng(0)
    draws = Draws(*random.normal(size=(3, size)), random.integers(2**32, size=size, dtype="u4"))
    with jax.enable_x64(True):
        steps, position = map(np.asarray, walk_to_barrier(start, drift, sigma, window, draws))
    times = np.array([1, 2, 5, 20, 39])
    spread = sigma * np.sqrt(times)
    touched = stats.norm.cdf((-start - drift * times) / spread)
    touched += np.exp(-2 * drift * start / sigma**2) * stats.norm.cdf(
        (drift * times - start) / spread
    )
    assert_mean_is(steps[:, None] <= times, touched, resolves=0.01)
    # Wald's identities.
    noise = position - start - drift * steps
    assert_mean_is(np.column_stack([noise, noise**2 - sigma**2 * steps]), 0)


@pytest.mark.parametrize("name", [*BY_BARRIER, "ucb2"])
@pytest.mark.extended
def test_a_trillion_rounds_add_up_and_keep_their_noise(name, key):
    runs = gr.simulate(POLICIES[name], EASY, horizon=10**12, runs=128, key=key)
    assert (runs.engine, runs.pulls.dtype) == ("leap", np.int64)
    assert (runs.pulls.sum(axis=-1) == 10**12).all()
    best = (runs.reward_sums[:, 0] - runs.pulls[:, 0]) / (0.1 * 10**6)
    assert stats.kstest(best, "norm").pvalue > 1e-3
    assert not jax.enable_x64.value


@pytest.mark.extended
def test_ucb1_without_noise_pulls_until_its_bonus_is_the_gap(key):
    horizon = leap.Leap.max_horizon
    runs = gr.simulate(gr.UCB1(sigma=1), gr.Gaussian([1, 0.5], 1e-12), horizon=horizon, key=key)
    assert (runs.pulls == [horizon - 516, 516]).all()
    assert np.ceil(4 * np.log(horizon) / 0.5**2) == 516


@pytest.mark.extended
def test_a_run_depends_on_neither_tiles_nor_checkpoints(key, monkeypatch):
    def play(**keywords):
        return gr.simulate(gr.UCB1(), EASY, horizon=10**10, key=key, **keywords)

    many = play(runs=600)
    monkeypatch.setattr(tiling, "_SLICE", 1)
    rounds = [0, 3, 1000, 1001, 10**10]
    few = play(runs=128, first_run=300, checkpoints=rounds)
    np.testing.assert_array_equal(few.pulls, many.pulls[300:428])
    assert (few.checkpoint_pulls.sum(axis=-1) == rounds).all()
    assert (np.diff(few.checkpoint_pulls, axis=1) >= 0).all()


@pytest.mark.extended
def test_it_runs_under_jit_with_float64(key):
    def play(key):
        return gr.simulate(gr.MOSS(), EASY, horizon=10**10, runs=128, key=key, engine="leap").pulls

    with jax.enable_x64(True):
        traced = np.asarray(jax.jit(play)(key))
    np.testing.assert_array_equal(traced, play(key))


@pytest.mark.extended
def test_the_gradient_at_a_trillion_rounds_matches_differences(key):
    def regret(gap, key):
        bandit = gr.Gaussian(jnp.stack([gap, 0.0]), 0.1)
        return gr.expected_regret(
            gr.MOSS(), bandit, gr.Identity(), horizon=1e12, runs=2048, key=key
        )

    rows = [
        jax.grad(regret)(0.1, each) - (regret(0.11, each) - regret(0.09, each)) / 0.02
        for each in jax.random.split(key, 8)
    ]
    # The slope is about -90, and g' E[N] alone would be about +100.
    assert_mean_is(rows, 0, expected_error=0.5)
    assert np.std(rows) < 10


def test_auto_takes_the_leap_only_where_it_pays_and_can_run(key, monkeypatch):
    def engine(policy=POLICIES["moss"], bandit=EASY, horizon=20_000, engine="auto"):
        return choose_engine(engine, Request(policy, bandit, horizon)).name

    class Rewritten(gr.MOSS):
        def bonus(self, count, t, setting):
            return jnp.sin(count)

    assert engine() == "leap"
    assert engine(horizon=100) == "scan"
    assert engine(bandit=gr.instances.equal_gaps(10, 0.05), horizon=5000) == "scan"
    assert engine(Rewritten()) == "scan"
    assert (
        jax.eval_shape(lambda: gr.simulate(gr.MOSS(), EASY, horizon=1e6, key=key)).engine == "scan"
    )
    monkeypatch.setattr(hardware, "platform", lambda: "tpu")
    assert engine() == "scan"
    with pytest.raises(ValueError, match="TPU"):
        engine(engine="leap")


@pytest.mark.parametrize("formula", [lambda n, t: 1e-6 * n, lambda n, t: jnp.sqrt(99 - t)])
@pytest.mark.extended
def test_a_false_declaration_or_a_nan_is_an_error(formula, key):
    class Wrong(gr.BonusPolicy):
        monotone_bonus: ClassVar[bool] = True

        def bonus(self, count, t, setting):
            return formula(count, t)

    with pytest.raises(ValueError, match="sets monotone_bonus, but"):
        gr.simulate(Wrong(), CASES, horizon=1e12, runs=2, key=key)
