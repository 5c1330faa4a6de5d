"""Draw rows of results, either as lines against one of their columns or as a ranking."""

import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import NullLocator

from gregret_jax.present import style
from gregret_jax.records import typeset
from gregret_jax.records.rows import (
    flags_of,
    has_only_the_trivial_bound,
    has_result,
    phrase,
    quantity_in,
    varying_axes,
    with_measures,
)
from gregret_jax.records.typeset import policy_name

X_LABELS = {
    "horizon": "horizon T",
    "alpha": "exponent α of g",
    "arms": "arms K",
    "sigma": "noise σ",
}
_BAND = {"linewidth": 7, "alpha": 0.2, "solid_capstyle": "butt"}


def label_axis(axis: Axis, rows: pd.DataFrame, form: str = "{}") -> None:
    """Label an axis with the quantity in these rows and in any that were drawn on it before.

    The quantity's name replaces the braces in `form`.
    """
    # Axes that were cleared have lost their label.
    before = vars(axis).get("_gregret_rows") if axis.get_label_text() else None
    drawn = pd.concat([before, rows.reindex(columns=["quantity", "settled"])], ignore_index=True)
    vars(axis)["_gregret_rows"] = drawn
    axis.set_label_text(
        textwrap.fill(form.replace("{}", quantity_in(drawn), 1), 34), parse_math=False
    )


