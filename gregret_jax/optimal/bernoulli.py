"""The minimax game on two Bernoulli arms, solved by exact sums over each arm's pulls and wins.

A block is an array over the states with given pulls of the two arms. Its axes are the first
arm's wins and the second arm's wins.
"""

from collections.abc import Iterator

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from gregret_jax.bounds.certified.certificate import Prior
from gregret_jax.objectives.survey import Survey
from gregret_jax.optimal.game import Solution
from gregret_jax.policies.solved import ChanceTable
from gregret_jax.problem import Problem

MAX_HORIZON = 100
# The grid of instances: this many gaps, each at this many best means. The final check is `_FINER`
# times as fine.
_GAPS, _HEIGHTS, _FINER = 400, 101, 4

Blocks = dict[tuple[int, int], np.ndarray]


def _blocks(horizon: int) -> Iterator[tuple[int, int]]:
    return ((first, t - first) for t in range(horizon) for first in range(t + 1))


def _chances(means: np.ndarray, horizon: int) -> list[np.ndarray]:
    """Return, for each number of pulls, the chance of one reward sequence as `[wins, means]`."""
    powers = np.arange(horizon + 1)[:, None]
    wins, losses = means**powers, (1 - means) ** powers
    return [wins[: n + 1] * losses[: n + 1][::-1] for n in range(horizon + 1)]


def bayes(means: np.ndarray, stakes: np.ndarray, horizon: int) -> tuple[float, Blocks]:
    """Return the least total cost, and the Bayes policy's chance of the first arm in each state.

    `means` and `stakes` are `[instances, 2]`. A stake is an instance's weight times a pull's cost.
    """
    first, second = (_chances(column, horizon) for column in means.T)
    risks: Blocks = {
        (n, horizon - n): np.zeros((n + 1, horizon - n + 1)) for n in range(horizon + 1)
    }
    choices = {}
    for n, m in reversed([*_blocks(horizon)]):
        one, other = (first[n] * stakes.T[:, None]) @ second[m].T
        one += risks[n + 1, m][1:] + risks[n + 1, m][:-1]
        other += risks[n, m + 1][:, 1:] + risks[n, m + 1][:, :-1]
        risks[n, m] = np.minimum(one, other)
        is_tie = np.abs(one - other) <= 1e-12 * risks[n, m]
        choices[n, m] = np.where(is_tie, 0.5, one < other)
    return risks[0, 0].item(), choices


def _paths(choices: Blocks, horizon: int) -> Blocks:
    """Return the number of reward sequences to each state, weighted by the policy's chances."""
    paths = {(n, m): np.zeros((n + 1, m + 1)) for n, m in _blocks(horizon + 1)}
    paths[0, 0] += 1
    for n, m in _blocks(horizon):
        one = paths[n, m] * choices[n, m]
        other = paths[n, m] - one
        paths[n + 1, m][1:] += one
        paths[n + 1, m][:-1] += one
        paths[n, m + 1][:, 1:] += other
        paths[n, m + 1][:, :-1] += other
    return paths


