"""The arm pulled in each run, and how to reach its entry in an array `[arms, ...]`.

With few arms a one-hot mask is fastest, since every operation vectorises. With many, a position is,
since its cost does not grow with the arms.
"""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

FEW_ARMS = 16


class Mask(NamedTuple):
    """Each lane's pulled arm as a one-hot mask, which is fastest with few arms.

    It is the arm whose odd code times the odd `scale` equals `chosen`, and none if `chosen` is 0.
    """

    codes: np.ndarray
    scale: jax.Array | np.uint32
    chosen: jax.Array

    @property
    def mask(self) -> jax.Array:
        return self.codes.reshape((-1,) + (1,) * self.chosen.ndim) * self.scale == self.chosen

    def one_hot(self, like: jax.Array) -> jax.Array:
        return self.mask

    @property
    def arm(self) -> jax.Array:
        return jnp.where(self.mask, arm_numbers(self.mask), -1).max(axis=0)

    @property
    def quick_arm(self) -> jax.Array:
        """`arm`, but 0 where none was pulled, and faster if only one operation reads it."""
        return self.peek(np.arange(len(self.codes), dtype=np.int32))  # type: ignore[arg-type]

    def narrow(self, array: jax.Array) -> jax.Array:
        """Return the array in its cheapest form for `take` or `add`, which for a mask is whole."""
        return array

    def take(self, array: jax.Array) -> jax.Array:
        """Return the pulled arm's entry in each lane."""
        return jnp.where(self.mask, array, 0).sum(axis=0, dtype=array.dtype)

    def peek(self, array: jax.Array) -> jax.Array:
        """Return what `take` does, in a form that is faster if only one operation reads it."""
        rows = zip(self.codes, array, strict=True)
        terms = [jnp.where(code * self.scale == self.chosen, row, 0) for code, row in rows]
        return sum(terms[1:], terms[0])

    # The updates are written as sums, since `where` compiles to masked stores, which are slow on
    # AMD's AVX2 cores.

    def put(self, array: jax.Array, values: jax.Array) -> jax.Array:
        return jnp.where(self.mask, values, 0) + jnp.where(self.mask, 0, array)

    def add(self, array: jax.Array, amounts: jax.Array | int) -> jax.Array:
        return array + jnp.where(self.mask, amounts, 0)

    def only_where(self, active: jax.Array) -> "Mask":
        return self._replace(chosen=jnp.where(active, self.chosen, np.uint32(0)))


class Position(NamedTuple):
    """Each lane's pulled arm as an index, which is fastest with many arms."""

    #: The arm's number, or -1 where no arm was pulled.
    arm: jax.Array
    #: The arm's place in the shortlist, if one is kept, or -1 if it is not on it.
    place: jax.Array | None = None

    def one_hot(self, like: jax.Array) -> jax.Array:
        return arm_numbers(like) == self.arm

    @property
    def quick_arm(self) -> jax.Array:
        return self.arm

    def _at(self, array: jax.Array) -> tuple:
        lanes = jnp.arange(self.arm.size, dtype=jnp.int32).reshape(self.arm.shape)
        return array.reshape(-1), jnp.where(self.arm < 0, len(array), self.arm) * lanes.size + lanes

    def narrow(self, array: jax.Array) -> jax.Array:
        return self.take(array)

    def take(self, array: jax.Array) -> jax.Array:
        if array.ndim == self.arm.ndim:
            return array
        flat, index = self._at(array)
        return flat.at[index].get(mode="clip", wrap_negative_indices=False)

    def peek(self, array: jax.Array) -> jax.Array:
        return self.take(array)

    def put(self, array: jax.Array, values: jax.Array) -> jax.Array:
        flat, index = self._at(array)
        return flat.at[index].set(values, **_SCATTER).reshape(array.shape)

    def add(self, array: jax.Array, amounts: jax.Array | int) -> jax.Array:
        flat, index = self._at(array)
        return flat.at[index].add(amounts, **_SCATTER).reshape(array.shape)

    def only_where(self, active: jax.Array) -> "Position":
        return Position(jnp.where(active, self.arm, -1))


_SCATTER = {"mode": "drop", "unique_indices": True, "wrap_negative_indices": False}
Pulled: TypeAlias = Mask | Position


def arm_numbers(like: jax.Array) -> jax.Array:
    return jnp.arange(len(like), dtype=jnp.int32).reshape((-1,) + (1,) * (like.ndim - 1))


def pulled_arm(arm: jax.Array, like: jax.Array) -> Pulled:
    """Return arm numbers as a `Mask` or a `Position`. One out of range counts as no pull."""
    arm = jnp.where((arm >= 0) & (arm < len(like)), arm, -1).astype(jnp.int32)
    if len(like) > FEW_ARMS:
        return Position(arm)
    codes = np.arange(1, 2 * len(like), 2, dtype=np.uint32)
    return Mask(codes, np.uint32(1), jnp.maximum(2 * arm + 1, 0).astype(jnp.uint32))
