"""`measure`: one regret, to a stated accuracy."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import is_staging, is_traced
from gregret_jax._support.display import with_error
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.markup import Shown
from gregret_jax._support.settings import long_call
from gregret_jax.engines.choice import checked_horizon, engine_name
from gregret_jax.estimation.effort import Effort
from gregret_jax.estimation.estimate import DOMINATED_NOTE, record_of
from gregret_jax.estimation.measuring import RunningEstimate
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import MEASURING, PILOT_RUNS, can_weigh, is_exposed
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.objectives.names import quantity_name
from gregret_jax.objectives.transforms import MAX_SCORES, Identity
from gregret_jax.policies import Policy
from gregret_jax.policies.base import require_single
from gregret_jax.records.identity import instance_label, label_of
from gregret_jax.rewards.base import Bandit, check_bandit
from gregret_jax.search.result import extent_of, problem_record

MAX_RUNS = 2**20
_FEWEST_RUNS = 3072
#: The least number of runs that `measure` plays, including the pilot.
FIRST_RUNS = PILOT_RUNS + _FEWEST_RUNS
# Plan for an error a little under the target, so that one more batch is rarely needed.
_SPARE = 1.3
# Keep sampling while the estimate is flagged as rough and its error is over this share of the mean.
_SMALL_ERROR = 0.005


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class Measurement(Shown):
    """An expected g-regret.

    Attributes:
        mean, stderr, dominated: as in an `Estimate`.
        runs: the runs behind them.
        reached: whether the error is within `rtol`. If not, the budget ran out.
        weighted: whether importance sampling was used, to see rare disasters.
        engine: the engine that ran.
        notes: a sentence on anything that needs attention.
    """

    mean: float
    stderr: float
    dominated: bool
    runs: int
    reached: bool
    weighted: bool
    engine: str
    notes: tuple[str, ...]
    _record: dict[str, Any] = dataclasses.field(compare=False)

    def _records(self) -> list[dict]:
        return [record_of(self) | self._record]

    def __repr__(self) -> str:
        runs = f"{self.runs:,} {'weighted runs' if self.weighted else 'runs'}"
        return "\n".join([f"{with_error(self.mean, self.stderr)}, from {runs}", *self.notes])

    def _table(self) -> tuple:
        row = (
            with_error(self.mean, self.stderr),
            f"{self.runs:,}{' weighted' if self.weighted else ''}",
        )
        return [f"{self._record['quantity']} +- standard error", "runs"], [row], self.notes


@long_call("measuring")
def measure(
    policy: Policy,
    bandit: Bandit,
    g: Loss = Identity(),
    *,
    horizon: int,
    key: jax.Array,
    rtol: float = 0.02,
    max_runs: int = MAX_RUNS,
    engine: str = "auto",
    progress: Callable[[float], None] | None = None,
) -> Measurement:
    """Estimate the g-regret on one instance, including disasters too rare for plain runs.

    Args:
        rtol: the standard error to reach, as a share of the mean.
        max_runs: the budget. It stops there, and says so.
        engine: as in `simulate`.
        progress: as in `simulate`.
    """
    check_bandit(bandit)
    if is_traced(policy, bandit, key) or is_staging():
        raise BadType("measure cannot be traced; call it outside jit, vmap and grad")
    require_single(policy, "measure")
    checks.one_key(key)
    horizon = checked_horizon(horizon, engine)
    objective = objective_of(g)
    sampler = Sampler(policy, bandit, horizon, engine_name(engine), (objective,))
    loss = sampler.largest_losses(objective, bandit.gaps)
    if shape := sampler.batch:
        raise BadValue(f"measure takes one bandit and one g, got a batch of {shape}; loop on it")
    rtol = checks.single("rtol", checks.positive("rtol", rtol))
    checks.require("rtol", rtol, lambda x: x < 1, "a share below 1, such as 0.02")
    budget = checks.whole_number("max_runs", max_runs, 24, MAX_SCORES)
    planned = min(_FEWEST_RUNS, budget)
    effort = Effort(progress, PILOT_RUNS + planned, may_fall=True)
    running = RunningEstimate(sampler.replace(effort=effort), key, MEASURING)
    while True:
        effort.plan(planned - running.runs)
        running.extend_to(planned)
        estimate, done = running.estimate(_SMALL_ERROR), running.runs
        reached = bool(estimate.stderr <= rtol * np.abs(estimate.mean))
        # An error of 0 from few runs may be chance, so it does not count.
        reached &= bool(estimate.stderr) or done >= _FEWEST_RUNS
        if (reached and not estimate.dominated) or done >= budget:
            break
        error = float(estimate.stderr) / (abs(float(estimate.mean)) + 1e-300) / rtol
        planned = min(max(math.ceil(_SPARE * done * min(error, 1e6) ** 2), done * 3 // 2), budget)

    effort.finish()
    exposed = is_exposed(objective, loss, horizon, estimate.mean)
    notes = {
        f"The budget of {done:,} runs ended before the error fell to {rtol:g} of the mean; "
        "raise max_runs or rtol.": not reached,
        DOMINATED_NOTE: estimate.dominated,
        "Every run gave 0, so the true value is 0 or too small for these runs to show.": (
            not (objective.is_sum or estimate.mean or estimate.stderr)
        ),
        f"Rare disasters may be missed, since {type(bandit).__name__} has no log_density.": (
            exposed and not can_weigh(policy, bandit) and not policy.full_information
        ),
    }
    return Measurement(
        mean=float(estimate.mean),
        stderr=float(estimate.stderr),
        dominated=bool(estimate.dominated),
        runs=done,
        reached=reached,
        weighted=running.is_weighted,
        engine=running.engine,
        notes=tuple(note for note, applies in notes.items() if applies),
        _record=_record(policy, bandit, g, horizon),
    )


def _record(policy: Policy, bandit: Bandit, g: Loss, horizon: int) -> dict[str, Any]:
    """Return the table's columns that describe the policy and the problem."""
    labels = {"policy": label_of(policy), "instance": instance_label(bandit)}
    arms = {"means": np.asarray(bandit.means), "gaps": np.asarray(bandit.gaps)}
    problem = problem_record(g, bandit, horizon) | extent_of(g, bandit)
    return labels | arms | problem | {"quantity": quantity_name(g)}
