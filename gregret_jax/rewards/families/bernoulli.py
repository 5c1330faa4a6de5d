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


def log_ratio_of_wins(chance: Any, shift: Any, count: Any, residual: Any) -> jax.Array:
    """Return the `log_likelihood_ratio` of rewards that are 1 with this chance, and otherwise 0."""
    wins = residual + count * chance
    # Avoid 0 / 0 at a chance of 0 or 1. Such an arm is never tilted, so any value will do.
    chance = jnp.where((chance > 0) & (chance < 1), chance, 0.5)
    return wins * jnp.log1p(shift / chance) + (count - wins) * jnp.log1p(-shift / (1 - chance))


class Bernoulli(RewardFamily):
    """Arms that pay 1 with probability `means`, `[*batch, arms]`, and otherwise 0."""

    family_name = "bernoulli"

    def draw_noise(self, key: jax.Array) -> jax.Array:
        return generator.uniform_for_a_coin(generator.words_of(key)[0])

    def reward_from(self, noise: jax.Array, mean: jax.Array) -> jax.Array:
        return noise < mean

    def sample_sum(self, key: jax.Array, mean: jax.Array, count: jax.Array) -> jax.Array:
        return binomial(key, count, mean)

    def log_likelihood_ratio(
        self, mean: jax.Array, shift: jax.Array, count: jax.Array, residual: jax.Array
    ) -> jax.Array:
        return log_ratio_of_wins(mean, shift, count, residual)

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
