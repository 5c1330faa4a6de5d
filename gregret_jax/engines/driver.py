"""Run a job on an engine, tile by tile: on every core and device, or inside the caller's trace."""

import concurrent.futures
import dataclasses
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from gregret_jax._support.arrays import Array
from gregret_jax._support.background import POLL_SECONDS, in_background
from gregret_jax._support.settings import stop_if_abandoned, usual_settings
from gregret_jax.engines import hardware
from gregret_jax.engines.accounts import RunningCharges, metered_readings
from gregret_jax.engines.base import Engine, Reading, Tile
from gregret_jax.engines.compiled import compiled
from gregret_jax.engines.job import Job, Lanes, Layout, Numbers, Program
from gregret_jax.engines.ledger import Ledger
from gregret_jax.engines.metering import Meter
from gregret_jax.engines.noise import Streams, run_streams
from gregret_jax.policies.base import observed_shape
from gregret_jax.rewards.base import sums_scores


class Tiling(NamedTuple):
    """How a job is split: each of `workers` threads has a tile of `width` lanes on each device."""

    devices: tuple[jax.Device, ...]
    workers: int
    width: int
    #: How many blocks of rounds one call of the compiled code plays.
    blocks: int


class Outcome(NamedTuple):
    """The raw results of a job. Each array's first axis is the lanes, one for each run."""

    pulls: Array
    sums: Array
    checkpoint_pulls: Array
    trajectory: tuple[Array, Array] | None
    scores: Array | None
    #: A tilted job's `Reading.evidence` at each stop.
    evidence: Array | None = None
    #: A `Meter`'s totals at each checkpoint and at the horizon.
    metered: Array | None = None
    recommendation: Array | None = None


def run_traced(engine: Engine, job: Job, width: int) -> Outcome:
    """Play a job one tile after another, inside the caller's `jit`, `vmap` or `grad`."""
    constants = engine, job.program, job.runs, job.meter, width
    return compiled(_play_all, constants, job.numbers)(job.numbers)


