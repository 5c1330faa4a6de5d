"""The Lagrangian bound of `price.py` for a bonus policy on Gaussian or any subgaussian arms.

Values of an index, called levels, are in units of sigma.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gregret_jax.bounds.certified import gaussian_walk, subgaussian_walk
from gregret_jax.bounds.certified.cells import cells_of
from gregret_jax.bounds.certified.indices import blocks_of, bonus_ranges, finite_index
from gregret_jax.bounds.certified.price import Account, bound_at, good_price
from gregret_jax.bounds.certified.shared_rounds import Passages, least_bound
from gregret_jax.objectives.survey import Survey
from gregret_jax.policies import BonusPolicy
from gregret_jax.policies.declarations import setting_of
from gregret_jax.policies.scores import ignores_t
from gregret_jax.problem import Problem

# In units of sigma. The chance of an index below this is negligible at every horizon.
_LOWEST = -10.0
_COUNT_RATIO, _STOPS = 1.0005, 100
_BLOCKS_BY_RUN, _BLOCKS_BY_ROUND = 64, 12
# Up to this horizon, the grid of pull counts is made much finer, which is cheap and tightens the
# bound.
_SHORT = 2000
# An expected number of rounds that is small enough to charge at the largest g.
_NEGLIGIBLE_ROUNDS = 1e-6
# Steps in asinh(level / unit), for the best arm's bins and for a worse arm's levels. They
# grow once the levels span more than `_WIDEST`.
_BIN_STEP, _LEVEL_STEP, _WIDEST = 0.02, 0.0035, 16
_FINE_CELLS, _COARSE_CELLS = 4000, 240


class _Table(NamedTuple):
    """A policy's bonuses in blocks of rounds, as `[blocks, counts]`.

    `early` holds the bonuses in each block's first round, and `late` those in the next block's.
    """

    counts: np.ndarray
    lengths: np.ndarray
    early: np.ndarray
    late: np.ndarray
    #: Whether an arm's pulls can exceed the previous entry of `counts` within the block.
    reached: np.ndarray


def monotone_bonus_bound(policy: BonusPolicy, sampled: Survey, problem: Problem) -> float:
    """Return an upper bound on the worst case of a policy with a monotone bonus."""
    index = finite_index(policy, problem)
    is_steady = ignores_t(policy, setting_of(policy, problem))
    table = _table(
        index,
        problem,
        [(problem.arms, problem.horizon)] if is_steady else blocks_of(problem, _BLOCKS_BY_RUN),
    )
    found = _by_run(sampled, problem, table.counts, *_lifted(table))
    if is_steady:
        return found
    by_round = _by_round(_table(index, problem, blocks_of(problem, _BLOCKS_BY_ROUND)), problem)
    coarse, fine = _accounts(sampled, problem, *by_round)
    return min(found, bound_at(fine, good_price(coarse)))


def _table(index: Callable, problem: Problem, blocks: list[tuple[int, int]]) -> _Table:
    arms, horizon = problem.arms, problem.horizon
    counts = gaussian_walk.whole_counts(horizon - arms, _COUNT_RATIO)
    starts, stops = np.array(blocks, float).T
    bonuses = index(0.0, counts, np.append(starts, horizon - 1)[:, None])
    # A constant added to every index changes nothing.
    bonuses = (bonuses - bonuses.min()) / problem.sigma
    reached = np.append(0, counts[:-1]) < stops[:, None] - arms
    return _Table(counts, stops - starts, bonuses[:-1], bonuses[1:], reached)


def any_bonus_bound(policy: BonusPolicy, sampled: Survey, problem: Problem) -> float:
    """Return an upper bound on the worst case that does not need the bonus to be monotone.

    It is looser than `monotone_bonus_bound` if the bonus depends on the round.
    """
    counts = gaussian_walk.whole_counts(problem.horizon - problem.arms, _COUNT_RATIO)
    least, most = bonus_ranges(policy, problem, counts) / problem.sigma
    return _by_run(sampled, problem, counts, least - least[-1], most - least[-1])


def _unit(problem: Problem) -> float:
    return math.sqrt(min(problem.arms, 4) / problem.horizon)


def _lifted(table: _Table) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest bonus at each count, over all blocks of rounds."""
    _, _, early, late, reached = table
    # For each early round, the constant that can be added to every index without exceeding the last
    # round's bonuses.
    lifts = np.where(reached, late[-1] - late, np.inf).min(axis=1, keepdims=True).clip(0)
    least = np.where(reached, early + lifts, np.inf).min(axis=0)
    return least, np.where(reached, late + lifts, 0).max(axis=0)


def _by_run(
    sampled: Survey, problem: Problem, counts: np.ndarray, least: np.ndarray, most: np.ndarray
) -> float:
    """Return the bound that prices every round by the best arm's lowest index in the whole run."""
    if problem.family.kind.normal_rewards:
        return _by_run_if_normal(sampled, problem, counts, least, most)
    unit = _unit(problem)
    bins = _levels(least.min() + unit, unit, _BIN_STEP)
    below = subgaussian_walk.crossing_chance(counts, least, bins, 1.002)
    chances = np.diff(below, prepend=0, append=1)
    above = _rounded_down(subgaussian_walk.stays_above, counts, most, unit)
    coarse, fine = _accounts(
        sampled, problem, counts[-1] * chances, lambda x: above(bins + x[:, None]) * chances[1:]
    )
    return bound_at(fine, good_price(coarse))


