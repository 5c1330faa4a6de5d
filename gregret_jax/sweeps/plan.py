"""Divide a study's missing results into tasks. The division never changes a result."""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gregret_jax.engines.base import Request
from gregret_jax.engines.choice import engine_of_each, screening_engine
from gregret_jax.estimation.measuring import affordable_runs
from gregret_jax.estimation.play import too_fine_for_float32
from gregret_jax.objectives.base import objective_of
from gregret_jax.options import FINAL_RUNS
from gregret_jax.policies.fields import form_of
from gregret_jax.problem import Problem
from gregret_jax.sweeps.study import Cell, Study
from gregret_jax.sweeps.tasks import SearchTask, Simulation, Task

# The work, as rounds x arms, that a task gives each of the runs that it plays side by side. A task
# then takes about 3 s on a CPU.
_WORK_PER_LANE = 1e7
# Costs are counted for at least this many arms, since a round with fewer is no cheaper.
LEAST_ARMS = 10
_CHEAP = 100_000
_MOST_COUNTS = 20_000_000
# Shards get whole cells if there are this many for each, and otherwise slices of the runs.
_CELLS_PER_SHARD = 4
# A search plays about this many times its `runs`, or twice that if the best mean is searched too.
_SCREENING_RUNS = 60
# Steering makes those runs `_STEERED` times cheaper, down to `_SHORTEST` rounds. A run's standard
# deviation is usually the share `_SPREAD` of the regret.
_STEERED, _SHORTEST, _SPREAD = 8, 4000, 0.25
# Fixed costs, as rounds x arms: of a sampled search, of a computed one, and of the certificates.
_SEARCH_OVERHEAD, _COMPUTED_SEARCH, _CERTIFYING = 1.5e9, 1e9, 3e9


class Shard(NamedTuple):
    """One of `total` shares of a sweep, numbered from 0."""

    number: int = 0
    total: int = 1


@dataclasses.dataclass
class Plan:
    """The tasks that a shard still has to do, and counts of its cells."""

    tasks: list[Task] = dataclasses.field(default_factory=list)
    #: How many distinct cells this shard has a part in, and how many of them need nothing more.
    cells: int = 0
    finished: int = 0
    #: The cells that cannot run, and why.
    impossible: dict[Cell, str] = dataclasses.field(default_factory=dict)


def make_plan(
    study: Study,
    stored: Mapping[str, list[range]],
    shard: Shard,
    full_load: Callable[[int], int],
    progress: Callable[[float], None],
) -> Plan:
    """Return the tasks that would complete this shard of the study.

    `stored` gives each cell's finished runs. `full_load(arms)` is how many simultaneous runs fill a
    worker.
    """
    plan, wanted = Plan(), {}
    for cell, runs in share_of(study, shard):
        done = stored.get(cell.id, [])
        is_searched = study.kind == "search" and bool(done)
        missing = [] if is_searched else _without(runs, done)
        plan.cells += 1
        if missing:
            wanted[cell] = missing
    plan.finished = plan.cells - len(wanted)
    if study.kind == "search":
        _plan_searches(study, list(wanted), plan, progress)
    else:
        for number, cells in enumerate(groups := list(_by_shape(study, wanted))):
            progress(number / len(groups))
            _plan_simulations(study, {cell: wanted[cell] for cell in cells}, full_load, plan)
    return plan


