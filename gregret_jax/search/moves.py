"""Local moves of an instance's gaps, for a search whose regrets are computed exactly."""

import math
from collections.abc import Sequence

import numpy as np

from gregret_jax.search.finish import pool
from gregret_jax.search.responses import WORTH, Responses
from gregret_jax.search.space import Candidate, Space

# To locate a peak, a log-gap is moved by this much each way, or less if the rewards have little
# noise.
_NUDGE = 0.05
# The heights that are tried lie this far above and below the present one.
_HEIGHT_STEPS = 0.1, 0.03, 0.01
_MOST_ROUNDS, _MOST_LEVELS = 12, 8
# A move that lowers the regret by less than this share is still explored further.
_PROMISING = 0.01


class Moves:
    """Improves instances whose gaps are in ascending order, on an evaluator that has no noise."""

    def __init__(self, space: Space) -> None:
        self._space, self._pieces, self._responses = space, space.pieces, Responses(space)

    def costliest(self, instances: Sequence[Candidate], margin: float = 0.0) -> Candidate:
        """Return the first instance, unless another costs more by the share `margin`."""
        costs = self._space.costs(instances)
        handicaps = np.append(0, margin * costs.scale[1:])
        return instances[(costs.regret - handicaps).argmax()]

    def starts(self, count: int, random: np.random.Generator) -> list[Candidate]:
        """Return starts: each peak among equal-gap instances, then random ones up to `count`."""
        worse, pieces = self._space.problem.arms - 1, self._pieces
        found = [
            placement.with_gaps([gap] * worse)
            for placement in self._space.placements()
            for gap in self._responses.peaks(placement, worse)
        ]
        span = np.log([max(pieces.scale / 3, pieces.grid[0]), pieces.grid[-1]])
        while len(found) < count:
            first, second = pieces.clip(np.exp(random.uniform(span.min(), span.max(), 2)))
            is_second = np.arange(worse) < random.integers(1, max(worse, 2))
            found.append(found[0].with_gaps(np.sort(np.where(is_second, second, first))))
        return found

    def improved(self, instance: Candidate) -> Candidate:
        """Return the instance after moves, until none gains."""
        instance = self.adjusted(instance)
        for _ in range(_MOST_ROUNDS):
            if (moved := self.best_move(instance)) is instance:
                break
            instance = moved
        return instance

    def best_move(self, instance: Candidate) -> Candidate:
        """Return the best result of moving some arms to other gaps, or else `instance` itself."""
        if not (field := list(self._responses.moved(instance))):
            return instance
        costs = self._space.costs([instance, *field])
        gains = costs.behind(0)[0][1:] / costs.scale[0]
        leaders = [field[i] for i in np.argsort(-gains)[:2] if gains[i] > -_PROMISING]
        # A move of several arms may gain only once the levels have shifted too.
        return self.costliest([instance, *map(self.adjusted, leaders)], WORTH / len(instance.gaps))

    def adjusted(self, instance: Candidate) -> Candidate:
        """Return the instance with each distinct gap, and the height, moved to its nearest peak."""
        for _ in range(_MOST_ROUNDS):
            before = instance
            for level in np.unique(instance.gaps)[:_MOST_LEVELS]:
                instance, nudge = self._with_level_placed(instance, level)
            shifted = [x for step in _HEIGHT_STEPS for x in self._space.shifted(instance, step)]
            instance = self.tidied(self.costliest([instance, *shifted], 1e-7))
            change = np.abs(np.log(np.divide(instance.gaps, before.gaps))).max()
            if change < math.log(nudge) / 5 and instance.height == before.height:
                break
        return instance

    def _with_level_placed(self, instance: Candidate, level: float) -> tuple[Candidate, float]:
        """Move the arms whose gap is `level` to the top of a fitted parabola, or to a kink near it.

        Return the new instance, and the ratio between the gaps at which the parabola was fitted.
        """
        gaps = np.array(instance.gaps)

        def scaled(factor: float) -> np.ndarray:
            return self._pieces.scaled(gaps, np.where(gaps == level, factor, 1.0))

        smooth = self._responses.smooth_within(gaps, self._space.costs([instance]).pulls[0, 1:])
        nudge = math.exp(smooth[gaps == level].min(initial=3 * _NUDGE) / 3)
        field = [instance.with_gaps(x) for x in (gaps, scaled(1 / nudge), scaled(nudge))]
        here, below, above = self._space.costs(field).regret
        curvature = max(2 * (2 * here - below - above), 1e-300, abs(above - below) / 8)
        top = scaled(nudge ** ((above - below) / curvature))
        snapped = np.where(gaps == level, self._pieces.snap(top), gaps)
        return self.costliest([*field, *map(instance.with_gaps, (top, snapped))], 1e-7), nudge

    def tidied(self, instance: Candidate) -> Candidate:
        """Return the instance with near gaps merged and rounded, unless that lowers its regret."""
        gaps, pieces = np.sort(instance.gaps), self._pieces
        labels = np.cumsum([0, *self._responses.are_apart(gaps[:-1], gaps[1:])])
        merged = np.clip(np.exp(pool(np.log(gaps), labels)), *pieces.around(gaps))
        field = []
        for each in (merged, gaps):
            levels, places = np.unique(each, return_inverse=True)
            is_end = np.isin(levels, [*pieces.lows, *pieces.highs, *pieces.kinks])
            short = np.clip([float(f"{x:.3g}") for x in levels], *pieces.around(levels))
            field.append(instance.with_gaps(np.where(is_end, levels, short)[places]))
        return self.costliest([self.costliest(field, 1e-6), instance.with_gaps(gaps)], 2e-5)
