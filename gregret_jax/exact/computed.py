"""One policy's expected pulls on Gaussian arms of given noise, to a checked accuracy."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.errors import NotApplicable
from gregret_jax._support.memo import Memo
from gregret_jax._support.settings import float64_on_the_host
from gregret_jax._support.tracing import operations_on
from gregret_jax.exact import formula
from gregret_jax.exact.barrier import Barrier
from gregret_jax.exact.passage import Passage
from gregret_jax.policies import BonusPolicy, Policy, Setting
from gregret_jax.policies.scores import adds_its_bonus, plays_as
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.laws import law_fault

#: The default error, as a share of each arm's pulls.
RTOL = 1e-3
#: The least relative error that is ever claimed, since two approximations can agree by luck.
LEAST_RTOL = 1e-5
MAX_HORIZON = 10**12
FINENESSES = (1, 2, 4, 8)
_TERMS, _MOST_QUICK_TERMS, _MOST_TERMS = 24, 192, 3072
_barriers: Memo[Barrier] = Memo(64)
_passages: Memo[Passage] = Memo(24)


def obstacle(policy: Policy, family: Family, arms: int, horizon: int) -> str | None:
    """Return why the formula cannot apply, or None. Whether the bonus depends on t is not
    checked.
    """
    if not family.kind.normal_rewards:
        return f"it needs Gaussian arms, and these are {family.kind.__name__}"
    is_bonus = isinstance(policy, BonusPolicy) and plays_as(policy, BonusPolicy)
    if not (is_bonus and adds_its_bonus(policy, arms, family)):
        return f"{type(policy).__name__}'s index is not an arm's mean plus a bonus"
    if horizon > MAX_HORIZON:
        return f"it needs a horizon of at most 1e12, got {horizon:,}"
    return None


def require_its_law(bandit: Bandit) -> None:
    """Raise `NotApplicable` if a user's family declares normal rewards, and fails the test."""
    if bandit.normal_rewards and (fault := law_fault(bandit)):
        raise NotApplicable(fault)


class Pulls(NamedTuple):
    """Each arm's expected pulls, and the numerical error of each."""

    mean: np.ndarray
    error: np.ndarray
    #: The slopes from `formula.pulls`, if they were asked for. `rows` gives each arm's row in them.
    cross: np.ndarray
    rows: np.ndarray

    def jacobian(self) -> np.ndarray:
        """Return the derivative of each arm's pulls in each arm's gap, as `[arms, arms]`."""
        slopes = self.cross[np.ix_(self.rows, self.rows)]
        # The pulls do not change if all means move together, so each row must add up to 0.
        return slopes - np.diag(slopes.sum(axis=1))

    def slopes(self, losses: np.ndarray) -> np.ndarray:
        """Return `losses @ jacobian()`, which is faster to compute if few gaps are distinct."""
        totals, sizes = np.bincount(self.rows, losses), np.bincount(self.rows)
        return (totals @ self.cross)[self.rows] - losses * (sizes @ self.cross)[self.rows]


