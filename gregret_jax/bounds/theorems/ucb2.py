"""Upper bounds for UCB2 and single-pull UCB2.

After the supplement to Degenne and Perchet, "Anytime optimal algorithms in stochastic multi-armed
bandits", rescaled from sigma = 1/2. Each is a sum of bounds on pulls, so it holds for any g >= 0.
"""

from collections.abc import Callable

import numpy as np

from gregret_jax._support.arrays import ArrayLike, Values
from gregret_jax.bounds.conditions import Condition, needs, only_where
from gregret_jax.bounds.theorems import common
from gregret_jax.bounds.theorems.general import from_pull_bound
from gregret_jax.objectives.transforms import G, Identity
from gregret_jax.rewards import Bandit

# The paper's Lemma 2 needs 1 - alpha/2 - sqrt((1 + alpha) / (1 + 80 alpha)) >= alpha/8.
_LARGEST_ALPHA = 1.3656
# The constants grow like 1 / alpha^4, and must not overflow.
_SMALLEST_ALPHA = 1e-12


def _checked_alpha(alpha: ArrayLike, rule: str, holds: Callable) -> tuple[np.ndarray, Condition]:
    """Return alpha, with a harmless value where `holds` fails, and that condition."""
    alpha = common.parameter("alpha", alpha)
    covered = (alpha >= _SMALLEST_ALPHA) & holds(alpha)
    return np.where(covered, alpha, 0.5), needs(covered, f"needs {rule}, got {{:g}}", alpha)


def proved_alpha(alpha: ArrayLike) -> tuple[np.ndarray, Condition]:
    return _checked_alpha(alpha, "1e-12 <= alpha <= 1.3656", lambda x: x <= _LARGEST_ALPHA)


def _shape(gap: Values, horizon: Values, sigma: Values, factor: Values, constant: Values) -> Values:
    """Return the form that all these bounds on an arm's pulls share, with its two constants."""
    resolution = (2 * sigma / gap) ** 2
    return resolution * (factor * common.log_bar(2 * np.e * horizon / resolution) / 2 + constant)


def _constant(alpha: Values) -> Values:
    growth = np.log1p(alpha)
    return (32 + 8 * (1 + alpha) ** 0.75 / (growth * np.expm1(growth / 2))) / alpha**2


def _single_pulls(gap: Values, horizon: Values, sigma: Values, alpha: Values) -> Values:
    return 1 + _shape(gap, horizon, sigma, 1 + 80 * alpha, _constant(alpha))


def _epoch_pulls(gap: Values, horizon: Values, sigma: Values, alpha: Values) -> Values:
    return 1 + (1 + alpha) * _shape(gap, horizon, sigma, 1 + 80 * alpha, _constant(alpha))


def _printed_single_pulls(gap: Values, horizon: Values, sigma: Values, alpha: Values) -> Values:
    constant = 1 + (32 + 2 * (1 + alpha) ** 1.5 / np.log1p((alpha - 1) / 2)) / alpha**2
    return _shape(gap, horizon, sigma, 1 + 80 * alpha, constant)


def _printed_epoch_pulls(gap: Values, horizon: Values, sigma: Values, alpha: Values) -> Values:
    base = 1 + alpha
    tail = (base / alpha) ** base * (1 + 11 * base / (5 * alpha**2 * np.log1p(alpha)))
    return _shape(gap, horizon, sigma, base * (1 + 4 * alpha), 1 + base * np.e / alpha**2 + tail)


def dp_lemma_1(
    bandit: Bandit,
    g: G = Identity(),
    *,
    horizon: ArrayLike,
    alpha: ArrayLike = 0.1,
    sigma: ArrayLike | None = None,
    printed: bool = False,
) -> Values:
    """Return an upper bound on UCB2's g-regret on one instance.

    It is `dp_theorem_1` with all but each arm's first pull multiplied by 1 + alpha.
    The printed form has the factor (1 + alpha) (1 + 4 alpha) and the constant of Auer, Cesa-Bianchi
    and Fischer, for alpha < 1. `sigma` is the policy's.
    """
    if printed:
        alpha, covered = _checked_alpha(alpha, "0 < alpha < 1", lambda x: x < 1)
    else:
        alpha, covered = proved_alpha(alpha)
    pulls = _printed_epoch_pulls if printed else _epoch_pulls
    return common.bound_on_instance(bandit, g, pulls, covered, horizon, sigma, alpha=alpha)


def dp_theorem_1(
    bandit: Bandit,
    g: G = Identity(),
    *,
    horizon: ArrayLike,
    alpha: ArrayLike = 0.1,
    sigma: ArrayLike | None = None,
    printed: bool = False,
) -> Values:
    """Bound single-pull UCB2's g-regret on one instance, by the sum of g(gap) n(gap).

    n(x) = 1 + (2 sigma / x)^2 ((1 + 80 alpha) max(1, log(e T x^2 / (2 sigma^2))) / 2 + C(alpha)).
    The printed constant is negative just below alpha = 1. `sigma` is the policy's.
    """
    if printed:
        alpha, covered = _checked_alpha(alpha, "alpha above 0 and other than 1", lambda x: x != 1)
    else:
        alpha, covered = proved_alpha(alpha)
    pulls = _printed_single_pulls if printed else _single_pulls
    return common.bound_on_instance(bandit, g, pulls, covered, horizon, sigma, alpha=alpha)


def ucb2_general(
    g: G, *, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike = 1.0, alpha: ArrayLike = 0.1
) -> Values:
    """Return an upper bound on UCB2's worst case for any g >= 0, from the pulls of `dp_lemma_1`."""
    (alpha, covered), size = proved_alpha(alpha), common.sizes(arms, horizon, sigma)
    return only_where(from_pull_bound(g, size, _epoch_pulls, alpha), covered)


def single_pull_ucb2_general(
    g: G, *, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike = 1.0, alpha: ArrayLike = 0.1
) -> Values:
    """Bound single-pull UCB2's worst case for any g >= 0, from the pulls of `dp_theorem_1`."""
    (alpha, covered), size = proved_alpha(alpha), common.sizes(arms, horizon, sigma)
    return only_where(from_pull_bound(g, size, _single_pulls, alpha), covered)
