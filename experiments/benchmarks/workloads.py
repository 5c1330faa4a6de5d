"""The work that `release.py` times. It uses only names that every release has.

Prints JSON: the median seconds once compiled, and what was found.
"""

import json
import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

import gregret_jax as gr


def two_steps(gap):
    return jnp.where(gap >= 0.3, 1.0, jnp.where(gap >= 0.03, 0.2, 0.0))


class Maillard(gr.ScorePolicy):
    """Draws an arm with a chance in proportion to exp(-c N lag^2 / (2 sigma^2))."""

    c: float = 1.0
    shift_invariant = symmetric = True

    def score_arms(self, statistics, noise):
        means, counts = statistics.means, statistics.counts
        lags = (means.max() - means) / statistics.setting.sigma
        return jnp.where(counts == 0, jnp.inf, noise.gumbel() - self.c * counts * lags**2 / 2)


def search(policy, g, horizon, certify=False, **options):
    def work(key, scale):
        plain = {"certify": certify} if hasattr(gr, "certified_upper") else {}
        size = {"arms": 10, "horizon": horizon // scale, "key": key}
        worst = gr.worst_case(policy, g, **size, **plain, **options)
        return worst.regret, worst.stderr

    return work


def tuning(key, scale):
    worst = gr.tune(Maillard(), gr.Identity(), arms=10, horizon=10**4 // scale, key=key).worst
    return worst.regret, worst.stderr


def simulation(policy, bandit, horizon, runs, **options):
    def work(key, scale):
        size = {"horizon": max(horizon // scale, 20), "runs": runs, "key": key}
        estimate = gr.simulate(policy, bandit, **size, **options).estimate()
        return float(estimate.mean), float(estimate.stderr)

    return work


def discounted(key, scale):
    g, size = gr.Timed.discount(0.999), {"horizon": 20_000 // scale, "runs": 2048, "key": key}
    estimate = gr.simulate(gr.MOSS(), gr.instances.equal_gaps(10, 0.1), timed=g, **size).estimate(g)
    return float(estimate.mean), float(estimate.stderr)


def every_round(key, scale):
    rounds = np.arange(1, 10**4 // scale + 1)
    return simulation(gr.MOSS(), THREE, 10**4, 256, checkpoints=rounds)(key, scale)


def top_two(key, scale):
    return simulation(gr.TopTwoThompson(), CLOSE, 2000, 512)(key, scale)


def under_a_prior(key, scale):
    size = {"horizon": 20, "runs": 300_000 // scale, "key": key}
    estimate = gr.bayes_regret(gr.UCB1(), uniform_means, **size)
    return float(estimate.mean), float(estimate.stderr)


def uniform_means(key):
    return gr.Gaussian(jax.random.uniform(key, (10,)))


def many_sigmas(key, scale):
    # New sigmas for each key, so that no table is kept from the call before.
    sigmas = np.linspace(0.5, 1, 30) + float(jax.random.uniform(key)) / 100
    bandit = gr.Gaussian(np.linspace(0.9, 0.1, 30), gr.per_arm(sigmas))
    return float(gr.exact_regret(gr.MOSS(), bandit, horizon=10**4 // scale)), 0


NEAR = gr.instances.equal_gaps(10, 0.01)
THREE, SPACED = gr.Gaussian([0.5, 0.4, 0.3]), gr.Gaussian(np.linspace(0, 1, 800))
CLOSE = gr.Bernoulli([0.6] + [0.5] * 9)
MANY = gr.instances.equal_gaps(1000, 0.3)
WORK = {
    "The demo's search": search(gr.MOSS(), gr.Power(0.5), 10**4),
    "The same for UCB1": search(gr.UCB1(), gr.Power(0.5), 10**4),
    "The same for Thompson sampling, T = 2,000": search(gr.Thompson(), gr.Power(0.5), 2000),
    "A certified search for UCB1": search(gr.UCB1(), gr.Power(0.5), 10**4, True),
    "A certified search for Thompson sampling": search(gr.Thompson(), gr.Power(0.5), 10**4, True),
    "The demo's search for a g with two jumps": search(gr.MOSS(), two_steps, 10**4),
    "A search for Thompson sampling on Bernoulli arms": search(
        gr.Thompson(), gr.Identity(), 10**4, rewards="bernoulli"
    ),
    "Tuning Maillard sampling": tuning,
    "300,000 runs of 20 rounds": simulation(gr.UCB1(), NEAR, 20, 300_000),
    "300,000 runs of 20 rounds, under a prior": under_a_prior,
    "`exact_regret` with 30 sigmas": many_sigmas,
    "Bernoulli top-two sampling": top_two,
    "Bernoulli kl-UCB": simulation(gr.KLUCB(), CLOSE, 10**4, 1024, engine="scan"),
    "Bernoulli Thompson sampling": simulation(gr.Thompson(), CLOSE, 10**4, 512),
    "Bernoulli Bayes-UCB": simulation(gr.BayesUCB(), CLOSE, 10**4, 512),
    **{
        f"UCB1's scan at K = {arms}": simulation(
            gr.UCB1(), gr.instances.equal_gaps(arms, 0.1), 10**4, runs, engine="scan"
        )
        for arms, runs in [(2, 16_384), (10, 8192), (100, 2048)]
    },
    "MOSS's leap at K = 10": simulation(gr.MOSS(), NEAR, 10**6, 512),
    "UCB1's leap with 256 runs": simulation(gr.UCB1(), NEAR, 10**6, 256, engine="leap"),
    "MOSS's scan with a discount": discounted,
    "MOSS at K = 1000": simulation(gr.MOSS(), MANY, 3 * 10**4, 128),
    "UCB1 at K = 1000": simulation(gr.UCB1(), MANY, 3 * 10**4, 128),
    "MOSS on 800 evenly spaced means": simulation(gr.MOSS(), SPACED, 8000, 256),
    "MOSS at K = 3 with its trajectory": simulation(gr.MOSS(), THREE, 10**4, 256, trajectory=True),
    "MOSS at K = 3 with a checkpoint at every round": every_round,
    "A trajectory of 1e4 rounds": simulation(gr.UCB1(), CLOSE, 10**4, 64, trajectory=True),
    "A trajectory of 1e5 rounds": simulation(gr.UCB1(), CLOSE, 10**5, 64, trajectory=True),
}

if __name__ == "__main__":
    name, scale, repeats = sys.argv[1], *map(int, sys.argv[2:])
    WORK[name](jax.random.key(0), scale)
    seconds, found = [], []
    for seed in range(1, repeats + 1):
        started = time.perf_counter()
        found.append(WORK[name](jax.random.key(seed), scale))
        seconds.append(time.perf_counter() - started)
    print(json.dumps([statistics.median(seconds), *np.mean(found, axis=0)]))
