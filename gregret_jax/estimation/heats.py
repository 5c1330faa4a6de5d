"""Regrets that steer a search over laws, where one instance's runs cannot be reweighted to another.

Every instance plays the same heats, on the same noise, so that their differences are paired.
"""

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from gregret_jax.estimation.batches import stacks
from gregret_jax.estimation.measuring import RunningEstimate
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import EXPOSURE, SEARCHING, is_exposed
from gregret_jax.evaluator import Costs
from gregret_jax.rewards import Bandit


class Heats:
    """Estimates each instance's regret from its own runs, which it doubles until there are enough.

    A second sampler is a rival's. `first` is the number of runs in the first heat, and `scale` is
    the size of the regrets that matter.
    """

    def __init__(self, samplers: list[Sampler], key: jax.Array, first: int, scale: float) -> None:
        self._samplers, self._key, self._first, self._scale = samplers, key, first, scale
        self._bandits: dict[Hashable, Bandit] = {}
        #: For each instance, the samples of each heat, and the mean pulls in the latest.
        self._samples: dict[Hashable, list[np.ndarray]] = collections.defaultdict(list)
        self._pulls: dict[Hashable, np.ndarray] = {}

    def costs(
        self, instances: Sequence[Any], bandit_of: Callable, runs: int, wanted: np.ndarray | bool
    ) -> Costs:
        """Return the instances' costs, with about `runs` runs on each `wanted` one."""
        self._bandits |= {x: bandit_of(x) for x in instances if x not in self._bandits}
        heats = 1 + max(round(np.log2(runs / self._first)), 0)
        goals = dict(zip(instances, np.where(wanted, heats, np.ones(len(instances))), strict=True))
        for heat in range(heats):
            if due := [x for x, goal in goals.items() if len(self._samples[x]) == heat < goal]:
                self._play(due, heat)
        # Leave out later heats, so that an instance that has played more stays paired.
        rows = [np.concatenate(self._samples[x][:heats]) for x in instances]
        samples = np.full((len(rows), max(map(len, rows))), np.nan)
        for padded, row in zip(samples, rows, strict=True):
            padded[: len(row)] = row
        costs = Costs.of_samples(samples)
        # Allow for one run as costly as any that a pilot would not have looked for.
        most: Any = EXPOSURE * self._scale
        if (sampler := self._samplers[0]).is_sum:
            most = np.minimum(most, [sampler.horizon * self._losses(x).max() for x in instances])
        unseen = (most - np.nanmax(samples, axis=1)).clip(0) / list(map(len, rows))
        covariance = costs.covariance + np.diag(unseen**2)
        return Costs(
            costs.regret,
            np.sqrt(covariance.diagonal()),
            np.maximum(costs.scale, self._scale),
            np.array([self._pulls[x] for x in instances]),
            covariance,
        )

    def _losses(self, instance: Hashable) -> np.ndarray:
        sampler = self._samplers[0]
        return np.abs(sampler.largest_losses(sampler.objectives[0], self._bandits[instance].gaps))

    def _play(self, instances: list[Any], heat: int) -> None:
        key, runs = jax.random.fold_in(self._key, heat), self._first * 2 ** max(heat - 1, 0)
        objective, horizon = self._samplers[0].objectives[0], self._samplers[0].horizon
        # Keep apart the instances that need no pilot, since a pilot plays the whole batch.
        exposed = [is_exposed(objective, self._losses(x), horizon, self._scale) for x in instances]
        for places, bandit in stacks([self._bandits[x] for x in instances], exposed):
            samples, pulls = [], []
            for sampler in self._samplers:
                estimate = RunningEstimate(
                    sampler.replace(instances=bandit), key, SEARCHING, self._scale
                )
                estimate.extend_to(runs)
                samples.append(estimate.samples()[1])
                pulls.append(estimate.pulls)
            found = zip(places, np.subtract.reduce(samples), np.subtract.reduce(pulls), strict=True)
            for place, own_samples, own_pulls in found:
                self._samples[instances[place]].append(own_samples)
                self._pulls[instances[place]] = own_pulls
