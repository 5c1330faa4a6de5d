"""A bonus, viewed as a barrier that an arm's sample mean must stay above.

The barrier is cut into steps, each either one pull count or a straight chord across many.
Heights are in units of the arm's sigma.
"""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy import special

from gregret_jax._support.errors import NotApplicable
from gregret_jax._support.forms import compiled_by_form
from gregret_jax._support.intervals import Enclosure
from gregret_jax._support.settings import float64_on_the_host

#: The barrier is extended to this many times the horizon, so that the law of the first passage has
#: no kink near the horizon.
REACH = 3
# The barrier is approximated by chords. At a fineness of 1, a chord's length is at most this share
# of its count, and at least this many counts.
_CHORD, _SHORTEST_CHORD = 0.03, 8
# The most that a chord may differ from the barrier, and that it may rise or fall, in standard
# deviations of the mean.
_STRAY, _RISE = 1e-3, 1.0
_MOST_STEPS, _LONGEST_PATH = 50_000, 100_000
_CHUNK, _EVERY_COUNT, _EVERY_COUNT_UNENCLOSED = 2**13, 2**14, 2**20
_SPIKE, _HALVED_AT_ONCE = 0.02, 1024


class Steps(NamedTuple):
    #: Each step's last count, from 1 up.
    counts: np.ndarray
    #: The barrier where each step starts and where it ends.
    starts: np.ndarray
    ends: np.ndarray


