"""No number rests on a user's declaration unless it was tested for the values in use."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from false_claims import Fading
from plain_loop import moss, plain_regret
from scipy import stats

import gregret_jax as gr
from gregret_jax.bounds import NotApplicable

BANDIT = gr.Gaussian([5.0, 4.5])


class Shrunk(gr.IndexPolicy):
    """It shrinks its means towards 0, so it is shift-invariant only if k is 0."""

    k: float = 0.0
    shift_invariant = True

    def index(self, means, counts, t, setting):
        return means * counts / (counts + self.k) + jnp.sqrt(2 * jnp.log(t) / counts)


class Wide(gr.RewardFamily):
    """It is normal with a sigma of 1 only if its scale is 1."""

    scale: float = 2.0
    support, sigma, normal_rewards = (-math.inf, math.inf), 1.0, True

    def sample(self, key, mean):
        return mean + self.scale * jax.random.normal(key)

    def log_likelihood_ratio(self, mean, shift, count, residual):
        return shift * (residual - count * shift / 2) / self.scale**2


def assert_is(samples, expected):
    mean, stderr = expected
    error = math.hypot(stats.sem(samples), stderr)
    assert abs(np.mean(samples) - mean) < 4 * error < 0.3 * mean


def test_a_shift_invariance_that_holds_for_one_value_is_not_taken_for_another(key):
    def worse_pulls(k):
        return gr.simulate(Shrunk(k), BANDIT, horizon=200, runs=2000, key=key).pulls[..., 1]

    def index(means, counts, t):
        return means * counts / (counts + 5) + np.sqrt(2 * np.log(t) / counts)

    expected = plain_regret(index, lambda gap, t: gap > 0, BANDIT.means, 200, 1.0)
    assert worse_pulls(0.0).mean() < 30
    assert_is(worse_pulls(5.0), expected)
    assert_is(worse_pulls(np.array([0.0, 5.0]))[1], expected)
    assert_is(jax.jit(worse_pulls)(5.0), expected)


@pytest.mark.extended
def test_a_shift_invariance_that_float32_needs_is_tested_while_tracing(key):
    def pulls(k, offset=1e6):
        bandit = gr.Gaussian(BANDIT.means + offset)
        return gr.simulate(Shrunk(k), bandit, horizon=200, runs=2000, key=key).pulls[..., 1]

    assert jax.jit(lambda: pulls(0.0))().mean() == pytest.approx(pulls(0.0, 0).mean(), rel=0.02)
    with pytest.raises(ValueError, match="set shift_invariant = False"):
        jax.jit(lambda: pulls(np.array([0.0, 5.0])))()
    with pytest.raises(ValueError, match="float32 cannot resolve"):
        jax.jit(pulls)(0.0)


@pytest.mark.extended
def test_a_gradient_does_not_rest_on_a_false_shift_invariance(key):
    def regret(means, key):
        bandit = gr.Gaussian(means)
        return gr.expected_regret(Shrunk(5.0), bandit, gr.Identity(), horizon=30, runs=100, key=key)

    means = jnp.array([1.0, 0.5])
    with pytest.raises(ValueError, match="set shift_invariant = False"):
        jax.grad(regret)(means, key)
    gradients = jax.jit(jax.vmap(jax.grad(regret), (None, 0)))(means, jax.random.split(key, 4000))

    def index(means, counts, t):
        return means * counts / (counts + 5) + np.sqrt(2 * np.log(t) / counts)

    low, high = (
        plain_regret(index, lambda gap, t: gap, np.array([1, 0.5]) + x, 30, 1.0, 200_000)[0]
        for x in (-0.2, 0.2)
    )
    assert_is(-np.sum(gradients, axis=1) * np.sign(low - high), (abs(high - low) / 0.4, 0.005))


@pytest.mark.parametrize("fades", [0.8, np.array([0.0, 0.8])])
def test_a_monotone_bonus_is_tested_for_each_value_that_leaps(fades, key):
    def leap(fade):
        return gr.simulate(Fading(fade), BANDIT, horizon=50, runs=4, key=key, engine="leap").pulls

    leap(0.0)
    with pytest.raises(ValueError, match="falls with t"):
        leap(fades)
    with jax.enable_x64(True), pytest.raises(ValueError, match="falls with t"):
        jax.jit(lambda: leap(fades))()


@pytest.mark.extended
def test_a_batch_with_one_false_monotone_bonus_is_left_to_the_scan(key):
    size = {"bandit": gr.Gaussian([5.0, 0.0]), "horizon": 100_000, "runs": 4, "key": key}
    assert gr.simulate(Fading(0.0), **size).engine == "leap"
    assert gr.simulate(Fading(np.array([0.0, 0.8])), **size).engine == "scan"


def test_a_false_normal_law_gets_no_formula_theorem_or_leap(key):
    true, false = Wide([0.5, 0.2], scale=1.0), Wide([0.5, 0.2])
    expected = gr.exact_regret(gr.MOSS(), gr.Gaussian([0.5, 0.2]), horizon=200)
    assert gr.exact_regret(gr.MOSS(), true, horizon=200) == expected
    with pytest.raises(NotApplicable, match="not normal"):
        gr.exact_regret(gr.MOSS(), false, horizon=200)
    with pytest.raises(NotApplicable, match="not normal"):
        gr.bounds.minimax_lower(gr.Identity(), arms=2, horizon=200, rewards=Wide(false.means, 0.5))
    assert gr.bounds.instance_upper(gr.UCB1(), false, gr.Identity(), horizon=10**6) == 300_000
    with pytest.raises(ValueError, match="not normal"):
        gr.worst_case(gr.MOSS(), gr.Identity(), arms=2, horizon=200, rewards=false, key=key)
    with pytest.raises(ValueError, match="not normal"):
        gr.simulate(gr.MOSS(), false, horizon=200, key=key, engine="leap")


@pytest.mark.extended
def test_a_false_normal_law_is_simulated_by_its_own_draws(key):
    runs = gr.simulate(gr.MOSS(), Wide([1.0, 0.0]), horizon=200, runs=8000, key=key)
    expected = plain_regret(moss(2, 200, 1.0), lambda gap, t: gap, [1, 0], 200, 2.0, 8000)
    assert_is(runs.regret(), expected)
    long = (Wide([1.0, 0.0], scale=x) for x in (1.0, 2.0))
    engines = [gr.simulate(gr.MOSS(), x, horizon=10**5, runs=4, key=key).engine for x in long]
    assert engines == ["leap", "scan"]


@pytest.mark.extended
def test_normal_rewards_with_a_log_density_are_left_to_the_scan(key):
    class Normal(gr.RewardFamily):
        support, sigma, normal_rewards = (-math.inf, math.inf), 1.0, True

        def sample(self, key, mean):
            return mean + jax.random.normal(key)

        def log_density(self, reward, mean):
            return -((reward - mean) ** 2) / 2

    runs = gr.simulate(gr.MOSS(), Normal([1.0, 0.0]), horizon=10**5, runs=4, key=key)
    assert runs.engine == "scan"
