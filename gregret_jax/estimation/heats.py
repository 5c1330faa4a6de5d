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
        #: For each instance, the samples of each heat, and the mean pulls in the latest.
        self._samples: dict[Hashable, list[np.ndarray]] = collections.defaultdict(list)
        self._pulls: dict[Hashable, np.ndarray] = {}

    def costs(
        self,
        instances: Sequence[Any],
        losses: np.ndarray,
        bandit_of: Callable[[Any], Bandit],
        runs: int,
        wanted: np.ndarray | bool,
    ) -> Costs:
        """Return the instances' costs, with about `runs` runs on each `wanted` one.

        `losses` has the largest loss of one pull of each arm, `[instances, arms]`.
        """
        [objective], horizon = self._samplers[0].objectives, self._samplers[0].horizon
        exposed = dict(
            zip(instances, is_exposed(objective, losses, horizon, self._scale), strict=True)
        )
        heats = 1 + max(round(np.log2(runs / self._first)), 0)
        goals = dict(zip(instances, np.where(wanted, heats, np.ones(len(instances))), strict=True))
        for heat in range(heats):
            if due := [x for x, goal in goals.items() if len(self._samples[x]) == heat < goal]:
                # A pilot plays its whole batch, so keep apart the instances that need none.
                for places, bandit in stacks(list(map(bandit_of, due)), [exposed[x] for x in due]):
                    self._play([due[i] for i in places], bandit, heat)
        # Leave out later heats, so that an instance that has played more stays paired.
        rows = [np.concatenate(self._samples[x][:heats]) for x in instances]
        samples = np.full((len(rows), max(map(len, rows))), np.nan)
        for padded, row in zip(samples, rows, strict=True):
            padded[: len(row)] = row
        costs = Costs.of_samples(samples)
        # Allow for one run as costly as any that a pilot would not have looked for.
        most = horizon * np.abs(losses).max(axis=1) if objective.is_sum else np.inf
        most = np.minimum(most, EXPOSURE * self._scale)
        unseen = (most - np.nanmax(samples, axis=1)).clip(0) / list(map(len, rows))
        covariance = costs.covariance + np.diag(unseen**2)
        return Costs(
            costs.regret,
            np.sqrt(covariance.diagonal()),
            np.maximum(costs.scale, self._scale),
            np.array([self._pulls[x] for x in instances]),
            covariance,
        )

    def _play(self, instances: list[Any], bandit: Bandit, heat: int) -> None:
        key, samples, pulls = jax.random.fold_in(self._key, heat), [], []
        for sampler in self._samplers:
            own = RunningEstimate(sampler.replace(instances=bandit), key, SEARCHING, self._scale)
            own.extend_to(self._first * 2 ** max(heat - 1, 0))
            samples.append(own.samples()[1])
            pulls.append(own.pulls)
        self._pulls.update(zip(instances, np.subtract.reduce(pulls), strict=True))
        for instance, row in zip(instances, np.subtract.reduce(samples), strict=True):
            self._samples[instance].append(row)
