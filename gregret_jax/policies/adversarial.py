"""Policies made for adversarial rewards in [0, 1], on importance-weighted losses L."""

import abc
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from gregret_jax._support import checks
from gregret_jax._support.arrays import Real
from gregret_jax.policies.base import Setting
from gregret_jax.policies.fields import parameter
from gregret_jax.policies.scores import ScorePolicy
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics

# This many steps of Newton's method reach float32's accuracy with up to 100 arms.
_NEWTON_STEPS = 4


class _OnLosses(ScorePolicy):
    """A policy whose memory is each arm's loss L less the least, and its chance of a pull."""

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("unit",)
    symmetric: ClassVar[bool] = True

    @abc.abstractmethod
    def _weights(self, losses: jax.Array, t: jax.Array, setting: Setting) -> jax.Array: ...

    def initial_memory(self, setting: Setting, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.zeros(setting.arms), jnp.zeros(setting.arms) + 1 / setting.arms

    def chance_of(self, statistics: ArmStatistics, arm: jax.Array) -> jax.Array:
        return statistics.memory[1][arm]

    def next_memory(
        self, statistics: ArmStatistics, arm: jax.Array, reward: jax.Array, chance: Any = None
    ) -> tuple[jax.Array, jax.Array]:
        losses = statistics.memory[0]
        chance = self.chance_of(statistics, arm) if chance is None else chance
        losses += jnp.where(jnp.arange(len(losses)) == arm, (1 - reward) / chance, 0)
        losses -= losses.min()
        weights = self._weights(losses, statistics.t, statistics.setting)
        return losses, weights / weights.sum()

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        """Draw an arm by its chance, as the first of exponential clocks with those rates."""
        return statistics.memory[1] / -jnp.log(noise.uniform())


class Exp3(_OnLosses):
    """Pull each arm with a chance in proportion to exp(-eta L).

    By default eta = sqrt(2 log K / (T K)). Auer, Cesa-Bianchi, Freund and Schapire, "The
    Nonstochastic Multiarmed Bandit Problem", in the form without forced exploration of chapter 11
    of Lattimore and Szepesvári, "Bandit Algorithms".
    """

    eta: Real | None = parameter("eta", None, checks.optional_positive, tune=(0.001, 1))

    def _weights(self, losses: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        arms, horizon = setting.arms, setting.horizon
        eta = jnp.sqrt(2 * jnp.log(arms) / (horizon * arms)) if self.eta is None else self.eta
        return jnp.exp(-eta * losses)


class TsallisINF(_OnLosses):
    """Pull each arm with chance 4 / (eta (L - x))^2, where x makes the chances add up to 1.

    eta = scale / sqrt(t + 1). Zimmert and Seldin, "Tsallis-INF: An Optimal Algorithm for Stochastic
    and Adversarial Bandits", with their importance-weighted estimator.
    """

    scale: Real = parameter("scale", 2.0, checks.positive, tune=(0.5, 16))

    def _weights(self, losses: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        scaled = self.scale / 2 * jax.lax.rsqrt(t + 1.0) * losses
        x = jnp.ones_like(scaled[0])
        # Newton's method on the sum to the power -1/2, which is concave and nearly linear in x.
        for _ in range(_NEWTON_STEPS + (setting.arms // 100).bit_length()):
            roots = 1 / (scaled + x)
            total = (roots**2).sum()
            x = x + total * (jnp.sqrt(total) - 1) / (roots**3).sum()
        return jnp.add(scaled, x) ** -2
