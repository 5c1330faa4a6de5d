"""A player for hundreds of arms, which reads only the arms that can lead within a block of rounds.

Before each block, the arms are ranked by their index at the block's end, which with a monotone
bonus bounds the index throughout the block. The top arms are listed. If the best listed arm beats
the bound on all unlisted arms, it is chosen. Otherwise every arm is read, so the law is unchanged.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import Real, over_axis
from gregret_jax._support.declarations import is_users_claim
from gregret_jax._support.generator import hashed, uniform, words_of
from gregret_jax.engines.argmax import pick_largest
from gregret_jax.engines.job import Layout
from gregret_jax.engines.noise import BLOCK
from gregret_jax.engines.pulled import Position, Pulled, arm_numbers
from gregret_jax.engines.scan.players import ByScores, Playing, Scored, mean_and_count
from gregret_jax.policies import BonusPolicy, Setting
from gregret_jax.policies.scores import adds_its_bonus, ignores_t, plays_as

MANY_ARMS = 500
# The usual length of the shortlist, which allows a new arm in each round of a block, and its
# capacity.
_USUALLY_LISTED, _LENGTH = 90, 110
# The threshold is found from the maxima of this many groups of arms, to within this many arms.
_GROUPS, _LEEWAY = 256, 3
_MOST_STEPS = 32
# A mean that puts an unpulled arm's index above that of any pulled arm.
_UNPULLED = 1e30


class _Shortlist(NamedTuple):
    #: `[length, lanes]`. Spare places have a number past the last arm, and an index of -inf.
    arms: jax.Array
    means: jax.Array
    counts: jax.Array
    #: No unlisted arm's index reaches this within the block.
    bound: jax.Array


def suits_a_shortlist(layout: Layout) -> bool:
    """Return whether the job has many Gaussian arms, and a bonus that is known not to fall with t.

    Rewards with few values would leave more arms tied than a list holds.
    """
    outline, arms = layout.program.outline, len(layout.lanes.means)
    if arms < MANY_ARMS or not layout.program.is_centred or jax.config.values["jax_disable_jit"]:
        return False
    if not (plays_as(outline, BonusPolicy) and getattr(outline, "monotone_bonus", False)):
        return False
    policy, setting = layout.first(layout.assumed_setting(jnp.ones(())))
    # A test can miss a fault, and the scan must be right whatever a user declares.
    is_known = not is_users_claim(type(policy), "monotone_bonus") or ignores_t(policy, setting)
    is_sum = adds_its_bonus(policy, arms, layout.program.family.named)
    return is_known and is_sum and not jnp.ndim(setting.sigma)


class Shortlisting(ByScores):
    """Plays a monotone bonus. In place of the arms' scores it keeps their means and counts."""

    # Folding the recent sums into the totals reads every arm, so do it seldom. The rewards are
    # centred, so little precision is lost.
    settles_every = 16 * BLOCK

    def _indices(self, means: jax.Array, counts: jax.Array, t: Real, setting: Setting) -> jax.Array:
        # While arms are unpulled the bonus is not used, and it may be undefined for so small a t.
        t = jnp.maximum(t, setting.arms).astype(float)
        return self._layout.each_run(
            lambda policy, *x: over_axis(0, policy.arm_index, *x), means, counts, t, setting
        )

    def start(self, runs: Playing, setting: Setting) -> Scored:
        """Give unpulled arms huge random means, so that they go in random order without ties."""
        own, ones = super().start(runs, setting), jnp.ones(runs.pulls.shape)
        largest_bonus = self._indices(0 * ones[:1], ones[:1], own.setting.horizon - 1, own.setting)
        draws = uniform(hashed(words_of(self._streams.init), arm_numbers(ones)))
        means = jnp.where(largest_bonus < 1e-10 * _UNPULLED, _UNPULLED * (1 + draws), jnp.inf)
        blank = ones[:_LENGTH]
        empty = _Shortlist(blank.astype(jnp.int32), blank, blank, jnp.inf * ones[0])
        return own._replace(scores=[means.astype(float), ones], shortlist=empty)

    def before_block(self, runs: Playing) -> Scored:
        """Make a new shortlist when a block starts.

        A block that resumes after a pause keeps its list, so that ties break as without the
        pause.
        """
        own = runs.own
        listed = jax.lax.cond(
            runs.t % BLOCK == 0, lambda: self._listed(own, runs.t), lambda: own.shortlist
        )
        return own._replace(shortlist=listed)

    def _listed(self, own: Scored, t: jax.Array) -> _Shortlist:
        last = jnp.minimum((t + BLOCK).astype(float), own.setting.horizon - 1)
        highest = self._indices(own.scores[0], own.scores[1], last, own.setting)
        size = len(highest)
        highest = jnp.pad(highest, ((0, -size % _GROUPS), (0, 0)), constant_values=-jnp.inf)
        level = _level(highest, size)
        arms, count = _places(highest, level)
        slack = 4 * jnp.finfo(level.dtype).eps * jnp.abs(level)
        means, counts = (_taken(x, arms) for x in own.scores)
        bound = jnp.where(count <= _LENGTH, level + slack, jnp.inf)
        is_spare = arms >= size
        return _Shortlist(
            arms, jnp.where(is_spare, -jnp.inf, means), jnp.where(is_spare, 1, counts), bound
        )

    def choose(self, runs: Playing, randomness: Any, wanted: Any) -> Pulled:
        listed, setting = runs.own.shortlist, runs.own.setting
        place = pick_largest(
            self._indices(listed.means, listed.counts, runs.t, setting), randomness[0]
        )
        mean, count = place.take(listed.means)[None], place.take(listed.counts)[None]
        best = self._indices(mean, count, runs.t, setting)[0]
        is_sure, arm = (best > listed.bound) & (place.arm >= 0), place.take(listed.arms)

        def among_all() -> jax.Array:
            scores = self._indices(runs.own.scores[0], runs.own.scores[1], runs.t, setting)
            return jnp.where(is_sure, arm, pick_largest(scores, randomness[0]).arm)

        chosen = jax.lax.cond(is_sure.all(), lambda: arm, among_all)
        return Position(chosen, jnp.where(is_sure, place.arm, -1))

    def learn(self, runs: Playing, pulled: Pulled, observed: jax.Array, randomness: Any) -> Scored:
        assert isinstance(pulled, Position)
        assert pulled.place is not None
        own, (mean, count) = runs.own, mean_and_count(runs, pulled)
        listed = own.shortlist._replace(
            means=Position(pulled.place).put(own.shortlist.means, mean),
            counts=Position(pulled.place).put(own.shortlist.counts, count),
            # If an arm that is not on the list was pulled, the list is out of date.
            bound=jnp.where(pulled.place < 0, jnp.inf, own.shortlist.bound),
        )
        return own._replace(
            scores=list(map(pulled.put, own.scores, (mean, count))), shortlist=listed
        )


