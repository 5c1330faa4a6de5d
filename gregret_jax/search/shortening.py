"""A shorter problem that steers a search whose runs are long.

Near ties, T / s^2 rounds with gaps s times as wide are nearly the same problem. At wide gaps they
are not, so g is corrected by the ratio of the two problems' pulls on equal gaps.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import interpolate

from gregret_jax._support.arrays import Array
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.objectives.base import Objective
from gregret_jax.objectives.survey import evaluate
from gregret_jax.objectives.transforms import G, Transform
from gregret_jax.options import SearchOptions
from gregret_jax.search import finish
from gregret_jax.search.pieces import Pieces
from gregret_jax.search.responses import Grid, Responses
from gregret_jax.search.simulated_space import simulated_space
from gregret_jax.search.space import Candidate, Space

# The short problem has at least this many rounds, in all and for each arm.
_FEWEST_ROUNDS, _ROUNDS_AN_ARM = 500, 60
# Steering is worth its set-up only if a short run is this many times quicker than a full one.
_LEAST_GAIN = 12
# The runs on each instance with equal gaps: at the full horizon, and on the short problem.
_FULL_RUNS, _SHORT_RUNS = 16, 128
# The two problems' pulls count as equal unless they differ by this many standard errors.
_SIGNIFICANT = 3
# The short problem is no guide if an arm with `_MANY_PULLS` in it is off by the factor `_UNLIKE`.
# Nor is it if one with fewer pulls is costly, and the error of its correction is over `_NOISY`.
_MANY_PULLS, _UNLIKE, _NOISY = 5, 2.5, 0.15
# The equal gaps at the full horizon. Only few pulls can fall in steps that need a finer grid.
_GRID = Grid(least=0.4, ratio=2.0, refined_below=12)
# A gap is costly if its regret is the share `_COSTLY` of the largest. With bounded means, such a
# gap may fill only the share `_FILLED` of their range.
_COSTLY, _FILLED = 0.75, 0.8
# At most this many of the short problem's runners-up are played at the full horizon.
_MOST_CONTENDERS = 4


class _Correction:
    """The full problem's pulls over the short one's, from the logarithm of that at some gaps."""

    def __init__(self, gaps: np.ndarray, logs: np.ndarray, errors: np.ndarray) -> None:
        self.gaps, self.errors = gaps, errors
        self._spline = interpolate.PchipInterpolator(np.log(gaps), logs)

    def factor(self, gaps: np.ndarray) -> np.ndarray:
        return np.exp(self._spline(np.log(gaps.clip(self.gaps[0], self.gaps[-1]))))


class _ShortLoss(Transform):
    """The loss of one pull in the short problem, which stands for many pulls in the full one."""

    g: G
    stretch: float
    correction: _Correction | None = None

    def _loss(self, gap: Array, xp: Any) -> Array:
        if not np.any(gaps := np.asarray(gap) / self.stretch):
            # Every call of a g first asks for its shape at 0, so answer that quickly.
            return gaps
        factor = 1.0 if self.correction is None else self.correction.factor(gaps)
        return self.stretch**2 * factor * evaluate(self.g, gaps)


class Shortened(NamedTuple):
    """The short problem's `space`, whose gaps are `stretch` times those of the `full` one."""

    space: Space
    full: Space
    stretch: float
    correction: _Correction

    def to_full(self, instance: Candidate) -> Candidate:
        return instance.with_gaps(np.divide(instance.gaps, self.stretch))

    def to_short(self, instance: Candidate) -> Candidate:
        return instance.with_gaps(self.space.pieces.clip(np.multiply(instance.gaps, self.stretch)))

    def tidy(self, instance: Candidate) -> Candidate:
        """Return the short problem's instance in the full one, with its gaps rounded."""
        # Bounded rewards are noisiest in the middle of their range. Wide gaps move a peak from
        # there by up to their own width, which the full problem's gaps do not.
        if abs(instance.height - 0.5) < min(max(instance.gaps) / self.space.problem.span, 0.2):
            instance = dataclasses.replace(instance, height=0.5)
        return finish.rounded(self.full, self.to_full(instance))

    def contenders(
        self, leader: Candidate, rivals: list[Candidate], runs: int, tolerance: float
    ) -> list[Candidate]:
        """Return the rivals that could beat `leader` by this share, moved to the full problem."""
        costs = self.space.costs([leader, *rivals], runs)
        gains, errors = (x[1:] / (costs.scale[0] + 1e-300) for x in costs.behind(0))
        # The arms on which a rival differs could be mispriced by the correction's error.
        gaps = np.array([x.gaps for x in (leader, *rivals)]) / self.stretch
        doubts = np.interp(gaps, self.correction.gaps, self.correction.errors)
        doubts = (np.hypot(doubts[0], doubts[1:]) * (gaps[0] != gaps[1:])).mean(axis=1)
        hopes = gains + errors + _SIGNIFICANT * doubts
        best = np.argsort(-hopes, kind="stable")[:_MOST_CONTENDERS]
        return [self.tidy(rivals[i]) for i in best if hopes[i] > tolerance]


