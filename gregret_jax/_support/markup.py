"""Tables as HTML and as LaTeX. Whatever a user typed stays text, unless it is `TeX`."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2

from gregret_jax._support.display import text_table

TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("gregret_jax"), autoescape=True)


class TeX(str):
    """A label, heading or caption that is mathematics, such as `TeX(r"$c = 3.9$")`.

    It is verbatim in LaTeX, mathtext in plots, and its source everywhere else.
    """

    def __str__(self) -> str:
        # Matplotlib calls `str` on a label, which would otherwise make it plain text.
        return self


class Shown:
    """A result that prints as one table with notes, in a terminal and in a notebook."""

    def _table(self) -> tuple[Sequence[str], Sequence[Sequence[str]], Sequence[str]]:
        """Return the headings, the rows and the notes."""
        raise NotImplementedError

    def _text(self) -> str:
        headings, rows, notes = self._table()
        return "\n".join([text_table([headings, *rows]), *notes])

    def _repr_html_(self) -> str:
        parts = zip(("headings", "rows", "notes"), self._table(), strict=True)
        return TEMPLATES.get_template("table.html").render(dict(parts))


@functools.cache
def _encoder() -> Any:
    from pylatexenc import latexencode

    # After \\, LaTeX reads [ and * as options. It also joins -- and !` into one character, and its
    # default font lacks | < and >.
    own = {ord(x): f"{{{x}}}" for x in "[]*`"}
    own |= {ord("|"): r"\textbar", ord("<"): r"\textless", ord(">"): r"\textgreater"}
    rule = latexencode.UnicodeToLatexConversionRule
    dashes = rule(latexencode.RULE_REGEX, [(re.compile("-(?=-)"), "-{}")])
    return latexencode.UnicodeToLatexEncoder(
        conversion_rules=[dashes, rule(latexencode.RULE_DICT, own), "defaults"],
        replacement_latex_protection="braces-after-macro",
        unknown_char_policy="unihex",
        unknown_char_warning=False,
    )


def latex_text(text: str) -> str:
    return text if isinstance(text, TeX) else _encoder().unicode_to_latex(text)


def latex_number(text: str) -> str:
    """Escape the library's own text for LaTeX, writing +- as a plus-minus sign."""
    return r"$\pm$".join(map(latex_text, text.split("+-")))


def latex_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    numeric: Sequence[bool],
    caption: str,
    label: str | None = None,
    environment: str = "table",
    footnote: str = "",
) -> str:
    """Return a table of cells that are LaTeX. `environment` is table, table* or longtable."""
    template = TEMPLATES.overlay(
        autoescape=False,
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    ).get_template("table.tex")
    columns = "".join("r" if is_number else "l" for is_number in numeric)
    return template.render(
        headings=headings,
        rows=rows,
        columns=columns,
        caption=caption,
        label=label,
        environment=environment,
        footnote=footnote,
    )
