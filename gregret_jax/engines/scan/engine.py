"""The engine that plays every round, for any policy and family. Arrays are `[arms, lanes]`."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.xla_hints import zero_after
from gregret_jax.engines.base import Reading, Request, Tile
from gregret_jax.engines.job import Layout
from gregret_jax.engines.ledger import FEW_CHECKPOINTS, Ledger
from gregret_jax.engines.noise import BLOCK, Streams
from gregret_jax.engines.scan.players import Player, Playing, player_of
from gregret_jax.engines.scan.round import Arms, play_round, recorded
from gregret_jax.engines.scan.shortlist import Shortlisting, suits_a_shortlist
from gregret_jax.policies.base import batch_shape
from gregret_jax.policies.statistics import Total
from gregret_jax.rewards.base import sums_scores

# Stopping at a checkpoint takes as long as recording this many rounds in the ledger of pulls.
_ROUNDS_A_STOP = 256


@dataclasses.dataclass(frozen=True)
class Scan:
    """The `Engine` that plays one round at a time."""

    name = "scan"
    # Counts and round numbers are int32.
    max_horizon = 2_000_000_000
    needs_float64 = False
    time_exponent = 1.0

    def player(self, layout: Layout, streams: Streams) -> Player:
        if suits_a_shortlist(layout):
            return Shortlisting(layout, streams)
        return player_of(layout, streams)

    def obstacle(self, request: Request) -> str | None:
        return None

    def costs(self, request: Request, each: bool) -> np.ndarray:
        batch = np.broadcast_shapes(batch_shape(request.policy), request.bandit.batch_shape)
        return np.full(math.prod(batch) if each else 1, float(request.horizon))

    def keeps_ledger(self, checkpoints: int, horizon: int) -> bool:
        return checkpoints > max(FEW_CHECKPOINTS, horizon / _ROUNDS_A_STOP)

    def begin(
        self, layout: Layout, streams: Streams, horizon: jax.Array, checkpoints: jax.Array
    ) -> Tile:
        shape, program = layout.lanes.means.shape, layout.program
        scores = jnp.zeros(shape) if sums_scores(program.family.kind) else None
        runs = Playing(jnp.int32(0), jnp.zeros(shape, jnp.int32), Total.zeros(*shape), scores, None)
        own = self.player(layout, streams).start(runs, layout.setting(horizon))
        others = layout.lanes.alternatives
        log_ratios = None if others is None else jnp.zeros_like(others[1:])
        tile = Tile(streams, runs._replace(own=own, log_ratios=log_ratios))
        if len(checkpoints):
            pulls = jnp.zeros((len(checkpoints), *shape), jnp.int32)
            tile = tile._replace(ledger=Ledger(checkpoints, pulls))
        if not (rounds := program.recorded_rounds):
            return tile
        observed = shape if program.outline.full_information else shape[1:]
        beside = None if program.is_metered else jnp.zeros((rounds, *observed))
        return tile._replace(trajectory=(jnp.zeros((rounds, shape[1]), jnp.int32), beside))

    def recommendation(self, layout: Layout, tile: Tile) -> jax.Array | None:
        if not layout.program.outline.recommend:
            return None
        return self.player(layout, tile.streams).recommendation(tile.state)

    def advance(
        self, layout: Layout, tile: Tile, stop: jax.Array, blocks: jax.Array
    ) -> tuple[Tile, Reading]:
        start, stop, streams = tile.state.t, stop.astype(jnp.int32), tile.streams
        stop = jnp.where((stop - start) // BLOCK < blocks, stop, start + blocks * BLOCK)
        player, arms = self.player(layout, streams), Arms(layout, streams)

        def play_block(block: jax.Array, carry: tuple) -> tuple:
            runs, trajectory, ledger = carry
            rounds = block * BLOCK + jnp.arange(BLOCK, dtype=jnp.int32)
            inputs = arms.noise_ahead(rounds), player.randomness(rounds)
            end = jnp.minimum(stop, (block + 1) * BLOCK)

            def play_one(carry: tuple[Playing, Any]) -> tuple[Playing, Any]:
                before, rows = carry
                row = (before.t & (BLOCK - 1)).astype(jnp.uint32)
                drawn = jax.tree.map(lambda x: x[row], inputs)
                runs, pulled, observed = play_round(player, arms, before, *drawn)
                if rows is not None:
                    arm, beside = recorded(layout, pulled, observed)
                    seen = arm, None if rows[1] is None else beside
                    rows = jax.tree.map(lambda x, y: _put(x, y, row), rows, seen)
                    changed = runs._replace(t=before.t), rows
                    runs = runs._replace(t=runs.t + zero_after(changed, carry, stop))
                return runs, rows

            if trajectory:
                rows = jax.tree.map(lambda x: jnp.zeros((BLOCK, *x.shape[1:]), x.dtype), trajectory)
            else:
                rows = ledger and (jnp.zeros((BLOCK, runs.pulls.shape[1]), jnp.int32), None)
            runs = runs._replace(own=player.before_block(runs))
            runs, rows = jax.lax.while_loop(lambda x: x[0].t < end, play_one, (runs, rows))
            is_played = (rounds >= start) & (rounds < end)
            return (
                _settled(runs, end % player.settles_every == 0),
                trajectory and written(trajectory, rounds, is_played, rows),
                ledger and ledger.with_rounds(rounds, is_played, rows[0]),
            )

        span = start // BLOCK, jnp.where(stop > start, (stop + BLOCK - 1) // BLOCK, 0)
        runs, *records = jax.lax.fori_loop(*span, play_block, tile[1:])
        return Tile(streams, runs, *records), reading_of(runs, stop)


def _put(rows: jax.Array, values: jax.Array, row: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_index_in_dim(rows, values, row, 0, allow_negative_indices=False)


def written(trajectory: tuple, rounds: jax.Array, is_played: jax.Array, seen: tuple) -> Any:
    """Return the trajectory with the rows `seen` written at these rounds, wrapping at its end."""
    rows = jnp.where(is_played, rounds % len(trajectory[0]), len(trajectory[0]))
    return jax.tree.map(lambda x, y: x.at[rows].set(y, mode="drop"), trajectory, seen)


def _settled(runs: Playing, is_due: jax.Array) -> Playing:
    """Return the runs with their compensated sums settled, if that `is_due`.

    Settling only at fixed rounds keeps the rounding independent of pauses.
    """
    # Use a loop that runs once or not at all, since `lax.cond` would copy the sums.
    total = jax.lax.fori_loop(0, is_due.astype(jnp.int32), lambda _, x: x.settle(), runs.total)
    return runs._replace(total=total)


def reading_of(runs: Playing, reached: jax.Array) -> Reading:
    return Reading(reached, runs.pulls, tuple(runs.total), runs.reward_scores, runs.log_ratios)
