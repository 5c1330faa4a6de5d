"""An accelerator's tile widths, and what a leap costs on it. Measured once, and kept on disk."""

import contextlib
import contextvars
import hashlib
import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import filelock
import jax
import numpy as np
import platformdirs

from gregret_jax import __version__
from gregret_jax._support.files import write_atomically
from gregret_jax.engines import hardware
from gregret_jax.engines.accelerator.fused import STRETCH, FusedScan
from gregret_jax.engines.base import Engine, Request
from gregret_jax.engines.driver import Tiling, run_eagerly
from gregret_jax.engines.job import Job, Numbers, lay_out
from gregret_jax.engines.leap.engine import Leap
from gregret_jax.engines.pulled import FEW_ARMS
from gregret_jax.policies import UCB1
from gregret_jax.rewards import Gaussian

# The numbers of arms that are timed: one for problems of up to `FEW_ARMS`, and one for larger ones.
_PROBE_ARMS = 4, 32
_NARROWEST, _MOST_CELLS = 2**8, 2**22
# The largest tile that is timed when a CPU tests this layout. A larger one would take minutes.
_MOST_CPU_CELLS = 2**15
# The wide tile is this many times the narrow one, which is enough for kernel launches to cost
# little.
_WIDER = 8
_PROBE_SECONDS, _LEAP_HORIZON = 0.05, 10**6


class Calibration(NamedTuple):
    """The timings of one device. A tile's size in cells is its lanes times the arms."""

    #: The largest tile in which a round is as fast as in the smallest, and that round's time.
    narrow: int
    narrow_seconds: float
    #: The size beyond which throughput hardly rises, and a round's time at that size.
    wide: int
    wide_seconds: float


class _LeapPrice(NamedTuple):
    price: float


_Figures = TypeVar("_Figures", Calibration, _LeapPrice)
_ASSUMED: dict[type, Any] = {
    Calibration: Calibration(2**17, 5e-6, 2**20, 4e-5),
    _LeapPrice: _LeapPrice(1.0),
}
_known: dict[Path, Any] = {}
_lock = threading.Lock()
_may_measure = contextvars.ContextVar("may_measure", default=True)


def calibration(arms: int) -> Calibration:
    return _figures(Calibration, arms, _widths)


def leap_price(arms: int) -> float:
    """Return a leap's cost in scan rounds on this device, divided by that cost on a CPU.

    It is infinite if the device cannot run the leap engine.
    """
    widths = calibration(arms)
    return _figures(_LeapPrice, arms, lambda bandit: _priced(bandit, widths)).price


@contextlib.contextmanager
def without_measuring() -> Iterator[None]:
    """Within this context, assume typical figures for a device that has not been timed yet."""
    token = _may_measure.set(False)
    try:
        yield
    finally:
        _may_measure.reset(token)


def _figures(kind: type[_Figures], arms: int, measure: Callable[[Gaussian], _Figures]) -> _Figures:
    """Return this device's figures from memory or from disk, or else measure and save them."""
    probe = _PROBE_ARMS[1] if arms > FEW_ARMS else _PROBE_ARMS[0]
    identity = hardware.devices()[0].device_kind, jax.__version__, __version__, probe, kind._fields
    name = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
    path = platformdirs.user_cache_path("gregret") / f"calibration-{name}.json"
    with _lock:
        if found := _known.get(path) or _saved(kind, path):
            return _known.setdefault(path, found)
        if not _may_measure.get():
            return _ASSUMED[kind]
        with contextlib.ExitStack() as stack:
            # Take turns, or processes that share a device would slow each other's timings. A
            # read-only folder cannot be locked.
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(path.with_name("calibration.lock")))
            bandit = Gaussian(np.linspace(0.9, 0.1, probe), 0.1)
            _known[path] = _saved(kind, path) or measure(bandit)
            with contextlib.suppress(OSError):
                write_atomically(path, json.dumps(_known[path]._asdict()).encode())
        return _known[path]


def _saved(kind: type[_Figures], path: Path) -> _Figures | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        found = kind(**json.loads(path.read_bytes()))
        return found if all(number > 0 for number in found) else None
    return None


def _widths(bandit: Gaussian) -> Calibration:
    """Time one narrow tile for latency and one wide tile for throughput, and infer the widths.

    Only two are timed, since each width takes seconds to compile.
    """
    cells = _MOST_CPU_CELLS if hardware.platform() == "cpu" else _MOST_CELLS
    arms, widest = bandit.arms, cells // bandit.arms
    with jax.enable_x64(False):
        latency, a_lane = (
            _round_seconds(bandit, _NARROWEST),
            _round_seconds(bandit, widest) / widest,
        )
    narrow = min(max(2 ** round(math.log2(latency / a_lane)), _NARROWEST), widest)
    wide = min(_WIDER * narrow, widest)
    narrow_seconds, wide_seconds = (max(latency, lanes * a_lane) for lanes in (narrow, wide))
    return Calibration(narrow * arms, narrow_seconds, wide * arms, wide_seconds)


def _priced(bandit: Gaussian, widths: Calibration) -> _LeapPrice:
    request, lanes = Request(UCB1(), bandit, _LEAP_HORIZON), widths.narrow // bandit.arms
    if _LEAP.obstacle(request):
        return _LeapPrice(math.inf)
    with jax.enable_x64(True):
        _seconds(_LEAP, bandit, lanes, 1)
        rounds = _seconds(_LEAP, bandit, lanes, _LEAP_HORIZON) / widths.narrow_seconds
    # Round to a power of two, so that two devices of one kind nearly always choose the same engine.
    return _LeapPrice(2.0 ** round(math.log2(rounds / _LEAP.costs(request, each=False)[0])))


_SCAN, _LEAP = FusedScan(), Leap()


def _round_seconds(bandit: Gaussian, lanes: int) -> float:
    """Return the time of one round in a tile, excluding the time to start the tile and read it."""
    _seconds(_SCAN, bandit, lanes, 1)
    idle, rounds = min(_seconds(_SCAN, bandit, lanes, 1) for _ in range(2)), STRETCH
    while (taken := _seconds(_SCAN, bandit, lanes, rounds + 1)) < max(_PROBE_SECONDS, 2 * idle):
        rounds *= 2
    return (taken - idle) / rounds


def _seconds(engine: Engine, bandit: Gaussian, lanes: int, horizon: int) -> float:
    program, numbers, weights = lay_out(UCB1(), bandit, bandit.means, (), "")
    integer = np.int64 if engine.needs_float64 else np.int32
    timing: tuple = np.int32(0), np.array(horizon, integer), *np.zeros((2, 0), integer)
    job = Job(program, lanes, Numbers(numbers, weights, np.zeros((2, 1), np.uint32), *timing))
    started = time.perf_counter()
    run_eagerly(engine, job, Tiling(hardware.devices()[:1], 1, lanes, blocks=2**20), None)
    return time.perf_counter() - started
