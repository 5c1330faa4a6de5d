"""The policies for simple regret, against plain loops written from their papers' rules."""

import math

import jax
import numpy as np
import pytest
from reference import assert_mean_is, extended
from reference_baselines import Players
from scipy import integrate, stats

import gregret_jax as gr

MEANS = np.array([0.45, 0.6, 0.5, 0.2, 0.55])


def eliminate(lengths, kept, forgets, horizon, runs=20_000):
    """Each run's pulls and last arm, on Bernoulli arms, where ties are common."""
    random, left = np.random.default_rng(0), np.ones((runs, len(MEANS)), bool)
    pulls, wins = np.zeros((2, *left.shape))
    for length, keep in zip(lengths, kept, strict=True):
        wins = wins * (not forgets) + random.binomial(length, MEANS, left.shape)
        pulls += length * left
        ranks = np.where(left, -wins + 0.5 * random.random(left.shape), np.inf).argsort().argsort()
        left = ranks < keep
    return pulls + left * (horizon - pulls.sum(axis=1, keepdims=True)), left


def successive_rejects(horizon, arms=None):
    arms = arms or len(MEANS)
    logarithm = 0.5 + sum(1 / i for i in range(2, arms + 1))
    totals = [math.ceil((horizon - arms) / logarithm / (arms + 1 - k)) for k in range(1, arms)]
    return eliminate(np.diff([0, *totals]), range(arms - 1, 0, -1), False, horizon)


def sequential_halving(horizon):
    return eliminate([horizon // (3 * size) for size in (5, 3, 2)], [3, 2, 1], True, horizon)


@pytest.mark.parametrize(
    ("policy", "reference", "horizon"),
    [
        (gr.SuccessiveRejects(), successive_rejects, 100),
        *(
            pytest.param(*case, marks=pytest.mark.extended)
            for case in [
                (gr.SuccessiveRejects(), successive_rejects, 12),
                (gr.SequentialHalving(), sequential_halving, 100),
            ]
        ),
    ],
)
def test_arms_are_dropped_as_in_the_paper(policy, reference, horizon, key):
    runs = gr.simulate(policy, gr.Bernoulli(MEANS), horizon=horizon, runs=40_000, key=key)
    for found, expected in zip((runs.pulls, runs.recommendation), reference(horizon), strict=True):
        assert_mean_is(found, expected.mean(axis=0), stats.sem(1.0 * expected), resolves=0.07)
    np.testing.assert_allclose(runs.regret(gr.SimpleRegret()), runs.recommendation @ runs.gaps)


def test_too_short_a_budget_is_refused(key):
    with pytest.raises(ValueError, match="at least 15 on 5 arms, got 14"):
        gr.simulate(gr.SequentialHalving(), gr.Bernoulli(MEANS), horizon=14, key=key)


@pytest.mark.parametrize("family", extended("gaussian", "bernoulli"))
def test_top_two_has_the_pulls_of_drawing_again_and_again(family, key):
    means, horizon = [0.6, 0.5, 0.3], 40
    bandit = gr.Gaussian(means, 0.5) if family == "gaussian" else gr.Bernoulli(means)
    expected = Players("top-two-thompson", 6000, 3, horizon, 0.5, family == "gaussian").play(means)
    runs = gr.simulate(gr.TopTwoThompson(), bandit, horizon=horizon, runs=20_000, key=key)
    assert_mean_is(runs.pulls, expected.mean(axis=0), stats.sem(expected), resolves=0.03)


select_each = jax.jit(jax.vmap(gr.TopTwoThompson.select, (None, None, 0)))


def challengers(posteriors, grid):
    """Each arm's chance to be the challenger, by integrating its chance to be the best."""
    below = posteriors.cdf(grid[:, None]).clip(1e-300)
    leads = posteriors.pdf(grid[:, None]) * below.prod(axis=1, keepdims=True) / below
    best, is_other = integrate.trapezoid(leads, grid, axis=0), 1 - np.eye(below.shape[1])
    return best * (is_other @ (best / (is_other @ best)))


@pytest.mark.extended
@pytest.mark.parametrize("lead", [0.3, 1.0, 4.0])
def test_the_challenger_has_its_law_however_sure_the_leader_is(lead, key):
    """With the largest lead, drawing again would take over 1e20 tries."""
    counts, means = np.array([40.0, 10, 9, 12]), lead * np.array([1, 0, -0.04, 0.07])
    sds, policy = counts**-0.5, gr.TopTwoThompson(beta=0.0)
    state = policy.init(gr.Setting(4, 1000))
    state = state._replace(counts=counts, total=state.total.plus(counts * means))
    arms = select_each(policy, state, jax.random.split(key, 100_000))
    expected = challengers(stats.norm(means, sds), np.linspace(-3, 7, 20_001))
    assert_mean_is(np.eye(4)[arms], expected, 1e-5, resolves=0.03)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("wins", "counts"),
    [
        ([100, 1, 45], [5000, 500, 4000]),
        ([3, 2, 0], [5, 9, 1]),
        ([900, 60, 6], [1000, 100, 12]),
        ([500_000, 496_000, 470], [10**6, 10**6, 1130]),
    ],
)
def test_the_challenger_has_its_law_on_bernoulli_arms(wins, counts, key):
    (wins, counts), policy = np.float32([wins, counts]), gr.TopTwoThompson(beta=0.0)
    state = policy.init(gr.Setting(3, 1000, 0.5, "bernoulli"))
    state = state._replace(counts=counts, total=state.total.plus(wins))
    arms = select_each(policy, state, jax.random.split(key, 100_000))
    posteriors = stats.beta(1 + np.float64(wins), 1 + np.float64(counts - wins))
    expected = challengers(posteriors, np.linspace(0, 1, 200_001))
    assert_mean_is(np.eye(3)[arms], expected, 2e-5, resolves=0.02)
