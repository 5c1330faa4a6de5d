"""The least expected pulls of worse arms, when one random arm is better than the rest.

Both means are known, so the best rule pulls the arm that is most likely to be the better one.
`separation` is the gap in units of sigma.
"""

import jax
import numpy as np
from scipy import special

from gregret_jax.policies import ArmNoise, ArmStatistics, ScorePolicy

# Up to this many rounds, the coefficients of the random walk's generating function are computed
# exactly.
_EXACT_ROUNDS = 4096


def brownian_pulls(separation: float, arms: int, horizon: float, cells: int = 20_000) -> float:
    """Return a lower bound on those pulls for Gaussian arms, by a lower Riemann sum.

    The learner is allowed to split a pull into fractions, which can only help it.
    """
    time = separation**2 * horizon
    ends = min(40 * arms, time / 2 + 8 * time**0.5) * np.linspace(0, 1, cells + 1) ** 2
    areas = np.diff(np.expm1(-ends) - arms * np.expm1(-ends / arms))
    early, late = ((side * time / 2 - ends[1:]) / time**0.5 for side in (1, -1))
    passed = special.ndtr(early) + np.exp(ends[1:] + special.log_ndtr(late))
    return float(2 * areas @ passed / separation**2)


def lattice_pulls(gap: float, arms: int, horizon: int) -> float:
    """Return the least expected pulls of worse arms for Bernoulli means (1 ± gap) / 2.

    The value is exact, and is read from a generating function.
    """
    size = 8 << horizon.bit_length()
    radius = 1e-14 ** (1 / size)
    z = radius * np.exp(-2j * np.pi * np.arange(size // 2 + 1) / size)
    # The generating function of the number of pulls until an arm has one more loss than wins.
    worse, better = (x * z / (1 + np.sqrt(1 - (1 - gap**2) * z**2)) for x in (1 + gap, 1 - gap))
    before = (1 - worse**arms) / (1 - worse) / arms
    on_better = before * (1 - better) / (1 - better * worse ** (arms - 1))
    series = np.fft.irfft((1 - on_better) / (1 - z) ** 2, size)
    return max(float(series[horizon - 1]) / radius ** (horizon - 1) - 1e-12 * size, 0.0)


def bernoulli_pulls(gap: float, arms: int, horizon: int) -> float:
    """Return a lower bound on the pulls of worse Bernoulli arms, at any horizon.

    Past `_EXACT_ROUNDS`, the random walk is embedded in a Brownian motion.
    """
    pulls = lattice_pulls(gap, arms, min(horizon, _EXACT_ROUNDS))
    if horizon <= _EXACT_ROUNDS or gap > 0.9:
        return pulls
    information = 4 * gap * np.arctanh(gap)
    return max(pulls, brownian_pulls(information**0.5, arms, horizon) - horizon**0.5 / 2)


def blind_pulls(arms: int, horizon: int) -> float:
    """Return the pulls wasted in finding the better arm, even if one pull identifies it."""
    tried = min(horizon, arms)
    return tried * (1 - (tried + 1) / (2 * arms))


class MostLikely(ScorePolicy):
    """The Bayes rule for Gaussian means m and -m: pull the arm with the largest sum of rewards."""

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        return statistics.sums
