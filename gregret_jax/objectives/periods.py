"""The approximate loss that a search uses while it chooses instances.

A time-varying g is averaged over each of a few periods of rounds. A run can then be scored at
other gaps from its pull counts at the ends of the periods, and any engine can play it.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

_PERIODS, _ROUNDS_EACH, _CANDIDATES = 20, 16, 2048
_GOLDEN = (5**0.5 - 1) / 2


@dataclasses.dataclass(frozen=True, eq=False)
class Periods:
    """A split of the rounds into periods, with the loss of one pull in each."""

    #: The last round of each period, or None if the loss does not depend on the round.
    ends: np.ndarray | None
    #: Maps gaps `[..., arms]` to losses `[..., periods, arms]`.
    losses: Callable[[np.ndarray], np.ndarray]


def averaged(table: Callable, horizon: int, gaps: np.ndarray, extremes: np.ndarray) -> Periods:
    """Return periods over which the loss `table(gaps, rounds)` is averaged.

    `extremes` holds rounds that include those where the loss is least and largest.
    """
    ends = _ends(table, horizon, gaps, extremes)
    # Sample the rounds unevenly, so that a periodic g is not always read at the same phase.
    steps = np.arange(_ROUNDS_EACH)
    shares = (steps + (steps * _GOLDEN + 0.5) % 1) / _ROUNDS_EACH
    rounds = (ends[:, None] - np.floor(np.diff(ends, prepend=0)[:, None] * shares)).ravel()

    def losses(gaps: np.ndarray) -> np.ndarray:
        distinct, place = np.unique(gaps, return_inverse=True)
        means = table(distinct, rounds).reshape(len(distinct), -1, _ROUNDS_EACH).mean(axis=-1)
        return means[place.reshape(gaps.shape)].swapaxes(-1, -2)

    return Periods(ends, losses)


def _ends(table: Callable, horizon: int, gaps: np.ndarray, extremes: np.ndarray) -> np.ndarray:
    """Return each period's last round. Periods are short early on, and where g changes fast."""
    spread = [space(1, horizon, _CANDIDATES) for space in (np.geomspace, np.linspace)]
    rounds = np.union1d(np.round(spread), extremes)
    values = table(gaps, rounds)
    sizes = np.abs(values).max(axis=1, keepdims=True) + 1e-300
    change = (np.abs(np.diff(values)) / sizes).sum(axis=0)
    if not change.any():
        return np.array([horizon])
    steps = 0.7 * change / change.sum() + 0.3 * np.diff(np.sqrt(rounds)) / (horizon**0.5 - 1)
    cells = np.searchsorted(np.cumsum(steps), np.arange(1, _PERIODS) / _PERIODS)
    return np.union1d(rounds[cells], horizon).astype(int)
