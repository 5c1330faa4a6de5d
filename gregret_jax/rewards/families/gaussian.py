"""Gaussian rewards."""

import math
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import ArrayLike, PerArm
from gregret_jax.rewards.base import Beliefs, RewardFamily


class Gaussian(RewardFamily):
    """Arms with rewards N(mean, sigma^2). The means may lie outside [0, 1].

    `means` is `[*batch, arms]`. `sigma` is shared by the arms, and an array of them is a batch.
    `sigma=per_arm(...)` gives each arm its own.
    """

    sigma: Any = eqx.field(default=1.0, converter=checks.noise_scales)  # type: ignore[misc]

    support = (-math.inf, math.inf)
    family_name = "gaussian"
    normal_rewards = True
    subgaussian = True
    prior_names = ("prior_mean", "prior_sd")

    @classmethod
    def from_gaps(  # type: ignore[override]
        cls, gaps: ArrayLike, sigma: ArrayLike | PerArm = 1.0, *, best: ArrayLike = 1.0
    ) -> Self:
        """A bandit with means `best - gaps` that keeps `gaps`, the best arm's 0 included."""
        return super().from_gaps(gaps, best=best, sigma=sigma)

    def draw_noise(self, key: jax.Array) -> jax.Array:
        return generator.box_muller(*generator.words_of(key))

    def reward_from(self, noise: jax.Array, mean: jax.Array) -> jax.Array:
        return mean + self.sigma * noise

    def log_likelihood_ratio(
        self, mean: jax.Array, shift: jax.Array, count: jax.Array, residual: jax.Array
    ) -> jax.Array:
        return shift * (residual - count * shift / 2) / self.sigma**2

    def assumed_divergence(self, mean: jax.Array, other: jax.Array) -> jax.Array:
        return ((other - mean) / self.sigma) ** 2 / 2

    def posterior_draws(
        self, sums: jax.Array, counts: jax.Array, noise: Any, beliefs: Beliefs
    ) -> jax.Array:
        if beliefs.prior is not None:
            mean, sd = beliefs.prior
            weight = (self.sigma / sd) ** 2
            sums, counts = sums + weight * mean, counts + weight
        draws, sigma = beliefs.raised(noise.normal(), 0), self.sigma * beliefs.spread**0.5
        return jnp.where(counts == 0, jnp.inf, (sums + sigma * jnp.sqrt(counts) * draws) / counts)

    def divergence(self, mean: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (other - mean) ** 2 / (2 * self.sigma**2)
