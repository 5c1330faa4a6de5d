"""Plots and notebook displays show the results' own numbers."""

import dataclasses
import io
import subprocess
import sys

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure

import gregret_jax as gr
from gregret_jax import plots

BANDIT = gr.Gaussian([1, 0.5, 0], 0.1)
ROUNDS = [1000, 0, 10, 100]
AWKWARD = "<b>50% $a_b</b> $\\frac$"


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def searches():
    problem = {"arms": 3, "runs": 32, "steps": 4, "starts": 2, "key": jax.random.key(0)}
    return [gr.worst_case(gr.MOSS(), gr.Power(1), horizon=t, **problem) for t in (200, 50)]


def played(policy, key, bandit=BANDIT):
    return gr.simulate(policy, bandit, horizon=1000, runs=64, checkpoints=ROUNDS, key=key)


def dashed(ax):
    return next(line for line in ax.lines if line.get_linestyle() == "--").get_ydata()


def test_a_regret_curve_has_the_means_their_band_and_the_bound(ax, key):
    runs = played(gr.UCB1(8), key)
    assert plots.regret_curve(runs, policy=gr.UCB1(8), bandit=BANDIT, ax=ax) is ax
    curve, order = runs.curve(), np.argsort(ROUNDS)
    np.testing.assert_array_equal(ax.lines[0].get_data(), [sorted(ROUNDS), curve.mean[order]])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(curve.mean[0] + 2 * curve.stderr[0])
    theorem = gr.bounds.mm_theorem_3(BANDIT, gr.Identity(), horizon=[100, 1000], a=8)
    np.testing.assert_allclose(dashed(ax), [0, 10, *theorem])


def test_a_policy_tuned_to_the_horizon_is_not_given_the_bound_of_a_shorter_one(ax, key):
    plots.regret_curve(played(gr.MOSS(), key), policy=gr.MOSS(), bandit=BANDIT, ax=ax)
    final = gr.bounds.instance_upper(gr.MOSS(), BANDIT, gr.Identity(), horizon=1000)
    np.testing.assert_allclose(dashed(ax), np.minimum(sorted(ROUNDS), final))


@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_labels_stay_text_and_lines_get_their_own_colours(ax, key, kind):
    runs = played(gr.MOSS(), key)
    plots.regret_curve(runs, gr.Power([1, 2]), label=[AWKWARD, "_private"], ax=ax)
    plots.regret_curve(runs, label="third", ax=ax)
    ax.figure.savefig(io.BytesIO(), format=kind)
    texts = [text.get_text().strip() for text in ax.get_legend().get_texts()]
    assert texts[:3] == [AWKWARD, "_private", "third"]
    assert len({line.get_color() for line in ax.lines}) == 3


def test_regret_against_the_gap(ax, key):
    bandit = gr.instances.equal_gaps(3, [1, 0.01, 0.1], sigma=0.1)
    runs = played(gr.MOSS(), key, bandit)
    plots.regret_against_gap(runs, policy=gr.MOSS(), bandit=bandit, ax=ax)
    expected = [[0.01, 0.1, 1], runs.estimate().mean[[1, 2, 0]]]
    np.testing.assert_array_equal(ax.lines[0].get_data(), expected)
    assert (dashed(ax) > expected[1]).all()


def test_worst_cases_are_drawn_between_their_bounds(ax, searches):
    plots.worst_case_against("horizon", searches, ax=ax)
    drawn = [line.get_ydata().tolist() for line in ax.lines if len(line.get_ydata())]
    names = ("regret", "minimax_upper", "minimax_lower")
    assert drawn == [[getattr(worst, name) for worst in searches[::-1]] for name in names]


def test_a_search_shows_its_climbs_and_gaps(searches):
    worst, (left, right) = searches[0], Figure().subplots(1, 2)
    climbs = [line.get_ydata() for line in plots.search_climb(worst, ax=left).lines[:-1]]
    np.testing.assert_array_equal(climbs, worst.history.regret.T)
    bars = plots.search_gaps(worst, ax=right).patches
    assert [bar.get_height() for bar in bars] == worst.gaps.tolist()


def test_a_plot_that_would_mislead_is_refused(ax, key, searches):
    runs = played(gr.MOSS(), key)
    with pytest.raises(ValueError, match="other gaps"):
        plots.regret_curve(runs, policy=gr.MOSS(), bandit=gr.Gaussian([1, 0.9, 0]), ax=ax)
    with pytest.raises(TypeError, match="both policy= and bandit="):
        plots.regret_curve(runs, policy=gr.MOSS(), ax=ax)
    with pytest.raises(ValueError, match="each of the 2 lines"):
        plots.regret_curve(runs, gr.Power([1, 2]), label="one", ax=ax)
    with pytest.raises(ValueError, match="one batch axis"):
        plots.regret_against_gap(runs, ax=ax)
    with pytest.raises(ValueError, match="their own alpha"):
        plots.worst_case_against("alpha", searches, ax=ax)
    assert not ax.lines


def test_results_display_as_tables(key, searches):
    worst = dataclasses.replace(searches[0], notes=("<b>note</b>",))
    assert "&lt;b&gt;note" in worst._repr_html_()
    assert "with no simulation" in worst._repr_html_()
    assert "9 fresh runs" in dataclasses.replace(worst, final_runs=9, engine="scan")._repr_html_()
    runs = played(gr.MOSS(), key)
    assert runs._repr_html_().count("<tr>") == 1 + BANDIT.arms
    assert "And 10 more" in runs.estimate(gr.Power(np.arange(30)))._repr_html_()
    verdicts = gr.bounds.explain(gr.UCB1(1), gr.Identity(), arms=3, horizon=100)
    assert "needs a &gt; 2" in verdicts._repr_html_()


@pytest.mark.extended
def test_plots_load_on_first_use_and_make_their_own_figure():
    script = """
import sys, numpy as np, types, gregret_jax as gr
assert "matplotlib" not in sys.modules
print(len(gr.plots.search_gaps(types.SimpleNamespace(gaps=np.arange(3.0))).patches))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "3\n"
