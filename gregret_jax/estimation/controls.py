"""Control variates: sums of a run's rewards whose mean is 0 under any policy.

An arm's summed noise is a martingale, and so are its square less its variance, and its product
with another arm's. They tell lucky runs from unlucky ones, so taking their best linear fit from
the regret leaves its mean and removes much of its variance.
"""

import numpy as np

from gregret_jax.estimation.likelihood import Evidence, Likelihood
from gregret_jax.estimation.runs import Runs
from gregret_jax.estimation.tilts import needs_each_reward
from gregret_jax.rewards.base import Bandit, is_random

_GROUPS, _FOLDS, FEWEST_RUNS = 4, 8, 256
# A control variate is left out if its mean is this many standard errors from 0, or if fewer runs
# than this carry its variance. Either means that the sample is too small for it.
_OFF_CENTRE, _FEW_RUNS = 4.5, 10


def controls(bandit: Bandit, played: Runs) -> np.ndarray:
    """Return each run's control variates, `[*batch, runs, controls]`.

    Arms with similar gaps are summed into one group, to keep the number of controls small.
    """
    counts, noise = Evidence.of(played)
    # A constant arm's noise is only rounding, which grows with its pulls and has no mean of 0.
    varies = is_random(bandit)
    noise = noise * varies[..., None, :]
    order = np.argsort(played.gaps, axis=-1)
    ranks = np.cumsum(np.diff(np.sort(played.gaps), prepend=0) > 0, axis=-1)
    ranks = np.take_along_axis(ranks, order.argsort(axis=-1), axis=-1)
    spacing = np.minimum((_GROUPS - 1) / np.maximum(ranks.max(axis=-1, keepdims=True), 1), 1)
    members = 1.0 * (np.ceil(ranks * spacing - 1e-9)[..., None] == range(min(_GROUPS, bandit.arms)))
    sums = noise @ members
    columns = [sums, sums[..., :1] * sums[..., 1:]]
    if not needs_each_reward(bandit):
        means = np.asarray(bandit.means, float)
        # Where the sum of the rewards is sufficient, the variance is 1 over Fisher's information.
        information = Likelihood(bandit).terms(means, np.zeros(())).residual_slope
        inside = varies & (information > 0)
        variance = np.divide(1, information, where=inside, out=np.zeros(inside.shape))
        columns.append((noise**2 - counts * variance[..., None, :]) @ members)
    return np.concatenate(columns, axis=-1)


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