class Barrier:
    """The barrier (`offset` - bonus(n)) / sigma, as a function of the pull count n.

    `last` is the largest count that an arm can reach, and `offset` is the bonus there.
    """

    def __init__(self, bonus: Callable, last: int, sigma: float) -> None:
        self.last, self.sigma = last, sigma
        self._enclosure = Enclosure(bonus, 1, "the bonus")
        #: A cache key, which is equal for equal barriers.
        self.key = self._enclosure.digest, last, sigma
        self._counts, self._values = np.zeros(0), np.zeros(0)
        #: Returns the `Steps` for a fineness.
        self.steps = functools.cache(self._cut)

    @property
    def offset(self) -> float:
        if not self._counts.size:
            self._sample(self._counts_to_sample())
        return self._values[-1]

    @functools.cached_property
    def _at(self) -> Callable:
        # Evaluate the traced bonus, since the Python function may read variables that change later.
        return compiled_by_form(jax.vmap(self._enclosure.value_at), np.zeros(_CHUNK))

    def _sample(self, counts: np.ndarray) -> None:
        """Evaluate the bonus at any of these counts that are new, and keep the values."""
        if not (new := np.setdiff1d(counts[counts <= self.last], self._counts)).size:
            return
        chunks = np.resize(new, (-(-len(new) // _CHUNK), _CHUNK))
        with float64_on_the_host():
            at = self._at
            with jax.ensure_compile_time_eval():
                values = np.concatenate(list(map(at, chunks)))[: len(new)]
        if not np.isfinite(values).all():
            raise NotApplicable(
                f"the bonus is not finite at count {new[~np.isfinite(values)][0]:,.0f}"
            )
        self._counts, order = np.unique(np.append(self._counts, new), return_index=True)
        self._values = np.append(self._values, values)[order]

    def _counts_to_sample(self) -> np.ndarray:
        """Return the counts to sample: all early ones, a grid of later ones, and any spikes."""
        grid = np.unique(np.round(np.geomspace(1, self.last, _CHUNK)))
        every, found = _EVERY_COUNT_UNENCLOSED, [grid, [math.floor(0.999 * self.last) or 1]]
        cells = np.array([grid[:-1], grid[1:]])[:, grid[1:] > _EVERY_COUNT]
        with contextlib.suppress(NotApplicable):
            while (cells := cells[:, cells[1] - cells[0] > 1]).size:
                (low, high), ends = (
                    self._enclosure(tuple(cells)),
                    self._enclosure((cells, cells))[1],
                )
                with np.errstate(invalid="ignore"):
                    hidden = np.maximum(ends.min(axis=0) - low, high - ends.max(axis=0))
                hidden = np.nan_to_num(hidden * np.sqrt(cells[0]) / self.sigma)
                left, right = cells[
                    :, np.argsort(-hidden)[: min((hidden > _SPIKE).sum(), _HALVED_AT_ONCE)]
                ]
                found.append(middle := np.floor((left + right) / 2))
                cells = np.hstack([[left, middle], [middle, right]])
            every = _EVERY_COUNT
        return np.concatenate([np.arange(1.0, min(every, self.last) + 1), *found])

    def lowest_so_far(self, counts: np.ndarray) -> np.ndarray:
        """Return the least of (bonus - `offset`) / sigma over all counts up to each of these."""
        offset = self.offset
        lowest = np.interp(counts, self._counts, np.minimum.accumulate(self._values))
        return (lowest - offset) / self.sigma

    def _heights(self, counts: np.ndarray) -> np.ndarray:
        """Return the barrier at these counts.

        Beyond `self.last` it is continued as a + b / sqrt(n), with the same value and slope there.
        """
        offset, before = self.offset, math.floor(0.999 * self.last) or 1
        self._sample(counts)
        heights = (offset - self._values) / self.sigma
        slope = -heights[np.searchsorted(self._counts, before)] / max(self.last - before, 1)
        rest = np.clip(2 * self.last * slope, *np.array([-30, 30]) / math.sqrt(self.last))
        known = heights[np.searchsorted(self._counts, np.minimum(counts, self.last))]
        return known + rest * (1 - np.sqrt(self.last / np.maximum(counts, self.last)))

    def _cut(self, fineness: float) -> Steps:
        """Cut the barrier into steps, halving each chord until it follows the barrier closely."""
        end = REACH * self.last
        size = math.ceil(math.log(end) * fineness / _CHORD) + 1
        corners = np.unique(np.round(np.geomspace(1, end, size)))
        while True:
            spans = np.diff(corners)
            short = np.flatnonzero(spans < _SHORTEST_CHORD)
            singles = corners[short, None] + np.minimum(
                np.arange(_SHORTEST_CHORD), spans[short, None]
            )
            corners = np.union1d(corners, singles)
            spans, heights, roots = np.diff(corners), self._heights(corners), np.sqrt(corners[1:])
            middles = np.floor(corners[:-1] + spans / 2)
            inner = np.union1d(np.append(middles, corners[:-1]), self._counts)
            # Chords are straight lines for the sum of the rewards, so measure their error there and
            # not in the mean.
            strays = inner * self._heights(inner) - np.interp(inner, corners, corners * heights)
            widest = np.maximum.reduceat(np.abs(strays), np.searchsorted(inner, corners[:-1]))
            rises = np.abs(np.diff(heights)) * roots
            if len(corners) > _MOST_STEPS or rises.sum() > _LONGEST_PATH:
                raise NotApplicable(
                    f"the bonus moves by {rises.sum():,.0f} standard errors of an arm's mean, "
                    "which is too much for the numerical integration to follow"
                )
            is_rough = (widest > _STRAY / fineness**2 * roots) | (rises > _RISE / fineness)
            if not (is_rough := is_rough & (spans > 1)).any():
                break
            corners = np.union1d(corners, middles[is_rough])
        # Shift each chord by its mean distance from the barrier, which removes its bias.
        moves = 2 / 3 * strays[np.searchsorted(inner, middles)]
        moves = np.where(
            spans > 1, moves - _overshoot_correction(np.diff(heights) * middles / spans), 0
        )
        starts, ends = heights[:-1] + moves / corners[:-1], heights[1:] + moves / corners[1:]
        return Steps(corners, np.append(heights[0], starts), np.append(heights[0], ends))


def _overshoot_correction(drift: np.ndarray) -> np.ndarray:
    """Return how much further away a barrier seems to a walk that is seen only at whole counts.

    It is the mean overshoot at this drift, minus the half count by which a time is rounded up.
    With no drift that is Siegmund's correction, 0.5826.
    """
    drifts, counts = np.geomspace(0.1, 8, 24)[:, None], np.arange(1, 2000)
    z = drifts * np.sqrt(counts)
    shortfalls = np.exp(-np.minimum(z**2, 200) / 2) / math.sqrt(2 * math.pi) - z * special.ndtr(-z)
    known = 0.5 / drifts[:, 0] - shortfalls @ counts**-0.5
    table = np.append([-1, 0], drifts), np.append([0.5826 + 0.25, 0.5826], known)
    return np.where(drift > 8, 0.5 / np.maximum(drift, 8), np.interp(drift, *table))
