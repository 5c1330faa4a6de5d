"""The instances that a search may try, and what its evaluator says of them."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Self

import numpy as np

from gregret_jax.estimation.race import Rules, race
from gregret_jax.evaluator import Costs, Evaluator
from gregret_jax.objectives.periods import Periods
from gregret_jax.objectives.survey import evaluate
from gregret_jax.problem import Problem
from gregret_jax.rewards import Bandit
from gregret_jax.rewards.classes import Law
from gregret_jax.search.pieces import Pieces

# Gradients are taken at least this share away from the ends of the means' range, since none exists
# at a Bernoulli mean of 0 or 1.
MARGIN = 0.005
_HEIGHTS = (0.0, 0.2, 0.5, 0.8, 1.0)


@dataclasses.dataclass(frozen=True)
class Candidate:
    """An instance as the search represents it."""

    #: The gaps of all arms but the best.
    gaps: tuple[float, ...]
    #: Where the means sit in their range, from 0 for the bottom to 1 for the top.
    height: float = 1.0
    #: Whether the arms are listed in reverse, for a policy that may favour the first.
    best_last: bool = False
    #: In a search over a class of rewards, the best arm's law and the worse arms' law.
    laws: tuple[Law, Law] | None = None

    def with_gaps(self, gaps: Sequence[float] | np.ndarray) -> Self:
        return dataclasses.replace(self, gaps=tuple(map(float, gaps)))

    @property
    def levels(self) -> int:
        return len(set(self.gaps))


@dataclasses.dataclass(frozen=True)
class Space:
    """Turns `Candidate`s into instances of a problem, and asks an evaluator for their regret."""

    evaluator: Evaluator
    pieces: Pieces
    problem: Problem
    #: The periods of rounds in which pulls are priced, or None if `pieces.g` prices them all.
    periods: Periods | None = None
    order_matters: bool = False
    #: The factor by which the tolerance of every race is widened.
    looseness: float = 1.0

    @property
    def height_matters(self) -> bool:
        return not self.evaluator.ignores_best_mean

    def given(self, rows: np.ndarray) -> list[Candidate]:
        """Return a user's rows of gaps as instances, in the middle of the means' range."""
        placement = Candidate((), height=0.5 if self.height_matters else 1.0)
        return [placement.with_gaps(row) for row in rows]

    def shifted(self, instance: Candidate, step: float) -> list[Candidate]:
        """Return the instance with its height `step` lower and higher, if the height matters."""
        if not self.height_matters or max(instance.gaps) >= self.problem.span:
            return []
        heights = np.clip([instance.height - step, instance.height + step], 0, 1)
        return [dataclasses.replace(instance, height=float(height)) for height in heights]

    def placements(self) -> list[Candidate]:
        """Return a candidate without gaps for each height and order of the arms worth trying."""
        heights = _HEIGHTS if self.height_matters else (1.0,)
        orders = (False, True) if self.order_matters else (False,)
        return [Candidate((), height, order) for height in heights for order in orders]

    def arrays(self, instances: Sequence[Candidate]) -> tuple[np.ndarray, np.ndarray]:
        """Return the instances' gaps, in the order that the policy sees, and their best means."""
        best = [self.problem.best_mean(max(each.gaps), each.height) for each in instances]
        return in_order(instances, np.array([(0.0, *each.gaps) for each in instances])), np.array(
            best
        )

    def bandit(self, instance: Candidate) -> Bandit:
        gaps, best = self.arrays([instance])
        return self.problem.bandit(gaps[0], best[0])

    def prices(self, gaps: np.ndarray) -> np.ndarray:
        """Return the loss of one pull of each arm in each period, `[..., periods, arms]`."""
        return (
            self.periods.losses(gaps)
            if self.periods
            else evaluate(self.pieces.g, gaps)[..., None, :]
        )

    def work(self, instances: Sequence[Candidate]) -> np.ndarray:
        """Return the rough time of one run on each instance, in rounds of the scan."""
        return self.evaluator.work(*self.arrays(instances))

    def costs(
        self, instances: Sequence[Candidate], runs: int = 0, wanted: np.ndarray | bool = True
    ) -> Costs:
        """Return the instances' estimated costs, with the best arm first in `pulls`."""
        costs = self.evaluator.estimate(*self.arrays(instances), runs, wanted)
        return costs._replace(pulls=in_order(instances, costs.pulls))

    def race(
        self, entrants: Iterable[Candidate], rules: Rules, outsiders: Collection[Candidate] = ()
    ) -> tuple[list[Candidate], float]:
        """Return the entrants, costliest first, and the share by which one could beat the first."""
        field = list(dict.fromkeys(entrants))
        if len(field) == 1:
            return field, 0.0
        is_outsider = np.array([instance in outsiders for instance in field])
        rules = rules.loosened(self.looseness)
        order, doubt, _ = race(lambda *heat: self.costs(field, *heat), is_outsider, rules)
        return [field[i] for i in order], doubt

    def interior(self, instance: Candidate) -> Candidate:
        """Return the nearest instance at which the gradient exists."""
        if self.problem.family.kind.normal_rewards:
            return instance
        inside = instance.with_gaps(
            np.minimum(instance.gaps, (1 - 10 * MARGIN) * self.problem.span)
        )
        return dataclasses.replace(inside, height=min(max(instance.height, MARGIN), 1 - MARGIN))


def in_order(instances: Sequence[Candidate], by_arm: np.ndarray) -> np.ndarray:
    """Reverse the arms' axis for the instances that list their best arm last."""
    is_reversed = np.array([each.best_last for each in instances])
    return np.where(is_reversed.reshape(-1, *[1] * (by_arm.ndim - 1)), by_arm[..., ::-1], by_arm)
