"""`sweep`: compute what a study lacks, and store each part as it ends."""

import collections
import dataclasses
import datetime
import os
import re
import shutil
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from gregret_jax._support.display import byte_size
from gregret_jax._support.errors import BadValue
from gregret_jax._support.progress import Clock
from gregret_jax._support.settings import long_call, usual_settings
from gregret_jax.engines import tiling
from gregret_jax.engines.accelerator.calibration import without_measuring
from gregret_jax.reading.table import to_standard_error
from gregret_jax.sweeps import journal, netcdf
from gregret_jax.sweeps.executors import Cluster, InProcess, check_scheduler, executor_for
from gregret_jax.sweeps.forecast import expected_seconds
from gregret_jax.sweeps.plan import Plan, Shard, make_plan, share_of, size_of
from gregret_jax.sweeps.spec import read_spec
from gregret_jax.sweeps.store import Store
from gregret_jax.sweeps.study import Cell, Study
from gregret_jax.sweeps.tasks import SearchTask, Simulation

_LOG_SECONDS = 10.0
# The usual shares of a dry run's time that go on planning and on timing.
_PLANNING, _TIMING = 0.3, 0.7


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepSummary:
    """What a sweep did, or in a dry run would do. For a shard, the counts are of its share.

    Attributes:
        study: the id under which `load` finds these results.
        axes: the length of each axis of the grid.
        cells: the distinct simulations or searches.
        reused: those that the folder already held in full.
        failed: a sentence on each cell that could not be computed.
        parts, rounds, bytes: the files, the rounds played and the disk space of the rest. For
            searches the last two are rough.
        seconds: in a dry run, about how long the rest would take on this machine alone.
        refusal: in a dry run, why the sweep would be refused, if the disk is too small for it.
    """

    study: str
    axes: dict[str, int]
    cells: int
    reused: int
    failed: tuple[str, ...]
    parts: int
    rounds: int
    bytes: int
    seconds: float | None = None
    refusal: str | None = None


@long_call("sweeping")
def sweep(
    spec: str | os.PathLike | Mapping[str, Any],
    out: str | os.PathLike,
    *,
    shard: str | None = None,
    scheduler: Any = None,
    dry_run: bool = False,
    progress: Callable[[float], None] | None = None,
) -> SweepSummary:
    """Run the grid in `spec`, a TOML file or a dict, and store its results in the folder `out`.

    Results that the folder already holds are not computed again. If cells fail, the others are
    finished and stored, and then a `RuntimeError` lists them.

    Args:
        shard: "I/N" does the I-th of N shares. I may count from 0 or from 1.
        scheduler: a Dask scheduler's address, or a `Client`. By default the work is done here.
        dry_run: check everything and return the size of the work, writing nothing.
        progress: called now and then with the fraction done.
    """
    summary = run_sweep(spec, os.fspath(out), shard, scheduler, dry_run, progress)
    if summary.failed and not dry_run:
        listed = "\n".join(summary.failed[:10])
        raise RuntimeError(f"{len(summary.failed):,} cells failed; the rest are in {out}\n{listed}")
    return summary


@usual_settings()
def run_sweep(
    spec: str | os.PathLike | Mapping[str, Any],
    out: str | os.PathLike | None,
    shard: str | None,
    scheduler: Any,
    dry_run: bool,
    progress: Callable[[float], None] | None,
    say: Callable[[str], None] = to_standard_error,
) -> SweepSummary:
    """Do what `sweep` does, but do not raise if cells fail. A dry run needs no folder."""
    share, study = _parsed_shard(shard), read_spec(spec)
    check_scheduler(scheduler)
    for line in study.read:
        say(line)
    store = None if out is None else Store(out)
    described = (
        None if store and any(store.files("studies", study.id)) else netcdf.encode_study(study)
    )
    stored = _stored_runs(store, study, share) if store else {}
    if store and described is not None and study.has_own_code:
        _say_if_traced_anew(store)

    report = progress or (lambda fraction: None)

    def planned(full_load: Callable[[int], int], share_of_time: float = 0.0) -> Plan:
        with jax.enable_x64(False):
            return make_plan(study, stored, share, full_load, lambda x: report(share_of_time * x))

    seconds, too_large = None, None
    if dry_run or store is None:
        with without_measuring():
            plan = planned(tiling.full_load, _PLANNING)
            seconds = expected_seconds(plan.tasks, lambda x: report(_PLANNING + _TIMING * x))
        failed, too_large = plan.impossible, _lack_of_room(plan, store.folder if store else Path())
    else:
        with executor_for(scheduler, store) as executor:
            plan = planned(executor.full_load)
            if refusal := _lack_of_room(plan, store.folder):
                raise BadValue(refusal)
            store.tidy()
            register(store, study, described)
            name = "sweep.log" if shard is None else f"sweep-{share.number}-of-{share.total}.log"
            failed = _Run(study, store, plan, name, progress).carry_out(executor)
    sizes = [size_of(task) for task in plan.tasks]
    return SweepSummary(
        study=study.id,
        axes={name: len(labels) for name, labels in study.axes.items()},
        cells=plan.cells,
        reused=plan.finished,
        failed=tuple(f"{_name(study, cell)}: {reason}" for cell, reason in failed.items()),
        parts=len(plan.tasks),
        rounds=sum(rounds for rounds, _ in sizes),
        bytes=sum(size for _, size in sizes),
        seconds=seconds,
        refusal=too_large,
    )


def _lack_of_room(plan: Plan, folder: Path) -> str | None:
    """Return an error message if the plan's results would not fit on the disk, or else None."""
    existing = next(x for x in (folder.absolute(), *folder.absolute().parents) if x.exists())
    needed, free = sum(size_of(task)[1] for task in plan.tasks), shutil.disk_usage(existing).free
    # Some network file systems report no size.
    if needed <= free or not shutil.disk_usage(existing).total:
        return None
    return (
        f"the results would take {byte_size(needed)}, and {existing} has {byte_size(free)} free; "
        "lower runs or checkpoints, or choose a larger disk"
    )


