"""The range of gaps, cut at the jumps of g into pieces on which g is continuous."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from gregret_jax.objectives.survey import RESOLUTION, evaluate, survey
from gregret_jax.objectives.transforms import G

# The least gap that is tried, as a share of sigma sqrt(K / T). No policy can tell such an arm from
# the best.
_FLOOR = 1e-4


class Pieces:
    """The intervals `[lows[i], highs[i]]` on which g is continuous. Open ends are moved inward.

    `scale` is the gap that a policy can just resolve, sigma sqrt(K / T).
    """

    def __init__(self, g: G, low: float, high: float, scale: float) -> None:
        self.g = g
        self.scale = min(scale, high)
        sampled = survey(g, low, high, resolution := RESOLUTION * self.scale)
        #: Maps each end that was moved inward from an open one to the gap that it approaches.
        self.limits: dict[float, float] = {}
        if low == 0:
            peak = sampled.gaps[:1][sampled.gaps[:1] < resolution]
            low = min([_FLOOR * self.scale, *(sampled.jumps[:1, 0] / 2), *peak])
            self.limits[low] = 0.0
        ends = [low]
        for left, right in sampled.jumps.tolist():
            ends += self._sides(left, right)
        pairs = np.reshape([*ends, high], (-1, 2))
        self.lows, self.highs = pairs[pairs[:, 0] <= pairs[:, 1]].T
        self.kinks = sampled.kinks
        #: Every sampled gap, moved into a piece.
        self.grid = np.unique(self.clip(np.concatenate([sampled.gaps, self.kinks, self.lows])))

    def _sides(self, left: float, right: float) -> list[float]:
        """Return the ends of the two pieces that meet at a jump between `left` and `right`.

        The side that is a short decimal is taken as the threshold. The other side is open.
        """
        threshold = next((x for x in (left, right) if float(f"{x:.12g}") == x), None)
        # Stay this far from a jump: more than float32's rounding of the means, and too little to
        # change the regret.
        margin = max(1e-5 * left, min(1e-6, 1e-3 * left))
        sides = []
        for side, offset in ((left, -margin), (right, margin)):
            if side != threshold:
                side = float(f"{side + offset:.9g}")
                self.limits[side] = threshold or right
            sides.append(side)
        return sides

    def stretched(self, factor: float, g: G) -> Self:
        """Return the pieces of another g, whose jumps and kinks lie at `factor` times these."""
        pieces = copy.copy(self)
        pieces.g, pieces.limits = g, {}
        for name in "scale", "lows", "highs", "kinks", "grid":
            setattr(pieces, name, factor * getattr(self, name))
        return pieces

    def around(self, gaps: np.ndarray | tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the piece that holds each gap, or of the nearest piece."""
        piece = np.searchsorted((self.highs[:-1] + self.lows[1:]) / 2, gaps)
        return self.lows[piece], self.highs[piece]

    def clip(self, gaps: np.ndarray) -> np.ndarray:
        return np.clip(gaps, *self.around(gaps))

    def scaled(self, gaps: np.ndarray, factor: np.ndarray | float) -> np.ndarray:
        """Return the gaps times a factor, clipped to their own pieces."""
        return np.clip(gaps * factor, *self.around(gaps))

    def slope(self, losses: Callable, gaps: np.ndarray) -> np.ndarray:
        """Return the slope of `losses` at each gap, by finite differences within its piece.

        Automatic differentiation of a g can give NaN.
        """
        below, above = self.scaled(gaps, 0.999), self.scaled(gaps, 1.001)
        at_below, at_above = losses(np.stack([below, above]))
        return (at_above - at_below) / np.where(above > below, above - below, 1.0)[..., None, :]

    def snap(self, gaps: np.ndarray) -> np.ndarray:
        """Move gaps onto the end or kink that they are close to, where a peak can sit."""
        low, high = self.around(gaps)
        snapped = gaps
        if self.kinks.size:
            kink = self.kinks[np.abs(gaps[:, None] - self.kinks).argmin(axis=1)]
            close = (np.abs(kink - gaps) < 0.05 * gaps) & (low < kink) & (kink < high)
            snapped = np.where(close, kink, snapped)
        snapped = np.where(high < 1.03 * gaps, high, snapped)
        # A gap that has drifted near its lower limit, where the regret is flat, is put on it.
        at_low, here = evaluate(self.g, np.stack([low, gaps]))
        drifted = (gaps - low < 0.1 * self.scale) & (at_low >= 0.999 * here)
        return np.where(drifted | (low > 0.97 * gaps), low, snapped)
