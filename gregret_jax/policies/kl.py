"""Policies that use a divergence between two means, or a posterior's quantile."""

import abc
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri

from gregret_jax._support import checks
from gregret_jax._support.arrays import Real, over_axis
from gregret_jax._support.declarations import keeps
from gregret_jax.policies.base import Setting
from gregret_jax.policies.fields import parameter
from gregret_jax.policies.moss import log_plus
from gregret_jax.policies.scores import BonusPolicy, IndexPolicy, ScorePolicy
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics
from gregret_jax.rewards import Gaussian
from gregret_jax.rewards.bernoulli_kl import beta_upper


class _KLBound(BonusPolicy):
    """A policy whose index is the largest q with N KL(mean, q) <= `_threshold`."""

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("assumed_divergence",)
    shift_invariant: ClassVar[bool] = True

    @abc.abstractmethod
    def _threshold(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array: ...

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        return (
            setting.sigma * jnp.sqrt(2 * self._threshold(count, t, setting)) * jax.lax.rsqrt(count)
        )

    def arm_index(
        self, mean: jax.Array, count: jax.Array, t: jax.Array, setting: Setting
    ) -> jax.Array:
        lender = setting._family.lender("assumed_divergence", setting.sigma)
        # Under the Gaussian divergence the bound is the mean plus `bonus`, which engines exploit.
        if keeps(type(lender), Gaussian, "assumed_divergence") or not keeps(
            type(self), _KLBound, "bonus"
        ):
            return super().arm_index(mean, count, t, setting)
        return setting._assumed("assumed_upper", mean, self._threshold(count, t, setting) / count)


class KLUCB(_KLBound):
    """kl-UCB, whose index is the largest q with N KL(mean, q) <= log t + c log+(log t).

    Garivier and Cappé, "The KL-UCB Algorithm for Bounded Stochastic Bandits and Beyond".
    """

    c: Real = parameter("c", 0.0, checks.non_negative, tune=(0, 3))

    monotone_bonus: ClassVar[bool] = True
    monotone_index: ClassVar[bool] = True

    def _threshold(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        return jnp.log(t) + self.c * log_plus(jnp.log(t))


class KLUCBPlusPlus(_KLBound):
    """kl-UCB++: the largest q with N KL(mean, q) <= log+(x (log+(x)^2 + 1)), x = T / (K N).

    Ménard and Garivier, "A minimax and asymptotically optimal algorithm for stochastic bandits".
    """

    monotone_bonus: ClassVar[bool] = True
    monotone_index: ClassVar[bool] = True

    def _threshold(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        x = setting.horizon / (setting.arms * count)
        return log_plus(x * (log_plus(x) ** 2 + 1))


class BayesUCB(BonusPolicy):
    """Bayes-UCB: the posterior quantile of order 1 - 1 / (t + 1), from a flat or Beta(1, 1) prior.

    Kaufmann, Cappé and Garivier, "On Bayesian Upper Confidence Bounds for Bandit Problems", with
    c = 0, except that each arm is pulled once first. `BayesUCBFromPrior` does not do that.
    """

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("gaussian", "bernoulli")
    shift_invariant: ClassVar[bool] = True
    monotone_bonus: ClassVar[bool] = True

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        return setting.sigma * jnp.abs(ndtri(1 / (t + 1))) * jax.lax.rsqrt(count)

    def arm_index(
        self, mean: jax.Array, count: jax.Array, t: jax.Array, setting: Setting
    ) -> jax.Array:
        if setting.rewards == "gaussian" or not keeps(type(self), BayesUCB, "bonus"):
            return super().arm_index(mean, count, t, setting)
        return beta_upper(jnp.round(mean * count), count, jnp.log1p(t))


class BayesUCBFromPrior(ScorePolicy):
    """Bayes-UCB on Bernoulli arms as its authors wrote it, with no forced pulls.

    An unpulled arm's index is the quantile of its Beta(1, 1) prior, so it may never be pulled.
    """

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("bernoulli",)
    symmetric: ClassVar[bool] = True

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        counts, t = statistics.counts, statistics.t.astype(float)
        seen = jnp.round(statistics.sums), jnp.maximum(counts, 1), jnp.log1p(jnp.maximum(t, 1))
        return jnp.where(counts == 0, t / (t + 1), over_axis(0, beta_upper, *seen))


class IMED(IndexPolicy):
    """Pull the arm with the least N KL(mean, best mean) + log N.

    Honda and Takemura, "Non-Asymptotic Analysis of a New Bandit Algorithm for Semi-Bounded
    Rewards", with a one-parameter divergence in place of theirs over all bounded laws.
    """

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("assumed_divergence",)
    shift_invariant: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True

    def index(
        self, means: jax.Array, counts: jax.Array, t: jax.Array, setting: Setting
    ) -> jax.Array:
        return -counts * setting.divergence(means, means.max()) - jnp.log(counts)
