"""Upper bounds for follow-the-leader with full information.

After the supplement to Degenne and Perchet, "Anytime optimal algorithms in stochastic multi-armed
bandits", rescaled from sigma = 1/2. The arms of this package's bandits are independent.
"""

import numpy as np
from scipy import special

from gregret_jax._support.arrays import ArrayLike, Values
from gregret_jax.bounds.conditions import Condition, needs, only_where
from gregret_jax.bounds.theorems import common
from gregret_jax.bounds.theorems.general import Cells, over_cells
from gregret_jax.objectives.transforms import G, Identity
from gregret_jax.rewards import Bandit


def has_equal_gaps(gaps: np.ndarray) -> Condition:
    smallest, largest = common.smallest_gap(gaps), gaps.max(axis=-1)
    return needs(largest <= smallest, "needs equal gaps, got {:.7g} and {:.7g}", smallest, largest)


def _union_factor(arms: Values, independent: bool) -> Values:
    """Return c in the bound c sigma^2 / gap^2 on the mistakes after round 1."""
    return (4 if independent else 8) * (1 + np.log(arms - 1))


def dp_theorem_2(
    bandit: Bandit,
    g: G = Identity(),
    *,
    independent: bool = False,
    sharper: bool = False,
    printed: bool = False,
) -> Values:
    """Return an upper bound on FTL's g-regret at any T, when all worse arms have the gap D.

    It is g(D) (1 + 8 sigma^2 (1 + log(K-1)) / D^2).
    For `independent` arms the 8 is 4. The printed form has 2 + log(K-1) and leaves out round 1.
    `sharper` gives the proof's form, with 2 sigma^2 (1 + S^(1/3))^3 / D^2, where S is the harmonic
    number of K - 1 if independent or printed, and otherwise 1 + log(K-1).
    """
    gaps, values = common.instance_losses(bandit, g)
    arms = bandit.arms
    if sharper:
        harmonic = special.digamma(arms) + np.euler_gamma
        total = harmonic if independent or printed else 1 + np.log(arms - 1)
        factor = 2 * (1 + np.cbrt(total)) ** 3
    else:
        factor = 8 * (2 + np.log(arms - 1)) if printed else _union_factor(arms, independent)
    first_round = 0 if printed else 1
    mistakes = (
        first_round
        + factor * (common.subgaussian_constant(bandit) / common.smallest_gap(gaps)) ** 2
    )
    return only_where(values.max(axis=-1) * mistakes, has_equal_gaps(gaps))


def dp_theorem_3(
    *,
    arms: ArrayLike,
    horizon: ArrayLike,
    sigma: ArrayLike = 1.0,
    largest_gap: ArrayLike = 1.0,
    independent: bool = False,
    printed: bool = False,
) -> Values:
    """Return an upper bound on FTL's worst regret over instances with equal gaps.

    It is `largest_gap` + sigma sqrt(8 (T-1) (1 + log(K-1))).
    For `independent` arms the 8 is 4. The printed form is sigma sqrt(8 T (2 + log(K-1))).
    """
    arms, horizon, sigma = common.sizes(arms, horizon, sigma)
    largest = common.parameter("largest_gap", largest_gap)
    if printed:
        return only_where(sigma * np.sqrt(8 * horizon * (2 + np.log(arms - 1))))
    return only_where(largest + sigma * np.sqrt((horizon - 1) * _union_factor(arms, independent)))


def each_against_the_best(bandit: Bandit, g: G) -> Values:
    """Return FTL's bound for any gaps, by applying Theorem 2 with K = 2 to each worse arm.

    That is valid because an arm can lead only while it is ahead of the best arm.
    """
    common.instance_gaps(bandit)
    return only_where(
        common.charge_pulls(
            bandit,
            g,
            lambda gap, sigma: 1 + 4 * (sigma / gap) ** 2,
            sigma=common.subgaussian_constant(bandit),
        )
    )


def ftl_general(g: G, *, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike = 1.0) -> Values:
    """Return an upper bound on FTL's worst case for any g >= 0 and any gaps, on independent arms.

    It is the integral of min(T, 1 + 4 sigma^2 (1 + log(K-1)) / x^2) against g's monotone envelope.
    """

    def layers(cells: Cells, size: common.Sizes) -> float:
        later = _union_factor(size.arms, independent=True) * (size.sigma / cells.left[1:]) ** 2
        rounds = np.minimum(1 + np.append(np.inf, later), size.horizon)
        return rounds @ np.diff(cells.envelope, prepend=0)

    return only_where(over_cells(g, common.sizes(arms, horizon, sigma), layers))
