"""How the scan asks a policy for its arm: by its steps, or more cheaply by its scores."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from gregret_jax._support.arrays import Real, over_axis
from gregret_jax._support.generator import random_words
from gregret_jax._support.tracing import operations_on, split_at_last
from gregret_jax._support.xla_hints import computed_once
from gregret_jax.engines.argmax import pick_largest, pick_near_largest
from gregret_jax.engines.job import Layout
from gregret_jax.engines.noise import BLOCK, Streams, fold_in_all, tie_words
from gregret_jax.engines.pulled import FEW_ARMS, Pulled, pulled_arm
from gregret_jax.policies import ArmStatistics, BonusPolicy, Setting
from gregret_jax.policies.scores import (
    adds_its_bonus,
    checked_arm,
    checked_scores,
    ignores_t,
    plays_as,
    plays_by_scores,
    recommendation,
)
from gregret_jax.policies.statistics import Total, with_square


class Playing(NamedTuple):
    """The state of a tile's runs. Each array but `t` has the lanes on its last axis."""

    t: jax.Array
    pulls: jax.Array
    total: Total
    #: The sums of the rewards' scores, if the family's likelihood needs them.
    reward_scores: jax.Array | None
    #: The player's own state, such as the policy's state or the arms' scores.
    own: Any
    #: The runs' log-likelihood ratios, as in `Reading.log_ratios`.
    log_ratios: jax.Array | None = None


class _Player:
    """What every player shares. A player chooses each round's arms, and learns from the rewards."""

    #: After this many rounds, the recent reward sums are folded into the totals.
    settles_every = BLOCK

    def __init__(self, layout: Layout, streams: Streams) -> None:
        self._layout, self._streams, self._outline = layout, streams, layout.program.outline

    def before_block(self, runs: Playing) -> Any:
        return runs.own


class _BySteps(_Player):
    """Plays any policy, through `init`, `select` and `update`."""

    def __init__(self, layout: Layout, streams: Streams, axis: int) -> None:
        """`axis` is the axis of the policy's state that holds the lanes."""
        super().__init__(layout, streams)
        self._kind, self._axis = type(self._outline), axis

    def start(self, runs: Playing, setting: Setting) -> Any:
        return self._layout.each_run(self._kind.init, setting, self._streams.init, axis=self._axis)

    def randomness(self, rounds: jax.Array) -> Any:
        return fold_in_all(self._streams.select, rounds)

    def choose(self, runs: Playing, keys: Any, wanted: Any) -> Pulled:
        arms = self._layout.each_run(checked_arm, runs.own, keys, axis=self._axis)
        return pulled_arm(arms if wanted is None else jnp.where(wanted, arms, -1), runs.pulls)

    def learn(self, runs: Playing, pulled: Pulled, observed: jax.Array, keys: Any) -> Any:
        arguments = runs.own, pulled.arm, jnp.moveaxis(observed, -1, self._axis)
        return self._layout.each_run(self._kind.update, *arguments, axis=self._axis)

    def recommendation(self, runs: Playing) -> jax.Array:
        formula = functools.partial(recommendation, arms=len(runs.pulls))
        return jnp.moveaxis(
            self._layout.each_run(formula, runs.own, axis=self._axis), self._axis, -1
        )


class Scored(NamedTuple):
    """The state of a player that chooses arms by their scores."""

    setting: Setting
    memory: Any
    #: The next round's scores. They are stored, or XLA would recompute them wherever they are read.
    scores: Any
    shortlist: Any = None
    total_of_squares: Total | None = None


class _ByScores(_Player):
    """Plays a `ScorePolicy` as its steps would, on the engine's statistics and with cheap noise."""

    def start(self, runs: Playing, setting: Setting) -> Scored:
        first = self._layout.each_run(type(self._outline).init, setting, self._streams.init)
        statistics = self._statistics(runs, first)
        seeds = random_words(self._streams.select, runs.t)
        scores = self._layout.each_run(checked_scores, statistics, seeds)
        return Scored(first.setting, first.memory, scores, None, first.total_of_squares)

    def randomness(self, rounds: jax.Array) -> Any:
        ties, select = self._streams.ties, self._streams.select
        return tie_words(ties, rounds[:, None]), random_words(select, rounds[:, None] + 1)

    def choose(self, runs: Playing, randomness: Any, wanted: Any) -> Pulled:
        return pick_largest(runs.own.scores, randomness[0])

    def learn(self, runs: Playing, pulled: Pulled, observed: jax.Array, randomness: Any) -> Scored:
        own, each_run = runs.own, self._layout.each_run
        kind: Any = type(self._outline)
        if plays_as(self._outline, BonusPolicy) and ignores_t(*self._layout.first(own.setting)):
            mean, count = _mean_and_count(runs, pulled)
            index = each_run(kind.arm_index, mean, count, runs.t.astype(float), own.setting)
            index = computed_once(index.astype(count.dtype), jnp.minimum(count, 1))
            return own._replace(scores=pulled.put(own.scores, index))
        own = self._remembered(runs, pulled, observed)
        inputs = self._statistics(runs, own), randomness[1]
        if not operations_on(lambda x: each_run(checked_scores, *x), inputs):
            return own
        return own._replace(scores=each_run(checked_scores, *inputs))

    def recommendation(self, runs: Playing) -> jax.Array:
        formula = functools.partial(recommendation, arms=len(runs.pulls))
        return self._layout.each_run(formula, self._statistics(runs, runs.own))

    def _remembered(self, runs: Playing, pulled: Pulled, observed: jax.Array) -> Scored:
        def after(policy: Any, statistics: ArmStatistics, *told: jax.Array) -> tuple:
            squares = with_square(statistics.total_of_squares, *told)
            return policy.next_memory(statistics._replace(total_of_squares=squares), *told), squares

        arguments = self._statistics(runs, runs.own), pulled.arm, observed
        memory, squares = self._layout.each_run(after, *arguments)
        return runs.own._replace(memory=memory, total_of_squares=squares)

    def _statistics(self, runs: Playing, own: Scored | ArmStatistics) -> ArmStatistics:
        full = self._outline.full_information
        counts = jnp.full(runs.pulls.shape, runs.t if full else runs.pulls, float)
        kept = own.setting, own.memory, own.total_of_squares
        return ArmStatistics(runs.pulls, counts, runs.total, runs.t, *kept)


