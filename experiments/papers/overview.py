"""The README's figure: the demo's worst case among equal gaps, and between the bounds."""

import jax
import numpy as np

import gregret_jax as gr
from experiments.report import main


def run(report):
    policy, g, horizon = gr.MOSS(), gr.Power(0.5), report.size(10_000, 300)
    horizons = report.size([100, 1000, 100_000], [100])
    budget = report.size({"runs": 64, "steps": 30, "starts": 2}, {"runs": 16, "steps": 2})
    searches = [
        gr.worst_case(policy, g, arms=10, horizon=t, key=report.key(), **budget) for t in horizons
    ]
    demo = report.size({}, budget)
    worst = gr.worst_case(policy, g, arms=10, horizon=horizon, key=jax.random.key(0), **demo)
    bandit = gr.instances.equal_gaps(10, np.geomspace(0.001, 1, 25))
    runs = gr.simulate(policy, bandit, horizon=horizon, runs=1024, key=report.key())

    left, right = report.panels(2)
    gr.plots.regret_against_gap(runs, g, label="nine equal gaps", ax=left)
    left.plot(worst.gaps.max(), worst.regret, "k*", markersize=12, label="found by the search")
    left.set(title=f"MOSS, $g$ = sqrt, $K$ = 10, $T$ = {horizon:,}", ylabel="g-regret", ylim=0)
    left.legend(loc="lower center")
    gr.plots.worst_case_against("horizon", [worst, *searches], label="MOSS", ax=right)
    right.set_title("The worst case between its bounds")


if __name__ == "__main__":
    main(run)
