"""Best responses: the gap, over the whole range, at which an arm adds most to the regret.

Gradients see neither a jump of g nor a second peak. But pulls are mostly smooth in the gap and do
not depend on g, so a coarse curve of pulls times a fine sampling of g shows every peak.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate

from gregret_jax.objectives.survey import evaluate
from gregret_jax.search.space import Candidate, Space

_MOST_LEVELS, _PEAKS = 4, 3
#: A move must gain this share of one arm's regret.
WORTH = 2e-4
# An instance counts as slow if a run takes `_COSTLY` times as long as on the quickest one, and more
# than `_NEGLIGIBLE_WORK` rounds.
_COSTLY, _NEGLIGIBLE_WORK = 10, 50_000


class Grid(NamedTuple):
    """The gaps at which pulls are computed. Between them the pulls are interpolated."""

    #: The least gap, as a share of sigma sqrt(K / T).
    least: float
    #: The ratio of neighbouring gaps.
    ratio: float
    #: More gaps are added where a peak could hide, if an arm has fewer pulls than this.
    refined_below: float


FINE_GRID = Grid(least=0.05, ratio=1.5, refined_below=math.inf)


class Responses:
    """Finds the gaps at which some arms cost most, while the other arms stay fixed."""

    def __init__(self, space: Space, runs: int = 0, grid: Grid = FINE_GRID) -> None:
        """Set up the grid of gaps. Each point gets `runs` runs, or 0 if regrets are computed."""
        self._space, self._pieces, self._runs = space, space.pieces, runs
        self._refined_below = grid.refined_below
        #: Log-gaps within `_same_level` count as equal. A curve of pulls has at most about
        #: `_most_gaps` points.
        self._same_level, self._most_gaps = (0.3, 48) if runs else (0.06, 200)
        self._peaks: dict[tuple, list[float]] = {}
        self._gaps_tried: dict[tuple, np.ndarray] = {}
        self._losses = evaluate(self._pieces.g, self._pieces.grid)
        low, high = self._pieces.grid[[0, -1]]
        first = min(max(low, grid.least * self._pieces.scale), high)
        size = math.ceil(math.log(high / first) / math.log(grid.ratio)) + 1
        self._coarse = np.geomspace(first, high, max(size, 8) if first < high else 1)
        if low < first and grid is FINE_GRID:
            self._coarse = np.union1d(self._coarse, np.geomspace(low, first, 2 if runs else 4))

    def play_curves(self, frames: list[Candidate], count: int) -> None:
        """Play in one batch the equal gaps that `peaks` will ask for, which is much faster."""
        curves = (_joined(frame, count, self._first_gaps(frame, count)) for frame in frames)
        self._space.costs(list(itertools.chain(*curves)), self._runs)

    def peaks(self, fixed: Candidate, count: int) -> list[float]:
        """Return the gaps at which the regret peaks, if `count` arms with that gap join `fixed`."""
        if (key := (fixed, count)) not in self._peaks:
            is_one_gap = len(self._coarse) == 1
            self._peaks[key] = self._coarse.tolist() if is_one_gap else self._peaks_beside(*key)
        return self._peaks[key]

    def curve(self, frame: Candidate, count: int) -> list[Candidate]:
        """Return the instances with `count` equal gaps from which `peaks` interpolates."""
        self.peaks(frame, count)
        return _joined(frame, count, self._gaps_tried.get((frame, count), self._coarse))

    def _first_gaps(self, fixed: Candidate, count: int) -> np.ndarray:
        """Return the coarse gaps, without the tiny ones if those are slow, as on the leap engine.

        They are played later only if they could be the worst case.
        """
        work = self._space.work(_joined(fixed, count, self._coarse))
        is_cheap = work <= max(_COSTLY * work.min(), _NEGLIGIBLE_WORK)
        return self._coarse[max(min(is_cheap.argmax(), len(work) - 3), 0) :]

    def _peaks_beside(self, fixed: Candidate, count: int) -> list[float]:
        space, grid, losses = self._space, self._pieces.grid, count * self._losses
        gaps = self._first_gaps(fixed, count)
        while True:
            costs = space.costs(field := _joined(fixed, count, gaps), self._runs)
            is_own = np.array([each.gaps for each in field]) == gaps[:, None]
            own = (costs.pulls[:, 1:] * is_own).sum(axis=1) / is_own.sum(axis=1)
            own_regret = count * evaluate(self._pieces.g, gaps) * own
            rest = costs.regret - own_regret if fixed.gaps else np.zeros(len(gaps))
            scaled, restored = _log_scaled(own)
            own = restored(scaled)
            logs, others = interpolate.Akima1DInterpolator(
                np.log(gaps),
                np.column_stack([scaled, rest]),
                method="makima",
                extrapolate=True,
            )(np.log(grid.clip(gaps[0]))).T
            regrets, is_below = others + losses * restored(logs), grid < gaps[0]
            # Pulls grow no faster than 1 / gap^2, the rate at which gaps get harder to tell.
            most = np.minimum(abs(own[0]) * (gaps[0] / grid) ** 2, space.problem.horizon) * losses
            smaller = self._coarse[self._coarse < gaps[0]]
            if smaller.size and most[is_below].max() > 0.9 * (regrets - others).max():
                gaps = np.append(smaller[-1], gaps)
                continue
            # With little noise the pulls fall in whole steps, and a wide cell can hide a peak.
            cells = np.searchsorted(gaps[1:-1], grid, "right")
            hopes = np.full(len(gaps) - 1, -np.inf)
            np.maximum.at(hopes, cells, rest[cells + 1] + losses * own[cells])
            widths = self.smooth_within(gaps, own, space.arrays(field)[1])[1:]
            chosen = (np.diff(np.log(gaps)) > widths) & (np.abs(own[1:]) < self._refined_below)
            chosen &= hopes > regrets.max() + WORTH * abs(regrets.max())
            if len(gaps) > self._most_gaps or not chosen.any():
                break
            gaps = np.union1d(gaps, np.sqrt(gaps[:-1] * gaps[1:])[chosen])
        peaks, self._gaps_tried[fixed, count] = peaks_of(grid, regrets), gaps
        if self._runs and fixed.gaps:
            # Also take the peaks of this arm's own regret, which the other arms' noise can hide.
            peaks = list(dict.fromkeys(peaks[: _PEAKS - 1] + peaks_of(grid, regrets - others)[:2]))
        return peaks

    def smooth_within(self, gaps: np.ndarray, pulls: np.ndarray, best: Any = 1.0) -> np.ndarray:
        """Return the least change in each log-gap that the arm's own rewards can detect."""
        problem = self._space.problem
        noise, (low, high) = np.array(problem.sigma), problem.family.kind.support
        if np.isfinite([low, high]).all():
            # Near the ends of their range, bounded rewards have little variance.
            widest = np.sqrt(np.abs((best - gaps - low) * (high - best + gaps)))
            noise = np.clip(widest, 0.06 * problem.sigma, problem.sigma)
        return 1.5 * noise / (gaps * np.sqrt(np.abs(pulls) + 1e-300))

    def moved(self, instance: Candidate) -> Iterator[Candidate]:
        """Yield variants of the instance, with some arms of equal gap moved to a promising gap."""
        gaps, widths = np.array(instance.gaps), np.array(self._same_level)
        levels, firsts, sizes = np.unique(gaps, return_index=True, return_counts=True)
        if not self._runs:
            smooth = self.smooth_within(gaps, self._space.costs([instance]).pulls[0, 1:])
            widths = np.minimum(smooth, widths)[firsts]
        for level in np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]:
            first, size = firsts[level], sizes[level]
            peaks = self.peaks(instance.with_gaps(np.delete(gaps, first)), 1)
            targets = np.array(peaks if self._runs else peaks[:_PEAKS])
            apart = self.are_apart(targets[:, None], levels, widths).all(axis=1)
            counts = {*(2 ** np.arange(12)), *(size * np.arange(1, 9) // 8)} & set(
                range(1, size + 1)
            )
            for target, count in itertools.product(
                [*targets[apart], *np.delete(levels, level)], sorted(counts)
            ):
                yield instance.with_gaps(
                    np.sort(np.concatenate([gaps[:first], [target] * count, gaps[first + count :]]))
                )

    def are_apart(self, first: np.ndarray, second: np.ndarray, widths: Any = None) -> np.ndarray:
        """Return where two gaps are far apart, or have a jump of g between them."""
        is_far = np.abs(np.log(first / second)) > (self._same_level if widths is None else widths)
        return is_far | (self._pieces.around(first)[0] != self._pieces.around(second)[0])


def _joined(fixed: Candidate, count: int, gaps: np.ndarray) -> list[Candidate]:
    """Return, for each gap, the instance in which `count` arms with that gap join `fixed`."""
    return [fixed.with_gaps(sorted([*fixed.gaps, *[gap] * count])) for gap in gaps]


def _log_scaled(pulls: np.ndarray) -> tuple[np.ndarray, Callable]:
    """Return the logarithms of the pulls, and the inverse function.

    A difference of pulls can be negative, and then arcsinh is used instead.
    """
    if pulls.min() >= 0:
        return np.log(np.maximum(pulls, 1e-12 * pulls.max() + 1e-300)), np.exp
    unit = np.median(np.abs(pulls)) + 1e-6 * np.abs(pulls).max()
    return np.arcsinh(pulls / unit), lambda x: unit * np.sinh(x)


def peaks_of(grid: np.ndarray, profile: np.ndarray) -> list[float]:
    """Return the gaps of the profile's highest few peaks, at least 2% apart."""
    padded = np.pad(profile, 1, constant_values=-np.inf)
    is_peak = (profile > padded[:-2]) & (profile >= padded[2:])
    taken: list[float] = []
    for gap in grid[is_peak][np.argsort(-profile[is_peak], kind="stable")].tolist():
        if len(taken) <= _PEAKS and all(abs(gap - other) > 0.02 * gap for other in taken):
            taken.append(gap)
    return taken
