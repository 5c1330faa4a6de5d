"""A bonus policy's formulas as NumPy tables, for the certificates that read them."""

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.errors import NotApplicable
from gregret_jax._support.intervals import Enclosure
from gregret_jax.bounds.certified.gaussian_walk import whole_counts
from gregret_jax.policies import BonusPolicy
from gregret_jax.policies.declarations import EVERY_POINT, index_function, setting_of
from gregret_jax.policies.scores import ignores_t
from gregret_jax.problem import Problem


def finite_index(policy: BonusPolicy, problem: Problem) -> Callable[..., np.ndarray]:
    index = index_function(policy, problem)

    def table(*arguments: np.ndarray | float) -> np.ndarray:
        if not np.isfinite(values := index(*arguments)).all():
            raise NotApplicable(f"{type(policy).__name__}'s index is not finite at every count")
        return values

    return table


def bonus_ranges(policy: BonusPolicy, problem: Problem, counts: np.ndarray) -> np.ndarray:
    """Return the least bonus up to each count and the greatest from it on, over all rounds.

    Each round's bonus at a typical count is subtracted first, which changes no choice of arm.
    """
    arms, horizon = problem.arms, problem.horizon
    index, is_steady = finite_index(policy, problem), ignores_t(policy, setting_of(policy, problem))
    unchecked = index_function(policy, problem)
    reads_every_point = horizon ** (1 if is_steady else 2) <= EVERY_POINT
    # Each cell runs from its edge to just below the next.
    edges = [
        np.arange(first, stop + 1.0)
        if reads_every_point
        else whole_counts(stop - first + 1, ratio) + first - 1
        for first, stop, ratio in (
            (1, horizon - arms + 1, 1.004),
            (arms, arms + 1 if is_steady else horizon, 1.02),
        )
    ]
    if not reads_every_point:
        edges[1] = np.union1d(edges[1], edges[1][-1] + arms - edges[1])
    (fewest, most), (first, last) = ((x[:-1], x[1:] - 1) for x in edges)

    def bonus(count: jax.Array, t: jax.Array) -> jax.Array:
        return policy.arm_index(jnp.zeros(()), count, t, setting_of(policy, problem))

    enclosure = (
        None if reads_every_point else Enclosure(bonus, 2, f"{type(policy).__name__}'s bonus")
    )
    low, high = np.full((2, len(most)), [[np.inf], [-np.inf]])
    at_once = max(2**20 // len(most), 1)
    for row in range(0, len(first), at_once):
        start, stop = first[row : row + at_once, None], last[row : row + at_once, None]
        top = horizon if is_steady else stop - arms + 1
        cell = np.minimum(fewest, top), np.minimum(most, top)
        ends = enclosure(cell, (start, stop)) if enclosure else [index(0.0, cell[0], start)] * 2
        typical = unchecked(0.0, horizon // arms, start)
        # The formula may fail at a count that no arm can have yet.
        typical = np.where(np.isfinite(typical), typical, index(0.0, start - arms + 1, start))
        low = np.minimum(low, np.where(fewest <= top, ends[0] - typical, np.inf).min(axis=0))
        high = np.maximum(high, np.where(fewest <= top, ends[1] - typical, -np.inf).max(axis=0))
    if not np.isfinite([low, high]).all():
        raise NotApplicable(f"{type(policy).__name__}'s bonus could not be shown to be finite")
    cells = np.searchsorted(fewest, counts, "right") - 1
    return np.array(
        [np.minimum.accumulate(low)[cells], np.maximum.accumulate(high[::-1])[::-1][cells]]
    )


def blocks_of(problem: Problem, even: int) -> list[tuple[int, int]]:
    """Split the rounds from K to T into blocks, and return each block's start and stop.

    The ends are the multiples of T / `even`, and T / 2, T / 4 and so on.
    """
    arms, horizon = problem.arms, problem.horizon
    ends = {horizon * k // even for k in range(even + 1)} | {horizon >> k for k in range(50)}
    return list(itertools.pairwise([arms, *sorted(end for end in ends if end > arms)]))
