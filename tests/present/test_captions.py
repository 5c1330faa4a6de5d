"""A table or a figure says what it holds."""

import dataclasses
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from matplotlib.colors import same_color
from matplotlib.figure import Figure

import gregret_jax as gr

STORES = Path(__file__).parents[1] / "stores"
KEY, BANDIT = jax.random.key(0), gr.Gaussian([0.5, 0.4, 0.1])
POLICIES = {"A": gr.MOSS(), "B": gr.MOSS(8)}
SEARCH = {"arms": 3, "runs": 32, "steps": 2, "starts": 1, "key": KEY}


def axes():
    return Figure().subplots()


def ranked(g, horizon=200, policies=POLICIES):
    return gr.compare(policies, g, bandit=BANDIT, horizon=horizon, runs=256, key=KEY)


def caption_and_headings(table):
    caption, headings, *_ = str(table).splitlines()
    return caption, re.split("  +", headings)[1:]


@pytest.fixture(scope="module")
def worst_ranking():
    return gr.compare(POLICIES, gr.Identity(), arms=3, horizon=100, key=KEY)


@pytest.fixture(scope="module")
def runs():
    return gr.simulate(gr.MOSS(), BANDIT, horizon=200, runs=256, checkpoints=[100, 200], key=KEY)


@pytest.fixture(scope="module")
def searches():
    """MOSS has a certificate, and Uniform has only the trivial one."""
    saved = gr.WorstCase.load(STORES / "worst-case-format-1" / "moss.npz")
    trivial = gr.worst_case(gr.Uniform(), gr.Power(0.5), horizon=50, **SEARCH)
    return dataclasses.replace(saved, _saved_problem=None), trivial


def test_headings_hold_what_differs_and_the_caption_what_is_shared(worst_ranking):
    table = gr.table([worst_ranking, ranked(gr.CVaR(0.9))])
    assert caption_and_headings(table) == (
        "Value: rewards = gaussian, K = 3, sigma = 1.",
        [
            "worst-case regret, g = identity, T = 100",
            "CVaR at 0.9, (0.5, 0.4, 0.1), g = cvar:level=0.9, T = 200",
        ],
    )
    first, second = r"worst-case regret, $g(\Delta) = \Delta$, $T = 100$", "CVaR at 0.9"
    assert f"Policy & {first} & {second}, (0.5, 0.4, 0.1), $T = 200$ " in table.to_latex()
    ax = gr.plots.ranking([worst_ranking, ranked(gr.CVaR(0.9))], ax=axes())
    assert ax.get_xlabel() == "value ± 2 SE"
    assert ax.get_legend().get_texts()[0].get_text().startswith("worst-case regret")


def test_a_range_is_said_only_of_a_search(worst_ranking):
    narrow = gr.worst_case(
        gr.MOSS(), gr.Identity(), arms=3, horizon=100, gap_range=(0, 0.5), certify=False, key=KEY
    )
    headings = caption_and_headings(gr.table([worst_ranking, narrow, ranked(gr.Identity())]))[1]
    assert [x.partition("gap range = ")[2] for x in headings] == ["[0, 1]", "[0, 0.5]", ""]


def test_a_sweeps_caption_has_its_family_and_a_lone_estimate_claims_no_quantity(runs):
    stored = gr.load(STORES / "format-1" / "search")
    assert f"rewards = {stored.attrs['rewards']}" in caption_and_headings(gr.table(stored))[0]
    assert caption_and_headings(gr.table({"A": runs.estimate(gr.CVaR(0.9))}))[0] == "Value."


def test_a_stored_g_is_named_by_what_it_is_and_not_by_its_label():
    def identity(gap):
        return gap * gap

    folder = STORES / "format-1" / "simulate"
    for g, lead in ({"mine": gr.Identity()}, "Expected regret"), (identity, "Expected g-regret"):
        assert str(gr.table(gr.load(folder, g=g))).startswith(lead)


def test_a_users_headings_are_always_kept(worst_ranking):
    table = gr.table({"worst": worst_ranking, "risk": ranked(gr.CVaR(0.9))})
    assert caption_and_headings(table)[1] == ["worst", "risk"]
    assert caption_and_headings(gr.table({"only": worst_ranking}))[1] == ["only"]


def test_a_users_caption_stands_alone_and_a_flag_is_still_explained(searches):
    flagged = dataclasses.replace(searches[0], settled=False)
    latex = gr.table(flagged).to_latex("Up 5%")
    assert r"\caption{Up 5\%}" in latex.splitlines()
    assert "(u) unconfirmed" in latex.partition(r"\end{tabular}")[2]


