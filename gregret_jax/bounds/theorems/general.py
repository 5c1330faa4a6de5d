"""Worst-case bounds for any g >= 0, derived in docs/proofs.md.

The gaps are split into intervals, called cells. g is bounded on each by interval arithmetic, and
every term is rounded upwards. So the cells can loosen a bound, but cannot make it false.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import Values, array_size
from gregret_jax._support.errors import BadValue, NotApplicable
from gregret_jax.bounds.theorems.common import Sizes, require_non_negative
from gregret_jax.objectives.survey import RESOLUTION, Survey, require_zero_at_zero, survey
from gregret_jax.objectives.transforms import G, Transform, batch_shape

#: The largest batch of bounds, since each entry takes some milliseconds.
MAX_BATCH = 50_000
_GRID_POINTS = 20_000
# Gaps under this share of sigma sqrt(K / T) cost too little to need fine cells.
_FINE_FROM = 1e-3
_BISECTIONS = 160


class Cells(NamedTuple):
    """Intervals that cover [0, 1], ascending from the one that starts at 0."""

    left: np.ndarray
    #: An upper bound on g in each interval.
    peak: np.ndarray
    #: An upper bound on g from 0 to the right end of each interval.
    envelope: np.ndarray

    @classmethod
    def of(cls, g: G, sampled: Survey, fine_from: float) -> Self:
        fine = sampled.within(g, np.geomspace(fine_from, 1, _GRID_POINTS))
        return cls(
            np.append(0, fine.gaps[:-1]),
            fine.upper_bounds,
            np.maximum.accumulate(fine.upper_bounds),
        )


def over_surveys(g: G, size: Sizes, bound: Callable[..., float], *parameters: Values) -> np.ndarray:
    """Return `bound(g, survey, size, *parameters)` for each entry of the arguments' joint batch."""
    require_zero_at_zero(g)
    own_batch = batch_shape(g)
    if own_batch and not isinstance(g, Transform):
        raise NotApplicable(f"needs a plain g to give one loss for a gap, got shape {own_batch}")
    policy = np.broadcast_shapes(*map(np.shape, parameters))
    batch = checks.broadcast_batches(g=own_batch, sizes=size.arms.shape, policy=policy)
    array_size("a batch of bounds for any g", batch, MAX_BATCH)
    which = np.broadcast_to(np.arange(math.prod(own_batch)).reshape(own_batch), batch)
    arrays = [np.broadcast_to(array, batch) for array in (*size, *parameters)]
    values = np.empty(batch)
    for number, own_index in enumerate(np.ndindex(own_batch)):
        entry = g._entry(own_index) if own_index and isinstance(g, Transform) else g
        try:
            sampled = survey(entry, 0.0, 1.0, RESOLUTION * np.min(size.scale, initial=1))
        except BadValue as error:
            # g may be finite on the problem's gaps, and not on all of [0, 1].
            raise NotApplicable(str(error)) from None
        require_non_negative(sampled.gaps, sampled.values)
        for index in map(tuple, np.argwhere(which == number)):
            entries = [array[index] for array in arrays]
            values[index] = bound(entry, sampled, Sizes(*entries[:3]), *entries[3:])
    return values


def over_cells(g: G, size: Sizes, bound: Callable[..., float], *parameters: Values) -> np.ndarray:
    """Return `bound(cells, size, *parameters)` for each entry of the arguments' joint batch."""

    def on_cells(g: G, sampled: Survey, size: Sizes, *parameters: float) -> float:
        fine_from = float(_FINE_FROM * size.scale)
        cells = sampled.derived.get(fine_from, lambda: Cells.of(g, sampled, fine_from))
        return bound(cells, size, *parameters)

    return over_surveys(g, size, on_cells, *parameters)


def every_round(g: G, size: Sizes) -> np.ndarray:
    """Return the trivial bound T max g, which charges the largest loss in every round."""
    return over_surveys(g, size, lambda _, sampled, size: size.horizon * sampled.upper_bounds.max())


def from_pull_bound(
    g: G, size: Sizes, pulls: Callable[..., Values], constant: Values
) -> np.ndarray:
    """Return the worst-case bound that follows from a bound n(x) on the pulls at the gap x.

    It is the min over d of T G(d) + (K-1) sup over x > d of g(x) n(x), where G(d) is the largest
    g up to d. n(x) = `pulls(x, horizon, sigma, constant)` must not rise with x.
    """

    def least(cells: Cells, size: Sizes, constant: float) -> float:
        per_arm = cells.peak[1:] * pulls(cells.left[1:], size.horizon, size.sigma, constant)
        far_arms = (size.arms - 1) * np.append(suffix_maxima(per_arm), 0)
        return (size.horizon * cells.envelope + far_arms).min()

    return over_cells(g, size, least, constant)


def from_regret_bound(g: G, size: Sizes, regret: Values) -> np.ndarray:
    """Return T h(B / T), where B bounds the ordinary regret and h is g's concave majorant."""

    def through_majorant(cells: Cells, size: Sizes, regret: float) -> float:
        return size.horizon * concave_majorant(cells.left, cells.peak, regret / size.horizon)

    return over_cells(g, size, through_majorant, regret)


def suffix_maxima(values: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(values[::-1])[::-1]


def concave_majorant(gaps: np.ndarray, values: np.ndarray, at: Values) -> Values:
    """Evaluate at `at` the least concave non-decreasing function above the points (gap, value).

    The points lie along the last axis. The result is the lowest rising line above them, found by
    bisection on its slope. Every slope gives a valid line, so any error is upwards.
    """
    at = np.asarray(at)[..., None]
    gaps = np.broadcast_to(gaps, np.broadcast_shapes(gaps.shape, values.shape, at.shape))
    high = np.where(gaps > 0, values / np.where(gaps > 0, gaps, 1), 0).max(axis=-1, keepdims=True)
    low = np.zeros_like(high)
    for _ in range(_BISECTIONS):
        slope = (low + high) / 2
        touch = (values - slope * gaps).argmax(axis=-1, keepdims=True)
        too_flat = np.take_along_axis(gaps, touch, axis=-1) > at
        low, high = np.where(too_flat, slope, low), np.where(too_flat, high, slope)
        if (high - low <= 1e-12 * high).all():
            break
    return np.minimum((values + high * (at - gaps)).max(axis=-1), values.max(axis=-1))
