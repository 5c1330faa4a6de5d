"""One step of the leap engine in every lane: choose the leader, and pull it many times."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gregret_jax.engines.argmax import largest_other, pick_largest
from gregret_jax.engines.job import Layout
from gregret_jax.engines.leap.leader import BoundedLeader, NormalLeader, leader_kind
from gregret_jax.engines.pulled import Pulled
from gregret_jax.policies import Setting
from gregret_jax.policies.scores import adds_its_bonus

# The share of the leader's margin that a window may use up. It affects only the speed, and not the
# law.
_MARGIN_SHARE = 0.6


class Leaping(NamedTuple):
    """A tile's state. `counts`, `means` and `indices` are `[arms, lanes]`, the rest `[lanes]`."""

    counts: jax.Array
    means: jax.Array
    #: Each arm's index, which is stored only if the bonus does not depend on t.
    indices: jax.Array | None
    t: jax.Array
    leaps: jax.Array
    #: The arm of the latest leap.
    leader: jax.Array
    #: The best rival's rise in index per unit of log t, as last seen.
    rival_rate: jax.Array
    #: A factor on the window's length. It shrinks after a window that was too long to be used.
    caution: jax.Array


class Game:
    """The policy's indices and barriers, for one call that plays until round `stop`."""

    def __init__(self, layout: Layout, setting: Setting, stop: jax.Array) -> None:
        self.layout, self.setting, self.stop = layout, setting, stop
        family = layout.program.family.named
        self._is_sum = adds_its_bonus(layout.first(setting)[0], setting.arms, family)

    def bonus(self, means: jax.Array, counts: jax.Array, t: jax.Array) -> jax.Array:
        """Return the index minus the mean, for arrays `[lanes]` or `[arms, lanes]`."""
        if self._is_sum:
            return self.layout.bonuses(counts, t, self.setting)
        if counts.ndim > 1:
            return jax.vmap(self.bonus, (0, 0, None))(means, counts, t)
        arguments = means, counts, t, self.setting
        return self.layout.each_run(lambda policy, *x: policy.arm_index(*x), *arguments) - means

    def indices(self, state: Leaping, t: jax.Array) -> jax.Array:
        if state.indices is not None:
            return state.indices
        indices = state.means + self.bonus(state.means, state.counts, t)
        return jnp.where(state.counts == 0, jnp.inf, indices)

    def barrier(
        self, rival: jax.Array, mean: jax.Array, bonus: jax.Array, count: jax.Array, t: jax.Array
    ) -> jax.Array:
        """Return a mean above which the leader's index beats `rival`, or else infinity.

        `bonus` is the leader's bonus at `mean`.
        """
        if self._is_sum:
            return rival - bonus
        # Find the mean at which the leader's index meets the rival's: guess as if it were a sum,
        # take a secant step, and check both values.
        margin, guess = mean + bonus - rival, rival - bonus
        at_guess = guess + self.bonus(guess, count, t)
        barrier = mean - 0.8 * margin * jnp.clip(margin / (mean + bonus - at_guess), 0, 1e3)
        fallback = jnp.where(at_guess > rival, guess, jnp.inf)
        return jnp.where(barrier + self.bonus(barrier, count, t) > rival, barrier, fallback)

    def leader(self, pulled: Pulled, randomness: Any) -> NormalLeader | BoundedLeader:
        return leader_kind(self.layout)(self.layout, pulled, self.setting.horizon, randomness)


