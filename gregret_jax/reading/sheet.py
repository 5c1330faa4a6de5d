"""A table as a header and a grid of cells. Each distinct text is kept and parsed once."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd

from gregret_jax._support.errors import BadValue
from gregret_jax._support.text import read_text
from gregret_jax.reading import numerals
from gregret_jax.reading.comments import COMMENT, without_comments
from gregret_jax.reading.keys import TableKeys

MAX_CELLS, MAX_COLUMNS = 50_000_000, 50_000
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 40, 2000
MISSING = re.compile(r"[+-]?(nan|inf(inity)?)|n/?a|null|none|#[a-z/0]+[!?]?", re.IGNORECASE)
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_IS_DATUM = re.compile(f"{MISSING.pattern}|true|false|yes", re.IGNORECASE)
# Cells such as $0.5 or 0.5±0.1 are faulty numbers, so their row is refused and not taken for a
# header. Dates can be a header.
_LIKE_A_NUMBER = re.compile(r"(?!#|\d+([-/.:])\d+\1\d+|\d+[-:]\d+$)\W*\d[\W\d]*|[¼-¾⅐-⅞]")
_SPACED_DECIMAL_COMMAS = re.compile(
    r"^ *([^\s,]+ +)?(-?\d+(,\d+)? +)+-?\d+,\d+[-\d, ]*$", re.MULTILINE
)
_UNIT = re.compile(r"|\(.*\)|\[.*\]|[-%$€£]")
_KEY_NAMES = {"arm", "reward", "mean", "sd", "successes", "trials"}
_CORNER = re.compile(r"|#|no\.?|id|index|row|name|label|instance|unnamed: 0", re.IGNORECASE)


class TableError(BadValue):
    """A table is faulty or ambiguous. Most such errors name a key that would settle it."""


class Sheet:
    """A table whose cell `[row, column]` has the text `texts[codes[row, column]]`.

    `values` holds the number in each text, or NaN. Code 0 is the empty cell. `names` is the
    header, if there is one, and `lines` gives each row's line in the file.
    """

    def __init__(self, source: Path | pd.DataFrame, keys: TableKeys) -> None:
        self.keys, self.separator, self.encoding = keys, ",", "utf-8"
        self.names: list[str] = []
        self.header_line = 0
        if isinstance(source, Path):
            self.title = str(source)
            self._fill(self._text_of(source).encode())
            self.keep(self.codes.any(axis=1))
            self._take_header(*self._find_header())
        else:
            # A DataFrame's header is known, and each of its rows is data.
            self.title = "the DataFrame"
            self._fill(_as_csv(source).encode())
            self._take_header(0, np.arange(len(self.codes)) > 0)

    def _text_of(self, path: Path) -> str:
        """Return the file's text without its comments, and note its encoding and separator."""
        keys, (text, self.encoding) = self.keys, read_text(path, self.keys.encoding)
        text = unicodedata.normalize("NFC", text).replace("\u2212", "-").replace("\xa0", " ")
        declared = re.match(r'"?sep=(.).*', text, re.IGNORECASE)
        text = text[declared.end() :] if declared else text
        bare = text if keys.comments is False else COMMENT.sub("", text)
        self.separator = keys.separator or (declared and declared[1]) or _sniffed(bare, keys)
        return text if bare == text else without_comments(text, self.separator, keys, self.title)

    def error(self, row: int | np.integer | None, cause: str) -> BadValue:
        """Return an error that names the line of this row of data, or of the header for None."""
        line = (self.header_line or self.lines[0]) if row is None else self.lines[row]
        return TableError(f"{self.title}, line {line}: {cause}")

    def _fill(self, content: bytes) -> None:
        """Parse CSV content into `codes`, `texts`, `values` and `lines`."""
        mark, rows = self.separator.encode(), content.count(b"\n") + 1
        width = 1 + max((line.count(mark) for line in io.BytesIO(content)), default=0)
        if rows * width > MAX_CELLS or width > MAX_COLUMNS:
            raise BadValue(
                f"{self.title} has {rows:,} lines of up to {width:,} cells, past the limit of "
                f"{MAX_CELLS:,} cells in {MAX_COLUMNS:,} columns; keep only the columns you need"
            )
        options = {"sep": self.separator, "names": range(width), "skipinitialspace": True}
        options |= {"dtype": object, "na_filter": False, "skip_blank_lines": False}
        try:
            cells = pd.read_csv(io.BytesIO(content), index_col=False, **options).to_numpy()
        except pd.errors.ParserError as error:
            cause = " ".join(str(error).split())
            raise BadValue(f"{self.title} is not valid CSV ({cause}); check its quotes") from None
        codes, written = pd.factorize(np.append(np.array("", object), cells))
        codes, lines = codes[1:].reshape(cells.shape), np.arange(1, len(cells) + 1)
        recoded = np.arange(len(written))
        self.texts = np.array([" ".join(x.split()) for x in written], object)
        if (self.texts != written).any():
            recoded, self.texts = pd.factorize(self.texts)
        if len(cells) < rows - 1:
            # A quoted cell can hold several lines.
            lines += np.array([x.count("\n") for x in written], int)[codes].sum(axis=1).cumsum()
        self.codes, self.lines = recoded.astype(np.int32)[codes], lines
        self.values = numerals.values_of(self.texts)

    def cells(self, row: int) -> list[str]:
        return [self.texts[code] for code in np.trim_zeros(self.codes[row], "b")]

    def _find_header(self) -> tuple[int | None, np.ndarray]:
        """Return the header's row, and which rows are data. Titles and repeated headers are not."""
        first_rows = range(min(len(self.codes), 10 * _SNIFFED_LINES))
        start = next((i for i in first_rows if self._is_data(i)), None)
        if start is None and self.keys.header is not True and len(self.codes) < 3:
            raise BadValue(f"{self.title} has no row of numbers; write one instance's means a row")
        if start is None:
            # No row has a number, so this is a log of words. Its header is the first row as wide as
            # the last.
            start = 1 + int(((self.codes != 0).sum(axis=1) >= len(self.cells(-1))).argmax())
        start = self._first_round_of_words(start)
        header = self._header_above(start) if start < len(self.codes) else start - 1
        if header is not None:
            # Rows between the header and the first numbers are kept as data, so that their fault is
            # reported. A row of units is skipped.
            between = (i for i in range(header + 1, start) if not _gives_units(self.cells(i)))
            start = next(between, start)
        self.codes = self.codes[
            :, self.codes[start if header is None else header :].any(axis=0).argmax() :
        ]
        if header is None and self.keys.header is not False and self._first_row_names(start):
            header, start = start, start + 1
        is_data = np.arange(len(self.codes)) >= start
        if header is not None and not self._could_be_a_row(header):
            is_data &= (self.codes != self.codes[header]).any(axis=1)
        return header, is_data

    def _could_be_a_row(self, header: int) -> bool:
        """Return whether the header holds a number, or a word that recurs in its column."""
        own = self.codes[header]
        is_same = self.codes[header:] == own
        recurs = is_same[~is_same.all(axis=1)][:, own != 0].any()
        has_truth = any(map(_IS_DATUM.fullmatch, self.cells(header)))
        return bool(recurs or has_truth or np.isfinite(self.values[own]).any())

    def _take_header(self, header: int | None, is_data: np.ndarray) -> None:
        if header is not None:
            self.names, self.header_line = self.cells(header), int(self.lines[header])
        self.keep(is_data)
        if not len(self.codes):
            raise BadValue(f"{self.title} has a header and no instance; add a row of means")
        widths = self.codes.shape[1] - (self.codes[:, ::-1] != 0).argmax(axis=1)
        if self.names and (is_long := self.codes[:, len(self.names) :].any(axis=1)).any():
            cause = f"{widths[is_long][0]} cells under a header of {len(self.names)}; fix the row"
            raise self.error(int(is_long.argmax()), cause)
        self.codes = self.codes[:, : len(self.names) or widths.max()]

    def _is_data(self, row: int) -> bool:
        cells, has_number = self.cells(row), not np.isnan(self.values[self.codes[row]]).all()
        is_garbled = len(cells) > 1 and all(map(_LIKE_A_NUMBER.fullmatch, cells[1:]))
        is_named = self.keys.header and not row and len(cells) == self.codes.shape[1]
        return not is_named and (has_number or is_garbled or any(map(_IS_DATUM.fullmatch, cells)))

    def _first_round_of_words(self, start: int) -> int:
        """Return the first row of data, given the first row with numbers, `start`.

        A row of words above `start` is data too, if its words recur in the same columns.
        """
        width = max(len(self.cells(min(start, len(self.codes) - 1))), 2)
        wide = [i for i in range(start) if len(self.cells(i)) >= width]
        for row in wide[1 if self.keys.header else 0 :]:
            is_same = self.codes[row + 1 : row + 10_000] == self.codes[row]
            # A header that is repeated whole does not count.
            recurs = (is_same.sum(axis=0) > is_same.all(axis=1).sum())[self.codes[row] != 0]
            if recurs.all() if row == wide[0] else recurs.any():
                return row
        return start

    def _header_above(self, start: int) -> int | None:
        """Return the header's row among the three rows above `start`, or None.

        Of the rows that are wide enough, the one that names the most keys wins, and then the
        last.
        """
        is_one_column = (self.codes[start:] != 0).any(axis=0).sum() == 1
        width = max(len(self.cells(start)), 1 if is_one_column else 2)
        given = self.keys.model_dump(include=_KEY_NAMES)
        names = {str(value or key).lower() for key, value in given.items()}
        scores = {}
        for row in range(start - 1, max(start - 4, -1), -1):
            if row < start - 1 and self.lines[row] + 1 < self.lines[row + 1]:
                break
            if len(cells := self.cells(row)) >= width:
                scores[row] = sum(x.lower() in names for x in cells) - _gives_units(cells)
        return max(scores, key=scores.__getitem__, default=None)

    def _first_row_names(self, start: int) -> bool:
        """Return whether row `start` is the header, although it holds numbers."""
        if self.keys.header or start + 1 == len(self.codes):
            return bool(self.keys.header)
        first, below = self.cells(start), self.codes[start + 1 : start + 1 + _SNIFFED_LINES]
        is_labelled = math.isnan(self.values[self.codes[start, 0]])
        left = 1 if is_labelled else 0
        cells, rest = first[left:], self.values[below[:, left:]]
        values = self.values[self.codes[start, left : len(first)]]
        rises = len(cells) > 1 and (np.diff(values) > 0).all()
        stands_apart = all(x.endswith("%") for x in cells) and not any(
            self.texts[code].endswith("%") for code in below.flat
        )
        if all(x.isdecimal() for x in cells) and (rest % 1 > 0).any():
            stands_apart = values.max(initial=0) > 2 * np.nanmax(np.abs(rest), initial=0.5)
        if not (counts_up(cells) or (stands_apart and (rises or is_labelled))):
            return False
        if is_labelled and _CORNER.fullmatch(first[0]):
            return True
        cure = "set header = true or header = false"
        raise self.error(start, f"these could be arm numbers or means; {cure}")

    def name(self, column: int) -> str:
        """Return a column's name in quotes, or else its number from 1, for use in a message."""
        name = self.names[column] if self.names else ""
        return repr(name) if name else str(column + 1)

    def bare_name(self, column: int) -> str:
        return self.name(column).strip("'")

    def columns_except(self, read: Sequence[int | None]) -> list[int]:
        return [i for i in range(self.codes.shape[1]) if i not in read]

    def named(self, name: str) -> list[int]:
        """Return the columns that have this name, ignoring case."""
        return [i for i, x in enumerate(self.names) if x.lower() == " ".join(name.lower().split())]

    def column(self, key: str, given: str | int | None) -> int:
        """Return the column that the user gave for `key`, or by default the one named `key`."""
        name = key if given is None else str(given)
        found = [] if isinstance(given, int) else self.named(name)
        if not found and name.isdecimal() and 0 < int(name) <= self.codes.shape[1]:
            return int(name) - 1
        if len(found) != 1:
            known = ", ".join(map(repr, self.names[:20])) or "none; a number counts from 1"
            cause = f"{len(found) or 'no'} columns are named {name!r}; set {key} to the name of one"
            raise self.error(None, f"{cause} (known: {known})")
        return found[0]

    def column_texts(self, column: int) -> list[str]:
        return self.texts[self.codes[:, column]].tolist()

    def keep(self, rows: np.ndarray) -> None:
        self.codes, self.lines = self.codes[rows], self.lines[rows]

    def numbers(
        self, columns: Sequence[int], what: str, cure: str, needed: np.ndarray | bool = True
    ) -> np.ndarray:
        """Return the numbers in these columns, as `[rows, columns]`.

        A cell without a number is an error where `needed` is true, and NaN elsewhere. The error
        calls the cell `what`, and ends with the advice `cure`.
        """
        codes = self.codes[:, columns]
        if (bad := np.isnan(self.values[codes]) & needed).any():
            row, column = divmod(int(bad.argmax()), len(columns))
            shown = repr(text[:40]) if (text := self.texts[codes[row, column]]) else "an empty cell"
            raise self.error(row, f"{what} must be a finite number, got {shown}; {cure}")
        used = pd.unique(codes[~np.isnan(self.values[codes])])
        values, usual = self.values.copy(), "," if self.separator == ";" else "."
        try:
            given = self.texts[used], values[used], self.keys, usual
            values[used] = numerals.settled(*given, are_counts=what == "a count")
        except numerals.Unclear as doubt:
            row = int((self.texts[codes] == doubt.args[0]).any(axis=1).argmax())
            raise self.error(row, doubt.args[1]) from None
        is_bare = self.separator == "," and not (self.names or self.keys.decimal)
        if is_bare and not any("." in x or "," in x for x in self.texts[used]):
            is_plain = np.array([x not in ("", "0", "1") and "/" not in x for x in self.texts])
            if (bad := ((codes != 0).sum(axis=1) > 1) & is_plain[codes].any(axis=1)).any():
                cure = 'separate the numbers by semicolons, or set decimal = "." or ","'
                raise self.error(int(bad.argmax()), f"these commas could be decimal commas; {cure}")
        return values[codes]


