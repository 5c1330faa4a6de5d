"""Priors over instances: functions from a key to a bandit."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks, lookup
from gregret_jax._support.arrays import Array, is_traced, namespace
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax.rewards.base import Bandit, allowed_means, arm_sigmas, check_bandit
from gregret_jax.rewards.family import Family
from gregret_jax.rewards.gaps import in_float64
from gregret_jax.rewards.scaled import assuming

DrawBandit: TypeAlias = Callable[[jax.Array], Bandit]

_PILOT_DRAWS = 1024
# Means are drawn in float64 if float32's rounding error is over this share of their gaps.
_BLUR = 1e-4


class InstancePrior:
    """A prior over bandits, with its number of arms and sigma read from fixed draws.

    Those values are the same in every run, so they tell a policy nothing about its instance.
    """

    def __init__(self, prior: DrawBandit) -> None:
        self._prior = prior
        keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), _PILOT_DRAWS)
        bandit = _drawn(prior, keys)
        self.is_wide = not is_traced(bandit) and bool(_is_blurred(bandit))
        if self.is_wide:
            with jax.enable_x64(True):
                bandit = _drawn(prior, keys)
        #: A batch of fixed draws, from which to read the family and the number of arms.
        self.example = bandit
        self.arms, self.sigma = bandit.arms, arm_sigmas(bandit).max()
        #: Whether rounding still blurs the gaps. Traced means cannot be drawn again in float64.
        self.is_blurred = _is_blurred(bandit) & (_rounding(bandit) > 1e-3 * self.sigma)
        if not is_traced(bandit) and self.is_blurred:
            raise BadValue(
                f"the prior's means, near {_absolute(bandit.means).max():g}, are too close "
                f"together for {bandit.means.dtype}; draw them in float64, or move them towards 0"
            )

    def draw(self, keys: jax.Array) -> Bandit:
        """Return one bandit for each key, as a batch of the keys' shape."""
        with jax.enable_x64(self.is_wide or jax.enable_x64.value):
            return assuming(_drawn(self._prior, keys), self.sigma)


def instances_of(given: Any) -> Bandit | InstancePrior:
    """Return a function wrapped as an `InstancePrior`, and anything else unchanged."""
    return (
        InstancePrior(given) if callable(given) and not isinstance(given, Bandit | type) else given
    )


def _absolute(values: Array) -> Array:
    return namespace(values).abs(values)


def _rounding(bandit: Bandit) -> Array:
    return np.finfo(bandit.means.dtype).eps * _absolute(bandit.means).mean()


def _is_blurred(bandit: Bandit) -> Array:
    """Return whether the means' rounding error is a noticeable share of their differences."""
    return _rounding(bandit) > _BLUR * _absolute(bandit.means - bandit.means[..., :1]).mean()


def _drawn(prior: DrawBandit, keys: jax.Array) -> Bandit:
    """Return the prior's checked bandit for each key, as a batch."""
    cure = "such as lambda key: gr.Bernoulli(jax.random.uniform(key, (2,)))"
    if not callable(prior):
        raise BadType(f"prior must be a function of a key, {cure}; got a {type(prior).__name__}")

    def one(key: jax.Array) -> Bandit:
        bandit = prior(key)
        if not isinstance(bandit, Bandit):
            kind = type(bandit).__name__.replace("BatchTracer", "array").replace("NoneType", "None")
            raise BadType(f"the prior must return a bandit, {cure}; it returned: {kind}")
        if bandit.batch_shape:
            raise BadValue(f"the prior must return one bandit, got a batch of {bandit.batch_shape}")
        if keys.shape and not is_traced(bandit):
            # Such a prior probably draws with NumPy, which would give all runs one instance.
            raise BadValue(f"the prior's bandit does not depend on its key; draw with it, {cure}")
        return bandit

    for _ in keys.shape:
        one = eqx.filter_vmap(one)
    try:
        bandit = one(keys)
    except jax.errors.JAXTypeError as error:
        raise BadType(
            f"the prior is not traceable ({type(error).__name__}); use jax.random, {cure}"
        ) from error
    try:
        check_bandit(bandit)
    except BadValue as error:
        raise BadValue(f"the prior drew an impossible instance: {error}") from None
    if is_traced(bandit):
        return bandit
    # Return NumPy arrays, which keep float64 even if JAX has it turned off.
    bandit = jax.tree.map(np.asarray, bandit)
    return eqx.tree_at(lambda x: x._gaps, bandit, replace_fn=in_float64)


