"""Control variates: sums of a run's rewards whose mean is 0 under any policy.

An arm's summed noise is a martingale, and so are its square less its variance, and its product
with another arm's. They tell lucky runs from unlucky ones, so taking their best linear fit from
the regret leaves its mean and removes much of its variance.
"""

import numpy as np

from gregret_jax._support.arrays import Array
from gregret_jax.estimation.likelihood import Evidence, Likelihood
from gregret_jax.estimation.runs import Runs
from gregret_jax.estimation.tilts import needs_each_reward
from gregret_jax.rewards.base import Bandit, by_arm, is_random

_GROUPS, _FOLDS, FEWEST_RUNS = 4, 8, 256
# A control variate is left out if its mean is this many standard errors from 0, or if fewer runs
# than this carry its variance. Either means that the sample is too small for it.
_OFF_CENTRE, _FEW_RUNS = 4.5, 10
# A value of a two-valued arm counts as rare below about this chance.
_RARE = 0.04


def controls(bandit: Bandit, played: Runs) -> np.ndarray:
    """Return each run's control variates, `[*batch, runs, controls]`.

    Arms with similar gaps are summed into one group, to keep the number of controls small. A
    constant arm is left out, since its noise is only rounding, whose mean is not 0.
    """
    counts, noise = Evidence.of(played)
    is_usable, variance = is_random(bandit), None
    if not needs_each_reward(bandit):
        means = np.asarray(bandit.means, float)
        # Where the sum of the rewards is sufficient, the variance is 1 over Fisher's information.
        information = Likelihood(bandit).terms(means, np.zeros(())).residual_slope
        variance = np.divide(1, information, where=information > 0, out=np.zeros(information.shape))
        is_usable = is_usable & ~_is_nearly_constant(bandit, variance, counts.mean(axis=-2))
    order = np.argsort(played.gaps, axis=-1)
    ranks = np.cumsum(np.diff(np.sort(played.gaps), prepend=0) > 0, axis=-1)
    ranks = np.take_along_axis(ranks, order.argsort(axis=-1), axis=-1)
    spacing = np.minimum((_GROUPS - 1) / np.maximum(ranks.max(axis=-1, keepdims=True), 1), 1)
    members = 1.0 * (np.ceil(ranks * spacing - 1e-9)[..., None] == range(min(_GROUPS, bandit.arms)))
    members = members * is_usable[..., None]
    sums = noise @ members
    columns = [sums, sums[..., :1] * sums[..., 1:]]
    if variance is not None:
        columns.append((noise**2 - counts * variance[..., None, :]) @ members)
    return np.concatenate(columns, axis=-1)


def _is_nearly_constant(bandit: Bandit, variance: np.ndarray, counts: Array) -> np.ndarray:
    """Return a mask of the arms that pay one value throughout most runs.

    Such an arm's summed noise is then a multiple of its pulls. A fit to it looks exact, and is far
    off, since the sample lacks the runs that would show its error.
    """
    low, high = by_arm(bandit).own_support(bandit.means)
    width = np.subtract(high, low)
    rare_chance = variance / np.maximum(width**2, 1e-100)
    return np.isfinite(width) & (rare_chance < _RARE) & (counts * rare_chance < 1)


def _scaled(controls: np.ndarray) -> np.ndarray:
    return controls / (np.abs(controls).max(axis=0) + 1e-300)


def steady_shares(controls: np.ndarray) -> np.ndarray:
    """Return 1 / kurtosis of each column: the share of the runs that carry its variance."""
    squares = (_scaled(controls) - _scaled(controls).mean(axis=0)) ** 2
    return (squares.mean(axis=0) ** 2 + 1e-300) / ((squares**2).mean(axis=0) + 1e-300)


def usable(controls: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the scaled control variates that this sample is large enough to estimate.

    `shares` are the columns' `steady_shares`.
    """
    scaled, runs = _scaled(controls), len(controls)
    is_centred = runs * scaled.mean(axis=0) ** 2 < _OFF_CENTRE**2 * scaled.var(axis=0)
    return scaled[:, is_centred & (runs * shares > _FEW_RUNS)]


def corrected(regret: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Return each run's regret less its regression on the controls, which keeps the mean.

    Each run is corrected by a fit to other runs, so that the correction adds no bias.
    """
    runs = len(regret)
    if runs < FEWEST_RUNS or regret.min() == regret.max():
        return regret
    scaled = usable(controls, steady_shares(controls))
    design, target = np.column_stack([np.ones(runs), scaled]), regret - regret.mean()
    gram, moments, result = design.T @ design, design.T @ target, regret.astype(float)
    for fold in (slice(first, None, _FOLDS) for first in range(_FOLDS)):
        own = design[fold]
        fit = np.linalg.lstsq(gram - own.T @ own, moments - own.T @ target[fold], rcond=1e-10)[0]
        result[fold] -= scaled[fold] @ fit[1:]
    return result if result.var() < regret.var() else regret
