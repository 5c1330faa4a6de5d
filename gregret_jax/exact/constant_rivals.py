"""The expected pulls of constant arms that face one normal best arm.

List the constant arms' lowest indices so far in falling order, x_1 >= x_2 >= ... Their m-th further
pull is made exactly when the best arm's index is below x_m by the count R + 1 - m, where R is the
number of rounds after every arm's first pull.
"""

import math

import numpy as np

from gregret_jax.exact.barrier import Barrier
from gregret_jax.exact.passage import Passage

# At a fineness of 1, a block of pulls is at most this share of the pulls before it.
_BLOCK = 0.004


def further_pulls(
    passage: Passage, barrier: Barrier, gaps: np.ndarray, rounds: int, fineness: float
) -> np.ndarray:
    """Return each constant arm's expected pulls after its first, in `rounds` further rounds."""
    size = math.ceil(math.log(rounds) * fineness / _BLOCK) + 1
    edges = np.append(0, np.unique(np.round(np.geomspace(1, rounds, size))))
    # Arms with one gap are tied throughout, so they are merged as one and share its pulls equally.
    distinct, places, sizes = np.unique(gaps, return_inverse=True, return_counts=True)
    levels = barrier.lowest_so_far(_middles(edges)) - distinct[:, None] / barrier.sigma
    order = np.argsort(-levels, axis=None, kind="stable")
    ends = np.outer(sizes, np.diff(edges)).ravel()[order].cumsum()
    # Cut the merged list into blocks in which both the level and the rounds left change little.
    cuts = np.unique(np.concatenate([ends[ends < rounds], edges, rounds - edges]))
    middles = _middles(cuts)
    blocks = order[np.searchsorted(ends, middles)]
    chances = passage.chance_by(levels.ravel()[blocks], rounds + 1 - middles)
    totals = np.bincount(blocks // levels.shape[1], np.diff(cuts) * chances, len(distinct))
    return (totals / sizes)[places]


def _middles(edges: np.ndarray) -> np.ndarray:
    """Return the mean of the whole numbers above each edge, up to the next edge."""
    return (edges[:-1] + 1 + edges[1:]) / 2
