"""`worst_case`, and the steps of its `Search`: find an instance, measure it, and add the bounds."""

import concurrent.futures
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import as_real, is_staging, is_traced
from gregret_jax._support.background import in_background
from gregret_jax._support.errors import BadType, BadValue, NotApplicable
from gregret_jax._support.settings import long_call, usual_settings
from gregret_jax.engines.choice import ENGINES, checked_horizon, engine_name
from gregret_jax.estimation.declarations import check_declarations
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.estimation.limits import runs_within_limit
from gregret_jax.estimation.measuring import reported
from gregret_jax.estimation.paired import paired_noise
from gregret_jax.estimation.play import play
from gregret_jax.estimation.runs import Runs
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.evaluator import EXACT, Report
from gregret_jax.exact.evaluator import ROUGH, Computed
from gregret_jax.exact.regret import computed_report
from gregret_jax.objectives.base import Loss, objective_of, require_free_at_zero
from gregret_jax.options import (
    FINAL_RUNS,
    WORST_CASE,
    ProblemOptions,
    SearchOptions,
    record_of,
    takes,
)
from gregret_jax.policies.base import Policy, check_support, require_single
from gregret_jax.problem import Problem
from gregret_jax.rewards import Bandit
from gregret_jax.rewards.base import require_likelihood
from gregret_jax.search import bracket, computed, laws, sampled
from gregret_jax.search.climb import batched
from gregret_jax.search.finding import Finding
from gregret_jax.search.pieces import Pieces
from gregret_jax.search.result import WorstCase
from gregret_jax.search.simulated_space import order_matters

_Result = TypeVar("_Result")
# The usual share of a sampled search's time that goes on finding the instance.
_FINDING_SHARE = 0.8
# The usual share of that time which a search over a class spends on its plain family.
_PLAIN_SHARE = 0.2


@long_call("searching")
@takes(WORST_CASE)
def worst_case(
    policy: Policy, g: Loss, *, key: jax.Array, progress: Progress | None = None, **options: Any
) -> WorstCase:
    """Search the instances with means in a range for the one on which `policy` loses most.

    Args:
        progress: called now and then with the fraction done.
        options: `arms`, `horizon`, and any other [option of the search](../search.md#options).
    """
    return Search.asked(policy, g, options).run(key, progress)


def sampling_engine(engine: str) -> str:
    """Return the engine for any runs, given a search's own, which may also be "exact"."""
    return "auto" if is_exact(engine) else engine_name(engine)


def is_exact(engine: str) -> bool:
    return checks.one_of("engine", engine, ["auto", EXACT, *ENGINES]) == EXACT


