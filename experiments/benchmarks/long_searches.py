"""Time sampled searches at a long horizon, in plain runs of the instance that they find.

Prints Markdown. Each search is also set against the costliest equal gaps, from a grid round it.
"""

import argparse
import time

import jax
import numpy as np

import gregret_jax as gr
from experiments.benchmarks.timing import hardware, seconds
from experiments.benchmarks.workloads import Maillard

RUNS, FACTORS = 512, np.array([0.7, 1, 1.4])


def timed_search(policy, g, horizon, **options):
    size = {"arms": 10, "horizon": horizon, "certify": False, "key": jax.random.key(1)}
    started = time.perf_counter()
    worst = gr.worst_case(policy, g, **size, **options)
    return worst, time.perf_counter() - started


def costliest_equal_gaps(policy, g, horizon, gap):
    """The top of a parabola through three gaps, which share their noise, and its error."""
    gaps = min(gap, 1 / FACTORS[-1]) * FACTORS
    size = {"horizon": horizon, "runs": RUNS, "key": jax.random.key(2)}
    regrets = np.array(
        [gr.simulate(policy, gr.instances.equal_gaps(10, x), **size).regret(g) for x in gaps]
    )
    parabola = np.polynomial.Polynomial.fit(np.log(gaps), regrets.mean(axis=1), 2)
    return parabola.linspace()[1].max(), regrets.std(axis=1).max() / RUNS**0.5


def against_plain_runs(horizon, names):
    print(
        "| Policy | g | Search | In plain runs | Found | Costliest equal gaps |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for policy in gr.Thompson(), gr.IMED(), Maillard():
        if names and type(policy).__name__ not in names:
            continue
        for name, g in ("identity", gr.Identity()), ("square", gr.Power(2)):
            # A shorter search compiles the code.
            timed_search(policy, g, 10**4, rtol=0.05)
            worst, taken = timed_search(policy, g, horizon)
            size = {"horizon": horizon, "runs": RUNS, "key": jax.random.key(2)}
            plain = seconds(lambda: gr.simulate(policy, worst.bandit, **size)) / RUNS  # noqa: B023
            top, error = costliest_equal_gaps(policy, g, horizon, np.median(worst.gaps))
            print(
                f"| {type(policy).__name__} | {name} | {taken:.0f} s | {taken / plain:,.0f} | "
                f"{worst.regret:,.5g} ± {worst.stderr:.2g} | {top:,.5g} ± {error:.2g} |",
                flush=True,
            )


def by_rtol(horizon):
    print("\n| `rtol` | Search | Found |\n|---|---|---|")
    timed_search(gr.Thompson(), gr.Identity(), horizon, rtol=0.05)
    for rtol in 0.05, 0.005:
        worst, taken = timed_search(gr.Thompson(), gr.Identity(), horizon, rtol=rtol)
        print(f"| {rtol} | {taken:.2f} s | {worst.regret:.1f} ± {worst.stderr:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", help="only some of Thompson, IMED and Maillard")
    parser.add_argument("--quick", action="store_true", help="a small problem, to check the script")
    options = parser.parse_args()
    print(f"{hardware()}\n")
    against_plain_runs(10**4 if options.quick else 10**6, options.policies)
    by_rtol(200 if options.quick else 20_000)


if __name__ == "__main__":
    main()
