"""Rewards in [0, 1] that take two values, or one."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import Array, PerArm, Real
from gregret_jax.rewards.classes import Law, RewardClass
from gregret_jax.rewards.families.bernoulli import log_ratio_of_wins


class Bounded(RewardClass):
    """Arms that pay `low` or `high`, both in [0, 1]. An arm is constant if the two are equal.

    Each takes `per_arm` values, and a plain array is a batch. Policies play as on any rewards in
    [0, 1].
    """

    low: Any = eqx.field(default=0.0, converter=lambda x: checks.for_arms(checks.share)("low", x))
    high: Any = eqx.field(default=1.0, converter=lambda x: checks.for_arms(checks.share)("high", x))

    plain_name = "bernoulli"

    def own_sigma(self) -> Real:
        return (self.high - self.low) / 2

    def own_support(self, mean: Array) -> tuple[Real, Real]:
        return self.low, self.high

    def draw_noise(self, key: jax.Array) -> jax.Array:
        return generator.uniform_for_a_coin(generator.words_of(key)[0])

    def reward_from(self, noise: jax.Array, mean: jax.Array) -> jax.Array:
        return jnp.where(noise * (self.high - self.low) < mean - self.low, self.high, self.low)

    def log_likelihood_ratio(
        self, mean: jax.Array, shift: jax.Array, count: jax.Array, residual: jax.Array
    ) -> jax.Array:
        # A constant arm is never tilted, so any width will do for it.
        width = jnp.where(self.high > self.low, self.high - self.low, 1)
        return log_ratio_of_wins((mean - self.low) / width, shift / width, count, residual / width)

    @staticmethod
    def parameters_for(means: np.ndarray, laws: list[Law]) -> dict[str, Any]:
        is_constant = [law.is_constant for law in laws]
        return {
            "low": PerArm(np.where(is_constant, means, 0.0)),
            "high": PerArm(np.where(is_constant, means, 1.0)),
        }

    def arm_laws(self) -> list[str]:
        return [
            "constant" if mean in (low, high) else f"{low:g} or {high:g}"
            for low, high, mean in np.broadcast(self.low, self.high, self.means)
        ]
