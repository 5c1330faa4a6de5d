"""Check the laws on this machine's accelerator against the CPU's, then time it. Prints Markdown.

The last line is a summary, and the exit status is 1 if a check failed.
"""

import argparse
import concurrent.futures
import functools
import multiprocessing
import os
import sys
import time
from unittest import mock

import jax
import numpy as np
from scipy import stats

import gregret_jax as gr
from experiments.benchmarks.plain import plain_scan
from experiments.benchmarks.timing import bandit_of, hardware, rates, seconds, shown, simulate
from gregret_jax.engines import driver
from gregret_jax.engines.accelerator.calibration import calibration, leap_price
from gregret_jax.engines.hardware import core_count
from gregret_jax.policies import POLICIES
from gregret_jax.policies.base import supports

HORIZON, CHECKPOINT = 200, 70
# The chance that a sound device fails one of the comparisons of laws.
FALSE_ALARM = 1e-3
# Greedy on Bernoulli arms turns on ties, which approximate division could break.
QUICK_LAWS = ["greedy bernoulli 3 scan", "moss gaussian 20 scan"]
OTHER_LAWS = [
    *("thompson bernoulli 3 scan", "kl-ucb bernoulli 3 scan", "ftl bernoulli 3 scan"),
    *("ucb1 beta 3 scan", "moss gaussian 3 leap", "ucb1 bernoulli 3 leap"),
    *("ucb1 poisson 3 scan", "thompson exponential 3 scan", "ucb1 empirical 3 scan"),
]
# The demo's worst case on a CPU, and by how much searches with other keys differ from it.
DEMO, DEMO_SPREAD = 1580, 3


def laws(quick):
    own = (
        f"{name} {'gaussian' if is_gaussian else 'bernoulli'}"
        for name, policy in POLICIES.items()
        for is_gaussian in [supports(policy, "gaussian")]
    )
    return QUICK_LAWS if quick else [*QUICK_LAWS, *OTHER_LAWS, *(f"{x} 3 scan" for x in own)]


def samples(law, runs, seed):
    """`[statistics, runs]`: the first arms' pulls, at a checkpoint and at the end."""
    name, rewards, arms, engine = law.split()
    bandit = bandit_of(rewards, np.linspace(0.7, 0.3, int(arms)))
    size = {"horizon": HORIZON, "runs": runs, "checkpoints": [CHECKPOINT, HORIZON]}
    played = gr.simulate(POLICIES[name](), bandit, key=jax.random.key(seed), engine=engine, **size)
    return played.checkpoint_pulls[..., :3].reshape(runs, -1).T


def use_the_cpu():
    os.environ["GREGRET_LAYOUT"] = "cpu"
    jax.config.update("jax_platforms", "cpu")


def compare_laws(names, runs):
    """With other keys on each side. Compiling takes most of the time, so each core does some."""
    print("| Law | Runs | Largest difference, in standard errors | Verdict |\n|---|---|---|---|")
    spawn, workers = multiprocessing.get_context("spawn"), min(-(-core_count() // 2), 8)
    with (
        concurrent.futures.ProcessPoolExecutor(workers, spawn) as device,
        concurrent.futures.ProcessPoolExecutor(-(-workers // 2), spawn, use_the_cpu) as cpu,
    ):
        sides = [
            pool.map(functools.partial(samples, runs=runs, seed=seed), names)
            for pool, seed in [(device, 2), (cpu, 1)]
        ]
        for law, *found in zip(names, *sides, strict=True):
            both = [np.vstack([x, x**2]) for x in found]
            errors = np.sqrt(sum(x.var(axis=1) for x in both) / runs) + 1e-9
            largest = np.abs((both[0] - both[1]).mean(axis=1) / errors).max()
            agrees = largest < stats.norm.isf(FALSE_ALARM / (2 * len(names) * len(errors)))
            print(f"| {law} | {runs:,} | {largest:.1f} | {verdict(agrees)} |", flush=True)
            yield law, agrees


def verdict(passed):
    return "passed" if passed else "FAILED"


def benchmark(arms, sizes):
    print("\n| Policy | K | Runs | Compiling | Rounds a second | Plain scan | Ratio |")
    print("|---" * 7 + "|")
    bandit = gr.instances.equal_gaps(arms, 0.1)
    for runs, horizon in sizes:
        for name in "ucb1", "moss":
            ours = functools.partial(simulate, POLICIES[name](), bandit, runs=runs, engine="scan")

            def plain(name=name, runs=runs, rounds=horizon // 10):
                return np.asarray(plain_scan(name, bandit.means, 1.0, rounds, runs))

            compiling, _ = seconds(functools.partial(ours, 1)), plain()
            timed = {"ours": (functools.partial(ours, horizon), runs * horizon)}
            rate = rates(timed | {"plain": (plain, runs * (horizon // 10))})
            figures = f"{rate['ours'] * 1e6:.2g} | {rate['plain'] * 1e6:.2g}"
            ratio = shown(rate["ours"] / rate["plain"])
            print(f"| {name} | {arms} | {runs:,} | {compiling:.0f} s | {figures} | {ratio} |")


def demo(arms, horizon):
    calls, real = [], driver.compiled

    def counted(*arguments, **options):
        function = real(*arguments, **options)
        return lambda *inputs: calls.append(None) or function(*inputs)

    problem = {"arms": arms, "horizon": horizon, "key": jax.random.key(0), "engine": "scan"}
    search = functools.partial(gr.worst_case, gr.MOSS(), gr.Power(0.5), **problem)
    first, started = seconds(search), time.perf_counter()
    with mock.patch.object(driver, "compiled", counted):
        worst = search(certify=False)
    print(
        f"\nThe search at K = {arms}, T = {horizon:,} found {worst.regret:,.1f} +- "
        f"{worst.stderr:.1f} in {time.perf_counter() - started:.1f} s and {len(calls)} calls to "
        f"the device. With compilation and certificates it took {first:.0f} s."
    )
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="run the accelerator's layout on a CPU")
    parser.add_argument("--quick", action="store_true", help="small problems, to check the script")
    options, started = parser.parse_args(), time.perf_counter()
    os.environ |= {"GREGRET_LAYOUT": "accelerator", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if options.cpu:
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() == "cpu":
        parser.error("JAX sees no accelerator; check the driver, or pass --cpu to run without one")
    print(f"{hardware()}\n")
    is_small = options.cpu or options.quick
    # First, while no other process is using the device.
    print(f"Up to 16 arms: {calibration(10)}\n\nMore arms: {calibration(100)}\n")
    print(f"The price of a leap: {leap_price(10)}\n")
    checks = dict(compare_laws(laws(options.quick), 2**13 if is_small else 2**16))
    sizes = [(4096, 1000)] if is_small else [(4096, 200_000), (2**20, 50_000)]
    benchmark(3 if options.quick else 10, sizes)
    if options.quick:
        demo(3, 200)
    else:
        worst = demo(10, 10_000)
        checks["the demo"] = abs(worst.regret - DEMO) < 4 * np.hypot(worst.stderr, DEMO_SPREAD)
    failed = [name for name, passed in checks.items() if not passed]
    print(
        f"\n{len(checks) - len(failed)} of {len(checks)} checks passed on "
        f"{jax.devices()[0].device_kind} in {time.perf_counter() - started:.0f} s"
        + f"; failed: {', '.join(failed)}"
        * bool(failed)
    )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
