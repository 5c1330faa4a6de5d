"""Simple policies: greedy, uniform, softmax, explore-then-commit and elimination."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import Real
from gregret_jax.policies.base import Setting
from gregret_jax.policies.fields import option, parameter
from gregret_jax.policies.scores import BonusPolicy, ScorePolicy, where_pulled
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics


def _has_no_initial(policy: Any) -> bool:
    return policy.initial is None


class Greedy(BonusPolicy):
    """Pull each arm once, and from then on the arm with the best mean.

    Given `initial`, no pull is forced, and an unpulled arm counts as having that mean.
    """

    initial: Real | None = option("initial", checks.moderate)

    monotone_bonus: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True
    shift_invariant: ClassVar[Any] = property(_has_no_initial)

    def unpulled_index(self) -> Real | None:
        return self.initial

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        return jnp.zeros_like(count)


class Uniform(ScorePolicy):
    """Pull an arm at random in every round."""

    shift_invariant: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        return jnp.zeros_like(statistics.counts)


class EpsilonGreedy(ScorePolicy):
    """Pull each arm once. Then pull any arm with probability epsilon, and otherwise the leader.

    Sutton and Barto, "Reinforcement Learning: An Introduction". `initial` is as for `Greedy`.
    """

    epsilon: Real = parameter("epsilon", 0.1, checks.share, tune=(0.005, 1))
    initial: Real | None = option("initial", checks.moderate)

    shift_invariant: ClassVar[Any] = property(_has_no_initial)
    symmetric: ClassVar[bool] = True

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        means = where_pulled(statistics, statistics.means, self.initial)
        return jnp.where(noise.flip(self.epsilon) & (means < jnp.inf), 0, means)


class Softmax(ScorePolicy):
    """Pull each arm once. Then pull each with a chance in proportion to exp(mean / temperature).

    Kuleshov and Precup, "Algorithms for the multi-armed bandit problem". `initial` is as for
    `Greedy`.
    """

    temperature: Real = parameter("temperature", 0.1, checks.positive, tune=(0.001, 1))
    initial: Real | None = option("initial", checks.moderate)

    shift_invariant: ClassVar[Any] = property(_has_no_initial)
    symmetric: ClassVar[bool] = True

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        means = where_pulled(statistics, statistics.means, self.initial)
        return means + self.temperature * noise.gumbel()


class ExploreThenCommit(ScorePolicy):
    """Pull each arm m times, and from then on the one that had the best mean.

    By default m = ceil((T / K)^(2/3)). Chapter 6 of Lattimore and Szepesvári, "Bandit Algorithms".
    """

    m: Real | None = parameter("m", None, checks.optional_count, tune=(1, None), whole=True)

    shift_invariant: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True

    def _pulls_each(self, setting: Setting) -> jax.Array:
        # The small margin stops a rounding error from lifting a whole number to the next one.
        usual = jnp.ceil((setting.horizon / setting.arms) ** (2 / 3) * (1 - 1e-6))
        return jnp.minimum(usual if self.m is None else self.m, 2e9).astype(jnp.int32)

    def initial_memory(self, setting: Setting, key: jax.Array) -> Any:
        """Return None, or under late feedback a mask of the chosen arm and ranks to break ties."""
        if not setting.late_feedback:
            return None
        seeds = generator.words_of(generator.stirred(key))
        ranks = generator.hashed(seeds, jnp.arange(setting.arms))
        return jnp.zeros(setting.arms, bool), ranks

    def next_memory(self, statistics: ArmStatistics, arm: jax.Array, reward: jax.Array) -> Any:
        if statistics.memory is None:
            return None
        chosen, ranks = statistics.memory
        is_explored = statistics.pulls.min() >= self._pulls_each(statistics.setting)
        is_best = statistics.means == statistics.means.max()
        is_best &= ranks == jnp.where(is_best, ranks, 0).max()
        return jnp.where(is_explored & ~chosen.any(), is_best, chosen), ranks

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        pulls, setting = statistics.pulls + statistics.pending, statistics.setting
        if setting.late_feedback:
            return jnp.where(statistics.memory[0], jnp.inf, pulls.min() - pulls)
        each = self._pulls_each(setting)
        this_pass = statistics.t // setting.arms
        exploring = jnp.where(pulls > this_pass, -jnp.inf, 0)
        committed = jnp.where(pulls > each, jnp.inf, statistics.means)
        return jnp.where(this_pass < each, exploring, committed)


class SuccessiveElimination(ScorePolicy):
    """Pull the arms in turn. After each pass, drop those more than 2 r below the best mean.

    r = sigma sqrt(a log T / N). Even-Dar, Mannor and Mansour, "Action Elimination and Stopping
    Conditions for the Multi-Armed Bandit and Reinforcement Learning Problems". At a = 8 and
    sigma = 1/2, r is the radius in Slivkins, "Introduction to Multi-Armed Bandits".
    """

    a: Real = parameter("a", 8.0, checks.non_negative, tune=(0.02, 8))

    shift_invariant: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True

    def initial_memory(self, setting: Setting, key: jax.Array) -> jax.Array:
        """Return a mask of the arms that are left, which at first is all of them."""
        return jnp.ones(setting.arms, bool)

    def next_memory(
        self, statistics: ArmStatistics, arm: jax.Array, reward: jax.Array
    ) -> jax.Array:
        pulls, setting, left = statistics.pulls, statistics.setting, statistics.memory
        means = jnp.where(left, statistics.means, -jnp.inf)
        radius = setting.sigma * jnp.sqrt(self.a * jnp.log(setting.horizon) / pulls)
        survivors = means + radius >= (means - radius).max()
        is_mid_pass = (left & ~_pulled_least(left, pulls)).any()
        return jnp.where(is_mid_pass, left, survivors)

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        is_due = _pulled_least(statistics.memory, statistics.pulls + statistics.pending)
        return jnp.where(is_due, 0, -jnp.inf)


def _pulled_least(left: jax.Array, pulls: jax.Array) -> jax.Array:
    """Return a mask of the arms that have the fewest pulls among those `left`."""
    return left & (pulls == jnp.where(left, pulls, jnp.iinfo(pulls.dtype).max).min())
