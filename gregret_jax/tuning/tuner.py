"""`tune`: minimise the worst case over hyperparameters, against a growing pool of hard instances.

Each stage scores candidates on the pool, asks the search for the leader's worst instance, adds that
to the pool, and narrows in. Later stages have more runs, so that rare disasters are seen.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.display import with_error, worst_instances
from gregret_jax._support.errors import BadType
from gregret_jax._support.settings import long_call
from gregret_jax.bounds.catalogue import covered_by_a_theorem
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.estimation.limits import runs_within_limit
from gregret_jax.estimation.paired import paired_sampler
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.options import FINAL_RUNS, TUNE, SearchOptions, record_of, takes
from gregret_jax.policies import Policy
from gregret_jax.records.identity import label_of
from gregret_jax.records.tabular import Tabular
from gregret_jax.rewards import Bandit
from gregret_jax.rewards.priors import DrawBandit
from gregret_jax.search.driver import Search
from gregret_jax.search.result import WorstCase, paired_records
from gregret_jax.tuning.average import Average
from gregret_jax.tuning.comparison import checked_instances, compare
from gregret_jax.tuning.pool import REPORTED_RUNS, InstancePool
from gregret_jax.tuning.ranges import Box, tuned_part

if TYPE_CHECKING:
    import pandas as pd

# For each stage: the distance of the candidates from the leader, and their most runs as a multiple
# of `runs`.
_STAGES = ((0.5, 4), (0.16, 8), (0.06, 24), (0.02, 64))
_FINALISTS, _FINALIST_RUNS = 3, 256


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class Tuning(Tabular):
    """The best setting found, beside the one that tuning started from.

    Attributes:
        setting: the tuned value of each parameter.
        ranges: where each was looked for.
        worst: the tuned policy's worst case. It is computed, or from runs that chose neither
            setting nor instance. If a `bandit` was given, it is the `Standing` there.
        default: the same for the policy as it was given.
        proved: whether a theorem about this policy covers the setting.
        notes: a sentence on anything that needs attention.
    """

    setting: dict[str, float]
    ranges: dict[str, tuple[float, float]]
    worst: Any
    default: Any
    proved: bool
    notes: tuple[str, ...]
    # A row for each setting that was tried: its values, its estimate and the error of that.
    _tried: np.ndarray

    @property
    def tried(self) -> "pd.DataFrame":
        """Each setting that was tried, with its estimated `regret` and the `stderr` of that.

        These are worst cases over the few hard instances known then, so they can be too low.
        """
        import pandas as pd

        names = [f"policy_{x}" if x in ("regret", "stderr") else x for x in self.setting]
        kinds = dict(zip(names, map(type, self.setting.values()), strict=True))
        return pd.DataFrame(self._tried, columns=[*names, "regret", "stderr"]).astype(kinds)

    @property
    def policy(self) -> Policy:
        return self.worst.policy

    def _records(self) -> list[dict[str, Any]]:
        results = {"tuned": self.worst, "default": self.default}
        records = paired_records(results)
        for record, worst in zip(records, results.values(), strict=True):
            for name in self.setting:
                value = getattr(tuned_part(worst.policy), name)
                column = f"policy_{name}" if name in record else name
                record[column] = np.nan if value is None else float(value)
        return records

    def __repr__(self) -> str:
        headings, rows, notes = self._table()
        lines = [
            f"{name}: {x}; " + (f"worst case {found} at {headings[-1]} {at[0]}" if at else found)
            for name, x, found, *at in rows
        ]
        return "\n".join([*lines, *notes])

    def _table(self) -> tuple:
        rows = []
        for name, worst in (("tuned", self.worst), ("default", self.default)):
            values = {key: getattr(tuned_part(worst.policy), key) for key in self.setting}
            setting = ", ".join(
                f"{k} = {'auto' if x is None else f'{x:g}'}" for k, x in values.items()
            )
            rows.append([name, setting, with_error(worst.regret, worst.stderr)])
        if not isinstance(self.worst, WorstCase):
            return ["", "setting", "value"], rows, self.notes
        over = f"Each is the worst case over {self.worst._class}."
        heading, instances = worst_instances(self._records())
        rows = [[*row, instance] for row, instance in zip(rows, instances, strict=True)]
        return ["", "setting", "worst case", heading], rows, (*self.notes, over)


@long_call("tuning")
@takes(TUNE)
def tune(
    policy: Policy,
    g: Loss,
    *,
    key: jax.Array,
    bandit: Bandit | DrawBandit | None = None,
    parameters: str | Sequence[str] | Mapping[str, tuple[float, float] | None] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Tuning:
    """Find the hyperparameters that minimise the policy's worst-case g-regret.

    Args:
        bandit: in place of `arms`, an instance or a prior, on which the g-regret is minimised.
        parameters: the names to vary, or a dict from them to `(low, high)`. By default every
            number but sigma, over its usual range, or from an eighth to eight times its value.
        progress: called now and then with the fraction done.
        options: those of [`worst_case`](../search.md#options), but for `against`. Settings are told
            apart if they differ by 1.5 times `rtol`.
    """
    if not isinstance(policy, Policy):
        raise BadType(f"policy must be a Policy such as UCB1(), got {policy!r}")
    effort = Effort(progress, 2 * len(_STAGES) + 4)
    if bandit is not None:
        return _tuned_on(bandit, policy, g, parameters, options, key, effort)
    if options.get("arms") is None:
        raise BadType("pass arms= to tune the worst case, or an instance or a prior as bandit=")
    search = Search.asked(policy, g, options, REPORTED_RUNS)
    box = Box(policy, parameters, search.problem.horizon / search.problem.arms)
    pool = InstancePool(search, key, effort)
    default, proofs = pool.add_worst_of(policy), search.start_certifying(key)
    pool.add_equal_gaps()
    best, tried = _best_setting(box, pool.rank, lambda x: pool.add_worst_of(x, is_rough=True))
    worst = pool.worst_case_of(box.policy(best))
    before = search.concluded(pool.confirmed(policy, default), proofs.result())
    effort.finish()
    return _result(box, best, tried, worst, before, worst.bandit, g)


def _tuned_on(
    bandit: Any, policy: Policy, g: Loss, parameters: Any, options: dict, key: Any, effort: Effort
) -> Tuning:
    """Return the best setting on one instance, or under a prior."""
    checks.one_key(key)
    instances, example, horizon = checked_instances(
        "tune", bandit, g, options, "final_runs", "certify"
    )
    search = record_of(SearchOptions, options)
    runs = runs_within_limit("runs", search.runs, 2, example.arms, REPORTED_RUNS)
    box = Box(policy, parameters, horizon / example.arms)
    sampler = paired_sampler(policy, instances, objective_of(g), horizon, search.engine)
    average = Average(sampler, jax.random.fold_in(key, 0), search, effort)
    best, tried = _best_setting(box, average.rank, lambda leader: None)
    ranking = compare(
        {"tuned": box.policy(best), "default": policy},
        g,
        bandit=bandit,
        horizon=horizon,
        runs=None if search.rtol else search.final_runs or FINAL_RUNS * runs,
        rtol=search.rtol,
        engine=search.engine,
        key=jax.random.fold_in(key, 1),
        progress=effort.spend(),
    )
    effort.finish()
    found = {x.label: dataclasses.replace(x, label=label_of(x.policy)) for x in ranking}
    return _result(box, best, tried, found["tuned"], found["default"], example, g)


def _best_setting(
    box: Box, rank: Callable, after_a_stage: Callable[[Policy], Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best values, from stages that close in on the leader, and the settings tried.

    `rank` is as an `InstancePool`'s. `after_a_stage` is given each stage's leader but the last's.
    """
    tried: dict[tuple, tuple[float, float]] = {}

    def ranked(points: np.ndarray, most: int) -> np.ndarray:
        values = box.values(points)
        order, _, costs = rank(lambda chosen: box.batch(values[chosen]), len(points), most)
        for setting, regret, error in zip(values, -costs.regret, costs.stderr, strict=True):
            # A race of close settings ends after few runs, so keep a closer estimate that agrees.
            earlier, its_error = tried.get(tuple(setting), (np.nan, np.inf))
            if error < its_error or abs(regret - earlier) > 3 * error:
                tried[tuple(setting)] = regret, error
        return points[order]

    points = np.full((1, len(box.ranges)), 0.5)
    for stage, (radius, most) in enumerate(_STAGES):
        reach = radius * len(box.ranges) ** 0.5 if stage else radius
        points = ranked(box.spread(points[0], reach), most)
        if stage < len(_STAGES) - 1:
            after_a_stage(box.policy(box.values(points)[0]))
    best = box.values(ranked(points[:_FINALISTS], _FINALIST_RUNS))[0]
    return best, np.array([setting + tried[setting] for setting in sorted(tried)])


def _result(
    box: Box, best: np.ndarray, tried: np.ndarray, worst: Any, default: Any, bandit: Bandit, g: Loss
) -> Tuning:
    """Return the `Tuning` for the best setting, with notes on anything doubtful."""
    setting, (proved, why_not) = box.setting(best), covered_by_a_theorem(worst.policy, bandit)
    if not objective_of(g).is_sum:
        proved, why_not = False, f"there is none for the {objective_of(g).quantity}"
    notes = [] if proved else [f"No theorem here covers this setting: {why_not}."]
    for name, value in setting.items():
        if value in box.ranges[name][:2]:
            notes.append(f"{name} is at an end of its range, so a wider one may do better.")
    if worst.regret - default.regret > 2 * np.hypot(worst.stderr, default.stderr):
        notes.append("The default does better than any setting found; widen the range, or keep it.")
    return Tuning(
        setting=setting,
        ranges={name: (low, high) for name, (low, high, _) in box.ranges.items()},
        worst=worst,
        default=default,
        proved=proved,
        notes=(*notes, *worst.notes, *(f"Default: {note}" for note in default.notes)),
        _tried=tried,
    )
