"""The worst case on a grid of laws and gaps, by a plain loop that shares no code with the package.

`python -m tests.reference_laws` writes search/law_grid.json, in a few minutes.
"""

import itertools
import json
import math
from pathlib import Path

import numba
import numpy as np

STORED = Path(__file__).parent / "search" / "law_grid.json"
POLICIES = ["moss", "ucb1:a=1", "greedy", "explore-then-commit:m=3", "thompson", "epsilon-greedy"]
LOSSES = {
    "power:1": lambda gap: gap,
    "power:2": lambda gap: gap**2,
    "hinge:0.1": lambda gap: max(gap - 0.1, 0),
    "step:0.2": lambda gap: float(gap > 0.2),
}
CHANCES = [0.01, 0.05, 0.2, 0.5, 0.7, 0.8, 0.95, 0.99]


def widest(chance):
    """The distance between two values whose noise is just 1-subgaussian."""
    if chance == 0.5:
        return 2.0
    return math.sqrt(2 * math.log((1 - chance) / chance) / (1 - 2 * chance))


@numba.njit
def worse_pulls(policy, arms, horizon, sigma, laws, runs):
    """Each run's pulls of the worse arms.

    `laws` has a row (low, high, chance of high, sd of added normal noise) for the best arm, and one
    for all the others.
    """
    found = np.zeros(runs)
    for run in range(runs):
        counts, sums, committed = np.zeros(arms), np.zeros(arms), -1
        for t in range(horizon):
            arm, top, ties, spread = committed, -np.inf, 0, math.log(t + (t == 0))
            for each in range(arms if committed < 0 else 0):
                n = counts[each]
                if t < (3 * arms if policy == 3 else arms):
                    index = -n
                elif policy == 0:
                    bonus = 4 * math.log(horizon / arms / n) / n if n * arms < horizon else 0.0
                    index = sums[each] / n + sigma * math.sqrt(bonus)
                elif policy == 1:
                    index = sums[each] / n + sigma * math.sqrt(spread / n)
                elif policy == 4:
                    index = sums[each] / n + sigma * np.random.normal() / math.sqrt(n)
                else:
                    index = sums[each] / n
                if index > top:
                    arm, top, ties = each, index, 1
                elif index == top:
                    ties += 1
                    arm = each if np.random.random() * ties < 1 else arm
            if policy == 3 and t >= 3 * arms:
                committed = arm
            if policy == 5 and t >= arms and np.random.random() < 0.1:
                arm = np.random.randint(arms)
            low, high, chance, sd = laws[min(arm, 1)]
            sums[arm] += high if np.random.random() < chance else low
            sums[arm] += sd * np.random.normal() if sd else 0.0
            counts[arm] += 1
        found[run] = horizon - counts[0]
    return found


@numba.njit
def seed_loop(seed):
    np.random.seed(seed)


def law(name, mean, sigma):
    if name in ("constant", "normal"):
        return mean, mean, 0, sigma * (name == "normal")
    if name == "bernoulli":
        return 0, 1, mean, 0
    width = sigma * widest(name)
    return mean - name * width, mean + (1 - name) * width, name, 0


def problems():
    random = np.random.default_rng(1)
    for number in range(12):
        is_bounded = number in (6, 8, 9)
        yield {
            "policy": POLICIES[number % 6],
            "g": list(LOSSES)[(number + number // 6) % 4],
            "arms": int(random.integers(2, 11)),
            "horizon": int(random.choice([100, 300, 1000])),
            "sigma": None if is_bounded else float(random.choice([0.1, 0.3, 1.0])),
            "rewards": "bounded" if is_bounded else "subgaussian",
        }


def grid(problem):
    """Yield (best arm's law, worse arms' law, gap, height of the means in [0, 1])."""
    sigma = problem["sigma"] or 0.5
    least = min(sigma * math.sqrt(problem["arms"] / problem["horizon"]) / 2, 0.1)
    gaps = [*np.geomspace(least, 0.999, 14), 0.2001]
    if problem["rewards"] == "bounded":
        names, heights = ["bernoulli", "constant"], [0.001, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999]
        yield from itertools.product(names, names, gaps, heights)
        return
    for names in ["normal", "constant"], ["constant", *CHANCES]:
        for best, worse in itertools.product(names, names):
            values = (law(x, 0, sigma)[:2] for x in (worse, best))
            teeth = {0.999 * (a - b) for a, b in itertools.product(*values) if 0 < a - b < 1}
            yield from ((best, worse, gap, 1) for gap in [*gaps, *teeth])


def regrets(problem, instance, runs):
    (best, worse, gap, height), sigma = instance, problem["sigma"] or 0.5
    lowest = height * (1 - gap)
    laws = np.array([law(best, lowest + gap, sigma), law(worse, lowest, sigma)], float)
    size = problem["arms"], problem["horizon"], sigma
    pulls = worse_pulls(POLICIES.index(problem["policy"]), *size, laws, runs)
    return LOSSES[problem["g"]](gap) * pulls


def costliest(problem):
    """The grid's worst instance, by successive halving, and its regret on fresh runs."""
    field = list(grid(problem))
    for runs, kept in (200, 60), (2000, 6), (10_000, 3), (30_000, 1):
        if runs == 10_000:
            steps = itertools.product(field, (0.9, 1, 1.1))
            field = [(*x[:2], min(x[2] * step, 1), x[3]) for x, step in steps]
        field = sorted(field, key=lambda x: -regrets(problem, x, runs).mean())[:kept]
    fresh = regrets(problem, field[0], 100_000)
    return {"instance": field[0], "regret": fresh.mean(), "stderr": fresh.std() / len(fresh) ** 0.5}


if __name__ == "__main__":
    seed_loop(0)
    rows = [json.dumps({"problem": x, **costliest(x)}) for x in problems()]
    STORED.write_text("[\n" + ",\n".join(rows) + "\n]\n")
