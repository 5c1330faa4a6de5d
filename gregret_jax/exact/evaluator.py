"""The formula as an `Evaluator`."""

import numpy as np

from gregret_jax._support.errors import NotApplicable
from gregret_jax.evaluator import Costs, Report, Slopes
from gregret_jax.exact.computed import RTOL, Formula, Pulls, require_its_law
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.objectives.survey import evaluate
from gregret_jax.policies import Policy
from gregret_jax.problem import Problem

#: A fineness that takes under half the time, and is right to about a thousandth.
ROUGH = 0.5


class Exact:
    """The best mean plays no part.

    Making one raises `NotApplicable` where the formula does not hold. Using it can too, if the
    bonus turns out to be too rough. The `fineness` is of the table behind its estimates.
    """

    def __init__(
        self,
        policy: Policy,
        g: Loss,
        problem: Problem,
        fixed_round: float | None = None,
        fineness: float = 1,
    ) -> None:
        if (g := objective_of(g).additive_g) is None:  # type: ignore[assignment]
            raise NotApplicable("it needs the mean regret under a g of the gap alone")
        require_its_law(problem.examples)
        size = problem.arms, problem.horizon, np.array([problem.sigma])
        self._formula = Formula(policy, problem.family, *size, fixed_round)
        if not self._formula.has_arms_alike:
            raise NotApplicable("it needs a policy with one sigma for all arms")
        self._g, self._horizon, self._fineness = g, problem.horizon, fineness
        self._known: dict[tuple, Pulls] = {}
        self._losses: dict[float, float] = {}

    def estimate(
        self, gaps: np.ndarray, best: np.ndarray, runs: int = 0, wanted: np.ndarray | bool = True
    ) -> Costs:
        return costs_of(self._losses_at(gaps), self._quick(gaps, False))

    def slopes(
        self, gaps: np.ndarray, best: np.ndarray, falls: np.ndarray, is_late: bool
    ) -> Slopes:
        losses, found = self._losses_at(gaps), self._quick(gaps, True)
        costs, by_mean = costs_of(losses, found), -np.array(list(map(Pulls.slopes, found, losses)))
        # Moving all means together changes nothing.
        by_mean -= (gaps == 0) * by_mean.sum(axis=1, keepdims=True)
        return Slopes(costs.regret, costs.scale, by_mean, costs.pulls[:, None])

    def measure(self, gaps: np.ndarray, best: float, runs: int, exactly: bool = False) -> Report:
        return report_of(self._losses_at(gaps), self._formula.checked(gaps, self._horizon, RTOL))

    def work(self, gaps: np.ndarray, best: np.ndarray) -> np.ndarray:
        return np.zeros(len(gaps))

    def _quick(self, gaps: np.ndarray, with_slopes: bool) -> list[Pulls]:
        found = []
        for row in gaps:
            if (key := (row.tobytes(), with_slopes)) not in self._known:
                self._known[key] = self._formula.quick(row, with_slopes, self._fineness)
            found.append(self._known[key])
        return found

    def _losses_at(self, gaps: np.ndarray) -> np.ndarray:
        levels, places = np.unique(gaps, return_inverse=True)
        if new := [x for x in levels.tolist() if x not in self._losses]:
            self._losses.update(zip(new, evaluate(self._g, np.array(new)), strict=True))
        return np.array([self._losses[x] for x in levels.tolist()])[places].reshape(gaps.shape)


def costs_of(losses: np.ndarray, found: list[Pulls]) -> Costs:
    pulls, errors = np.swapaxes([each[:2] for each in found], 0, 1)
    stderr, scale = ((np.abs(losses) * x).sum(axis=1) for x in (errors, pulls))
    return Costs((losses * pulls).sum(axis=1), stderr, scale + 1e-300, pulls)


def report_of(losses: np.ndarray, pulls: Pulls) -> Report:
    regret, stderr = losses @ pulls.mean, np.abs(losses) @ pulls.error
    return Report(float(regret), float(stderr), pulls.mean, "exact")
