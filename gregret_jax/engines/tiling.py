"""How many lanes a tile holds, and how long one call of the compiled code plays it."""

import jax

from gregret_jax._support.memo import Memo
from gregret_jax.engines import hardware
from gregret_jax.engines.accelerator.calibration import calibration
from gregret_jax.engines.accelerator.fused import STRETCH
from gregret_jax.engines.base import Engine
from gregret_jax.engines.driver import Tiling
from gregret_jax.engines.identity import round_operations
from gregret_jax.engines.job import Job, Layout
from gregret_jax.engines.noise import BLOCK
from gregret_jax.engines.pulled import FEW_ARMS

_MIN_LANES = 16
# `_COMPILING` is the time of one compilation, counted in a round's scalar operations. One leap
# takes as long as `_ROUNDS_A_LEAP` rounds.
_COMPILING, _ROUNDS_A_LEAP, _LIKELY_CALLS = 1e10, 40, 32
# Starting a tile takes the host as long as `_SHORT` rounds of it. So a job with many tiles of
# shorter runs gets tiles that are `_WIDER` times as wide.
_SHORT, _WIDER = 128, 32
# A tile is padded with unused lanes only up to this many bytes.
_MOST_SPARE_BYTES = 2**24
_counted: Memo[int] = Memo(128)
# A tile may take this share of a device's memory.
_MEMORY_SHARE = 0.25
# The length of one call between progress reports: lanes x arms x blocks on a CPU core, and seconds
# on an accelerator.
_SLICE, _SLICE_SECONDS = 1_000_000, 0.5
# The device cannot be calibrated inside a trace, so there a tile has up to this many lanes x arms.
_TRACED_CELLS = 2**22
# The most runs that a batch is padded to. Beyond this, the host spends more time on them than they
# save.
_MOST_FREE_RUNS = 2**15


def tiling_for(job: Job, engine: Engine) -> Tiling:
    devices, workers = hardware.devices(), hardware.worker_count()
    if jax.config.values["jax_disable_jit"]:
        return Tiling(devices[:1], 1, job.size, max(_SLICE // max(job.size * job.arms, 2048), 1))
    share = -(-job.size // (workers * len(devices)))
    if not hardware.wants_fusion():
        width = _cpu_width(job, engine, share)
        # A narrow tile is no faster than one of 2,048 lanes x arms, since the loop's overhead
        # dominates.
        return Tiling(devices, workers, width, max(_SLICE // max(width * job.arms, 2048), 1))
    # Use only two tile widths, since each takes seconds to compile.
    known = calibration(job.arms)
    options = [
        (_fitted(job, known.narrow // job.arms), known.narrow_seconds),
        (_fitted(job, known.wide // job.arms), known.wide_seconds),
    ]
    width, seconds = min(options, key=lambda option: -(-share // option[0]) * option[1])
    stretches = max(int(_SLICE_SECONDS / seconds) // STRETCH, 1)
    return Tiling(devices, workers, int(width), stretches * STRETCH // BLOCK)


def _cpu_width(job: Job, engine: Engine, share: int) -> int:
    """Return the tile width on a CPU, where each core has `share` lanes to play.

    All jobs use one width, unless a narrower tile saves more time than it takes to compile.
    """
    usual, horizon = _power_of_two(_cpu_lanes(job.arms)), int(job.numbers.horizon)
    is_small = _WIDER * usual * _lane_bytes(job) < 4 * _MOST_SPARE_BYTES
    if horizon < _SHORT and share >= 2 * _WIDER * usual and is_small:
        return _WIDER * usual
    if share > usual // 2:
        return usual
    fitting = min(_covering(share), usual)
    if usual * _lane_bytes(job) > _MOST_SPARE_BYTES:
        return min(fitting, _power_of_two(max(2 * share - 1, _MOST_SPARE_BYTES / _lane_bytes(job))))
    rounds = min(horizon, _ROUNDS_A_LEAP * horizon**engine.time_exponent)
    spare = (usual - fitting) * _operations(job)
    # Compile a narrower tile if padding would waste more time than compiling, or too much memory.
    # A whole tile of plain runs is no pilot, so the same call is likely to come again.
    calls = _LIKELY_CALLS if job.size >= usual and not job.numbers.tilt else 1
    return fitting if calls * spare * rounds > _COMPILING or spare > _MOST_SPARE_BYTES else usual


def _operations(job: Job) -> int:
    """Return about how many scalar operations one round of one run takes."""

    def count() -> int:
        first = jax.tree.map(lambda x: x[..., 0], job.numbers.lanes.hyperparameters)
        policy = Layout(job.program, job.numbers.lanes, job.numbers.weights).policy(first)
        family = job.program.family.named
        return round_operations(policy, job.arms, family, int(job.numbers.horizon))

    return _counted.get((job.program, job.arms), count)


def traced_width(job: Job) -> int:
    widest = _TRACED_CELLS // job.arms if hardware.wants_fusion() else _cpu_lanes(job.arms)
    return _fitted(job, min(widest, _covering(job.size)))


def full_load(arms: int) -> int:
    """Return the number of lanes that gives every core and device one tile of the best width."""
    lanes = calibration(arms).wide // arms if hardware.wants_fusion() else _cpu_lanes(arms)
    return _power_of_two(lanes) * hardware.worker_count() * len(hardware.devices())


def free_runs(arms: int) -> int:
    """Return how many runs an accelerator plays in the time of a single one. On a CPU it is 0."""
    if not hardware.wants_fusion():
        return 0
    lanes = _power_of_two(calibration(arms).narrow // arms) * len(hardware.devices())
    return min(lanes, _MOST_FREE_RUNS)


def _power_of_two(most: float) -> int:
    """Return the largest power of two that is at most `most`, and at least 1."""
    return 1 << max(int(most), 1).bit_length() - 1


def _covering(lanes: int) -> int:
    """Return the least power of two that holds these lanes, and at least `_MIN_LANES`."""
    return 1 << (max(lanes, _MIN_LANES) - 1).bit_length()


def _fitted(job: Job, lanes: float) -> int:
    """Return a tile width of at most `lanes` that fits the device's memory.

    It is a power of two, so that few widths need compiling.
    """
    if memory := (hardware.devices()[0].memory_stats() or {}).get("bytes_limit"):
        lanes = min(lanes, _MEMORY_SHARE * memory / _lane_bytes(job))
    return _power_of_two(lanes)


def _cpu_lanes(arms: int) -> int:
    """Return a tile width small enough for a core's cache, and large enough to fill its vectors."""
    if arms <= FEW_ARMS:
        # From 4,096 lanes x arms on, XLA hands the maxima to a library routine that is slower here.
        return 4095 // max(arms, 8)
    return min(max(16_384 // arms, 64), 256)


def _lane_bytes(job: Job) -> int:
    """Return a generous estimate of one lane's bytes: state, checkpoints, noise and trajectory."""
    observed = job.arms if job.program.outline.full_information else 1
    per_arm, recorded = 16 + len(job.numbers.checkpoints), job.program.recorded_rounds
    return 8 * (per_arm * job.arms + (3 * STRETCH + 2 * recorded) * observed)
