"""MOSS, with and without knowledge of the horizon."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from gregret_jax._support import checks
from gregret_jax._support.arrays import Real
from gregret_jax.policies.base import Setting
from gregret_jax.policies.fields import parameter
from gregret_jax.policies.scores import BonusPolicy


def log_plus(x: Real) -> jax.Array:
    return jnp.log(jnp.maximum(x, 1))


class MOSS(BonusPolicy):
    """MOSS, whose index is mean + sigma sqrt(c log+(T / (K N)) / N).

    With c = 4 it is Algorithm 2 of Mussi and Metelli, "Generalizing the Regret".
    """

    c: Real = parameter("c", 4.0, checks.non_negative, tune=(0.25, 8))

    monotone_bonus: ClassVar[bool] = True

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        exploration = log_plus(setting.horizon / (setting.arms * count))
        return jnp.sqrt(self.c * exploration / count) * setting.sigma


class MOSSAnytime(BonusPolicy):
    """Anytime MOSS, whose index is mean + sigma sqrt(2 (1 + alpha) log+(t / (K N)) / N).

    Degenne and Perchet, "Anytime optimal algorithms in stochastic multi-armed bandits", rescaled
    from sigma = 1/2.
    """

    alpha: Real = parameter("alpha", 1.35, checks.non_negative, tune=(0, 3))

    monotone_bonus: ClassVar[bool] = True

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        exploration = log_plus(t / (setting.arms * count))
        return jnp.sqrt(2 * (1 + self.alpha) * exploration / count) * setting.sigma
