"""Results as pandas, xarray, LaTeX, files, a paper's table and its figures."""

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
import xarray as xr
from custom_policies import ExploreThenCommit
from matplotlib.figure import Figure

import gregret_jax as gr

STORES = Path(__file__).parents[1] / "stores"
AWKWARD = "[π ≤ ∞] Δ_é 50% | 日 \\x"


@pytest.fixture(scope="module")
def worst():
    problem = {"arms": 3, "horizon": 50, "runs": 32, "steps": 4, "starts": 2}
    found = gr.worst_case(gr.MOSS(), gr.Power(0.5), **problem, key=jax.random.key(0))
    return dataclasses.replace(found, settled=True, dominated=False, notes=())


@pytest.fixture(scope="module")
def rankings():
    policies = {AWKWARD: gr.MOSS(), "same": gr.MOSS(), "timid": gr.MOSS(64)}
    problem = {"bandit": gr.Gaussian([0.5, 0.4, 0.1], 0.3), "horizon": 200, "runs": 512}
    transforms = gr.Identity(), gr.Power(0.5)
    return [gr.compare(policies, g, **problem, key=jax.random.key(0)) for g in transforms]


def test_runs_keep_their_numbers(key, tmp_path):
    bandit, g = gr.Gaussian([0.5, 0.4, 0.1]), gr.Power([1, 2])
    runs = gr.simulate(gr.MOSS(), bandit, horizon=9, runs=64, checkpoints=[0, 9], key=key)
    rows, data = runs.to_pandas(), runs.to_xarray(g)
    np.testing.assert_allclose(rows["regret"], 0.1 * rows["pulls_1"] + 0.4 * rows["pulls_2"])
    np.testing.assert_array_equal(data["regret"], runs.regret(g))
    np.testing.assert_array_equal(data["checkpoint_pulls"].sel(checkpoint=9)[1], runs.pulls)
    assert len(runs.to_pandas(g)) == 128
    assert runs.to_latex().count(r"\\") == 4


def test_results_keep_their_numbers(worst, rankings, tmp_path):
    (row,) = worst.to_pandas().to_dict("records")
    assert (row["policy"], row["g"], row["arms"]) == ("moss", "power:0.5", 3)
    assert (row["regret"], row["certified_upper"]) == (worst.regret, worst.certified_upper)
    data = rankings[0].to_xarray()
    assert data["regret"].sel(policy="timid") == rankings[0][-1].regret
    assert data["rank"].values.tolist() == [1, 1, 3]
    for result in (worst, rankings[0]):
        result.to_xarray().to_netcdf(tmp_path / "result.nc")
        xr.testing.assert_equal(xr.load_dataset(tmp_path / "result.nc"), result.to_xarray())


def test_a_table_has_the_best_in_bold_and_digits_by_the_error(worst, rankings):
    rows = gr.table(rankings).to_pandas()
    assert rows["g = identity"]["best"].tolist() == [True, True, False]
    results = {
        name: dataclasses.replace(worst, regret=regret, stderr=0.0234)
        for name, regret in {"a": 12.34567, "b": 12.36, "c": 12.5}.items()
    }
    lines = gr.table(results).to_latex(label="tab:x").splitlines()
    assert r"a & \textbf{12.346 $\pm$ 0.023} \\" in lines
    assert r"b & \textbf{12.360 $\pm$ 0.023} \\" in lines
    assert r"c & 12.500 $\pm$ 0.023 \\" in lines
    with pytest.raises(ValueError, match="two results are for moss"):
        gr.table(list(results.values()))


@pytest.mark.parametrize(
    ("change", "flag"),
    [
        ({"settled": False}, "unconfirmed"),
        ({"dominated": True}, "rough error"),
        ({"attained": False}, "approached"),
    ],
)
def test_a_flag_follows_its_number(worst, change, flag):
    flagged = dataclasses.replace(worst, attained=True, horizon=99)
    results = [dataclasses.replace(worst, attained=True), dataclasses.replace(flagged, **change)]
    table = gr.table(results)
    for text in (str(table), table.to_latex(), table._repr_html_(), results[1].to_latex()):
        assert flag in text
    assert flag not in results[0].to_latex()
    left, right = Figure().subplots(1, 2)
    gr.plots.worst_case_against("horizon", results, ax=left)
    gr.plots.ranking(results, ax=right)
    for ax in (left, right):
        (marks,) = (x for x in ax.collections if x.get_label() == flag)
        assert len(marks.get_offsets()) == 1
        assert worst.regret in marks.get_offsets()[0]


