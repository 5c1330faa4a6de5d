"""The baseline policies against plain references, and their numerical parts against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean_is
from reference_baselines import Players, bisect, kl
from scipy import special, stats

import gregret_jax as gr
from gregret_jax._support import generator
from gregret_jax.engines.lanewise import lanewise
from gregret_jax.policies import POLICIES
from gregret_jax.policies.base import supports
from gregret_jax.rewards.bernoulli_kl import beta_upper, kl_upper

RANDOMISED = {"thompson", "epsilon-ts", "epsilon-greedy", "uniform", "exp3", "tsallis-inf"}
RANDOMISED |= {"softmax"}
# Those that look for the best arm are in test_best_arm.py.
BASELINES = list(POLICIES)[6:-3]
BANDITS = {
    "gaussian": gr.Gaussian([-2, -1.7, 1, 1.1], 0.3),
    "bernoulli": gr.Bernoulli([[0.9, 0.8, 0.4, 0.05], [0, 1, 0.9, 1], [0, 0, 0, 0.02]]),
    "beta": gr.Beta([0, 0.9, 0.8, 0.4]),
}
QUICK = {("kl-ucb", "bernoulli"), ("thompson", "gaussian"), ("thompson", "bernoulli")}


def cases(names, families):
    for name in names:
        for family in families:
            if supports(POLICIES[name], family):
                marks = () if (name, family) in QUICK else pytest.mark.extended
                yield pytest.param(name, family, marks=marks)


def replay(name, bandit, key, horizon=500):
    runs = gr.simulate(POLICIES[name](), bandit, horizon=horizon, runs=8, key=key, trajectory=True)
    actions, rewards = (x.reshape(-1, horizon) for x in (runs.actions, runs.rewards))
    gaussian = isinstance(bandit, gr.Gaussian)
    players = Players(name, len(actions), bandit.arms, horizon, bandit.sigma, gaussian)
    for t in range(horizon):
        scores = players.scores()
        chosen = scores[np.arange(len(actions)), actions[:, t]]
        assert (chosen >= scores.max(axis=1) - (2e-4 if name == "imed" else 5e-6)).all(), (
            f"round {t}"
        )
        players.observe(actions[:, t], rewards[:, t])
    np.testing.assert_array_equal(runs.pulls.reshape(players.n.shape), players.n)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        *cases([x for x in BASELINES if x not in RANDOMISED], ["gaussian", "bernoulli"]),
        *cases(["ucb-v", "kl-ucb", "ucb1-tuned"], ["beta"]),
    ],
)
def test_every_choice_is_the_references(name, family, key):
    replay(name, BANDITS[family], key)


@pytest.mark.extended
@pytest.mark.parametrize("name", ["ada-ucb", "ucb-v", "kl-ucb++", "successive-elimination"])
def test_so_it_is_with_many_arms(name, key):
    replay(name, gr.Bernoulli(np.linspace(0, 1, 20)), key, horizon=300)


@pytest.mark.parametrize(
    ("name", "family"), list(cases(sorted(RANDOMISED), ["gaussian", "bernoulli"]))
)
def test_a_randomised_policy_has_the_references_mean_pulls(name, family, key):
    means, horizon = [0.95, 0.8, 0.5], 80
    bandit = gr.Gaussian(means, 0.5) if family == "gaussian" else gr.Bernoulli(means)
    expected = Players(name, 10_000, 3, horizon, 0.5, family == "gaussian").play(means)
    runs = gr.simulate(POLICIES[name](), bandit, horizon=horizon, runs=30_000, key=key)
    assert_mean_is(runs.pulls, expected.mean(axis=0), stats.sem(expected), resolves=0.03)


@pytest.mark.extended
@pytest.mark.parametrize("name", ["exp3", "tsallis-inf", "thompson"])
def test_a_randomised_policy_plays_many_arms(name, key):
    means = np.linspace(0, 1, 20)
    expected = Players(name, 2000, 20, 100, 0.5, False).play(means) @ means
    runs = gr.simulate(POLICIES[name](), gr.Bernoulli(means), horizon=100, runs=4000, key=key)
    assert_mean_is(runs.pulls @ means, expected.mean(), stats.sem(expected), resolves=0.02)


@pytest.mark.extended
@pytest.mark.parametrize("name", ["asymptotic-ucb", "kl-ucb", "kl-ucb++", "bayes-ucb", "greedy"])
def test_those_with_a_monotone_bonus_leap_with_the_scans_law(name, key):
    problem = {"bandit": gr.Gaussian([0.5, 0.4, 0.1], 0.3), "horizon": 1500, "runs": 8000}
    scan, leap = (
        gr.simulate(POLICIES[name](), **problem, engine=engine, key=each).pulls
        for engine, each in zip(["scan", "leap"], jax.random.split(key), strict=True)
    )
    assert stats.ks_2samp(scan, leap).pvalue.min() > 1e-3


def test_the_kl_bound_matches_bisection():
    p = np.float32([0, 1e-6, 1e-3, 0.05, 0.3, 0.5, 0.8, 0.99, 1 - 1e-5, 1])[:, None]
    level = np.float32([0, *np.geomspace(1e-8, 25, 40)])
    exact = bisect(lambda q: kl(p.astype(float), q) > level, p.astype(float), 1.0, 60)
    np.testing.assert_allclose(jax.jit(kl_upper)(p, level), exact, rtol=3e-6, atol=1e-7)


def test_the_beta_quantile_matches_scipy():
    count = np.float32([1, 2, 5, 30, 1000, 1e6])[:, None, None]
    wins = np.round(count * np.float32([0, 0.001, 0.2, 0.5, 0.9, 1])[:, None])
    rounds = np.float32([2, 3, 10, 1e3, 1e9])
    exact = special.betainccinv(1.0 + wins, 1.0 + count - wins, 1 / rounds.astype(float))
    np.testing.assert_allclose(jax.jit(beta_upper)(wins, count, np.log(rounds)), exact, atol=2e-5)


@pytest.mark.parametrize("layout", ["cpu", pytest.param("accelerator", marks=pytest.mark.extended)])
def test_the_beta_quantile_holds_up_to_the_longest_horizon(layout, monkeypatch):
    monkeypatch.setenv("GREGRET_LAYOUT", layout)
    t = np.round(np.geomspace(2, 2e9, 60))[:, None, None]
    count = np.round(t ** np.linspace(0, 1, 25)[:, None])
    shares = np.append(0, np.geomspace(1e-7, 0.5, 20))
    grid = np.broadcast_arrays(t, count, np.round(count * np.append(shares, 1 - shares)))
    t, count, wins = (np.float32(x).ravel() for x in grid)
    exact = special.betainccinv(1.0 + np.float64(wins), 1 + np.float64(count) - wins, 1 / (1.0 + t))
    found = jax.jit(lambda *x: lanewise(beta_upper, *x))(wins, count, np.log1p(t))
    np.testing.assert_allclose(found, exact, atol=2e-5)


@pytest.mark.parametrize("layout", ["cpu", pytest.param("accelerator", marks=pytest.mark.extended)])
def test_ratios_of_gamma_draws_have_their_law_and_are_independent(layout, key, monkeypatch):
    monkeypatch.setenv("GREGRET_LAYOUT", layout)
    shapes = np.array([[1, 1.3, 4, 100, 1e6], [1, 1e4, 1.5, 2, 1e6]])[..., None]
    seeds = tuple(jax.random.bits(key, (2, 100_000)))
    spread = jnp.broadcast_to(shapes, (2, 5, 100_000))
    draws = jax.jit(lambda *x: lanewise(generator.gamma, *x))(seeds, *spread)
    quantiles = stats.betaprime.cdf(np.asarray(draws, float), *shapes)
    assert stats.kstest(quantiles, "uniform", axis=1).pvalue.min() > 1e-3
    assert np.abs(np.corrcoef(quantiles) - np.eye(5)).max() < 4 / np.sqrt(100_000)


def test_moss_takes_its_constant_and_is_bounded_only_where_proved(key):
    problem = {"bandit": gr.Gaussian([0.5, 0.4, 0.1]), "horizon": 200, "runs": 128, "key": key}
    halved = gr.simulate(gr.MOSS(1), **problem).pulls
    np.testing.assert_array_equal(halved, gr.simulate(gr.MOSS(sigma=0.5), **problem).pulls)
    upper = gr.bounds.minimax_upper(
        gr.MOSS([2, 4, 16]), gr.Identity(), arms=10, horizon=1e6, sigma=0.25
    )
    assert upper[0] == 1e6 > upper[2] > upper[1]
    as_noisier = gr.bounds.minimax_upper(gr.MOSS(), gr.Identity(), arms=10, horizon=1e6, sigma=0.5)
    assert upper[2] == pytest.approx(as_noisier, rel=1e-3)


@pytest.mark.parametrize(
    ("policy", "family"),
    [
        (gr.Exp3(), "gaussian"),
        (gr.UCBV(), "gaussian"),
        (gr.BayesUCB(), "beta"),
        (gr.EpsilonTS(), "beta"),
    ],
)
def test_a_policy_refuses_rewards_that_it_does_not_support(policy, family, key):
    with pytest.raises(ValueError, match=f"support {family.title()}"):
        gr.simulate(policy, BANDITS[family], horizon=10, key=key)
    with pytest.raises(ValueError, match="does not support"):
        gr.worst_case(policy, gr.Identity(), arms=2, horizon=10, rewards=family, key=key)


@pytest.mark.extended
def test_bayes_ucb_from_its_prior_need_not_try_every_arm(key):
    bandit, size = gr.Bernoulli(np.eye(10)[0]), {"horizon": 200, "runs": 4096, "key": key}
    assert (gr.simulate(gr.BayesUCB(), bandit, **size).regret() == 9).all()
    # The best arm's place in a random order.
    assert_mean_is(gr.simulate(gr.BayesUCBFromPrior(), bandit, **size).regret(), 4.5, resolves=0.05)


@pytest.mark.parametrize("name", ["Gaussian", " normal"])
def test_a_family_has_one_spelling_for_a_policy(name):
    assert gr.Setting(2, 10, 1.0, name).rewards == "gaussian"
