"""A user's program, written against release 3738b7c. Never edit it.

Run there, it printed program_3738b7c.json.
"""

import json

import jax
import jax.numpy as jnp
import numpy as np

import gregret_jax as gr


class Root(gr.BonusPolicy):
    c: float = 1.5

    monotone_bonus = True

    def bonus(self, count, t, setting):
        return self.c * setting.sigma / jnp.sqrt(count)


class MostPulled(gr.Objective):
    def charges(self, runs):
        is_most = runs.pulls == runs.pulls.max(axis=-1, keepdims=True)
        return is_most / is_most.sum(axis=-1, keepdims=True)


def results():
    bandit, size = gr.Gaussian([0.5, 0.3, 0.1], 0.5), {"horizon": 60, "key": jax.random.key(0)}
    estimates = {
        "own objective": gr.measure(Root(), bandit, MostPulled(), **size),
        "simple": gr.measure(gr.SuccessiveRejects(), bandit, gr.SimpleRegret(), **size),
        "cvar": gr.measure(Root(), bandit, gr.CVaR(0.9), **size),
        "batched": gr.measure(gr.Batched(gr.Thompson(), batches=4), bandit, **size),
        "delayed": gr.measure(gr.Delayed(Root(), 5), bandit, **size),
    }
    found = {name: (x.mean, x.stderr) for name, x in estimates.items()}
    exact = gr.exact_regret(Root(np.array([1.0, 2.0])), bandit, horizon=10**6).sum()
    found["exact"] = exact, 0.001 * exact
    worst = gr.worst_case(Root(), gr.Power(2), arms=3, sigma=0.5, **size)
    found["search"] = worst.regret, 0.001 * worst.regret
    found["upper"] = worst.certified_upper, 0.001 * worst.certified_upper
    return {name: [float(x) for x in pair] for name, pair in found.items()}


if __name__ == "__main__":
    print(json.dumps(results(), indent=1))