@dataclasses.dataclass(frozen=True)
class _Uniform:
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        checks.positive("high - low", self.high - checks.moderate("low", self.low))

    def means(self, key: jax.Array, arms: int) -> jax.Array:
        return jax.random.uniform(key, (arms,), minval=self.low, maxval=self.high)

    def ends(self) -> tuple[float, float]:
        return self.low, self.high


@dataclasses.dataclass(frozen=True)
class _Beta:
    alpha: float = 1.0
    beta: float = 1.0

    def __post_init__(self) -> None:
        checks.positive("the prior's parameters", [self.alpha, self.beta])

    def means(self, key: jax.Array, arms: int) -> jax.Array:
        return jax.random.beta(key, self.alpha, self.beta, (arms,))

    def ends(self) -> tuple[float, float]:
        return 0.0, 1.0


@dataclasses.dataclass(frozen=True)
class _Normal:
    mean: float = 0.0
    sd: float = 1.0

    def __post_init__(self) -> None:
        checks.moderate("mean", self.mean)
        checks.positive("sd", self.sd)

    def means(self, key: jax.Array, arms: int) -> jax.Array:
        return self.mean + self.sd * jax.random.normal(key, (arms,))

    def ends(self) -> tuple[float, float]:
        return self.mean - 7 * self.sd, self.mean + 7 * self.sd


@dataclasses.dataclass(frozen=True)
class _Gamma:
    shape: float = 1.0
    rate: float = 1.0

    def __post_init__(self) -> None:
        checks.positive("the prior's parameters", [self.shape, self.rate])

    def means(self, key: jax.Array, arms: int) -> jax.Array:
        return jax.random.gamma(key, self.shape, (arms,)) / self.rate

    def ends(self) -> tuple[float, float]:
        return 0.0, (2 * self.shape + 30) / self.rate


_LAWS = {"uniform": _Uniform, "beta": _Beta, "normal": _Normal, "gamma": _Gamma}


@dataclasses.dataclass(frozen=True)
class NamedLaw:
    """A prior that draws each arm's mean independently from one built-in distribution."""

    law: _Uniform | _Beta | _Normal | _Gamma
    arms: int

    def __call__(self, key: jax.Array) -> jax.Array:
        return self.law.means(key, self.arms)

    def __str__(self) -> str:
        values = ",".join(map(lookup.as_text, dataclasses.astuple(self.law)))
        return f"{lookup.name_of(type(self.law), _LAWS)}:{values} for {self.arms} arms"


def named_means(text: str, arms: int | None, family: Family) -> Callable[[jax.Array], jax.Array]:
    """Return a function from a key to means, for text such as "beta:2,5" or "module.function"."""
    name, _, arguments = text.partition(":")
    kind = lookup.resolve("prior", name, _LAWS)
    if kind not in _LAWS.values():
        if not callable(kind) or arguments:
            raise BadValue(f"{text} is no prior; name a function from a key to the arms' means")
        return lambda key: jnp.asarray(kind(key))
    if arms is None:
        raise BadValue(f"the prior {text} needs the number of arms; give it")
    law, (low, high) = (
        kind(**lookup.arguments_of(name, kind, arguments, {})),
        allowed_means(family.kind),
    )
    if law.ends()[0] < low or law.ends()[1] > high:
        raise BadValue(
            f"the prior {text} draws means outside [{low:g}, {high:g}], which "
            f"{family.kind.__name__} arms cannot have; choose another prior or other rewards"
        )
    return NamedLaw(law, arms)