def _as_csv(frame: pd.DataFrame) -> str:
    """Return the frame with one row of names, and with its index unless that only counts rows."""
    has_labels = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    frame = frame.set_axis(frame.columns.get_level_values(-1), axis="columns")
    return frame.to_csv(index=has_labels, quoting=csv.QUOTE_ALL, lineterminator="\n")


def counts_up(cells: list[str]) -> bool:
    """Return whether two or more cells read 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(cells) > 1 and any(
        all(x == str(i) for i, x in enumerate(cells, start)) for start in (0, 1)
    )


def _sniffed(text: str, keys: TableKeys) -> str:
    """Guess the separator from a sample of the lines."""
    lines = itertools.islice(re.finditer(r".*\w.*", text), _SNIFFED_LINES)
    rows = [line[0][:_SNIFFED_CHARACTERS] for line in lines]
    # Titles mislead the sniffer, so give it only rows with digits, and skip the first few.
    numeric = [row for row in rows if re.search(r"\d", row)]
    rows = numeric if 4 * len(numeric) >= len(rows) else rows
    sample = "\n".join(rows[min((len(rows) + 1) // 3, 5) :])
    commas_are_decimal = (keys.decimal == "," and '"' not in sample) or bool(
        _SPACED_DECIMAL_COMMAS.search(sample)
    )
    dialect = clevercsv.Sniffer().sniff(sample, list(";\t| " if commas_are_decimal else ";\t| ,"))
    return (dialect and dialect.delimiter) or ";"


def _gives_units(cells: list[str]) -> bool:
    return len(cells) > 1 and all(_UNIT.fullmatch(cell) for cell in cells)
