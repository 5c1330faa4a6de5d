"""The protocol that every reward family is written on."""

import dataclasses
import importlib
import inspect
import math
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks, generator, lookup
from gregret_jax._support.arrays import (
    Array,
    ArrayLike,
    PerArm,
    Real,
    StaticPerArm,
    array_size,
    as_floats,
    as_real,
    detach,
    elementwise,
    is_traced,
    namespace,
    once_differentiable,
    working_float,
)
from gregret_jax._support.declarations import (
    has_users_method,
    is_library_code,
    keeps,
    rewritten_since,
)
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.settings import usual_settings
from gregret_jax._support.special import last_within
from gregret_jax._support.tracing import repeatable_fingerprint
from gregret_jax.options import FAMILY_NAMES
from gregret_jax.rewards.gaps import current_gaps, rounded_gaps

_DRAWS = ("sample", "sample_and_score", "draw_noise", "reward_from")
# For each member, the methods that it depends on. A subclass that overrides one of those methods
# gets the member's default back, since the inherited member would describe the old rewards.
_DEPENDENTS = {
    "sample": ("sample_and_score",),
    "sample_and_score": _DRAWS,
    "draw_noise": _DRAWS[:2],
    "reward_from": _DRAWS[:2],
    **dict.fromkeys(("sample_sum", "divergence", "family_name"), _DRAWS),
    **dict.fromkeys(("log_density", "log_likelihood_ratio", "log_density_ratio"), _DRAWS),
    **dict.fromkeys(("assumed_divergence", "posterior_draws", "prior_names"), _DRAWS),
    **dict.fromkeys(("own_sigma", "own_support"), _DRAWS),
    "assumed_upper": (*_DRAWS, "assumed_divergence"),
}
#: The methods of a family that policies such as kl-UCB and Thompson sampling call.
ASSUMPTIONS = "assumed_divergence", "assumed_upper", "posterior_draws"
#: The most rewards that `draw` returns.
MAX_DRAWS = 100_000_000
_DRAWS_AT_ONCE = 2**20


class Beliefs(NamedTuple):
    """The options of `Thompson`, as a family's `posterior_draws` is given them."""

    #: The values of the family's `prior_names`, or None for its default prior.
    prior: tuple[Real, Real] | None
    spread: Real
    optimistic: bool
    #: Whether `prior`, `spread` and `optimistic` are all at their defaults.
    is_plain: bool

    def raised(self, draws: jax.Array, means: Real) -> jax.Array:
        """Return the draws, raised to the posterior's means if the sampling is optimistic."""
        return jnp.maximum(draws, means) if self.optimistic else draws


