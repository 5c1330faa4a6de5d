"""Numbers as people write them: with either decimal mark, in thousands, as 5% or as 2/3."""

import re

import numpy as np
import pandas as pd

from gregret_jax.reading.keys import TableKeys

_FRACTION = re.compile(r"([+-]?\d{1,15}) ?/ ?([1-9]\d{0,14})", re.ASCII)
_THOUSANDS = {".": ", '\u2019", ",": ". '\u2019"}
# The pattern of a number, for each decimal mark. Indian numbers group by twos, as in 1,20,000.
_FORMS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{between}]\d{{2,3}})*[{between}]\d{{3}})([{mark}]\d*)?"
        rf"|[{mark}]\d+)(e[+-]?\d{{1,3}})? ?%?|{_FRACTION.pattern}|true|false|yes|no",
        re.IGNORECASE | re.ASCII,
    )
    for mark, between in _THOUSANDS.items()
}
# Matches a number such as 1,200, whose mark could separate either decimals or thousands.
_WITH_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}(?!\d)[^.,]*")


class Unclear(Exception):
    """A number that is ambiguous or inconsistent. The arguments are its text and a message."""


def _value(text: str, mark: str) -> float:
    if fraction := _FRACTION.fullmatch(text):
        return int(fraction[1]) / int(fraction[2])
    digits = re.sub(f"[{_THOUSANDS[mark]}%]", "", text).replace(mark, ".")
    return float(f"{float(digits) / 100:.15g}" if text.endswith("%") else digits)


def values_of(texts: np.ndarray) -> np.ndarray:
    """Return the number in each text, or NaN if it holds none.

    An ambiguous text such as 1,200 gets a provisional value, which `settled` corrects.
    """
    values = np.full(len(texts), np.nan)
    candidates = np.flatnonzero([x[:1] in "+-.,0123456789" for x in texts])
    is_plain = np.isfinite(pd.to_numeric(texts[candidates], errors="coerce").astype(float))
    # pandas can be off in the last digit, which would move a gap across a jump of g.
    values[candidates[is_plain]] = texts[candidates[is_plain]].astype(float)
    for place in candidates[~is_plain]:
        if mark := next((x for x in ",." if _FORMS[x].fullmatch(texts[place])), None):
            values[place] = _value(texts[place], mark)
    return np.where(np.isfinite(values), values, np.nan)


def _misfit(texts: np.ndarray, mark: str) -> str | None:
    """Return the first text that cannot be read with this decimal mark, or None."""
    other = "," if mark == "." else "."
    suspects = (x for x in texts if other in x or x.count(mark) > 1)
    return next((x for x in suspects if not _FORMS[mark].fullmatch(x)), None)


def settled(
    texts: np.ndarray, values: np.ndarray, keys: TableKeys, usual: str, are_counts: bool
) -> np.ndarray:
    """Return the values as read with the one decimal mark that suits all the texts.

    `usual` is the mark that the file's separator suggests. Raise `Unclear` if no mark suits
    every text, or if both do and the choice is uncertain.
    """
    told = keys.decimal or {",": ".", ".": ","}.get(keys.thousands or "")
    misfits = {mark: _misfit(texts, mark) for mark in told or ".,"}
    marks = [mark for mark, misfit in misfits.items() if misfit is None]
    if not marks:
        text = max(map(str, misfits.values()), key=texts.tolist().index)
        raise Unclear(text, f"{text!r} has another decimal mark than the rest; use only one")
    doubtful = [] if told else list(filter(_WITH_EITHER_MARK.fullmatch, texts))
    if doubtful:
        text = doubtful[0]
        mark = "." if "." in text else ","
        is_large = (values[~pd.Index(texts).isin(doubtful)] >= 100).any()
        if len(marks) > 1:
            is_clear = are_counts or (mark == usual and not is_large)
            marks = [x for x in marks if (x == mark) != are_counts]
        else:
            is_clear = mark in marks or is_large
        if not is_clear:
            cure = f'set thousands = "{mark}" for the first, or decimal = "{mark}" for the second'
            both = f"{text.replace(mark, '')} or {text.replace(mark, '.')}"
            raise Unclear(text, f"{text!r} could be {both}; {cure}")
    redone = np.flatnonzero([("," if marks[0] == "." else ".") in x for x in texts])
    values[redone] = [_value(x, marks[0]) for x in texts[redone]]
    return values
