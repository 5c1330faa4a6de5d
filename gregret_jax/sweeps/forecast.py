"""Forecast a plan's time on this machine, from short timed runs of its costliest policies."""

import collections
import time
from collections.abc import Callable, Iterable

import jax
import numpy as np

from gregret_jax.engines import tiling
from gregret_jax.estimation.simulation import simulate
from gregret_jax.policies import Policy
from gregret_jax.rewards import Bandit
from gregret_jax.sweeps.plan import LEAST_ARMS, overhead_of
from gregret_jax.sweeps.tasks import SearchTask, Task

# No further policy is timed after this many seconds. The rest get the mean speed so far.
_PATIENCE = 6.0
_PROBE_SECONDS = 0.1
# A search compiles about `_PROGRAMS_OF_A_SEARCH` programs. `_USUAL_SECONDS_PER_COST` converts its
# fixed overhead from units of cost to seconds.
_PROGRAMS_OF_A_SEARCH, _USUAL_SECONDS_PER_COST = 2, 1.2e-9


def expected_seconds(tasks: Iterable[Task], progress: Callable[[float], None]) -> float:
    """Return about how many seconds these tasks would take on this machine."""
    groups, total = collections.defaultdict(list), 0.0
    for task in tasks:
        total += overhead_of(task) * _USUAL_SECONDS_PER_COST
        if not (isinstance(task, SearchTask) and task.is_computed):
            groups[type(_sample(task)[0]), task.cells[0].arms].append(task)
    work = {name: sum(x.cost - overhead_of(x) for x in group) for name, group in groups.items()}
    timed, started = {}, time.monotonic()
    for name in sorted(work, key=lambda name: -work[name]):
        if time.monotonic() - started < _PATIENCE:
            timed[name] = _probe(*_sample(groups[name][0]))
            progress(min(max(len(timed) / len(work), (time.monotonic() - started) / _PATIENCE), 1))
    for name, group in groups.items():
        usual = (sum(column) / len(timed) for column in zip(*timed.values(), strict=True))
        compiling, seconds_per_cost = timed.get(name, usual)
        total += compiling * (_PROGRAMS_OF_A_SEARCH if isinstance(group[0], SearchTask) else 1)
        total += work[name] * seconds_per_cost
    return total


def _sample(task: Task) -> tuple[Policy, Bandit]:
    """Return a policy and a bandit that are typical of the task."""
    cell = task.cells[0]
    if isinstance(task, SearchTask):
        return task.search.policy, task.search.problem.bandit(0.1 * (np.arange(cell.arms) > 0), 1.0)
    instance = task.instances[0]
    return task.policies[0], task.rewards.restored(instance.means, instance.gaps, cell.sigma)


def _probe(policy: Policy, bandit: Bandit) -> tuple[float, float]:
    """Time short runs, and return the seconds to compile and the seconds per unit of cost."""
    runs, key = tiling.full_load(bandit.arms), jax.random.key(0)

    def seconds(rounds: int) -> float:
        started = time.perf_counter()
        simulate(policy, bandit, horizon=rounds, runs=runs, key=key, engine="scan")
        return time.perf_counter() - started

    try:
        compiling, rounds = seconds(1), 64
        while (taken := seconds(rounds)) < _PROBE_SECONDS:
            rounds *= 4
    except Exception:
        # A cell that fails takes no time. The sweep itself reports the reason.
        return 0.0, 0.0
    return compiling, taken / (rounds * runs * max(bandit.arms, LEAST_ARMS))
