"""The formula for a bonus policy on Gaussian arms, refined until its accuracy is checked."""

import contextlib
import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.errors import NotApplicable
from gregret_jax._support.memo import Memo
from gregret_jax._support.settings import float64_on_the_host
from gregret_jax._support.tracing import operations_on
from gregret_jax.exact import constant_rivals, formula
from gregret_jax.exact.barrier import Barrier
from gregret_jax.exact.base import RTOL, Formula, Noise, Pulls
from gregret_jax.exact.passage import Passage
from gregret_jax.policies import BonusPolicy, Policy, Setting
from gregret_jax.policies.scores import adds_its_bonus, plays_as
from gregret_jax.rewards import Family

MAX_HORIZON = 10**12
FINENESSES = (1, 2, 4, 8)
_TERMS, _MOST_QUICK_TERMS, _MOST_TERMS = 24, 192, 3072
_WITH_CONSTANTS = (
    "with constant arms it needs one normal arm, which is the best, and a policy with one sigma"
)
_barriers: Memo[Barrier] = Memo(64)
_passages: Memo[Passage] = Memo(24)
_tables: Memo[tuple] = Memo(6)


class BonusFormula(Formula):
    """The expected pulls of a policy whose bonus does not depend on the round, on normal arms."""

    ignores_best_mean = True

    def __init__(
        self, policy: Policy, family: Family, arms: int, horizon: int, noise: Noise
    ) -> None:
        super().__init__(policy, family, arms, horizon, noise)
        if not family.kind.normal_rewards:
            raise NotApplicable(f"it needs normal arms, unlike these {family.kind.__name__} ones")
        is_bonus = plays_as(policy, BonusPolicy) and adds_its_bonus(policy, arms, family)
        if not (is_bonus and isinstance(policy, BonusPolicy)):
            raise NotApplicable(
                f"{type(policy).__name__}'s index is not an arm's mean plus a bonus"
            )
        if horizon > MAX_HORIZON:
            raise NotApplicable(f"it needs a horizon of at most 1e12, got {horizon:,}")
        own = policy.sigma
        assumed = noise.assumed if own is None else getattr(own, "values", own)
        sigmas, self._is_constant = noise.sigmas, np.broadcast_to(noise.sigmas == 0, arms)
        if self._is_constant.any():
            if self._is_constant.sum() != arms - 1 or np.ptp(assumed):
                raise NotApplicable(_WITH_CONSTANTS)
            sigmas = sigmas.max()
        pairs = np.column_stack([np.broadcast_to(x, arms) for x in (sigmas, assumed)]).astype(float)
        kinds, places = np.unique(pairs, axis=0, return_inverse=True)
        # NumPy 2.0.0 gives the inverse indices an extra axis.
        self._kinds, self._barriers = places.ravel(), []
        for sigma, told in kinds.tolist():
            bonus = _bonus_of(policy, Setting(arms, float(horizon), told, family))
            made = Barrier(bonus, max(horizon - arms + 1, 1), sigma)
            self._barriers.append(_barriers.get(made.key, lambda made=made: made))  # type: ignore[misc]
        self._terms = _TERMS
        # Hold on to the laws, since the shared cache may be too small for many sigmas.
        self._passage = functools.cache(_passage)

    def prepare(self) -> None:
        for fineness, barrier in itertools.product(FINENESSES, self._barriers):
            # The finest tables may never be needed, so only the first two must be possible.
            with contextlib.nullcontext() if fineness <= 2 else contextlib.suppress(NotApplicable):
                barrier.steps(fineness)

    def quick(self, means: np.ndarray, with_slopes: bool, fineness: float) -> Pulls:
        """Return the pulls from one table. The error is only that of cutting off the series."""
        found, self._terms = self._settled(
            -means, self.horizon, fineness, self._terms, 3 * RTOL, with_slopes, _MOST_QUICK_TERMS
        )
        return found

    def pulls_and_slopes(self, means: np.ndarray, rounds: int, rtol: float) -> Pulls:
        return self.pulls(means, rounds, rtol, with_slopes=True)

    def pulls(
        self, means: np.ndarray, rounds: int, rtol: float, with_slopes: bool = False
    ) -> Pulls:
        """Return the pulls, doubling the fineness until none changes by more than `rtol`."""
        gaps = -means
        found, terms = self._settled(gaps, rounds, 1, _TERMS, rtol / 2, False, _MOST_TERMS)
        for fineness in FINENESSES[1:]:
            rough = found
            found, terms = self._settled(
                gaps, rounds, fineness, terms, rtol / 2, with_slopes, _MOST_TERMS
            )
            error = np.maximum(found.error, np.abs(found.mean - rough.mean))
            if (error <= rtol * found.mean).all():
                return found._replace(error=error)
        raise NotApplicable(
            f"refining still moves the pulls by {(error / found.mean).max():.1g} of themselves, "
            f"which is above rtol = {rtol:g}"
        )

    def _settled(
        self,
        gaps: np.ndarray,
        rounds: int,
        fineness: float,
        terms: int,
        rtol: float,
        with_slopes: bool,
        most: int,
    ) -> tuple[Pulls, int]:
        """Return the pulls and the number of terms, which is doubled until `rtol` or `most`."""
        while True:
            found = self._pulls(gaps, rounds, fineness, terms, with_slopes)
            if terms >= most or (found.error <= rtol * found.mean).all():
                return found, terms
            terms *= 2

    def _pulls(
        self, gaps: np.ndarray, rounds: int, fineness: float, terms: int, with_slopes: bool
    ) -> Pulls:
        arms = self.arms
        if rounds <= arms:
            # The first pulls come in a random order.
            return Pulls(np.full(arms, rounds / arms), np.zeros(arms), np.zeros_like)
        if self._is_constant.any():
            return self._beside_constants(gaps, rounds, fineness)
        key = rounds - arms, terms, fineness
        inversion, tables = _tables.get(
            (*(x.key for x in self._barriers), *key), lambda: self._tabulated(*key)
        )
        groups, rows, start = [], np.zeros(arms, int), 0
        for kind, table in enumerate(tables):
            members = self._kinds == kind
            levels, places, sizes = np.unique(
                gaps[members], return_inverse=True, return_counts=True
            )
            groups.append(formula.Group(table, levels, sizes))
            rows[members], start = start + places, start + len(levels)
        mean, error, cross = formula.pulls(groups, inversion, with_slopes)

        def slopes(losses: np.ndarray) -> np.ndarray:
            # `cross` has the slopes in the gaps between levels. An arm's slope in its own mean
            # follows, since moving all means together changes nothing.
            totals, sizes = np.bincount(rows, losses), np.bincount(rows)
            return losses * (sizes @ cross)[rows] - (totals @ cross)[rows]

        return Pulls(mean[rows], error[rows], slopes)

    def _beside_constants(self, gaps: np.ndarray, rounds: int, fineness: float) -> Pulls:
        if gaps[~self._is_constant].any():
            raise NotApplicable(_WITH_CONSTANTS)
        [barrier], mean = self._barriers, np.zeros(self.arms)
        mean[self._is_constant] = 1 + constant_rivals.further_pulls(
            self._passage(barrier, fineness),
            barrier,
            gaps[self._is_constant],
            rounds - self.arms,
            fineness,
        )
        mean[~self._is_constant] = rounds - mean.sum()
        return Pulls(mean, np.zeros(self.arms))

    def _tabulated(self, rounds: int, terms: int, fineness: float) -> tuple:
        inversion, tables = formula.Inversion(rounds, terms, fineness), []
        for barrier in self._barriers:
            offset = barrier.offset - self._barriers[0].offset
            tables.append(
                formula.Table(self._passage(barrier, fineness), barrier.sigma, offset, inversion)
            )
        return inversion, tables


def _passage(barrier: Barrier, fineness: float) -> Passage:
    key = barrier.key, fineness
    return _passages.get(key, lambda: Passage(barrier.steps(fineness), fineness))


def _bonus_of(policy: BonusPolicy, setting: Setting) -> Callable:
    """Return the bonus as a function of the count, or raise if it depends on the round too."""

    def bonus(count: jax.Array, t: jax.Array | None = None) -> jax.Array:
        told = jax.tree.map(lambda x: jnp.asarray(x, float), setting)
        t = jnp.ones(()) if t is None else t
        return BonusPolicy.arm_index(policy, jnp.zeros(()), count, t, told)

    with float64_on_the_host(), jax.disable_jit(False):
        if operations_on(lambda t: bonus(jnp.ones(()), t)):
            raise NotApplicable(f"{type(policy).__name__}'s bonus depends on the round")
    return bonus
