"""The Bayesian regret and the tail of the regret, against enumeration and closed forms."""

import functools

import jax
import numpy as np
import pytest
from reference import exact_bernoulli_pulls
from scipy import stats

import gregret_jax as gr
from gregret_jax.estimation import risk

KEYS = 200
# Of a binomial with 200 trials and chance 0.95, each tail beyond these has under 0.001.
FEWEST, MOST = 179, 198


def flat_prior(key):
    return gr.Bernoulli(jax.random.uniform(key, (2,)))


@functools.cache
def exact_bayes_regret(horizon):
    """On the triangle p > q the regret is a polynomial, which this rule integrates exactly."""
    nodes, weights = np.polynomial.legendre.leggauss(horizon // 2 + 2)
    rule = list(zip((nodes + 1) / 2, weights / 2, strict=True))
    return sum(
        2 * p * u * v * (p - p * x) * exact_bernoulli_pulls("ucb1", [p, p * x], horizon)[1]
        for p, u in rule
        for x, v in rule
    )


def covered(estimate, truth):
    return np.sum(np.abs(estimate.mean - truth) <= 1.96 * estimate.stderr)


@pytest.mark.extended
def test_the_bayes_regret_is_the_enumerated_one(key):
    found = gr.bayes_regret(gr.UCB1(), flat_prior, horizon=10, runs=200_000, key=key)
    assert abs(found.mean - exact_bayes_regret(10)) < 4 * found.stderr < 0.01 * found.mean


@pytest.mark.extended
def test_its_intervals_cover(key):
    keys = jax.random.split(key, KEYS)
    found = [gr.bayes_regret(gr.UCB1(), flat_prior, horizon=10, runs=512, key=x) for x in keys]
    assert FEWEST <= sum(covered(each, exact_bayes_regret(10)) for each in found) <= MOST


def test_the_intervals_of_the_quantile_and_cvar_cover(key):
    # Uniform play pulls the worse arm a binomial number of times.
    bandit, keys = gr.Gaussian([1.0, 0.0]), jax.random.split(key, KEYS)
    runs, law = gr.simulate(gr.Uniform(), bandit, horizon=200, key=keys), stats.binom(200, 0.5)
    quantile, values = law.ppf(0.9), np.arange(201)
    cvar = quantile + np.maximum(values - quantile, 0) @ law.pmf(values) / 0.1
    # A quantile of a lattice law is often hit exactly, so it can only cover more.
    assert covered(runs.quantile(gr.Identity(), 0.9), quantile) >= FEWEST
    assert FEWEST <= covered(runs.cvar(gr.Identity(), 0.9), cvar) <= MOST


def test_they_are_no_wider_than_needed_on_a_smooth_law():
    samples = np.random.default_rng(0).exponential(size=(KEYS, 4096))
    quantile = risk.quantile(samples, 0.95)
    assert covered(quantile, np.log(20)) >= FEWEST
    assert 1 < quantile.stderr.mean() / np.sqrt(19 / 4096) < 1.3
    assert FEWEST <= covered(risk.cvar(samples, 0.95), 1 + np.log(20)) <= MOST
    assert risk.quantile(samples[:, :100], 0.95).dominated.all()


@pytest.mark.parametrize("level", [0, 1, 95, float("nan")])
def test_a_level_is_a_chance(level, key):
    runs = gr.simulate(gr.MOSS(), gr.Gaussian([0.5, 0.4, 0.1]), horizon=9, runs=64, key=key)
    for measure in (runs.quantile, runs.cvar):
        with pytest.raises(ValueError, match=rf"level.*got {level}"):
            measure(gr.Identity(), level)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda key: jax.random.uniform(key, (2,)), "must return a bandit, such as"),
        (lambda key: gr.Bernoulli(np.array([0.5, 0.4])), "does not depend on its key"),
        (lambda key: gr.Bernoulli(2 + jax.random.uniform(key, (2,))), "impossible instance"),
        (gr.Bernoulli([0.5, 0.4]), "function of a key"),
    ],
)
def test_a_prior_that_gives_no_bandit_is_refused(prior, message, key):
    with pytest.raises((TypeError, ValueError), match=message):
        gr.bayes_regret(gr.UCB1(), prior, horizon=10, runs=512, key=key)


def test_a_priors_gap_keeps_its_side_of_a_jump(key):
    # float32's 0.1 is above float64's, and its 0.7 is below.
    for gap in 0.1, 0.7:

        def prior(key, gap=gap):
            return gr.Gaussian(jax.random.permutation(key, np.array([gap, 0.0])))

        def g(x, gap=gap):
            return 1.0 * (x == gap)

        assert gr.bayes_regret(gr.UCB1(), prior, g, horizon=2, runs=16, key=key).mean == 1
