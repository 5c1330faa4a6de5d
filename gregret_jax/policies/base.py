"""The interface that every policy implements."""

import abc
import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import Real, elementwise, is_traced
from gregret_jax._support.declarations import (
    DECLARATIONS,
    is_library_code,
    is_users_claim,
    rewritten_since,
)
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax.policies.fields import leaves_of, modules_of, normalised
from gregret_jax.rewards import Family, RewardFamily
from gregret_jax.rewards.family import FAMILIES, Rewards

_TRAITS = {
    "unit": "any rewards in [0, 1]",
    "assumed_divergence": "any rewards in [0, 1], or a family that writes assumed_divergence",
    "posterior_draws": "any rewards in [0, 1], or a family that writes posterior_draws",
}


class Setting(eqx.Module):
    """What a policy is told before round 1.

    `arms` and `rewards` (the family's name) are Python values. `horizon` and `sigma` (the noise to
    assume) reach a policy as traced floats, so use `jax.numpy` on them. If the policy declares
    `static_horizon`, the horizon is a Python int. `late_feedback` is true inside `Batched` and
    `Delayed`, where the policy may be told of pulls that it would no longer choose.

    To make one for a family of your own, pass that family as `rewards`.
    """

    arms: int = eqx.field(static=True)
    horizon: Real
    sigma: Real = 1.0
    rewards: Any = eqx.field(static=True, default="gaussian")
    late_feedback: bool = eqx.field(static=True, default=False)
    _family: Any = eqx.field(static=True, default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.rewards, str):
            self._family = Family.of(self.rewards)
            self.rewards = self._family.name
        # Normalise a built-in family's name, since policies compare it as text.
        plain = self.rewards.strip().lower().replace("normal", "gaussian")
        self.rewards = plain if plain in FAMILIES else self.rewards
        # An unknown name gets the base class's default, which is rewards in [0, 1].
        self._family = self._family or Family(FAMILIES.get(self.rewards, RewardFamily))

    def __check_init__(self) -> None:
        checks.arm_count(self.arms)
        checks.noise_scale(self.sigma)
        if not is_traced(self.horizon) and not np.ndim(self.horizon):
            checks.whole_number("horizon", self.horizon, 1, checks.MAX_HORIZON)

    def divergence(self, mean: Real, other: Real) -> jax.Array:
        """Return the family's `assumed_divergence` from `mean` to `other`, which broadcast."""
        return self._assumed("assumed_divergence", mean, other)

    def _assumed(self, method: str, *arguments: Real) -> jax.Array:
        """Return the family's `assumed_divergence` or `assumed_upper` of each entry."""

        def one(sigma: jax.Array, *numbers: jax.Array) -> jax.Array:
            return getattr(self._family.lender("assumed_divergence", sigma), method)(*numbers)

        return elementwise(one, *(jnp.asarray(x, float) for x in (self.sigma, *arguments)))

    def _told_to(self, policy: "Policy", sigma: Real, late: bool) -> "Setting":
        """Return the setting for `policy`, with this sigma and with late feedback if `late`.

        The horizon is an int if the policy declares `static_horizon`, and otherwise an array.
        """
        if not policy.static_horizon:
            return Setting(
                self.arms, jnp.asarray(self.horizon, float), sigma, self.rewards, late, self._family
            )
        if is_traced(self.horizon):
            raise BadType(
                f"{type(policy).__name__} declares static_horizon, but its horizon is traced; pass "
                "a Python int, and declare static_horizon on any policy that wraps it"
            )
        return _StaticSetting(self.arms, int(self.horizon), sigma, self.rewards, late, self._family)


class _StaticSetting(Setting):
    horizon: int = eqx.field(static=True)


def setting_for(policy: "Policy", arms: int, horizon: Any, sigma: Real, family: Family) -> Setting:
    """Return the setting that `policy` is given for this problem."""
    return Setting(arms, horizon, sigma, family)._told_to(policy, sigma, late=False)


