"""Special functions as plain arithmetic. On a CPU, XLA vectorises these and not its own."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.loops import repeat_while

_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360]


def is_wide(x: jax.Array) -> bool:
    return x.dtype.itemsize > 4


def polynomial(x: jax.Array, coefficients: list[float]) -> jax.Array:
    """Evaluate a polynomial whose coefficients start at the constant term.

    Unlike `jnp.polyval`, this traces to no loop, so XLA can fuse it.
    """
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def log1p(x: jax.Array, whole: jax.Array | None = None) -> jax.Array:
    """Return log(1 + x) for finite x > -1, accurate to a few rounding errors."""
    integer, terms = (np.int64, 10) if is_wide(x) else (np.int32, 5)
    places = np.finfo(x.dtype).nmant
    # 1 + x is 2^exponent times a number between sqrt(1/2) and sqrt(2).
    bits = jax.lax.bitcast_convert_type(1 + x if whole is None else whole, integer)
    exponent = (bits - np.array(0.5**0.5, x.dtype).view(integer)) >> places
    mantissa = jax.lax.bitcast_convert_type(bits - (exponent << places), x.dtype)
    excess = jnp.where(exponent == 0, x, mantissa - 1)
    ratio = excess / (2 + excess)
    series = polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(terms)])
    return exponent.astype(jnp.int32).astype(x.dtype) * math.log(2) + ratio * series


def log_ratio(above: jax.Array, below: jax.Array, difference: jax.Array) -> jax.Array:
    """Return log(above / below), given also above - below. It is finite even if either is 0."""
    inverse = 1 / jnp.maximum(below, 1e-30)
    return log1p(difference * inverse, above * inverse)


def stirling_error(n: jax.Array) -> jax.Array:
    """Return log(n!) minus Stirling's formula, for whole n >= 1."""
    terms, listed = (6, 9) if is_wide(n) else (4, 1)
    inverse = 1 / n
    error = polynomial(inverse * inverse, _STIRLING[:terms]) * inverse
    for k in range(1, listed + 1):
        exact = math.lgamma(k + 1) - k * math.log(k / math.e) - math.log(2 * math.pi * k) / 2
        error = jnp.where(n == k, exact, error)
    return error


def last_within(excess: Callable[[jax.Array], jax.Array], low: jax.Array, high: float) -> jax.Array:
    """Return the largest x in [low, high] at which a rising `excess` is at most 0, by bisection.

    It is NaN if `excess` was NaN at any point tried.
    """
    # Bisect the logarithm of x - low, since the answer's scale is not known.
    top = jnp.log(jnp.maximum(high - low, 1e-30))
    steps = 56 if is_wide(top) else 27

    def halve(carry: tuple) -> tuple:
        step, inside, width = carry
        found = excess(jnp.minimum(low + jnp.exp(inside + width), high))
        inside = jnp.where(jnp.isnan(found), jnp.nan, jnp.where(found <= 0, inside + width, inside))
        return step + 1, inside, width / 2

    start = jnp.int32(0), top - 64, jnp.full_like(top, 32)
    inside = repeat_while(lambda carry: carry[0] < steps, halve, start, steps)[1]
    return jnp.where(low < high, jnp.minimum(low + jnp.exp(inside), high), high)
