"""How near the sampled search, `measure` and the flags come, on problems with known answers.

Prints Markdown. The rules were tuned on other seeds. To tune them further, pass `--first 1000`.
"""

import argparse
import itertools
import time

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import gregret_jax as gr
from experiments.benchmarks.timing import hardware


class RootBonus(gr.BonusPolicy):
    shift_invariant = symmetric = monotone_bonus = True

    def bonus(self, count, t, setting):
        return 0.4 / jnp.sqrt(count)


def search_problem(seed, decades=(2, 3.5)):
    random = np.random.default_rng([22, seed])
    low, high = np.sort(np.round(10 ** random.uniform(-2, -0.1, 2), 4)) * [1, 1.1]
    height = round(low / high * 10 ** random.uniform(-0.7, 0.3), 4)
    g = [
        gr.Power(round(random.uniform(0.3, 2.5), 2)),
        gr.Hinge(low),
        lambda gap: jnp.where(gap >= high, 1.0, jnp.where(gap >= low, height, 0.0)),
        gr.PiecewiseLinear(np.transpose([[0, low, high, 1], [0, *random.random(3)]])),
    ][seed % 4]
    policy = [gr.MOSS(), gr.MOSS(0.25), gr.KLUCBPlusPlus(), gr.MOSS(1), RootBonus()][seed % 5]
    size = {"arms": int(random.integers(3, 21)), "horizon": int(10 ** random.uniform(*decades))}
    return policy, g, size | {"sigma": float(random.choice([0.1, 0.25, 0.5, 1]))}


def searches(seeds, *decades):
    """Naming an engine turns the formula off, for the starts too."""
    rows = []
    for seed in seeds:
        policy, g, size = search_problem(seed, *decades)
        options = size | {"key": jax.random.key(seed), "certify": False}
        # The two boldest bonuses fail rarely, so their searches need very many runs.
        engine = "leap" if size["horizon"] > 30_000 and seed % 5 in (1, 4) else "scan"
        started = time.perf_counter()
        sampled = gr.worst_case(policy, g, **options, engine=engine)
        seconds, computed = time.perf_counter() - started, gr.worst_case(policy, g, **options)
        found = gr.exact_regret(policy, sampled.bandit, g, horizon=size["horizon"])
        rows.append((1 - found / computed.regret, sampled.settled, seconds))
        if rows[-1][0] > 0.01 or not sampled.settled:
            verdict = "settled" if sampled.settled else "not settled"
            print(f"Seed {seed}, {size}: {rows[-1][0]:.2%} low, {verdict}.", flush=True)
    low, settled, seconds = map(np.array, zip(*rows, strict=True))
    return [
        ("Sampled searches over 1% low", (low > 0.01).sum(), len(low)),
        (f"... over 2% low (the worst is {low.max():.2%})", (low > 0.02).sum(), len(low)),
        ("... over 4% low", (low > 0.04).sum(), len(low)),
        ("... over 2% low, and called settled", ((low > 0.02) & settled).sum(), len(low)),
        ("... within 1%, and not called settled", ((low <= 0.01) & ~settled).sum(), len(low)),
        ("Seconds for all of them", round(seconds.sum()), ""),
    ]


def committing(gap, errs, horizon):
    """The regret of one pull of each of two arms, and then only of the better-looking one."""
    return gap * (1 + (horizon - 2) * errs)


def heavy_cases():
    """For each, a function from a key to an estimate, and the true value."""
    once, near = gr.ExploreThenCommit(1), gr.Gaussian([0.9, 0.5], 0.1)
    lucky = gr.Gaussian([1, 0], gr.per_arm([0.01, 0.25]))
    greedy = gr.exact_regret(gr.Greedy(), near, horizon=10**8)
    bold = RootBonus(), gr.Gaussian([0.9, 0.5, 0.8], 0.15), gr.Hinge(0.2)

    def measured(*problem, horizon):
        return lambda key: gr.measure(*problem, horizon=horizon, key=key, rtol=0.05)

    def prior(key):
        # Greedy sees only the gap, which is the same in every draw.
        return gr.Gaussian(jnp.array([0.9, 0.5]) + jax.random.uniform(key), 0.1)

    return {
        "a lucky worse arm": (
            measured(once, lucky, horizon=3000),
            committing(1, stats.norm.sf(1 / np.hypot(0.01, 0.25)), 3000),
        ),
        "an unlucky best arm": (measured(gr.Greedy(), near, horizon=10**8), greedy),
        "a late recovery, three arms": (
            measured(*bold, horizon=10**6),
            gr.exact_regret(*bold, horizon=10**6),
        ),
        "a prior": (
            lambda key: gr.bayes_regret(gr.Greedy(), prior, horizon=10**8, key=key),
            greedy,
        ),
    }


