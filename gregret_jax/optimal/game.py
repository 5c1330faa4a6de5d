"""The zero-sum game between a prior on instances and a policy, solved by cutting planes."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import optimize

from gregret_jax.bounds.certified.certificate import Prior
from gregret_jax.policies import Policy

_MOST_REPLIES = 400
# The next prior lies this share of the way from the best one so far to the linear program's.
_STRIDE = 0.5
_NEGLIGIBLE = 1e-6


class Solution(NamedTuple):
    #: The Bayes risk of `prior`, and the largest regret of `policy`.
    lower: float
    upper: float
    prior: Prior
    policy: Policy


class ZeroSum(Protocol):
    """A game whose priors and regrets are arrays over a fixed list of instances.

    Each entry stands for an instance together with its mirror image, which has the arms swapped.
    """

    #: The relative distance between the lower and upper bounds at which the game counts as solved.
    tolerance: float

    def first_prior(self) -> np.ndarray: ...

    def reply(self, prior: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the prior's Bayes risk, and the Bayes policy's regret on every instance."""

    def solution(
        self, prior: np.ndarray, replied: list[np.ndarray], shares: np.ndarray
    ) -> Solution:
        """Return the solution from the best `prior` and the best mixture of Bayes policies.

        The mixture gives weights `shares` to the Bayes policies for the priors in `replied`.
        """


def solve(game: ZeroSum, progress: Callable[[float], None]) -> Solution:
    """Solve the game by cutting planes.

    Each Bayes policy bounds the risk of every prior from above, and a linear program over those
    bounds picks the next prior.
    """
    prior = best = game.first_prior()
    priors, curves, lower, active, done = [], [], -np.inf, set(), 0.0
    for _ in range(_MOST_REPLIES):
        risk, curve = game.reply(prior)
        priors.append(prior)
        curves.append(curve)
        active.add(int(curve.argmax()))
        if risk > lower:
            lower, best = risk, prior
        upper, shares, answer = _best_mixture(np.array(curves), active, game.tolerance / 4)
        distance = (upper - lower) / upper if upper > 0 else 0.0
        if distance <= game.tolerance:
            break
        progress(done := max(done, np.log(distance) / np.log(game.tolerance)))
        prior = _pruned(best + _STRIDE * (answer - best))
    used = np.flatnonzero(shares > _NEGLIGIBLE)
    return game.solution(best, [priors[i] for i in used], shares[used] / shares[used].sum())


def _pruned(prior: np.ndarray) -> np.ndarray:
    kept = np.where(prior > _NEGLIGIBLE, prior, 0)
    return kept / kept.sum()


def _best_mixture(
    curves: np.ndarray, active: set[int], tolerance: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Find the mixture of policies with the least worst regret, given each one's regret curve.

    Return that regret, the mixture's weights, and the least favourable prior against them. Only
    the instances in `active` enter the linear program, and violated ones are added to it.
    """
    count, scale = len(curves), curves.max() or 1.0
    while True:
        instances = sorted(active)
        program: Any = optimize.linprog(
            np.append(np.zeros(count), 1),
            np.column_stack([curves[:, instances].T / scale, -np.ones(len(instances))]),
            np.zeros(len(instances)),
            [np.append(np.ones(count), 0)],
            [1],
        )
        shares = program.x[:-1].clip(0)
        regrets = shares @ curves
        worst = int(regrets.argmax())
        if worst in active or regrets[worst] <= program.x[-1] * scale * (1 + tolerance):
            prior = np.zeros(curves.shape[1])
            prior[instances] = -program.ineqlin.marginals
            return float(regrets[worst]), shares, prior
        active.add(worst)
