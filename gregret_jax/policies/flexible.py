"""A bonus with a free shape, for `train` to fit."""

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import Array
from gregret_jax._support.errors import BadValue
from gregret_jax.policies.base import Setting
from gregret_jax.policies.fields import weights
from gregret_jax.policies.scores import BonusPolicy

_SHAPE = 5, 3


class FlexibleUCB(BonusPolicy):
    """The bonus of `OCUCB(2, 1.5)` times 1 + c' `shape` s, where `shape` starts at 0.

    c holds the Legendre polynomials up to degree 3 in (1 - r) / (1 + r), with r = sqrt(N K / T),
    and then 1 / sqrt(N). s holds those up to degree 2 in 2 sqrt(1 - t / T) - 1. These are shares of
    the problem's size, so a trained shape carries over to other K, T and sigma.
    """

    shape: Array = weights(default_factory=lambda: np.zeros(_SHAPE, np.float32))

    def __check_init__(self) -> None:
        if np.shape(self.shape) != _SHAPE:
            raise BadValue(f"shape must be an array {_SHAPE}, got one {np.shape(self.shape)}")

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        left = 2 * jnp.sqrt(jnp.maximum(1 - t / setting.horizon, 0)) - 1
        # Write the polynomials out, so that the part in t is computed once a round, not for each
        # arm.
        c = [row[0] + left * row[1] + (1.5 * left**2 - 0.5) * row[2] for row in self.shape]
        width = jax.lax.rsqrt(count)
        inverse = width * jnp.sqrt(setting.horizon / setting.arms)
        x = (inverse - 1) / (inverse + 1)
        cubic = c[0] - c[2] / 2 + x * (c[1] - 1.5 * c[3] + x * (1.5 * c[2] + x * 2.5 * c[3]))
        level = 2 * jnp.log(jnp.maximum(1.5 * setting.horizon / (t + 1), 1))
        return setting.sigma * jnp.sqrt(level) * width * (1 + cubic + c[4] * width)
