"""Bounds on a time-varying loss that hold in every round, in the form of ordinary transforms."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from gregret_jax._support.arrays import Array, elementwise
from gregret_jax._support.errors import BadType, NotApplicable
from gregret_jax._support.intervals import Enclosure
from gregret_jax._support.memo import Memo
from gregret_jax._support.settings import float64_on_the_host, usual_settings
from gregret_jax._support.tracing import program_of
from gregret_jax.objectives.survey import TRACED
from gregret_jax.objectives.transforms import Top, Transform, require_moderate

_CELLS, _MOST_PERIODS, _MOST_SUMMED, _SAMPLED_ROUNDS = 96, 96, 512, 32
# A period of rounds is split while its bound exceeds the largest value found in it by this share.
_LOOSE = 1e-3
# Up to this horizon, g(0) = 0 can be checked by evaluating every round.
_EVERY_ROUND = 2**20
_known: Memo["Rounds"] = Memo(32)


@usual_settings()
def loss_table(loss: Callable, gaps: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    """Return `loss(gap, t)` for each gap and round, as `[*gaps.shape, rounds]` in float64."""
    # Pad to a power of two, since JAX compiles each operation again for every new length.
    padded = np.resize(gaps, max(64, 1 << (gaps.size - 1).bit_length()))
    with float64_on_the_host():
        table = elementwise(loss, padded[:, None], np.asarray(rounds, float))
    values = np.asarray(table)[: gaps.size]
    require_moderate(values, lambda x: f"at gap {padded[x[0]]:g} in round {rounds[x[1]]:,.0f}")
    return values.reshape(*gaps.shape, -1)


class Rounds:
    """Bounds on `loss(gap, t)` over the rounds 1 to `horizon`, by interval arithmetic.

    The rounds are split into periods, which are shorter wherever the bound would be loose.
    """

    def __init__(self, loss: Callable, enclosure: Enclosure, horizon: int, widest: float) -> None:
        self.loss, self.horizon, self._enclosure = loss, horizon, enclosure
        self.key = enclosure.digest, horizon, widest
        self._ends = np.union1d(
            *(widest * space(1e-6, 1, _CELLS) for space in (np.geomspace, np.linspace))
        )
        self._periods = functools.cache(self._find_periods)
        # The first cell is the gap 0 alone. The others cover all gaps above it.
        self._cells = np.append([0, 2.0**-1022], self._ends[:-1]), np.append(0, self._ends)

    @classmethod
    def of(cls, loss: Callable, horizon: float, widest: float) -> "Rounds":
        """Return the bounds for this loss, reusing those of an earlier loss with the same trace."""
        with jax.enable_x64(True):
            if program_of(loss, 0.0, 1.0).tracers:
                raise BadType(TRACED)
        made = cls(loss, Enclosure(loss, 2, "g"), int(horizon), widest or 1.0)
        known = _known.get(made.key, lambda: made)
        # Use this caller's function, since variables that the cached one reads may have changed.
        known.loss = loss
        return known

    def _signed(self, side: int, gaps: tuple, periods: np.ndarray) -> np.ndarray:
        """Return upper bounds on `side * loss` for intervals of gaps, as `[*gaps, periods]`."""
        cells = tuple(np.asarray(end)[..., None] for end in gaps)
        low, high = self._enclosure(cells, (periods[0], periods[1]))  # type: ignore[arg-type]
        return high if side > 0 else -low

    def _halved(self, looseness: Callable[..., np.ndarray], side: int, most: int) -> np.ndarray:
        """Split the rounds into at most `most` periods, by halving those with loose bounds.

        Return their first and last rounds, as `[2, periods]`. `looseness` receives the periods
        and three arrays of upper bounds: over each whole period, in its first round, and in its
        last. A period is halved only if its looseness is positive.
        """

        def measured(periods: np.ndarray) -> np.ndarray:
            spans = periods, periods[[0, 0]], periods[[1, 1]]
            return np.array([self._signed(side, self._cells, each) for each in spans])

        periods = np.array([[1.0], [self.horizon]])
        tops = measured(periods)
        while True:
            with np.errstate(invalid="ignore", over="ignore"):
                scores = np.nan_to_num(looseness(periods, *tops)) * (periods[0] < periods[1])
            count = min((scores > 0).sum(), most - len(scores), 1 + len(scores) // 8)
            if count <= 0:
                return periods[:, np.argsort(periods[0])]
            chosen = np.argsort(-scores)[:count]
            first, last = periods[:, chosen]
            middle = np.floor(np.where(last > 8 * first, np.sqrt(first * last), (first + last) / 2))
            halves = np.hstack([[first, middle], [middle + 1, last]])
            periods = np.hstack([np.delete(periods, chosen, axis=1), halves])
            tops = np.concatenate([np.delete(tops, chosen, axis=-1), measured(halves)], axis=-1)

    def _find_periods(self, side: int) -> np.ndarray:
        """Return periods over which the bound is close to a value that the loss really takes."""

        def beyond_any_round(_: np.ndarray, whole: np.ndarray, *ends: np.ndarray) -> np.ndarray:
            attained = np.max(ends, axis=(0, 2))[:, None]
            size = np.abs(attained) + _LOOSE * np.abs(attained).max() + 1e-300
            return np.nan_to_num((whole - attained) / size - _LOOSE).max(axis=0)

        return self._halved(beyond_any_round, side, _MOST_PERIODS)

    def extreme(self, side: int, lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
        """Return a bound on the loss, over all rounds, for each interval of gaps.

        The bound is an upper one if `side` is 1, and a lower one if it is -1.
        """
        return side * self._signed(side, (lefts, rights), self._periods(side)).max(axis=-1)

    @functools.cached_property
    def sampled_rounds(self) -> np.ndarray:
        """A sample of rounds that includes those where the loss is about least and largest."""
        rounds = np.round(np.geomspace(1, self.horizon, _SAMPLED_ROUNDS))
        with contextlib.suppress(NotApplicable):
            rounds = np.concatenate([rounds, *self._periods(1), *self._periods(-1)])
        return np.unique(rounds)

    @functools.cached_property
    def at_zero(self) -> float | None:
        """The loss at gap 0: a nonzero value if some round has one, or 0 if no round does.

        None means that no nonzero value was found, but that not every round could be checked.
        """
        with contextlib.suppress(NotApplicable):
            if not any(self.extreme(side, np.zeros(1), np.zeros(1)) for side in (1, -1)):
                return 0.0
        is_short = self.horizon <= _EVERY_ROUND
        rounds = np.arange(1.0, self.horizon + 1) if is_short else self.sampled_rounds
        blocks = np.resize(rounds, (-(-len(rounds) // 2**14), min(len(rounds), 2**14)))
        values = np.hstack([loss_table(self.loss, np.zeros(1), x)[0] for x in blocks])
        if values.any():
            return float(values[values != 0][0])
        return 0.0 if is_short else None

    def is_never_negative(self) -> bool:
        return bool(self.extreme(-1, *self._cells).min() >= 0)

    def most_in_all(self) -> float:
        """Return an upper bound on the sum, over the rounds, of each round's largest loss."""

        def overcharge(periods: np.ndarray, *tops: np.ndarray) -> np.ndarray:
            whole, first, last = np.max(tops, axis=1).clip(0)
            lengths = periods[1] - periods[0] + 1
            excess = lengths * (whole - np.minimum(first, last))
            return excess * (excess >= _LOOSE * (lengths @ whole) / _MOST_SUMMED)

        periods = self._halved(overcharge, 1, _MOST_SUMMED)
        tops = self._signed(1, self._cells, periods).max(axis=0).clip(0)
        return float((periods[1] - periods[0] + 1) @ tops)


