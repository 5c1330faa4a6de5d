"""Quantiles and CVaR of independent samples along the last axis."""

import math

from scipy import special

from gregret_jax._support.arrays import Array, namespace
from gregret_jax.estimation.estimate import Estimate, summarize
from gregret_jax.objectives.risk import CVaR

_ERRORS = 1.96
# With fewer runs than this on either side of the level, the error cannot be trusted.
_FEW_RUNS = 10


def quantile(samples: Array, level: float) -> Estimate:
    """Estimate the quantile: the least sample that a share `level` of them do not exceed.

    1.96 standard errors reach both ends of the distribution-free 95% interval. An error from a
    density estimate would not do, since a regret takes few distinct values.
    """
    xp, runs = namespace(samples), samples.shape[-1]
    ordered = xp.where(xp.isnan(samples).any(axis=-1, keepdims=True), xp.nan, xp.sort(samples))
    value = ordered[..., max(math.ceil(level * runs - 1e-9), 1) - 1]
    low, high = (math.ceil(special.bdtrik(chance, runs, level)) for chance in (0.025, 0.975))
    reach = xp.maximum(
        ordered[..., min(high, runs - 1)] - value, value - ordered[..., max(low - 1, 0)]
    )
    is_thin = runs * min(level, 1 - level) < _FEW_RUNS
    stderr = reach / _ERRORS if runs > 1 else xp.full_like(value, xp.inf)
    return Estimate(value[()], stderr[()], xp.full_like(value, is_thin, bool)[()])


def cvar(samples: Array, level: float) -> Estimate:
    """Estimate the mean of the largest samples, which make up a share 1 - `level`."""
    tail = summarize(CVaR(level).checked_terms(samples))
    return Estimate(tail.mean, tail.stderr, tail.dominated | quantile(samples, level).dominated)
