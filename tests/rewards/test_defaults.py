"""What a family assumes and draws by default, against plain loops and closed forms."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean_is, extended
from scipy import integrate, special, stats

import gregret_jax as gr
from gregret_jax.problem import Problem
from gregret_jax.rewards.priors import InstancePrior


def test_the_assumed_noise_follows_the_largest_mean():
    assert (gr.Poisson([100, 90]).sigma, gr.Exponential([100, 50]).sigma) == (10, 100)
    problem = Problem.checked(2, 10, None, "poisson", None, (1, 25))
    assert problem.sigma == problem.bandit([0, 1], 2.0).sigma == 5
    assert not jax.grad(lambda means: gr.Poisson(means).sigma)(jnp.array([4.0, 1])).any()


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "means", "sigma"), [("poisson", [100, 90], 10), ("exponential", [100, 50], 100)]
)
def test_ucb1_explores_by_that_noise(name, means, sigma, key, gregret):
    random, horizon = np.random.default_rng(0), 1000
    counts, sums = np.zeros((2, 2000, 2))
    for t in range(horizon):
        index = sums / np.maximum(counts, 1) + sigma * np.sqrt(
            4 * np.log(t or 1) / np.maximum(counts, 1)
        )
        pulled = np.arange(2000), np.where(counts == 0, np.inf, index).argmax(axis=1)
        sums[pulled] += getattr(random, name)(np.array(means)[pulled[1]])
        counts[pulled] += 1
    bandit = getattr(gr, name.title())(means)
    pulls = gr.simulate(gr.UCB1(), bandit, horizon=horizon, runs=2000, key=key).pulls
    assert_mean_is(pulls[:, 1], counts[:, 1].mean(), stats.sem(counts[:, 1]), resolves=0.06)
    line = f"run --policy ucb1 --rewards {name} --means {means[0]},{means[1]} --horizon 9 --runs 4"
    assert f"assumed sigma = {sigma}" in gregret(line)[1]


def test_a_prior_leaks_no_instance_through_sigma():
    pilot = InstancePrior(lambda key: gr.Poisson(100 * jax.random.uniform(key, (2,))))
    first, second = (pilot.draw(jax.random.split(jax.random.key(x))).sigma for x in (1, 2))
    assert first == second == pytest.approx(10, rel=0.01)


def test_a_subclass_that_rewrites_one_step_has_one_law(key):
    class Wide(gr.Gaussian):
        def reward_from(self, noise, mean):
            return mean + 3 * self.sigma * noise

    assert np.std(Wide([0.0, 0.0]).draw(key, 20_000)) == pytest.approx(3, rel=0.02)
    assert not Wide.normal_rewards
    with pytest.raises(ValueError, match=r"needs Wide\.divergence"):
        gr.bounds.asymptotic_rate(Wide([1.0, 0.0]), gr.Identity())


@pytest.mark.extended
def test_beta_rewards_that_would_round_to_zero_keep_their_order(key):
    # Far below 1, minus the logarithm of a Beta(a, b) reward is exponential with the rate a.
    pulls = gr.simulate(
        gr.ExploreThenCommit(1), gr.Beta([0.002, 0.001]), horizon=100, runs=40_000, key=key
    ).pulls
    a, b = 4 * np.array([[0.002, 0.001], [0.998, 0.999]])

    def below(depth):
        """P(the better reward < exp(-depth)), times the density of the other there."""
        density = np.exp(-a[1] * depth - special.betaln(a[1], b[1])) * (-np.expm1(-depth)) ** (
            b[1] - 1
        )
        tail = np.exp(-a[0] * depth - special.betaln(a[0], b[0])) / a[0]
        return density * (special.betainc(a[0], b[0], np.exp(-depth)) if depth < 50 else tail)

    wrong = integrate.quad(below, 0, 50)[0] + integrate.quad(below, 50, 5000)[0]
    assert_mean_is(pulls[:, 1], 1 + 98 * wrong, resolves=0.04)


def test_concentrations_are_a_batch(key):
    assert gr.Beta([0.5, 0.4], concentration=[2.0, 4.0, 8.0]).batch_shape == (3,)


@pytest.mark.extended
def test_a_prior_far_from_zero_keeps_its_gaps(gregret):
    line = (
        "bayes --policy uniform --prior normal:1e6,0.01 --sigma 0.01 --arms 2 --horizon 60 --json"
    )
    found = json.loads(gregret(line)[1])
    assert found["regret"] == pytest.approx(0.6 / np.pi**0.5, abs=4 * found["stderr"])
    assert found["stderr"] < 0.005


@pytest.mark.parametrize("rewards", ["poisson", *extended("exponential")])
@pytest.mark.extended
def test_runs_with_a_fixed_sigma_are_weighted_and_searched(rewards, key):
    size = {"arms": 2, "horizon": 20, "rewards": rewards, "mean_range": (1, 4), "key": key}
    worst = gr.worst_case(gr.Uniform(), gr.Identity(), **size, runs=16, steps=2, starts=1)
    assert worst.regret == pytest.approx(30, abs=4 * worst.stderr)
    assert worst.to_pandas()["sigma"].item() == {"poisson": 2, "exponential": 4}[rewards]
