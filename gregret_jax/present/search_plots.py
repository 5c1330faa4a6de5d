"""Plots of worst-case searches."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gregret_jax import naming
from gregret_jax._support import checks
from gregret_jax._support.errors import BadValue
from gregret_jax.objectives.transforms import exponent
from gregret_jax.present import lines, style
from gregret_jax.records.rows import FLAGS, flags_of, rows_of


def _alpha(text: str) -> float:
    g: Any = naming.transform(text) if naming.is_built_in(text) else None
    if (alpha := exponent(g)) is None:
        raise BadValue(f"a plot against alpha needs searches with g = Power(alpha), got {text}")
    return float(alpha)


def worst_case_against(
    variable: str,
    searches: Any,
    *,
    label: str | None = None,
    bounds: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot worst cases against "horizon", "alpha", "arms" or "sigma", with certified bounds.

    `searches` is what `load` gives for a sweep of searches, or a list of what `worst_case`, `tune`
    or `compare` returns. Where several share a value of `variable`, each policy and problem gets
    its own line. A single line also gets the theorems' bounds.
    """
    variable = checks.one_of("variable", variable, ["horizon", "alpha", "arms", "sigma"])
    rows = lines.finished(rows_of(searches))
    if "settled" not in rows or rows.empty:
        raise BadValue("these results hold no finished worst case; pass those of searches")
    if variable == "alpha":
        # A sweep may label a g with the user's own text, so look up the g behind each label.
        texts = {}
        if hasattr(searches, "data_vars"):
            texts = dict(zip(*(np.atleast_1d(searches[x]) for x in ("g", "g_text")), strict=True))
        rows = rows.assign(alpha=[_alpha(str(texts.get(g, g))) for g in rows["g"]])
    x = rows.reindex(columns=[variable])[variable]
    groups = {"": rows} if x.is_unique else lines.lines_of(rows, variable.replace("alpha", "g"))
    if x.nunique() < min(len(x), 2) or not all(
        line[variable].is_unique for line in groups.values()
    ):
        raise BadValue(f"searches must each have their own {variable}, got {x.tolist()}")
    ax = style.axes_or_new(ax)
    for name, line in groups.items():
        colour = lines.draw_line(ax, variable, line, name := style.joined([label, name]))
        if bounds:
            lines.draw_bounds(ax, variable, line, name, colour, theorems=len(groups) == 1)
    lines.scale_axes(ax, variable, rows, always_log=True)
    style.plain_legend(ax)
    return ax


def _one_search(result: Any) -> tuple[Any, dict[str, Any]]:
    """Return a single search and its row, given a `WorstCase`, a tuning or one cell of a sweep."""
    result = getattr(result, "worst", result)
    if len(rows := rows_of(result)) != 1 or "settled" not in rows:
        raise BadValue(
            f"this plot is of one search, got {len(rows)} results; choose one, as by sel"
        )
    return result, rows.to_dict("records")[0]


def search_climb(worst: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each start's regret at each step of one search, and the reported result."""
    worst, row = _one_search(worst)
    climbs = worst["climb"].values if hasattr(worst, "data_vars") else worst.history.regret
    climbs, ax = climbs.reshape(climbs.shape[-2:]), style.axes_or_new(ax)
    steps = np.arange(1, len(climbs) + 1)
    for start, regret in enumerate(climbs.T):
        line = style.series(start)
        ax.plot(steps, regret, linewidth=1, alpha=0.8, color=line.colour, linestyle=line.line)
    is_sampled = row["engine"] != "exact"
    result = "result from fresh runs" if is_sampled else "result"
    label = ", ".join([result, *(FLAGS[x].words for x in flags_of(row))])
    ax.axhline(row["regret"], color="black", label=label)
    ax.set(
        xlabel="step",
        ylabel=f"{row['quantity']},\nfrom the runs so far" if is_sampled else row["quantity"],
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False, fontsize="small")
    return ax


def search_gaps(worst: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the gap of each arm in the worst instance. A star marks the best arm."""
    is_plain = hasattr(worst, "gaps") and not hasattr(worst, "data_vars")
    found = worst if is_plain else pd.Series(_one_search(worst)[1])
    gaps, means = found.gaps, getattr(found, "means", None)
    arms, best, ax = np.arange(len(gaps)), np.flatnonzero(gaps == 0), style.axes_or_new(ax)
    ax.bar(arms, gaps, color=style.COLOURS[0])
    ax.plot(best, 0 * best, "*", color=style.COLOURS[1], markersize=12, clip_on=False)
    ax.set(
        xlabel="arm", ylabel="gap" if means is None else f"gap to the best mean, {max(means):.6g}"
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if is_plain and (names := getattr(worst, "names", None)):
        ax.set_xticks(arms, names, parse_math=False)
    return ax


def tuning(tuned: Any, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the settings that `tune` tried against a parameter, and the result from fresh runs.

    By default each parameter gets a panel of one figure, and the first panel is returned. On a
    given `ax` the default is the first parameter.
    """
    if not hasattr(tuned, "tried"):
        raise BadValue(f"this plot is of what tune returns, got a {type(tuned).__name__}")
    names, tried = list(tuned.setting), tuned.tried
    if parameter is None and len(names) > 1 and ax is None:
        panels = zip(names, style.new_panels(len(names)), strict=True)
        drawn = [tuning(tuned, name, ax=panel) for name, panel in panels]
        return drawn[0]
    name = checks.one_of("parameter", parameter or names[0], names)
    ax, values, worst = style.axes_or_new(ax), tried.iloc[:, names.index(name)], tuned.worst
    blue, red = style.COLOURS[:2]
    ax.errorbar(values, tried["regret"], 2 * tried["stderr"], fmt="none", ecolor=blue, lw=0.8)
    ax.plot(values, tried["regret"], "o", color=blue, markersize=3, label="tried")
    ax.plot(tuned.setting[name], worst.regret, "*", color=red, markersize=9, label="tuned")
    ax.set_xlabel(name)
    lines.label_axis(ax.yaxis, rows_of(worst))
    for axis, drawn in ("x", values), ("y", tried["regret"]):
        if 0 < 4 * drawn.min() < drawn.max():
            style.log_scale(ax, axis)
    style.plain_legend(ax, is_above=True)
    return ax


def ranking(standings: Any, *, ax: Axes | None = None) -> Axes:
    """Plot policies from best to worst, with two standard errors. Tied policies share a band.

    `standings` is what `compare`, `tune` or `load` returns, or a list or dict of those, as for
    `gr.table`. Each problem gets its own marker.
    """
    problems = lines.lines_of(lines.finished(rows_of(standings)), "policy")
    if not problems or not all(len(x) and x["policy"].is_unique for x in problems.values()):
        raise BadValue("a ranking needs one finished result for a policy and problem; pass a dict")
    lines.draw_ranking(ax := style.axes_or_new(ax), problems)
    # Put the legend above the axes, or its markers could be taken for results.
    style.plain_legend(ax, is_above=True)
    return ax
