"""A report's figures: one for each axis that varies, with a line for each policy."""

import functools
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gregret_jax.present import lines, style
from gregret_jax.present.regret_plots import draw_curve
from gregret_jax.present.simulated import Stored
from gregret_jax.records.rows import described, quantity_in

_MOST_PANELS, _MOST_POLICIES, _MOST_RANKED, _COLUMNS = 9, 21, 30, 3

Draw = Callable[[Axes, pd.DataFrame], None]


def figures_of(data: xr.Dataset, rows: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    """Yield the caption and the figure for each plot in a sweep's report."""
    if (rows := lines.finished(rows)).empty:
        return
    axes = ["g", "arms" if "settled" in rows else "instance", "sigma", "horizon"]
    numbers = {policy: i for i, policy in enumerate(rows["policy"].unique()[:_MOST_POLICIES])}
    drawn, quantity = rows[rows["policy"].isin(numbers)], quantity_in(rows)
    bands = f"{'Narrow bands' if 'settled' in rows else 'Bands'} are two standard errors."
    if len(drawn) < len(rows):
        bands += f" Only the first {_MOST_POLICIES} policies are drawn."

    for axis in axes[1:]:
        part, x, others = drawn, axis, [other for other in axes if other != axis]
        if axis == "instance":
            # Instances are drawn by their gaps, with each number of arms in its own panel.
            (part, x), others = lines.with_gap_axis(drawn), [*others, "arms"]
        if part.groupby([*others, "policy"])[x].nunique().max() > 1:
            caption = f"The {quantity} against the {lines.X_LABELS.get(x, x)}. {bands}"
            yield _panels(caption, part, others, functools.partial(_draw_against, x, numbers))

    def curves(ax: Axes, part: pd.DataFrame) -> None:
        for row in part.to_dict("records"):
            draw_curve(ax, Stored(data, row), row["policy"], numbers[row["policy"]])
        ax.set(xlabel="round", ylabel=quantity_in(part))

    def ranking(ax: Axes, part: pd.DataFrame) -> None:
        lines.draw_ranking(ax, {"": part.nsmallest(_MOST_RANKED, "regret")}, longest=32)

    if "curve" in data:
        yield _panels(f"Regret curves. {bands}", drawn, axes, curves)
    caption = f"The policies by {quantity}, up to the best {_MOST_RANKED}."
    height = 1.4 + 0.25 * min(rows["policy"].nunique(), _MOST_RANKED)
    yield _panels(f"{caption} Bars are two standard errors.", rows, axes, ranking, height)


def _panels(
    caption: str, rows: pd.DataFrame, by: list[str], draw: Draw, height: float = 3.1
) -> tuple[str, Figure]:
    """Return a caption and a figure with one panel for each group of the rows, grouped `by`."""
    groups = rows.groupby(by, sort=False)
    keys: list[Any] = list(groups.groups)
    chosen = np.unique(np.linspace(0, len(keys) - 1, _MOST_PANELS).round().astype(int))
    if len(chosen) < len(keys):
        caption += f" These are {len(chosen)} evenly spaced panels of {len(keys):,}."
    columns = 2 if len(chosen) == 4 else min(len(chosen), _COLUMNS)
    count = -(-len(chosen) // columns)
    figure = Figure(figsize=(max(4 * columns, 6), height * count + 0.6), layout="constrained")
    legend: dict[str, Any] = {}
    for position, number in enumerate(chosen, 1):
        ax = style.axes_or_new(figure.add_subplot(count, columns, position))
        draw(ax, groups.get_group(keys[number]))
        name = described(dict(zip(by, keys[number], strict=True)), by)
        title = "\n".join(textwrap.wrap(name, 44, max_lines=3, placeholder="…"))
        ax.set_title(title, fontsize="small", parse_math=False)
        legend |= {
            label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
    figure.get_layout_engine().set(hspace=0.08)  # type: ignore[union-attr, call-arg]
    if legend:
        legend = dict(sorted(legend.items(), key=lambda item: item[1].get_gid() is None))
        labels = list(map(style.shortened, legend))
        look: Any = {"ncols": columns + 1, "frameon": False, "fontsize": "small"}
        key = figure.legend(legend.values(), labels, loc="outside lower center", **look)
        style.typeset_only_tex(key.get_texts(), labels)
    return caption, figure


def _draw_against(x: str, numbers: dict[str, int], ax: Axes, rows: pd.DataFrame) -> None:
    """Draw each policy's regret against `x`, in the style that `numbers` gives that policy."""
    draw = lines.draw_line if x in lines.X_LABELS else lines.draw_against_gap
    for policy, line in rows.groupby("policy", sort=False):
        colour = draw(ax, x, line, policy, numbers[policy])
        lines.draw_bounds(ax, x, line, policy, colour, theorems=False)
    lines.scale_axes(ax, x, rows)
