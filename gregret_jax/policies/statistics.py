"""The inputs to a policy's scores: one run's statistics for each arm, and fresh noise."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gregret_jax._support import generator
from gregret_jax._support.errors import BadType
from gregret_jax._support.nan_flow import HIDES_NO_NAN
from gregret_jax.policies.base import Setting


class Total(NamedTuple):
    """A compensated sum, which stays accurate in float32 when small terms join a large total.

    Terms go into `recent`, which stays small, and `settle` moves as much of it into `settled` as
    that can hold exactly.
    """

    recent: jax.Array
    settled: jax.Array

    @classmethod
    def zeros(cls, *shape: int) -> Self:
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    @property
    def value(self) -> jax.Array:
        return self.settled + self.recent

    def plus(self, terms: jax.Array) -> Self:
        return self._replace(recent=self.recent + terms)

    def settle(self) -> Self:
        settled = self.value
        return self._replace(recent=self.recent - (settled - self.settled), settled=settled)


class ArmStatistics(NamedTuple):
    """One run so far. It is also the state of a `ScorePolicy`.

    Attributes:
        pulls: `[arms]`, as integers.
        counts: `[arms]`, the rewards observed, as floats. Under full information that is `t`.
        sums, means: `[arms]`, of the observed rewards. The mean of an unobserved arm is 0.
        squares: `[arms]`, the sums of their squares, if the policy declares `keeps_squares`.
        t: the number of rounds played, as an integer.
        pending: `[arms]`, as integers: the pulls whose rewards `Batched` or `Delayed` still holds
            back. They are not in `pulls`, `counts` or `t`. Outside a wrapper it is 0.
        setting: the `Setting`, with the sigma that the policy assumes.
        memory: whatever the policy's `initial_memory` and `next_memory` keep.
    """

    pulls: jax.Array
    counts: jax.Array
    total: Total
    t: jax.Array
    setting: Setting
    memory: Any
    total_of_squares: Total | None = None
    #: The value of `pending`. It is None outside a wrapper, where carrying zeros would slow each
    #: round.
    held_back: jax.Array | None = None

    @property
    def pending(self) -> jax.Array:
        return jnp.zeros_like(self.pulls) if self.held_back is None else self.held_back

    @property
    def sums(self) -> jax.Array:
        return self.total.value

    @property
    def means(self) -> jax.Array:
        return self.sums / jnp.maximum(self.counts, 1)

    @property
    def squares(self) -> jax.Array:
        if self.total_of_squares is None:
            raise BadType("statistics.squares is not kept; set keeps_squares = True in the class")
        return self.total_of_squares.value


def with_square(total: Total | None, arm: jax.Array, reward: jax.Array) -> Total | None:
    """Return the sums of squares with this round's rewards added, or None if none are kept."""
    if total is None:
        return None
    is_seen = (jnp.arange(len(total.recent)) == arm) | (reward.ndim > 0)
    return total.plus(jnp.where(is_seen, reward**2, 0)).settle()


class ArmNoise:
    """One round's random draws. Every call gives new ones, independent of the others."""

    def __init__(self, seeds: tuple[jax.Array, jax.Array], arms: int) -> None:
        self._seeds, self._arms, self._calls = seeds, arms, 0

    @property
    def is_used(self) -> bool:
        return self._calls > 0

    def _fresh_seeds(self) -> tuple[jax.Array, jax.Array]:
        self._calls += 1
        if self._calls == 1:
            return self._seeds
        return generator.random_words(generator.as_keys(self._seeds), jnp.uint32(self._calls))

    def _words(self) -> jax.Array:
        return generator.hashed(self._fresh_seeds(), jnp.arange(self._arms))

    def key(self) -> jax.Array:
        """Return a key for `jax.random`, which is several times slower than the other methods."""
        return generator.as_keys(self._fresh_seeds())

    def flip(self, chance: ArrayLike) -> jax.Array:
        """Return one coin flip for the whole round, which is true with this chance."""
        return generator.uniform(self._fresh_seeds()[0]) < chance

    def uniform(self) -> jax.Array:
        """Return a uniform draw for each arm, strictly between 0 and 1."""
        return generator.uniform(self._words())

    def normal(self) -> jax.Array:
        """Return a standard normal draw for each arm. The tails end at 6.6, a chance of 1e-10."""
        seeds, arms = self._fresh_seeds(), jnp.arange(self._arms)
        return generator.box_muller(*(generator.hashed(seeds, arms + x) for x in (0, self._arms)))

    def gumbel(self) -> jax.Array:
        """Return a standard Gumbel draw for each arm."""
        below_one = jnp.minimum(generator.fine_uniform(self._words()), 1 - 2.0**-24)
        return -jnp.log(-jnp.log1p(-below_one))

    @jax.named_scope(HIDES_NO_NAN)
    def beta(self, wins: ArrayLike, losses: ArrayLike, small_shapes: bool = True) -> jax.Array:
        """Draw from Beta(1 + wins, 1 + losses) for each arm. A shape of 0 or less gives NaN.

        `small_shapes=False` is faster, and gives NaN for a shape below 1.
        """
        above, below = self._each(1.0 + jnp.asarray(wins)), self._each(1.0 + jnp.asarray(losses))
        if small_shapes:
            return jax.nn.sigmoid(self.log_gamma(above) - self.log_gamma(below))
        odds = generator.gamma(self._fresh_seeds(), *map(_at_least_one, (above, below)))
        return odds / (1 + odds)

    @jax.named_scope(HIDES_NO_NAN)
    def gamma(self, shape: ArrayLike, small_shapes: bool = True) -> jax.Array:
        """Draw from Gamma(shape) with rate 1 for each arm. `small_shapes` is as for `beta`."""
        if small_shapes:
            return jnp.exp(self.log_gamma(shape))
        return generator.gamma(self._fresh_seeds(), _at_least_one(self._each(shape)))

    @jax.named_scope(HIDES_NO_NAN)
    def log_gamma(self, shape: ArrayLike) -> jax.Array:
        """Return the log of a Gamma(shape) draw for each arm, safe even for a tiny shape."""
        shapes = jnp.where(self._each(shape) > 0, shape, jnp.nan)
        return jnp.log(self.gamma(shapes + 1, False)) + jnp.log(self.uniform()) / shapes

    def _each(self, value: ArrayLike) -> jax.Array:
        return jnp.broadcast_to(jnp.asarray(value, float), self._arms)


def _at_least_one(shapes: jax.Array) -> jax.Array:
    return jnp.where(shapes < 1, jnp.nan, shapes)
