"""Binomial draws in float64, for counts up to 1e14.

JAX's own sampler loses digits in proportion to the count, and is many times slower.
"""

import jax
import jax.numpy as jnp

from gregret_jax._support.generator import random_words
from gregret_jax._support.special import log1p, stirling_error

# Below the mean `_SMALL_MEAN`, a draw inverts the distribution function term by term. The tail past
# `_MOST_TERMS` terms is under 1e-30.
_SMALL_MEAN, _MOST_TERMS = 10, 70


def binomial(key: jax.Array, count: jax.Array, chance: jax.Array) -> jax.Array:
    """Return one draw from Binomial(count, chance)."""
    least = jnp.minimum(chance, 1 - chance)
    is_small = count * least < _SMALL_MEAN
    rarer = jnp.where(
        is_small,
        _by_inversion(_uniform(key, jnp.int32(0)), count * is_small, least),
        _by_rejection(key, count, least, ~is_small),
    )
    return jnp.where(chance > 0.5, count - rarer, rarer)


def _uniform(key: jax.Array, number: jax.Array) -> jax.Array:
    """Return a uniform draw with 52 random bits, strictly inside (0, 1)."""
    high, low = ((x >> 6).astype(jnp.int32).astype(float) for x in random_words(key, number))
    return high * 2.0**-26 + (low + 0.5) * 2.0**-52


def _by_inversion(uniform: jax.Array, count: jax.Array, chance: jax.Array) -> jax.Array:
    odds = chance / (1 - chance)

    def add_terms(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        k, term, left, draw = carry
        for _ in range(7):
            k, draw = k + 1, draw + (left > 0)
            term *= odds * (count - k + 1) / k
            left -= term
        return k, term, left, draw

    first, zero = jnp.exp(count * log1p(-chance)), jnp.zeros(())
    start: tuple[jax.Array, ...] = zero, first, uniform - first, zero
    ends = jax.lax.while_loop(lambda x: (x[2] > 0) & (x[0] < _MOST_TERMS), add_terms, start)
    return jnp.minimum(ends[3], count)


def _by_rejection(key: jax.Array, n: jax.Array, p: jax.Array, wanted: jax.Array) -> jax.Array:
    """Draw from Binomial(n, p) by rejection if `wanted`, and otherwise return 0.

    This is algorithm BTRS of Hörmann, "The generation of binomial random variates".
    """
    spread, mode = jnp.sqrt(n * p * (1 - p)), jnp.floor((n + 1) * p)
    b = 1.15 + 2.53 * spread
    a, height = -0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * spread
    below, above = mode + 1, n - mode + 1
    tilt = log1p((p * (n + 2) - below) / ((1 - p) * below))
    at_mode = stirling_error(below) + stirling_error(above)

    def attempt(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        number = carry[0]
        u, v = _uniform(key, number) - 0.5, _uniform(key, number + 1)
        edge = 0.5 - jnp.abs(u)
        proposal = jnp.floor((2 * a / edge + b) * u + n * p + 0.5)
        k = jnp.clip(proposal, 0, n)
        # log P(k) - log P(mode), written so that no large terms cancel.
        log_ratio = (
            (k - mode) * tilt
            - (k + 0.5) * log1p((k - mode) / below)
            - (n - k + 0.5) * log1p((mode - k) / above)
            + (at_mode - stirling_error(k + 1) - stirling_error(n - k + 1))
        )
        # A NaN counts as accepted, or the loop would never end.
        rejected = v * height > (a / edge**2 + b) * jnp.exp(log_ratio)
        return number + 2, jnp.where(rejected | (proposal < 0) | (proposal > n), -1.0, k)

    start = jnp.int32(1), jnp.where(wanted, -1.0, 0.0)
    return jax.lax.while_loop(lambda carry: carry[1] < 0, attempt, start)[1]
