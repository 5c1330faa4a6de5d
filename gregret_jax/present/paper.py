"""`table`, which lays results out as in a paper, with policies in rows and problems in columns."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gregret_jax._support import checks
from gregret_jax._support.display import common_decimals, estimate_note, text_table, with_error
from gregret_jax._support.errors import BadValue
from gregret_jax._support.markup import TEMPLATES, latex_number, latex_table, latex_text
from gregret_jax.records import typeset
from gregret_jax.records.rows import (
    AXIS_NAMES,
    FLAGS,
    described,
    flags_of,
    has_result,
    is_search,
    quantity_in,
    rows_of,
    varying_axes,
    with_measures,
)

_BEST_NOTE = "The least value of each column is {}, as is any that is not significantly larger."
#: The quantities that are a mean over runs, and so also have a value in a single run.
MEANS_OF_RUNS = "regret", "g-regret", "simple regret"
# About how many characters fit one column of a two-column page.
_COLUMN = 50


def table(results: Any) -> "PaperTable":
    """Return a table for a paper, with a row for each policy and a column for each problem.

    The headings give what differs between the columns, and the caption what they share. The
    numbers in a column are rounded alike, and keep their flags. The best of each column is bold,
    as is any that ties with it: by the paired test in a ranking, and otherwise if they differ by at
    most two standard errors.

    Args:
        results: what `load`, `compare`, `worst_case`, `tune` or `train` returns, or a list of
            those. The keys of a dict name the policies, or the columns if a value has several
            policies for one problem. A dict may also hold what `measure` or `bayes_regret`
            returns. A key is plain text, unless it is `TeX`.
    """
    return PaperTable(rows_of(results))


class _Cell(NamedTuple):
    number: str = ""
    #: The initials of the result's flags.
    marks: str = ""
    is_best: bool = False

    def __str__(self) -> str:
        return f"{self.number} ({self.marks})" if self.marks else self.number

    def latex(self) -> str:
        number = latex_number(self.number)
        number = rf"\textbf{{{number}}}" if self.is_best else number
        return rf"{number}\textsuperscript{{({self.marks})}}" if self.marks else number


class PaperTable:
    """What `table` returns. It prints as text, and shows as a table in a notebook."""

    def __init__(self, rows: pd.DataFrame) -> None:
        rows = with_measures(rows.assign(**rows.attrs.get("shared", {})))
        records, quantity = rows.to_dict("records"), quantity_in(rows)
        # A user's heading is kept even if it is the only one.
        axes = varying_axes(rows, "policy") or list(rows.columns.intersection(["problem"]))
        self._columns: dict[str, dict[str, Any]] = {}
        self._latex_headings: dict[str, str] = {}
        for row in records:
            column = self._columns.setdefault(heading := described(row, axes) or quantity, {})
            self._latex_headings[heading] = typeset.problem(row, axes) or latex_text(quantity)
            if column.setdefault(row["policy"], row) is not row:
                raise BadValue(
                    f"two results are for {row['policy']} under {heading!r}; pass a dict, whose "
                    "keys tell them apart"
                )
        self._cells = {heading: _cells_of(column) for heading, column in self._columns.items()}
        self._policies = list(rows["policy"].unique())
        others = (x for x in AXIS_NAMES if x in rows and x not in ("policy", "problem", "measure"))
        shared = [x for x in others if rows[x].nunique(False) == 1]
        is_expected = quantity in MEANS_OF_RUNS and not is_search(rows).any()
        lead = f"Expected {quantity}" if is_expected else quantity[:1].upper() + quantity[1:]
        self._caption = _sentence(lead, described(records[0], shared))
        self._latex_caption = _sentence(latex_text(lead), typeset.problem(records[0], shared))
        raised = {flag for row in records if has_result(row) for flag in flags_of(row)}
        flags = [flag for name, flag in FLAGS.items() if name in raised]
        self._error_note = estimate_note(rows.get("engine", []), is_search(rows).any())
        self._flag_notes = {f"({x.words[0]}) {x.words}: {x.meaning}": x.advice for x in flags}
        self._notes = [self._error_note, *(" ".join(x).strip() for x in self._flag_notes.items())]

    def _lines(self, form: Callable[[_Cell], Any], name: Callable = str) -> list[list]:
        """Return a line for each policy: `name(policy)`, and then `form(cell)` for each column."""
        return [
            [name(x), *(form(cells.get(x, _Cell())) for cells in self._cells.values())]
            for x in self._policies
        ]

    def __repr__(self) -> str:
        lines = self._lines(lambda cell: f"{cell} *" if cell.is_best else str(cell))
        grid = text_table([["policy", *self._columns], *lines])
        return "\n".join([self._caption, grid, _BEST_NOTE.format("starred"), *self._notes])

    def _repr_html_(self) -> str:
        return TEMPLATES.get_template("table.html").render(
            caption=self._caption,
            headings=["policy", *self._columns],
            numeric=[False, *[True] * len(self._columns)],
            rows=self._lines(str),
            bold=self._lines(lambda cell: cell.is_best, lambda _: False),
            notes=[_BEST_NOTE.format("bold"), *self._notes],
        )

    def to_latex(
        self, caption: str | None = None, label: str | None = None, *, wide: bool | None = None
    ) -> str:
        """Return the table as a LaTeX float, which needs the package booktabs.

        Args:
            caption: the whole caption, as plain text or `TeX`. Any flags are then explained under
                the table.
            label: for `\\\\ref`, such as "tab:worst".
            wide: whether to span both columns of a two-column page. By default, if it needs them.
        """
        if label is not None and not re.fullmatch(r"[\w:.-]+", checks.label(label), re.ASCII):
            raise BadValue(
                f"label must be letters, digits and :._-, as in tab:worst; got {label!r}"
            )
        flags = latex_number(" ".join(self._flag_notes))
        notes = latex_number(f"{_BEST_NOTE.format('bold')} {self._error_note}")
        names = dict(zip(self._policies, typeset.values("policy", self._policies), strict=True))
        if wide is None:
            plain = self._lines(lambda cell: cell.number + cell.marks, typeset.policy_name)
            wide = max(map(len, text_table([["", *self._columns], *plain]).split("\n"))) > _COLUMN
        return latex_table(
            ["Policy", *self._latex_headings.values()],
            self._lines(_Cell.latex, names.__getitem__),
            [False, *[True] * len(self._columns)],
            f"{self._latex_caption} {notes} {flags}".strip()
            if caption is None
            else latex_text(caption),
            label,
            "table*" if wide else "table",
            "" if caption is None else flags,
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return a frame with a row for each policy.

        Each problem has the columns `regret`, `stderr`, `best` and `flags`.
        """
        parts = {
            heading: pd.DataFrame.from_dict(
                {
                    policy: [
                        x["regret"],
                        x["stderr"],
                        self._cells[heading].get(policy, _Cell()).is_best,
                        ", ".join(flags_of(x)),
                    ]
                    for policy, x in column.items()
                },
                "index",
                columns=["regret", "stderr", "best", "flags"],
            )
            for heading, column in self._columns.items()
        }
        return pd.concat(parts, axis="columns").rename_axis("policy")


def _sentence(lead: str, problem: str) -> str:
    return f"{lead}: {problem}." if problem else f"{lead}."


def _cells_of(rows: dict[str, dict[str, Any]]) -> dict[str, _Cell]:
    """Return the cell of each policy that has a result in this column."""
    column, cells = list(filter(has_result, rows.values())), {}
    decimals = common_decimals(row["stderr"] for row in column)
    least = min(column, key=lambda row: row["regret"], default={})
    # Use the ranks only if the column is a single ranking, which has exactly one policy with
    # `behind` = 0.
    is_ranked = all(pd.notna(row.get("rank")) for row in column) and all(
        np.isclose(row["regret"] - row["behind"], least["regret"], 1e-9, 0) for row in column
    )
    for row in column:
        error = np.nan_to_num(np.hypot(row["stderr"], least["stderr"]), posinf=0)
        is_best = row["rank"] == 1 if is_ranked else row["regret"] - least["regret"] <= 2 * error
        number = with_error(row["regret"], row["stderr"], decimals)
        marks = ",".join(FLAGS[flag].words[0] for flag in flags_of(row))
        cells[row["policy"]] = _Cell(number, marks, bool(is_best))
    return cells