@dataclasses.dataclass(frozen=True)
class Search:
    """The search for one policy's worst instance."""

    policy: Policy
    g: Loss
    problem: Problem
    options: SearchOptions
    #: The reported regret is as accurate as this many times `runs` plain runs.
    accuracy: int = FINAL_RUNS
    #: The function that plays runs. A sweep replaces it with one that also saves them in a journal.
    simulator: Callable[..., Runs] = play

    @classmethod
    def asked(
        cls, policy: Policy, g: Loss, keywords: Mapping[str, Any], accuracy: int = FINAL_RUNS
    ) -> Self:
        """Return the checked search that the keywords of `worst_case` ask for."""
        given, options = record_of(ProblemOptions, keywords), record_of(SearchOptions, keywords)
        checked_horizon(given.horizon, sampling_engine(options.engine))
        search = cls(policy, g, Problem.checked(**vars(given)), options, accuracy)
        search.check()
        return search

    def of(self, policy: Policy, **changes: Any) -> Self:
        """Return the same search for another policy, with these changes to the options."""
        options = dataclasses.replace(self.options, **changes)
        return dataclasses.replace(self, policy=policy, options=options)

    @property
    def policies(self) -> list[Policy]:
        """The policy, and then any rival."""
        return (
            [self.policy] if self.options.against is None else [self.policy, self.options.against]
        )

    def check(self) -> None:
        """Raise if the parts of the search do not fit together."""
        problem, options = self.problem, self.options
        if not isinstance(options.against, Policy | None):
            raise BadType(f"against must be a policy such as gr.MOSS(), got {options.against!r}")
        if is_traced(self.policies) or is_staging():
            raise BadType("a search cannot be traced; call it outside jit, vmap and grad")
        for each in self.policies:
            require_single(each, "a search")
            check_support(each, problem.family)
            each.check_size(problem.arms, problem.horizon)
        runs_within_limit("runs", options.runs, 2, problem.arms, self.accuracy)
        if options.final_runs is not None:
            runs_within_limit("final_runs", options.final_runs, 2, problem.arms)
            if is_exact(options.engine):
                raise BadValue("the exact engine plays no runs; leave out final_runs")
        if options.optimizer is not None:
            batched(options.optimizer)
        if problem.family.has_laws:
            if options.engine.lower() in (EXACT, "leap"):
                cause = f"the {options.engine} engine cannot search {problem.family} rewards"
                raise BadValue(f'{cause}; use "auto"')
            checked_horizon(problem.horizon, "scan")
        require_likelihood(problem.family.kind)
        require_free_at_zero(self.g, problem.horizon, problem.gap_range[1])

    @usual_settings()
    def run(self, key: jax.Array, progress: Progress | None = None) -> WorstCase:
        """Return the worst case: found, measured afresh, and set against the bounds."""
        checks.one_key(key)
        effort, proofs = Effort(progress, 1), self.start_certifying(key)
        found = self.find(key, effort.spend(_FINDING_SHARE))
        found = self.measured(found, key, effort.spend(1 - _FINDING_SHARE))
        lower = proofs.result().lower
        if lower and bracket.falls_short(found.report, lower) and self._looks_everywhere:
            # One of the least favourable prior's instances costs at least the lower bound.
            starts = bracket.starts_from(lower, found.bandit.gaps, self.options.starts)
            found = self.measured(self.of(self.policy, starts=starts).find(key), key)
            # If g is unbounded near 0, the prior can lie below the least gap that is searched.
            if starts.min() >= self.pieces.lows[0]:
                bracket.check_lower(found.report, lower)
        effort.finish()
        return self.concluded(found, proofs.result())

    @property
    def _looks_everywhere(self) -> bool:
        """Whether the search is unrestricted, so that ending below a lower bound is a fault."""
        return not (self.options.only_climbs or order_matters(self.policies, self.g))

    def start_certifying(self, key: jax.Array) -> concurrent.futures.Future[bracket.Proofs]:
        """Start to prove the bounds in another thread, if the options ask for any."""
        if not self.options.certify or self.options.against is not None:
            return in_background(bracket.Proofs)
        return in_background(bracket.proofs_of, self.policy, self.g, self.problem, key)

    @property
    def _may_compute(self) -> bool:
        return sampling_engine(self.options.engine) == "auto" and self.options.final_runs is None

    def by_formula(
        self, work: Callable[[list[Computed]], _Result], fineness: float = 1
    ) -> _Result | None:
        """Return `work` applied to the policies' formulas, or None if runs must be played."""
        if not self._may_compute:
            return None
        try:
            return work([Computed(each, self.g, self.problem, fineness) for each in self.policies])
        except NotApplicable as reason:
            if is_exact(self.options.engine):
                raise BadValue(f'the exact engine does not apply: {reason}; use "auto"') from None
            return None

    @functools.cached_property
    def pieces(self) -> Pieces:
        """The range of gaps, cut at the jumps of g."""
        low, high = self.problem.gap_range
        profile = objective_of(self.g).profile(self.problem.horizon, high)
        return Pieces(profile, low, high, self.problem.scale)

    @usual_settings()
    def find(
        self, key: jax.Array, progress: Progress | None = None, is_rough: bool = False
    ) -> Finding:
        """Return the costliest instance found. A rough search does not confirm it as a peak.

        Unless it was computed, its regret is the estimate that chose it, and is not to be reported.
        """
        pieces, problem, options = self.pieces, self.problem, self._with_checked_starts()
        found = self.by_formula(
            lambda formulas: computed.find(formulas, pieces, problem, options, key, progress),
            ROUGH if is_rough else 1,
        )
        if found is not None:
            return found
        if problem.family.has_laws:
            return self._over_laws(key, progress, is_rough)
        for each in self.policies:
            check_declarations(each, self.problem)
        return sampled.find(
            self._samplers(self.problem.examples), pieces, problem, options, key, progress, is_rough
        )

    def _over_laws(self, key: jax.Array, progress: Progress | None, is_rough: bool) -> Finding:
        """Return the costliest instance of a class, starting from that of its plain family."""
        effort, plain = Effort(progress, 1), dataclasses.replace(self, problem=self.problem.plain)
        start = plain.find(key, effort.spend(_PLAIN_SHARE), is_rough)
        samplers = [x.replace(noise="arm") for x in self._samplers(self.problem.examples)]
        return laws.find(
            start,
            samplers,
            self.pieces,
            self.problem,
            self.options,
            jax.random.fold_in(key, 1),
            effort.spend(1 - _PLAIN_SHARE),
            is_rough,
        )

    def _samplers(self, bandit: Bandit, is_paired: bool = False) -> list[Sampler]:
        engine, horizon = sampling_engine(self.options.engine), self.problem.horizon
        is_paired = is_paired or self.options.against is not None
        noise = paired_noise(engine, horizon) if is_paired else "round"
        objectives = (objective_of(self.g),)
        return [
            Sampler(each, bandit, horizon, engine, objectives, noise, simulator=self.simulator)
            for each in self.policies
        ]

    def _with_checked_starts(self) -> SearchOptions:
        """Return the options, with any given starts as sorted rows of gaps inside g's pieces."""
        if not self.options.has_given_starts:
            return self.options
        arms, (low, high) = self.problem.arms, self.problem.gap_range
        gaps = np.sort(np.atleast_2d(as_real("starts", self.options.starts)))
        if gaps.ndim == 2 and gaps.shape[1] == arms and not gaps[:, 0].any():
            gaps = gaps[:, 1:]
        if gaps.ndim != 2 or gaps.shape[1] != arms - 1 or not len(gaps):
            raise BadValue(
                f"starts must be a count or rows of {arms - 1} gaps, got shape {gaps.shape}"
            )
        WORST_CASE["starts"].checked("starts", len(gaps))
        checks.require(
            "starts", gaps, lambda x: (x >= low) & (x <= high), f"in [{low:g}, {high:g}]"
        )
        return dataclasses.replace(self.options, starts=self.pieces.clip(gaps))

    def measured(
        self,
        found: Finding,
        key: jax.Array,
        progress: Progress | None = None,
        is_paired: bool = False,
    ) -> Finding:
        """Return the finding with a regret that can be reported: computed, or from fresh runs.

        Searches that are measured with one key and `is_paired` meet the same noise.
        """
        options, problem, report = self.options, self.problem, found.report
        if problem.family.has_laws and self._may_compute:
            # No formula covers a class, but one may cover the instance that was found.
            with contextlib.suppress(NotApplicable):
                instance = found.bandit, self.g, problem.horizon
                reports = [computed_report(each, *instance) for each in self.policies]
                report = functools.reduce(Report.less, reports)
        if not report.is_computed:
            runs = options.final_runs or self.accuracy * options.runs
            samplers = self._samplers(found.bandit, is_paired)
            exactly = options.final_runs is not None
            report = reported(samplers, key, runs, exactly, progress, options.rtol)
        can_tie = objective_of(self.g).is_a_mean or options.against is not None
        if report.regret >= 0 or problem.gap_range[0] > 0 or not can_tie:
            return found._replace(report=report)
        # A search tries only positive gaps. If those all cost less than 0, equal means are worst.
        tied = problem.bandit(np.zeros(problem.arms), problem.best_mean(0.0, 1.0))
        free = Report(0.0, 0.0, report.pulls, report.engine, samples=0 * report.samples)
        return found._replace(bandit=tied, report=free)

    def concluded(self, found: Finding, proofs: bracket.Proofs) -> WorstCase:
        """Return the result of a `measured` finding, after a check against its certificates."""
        if proofs.upper:
            bracket.check_upper(found.report, proofs.upper, objective_of(self.g).is_a_mean)
        if proofs.lower and bracket.falls_short(found.report, proofs.lower):
            found = found._replace(doubt=bracket.MISSED)
        return found.as_worst_case(
            self.policy, self.options.against, self.g, self.problem, self.pieces, proofs
        )
