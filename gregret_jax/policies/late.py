"""Wrappers under which a policy is told of its rewards late."""

import abc
import inspect
import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.tracing import operations_on
from gregret_jax.policies.base import Policy, Setting, batch_shape, observed_shape
from gregret_jax.policies.scores import (
    ScorePolicy,
    checked_arm,
    guarded_scores,
    is_symmetric,
    plays_by_scores,
)
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics

#: The most rewards that one run may be waiting for.
MAX_WAITING = 100_000
_MOST_ENDS, _SETTLES_EVERY = 10_000, 64
# These forward the inner policy's declarations. Each wrapper sets them itself, since a subclass
# that overrides a formula loses its parent's declarations.
_SHIFT_INVARIANT = property(lambda self: self.policy.shift_invariant)
_SYMMETRIC = property(lambda self: is_symmetric(self.policy))


class _Late(ScorePolicy):
    """The base of wrappers that hold back a policy's rewards.

    It forwards the declarations that late feedback cannot break, which a monotone bonus is not.
    """

    policy: Policy

    def __check_init__(self) -> None:
        batch_shape(inner := self.policy)
        learning = inner.next_memory if plays_by_scores(inner) else inner.update
        if inner.chance_of and "chance" not in inspect.signature(learning).parameters:
            raise BadType(
                f"{type(inner).__name__} writes chance_of, so its {learning.__name__} must take "
                "chance=None, and weight a late reward by that"
            )

    @property
    def full_information(self) -> bool:  # type: ignore[override]
        return self.policy.full_information

    @property
    def supported_rewards(self) -> tuple[str, ...] | None:  # type: ignore[override]
        return self.policy.supported_rewards

    @property
    def static_horizon(self) -> bool:  # type: ignore[override]
        return self.policy.static_horizon

    @property
    def recommend(self) -> Callable | None:
        return self._on_what_was_told(self.policy.recommend)

    @property
    def chance_of(self) -> Callable | None:
        return self._on_what_was_told(self.policy.chance_of)

    def check_size(self, arms: int, horizon: int) -> None:
        self.policy.check_size(arms, horizon)

    @abc.abstractmethod
    def _told(self, statistics: ArmStatistics) -> Any:
        """Return the inner policy's state, which counts only the rewards that it was told of."""

    def _on_what_was_told(self, method: Callable | None) -> Callable | None:
        """Return an inner policy's method as a function of the wrapper's state, or None."""
        return method and (lambda statistics, *rest: method(self._told(statistics), *rest))

    def _chance(self, statistics: ArmStatistics, arm: jax.Array, given: Any) -> dict[str, Any]:
        """Return the `chance=` keyword for the inner update, or none if the policy takes none.

        An outer wrapper passes the chance as `given`, and otherwise it is computed here.
        """
        if not (chance_of := self.chance_of):
            return {}
        return {"chance": chance_of(statistics, arm) if given is None else given}

    def _inner_setting(self, setting: Setting) -> Setting:
        inner = setting._told_to(self.policy, setting.sigma, late=True)
        return self.policy._assumed(inner) if plays_by_scores(self.policy) else inner

    def _packed(self, state: Any) -> Any:
        """Return the inner state without the fields that `_unpacked` restores, to save time."""
        if not plays_by_scores(self.policy):
            return state
        return state._replace(counts=None, t=None, setting=None, held_back=None)

    def _unpacked(self, state: Any, statistics: ArmStatistics, t: jax.Array) -> Any:
        """Return the full inner state after `t` rewards. The wrapper's `statistics` count all."""
        if isinstance(self.policy, ScorePolicy) and isinstance(state, ArmStatistics):
            state = state._replace(held_back=statistics.pulls + statistics.pending - state.pulls)
        if not plays_by_scores(self.policy):
            return state
        counts = jnp.where(self.full_information, t, state.pulls).astype(float)
        return state._replace(counts=counts, t=t, setting=self._inner_setting(statistics.setting))

    def _inner_scores(self, state: Any, arms: int, noise: ArmNoise) -> jax.Array:
        if plays_by_scores(self.policy):
            return guarded_scores(self.policy, state, noise)
        arm = checked_arm(self.policy, state, noise.key())
        return jnp.where((arm >= 0) & (arm < arms), 1.0 * (jnp.arange(arms) == arm), jnp.nan)

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        return self._inner_scores(self._told(statistics), statistics.setting.arms, noise)


