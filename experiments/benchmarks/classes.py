"""Time a search and a certificate over all subgaussian noise, beside those on Gaussian arms."""

import argparse
import statistics
import time

import jax

import gregret_jax as gr
from experiments.benchmarks.timing import hardware


def seconds(call, repeats):
    """The median time over several keys, once compiled."""
    times = []
    for seed in range(1 + repeats):
        started = time.perf_counter()
        call(jax.random.key(seed))
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def show(name, function, policy, repeats, size, **plain_options):
    def timed(**options):
        return seconds(lambda x: function(policy, gr.Power(0.5), **size, **options, key=x), repeats)

    plain, whole = timed(**plain_options), timed(rewards="subgaussian")
    work = f"{name}, {type(policy).__name__}, T = {size['horizon']:.0e}"
    print(f"| {work} | {plain:.3g} s | {whole:.3g} s | {whole / plain:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small problem, to check the script")
    quick = parser.parse_args().quick
    print(f"{hardware()}\n\n| Work | Gaussian | Subgaussian | Ratio |\n|---|---|---|---|")
    size = {"arms": 2, "horizon": 30, "runs": 8} if quick else {"arms": 10, "horizon": 10**4}
    for policy in [gr.MOSS()] if quick else [gr.MOSS(), gr.UCB1(), gr.Thompson()]:
        options = size | {"certify": False}
        show("Search", gr.worst_case, policy, 1 if quick else 3, options, engine="scan")
    for policy in [gr.MOSS()] if quick else [gr.MOSS(), gr.UCB1()]:
        for horizon in [100] if quick else [10**4, 10**12]:
            show("Certificate", gr.certified_upper, policy, 1, {"arms": 10, "horizon": horizon})


if __name__ == "__main__":
    main()