def finished(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[has_result(rows)]


def lines_of(rows: pd.DataFrame, *but: str) -> dict[str, pd.DataFrame]:
    """Group the rows into lines, and return each line's rows by its legend label.

    There is a line for each combination of the settings that vary, except those in `but`.
    """
    axes = varying_axes(rows := with_measures(rows), *but)
    groups = [line for _, line in rows.groupby(axes, sort=False, dropna=False)] if axes else [rows]
    labels = rows["policy"].unique()
    names = dict(zip(labels, typeset.policy_names(labels), strict=True))
    firsts = (dict(line.iloc[0], policy=names[line["policy"].iloc[0]]) for line in groups)
    keys = (style.joined(phrase(axis, first[axis]) for axis in axes) for first in firsts)
    return dict(zip(keys, groups, strict=True))


def with_gap_axis(rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Add a column of gaps to plot against, and return the rows and that column's name.

    It holds each instance's largest gap, or its smallest positive gap if only that varies.
    """
    rows = rows[rows["gaps"].map(len) > 0]
    largest = rows["gaps"].map(np.max)
    smallest = rows["gaps"].map(lambda gaps: min(gaps[gaps > 0], default=0.0))
    if largest.nunique() == 1 < smallest.nunique():
        return rows.assign(**{"smallest gap": smallest}), "smallest gap"
    name = "gap" if largest.equals(smallest) else "largest gap"
    return rows.assign(**{name: largest}), name


def draw_against_gap(
    ax: Axes, x: str, rows: pd.DataFrame, label: str | None, number: int | None = None
) -> str:
    """Draw regret against the gap in column `x`, and return the colour.

    Each family of instances gets its own curve, since joining two would show a false jump.
    """
    number = style.next_series(ax) if number is None else number
    families = [family for _, family in rows.groupby(rows["gaps"].map(_family), sort=False)]
    for family in sorted(families, key=len, reverse=True):
        gaps = np.sort(np.stack(family["gaps"].tolist()))
        is_on_a_line = np.linalg.matrix_rank(gaps - gaps[0], 1e-4 * gaps.max()) <= 1
        colour, label = draw_line(ax, x, family, label, number, is_on_a_line), None
    return colour


def _family(gaps: np.ndarray) -> str:
    """Return a key for an instance's family: its number of arms, and how its gaps are spaced."""
    steps = np.diff(np.sort(gaps)[1:])
    kind = "equal" if not steps.any() else "even" if np.allclose(steps, steps[0]) else "other"
    return f"{len(gaps)} {kind}"


def draw_line(
    ax: Axes,
    x: str,
    rows: pd.DataFrame,
    label: str | None,
    number: int | None = None,
    is_joined: bool = True,
) -> str:
    """Draw the rows' regret against column `x`, and return the colour of the line."""
    rows = rows.sort_values(x, kind="stable")
    at, mean, stderr = (rows[name].to_numpy(float) for name in (x, "regret", "stderr"))
    flags = list(map(flags_of, rows.to_dict("records")))
    is_joined &= len(set(at)) == len(at)
    return style.draw_estimates(ax, at, mean, stderr, label, True, number, flags, is_joined)


def draw_bounds(
    ax: Axes, x: str, rows: pd.DataFrame, label: str | None, colour: str, theorems: bool
) -> None:
    """Draw the certified bounds as a band, and the theorems' bounds as lines.

    The theorems are drawn if `theorems` is true or if there is no band. An upper bound holds only
    for its own policy, so its legend entry has that policy's name and colour.
    """
    if not label and rows["policy"].nunique() == 1:
        label = rows["policy"].iloc[0]
    owner = label and policy_name(label)
    keys: dict[str, tuple] = {
        "upper": (style.joined(["upper bound", owner]), style.UPPER, colour),
        "lower": ("minimax lower bound", style.LOWER),
    }
    rows = rows.sort_values(x, kind="stable")
    names = ["certified_lower", "certified_upper", "minimax_lower", "minimax_upper"]
    # A bound of 0, or none, has no place on a logarithmic axis.
    bounds = rows.reindex(columns=names).astype(float).where(lambda value: value > 0)
    is_trivial = np.array(list(map(has_only_the_trivial_bound, rows.to_dict("records"))))
    bounds.loc[is_trivial, ["certified_upper", "minimax_upper"]] = np.nan
    has_band = bounds["certified_upper"].notna().any()
    shows_theorems = theorems or not (has_band or is_trivial.any())
    for side, look in {"upper": style.UPPER, "lower": style.LOWER}.items():
        if shows_theorems and bounds[f"minimax_{side}"].notna().any():
            ax.plot(rows[x].to_numpy(), bounds[f"minimax_{side}"].to_numpy(), color=colour, **look)
            style.add_key(ax, *keys[side])
    if has_band:
        least = bounds["certified_lower"].fillna(rows["regret"])
        ax.fill_between(rows[x], least, bounds["certified_upper"], color=colour, alpha=0.13, lw=0)
        style.add_key(ax, style.joined(["certified range", owner]), _BAND, colour)


def scale_axes(ax: Axes, x: str, rows: pd.DataFrame, always_log: bool = False) -> None:
    """Label both axes, and make each logarithmic if its values span a wide range."""
    ax.set_xlabel(X_LABELS.get(x, x))
    label_axis(ax.yaxis, rows)
    if x != "alpha" and rows[x].min() > 0 and (always_log or 8 * rows[x].min() < rows[x].max()):
        ax.set_xscale("log")
    if x in ("arms", "sigma", "horizon") and rows[x].nunique() <= (5 if x == "horizon" else 8):
        ticks = rows[x].unique()
        ax.set_xticks(
            ticks, [f"{value:,g}".replace("e+0", "e").replace("e+", "e") for value in ticks]
        )
        ax.xaxis.set_minor_locator(NullLocator())
    least, most = ax.dataLim.intervaly
    if rows["regret"].min() > 0 and (always_log or 0 < 20 * least < most):
        style.log_scale(ax, "y")


def draw_ranking(ax: Axes, problems: Mapping[str, pd.DataFrame], longest: int = 200) -> None:
    """Draw a row for each policy, with a marker for each problem, ranked by the first problem.

    If there is only one problem, tied policies share a grey band.
    """
    ordered = [rows.sort_values("regret", kind="stable") for rows in problems.values()]
    policies = list(pd.concat(ordered)["policy"].unique())
    for number, (label, rows) in enumerate(zip(problems, ordered, strict=True)):
        look, offset = style.series(number), 0.6 * ((number + 0.5) / len(problems) - 0.5)
        places = np.array([policies.index(x) for x in rows["policy"]]) + offset
        regrets, errors = (
            rows["regret"].to_numpy(),
            np.nan_to_num(2 * rows["stderr"].to_numpy(), posinf=0),
        )
        bars = ax.errorbar(regrets, places, xerr=errors, fmt=look.marker, color=look.colour, ms=4)
        bars[0].set(label=style.shown(label), gid=style.SERIES)
        style.mark_flags(ax, regrets, places, list(map(flags_of, rows.to_dict("records"))))
    labels = [style.shortened(x, longest) for x in typeset.policy_names(policies)]
    if len(problems) == 1 and "rank" in (rows := ordered[0].reset_index(drop=True)):
        for _, tied in rows[rows["tied"].eq(True)].groupby("rank"):
            ax.axhspan(tied.index[0] - 0.4, tied.index[-1] + 0.4, color="0.92", zorder=0)
        ranks = map(_rank_label, rows["rank"], rows["tied"].eq(True))
        labels = [style.joined(pair, "  ") for pair in zip(labels, ranks, strict=True)]
    style.name_rows(ax, labels)
    if len(problems) > 1:
        for place in range(1, len(policies)):
            ax.axhline(place - 0.5, color="0.9", linewidth=0.6, zorder=0)
    rivals = ordered[0].get("against", pd.Series()).dropna().unique()
    over = "".join(f" over {policy_name(x)}" for x in rivals if len(problems) == 1)
    label_axis(ax.xaxis, pd.concat(ordered), f"{{}}{over} ± 2 SE")
    regrets = pd.concat(ordered)["regret"]
    if len(problems) > 1 and 0 < 8 * regrets.min() < regrets.max():
        style.log_scale(ax, "x")
    else:
        ax.set_xlim(min(0, regrets.min()), 1.05 * ax.get_xlim()[1])


def _rank_label(rank: float, is_tied: bool) -> str:
    return "" if pd.isna(rank) else f"({rank:.0f}{'=' if is_tied else ''})"
