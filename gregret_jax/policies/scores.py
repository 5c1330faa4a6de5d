"""The base classes of policies that pull the arm with the largest score.

Each is a special case of the one before. All their formulas are for one run.
"""

import abc
from typing import Any, ClassVar, TypeGuard

import chex
import equinox as eqx
import jax
import jax.numpy as jnp

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import PerArm, Real, over_axis
from gregret_jax._support.declarations import is_library_code, keeps, owner, rewritten
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.nan_flow import decided_by_nan
from gregret_jax._support.settings import usual_settings
from gregret_jax._support.tracing import fingerprint, operations_on
from gregret_jax._support.xla_hints import computed_once
from gregret_jax.policies.base import (
    Policy,
    Setting,
    batch_shape,
    observed_shape,
    weights_hint,
)
from gregret_jax.policies.fields import leaves_of, one_of_batch
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics, Total, with_square
from gregret_jax.rewards import Family

# The optional methods of a `ScorePolicy` that the engines call. If a subclass overrides any other
# step, the engines cannot play it by its scores alone.
_CALLED = {"initial_memory", "next_memory", "recommend", "chance_of"}
#: The arm number that is selected if a NaN decides the choice.
NO_ARM = -1


def returned(policy: object, method: str, value: Any, shape: tuple[int, ...]) -> jax.Array:
    """Return a method's result as an array, or raise if it does not have this shape."""
    array = jnp.asarray(value)
    try:
        chex.assert_shape(array, shape)
    except AssertionError:
        wanted = "one value for each arm" if shape else "one number"
        raise BadValue(
            f"{type(policy).__name__}.{method} must return {wanted}, got shape {array.shape}"
        ) from None
    return array


def _optional_sigma(sigma: Any) -> Real | PerArm | None:
    return None if sigma is None else checks.noise_scales(sigma)


class ScorePolicy(Policy):
    """Pull the arm with the largest of `score_arms`. Ties break uniformly.

    `sigma` is the noise level that the policy assumes: a number, or `per_arm` values. It defaults
    to the largest of the bandit's.
    """

    sigma: Real | PerArm | None = eqx.field(default=None, kw_only=True, converter=_optional_sigma)

    #: Whether the statistics also have `squares`, which makes a round a little slower.
    keeps_squares: ClassVar[bool] = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        scorer = owner(cls, "score_arms")
        if callable(getattr(cls, "index", None)) and not hasattr(scorer, "index"):
            place = cls.__mro__.index
            if place(owner(cls, "index")) < place(scorer):
                raise BadType(
                    f"{cls.__name__} writes index, which {scorer.__name__} never calls; subclass "
                    "gr.IndexPolicy, or write score_arms"
                )
        super().__init_subclass__(**keywords)

    @abc.abstractmethod
    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        """Return the scores for the coming round, `[arms]`, including those of unpulled arms."""

    def initial_memory(self, setting: Setting, key: jax.Array) -> Any:
        """Return a pytree of arrays, for a policy that must keep more than the statistics.

        `key` is the run's own, for a memory that needs randomness.
        """
        return None

    def next_memory(self, statistics: ArmStatistics, arm: jax.Array, reward: jax.Array) -> Any:
        """Return the memory after `arm` paid `reward`. The statistics already count that round.

        If the policy writes `chance_of`, this must also take `chance=None`.
        """
        return statistics.memory

    @usual_settings()
    def init(self, setting: Setting, key: jax.Array | None = None) -> ArmStatistics:
        if shape := batch_shape(self):
            hint = weights_hint(self)
            raise BadValue(f"init plays one run, got a batch of shape {shape}; use jax.vmap{hint}")
        setting = self._assumed(setting)
        pulls, total = jnp.zeros(setting.arms, jnp.int32), Total.zeros(setting.arms)
        memory = self.initial_memory(
            setting, generator.as_keys((jnp.uint32(0), jnp.uint32(0))) if key is None else key
        )
        squares, counts = total if self.keeps_squares else None, pulls.astype(float)
        return ArmStatistics(pulls, counts, total, jnp.int32(0), setting, memory, squares)

    def _assumed(self, setting: Setting) -> Setting:
        """Return the setting with the policy's own sigma, if it has one, and arrays for numbers."""
        sigma = setting.sigma if self.sigma is None else self.sigma
        if isinstance(sigma, PerArm):
            sigma = checks.arm_values("the policy's sigma", sigma, setting.arms)
        return setting._told_to(self, jnp.asarray(sigma, float), setting.late_feedback)

    @usual_settings()
    def select(self, state: ArmStatistics, key: jax.Array) -> jax.Array:
        """Return the arm with the largest score, or -1 if a score is NaN."""
        # Avoid `jax.random.bits`, which takes several times as long to compile.
        (word, first), (_, second) = generator.random_words(key, jnp.arange(2))
        scores = checked_scores(self, state, (first, second))
        ranks = generator.tie_codes(len(scores)) * (word | 1)
        arm = jnp.where(scores == scores.max(), ranks, 0).argmax().astype(jnp.int32)
        return jnp.where(jnp.isnan(scores).any(), NO_ARM, arm)

    @usual_settings()
    def update(
        self, state: ArmStatistics, arm: jax.Array, reward: jax.Array, **late: jax.Array
    ) -> ArmStatistics:
        arm, reward = jnp.asarray(arm, jnp.int32), jnp.asarray(reward, float)
        if reward.shape != (shape := observed_shape(self, len(state.pulls))):
            name = type(self).__name__
            raise BadValue(f"{name} takes a reward of shape {shape}, got {reward.shape}")
        state = self._counted(state, arm, reward)
        state = state._replace(total=state.total.settle())
        return state._replace(memory=self.next_memory(state, arm, reward, **late))

    def _counted(self, state: ArmStatistics, arm: jax.Array, reward: jax.Array) -> ArmStatistics:
        """Return the statistics with this round added. The memory is not updated."""
        pulled = jnp.arange(state.setting.arms) == arm
        pulls, t = state.pulls + pulled, state.t + 1
        counts = jnp.where(self.full_information, t, pulls).astype(float)
        total = state.total.plus(jnp.where(pulled | self.full_information, reward, 0))
        squares = with_square(state.total_of_squares, arm, reward)
        return state._replace(
            pulls=pulls, counts=counts, total=total, t=t, total_of_squares=squares
        )