class Formula:
    """Computes a bonus policy's expected pulls on Gaussian arms, at any gaps.

    `sigmas` has each arm's noise, or one value for all. If `fixed_round` is given, the bonus is
    evaluated with t held at that round.
    """

    def __init__(
        self,
        policy: Policy,
        family: Family,
        arms: int,
        horizon: int,
        sigmas: np.ndarray,
        fixed_round: float | None = None,
    ) -> None:
        if reason := obstacle(policy, family, arms, horizon):
            raise NotApplicable(reason)
        assert isinstance(policy, BonusPolicy)
        own = policy.sigma
        assumed = np.max(sigmas) if own is None else getattr(own, "values", own)
        pairs = np.column_stack([np.broadcast_to(x, arms) for x in (sigmas, assumed)]).astype(float)
        kinds, places = np.unique(pairs, axis=0, return_inverse=True)
        # NumPy 2.0.0 gives the inverse indices an extra axis.
        self._kinds = places.ravel()
        self._arms, self._horizon, self._barriers = arms, horizon, []
        for noise, told in kinds.tolist():
            bonus = _bonus_of(policy, Setting(arms, float(horizon), told, family.name), fixed_round)
            made = Barrier(bonus, max(horizon - arms + 1, 1), noise)
            self._barriers.append(_barriers.get(made.key, lambda made=made: made))  # type: ignore[misc]
        self.forget_tables()
        self._terms, self.has_arms_alike = _TERMS, len(kinds) == 1

    def prepare(self, finenesses: tuple[int, ...] = FINENESSES[:2]) -> None:
        """Evaluate the bonus now, so that later calls need no JAX. Raise if that cannot be done."""
        for barrier in self._barriers:
            for fineness in finenesses:
                barrier.steps(fineness)

    def forget_tables(self) -> None:
        self._tables: Memo[tuple] = Memo(4)

    def quick(self, gaps: np.ndarray, with_slopes: bool = False, fineness: float = 1) -> Pulls:
        """Return the pulls at one fineness. The error covers only the truncation of the sum over
        s.
        """
        found, self._terms = self._settled(
            gaps, self._horizon, fineness, self._terms, 3 * RTOL, with_slopes, _MOST_QUICK_TERMS
        )
        return found

    def checked(
        self, gaps: np.ndarray, rounds: int, rtol: float, with_slopes: bool = False
    ) -> Pulls:
        """Return the pulls, doubling the fineness until none changes by more than `rtol`."""
        found, terms = self._settled(gaps, rounds, 1, _TERMS, rtol / 2, False, _MOST_TERMS)
        for fineness in FINENESSES[1:]:
            rough = found
            found, terms = self._settled(
                gaps, rounds, fineness, terms, rtol / 2, with_slopes, _MOST_TERMS
            )
            error = np.maximum(found.error, np.abs(found.mean - rough.mean))
            if (error <= rtol * found.mean).all():
                return found._replace(error=np.maximum(error, LEAST_RTOL * found.mean))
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
        arms = self._arms
        if rounds <= arms:
            # The first pulls come in a random order.
            return Pulls(
                np.full(arms, rounds / arms), np.zeros(arms), np.zeros((1, 1)), np.zeros(arms, int)
            )
        key = rounds - arms, terms, fineness
        inversion, tables = self._tables.get(key, lambda: self._tabulated(*key))
        groups, rows, start = [], np.zeros(arms, int), 0
        for kind, table in enumerate(tables):
            members = self._kinds == kind
            levels, places, sizes = np.unique(
                gaps[members], return_inverse=True, return_counts=True
            )
            groups.append(formula.Group(table, levels, sizes))
            rows[members], start = start + places, start + len(levels)
        mean, error, cross = formula.pulls(groups, inversion, with_slopes)
        return Pulls(mean[rows], error[rows], cross, rows)

    def _tabulated(self, rounds: int, terms: int, fineness: float) -> tuple:
        inversion, tables = formula.Inversion(rounds, terms, fineness), []
        for barrier in self._barriers:
            passage = _passages.get(
                (barrier.key, fineness),
                lambda x=barrier: Passage(x.steps(fineness), fineness),  # type: ignore[misc]
            )
            offset = barrier.offset - self._barriers[0].offset
            tables.append(formula.Table(passage, barrier.sigma, offset, inversion))
        return inversion, tables


def _bonus_of(policy: BonusPolicy, setting: Setting, fixed_round: float | None) -> Callable:
    def bonus(count: jax.Array, t: jax.Array | None = None) -> jax.Array:
        told = jax.tree.map(lambda x: jnp.asarray(x, float), setting)
        t = jnp.asarray(fixed_round or 1.0, float) if t is None else t
        return BonusPolicy.arm_index(policy, jnp.zeros(()), count, t, told)

    with float64_on_the_host(), jax.disable_jit(False):
        if fixed_round is None and operations_on(lambda t: bonus(jnp.ones(()), t)):
            raise NotApplicable(f"{type(policy).__name__}'s bonus depends on the round")
    return bonus
