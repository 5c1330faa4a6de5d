"""Worst-case upper bounds for MOSS, on sigma-subgaussian arms with gaps of at most 1."""

import numpy as np

from gregret_jax._support.arrays import ArrayLike, Values
from gregret_jax.bounds.conditions import needs, only_where
from gregret_jax.bounds.theorems.common import Sizes, parameter, sizes
from gregret_jax.bounds.theorems.general import Cells, over_surveys, suffix_maxima
from gregret_jax.objectives.survey import Survey
from gregret_jax.objectives.transforms import G


def _log_plus(x: Values) -> Values:
    return np.log(np.maximum(x, 1))


def _psi(ratio: Values) -> Values:
    return 9 + 16 * _log_plus(ratio) + 8 * np.sqrt(2 * np.pi * _log_plus(ratio))


def mm_theorem_6(
    alpha: ArrayLike,
    *,
    arms: ArrayLike,
    horizon: ArrayLike,
    sigma: ArrayLike = 1.0,
    printed: bool = False,
) -> Values:
    """Return an upper bound on MOSS's worst case for g(gap) = gap^alpha, for all T and sigma.

    For alpha < 2: 8^(1+alpha) sigma^alpha K^(alpha/2) T^(1-alpha/2) / (2 - alpha) + K.
    From 2 on: K + K sigma^2 (c + psi(L)), with c <= 157, L = log+(T / (K sigma^2)) and
    psi(L) = 9 + 16 L + 8 sqrt(2 pi L). The printed form is false for small sigma.
    """
    alpha, size = parameter("alpha", alpha), sizes(arms, horizon, sigma)
    variance = size.arms * size.sigma**2
    a = np.where(alpha < 2, alpha, 1.0)
    power = 8 ** (1 + a) * variance ** (a / 2) * size.horizon ** (1 - a / 2) / (2 - a)
    if printed:
        return _as_printed(alpha, size, power)
    return only_where(size.arms + np.where(alpha < 2, power, _logarithmic(alpha, size).min(axis=0)))


def _logarithmic(alpha: Values, size: Sizes) -> np.ndarray:
    """Return the four bounds of docs/proofs.md for alpha >= 2, minus K, along a new first axis."""
    arms, horizon, sigma = size
    variance = arms * sigma**2
    ratio = horizon / variance
    above_2 = np.where(alpha > 2, 60 * alpha / np.where(alpha > 2, alpha - 2, 1), np.inf)
    with np.errstate(over="ignore"):
        # This term can be infinite, but only where it is not the least of the four.
        near_arms = ratio * (64 / ratio) ** (alpha / 2)
    constants = 157, 64 + 60 * _log_plus(ratio / 64), np.maximum(64, above_2), above_2 + near_arms
    return variance * (np.array(np.broadcast_arrays(*constants)) + _psi(ratio))


def _as_printed(alpha: Values, size: Sizes, power: Values) -> Values:
    arms, horizon, sigma = size
    variance, excess = arms * sigma**2, np.where(alpha > 2, alpha - 2, 1)
    leading = 37 * variance * _log_plus(horizon / variance)
    at_2 = leading + sigma**2 * (1 - np.log(4 * sigma**2)) + 73 * variance + arms
    above_2 = leading + 69 * variance * alpha / excess + arms * (1 + sigma**alpha)
    # In logarithms, since the threshold overflows near alpha = 2.
    long_enough = np.log(arms * horizon) * excess >= 2 * alpha * np.log(8)
    return only_where(
        np.select([alpha < 2, alpha == 2], [power + arms * sigma**alpha, at_2], above_2),
        needs((alpha < 2) | (horizon >= np.e * variance), "needs T >= e sigma^2 K from alpha = 2"),
        needs((alpha != 2) | (horizon >= 15 * arms), "needs T >= 15 K at alpha = 2"),
        needs(
            (alpha <= 2) | long_enough,
            "needs T >= 8^(2 alpha / (alpha - 2)) / K at alpha = {:g}, got {:g}",
            alpha,
            horizon,
        ),
    )


def moss_general(g: G, *, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike = 1.0) -> Values:
    """Return an upper bound on MOSS's worst case for any g >= 0, monotone or not.

    Remark 2 of Mussi and Metelli leaves this case open.
    """
    return only_where(over_surveys(g, sizes(arms, horizon, sigma), _least_over_splits))


def _least_over_splits(g: G, sampled: Survey, size: Sizes) -> float:
    return _at_each_split(g, sampled, size)[1].min(
        initial=size.horizon * sampled.upper_bounds.max()
    )


def _at_each_split(g: G, sampled: Survey, size: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Return the gaps that may split near arms from far ones, and the bound from each.

    The splits run from sqrt(60 K sigma^2 / T) up to 1.
    """
    arms, horizon, sigma = size
    tail = min(60 * arms * sigma**2 / horizon, 1.0)
    cells = Cells.of(g, sampled, np.sqrt(tail))
    first = np.searchsorted(cells.left, np.sqrt(tail))
    left, envelope = cells.left[first:], cells.envelope[first - 1 :]

    underestimate = np.diff(envelope) * tail / left**2
    pulls = 1 + (sigma / left) ** 2 * _psi(horizon * left**2 / (arms * sigma**2))
    near_arms = horizon * (envelope[:-1] + np.cumsum(underestimate[::-1])[::-1])
    far_arms = (arms - 1) * suffix_maxima(cells.peak[first:] * pulls)
    return left, near_arms + far_arms
