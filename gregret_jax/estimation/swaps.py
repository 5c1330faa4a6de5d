"""Estimate the disasters that plain runs on Gaussian arms are too few to show.

A run that gave up on a worse arm would have given up on the best one, had the two swapped their
rewards. The likelihood of that swap is known. Runs under tracing, and those that an earlier
release stored, can get no pilot. Without this check they would miss a disaster and show no flag.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gregret_jax._support.arrays import Array, namespace
from gregret_jax.estimation.estimate import Estimate

# A disaster counts as unseen if it is expected in fewer runs than this.
_SEEN_RUNS = 10
# The standard error is widened if unseen disasters add more than this multiple of it to the mean.
_UNSEEN_SHARE = 1.0
# An arm's disasters count as seen if the runs show this share of the pulls that they should add.
_SEEN_SHARE = 0.1
_AT_ONCE = 2**21


def swap_rarity(gaps: Array, pulls: Array, residuals: Array, sigma: Array) -> Array:
    """Return -log of the likelihood ratio of swapping each arm's rewards with the best arm's.

    The result is `[*batch, runs, arms]`.
    """
    xp = namespace(pulls, gaps)
    pulls = xp.maximum(pulls.astype(float), 1)
    errors, gap = residuals / pulls, gaps[..., None, :]
    lead = gap + _of_the_best(gaps, errors) - errors
    evidence = 2 * gap * lead / (1 / pulls + 1 / _of_the_best(gaps, pulls))
    return xp.maximum(evidence / xp.asarray(sigma)[..., None, None] ** 2, 0)


def unseen_pulls(gaps: Array, pulls: Array, rarity: Callable[[slice], Array]) -> Array:
    """Return the mean pulls that each arm would gain from swaps too rare for these runs.

    `rarity` gives the `swap_rarity` of a block of the runs.
    """
    xp, runs = namespace(pulls, gaps), pulls.shape[-2]
    size = max(_AT_ONCE * runs // pulls.size, 1) if xp is np else runs
    expected: Any = 0
    added: Any = 0
    seen: Any = 0
    for block in (slice(start, start + size) for start in range(0, runs, size)):
        counts = xp.maximum(pulls[..., block, :].astype(float), 1)
        # If a worse arm had drawn the best arm's rewards, it would have had that arm's pulls.
        handed = xp.maximum(_of_the_best(gaps, counts) - counts, 0) * (gaps[..., None, :] > 0)
        chances = xp.exp(-rarity(block)) * (handed > 0)
        expected, added = expected + chances.sum(axis=-2), added + (chances * handed).sum(axis=-2)
        seen = seen + xp.maximum(counts - _of_the_best(gaps, counts), 0).sum(axis=-2)
    # Near a tie, a worse arm takes the best one's pulls in some of these very runs, and the
    # standard error allows for that already.
    is_unseen = (expected < _SEEN_RUNS) & (seen < _SEEN_SHARE * added)
    return is_unseen * added / runs


def widened(estimate: Estimate, unseen_regret: Array) -> Estimate:
    """Return the estimate, with a wider error and a flag where `unseen_regret` exceeds it."""
    xp = namespace(unseen_regret, estimate)
    size = xp.abs(unseen_regret)
    doubtful = size > _UNSEEN_SHARE * estimate.stderr + 1e-6 * estimate.mean
    stderr = xp.where(doubtful, xp.hypot(estimate.stderr, size), estimate.stderr)[()]
    return Estimate(estimate.mean, stderr, estimate.dominated | doubtful)


def _of_the_best(gaps: Array, values: Array) -> Array:
    """Return the best arm's entry of `values` in each run, `[*batch, runs, 1]`."""
    is_best = namespace(gaps, values).arange(gaps.shape[-1]) == gaps.argmin(axis=-1)[..., None]
    return (values * is_best[..., None, :]).sum(axis=-1, keepdims=True)
