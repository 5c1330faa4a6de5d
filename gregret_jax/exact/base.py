"""The protocol of a way to compute a policy's expected pulls without simulation."""

import abc
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from gregret_jax.policies import Policy
from gregret_jax.rewards import Family

#: The default error, as a share of each arm's pulls.
RTOL = 1e-3
#: The least relative error that is ever claimed, since two approximations can agree by luck.
LEAST_RTOL = 1e-5
# Slopes are taken by moving a mean this share of sigma up and down.
_STEP = 1e-4


class Pulls(NamedTuple):
    """Each arm's expected pulls, and the numerical error of each."""

    mean: np.ndarray
    error: np.ndarray
    #: If slopes were asked for: from a loss for each arm, to the regret's slope in each arm's mean.
    slopes: Callable[[np.ndarray], np.ndarray] | None = None


class Noise(NamedTuple):
    """The size of the rewards' noise."""

    #: Each arm's own sigma, or one value for all. A constant arm has 0.
    sigmas: np.ndarray
    #: The sigma that policies assume.
    assumed: float


class Formula(abc.ABC):
    """Computes the expected pulls of one policy, at any means.

    A subclass writes `pulls`, and a constructor that raises `NotApplicable`, with the reason, for
    a problem that it does not cover.
    """

    #: Whether only the gaps matter. The means that it is given are then minus the gaps.
    ignores_best_mean: ClassVar[bool] = False

    def __init__(
        self, policy: Policy, family: Family, arms: int, horizon: int, noise: Noise
    ) -> None:
        self.policy, self.family, self.arms, self.horizon = policy, family, arms, horizon
        self.noise = noise

    @abc.abstractmethod
    def pulls(self, means: np.ndarray, rounds: int, rtol: float) -> Pulls:
        """Return the pulls after so many rounds, within `rtol`, or raise `NotApplicable`."""

    def pulls_and_slopes(self, means: np.ndarray, rounds: int, rtol: float) -> Pulls:
        """Return the `pulls` with their slopes. By default these are central differences."""
        steps = _STEP * self.noise.assumed * np.eye(self.arms)
        above, below = (np.clip(means + x, *self.family.kind.support) for x in (steps, -steps))
        higher, lower = (
            [self.pulls(x, rounds, rtol).mean for x in each] for each in (above, below)
        )
        slopes = np.subtract(higher, lower) / (above - below).diagonal()[:, None]
        return self.pulls(means, rounds, rtol)._replace(slopes=slopes.__matmul__)

    def quick(self, means: np.ndarray, with_slopes: bool, fineness: float) -> Pulls:
        """Return pulls at the horizon that only steer a search, and so may be rougher."""
        return (self.pulls_and_slopes if with_slopes else self.pulls)(means, self.horizon, RTOL)

    def prepare(self) -> None:  # noqa: B027
        """Do now whatever needs JAX, since `pulls` may be called from inside compiled code."""