def _play_all(
    engine: Engine, program: Program, runs: int, meter: Meter | None, width: int, numbers: Numbers
) -> Outcome:
    job = Job(program, runs, numbers, meter)

    def play(chosen: jax.Array) -> Outcome:
        lanes, seeds = job.take(chosen)
        shared = numbers.weights, numbers.horizon, numbers.checkpoints
        lanes, tile = _begin(engine, program, (lanes, run_streams(*seeds)), *shared)
        tilt = job.tilt_of(chosen)

        def advance(tile: Tile, stop: jax.Array) -> tuple[Tile, Reading]:
            means = tilt.means_up_to(stop, lanes.means) if tilt else lanes.means
            layout = Layout(program, lanes._replace(means=means), numbers.weights)
            return engine.advance(layout, tile, stop, jnp.int32(2**31 - 1))

        stops, metered = jnp.append(numbers.stops, numbers.horizon), None
        if meter is None:
            tile, readings = jax.lax.scan(advance, tile, stops)
        else:
            entries = job.entries(chosen)
            tile, (readings, metered) = metered_readings(job, advance, tile, stops, entries)
        _, pulls, sums, scores, *_ = jax.tree.map(lambda x: x[-1], readings)
        so_far = readings.pulls[:-1] if tile.ledger is None else tile.ledger.counts()
        outcome = Outcome(
            pulls,
            sum(sums[1:], sums[0]),
            so_far,
            None if meter else tile.trajectory,
            scores,
            tilt and readings.evidence[:-1],
            metered,
            _recommendation(engine, program, (lanes, tile), numbers.weights),
        )
        return jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), outcome)

    tiles = -(-job.size // width)
    outcome = jax.lax.map(play, jnp.arange(tiles * width, dtype=jnp.int32).reshape(tiles, width))
    return jax.tree.map(lambda x: x.reshape(tiles * width, *x.shape[2:])[: job.size], outcome)


def _streams(seeds: tuple[jax.Array, jax.Array]) -> Streams:
    return run_streams(*seeds)


def _begin(
    engine: Engine, program: Program, own: tuple[Lanes, Streams], weights: list, *rounds: Any
) -> tuple[Lanes, Tile]:
    lanes = jax.tree.map(jnp.asarray, own[0])
    return lanes, engine.begin(Layout(program, lanes, weights), own[1], *rounds)


def _advance(
    engine: Engine, program: Program, own: tuple[Lanes, Tile], weights: list, *limits: jax.Array
) -> tuple[tuple[Lanes, Tile], Reading]:
    tile, reading = engine.advance(Layout(program, own[0], weights), own[1], *limits)
    return (own[0], tile), reading


def _recommendation(
    engine: Engine, program: Program, own: tuple[Lanes, Tile], weights: list
) -> jax.Array | None:
    return engine.recommendation(Layout(program, own[0], weights), own[1])


def _on_each_device(
    step: Callable, constants: tuple, devices: tuple, own: Any, *shared: Any
) -> Any:
    """Apply `step` on each device. `own` and the result have a leading axis for the devices."""

    def on_one(own: Any, shared: Any) -> Any:
        own, shared = jax.tree.map(lambda leaf: leaf[0], own), jax.tree.map(jnp.asarray, shared)
        return jax.tree.map(lambda leaf: leaf[None], step(*constants, own, *shared))

    if len(devices) == 1:
        return on_one(own, shared)
    split = PartitionSpec("devices")
    return jax.shard_map(
        on_one,
        mesh=Mesh(devices, ("devices",)),
        in_specs=(split, PartitionSpec()),
        out_specs=split,
        # Devices exchange nothing, and a user's policy need not mark its constants as varying.
        check_vma=False,
    )(own, shared)


def run_eagerly(
    engine: Engine, job: Job, tiling: Tiling, progress: Callable[[float], None] | None
) -> Outcome:
    """Play a job on all cores and devices, and return its outcome in NumPy int64 and float64.

    The calls are short, so that progress can be reported and the job can be interrupted.
    """
    while True:
        try:
            return _run(_Runner(engine, job, tiling), tiling.workers, progress)
        except Exception as error:
            # If memory runs out, retry with narrower tiles. A policy's own state, or another
            # process, can take more than was allowed for.
            if not hardware.is_out_of_memory(error):
                raise
            if tiling.width == 1:
                cause = " ".join(str(error).split())[:200]
                raise MemoryError(
                    f"out of memory, even for one run at a time ({cause}); free some, record less, "
                    "or give the policy a smaller state"
                ) from None
        tiling = tiling._replace(width=max(tiling.width // 4, 1))


def _run(runner: "_Runner", workers: int, progress: Callable[[float], None] | None) -> Outcome:
    try:
        pending = {in_background(runner.work) for _ in range(min(workers, runner.tiles))}
        while pending:
            stop_if_abandoned()
            finished, pending = concurrent.futures.wait(pending, POLL_SECONDS)
            for future in finished:
                future.result()
            if progress is not None:
                progress(min(runner.work_done / runner.all_work, 1.0))
    finally:
        runner.stopped.set()
    return runner.result()


def _by_device(arrays: Any) -> Any:
    return jax.tree.map(lambda leaf: np.moveaxis(leaf, -2, 0), arrays)


class _Runner:
    """Plays a job's tiles from several threads, and gathers their results in `outcome`."""

    def __init__(self, engine: Engine, job: Job, tiling: Tiling) -> None:
        devices, width, self._blocks = tiling.devices, tiling.width, np.int32(tiling.blocks)
        self._job, self._shape, self._size = job, (len(devices), width), len(devices) * width
        self.tiles, self._exponent = -(-job.size // self._size), engine.time_exponent
        self.work_done, self.all_work = 0.0, self.tiles * int(job.numbers.horizon) ** self._exponent
        self.stopped, self._lock = threading.Event(), threading.Lock()
        self._waiting = iter(range(self.tiles))
        program = job.program
        self._weights = jax.tree.map(jnp.asarray, job.numbers.weights)

        self._shared = self._weights, job.numbers.horizon, job.numbers.checkpoints
        shapes, constants = (*self._taken(0), *self._shared), (engine, program)
        # Compile the random streams on their own, so that all policies share that code.
        self._streams = compiled(_on_each_device, (_streams, (), devices), shapes[1])
        any_noise = engine, dataclasses.replace(program, noise_by_arm=False)
        self._begin = compiled(_on_each_device, (_begin, any_noise, devices), shapes)
        self._advance = compiled(
            _on_each_device,
            (_advance, constants, devices),
            shapes,
            donate_argnums=0,
            compiler_options=hardware.compiler_options(),
        )

        reading = _recommendation, any_noise, devices
        self._recommend = lambda *inputs: compiled(_on_each_device, reading, shapes)(*inputs)
        counting = Ledger.counts, (), devices
        self._counts = lambda ledger: compiled(_on_each_device, counting, ledger)(ledger)

        def empty(*shape: int, dtype: type = float) -> np.ndarray:
            return np.empty((job.size, *shape), dtype)

        rounds, observed = program.recorded_rounds, observed_shape(program.outline, job.arms)
        others, stops = job.numbers.lanes.alternatives, len(job.numbers.stops)
        parts = 2 if others is None else len(others) - 1
        self.outcome: Any = Outcome(
            empty(job.arms, dtype=np.int64),
            empty(job.arms),
            empty(len(job.numbers.checkpoints) or stops, job.arms, dtype=np.int64),
            (empty(rounds, dtype=np.int64), empty(rounds, *observed))
            if rounds and not job.meter
            else None,
            empty(job.arms) if sums_scores(program.family.kind) else None,
            job.numbers.tilt and empty(stops, parts, job.arms),
            recommendation=empty(job.arms) if program.outline.recommend else None,
        )
        self._metered: dict[int, np.ndarray] = {}

    @usual_settings()
    def work(self) -> None:
        """Play waiting tiles until none is left or the job is stopped."""
        while not self.stopped.is_set():
            with self._lock:
                number = next(self._waiting, None)
            if number is None:
                return
            self._play(number)

    def result(self) -> Outcome:
        if self._job.meter is None:
            return self.outcome
        return self.outcome._replace(
            metered=np.vstack([self._metered[tile] for tile in range(self.tiles)])
        )

    def _lanes(self, number: int) -> np.ndarray:
        return number * self._size + np.arange(self._size, dtype=np.int32).reshape(self._shape)

    def _taken(self, number: int) -> Any:
        return _by_device(self._job.take(self._lanes(number)))

    def _play(self, number: int) -> None:
        """Play the tile with this number to the horizon, and write its rows of the outcome."""
        numbers, outcome = self._job.numbers, self.outcome
        rows = slice(number * self._size, min((number + 1) * self._size, self._job.size))
        taken, tilt = self._taken(number), _by_device(self._job.tilt_of(self._lanes(number)))
        own, played = self._begin((taken[0], self._streams(taken[1])), *self._shared), 0
        account = self._job.meter and RunningCharges(self._job, self._lanes(number))

        def play_until(stop: Any) -> Reading:
            nonlocal own, played
            if tilt:
                own = own[0]._replace(means=tilt.means_up_to(stop, taken[0].means)), own[1]
            while True:
                pause = account.pause(played, stop) if account else stop
                own, reading = self._advance(own, self._weights, pause, self._blocks)
                reached = int(np.asarray(reading.reached).min())
                if account:
                    account.charge(own[1].trajectory, played, reached, is_wanted=reached == stop)
                with self._lock:
                    self.work_done += reached**self._exponent - played**self._exponent
                played = reached
                if played == stop or self.stopped.is_set():
                    return reading

        def by_lane(array: Any) -> np.ndarray:
            array = np.moveaxis(np.asarray(array), -1, 1)
            return array.reshape(self._size, *array.shape[2:])[: rows.stop - rows.start]

        for position, stop in enumerate(numbers.stops):
            reading = play_until(stop)
            if own[1].ledger is None:
                outcome.checkpoint_pulls[rows, position] = by_lane(reading.pulls)
            if tilt:
                outcome.evidence[rows, position] = by_lane(reading.evidence)
            if self.stopped.is_set():
                return
        final = play_until(numbers.horizon)
        if own[1].ledger is not None:
            outcome.checkpoint_pulls[rows] = by_lane(self._counts(own[1].ledger))
        outcome.pulls[rows] = by_lane(final.pulls)
        outcome.sums[rows] = sum(by_lane(part).astype(float) for part in final.sums)
        if outcome.recommendation is not None:
            outcome.recommendation[rows] = by_lane(self._recommend(own, self._weights))
        if account and account.readings:
            self._metered[number] = by_lane(np.stack(account.readings, axis=1))
        optional = outcome[3:5], (None if account else own[1].trajectory, final.scores)
        for whole, part in zip(*map(jax.tree.leaves, optional), strict=True):
            whole[rows] = by_lane(part)
