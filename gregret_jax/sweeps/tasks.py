"""A sweep's units of work. Each can run on another machine, and returns one file's bytes."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np

from gregret_jax import naming
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.estimation.estimate import sectioned_error, unseen_error
from gregret_jax.estimation.play import play
from gregret_jax.estimation.reweighting import exposed_entries, reweighted
from gregret_jax.estimation.runs import Runs, Sample
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import ANY_G, PILOT_RUNS
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.policies import Policy
from gregret_jax.policies.fields import stacked
from gregret_jax.problem import Problem
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.classes import law_parameters
from gregret_jax.rewards.priors import InstancePrior
from gregret_jax.search.driver import Search
from gregret_jax.search.result import CERTIFICATE_FLAGS, NUMBERS, VERDICTS, WorstCase, laws_record
from gregret_jax.sweeps.netcdf import Contents, encode_part
from gregret_jax.sweeps.study import Cell, Instance, Study

_OF_SCORES = ("cell", "run", "checkpoint", "score")
# This many of a cell's first runs decide whether a disaster could matter in it.
_FIRST_RUNS = 32


def _keys(seeds: Any) -> jax.Array:
    """Return `jax.random.key` of each seed as JAX's defaults make it, whatever the settings."""
    words = np.stack([np.zeros_like(seeds), seeds], axis=-1).astype(np.uint32)
    return jax.random.wrap_key_data(jax.numpy.asarray(words), impl="threefry2x32")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Simulation:
    """A task that plays a range of runs for cells of one shape. The lists are by cell."""

    cells: list[Cell]
    policies: list[Policy]
    instances: list[Instance]
    rewards: Family
    rounds: list[int]
    first_run: int
    runs: int
    engine: str
    #: The transforms whose regrets are stored.
    scored: list[Loss]
    #: The task's estimated time, in arbitrary units.
    cost: float = 0.0

    @classmethod
    def of(cls, study: Study, cells: list[Cell], runs: range, engine: str, cost: float = 0) -> Self:
        return cls(
            cells=cells,
            policies=[study.policies[cell.policy].value for cell in cells],
            instances=[study.instances[cell.instance] for cell in cells],
            rewards=study.rewards,
            rounds=study.rounds(cells[0].horizon),
            first_run=runs.start,
            runs=len(runs),
            engine=engine,
            scored=[
                study.transforms[i].value for i in study.scored(study.instances[cells[0].instance])
            ],
            cost=cost,
        )

    @property
    def stem(self) -> str:
        """The start of the name of the file that holds this task's results."""
        return f"{self.cells[0].id[:12]}-{self.first_run}"

    def batch(self) -> tuple[Policy, Bandit]:
        means = np.array([instance.means for instance in self.instances])
        gaps = np.array([instance.gaps for instance in self.instances])
        sigma = np.array([cell.sigma for cell in self.cells])
        return stacked(self.policies), self.rewards.restored(means, gaps, sigma)

    def halves(self) -> list[Self]:
        """Return two tasks, each with half of the cells."""
        middle = len(self.cells) // 2
        return [
            dataclasses.replace(
                self,
                cells=self.cells[half],
                policies=self.policies[half],
                instances=self.instances[half],
                cost=self.cost / 2,
            )
            for half in (slice(middle), slice(middle, None))
        ]

    def perform(self, progress: Progress | None = None) -> bytes:
        """Play the runs, and return the bytes of the part that holds them."""
        (policy, bandit), cell = self.batch(), self.cells[0]
        keys = _keys([cell.seed for cell in self.cells])
        instances: Bandit | InstancePrior = bandit
        if prior := self.instances[0].prior:
            # Draw the instances as `bayes_regret` does. A cell with a prior is alone in its task.
            instances = InstancePrior(lambda key: self.rewards.from_means(prior(key), cell.sigma))
            policy, keys = self.policies[0], keys[0]
        also = tuple(x for x in map(objective_of, self.scored) if x.additive_g is None)
        sampler = Sampler(
            policy,
            instances,
            self.rounds[-1],
            self.engine,
            (*ANY_G, *also),
            checkpoints=np.array(self.rounds) if len(self.rounds) > 1 else None,
            effort=Effort(progress, len(self.cells) * (self.runs + PILOT_RUNS)),
        )
        runs = range(self.first_run, self.first_run + self.runs)
        plain = sampler.pooled_runs(sampler.plain(keys, runs).sample.played)
        # Judge by a cell's first runs, so that every part of the cell gets the same pilot or none.
        if self.first_run == 0 and self.runs >= _FIRST_RUNS and not prior:
            first = plain._each_run(lambda x: x[:, :_FIRST_RUNS])
        else:
            first = sampler.pooled_runs(sampler.plain(keys, range(_FIRST_RUNS)).sample.played)
        among = exposed_entries(sampler, first)
        return self.encode(plain, reweighted(sampler, plain, keys, runs, among=among))

    def _recorded(self, played: Runs) -> dict[str, Any]:
        """Return the variables to store: pull counts, and any regrets that they do not give."""
        shape, has_curve = (len(self.cells), self.runs, len(self.rounds)), len(self.rounds) > 1
        pulls = np.asarray(played.checkpoint_pulls if has_curve else played.pulls)
        pulls = pulls.reshape(*shape, -1).astype(np.min_scalar_type(self.rounds[-1]))
        variables: dict[str, Any] = {"pulls": (("cell", "run", "checkpoint", "arm"), pulls)}
        if self.scored:
            scores = np.full((*shape, len(self.scored)), np.nan)
            for place, objective in enumerate(map(objective_of, self.scored)):
                if has_curve and objective.charges_pulls:
                    scores[..., place] = np.reshape(objective.outcomes_so_far(played), shape)
                else:
                    scores[..., -1, place] = np.reshape(objective.outcomes(played), shape[:2])
            variables["scores"] = (_OF_SCORES, scores)
        return variables

    def _terms(self, scores: np.ndarray, weights: np.ndarray | None) -> dict[str, Any]:
        """Return each run's term and the sectioned errors, so `load` needs no objective's code."""
        terms, errors = scores.copy(), np.zeros_like(scores[:, 0])
        weights = None if weights is None else weights[:, None]
        for place, objective in enumerate(map(objective_of, self.scored)):
            stops = slice(None if objective.charges_pulls else -1, None)
            outcomes = scores[..., stops, place].swapaxes(1, 2)
            terms[..., stops, place] = objective.checked_terms(outcomes, weights).swapaxes(1, 2)
            errors[:, stops, place] = sectioned_error(objective, outcomes, weights)
        return {"terms": (_OF_SCORES, terms), "sectioned": (("cell", *_OF_SCORES[2:]), errors)}

    def encode(self, plain: Runs, weighted: Sample | None) -> bytes:
        """Return the bytes of the part that holds these plain runs, and any weighted ones."""
        distinct = {id(policy): policy for policy in self.policies}
        names = {key: naming.describe(policy) for key, policy in distinct.items()}
        variables: dict[str, Any] = {
            **self._recorded(plain),
            "round": ("checkpoint", self.rounds),
            "policy": ("cell", [names[id(policy)] for policy in self.policies]),
            "means": (
                ("cell", "arm"),
                [x.means * (np.nan if x.prior else 1) for x in self.instances],
            ),
            "sigma": ("cell", [cell.sigma for cell in self.cells]),
            "seed": ("cell", [cell.seed for cell in self.cells]),
        }
        if self.scored and not plain._has_density:
            # Store the error times the number of runs, since other parts may add more runs.
            moves = [
                unseen_error(x, plain, x.outcomes(plain)) for x in map(objective_of, self.scored)
            ]
            variables["one_run"] = (("cell", "score"), self.runs * np.column_stack(moves))
        weights = None
        if weighted is not None:
            variables |= {f"weighted_{x}": y for x, y in self._recorded(weighted.played).items()}
            weights = np.asarray(weighted.weights).reshape(len(self.cells), self.runs)
            variables["weights"] = (("cell", "run"), weights)
        if not all(objective_of(g).is_a_mean for g in self.scored):
            variables |= self._terms(
                variables.get("weighted_scores", variables["scores"])[1], weights
            )
        contents = Contents([cell.id for cell in self.cells], self.first_run, self.runs)
        return encode_part(contents, variables, engine=self.engine, rewards=str(self.rewards))


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class SearchTask:
    """A task that searches for one cell's worst case."""

    cells: list[Cell]
    search: Search
    #: The task's estimated time, in arbitrary units.
    cost: float = 0.0
    #: Whether the regret is expected to come from a formula, with no runs.
    is_computed: bool = False

    @classmethod
    def of(cls, study: Study, cell: Cell) -> Self:
        problem = Problem(cell.arms, cell.horizon, study.rewards, cell.sigma, *study.ranges)
        policy, g = study.policies[cell.policy].value, study.transforms[cell.g].value
        return cls(cells=[cell], search=Search(policy, g, problem, study.search))

    @property
    def stem(self) -> str:
        return self.cells[0].id[:12]

    def perform(self, progress: Progress | None = None, simulator: Callable = play) -> bytes:
        search = dataclasses.replace(self.search, simulator=simulator)
        return self.encode(search.run(_keys(self.cells[0].seed), progress))

    def encode(self, worst: WorstCase) -> bytes:
        [record] = worst._records()
        scalars = {
            **{
                name: record[name]
                for name in (*NUMBERS, *VERDICTS, *CERTIFICATE_FLAGS, "notes", "certified_by")
            },
            **laws_record(worst.bandit),
            "policy": naming.describe(worst.policy),
            "g": naming.describe(worst.g),
            **{name: getattr(self.cells[0], name) for name in ("sigma", "horizon", "seed")},
        }
        variables: dict[str, Any] = {name: ("cell", [value]) for name, value in scalars.items()}
        by_arm = {"means": worst.means, "gaps": worst.gaps, **law_parameters(worst.bandit)}
        variables |= {name: (("cell", "arm"), [x]) for name, x in by_arm.items()}
        variables["climb"] = (("cell", "step", "start"), [worst.history.regret])
        contents = Contents([self.cells[0].id], 0, worst.final_runs)
        return encode_part(
            contents, variables, engine=worst.engine, rewards=str(self.search.problem.family)
        )


Task = Simulation | SearchTask
