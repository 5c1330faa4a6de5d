"""Policies that spend the whole horizon on finding the best arm, and drop arms in phases."""

import abc
import math
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import generator
from gregret_jax._support.errors import BadValue
from gregret_jax._support.loops import repeat_while
from gregret_jax.policies.base import Setting
from gregret_jax.policies.scores import ScorePolicy
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics


class _Phase(NamedTuple):
    """The state of the current phase of elimination."""

    number: jax.Array
    #: The pulls that this phase needs of each arm that is left.
    length: jax.Array
    left: jax.Array
    #: Each arm's pulls and reward sum from earlier phases, if this phase ignores them.
    earlier_pulls: jax.Array
    earlier_sums: jax.Array
    #: The seeds of the random ranks that break ties.
    seeds: tuple[jax.Array, jax.Array]


class _InPhases(ScorePolicy):
    """A policy that drops arms in phases. Any rounds left over go to the last arm standing."""

    shift_invariant: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True
    static_horizon: ClassVar[bool] = True
    #: Whether each phase starts its counts and means afresh.
    _forgets: ClassVar[bool]

    @abc.abstractmethod
    def _schedule(self, arms: int, horizon: int) -> list[tuple[int, int]]:
        """Return, for each phase, the pulls that it needs of an arm and how many arms it keeps."""

    def _require_rounds(self, least: int, arms: int, horizon: int) -> None:
        if horizon < least:
            raise BadValue(
                f"{type(self).__name__} needs a horizon of at least {least:,} on {arms:,} arms, "
                f"got {horizon:,}"
            )

    def _table(self, setting: Setting) -> jax.Array:
        phases = self._schedule(setting.arms, int(setting.horizon))
        return jnp.asarray([*phases, (2**31 - 1, 1)], jnp.int32)

    def initial_memory(self, setting: Setting, key: jax.Array) -> _Phase:
        pulls, seeds = (
            jnp.zeros(setting.arms, jnp.int32),
            generator.words_of(generator.stirred(key)),
        )
        length = self._table(setting)[0, 0]
        return _Phase(jnp.int32(0), length, pulls == 0, pulls, jnp.zeros(setting.arms), seeds)

    def next_memory(self, statistics: ArmStatistics, arm: jax.Array, reward: jax.Array) -> _Phase:
        table, arms = self._table(statistics.setting), statistics.setting.arms

        def is_over(phase: _Phase) -> jax.Array:
            return ~(phase.left & (statistics.pulls - phase.earlier_pulls < phase.length)).any()

        def following(phase: _Phase) -> _Phase:
            counts = jnp.maximum(statistics.pulls - phase.earlier_pulls, 1)
            means = jnp.where(phase.left, (statistics.sums - phase.earlier_sums) / counts, -jnp.inf)
            ties = generator.hashed(phase.seeds, phase.number * arms + jnp.arange(arms))
            left = jnp.lexsort((ties, -means)).argsort() < table[phase.number, 1]
            after = phase._replace(
                number=phase.number + 1, length=table[phase.number + 1, 0], left=left
            )
            if self._forgets:
                after = after._replace(earlier_pulls=statistics.pulls, earlier_sums=statistics.sums)
            return jax.tree.map(lambda a, b: jnp.where(is_over(phase), a, b), after, phase)

        return repeat_while(is_over, following, statistics.memory, 1)

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        phase = statistics.memory
        # While a phase waits for late rewards, `lacking` falls below 0 and the arms still take
        # turns.
        lacking = phase.length - (statistics.pulls + statistics.pending - phase.earlier_pulls)
        return jnp.where(phase.left, lacking, -jnp.inf)

    def recommend(self, statistics: ArmStatistics) -> jax.Array:
        """Recommend the last arm left, or if late feedback has left several, the best of them."""
        is_known = statistics.memory.left & (statistics.pulls > 0)
        return jnp.where(is_known, statistics.means, -jnp.inf)


class SuccessiveRejects(_InPhases):
    """In phase k = 1, ..., K - 1, pull each arm that is left up to n_k pulls, and drop the worst.

    n_k = ceil((T - K) / (L (K + 1 - k))), with L = 1/2 + 1/2 + 1/3 + ... + 1/K. Audibert, Bubeck
    and Munos, "Best Arm Identification in Multi-Armed Bandits".
    """

    _forgets: ClassVar[bool] = False

    def check_size(self, arms: int, horizon: int) -> None:
        self._require_rounds(arms + 1, arms, horizon)

    def _schedule(self, arms: int, horizon: int) -> list[tuple[int, int]]:
        left = np.arange(arms, 1, -1)
        # The small margin stops a rounding error from lifting a whole number to the next one.
        lengths = np.ceil((horizon - arms) / (0.5 + (1 / left).sum()) / left * (1 - 1e-13))
        # Merge phases that end at the same count.
        return list(dict(zip(map(int, lengths), map(int, left - 1), strict=True)).items())


class SequentialHalving(_InPhases):
    """In each of L = ceil(log2 K) phases, pull the S arms that are left floor(T / (L S)) times.

    The better half, rounded up, go on, by that phase's rewards alone. Karnin, Koren and Somekh,
    "Almost Optimal Exploration in Multi-Armed Bandits", as in chapter 33 of Lattimore and
    Szepesvári, "Bandit Algorithms".
    """

    _forgets: ClassVar[bool] = True

    def check_size(self, arms: int, horizon: int) -> None:
        self._require_rounds(arms * (arms - 1).bit_length(), arms, horizon)

    def _schedule(self, arms: int, horizon: int) -> list[tuple[int, int]]:
        phases = (arms - 1).bit_length()
        sizes = [math.ceil(arms / 2**phase) for phase in range(phases)]
        return [(max(horizon // (phases * size), 1), math.ceil(size / 2)) for size in sizes]
