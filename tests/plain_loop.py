"""Any index policy in NumPy, many runs side by side, sharing no code with the package."""

import numpy as np


def plain_regret(index, loss, means, horizon, sigma=None, runs=2000, seed=0, noise=None):
    """The mean and its standard error. Without a sigma the arms are Bernoulli.

    `index(means, counts, t)` is asked once every arm has a pull. `loss(gaps, t)` is each arm's.
    `noise(arms)`, if given, takes the place of standard normal draws.
    """
    random, means = np.random.default_rng(seed), np.asarray(means, float)
    counts, sums = np.zeros((2, runs, len(means)))
    rows, total = np.arange(runs), np.zeros(runs)
    for t in range(horizon):
        scores = -counts if t < len(means) else index(sums / counts, counts, t)
        tied = scores == scores.max(axis=1, keepdims=True)
        arms = (tied * random.random(tied.shape)).argmax(axis=1)
        if sigma is None:
            sums[rows, arms] += random.random(runs) < means[arms]
        else:
            draws = noise(arms) if noise else random.normal(size=runs)
            sums[rows, arms] += means[arms] + sigma * draws
        counts[rows, arms] += 1
        total += np.asarray(loss(means.max() - means, t + 1), float)[arms]
    return total.mean(), total.std() / runs**0.5


def moss(arms, horizon, sigma):
    return lambda m, n, t: m + sigma * np.sqrt(4 * np.log(np.maximum(horizon / arms / n, 1)) / n)


def greedy(means, counts, t):
    return means
