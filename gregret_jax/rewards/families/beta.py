"""Beta rewards."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, gammaln
from scipy import special

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import PerArm, as_parameter
from gregret_jax.rewards.base import RewardFamily

# Rewards nearer to 0 or 1 than these are spread out by their logarithm, up to a limit, so that they
# do not tie in float32.
_NEAR_ZERO, _NEAR_ONE, _DEEPEST = 1e-15, 2.0**-17, 16


def _trigamma(x: jax.Array) -> jax.Array:
    """To 5 digits, and far faster than JAX's."""
    y = 1 / (x + 3)
    return x**-2 + (x + 1) ** -2 + (x + 2) ** -2 + y * (1 + y * (1 / 2 + y * (1 / 6 - y**2 / 30)))


def _in_order(logit: jax.Array) -> jax.Array:
    """The reward with this logit. Those that would round to 0 or 1, and tie, keep their order.

    They are spread, by the logarithm of their depth, over the floats nearest to that edge.
    """
    low, high = _NEAR_ZERO, _NEAR_ONE
    depth = jnp.maximum(jnp.maximum(math.log(low) - logit, logit + math.log(high)), 0)
    share = jnp.minimum(jnp.log(1 + depth) / _DEEPEST, 1)
    at_edge = jnp.where(logit < 0, low * jnp.exp(-50 * share), 1 - high * (1 - 0.99 * share))
    return jnp.where(depth > 0, at_edge, jax.nn.sigmoid(logit))


def _concentration(value: Any) -> Any:
    value = (
        PerArm(value.values) if isinstance(value, PerArm) else as_parameter("concentration", value)
    )
    checks.require("concentration", value, lambda x: (x >= 0.01) & (x <= 1e6), "in [0.01, 1e6]")
    return value


class Beta(RewardFamily):
    """Rewards Beta(c mean, c (1 - mean)), whose variance is mean (1 - mean) / (c + 1).

    c is the `concentration`, and an array of them is a batch. An arm with a mean of 0 or 1 always
    pays that.
    """

    concentration: Any = eqx.field(default=4.0, converter=_concentration)

    def sample(self, key: jax.Array, mean: jax.Array) -> jax.Array:
        return Beta.sample_and_score(self, generator.stirred(key), mean)[0]

    def sample_and_score(self, key: jax.Array, mean: jax.Array) -> tuple[jax.Array, jax.Array]:
        # In logarithms: near the edges a reward rounds to 0 or 1, and its score would be lost.
        inside = (mean > 0) & (mean < 1)
        shapes = self.concentration * jnp.where(inside, jnp.stack([mean, 1 - mean]), 0.5)
        seeds = generator.words_of(key)
        boost = generator.uniform(generator.hashed(seeds[::-1], jnp.arange(2)))
        logs = jnp.log(boost) / shapes
        logit = jnp.log(generator.gamma(seeds, *(shapes + 1))) + logs[0] - logs[1]
        score = self.concentration * (logit - digamma(shapes[0]) + digamma(shapes[1]))
        return jnp.where(inside, _in_order(logit), mean), jnp.where(inside, score, 0)

    def log_density_ratio(
        self, reward: jax.Array, score: jax.Array, mean: jax.Array, shift: jax.Array
    ) -> jax.Array:
        shapes = self.concentration * jnp.stack([mean, 1 - mean])
        moves = self.concentration * jnp.stack([shift, -shift])
        # The remainder of log-gamma after its linear term. A series is used where the terms would
        # cancel.
        exact = gammaln(shapes + moves) - gammaln(shapes) - moves * digamma(shapes)
        series = moves**2 / 2 * _trigamma(shapes + moves / 3)
        return shift * score - jnp.where(jnp.abs(moves) < 0.05 * shapes, series, exact).sum()

    def divergence(self, mean: np.ndarray, other: np.ndarray) -> np.ndarray:
        inside = (np.minimum(mean, other) > 0) & (np.maximum(mean, other) < 1)
        c, (p, q) = self.concentration, np.where(inside, np.broadcast_arrays(mean, other), 0.5)
        # For near means, integrate (q - x) times the Fisher information at x, which loses no
        # digits.
        near = (
            c**2
            * (q - p) ** 2
            / 2
            * sum(special.polygamma(1, c * x) for x in ((2 * p + q) / 3, 1 - (2 * p + q) / 3))
        )
        normalisers = special.betaln(c * q, c * (1 - q)) - special.betaln(c * p, c * (1 - p))
        far = normalisers + c * (p - q) * (special.digamma(c * p) - special.digamma(c * (1 - p)))
        return np.where(inside, np.where(abs(q - p) < 1e-3 * p * (1 - p), near, far), np.inf)