class Policy(eqx.Module):
    """The base class of policies: `init`, `select` and `update` play one run, and are pure.

    Numeric fields are scalar hyperparameters.

    An array in a field is a batch of policies, which `simulate` maps over, unless the field is
    declared with `weights`.

    A policy may also write either of these methods.

    - `recommend(state)` gives its choice for `SimpleRegret`: an arm, or a score for each arm.
    - `chance_of(state, arm)` gives the chance that `select` draws that arm. `Batched` and `Delayed`
      then pass it to `update` as `chance=`, for a policy that weights rewards by it.
    """

    #: Whether `update` is given every arm's reward, `[arms]`, in place of the pulled arm's.
    full_information: ClassVar[bool] = False
    #: Whether adding a constant to all rewards leaves the play unchanged. Gaussian rewards are then
    #: centred on the best mean, which keeps float32 accurate, and the search fixes the best mean.
    shift_invariant: ClassVar[bool] = False
    #: Whether the policy treats all arms alike, so that the search need not try other orders.
    symmetric: ClassVar[bool] = False
    #: The families that the policy can play: names, "unit" for any with rewards in [0, 1], or
    #: "assumed_divergence" for any that has that method. None means all.
    supported_rewards: ClassVar[tuple[str, ...] | None] = None
    #: Whether `setting.horizon` is a Python int, which can size an array. Each horizon then
    #: compiles anew.
    static_horizon: ClassVar[bool] = False

    recommend: ClassVar[Any] = None
    chance_of: ClassVar[Any] = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for name in DECLARATIONS:
            if getattr(cls, name, False) and rewritten_since(cls, name):
                setattr(cls, name, False)

    def __check_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, normalised(field, getattr(self, field.name)))

    @abc.abstractmethod
    def init(self, setting: Setting, key: jax.Array) -> Any:
        """Return the state before round 1: a pytree of arrays with fixed shapes and dtypes."""

    @abc.abstractmethod
    def select(self, state: Any, key: jax.Array) -> jax.Array:
        """Return the arm to pull, as an integer scalar. `key` is fresh each round."""

    @abc.abstractmethod
    def update(self, state: Any, arm: jax.Array, reward: jax.Array) -> Any:
        """Return the state after `arm` paid `reward`."""

    def check_size(self, arms: int, horizon: int) -> None:
        """Optional: raise a `ValueError` if the policy cannot play so many arms or rounds."""


def observed_shape(policy: Policy, arms: int) -> tuple[int, ...]:
    """Return the shape of what the policy sees in a round: one reward, or one for each arm."""
    return (arms,) if policy.full_information else ()


def _kinds_in(policy: Policy) -> Iterator[type]:
    """Yield the policy's class, and the classes of any policies that it wraps."""
    return (type(part) for part in modules_of(policy) if isinstance(part, Policy))


def is_library_policy(policy: Policy) -> bool:
    return all(map(is_library_code, _kinds_in(policy)))


def user_declares(policy: Policy, *names: str) -> bool:
    """Return whether a user's class in this policy claims any of these properties."""
    return any(is_users_claim(kind, *names) for kind in _kinds_in(policy))


def supports(policy: Policy | type[Policy], rewards: Rewards) -> bool:
    supported = policy.supported_rewards
    return supported is None or not Family.of(rewards).traits.isdisjoint(supported)


def check_support(policy: Policy, family: Family) -> None:
    if not supports(policy, family):
        names = (_TRAITS.get(x, f"{x.title()} rewards") for x in policy.supported_rewards or ())
        raise BadValue(
            f"{type(policy).__name__} does not support {family.kind.__name__} rewards; "
            f"use {' or '.join(names)}"
        )


def batch_shape(policy: Policy) -> tuple[int, ...]:
    """Return the shape that the hyperparameters broadcast to, or raise if this is no policy."""
    if isinstance(policy, type) and issubclass(policy, Policy):
        raise BadType(f"policy must be an instance, got the class; write {policy.__name__}()")
    if not isinstance(policy, Policy):
        raise BadType(f"policy must be a Policy such as MOSS(), got {policy!r}")
    try:
        return checks.broadcast_batches(**{x.name: x.batch_shape for x in leaves_of(policy)})
    except BadValue as error:
        raise BadValue(f"{error}{weights_hint(policy)}") from None


def require_single(policy: Policy, function: str) -> None:
    if shape := batch_shape(policy):
        raise BadValue(
            f"{function} takes one policy, got a batch of shape {shape}; loop on it"
            + weights_hint(policy)
        )


def weights_hint(policy: Policy) -> str:
    """Return a hint to add to an error, if an array may have been mistaken for a batch."""
    arrays = [f"{x.name} {x.batch_shape}" for x in leaves_of(policy) if x.batch_shape]
    cure = "if it belongs to one policy, declare its field with gr.weights()"
    return f"; the array {', '.join(arrays[:4])} is read as a batch, so {cure}" if arrays else ""
