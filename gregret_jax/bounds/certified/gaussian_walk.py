"""How often the index mean + bonus(n) of a standard normal arm is above or below each level.

The index is below x exactly when a random walk with drift -x is below the barrier -n bonus(n). A
drift only reweights paths, so one density, carried along a geometric grid of counts, serves every
level. Bonuses are non-negative and non-increasing, and are given at ascending whole `counts` from
1. Every approximation makes a result larger.
"""

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from gregret_jax._support.settings import stop_if_abandoned

#: Gauss-Legendre nodes for each standard deviation of a step.
NODES_PER_WIDTH = 1.8
#: The ratio between successive counts at which a worse arm's index is checked.
CHECK_RATIO = 1.014
# The density is cut this many standard deviations above 0. Paths that get there count as lost.
_TOP = 10.0
# A chance above this is rounded up to 1.
_CERTAIN = 1 - 1e-9
# In standard deviations. `crossing_chances` raises a deeper barrier to the first depth, and
# `stays_above` ignores one below the second.
_DEEPEST, _DEEPEST_CHECKED = 25.0, 12.0
# The step between levels, and the distance at which a barrier is negligible, in standard deviations
# of the mean; and a negligible number of pulls.
_LEVEL_STEP, _CLEAR, _FEW_PULLS = 0.05, 5.0, 1e-6
_LONGEST_CHORD, _SHORTEST_CHORD, _CHORD_ERROR = 2.0, 1.004, 0.01


def whole_counts(most: int, ratio: float) -> np.ndarray:
    """Return whole numbers from 1 to `most`: consecutive at first, and then growing by `ratio`."""
    points = np.geomspace(1, most, math.ceil(math.log(most) / math.log(ratio)) + 1)
    return np.unique(np.append(np.round(points), most))


def thinned(counts: np.ndarray, ratio: float) -> np.ndarray:
    """Return the places of the first and last counts, and of others that grow by about `ratio`."""
    return np.unique(np.searchsorted(counts, whole_counts(int(counts[-1]), ratio)))


