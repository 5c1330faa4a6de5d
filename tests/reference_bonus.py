"""Bonuses without t, each as a policy and as NumPy code, and plain ways to find their pulls."""

import collections
import itertools

import jax.numpy as jnp
import numpy as np
from scipy import stats

import gregret_jax as gr


def shape_of(kind, size, knee, n, xp):
    return {
        "falling": lambda: size * xp.sqrt(xp.maximum(xp.log(knee / n), 0) / n),
        "root": lambda: 2 * size / xp.sqrt(n),
        "jump": lambda: size * (n < knee),
        "rise": lambda: size / xp.sqrt(n) + 0.3 * size * (n >= knee),
        "ramp": lambda: 5 + size * n / (n + knee),
        "wave": lambda: size * (1 + xp.cos(6 * n / knee)) / xp.sqrt(n),
    }[kind]()


KINDS = ("falling", "root", "jump", "rise", "ramp", "wave")


class Shaped(gr.BonusPolicy):
    kind: str = "root"
    size: float = 1.0
    knee: float = 10.0

    def bonus(self, count, t, setting):
        return shape_of(self.kind, self.size, self.knee, count, jnp)

    def plain(self, n):
        return shape_of(self.kind, self.size, self.knee, np.asarray(n, float), np)


def plain_pulls(bonus, means, sigmas, horizon, runs, seed):
    """`[runs, arms]`"""
    return collections.deque(plain_rounds(bonus, means, sigmas, horizon, runs, seed), 1).pop()


def plain_rounds(bonus, means, sigmas, horizon, runs, seed):
    """The pulls after each round from K on, in one array that is changed in place."""
    random, rows = np.random.default_rng(seed), np.arange(runs)
    means, sigmas = np.broadcast_arrays(means, sigmas)
    sums = random.normal(means, sigmas, (runs, len(means)))
    pulls, bonuses = np.ones(sums.shape, int), bonus(np.arange(1, horizon + 1))
    indices = sums + bonuses[0]
    yield pulls
    for _ in range(horizon - len(means)):
        arms = indices.argmax(axis=1)
        sums[rows, arms] += random.normal(means[arms], sigmas[arms])
        pulls[rows, arms] += 1
        counts = pulls[rows, arms]
        indices[rows, arms] = sums[rows, arms] / counts + bonuses[counts - 1]
        yield pulls


def pulls_by_quadrature(bonus, means, sigmas):
    """After K + 1 and K + 2 rounds, from the law of the leader's and the runner-up's rewards."""
    laws = [stats.norm(*x) for x in np.broadcast(means, sigmas)]
    nodes, weights = np.polynomial.legendre.leggauss(300)
    first, second = np.zeros((2, len(laws)))
    for leader, runner_up in itertools.permutations(range(len(laws)), 2):
        low = laws[runner_up].mean() + 8 * laws[runner_up].std() * nodes[:, None]
        width = np.maximum(laws[leader].mean() + 8 * laws[leader].std() - low, 0)
        high = low + width * (nodes + 1) / 2
        mass = 8 * laws[runner_up].std() * weights[:, None] * laws[runner_up].pdf(low)
        mass = mass * width * weights / 2 * laws[leader].pdf(high)
        for other in set(range(len(laws))) - {leader, runner_up}:
            mass = mass * laws[other].cdf(low)
        falls = laws[leader].cdf(2 * (low + bonus(1) - bonus(2)) - high)
        first[leader] += mass.sum()
        second[leader] += (mass * (1 - falls)).sum()
        second[runner_up] += (mass * falls).sum()
    return 1 + first, 1 + first + second
