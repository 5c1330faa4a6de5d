"""A reward family apart from any instance: what `rewards=` names."""

import dataclasses
import inspect
import warnings
from typing import Any, TypeAlias

import equinox as eqx
import numpy as np

from gregret_jax._support import checks, lookup
from gregret_jax._support.arrays import (
    ArrayLike,
    PerArm,
    Real,
    StaticPerArm,
    as_real,
    detach,
    is_traced,
)
from gregret_jax._support.declarations import has_users_method, owner
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax.options import FAMILY_NAMES
from gregret_jax.rewards.base import (
    ASSUMPTIONS,
    Bandit,
    built_in,
    largest_sigma,
    lender_of,
    unchecked,
)
from gregret_jax.rewards.classes import RewardClass
from gregret_jax.rewards.empirical import Empirical, Samples
from gregret_jax.rewards.families.gaussian import Gaussian
from gregret_jax.rewards.families.subgaussian import Subgaussian
from gregret_jax.rewards.scaled import ScaledFamily, assuming

FAMILIES = {name: built_in(name) for name in FAMILY_NAMES}


@dataclasses.dataclass(frozen=True)
class Family:
    """A class of rewards with its parameters, but without any means."""

    kind: type[Bandit]
    #: The family's parameters by name. A Gaussian's sigma is among them only if it is `per_arm`.
    parameters: tuple[tuple[str, float | StaticPerArm], ...] = ()
    #: The recorded rewards of `Empirical` arms, which settle their means.
    samples: Samples | None = None

    @classmethod
    def of(cls, rewards: "Rewards") -> "Family":
        """Return the family for a name, a class or a bandit."""
        if isinstance(rewards, Family):
            return rewards
        if isinstance(rewards, Empirical):
            return cls(type(rewards), samples=rewards._samples)
        if rewards is Empirical or str(rewards).strip().lower() == "empirical":
            raise BadValue("empirical arms are made from recorded rewards; give those, or a log")
        if isinstance(rewards, Bandit):
            fields = lookup.parameters_of(type(rewards))
            return cls(type(rewards)).with_parameters(
                {x.name: getattr(rewards, x.name) for x in fields}
            )
        name, _, text = rewards.partition(":") if isinstance(rewards, str) else ("", "", "")
        kind = lookup.resolve("rewards", name, FAMILIES) if isinstance(rewards, str) else rewards
        if not (inspect.isclass(kind) and issubclass(kind, Bandit)):
            raise BadType(f"rewards must be a name or a subclass of RewardFamily, got {rewards!r}")
        given = lookup.arguments_of(name or kind.__name__, kind, text, {})
        if cls(kind).takes_sigma and isinstance(given.get("sigma"), float):
            raise BadValue(f"got rewards={rewards!r}; give its sigma as a separate sigma=")
        return cls.of(cls(kind).with_parameters(given).template())

    @classmethod
    def fixed(cls, bandit: Bandit) -> "Family":
        """Return the bandit's family with only the parameters that are one number throughout."""
        names = (x.name for x in lookup.parameters_of(type(bandit)) if x.metadata.get("static"))
        values = ((name, getattr(bandit, name)) for name in names)
        return cls(type(bandit), tuple(x for x in values if not isinstance(x[1], PerArm)))

    @property
    def has_users_assumptions(self) -> bool:
        """Whether a user wrote one of the family's formulas that policies call."""
        return has_users_method(self.kind, *ASSUMPTIONS)

    def lender(self, method: str, sigma: Real) -> Bandit:
        """Return the family object on which a policy that assumes this sigma calls `method`."""
        if (kind := lender_of(self.kind, method)) is None:
            raise BadType(f"this policy needs {self.kind.__name__}.{method}; write it")
        # Inherited formulas read only the parameters of the class that has them.
        needed = [x.name for x in lookup.parameters_of(owner(kind, method)) if x.name != "sigma"]
        values = {x: value for x, value in self.parameters if not isinstance(value, PerArm)}
        if missing := [name for name in needed if name not in values]:
            raise BadValue(
                f"{kind.__name__}.{method} serves all arms, so {missing[0]} must be one number in "
                "a plain field, and not per_arm or a batch"
            )
        return unchecked(kind, values | {"sigma": sigma})

    def with_parameters(self, values: dict[str, Any]) -> "Family":
        """Return the family with these values of its parameters."""
        parameters = dict(self.parameters)
        for name, value in values.items():
            if isinstance(value, PerArm) and value.values.ndim == 1 and not is_traced(value):
                parameters[name] = StaticPerArm(as_real(name, value.values))
            elif isinstance(value, PerArm):
                raise BadValue(f"{name} must be one row of per_arm numbers here; loop on its batch")
            elif not self._leaves_out(name, value):
                parameters[name] = (
                    checks.single(name, value) if np.ndim(value) else np.asarray(value).item()
                )
        return Family(self.kind, tuple(parameters.items()))

    def _leaves_out(self, name: str, value: Any) -> bool:
        """Return whether this value is no part of the family's name.

        A problem holds sigma itself, and a class's parameter at its default is left to the search.
        """
        if name == "sigma":
            return self.takes_sigma
        return self.has_laws and np.array_equal(value, getattr(self.kind, name, ()))

    def __str__(self) -> str:
        if self.samples:
            return f"empirical:{self.samples.digest}"
        values = ",".join(f"{name}={lookup.as_text(x)}" for name, x in self.parameters)
        return lookup.name_of(self.kind, FAMILIES) + (f":{values}" if values else "")

    @property
    def name(self) -> str:
        return self.kind.family_name or self.kind.__name__.lower()

    @property
    def takes_sigma(self) -> bool:
        return issubclass(self.kind, Gaussian | Subgaussian)

    @property
    def has_laws(self) -> bool:
        """Whether its parameters set each arm's law, which may be a constant."""
        return issubclass(self.kind, RewardClass)

    @property
    def is_class(self) -> bool:
        """Whether it stands for a whole class of rewards, so that a search varies the laws."""
        return self.has_laws and not self.parameters

    @property
    def plain(self) -> "Family":
        """The Gaussian or Bernoulli family for one that `has_laws`, and otherwise itself."""
        if issubclass(self.kind, RewardClass):
            return Family(FAMILIES[self.kind.plain_name])
        return self

    @property
    def is_scaled(self) -> bool:
        """Whether the family's sigma follows from the largest mean, as a Poisson's does."""
        return issubclass(self.kind, ScaledFamily)

    @property
    def is_bernoulli(self) -> bool:
        return self.kind.family_name == "bernoulli"

    @property
    def arms(self) -> int | None:
        """The number of arms that its `per_arm` values or recorded rewards fix, or None."""
        if self.samples:
            return len(self.samples.sizes)
        return next((len(x.values) for _, x in self.parameters if isinstance(x, PerArm)), None)

    @property
    def traits(self) -> set[str]:
        """The entries of a policy's `supported_rewards` that cover this family."""
        low, high = self.kind.support
        lent = {x for x in ("assumed_divergence", "posterior_draws") if lender_of(self.kind, x)}
        return {self.name, *lent} | ({"unit"} if low >= 0 and high <= 1 else set())

    def template(self) -> Bandit:
        """Return some bandit of this family, for when the means do not matter."""
        if self.samples:
            return lookup.build(self.kind, self.samples)
        return self.from_means(self.nearest_allowed(np.full(self.arms or 2, 0.5)), 1.0)

    def nearest_allowed(self, means: np.ndarray) -> np.ndarray:
        """Return the nearest means that the family's arms can have."""
        arms = unchecked(self.kind, {name: np.asarray(x) for name, x in self.parameters})
        return np.clip(means, *arms.own_support(means))

    def own_sigma(self, largest_mean: Any) -> Real:
        """Return the sigma that policies assume when no mean is above `largest_mean`."""
        template = self.template()
        if isinstance(template, ScaledFamily):
            return template.sigma_up_to(largest_mean)
        return largest_sigma(template)

    def examples(self, sigma: ArrayLike, mean_range: tuple[float, float] = (0, 1)) -> Bandit:
        """Return a batch with a bandit for each distinct sigma, and means spread over the range."""
        if self.samples:
            return self.template()
        low, high = np.clip(mean_range, *self.kind.support)
        means = np.linspace(low, high, (self.arms or 5) + 2)
        return self.from_means(self.nearest_allowed(means[None, 1:-1]), np.unique(sigma))

    def from_means(self, means: ArrayLike, sigma: ArrayLike | None) -> Bandit:
        return assuming(lookup.build(self.kind, means, **self._keywords(sigma)), sigma)

    def from_gaps(
        self, gaps: ArrayLike, sigma: ArrayLike | None, best: ArrayLike, **more: Any
    ) -> Bandit:
        """Return the bandit with these gaps and best mean, and with any `more` parameters."""
        keywords = self._keywords(sigma) | more
        return assuming(self.kind.from_gaps(gaps, best=best, **keywords), sigma)

    def restored(self, means: np.ndarray, gaps: np.ndarray, sigma: ArrayLike) -> Bandit:
        """Return the bandit with exactly these stored means and gaps."""
        if self.samples:
            return eqx.tree_at(lambda x: (x.means, x._gaps), self.template(), (means, gaps))
        return eqx.tree_at(lambda bandit: bandit._gaps, self.from_means(means, sigma), gaps)

    def _keywords(self, sigma: ArrayLike | None) -> dict[str, Any]:
        if self.samples:
            raise BadValue("the means of empirical arms cannot be chosen; name another family")
        return ({"sigma": sigma} if self.takes_sigma else {}) | dict(self.parameters)


