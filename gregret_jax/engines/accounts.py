"""Add up a tile's `Timed` losses between stretches of play, under tracing or eagerly."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax.engines import hardware
from gregret_jax.engines.base import Reading, Tile
from gregret_jax.engines.compiled import compiled
from gregret_jax.engines.job import Job
from gregret_jax.engines.metering import Meter, MeterInputs
from gregret_jax.policies.statistics import Total


def metered_readings(
    job: Job, advance: Callable, tile: Tile, stops: jax.Array, entries: Any
) -> tuple[Tile, tuple[Reading, jax.Array]]:
    """Play a traced tile to each stop, and return it with each stop's reading and total losses."""
    size, meter, inputs = job.program.recorded_rounds, job.meter, job.numbers.meter_inputs
    assert meter is not None
    assert inputs is not None

    def one_turn(stop: jax.Array, carry: tuple) -> tuple:
        tile, reading, total = carry
        start = reading.reached
        tile, reading = advance(tile, start + jnp.minimum(size - start % size, stop - start))
        more = meter.read(job.runs, tile.trajectory, inputs, entries, start, reading.reached)
        return tile, reading, total.plus(more).settle()

    def play_until(carry: tuple, stop: jax.Array) -> tuple[tuple, tuple]:
        carry = jax.lax.while_loop(
            lambda x: x[1].reached < stop, lambda x: one_turn(stop, x), carry
        )
        return carry, (carry[1], carry[2].value)

    # Start from an empty reading of round 0, with the right shapes.
    reading = jax.eval_shape(lambda: advance(tile, stops[0])[1])
    totals = jax.eval_shape(
        lambda: meter.read(job.runs, tile.trajectory, inputs, entries, stops[0], stops[0])
    )
    first = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), reading)
    last, found = jax.lax.scan(play_until, (tile, first, Total.zeros(*totals.shape)), stops)
    return last[0], found


def widest_floats() -> Any:
    """Return a context with float64 on, except on a TPU: 0.999999 ** t is poor in float32."""
    return jax.enable_x64(hardware.platform() != "tpu")


class RunningCharges:
    """The running totals of `Timed` losses for one tile, whose `lanes` are `[devices, width]`."""

    def __init__(self, job: Job, lanes: np.ndarray) -> None:
        self._job, self._entries = job, job.entries(lanes)
        self._options = {"compiler_options": hardware.compiler_options()}
        self._total: Any = np.zeros(())
        #: The totals at each round that was wanted, `[devices, totals, width]`.
        self.readings: list[np.ndarray] = []

    def pause(self, played: int, stop: Any) -> Any:
        """Return the round to play to next: `stop`, or sooner if the ring buffer would be full."""
        size = self._job.program.recorded_rounds
        return np.array(min(int(stop), (played // size + 1) * size), stop.dtype)

    def charge(self, ring: tuple, start: int, stop: int, is_wanted: bool) -> None:
        """Add the losses of the rounds (start, stop], and keep the total if it `is_wanted`."""
        job = self._job
        with widest_floats():
            arrays = ring, job.numbers.meter_inputs, self._entries
            read = compiled(_read, (job.meter, job.runs), arrays, **self._options)
            self._total = self._total + np.asarray(read(*arrays, start, stop), float)
        if is_wanted:
            self.readings.append(self._total)


def _read(
    meter: Meter, runs: int, ring: tuple, inputs: MeterInputs, entries: Any, *ends: Any
) -> Any:
    return jax.vmap(lambda ring, own: meter.read(runs, ring, inputs, own, *ends))(ring, entries)
