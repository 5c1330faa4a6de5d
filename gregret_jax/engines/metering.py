"""Add up a loss that depends on the round, while runs are played.

The scan keeps the arms of its latest rounds in a ring. Before the ring is written over, the driver
charges them here, so memory does not grow with the horizon.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from gregret_jax._support.arrays import Array, elementwise
from gregret_jax._support.tracing import program_of
from gregret_jax.objectives.timed import Timed

_FEW_COLUMNS = 32
# The buffer of pulled arms is read this many rounds at a time, so that their losses fit in the
# cache.
_PAGE = 128


def ring_size(horizon: int) -> int:
    """Return how many rounds the ring buffer of arms holds. A longer one means fewer calls.

    It is a multiple of `_PAGE`, and of every engine's block.
    """
    if horizon <= 256:
        return 256
    return 1024 if horizon <= 4096 else 4096


class MeterInputs(NamedTuple):
    """The arrays that a `Meter` needs."""

    #: The gaps, `[arms, flat batch]`.
    gaps: Array
    #: The traced values that the losses close over.
    parameters: list


@dataclasses.dataclass(frozen=True)
class Meter:
    """Adds up losses that depend on the round, and gives one total for each loss.

    With `slopes` there is one loss. For each arm in turn, the totals are then that loss, its
    derivative in the gap, and its derivatives in the parameters.
    """

    digest: str
    slopes: bool
    losses: Callable = dataclasses.field(compare=False)

    @classmethod
    def of(cls, timed: Sequence[Timed], slopes: bool) -> tuple[Self, list]:
        traced = program_of(lambda *x: jnp.stack([each._loss(*x) for each in timed]), 0.0, 1.0)
        return cls(traced.digest, slopes, traced.function), traced.tracers

    def _values(self, parameters: list, gap: jax.Array, t: jax.Array) -> jax.Array:
        if not self.slopes:
            return self.losses(parameters, gap, t)
        flat, rebuilt = ravel_pytree(parameters)
        # Differentiate in the gap separately, since that slope can be infinite at a best arm's gap
        # of 0.
        in_gap = jax.jacfwd(self.losses, 1)(parameters, gap, t)
        in_parameters = jax.jacfwd(lambda x: self.losses(rebuilt(x), gap, t)[0])(flat.astype(float))
        value = self.losses(parameters, gap, t)
        return jnp.concatenate([value, jnp.where(gap == 0, 0, in_gap), in_parameters])

    def read(
        self,
        runs: int,
        ring: Any,
        inputs: MeterInputs,
        entries: jax.Array,
        start: Array,
        stop: Array,
    ) -> jax.Array:
        """Return the losses of the rounds (start, stop], which are in the ring, `[totals, lanes]`.

        `entries` is each lane's place in the flat batch, and each entry has `runs` lanes.
        """

        def page(number: Array) -> jax.Array:
            row = number * _PAGE % len(ring[0])
            held = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, row, _PAGE), ring)
            rounds = number * _PAGE + jnp.arange(1, _PAGE + 1)
            return self._read_page(runs, held, inputs, entries, rounds, start, stop)

        span = start // _PAGE, (stop + _PAGE - 1) // _PAGE
        nothing = jnp.zeros_like(jax.eval_shape(page, span[0]))
        return jax.lax.fori_loop(*span, lambda number, total: total + page(number), nothing)

    def _read_page(
        self,
        runs: int,
        page: Any,
        inputs: MeterInputs,
        entries: jax.Array,
        rounds: Array,
        start: Array,
        stop: Array,
    ) -> jax.Array:
        (pulled, _), gaps = page, jnp.asarray(inputs.gaps, float)
        lanes, arms = pulled.shape[1], len(gaps)
        is_new = ((rounds > start) & (rounds <= stop))[:, None, None]
        t, pulled = jnp.clip(rounds, start + 1, stop).astype(float)[:, None], jnp.maximum(pulled, 0)

        def values_at(gaps: jax.Array) -> jax.Array:
            return elementwise(lambda *x: self._values(inputs.parameters, *x), gaps, t)

        if runs < arms:
            values = jnp.where(is_new, values_at(gaps[pulled, entries]), 0)
        else:
            # The runs of an entry share their gaps, so each loss is worked out once for them all.
            span = min((lanes + runs - 2) // runs + 1, gaps.shape[1])
            near = gaps.at[:, entries[0] + jnp.arange(span)].get(mode="clip")
            table = jnp.where(is_new, values_at(near.ravel()), 0)
            values = _look_up(table, pulled * span + entries - entries[0])
        if not self.slopes:
            return values.sum(axis=0).T
        by_arm = (
            jnp.zeros((lanes, arms, values.shape[-1])).at[jnp.arange(lanes), pulled].add(values)
        )
        return by_arm.reshape(lanes, -1).T


def _look_up(table: jax.Array, columns: jax.Array) -> jax.Array:
    """Return `table[row, columns[row, lane]]` for each row and lane, `[rows, lanes, totals]`."""
    rows, width, totals = table.shape
    if width > _FEW_COLUMNS:
        places = jnp.arange(rows)[:, None] * width + columns
        flat = table.reshape(-1, totals)
        return flat.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
    # A chain of `where` calls is vectorised by XLA, and a gather is not.
    table = jax.lax.optimization_barrier(table)
    values = jnp.broadcast_to(table[:, None, 0], (*columns.shape, totals))
    for column in range(1, width):
        values = jnp.where((columns == column)[..., None], table[:, None, column], values)
    return values