def share_of(study: Study, shard: Shard) -> Iterator[tuple[Cell, range]]:
    """Yield this shard's cells and runs. They depend only on the spec, not on what is stored."""
    distinct = {cell.id: cell for cell in study.cells}.values()
    # Sort cells by cost, so that dealing them out in turn balances the shards.
    cells = sorted(distinct, key=lambda cell: (cell.horizon, cell.arms, cell.policy))
    whole = study.kind == "search" or study.needs_whole_cells
    whole |= len(cells) >= _CELLS_PER_SHARD * shard.total
    for rank, cell in enumerate(cells):
        turn = (shard.number - rank) % shard.total
        if whole:
            runs = range(0 if turn else study.runs)
        else:
            runs = range(study.runs * turn // shard.total, study.runs * (turn + 1) // shard.total)
        if runs:
            yield cell, runs


def _without(runs: range, done: list[range]) -> list[range]:
    """Return the ranges of `runs` that are not in `done`."""
    missing, start = [], runs.start
    for block in sorted(done, key=lambda block: block.start):
        missing.append(range(start, min(block.start, runs.stop)))
        start = max(start, block.stop)
    return [block for block in [*missing, range(start, runs.stop)] if block]


def _by_shape(study: Study, cells: Iterable[Cell]) -> Iterable[list[Cell]]:
    """Return the cells in groups that can share one compiled program."""
    form = functools.cache(lambda policy: form_of(study.policies[policy].value))
    groups = collections.defaultdict(list)
    for cell in cells:
        alone = cell.id if study.instances[cell.instance].prior else None
        groups[form(cell.policy), cell.arms, cell.horizon, alone].append(cell)
    return groups.values()


def _plan_simulations(
    study: Study, wanted: dict[Cell, list[range]], full_load: Callable[[int], int], plan: Plan
) -> None:
    """Add to the plan the tasks that play the `wanted` runs of cells of one shape."""
    cells = list(wanted)
    arms, horizon = cells[0].arms, cells[0].horizon
    policy, bandit = Simulation.of(study, cells, range(0), study.engine).batch()
    timed = any(objective_of(g.value).metered for g in study.transforms)
    try:
        policy.check_size(arms, horizon)
        engines, costs = engine_of_each(study.engine, Request(policy, bandit, horizon, timed=timed))
    except Exception as error:
        plan.impossible |= dict.fromkeys(cells, str(error))
        return
    # Group cells by precision, since one that needs float64 would slow down its whole batch.
    fine = np.broadcast_to(too_fine_for_float32(policy, bandit, horizon), len(cells))
    groups = collections.defaultdict(list)
    for cell, engine, cost, precision in zip(cells, engines, costs, fine, strict=True):
        # Costly cells are kept apart from cheap ones, so that a task's length can be foreseen.
        band = int(math.log(max(cost, _CHEAP), 8))
        for runs in wanted[cell]:
            groups[str(engine), precision, band, runs].append((cell, cost))

    load, least = full_load(arms), study.runs if study.needs_whole_cells else 1
    for (engine, _, _, runs), members in groups.items():
        work = np.mean([cost for _, cost in members]) * max(arms, LEAST_ARMS)
        most = max(_MOST_COUNTS // (arms * study.checkpoints), least)
        lanes = min(max(load * max(int(_WORK_PER_LANE / work), 1), least), most)
        for start in runs[::lanes]:
            block = range(start, min(start + lanes, runs.stop))
            # If a block leaves much of its last tile empty, join several blocks into one task.
            enough = load * math.ceil(8 * (len(block) % load) / load)
            at_once = min(max(lanes, enough), most) // len(block)
            for rows in np.array_split(np.arange(len(members)), math.ceil(len(members) / at_once)):
                chosen = [members[row][0] for row in rows]
                plan.tasks.append(
                    Simulation.of(study, chosen, block, engine, work * len(block) * len(rows))
                )


def _plan_searches(
    study: Study, cells: list[Cell], plan: Plan, progress: Callable[[float], None]
) -> None:
    """Add to the plan a task for each cell's search, with its estimated cost."""

    @functools.cache
    def work(policy: int, problem: Problem, timed: bool) -> float:
        """Return the rounds x arms that a search plays for the policy with this number."""
        bandit = problem.bandit(problem.near_tie, problem.mean_range[1])
        request = Request(study.policies[policy].value, bandit, problem.horizon)
        exact = engine_of_each(study.engine, request._replace(timed=timed))[1][0]
        screened = screening_engine(study.engine, request)[1][0]
        screening = _SCREENING_RUNS * study.runs / study.search.looseness
        screening *= 1 if problem.family.kind.normal_rewards else 2
        screening *= 3 if problem.family.is_class else 1
        # A long search plays most of its runs on a shorter problem.
        if not (timed or problem.family.is_class or study.search.against):
            screened = min(screened, max(screened / _STEERED, _SHORTEST))
        # Control variates usually save about two thirds of the final runs.
        usual = min(FINAL_RUNS * study.runs / 3, affordable_runs(FINAL_RUNS * study.runs, exact))
        if rtol := study.search.rtol:
            usual = (_SPREAD / rtol) ** 2
        final = study.search.final_runs or usual + 2 * study.runs
        return (screening * screened + final * exact) * max(problem.arms, LEAST_ARMS)

    for number, cell in enumerate(cells):
        progress(number / len(cells))
        task = SearchTask.of(study, cell)
        try:
            search, cost = task.search, 0.0
            search.check()
            if search.by_formula(bool):
                task = dataclasses.replace(task, is_computed=True)
            else:
                timed = bool(objective_of(search.g).metered)
                cost = work(cell.policy, search.problem, timed) * len(search.policies)
        except Exception as error:
            plan.impossible[cell] = str(error)
            continue
        plan.tasks.append(dataclasses.replace(task, cost=cost + overhead_of(task)))


def overhead_of(task: Task) -> float:
    """Return the part of a task's cost that does not grow with the number of rounds."""
    if not isinstance(task, SearchTask):
        return 0
    own = _COMPUTED_SEARCH if task.is_computed else _SEARCH_OVERHEAD
    return own + (_CERTIFYING if task.search.options.certify else 0)


def size_of(task: Task) -> tuple[int, int]:
    """Return how many rounds a task plays, and roughly how many bytes it stores."""
    overhead, cell = 16_000, task.cells[0]
    if isinstance(task, SearchTask):
        runs = 0 if task.is_computed else 2 * _SCREENING_RUNS * task.search.options.runs
        return runs * cell.horizon, 2 * overhead
    runs = len(task.cells) * task.runs
    counts = runs * len(task.rounds) * cell.arms
    overhead += 8 * runs * len(task.rounds) * len(task.scored)
    return runs * cell.horizon, overhead + counts * np.min_scalar_type(cell.horizon).itemsize
