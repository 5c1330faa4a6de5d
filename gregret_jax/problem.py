"""The set of instances over which a worst case is taken."""

import dataclasses
import functools
import math
from typing import Any, Self

import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import ArrayLike, as_real
from gregret_jax._support.errors import BadValue
from gregret_jax.rewards import Bandit, Family, Rewards, family_and_sigma
from gregret_jax.rewards.base import allowed_means
from gregret_jax.rewards.gaps import rounded_gaps

MAX_ARMS = 1000


@dataclasses.dataclass(frozen=True)
class Problem:
    """Bandits of one family with means in `mean_range`, played for `horizon` rounds."""

    arms: int
    horizon: int
    family: Family
    sigma: float
    #: The least and greatest gap of any arm but the best.
    gap_range: tuple[float, float] = (0.0, 1.0)
    mean_range: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def checked(
        cls,
        arms: Any,
        horizon: int,
        sigma: Any,
        rewards: Rewards,
        gap_range: ArrayLike | None = None,
        mean_range: ArrayLike | None = None,
    ) -> Self:
        """Return the problem for a user's arguments, or raise if any is not valid."""
        if Family.of(rewards).samples:
            raise BadValue("the means of empirical arms cannot be searched; name another family")
        ranges = checked_ranges(gap_range, mean_range, Family.of(rewards))
        family, noise = family_and_sigma(rewards, sigma, ranges[1][1])
        if family.arms is not None:
            raise BadValue(
                "a worst case reorders the arms, so its family takes no per_arm values; pass one "
                "number for each parameter"
            )
        arms = checks.whole_number("arms", arms, 2, MAX_ARMS)
        horizon = checks.whole_number("horizon", horizon, 1, checks.MAX_HORIZON)
        sigma = checks.single("sigma", noise)
        return cls(arms, horizon, family, sigma, *ranges)

    @property
    def plain(self) -> Self:
        """The same problem on the family's `plain` arms, which are Gaussian or Bernoulli."""
        return dataclasses.replace(self, family=self.family.plain)

    @property
    def scale(self) -> float:
        """The smallest gap that a policy can detect, sigma sqrt(K / T)."""
        return self.sigma * math.sqrt(self.arms / self.horizon)

    @functools.cached_property
    def span(self) -> float:
        """The width of `mean_range`."""
        return float(rounded_gaps(np.array(self.mean_range))[0])

    def best_mean(self, widest: float, height: float) -> float:
        """Return the best mean of an instance with this widest gap, at this height in the range.

        At height 0 the lowest mean is at the bottom of `mean_range`, and at 1 the best is at the
        top.
        """
        low, high = self.mean_range
        best = low + widest * (1 - height) + self.span * height
        return min(max(best, low + widest), high) if widest <= self.span else best

    @property
    def near_tie(self) -> np.ndarray:
        """An instance with small equal gaps, which is usually near the worst and slow to play."""
        return np.clip(2 * self.scale, *self.gap_range) * (np.arange(self.arms) > 0)

    @property
    def examples(self) -> Bandit:
        """Arms with means all over the range, on which the family's law can be tested."""
        return self.family.examples(self.sigma, self.mean_range)

    def bandit(self, gaps: ArrayLike, best: ArrayLike) -> Bandit:
        return self.family.from_gaps(gaps, self.sigma, best)


def checked_ranges(
    gap_range: ArrayLike | None, mean_range: ArrayLike | None, family: Family
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Return the checked range of the gaps and that of the means.

    By default the gaps go up to the width of the means' range. Gaussian gaps may be wider than that
    if no `mean_range` is given.
    """
    usual = np.array([0.0, 1.0])
    if family.has_laws and family.arms is None:
        usual = family.nearest_allowed(usual)
    given = usual if mean_range is None else mean_range
    means = _ends("mean_range", given, *allowed_means(family.kind))
    if mean_range is not None and family.arms is None:
        family.from_means(means, 1.0)
    # Round the width to a decimal, so that the range (0.1, 0.3) holds the gap 0.2.
    span = float(rounded_gaps(np.array(means))[0])
    is_free = family.plain.kind.normal_rewards and mean_range is None
    most = checks.MAX_MAGNITUDE if is_free else span
    return _ends("gap_range", (0, span) if gap_range is None else gap_range, 0, most), means


def _ends(name: str, value: ArrayLike, least: float, most: float) -> tuple[float, float]:
    ends = as_real(name, value)
    if ends.shape != (2,) or not least <= ends[0] < ends[1] <= most:
        raise BadValue(
            f"{name} must be (low, high) with {least:g} <= low < high <= {most:g}, "
            f"got {ends.tolist()}"
        )
    return float(ends[0]), float(ends[1])