def coverage(seeds):
    rows = []
    for name, (estimate, truth) in heavy_cases().items():
        found = [estimate(jax.random.key(seed)) for seed in seeds]
        covered = sum(abs(x.mean - truth) < 1.96 * x.stderr for x in found)
        rows.append((f"95% intervals that cover: {name}", covered, len(found)))
    return rows


def false_alarms(seeds, is_quick):
    """The truth is the mean of all keys' runs. Cases whose plain intervals fail are left out."""
    keys, rows = jax.vmap(jax.random.key)(np.array(seeds)), []
    policies = [gr.Thompson(), gr.KLUCB(), gr.UCB1(), gr.MOSS()]
    sizes = [(2, 1000, 1), (2, 10_000, 0.3), (3, 1000, 0.1), (3, 3000, 0.6), (10, 1000, 1)]
    for policy in policies[:1] if is_quick else policies:
        flagged = []
        for arms, horizon, gap in sizes[:1] if is_quick else [*sizes, (10, 3000, 0.4)]:
            bandit = gr.instances.equal_gaps(arms, gap / 2, sigma=0.5)
            runs = gr.simulate(policy, bandit, horizon=horizon, key=keys, engine="scan")
            regrets = runs.regret()
            errors = np.abs(regrets.mean(axis=-1) - regrets.mean()) / stats.sem(regrets, axis=-1)
            flagged += list(runs.estimate().dominated) * int((errors < 1.96).mean() >= 0.9)
        name = f"Sound plain estimates that are flagged: {type(policy).__name__}"
        rows.append((name, sum(flagged), len(flagged)))
    return rows


def misses(seeds, is_quick):
    keys, found = jax.vmap(jax.random.key)(np.array(seeds)), []
    policies, sigmas = [gr.Greedy(), RootBonus(), gr.MOSS(0.25)], [0.08, 0.1, 0.125]
    for policy, sigma, horizon in itertools.product(policies, sigmas, [10**5, 10**8]):
        bandit = gr.Gaussian([0.9, 0.5], sigma)
        truth = gr.exact_regret(policy, bandit, horizon=horizon)
        estimate = gr.simulate(policy, bandit, horizon=horizon, key=keys).estimate()
        columns = np.array([estimate.mean / truth, estimate.stderr / truth, estimate.dominated])
        found.append(columns[:, columns[0] < 0.5])
        if is_quick and found[-1].size:
            break
    mean, error, is_flagged = np.hstack(found)
    return [
        ("Plain estimates under half the truth that are flagged", int(is_flagged.sum()), len(mean)),
        ("... with the truth within three errors", (1 - mean < 3 * error).sum(), len(mean)),
        ("... and their median error, over the truth", f"{np.median(error):.2f}", ""),
    ]


def main():
    parts = ["search", "long", "coverage", "alarms", "misses"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"only some of {', '.join(parts)}")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, help="how many seeds each part takes")
    parser.add_argument("--quick", action="store_true", help="a few cases, to check the script")
    options = parser.parse_args()

    def seeds(usual):
        return range(
            options.first, options.first + (options.count or (2 if options.quick else usual))
        )

    work = {
        "search": lambda: searches(seeds(100)),
        "long": lambda: searches([530 + x for x in seeds(30)], (4, 4 if options.quick else 6)),
        "coverage": lambda: coverage(seeds(200)),
        "alarms": lambda: false_alarms(seeds(20), options.quick),
        "misses": lambda: misses(seeds(20), options.quick),
    }
    print(hardware())
    for part in options.parts or parts:
        rows = [f"| {' | '.join(map(str, row))} |" for row in work[part]()]
        print("", "| What | Count | Of |", "|---|---|---|", *rows, sep="\n", flush=True)


if __name__ == "__main__":
    main()
