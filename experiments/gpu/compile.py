"""Compile the engines for an H100, and hold what a round costs against the recorded budgets.

A case is "policy family arms" and perhaps one variation. Nothing is run, so no GPU is needed.
"""

import argparse
import concurrent.futures
import csv
import functools
import multiprocessing
import os
import re
import sys
import time
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import gregret_jax as gr
from experiments.benchmarks.timing import bandit_of
from experiments.gpu import h100
from experiments.gpu.hlo_costs import Costs, Module
from gregret_jax.engines import driver, hardware
from gregret_jax.engines.accelerator import fused
from gregret_jax.engines.leap import engine as leap
from gregret_jax.engines.leap.stride import Stride
from gregret_jax.estimation import play
from gregret_jax.estimation.recordings import Checkpoints, TimedTotals, Trajectory
from gregret_jax.policies import POLICIES
from gregret_jax.policies.base import supports

BUDGETS = Path(__file__).with_name("budgets.csv")
LANES, HORIZON, SLACK = 2**16, 1000, 1.05
# Their formulas for Bernoulli arms are not those for Gaussian ones.
TWO_FORMULAS = ("kl-ucb", "kl-ucb++", "imed", "bayes-ucb", "thompson")
VARIATIONS = [
    *("ucb1 gaussian 2", "moss gaussian 16", "ucb1 gaussian 1000"),
    *(f"ucb1 {x} 10" for x in ("bernoulli", "beta", "poisson", "exponential", "empirical")),
    *(f"{x} {y} 10" for x in ("kl-ucb", "imed", "thompson") for y in ("poisson", "exponential")),
    "ucb1 gaussian 10 timed",
    *(f"ucb1 gaussian 10 {x}" for x in ("checkpoints", "trajectory", "paired", "gradient")),
    # With the plain scan, these are the programs that a search runs.
    *(f"moss gaussian 10 {x}" for x in ("leap", "stride")),
    *("ucb1 bernoulli 10 leap", "ucb2 gaussian 10 leap"),
]
QUICK = [
    *("moss gaussian 10", "ucb1 gaussian 10 checkpoints", "bayes-ucb bernoulli 10"),
    *("ucb1 gaussian 10 gradient", "thompson gaussian 100", "moss gaussian 10 leap"),
]


def all_cases():
    for arms in 10, 100:
        for name, policy in POLICIES.items():
            # It loops until each run has a challenger, so a round's launches have no bound.
            if name == "top-two-thompson":
                continue
            is_gaussian = supports(policy, "gaussian")
            if is_gaussian:
                yield f"{name} gaussian {arms}"
            if not is_gaussian or name in TWO_FORMULAS:
                yield f"{name} bernoulli {arms}"
    yield from VARIATIONS


class Caught(Exception):
    pass


def catch(engine, job, *_):
    raise Caught(engine, job)


def compiled_text(name, rewards, arms, variation=None):
    """What `simulate` would hand to the device."""
    policy, means = POLICIES[name](), np.linspace(0.9, 0.1, int(arms))
    bandit = bandit_of(rewards, means)
    options = {"horizon": HORIZON, "runs": LANES, "key": jax.random.key(0), "engine": "scan"}
    if variation == "gradient":

        def regret(means):
            return gr.expected_regret(policy, bandit_of(rewards, means), gr.Power(2), **options)

        return h100.optimised_text(jax.value_and_grad(regret), np.float32(bandit.means))
    request = play.RunRequest(policy, bandit, HORIZON, options["key"], options["runs"], "scan")
    changes = {
        "checkpoints": {"recordings": (Checkpoints(np.arange(10, HORIZON, 20), 0),)},
        "trajectory": {"recordings": (Trajectory(),)},
        "paired": {"noise": "arm"},
        "timed": {"recordings": (TimedTotals((gr.Timed.discount(0.999),), False),)},
        "leap": {"engine": "leap"},
        "stride": {"engine": Stride()},
    }.get(variation, {})
    try:
        with mock.patch.multiple(play, run_eagerly=catch, tiling=mock.Mock()):
            play.play(request._replace(**changes))
    except Caught as caught:
        engine, job = caught.args
    with jax.enable_x64(engine.needs_float64):
        weights, horizon = job.numbers.weights, job.numbers.horizon
        lanes, seeds = job.take(np.arange(LANES, dtype=np.int32))
        taken = lanes, jax.eval_shape(driver._streams, seeds)
        begin = functools.partial(driver._begin, engine, job.program)
        tile = jax.eval_shape(begin, taken, weights, horizon, job.numbers.checkpoints)
        advance = functools.partial(driver._advance, engine, job.program)
        return h100.optimised_text(advance, tile, weights, horizon, np.int32(1), donate_argnums=0)


def measure(case):
    """The costs of a round, or of a leap or a stride, and the seconds that compiling took."""
    h100.device()
    started = time.perf_counter()
    module = Module(compiled_text(*case.split()))
    steps = leap.BLOCK if case.endswith(("leap", "stride")) else fused.STRETCH
    # Under a user's jit the horizon is a constant, so that no loop's length is open.
    trip, between = module.main_loop(), 1 / steps
    if trip is None:
        trip, steps, between = module.whole(), HORIZON, 0
    costs = Costs(round(trip.launches / steps, 2), trip.waits / steps, trip.bytes / steps / LANES)
    return costs, between, time.perf_counter() - started


def read_budgets():
    with BUDGETS.open(newline="") as file:
        return {case: Costs(*map(float, rest)) for case, *rest in list(csv.reader(file))[1:]}


def write_budgets(budgets):
    rows = [(case, *(f"{x:.4g}" for x in budgets[case])) for case in all_cases() if case in budgets]
    with BUDGETS.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("case", *Costs._fields), *rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match this")
    parser.add_argument("--record", action="store_true", help="make the results the new budgets")
    parser.add_argument("--quick", action="store_true", help="one case of each main kind")
    options = parser.parse_args()
    cases = [x for x in (QUICK if options.quick else all_cases()) if re.search(options.pattern, x)]
    if not cases:
        parser.error(f"no case matches {options.pattern!r}; see {BUDGETS.name} for their names")
    os.environ |= {"GREGRET_LAYOUT": "accelerator", "JAX_PLATFORMS": "cpu"}
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3"}

    budgets, over = read_budgets(), []
    print("| Case | Launches | Waits inside | Waits between | Bytes a run | Compiling | Budget |")
    print("|---" * 7 + "|")
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(min(hardware.core_count(), 8), spawn) as pool:
        for case, (costs, between, seconds) in zip(cases, pool.map(measure, cases), strict=True):
            if options.record:
                write_budgets(budgets := read_budgets() | {case: costs})
            budget = budgets.get(case, Costs(0, 0, 0))
            if any(x > SLACK * most for x, most in zip(costs, budget, strict=True)):
                over.append(case)
            verdict = "OVER {:g}, {:g}, {:g}".format(*budget) if case in over else "kept"
            figures = (
                f"{costs.launches:.2f} | {costs.waits:.2g} | {between:.3f} | {costs.bytes:,.0f}"
            )
            print(f"| {case} | {figures} | {seconds:.0f} s | {verdict} |", flush=True)
    print(
        f"{len(cases)} cases compiled for an H100 with JAX {jax.__version__}, and none run: "
        + (f"{len(over)} over budget ({'; '.join(over)})" if over else "all within budget")
    )
    sys.exit(bool(over))


if __name__ == "__main__":
    main()
