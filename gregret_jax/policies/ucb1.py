"""UCB1, in the form of Algorithm 1 of Mussi and Metelli, "Generalizing the Regret"."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from gregret_jax._support import checks
from gregret_jax._support.arrays import Real
from gregret_jax.policies.base import Setting
from gregret_jax.policies.fields import parameter
from gregret_jax.policies.scores import BonusPolicy


class UCB1(BonusPolicy):
    """UCB1, with index mean + sigma sqrt(a log(t) / N). The original has a = 8, sigma = 1/2."""

    a: Real = parameter("a", 4.0, checks.non_negative, tune=(0.1, 8))

    monotone_bonus: ClassVar[bool] = True

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        # The factors are split so that only the last is computed for every arm in every round.
        return setting.sigma * jnp.sqrt(self.a) * jnp.sqrt(jnp.log(t)) * jax.lax.rsqrt(count)
