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

from gregret_jax._support.declarations import is_users_claim
from gregret_jax._support.generator import hashed, uniform, words_of
from gregret_jax.engines.argmax import pick_largest
from gregret_jax.engines.job import Layout
from gregret_jax.engines.noise import BLOCK
from gregret_jax.engines.pulled import Position, Pulled, arm_numbers
from gregret_jax.engines.scan.players import ByParts, Playing, Scored, has_parts
from gregret_jax.policies import Setting
from gregret_jax.policies.scores import ignores_t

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
    parts: list
    #: No unlisted arm's index reaches this within the block.
    bound: jax.Array


def suits_a_shortlist(layout: Layout) -> bool:
    """Return whether the job has many Gaussian arms, and a bonus that is known not to fall with t.

    Rewards with few values would leave more arms tied than a list holds.
    """
    if len(layout.lanes.means) < MANY_ARMS or not (layout.program.is_centred and has_parts(layout)):
        return False
    policy, setting = layout.first(layout.assumed_setting(jnp.ones(())))
    # A test can miss a fault, and the scan must be right whatever a user declares.
    return not is_users_claim(type(policy), "monotone_bonus") or ignores_t(policy, setting)


class Shortlisting(ByParts):
    """Plays a monotone bonus, reading in most rounds only the arms on a shortlist."""

    # Folding the recent sums into the totals reads every arm, so do it seldom. The rewards are
    # centred, so little precision is lost.
    settles_every = 16 * BLOCK

    def start(self, runs: Playing, setting: Setting) -> Scored:
        """Give unpulled arms huge random means, so that they go in random order without ties."""
        own, ones = super().start(runs, setting), jnp.ones(runs.pulls.shape)
        parts = [x[None] for x in self._parts(0 * ones[0], ones[0], own.setting)]
        largest_bonus = self._indices(parts, own.setting.horizon - 1, own.setting)
        draws = uniform(hashed(words_of(self._streams.init), arm_numbers(ones)))
        means = jnp.where(largest_bonus < 1e-10 * _UNPULLED, _UNPULLED * (1 + draws), jnp.inf)
        parts = jax.vmap(self._parts, (0, 0, None))(means.astype(float), ones, own.setting)
        unlisted = jnp.zeros((_LENGTH, ones.shape[1]), jnp.int32)
        empty = _Shortlist(unlisted, [x[:_LENGTH] for x in parts], jnp.inf * ones[0])
        return own._replace(scores=parts, shortlist=empty)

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
        highest = self._indices(own.scores, last, own.setting)
        size = len(highest)
        highest = jnp.pad(highest, ((0, -size % _GROUPS), (0, 0)), constant_values=-jnp.inf)
        level = _level(highest, size)
        arms, count = _places(highest, level)
        slack = 4 * jnp.finfo(level.dtype).eps * jnp.abs(level)
        ones = jnp.ones_like(level)
        blanks = self._parts(-jnp.inf * ones, ones, own.setting)
        parts = [
            jnp.where(arms < len(x), _taken(x, arms), blank)
            for x, blank in zip(own.scores, blanks, strict=True)
        ]
        return _Shortlist(arms, parts, jnp.where(count <= _LENGTH, level + slack, jnp.inf))

    def choose(self, runs: Playing, randomness: Any, wanted: Any) -> Pulled:
        listed, setting = runs.own.shortlist, runs.own.setting
        place = pick_largest(self._indices(listed.parts, runs.t, setting), randomness[0])
        best = self._indices([place.take(x)[None] for x in listed.parts], runs.t, setting)[0]
        is_sure, arm = (best > listed.bound) & (place.arm >= 0), place.take(listed.arms)

        def among_all() -> jax.Array:
            return jnp.where(is_sure, arm, ByParts.choose(self, runs, randomness, wanted).arm)

        chosen = jax.lax.cond(is_sure.all(), lambda: arm, among_all)
        return Position(chosen, jnp.where(is_sure, place.arm, -1))

    def learn(self, runs: Playing, pulled: Pulled, observed: jax.Array, randomness: Any) -> Scored:
        assert isinstance(pulled, Position)
        assert pulled.place is not None
        own, parts = runs.own, self._pulled_parts(runs, pulled)
        listed = own.shortlist._replace(
            parts=list(map(Position(pulled.place).put, own.shortlist.parts, parts)),
            # If an arm that is not on the list was pulled, the list is out of date.
            bound=jnp.where(pulled.place < 0, jnp.inf, own.shortlist.bound),
        )
        return own._replace(scores=list(map(pulled.put, own.scores, parts)), shortlist=listed)


def _taken(array: jax.Array, rows: jax.Array) -> jax.Array:
    """Return `array[rows[i, lane], lane]` for every i and lane."""
    places = rows * array.shape[1] + jnp.arange(array.shape[1], dtype=jnp.int32)
    return array.ravel().at[places].get(mode="clip", wrap_negative_indices=False)


def _part_by_part(add: Callable, start: jax.Array, array: jax.Array) -> jax.Array:
    """Fold `add(total, number, part)` over the parts of `array`, each as long as `start`.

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