class Envelope(Transform):
    """The largest (`side` 1) or least (-1) loss over all rounds, as a function of the gap.

    It is computed in NumPy, and cannot be traced.
    """

    rounds: Rounds = eqx.field(static=True)
    side: int = eqx.field(static=True)
    #: If false, sampled rounds give an estimate wherever interval arithmetic gives no bound.
    is_proved: bool = eqx.field(static=True)

    def _loss(self, gap: Array, xp: Any) -> Array:
        gaps, at_zero = np.asarray(gap, float), self.rounds.at_zero
        try:
            values = self.rounds.extreme(self.side, gaps, gaps)
        except NotApplicable:
            if self.is_proved:
                raise
            values = np.full(gaps.shape, np.inf)
        values = np.where(gaps == 0, at_zero or 0.0, values)
        if (is_unbounded := ~(np.abs(values) <= 1e100)).any():
            table = loss_table(self.rounds.loss, gaps[is_unbounded], self.rounds.sampled_rounds)
            values[is_unbounded] = self.side * (self.side * table).max(axis=-1)
            if self.is_proved:
                raise NotApplicable(f"g has no finite bound at the gap {gaps[is_unbounded][0]:.6g}")
        if self.is_proved and at_zero is None:
            raise NotApplicable("g(0) = 0 cannot be shown for every round")
        return values

    def _top(self) -> tuple[Hashable, Top]:
        def top(lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
            if self.side < 0:
                raise NotApplicable("the least g over the rounds gives only lower bounds")
            return self.rounds.extreme(1, lefts, rights)

        return (self.rounds.key, self.side, self.is_proved), top
