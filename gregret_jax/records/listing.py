"""The table with a line for each estimate, its bounds and its flags."""

import itertools
from typing import Any, NamedTuple

import pandas as pd

from gregret_jax._support.display import common_decimals, estimate_note, with_error, worst_instances
from gregret_jax._support.markup import TEMPLATES, latex_number, latex_table, latex_text
from gregret_jax.bounds.record import RATE_NOTE, shown
from gregret_jax.records import typeset
from gregret_jax.records.rows import (
    AXIS_NAMES,
    FLAGS,
    axis_value,
    described,
    flags_of,
    has_only_the_trivial_bound,
    has_result,
    quantity_in,
)

_BOUND_NAMES = {
    "instance_upper": "upper bound",
    "asymptotic_rate": "Lai-Robbins constant",
    "minimax_lower": "lower bound",
    "certified_lower": "certified lower",
    "certified_upper": "certified upper",
    "minimax_upper": "upper bound",
}
_CERTIFIED_NOTE = (
    "The worst case is at most the certified upper bound, and no policy's is below the certified "
    "lower one; each holds with a confidence of at least 0.999."
)
_TRIVIAL_NOTE = "trivial: T max g, which bounds every policy, since no closer bound is proved."
_THIN_TAIL = "few runs in the tail"
_CONDITIONAL_NOTE = (
    "conditional: The certificate assumes a property of the policy that was tested but not proved."
)


class Listing(NamedTuple):
    """A table of results as text, with its caption and notes."""

    #: The values of the axes that all rows share, such as "g = sqrt, K = 5".
    caption: str
    headings: list[str]
    #: Whether each column holds numbers.
    numeric: list[bool]
    rows: list[list[str]]
    notes: list[str]
    #: The last three fields are for LaTeX: the axis shown in each leading column, the values that
    #: all rows share, and the notes without their advice.
    axes: list[str]
    shared: dict[str, Any]
    notes_for_a_paper: list[str]

    def _repr_html_(self) -> str:
        return TEMPLATES.get_template("table.html").render(self._asdict())

    def latex(self, title: str = "", environment: str = "table") -> str:
        columns = []
        for axis, numeric, cells in itertools.zip_longest(
            self.axes, self.numeric, zip(*self.rows, strict=True)
        ):
            plain = map(latex_number if numeric else latex_text, cells)
            columns.append(typeset.values(axis, cells) if axis in AXIS_NAMES else list(plain))
        symbols = [typeset.SYMBOLS.get(axis) for axis in self.axes]
        headings = [x or latex_text(y) for x, y in itertools.zip_longest(symbols, self.headings)]
        parts = latex_text(title), typeset.problem(self.shared, self.shared)
        caption = "".join(f"{x}. " for x in parts if x)
        caption += latex_number(" ".join(self.notes_for_a_paper))
        lines = zip(*columns, strict=True)
        return latex_table(headings, lines, self.numeric, caption, None, environment)


def listing_of(rows: pd.DataFrame, most: int | None = None) -> Listing:
    """Return the table for these rows, or for the first `most` of them."""
    axes = [axis for axis in AXIS_NAMES if axis in rows]
    varying = [axis for axis in axes if rows[axis].nunique() > 1] or ["policy"]
    records, is_search = rows.head(most or len(rows)).to_dict("records"), "settled" in rows
    columns = [
        (AXIS_NAMES[x], x in ("arms", "sigma", "horizon"), [axis_value(x, r[x]) for r in records])
        for x in varying
    ]
    if "rank" in rows:
        columns.insert(
            0, ("rank", False, [f"{r['rank']}{'=' if r['tied'] else ''}" for r in records])
        )
    level = rows.attrs.get("risk", "")
    estimates = {
        "worst case" if is_search and "against" not in rows else quantity_in(rows): (
            "regret",
            "stderr",
        ),
        "behind the first": ("behind", "behind_stderr"),
        f"{level} quantile": ("quantile", "quantile_stderr"),
        f"{level} CVaR": ("cvar", "cvar_stderr"),
    }
    for heading, (mean, error) in estimates.items():
        if mean in rows:
            # Use one number of decimals only within one problem, since different problems' regrets
            # can differ greatly in size.
            decimals = common_decimals(rows[error]) if varying == ["policy"] else None
            values = [
                with_error(r[mean], r[error], decimals) if has_result(r) else "" for r in records
            ]
            columns.append((heading, True, values))
    bounds = [name for name in _BOUND_NAMES if name in rows]
    for name in bounds:
        columns.append((_BOUND_NAMES[name], True, [_bound(r, name) for r in records]))
    if is_search:
        heading, values = worst_instances([rows.attrs.get("shared", {}) | r for r in records])
        columns.append((heading, False, values))
    if any(remarks := list(map(_remarks, records))):
        columns.append(("remarks", False, list(map(", ".join, remarks))))

    notes = {
        estimate_note(rows.get("engine", []), is_search): True,
        RATE_NOTE: "asymptotic_rate" in rows,
        _CERTIFIED_NOTE: "certified_upper" in rows,
        _TRIVIAL_NOTE: any(map(has_only_the_trivial_bound, records)),
        _CONDITIONAL_NOTE: any("conditional" in each for each in remarks),
        "The other bounds are theorems.": "certified_upper" in rows and "minimax_upper" in rows,
        "A bound is blank where none applies.": bounds,
        "= marks policies that tie with the first of their rank.": any(rows.get("tied", [])),
        f"{_THIN_TAIL}: Under 10 runs lie beyond the quantile.": any(rows.get("thin_tail", [])),
    }
    facts = [note for note, applies in notes.items() if applies]
    raised = [flag for flag in FLAGS.values() if any(flag.words in each for each in remarks)]
    meanings = [f"{flag.words}: {flag.meaning}" for flag in raised]
    advised = [f"{x} {flag.advice}".strip() for x, flag in zip(meanings, raised, strict=True)]
    if len(records) < len(rows):
        advised.append(
            f"These are the first {len(records):,} of {len(rows):,} rows; --csv has all."
        )
    headings, numeric, cells = map(list, zip(*columns, strict=True))
    shared = {axis: records[0][axis] for axis in axes if axis not in varying}
    if is_search:
        # A worst case means nothing without the class of rewards that it is over.
        shared = rows.attrs.get("shared", {}) | shared
    lines = list(map(list, zip(*cells, strict=True)))
    return Listing(
        caption=described(shared, shared),
        headings=headings,
        numeric=numeric,
        rows=lines,
        notes=facts + advised,
        axes=["rank", *varying] if "rank" in rows else varying,
        shared=shared,
        notes_for_a_paper=facts + meanings,
    )


def _bound(row: dict[str, Any], name: str) -> str:
    is_trivial = has_only_the_trivial_bound(row) and name in ("certified_upper", "minimax_upper")
    return "" if pd.isna(row[name]) else shown(row[name]) + (" (trivial)" if is_trivial else "")


def _remarks(row: dict[str, Any]) -> list[str]:
    """Return the caveats on one row, as short phrases."""
    if not has_result(row):
        return ["not finished"]
    partial = {"incomplete": f"only {row['runs']:,} runs so far"}
    others = {
        _THIN_TAIL: row.get("thin_tail") is True,
        "conditional": row.get("conditional") is True,
    }
    return [partial.get(x, FLAGS[x].words) for x in flags_of(row)] + [
        x for x, holds in others.items() if holds
    ]
