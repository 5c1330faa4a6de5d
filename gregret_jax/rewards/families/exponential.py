"""Exponential rewards."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import generator
from gregret_jax._support.arrays import Real
from gregret_jax._support.special import is_wide, log_ratio
from gregret_jax.rewards.base import Beliefs
from gregret_jax.rewards.scaled import ScaledFamily


class Exponential(ScaledFamily):
    """Arms whose rewards are exponential with these `means`, which are 1 over the rates.

    An arm with a mean of 0 always pays 0. The rewards are not subgaussian, and a policy that needs
    a noise level assumes the largest mean, unless it is given its own `sigma`.
    """

    support = (0.0, math.inf)
    subgaussian = False
    family_name = "exponential"

    def sd(self, mean: Real) -> Real:
        return mean

    def draw_noise(self, key: jax.Array) -> jax.Array:
        # Above 0, since the largest of these uniform draws round to 1.
        return jnp.maximum(-jnp.log(generator.fine_uniform(generator.words_of(key)[0])), 2.0**-26)

    def reward_from(self, noise: jax.Array, mean: jax.Array) -> jax.Array:
        return mean * noise

    def log_likelihood_ratio(
        self, mean: jax.Array, shift: jax.Array, count: jax.Array, residual: jax.Array
    ) -> jax.Array:
        mean = jnp.where(mean > 0, mean, 1.0)
        return (count + residual / mean) * shift / (mean + shift) - count * jnp.log1p(shift / mean)

    def assumed_divergence(self, mean: jax.Array, other: jax.Array) -> jax.Array:
        value = log_ratio(other, mean, other - mean) - (other - mean) / jnp.maximum(other, 1e-30)
        return jnp.where(mean == other, 0, jnp.where(jnp.minimum(mean, other) > 0, value, jnp.inf))

    def assumed_upper(self, mean: jax.Array, level: jax.Array) -> jax.Array:
        # Solve u - 1 + exp(-u) = level for u = log(q / mean).
        level = jnp.minimum(level, 80.0)
        root = jnp.sqrt(2 * level)
        # Right to third order for small levels. For large ones the equation is linear.
        u = root + level * ((12 + root * (2 + root)) / (36 + root * root))
        for _ in range(4 if is_wide(u) else 2):
            slope = 1 - jnp.exp(-u)
            u -= jnp.where(u > (1e-4 if is_wide(u) else 0.03), (u - slope - level) / slope, 0)
        return mean * jnp.exp(u)

    def posterior_draws(
        self, sums: jax.Array, counts: jax.Array, noise: Any, beliefs: Beliefs
    ) -> jax.Array:
        """Return 1 over draws from Gamma(count, rate sum), or logarithms under other beliefs."""
        if beliefs.is_plain:
            return jnp.where(
                counts == 0, jnp.inf, sums / noise.gamma(jnp.maximum(counts, 1), small_shapes=False)
            )
        alpha, beta = beliefs.prior or (0, 0)
        shape, rate = alpha + counts, beta + sums
        draws = jnp.log(rate / beliefs.spread)
        draws -= noise.log_gamma(jnp.maximum(shape, 1e-30) / beliefs.spread)
        means = jnp.where(shape > 1, rate / (shape - 1), jnp.inf)
        return beliefs.raised(jnp.where(shape > 0, draws, jnp.inf), jnp.log(means))

    def divergence(self, mean: np.ndarray, other: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            fall = 1 - mean / other
            return np.where(fall < 1e-4, fall**2 * (1 / 2 + fall / 3), -fall - np.log1p(-fall))