def _each_above(counts: np.ndarray, bonuses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Bound the chance that the index is at or above each level, as `[counts, levels]`.

    Each row holds for every count up to the next one given.
    """
    margins, last = bonuses[:, None] - levels, np.append(counts[1:] - 1, counts[-1])
    return special.ndtr(margins * np.sqrt(np.where(margins > 0, last[:, None], counts[:, None])))


def times_above(counts: np.ndarray, bonuses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Bound the expected number of counts at which the index is at or above each level."""
    chosen = thinned(counts, CHECK_RATIO)
    counts = counts[chosen]
    return np.diff(counts, append=counts[-1] + 1) @ _each_above(counts, bonuses[chosen], levels)


def stays_above(
    counts: np.ndarray, bonuses: np.ndarray, levels: np.ndarray, ratio: float = CHECK_RATIO
) -> np.ndarray:
    """Bound the expected number of counts before the index first falls below each level.

    The index is checked only at counts that grow by `ratio`, which can only raise the result.
    """
    chosen = thinned(counts, ratio)
    counts, bonuses = counts[chosen], bonuses[chosen]
    roots, spans = np.sqrt(counts), np.diff(counts, prepend=0, append=counts[-1] + 1)
    is_followed = (bonuses * roots).max() <= _DEEPEST_CHECKED
    places, masses, alive, total = np.zeros(1), np.ones(1), np.ones(len(levels)), 0
    # Only levels in this range are computed. Below it the simple bound suffices, and above it the
    # last level's does.
    reaches = [bonuses - _CLEAR / roots, bonuses - special.ndtri(_FEW_PULLS / counts) / roots]
    for k, (first, last) in enumerate(np.searchsorted(levels, reaches).T):
        near = levels[first : last + 1]
        chances = special.ndtr(roots[k] * (bonuses[k] - near))
        if is_followed:
            width = math.sqrt(spans[k : min(k + 2, len(counts))].min())
            ends, weights = _nodes(-counts[k] * bonuses[k], _TOP * roots[k], width)
            places, masses = ends, weights * (_steps(places, ends, spans[k]) @ masses)
            escaped = (k + 1) * special.ndtr(-_TOP - np.minimum(near, 0) * roots[k])
            if (open_ := (escaped < 0.01) & (chances > 1e-50)).any():
                within = _mass_at(places, masses, counts[k], near[open_]) + escaped[open_]
                chances[open_] = np.minimum(chances[open_], within)
        np.minimum(alive[first : last + 1], chances, out=alive[first : last + 1])
        np.minimum(alive[last + 1 :], chances.min(initial=1), out=alive[last + 1 :])
        total = total + spans[k + 1] * alive
    return np.asarray(total)


def _mass_at(
    places: np.ndarray, masses: np.ndarray, count: float, levels: np.ndarray
) -> np.ndarray:
    """Return an upper bound on the surviving probability at each of the ascending levels.

    That probability is log-concave in the level, so its logarithm lies below the extended chords
    of the neighbouring grid cells.
    """
    step = _LEVEL_STEP / math.sqrt(count)
    cells, shares = np.divmod((levels - levels[0]) / step, 1)
    if cells[-1] >= len(levels):
        return np.exp(_log_tilt(places, count, levels)) @ masses
    cells, grid = cells.astype(int), levels[0] + step * np.arange(-1, cells[-1] + 3)
    logs = np.log(np.exp(_log_tilt(places, count, grid)) @ masses + 1e-300)
    slopes = np.diff(logs)
    from_left = logs[cells + 1] + shares * slopes[cells]
    return np.exp(np.minimum(from_left, logs[cells + 2] - (1 - shares) * slopes[cells + 2]))


def crossing_chances(
    counts: np.ndarray, bonuses: np.ndarray, levels: np.ndarray, stepwise: int, stops: Any = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of counts, and the chance that by each the index fell below each level.

    The grid includes `stops`. The first `stepwise` counts are checked one by one. After them the
    walk is watched in continuous time, against chords above its barrier. The chances of crossing
    are summed, and not subtracted from 1, so that a tiny chance keeps its digits.
    """
    nodes, barrier = _chords(counts, bonuses, stepwise, stops)
    spans, floors = np.diff(nodes, prepend=0), np.append(0, barrier)
    places, masses = np.zeros(1), np.ones(1)
    lost, by_count = np.full(len(levels), len(nodes) * special.ndtr(-_TOP)), []
    for k, (count, span) in enumerate(zip(nodes, spans, strict=True)):
        start, heights, root = count - span, places - floors[k], math.sqrt(span)
        # The least height of the walk's mean above the chord, which is at one of its ends.
        clear = np.minimum(-levels * start - floors[k], -levels * count - barrier[k])
        lost[lost > _CERTAIN] = 1
        open_ = (clear < _TOP * math.sqrt(count)) & (lost < 1)
        # Add the chance of the paths that were cut off at `_TOP`.
        lost += 2 * special.ndtr(-_TOP)
        rise = (floors[k] - barrier[k] - levels[open_] * span)[:, None]
        near = heights + rise.min(initial=0) < _TOP * root
        tilt = _log_tilt(places[near], start, levels[open_]) + np.log(masses[near] + 1e-320)
        chances = np.exp(tilt) * special.ndtr(-(heights[near] + rise) / root)
        if span > 1:
            mirrored = (
                special.log_ndtr((rise - heights[near]) / root) - 2 * heights[near] * rise / span
            )
            chances += np.exp(tilt + mirrored)
        lost[open_] += chances.sum(axis=1)
        by_count.append(lost.copy())
        width = math.sqrt(spans[k : k + 2].min())
        ends, weights = _nodes(barrier[k], _TOP * math.sqrt(count), width)
        steps = _steps(places, ends, span)
        if span > 1:
            steps *= -np.expm1(-2 * np.outer(ends - barrier[k], heights) / span)
        places, masses = ends, weights * (steps @ masses)
    return nodes, np.minimum(np.maximum.accumulate(by_count, axis=1), 1)


def _chords(
    counts: np.ndarray, bonuses: np.ndarray, stepwise: int, stops: Any = ()
) -> tuple[np.ndarray, ...]:
    """Return the corners of a broken line that is at or above the barrier at every whole count."""
    roots = np.sqrt(counts)
    bonuses = np.minimum(bonuses, _DEEPEST / roots)
    barrier = -counts * bonuses
    # A count between two given ones has at least the later one's bonus.
    firsts = np.append(1, counts[:-1] + 1)

    def split(left: int, right: int) -> list[int]:
        inner = np.arange(left + 1, right)
        ends = counts[[left, right]]
        errors = np.abs(np.interp(counts[inner], ends, barrier[[left, right]]) - barrier[inner])
        roomy = np.minimum(counts[inner] / ends[0], ends[1] / counts[inner]) > _SHORTEST_CHORD
        errors = np.where(roomy, errors / roots[inner], 0)
        if errors.max(initial=0) < _CHORD_ERROR:
            return [right]
        worst = int(inner[errors.argmax()])
        return split(left, worst) + split(worst, right)

    seeds = np.union1d(np.arange(min(stepwise, len(counts))), thinned(counts, _LONGEST_CHORD))
    seeds = np.union1d(seeds, np.searchsorted(counts, stops))
    corners = np.array([0, *(x for i in range(len(seeds) - 1) for x in split(*seeds[i : i + 2]))])
    nodes, line = counts[corners], barrier[corners]
    short = np.maximum(*(-n * bonuses - np.interp(n, nodes, line) for n in (firsts, counts)))
    # Raise each chord until it lies above the barrier at every count.
    starts = np.append(0, corners[:-1] + 1)
    lifted = np.array([np.append(line[0], line[:-1]), line])
    lifted += np.maximum(np.maximum.reduceat(short, starts), 0)
    # At a jump of the bonus that would raise it far too much, so use a horizontal chord there.
    level = np.maximum.reduceat(-firsts * bonuses, starts)
    left, right = np.where(lifted.max(axis=0) > np.sqrt(nodes), level, lifted)
    return nodes, np.maximum(right, np.append(left[1:], -np.inf))


def _nodes(low: float, high: float, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Return Gauss-Legendre nodes and weights on [low, high] that resolve a step of this width."""
    size = 16 * math.ceil(NODES_PER_WIDTH * (high - low) / width / 16 + 1)
    points, weights = _legendre(size)
    return low + (high - low) * (points + 1) / 2, weights * (high - low) / 2


_legendre = functools.cache(special.roots_legendre)


def _steps(starts: np.ndarray, ends: np.ndarray, span: float) -> np.ndarray:
    """Return the normal density, with variance `span`, of each step, as `[ends, starts]`."""
    stop_if_abandoned()
    # The exponent has a floor, to avoid denormal numbers, which are slow.
    exponents = np.maximum(np.square(ends[:, None] - starts) / (-2 * span), -400)
    return np.exp(exponents) / math.sqrt(2 * math.pi * span)


def _log_tilt(places: np.ndarray, count: float, levels: np.ndarray) -> np.ndarray:
    """Return the log-likelihood ratio of the drift -level to no drift, as `[levels, places]`."""
    return -levels[:, None] * (places + count * levels[:, None] / 2)
