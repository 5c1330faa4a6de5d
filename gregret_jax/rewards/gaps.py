"""The rounding rule that turns means into gaps.

A gap is the shortest positive decimal within the rounding error of its two means. So (0.6, 0.5)
and (0.4, 0.3) both have the gap 0.1, although neither difference is 0.1 in floating point.
"""

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import Array, as_real, detach, is_traced, namespace

# The largest exponent for which each precision holds a power of ten exactly.
_MOST_DECIMALS = {np.dtype(np.float32): 10, np.dtype(np.float64): 22}


def _difference_and_error(means: Array) -> tuple[Array, Array]:
    """Return the best mean less each mean, and a bound on that difference's rounding error."""
    xp = namespace(means)
    epsilon = np.finfo(means.dtype).eps
    if not is_traced(means):
        means = np.asarray(means, np.float64)
    best = means.max(axis=-1, keepdims=True)
    return best - means, epsilon * (xp.abs(best) + xp.abs(means))


def rounded_gaps(means: Array) -> Array:
    """Return the gaps as short decimals, in float64 unless traced. They carry no derivative."""
    means = detach(means)
    return _round_traced(means) if is_traced(means) else _round(means)


def _round(means: Array) -> Array:
    difference, error = _difference_and_error(means)
    xp = namespace(difference)
    scales = np.array([10**d for d in range(_MOST_DECIMALS[difference.dtype] + 1)], float)
    if xp is jnp:
        # XLA turns division by a known constant into an inexact multiplication.
        scales = jax.lax.optimization_barrier(jnp.asarray(scales, difference.dtype))
    gaps = difference
    for scale in scales[::-1]:
        decimal = xp.round(difference * scale) / scale
        gaps = xp.where((xp.abs(decimal - difference) <= error) & (decimal > 0), decimal, gaps)
    return gaps


_round_traced = jax.jit(_round)


def in_float64(gaps: np.ndarray) -> np.ndarray:
    """Return gaps that were rounded in float32, with those of up to six digits made exact.

    That keeps a gap of 0.1 on its side of a jump, and is far quicker than `as_real`.
    """
    wide = gaps.astype(np.float64)
    places = np.clip(5 - np.floor(np.log10(gaps + 1e-30)), 0, 22).astype(int)
    scales = (10.0 ** np.arange(23))[places]
    decimals = np.round(wide * scales) / scales
    return np.where(decimals.astype(gaps.dtype) == gaps, decimals, wide)


def current_gaps(means: Array, stored: Array) -> Array:
    """Return the stored gaps, or new ones if the means changed, differentiable in the means."""
    fixed_means, stored = detach(means), as_real("gaps", detach(stored))
    xp = namespace(fixed_means, stored)
    if stored.shape == means.shape:
        difference, error = _difference_and_error(fixed_means)
        agrees = (xp.abs(stored - difference) <= 2 * error).all(axis=-1, keepdims=True)
        still_valid = xp is np and agrees.all()
        gaps = stored if still_valid else xp.where(agrees, stored, rounded_gaps(fixed_means))
    else:
        gaps = rounded_gaps(fixed_means)
    if not is_traced(means):
        return gaps
    # Tied best arms keep a gap of 0 under differentiation.
    is_best = gaps == 0
    shift = means - fixed_means
    best_shift = (shift * is_best).sum(-1, keepdims=True) / is_best.sum(-1, keepdims=True)
    return jnp.asarray(gaps, means.dtype) + jnp.where(is_best, 0, best_shift - shift)
