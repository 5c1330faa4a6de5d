"""Poisson rewards."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import Real
from gregret_jax._support.loops import repeat_while
from gregret_jax._support.special import is_wide, log1p, log_ratio, stirling_error
from gregret_jax.rewards.base import Beliefs
from gregret_jax.rewards.scaled import ScaledFamily

# Up to here float32 holds every count, and 23 random bits reach each likely one evenly.
_LARGEST_MEAN = 1e6
# Below this mean the distribution function is inverted. Its tail past that many terms is less than
# the least uniform draw.
_SMALL_MEAN, _TERMS = 10, 36
# The attempts made where a loop must have a fixed length. All of them fail with a chance under
# 1e-9.
_ATTEMPTS = 15


class Poisson(ScaledFamily):
    """Arms that pay Poisson counts whose rates are the `means`, from 0 to 1e6.

    The rewards are not subgaussian, and a policy that needs a noise level assumes the root of the
    largest mean, unless it is given its own `sigma`.
    """

    support = (0.0, math.inf)
    subgaussian = False
    family_name = "poisson"

    def sd(self, mean: Real) -> Real:
        return mean**0.5

    def __check_init__(self) -> None:
        rule = "at most 1e6 (for more, use Gaussian arms)"
        checks.require("Poisson means", self.means, lambda x: x <= _LARGEST_MEAN, rule)

    def draw_noise(self, key: jax.Array) -> jax.Array:
        return generator.words_of(key)[0]

    def reward_from(self, noise: jax.Array, mean: jax.Array) -> jax.Array:
        mean = jnp.asarray(mean, float)
        is_small = mean < _SMALL_MEAN
        counted = _by_inversion(generator.fine_uniform(noise), jnp.where(is_small, mean, 0))
        count = _by_rejection((noise, noise), mean, jnp.where(is_small, counted, -1))
        return jnp.where(mean <= _LARGEST_MEAN, count, jnp.nan)

    def log_likelihood_ratio(
        self, mean: jax.Array, shift: jax.Array, count: jax.Array, residual: jax.Array
    ) -> jax.Array:
        events = residual + count * mean
        return events * jnp.log1p(shift / jnp.where(mean > 0, mean, 1.0)) - count * shift

    def assumed_divergence(self, mean: jax.Array, other: jax.Array) -> jax.Array:
        value = other - mean - mean * log_ratio(other, mean, other - mean)
        return jnp.where((other <= 0) & (mean > 0), jnp.inf, value)

    def assumed_upper(self, mean: jax.Array, level: jax.Array) -> jax.Array:
        # Solve x - log(1 + x) = level / mean for x = q / mean - 1.
        scaled = level / jnp.maximum(mean, 1e-20)
        root = jnp.sqrt(2 * scaled)
        # Right to third order for small levels, and to second for large ones.
        x = root + scaled * ((4 + root) / (6 + root))
        for _ in range(3 if is_wide(x) else 1):
            excess, slope = x - jnp.log(1 + x) - scaled, x / (1 + x)
            # Halley's step. For x under 0.05 the first guess is more accurate than `excess` can be
            # computed.
            step = excess * slope / (slope**2 - excess / (2 * (1 + x) ** 2))
            x -= jnp.where(x > (1e-4 if is_wide(x) else 0.05), step, 0)
        return jnp.where(mean > 0, mean + mean * x, level)

    def posterior_draws(
        self, sums: jax.Array, counts: jax.Array, noise: Any, beliefs: Beliefs
    ) -> jax.Array:
        """Return draws from Gamma(1 + sum, rate count), or their logarithms under other beliefs."""
        if beliefs.is_plain:
            return jnp.where(
                counts == 0, jnp.inf, noise.gamma(1 + sums, small_shapes=False) / counts
            )
        alpha, beta = beliefs.prior or (1, 0)
        shape, rate = alpha + sums, beta + counts
        draws = noise.log_gamma(shape / beliefs.spread) - jnp.log(rate / beliefs.spread)
        return beliefs.raised(draws, jnp.log(shape / rate))

    def divergence(self, mean: np.ndarray, other: np.ndarray) -> np.ndarray:
        gap = other - mean
        small = abs(gap) < 1e-4 * other
        near = gap**2 / np.where(small, 2 * (2 * other + mean) / 3, 1.0)
        return np.where(small, near, special.kl_div(mean, other))


def _by_inversion(uniform: jax.Array, mean: jax.Array) -> jax.Array:
    """Each tail is summed from its far end, so that a tiny chance is not lost in rounding."""
    terms = [jnp.exp(-mean)]
    for k in range(1, _TERMS + 1):
        terms.append(terms[-1] * (mean * (1 / k)))
    tails = itertools.accumulate(reversed(terms[1:]))
    return sum((jnp.where(tail > uniform, 1.0, 0.0) for tail in tails), jnp.zeros_like(mean))


def _by_rejection(seeds: tuple, mean: jax.Array, draw: jax.Array) -> jax.Array:
    """Fill in a negative `draw`, by algorithm PTRS of Hörmann.

    It is from "The transformed rejection method for generating Poisson random variables".
    """

    def attempt(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        number, draw = carry
        b, whole = 0.931 + 2.53 * jnp.sqrt(mean), jnp.floor(mean)
        a, height = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4)
        u, v = (generator.uniform(generator.hashed(seeds, number + i)) for i in range(2))
        edge = 0.5 - jnp.abs(u - 0.5)
        k = whole + jnp.floor((2 * a / edge + b) * (u - 0.5) + (mean - whole) + 0.43)
        # The chance of k, written so that no large terms cancel.
        some = jnp.maximum(k, 1)
        deviance = some * log1p((some - mean) / mean) - (some - mean)
        chance = jnp.exp(jnp.where(k > 0, -stirling_error(some) - deviance, -mean))
        chance *= jnp.where(k > 0, jax.lax.rsqrt(2 * jnp.pi * some), 1)
        # A NaN counts as accepted, or the loop would never end.
        rejected = (v * height > (a / edge**2 + b) * chance) | (k < 0)
        return number + 2, jnp.where((draw < 0) & ~rejected, k, draw)

    draw = repeat_while(lambda x: x[1] < 0, attempt, (jnp.uint32(1), draw), _ATTEMPTS)[1]
    return jnp.where(draw < 0, jnp.floor(mean), draw)
