"""A lower confidence bound that holds at every sample size."""

import numpy as np
from scipy import optimize, special

_STAKES = 0.9 * 0.5 ** np.arange(10)


def lower_limit(samples: np.ndarray, risk: float) -> float:
    """Return a lower confidence limit on the mean of independent non-negative samples.

    The limit exceeds the true mean with a chance of at most `risk`. Betting a share of one's
    wealth on each sample divided by the true mean is a fair game, so by Markov's inequality the
    wealth reaches 1 / risk at most that often. Means under which it does are rejected.
    """
    values, repeats = np.unique(samples / (size := samples.mean() or 1.0), return_counts=True)

    def surplus(mean: float) -> float:
        wealth = np.log1p(_STAKES[:, None] * (values / mean - 1)) @ repeats
        return special.logsumexp(wealth) + np.log(risk / len(_STAKES))

    if surplus(1e-9) <= 0:
        return 0.0
    return float(size * max(optimize.brentq(surplus, 1e-9, 2) - 1e-9, 0))
