"""Families whose noise grows with the mean, so that no one sigma fits all their instances."""

import abc
import copy
from typing import Any

import equinox as eqx

from gregret_jax._support import checks
from gregret_jax._support.arrays import Real, detach, is_traced, namespace
from gregret_jax.rewards.base import Bandit, RewardFamily


class ScaledFamily(RewardFamily):
    """A family whose `sigma` is the standard deviation at the largest mean of the whole batch.

    One sigma serves the batch, so that it tells a policy nothing about its instance.
    """

    # The sigma that policies assume, if the caller has fixed it so that it does not follow the
    # means.
    _sigma: Any = eqx.field(repr=False, default=None, kw_only=True)

    @abc.abstractmethod
    def sd(self, mean: Any) -> Any:
        """Return the standard deviation of one reward with this mean."""

    @property
    def sigma(self) -> Real:
        if self._sigma is None:
            return self.sigma_up_to(detach(self.means).max())
        return namespace(self._sigma).asarray(self._sigma)[..., None]

    def sigma_up_to(self, mean: Any) -> Real:
        """Return the sigma that policies assume if the largest mean is `mean`."""
        sigma = namespace(mean).maximum(self.sd(mean), checks.MIN_SIGMA)
        return sigma if is_traced(sigma) else float(sigma)


def assuming(bandit: Bandit, sigma: Any) -> Bandit:
    """Return a `ScaledFamily` bandit with its sigma fixed, `[*batch]`, and any other as it is."""
    if not isinstance(bandit, ScaledFamily) or sigma is None:
        return bandit
    fixed = copy.copy(bandit)
    vars(fixed)["_sigma"] = sigma
    return fixed
