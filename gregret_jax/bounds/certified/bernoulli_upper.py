"""The Lagrangian bound of `price.py` on Bernoulli arms, by exact sums over pulls and wins.

Means are rounded outwards to a grid. Given its count and wins, an arm's path does not depend on its
mean, so one pass over the lattice serves the whole grid.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from gregret_jax._support.errors import NotApplicable
from gregret_jax._support.settings import stop_if_abandoned
from gregret_jax.bounds.certified.indices import blocks_of, finite_index
from gregret_jax.bounds.certified.price import Account, bound_at, good_price
from gregret_jax.objectives.survey import Survey
from gregret_jax.policies import BonusPolicy
from gregret_jax.problem import Problem

LONGEST_HORIZON = 2000
_CELLS, _BLOCKS, _PRICES = 200, 3, 12
_MEANS = np.linspace(0, 1, _CELLS + 1)
# The levels that an index is compared with: the grid of means, and then wider steps above 1.
_LEVELS = np.append(_MEANS, 1 + np.geomspace(1 / _CELLS, 8, 32))
# Indices this close count as tied, as they may be in float32.
_TIE = 1e-6


def bernoulli_bound(policy: BonusPolicy, sampled: Survey, problem: Problem) -> float:
    """Return an upper bound on the worst case of a monotone bonus policy on Bernoulli arms."""
    if problem.horizon > LONGEST_HORIZON:
        raise NotApplicable(f"on Bernoulli arms it needs a horizon of at most {LONGEST_HORIZON:,}")
    arms, most = problem.arms, problem.horizon - problem.arms
    index = finite_index(policy, problem)
    first, last = (_lattice(index, most, t) for t in (arms, problem.horizon - 1))
    if is_steady := np.array_equal(first, last):
        below = _falls(_wins_needed(last, -_TIE))[0]
        above = (most - _falls(_wins_needed(last, _TIE))[1]).clip(0)
    else:
        below = np.zeros((len(_LEVELS), len(_MEANS)))
        for start, stop in blocks_of(problem, _BLOCKS):
            needed = _wins_needed(_lattice(index, stop - arms, start), -_TIE)
            below += _falls(needed)[0] * (stop - start) / most
        above = -np.diff(_times_above(_wins_needed(last, _TIE)), axis=0, append=0).clip(max=0)
    spent = np.diff(below, axis=0, prepend=0, append=1).clip(0)
    # Two means that are `apart` cells from each other have a gap within one cell of that distance.
    apart = np.arange(_CELLS)
    peaks = sampled.peaks_between((apart - 1) / _CELLS, (apart + 1) / _CELLS)

    def account(best: int) -> Account:
        """Return the account for a best mean in cell `best`.

        The best mean is rounded down to its cell's bottom, and a worse mean up to its cell's
        top.
        """
        pulls = above[:, 1 : best + 2].T * (spent[1:, best] if is_steady else 1)
        return Account(arms - 1, most * spent[:, best], peaks[best::-1], pulls)

    return _largest_over_cells([account(best) for best in range(_CELLS)])


def _largest_over_cells(accounts: list[Account]) -> float:
    """Return the largest bound over the cells of the best mean, each of which has an account.

    Tuning a price is slow. So one is tuned only for the cell whose bound is currently largest,
    and then tried, shifted, on every other cell.
    """
    bounds, tuned = np.full(len(accounts), np.inf), set[int]()
    worst = len(accounts) * 3 // 4
    while worst not in tuned and len(tuned) < _PRICES:
        tuned.add(worst)
        price = good_price(accounts[worst], steps=100)
        for cell, account in enumerate(accounts):
            moved = price.take(np.arange(len(price)) + worst - cell, mode="clip")
            bounds[cell] = min(bounds[cell], bound_at(account, moved))
        worst = int(bounds.argmax())
    return float(bounds.max())


def _lattice(index: Callable, most: int, t: int) -> np.ndarray:
    """Return the index in round `t` at each (count, wins), with counts from 1 to `most`.

    The result is flat: count after count, each with its wins from 0 to that count.
    """
    counts, wins = (axis[1:] for axis in np.tril_indices(most + 1))
    return index(wins / counts, counts, t)


def _wins_needed(lattice: np.ndarray, slack: float) -> np.ndarray:
    """Return the wins that the index plus `slack` needs to reach each level, `[counts, levels]`.

    The index is first made monotone in the wins: raised if `slack` is positive, and else
    lowered.
    """
    rows = np.split(lattice + slack, np.cumsum(np.arange(2, int((2 * len(lattice)) ** 0.5) + 2)))
    return np.array(
        [
            np.searchsorted(
                np.maximum.accumulate(row) if slack > 0 else np.minimum.accumulate(row[::-1])[::-1],
                _LEVELS,
            )
            for row in rows
            if len(row)
        ]
    )


def _binomial(count: int, wins: np.ndarray) -> np.ndarray:
    """Return the chance of each number of wins in `count` pulls at each mean, `[wins, means]`."""
    stop_if_abandoned()
    ways = -special.betaln(wins + 1, count - wins + 1) - np.log(count + 1)
    logs = np.log(np.clip([_MEANS, 1 - _MEANS], 1e-300, 1))
    return np.exp(np.maximum(ways[:, None] + np.column_stack([wins, count - wins]) @ logs, -400))


def _falls(needed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the chance that the index ever falls below each level, as `[levels, means]`.

    Also return the expected number of counts from the first such fall onwards.
    """
    # For each number of wins, the share of the paths to it whose index never fell below the level.
    shares, floor = np.ones((1, len(_LEVELS))), np.zeros(len(_LEVELS), int)
    lost, since = np.zeros((2, len(_LEVELS), len(_MEANS)))
    for count, row in enumerate(needed, 1):
        by_a_win = np.arange(1, count + 1)[:, None] / count
        before, shares = shares, np.zeros((count + 1, len(_LEVELS)))
        shares[:-1] = before * by_a_win[::-1]
        shares[1:] += before * by_a_win
        while (levels := np.flatnonzero(floor < row)).size:
            wins = floor[levels]
            lost[levels] += shares[wins, levels, None] * _binomial(count, wins)
            shares[wins, levels] = 0
            floor[levels] += 1
        since += lost
    return lost, since


def _times_above(needed: np.ndarray) -> np.ndarray:
    """Return the expected number of counts with the index at or above each level.

    The shape is `[levels, means]`.
    """
    total = np.zeros((len(_LEVELS), len(_MEANS)))
    for count, row in enumerate(needed, 1):
        tails = np.cumsum(_binomial(count, np.arange(count, -1, -1)), axis=0)
        total[row <= count] += tails[count - row[row <= count]]
    return total
