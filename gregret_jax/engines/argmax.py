"""An argmax over the arms that breaks ties at random, at the cost of one multiplication per arm."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.generator import tie_codes
from gregret_jax._support.xla_hints import with_a_sort
from gregret_jax.engines.pulled import FEW_ARMS, Mask, Position, Pulled, arm_numbers

_FAN_IN, _TIE_ROUNDINGS = 10, 4

# The arms' scores, and their random ranks for breaking ties.
_Entries = tuple[jax.Array, ...]


def pick_largest(scores: jax.Array, random_word: jax.Array) -> Pulled:
    """Return the arm with the largest score along axis 0, or no arm if a score is NaN."""
    word = random_word | np.uint32(1)
    ranks = tie_codes(len(scores)).reshape(arm_numbers(scores).shape) * word
    if len(scores) <= FEW_ARMS:
        # Two plain maxima are faster on a CPU than one `argmax`.
        best = jnp.where(scores == scores.max(axis=0), ranks, np.uint32(0)).max(axis=0)
        return Mask(tie_codes(len(scores)), word, best)
    score, rank = _best((scores, ranks))
    # Recover the winning arm from its random rank. Newton's method gives the multiplier's inverse
    # modulo 2^24.
    inverse = jax.lax.platform_dependent(word, cpu=with_a_sort, default=lambda word: word)
    for _ in range(3):
        inverse *= 2 - word * inverse
    low_bits = np.uint32((1 << (2 * len(scores)).bit_length()) - 1)
    arm = ((rank * inverse) & low_bits).astype(jnp.int32) >> 1
    return Position(jnp.where(jnp.isnan(score), -1, arm))


def pick_near_largest(scores: jax.Array, word: jax.Array, wanted: Any, on_entries: bool) -> Mask:
    """Like `pick_largest`, but scores that are a few rounding errors apart count as tied.

    An accelerator's division can be two roundings off, so that 3 / 6 need not equal 1 / 2.
    `word` must be odd, and no arm is picked in lanes where `wanted` is false. `on_entries` says
    that the code will be rewritten by `Entrywise`.
    """
    codes = tie_codes(len(scores))
    ranks = codes[:, None] * word
    if on_entries:
        best = _if_near(scores.max(axis=0), scores, ranks).max(axis=0)
        return Mask(codes, word, best).only_where(wanted)

    def nearly_better(first: _Entries, second: _Entries) -> _Entries:
        top = jnp.maximum(first[0], second[0])
        return top, jnp.maximum(_if_near(top, *first), _if_near(top, *second))

    # Find the arm in a single reduction, since any later step would need another kernel.
    entries = scores, jnp.where(wanted, ranks, np.uint32(0))
    worst = np.array(-np.inf, scores.dtype), np.uint32(0)
    return Mask(codes, word, jax.lax.reduce(entries, worst, nearly_better, (0,))[1])


def _if_near(top: jax.Array, scores: jax.Array, ranks: jax.Array) -> jax.Array:
    """Return the ranks where the score is near `top`, and 0 elsewhere or if `top` is NaN."""
    # The tolerance is capped, so that two large whole numbers never count as tied.
    slack = jnp.minimum(_TIE_ROUNDINGS * jnp.finfo(top.dtype).eps * jnp.abs(top), 0.25)
    return jnp.where(scores >= top - slack, ranks, np.uint32(0))


def largest_other(pulled: Pulled, scores: jax.Array) -> jax.Array:
    """Return the largest score among the arms that were not pulled."""
    return jnp.where(pulled.one_hot(scores), -jnp.inf, scores).max(axis=0)


def _best(entries: _Entries) -> _Entries:
    """Reduce scores and ranks over the arms to those of the winner.

    It works in stages, since XLA vectorises a reduction only if it can unroll the reduced axis.
    """
    arms, *lanes = entries[0].shape
    if arms <= FEW_ARMS:
        worst = (jnp.array(-jnp.inf, entries[0].dtype), np.uint32(0))
        return jax.lax.reduce(entries, worst, _better, (0,))
    whole = arms // _FAN_IN * _FAN_IN
    best = _best(_best(tuple(x[:whole].reshape(_FAN_IN, -1, *lanes) for x in entries)))
    return best if whole == arms else _better(best, _best(tuple(x[whole:] for x in entries)))


def _better(first: _Entries, second: _Entries) -> _Entries:
    tie_won = (first[0] == second[0]) & (first[1] > second[1])
    wins = (first[0] > second[0]) | jnp.isnan(first[0]) | tie_won
    return tuple(jnp.where(wins, a, b) for a, b in zip(first, second, strict=True))