def test_stored_results_make_tables_and_figures():
    searches, simulations = (gr.load(STORES / "format-1" / x) for x in ("search", "simulate"))
    for data in (searches, simulations):
        table = gr.table(data).to_pandas().xs("regret", axis="columns", level=1)
        assert sorted(table.values.flat) == sorted(data["regret"].values.flat)
    cell = simulations.isel(policy=0, sigma=0, horizon=0, g=0)
    drawn = gr.plots.regret_curve(cell.isel(instance=0), ax=Figure().subplots()).lines[0]
    assert drawn.get_ydata().tolist() == [0, *cell["curve"][0].values]
    lines = gr.plots.regret_against_gap(cell, ax=Figure().subplots()).lines
    assert sorted(y for x in lines for y in x.get_ydata()) == sorted(cell["regret"].values)
    one = searches.isel(dict.fromkeys(searches["regret"].dims, 0))
    assert (
        gr.plots.search_climb(one, ax=Figure().subplots()).lines[-1].get_ydata()[0] == one["regret"]
    )


def test_the_distribution_has_every_run_and_marks_the_tail(key):
    runs = gr.simulate(gr.MOSS(), gr.Gaussian([0.5, 0.4, 0.1]), horizon=9, runs=64, key=key)
    curve, quantile, *_ = gr.plots.regret_distribution(
        runs, level=0.5, ax=Figure().subplots()
    ).lines
    assert curve.get_xdata().tolist() == sorted(runs.regret())
    assert quantile.get_xdata()[0] == sorted(runs.regret())[31]


def test_a_g_that_cannot_be_spelt_is_named_by_its_class(worst):
    class Curve(eqx.Module):
        knots: np.ndarray

        def __call__(self, gap):
            return gap * self.knots[0]

    assert dataclasses.replace(worst, g=Curve(np.ones(3))).to_pandas()["g"][0].endswith("Curve")


def test_labels_are_escaped(rankings):
    for text in (rankings[0].to_latex(), gr.table(rankings).to_latex(AWKWARD)):
        assert text.isascii()
        assert r"{[}\ensuremath{\pi} \ensuremath{\leq} \ensuremath{\infty}{]}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(worst, rankings, tmp_path):
    tables = [worst.to_latex(), rankings[0].to_latex(), gr.table(rankings).to_latex(AWKWARD, "t:a")]
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([start, *tables, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


@pytest.mark.extended
def test_a_console_that_lacks_a_letter_gets_its_code(tmp_path):
    (tmp_path / "means.csv").write_text("π,é\n0.5,0.4\n", encoding="utf-8")
    command = [sys.executable, "-m", "gregret_jax", "bounds", "--means=means.csv", "--horizon=9"]
    out = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "columns '\\u03c0', 'é'" in out.decode("cp1252")


def test_a_worst_case_is_saved_whole(worst, tmp_path):
    worst.save(path := tmp_path / "worst.npz")
    back = gr.WorstCase.load(path)
    for field in (x for x in dataclasses.fields(worst) if x.name[0] != "_"):
        before, after = (getattr(x, field.name) for x in (worst, back))
        np.testing.assert_equal(*(getattr(x, "__dict__", x) for x in (before, after)))
    assert back.to_latex() == worst.to_latex()
    with pytest.raises(ValueError, match=r"WorstCase\.load"):
        gr.load_policy(path)


def test_its_numbers_open_without_the_users_code(worst, tmp_path):
    own = dataclasses.replace(worst, policy=ExploreThenCommit(3.0), g=lambda gap: gap**0.5)
    own.save(path := tmp_path / "own.npz")
    back = gr.WorstCase.load(path)
    assert (back.to_latex(), str(back)) == (own.to_latex(), str(own))
    with pytest.raises(ValueError, match=r"WorstCase\.load.*g="):
        back.g(0.5)
    assert gr.WorstCase.load(path, policy=ExploreThenCommit()).policy == own.policy


def test_worst_case_format_1_still_opens():
    """The sample never changes."""
    worst = gr.WorstCase.load(STORES / "worst-case-format-1" / "moss.npz")
    assert (worst.policy, worst.g, worst.horizon) == (gr.MOSS(), gr.Power(0.5), 50)
    assert repr(worst) + "\n" == (STORES / "worst-case-format-1" / "moss.txt").read_text()
    assert (worst.minimax_lower, worst.minimax_upper) == pytest.approx((3.93395, 50), abs=1e-5)
    assert worst.history.gaps.shape == (4, 2, 3)


def test_worst_case_format_2_still_opens():
    """The sample never changes."""
    worst = gr.WorstCase.load(STORES / "worst-case-format-2" / "rival.npz")
    assert (worst.policy, worst.against, worst.horizon) == (gr.MOSS(8), gr.MOSS(1), 50)
    own, rival = (gr.exact_regret(x, worst.bandit, horizon=50) for x in (gr.MOSS(8), gr.MOSS(1)))
    assert worst.regret == pytest.approx(own - rival, rel=2e-3)
