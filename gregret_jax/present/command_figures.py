"""The figures that the commands save."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gregret_jax.estimation.runs import Runs
from gregret_jax.objectives.base import Loss
from gregret_jax.present import style
from gregret_jax.present.regret_plots import regret_curve, regret_distribution
from gregret_jax.present.search_plots import ranking, search_climb, search_gaps
from gregret_jax.records.rows import flags_of
from gregret_jax.search.result import WorstCase
from gregret_jax.tuning.comparison import Standing


def search_figure(worst: WorstCase, title: str) -> Figure:
    """Return a figure of a search: its climbs, its gaps, and its result beside any bounds."""
    widths = [4.2, 3.2, 4.6] if worst._can_be_bounded else [4.2, 3.2]
    figure = Figure(figsize=(sum(widths), 3.8), layout="constrained")
    climbs, gaps, *bounds = figure.subplots(1, len(widths), width_ratios=widths)
    search_climb(worst, ax=climbs).set_title("Climbs, one line a start")
    search_gaps(worst, ax=gaps).set_title("Gaps found (star: best arm)")
    if bounds:
        _draw_bounds(style.axes_or_new(bounds[0]), worst)
    figure.suptitle(title, parse_math=False, wrap=True)
    return figure


def curve_figure(
    runs: Runs, transforms: Mapping[str, Loss], title: str, level: float | None = None
) -> Figure:
    """Return a figure with a regret curve for each g.

    If `level` is given, a second panel shows the distribution of the final regret.
    """
    figure = Figure(figsize=(6.8 if level is None else 11, 4.2), layout="constrained")
    panels = figure.subplots(1, 1 if level is None else 2, squeeze=False)[0]
    for label, g in transforms.items():
        regret_curve(runs, g, label=f"g = {label}", ax=panels[0])
        if level is not None:
            regret_distribution(runs, g, level=level, label=f"g = {label}", ax=panels[1])
    panels[0].set_xlim(0, runs.horizon)
    figure.suptitle(title, parse_math=False, fontsize="medium")
    return figure


def ranking_figure(standings: Sequence[Standing], title: str) -> Figure:
    figure = Figure(figsize=(7.5, 1.4 + 0.35 * len(standings)), layout="constrained")
    ranking(standings, ax=figure.subplots())
    figure.suptitle(title, parse_math=False, fontsize="medium")
    return figure


def _draw_bounds(axes: Axes, worst: WorstCase) -> None:
    """Draw the lower bound, the worst case that was found, and the upper bound, side by side."""
    lower, upper = (worst._bound(side)[0].replace(" ", "\n", 1) for side in ("lower", "upper"))
    rows = [
        (lower, worst.certified_lower or worst.minimax_lower, "^", style.COLOURS[0]),
        ("found", worst.regret, "o", "black"),
        (upper, worst.certified_upper or worst.minimax_upper, "v", style.COLOURS[1]),
    ]
    values = [value for _, value, _, _ in rows if value is not None]
    for place, (_, value, marker, colour) in enumerate(rows):
        if value is None:
            axes.text(
                place, 0.5, "none\napplies", ha="center", transform=axes.get_xaxis_transform()
            )
            continue
        axes.plot(place, value, marker, color=colour, markersize=9)
        axes.annotate(
            f"{value:,.6g}", (place, value), (0, 9), textcoords="offset points", ha="center"
        )
    axes.margins(y=0.15)
    if min(values) > 0 and max(values) > 5 * min(values):
        style.log_scale(axes, "y")
    flags = [[], flags_of(worst._records()[0]), []]
    style.mark_flags(axes, np.arange(len(rows)), np.full(len(rows), worst.regret), flags)
    style.plain_legend(axes, loc="upper left")
    axes.set_xticks(range(len(rows)), [name for name, _, _, _ in rows])
    axes.set(title="Against the bounds", ylabel=worst._quantity, xlim=(-0.6, len(rows) - 0.4))
