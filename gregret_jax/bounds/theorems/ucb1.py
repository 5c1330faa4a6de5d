"""Upper bounds for UCB1, after Mussi and Metelli, "Generalizing the Regret". They need a > 2."""

import numpy as np

from gregret_jax._support.arrays import ArrayLike, Values
from gregret_jax.bounds.conditions import Condition, needs, only_where
from gregret_jax.bounds.theorems import common
from gregret_jax.bounds.theorems.general import from_pull_bound
from gregret_jax.objectives.transforms import G
from gregret_jax.rewards import Bandit


def _pulls(gap: Values, horizon: Values, sigma: Values, a: Values) -> Values:
    ratio = (a + 2) / (a - 2)
    constant = 2 * ratio + 2 * ratio**2 / np.log1p((a - 2) / 4)
    return 4 * a * (sigma / gap) ** 2 * np.log(horizon) + constant


def _checked(a: ArrayLike) -> tuple[np.ndarray, Condition]:
    """Return `a`, with a harmless value where it is not above 2, and the condition that it is."""
    a = common.parameter("a", a)
    return np.where(a > 2, a, 4.0), needs(a > 2, "needs a > 2, got {:g}", a)


def mm_lemma_1(
    bandit: Bandit, *, horizon: ArrayLike, a: ArrayLike = 4.0, sigma: ArrayLike | None = None
) -> Values:
    """Return an upper bound on UCB1's expected pulls of each arm, as `[*batch, arms]`.

    It is 4 a sigma^2 log T / gap^2 + C(a), or T for a best arm.
    C(a) = 2 r + 2 r^2 / log((a + 2) / 4), with r = (a + 2) / (a - 2). `sigma` is the policy's.
    """
    gaps, horizon = common.instance_gaps(bandit), common.horizons(horizon)
    (a, explores), (sigma, sigma_suffices) = (
        _checked(a),
        common.assumed_sigma(sigma, common.subgaussian_constant(bandit)),
    )
    pulls = common.pulls_by_arm(gaps, _pulls, horizon=horizon, sigma=sigma, a=a)
    by_arm = (each._replace(holds=each.holds[..., None]) for each in (explores, sigma_suffices))
    return only_where(np.where(gaps > 0, pulls, horizon[..., None]), *by_arm)


def mm_theorem_3(
    bandit: Bandit,
    g: G,
    *,
    horizon: ArrayLike,
    a: ArrayLike = 4.0,
    sigma: ArrayLike | None = None,
) -> Values:
    """Bound UCB1's g-regret on one instance, by the sum of g(gap) times `mm_lemma_1`."""
    a, explores = _checked(a)
    return common.bound_on_instance(bandit, g, _pulls, explores, horizon, sigma, a=a)


def ucb1_general(
    g: G, *, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike = 1.0, a: ArrayLike = 4.0
) -> Values:
    """Return an upper bound on UCB1's worst case for any g >= 0, from the pulls of `mm_lemma_1`."""
    a, explores = _checked(a)
    return only_where(from_pull_bound(g, common.sizes(arms, horizon, sigma), _pulls, a), explores)
