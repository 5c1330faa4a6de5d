"""The runs behind a reported regret: weighted where that matters, and corrected by controls."""

import functools
import math
from typing import Any

import jax
import numpy as np

from gregret_jax._support.arrays import Array, is_traced, namespace
from gregret_jax.engines import tiling
from gregret_jax.engines.base import Request
from gregret_jax.engines.choice import engine_of_each
from gregret_jax.estimation.controls import controls, corrected
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.estimation.estimate import (
    DOMINATED_NOTE,
    Estimate,
    at_least,
    linearised,
    sectioned_error,
    summarize,
    unseen_error,
)
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import (
    PILOT_RUNS,
    REPORTING,
    Accuracy,
    can_weigh,
    choose_tilts,
)
from gregret_jax.evaluator import Report
from gregret_jax.options import USUAL_RTOL

# The first batch has this share of the requested runs, since control variates may make that enough.
_FIRST_SHARE = 1 / 4
# By default the work is capped at `_ROUNDS_PER_RUN` rounds for each requested run, unless the error
# is still over `USUAL_RTOL`.
_ROUNDS_PER_RUN, _FEWEST_RUNS = 1000, 512
# Plan for an error a little under the target, so that one more batch is rarely needed.
_SPARE = 1.1
# An `rtol` is given up if the runs' standard deviation is over this many times the regret.
_WIDEST_SPREAD = 5
# A probability, a tail or a difference is far noisier than a mean regret, so runs are added until
# its error is the share `_FINE` of its value. For each requested run, at most `_MOST_FURTHER` runs
# and `_FURTHER_ROUNDS` rounds are played.
_FINE, _MOST_FURTHER, _FURTHER_ROUNDS = 0.004, 16, 2500
# Computing a run's importance weight takes as long as playing this many rounds.
_WEIGHING = 1000
# Control variates are not used past this many runs, since they would take too much memory.
_MOST_CONTROLLED = 2**21


class RunningEstimate:
    """An estimate of a sampler's one objective, which can be refined by playing more runs.

    Pilots choose the runs' tilts, and are left out of the estimate.
    """

    def __init__(
        self,
        sampler: Sampler,
        key: jax.Array,
        accuracy: Accuracy = REPORTING,
        regret: float | None = None,
    ) -> None:
        """Play any pilots. `accuracy` and `regret` are as for `choose_tilts`."""
        self._sampler, self._key, [self._objective] = sampler, key, sampler.objectives
        self._chances = choose_tilts(sampler, key, accuracy, regret)
        self._outcomes: list[Array] = []
        self._weights: list[Array] = []
        #: The control variates of each block, or None once they cannot be used.
        self._controls: list[Any] | None = []
        self._pulls: Any = 0
        self.runs, self.engine, self.is_weighted = 0, "", self._chances is not None

    def extend_to(self, runs: int) -> None:
        """Play more runs, until there are `runs` in all."""
        sampler = self._sampler
        wanted, is_curve = range(self.runs, runs), sampler.checkpoints is not None
        # A curve has an axis for its checkpoints before the runs.
        beside = (..., None) if is_curve else (...,)
        for (played, weights), bandit, *_ in sampler.blocks(self._key, wanted, self._chances):
            outcomes = self._objective.outcomes_so_far if is_curve else self._objective.outcomes
            found = sampler.pooled(outcomes(played))
            self._outcomes.append(found.swapaxes(-1, -2) if is_curve else found)
            self._weights += [] if weights is None else [sampler.pooled(weights)[*beside, :]]
            scale = 1 if weights is None else weights[..., None]
            self._pulls = self._pulls + sampler.pooled(scale * played.pulls).sum(axis=-2)
            if is_traced(found) or runs * math.prod(sampler.batch) > _MOST_CONTROLLED:
                self._controls = None
            if self._controls is not None:
                known = scale * controls(bandit, played)
                self._controls.append(sampler.pooled(known)[*beside, :, :])
            self.engine, self._latest = played.engine, played
        self.runs = max(runs, self.runs)

    @property
    def pulls(self) -> np.ndarray:
        """Each arm's mean pulls, `[*batch, arms]`."""
        return self._pulls / self.runs

    def _weighted_outcomes(self) -> tuple[Array, Array | None]:
        """Return the outcomes of all the runs so far, and their weights or None."""
        xp = namespace(self._outcomes)
        self._outcomes = [xp.concatenate(self._outcomes, axis=-1)]
        return self._outcomes[0], xp.concatenate(self._weights, axis=-1) if self._weights else None

    def samples(self) -> tuple[Any, Any]:
        """Return samples `[*batch, runs]` of the value: plain, and corrected by the controls."""
        samples: Any = linearised(self._objective, *self._weighted_outcomes())
        if self._controls is None:
            return samples, samples
        known = np.concatenate(self._controls, axis=-2)
        known = np.broadcast_to(known, (*samples.shape, known.shape[-1]))
        controlled = [corrected(samples[i], known[i]) for i in np.ndindex(samples.shape[:-1])]
        return samples, np.reshape(controlled, samples.shape)

    def estimate(self, *large_error: float) -> Estimate:
        return self._estimate(*self.samples(), *large_error)

    def _estimate(self, samples: Array, controlled: Array, *large_error: float) -> Estimate:
        found = summarize(controlled, *large_error)
        before = found if controlled is samples else summarize(samples, *large_error)
        found = Estimate(found.mean, found.stderr, found.dominated | before.dominated)
        sampler, (outcomes, weights) = self._sampler, self._weighted_outcomes()
        if sampler.checkpoints is None and not can_weigh(sampler.policy, sampler.example):
            played = sampler.pooled_runs(self._latest)
            found = at_least(found, unseen_error(self._objective, played, outcomes))
        return at_least(found, sectioned_error(self._objective, outcomes, weights))

    def report(self) -> Report:
        """Return the estimate so far as a `Report`, with its samples and mean pulls."""
        (samples, controlled), (outcomes, weights) = self.samples(), self._weighted_outcomes()
        estimate = self._estimate(samples, controlled)
        return Report(
            regret=float(estimate.mean),
            stderr=float(estimate.stderr),
            pulls=self.pulls,
            engine=self.engine,
            dominated=bool(estimate.dominated),
            is_weighted=self.is_weighted,
            samples=controlled,
            outcomes=np.asarray(outcomes if weights is None else outcomes * weights),
        )