class RewardFamily(eqx.Module):
    """The base class for a bandit's rewards. `means` is `[*batch, arms]`, in any order.

    Write `sample`. Gradients and the search also need `log_density`, `sample_and_score` or
    `log_likelihood_ratio`. A subclass's fields are single numbers or `per_arm` values; inside these
    methods each is the number of the one arm at hand. The means lie in `support`, and `sigma` is
    the noise that policies assume.
    """

    means: Array
    # The gaps are stored, since a small one would be lost in the rounding of the means.
    _gaps: Array = eqx.field(repr=False, default=None, kw_only=True)

    support: ClassVar[tuple[float, float]] = (0.0, 1.0)
    sigma: ClassVar[Any] = 0.5
    #: Whether `sigma` is a subgaussian constant, as the theorems need. By default it is taken for
    #: one only if it is at least half the width of the support, by Hoeffding's lemma.
    subgaussian: ClassVar[bool | None] = None
    #: What policies see as `setting.rewards`, if not the class's name in lower case.
    family_name: ClassVar[str | None] = None
    #: Whether the rewards are N(mean, sigma^2). The lower bounds need that, and the leap engine
    #: uses it.
    normal_rewards: ClassVar[bool] = False
    #: The two parameters of `Thompson` that give the prior of `posterior_draws`.
    prior_names: ClassVar[tuple[str, str]] = ("prior_alpha", "prior_beta")

    @property
    def names(self) -> tuple[str, ...] | None:
        """The arms' names, if the bandit was read from a table that has them."""
        # The names are not a field, so that new names do not make JAX compile again.
        return vars(self).get("_names")

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # Make a subclass's fields static, so that a number stays a Python number even under `jit`.
        for name in inspect.get_annotations(cls).keys() - vars(RewardFamily).keys():
            default = vars(cls).get(name, dataclasses.MISSING)
            if not isinstance(default, dataclasses.Field):
                setattr(cls, name, eqx.field(static=True, default=default, converter=_static))
        low, high = cls.support
        if high - low > 1 and not any(
            "sigma" in vars(x) for x in cls.__mro__[: cls.__mro__.index(RewardFamily)]
        ):
            raise BadType(f"{cls.__name__} has rewards beyond a unit range; declare its sigma")
        if not keeps(cls, RewardFamily, "gaps"):
            raise BadType(
                f"{cls.__name__} must not rewrite gaps; to charge them otherwise, pass a g"
            )
        for name in "normal_rewards", "subgaussian":
            if getattr(cls, name) and rewritten_since(cls, name):
                setattr(cls, name, getattr(RewardFamily, name))
        for name, formulas in _DEPENDENTS.items():
            if rewritten_since(cls, name).intersection(formulas):
                setattr(cls, name, getattr(RewardFamily, name))
        if cls.normal_rewards and has_users_method(cls, *ASSUMPTIONS):
            raise BadType(
                f"{cls.__name__} declares normal_rewards, which settles its assumed_divergence and "
                "its posterior; drop either the declaration or those methods"
            )
        is_stale = rewritten_since(cls, "sample") & {"draw_noise", "reward_from"}
        is_missing = keeps(cls, RewardFamily, "sample", "sample_and_score")
        if (is_stale or is_missing) and not keeps(cls, RewardFamily, "reward_from"):
            cls.sample = _sample_in_two_steps(cls)  # type: ignore[method-assign]

    @usual_settings()
    def __post_init__(self) -> None:
        self.means = as_floats("means", self.means)
        _check_means(self)
        self._gaps = rounded_gaps(self.means)
        for field in lookup.parameters_of(type(self)):
            value = getattr(self, field.name)
            if field.metadata.get("static") and not isinstance(value, PerArm):
                checks.single(field.name, value)

    def __check_init__(self) -> None:
        for field in lookup.parameters_of(type(self)):
            value, name = getattr(self, field.name), field.name
            if not isinstance(value, PerArm) and np.shape(value) == self.means.shape:
                raise BadValue(
                    f"{name} has the shape of the means, {self.means.shape}, which is ambiguous. "
                    f"For one {name} an arm, write {name}=gr.per_arm(...). For a batch of "
                    "bandits, give the means a leading axis of length 1, as in [[0.5, 0.4]]"
                )
        array_size("the batch of bandits", (*self.batch_shape, self.arms))
        _check_own_supports(self)

    @classmethod
    @usual_settings()
    def from_gaps(cls, gaps: ArrayLike, *, best: ArrayLike = 1.0, **parameters: Any) -> Self:
        """Return the bandit with means `best - gaps`. `gaps` must include the best arm's 0.

        The gaps are kept exactly as they are given.
        """
        gaps, best = as_real("gaps", gaps), as_real("best", best)
        _check_arm_axis("gaps", gaps)
        checks.require("gaps", gaps, lambda x: x >= 0, "finite and at least 0")
        checks.require(
            "the smallest gap", gaps.min(axis=-1), lambda x: x == 0, "0 (list the best arm too)"
        )
        batch = checks.broadcast_batches(gaps=gaps.shape[:-1], best=best.shape)
        array_size("the batch of bandits", (*batch, gaps.shape[-1]))
        means = best[..., None] - gaps
        gaps = namespace(gaps).broadcast_to(detach(gaps), means.shape)
        return eqx.tree_at(lambda bandit: bandit._gaps, cls(means, **parameters), gaps)

    @property
    @usual_settings()
    def gaps(self) -> Array:
        """The best mean less each arm's mean, `[*batch, arms]`."""
        return current_gaps(self.means, self._gaps)

    @property
    def arms(self) -> int:
        return self.means.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shapes = {name: x.shape[:-1] for name, x in varying_parameters(self).items()}
        try:
            return checks.broadcast_batches(means=self.means.shape[:-1], **shapes)
        except BadValue as error:
            raise BadValue(f"{error}, and for a value on each arm use gr.per_arm") from None

    @usual_settings()
    def draw(self, key: jax.Array, count: int) -> jax.Array:
        """Return `count` independent rewards of every arm, `[count, *batch, arms]`."""
        checks.one_key(key)
        each = math.prod(self.batch_shape) * self.arms
        count = checks.whole_number("count", count, 1, MAX_DRAWS // each)
        keys = jax.random.wrap_key_data(
            jax.random.bits(key, (count, *self.batch_shape, self.arms, 2), jnp.uint32),
            impl="threefry2x32",
        )

        def one(fields: dict[str, Array], key: jax.Array, mean: jax.Array) -> jax.Array:
            return jnp.asarray(unchecked(type(self), vars(self) | fields).sample(key, mean), float)

        fields = varying_fields(self)
        if not is_library_code(type(self)):
            number = np.zeros((), working_float())
            repeatable_fingerprint(
                self, one, dict.fromkeys(fields, number), keys.ravel()[0], number
            )
        rows = max(_DRAWS_AT_ONCE // each, 1)
        blocks = (keys[start : start + rows] for start in range(0, count, rows))
        each_of = jax.jit(elementwise, static_argnums=0) if count > rows else elementwise
        return jnp.concatenate([each_of(one, fields, block, self.means) for block in blocks])

    def sample(self, key: jax.Array, mean: jax.Array) -> jax.Array:
        """Return one reward of an arm with this mean."""
        if keeps(type(self), RewardFamily, "sample_and_score"):
            raise BadType(f"{type(self).__name__} needs a sample method")
        return self.sample_and_score(key, mean)[0]

    def log_density(self, reward: jax.Array, mean: jax.Array) -> jax.Array:
        """Return the reward's log-density, up to terms that do not depend on `mean`.

        The set on which the density is positive must not depend on the mean.
        """
        raise BadType(f"gradients and the search need {type(self).__name__}.log_density")

    def sample_and_score(self, key: jax.Array, mean: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return a reward, and the derivative of its log-density in the mean."""
        if keeps(type(self), RewardFamily, "sample"):
            raise BadType(f"{type(self).__name__} needs a sample method")
        reward = jnp.asarray(self.sample(key, mean), mean.dtype)
        return reward, jax.grad(self.log_density, argnums=1)(reward, mean)

    def draw_noise(self, key: jax.Array) -> jax.Array:
        """Optional: return the random part of `sample`, as one number that suits any arm.

        The scan draws it for many rounds at once, and hands it to `reward_from`. If that is costly
        too, return an integer of random bits: it is then applied to the pulled arm alone.
        """
        return key

    def reward_from(self, noise: jax.Array, mean: jax.Array) -> jax.Array:
        """Return the reward that `noise`, from `draw_noise`, gives an arm with this mean."""
        return self.sample(noise, mean)

    def sample_sum(self, key: jax.Array, mean: jax.Array, count: jax.Array) -> jax.Array:
        """Optional: draw the sum of `count` rewards at once. `count` is a float64, and can be 0.

        With this method and a finite `support`, the leap engine can play the family.
        """
        raise BadType(f"the leap engine needs {type(self).__name__}.sample_sum")

    def log_likelihood_ratio(
        self, mean: jax.Array, shift: jax.Array, count: jax.Array, residual: jax.Array
    ) -> jax.Array:
        """Return log p(rewards | mean + shift) - log p(rewards | mean), for `count` rewards.

        Write it if their sum is sufficient: `residual` is that sum less `count` times the mean.
        Otherwise `residual` is the sum of their scores, which gives first derivatives only.
        """
        message = "this family's scores give first derivatives only; take differences of them"
        return once_differentiable(shift, message) * residual

    def log_density_ratio(
        self, reward: jax.Array, score: jax.Array, mean: jax.Array, shift: jax.Array
    ) -> jax.Array:
        """Return log p(reward | mean + shift) - log p(reward | mean), for importance sampling.

        It follows from `log_likelihood_ratio` or `log_density`. With neither, write it from the
        `score` that `sample_and_score` gave.
        """
        if sums_scores(type(self)):
            return self.log_density(reward, mean + shift) - self.log_density(reward, mean)
        return self.log_likelihood_ratio(mean, shift, jnp.ones_like(mean), reward - mean)

    def own_sigma(self) -> Real:
        """Return the size of an arm's own noise, if that is less than the `sigma` assumed."""
        return self.sigma

    def own_support(self, mean: Array) -> tuple[Real, Real]:
        """Return an arm's least and greatest reward, if its parameters narrow the `support`.

        Importance sampling moves the arm's mean only inside them. This method and `own_sigma` are
        also called with every parameter as an array, `[*batch, arms]`.
        """
        return self.support

    def derived_fields(self) -> dict[str, Array]:
        """Optional: return more numbers for each arm, which the methods then read as fields.

        They are computed once, from the `means` and parameters as arrays. A tilt leaves them as
        they are, and a derivative through them is refused.
        """
        return {}

    def divergence(self, mean: np.ndarray, other: np.ndarray) -> np.ndarray | None:
        """Return KL(mean, other) in NumPy, for the asymptotic rate, or None if it is unknown."""
        return None

    def assumed_divergence(self, mean: jax.Array, other: jax.Array) -> jax.Array:
        """Return the divergence from `mean` to `other` that kl-UCB and IMED use, in `jax.numpy`.

        It must be 0 where they are equal, and grow as `other` moves away. By default it is that of
        the built-in called `family_name`, or else Bernoulli's if the rewards lie in [0, 1].
        """
        if (lender := lender_of(type(self), "assumed_divergence")) is None:
            raise BadType(f"kl policies need {type(self).__name__}.assumed_divergence; write it")
        return unchecked(lender, {"sigma": self.sigma}).assumed_divergence(mean, other)

    def assumed_upper(self, mean: jax.Array, level: jax.Array) -> jax.Array:
        """Return kl-UCB's index: the largest mean whose `assumed_divergence` is within `level`.

        By default it is found by bisection. Write it only for speed.
        """
        highest = allowed_means(type(self))[1]
        return last_within(
            lambda other: self.assumed_divergence(mean, other) - level, mean, highest
        )

    def posterior_draws(
        self, sums: jax.Array, counts: jax.Array, noise: Any, beliefs: Beliefs
    ) -> jax.Array:
        """Optional, for `Thompson`: return a draw of each arm's mean from its posterior, `[arms]`.

        Any rising function of the draws will do, and infinity makes an arm go first. `noise` is an
        `ArmNoise`. By default the posterior is borrowed, as `assumed_divergence` is.
        """
        raise BadType(f"Thompson sampling needs {type(self).__name__}.posterior_draws")


#: A bandit is an instance of a `RewardFamily`.
Bandit: TypeAlias = RewardFamily


def built_in(name: str) -> type[Bandit]:
    """Return the built-in family that has one of `FAMILY_NAMES`."""
    module = importlib.import_module(f"gregret_jax.rewards.families.{name}")
    return getattr(module, name.title().replace("_", ""))


def lender_of(kind: type[Bandit], method: str) -> type[Bandit] | None:
    """Return the family whose `method` policies should use on rewards of this kind, or None.

    It is the first that writes the method of: `kind` itself, the built-in of the same name, and
    Bernoulli if the rewards lie in [0, 1].
    """
    name = kind.family_name or kind.__name__.lower()
    # Recorded rewards beyond [0, 1] are subgaussian, so the Gaussian formulas are valid for them.
    name = "gaussian" if name == "empirical" else name
    lenders = [kind, built_in(name)] if name in FAMILY_NAMES else [kind]
    if kind.support[0] >= 0 and kind.support[1] <= 1:
        lenders.append(built_in("bernoulli"))
    return next((x for x in lenders if not keeps(x, RewardFamily, method)), None)


def _sample_in_two_steps(kind: type[Bandit]) -> Any:
    """Return a `sample` method made from the class's `draw_noise` and `reward_from`."""

    def sample(self: Bandit, key: jax.Array, mean: jax.Array) -> jax.Array:
        # Name the class, and not `self`, so that a subclass's `sample` can call this by `super()`.
        noise = kind.draw_noise(self, generator.stirred(key))
        return jnp.asarray(kind.reward_from(self, noise, mean), float)

    return sample


def _static(value: Any) -> Any:
    """Return a field's value in a hashable form, as a static field needs."""
    if isinstance(value, PerArm) and is_traced(value):
        raise BadType("a family's own per_arm values are traced; pass them as numbers")
    if isinstance(value, PerArm):
        return StaticPerArm(value.values)
    is_number = isinstance(value, np.ndarray | jax.Array) and not (value.ndim or is_traced(value))
    return value.item() if is_number else value


def varying_parameters(bandit: Bandit) -> dict[str, Array]:
    """Return the parameters that can differ by batch entry or arm, `[*batch, arms or 1]`."""
    found = {}
    for field in lookup.parameters_of(type(bandit)):
        value = getattr(bandit, field.name)
        if isinstance(value, PerArm):
            found[field.name] = checks.arm_values(field.name, value, bandit.arms)
        elif value is not None and not field.metadata.get("static"):
            found[field.name] = namespace(value).asarray(value)[..., None]
    return found


def varying_fields(bandit: Bandit) -> dict[str, Array]:
    """Return the `varying_parameters`, and the fields that the family derives from them."""
    found = varying_parameters(bandit)
    return found | unchecked(type(bandit), vars(bandit) | found).derived_fields()


def by_arm(bandit: Bandit) -> Bandit:
    """Return a copy whose methods work on all arms at once, as its varying fields are arrays."""
    return unchecked(type(bandit), vars(bandit) | varying_fields(bandit))


def unchecked(kind: type[Bandit], fields: dict[str, Any]) -> Bandit:
    """Return an instance with these fields, built without checks, to call its formulas on."""
    bandit = object.__new__(kind)
    vars(bandit).update(fields)
    return bandit


def arm_sigmas(bandit: Bandit) -> Array:
    """Return each arm's sigma, `[*batch, arms or 1]`."""
    sigma = by_arm(bandit).sigma
    return namespace(sigma).atleast_1d(sigma)


def own_sigmas(bandit: Bandit) -> Array:
    """Return the size of each arm's own noise, `[*batch, arms or 1]`. A constant arm's is 0."""
    sigma = by_arm(bandit).own_sigma()
    return namespace(sigma).atleast_1d(sigma)


def is_random(bandit: Bandit) -> Array:
    """Return a mask of the arms whose reward is not always the same, `[*batch, arms]`."""
    low, high = by_arm(bandit).own_support(bandit.means)
    return (bandit.means > low) & (bandit.means < high)


def largest_sigma(bandit: Bandit) -> Real:
    """Return the largest of the arms' sigmas, `[*batch]`, which policies assume for all arms."""
    sigma = arm_sigmas(bandit).max(axis=-1)
    return sigma if is_traced(sigma) or sigma.ndim else float(sigma)


def is_subgaussian(kind: type[Bandit]) -> bool:
    if kind.subgaussian is not None:
        return kind.subgaussian
    low, high = kind.support
    is_wide = isinstance(kind.sigma, int | float) and kind.sigma >= (high - low) / 2
    return is_wide or kind.normal_rewards


def sums_scores(kind: type[Bandit]) -> bool:
    """Return whether the family's likelihood comes from summed scores, not summed rewards."""
    has_score = not keeps(kind, RewardFamily, "log_density", "sample_and_score")
    return has_score and keeps(kind, RewardFamily, "log_likelihood_ratio")


def draws_sums(kind: type[Bandit]) -> bool:
    """Return whether the family is bounded, has `sample_sum`, and needs no single rewards."""
    is_written = not keeps(kind, RewardFamily, "sample_sum")
    by_sums = not (has_density(kind) and keeps(kind, RewardFamily, "log_likelihood_ratio"))
    return (
        is_written and by_sums and not sums_scores(kind) and bool(np.isfinite(kind.support).all())
    )


def has_density(kind: type[Bandit]) -> bool:
    return not keeps(kind, RewardFamily, "log_density", "log_likelihood_ratio", "log_density_ratio")


def require_likelihood(kind: type[Bandit]) -> None:
    if keeps(kind, RewardFamily, "log_density", "sample_and_score", "log_likelihood_ratio"):
        raise BadType(f"gradients and the search need {kind.__name__}.log_density")


def allowed_means(kind: type[Bandit]) -> tuple[float, float]:
    low, high = kind.support
    return max(low, -checks.MAX_MAGNITUDE), min(high, checks.MAX_MAGNITUDE)


def is_valid(bandit: Bandit) -> jax.Array:
    """Return a mask of the batch entries that `check_bandit` would pass, for traced values."""
    (low, high), means = allowed_means(type(bandit)), bandit.means
    valid = (means >= low) & (means <= high) & checks.sigma_in_range(arm_sigmas(bandit))
    valid &= (own_sigmas(bandit) >= 0) & (own_sigmas(bandit) <= arm_sigmas(bandit))
    return jnp.all(valid & _is_in_own_support(bandit), axis=-1)


def _is_in_own_support(bandit: Bandit) -> Array:
    low, high = by_arm(bandit).own_support(bandit.means)
    # A mean that is computed from a gap may miss a constant arm's value by its rounding.
    slack = 4 * np.finfo(bandit.means.dtype).eps
    return (bandit.means >= low - slack) & (bandit.means <= high + slack)


def _check_own_supports(bandit: Bandit) -> None:
    if is_traced(is_inside := _is_in_own_support(bandit)) or is_inside.all():
        return
    arrays = np.broadcast_arrays(bandit.means, *by_arm(bandit).own_support(bandit.means))
    mean, low, high = (array[~is_inside][0] for array in arrays)
    raise BadValue(
        f"a {type(bandit).__name__} arm's mean must lie from its low value, {low:g}, to its high "
        f"value, {high:g}, got {mean:g}; move the mean or those values"
    )


def check_bandit(bandit: object) -> None:
    """Raise unless this is a valid bandit. JAX rebuilds modules without their own checks."""
    if not isinstance(bandit, RewardFamily):
        raise BadType(
            f"bandit must be one such as Gaussian(means, sigma), got a {type(bandit).__name__}"
        )
    _check_means(bandit)
    _check_own_supports(bandit)
    checks.noise_scale(arm_sigmas(bandit).squeeze())


def _check_means(bandit: Bandit) -> None:
    _check_arm_axis("means", bandit.means)
    (low, high), name = allowed_means(type(bandit)), f"{type(bandit).__name__} means"
    rule = f"finite and in [{low:g}, {high:g}]"
    checks.require(name, bandit.means, lambda x: (x >= low) & (x <= high), rule)


def _check_arm_axis(name: str, array: Array) -> None:
    if array.ndim == 0 or array.shape[-1] < 2:
        raise BadValue(
            f"a bandit needs at least 2 arms along the last axis of {name}, got shape {array.shape}"
        )
    if array.size == 0:
        raise BadValue(f"{name} is an empty batch, of shape {array.shape}; pass an instance")
    checks.arm_count(array.shape[-1])