class _Instances:
    """A grid of instances, on which a policy's regrets can be computed quickly.

    Expected pulls are a polynomial in each mean, so they are interpolated exactly from their
    values at Chebyshev nodes.
    """

    def __init__(self, sampled: Survey, horizon: int, fineness: int) -> None:
        gaps = sampled.gaps
        evenly = np.searchsorted(gaps, np.linspace(gaps[0], gaps[-1], fineness * _GAPS + 1))
        marks = np.searchsorted(gaps, [*sampled.jumps.ravel(), *sampled.kinks])
        chosen = np.unique(np.concatenate([evenly, marks]).clip(0, len(gaps) - 1).astype(int))
        # Space the means more closely near 0 and 1, where the regret changes fastest.
        heights = np.sin(np.linspace(0, np.pi / 2, fineness * (_HEIGHTS - 1) + 1)) ** 2
        worse = np.outer(1 - gaps[chosen], heights)
        #: `[instances, 2]`, with the worse arm first.
        self.means = (
            np.stack([worse, worse + gaps[chosen, None]], axis=-1).reshape(-1, 2).clip(0, 1)
        )
        self.losses = np.repeat(sampled.values[chosen], len(heights))
        nodes = np.sin(np.linspace(0, np.pi / 2, horizon + 1)) ** 2
        self._horizon, self._at_nodes = horizon, _chances(nodes, horizon)
        self._basis = BarycentricInterpolator(nodes, np.eye(horizon + 1), rng=0)
        self._kept = [self._basis(column) for column in self.means.T] if fineness == 1 else None

    def regrets(self, choices: Blocks) -> np.ndarray:
        paths, chances = _paths(choices, self._horizon), self._at_nodes
        pulls = sum(
            chances[n].T @ (paths[n, m] * choices[n, m]) @ chances[m]
            for n, m in _blocks(self._horizon)
        )
        parts = np.array_split(self.means, len(self.means) // 50_000 + 1)
        bases = [self._kept] if self._kept else ([*map(self._basis, x.T)] for x in parts)
        found = [np.einsum("ij,ij->i", worse @ pulls, better) for worse, better in bases]
        return self.losses * np.concatenate(found)


class BernoulliGame:
    def __init__(self, sampled: Survey, problem: Problem) -> None:
        self._sampled, self._horizon = sampled, problem.horizon
        self._instances = _Instances(sampled, problem.horizon, 1)
        # Short games are cheap to solve to more digits.
        self.tolerance = float(np.clip(2e-8 * problem.horizon**3, 2e-6, 3e-3))

    def first_prior(self) -> np.ndarray:
        means, losses = self._instances.means, self._instances.losses
        # The first prior covers several instances, since the best reply to a single one is useless
        # elsewhere.
        weights = (
            np.where(np.arange(len(means)) % 211 == 0, 1.0, 0) + (losses == losses.max()) / 1e3
        )
        return weights / weights.sum()

    def _symmetric(self, prior: np.ndarray) -> Prior:
        """Return the prior with half of each instance's weight moved to its mirror image."""
        means = self._instances.means[prior > 0]
        return Prior(np.tile(prior[prior > 0] / 2, 2), np.vstack([means, means[:, ::-1]]))

    def _bayes(self, prior: np.ndarray) -> tuple[float, Blocks]:
        weights, means = self._symmetric(prior)
        stakes = weights * np.tile(self._instances.losses[prior > 0], 2)
        is_worse = np.repeat(np.eye(2), len(means) // 2, axis=0)
        return bayes(means, stakes[:, None] * is_worse, self._horizon)

    def reply(self, prior: np.ndarray) -> tuple[float, np.ndarray]:
        risk, choices = self._bayes(prior)
        return risk, self._instances.regrets(choices)

    def solution(
        self, prior: np.ndarray, replied: list[np.ndarray], shares: np.ndarray
    ) -> Solution:
        """Merge the mixture into one randomised policy that reaches each state equally often."""
        blocks = [*_blocks(self._horizon)]
        reached, to_first = (
            {(n, m): np.zeros((n + 1, m + 1)) for n, m in blocks} for _ in range(2)
        )
        for each, share in zip(replied, shares, strict=True):
            choices = self._bayes(each)[1]
            paths = _paths(choices, self._horizon)
            for block in blocks:
                reached[block] += share * paths[block]
                to_first[block] += share * paths[block] * choices[block]
        choices = {
            block: np.divide(to_first[block], x, out=np.full(x.shape, 0.5), where=x > 0)
            for block, x in reached.items()
        }
        upper = _Instances(self._sampled, self._horizon, _FINER).regrets(choices).max()
        table = np.concatenate([choices[block].ravel() for block in blocks])
        return Solution(
            self._bayes(prior)[0], float(upper), self._symmetric(prior), ChanceTable(table)
        )