def test_a_quantity_has_its_usual_name(runs):
    mistakes = ranked(gr.SimpleRegret(gr.Mistakes()))
    assert str(gr.table(mistakes)).startswith("Chance of a wrong arm: ")
    assert "chance of a wrong arm" in str(mistakes)
    assert gr.plots.ranking(mistakes, ax=axes()).get_xlabel() == "chance of a wrong arm ± 2 SE"
    assert gr.plots.regret_boxes(runs, ax=axes()).get_xlabel() == "final regret of a run"
    ax = gr.plots.regret_curve(runs, gr.Power(2), ax=axes())
    assert gr.plots.regret_curve(runs, ax=axes()).get_ylabel() == "regret ± 2 SE"
    assert gr.plots.regret_curve(runs, ax=ax).get_ylabel() == "g-regret ± 2 SE"


def test_a_column_has_one_number_of_decimals(searches):
    numbers = {"a": (362.6123, 3.2123), "b": (425.9581, 0.0171), "c": (500.0, 0.0)}
    results = {
        name: dataclasses.replace(searches[0], regret=regret, stderr=stderr)
        for name, (regret, stderr) in numbers.items()
    }
    cells = re.findall(r"[\d.]+ \+- [\d.]+", str(gr.table(results)))
    assert cells == ["362.61 +- 3.21", "425.96 +- 0.02", "500.00 +- 0.00"]


def test_a_trivial_bound_is_called_so_and_each_side_has_one_line(searches):
    trivial = searches[1]
    assert "& 50 (trivial) &" in trivial.to_latex()
    assert "minimax" not in repr(trivial)
    assert re.findall(r"\w+ \w+er bound(?=<)", trivial._repr_html_()) == [
        "trivial upper bound",
        "certified lower bound",
    ]
    skipped = dataclasses.replace(trivial, lower_certificate=None, upper_certificate=None)
    upper, lower = (x for x in repr(skipped).splitlines() if "bound" in x)
    assert upper == "trivial upper bound: 50 (T max g)"
    assert lower.startswith("minimax lower bound: ")


def test_a_worst_case_on_bernoulli_arms_shows_its_means(searches, worst_ranking):
    arms = gr.Bernoulli([0.625, 0.375, 0.375])
    worst = dataclasses.replace(searches[1], bandit=arms)
    context = {"rewards": "bernoulli"}
    ranking = gr.Ranking(
        dataclasses.replace(x, bandit=arms, _context=x._context | context) for x in worst_ranking
    )
    both = {"worst": worst, "default": worst, "notes": ()}
    tuning = gr.Tuning(setting={}, ranges={}, proved=False, _tried=None, **both)
    for text in repr(worst), worst.to_latex(), str(ranking), ranking.to_latex(), repr(tuning):
        assert "0.625, 0.375 (2 arms)" in text
    assert "0.625" in gr.plots.search_gaps(worst, ax=axes()).get_ylabel()


def test_the_marks_of_a_tail_stay_inside_the_runs_and_apart():
    bandit = gr.Gaussian([1, 0], 0.5)
    runs = gr.simulate(gr.Greedy(), bandit, horizon=3000, runs=256, key=KEY)
    ax = gr.plots.regret_distribution({"a": runs, "b": runs}, ax=axes())
    ends = np.concatenate([x.lines[2][0].get_segments()[0] for x in ax.containers])
    assert ends[:, 0].min() >= 0
    assert ends[:, 0].max() <= 3000
    assert len(set(ends[:, 1])) == 4


def test_a_band_names_its_policy_and_has_its_colour(searches):
    results = [dataclasses.replace(x, horizon=t) for x in searches[::-1] for t in (50, 100)]
    ax = gr.plots.worst_case_against("horizon", results, ax=axes())
    handles = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    assert [x for x in handles if "certified" in x] == ["certified range, MOSS"]
    assert same_color(handles["certified range, MOSS"].get_color(), handles["MOSS"].get_color())