def affordable_runs(runs: int, cost: float) -> int:
    """Return `runs`, or fewer if runs that each take `cost` rounds of the scan are too slow."""
    return min(runs, _rounded_up(runs * _ROUNDS_PER_RUN / cost))


def _rounded_up(runs: float) -> int:
    """Return at least so many runs, in whole pairs of tiles, which take no longer."""
    return _FEWEST_RUNS * math.ceil(runs / _FEWEST_RUNS)


def run_cost(sampler: Sampler) -> float:
    """Return the time of one run on the sampler's one instance, in rounds of the scan."""
    needs = {"noise_by_arm": sampler.noise == "arm", "timed": bool(sampler.objectives[0].metered)}
    request = Request(sampler.policy, sampler.example, sampler.horizon, **needs)
    return engine_of_each(str(sampler.engine), request)[1][0]


def reported(
    samplers: list[Sampler],
    key: jax.Array,
    runs: int,
    exactly: bool = False,
    progress: Progress | None = None,
    rtol: float | None = None,
) -> Report:
    """Return one instance's regret, with a standard error of the share `rtol` of it.

    Without `rtol`, the error is that of `runs` plain runs if they are cheap, and at most
    `USUAL_RTOL`. With `exactly`, just that many runs are played. A second sampler is a rival's, and
    the result is then the excess over the rival's regret, on paired runs.
    """
    sampler, *rivals = samplers
    cost = 0.0 if exactly else run_cost(sampler)
    most = runs if exactly else affordable_runs(runs, cost)
    first = max(_FEWEST_RUNS, tiling.free_runs(sampler.example.arms))
    if rtol is None:
        first = runs if exactly else min(max(int(_FIRST_SHARE * most), first), runs)
    # The planned work is a guess, since it is not yet known how much the control variates save.
    effort = Effort(progress, PILOT_RUNS + first * (1 if exactly else 2))
    both = [RunningEstimate(each, key) for each in (sampler.replace(effort=effort), *rivals)]
    own = both[0]

    def reports_from(count: float, later: int = 0) -> tuple[Report, Report]:
        """Return the result and the policy's own report, from at least this many runs."""
        effort.plan(max(count - own.runs, 0), later)
        for each in both:
            each.extend_to(math.ceil(count))
        reports = [each.report() for each in both]
        return functools.reduce(Report.less, reports), reports[0]

    def runs_for(error: float) -> float:
        return own.runs * min(found.stderr / (error + 1e-300), 1e3) ** 2

    found, alone = reports_from(first, 0 if exactly else first)
    if rtol is None and first < most:
        samples, controlled = np.subtract.reduce([each.samples() for each in both])
        saving = controlled.var() / samples.var() if samples.var() else 1.0
        found, alone = reports_from(min(_SPARE * saving * runs, most))
    if rtol is None and not exactly and (rivals or not sampler.is_sum):
        cost += _WEIGHING if found.is_weighted else 0
        further = runs * min(_MOST_FURTHER, _FURTHER_ROUNDS / cost)
        found, alone = reports_from(min(runs_for(_FINE * abs(found.regret)), further))
    rtol = rtol or USUAL_RTOL
    budget = (_WIDEST_SPREAD / rtol) ** 2
    while not exactly and (needed := runs_for(rtol * abs(alone.regret or found.regret))) > own.runs:
        if own.runs >= budget:
            found = found._replace(is_unfinished=True)
            break
        # One outlier can overstate the runs that are needed, so at most quadruple them at once.
        wanted = min(_SPARE * needed, 4 * own.runs)
        found, alone = reports_from(min(_rounded_up(wanted), budget))
    effort.finish()
    return found


def notes_on(report: Report) -> tuple[str, ...]:
    """Return a sentence for each of the report's flags that needs attention."""
    unfinished = "The runs are too noisy to reach rtol, so the error is larger than was asked."
    return (DOMINATED_NOTE,) * report.dominated + (unfinished,) * report.is_unfinished
