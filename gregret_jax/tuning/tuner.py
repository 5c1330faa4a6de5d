"""`tune`: minimise the worst case over hyperparameters, against a growing pool of hard instances.

Each stage scores candidates on the pool, asks the search for the leader's worst instance, adds that
to the pool, and narrows in. Later stages have more runs, so that rare disasters are seen.
"""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.display import with_error, worst_instances
from gregret_jax._support.errors import BadType
from gregret_jax._support.settings import long_call
from gregret_jax.bounds.catalogue import covered_by_a_theorem
from gregret_jax.engines.choice import checked_horizon
from gregret_jax.estimation.paired import paired_sampler
from gregret_jax.estimation.play import runs_within_limit
from gregret_jax.objectives.base import Loss, Objective, objective_of
from gregret_jax.policies import Policy
from gregret_jax.problem import Problem
from gregret_jax.records.identity import label_of
from gregret_jax.records.tabular import Tabular
from gregret_jax.rewards import Bandit, Rewards
from gregret_jax.rewards.priors import DrawBandit
from gregret_jax.search.budget import FINAL_RUNS
from gregret_jax.search.exact import sampling_engine
from gregret_jax.search.result import WorstCase, paired_records
from gregret_jax.tuning.arena import REPORTED_RUNS, Arena
from gregret_jax.tuning.average import Average
from gregret_jax.tuning.comparison import checked_instances, compare
from gregret_jax.tuning.ranges import Box, tuned_part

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
        heading, instances = worst_instances(self._records())
        rows = [[*row, instance] for row, instance in zip(rows, instances, strict=True)]
        return ["", "setting", "worst case", heading], rows, self.notes


@long_call("tuning")
def tune(
    policy: Policy,
    g: Loss,
    *,
    horizon: int,
    key: jax.Array,
    arms: int | None = None,
    bandit: Bandit | DrawBandit | None = None,
    parameters: str | Sequence[str] | Mapping[str, tuple[float, float] | None] | None = None,
    sigma: float | None = None,
    rewards: Rewards = "gaussian",
    gap_range: tuple[float, float] | None = None,
    mean_range: tuple[float, float] | None = None,
    runs: int = 256,
    engine: str = "auto",
    progress: Callable[[float], None] | None = None,
    certify: bool = True,
) -> Tuning:
    """Find the hyperparameters that minimise the policy's worst-case g-regret.

    Args:
        bandit: in place of `arms`, an instance or a prior, on which the g-regret is minimised.
        parameters: the names to vary, or a dict from them to `(low, high)`. By default every
            number but sigma, over its usual range, or from an eighth to eight times its value.
        runs: as in `worst_case`. Finalists get up to 256 times as many, and the reported estimate
            has the error of 512 times as many plain runs.
        progress: called now and then with the fraction done.

    The other arguments are those of `worst_case`.
    """
    checks.one_key(key)
    if not isinstance(policy, Policy):
        raise BadType(f"policy must be a Policy such as UCB1(), got {policy!r}")
    horizon, objective = checked_horizon(horizon, sampling_engine(engine)), objective_of(g)
    if bandit is not None:
        if not (arms is sigma is gap_range is mean_range is None and rewards == "gaussian"):
            raise BadType(
                "bandit= already gives the arms; leave out arms, sigma, rewards and the ranges"
            )
        instances, example = checked_instances("tune", bandit, objective, horizon)
        arms = example.arms
    if arms is None:
        raise BadType("pass arms= to tune the worst case, or an instance or a prior as bandit=")
    runs = runs_within_limit("runs", runs, 4, arms := checks.arm_count(arms), REPORTED_RUNS)
    box = Box(policy, parameters, horizon / arms)
    steps = itertools.count()

    def next_step() -> Callable[[float], None]:
        done, total = next(steps), 2 * len(_STAGES) + 4
        return lambda fraction: progress((done + fraction) / total) if progress else None

    if bandit is not None:
        sampler = paired_sampler(policy, instances, objective, horizon, engine)
        average = Average(sampler, jax.random.fold_in(key, 0), runs, next_step)
        best = _best_setting(box, average.rank, lambda leader: None)
        both = {"tuned": box.policy(best), "default": policy}
        size: Any = {
            "horizon": horizon,
            "runs": FINAL_RUNS * runs,
            "key": jax.random.fold_in(key, 1),
        }
        ranking = compare(both, g, bandit=bandit, engine=engine, progress=next_step(), **size)
        before, tuned = sorted(ranking, key=lambda standing: standing.label)
        tuned, before = (dataclasses.replace(x, label=label_of(x.policy)) for x in (tuned, before))
        return _result(box, best, tuned, before, example, objective)
    problem = Problem.checked(arms, horizon, sigma, rewards, gap_range, mean_range)
    arena = Arena(g, problem, engine, key, runs, next_step)
    default = arena.search(policy)
    default_proofs = arena.start_certifying(policy) if certify else None
    arena.add_equal_gaps()
    best = _best_setting(box, arena.rank, lambda leader: arena.search(leader, is_rough=True))
    proofs = arena.start_certifying(box.policy(best)) if certify else None
    worst = arena.confirm(arena.search(box.policy(best)), proofs)
    return _result(
        box, best, worst, arena.confirm(default, default_proofs), worst.bandit, objective
    )


def _best_setting(box: Box, rank: Callable, after_a_stage: Callable[[Policy], Any]) -> np.ndarray:
    """`rank` is as an `Arena`'s. `after_a_stage` is given each leader but the last."""

    def ranked(points: np.ndarray, most: int) -> np.ndarray:
        values = box.values(points)
        return points[rank(lambda chosen: box.batch(values[chosen]), len(points), most)]

    points = np.full((1, len(box.ranges)), 0.5)
    for stage, (radius, most) in enumerate(_STAGES):
        reach = radius * len(box.ranges) ** 0.5 if stage else radius
        points = ranked(box.spread(points[0], reach), most)
        if stage < len(_STAGES) - 1:
            after_a_stage(box.policy(box.values(points)[0]))
    return box.values(ranked(points[:_FINALISTS], _FINALIST_RUNS))[0]


def _result(
    box: Box, best: np.ndarray, worst: Any, default: Any, bandit: Bandit, objective: Objective
) -> Tuning:
    setting, (proved, why_not) = box.setting(best), covered_by_a_theorem(worst.policy, bandit)
    if not objective.is_sum:
        proved, why_not = False, f"there is none for the {objective.quantity}"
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
    )
