"""MOSS's true constants: its computed worst case over the minimax rate, and the best c."""

import itertools

import jax
import numpy as np

import gregret_jax as gr
from experiments.report import arguments, options_with_docs, perform, power_of_ten, publish

# Each g, with its rate for K arms, T rounds and a sigma of 1.
RATES = {
    "identity": (gr.Identity(), lambda K, T: np.sqrt(K * T)),
    "sqrt": (gr.Power(0.5), lambda K, T: T * (K / T) ** 0.25),
    "square": (gr.Power(2), lambda K, T: K * np.log(T / K)),
    "hinge at 0.1": (gr.Hinge(0.1), lambda K, T: K * np.log(T / K)),
}
# The figure has more numbers of arms than these.
TABULATED = [2, 10, 100, 1000]


def run(report):
    arm_counts = report.size([2, 3, 5, 10, 30, 100, 300, 1000], [2, 10])
    shares = report.size([10**2, 10**4, 10**6, 10**9], [10**2])
    key, found = jax.random.key(0), {}
    # g innermost, since every g shares one table.
    for arms, share, name in itertools.product(arm_counts, shares, RATES):
        size = {"arms": arms, "horizon": arms * share, "key": key, "certify": False}
        found[name, arms, share] = gr.worst_case(gr.MOSS(), RATES[name][0], **size, steps=10)

    def scaled(name, arms, share, field="regret"):
        return getattr(found[name, arms, share], field) / RATES[name][1](arms, arms * share)

    headings = [f"T / K = {power_of_ten(share)}" for share in shares]
    for ax, name in zip(report.panels(len(RATES)), RATES, strict=True):
        values = [[scaled(name, arms, share) for share in shares] for arms in arm_counts]
        for column, marker, label in zip(np.transpose(values), "os^d", headings, strict=False):
            ax.plot(arm_counts, column, marker=marker, markersize=4, label=label)
        ax.set(title=name, xscale="log", xlabel="K", ylabel="worst case / rate", ylim=0)
        report.table(
            [name, *headings, "Theorems, lower", "Theorems, upper"],
            [
                [f"K = {arms}", *(f"{x:#.4g}" for x in row)]
                + [
                    f"{scaled(name, arms, shares[-1], x):.3g}"
                    for x in ("minimax_lower", "minimax_upper")
                ]
                for arms, row in zip(arm_counts, values, strict=True)
                if arms in TABULATED
            ],
        )
    report.figures[-1].axes[0].legend()

    rows, share = [], report.size(10**6, 10)
    for arms in report.size(TABULATED, [2]):
        rows.append([f"K = {arms}"])
        for g, rate in list(RATES.values())[: report.size(None, 1)]:
            size = {"arms": arms, "horizon": arms * share, "key": key, "certify": False}
            tuned = gr.tune(gr.MOSS(), g, parameters={"c": (0.02, 8)}, **size)
            rows[-1].append(
                f"c = {tuned.setting['c']:.2g}: {tuned.worst.regret / rate(arms, arms * share):.3g}"
            )
    report.table(["Best c", *RATES], rows)


def main():
    parser = arguments(__doc__)
    options = options_with_docs(parser, "constants.md")
    report = perform("constants", run, options)
    if options.docs:
        publish(report, options.out, "constants.md")


if __name__ == "__main__":
    main()
