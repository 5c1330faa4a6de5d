"""Rank settings on one instance, or under a prior, with as few runs as tell them apart."""

import itertools
from collections.abc import Callable

import jax
import numpy as np

from gregret_jax.estimation.effort import Effort
from gregret_jax.estimation.measuring import RunningEstimate
from gregret_jax.estimation.race import Rules, race
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.evaluator import Costs
from gregret_jax.policies import Policy
from gregret_jax.tuning.pool import FIRST_HEAT, WORTH


class Average:
    """Ranks settings by their mean regret on the sampler's instance, or under its prior."""

    def __init__(self, sampler: Sampler, key: jax.Array, runs: int, effort: Effort) -> None:
        self._sampler, self._runs, self._effort = sampler, runs, effort
        self._keys = (jax.random.fold_in(key, number) for number in itertools.count())

    def rank(self, batch_of: Callable[[np.ndarray], Policy], count: int, most: int) -> np.ndarray:
        """Return the settings' numbers, best first. The arguments are `InstancePool.rank`'s."""
        samples, report = np.zeros((count, 0)), self._effort.spend()

        def gains(runs: int, is_open: np.ndarray) -> Costs:
            nonlocal samples
            sampler = self._sampler.replace(policy=batch_of(np.flatnonzero(is_open)))
            running = RunningEstimate(sampler, next(self._keys))
            running.extend_to(max(runs - samples.shape[1], 2))
            heat = np.full((count, running.runs), np.nan)
            heat[is_open] = running.samples()[1][:, 0]
            samples = np.hstack([samples, heat])
            report(min(runs / (most * self._runs), 1))
            return Costs.of_samples(-samples)

        largest = most * self._runs
        rules = Rules(WORTH, FIRST_HEAT * self._runs, count * largest, largest_heat=largest)
        return race(gains, np.zeros(count, bool), rules).order