def test_tex_is_verbatim_in_latex_and_its_source_elsewhere():
    label, heading, caption = gr.TeX(r"$c_1 = 3.9$"), gr.TeX(r"$\Delta$"), gr.TeX(r"At $T_0$")
    ranking = ranked(gr.Identity(), policies={label: gr.MOSS(), "$5_b$": gr.MOSS(8)})
    table = gr.table({heading: ranking, "50%": ranking})
    latex = table.to_latex(caption)
    assert r"Policy & $\Delta$ & 50\% \\" in latex
    assert r"\caption{At $T_0$}" in latex
    by_key = gr.table({label: ranking[0], "$5_b$": ranking[1]})
    for text in latex, ranking.to_latex(), by_key.to_latex():
        assert "$c_1 = 3.9$ & " in text
        assert r"\$5\_b\$ & " in text
    for text in str(table), table._repr_html_(), str(ranking), table.to_pandas().to_csv():
        assert "$c_1 = 3.9$" in text
    assert "$c_1 = 3.9$" in ranking.to_xarray()["policy"].values


def typeset(ax):
    """Each label with a $ in it, and whether it is drawn as mathematics."""
    ax.figure.savefig(io.BytesIO())
    texts = [*ax.get_yticklabels(), *(ax.get_legend().get_texts() if ax.get_legend() else [])]
    return {x.get_text(): x.get_parse_math() for x in texts if "_" in x.get_text()}


def test_tex_is_mathtext_in_every_plot(runs, searches):
    label, plain, plots = gr.TeX("$c_1$"), r"$\frac_$", gr.plots
    expected = {label: True, plain: False}
    for plot in (
        plots.regret_curve,
        plots.best_arm_share,
        plots.regret_boxes,
        plots.regret_distribution,
    ):
        assert typeset(plot({label: runs, plain: runs}, ax=axes())) == expected
        assert typeset(plot(runs, label=plain, ax=plot(runs, label=label, ax=axes()))) == expected
    ladder = gr.simulate(gr.MOSS(), gr.instances.equal_gaps(3, [0.1, 0.2]), horizon=9, key=KEY)
    assert typeset(plots.regret_against_gap({label: ladder, plain: ladder}, ax=axes())) == expected
    line = [dataclasses.replace(searches[1], horizon=t) for t in (50, 100)]
    ax = plots.worst_case_against("horizon", {label: line, plain: line}, ax=axes())
    assert typeset(ax) == expected
    ax = plots.worst_case_against("horizon", {plain: line, "b": line}, label=label, ax=axes())
    assert typeset(ax) == {r"$c_1$, \$\frac_\$": True, "$c_1$, b": True}
    ranking = ranked(gr.Identity(), policies={label: gr.MOSS(), plain: gr.MOSS(64)})
    assert typeset(plots.ranking(ranking, ax=axes())) == {
        "$c_1$  (1)": True,
        f"{plain}  (2)": False,
    }
    both = {gr.TeX("$T_1$"): ranking, "T_2": ranking}
    assert typeset(plots.ranking(both, ax=axes())) == expected | {"$T_1$": True, "T_2": False}


def printed_under_each_seed(*arguments):
    command = [sys.executable, Path(__file__).with_name("print_tables.py"), *arguments]
    return [
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}, text=True)
        for seed in ("0", "1", "3")
    ]


def test_stored_tables_do_not_depend_on_the_hash_seed():
    first, *others = printed_under_each_seed()
    assert others == [first, first]
    assert "my heading" in first


@pytest.mark.extended
def test_no_printed_table_depends_on_the_hash_seed(tmp_path):
    first, *others = printed_under_each_seed(tmp_path)
    assert others == [first, first]


@pytest.mark.extended
def test_measurements_of_different_problems_get_their_own_columns(key):
    def measured(policy, horizon):
        return gr.measure(policy, gr.Gaussian([1, 0]), horizon=horizon, key=key, max_runs=64)

    table = gr.table([measured(x, horizon) for x in (gr.UCB1(), gr.MOSS()) for horizon in (5, 9)])
    frame = table.to_pandas()
    assert frame.index.tolist() == ["ucb1", "moss"]
    assert frame.columns.get_level_values(0).unique().tolist() == ["T = 5", "T = 9"]
    assert "Expected regret: (1, 0)" in repr(table)


@pytest.mark.extended
def test_unequal_batches_and_a_sigma_for_each_arm_are_named_as_they_are(key):
    policies = [gr.Batched(gr.UCB1(), ends=[2, 4]), gr.Uniform()]
    bandit = gr.Gaussian([1, 0], gr.per_arm([0.5, 0.1]))
    ranking = gr.compare(policies, gr.Identity(), bandit=bandit, horizon=5, runs=8, key=key)
    latex = gr.table(ranking).to_latex()
    assert "UCB1, batches ending at 2, 4" in latex
    assert r"$\sigma = 0.5$" not in latex
