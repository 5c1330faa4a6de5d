"""`compare`: rank policies on one instance or at their worst cases, with paired errors."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np
from scipy import special

from gregret_jax import naming
from gregret_jax._support import checks
from gregret_jax._support.display import with_error, worst_instances
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.markup import Shown
from gregret_jax._support.settings import long_call
from gregret_jax.engines.base import Request
from gregret_jax.engines.choice import checked_horizon, engine_of_each
from gregret_jax.estimation.ahead import compiling_ahead
from gregret_jax.estimation.effort import Effort
from gregret_jax.estimation.estimate import DOMINATED_NOTE
from gregret_jax.estimation.measuring import reported
from gregret_jax.estimation.paired import paired_sampler
from gregret_jax.estimation.play import runs_within_limit
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.surface import first_samplers
from gregret_jax.evaluator import Costs, Report
from gregret_jax.exact.evaluator import report_of
from gregret_jax.exact.regret import checked_pulls
from gregret_jax.objectives.base import Loss, Objective, objective_of
from gregret_jax.objectives.names import quantity_name
from gregret_jax.objectives.survey import evaluate
from gregret_jax.policies import Policy
from gregret_jax.policies.base import batch_shape, weights_hint
from gregret_jax.problem import Problem
from gregret_jax.records.identity import instance_label
from gregret_jax.records.tabular import Tabular
from gregret_jax.rewards import Bandit, Rewards
from gregret_jax.rewards.base import check_bandit
from gregret_jax.rewards.priors import DrawBandit, Pilot, instances_of
from gregret_jax.search import exact
from gregret_jax.search.budget import FINAL_RUNS, Budget
from gregret_jax.search.driver import search
from gregret_jax.search.result import extent_of, problem_record

# The chance of ranking apart any two policies that are in truth equal.
_FALSE_ALARM = 0.05
TIE_NOTE = "= marks policies that do not differ significantly from the first of their rank."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Standing:
    """One policy's place in a comparison.

    Attributes:
        label, policy: which it is.
        rank: 1 for the least regret. Policies that are `tied` share a rank.
        bandit: the instance or the prior, or the policy's own worst instance.
        regret, stderr, dominated: its g-regret there.
        behind, behind_stderr: that less the first policy's, with the error of paired runs.
        engine: the engine that played the runs, or "exact" if the regret was computed.
        notes: a sentence on anything that needs attention.
    """

    label: str
    policy: Policy
    rank: int
    tied: bool
    bandit: Any
    regret: float
    stderr: float
    dominated: bool
    behind: float
    behind_stderr: float
    engine: str
    notes: tuple[str, ...]
    # The problem, the number of runs, and the search's flags.
    _context: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)

    def _records(self) -> list[dict[str, Any]]:
        names = ("rank", "tied", "regret", "stderr", "behind", "behind_stderr", "dominated")
        arms = {name: np.asarray(getattr(self.bandit, name, [])) for name in ("means", "gaps")}
        own = {name: getattr(self, name) for name in names} | {"notes": " ".join(self.notes)}
        return [{"policy": self.label, **self._context, **own, "engine": self.engine, **arms}]


class Ranking(list[Standing], Tabular):
    """What `compare` returns: a list of `Standing`s, best first, that prints as a table."""

    def _records(self) -> list[dict[str, Any]]:
        return [record for each in self for record in each._records()]

    def _table(self) -> tuple[list[str], list[list[str]], list[str]]:
        headings = ["rank", "policy", self[0]._context["quantity"], "behind the first"]
        rows = [
            [
                f"{each.rank}{'=' * each.tied}",
                each.label,
                with_error(each.regret, each.stderr),
                "" if each is self[0] else with_error(each.behind, each.behind_stderr),
            ]
            for each in self
        ]
        if "settled" in self[0]._context:
            heading, cells = worst_instances(self._records())
            headings.append(f"worst {heading}")
            rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
        notes = [f"{each.label}: {note}" for each in self for note in each.notes]
        return headings, rows, [TIE_NOTE] * any(each.tied for each in self) + notes

    __str__ = Shown._text


@long_call("comparing")
def compare(
    policies: Iterable[Policy] | Mapping[str, Policy],
    g: Loss,
    *,
    horizon: int,
    key: jax.Array,
    bandit: Bandit | DrawBandit | None = None,
    arms: int | None = None,
    sigma: float | None = None,
    rewards: Rewards | None = None,
    mean_range: tuple[float, float] | None = None,
    runs: int | None = None,
    engine: str = "auto",
    progress: Callable[[float], None] | None = None,
) -> Ranking:
    """Rank policies on one `bandit`, or given `arms`, each at its own worst case.

    They meet the same noise. A policy ties with the first of a rank unless their paired difference
    is significant at 5%, corrected for the number of pairs. The list prints as a table.

    Args:
        policies: a list, or a dict from labels. A label is plain text, unless it is `TeX`.
        bandit: an instance, or a prior as in `bayes_regret`.
        runs: on one bandit, 4,096 by default. Otherwise as in `worst_case`.
        engine: as in `worst_case`. On one bandit only "exact" computes the regrets.
    """
    named, sampling, objective = _labelled(policies), exact.sampling_engine(engine), objective_of(g)
    horizon = checked_horizon(horizon, sampling)
    checks.one_key(key)
    if (bandit is None) == (arms is None) or not (
        bandit is None or sigma is rewards is mean_range is None
    ):
        raise BadType(
            "pass either bandit=, or arms= with an optional sigma=, rewards= and mean_range="
        )
    if bandit is None:
        problem = Problem.checked(arms, horizon, sigma, rewards or "gaussian", None, mean_range)
        instances = example = problem.bandit(problem.near_tie, problem.mean_range[1])
    else:
        instances, example = checked_instances("compare", bandit, objective, horizon)
    runs = (256 if bandit is None else 4096) if runs is None else runs
    size = (problem.arms, FINAL_RUNS) if bandit is None else (example.arms, 1)
    runs = runs_within_limit("runs", runs, 2, *size)
    for policy in named.values():
        # A policy that cannot play fails now, not after the others have run.
        policy.check_size(example.arms, horizon)
        engine_of_each(sampling, Request(policy, example, horizon))

    search_key, final_key = jax.random.split(key)

    def samplers(policy: Policy) -> list[Callable[[], Sampler]]:
        paired = functools.partial(paired_sampler, policy, example, objective, horizon, sampling)
        if bandit is not None:
            return [] if exact.is_named(engine) else [paired]
        if exact.is_computed(policy, g, problem, budget, engine):
            return []
        return [first_samplers(policy, objective, problem, sampling)[0], paired]

    def entry(label: str, policy: Policy, report: Callable[[float], None]) -> _Entry:
        if bandit is not None:
            if exact.is_named(engine):
                found = _computed(policy, instances, objective, horizon)
            else:
                sampler = paired_sampler(policy, instances, objective, horizon, sampling)
                found = reported(sampler, final_key, runs, True, report)
            return _Entry(label, policy, bandit, found, [], {"instance": instance_label(bandit)})
        worst = search(policy, g, problem, budget, search_key, engine, lambda x: report(x / 2))
        if worst.engine == "exact":
            found = Report(worst.regret, worst.stderr, np.zeros(0), worst.engine)
        else:
            sampler = paired_sampler(policy, worst.bandit, objective, horizon, sampling)
            found = reported(
                sampler, final_key, FINAL_RUNS * runs, False, lambda x: report((1 + x) / 2)
            )
        notes = [note for note in worst.notes if note != DOMINATED_NOTE]
        verdicts = {"settled": worst.settled, "attained": worst.attained}
        return _Entry(label, policy, worst.bandit, found, notes, verdicts)

    # The search's own estimate is not paired, so it is not reported and can be rough.
    budget = Budget(runs, final_runs=2 * runs, certify=False, is_reported=False)
    effort = Effort(progress)
    effort.plan(len(named))
    with compiling_ahead(x for policy in named.values() for x in samplers(policy)):
        entries = [entry(label, policy, effort.spend(1)) for label, policy in named.items()]
    effort.finish()
    extent = extent_of(g, problem if bandit is None else example)
    return _ranked(
        entries, problem_record(g, example, horizon) | extent | {"quantity": quantity_name(g)}
    )


def checked_instances(
    caller: str, given: Any, objective: Objective, horizon: int
) -> tuple[Any, Bandit]:
    """One bandit or a prior, as a sampler takes it; and an instance that stands for it."""
    instances = instances_of(given)
    example = instances.example if isinstance(instances, Pilot) else instances
    check_bandit(example)
    if shape := getattr(instances, "batch_shape", ()) + objective.batch_shape:
        raise BadValue(f"{caller} takes one bandit and one g, got a batch of {shape}; loop on it")
    evaluate(objective.profile(horizon, float(example.gaps.max())), np.asarray(example.gaps))
    if isinstance(instances, Pilot):
        example = instances.draw(jax.random.key(0))
    return instances, example


_Entry = collections.namedtuple("_Entry", "label policy bandit report notes context")


def _computed(policy: Policy, bandit: Any, objective: Objective, horizon: int) -> Report:
    if isinstance(bandit, Pilot):
        raise BadValue('the exact engine needs one instance, and not a prior; use "auto"')
    if (g := objective.additive_g) is None:
        raise BadValue('the exact engine needs a g of the gap alone; use "auto"')
    return report_of(evaluate(g, np.asarray(bandit.gaps)), checked_pulls(policy, bandit, horizon))


def _labelled(policies: Any) -> dict[str, Policy]:
    policies = [policies] if isinstance(policies, Policy) else policies
    values = list(policies.values() if isinstance(policies, Mapping) else policies)
    for policy in values:
        if shape := batch_shape(policy):
            hint = weights_hint(policy)
            raise BadValue(
                f"compare takes single policies, got a batch of {shape}; list each{hint}"
            )
    labels = list(policies if isinstance(policies, Mapping) else map(naming.label, values))
    if len(values) < 2 or len(set(labels)) < len(labels):
        raise BadValue(f"compare needs two or more policies with distinct labels, got {labels}")
    return dict(zip(map(checks.label, labels), values, strict=True))


def _paired(reports: list[Report]) -> Costs:
    """The runs that two policies both have are paired. A numerical error is paired with nothing."""
    samples = np.full((len(reports), max(len(x.samples) for x in reports) + 1), np.nan)
    for row, report in zip(samples, reports, strict=True):
        row[: max(len(report.samples), 1)] = (
            report.samples if report.samples.size else report.regret
        )
    errors = np.array([report.stderr for report in reports])
    costs = Costs.of_samples(samples)._replace(stderr=errors)
    np.fill_diagonal(costs.covariance, errors**2)  # type: ignore[arg-type]
    return costs


def _ranked(entries: list[_Entry], problem: dict[str, Any]) -> Ranking:
    entries = sorted(entries, key=lambda entry: entry.report.regret)
    pairs, costs = len(entries) * (len(entries) - 1) / 2, _paired([x.report for x in entries])
    runs = min(len(entry.report.samples) or np.inf for entry in entries)
    threshold = -special.stdtrit(runs - 1, _FALSE_ALARM / pairs / 2)
    ranks = [1]
    for row in range(1, len(entries)):
        lags, errors = costs.behind(ranks[-1] - 1)
        ranks.append(row + 1 if lags[row] > threshold * errors[row] else ranks[-1])
    ranking = Ranking()
    for entry, rank, lag, error in zip(entries, ranks, *costs.behind(0), strict=True):
        own = entry.report
        ranking.append(
            Standing(
                label=entry.label,
                policy=entry.policy,
                rank=rank,
                tied=ranks.count(rank) > 1,
                bandit=entry.bandit,
                regret=own.regret,
                stderr=own.stderr,
                dominated=own.dominated,
                behind=float(lag),
                behind_stderr=float(error),
                engine=own.engine,
                notes=(*entry.notes, *[DOMINATED_NOTE] * own.dominated),
                _context=problem | {"runs": len(entry.report.samples)} | entry.context,
            )
        )
    return ranking
