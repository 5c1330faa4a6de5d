"""Print tables in every form. Given a folder to work in, it also prints ones that it computes."""

import sys
import tempfile
from pathlib import Path

import jax

import gregret_jax as gr
from gregret_jax.cli import main
from gregret_jax.records.listing import listing_of
from gregret_jax.records.rows import as_csv, rows_of

STORES = Path(__file__).parents[1] / "stores"


def show(results):
    table, rows = gr.table(results), rows_of(results)
    print(table, table._repr_html_(), table.to_latex(), table.to_pandas().to_csv(), sep="\n")
    print(as_csv(rows))
    if hasattr(results, "data_vars"):
        print(listing_of(rows).latex(), listing_of(rows)._repr_html_())


def show_stored():
    simulated = gr.load(STORES / "format-1" / "simulate")
    one, other = (simulated.isel(instance=[i], g=[0], horizon=[0], sigma=[0]) for i in (0, 1))
    worst = gr.WorstCase.load(STORES / "worst-case-format-1" / "moss.npz")
    for results in simulated, worst, {"my heading": one, "another": other}:
        show(results)


def show_computed(folder):
    key, policies = jax.random.key(0), [gr.MOSS(), gr.UCB1()]
    size = {"runs": 32, "key": key}
    worst = gr.compare(policies, gr.Identity(), arms=3, horizon=20, **size)
    bandit = gr.Gaussian([0.5, 0.4, 0.1])
    risk = gr.compare(policies, gr.CVaR(0.9), bandit=bandit, horizon=40, **size)
    search = gr.worst_case(gr.UCB1(), gr.Power(0.5), arms=3, horizon=20, steps=3, **size)
    for each in worst, risk, search:
        print(each, each._repr_html_(), each.to_latex(), each.to_pandas().to_csv(), sep="\n")
    spec = {
        "policies": ["moss", "ucb1"],
        "g": ["identity", "sqrt"],
        "horizon": [10, 20],
        "runs": 32,
    }
    gr.sweep(spec | {"instances": [[0.5, 0.4, 0.1], [0.5, 0.2, 0.2]]}, folder)
    swept, searched = gr.load(folder), gr.load(STORES / "format-1" / "search")
    for results in swept, searched, [worst, risk, search, swept], {"worst": worst, "risk": risk}:
        show(results)
    line = "compare --policy moss --policy ucb1 --means 0.5,0.4,0.1 --horizon 9"
    assert main(line.split()) == 0


show_stored()
for parent in sys.argv[1:]:
    show_computed(tempfile.mkdtemp(dir=parent))
