"""The scan for an accelerator, with few kernels and with loops of fixed lengths.

It plays the same round as `Scan`, from the same noise. Rounds come in stretches of fixed length,
and rounds past the stop are masked so that they change nothing. docs/engines.md gives the
reasons.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from gregret_jax._support.xla_hints import sharing_a_kernel
from gregret_jax.engines.accelerator.entrywise import Entrywise
from gregret_jax.engines.base import Reading, Tile
from gregret_jax.engines.job import Layout
from gregret_jax.engines.noise import BLOCK, Streams
from gregret_jax.engines.pulled import FEW_ARMS
from gregret_jax.engines.scan.engine import Scan, reading_of, written
from gregret_jax.engines.scan.players import Player, Playing, fused_player_of
from gregret_jax.engines.scan.round import Arms, play_round, recorded
from gregret_jax.policies.statistics import Total

#: The number of rounds that the device plays between two synchronisations with the host.
STRETCH = 2 * BLOCK
# The rounds in one trip of the loop, and the most operations that are rewritten entry by entry.
# Larger values take many minutes to compile.
_ROUNDS_A_TRIP, _MOST_ON_ENTRIES = 6, 1500


class FusedScan(Scan):
    def keeps_ledger(self, checkpoints: int, horizon: int) -> bool:
        return checkpoints > 0

    def player(self, layout: Layout, streams: Streams) -> Player:
        return fused_player_of(layout, streams)

    def advance(
        self, layout: Layout, tile: Tile, stop: jax.Array, blocks: jax.Array
    ) -> tuple[Tile, Reading]:
        start, stop = tile.state.t, stop.astype(jnp.int32)
        stop = jnp.where((stop - start) // BLOCK < blocks, stop, start + blocks * BLOCK)
        stretch = _Stretch(layout, tile)

        def play(number: jax.Array, carry: tuple) -> tuple:
            state, trajectory, ledger = carry
            first = jnp.maximum(number * STRETCH, start)
            end = jnp.minimum(stop, (number + 1) * STRETCH)
            state, seen = stretch.play(state, first, end)
            rounds = first + jnp.arange(STRETCH, dtype=jnp.int32)
            return (
                state,
                trajectory and written(trajectory, rounds, rounds < end, seen),
                ledger and ledger.with_rounds(rounds, rounds < end, seen[0]),
            )

        span = start // STRETCH, jnp.where(stop > start, (stop + STRETCH - 1) // STRETCH, 0)
        # Arrays that the rounds only read are not split into entries, since a kernel's operands are
        # limited.
        state = _with_settled(stretch.split(tile.state._replace(t=None)), tile.state.total.settled)
        state, *records = lax.fori_loop(*span, play, (state, tile.trajectory, tile.ledger))
        runs = Entrywise.joined(state)._replace(t=stop)
        return Tile(tile.streams, runs, *records), reading_of(runs, stop)


class _Stretch:
    """Plays one stretch of rounds, as a loop each of whose trips plays a few rounds.

    If the round can be rewritten by `Entrywise`, a whole trip is one kernel. Otherwise a round
    is.
    """

    def __init__(self, layout: Layout, tile: Tile) -> None:
        self._layout, self._fixed = layout, (layout.lanes, tile.streams)
        self._sees_rewards = tile.trajectory is not None
        self._sees_arms = self._sees_rewards or tile.ledger is not None
        arms, runs = len(layout.lanes.means), tile.state._replace(t=None)
        self._lanes = len(layout.lanes.sigma)
        first = jnp.zeros((1, self._lanes), jnp.int32)
        drawn = jax.eval_shape(lambda: jax.tree.map(lambda x: x[0], self._drawn(first[:, 0])))
        one_round = functools.partial(self._round, True)
        entrywise = Entrywise(one_round, (self._fixed, runs, first[0], drawn), first[0, 0])
        self._seen, operations = entrywise.results[1], entrywise.operations
        self._on_entries = (
            arms <= FEW_ARMS
            and operations <= _MOST_ON_ENTRIES
            and all(x.size for x in jax.tree.leaves(runs))
        )
        on_arrays = jax.jit(lambda arrays, end: self._round(False, *(*arrays, end)))
        self._apply = entrywise.apply if self._on_entries else on_arrays
        self._trips = -(-STRETCH // _ROUNDS_A_TRIP)

    def split(self, arrays: Any) -> Any:
        return Entrywise.split(arrays) if self._on_entries else arrays

    def play(self, state: Playing, first: jax.Array, end: jax.Array) -> tuple[Playing, tuple]:
        """Play from round `first` to `end`. Return the state, and any recorded arms and rewards."""
        resting, shape = state.total.settled, (self._trips, _ROUNDS_A_TRIP)
        # Lay the noise out so that a kernel can index it by the loop counter alone.
        places = jnp.arange(shape[0] * shape[1], dtype=jnp.int32)
        drawn = self._drawn(first + places % shape[0] * shape[1] + places // shape[0])
        # Give each lane a copy, since XLA would compute a shared scalar in a kernel of its own.
        firsts = lax.optimization_barrier(jnp.full(self._lanes, first))

        def trip(number: jax.Array, carry: tuple) -> tuple:
            (state, record), seen = carry, []
            fixed, state = self.split(self._fixed), _with_settled(state, self.split(resting))
            for inputs in self._inputs(drawn, firsts, number):
                state, one = self._apply((fixed, state, *inputs), end)
                seen.append(Entrywise.joined(one))
            record = jax.tree.map(
                lambda whole, *rows: lax.dynamic_update_index_in_dim(
                    whole, jnp.stack(rows), number, 0, allow_negative_indices=False
                ),
                record,
                *seen,
            )
            return _with_settled(state, None), record

        record = jax.tree.map(
            lambda x: jnp.zeros((*shape, *x.shape[:-1], self._lanes), x.dtype), self._seen
        )
        state, record = lax.fori_loop(0, self._trips, trip, (_with_settled(state, None), record))
        is_whole = jnp.minimum(firsts + STRETCH, end) % STRETCH == 0
        seen = jax.tree.map(lambda x: x.reshape(len(places), *x.shape[2:])[:STRETCH], record)
        return self._settled(state, resting, is_whole), seen

    def _drawn(self, rounds: jax.Array) -> tuple:
        where = self._layout, self._fixed[1]
        return Arms(*where).noise_ahead(rounds), fused_player_of(*where).randomness(rounds)

    def _inputs(self, drawn: tuple, firsts: jax.Array, number: jax.Array) -> list:
        """Return the round number and the noise for each round of trip `number`."""

        def row(x: jax.Array, offset: int) -> jax.Array:
            part = x[offset * self._trips : (offset + 1) * self._trips]
            found = lax.dynamic_index_in_dim(part, number, 0, False, allow_negative_indices=False)
            if self._on_entries or jnp.issubdtype(x.dtype, jax.dtypes.prng_key):
                return found
            return sharing_a_kernel(found, firsts)

        inputs = [
            (firsts + number * _ROUNDS_A_TRIP + i, jax.tree.map(lambda x, i=i: row(x, i), drawn))
            for i in range(_ROUNDS_A_TRIP)
        ]
        return self.split(inputs)

    def _round(
        self, on_entries: bool, fixed: tuple, runs: Any, t: Any, drawn: tuple, end: Any
    ) -> tuple:
        where = self._layout._replace(lanes=fixed[0]), fixed[1]
        player = fused_player_of(*where, on_entries)
        after, pulled, observed = play_round(
            player, Arms(*where), runs._replace(t=t), drawn[0], drawn[1], t < end
        )
        arm, beside = recorded(self._layout, pulled, observed)
        seen = arm if self._sees_arms else None, beside if self._sees_rewards else None
        return after._replace(t=runs.t), seen

    def _settled(self, state: Playing, resting: jax.Array, is_whole: jax.Array) -> Playing:
        """Do `Total.settle` where a stretch ends, in an order that lets XLA work in place."""
        recent = state.total.recent
        moved = jnp.where(is_whole, resting + Entrywise.joined(recent), resting)
        moved, change = lax.optimization_barrier((moved, moved - resting))
        recent = jax.tree.map(
            lambda old, taken: jnp.where(is_whole, old - taken, old), recent, self.split(change)
        )
        return state._replace(total=Total(recent, moved))


def _with_settled(runs: Playing, sums: Any) -> Playing:
    return runs._replace(total=runs.total._replace(settled=sums))
