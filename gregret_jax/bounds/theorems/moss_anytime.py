"""Upper bounds for MOSS-anytime.

Theorem 4 in the supplement to Degenne and Perchet, "Anytime optimal algorithms in stochastic
multi-armed bandits", rescaled from sigma = 1/2.
"""

import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import ArrayLike, Values
from gregret_jax._support.errors import BadValue
from gregret_jax.bounds.conditions import Condition, needs, only_where
from gregret_jax.bounds.theorems import common
from gregret_jax.bounds.theorems.general import concave_majorant, from_regret_bound
from gregret_jax.bounds.theorems.ucb2 import proved_alpha
from gregret_jax.objectives.transforms import G
from gregret_jax.rewards import Bandit


def _constants(alpha: Values) -> tuple[Values, Values, Values]:
    """Return the constants C, C' and C'' of docs/proofs.md."""
    peeling = 8 * (1 + alpha) ** 1.5 / (alpha**2 * np.log1p(alpha))
    exploring = 40 * alpha + 0.5
    rest = 2 * peeling + 1 + 32 / alpha**2
    return peeling + exploring, rest, rest + (2 / np.sqrt(np.e) - 1) * exploring


def _minimax_constant(alpha: Values) -> Values:
    """Return the min of x + (C log(2 x^2) + C') / x. Any x >= e / sqrt(2) gives a valid bound."""
    leading, rest, _ = _constants(alpha)
    square = 10 * leading + rest
    # The stationary point is a fixed point of this contraction.
    for _ in range(40):
        square = leading * (np.log(2 * square) - 2) + rest
    return (square + leading * np.log(2 * square) + rest) / np.sqrt(square)


def _checked(alpha: ArrayLike, printed: bool) -> tuple[np.ndarray, Condition]:
    if not printed:
        return proved_alpha(alpha)
    alpha = common.parameter("alpha", alpha)
    return alpha, needs(alpha == 1.35, "is printed for alpha = 1.35 only, got {:g}", alpha)


def _on_gaps(
    gaps: np.ndarray, horizon: Values, sigma: Values, alpha: Values, printed: bool
) -> Values:
    checks.broadcast_batches(
        bandit=gaps.shape[:-1],
        horizon=np.shape(horizon),
        sigma=np.shape(sigma),
        alpha=np.shape(alpha),
    )
    arms, smallest = gaps.shape[-1], common.smallest_gap(gaps)
    y = horizon * smallest**2 / (2 * arms * sigma**2)
    if printed:
        factor, first_pulls = 75 * (np.log(y) + 1), 0
    else:
        leading, _, rest = _constants(alpha)
        factor, first_pulls = leading * common.log_bar(y) + rest, gaps.sum(axis=-1)
    bound = 4 * sigma**2 * arms / smallest * factor + gaps.max(axis=-1) + first_pulls
    return np.where(gaps.any(axis=-1), bound, 0.0)


def dp_theorem_4(
    bandit: Bandit,
    g: G | None = None,
    *,
    horizon: ArrayLike,
    alpha: ArrayLike = 1.35,
    sigma: ArrayLike | None = None,
    printed: bool = False,
) -> Values:
    """Return an upper bound on MOSS-anytime's regret on one instance.

    With y = T Dmin^2 / (2 K sigma^2), it is

    B = (4 sigma^2 K / Dmin) (C max(1, log y) + C'') + Dmax + the sum of the gaps.

    Given a g, the bound is T h(B / T), where h is the concave majorant of g on these gaps. The
    printed form has 75 (log y + 1) and leaves out the first pulls. `sigma` is the policy's.
    """
    gaps, horizon = common.instance_gaps(bandit), common.horizons(horizon)
    alpha, covered = _checked(alpha, printed)
    sigma, sigma_suffices = common.assumed_sigma(sigma, common.subgaussian_constant(bandit))
    bound = _on_gaps(gaps, horizon, sigma, alpha, printed)
    if g is not None:
        if printed:
            raise BadValue("the printed form is for the ordinary regret; leave out g or printed")
        bound = horizon * concave_majorant(*common.instance_losses(bandit, g), bound / horizon)
    return only_where(bound, covered, sigma_suffices)


def dp_theorem_4_minimax(
    *,
    arms: ArrayLike,
    horizon: ArrayLike,
    sigma: ArrayLike = 1.0,
    alpha: ArrayLike = 1.35,
    largest_gap: ArrayLike = 1.0,
    printed: bool = False,
) -> Values:
    """Return an upper bound on MOSS-anytime's worst ordinary regret.

    It is 2 sigma M sqrt(K T) + K `largest_gap`.
    M is 47.18 at alpha = 1.35. The printed form has 113, and adds the largest gap only once.
    """
    (alpha, covered), largest = (
        _checked(alpha, printed),
        common.parameter("largest_gap", largest_gap),
    )
    arms, horizon, sigma = common.sizes(arms, horizon, sigma)
    constant, first_pulls = (113, 1) if printed else (_minimax_constant(alpha), arms)
    bound = 2 * sigma * constant * np.sqrt(arms * horizon) + first_pulls * largest
    return only_where(bound, covered)


def moss_anytime_general(
    g: G, *, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike = 1.0, alpha: ArrayLike = 1.35
) -> Values:
    """Return an upper bound on MOSS-anytime's worst case for any g >= 0.

    It is T h(B / T), with B from `dp_theorem_4_minimax`.
    h is the least concave non-decreasing function above g on [0, 1].
    """
    alpha, covered = proved_alpha(alpha)
    regret = dp_theorem_4_minimax(arms=arms, horizon=horizon, sigma=sigma, alpha=alpha)
    return only_where(from_regret_bound(g, common.sizes(arms, horizon, sigma), regret), covered)
