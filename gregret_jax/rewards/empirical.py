"""Arms that resample recorded rewards."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import PerArm, StaticPerArm, as_real, is_traced
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax.rewards.base import RewardFamily
from gregret_jax.rewards.gaps import rounded_gaps

# The engines hold a reward's position in the list as a float32, which is exact up to this.
MAX_REWARDS = 2**24


class Samples:
    """All arms' recorded rewards in one array, each arm's sorted. Equality is by digest."""

    def __init__(self, rewards: Any) -> None:
        if hasattr(rewards, "ngroups"):
            rewards = {name: x.squeeze(axis=1) if x.ndim > 1 else x for name, x in rewards}
        elif hasattr(rewards, "columns"):
            is_log = "arm" in {str(x).lower() for x in rewards.columns}
            if is_log or any(x.kind not in "biuf" for x in rewards.dtypes):
                raise BadValue(
                    f"Empirical takes one column for each arm, got {list(rewards.columns)}; "
                    'for a row for each round, use gr.read_table(frame, arm="...", reward="...")'
                )
            rewards = {name: rewards[name] for name in rewards.columns}
        if isinstance(rewards, str) or not isinstance(rewards, Iterable):
            raise BadType(f"Empirical takes a list of each arm's rewards, got {rewards!r}")
        named = rewards.items() if isinstance(rewards, Mapping) else enumerate(rewards)
        self.names = tuple(map(str, rewards)) if isinstance(rewards, Mapping) else None
        arms = [_sorted(name, values) for name, values in named]
        self.sizes = np.array([len(arm) for arm in arms])
        checks.arm_count(len(arms))
        checks.whole_number("the number of rewards", self.sizes.sum(), 2, MAX_REWARDS)
        self.values = np.concatenate(arms)
        self.means = np.array([np.clip(math.fsum(x) / len(x), x[0], x[-1]) for x in arms])
        self.half_range = max(arm[-1] - arm[0] for arm in arms) / 2
        content = self.sizes.astype("<i8").tobytes() + self.values.astype("<f8").tobytes()
        self.digest = hashlib.sha256(content).hexdigest()[:32]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Samples) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def _sorted(arm: Any, rewards: Any) -> np.ndarray:
    name = f"the rewards of arm {arm!r}"
    if is_traced(rewards):
        raise BadType(f"{name} are traced; build Empirical outside jit, vmap and grad")
    is_boolean = np.size(rewards) and np.asarray(rewards).dtype == bool
    values = as_real(name, np.asarray(rewards, float) if is_boolean else rewards)
    if values.ndim != 1 or not values.size:
        raise BadValue(
            f"{name} must be a list of one number or more, got shape {values.shape}; give each "
            "arm its own list, and leave out an arm that has none"
        )
    rule = "finite and within 1e12 (drop the missing ones)"
    checks.require(name, values, lambda x: np.abs(x) <= checks.MAX_MAGNITUDE, rule)
    return np.sort(values) + 0.0


class Empirical(RewardFamily):
    """Arms that pay one of their own recorded rewards, drawn afresh with replacement.

    Its one argument has a list for each arm, such as each variant's outcomes in an A/B test. It may
    also be a dict of lists, a pandas `groupby`, or a table with a column for each arm. The lists
    may differ in length, and their averages are the `means`. `sigma` is 1/2 if all rewards lie in
    [0, 1], and otherwise half the widest arm's range. With no likelihood, it has no gradient or
    search.
    """

    #: Each arm's start in the array of all rewards, and its number of rewards.
    first: Any = eqx.field(init=False, static=True)
    size: Any = eqx.field(init=False, static=True)
    _samples: Any = eqx.field(init=False, static=True)

    support = (-math.inf, math.inf)
    family_name = "empirical"
    subgaussian = True

    def __new__(cls, means: Any = None, **_: Any) -> "Empirical":
        # Rewards in [0, 1] get their own subclass, since policies check the support on the class.
        samples = means if means is None or isinstance(means, Samples) else Samples(means)
        is_unit = samples and samples.values.min() >= 0 and samples.values.max() <= 1
        bandit = super().__new__(UnitEmpirical if is_unit and cls is Empirical else cls)
        vars(bandit)["_samples"] = samples
        return bandit

    def __post_init__(self) -> None:
        # The constructor's argument `means` holds the rewards, which `__new__` has already read.
        samples = self._samples
        self.means, self._gaps = samples.means.copy(), rounded_gaps(samples.means)
        self.first = StaticPerArm(1.0 * (samples.sizes.cumsum() - samples.sizes))
        self.size = StaticPerArm(1.0 * samples.sizes)

    @property
    def names(self) -> tuple[str, ...] | None:
        return self._samples.names

    def __repr__(self) -> str:
        return f"Empirical(means={self.means}, sizes={self._samples.sizes})"

    @property
    def sigma(self) -> float:
        """Half the widest arm's range, which is a subgaussian constant by Hoeffding's lemma."""
        return max(self._samples.half_range, checks.MIN_SIGMA)

    def draw_noise(self, key: jax.Array) -> jax.Array:
        return generator.words_of(key)[0]

    def reward_from(self, noise: jax.Array, mean: jax.Array) -> jax.Array:
        first, size = self.first, self.size
        if isinstance(first, PerArm):
            # Outside an engine, only the mean says which arm this is.
            arm = jnp.abs(self._samples.means - jnp.asarray(mean)).argmin()
            first, size = jnp.asarray(first.values)[arm], jnp.asarray(size.values)[arm]
        offset = generator.below(noise, size.astype(jnp.int32))
        values = jnp.asarray(self._samples.values, float)
        return values.at[first.astype(jnp.int32) + offset].get(
            mode="clip", wrap_negative_indices=False
        )


class UnitEmpirical(Empirical):
    """An `Empirical` bandit whose rewards all lie in [0, 1]."""

    support = (0.0, 1.0)
    sigma = 0.5
    family_name = "unit-empirical"