def _before(statistics: ArmStatistics, arm: jax.Array) -> ArmStatistics:
    """Return a wrapper's statistics with t and the pulls as they were before `arm` was pulled."""
    pulled = jnp.arange(len(statistics.pulls)) == arm
    return statistics._replace(t=statistics.t - 1, pulls=statistics.pulls - pulled)


def _count(name: str, least: int, most: int, **keywords: Any) -> Any:
    """Return a static field for a whole number within these limits."""

    def checked(value: Any) -> int | None:
        is_left_out = value is None and "default" in keywords
        return None if is_left_out else checks.whole_number(name, value, least, most)

    return eqx.field(static=True, converter=checked, **keywords)


def _rising_rounds(ends: Any) -> tuple[int, ...] | None:
    if ends is None:
        return None
    if np.ndim(ends) > 1 or not 0 < np.size(ends) <= _MOST_ENDS:
        raise BadValue(
            f"ends must list from 1 to {_MOST_ENDS:,} rounds, as in [100, 1000], got shape "
            f"{np.shape(ends)}"
        )
    rounds = [checks.whole_number("each of ends", x, 1, checks.MAX_HORIZON) for x in np.ravel(ends)]
    for earlier, later in itertools.pairwise(rounds):
        if later <= earlier:
            raise BadValue(
                f"ends must rise strictly, got {later} after {earlier}; list the round at which "
                "each batch ends, and not its size"
            )
    return tuple(rounds)