def _stored_runs(store: Store, study: Study, shard: Shard) -> dict[str, list[range]]:
    """Return the ranges of runs that the store holds for each cell, other than outdated ones."""
    stored, own = collections.defaultdict(list), {x.id: runs for x, runs in share_of(study, shard)}

    def matters(path: Path) -> bool:
        """Return whether a part holds any of this shard's runs, and so must be verified."""
        if shard.total == 1:
            return True
        try:
            cells, first, runs, _ = netcdf.read_contents(path)
        except Exception:
            # Keep a file whose header cannot be read. Its checksum is checked later.
            return True
        wanted = (own[cell] for cell in cells if cell in own)
        is_search = study.kind == "search"
        return any(is_search or (x.start < first + runs and first < x.stop) for x in wanted)

    for path in store.files("parts", matters=matters):
        cells, first, runs, outdated = netcdf.read_contents(path)
        if not outdated:
            for cell in cells:
                stored[cell].append(range(first, first + runs))
    for path in store.damaged:
        warnings.warn(f"{path} is damaged; what it held will be computed again", stacklevel=4)
    return stored


def _say_if_traced_anew(store: Store) -> None:
    """Warn if the library versions have changed, which can change a user's cell ids."""
    for path in store.files("studies", store.latest or ""):
        if (before := netcdf.traced_with(path)) != netcdf.TRACER:
            warnings.warn(
                f"{store.folder} was last swept with {before}, and this is {netcdf.TRACER}. Your "
                "own policy, g or family is known by its traced program, which can differ between "
                "them; such cells are computed again, and the old ones are kept",
                stacklevel=4,
            )
            return


def register(store: Store, study: Study, described: bytes | None) -> None:
    """Store the study's file if it is new, and make it the study that `load` opens."""
    if described is not None:
        store.add("studies", study.id, described)
    store.mark_latest(study.id)


def _parsed_shard(text: str | None) -> Shard:
    if text is None:
        return Shard()
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", str(text))
    if not match or not 0 <= int(match[1]) <= int(match[2]) > 0:
        raise BadValue(f'shard must be "I/N" with I from 1 to N, or from 0 to N - 1, got {text!r}')
    return Shard(int(match[1]) % int(match[2]), int(match[2]))


def _name(study: Study, cell: Cell) -> str:
    if study.kind == "search":
        problem = f"g = {study.transforms[cell.g].label}, K = {cell.arms}"
    else:
        problem = study.instances[cell.instance].label
    policy = study.policies[cell.policy].label
    return f"{policy} on {problem}, sigma = {cell.sigma:g}, T = {cell.horizon:,}"


class _Run:
    """One execution of a plan, which stores the results and logs progress and failures."""

    def __init__(
        self,
        study: Study,
        store: Store,
        plan: Plan,
        log: str,
        progress: Callable[[float], None] | None,
    ) -> None:
        self._study, self._store, self._plan = study, store, plan
        self._log_name, self._progress = log, progress or (lambda fraction: None)
        self._total, self._done = sum(task.cost for task in plan.tasks), 0.0
        self._started = self._logged = time.monotonic()
        self._clock = Clock("sweeping")
        self._failed: dict[Cell, str] = {}

    def carry_out(self, executor: InProcess | Cluster) -> dict[Cell, str]:
        """Perform the plan's tasks, and return the cells that failed, each with its reason."""
        plan = self._plan
        if not plan.tasks:
            return plan.impossible
        self._store.check_writable()
        self._log(
            f"study {self._study.id}: {plan.cells - plan.finished:,} of {plan.cells:,} cells to do"
        )
        for path in self._store.damaged:
            self._log(f"{path.name} was damaged, and is now in damaged/")
        for cell, reason in plan.impossible.items():
            self._fail(cell, reason)
        queue = collections.deque(plan.tasks)
        for task, outcome in executor.run(queue, self._watch):
            if isinstance(outcome, bytes):
                self._store.add("parts", task.stem, outcome)
                if isinstance(task, SearchTask):
                    self._store.discard(journal.folder_of(task.cells[0].id))
            elif isinstance(task, Simulation) and len(task.cells) > 1:
                # Split the task in two, to find the cells at fault and finish the others.
                queue.extendleft(task.halves())
                continue
            else:
                self._fail(
                    task.cells[0], f"{type(outcome).__name__}: {' '.join(str(outcome).split())}"
                )
                for later in [later for later in queue if later.cells == task.cells]:
                    queue.remove(later)
                    self._done += later.cost
            self._done += task.cost
            self._watch(0.0)
        seconds = time.monotonic() - self._started
        self._log(f"finished in {seconds:.0f} s; {len(self._failed):,} cells failed")
        return self._failed

    def _fail(self, cell: Cell, reason: str) -> None:
        self._failed[cell] = reason
        self._log(f"failed: {_name(self._study, cell)}: {reason}")

    def _watch(self, under_way: float | None) -> None:
        """Report progress, given the work done on unfinished tasks, or None if no worker is up."""
        fraction, now = min((self._done + (under_way or 0)) / self._total, 1.0), time.monotonic()
        self._progress(fraction)
        self._clock.tell(fraction)
        if now - self._logged > _LOG_SECONDS:
            self._logged = now
            waiting = "; waiting for a worker" if under_way is None else ""
            self._log(self._clock.line() + waiting)

    def _log(self, line: str) -> None:
        self._store.append(self._log_name, f"{datetime.datetime.now():%Y-%m-%d %H:%M:%S} {line}")