def _taken(array: jax.Array, rows: jax.Array) -> jax.Array:
    """Return `array[rows[i, lane], lane]` for every i and lane."""
    places = rows * array.shape[1] + jnp.arange(array.shape[1], dtype=jnp.int32)
    return array.ravel().at[places].get(mode="clip", wrap_negative_indices=False)


def _part_by_part(add: Callable, start: jax.Array, array: jax.Array) -> jax.Array:
    """Fold `add(total, number, part)` over consecutive parts of `array`, each as long as
    `start`.

    This is far faster than XLA's own reductions.
    """

    def step(number: jax.Array, total: jax.Array) -> jax.Array:
        part = jax.lax.dynamic_slice_in_dim(
            array, number * len(start), len(start), allow_negative_indices=False
        )
        return add(total, number, part)

    return jax.lax.fori_loop(0, len(array) // len(start), step, start)


def _count(flags: jax.Array) -> jax.Array:
    return flags.sum(axis=0, dtype=jnp.int32)


def _level(indices: jax.Array, arms: int) -> jax.Array:
    """Return, for each lane, a threshold that about `_USUALLY_LISTED` of the indices exceed.

    Bisection finds it far faster than XLA's sort would. The choice affects only the speed.
    """
    tops = _part_by_part(lambda x, _, y: jnp.maximum(x, y), indices[:_GROUPS], indices)
    wanted = _GROUPS * (1 - (1 - _USUALLY_LISTED / arms) ** (arms / _GROUPS))

    def is_open(ends: tuple) -> jax.Array:
        low, high, steps = ends
        return (low < high).any() & (steps < _MOST_STEPS)

    def narrowed(ends: tuple) -> tuple:
        low, high, steps = ends
        middle = (low + high) / 2
        above = _count(tops > middle)
        rises, falls = above >= wanted - _LEEWAY, above <= wanted + _LEEWAY
        return jnp.where(rises, middle, low), jnp.where(falls, middle, high), steps + 1

    # If few arms are still unpulled, ignore their huge indices when choosing the threshold.
    is_huge = tops >= _UNPULLED
    within = jnp.where(is_huge & (_count(is_huge) < wanted - _LEEWAY), -jnp.inf, tops)
    ends = tops.min(axis=0), within.max(axis=0), 0
    return jax.lax.while_loop(is_open, narrowed, ends)[1]


def _places(indices: jax.Array, level: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the numbers of up to `_LENGTH` arms above the level, and how many are above it.

    A NaN counts as above. Flags are packed 32 to a word, and each place is found by counting bits.
    """

    def with_flags(words: jax.Array, bit: jax.Array, part: jax.Array) -> jax.Array:
        return words | (~(part <= level)).astype(jnp.uint32) << bit.astype(jnp.uint32)

    words = _part_by_part(
        with_flags, jnp.zeros((len(indices) // 32, len(level)), jnp.uint32), indices
    )
    sizes = jax.lax.population_count(words).astype(jnp.int32)
    ends = sizes.cumsum(axis=0)
    total, starts = ends[-1], ends - sizes
    wanted = jnp.arange(_LENGTH, dtype=jnp.int32)[:, None]
    row = jnp.zeros((_LENGTH, len(level)), jnp.int32)
    for power in reversed(range((len(words) - 1).bit_length())):
        further = jnp.minimum(row + 2**power, len(words) - 1)
        row = jnp.where(_taken(starts, further) <= wanted, further, row)
    word, start = _taken(words, row), _taken(starts, row)
    bit = jnp.zeros_like(word)
    for step in 16, 8, 4, 2, 1:
        below = jax.lax.population_count(word << (32 - step - bit)).astype(jnp.int32)
        bit += (below <= wanted - start) * np.uint32(step)
    arms = len(words) * bit.astype(jnp.int32) + row
    return jnp.where(wanted < total, arms, len(indices)), total
