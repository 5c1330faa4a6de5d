"""Runs on which policies can be compared closely, since they meet the same rewards and tilts."""

import itertools
from collections.abc import Callable

import jax
import numpy as np

from gregret_jax.engines import tiling
from gregret_jax.engines.choice import engine_name
from gregret_jax.estimation.batches import stacks
from gregret_jax.estimation.estimate import linearised
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import RANKING, choose_tilts, is_tilted
from gregret_jax.objectives.base import Objective
from gregret_jax.policies import Policy
from gregret_jax.problem import Problem
from gregret_jax.rewards import Bandit
from gregret_jax.rewards.priors import InstancePrior

# Past this horizon, the leap engine's speed is worth more than pairing the noise by arm.
_LONGEST = 100_000


def paired_noise(engine: str, horizon: int) -> str:
    """Return the kind of noise for policies that are compared. Either kind gives valid errors."""
    engine = engine_name(engine)
    return "arm" if engine == "scan" or (engine == "auto" and horizon <= _LONGEST) else "round"


def paired_sampler(
    policy: Policy, bandit: Bandit | InstancePrior, objective: Objective, horizon: int, engine: str
) -> Sampler:
    """Return a sampler whose noise is the same for every policy that is compared."""
    noise = paired_noise(engine, horizon)
    return Sampler(policy, bandit, horizon, engine_name(engine), (objective,), noise)


class Paired:
    """Plays fresh paired runs of many policies on many instances. They only steer tuning."""

    def __init__(self, objective: Objective, problem: Problem, engine: str, key: jax.Array) -> None:
        self._objective, self._problem, self._engine = objective, problem, engine
        self._keys = (jax.random.fold_in(key, number) for number in itertools.count())
        #: The size of the regrets that are compared, against which a disaster is judged.
        self.scale = np.inf

    def free_runs(self, entries: int) -> int:
        """Return how many runs per entry an accelerator plays in the same time as one."""
        return tiling.free_runs(self._problem.arms) // entries

    def _sampler(self, policy: Policy, bandit: Bandit) -> Sampler:
        return paired_sampler(policy, bandit, self._objective, self._problem.horizon, self._engine)

    def _chances(self, sampler: Sampler, key: jax.Array) -> np.ndarray | None:
        """Return each instance's tilt probabilities, averaged over the policies that need tilts."""
        if (chances := choose_tilts(sampler, key, RANKING, regret=self.scale)) is None:
            return None
        votes = is_tilted(chances).reshape(-1, len(sampler.example.gaps), 1)
        votes = votes | ~votes.any(axis=0)
        return np.sum(votes * chances, axis=0) / votes.sum(axis=0)

    def samples(self, policy: Policy, bandits: list[Bandit], runs: int) -> np.ndarray:
        """Return samples `[*policies, instances, runs]`, for one policy or a batch `[n, 1]`.

        Each is the objective's value plus one run's influence on it.
        """
        key = next(self._keys)
        return _by_stack(lambda x: self._samples(self._sampler(policy, x), key, runs), bandits, -2)

    def _samples(self, sampler: Sampler, key: jax.Array, runs: int) -> np.ndarray:
        blocks = sampler.blocks(key, range(runs), self._chances(sampler, key))
        parts = [(self._objective.outcomes(x.sample.played), x.sample.weights) for x in blocks]
        outcomes, weights = (
            None if x[0] is None else np.concatenate(x, -1) for x in zip(*parts, strict=True)
        )
        return np.asarray(linearised(self._objective, outcomes, weights))  # type: ignore[arg-type]

    def means(self, policies: list[Policy], bandits: list[Bandit], runs: int) -> np.ndarray:
        """Return mean regrets `[policies, instances]`. Only the policies share noise."""
        return _by_stack(lambda bandit: self._means(policies, bandit, runs), bandits, -1)

    def _means(self, policies: list[Policy], bandit: Bandit, runs: int) -> np.ndarray:
        sampler, size = self._sampler(policies[0], bandit), len(bandit.gaps)
        keys, runs = jax.random.split(next(self._keys), size), max(runs, self.free_runs(size))
        chances = self._chances(sampler, keys)
        drawn = (sampler.replace(policy=x).draw(keys, range(runs), chances) for x in policies)
        return np.array([each.sample.estimate(self._objective).mean for each in drawn])


def _by_stack(function: Callable, bandits: list[Bandit], axis: int) -> np.ndarray:
    """Apply a function to the bandits in batches, and join its results along their `axis`."""
    places, batches = zip(*stacks(bandits), strict=True)
    joined = np.concatenate(list(map(function, batches)), axis)
    return joined.take(np.argsort(np.concatenate(places)), axis)
