"""Intervals of gaps, called cells, with an upper bound on g in each."""

import numpy as np

from gregret_jax.objectives.survey import Survey


def cells_of(sampled: Survey, low: float, unit: float, count: int) -> tuple[np.ndarray, ...]:
    """Return the left ends of about `count` cells, and an upper bound on g in each.

    The cells are evenly spaced below `unit`, and geometrically above it. They end at sampled
    gaps, which include both sides of the largest jumps.
    """
    gaps = sampled.gaps
    even = np.linspace(np.arcsinh(gaps[0] / unit), np.arcsinh(gaps[-1] / unit), count + 1)
    chosen = np.minimum(np.searchsorted(gaps, unit * np.sinh(even)), len(gaps) - 1)
    jumps = np.searchsorted(gaps, sampled.jumps)
    sizes = np.ptp(sampled.values[jumps], axis=1)
    ends = np.unique([low, *gaps[[0, -1, *chosen, *jumps[np.argsort(-sizes)[: count // 4]].flat]]])
    return ends[:-1], sampled.peaks_between(ends[:-1], ends[1:])