class Batched(_Late):
    """Wraps `policy`, and tells it of its rewards only at the end of each batch, in order.

    Give exactly one of these:

    - `size`: after t rounds it has been told of the first size * (t // size).
    - `batches`: the same, with a size of T / batches, rounded up.
    - `ends`: the rounds after which it is told, strictly rising. Those at or past T are ignored,
      and the last batch ends at T.
    """

    size: int | None = _count("size", 1, 2**31 - 1, default=None)
    batches: int | None = _count("batches", 1, 2**31 - 1, default=None)
    ends: tuple[int, ...] | None = eqx.field(
        static=True, default=None, kw_only=True, converter=_rising_rounds
    )

    shift_invariant: ClassVar[Any] = _SHIFT_INVARIANT
    symmetric: ClassVar[Any] = _SYMMETRIC

    def __check_init__(self) -> None:
        if [self.size, self.batches, self.ends].count(None) != 2:
            raise BadValue(
                f"Batched needs exactly one of size, batches and ends, got size={self.size}, "
                f"batches={self.batches} and ends={self.ends}; as text, ends are written 100:1000"
            )

    @property
    def static_horizon(self) -> bool:  # type: ignore[override]
        return self.policy.static_horizon or self.size is None

    @property
    def keeps_squares(self) -> bool:  # type: ignore[override]
        return plays_by_scores(self.policy) and self.policy.keeps_squares

    def _last_end(self, statistics: ArmStatistics) -> jax.Array:
        """Return the round at which the latest finished batch ended, or 0."""
        t = statistics.t
        horizon: Any = statistics.setting.horizon
        if self.ends is None:
            return t - t % (self.size or -(-int(horizon) // int(self.batches or 1)))
        ends = np.array([*(x for x in self.ends if x < horizon), horizon], np.int32)
        return jnp.where(ends <= t, ends, 0).max()

    def initial_memory(self, setting: Setting, key: jax.Array) -> tuple[Any, Any]:
        """Return an inner state that is updated every round, and a copy from the last batch's end.

        For a `ScorePolicy` the first is just its memory, since this wrapper has the same
        statistics.
        """
        state = self.policy.init(self._inner_setting(setting), key)
        return state.memory if plays_by_scores(self.policy) else state, self._copy(state)

    def _copy(self, state: Any) -> dict[str, Any]:
        """Return what is frozen for a batch: the inner scores if they are fixed, or the state."""
        inner = self.policy
        if plays_by_scores(inner) and not (inner.recommend or inner.chance_of):
            noise = ArmNoise((jnp.uint32(0), jnp.uint32(0)), state.setting.arms)

            def scores(pending: jax.Array | None) -> jax.Array:
                return guarded_scores(inner, state._replace(held_back=pending), noise)

            if not (operations_on(scores, state.pulls) or noise.is_used):
                return {"scores": scores(None)}
        return {"state": self._packed(state)}

    def _told(self, statistics: ArmStatistics) -> Any:
        return self._unpacked(statistics.memory[1]["state"], statistics, self._last_end(statistics))

    def next_memory(
        self, statistics: ArmStatistics, arm: jax.Array, reward: jax.Array, chance: Any = None
    ) -> tuple[Any, Any]:
        (current, copy), inner = statistics.memory, self.policy
        late = self._chance(_before(statistics, arm), arm, chance)
        if plays_by_scores(inner):
            setting = self._inner_setting(statistics.setting)
            state = statistics._replace(setting=setting, memory=current)
            current = inner.next_memory(state, arm, reward, **late)
            state = state._replace(memory=current)
        else:
            state = current = inner.update(current, arm, reward, **late)
        is_end = statistics.t == self._last_end(statistics)
        return current, jax.lax.cond(is_end, lambda: self._copy(state), lambda: copy)

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        copy = statistics.memory[1]
        return copy["scores"] if "scores" in copy else super().score_arms(statistics, noise)


class Delayed(_Late):
    """Wraps `policy`, and tells it of each reward so many `rounds` late.

    After t rounds it has been told of the first t - rounds. Memory grows with the delay alone.
    """

    rounds: int = _count("the delay in rounds", 0, MAX_WAITING)

    shift_invariant: ClassVar[Any] = _SHIFT_INVARIANT
    symmetric: ClassVar[Any] = _SYMMETRIC

    def check_size(self, arms: int, horizon: int) -> None:
        super().check_size(arms, horizon)
        if self.full_information and self.rounds * arms > MAX_WAITING:
            raise BadValue(
                f"under full information on {arms:,} arms the delay must be at most "
                f"{MAX_WAITING // arms:,} rounds (the limit), got {self.rounds:,}"
            )

    def initial_memory(self, setting: Setting, key: jax.Array) -> tuple[Any, Any]:
        """Return the inner state, and ring buffers of each round's arm, reward and chance."""
        state, size = self.policy.init(self._inner_setting(setting), key), self.rounds + 1
        rewards = jnp.zeros((size, *observed_shape(self, setting.arms)))
        chances = {"chance": jnp.ones(size)} if self.chance_of else {}
        return self._packed(state), (jnp.full(size, -1, jnp.int32), rewards, chances)

    def _told(self, statistics: ArmStatistics) -> Any:
        t = jnp.maximum(statistics.t - self.rounds, 0)
        return self._unpacked(statistics.memory[0], statistics, t)

    def next_memory(
        self, statistics: ArmStatistics, arm: jax.Array, reward: jax.Array, chance: Any = None
    ) -> tuple[Any, Any]:
        (old, ring), t, inner = statistics.memory, statistics.t, self.policy
        before, size = _before(statistics, arm), np.uint32(self.rounds + 1)
        # The buffer has one spare row, so the write can come before the read and XLA need not copy
        # it.
        newest, oldest = ((t + x).astype(jnp.uint32) % size for x in (0, 1))
        row = arm, reward, self._chance(before, arm, chance)
        ring = jax.tree.map(
            lambda x, y: jax.lax.dynamic_update_index_in_dim(x, jnp.asarray(y, x.dtype), newest, 0),
            ring,
            row,
        )
        arm, reward, late = jax.tree.map(
            lambda x: jax.lax.dynamic_index_in_dim(x, oldest, 0, False), ring
        )

        def if_told(new: Any, old: Any) -> Any:
            return jax.tree.map(lambda a, b: jnp.where(t > self.rounds, a, b), new, old)

        if not plays_by_scores(inner):
            return if_told(inner.update(old, arm, reward, **late), old), ring
        # Do what `update` does, but settle the compensated sums only now and then, which is twice
        # as fast.
        state = inner._counted(self._told(before), arm, reward)
        total = jax.lax.cond(t % _SETTLES_EVERY == 0, state.total.settle, lambda: state.total)
        pending = statistics.pulls + statistics.pending - state.pulls
        state = state._replace(total=total, held_back=pending)
        memory = if_told(inner.next_memory(state, arm, reward, **late), old.memory)
        return self._packed(state._replace(memory=memory)), ring