def leap(game: Game, state: Leaping, tie_word: jax.Array, randomness: Any) -> Leaping:
    """Play one ordinary round, and then the further rounds in which its arm provably leads."""
    stop, t = game.stop, state.t
    indices = game.indices(state, t)
    pulled = pick_largest(indices, tie_word)
    leader, rival = game.leader(pulled, randomness), largest_other(pulled, indices)
    before, mean_before = pulled.take(state.counts), pulled.take(state.means)

    count, total = before + 1, leader.total_after(before * mean_before)
    mean = total / count
    own_bonus = game.bonus(mean, count, t)
    margin = mean + own_bonus - rival
    own_fall = pulled.take(indices) - mean_before - game.bonus(mean_before, count, t)
    by_drift = margin / (jnp.maximum(own_fall, 0) + state.rival_rate / t)
    # Noise alone erases the margin in (margin count / noise scale)^2 rounds. If that comes
    # before the drift does, aim at the geometric mean of the two times, which keeps the barrier
    # close to the true one.
    by_noise = margin * count / leader.noise_scale(mean) * jnp.sqrt(by_drift)
    window = jnp.minimum(_MARGIN_SHARE * by_drift, by_noise)
    window = jnp.floor(state.caution * jnp.minimum(window, game.setting.horizon - t - 1))
    window = jnp.where((margin > 0) & (window > 0), window, 0)

    later_rival = largest_other(pulled, game.indices(state, t + 1 + window))
    later_bonus = game.bonus(mean, count + window, t)
    barrier = game.barrier(later_rival, mean, later_bonus, count + window, t)
    usable = (window > 0) & (total - barrier * count > 0)
    rounds, later_mean = leader.walk(total, count, barrier, window)
    rounds, mean = jnp.where(usable, rounds, 0), jnp.where(usable, later_mean, mean)

    rise = (later_rival - rival) * (t + 0.5 * (1 + window)) / (1 + window)
    caution = jnp.where(
        (window > 0) & ~usable, state.caution / 8, jnp.minimum(2 * state.caution, 1)
    )
    # A bonus that is not monotone voids the proof. Such a lane is ended early, so that its
    # missing pulls raise an error.
    slack = 1e-9 * (jnp.abs(rival) + jnp.abs(own_bonus))
    broken = (window > 0) & ((later_rival < rival - slack) | (later_bonus > own_bonus + slack))
    state = state._replace(
        rival_rate=jnp.where((t < stop) & jnp.isfinite(rise), rise, state.rival_rate),
        caution=jnp.where(t < stop, caution, state.caution),
    )
    return _commit(game, state, pulled, count + rounds, mean, 1 + rounds, broken)


def epoch(game: Game, state: Leaping, *randomness: Any) -> Leaping:
    def length(count: jax.Array) -> jax.Array:
        arguments = count.astype(jnp.int64), game.setting
        return game.layout.each_run(lambda policy, *x: policy.epoch_end(*x), *arguments) - count

    return play_at_once(game, state, length, *randomness)


def play_at_once(
    game: Game, state: Leaping, length: Callable, tie_word: jax.Array, randomness: Any
) -> Leaping:
    """Pull the leader `length(count)` times, with one draw for the sum of its rewards."""
    pulled = pick_largest(game.indices(state, state.t), tie_word)
    before, mean = pulled.take(state.counts), pulled.take(state.means)
    rounds = jnp.clip(length(before), 1, jnp.maximum(game.setting.horizon - state.t, 1))
    leader, count = game.leader(pulled, randomness), before + rounds
    mean = leader.total_after(before * mean, rounds) / count
    return _commit(game, state, pulled, count, mean, rounds, jnp.array(False))


def _commit(
    game: Game,
    state: Leaping,
    pulled: Pulled,
    count: jax.Array,
    mean: jax.Array,
    rounds: jax.Array,
    broken: jax.Array,
) -> Leaping:
    """Store the leader's new count and mean, in the lanes that have not yet reached `stop`."""
    active = state.t < game.stop
    changed = pulled.only_where(active)
    if state.indices is not None:
        index = mean + game.bonus(mean, count, state.t)
        state = state._replace(indices=changed.put(state.indices, index))
    # A lane with a broken proof, or with no leader because of a NaN index, has t moved past the
    # horizon. That is reported as an error later.
    t = jnp.where(broken | (pulled.arm < 0), 2 * game.setting.horizon + 1, state.t + rounds)
    return state._replace(
        counts=changed.put(state.counts, count),
        means=changed.put(state.means, mean),
        t=jnp.where(active, t, state.t),
        leaps=state.leaps + active,
        leader=jnp.where(active, pulled.arm, state.leader),
    )
