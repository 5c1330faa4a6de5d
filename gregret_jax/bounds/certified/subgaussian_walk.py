"""How often the index mean + bonus(n) of an arm is above or below each level, whatever its law.

The arm has the mean 0 and 1-subgaussian noise. Bonuses are given as in `gaussian_walk.py`. Every
approximation makes a result larger, and docs/proofs.md has the proofs.
"""

import numpy as np

from gregret_jax._support.settings import stop_if_abandoned
from gregret_jax.bounds.certified.gaussian_walk import thinned

# A bonus of more standard deviations than this is lowered to it, which can only raise a chance.
_DEEPEST = 25.0
# The martingales' slopes are about `_SLOPE_STEP` standard deviations apart, unless that would make
# more than `_MOST_SLOPES` of them. The count grows by at most `_SLOPE_RATIO` from one to the next.
_SLOPE_STEP, _MOST_SLOPES, _SLOPE_RATIO = 0.25, 200, 1.3
_FITTING_STEPS = 200
# Every martingale keeps this share of the weight, so that no count is left uncovered.
_LEAST_WEIGHT = 1e-9
# A line is tried for every so many levels.
_LEVELS_A_LINE = 16


def crossing_chance(
    counts: np.ndarray, bonuses: np.ndarray, levels: np.ndarray, ratio: float
) -> np.ndarray:
    """Bound the chance that the index is ever at or below each level, by Ville's inequality.

    The bound is checked on blocks of counts that grow by `ratio`.
    """
    chosen = thinned(counts, ratio)
    bonuses = np.minimum(np.minimum.accumulate(bonuses), _DEEPEST / np.sqrt(counts))[chosen]
    lasts = counts[chosen]
    firsts, is_clear = np.append(1, lasts[:-1] + 1), levels < bonuses[-1]
    # For each level and block: the logarithm of Chernoff's bound on one count.
    needed = -firsts * (bonuses - levels[is_clear, None]) ** 2 / 2
    picked = _slope_places(lasts, bonuses)
    # The share of that bound's exponential that each martingale keeps, `[slopes, blocks]`.
    covers = np.exp(-np.minimum(lasts * (bonuses[picked, None] - bonuses) ** 2 / 2, 700))
    covers[covers < 1e-30] = 0
    weights = _fitted_weights(covers[:, picked], needed[:, picked])
    with np.errstate(divide="ignore"):
        logs = (needed - np.log(weights @ covers)).max(axis=1)
    chances = np.ones(len(levels))
    chances[is_clear] = np.exp(np.minimum(logs, 0))
    # A bound at one level also holds at every lower one.
    return np.minimum.accumulate(chances[::-1])[::-1]


def _slope_places(counts: np.ndarray, bonuses: np.ndarray) -> np.ndarray:
    """Return the places of the bonuses that serve as slopes, so that every bonus is near one."""
    path = np.cumsum(np.sqrt(counts) * -np.diff(bonuses, prepend=bonuses[0]))
    steps = np.floor(path / max(_SLOPE_STEP, path[-1] / _MOST_SLOPES))
    return np.union1d(np.unique(steps, return_index=True)[1], thinned(counts, _SLOPE_RATIO))


def _fitted_weights(covers: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """Return weights that add up to 1 for each level, and cover the counts nearly as well as any.

    Each step scales a martingale's weight by how far its own count is from being covered. Any
    weights give a valid bound, and a linear program's improve the certificate by under 0.2%.
    """
    needed = np.exp(np.maximum(needed - needed.max(axis=1, keepdims=True), -30))
    weights = needed
    for _ in range(_FITTING_STEPS):
        stop_if_abandoned()
        weights = np.maximum(weights * needed / (weights @ covers), 1e-20)
    weights = weights / weights.sum(axis=1, keepdims=True) + _LEAST_WEIGHT
    return weights / weights.sum(axis=1, keepdims=True)


def _each_above(counts: np.ndarray, bonuses: np.ndarray, levels: np.ndarray) -> tuple:
    """Return the lengths of blocks of counts, and Chernoff's bound in each, `[blocks, levels]`.

    It bounds the chance that the index is at or above the level, at each count of the block.
    """
    chosen = thinned(counts, 1.007)
    exponents = counts[chosen, None] * np.maximum(levels - bonuses[chosen, None], 0) ** 2 / 2
    return np.diff(counts[chosen], append=counts[-1] + 1), np.exp(-np.minimum(exponents, 100))


def times_above(counts: np.ndarray, bonuses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Bound the expected number of counts at which the index is at or above each level."""
    lengths, chances = _each_above(counts, bonuses, levels)
    return lengths @ chances


def stays_above(counts: np.ndarray, bonuses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Bound the expected number of counts before the index first falls below each level."""
    lengths, chances = _each_above(counts, bonuses, levels)
    return np.minimum(lengths @ np.minimum.accumulate(chances), _by_wald(counts, bonuses, levels))


def _by_wald(counts: np.ndarray, bonuses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Bound `stays_above` by the time that the sum of the noise takes to fall below a line."""
    floors = np.append(0, levels[levels > 0][::_LEVELS_A_LINE])
    chosen = thinned(counts, 1.002)
    lasts = np.append(counts[chosen][1:] - 1, counts[-1])
    # At every count n, n (bonus - floor) is at most this.
    heights = (lasts * (bonuses[chosen] - floors[:, None])).max(axis=1).clip(0)
    # A line that does not rise gets a slope so small that its bound is never the least.
    slopes = np.maximum(levels[:, None] - floors, 1e-100)
    # The time y satisfies y <= 1 + (height + sqrt(2 log y)) / slope. Starting from an upper bound
    # on y, each step gives a smaller one.
    times = (np.sqrt(1 + heights / slopes) + 1 / slopes) ** 2
    for _ in range(4):
        times = 1 + (heights + np.sqrt(2 * np.log(times))) / slopes
    return times.min(axis=1) - 1
