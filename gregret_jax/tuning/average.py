"""Rank settings on one instance, or under a prior, with as few runs as tell them apart."""

import itertools
from collections.abc import Callable

import jax
import numpy as np

from gregret_jax.estimation.effort import Effort
from gregret_jax.estimation.measuring import RunningEstimate
from gregret_jax.estimation.race import Placings, race
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.evaluator import Costs
from gregret_jax.options import SearchOptions
from gregret_jax.policies import Policy
from gregret_jax.tuning.pool import ranking_rules


class Average:
    """Ranks settings by their mean regret on the sampler's instance, or under its prior."""

    def __init__(
        self, sampler: Sampler, key: jax.Array, options: SearchOptions, effort: Effort
    ) -> None:
        self._sampler, self._options, self._effort = sampler, options, effort
        self._keys = (jax.random.fold_in(key, number) for number in itertools.count())

    def rank(self, batch_of: Callable[[np.ndarray], Policy], count: int, most: int) -> Placings:
        """Rank settings as `InstancePool.rank` does."""
        rules = ranking_rules(self._options, self._sampler.horizon, count, most)
        samples, report = np.zeros((count, 0)), self._effort.spend()

        def gains(runs: int, is_open: np.ndarray) -> Costs:
            nonlocal samples
            sampler = self._sampler.replace(policy=batch_of(np.flatnonzero(is_open)))
            running = RunningEstimate(sampler, next(self._keys))
            running.extend_to(max(runs - samples.shape[1], 2))
            heat = np.full((count, running.runs), np.nan)
            heat[is_open] = running.samples()[1][:, 0]
            samples = np.hstack([samples, heat])
            report(min(runs / rules.largest_heat, 1))
            return Costs.of_samples(-samples)

        return race(gains, np.zeros(count, bool), rules)
