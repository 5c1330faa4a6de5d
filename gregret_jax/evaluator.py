"""The protocol for finding what instances cost one policy, whether by formula or by simulation."""

import types
from collections.abc import Hashable, Mapping
from typing import NamedTuple, Protocol, Self

import numpy as np

#: The engine's name on a result that was computed, with no runs.
EXACT = "exact"


class Costs(NamedTuple):
    """The regrets of several instances. Each array has a first axis over them."""

    regret: np.ndarray
    #: A standard error if runs were played, and otherwise the numerical error.
    stderr: np.ndarray
    #: A positive size for each regret, even if the regret is 0 or less. Tolerances are shares of
    #: it.
    scale: np.ndarray
    #: Each arm's mean pulls, `[instances, arms]`. If a pull's loss varies with the round, it counts
    #: as that share of the largest loss.
    pulls: np.ndarray = np.zeros(0)
    #: The errors' covariance, or None if they are independent.
    covariance: np.ndarray | None = None
    #: Each run's contribution to the error, by stream of noise and then by the instance's index.
    influences: Mapping[Hashable, Mapping[int, np.ndarray]] = types.MappingProxyType({})

    @classmethod
    def of_samples(cls, samples: np.ndarray) -> Self:
        """Return the costs for samples `[instances, runs]`, with NaN for a run not played.

        The runs in one column are paired.
        """
        counts, means = (~np.isnan(samples)).sum(axis=1), np.nanmean(samples, axis=1)
        influences = np.nan_to_num(samples - means[:, None])
        influences /= np.sqrt(np.maximum(counts * (counts - 1.0), 1))[:, None]
        covariance = influences @ influences.T
        return cls(means, np.sqrt(covariance.diagonal()), np.abs(means), covariance=covariance)

    def covariance_with(self, other: Self) -> np.ndarray:
        """Return these errors' covariance with the other's, from runs that shared noise."""
        found = np.zeros((len(self.regret), len(other.regret)))
        for noise in filter(other.influences.__contains__, self.influences):
            own, theirs = self.influences[noise], other.influences[noise]
            first, second = (np.array(list(x.values())) for x in (own, theirs))
            shared = min(first.shape[1], second.shape[1])
            found[np.ix_(list(own), list(theirs))] += first[:, :shared] @ second[:, :shared].T
        return found

    def behind(self, leader: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each regret less the leader's, and the error of that difference."""
        shared = 0 if self.covariance is None else self.covariance[leader]
        variance = self.stderr**2 + self.stderr[leader] ** 2 - 2 * shared
        # If two instances have the same samples, the variance of their difference is only rounding.
        variance[variance < 1e-12 * self.stderr**2] = 0
        return self.regret - self.regret[leader], np.sqrt(variance)


class Slopes(NamedTuple):
    """The regrets of several instances and their derivatives, with a first axis over instances."""

    regret: np.ndarray
    scale: np.ndarray
    #: The regret's derivative in each mean with g's values fixed, `[instances, arms]`.
    by_mean: np.ndarray
    #: The regret's derivative in the loss of one pull, `[instances, periods, arms]`.
    by_loss: np.ndarray


class Report(NamedTuple):
    """One instance's regret, with its error, its method and its flags."""

    regret: float
    stderr: float
    #: Each arm's mean pulls.
    pulls: np.ndarray
    engine: str
    dominated: bool = False
    is_weighted: bool = False
    #: Whether the runs were too noisy to reach the error that was asked for.
    is_unfinished: bool = False
    #: A sample for each run. Their mean is the regret.
    samples: np.ndarray = np.zeros(0)
    #: The runs' own outcomes times their weights, which a check against a bound needs.
    outcomes: np.ndarray = np.zeros(0)

    @property
    def is_computed(self) -> bool:
        return self.engine == EXACT

    def less(self, rival: "Report") -> "Report":
        """Return the excess over a rival. Both are computed, or from as many paired runs."""
        samples, stderr = self.samples - rival.samples, float(np.hypot(self.stderr, rival.stderr))
        if not self.is_computed and samples.any():
            # Keep whatever variance each error has beyond what its samples show.
            own, theirs = (max(x.stderr**2 - _variance(x.samples), 0) for x in (self, rival))
            stderr = (_variance(samples) + own + theirs) ** 0.5
        elif not self.is_computed:
            stderr = 0.0
        engine = " and ".join(dict.fromkeys([self.engine, rival.engine]))
        return Report(
            regret=self.regret - rival.regret,
            stderr=stderr,
            pulls=self.pulls,
            engine=engine,
            dominated=self.dominated or rival.dominated,
            is_weighted=self.is_weighted or rival.is_weighted,
            samples=samples,
        )


def _variance(samples: np.ndarray) -> float:
    """Return the variance of the samples' mean."""
    return float(samples.var(ddof=1) / len(samples))


class Evaluator(Protocol):
    """Estimates the regrets that steer a search, for one policy, objective and problem.

    An instance is a row of `gaps` and a best mean. An evaluator that uses a formula ignores `runs`.
    """

    #: Whether moving all means together changes nothing, so that a search need not try it.
    ignores_best_mean: bool

    def estimate(
        self, gaps: np.ndarray, best: np.ndarray, runs: int = 0, wanted: np.ndarray | bool = True
    ) -> Costs:
        """Return the instances' costs, estimating the `wanted` ones from about `runs` runs."""

    def slopes(
        self, gaps: np.ndarray, best: np.ndarray, falls: np.ndarray, is_late: bool
    ) -> Slopes:
        """Return the regrets and their derivatives, for one step of gradient ascent.

        `falls` says how far each mean falls in a typical step, and the slope's error is measured in
        that direction. If the step `is_late` in the climb, more runs may be played to reduce it.
        """

    def work(self, gaps: np.ndarray, best: np.ndarray) -> np.ndarray:
        """Return the rough time of one run on each instance, in rounds of the scan."""