class ByParts(_ByScores):
    """Plays a bonus policy on many arms, by storing the parts of each index that do not use t.

    A round then updates only the pulled arm's parts, and combines the stored parts with t. That is
    about 1.3 times as fast at 100 arms, and 1.5 times at 1,000.
    """

    def start(self, runs: Playing, setting: Setting) -> Scored:
        own, ones = super().start(runs, setting), jnp.ones(runs.pulls.shape)
        # An infinite mean makes an unpulled arm go first.
        parts = jax.vmap(self._parts, (0, 0, None))(ones * jnp.inf, ones, own.setting)
        return own._replace(scores=parts)

    def choose(self, runs: Playing, randomness: Any, wanted: Any) -> Pulled:
        scores = self._indices(runs.own.scores, runs.t, runs.own.setting)
        return pick_largest(scores, randomness[0])

    def learn(self, runs: Playing, pulled: Pulled, observed: jax.Array, randomness: Any) -> Scored:
        parts = self._pulled_parts(runs, pulled)
        return runs.own._replace(scores=list(map(pulled.put, runs.own.scores, parts)))

    def _indices(self, parts: list, t: Real, setting: Setting) -> jax.Array:
        def late(policy: BonusPolicy, parts: list, t: jax.Array, setting: Setting) -> jax.Array:
            return over_axis(0, _stages(policy, setting)[1], parts, t)

        # While arms are unpulled the bonus is not used, and it may be undefined for so small a t.
        t = jnp.maximum(t, setting.arms).astype(float)
        return self._layout.each_run(late, parts, t, setting)

    def _pulled_parts(self, runs: Playing, pulled: Pulled) -> list:
        return self._parts(*_mean_and_count(runs, pulled), runs.own.setting)

    def _parts(self, mean: jax.Array, count: jax.Array, setting: Setting) -> list:
        def early(policy: BonusPolicy, mean: jax.Array, count: jax.Array, setting: Setting) -> list:
            return _stages(policy, setting)[0](mean, count)

        return self._layout.each_run(early, mean, count, setting)


def _stages(policy: BonusPolicy, setting: Setting) -> tuple[Callable, Callable]:
    """Split the index into a function of the mean and count, and one of those parts and t."""
    return split_at_last(lambda m, n, t: policy.arm_index(m, n, t, setting), *jnp.ones(3))


def _mean_and_count(runs: Playing, pulled: Pulled) -> tuple[jax.Array, jax.Array]:
    count = pulled.peek(runs.pulls).astype(float)
    return pulled.peek(jax.tree.map(pulled.narrow, runs.total).value) / count, count


def has_parts(layout: Layout) -> bool:
    """Return whether `ByParts` can play this policy: a monotone bonus, on many arms.

    Such a bonus is finite or +inf at every point where `ByParts` evaluates it.
    """
    outline, arms = layout.program.outline, len(layout.lanes.means)
    is_monotone = plays_as(outline, BonusPolicy) and getattr(outline, "monotone_bonus", False)
    if arms <= FEW_ARMS or not is_monotone or jax.config.values["jax_disable_jit"]:
        return False
    policy, setting = layout.first(layout.assumed_setting(jnp.ones(())))
    is_sum = adds_its_bonus(policy, arms, layout.program.family.named)
    return is_sum and not jnp.ndim(setting.sigma)


class _Afresh(_ByScores):
    """Computes every score in every round, which on an accelerator costs less than keeping them."""

    def __init__(self, layout: Layout, streams: Streams, on_entries: bool) -> None:
        super().__init__(layout, streams)
        self._on_entries = on_entries

    def start(self, runs: Playing, setting: Setting) -> Scored:
        return super().start(runs, setting)._replace(scores=None)

    def randomness(self, rounds: jax.Array) -> Any:
        ties, select = self._streams.ties, self._streams.select
        return tie_words(ties, rounds[:, None]) | 1, random_words(select, rounds[:, None])

    def choose(self, runs: Playing, randomness: Any, wanted: Any) -> Pulled:
        statistics = self._statistics(runs, runs.own)
        scores = self._layout.each_run(checked_scores, statistics, randomness[1])
        return pick_near_largest(scores, randomness[0], wanted, self._on_entries)

    def learn(self, runs: Playing, pulled: Pulled, observed: jax.Array, randomness: Any) -> Scored:
        return self._remembered(runs, pulled, observed)


Player: TypeAlias = _ByScores | _BySteps


def player_of(layout: Layout, streams: Streams) -> Player:
    if not plays_by_scores(layout.program.outline):
        return _BySteps(layout, streams, axis=0)
    return ByParts(layout, streams) if has_parts(layout) else _ByScores(layout, streams)


def fused_player_of(layout: Layout, streams: Streams, on_entries: bool = False) -> Player:
    if not plays_by_scores(layout.program.outline):
        return _BySteps(layout, streams, axis=-1)
    return _Afresh(layout, streams, on_entries)
