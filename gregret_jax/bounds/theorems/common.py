"""Argument handling that the theorems share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import ArrayLike, Real, Values, as_real, is_traced
from gregret_jax._support.errors import BadType, NotApplicable
from gregret_jax.bounds.conditions import Condition, needs, only_where
from gregret_jax.objectives.survey import require_zero_at_zero
from gregret_jax.objectives.transforms import G, losses
from gregret_jax.rewards.base import Bandit, check_bandit, is_subgaussian, largest_sigma
from gregret_jax.rewards.laws import law_fault

# Below this, sigma^2 / gap^2 could overflow.
_SMALLEST_GAP = 1e-100


class Sizes(NamedTuple):
    """K, T and sigma, as floats or as float64 arrays of one shape."""

    arms: np.ndarray
    horizon: np.ndarray
    sigma: np.ndarray

    @property
    def scale(self) -> np.ndarray:
        """The smallest gap that a policy can detect, sigma sqrt(K / T), capped at 1."""
        return np.minimum(self.sigma * np.sqrt(self.arms / self.horizon), 1.0)


def concrete(name: str, value: ArrayLike) -> np.ndarray:
    if is_traced(value):
        raise BadType(f"{name} is traced; call the bounds outside jit, vmap and grad")
    return np.asarray(as_real(name, value))


def parameter(name: str, value: ArrayLike) -> np.ndarray:
    return concrete(name, checks.non_negative(name, value))


def noise_level(sigma: ArrayLike) -> np.ndarray:
    return concrete("sigma", checks.noise_scale(sigma))


def horizons(horizon: ArrayLike) -> np.ndarray:
    """Check a horizon. A single one must be whole, but an array for a plot need not be."""
    if np.ndim(horizon) == 0:
        return np.array(checks.whole_number("horizon", horizon, 1, checks.MAX_HORIZON), float)
    array = concrete("horizon", horizon)
    checks.require(
        "horizon", array, lambda x: (x >= 1) & (x <= checks.MAX_HORIZON), "between 1 and 1e15"
    )
    return array


def sizes(arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike) -> Sizes:
    arms, horizon, sigma = concrete("arms", arms), horizons(horizon), noise_level(sigma)
    checks.require("arms", arms, lambda x: (x >= 2) & (x == np.floor(x)), "a whole number from 2")
    checks.broadcast_batches(arms=arms.shape, horizon=horizon.shape, sigma=sigma.shape)
    return Sizes(*np.broadcast_arrays(arms, horizon, sigma))


def assumed_sigma(of_policy: ArrayLike | None, of_noise: ArrayLike) -> tuple[np.ndarray, Condition]:
    """Return the policy's sigma, or else the noise's, and the condition that it is large enough.

    An upper bound may use the policy's sigma, since noise is also subgaussian with any constant
    above its own.
    """
    noise = concrete("sigma", of_noise)
    assumed = noise if of_policy is None else noise_level(of_policy)
    checks.broadcast_batches(policy=assumed.shape, noise=noise.shape)
    message = "the policy's sigma, {:g}, is below the noise's, {:g}"
    return assumed, needs(assumed >= noise, message, assumed, noise)


def needs_subgaussian(bandit: Bandit) -> Condition:
    """Return the condition that the bandit's rewards are subgaussian with the constant sigma."""
    name = type(bandit).__name__
    if is_subgaussian(type(bandit)):
        return needs_its_law(bandit)
    if bandit.subgaussian is None:
        cure = "if sigma is their constant, declare subgaussian = True"
        return needs(False, f"{name} rewards are not known to be subgaussian; {cure}")
    return needs(False, f"{name} rewards are not subgaussian")


def needs_its_law(bandit: Bandit) -> Condition:
    """Return the condition that a user's family passes the test of its declared reward law."""
    fault = law_fault(bandit)
    return needs(fault is None, fault or "")


def subgaussian_constant(bandit: Bandit) -> Real:
    if failure := needs_subgaussian(bandit).failure:
        raise NotApplicable(failure)
    return largest_sigma(bandit)


def log_bar(x: Values) -> np.ndarray:
    """Return max(1, log x)."""
    return np.log(np.maximum(x, np.e))


def instance_gaps(bandit: Bandit) -> np.ndarray:
    check_bandit(bandit)
    gaps = concrete("bandit", bandit.gaps)
    if (tiny := (gaps > 0) & (gaps < _SMALLEST_GAP)).any():
        raise NotApplicable(f"needs gaps of 0 or at least 1e-100, got {gaps[tiny][0]:g}")
    return np.broadcast_to(gaps, (*bandit.batch_shape, bandit.arms))


def smallest_gap(gaps: np.ndarray) -> np.ndarray:
    """Return the least positive gap, or 1 where every arm is best."""
    return np.where(gaps.any(axis=-1), np.where(gaps > 0, gaps, np.inf).min(axis=-1), 1.0)


def instance_losses(bandit: Bandit, g: G) -> tuple[np.ndarray, np.ndarray]:
    """Return a bandit's gaps and g at each of them, broadcast to one shape."""
    check_bandit(bandit)
    require_zero_at_zero(g)
    gaps = instance_gaps(bandit)
    gaps, values = np.broadcast_arrays(gaps, losses(g, gaps))
    require_non_negative(gaps, values)
    return gaps, values


def pulls_by_arm(
    gaps: np.ndarray, pulls: Callable[..., Values], **arguments: ArrayLike
) -> np.ndarray:
    """Return `pulls(gap, **arguments)` for each arm, as `[*batch, arms]`.

    The entry of a best arm is finite but meaningless.
    """
    shapes = {name: np.shape(value) for name, value in arguments.items()}
    checks.broadcast_batches(bandit=gaps.shape[:-1], **shapes)
    by_arm = {name: np.asarray(value)[..., None] for name, value in arguments.items()}
    return np.asarray(pulls(np.where(gaps > 0, gaps, 1.0), **by_arm))


def charge_pulls(
    bandit: Bandit, g: G, pulls: Callable[..., Values], **arguments: ArrayLike
) -> np.ndarray:
    """Return the sum over the arms of g(gap) times `pulls`, a bound on a worse arm's pulls."""
    gaps, values = instance_losses(bandit, g)
    return (values * pulls_by_arm(gaps, pulls, **arguments)).sum(axis=-1)


def bound_on_instance(
    bandit: Bandit,
    g: G,
    pulls: Callable[..., Values],
    covered: Condition,
    horizon: ArrayLike,
    sigma: ArrayLike | None,
    **parameters: ArrayLike,
) -> Values:
    """Return `charge_pulls` where `covered` holds and the policy's `sigma` is large enough."""
    instance_gaps(bandit)
    sigma, sigma_suffices = assumed_sigma(sigma, subgaussian_constant(bandit))
    bound = charge_pulls(bandit, g, pulls, horizon=horizons(horizon), sigma=sigma, **parameters)
    return only_where(bound, covered, sigma_suffices)


def require_non_negative(gaps: np.ndarray, values: np.ndarray) -> None:
    if (negative := values < 0).any():
        raise NotApplicable(f"needs g >= 0, but g({gaps[negative][0]:g}) = {values[negative][0]:g}")
