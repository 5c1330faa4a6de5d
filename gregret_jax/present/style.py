"""The look that all plots share."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter

from gregret_jax._support.markup import TeX
from gregret_jax._support.outputs import write_output
from gregret_jax.records.rows import FLAGS
from gregret_jax.records.typeset import policy_name

# Okabe and Ito's palette, which readers with any colour vision can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MARKERS = "osD^vPX*"
# Evenly dashed and dotted lines are kept for the bounds.
_LINE_STYLES = ["-", "-.", (0, (8, 1.5)), (0, (3, 1, 1, 1, 1, 1)), (0, (8, 1.5, 1, 1.5))]
# In inches: one column of a two-column paper.
_SIZE = 3.3, 2.6
_MARKERS_ON_A_CURVE = 5
UPPER: dict[str, Any] = {"linestyle": "--", "linewidth": 1}
LOWER: dict[str, Any] = {"linestyle": ":", "linewidth": 1.3}
SERIES = "gregret-series"
# A flagged point is drawn inside a larger marker.
_FLAG_MARKERS = {"dominated": "s", "unsettled": "o", "approached": "D", "incomplete": "^"}
# The ticks in each decade, for an axis whose ends differ by more than each ratio, and for the rest.
_LOG_TICKS = (300, (1,)), (20, (1, 3)), (5, (1, 2, 5))
_DENSE_LOG_TICKS = 1, 1.5, 2, 3, 4, 6, 8


class Series(NamedTuple):
    colour: str
    marker: str
    line: Any


def series(number: int) -> Series:
    """Return the style of a series. Markers and dashes vary too, so that it prints well in grey."""
    styles: list[Any] = [COLOURS, _MARKERS, _LINE_STYLES]
    return Series(*(each[number % len(each)] for each in styles))


def next_series(ax: Axes) -> int:
    """Return the number of series already drawn on these axes, which numbers the next one."""
    return len({x for line in ax.lines if (x := str(line.get_gid())).startswith(SERIES)})


def _inches(ax: Axes) -> float:
    return ax.figure.bbox.width / ax.figure.dpi


def new_panels(count: int) -> list[Axes]:
    """Return the axes of a new figure, side by side and each one column wide."""
    # Imported here, so that a caller with their own figure never starts a pyplot backend.
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(count * _SIZE[0], _SIZE[1]), dpi=150, layout="constrained")
    return list(figure.subplots(1, count, squeeze=False)[0])


def axes_or_new(ax: Axes | None) -> Axes:
    ax = new_panels(1)[0] if ax is None else ax
    if _inches(ax) < 4:
        ax.tick_params(labelsize="x-small")
        for label in ax.xaxis.label, ax.yaxis.label, ax.title:
            label.set_fontsize("small")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def draw_estimates(
    ax: Axes,
    x: np.ndarray,
    mean: np.ndarray,
    stderr: np.ndarray,
    label: str | None,
    points: bool,
    number: int | None = None,
    flags: Sequence[Sequence[str]] = (),
    is_joined: bool = True,
) -> str:
    """Draw a line in a band of two standard errors, and return its colour.

    `points` puts a marker on every point. `number` picks the style, by default the next unused
    one.
    """
    number = next_series(ax) if number is None else number
    style, spacing = series(number), 1 if points else max(len(x) // _MARKERS_ON_A_CURVE, 1)
    ax.plot(
        x,
        mean,
        color=style.colour,
        linestyle=style.line if is_joined else "",
        linewidth=1.2,
        marker=style.marker,
        markersize=3.5,
        # Staggered, so that the markers of close curves do not hide each other.
        markevery=((spacing - 1 - number * spacing // 4) % spacing, spacing),
        label=shown(policy_name(label)) if label else None,
        gid=f"{SERIES}-{number}",
    )
    if is_joined and len(x) == 1 and np.isfinite(stderr).all():
        ax.errorbar(x, mean, 2 * stderr, fmt="none", ecolor=style.colour, elinewidth=1)
    elif is_joined and np.isfinite(stderr).all():
        band = mean - 2 * stderr, mean + 2 * stderr
        ax.fill_between(x, *band, color=style.colour, alpha=0.25, linewidth=0)
    mark_flags(ax, x, mean, flags)
    return style.colour


def mark_flags(ax: Axes, x: np.ndarray, y: np.ndarray, flags: Sequence[Sequence[str]]) -> None:
    for flag, marker in _FLAG_MARKERS.items():
        if chosen := [i for i, each in enumerate(flags) if flag in each]:
            words = FLAGS[flag].words
            label = None if words in ax.get_legend_handles_labels()[1] else words
            look: dict[str, Any] = {"facecolors": "none", "edgecolors": "0.35", "linewidths": 0.6}
            ax.scatter(x[chosen], y[chosen], 55, marker=marker, label=label, zorder=3, **look)


def log_scale(ax: Axes, name: str) -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers on at least two ticks."""
    ax.set(**{f"{name}scale": "log"})
    axis = getattr(ax, f"{name}axis")
    low, high = axis.get_view_interval()
    steps = next((ticks for ratio, ticks in _LOG_TICKS if high > ratio * low), _DENSE_LOG_TICKS)
    axis.set(major_locator=LogLocator(subs=steps), minor_formatter=NullFormatter())
    axis.set_major_formatter("{x:,g}")


