"""A model of what a run costs on the leap engine, in rounds of the scan.

Its constants are fitted to leap counts and timings on a CPU. It never affects a result's law.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.forms import compiled_by_form
from gregret_jax._support.memo import Memo
from gregret_jax._support.settings import float64_on_the_host
from gregret_jax._support.tracing import operations_on
from gregret_jax.engines.base import Request
from gregret_jax.engines.identity import joint_fingerprint
from gregret_jax.engines.job import Lanes, Layout, Program, lay_out
from gregret_jax.policies import EpochPolicy, Setting
from gregret_jax.policies.base import batch_shape
from gregret_jax.policies.scores import ignores_t, plays_as

_COUNTS = 128
# A pull of a worse arm starts a new spell in the lead with chance min(1, _RATE (bonus /
# sigma)^_POWER). Each change of leader costs 1 + _APPROACH log(rounds per change) leaps.
_RATE, _POWER, _APPROACH = 0.57, 1.13, 0.87
# The cost of a large batch is estimated from a sample of entries, with this many arms in all.
_MOST_CELLS = 20_000
# The time of one leap, in rounds of the scan, at each of these numbers of arms. It includes lanes
# that have finished and wait.
_ARMS = (2, 10, 100, 1000)
_IN_EPOCHS = (7, 6, 6, 6)
_WITHOUT_T = (13, 8, 5.5, 3.3)
_WITH_T = (12, 9.5, 7, 6)
# A logarithm for each arm is slow in float64.
_WITH_T_AND_LOGARITHM = (22, 22, 22, 22)
_SLOW_OPERATIONS = {"log", "log1p", "exp", "expm1", "pow", "erf_inv", "jit"}
# The time to set up a tile and read its results, in leaps.
_OVERHEAD = 150
# On bounded rewards a step is this much slower, and a change of lead takes this many times the
# leaps for each unit of log(rounds per change).
_BOUNDED_STEP, _BOUNDED_APPROACH = 4, 1.8
_measuring: Memo[Callable] = Memo(64)


def leap_costs(request: Request, each: bool) -> np.ndarray:
    """Return a run's estimated cost for `each` entry of the batch, or else for a sample of them."""
    policy, bandit = request.policy, request.bandit
    batch = np.broadcast_shapes(batch_shape(policy), bandit.batch_shape)
    with float64_on_the_host():
        digest = joint_fingerprint(policy, bandit, request.horizon).digest
        layout = lay_out(policy, bandit, np.sort(bandit.gaps), batch, digest)
        size = len(layout.lanes.sigma)
        # Round to a power of two, so that few sizes need compiling.
        entries = 1 << min(max(size - 1, 31), _MOST_CELLS // bandit.arms).bit_length()
        chosen = np.arange(size) if each or size < entries else np.arange(entries) * size // entries
        rows = np.split(chosen, range(entries, len(chosen), entries))
        return np.concatenate([_costs(layout, row, entries, request.horizon) for row in rows])


def stride_costs(request: Request, each: bool, share: float) -> np.ndarray:
    """Return a run's cost on the stride engine, where a step raises an arm's count by `share`.

    The estimate assumes nearly tied arms, which is the slowest case.
    """
    batch = np.broadcast_shapes(batch_shape(request.policy), request.bandit.batch_shape)
    arms = request.bandit.arms
    steps = arms * (1 + np.log1p(share * request.horizon / arms)) / share
    step = _IN_EPOCHS[1] * (1 if request.bandit.normal_rewards else _BOUNDED_STEP)
    return np.full(math.prod(batch) if each else 1, step * (steps + _OVERHEAD))


def _costs(layout: Layout, chosen: np.ndarray, entries: int, horizon: int) -> np.ndarray:
    lanes = jax.tree.map(lambda leaf: leaf[..., np.resize(chosen, entries)], layout.lanes)
    counts, numbers = np.geomspace(1, horizon, _COUNTS), (lanes, layout.weights)
    key = layout.program, *map(np.shape, jax.tree.leaves(numbers))
    formula = functools.partial(_measures, layout.program)
    measure = _measuring.get(key, lambda: compiled_by_form(formula, *numbers, counts))
    bonuses, lengths, each = jax.tree.map(np.asarray, measure(*numbers, counts))
    lanes, bonuses, lengths = jax.tree.map(
        lambda x: x[..., : len(chosen)], (lanes, bonuses, lengths)
    )
    bonuses = np.nan_to_num(bonuses, posinf=1e30)
    cells, steps = (
        _last_cells(lanes.means[1:], counts, bonuses),
        np.diff(counts, prepend=0)[:, None],
    )
    is_bounded = not layout.program.family.kind.normal_rewards
    if lengths is not None:
        so_far = np.cumsum(steps / np.maximum(lengths, 1), axis=0)
        leaps = np.take_along_axis(so_far, cells, axis=0).sum(axis=0) + so_far[-1]
        leaps *= _BOUNDED_STEP if is_bounded else 1
    else:
        chances = np.minimum(_RATE * (np.maximum(bonuses, 0) / lanes.sigma) ** _POWER, 1)
        so_far = np.cumsum(steps * chances, axis=0)
        changes = np.clip(np.take_along_axis(so_far, cells, axis=0).sum(axis=0), 1, horizon)
        leaps = changes * (1 + _APPROACH * np.log(horizon / changes))
        leaps *= (
            _BOUNDED_STEP / 2 + _BOUNDED_APPROACH * np.log(horizon / changes) if is_bounded else 1
        )
    return np.interp(np.log(len(lanes.means)), np.log(_ARMS), each) * (leaps + _OVERHEAD)


def _last_cells(gaps: np.ndarray, counts: np.ndarray, bonuses: np.ndarray) -> np.ndarray:
    """Return the index in `counts` of each worse arm's final count, as `[arms - 1, batch]`.

    It assumes no noise, so that all indices end equal. The best arm's count is found by
    bisection, as the one that makes the pulls add up to the horizon.
    """
    best = np.zeros((1, gaps.shape[1]), int)

    def cells(best: np.ndarray) -> np.ndarray:
        level = gaps + np.take_along_axis(bonuses, best, axis=0)
        return np.minimum((bonuses[1:, None] > level).sum(axis=0), best)

    for bit in reversed(range((_COUNTS - 1).bit_length())):
        trial = best + (1 << bit)
        fits = counts[trial] + counts[cells(trial)].sum(axis=0) <= counts[-1]
        best = np.where(fits, trial, best)
    return cells(best)


def _measures(program: Program, lanes: Lanes, weights: list, counts: jax.Array) -> tuple:
    """Return what the cost model needs to know of the policy.

    That is the bonuses at the horizon and the epochs' lengths or None, both `[counts, batch]`,
    and the time of a leap at each of `_ARMS`.
    """
    layout = Layout(program, lanes, weights)
    setting = layout.assumed_setting(counts[-1])
    counts = jnp.broadcast_to(counts[:, None], (len(counts), len(lanes.sigma)))
    bonuses = layout.bonuses(counts, jnp.asarray(setting.horizon), setting)
    if plays_as(program.outline, EpochPolicy):

        def length(policy: EpochPolicy, count: jax.Array, setting: Setting) -> jax.Array:
            # Measure the second epoch, since `count` may lie inside the first.
            end = policy.epoch_end(count.astype(int), setting)
            return (policy.epoch_end(end, setting) - end) * count / end

        lengths = jax.vmap(lambda row: layout.each_run(length, row, setting))(counts)
        return bonuses, lengths, _IN_EPOCHS
    policy, first = layout.first(setting)
    if ignores_t(policy, first):
        return bonuses, None, _WITHOUT_T
    slow = _SLOW_OPERATIONS & operations_on(lambda count: policy.bonus(count, jnp.ones(()), first))
    return bonuses, None, _WITH_T_AND_LOGARITHM if slow else _WITH_T
