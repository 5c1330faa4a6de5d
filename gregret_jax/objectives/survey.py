"""A survey of g over a range of gaps: sampled values, jumps, kinks and proved upper bounds."""

import dataclasses
from collections.abc import Hashable

import numpy as np

from gregret_jax._support.arrays import is_traced
from gregret_jax._support.errors import BadType, BadValue, NotApplicable
from gregret_jax._support.memo import Memo
from gregret_jax.objectives.transforms import G, Top, Transform, batch_shape, losses, top_of

#: A survey's usual smallest gap, as a fraction of the smallest gap that a policy can detect.
RESOLUTION = 1e-7
_GEOMETRIC_POINTS = 12_000
_LINEAR_POINTS = 4_000
# A change of g counts as a jump only if it exceeds both of these fractions: of g's largest
# value, and of its value at that gap.
_JUMP_OF_LARGEST, _JUMP_OF_VALUE = 1e-7, 1e-4
_KINK_OF_SLOPE = 0.02
# A cell, the interval between two sampled gaps, is halved while its upper bound exceeds g at
# both ends by the fraction `_LOOSE`. The other three constants limit that work.
_LOOSE, _HALVED_AT_ONCE, _HALVINGS, _MOST_HALVED = 1e-3, 2048, 64, 60_000
# Gaps below the sampled ones are covered by cells that double in width, from the least float.
_TINY_GAPS = 2.0 ** np.arange(-1022, 0)
_LEAST_GAP, _NARROW_PEAKS = 1e-30, 16

TRACED = "g has traced parameters; call this function outside jit, vmap and grad"
_surveys: Memo["Survey"] = Memo(32)