def _by_run_if_normal(
    sampled: Survey, problem: Problem, counts: np.ndarray, least: np.ndarray, most: np.ndarray
) -> float:
    """Return `_by_run` on Gaussian arms, where the best arm can also be left its own rounds."""
    rounds, unit = counts[-1], _unit(problem)
    stepwise, ratio = (
        (400, 1.005) if problem.horizon <= _SHORT else (100, gaussian_walk.CHECK_RATIO)
    )
    # The lowest index of a run falls in the first bins. The higher bins serve the first-passage
    # times.
    tops = least + 6 / np.sqrt(counts)
    first, rest = (
        _levels(x.min(), unit, _BIN_STEP) for x in (tops, tops[counts <= 1 + rounds / 400])
    )
    bins = np.append(first, rest[rest > first[-1]])
    stops = np.ceil(rounds * np.linspace(0, 1, _STOPS) ** 2)
    ends, below = gaussian_walk.crossing_chances(counts, least, bins, stepwise, stops)
    # Bins of negligible chance are simply charged the largest g, which saves time.
    start = max(int(np.searchsorted(below[-1], _NEGLIGIBLE_ROUNDS / rounds)) - 1, 0)
    first, bins, below = first[start:], bins[start:], below[:, start:]
    chances = np.diff(below[-1], prepend=0, append=1)
    stays_above = functools.partial(gaussian_walk.stays_above, ratio=ratio)
    above = _rounded_down(stays_above, counts, most, unit)
    accounts = _accounts(sampled, problem, rounds * chances, lambda x: above(bins + x[:, None]))
    own = np.diff(below[-1, : len(first)], prepend=0, append=1)
    coarse, fine = (
        Account(x.worse_arms, rounds * own, x.peaks, x.pulls[:, : len(first)] * own[1:])
        for x in accounts
    )
    price = good_price(coarse)
    passages = Passages(
        rounds - np.append(0, ends[:-1]), np.pad(below[:, 1:], ((0, 0), (0, 1)), constant_values=1)
    )
    closer = least_bound(*accounts, passages, np.pad(price, (0, len(bins) - len(first)), "edge"))
    return min(bound_at(fine, price), closer)


def _by_round(table: _Table, problem: Problem) -> tuple[np.ndarray, Callable]:
    """Return `rounds` and `pulls` for `_accounts`, pricing each block of rounds separately.

    A round is priced by the lowest index that the best arm can have in its block.
    """
    (counts, lengths, early, late, reached), unit = table, _unit(problem)
    bins = _levels(late[-1, 0] + 6, unit, 3 * _BIN_STEP)
    blocks = [(counts[within], row[within]) for row, within in zip(early, reached, strict=True)]
    if problem.family.kind.normal_rewards:
        below = [gaussian_walk.crossing_chances(*x, bins, stepwise=8)[1][-1] for x in blocks]
        times_above = gaussian_walk.times_above
    else:
        below = [subgaussian_walk.crossing_chance(*x, bins, 1.02) for x in blocks]
        times_above = subgaussian_walk.times_above
    rounds = np.diff(lengths @ below, prepend=0, append=lengths.sum()).clip(0)
    above = _rounded_down(times_above, counts, late[-1], unit)
    return rounds, lambda gaps: -np.diff(above(bins + gaps[:, None]), axis=1, append=0)


def _rounded_down(
    times: Callable, counts: np.ndarray, bonuses: np.ndarray, unit: float
) -> Callable:
    """Tabulate `times` on a fine grid of levels, and return a lookup that rounds a level down."""
    levels = _levels(bonuses[0] - _LOWEST, unit, _LEVEL_STEP)
    values = np.maximum.accumulate(times(counts, bonuses, levels)[::-1])[::-1]
    return lambda wanted: values[np.searchsorted(levels, wanted, "right") - 1]


def _levels(highest: float, unit: float, step: float) -> np.ndarray:
    """Return levels up to `highest`, evenly spaced within `unit` of 0 and geometrically beyond."""
    ends = np.arcsinh(np.array([_LOWEST, highest]) / unit)
    size = min(math.ceil(np.ptp(ends) / step), round(_WIDEST / step))
    return np.append(_LOWEST, unit * np.sinh(np.linspace(ends[0], ends[1], size + 1)[1:]))


def _accounts(
    sampled: Survey, problem: Problem, rounds: np.ndarray, pulls: Callable
) -> tuple[Account, Account]:
    """Return an account on coarse cells of gaps to tune a price, and a fine one for the bound."""
    unit, accounts = min(problem.scale, problem.gap_range[1]), []
    for cells in (_COARSE_CELLS, _FINE_CELLS):
        lefts, peaks = cells_of(sampled, problem.gap_range[0], unit, cells)
        accounts.append(Account(problem.arms - 1, rounds, peaks, pulls(lefts / problem.sigma)))
    return accounts[0], accounts[1]
