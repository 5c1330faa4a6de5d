"""The divergence and the posterior that a family lends to policies."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import xlogy
from reference import assert_mean_is
from scipy import optimize, special

import gregret_jax as gr


class Counts(gr.RewardFamily):
    """Poisson rewards, of which the library is told only the divergence."""

    support, sigma = (0.0, math.inf), 2.0

    def sample(self, key, mean):
        return _poisson(key, mean)

    def assumed_divergence(self, mean, other):
        return other - mean + xlogy(mean, mean) - xlogy(mean, other)


def _poisson(key, mean):
    k = jnp.arange(40)
    chances = jnp.exp(xlogy(k, mean) - mean - jax.scipy.special.gammaln(k + 1.0))
    return (jnp.cumsum(chances) < jax.random.uniform(key, maxval=0.999999)).sum()


class Shaped(Counts):
    shape: float = 1.0

    def assumed_divergence(self, mean, other):
        return self.shape * Counts.assumed_divergence(self, mean, other)


@pytest.mark.parametrize("policy", [gr.KLUCB(), gr.IMED()])
def test_a_users_poisson_family_is_played_as_the_built_in_is(policy, key):
    size = {"horizon": 150, "runs": 16_000}
    own = gr.simulate(policy, Counts([3.0, 2.2, 0.0]), **size, key=key).pulls
    usual = gr.simulate(policy, gr.Poisson([3.0, 2.2, 0.0]), **size, key=jax.random.key(9)).pulls
    error = usual[:, 1].std() / len(usual) ** 0.5
    assert_mean_is(own[:, 1], usual[:, 1].mean(), error, resolves=0.06)
    assert own[:, 2].mean() == pytest.approx(usual[:, 2].mean(), rel=0.02)


def test_the_index_inverts_a_divergence_with_its_familys_parameter():
    setting = gr.Setting(2, 100, 1.0, Shaped([1, 2], shape=3.0))
    for mean, count in (0.0, 1), (2.5, 4), (1e4, 30):
        root = optimize.brentq(
            lambda q, p=mean, n=count: 3 * n * special.kl_div(p, q) - math.log(50), mean, 1e6
        )
        with jax.enable_x64(True):
            index = gr.KLUCB().arm_index(*jnp.array([mean, count, 50.0]), setting)
        assert float(index) == pytest.approx(root, rel=1e-9)


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ("gaussian", lambda p, q: (p - q) ** 2 / (2 * 0.3**2)),
        ("poisson", special.kl_div),
        ("exponential", lambda p, q: np.log(q / p) + p / q - 1),
        *[
            (name, lambda p, q: special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q))
            for name in ("bernoulli", "beta")
        ],
    ],
)
def test_the_settings_divergence_holds_on_both_sides(rewards, expected):
    p = np.float32([1e-9, 0.01, 0.3, 0.5, 0.99] + [0, 1] * (rewards != "exponential"))
    found = gr.Setting(2, 10, 0.3, rewards).divergence(p[:, None], p)
    np.testing.assert_allclose(found, expected(*np.float64([*np.meshgrid(p, p)][::-1])), 2e-5, 1e-7)


def test_an_edit_to_the_divergence_changes_the_play(key):
    factor = [1.0]

    class Edited(Counts):
        def assumed_divergence(self, mean, other):
            return factor[0] * Counts.assumed_divergence(self, mean, other)

    def worse_pulls():
        return gr.simulate(gr.IMED(), Edited([3.0, 0]), horizon=40, runs=2, key=key).pulls[0, 1]

    before, factor[0] = worse_pulls(), 0.0
    assert (before < 5, worse_pulls()) == (True, 20)


def test_what_a_policy_cannot_be_told_is_refused(key):
    size = {"horizon": 10, "runs": 2, "key": key}
    with pytest.raises(ValueError, match="shape"):
        gr.simulate(gr.IMED(), Shaped([1, 2], shape=gr.per_arm([1, 2])), **size)
    with pytest.raises(ValueError, match="posterior_draws"):
        gr.simulate(gr.Thompson(), Counts([1, 2]), **size)
    with pytest.raises(TypeError, match="normal_rewards"):
        type("Normal", (Counts,), {"normal_rewards": True})


def test_a_divergence_that_is_nan_is_reported(key):
    class Careless(Counts):
        def assumed_divergence(self, mean, other):
            return other - mean + mean * jnp.log(mean / other)

    with pytest.raises(ValueError, match="NaN"):
        gr.simulate(gr.KLUCB(), Careless([1.0, 0.0]), horizon=10, runs=2, key=key)