@dataclasses.dataclass(frozen=True)
class Survey:
    """The values of g at ascending positive `gaps`, which include both sides of every jump."""

    gaps: np.ndarray
    values: np.ndarray
    #: `[jumps, 2]`: the adjacent floats between which g jumps.
    jumps: np.ndarray
    #: Gaps at which the slope drops abruptly, so that a peak can sit on them.
    kinks: np.ndarray
    #: The value of `upper_bounds`, or the reason why g could not be bounded.
    _upper_bounds: np.ndarray | str
    #: A cache for results that callers compute from this survey.
    derived: Memo = dataclasses.field(default_factory=lambda: Memo(2), init=False, compare=False)

    @property
    def upper_bounds(self) -> np.ndarray:
        """Upper bounds on max(g, 0) over the interval that ends at each gap.

        Each interval starts at the previous gap, and the first at the survey's `low`.
        """
        if isinstance(self._upper_bounds, str):
            raise NotApplicable(self._upper_bounds)
        return self._upper_bounds

    def within(self, g: G, gaps: np.ndarray) -> "Survey":
        """Return the survey refined with those of `gaps` that lie inside its range."""
        ends = np.union1d(self.gaps, gaps[(gaps > self.gaps[0]) & (gaps < self.gaps[-1])])
        coarse, values = self.upper_bounds[np.searchsorted(self.gaps, ends)], evaluate(g, ends)
        inside = _inside(_top_of(g)[1], ends[:-1], ends[1:])
        fine = np.max([inside, values[:-1], values[1:]], axis=0).clip(0)
        upper_bounds = np.minimum(coarse, np.append(np.inf, fine))
        return dataclasses.replace(self, gaps=ends, values=values, _upper_bounds=upper_bounds)

    def peaks_between(self, lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
        """Return an upper bound on max(g, 0) over the surveyed part of each interval."""
        last = len(self.gaps) - 1
        stops = np.minimum(np.searchsorted(self.gaps, rights), last)
        starts = np.minimum(np.searchsorted(self.gaps, lefts, "right"), stops)
        limits = np.column_stack([starts, stops + 1]).ravel()
        return np.maximum.reduceat(np.append(self.upper_bounds, 0), limits)[::2]


def evaluate(g: G, gaps: np.ndarray) -> np.ndarray:
    """Return the values of one unbatched g at concrete gaps of any shape, in float64."""
    return np.asarray(losses(g, np.reshape(gaps, -1))).reshape(np.shape(gaps))


def require_zero_at_zero(g: G) -> None:
    if is_traced(at_zero := losses(g, np.zeros(1))):
        raise BadType(TRACED)
    if np.any(at_zero != 0):
        raise BadValue(
            f"g(0) = {at_zero[at_zero != 0][0]:g}, but bounds and search need g(0) = 0: otherwise "
            "the best arm is charged too and regret can be linear for every policy; subtract g(0)"
        )


def survey(g: G, low: float, high: float, resolution: float) -> Survey:
    """Return a survey of g over the gaps from `low` to `high`. Surveys are cached.

    If `low` is 0, the sampled gaps start at `resolution`, or lower if g has a peak below it.
    """
    if shape := batch_shape(g):
        raise BadValue(f"g must be one transform here, got a batch of shape {shape}; loop on it")
    name, top = _top_of(g)
    key = name, low, high, low or resolution
    return _surveys.get(key, lambda: _survey(g, top, low or resolution, high, from_zero=not low))


def _top_of(g: G) -> tuple[Hashable, Top]:
    return g._top() if isinstance(g, Transform) else top_of(g)


def _survey(g: G, top: Top, smallest: float, largest: float, from_zero: bool) -> Survey:
    knots = np.array(g._knots() if isinstance(g, Transform) else [])
    geometric = np.geomspace(smallest, largest, _GEOMETRIC_POINTS)
    # Dividing gives each round decimal exactly, where linspace would not.
    linear = np.arange(1, _LINEAR_POINTS + 1) / _LINEAR_POINTS * largest
    gaps = np.unique(np.concatenate([_TINY_GAPS[smallest > _TINY_GAPS], geometric, linear, knots]))
    gaps = gaps[(gaps >= (0 if from_zero else smallest)) & (gaps <= largest)]
    upper_bounds: np.ndarray | str = ""
    try:
        gaps, heights = _refined(top, gaps)
        smallest = _start(gaps, heights, smallest)
    except NotApplicable as reason:
        upper_bounds = str(reason)
    below, gaps = gaps[gaps < smallest], gaps[gaps >= smallest]
    jumps = _find_jumps(g, gaps)
    gaps = np.union1d(gaps, jumps)
    values = evaluate(g, gaps)
    if isinstance(g, Transform) and knots.size:
        kinks = knots[(knots > smallest) & (knots < largest)]
    else:
        kinks = _find_kinks(geometric, values[np.searchsorted(gaps, geometric)])
        kinks = np.union1d(kinks, _narrow_peaks(gaps, values))
    # Drop the kinks that are really jumps, since a jump changes the sampled slope too.
    kinks = kinks[~np.isclose(kinks[:, None], jumps[:, 0], rtol=0.01, atol=0).any(axis=1)]
    try:
        upper_bounds = upper_bounds or _upper_bounds(top, below, gaps, values)
    except NotApplicable as reason:
        upper_bounds = str(reason)
    return Survey(gaps, values, jumps, kinks, upper_bounds)


def _inside(top: Top, lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
    """Return an upper bound on g over each open interval, since g may jump at the ends.

    The bound is -inf for adjacent floats, which have nothing between them.
    """
    first, last = np.nextafter(lefts, np.inf), np.nextafter(rights, -np.inf)
    return np.where(first <= last, top(np.minimum(first, last), last), -np.inf)


def _refined(top: Top, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add gaps by halving each cell that may hide a peak. Return all the gaps, and `top` there."""
    found = [(gaps, heights := top(gaps, gaps))]
    floor = _JUMP_OF_LARGEST * np.abs(heights[np.isfinite(heights)]).max(initial=1e-300)
    cells, budget = np.array([gaps[:-1], gaps[1:], heights[:-1], heights[1:]]), _MOST_HALVED
    for _ in range(_HALVINGS):
        ends = np.clip(cells[2:].max(axis=0), 0, 1e300)
        excess = _inside(top, cells[0], cells[1]) - ends - _LOOSE * ends - floor
        loose = np.argsort(-excess)[: min((excess > 0).sum(), _HALVED_AT_ONCE, budget)]
        if not loose.size:
            break
        (left, right, at_left, at_right), budget = cells[:, loose], budget - loose.size
        middle = (left + right) / 2
        found.append((middle, at_middle := top(middle, middle)))
        cells = np.hstack(
            [[left, middle, at_left, at_middle], [middle, right, at_middle, at_right]]
        )
    gaps, heights = np.hstack(found)
    gaps, order = np.unique(gaps, return_index=True)
    return gaps, heights[order]


def _start(gaps: np.ndarray, heights: np.ndarray, smallest: float) -> float:
    """Return the first gap to sample: `smallest`, or a lower one if g has a peak below that."""
    is_below, at_smallest = gaps < smallest, heights[gaps >= smallest][0]
    peak = heights[is_below].max(initial=-np.inf)
    if (
        peak
        <= max(at_smallest, 0) * (1 + _LOOSE) + _JUMP_OF_LARGEST * np.abs(heights[~is_below]).max()
    ):
        return smallest
    gap = gaps[is_below & (heights >= peak * (1 - _LOOSE))].max()
    return gaps[gaps <= gap / 2].max() if gap > _LEAST_GAP else smallest


def _upper_bounds(top: Top, below: np.ndarray, gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `Survey.upper_bounds`. The first bound also covers the gaps `below` those sampled."""
    ends = np.concatenate([below, gaps])
    heights = np.concatenate([top(below, below), values]).clip(0)
    cells = np.maximum(_inside(top, ends[:-1], ends[1:]), np.maximum(heights[:-1], heights[1:]))
    # g counts as unbounded if it is still rising at the floats nearest to a pole.
    if below.size and heights[0] > (1 + _LOOSE) * heights[(ends > 1e-200) & (ends < 1e-100)].max():
        raise NotApplicable("g grows without bound as the gap tends to 0; cap it")
    close = np.flatnonzero(np.nextafter(ends[:-1], np.inf) == ends[1:])
    near = ends[close] * (1 + 1e-9 * np.array([[-1], [1]]))
    is_pole = np.isinf(top(ends[close], ends[close + 1]))
    cells[close[is_pole & (cells[close] > (1 + _LOOSE) * top(near, near).max(axis=0))]] = np.inf
    if (is_endless := cells > 1e100).any():
        gap = ends[1:][is_endless][-1]
        raise NotApplicable(f"g has no finite bound near the gap {gap:.6g}; cap it")
    cells = np.append(heights[0], cells)
    return np.append(cells[: len(below) + 1].max(), cells[len(below) + 1 :])


def _narrow_peaks(gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the gaps of the highest peaks that are too narrow for gradient ascent to find."""
    peaks = 1 + np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
    around = np.interp(gaps[peaks] * np.array([[0.99], [1.01]]), gaps, values).max(axis=0)
    peaks = peaks[
        values[peaks] - around
        > 0.02 * np.abs(values[peaks]) + _JUMP_OF_LARGEST * np.abs(values).max()
    ]
    return gaps[peaks[np.argsort(-values[peaks])[:_NARROW_PEAKS]]]


def _find_jumps(g: G, gaps: np.ndarray) -> np.ndarray:
    """Return the pairs of adjacent floats between which g jumps, as `[jumps, 2]`.

    Each cell is bisected towards the half where g changes more. Where g is continuous that
    change vanishes, and the cell is dropped.
    """
    values = evaluate(g, gaps)
    floor = _JUMP_OF_LARGEST * np.abs(values).max()
    left, right, at_left, at_right = gaps[:-1], gaps[1:], values[:-1], values[1:]
    while True:
        size = np.maximum(np.abs(at_left), np.abs(at_right))
        alive = np.abs(at_right - at_left) > np.maximum(floor, _JUMP_OF_VALUE * size)
        left, right, at_left, at_right = (x[alive] for x in (left, right, at_left, at_right))
        if (np.nextafter(left, np.inf) >= right).all():
            return np.stack([left, right], axis=-1)
        middle = (left + right) / 2
        at_middle = evaluate(g, middle)
        go_left = np.abs(at_middle - at_left) > np.abs(at_right - at_middle)
        left, at_left = np.where(go_left, [left, at_left], [middle, at_middle])
        right, at_right = np.where(go_left, [middle, at_middle], [right, at_right])


def _find_kinks(gaps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the gaps at which the slope of the sampled values drops abruptly."""
    if not (np.diff(gaps) > 0).all():
        return np.zeros(0)
    slopes = np.diff(values) / np.diff(gaps)
    # A kink inside a cell blurs that cell's slope, so compare the cells on either side of it.
    before, after = slopes[:-2], slopes[2:]
    drop = before - after
    sharp = drop > _KINK_OF_SLOPE * np.maximum(np.abs(before), np.abs(after))
    sharp &= drop * gaps[2:-1] > 1e-4 * np.abs(values).max()
    # Smooth curvature and rounding noise show a few cells away too; a kink does not.
    nearby = np.maximum(np.abs(np.roll(drop, 3)), np.abs(np.roll(drop, -3)))
    sharp &= (drop > 10 * nearby) & (drop > np.roll(drop, 1)) & (drop >= np.roll(drop, -1))
    cells = np.flatnonzero(sharp)
    # The kink is where the tangents from the two sides meet.
    start, end = gaps[cells + 1], gaps[cells + 2]
    share = np.clip((slopes[cells + 1] - after[cells]) / drop[cells], 0, 1)
    return start + share * (end - start)
