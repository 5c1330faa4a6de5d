"""The minimax game on two Gaussian arms. A state is the counts and the sample means' difference d.

Given the next state's d, the current d is that plus independent noise, whatever the gap. So the
backward and forward recursions are both convolutions, done by FFT. Sigma is 1 here, and the second
arm mirrors the first. Kolnogorov, "Gaussian two-armed bandit: limiting description", solves this
game for the ordinary regret.
"""

import math

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline

from gregret_jax.bounds.certified.certificate import Prior
from gregret_jax.objectives.survey import Survey
from gregret_jax.optimal.game import Solution
from gregret_jax.policies.solved import ThresholdTable
from gregret_jax.problem import Problem

MAX_HORIZON = 500
# In units of sigma: a gap that one pull of each arm reveals, and a margin that the difference of
# the means exceeds with a chance of 2e-8.
_PLAIN_GAP, _MARGIN = 12.0, 8.0
# Every gap gets at least this prior weight, so that the Bayes policy is defined in every state.
_FLOOR = 1e-7


class _Grid:
    """A grid of values of d, with the Fourier transforms that the recursions need."""

    def __init__(self, horizon: int, widest: float, fineness: int) -> None:
        span, spacing = 2 * (widest + _MARGIN), min(0.5 / math.sqrt(horizon), 0.05)
        self.horizon, self.size = horizon, fineness * fft.next_fast_len(int(span / spacing), True)
        self.step = span / self.size
        self.points = (np.arange(self.size) - (self.size - 1) / 2) * self.step
        self._waves = 2 * np.pi * fft.rfftfreq(self.size, self.step)
        #: Row n - 1 is the transform of normal noise. In `_blur` its variance is 1 / n, that of a
        #: mean of n rewards. In `_pull` it is 1 / n - 1 / (n + 1), which one more pull removes.
        self._blur = np.exp(-np.outer(1 / np.arange(1, horizon + 1), self._waves**2 / 2))
        counts = np.arange(1, horizon + 1)
        self._pull = np.exp(-np.outer(1 / (counts * (counts + 1)), self._waves**2 / 2))

    def _spread(self, t: int) -> np.ndarray:
        """Return the transform of d's noise after t pulls, for each count of the first arm."""
        return self._blur[: t - 1] * self._blur[: t - 1][::-1]

    def bayes(self, gaps: np.ndarray, stakes: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the Bayes risk and the Bayes policy's thresholds on d.

        A pull of the worse arm at each of the `gaps` costs the matching entry of `stakes`.
        """
        phases = np.exp(1j * np.outer(gaps + self.points[0], self._waves))
        losing = stakes @ phases / (2 * self.step)
        thresholds, risk = np.zeros((self.horizon + 1,) * 2), np.zeros((self.horizon, self.size))
        for t in range(self.horizon - 1, 1, -1):
            later = fft.rfft(risk[1:t]) * self._pull[: t - 1]
            first = fft.irfft(later + losing * self._spread(t), self.size)
            second, counts = first[::-1, ::-1], np.arange(1, t)
            thresholds[counts, t - counts] = self._crossings(first - second)
            risk = np.minimum(first, second)
        forced = stakes.sum() * min(self.horizon, 2) / 2
        return forced + self.step * risk[0].sum(), (thresholds - thresholds.T) / 2

    def _crossings(self, excess: np.ndarray) -> np.ndarray:
        """Return the d at which each row of `excess` turns from positive to negative.

        It is located by cumulative sums, since far from 0 the signs are only rounding noise.
        """
        sums = np.cumsum(excess[:, :-1], axis=1)
        rows, below = np.arange(len(excess)), sums.argmax(axis=1)
        before, after = excess[rows, below], excess[rows, below + 1]
        share = np.clip(before / np.maximum(before - after, 1e-300), 0, 1)
        return self.points[below] + self.step * share

    def wrong_pulls(self, thresholds: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Return the expected pulls of the worse arm at each gap, under these thresholds.

        `reach` is the chance of a state's counts given its d, which does not depend on the gap.
        """
        reach, total = np.ones((1, self.size)), np.zeros(len(self._waves), complex)
        for t in range(2, self.horizon):
            counts = np.arange(1, t)
            above = (self.points - thresholds[counts, t - counts][:, None]) / self.step + 0.5
            first = fft.rfft(reach * above.clip(0, 1))
            total += (first * self._spread(t)).sum(axis=0)
            moved = fft.irfft(first * self._pull[: t - 1], self.size)
            reach = np.zeros((t, self.size))
            reach[1:] = moved
            reach[:-1] += moved[::-1, ::-1]
        pulls = CubicSpline(self.points, fft.irfft(total, self.size))(-gaps)
        return min(self.horizon, 2) / 2 + pulls.clip(0)


class GaussianGame:
    tolerance = 5e-4

    def __init__(self, sampled: Survey, problem: Problem) -> None:
        self._problem, self._sampled, self._losses = problem, sampled, sampled.values
        self._gaps = np.minimum(sampled.gaps / problem.sigma, _PLAIN_GAP)
        self._grid = self._grid_of(1)
        spaced = np.geomspace(min(0.5 / math.sqrt(problem.horizon), self._gaps[-1]), _PLAIN_GAP, 8)
        self._floor = spaced.clip(self._gaps[0], self._gaps[-1])
        self._replies: dict[int, np.ndarray] = {}

    def _grid_of(self, fineness: int) -> _Grid:
        return _Grid(self._problem.horizon, self._gaps[-1], fineness)

    def first_prior(self) -> np.ndarray:
        pulls = 1 + self._problem.horizon / (2 + self._problem.horizon * self._gaps**2 / 4)
        return 1.0 * (np.arange(len(pulls)) == (self._losses * pulls).argmax())

    def _bayes(self, grid: _Grid, prior: np.ndarray, floor: float) -> tuple[float, np.ndarray]:
        held = prior > 0
        stakes = (prior * self._losses)[held]
        extra = np.full(len(self._floor), floor * stakes.sum())
        return grid.bayes(np.append(self._gaps[held], self._floor), np.append(stakes, extra))

    def reply(self, prior: np.ndarray) -> tuple[float, np.ndarray]:
        thresholds = self._replies[id(prior)] = self._bayes(self._grid, prior, _FLOOR)[1]
        regrets = self._losses * self._grid.wrong_pulls(thresholds, self._gaps)
        return prior @ regrets, regrets

    def solution(
        self, prior: np.ndarray, replied: list[np.ndarray], shares: np.ndarray
    ) -> Solution:
        """Compute both bounds on a grid four times as fine as the game's.

        Each is then loosened by its change from a grid twice as fine, to cover discretisation.
        """

        def largest(grid: _Grid, thresholds: np.ndarray) -> float:
            return (self._losses * grid.wrong_pulls(thresholds, self._gaps)).max()

        # The Bayes policies are close to each other, so their mean threshold does about as well as
        # their mixture.
        tables = np.array([self._replies[id(each)] for each in replied])
        options = np.tensordot(shares, tables, 1), self._replies[id(prior)]
        thresholds = min(options, key=lambda each: largest(self._grid, each))
        grids = self._grid_of(2), self._grid_of(4)
        lowers = [self._bayes(grid, prior, 0)[0] for grid in grids]
        uppers = [largest(grid, thresholds) for grid in grids]
        gaps = self._sampled.gaps[prior > 0, None]
        means = 0.5 + np.vstack([gaps, -gaps]) * [0.5, -0.5]
        return Solution(
            float(lowers[1] - np.ptp(lowers)),
            float(uppers[1] + np.ptp(uppers)),
            Prior(np.tile(prior[prior > 0] / 2, 2), means),
            ThresholdTable(thresholds),
        )
