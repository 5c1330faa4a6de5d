"""Operations that change no value, and make XLA compile a round into better kernels."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np


def computed_once(value: jax.Array, one: jax.Array) -> jax.Array:
    """Return `value` divided by `one`, a 1 that XLA cannot see is 1.

    XLA stores the result of a division, whereas it would repeat cheaper work for each arm that
    reads it.
    """
    one = one.astype(value.dtype)
    return value / one if jnp.issubdtype(value.dtype, jnp.floating) else jax.lax.div(value, one)


def sharing_a_kernel(value: jax.Array, not_negative: jax.Array) -> jax.Array:
    """Return `value` unchanged, but made to depend on `not_negative`.

    XLA merges the kernels that slice several arrays if they share an operand.
    """
    return jnp.where(not_negative >= 0, value, jnp.zeros_like(value))


def zero_after(new: Any, old: Any, positive: jax.Array) -> jax.Array:
    """Return 0, computed so that it depends on every array that differs between `new` and `old`.

    Adding it to a loop's counter orders the counter's update after those arrays, so XLA need not
    copy the counter. That saves a kernel. XLA's CPU runtime runs up to eight kernels in
    sequence, and with a ninth a round takes 1.5 times as long. `positive` is any positive
    number.
    """
    pairs = zip(jax.tree.leaves(new), jax.tree.leaves(old), strict=True)
    firsts = [
        a.ravel()[0]
        for a, b in pairs
        if a is not b
        and a.size
        and eqx.is_array(a)
        and not jnp.issubdtype(a.dtype, jax.dtypes.prng_key)
    ]
    return jnp.int32(sum((x > 0).astype(jnp.int32) for x in firsts) == -positive)


def with_a_sort(word: jax.Array) -> jax.Array:
    """Return the odd `word` unchanged, but put a sort into the compiled program.

    On a CPU, JAX 0.12 compiles a loop that has no sort as one kernel, in which a round with
    scatters takes ten times as long. No option turns that off inside a user's `jit`.
    """
    return word * jax.lax.sort(jnp.stack([word.ravel()[0], np.uint32(1)]))[0]
