"""Any `Formula` as an `Evaluator`."""

import functools

import numpy as np

from gregret_jax._support.errors import NotApplicable
from gregret_jax.evaluator import EXACT, Costs, Report, Slopes
from gregret_jax.exact.base import LEAST_RTOL, RTOL, Formula, Noise, Pulls
from gregret_jax.exact.choice import formula_for, require_declared_law
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.objectives.survey import evaluate
from gregret_jax.objectives.transforms import G
from gregret_jax.policies import Policy
from gregret_jax.policies.scores import is_symmetric
from gregret_jax.problem import Problem
from gregret_jax.rewards import Bandit

#: A fineness that takes under half the time, and is right to about a thousandth.
ROUGH = 0.5


class Computed:
    """Computes what instances cost a policy, by the first formula that applies.

    Making one raises `NotApplicable` if there is none. Using it can too, if the formula cannot
    reach its accuracy. `fineness` is as for `Formula.quick`.
    """

    def __init__(self, policy: Policy, g: Loss, problem: Problem, fineness: float = 1) -> None:
        self._g, noise = additive_g(g), Noise(np.array([problem.sigma]), problem.sigma)
        self._formula = formula_for(policy, problem.family, problem.arms, problem.horizon, noise)
        require_declared_law(problem.examples)
        if not is_symmetric(policy):
            raise NotApplicable("it needs a policy that treats all arms alike, with one sigma")
        self.ignores_best_mean, self._losses = self._formula.ignores_best_mean, dict[float, float]()
        self._quick = functools.cache(
            lambda means, slopes: self._formula.quick(np.frombuffer(means), slopes, fineness)
        )

    def estimate(
        self, gaps: np.ndarray, best: np.ndarray, runs: int = 0, wanted: np.ndarray | bool = True
    ) -> Costs:
        return _costs_of(self._losses_at(gaps), self._pulls(gaps, best, with_slopes=False))

    def slopes(
        self, gaps: np.ndarray, best: np.ndarray, falls: np.ndarray, is_late: bool
    ) -> Slopes:
        losses, found = self._losses_at(gaps), self._pulls(gaps, best, with_slopes=True)
        costs = _costs_of(losses, found)
        by_mean = np.array([x.slopes(row) for x, row in zip(found, losses, strict=True)])  # type: ignore[misc]
        return Slopes(costs.regret, costs.scale, by_mean, costs.pulls[:, None])

    def work(self, gaps: np.ndarray, best: np.ndarray) -> np.ndarray:
        return np.zeros(len(gaps))

    def report(self, bandit: Bandit) -> Report:
        return report_of(self._formula, bandit, self._g)

    def _pulls(self, gaps: np.ndarray, best: np.ndarray, with_slopes: bool) -> list[Pulls]:
        means = -1.0 * gaps if self.ignores_best_mean else best[:, None] - gaps
        return [self._quick(row.tobytes(), with_slopes) for row in means]

    def _losses_at(self, gaps: np.ndarray) -> np.ndarray:
        """Return g at these gaps. Each value is remembered, since a call to g is slow."""
        levels, places = np.unique(gaps, return_inverse=True)
        if new := [x for x in levels.tolist() if x not in self._losses]:
            self._losses.update(zip(new, evaluate(self._g, np.array(new)), strict=True))
        return np.array([self._losses[x] for x in levels.tolist()])[places].reshape(gaps.shape)


def additive_g(loss: Loss) -> G:
    """Return the g of a mean regret that is a sum over the pulls, or raise `NotApplicable`."""
    if (g := objective_of(loss).additive_g) is None:
        kind = type(objective_of(loss)).__name__
        raise NotApplicable(f"it needs the mean regret under a g of the gap alone, not a {kind} g")
    return g


def _costs_of(losses: np.ndarray, found: list[Pulls]) -> Costs:
    pulls, errors = np.swapaxes([each[:2] for each in found], 0, 1)
    stderr, scale = ((np.abs(losses) * x).sum(axis=1) for x in (errors, pulls))
    return Costs((losses * pulls).sum(axis=1), stderr, scale + 1e-300, pulls)


def report_of(formula: Formula, bandit: Bandit, g: G) -> Report:
    """Return one bandit's regret, with an error that the formula has checked."""
    means = -bandit.gaps if formula.ignores_best_mean else bandit.means
    pulls = formula.pulls(np.asarray(means, float), formula.horizon, RTOL)
    losses = evaluate(g, np.asarray(bandit.gaps))
    regret, stderr = (
        losses @ pulls.mean,
        np.abs(losses) @ np.maximum(pulls.error, LEAST_RTOL * pulls.mean),
    )
    return Report(float(regret), float(stderr), pulls.mean, EXACT)
