"""Lines that start with #, each of which may be a comment, a row of data or a NumPy header."""

import csv
import re

import numpy as np

from gregret_jax._support.errors import BadValue
from gregret_jax.reading import numerals
from gregret_jax.reading.keys import TableKeys

#: A comment starts with "# " or "##", since a lone #, #1 and #N/A can all be cells.
COMMENT = re.compile(r"^[ \t]*#[ #].*", re.MULTILINE)
# Matches a sentence such as "Results of 2026, part two", so that it is not taken for a header.
_PROSE = re.compile(r"\w \w+, |, \w+ \w")
_LONGEST_LINE = 100_000


def without_comments(text: str, separator: str, keys: TableKeys, title: str) -> str:
    """Return the text with comments blanked, but for one that names the columns as a header."""
    bare = COMMENT.sub("", text)
    ends = bare.lstrip().partition("\n")[0], bare.rstrip().rpartition("\n")[2]
    first, last = (_cells(line, separator) for line in ends)
    # A comment could be a row whose label starts with #, but not if it stands above a header, or
    # if the first column holds numbers.
    has_labels, lacks_header = not _has_a_number(last[:1]), _has_a_number(first)
    start = re.search(r"^(?![ \t]*#[ #]).*\S|\Z", text, re.MULTILINE).start()  # type: ignore[union-attr]
    for comment in COMMENT.finditer(text, 0 if lacks_header else start):
        name, *rest = _cells(comment[0], separator)
        is_like_data = _has_a_number(rest) or (any(rest) and f"{separator}{rest[-1]}\n" in bare)
        is_doubt = (has_labels and is_like_data) or any(map(COMMENT.match, rest))
        if is_doubt and 1 + len(rest) in (len(first), len(last)) and not keys.comments:
            line = text.count("\n", 0, comment.start()) + 1
            raise BadValue(
                f"{title}, line {line}: {name[:40]!r} could start a comment or be a name; set "
                "comments = true to leave out such lines, or comments = false to read them"
            )
    above = text[:start].rstrip()
    names = _names_in(above.rpartition("\n")[2], separator)
    if not (lacks_header and keys.header is None and len(names) == len(first) > 1):
        return bare
    header = separator.join(f'"{name}"' for name in names)
    return "\n" * above.count("\n") + header + COMMENT.sub("", text[len(above) :])


def _cells(line: str, separator: str) -> list[str]:
    return next(
        csv.reader([line.strip()[:_LONGEST_LINE]], delimiter=separator, skipinitialspace=True)
    )


def _has_a_number(cells: list[str]) -> bool:
    return bool(np.isfinite(numerals.values_of(np.array(cells, object))).any())


def _names_in(comment: str, separator: str) -> list[str]:
    """Return the columns' names in a comment, or none. NumPy writes them with any separator."""
    is_spaced = separator == " " or "arm reward" in comment.lower()
    marks = r"[,;\t|]" if re.search(r"[,;\t|]", comment) or not is_spaced else " +"
    names = [name.strip(' "') for name in re.split(marks, comment.lstrip("# \t"))]
    return [] if _PROSE.search(comment) or _has_a_number(names) or not all(names) else names