def checked_scores(
    policy: ScorePolicy, statistics: ArmStatistics, seeds: tuple[jax.Array, jax.Array]
) -> jax.Array:
    """Return `guarded_scores`, with the noise that these seeds give."""
    return guarded_scores(policy, statistics, ArmNoise(seeds, statistics.setting.arms))


def guarded_scores(policy: ScorePolicy, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
    """Return the policy's scores for the coming round, with NaN wherever a NaN affected one."""

    def score(statistics: ArmStatistics) -> jax.Array:
        scores = policy.score_arms(statistics, noise)
        return returned(policy, "score_arms", scores, statistics.pulls.shape).astype(float)

    if is_library_code(type(policy)):
        return score(statistics)
    scores, is_spoilt = decided_by_nan(score, statistics, never_nan=statistics.counts)
    return scores if is_spoilt is False else jnp.where(is_spoilt, jnp.nan, scores)


def checked_arm(policy: Policy, state: Any, key: jax.Array) -> jax.Array:
    """Return the arm that the policy selects, or `NO_ARM` if a NaN decided it."""
    arm, is_spoilt = decided_by_nan(policy.select, state, key)
    if arm.shape or not jnp.issubdtype(arm.dtype, jnp.integer):
        raise BadType(
            f"{type(policy).__name__}.select must return one integer, got {arm.dtype} of shape "
            f"{arm.shape}"
        )
    return jnp.where(is_spoilt, NO_ARM, arm.astype(jnp.int32))


class IndexPolicy(ScorePolicy):
    """Pull the arm with the largest `index`. An unpulled arm goes first; ties break uniformly."""

    @abc.abstractmethod
    def index(
        self, means: jax.Array, counts: jax.Array, t: jax.Array, setting: Setting
    ) -> jax.Array:
        """Return one run's indices, `[arms]`, from its means and counts after `t` rounds.

        All are floats. The entries of unpulled arms, whose mean and count are 0, are ignored.
        """

    def unpulled_index(self) -> Real | None:
        """Optional: the index of an arm that has not been pulled, in place of infinity."""
        return None

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        counts, t = statistics.counts, statistics.t.astype(float)
        indices = self.index(statistics.means, counts, t, statistics.setting)
        indices = returned(self, "index", indices, counts.shape)
        return where_pulled(statistics, indices, self.unpulled_index())


def where_pulled(statistics: ArmStatistics, scores: jax.Array, initial: Real | None) -> jax.Array:
    """Return the scores, with `initial` for each unpulled arm, or infinity if that is None."""
    return jnp.where(statistics.counts == 0, jnp.inf if initial is None else initial, scores)


class BonusPolicy(IndexPolicy):
    """An index policy whose index is the empirical mean plus `bonus`."""

    shift_invariant: ClassVar[bool] = True
    #: Whether the bonus never rises with `count` and never falls with `t`, also where `count`
    #: exceeds `t`. That lets the leap engine play the policy.
    monotone_bonus: ClassVar[bool] = False
    #: Whether an `arm_index` that is not mean plus bonus never rises with `count`, and never falls
    #: with `t` or with the mean.
    monotone_index: ClassVar[bool] = False

    @abc.abstractmethod
    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        """Return the bonus of an arm with `count` >= 1 rewards after `t` rounds, both floats."""

    def arm_index(
        self, mean: jax.Array, count: jax.Array, t: jax.Array, setting: Setting
    ) -> jax.Array:
        """Return one arm's index. Override it if that is not mean plus bonus, as for kl-UCB."""
        return mean + returned(self, "bonus", self.bonus(count, t, setting), ())

    def index(
        self, means: jax.Array, counts: jax.Array, t: jax.Array, setting: Setting
    ) -> jax.Array:
        return over_axis(0, self.arm_index, means, jnp.maximum(counts, 1), t, setting)


class EpochPolicy(BonusPolicy):
    """A bonus policy that keeps to the arm it chose until that arm's count reaches `epoch_end`."""

    shift_invariant: ClassVar[bool] = True

    @abc.abstractmethod
    def epoch_end(self, count: jax.Array, setting: Setting) -> jax.Array:
        """Return the count at which an epoch ends, if it starts at the integer `count`."""

    def initial_memory(self, setting: Setting, key: jax.Array) -> Any:
        """Return the count at which each arm's epoch ends, and under late feedback the leaders."""
        ends = jnp.zeros(setting.arms, jnp.int32)
        return (ends, ends == 0) if setting.late_feedback else ends

    def next_memory(self, statistics: ArmStatistics, arm: jax.Array, reward: jax.Array) -> Any:
        count = statistics.pulls[arm] - 1
        length = self.epoch_end(count, statistics.setting).astype(jnp.int32) - count
        length = computed_once(length, jnp.minimum(count + 1, 1))
        if not statistics.setting.late_feedback:
            return statistics.memory + (statistics.pulls > statistics.memory) * length
        # A late pull starts an epoch only if the policy would still have chosen that arm.
        ends, leads = statistics.memory
        starts = (jnp.arange(len(ends)) == arm) & leads & (count >= ends)
        ends = jnp.where(starts, count + length, ends)
        scores = self._scores(statistics._replace(held_back=None), ends)
        return ends, scores == scores.max()

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        memory = statistics.memory
        return self._scores(statistics, memory[0] if statistics.setting.late_feedback else memory)

    def _scores(self, statistics: ArmStatistics, ends: jax.Array) -> jax.Array:
        scores = IndexPolicy.score_arms(self, statistics, None)  # type: ignore[arg-type]
        return jnp.where(statistics.pulls + statistics.pending < ends, jnp.inf, scores)


def plays_by_scores(policy: Policy) -> TypeGuard[ScorePolicy]:
    """Return whether the policy keeps `ScorePolicy`'s steps, so its scores decide its play."""
    return isinstance(policy, ScorePolicy) and rewritten(type(policy), ScorePolicy) <= _CALLED


def recommendation(policy: Policy, state: Any, arms: int) -> jax.Array:
    """Return each arm's share of the policy's recommendation, or NaN if that is not valid."""
    found, is_spoilt = decided_by_nan(policy.recommend, state)
    if not found.ndim and jnp.issubdtype(found.dtype, jnp.integer):
        is_chosen = jnp.arange(arms) == found
    elif found.shape == (arms,):
        is_chosen = (found == found.max()) & ~jnp.isnan(found).any()
    else:
        raise BadType(
            f"{type(policy).__name__}.recommend must return one integer, or a score for each arm; "
            f"got {found.dtype} of shape {found.shape}"
        )
    return jnp.where(jnp.any(is_spoilt), jnp.nan, is_chosen / is_chosen.sum())


def is_symmetric(policy: Policy) -> bool:
    """Return whether the policy treats all arms alike, by its form or by its declaration."""
    is_alike = scores_each_arm_alone(policy) or policy.symmetric
    return is_alike and all(leaf.role != "per arm" for leaf in leaves_of(policy))


def scores_each_arm_alone(policy: Policy) -> bool:
    return plays_as(policy, BonusPolicy) or plays_as(policy, EpochPolicy)


def plays_as(policy: Policy, base: type) -> bool:
    """Return whether the policy plays as `base` does, differing only in its `arm_index`."""
    if not isinstance(policy, base) or policy.full_information or policy.static_horizon:
        return False
    if rewritten(type(policy), base) - {"arm_index", "unpulled_index", "recommend"}:
        return False
    return isinstance(policy, IndexPolicy) and policy.unpulled_index() is None


def ignores_t(policy: BonusPolicy, setting: Setting) -> bool:
    """Return whether the policy's traced index is independent of the round t."""
    if jnp.ndim(setting.sigma):
        return False
    return not operations_on(lambda t: policy.arm_index(jnp.ones(()), jnp.ones(()), t, setting))


def adds_its_bonus(policy: Policy, arms: int, family: Family) -> bool:
    """Whether a `BonusPolicy`'s `arm_index` is the mean plus the bonus on this family."""
    kind: Any = type(policy)
    if keeps(kind, BonusPolicy, "arm_index"):
        return True
    build, numbers = one_of_batch(policy)
    arguments = numbers, 1.0, 1.0, 1.0, Setting(arms, 1.0, 1.0, family)

    def digest(index: Any) -> str:
        return fingerprint(lambda numbers, *x: index(build(numbers), *x), *arguments).digest

    return digest(kind.arm_index) == digest(BonusPolicy.arm_index)
