"""UCB2, with and without epochs.

Algorithms 1 and 2 in the supplement to Degenne and Perchet, "Anytime optimal algorithms in
stochastic multi-armed bandits", rescaled from sigma = 1/2. In both, t counts every pull.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp

from gregret_jax._support import checks
from gregret_jax._support.arrays import Real
from gregret_jax.policies.base import Setting
from gregret_jax.policies.fields import parameter
from gregret_jax.policies.moss import log_plus
from gregret_jax.policies.scores import BonusPolicy, EpochPolicy


def _bonus(alpha: Real, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
    return jnp.sqrt(2 * (1 + alpha) * (1 + log_plus(t / count)) / count) * setting.sigma


class SinglePullUCB2(BonusPolicy):
    """UCB2 without epochs, whose index is mean + sigma sqrt(2 (1 + alpha) log(e t / N) / N)."""

    alpha: Real = parameter("alpha", 0.1, checks.non_negative, tune=(0, 2))

    monotone_bonus: ClassVar[bool] = True

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        return _bonus(self.alpha, count, t, setting)


class UCB2(EpochPolicy):
    """The index of `SinglePullUCB2` chooses an arm for a whole epoch.

    The epoch lasts until N = ceil((1 + alpha)^r), for the least r that adds a pull.
    """

    alpha: Real = parameter("alpha", 0.1, checks.positive, tune=(0.01, 2))

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        return _bonus(self.alpha, count, t, setting)

    def epoch_end(self, count: jax.Array, setting: Setting) -> jax.Array:
        return epoch_end(count, self.alpha)


def epoch_end(count: jax.Array, alpha: Real) -> jax.Array:
    """Return the least ceil((1 + alpha)^r) above `count`, which is 0 or the end of an epoch.

    In float32 the power is good to about 2 parts in a million before the ceiling.
    """
    # A count beyond every horizon, which both the float and the integer type hold exactly.
    endless = 2.0**31 - 128 if count.dtype.itemsize == 4 else 2.0**52
    growth = jnp.log1p(jnp.asarray(alpha, float))
    size = jnp.maximum(count, 1).astype(float)
    estimate = jnp.floor(jnp.log(size) / growth)
    end = count + 1
    # The estimate of r can be one off either way. The least candidate that adds a pull wins.
    for offset in (2, 1, 0):
        power = jnp.exp((estimate + offset) * growth)
        candidate = jnp.minimum(jnp.ceil(power), endless).astype(count.dtype)
        end = jnp.where(candidate > count, candidate, end)
    # If 1 + alpha is a whole number, its powers are too, and `ceil` would turn a rounding error
    # into a whole pull.
    whole = jnp.minimum(size * (1 + alpha), endless).astype(count.dtype)
    return jnp.where(count == 0, 1, jnp.where(alpha == jnp.round(alpha), whole, end))
