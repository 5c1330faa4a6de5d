"""The law of tau(x), the first count at which a standard normal arm's index is below the level x.

That is the first passage of the mean of rewards N(-x, 1) through the barrier. Given where that mean
is now, the chance that it has not passed so far does not depend on x. So one function, the
`_Survival`, is carried along the counts and serves every level. docs/proofs.md has the details.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from gregret_jax.exact.barrier import Steps

#: The degree of the polynomial on each panel of levels. `SHARES` places its nodes within the panel.
DEGREE = 7
SHARES = np.sin(np.linspace(0, np.pi / 2, DEGREE + 1)) ** 2
#: The matrix that turns the values at a panel's nodes into its polynomial's coefficients.
PANEL_FIT = np.linalg.inv(np.vander(SHARES, increasing=True))
# Normal densities are cut at this many standard deviations: within one step, and for the whole
# walk.
_CUT, _TAIL = 6.0, 9.0
# At a fineness of 1: the width of a quadrature panel, in standard deviations of the mean, and the
# grid's step in asinh(height).
_PANEL, _GRID_STEP = 1.3, 0.12
_STEPS_A_BLOCK, _STENCIL = 64, 6


def legendre(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return (nodes + 1) / 2, weights / 2


_NEAR, _FAR, _LOSS = legendre(24), np.polynomial.hermite_e.hermegauss(4), legendre(8)
_FIT = np.linalg.inv(np.vander(np.arange(_STENCIL) - (_STENCIL - 1) / 2))
_WINDOW = np.arange(_STENCIL)[:, None]


class Block(NamedTuple):
    levels: slice
    steps: slice
    #: `[levels, steps]`: the chance that tau falls in each step. Elsewhere it is under 1e-18.
    chances: np.ndarray


class Passage:
    """The law of tau at a grid of levels, as the chance that it falls in each step of counts."""

    def __init__(self, steps: Steps, fineness: float) -> None:
        #: Each step's last count.
        self.counts = counts = steps.counts
        #: The edges of the panels of levels. Below the first, tau is infinite; above the last, 1.
        self.edges = _edges(steps, _PANEL / fineness**0.5)
        inner = self.edges[:-1, None] + np.diff(self.edges)[:, None] * SHARES[:-1]
        self.levels = levels = np.append(inner, self.edges[-1])
        survival = _Survival(steps.ends[0], np.ones(_STENCIL), 1.0, 1.0)
        columns = [(0, special.ndtr(levels + steps.ends[0]))]
        for step in range(1, len(counts)):
            survival, places, masses = _stepped(survival, steps, step, fineness)
            columns.append(_loss_at(levels, places, masses, counts[step]))
        self.blocks = [_block(columns, first) for first in range(0, len(counts), _STEPS_A_BLOCK)]
        #: The chance at each level that tau is beyond the last count.
        self.never = survival.blurred(-levels, counts[-1] ** -0.5).clip(0)
        # Normalise the total mass. At 1e12 rounds, even a tiny loss would count as runs that never
        # cross the barrier.
        total = self.never + self.expected(np.ones((len(counts), 1)))[:, 0]
        self.never /= total
        for block in self.blocks:
            block.chances[:] /= total[block.levels, None]

    def expected(self, values: np.ndarray) -> np.ndarray:
        """Return the expectation `[levels, n]` of real `values` `[steps, n]` at tau's step.

        A tau beyond the last count contributes 0.
        """
        total = np.zeros((len(self.levels), values.shape[1]))
        for levels, steps, chances in self.blocks:
            total[levels] += chances @ values[steps]
        return total

    @functools.cached_property
    def _passed(self) -> np.ndarray:
        """The chance that tau is at most each step's last count, `[levels, steps]`."""
        chances = np.zeros((len(self.levels), len(self.counts)))
        for block in self.blocks:
            chances[block.levels, block.steps] = block.chances
        return chances.cumsum(axis=1)

    def chance_by(self, levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the chance that tau is at most each count, at the level that goes with it."""
        places = np.interp(levels, self.edges, np.arange(len(self.edges)))
        panels = np.minimum(places.astype(int), len(self.edges) - 2)
        weights = np.vander(places - panels, DEGREE + 1, increasing=True) @ PANEL_FIT
        nodes = DEGREE * panels[:, None] + np.arange(DEGREE + 1)
        steps, shares = np.divmod(np.interp(counts, self.counts, np.arange(len(self.counts))), 1)
        before, after = (self._passed[nodes, steps.astype(int)[:, None] + i] for i in (0, 1))
        return (weights * (before + shares[:, None] * (after - before))).sum(axis=1).clip(0, 1)


class _Survival:
    """The chance of no passage so far, as a function of the current mean. It is 0 below `low`."""

    def __init__(self, low: float, values: np.ndarray, unit: float, step: float) -> None:
        """Interpolate `values`, of which the k-th is at the mean low + unit sinh(k step)."""
        self.low, self._unit, self._step, self._last = low, unit, step, len(values) - 1
        self._polynomials = _FIT @ values[_WINDOW + np.arange(len(values) + 1 - _STENCIL)]

    def __call__(self, means: np.ndarray) -> np.ndarray:
        places = np.minimum(np.arcsinh((means - self.low) / self._unit) / self._step, self._last)
        first = np.minimum(np.maximum(places.astype(int) - 2, 0), self._last + 1 - _STENCIL)
        offsets, rows = places - first - (_STENCIL - 1) / 2, self._polynomials.take(first, axis=1)
        total = rows[0]
        for row in rows[1:]:
            total = total * offsets + row
        return total

    def blurred(self, means: np.ndarray, sd: float, chord: tuple | None = None) -> np.ndarray:
        """Return the expected survival, when the mean one step earlier is N(`means`, sd^2).

        Given a chord's two ends, a second row holds the part that crosses the chord during the
        step.
        """
        is_near = means < max(self.low, chord[0] if chord else -np.inf) + _CUT * sd
        near, far = means[is_near, None], means[~is_near, None]
        left = np.maximum(near - _CUT * sd, self.low)
        width = np.maximum(near + _CUT * sd - left, sd)
        earlier = left + width * _NEAR[0]
        density = np.exp(-0.5 * ((earlier - near) / sd) ** 2) * (width / sd * _NEAR[1])
        found = np.empty((2, len(means)))
        distant = far + sd * _FAR[0]
        # One call serves both kinds of node, since its time is mostly NumPy's overhead.
        survival = self(np.concatenate([earlier.ravel(), distant.ravel()]))
        for chosen, now, then, alive in (
            (is_near, near, earlier, survival[: earlier.size].reshape(earlier.shape) * density),
            (~is_near, far, distant, survival[earlier.size :].reshape(distant.shape) * _FAR[1]),
        ):
            found[0, chosen] = alive.sum(axis=1)
            if chord:
                rates = np.maximum(now - chord[1], 0) * (-2 / sd**2)
                crosses = np.exp(np.maximum(np.maximum(then - chord[0], 0) * rates, -200))
                found[1, chosen] = np.vecdot(alive, crosses)
        return (found if chord else found[0]) / math.sqrt(2 * math.pi)


def _stepped(survival: _Survival, steps: Steps, k: int, fineness: float) -> tuple:
    """Return the survival after step k, and the means and masses of the paths lost in that step."""
    counts, starts, ends = steps
    span, end = counts[k] - counts[k - 1], ends[k]
    sd, rise = math.sqrt(span / counts[k] / counts[k - 1]), end - starts[k]
    # No surviving path is below this. If the bonus has risen, that is above the barrier.
    lowest = (ends[:k] - _CUT * np.sqrt(1 / counts[:k] - 1 / counts[k])).max()
    layer = sd * sd / (sd + max(rise, 0) / 2) if span > 1 else sd
    highest = end + (max(-rise, 0) + _CUT * layer) * (span > 1)
    places, weights = _loss_nodes(lowest, end, highest, sd, counts[k] ** -0.5)
    low, unit, grid_step = max(end, lowest), 2 * layer, _GRID_STEP / fineness**0.5
    size = max(math.ceil(math.asinh((ends.max() + _TAIL + 1 - low) / unit) / grid_step), _STENCIL)
    means = np.append(low + unit * np.sinh(grid_step * np.arange(size)), places)
    if span > 1:
        reached, lost = survival.blurred(means, sd, (starts[k], end))
        reached = reached - lost
    else:
        reached = lost = survival.blurred(means, sd)
    masses = weights * np.maximum(lost[size:], 0)
    return _Survival(low, reached[:size], unit, grid_step), places, masses


def _loss_nodes(
    lowest: float, barrier: float, highest: float, sd: float, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return quadrature nodes and weights for the means at which paths are lost in one step.

    The integrand has a kink at the barrier, so a panel ends there. Panels widen away from
    `lowest`.
    """
    edges = [lowest]
    while edges[-1] < highest:
        width = min(max(4 * sd, (edges[-1] - lowest) / 2), 2.5 * spread)
        edges.append(min(edges[-1] + width, barrier if edges[-1] < barrier else highest))
    lefts, widths = np.array(edges[:-1])[:, None], np.diff(edges)[:, None]
    return (lefts + widths * _LOSS[0]).ravel(), (widths * _LOSS[1]).ravel()


def _loss_at(
    levels: np.ndarray, places: np.ndarray, masses: np.ndarray, count: float
) -> tuple[int, np.ndarray]:
    """Return the chance of a passage in one step, at the levels where it is not negligible.

    The first result is the index of the first such level.
    """
    if not places.size:
        return 0, np.zeros(0)
    root = math.sqrt(count)
    first, stop = np.searchsorted(levels, [-places[-1] - _TAIL / root, -places[0] + _TAIL / root])
    felt, chances = levels[first:stop, None] * root, np.zeros(stop - first)
    for start in range(0, len(places), 1024):
        distances = felt + places[start : start + 1024] * root
        # The exponent has a floor, to avoid denormal numbers, which are slow.
        chances += np.exp(np.maximum(-0.5 * distances**2, -200)) @ masses[start : start + 1024]
    return first, chances * (root / math.sqrt(2 * math.pi))


def _block(columns: list[tuple[int, np.ndarray]], first: int) -> Block:
    chosen = columns[first : first + _STEPS_A_BLOCK]
    low = min((start for start, column in chosen if column.size), default=0)
    high = max(low, *(start + len(column) for start, column in chosen))
    chances = np.zeros((high - low, len(chosen)))
    for step, (start, column) in enumerate(chosen):
        chances[max(start - low, 0) :, step][: len(column)] = column
    return Block(slice(low, high), slice(first, first + len(chosen)), chances)


def _edges(steps: Steps, width: float) -> np.ndarray:
    """Return the edges of the panels of levels.

    A step's chance varies with the level on the scale of the sample mean's sd at that count, so
    the panels are about that wide.
    """
    centres, spreads = -steps.ends, steps.counts**-0.5
    edges, last = [(centres - _TAIL * spreads).min()], centres[0] + _TAIL
    while edges[-1] < last:
        edges.append(
            edges[-1] + width * np.maximum(spreads, np.abs(centres - edges[-1]) / _TAIL).min()
        )
    return np.array(edges)
