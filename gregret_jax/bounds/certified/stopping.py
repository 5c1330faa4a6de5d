"""A lower bound on the cost of deciding when to give up on an arm that may be the best.

The arm is sampled under the lower of two means, at a cost of 1 a pull. Giving up after n pulls
costs `stake` (T - n) times the likelihood ratio of the higher mean. The least cost is concave in
that ratio, so interpolating it on a grid errs downwards.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

_STEPS, _SPACING, _MARGIN = 160, 0.12, 7.0

#: Maps a number of pulls and points x to the CDF at x of the pulls' log-likelihood ratio, under the
#: lower mean and under the higher.
Law = Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]


def gaussian_law(separation: float) -> tuple[Law, float]:
    """Return the `Law` for Gaussian means `separation` sigmas apart, and one pull's divergence."""

    def law(pulls: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spread = separation * math.sqrt(pulls)
        return special.ndtr(x / spread + spread / 2), special.ndtr(x / spread - spread / 2)

    return law, separation**2 / 2


def bernoulli_law(separation: float) -> tuple[Law, float]:
    """Return the `Law` for Bernoulli means (1 ± separation) / 2, and one pull's divergence."""
    # Imported here, since it takes half a second.
    from scipy import stats

    step = 2 * math.atanh(separation)

    def law(pulls: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        wins = np.floor((x / step + pulls) / 2)
        low, high = (stats.binom.cdf(wins, pulls, (1 + s) / 2) for s in (-separation, separation))
        return low, high

    return law, separation * step


def least_costs(law: Law, divergence: float, horizon: int, stakes: np.ndarray) -> np.ndarray:
    """Return a lower bound on the least expected cost, for each stake.

    Rounds are grouped into blocks whose rewards are revealed early, and rounds after the last
    block cost nothing. Both changes can only lower the cost.
    """
    depth = math.log(max(stakes.max() * horizon, 1)) + _MARGIN
    rounds = min(horizon, math.ceil(3 * depth / divergence))
    block = -(-rounds // _STEPS)
    below, above = math.ceil(depth / _SPACING), math.ceil(_MARGIN / _SPACING)
    ratios = np.exp(_SPACING * np.arange(-below, above + 1))
    moves = _moves(law, block, len(ratios))
    costs = np.zeros((len(ratios), len(stakes)))
    for done in range(rounds // block * block, 0, -block):
        # To keep a lower bound, stopping within a block costs only one of its pulls, and saves what
        # stopping at its end would.
        giving_up = np.outer(ratios, stakes) * (horizon - done)
        costs = moves @ np.minimum(1 + giving_up, block + costs)
    return np.minimum(costs[below], stakes * horizon)


def _moves(law: Law, pulls: int, size: int) -> np.ndarray:
    """Return the matrix that takes a function of the likelihood ratio to its mean after `pulls`.

    The function is linear between the grid's ratios, falls to 0 below the grid, and is constant
    above it.
    """
    logs = _SPACING * np.arange(-size, size + 1)
    (low, high), ratios = law(pulls, logs), np.exp(logs)
    # Split each cell's probability between its two ends.
    mass = np.diff(low)
    upper = ((np.diff(high) - ratios[:-1] * mass) / np.diff(ratios)).clip(0, mass.clip(0))
    offsets = np.arange(size) - np.arange(size)[:, None] + size
    moves = (mass - upper)[offsets] + upper[offsets - 1]
    first, last = offsets[:, 0], offsets[:, -1]
    moves[:, 0] = (mass - upper)[first] + np.minimum(high[first] / ratios[first], low[first])
    moves[:, -1] = upper[last - 1] + 1 - low[last]
    return moves
