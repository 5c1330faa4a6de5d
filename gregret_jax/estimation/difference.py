"""An `Evaluator` of one policy's regret minus a rival's."""

import numpy as np

from gregret_jax.estimation.surface import Surface
from gregret_jax.evaluator import Costs, Evaluator, Slopes

# A difference's error is judged against its size, but at least against this share of the two
# policies' regret.
_LEAST_SCALE = 0.05


class Difference:
    """An evaluator of the difference of two others. Errors are paired where runs share noise."""

    def __init__(self, own: Evaluator, rival: Evaluator) -> None:
        self._own, self._rival, self._least_scale = own, rival, 1e-300
        self.ignores_best_mean = own.ignores_best_mean and rival.ignores_best_mean

    def _both(self) -> tuple[Evaluator, Evaluator]:
        return self._own, self._rival

    def _scale(self, own: Costs | Slopes, rival: Costs | Slopes) -> np.ndarray:
        """Return the size against which the difference's error is judged."""
        shared = _LEAST_SCALE * np.minimum(own.scale, rival.scale).max()
        self._least_scale = max(self._least_scale, shared)
        return np.maximum(np.abs(own.regret - rival.regret), self._least_scale)

    def estimate(
        self, gaps: np.ndarray, best: np.ndarray, runs: int = 0, wanted: np.ndarray | bool = True
    ) -> Costs:
        own, rival = (each.estimate(gaps, best, runs, wanted) for each in self._both())
        apart = [
            np.diag(x.stderr**2) if x.covariance is None else x.covariance for x in (own, rival)
        ]
        shared = own.covariance_with(rival)
        covariance = apart[0] + apart[1] - shared - shared.T
        stderr, scale = np.sqrt(covariance.diagonal().clip(0)), self._scale(own, rival)
        return Costs(own.regret - rival.regret, stderr, scale, own.pulls - rival.pulls, covariance)

    def slopes(
        self, gaps: np.ndarray, best: np.ndarray, falls: np.ndarray, is_late: bool
    ) -> Slopes:
        own, rival = (each.slopes(gaps, best, falls, is_late) for each in self._both())
        return Slopes(*map(np.subtract, own, rival))._replace(scale=self._scale(own, rival))

    def work(self, gaps: np.ndarray, best: np.ndarray) -> np.ndarray:
        return self._own.work(gaps, best) + self._rival.work(gaps, best)


class PairedDifference(Difference):
    """The difference of two `Surface`s with one key, kept in step so that they share noise."""

    _own: Surface
    _rival: Surface

    def _both(self) -> tuple[Surface, Surface]:
        drawn = max(self._own.keys_drawn, self._rival.keys_drawn)
        self._own.keys_drawn = self._rival.keys_drawn = drawn
        return self._own, self._rival
