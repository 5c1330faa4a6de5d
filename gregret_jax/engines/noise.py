"""A run's randomness, as a function of the key, the run's number and the round alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from gregret_jax._support.generator import as_keys, hashed, random_words, words_of

# Noise is drawn for this many rounds at once, outside the loop over rounds.
BLOCK = 64


class Streams(NamedTuple):
    """Independent keys, one of each kind for every run."""

    rewards: jax.Array
    ties: jax.Array
    init: jax.Array
    select: jax.Array


def run_streams(key_words: jax.Array, run_numbers: jax.Array) -> Streams:
    """Return each run's keys, from `key_words` `[words, lanes]` and `run_numbers` `[lanes]`."""

    # Always use Threefry, since some other kinds of key give different draws under vmap.
    def folded(words: tuple, numbers: jax.Array) -> tuple[tuple, None]:
        return random_words(as_keys(words), numbers), None

    zeros, rows = jnp.zeros(len(run_numbers), jnp.uint32), [key_words, run_numbers[None]]
    numbers = jnp.vstack([x.astype(jnp.uint32) for x in rows])
    keys = as_keys(jax.lax.scan(folded, (zeros, zeros), numbers)[0])
    return Streams(*fold_in_all(keys, jnp.arange(len(Streams._fields))))


def fold_in_all(keys: jax.Array, numbers: jax.Array) -> jax.Array:
    """Return each key with each number folded in, `[numbers, *keys.shape]`."""
    return as_keys(random_words(keys, numbers.reshape((-1,) + (1,) * keys.ndim)))


def tie_words(keys: jax.Array, rounds: jax.Array) -> jax.Array:
    """Return a random word for breaking ties, for each round and key, which broadcast."""
    return hashed(words_of(keys), rounds)
