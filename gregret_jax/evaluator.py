"""The protocol for finding what instances cost one policy, whether by formula or by simulation."""

import types
from collections.abc import Hashable, Mapping
from typing import NamedTuple, Protocol, Self

import numpy as np


class Costs(NamedTuple):
    """Each array has a first axis over the instances."""

    regret: np.ndarray
    #: A standard error if runs were played, and otherwise the numerical error.
    stderr: np.ndarray
    #: Positive, for tolerances and step sizes, since a regret may be 0 or less.
    scale: np.ndarray
    #: `[instances, arms]`: how often each arm is charged its largest loss.
    pulls: np.ndarray = np.zeros(0)
    #: Of the errors, unless they are independent.
    covariance: np.ndarray | None = None
    #: For each stream of noise, and each instance that rests on it, each run's part in the error.
    influences: Mapping[Hashable, Mapping[int, np.ndarray]] = types.MappingProxyType({})

    @classmethod
    def of_samples(cls, samples: np.ndarray) -> Self:
        """From `[instances, runs]`. The runs of a column are paired, and NaN stands for none."""
        counts, means = (~np.isnan(samples)).sum(axis=1), np.nanmean(samples, axis=1)
        influences = np.nan_to_num(samples - means[:, None])
        influences /= np.sqrt(np.maximum(counts * (counts - 1.0), 1))[:, None]
        covariance = influences @ influences.T
        return cls(means, np.sqrt(covariance.diagonal()), np.abs(means), covariance=covariance)

    def covariance_with(self, other: Self) -> np.ndarray:
        """Of these errors with the other's, through the runs that met the same noise."""
        found = np.zeros((len(self.regret), len(other.regret)))
        for noise in filter(other.influences.__contains__, self.influences):
            own, theirs = self.influences[noise], other.influences[noise]
            first, second = (np.array(list(x.values())) for x in (own, theirs))
            shared = min(first.shape[1], second.shape[1])
            found[np.ix_(list(own), list(theirs))] += first[:, :shared] @ second[:, :shared].T
        return found

    def behind(self, leader: int) -> tuple[np.ndarray, np.ndarray]:
        """Each regret less the leader's, and the error of that."""
        shared = 0 if self.covariance is None else self.covariance[leader]
        variance = self.stderr**2 + self.stderr[leader] ** 2 - 2 * shared
        # If two instances have the same samples, the variance of their difference is only rounding.
        variance[variance < 1e-12 * self.stderr**2] = 0
        return self.regret - self.regret[leader], np.sqrt(variance)


class Slopes(NamedTuple):
    """What a gradient is made from. Each array has a first axis over the instances."""

    regret: np.ndarray
    scale: np.ndarray
    #: `[instances, arms]`: the regret's slope in each mean, with g's values held.
    by_mean: np.ndarray
    #: `[instances, periods, arms]`: its slope in what one charge costs.
    by_loss: np.ndarray


class Report(NamedTuple):
    """One instance's regret, from nothing that chose the instance."""

    regret: float
    stderr: float
    #: Each arm's mean pulls.
    pulls: np.ndarray
    engine: str
    dominated: bool = False
    is_weighted: bool = False
    #: One for each run, with the regret as their mean. There are none if it was computed.
    samples: np.ndarray = np.zeros(0)
    #: The runs' own outcomes times their weights, which a check against a bound needs.
    outcomes: np.ndarray = np.zeros(0)

    def less(self, rival: Self) -> "Report":
        """Both are computed, or from as many paired runs."""
        samples, stderr = self.samples - rival.samples, float(np.hypot(self.stderr, rival.stderr))
        if samples.size:
            # A reported error may have been widened beyond what its samples show. Keep that extra
            # variance.
            own, theirs = (max(x.stderr**2 - _variance(x.samples), 0) for x in (self, rival))
            stderr = (_variance(samples) + (own + theirs) * samples.any()) ** 0.5
        engine = " and ".join(dict.fromkeys([self.engine, rival.engine]))
        flags = self.dominated or rival.dominated, self.is_weighted or rival.is_weighted
        return Report(self.regret - rival.regret, stderr, self.pulls, engine, *flags, samples)


def _variance(samples: np.ndarray) -> float:
    return float(samples.var(ddof=1) / len(samples))


class Evaluator(Protocol):
    """It is made for one policy, objective and problem.

    An instance is a row of `gaps` and a best mean. A formula ignores every number of runs.
    """

    def estimate(
        self, gaps: np.ndarray, best: np.ndarray, runs: int = 0, wanted: np.ndarray | bool = True
    ) -> Costs:
        """To steer by. The `wanted` ones are as accurate as from about so many runs."""

    def slopes(
        self, gaps: np.ndarray, best: np.ndarray, falls: np.ndarray, is_late: bool
    ) -> Slopes:
        """For a step of a climb, which lowers the means about as `falls`. Late ones are closer."""

    def measure(self, gaps: np.ndarray, best: float, runs: int, exactly: bool = False) -> Report:
        """To report: from `exactly` so many runs, or as accurate as so many plain ones."""

    def work(self, gaps: np.ndarray, best: np.ndarray) -> np.ndarray:
        """The rough time of one run of an estimate, in rounds of the scan."""