#: A name such as "beta:concentration=2", a family's class, or a bandit whose means are ignored.
Rewards: TypeAlias = str | type[Bandit] | Bandit | Family


def family_and_sigma(
    rewards: Rewards, sigma: ArrayLike | PerArm | None, largest_mean: Any = 1.0
) -> tuple[Family, Real]:
    """Return the family and the sigma that policies assume, which is 1 by default if Gaussian."""
    family = Family.of(rewards)
    if family.takes_sigma and isinstance(sigma, PerArm):
        family, sigma = family.with_parameters({"sigma": sigma}), None
    if family.takes_sigma and "sigma" not in dict(family.parameters):
        default = rewards.sigma if isinstance(rewards, Bandit) else 1.0
        return family, checks.noise_scale(default if sigma is None else sigma)
    own = family.own_sigma(largest_mean)
    if sigma is not None and np.any(checks.noise_scales(sigma) != own):
        warnings.warn(
            f"sigma = {sigma} is ignored: {family.kind.__name__} rewards have their own, "
            f"{own:g}; to change what a policy assumes, set the policy's own sigma",
            stacklevel=3,
        )
    return family, own


def family_from_gaps(
    rewards: Rewards, gaps: ArrayLike, sigma: ArrayLike | None, best: ArrayLike
) -> Bandit:
    family, noise = family_and_sigma(rewards, sigma, detach(as_real("best", best)).max().clip(0))
    return family.from_gaps(gaps, None if family.is_scaled else noise, best)


def family_from_means(
    rewards: Rewards, means: ArrayLike, sigma: ArrayLike | PerArm | None
) -> Bandit:
    family, noise = family_and_sigma(rewards, sigma, as_real("means", means).max(initial=0))
    return family.from_means(means, None if family.is_scaled else noise)
