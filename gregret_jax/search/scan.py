"""Scan multiples of an instance's gaps, for a peak that gradient ascent would miss.

Runs on one instance are reweighted to all its neighbours, so their estimates share their noise and
show each tooth or kink of the curve.
"""

import numpy as np

from gregret_jax.search.space import Candidate, Space

# How far each pass scales the gaps, and in how many steps on each side.
_PASSES = ((1.25, 10), (1.025, 4), (1.006, 3), (1.002, 2))
# If the peak is at an end of the first pass, repeat that pass there, up to this many times.
_MOST_MOVES = 4
# Numbers of runs, in multiples of `runs`: for a scan's first estimate, and the most for the
# search's first scan and for its last.
_FEWEST_RUNS, _MOST_RUNS_FIRST, _MOST_RUNS_LAST = 8, 32, 1024
# Runs are added until the error is the share `_ERROR` of the value, or until they take
# `_MOST_ROUNDS` times `runs` rounds.
_ERROR, _MOST_ROUNDS = 0.005, 150_000


def scanned(space: Space, centre: Candidate, runs: int, is_last: bool) -> Candidate:
    """Return the costliest instance whose gaps are a multiple of `centre`'s."""
    work = space.work([centre])[0]
    played = _FEWEST_RUNS * runs
    most = min(_MOST_RUNS_LAST if is_last else _MOST_RUNS_FIRST, _MOST_ROUNDS / work)
    most = most * runs / space.looseness**2

    def best_near(centre: Candidate, reach: float, steps: int) -> tuple[Candidate, bool, float]:
        """Return the best multiple, whether it is at the scan's end, and the relative error."""
        factors = reach ** (np.append(0, np.arange(-steps, steps + 1)) / steps)
        scaled = (space.pieces.scaled(np.array(centre.gaps), x) for x in factors)
        field = list(dict.fromkeys(map(centre.with_gaps, scaled)))
        costs = space.costs(field, int(played), np.arange(len(field)) == 0)
        gains, errors = costs.behind(0)
        best = int((gains - errors).argmax())
        scale = costs.scale[best] + 1e-300
        error = costs.stderr[gains >= gains[best] - 0.1 * scale].max() / scale
        return field[best], best in (1, len(field) - 1), float(error)

    for _ in range(_MOST_MOVES):
        centre, is_at_an_end, error = best_near(centre, *_PASSES[0])
        if not is_at_an_end:
            break
    if (needed := min(played * min(error / _ERROR / space.looseness, 1e3) ** 2, most)) > 2 * played:
        played = int(needed)
        centre = best_near(centre, 1.1, 4)[0]
    for each in _PASSES[1:]:
        centre = best_near(centre, *each)[0]
    return centre
