"""The arm that leads in each lane, and how many of its rewards can be drawn at once."""

from typing import Any

import jax
import jax.numpy as jnp

from gregret_jax._support.arrays import Real
from gregret_jax._support.generator import as_keys, box_muller, random_words
from gregret_jax.engines.job import Layout
from gregret_jax.engines.leap.passage import Draws, safe_steps, walk_to_barrier
from gregret_jax.engines.pulled import Pulled

# The chance that any window of a run is unsafe is at most exp(-21), which is under 1e-9.
_RUN_RARITY = 21.0


class Leader:
    """The leading arm of each lane, which can draw its own rewards. All arrays are `[lanes]`."""

    #: The number of random streams that `randomness` needs.
    streams: int

    def __init__(self, layout: Layout, pulled: Pulled, horizon: Real, randomness: Any) -> None:
        self._family, self._horizon, self._randomness = layout.program.family, horizon, randomness
        self._arms = len(layout.lanes.means)
        self._fields, self.true_mean = jax.tree.map(
            lambda x: x[0] if len(x) == 1 else pulled.take(jnp.asarray(x)),
            (layout.lanes.fields, layout.lanes.means),
        )

    def _apply(self, name: str, *arguments: Any) -> jax.Array:
        return self._family.apply(name, self._fields, *arguments)


class NormalLeader(Leader):
    streams = 1 + len(Draws._fields)

    @staticmethod
    def randomness(keys: jax.Array, numbers: jax.Array) -> tuple[jax.Array, Draws]:
        coin, *pairs = (random_words(each, numbers) for each in keys)
        noise, end, time, overshoot = (box_muller(*words) for words in pairs)
        return noise, Draws(end, time, overshoot, coin[0])

    def noise_scale(self, mean: jax.Array) -> jax.Array:
        """Return the noise's scale. Noise covers a distance d in about (d / scale)^2 rounds."""
        return self._apply("sigma", self.true_mean)

    def total_after(self, total: jax.Array, rounds: jax.Array | None = None) -> jax.Array:
        """Return the reward sum after `rounds` more rewards, or after one."""
        rounds = jnp.ones(()) if rounds is None else rounds
        spread = self.noise_scale(total) * jnp.sqrt(rounds)
        return total + rounds * self.true_mean + spread * self._randomness[0]

    def walk(
        self, total: jax.Array, count: jax.Array, barrier: jax.Array, window: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Play up to `window` rounds, for as long as each starts with the mean above `barrier`.

        Return the number of rounds played, and the sample mean after them.
        """
        start, drift = total - barrier * count, self.true_mean - barrier
        rounds, end = walk_to_barrier(
            start, drift, self.noise_scale(total), window, self._randomness[1]
        )
        return rounds, barrier + end / (count + rounds)


class BoundedLeader(Leader):
    """The leader for a family with `sample_sum`. Its methods mean what `NormalLeader`'s do."""

    streams = 2

    @staticmethod
    def randomness(keys: jax.Array, numbers: jax.Array) -> list[jax.Array]:
        return [as_keys(random_words(each, numbers)) for each in keys]

    @property
    def _rarity(self) -> jax.Array:
        # A union bound over at most T windows, and over T means of each arm on either side.
        return _RUN_RARITY + jnp.log((2 * self._arms + 1) * self._horizon)

    def noise_scale(self, mean: jax.Array) -> jax.Array:
        low, high = self._family.kind.support
        return jnp.sqrt(2 * self._rarity * jnp.abs((mean - low) * (high - mean))) + 1e-9

    def total_after(self, total: jax.Array, rounds: jax.Array | None = None) -> jax.Array:
        # Round the sum back to a whole number after dividing and multiplying, or equal arms would
        # not tie.
        whole = jnp.round(total)
        total = jnp.where(jnp.abs(total - whole) <= 1e-15 * jnp.abs(total), whole, total)
        if rounds is None:
            noise = self._family.apply("draw_noise", {}, self._randomness[0])
            return total + self._apply("reward_from", noise, self.true_mean)
        return total + self._apply("sample_sum", self._randomness[1], self.true_mean, rounds)

    def walk(
        self, total: jax.Array, count: jax.Array, barrier: jax.Array, window: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        safe = safe_steps(total, count, barrier, self._family.kind.support, self._rarity)
        rounds = jnp.where(window > 0, jnp.minimum(safe, window), 0)
        return rounds, self.total_after(total, rounds) / (count + rounds)


def leader_kind(layout: Layout) -> type[NormalLeader] | type[BoundedLeader]:
    return NormalLeader if layout.program.family.kind.normal_rewards else BoundedLeader
