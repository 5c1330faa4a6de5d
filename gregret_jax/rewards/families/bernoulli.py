"""Bernoulli rewards."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from gregret_jax._support import generator
from gregret_jax.rewards.base import Beliefs, RewardFamily
from gregret_jax.rewards.bernoulli_kl import kl, kl_upper
from gregret_jax.rewards.binomial import binomial


class Bernoulli(RewardFamily):
    """Arms that pay 1 with probability `means`, `[*batch, arms]`, and otherwise 0."""

    family_name = "bernoulli"

    def draw_noise(self, key: jax.Array) -> jax.Array:
        # Uniform on [0, 1), in steps of 2^-31 near 0 so that small means are not rounded up.
        steps = (generator.words_of(key)[0] >> 1).astype(jnp.int32).astype(jnp.float32)
        return jnp.minimum(steps * 2.0**-31, 1 - 2.0**-24)

    def reward_from(self, noise: jax.Array, mean: jax.Array) -> jax.Array:
        return noise < mean

    def sample_sum(self, key: jax.Array, mean: jax.Array, count: jax.Array) -> jax.Array:
        return binomial(key, count, mean)

    def log_likelihood_ratio(
        self, mean: jax.Array, shift: jax.Array, count: jax.Array, residual: jax.Array
    ) -> jax.Array:
        wins = residual + count * mean
        # Avoid 0 / 0 at a mean of 0 or 1. The value does not matter, since no derivative is allowed
        # there.
        mean = jnp.where((mean > 0) & (mean < 1), mean, 0.5)
        return wins * jnp.log1p(shift / mean) + (count - wins) * jnp.log1p(-shift / (1 - mean))

    def assumed_divergence(self, mean: jax.Array, other: jax.Array) -> jax.Array:
        return kl(jnp.clip(mean, 0, 1), jnp.clip(other, 0, 1))

    def assumed_upper(self, mean: jax.Array, level: jax.Array) -> jax.Array:
        return kl_upper(mean, level)

    def posterior_draws(
        self, sums: jax.Array, counts: jax.Array, noise: Any, beliefs: Beliefs
    ) -> jax.Array:
        """Return draws from Beta(1 + wins, 1 + losses), or their log-odds under other beliefs."""
        if beliefs.is_plain:
            return noise.beta(sums, counts - sums, False)
        alpha, beta = beliefs.prior or (1, 1)
        wins, losses = alpha + sums, beta + (counts - sums)
        draws = noise.log_gamma(wins / beliefs.spread) - noise.log_gamma(losses / beliefs.spread)
        return beliefs.raised(draws, jnp.log(wins / losses))

    def divergence(self, mean: np.ndarray, other: np.ndarray) -> np.ndarray:
        exact = special.rel_entr(mean, other) + special.rel_entr(1 - mean, 1 - other)
        # For a small gap the two logarithms cancel, so use a series.
        gap, middle = other - mean, (2 * other + mean) / 3
        small = abs(gap) < 1e-4 * other * (1 - other)
        return np.where(small, gap**2 / (2 * np.where(small, middle * (1 - middle), 1.0)), exact)
