"""`compare`: rank policies on one instance or at their worst cases, with paired errors."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special

from gregret_jax import naming
from gregret_jax._support import checks
from gregret_jax._support.display import searched_class, with_error, worst_instances
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.markup import Shown
from gregret_jax._support.settings import long_call
from gregret_jax.engines.base import Request
from gregret_jax.engines.choice import checked_horizon, engine_of_each
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.estimation.limits import runs_within_limit
from gregret_jax.estimation.measuring import notes_on, reported
from gregret_jax.estimation.paired import paired_sampler
from gregret_jax.evaluator import Costs, Report
from gregret_jax.exact.regret import computed_report
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.objectives.names import quantity_name
from gregret_jax.objectives.survey import evaluate
from gregret_jax.options import COMPARE, WORST_CASE, SearchOptions, record_of, takes
from gregret_jax.policies import Policy
from gregret_jax.policies.base import require_single
from gregret_jax.records.identity import instance_label
from gregret_jax.records.tabular import Tabular
from gregret_jax.rewards import Bandit
from gregret_jax.rewards.base import check_bandit
from gregret_jax.rewards.priors import DrawBandit, InstancePrior, instances_of
from gregret_jax.search.bracket import Proofs
from gregret_jax.search.driver import Search, is_exact, sampling_engine
from gregret_jax.search.result import extent_of, laws_record, problem_record

_RUNS_ON_ONE_BANDIT = 4096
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
    # More columns for a table: the problem, the number of runs, and the search's flags.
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
                f"{each.rank}=" if each.tied else str(each.rank),
                each.label,
                with_error(each.regret, each.stderr),
                "" if each is self[0] else with_error(each.behind, each.behind_stderr),
            ]
            for each in self
        ]
        notes = [f"{each.label}: {note}" for each in self for note in each.notes]
        if "settled" in self[0]._context:
            heading, cells = worst_instances(self._records())
            headings.append(f"worst {heading}")
            rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
            notes.append(f"Each is the worst case over {searched_class(self[0]._context)}.")
        return headings, rows, [TIE_NOTE, *notes] if any(each.tied for each in self) else notes

    __str__ = Shown._text


@long_call("comparing")
@takes(COMPARE)
def compare(
    policies: Iterable[Policy] | Mapping[str, Policy],
    g: Loss,
    *,
    key: jax.Array,
    bandit: Bandit | DrawBandit | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Ranking:
    """Rank policies on one `bandit`, or given `arms`, each at its own worst case.

    They meet the same noise. A policy ties with the first of a rank unless their paired difference
    is significant at 5%, corrected for the number of pairs. The list prints as a table.

    Args:
        policies: a list, or a dict from labels. A label is plain text, unless it is `TeX`.
        bandit: an instance, or a prior as in `bayes_regret`. It takes only `horizon`, `rtol` or
            `runs`, which is then 4,096 by default, and `engine`, of which only "exact" computes.
        progress: called now and then with the fraction done.
        options: those of [`worst_case`](../search.md#options), but for `against` and `certify`.
    """
    named = _labelled(policies)
    checks.one_key(key)
    if bandit is None and options.get("arms") is None:
        raise BadType("pass arms= to compare worst cases, or an instance or a prior as bandit=")
    effort = Effort(progress, len(named))
    if bandit is None:
        entries = _at_worst_cases(named, g, options, key, effort)
    else:
        entries = _on_one_bandit(named, g, bandit, options, key, effort)
    effort.finish()
    return _ranked(entries, quantity_name(g))


class _Entry(NamedTuple):
    """One policy's result, before it is ranked."""

    label: str
    policy: Policy
    bandit: Any
    report: Report
    notes: tuple[str, ...]
    #: The table's columns that describe this entry's problem and search.
    context: dict[str, Any]


def _at_worst_cases(
    named: dict[str, Policy], g: Loss, options: dict[str, Any], key: jax.Array, effort: Effort
) -> list[_Entry]:
    """Search for each policy's worst instance, and measure them all on the same noise."""
    first = Search.asked(next(iter(named.values())), g, options)
    problem, (search_key, final_key) = first.problem, jax.random.split(key)
    example = problem.bandit(problem.near_tie, problem.mean_range[1])
    _require_playable(named, example, problem.horizon, first.options.engine)
    context, entries = problem_record(g, example, problem.horizon) | extent_of(g, problem), []
    for label, policy in named.items():
        search = first.of(policy)
        found = search.find(search_key, effort.spend(0.5))
        found = search.measured(found, final_key, effort.spend(0.5), is_paired=True)
        worst = search.concluded(found, Proofs())
        flags = {"settled": worst.settled, "attained": worst.attained, **laws_record(worst.bandit)}
        entries.append(
            _Entry(label, policy, found.bandit, found.report, worst.notes, context | flags)
        )
    return entries


def _on_one_bandit(
    named: dict[str, Policy], g: Loss, bandit: Any, options: dict, key: jax.Array, effort: Effort
) -> list[_Entry]:
    """Measure each policy on the given instance or prior."""
    instances, example, horizon = checked_instances("compare", bandit, g, options)
    search, entries = record_of(SearchOptions, options), []
    if search.rtol is not None and options.get("runs") is not None:
        raise BadValue("on one bandit, rtol and runs both set the error; pass only one")
    runs = _RUNS_ON_ONE_BANDIT if options.get("runs") is None else options["runs"]
    runs = runs_within_limit("runs", runs, 2, example.arms)
    engine, rtol, key = search.engine, search.rtol, jax.random.split(key)[1]
    _require_playable(named, example, horizon, engine)
    if is_exact(engine) and isinstance(instances, InstancePrior):
        raise BadValue('the exact engine needs one instance, and not a prior; use "auto"')
    context = problem_record(g, example, horizon) | extent_of(g, example)
    context["instance"] = instance_label(bandit)
    for label, policy in named.items():
        if is_exact(engine):
            report = computed_report(policy, example, g, horizon)
        else:
            sampler = paired_sampler(policy, instances, objective_of(g), horizon, engine)
            report = reported([sampler], key, runs, rtol is None, effort.spend(), rtol)
        entries.append(_Entry(label, policy, bandit, report, notes_on(report), context))
    return entries


def _require_playable(named: dict[str, Policy], example: Bandit, horizon: int, engine: str) -> None:
    """Raise now if a policy cannot play, and not after the others have run."""
    for policy in named.values():
        policy.check_size(example.arms, horizon)
        engine_of_each(sampling_engine(engine), Request(policy, example, horizon))


def checked_instances(
    caller: str, given: Any, g: Loss, options: dict[str, Any], *also_usable: str
) -> tuple[Any, Bandit, int]:
    """Check a `bandit=` argument, and return its instances, one example, and the horizon.

    It raises if the options describe a worst case or its search.
    """
    for name, value in options.items():
        is_unset = value is None or (np.isscalar(value) and value == WORST_CASE[name].default)
        if not (is_unset or name in ("horizon", "runs", "rtol", "engine", *also_usable)):
            raise BadType(
                f"{name}= is for a worst case, and bandit= already gives the arms; drop one"
            )
    engine = sampling_engine(record_of(SearchOptions, options).engine)
    horizon, objective = checked_horizon(options["horizon"], engine), objective_of(g)
    instances = instances_of(given)
    example = instances.example if isinstance(instances, InstancePrior) else instances
    check_bandit(example)
    if shape := getattr(instances, "batch_shape", ()) + objective.batch_shape:
        raise BadValue(f"{caller} takes one bandit and one g, got a batch of {shape}; loop on it")
    evaluate(objective.profile(horizon, float(example.gaps.max())), np.asarray(example.gaps))
    if isinstance(instances, InstancePrior):
        example = instances.draw(jax.random.key(0))
    return instances, example, horizon


def _labelled(policies: Any) -> dict[str, Policy]:
    """Return the policies by their checked labels."""
    policies = [policies] if isinstance(policies, Policy) else policies
    values = list(policies.values() if isinstance(policies, Mapping) else policies)
    for policy in values:
        require_single(policy, "each place in compare's list")
    labels = list(policies if isinstance(policies, Mapping) else map(naming.label, values))
    if len(values) < 2 or len(set(labels)) < len(labels):
        raise BadValue(f"compare needs two or more policies with distinct labels, got {labels}")
    return dict(zip(map(checks.label, labels), values, strict=True))


def _paired(reports: list[Report]) -> Costs:
    """Return the reports as costs whose errors are paired on the runs that both policies have."""
    samples = np.full((len(reports), max(len(x.samples) for x in reports) + 1), np.nan)
    for row, report in zip(samples, reports, strict=True):
        own = [report.regret] if report.is_computed else report.samples
        row[: len(own)] = own
    errors = np.array([report.stderr for report in reports])
    costs = Costs.of_samples(samples)._replace(stderr=errors)
    np.fill_diagonal(costs.covariance, errors**2)  # type: ignore[arg-type]
    return costs


def _ranked(entries: list[_Entry], quantity: str) -> Ranking:
    """Return the entries in order of regret, tied where they do not differ significantly."""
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
                notes=entry.notes,
                _context=entry.context | {"quantity": quantity, "runs": len(own.samples)},
            )
        )
    return ranking
