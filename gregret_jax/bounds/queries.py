"""The tightest proved bounds on a problem, and `explain`, which lists every theorem's verdict."""

import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import ArrayLike, Values
from gregret_jax._support.declarations import as_built_in
from gregret_jax._support.errors import BadType, BadValue, NotApplicable
from gregret_jax.bounds import catalogue
from gregret_jax.bounds.conditions import only_where
from gregret_jax.bounds.record import Bound, Kind, Verdicts, tightest
from gregret_jax.bounds.theorems.common import Sizes, horizons, sizes
from gregret_jax.objectives.base import Loss, objective_of, require_free_at_zero
from gregret_jax.policies.base import Policy, batch_shape
from gregret_jax.rewards import Family, Rewards, family_and_sigma
from gregret_jax.rewards.base import Bandit, check_bandit


def minimax_lower(
    g: Loss,
    *,
    arms: ArrayLike,
    horizon: ArrayLike,
    sigma: ArrayLike | None = None,
    rewards: Rewards = "gaussian",
) -> Values:
    """Return the largest proved lower bound on the worst case of any bandit policy."""
    records = catalogue.minimax_lower_bounds(None, g, *_problem(g, arms, horizon, sigma, rewards))
    return _required(records, "minimax_lower")


def minimax_upper(
    policy: Policy,
    g: Loss,
    *,
    arms: ArrayLike,
    horizon: ArrayLike,
    sigma: ArrayLike | None = None,
    rewards: Rewards = "gaussian",
) -> Values:
    """Return the least proved upper bound on the policy's worst case over means in [0, 1]."""
    batch = batch_shape(policy)
    size, family = _problem(g, arms, horizon, sigma, rewards)
    records = catalogue.minimax_upper_bounds(policy, g, size, family.examples(size.sigma))
    return _required(records, "minimax_upper", batch)


def instance_upper(policy: Policy, bandit: Bandit, g: Loss, *, horizon: ArrayLike) -> Values:
    """Return the least proved upper bound on the policy's expected g-regret on this bandit."""
    batch = batch_shape(policy)
    return _required(explain(policy, g, bandit=bandit, horizon=horizon), "instance_upper", batch)


def explain(
    policy: Policy | None,
    g: Loss,
    *,
    horizon: ArrayLike,
    arms: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    rewards: Rewards | None = None,
    bandit: Bandit | None = None,
) -> list[Bound]:
    """Return each theorem's verdict, on the worst case given `arms`, or on one `bandit`.

    With no policy, only the results about every policy apply. The list prints as a table.
    """
    if policy is not None:
        batch_shape(policy)
    if bandit is not None and arms is None and sigma is None and rewards is None:
        check_bandit(bandit)
        require_free_at_zero(g)
        return Verdicts(catalogue.instance_bounds(policy, bandit, g, horizons(horizon)))
    if bandit is not None or arms is None:
        raise BadType("pass either bandit=, or arms= with an optional sigma= and rewards=")
    size, family = _problem(g, arms, horizon, sigma, rewards or "gaussian")
    lower = catalogue.minimax_lower_bounds(policy, g, size, family)
    upper = catalogue.minimax_upper_bounds(policy, g, size, family.examples(size.sigma))
    return Verdicts(lower + upper)


def upper_along(
    policy: Policy, bandit: Bandit, g: Loss, rounds: np.ndarray, horizon: int
) -> Values:
    """Return an upper bound on the regret after each of `rounds`, as `[*batch, rounds]`.

    A policy that is tuned to `horizon` does not obey its theorem for a shorter horizon, so its
    bound at `horizon` is used for every round.
    """
    shape = np.shape(instance_upper(policy, bandit, g, horizon=horizon))
    rounds = np.reshape(rounds, (-1,) + (1,) * len(shape))
    ends = np.maximum(rounds, 1) if as_built_in(type(policy)) in catalogue.ANYTIME else horizon
    by_theorem = instance_upper(policy, bandit, g, horizon=ends)
    above = objective_of(g).envelope(1, horizon, np.max(bandit.gaps))
    return np.moveaxis(
        np.minimum(
            by_theorem,
            catalogue.every_round_on(bandit, above, rounds),
        ),
        0,
        -1,
    )


def _required(records: list[Bound], kind: Kind, policies: tuple[int, ...] = ()) -> Values:
    """Return the tightest bound of this kind, broadcast to the batch of `policies`, or raise."""
    value = tightest(records, kind)
    if value is None:
        reason = next(record.reason for record in records if record.kind == kind)
        raise NotApplicable(f"no {kind.replace('_', ' ')} bound applies: {reason}")
    batch = checks.broadcast_batches(policy=policies, problem=np.shape(value))
    return only_where(np.broadcast_to(value, batch))


def _problem(
    g: Loss, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike | None, rewards: Rewards
) -> tuple[Sizes, Family]:
    family, sigma = family_and_sigma(rewards, sigma)
    if family.arms is not None and np.any(np.not_equal(arms, family.arms)):
        raise BadValue(f"arms is {arms!s}, but there are {family.arms} per_arm values; match them")
    require_free_at_zero(g)
    return sizes(arms, horizon, sigma), family