def shortened(
    full: Space, samplers: list[Sampler], key: jax.Array, options: SearchOptions
) -> Shortened | None:
    """Return a short problem that can steer this search, or None if there is none."""
    problem, [sampler, *rivals] = full.problem, samplers
    g = sampler.objectives[0].additive_g
    if rivals or g is None or options.only_climbs:
        return None
    # A power of two, so that a gap keeps its side of a jump in both problems.
    fewest = max(_FEWEST_ROUNDS, _ROUNDS_AN_ARM * problem.arms)
    stretch = 2.0 ** math.floor(math.log(problem.horizon / fewest, 4))
    [work] = full.work([Candidate(tuple(problem.near_tie[1:]))])
    if work < _LEAST_GAIN * problem.horizon / stretch**2:
        return None

    curve, room = _costliest_curve(full)
    stretch = min(stretch, 2.0 ** math.floor(math.log2(room)))
    if work < _LEAST_GAIN * problem.horizon / stretch**2:
        return None

    def space_for(correction: _Correction | None, number: int) -> Space:
        loss = _ShortLoss(g, stretch, correction)
        return _short_space(full, sampler, loss, jax.random.fold_in(key, number), options)

    try:
        correction = _correction(full, space_for(None, 1), stretch, curve)
    except ValueError:
        # The policy refuses so few rounds, or fails on such wide gaps.
        return None
    if correction is None:
        return None
    return Shortened(space_for(correction, 2), full, stretch, correction)


def _costliest_curve(full: Space) -> tuple[list[Candidate], float]:
    """Return instances with equal gaps over the whole range, at their costliest height and order.

    Also return the largest factor by which the gaps that matter can be widened.
    """
    problem, worse = full.problem, full.problem.arms - 1
    is_unbounded = problem.family.kind.normal_rewards
    responses = Responses(
        full, _FULL_RUNS, _GRID if is_unbounded else _GRID._replace(refined_below=0)
    )
    responses.play_curves(full.placements(), worse)
    curves = [responses.curve(placement, worse) for placement in full.placements()]
    regrets = [full.costs(curve, _FULL_RUNS).regret for curve in curves]
    top = max(range(len(curves)), key=lambda number: regrets[number].max())
    if is_unbounded:
        return curves[top], problem.horizon
    # Other means cannot leave their range, so every peak and every costly gap must fit inside it.
    is_costly = np.concatenate(regrets) >= _COSTLY * regrets[top].max()
    costly = np.array([x.gaps[0] for curve in curves for x in curve])[is_costly]
    peaks = responses.peaks(full.placements()[top], worse)
    return curves[top], _FILLED * problem.span / max([*costly, *peaks])


def _short_space(
    full: Space, sampler: Sampler, loss: _ShortLoss, key: jax.Array, options: SearchOptions
) -> Space:
    """Return the space of the short problem in which pulls are priced by `loss`."""
    problem, stretch, pieces = full.problem, loss.stretch, full.pieces
    (low, high), means = problem.gap_range, problem.mean_range
    if problem.family.kind.normal_rewards:
        means = stretch * means[0], stretch * means[1]
    else:
        high = min(high, problem.span / stretch)
        pieces = Pieces(pieces.g, low, high, problem.scale)
    short = dataclasses.replace(
        problem,
        horizon=round(problem.horizon / stretch**2),
        gap_range=(stretch * low, stretch * high),
        mean_range=means,
    )
    sampler = sampler.replace(horizon=short.horizon, objectives=(Objective(g=loss),))
    return simulated_space([sampler], pieces.stretched(stretch, loss), short, key, options)


def _correction(
    full: Space, short: Space, stretch: float, curve: list[Candidate]
) -> _Correction | None:
    """Compare the two problems' pulls on these instances. Return None if they differ too much."""
    curve = [x for x in curve if x.gaps[0] * stretch <= short.problem.gap_range[1]]
    if len(curve) < 3:
        return None
    long = full.costs(curve, _FULL_RUNS)
    brief = short.costs([x.with_gaps(np.multiply(x.gaps, stretch)) for x in curve], _SHORT_RUNS)
    pulls, brief_pulls = (x.pulls[:, 1:].mean(axis=1) + 1e-9 for x in (long, brief))
    gaps, logs = (
        np.array([x.gaps[0] for x in curve]),
        np.log(pulls / brief_pulls / stretch**2),
    )
    # Where g is 0 the regret says nothing of the pulls' error, so take that from the gaps nearby.
    is_priced = (long.regret != 0) & (brief.regret != 0)
    if not is_priced.any():
        return None
    errors = np.hypot(*(x.stderr[is_priced] / x.regret[is_priced] for x in (long, brief)))
    errors = np.interp(gaps, gaps[is_priced], errors)
    logs *= np.maximum(1 - (_SIGNIFICANT * errors) ** 2 / (logs**2 + 1e-300), 0)
    # Count the gaps beside a costly one too, since g may peak between them.
    is_costly = long.regret + long.stderr >= _COSTLY * long.regret.max()
    is_costly = np.convolve(is_costly, [1, 1, 1], "same") > 0
    is_misleading = np.where(
        brief_pulls > _MANY_PULLS, np.abs(logs) > math.log(_UNLIKE), is_costly & (errors > _NOISY)
    )
    return None if is_misleading.any() else _Correction(gaps, logs, errors)