def shortened(label: str, longest: int = 32) -> str:
    return label if len(label) <= longest or isinstance(label, TeX) else label[: longest - 1] + "…"


def joined(parts: Iterable[str | None], separator: str = ", ") -> str:
    """Join the non-empty parts into one label, in which only the `TeX` parts are typeset."""
    given = [str(x) for x in parts if x]
    if any(isinstance(x, TeX) for x in given):
        return TeX(
            separator.join(x if isinstance(x, TeX) else x.replace("$", r"\$") for x in given)
        )
    return separator.join(given)


def shown(label: str) -> str:
    # Matplotlib leaves out a label that starts with an underscore.
    return type(label)(f" {label}") if label.startswith("_") else label


def typeset_only_tex(texts: Iterable[Text], labels: Iterable[str | None]) -> None:
    """Have each text drawn as mathtext if its label is `TeX`, and otherwise as it was typed."""
    for text, label in zip(texts, labels, strict=True):
        text.set_parse_math(isinstance(label, TeX))


def name_rows(ax: Axes, names: Sequence[Any]) -> None:
    """Label the rows of a plot that has one for each policy, from the top."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    typeset_only_tex(ax.get_yticklabels(), names)


def add_key(ax: Axes, label: str, style: dict[str, Any], colour: str = "0.35") -> None:
    """Add a legend entry for lines of this style, unless one with this label exists."""
    if all(line.get_label() != label for line in ax.lines):
        ax.plot([], [], color=colour, label=label, **style)


def plain_legend(ax: Axes, is_above: bool = False, **options: Any) -> None:
    """Draw a frameless legend, above the axes if asked to or if it would hide the lines."""
    entries = zip(*ax.get_legend_handles_labels(), strict=True)
    # List the series first, and then the entries for bounds and flags.
    ordered = sorted(entries, key=lambda entry: not str(entry[0].get_gid()).startswith(SERIES))
    if not ordered:
        return
    inches = _inches(ax)
    # In a figure one column wide, a long legend would cover the lines.
    if is_above or (len(ordered) > 3 and inches < 4):
        longest = max(len(label) for _, label in ordered)
        columns = max(int(inches / len(ax.figure.axes) / (0.058 * longest + 0.42)), 1)
        options |= {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": columns}
        options |= {"columnspacing": 0.8, "handlelength": 2.4, "handletextpad": 0.5}
    size = "x-small" if inches < 4 else "small"
    legend = ax.legend(*zip(*ordered, strict=True), frameon=False, fontsize=size, **options)
    typeset_only_tex(legend.get_texts(), (label for _, label in ordered))


def save(figure: Any, path: str | os.PathLike) -> None:
    """Write a figure, or the one that holds these axes, in the format that the path ends in.

    A PDF gets TrueType fonts, since many publishers refuse matplotlib's default Type 3 fonts.
    """
    figure = figure.figure
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(picture := io.BytesIO(), format=Path(path).suffix[1:].lower(), dpi=150)
    write_output(Path(path), picture.getvalue())
