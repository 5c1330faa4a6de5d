"""Remove the gradient's noise from the instances at which the climbs ended."""

import dataclasses

import numpy as np

from gregret_jax.search.space import Candidate, Space

# Gaps within this ratio of each other are merged, since noise in the gradient can part equal ones.
_SAME_LEVEL = 1.3


def tidy(space: Space, starts: list[Candidate], ends: list[Candidate]) -> list[Candidate]:
    """Return the instances at which the climbs ended, with the gradient's noise removed.

    Arms that began level or ended near each other share a gap, and climbs that reached the same
    peak are averaged. That places a smooth peak better than comparing noisy regrets can.
    """
    peaks: list[list[Candidate]] = []
    for start, end in zip(starts, ends, strict=True):
        pooled = end.with_gaps(np.exp(pool(np.log(end.gaps), np.array(start.gaps))))
        for version in dict.fromkeys(_levelled(space, v, end) for v in (pooled, end)):
            peak = next((p for p in peaks if _same_peak(space, p[0], version)), None)
            if peak is None:
                peaks.append([version])
            else:
                peak.append(version)
    tidied = []
    for peak in peaks:
        gaps = np.exp(np.log([version.gaps for version in peak]).mean(axis=0))
        gaps = np.clip(gaps, *space.pieces.around(peak[0].gaps))
        height = round(float(np.mean([version.height for version in peak])), 4)
        instance = rounded(space, peak[0].with_gaps(gaps))
        # A climb cannot reach the ends of the means' range, so try a nearby end directly.
        heights = [height, round(height)] if abs(height - round(height)) < 0.15 else [height]
        tidied += [dataclasses.replace(instance, height=float(h)) for h in heights]
    return tidied


def _levelled(space: Space, instance: Candidate, home: Candidate) -> Candidate:
    """Return the instance with sorted gaps, and near ones merged.

    Each gap is kept in the piece of g that holds the same arm's gap in `home`.
    """
    instance = snapped(
        space, instance.with_gaps(np.clip(instance.gaps, *space.pieces.around(home.gaps)))
    )
    logs, (low, high) = np.log(instance.gaps), space.pieces.around(instance.gaps)
    apart = (np.diff(logs) > np.log(_SAME_LEVEL)) | (np.diff(low) != 0)
    return instance.with_gaps(np.clip(np.exp(pool(logs, np.cumsum([0, *apart]))), low, high))


def _same_peak(space: Space, first: Candidate, second: Candidate) -> bool:
    return (
        first.best_last == second.best_last
        and abs(first.height - second.height) < 0.15
        and np.array_equal(space.pieces.around(first.gaps), space.pieces.around(second.gaps))
        and np.array_equal(np.diff(first.gaps) > 0, np.diff(second.gaps) > 0)
        and np.abs(np.log(first.gaps) - np.log(second.gaps)).max() < np.log(_SAME_LEVEL)
    )


def rounded(space: Space, instance: Candidate) -> Candidate:
    """Return the instance with its gaps rounded to four digits within their pieces, and snapped."""
    gaps = np.clip([float(f"{x:.4g}") for x in instance.gaps], *space.pieces.around(instance.gaps))
    return snapped(space, instance.with_gaps(gaps))


def snapped(space: Space, instance: Candidate) -> Candidate:
    """Return the instance with sorted gaps, each moved onto any jump or kink of g close to it."""
    return instance.with_gaps(np.sort(space.pieces.snap(np.array(instance.gaps))))


def pool(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the values with each replaced by the mean of its group."""
    labels = np.unique(groups, return_inverse=True)[1]
    return (np.bincount(labels, values) / np.bincount(labels))[labels]
