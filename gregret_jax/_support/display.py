"""Numbers and tables as text for people."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import filesize

from gregret_jax._support.arrays import Array, Real

# An error outside this range is written with an exponent.
_LEAST_ERROR, _LARGEST_ERROR = 1e-7, 1e12


def error_note(engines: Iterable[str]) -> str:
    """Return the note that explains +- for results from these engines."""
    kinds = {engine == "exact" for engine in engines if engine}
    if kinds == {True}:
        return "+- is the numerical error."
    computed = ", or if computed the numerical error" if True in kinds else ""
    return f"+- is one standard error{computed}."


def estimate_note(engines: Iterable[str], is_search: bool = True) -> str:
    return ("A search estimates the worst case from below; " if is_search else "") + error_note(
        engines
    )


def with_error(mean: Real, stderr: Real, decimals: int | None = None) -> str:
    """Format "mean +- error", rounded at the error's second digit or else to `decimals`."""
    if not math.isfinite(stderr):
        return f"{mean:,.6g} (one run)"
    is_lost = decimals is None or 0 < abs(float(mean)) < 10 ** (1 - decimals)
    if stderr >= _LARGEST_ERROR or (stderr <= _LEAST_ERROR and is_lost):
        return f"{mean:,.8g} +- {stderr:.2g}"
    decimals = max(0, 1 - math.floor(math.log10(stderr))) if decimals is None else decimals
    return f"{mean:,.{decimals}f} +- {stderr:,.{decimals}f}"


def common_decimals(errors: Iterable[Real]) -> int | None:
    """Return the fewest decimals that show two digits of the largest error, and one of each."""
    places = [-math.floor(math.log10(x)) for x in errors if _LEAST_ERROR < x < _LARGEST_ERROR]
    return max(0, min(places) + 1, *places) if places else None


def describe_repeats(values: Array, digits: int = 7) -> str:
    """Format the arms' values with runs of equal ones grouped, as in "0, 0.054 (9 arms)"."""
    groups = [(value, len(list(arms))) for value, arms in itertools.groupby(values)]
    return ", ".join(f"{x:.{digits}g}" + (f" ({n} arms)" if n > 1 else "") for x, n in groups)


def worst_instances(found: Sequence[Mapping[str, Any]]) -> tuple[str, list[str]]:
    """Return a column heading, and a cell that describes each search's worst instance.

    The cells show gaps if all arms are Gaussian or subgaussian with a best mean of 1, and otherwise
    means. Any laws that the search chose follow.
    """
    heading, digits = "means", 6
    free = "gaussian", "subgaussian"
    if all(x.get("rewards") in free and max(x["means"], default=1) == 1 for x in found):
        heading, digits = "gaps", 4
    cells = []
    for row in found:
        # A table that mixes families holds NaN where a row has no laws.
        laws = row["laws"] if isinstance(row.get("laws"), str) else ""
        cells.append(": ".join(filter(None, [describe_repeats(row[heading], digits), laws])))
    return heading, cells


def searched_class(record: Mapping[str, Any]) -> str:
    """Return the instances that a search ranged over, such as "Gaussian arms with sigma = 1"."""
    names = {
        "gaussian": f"Gaussian arms with sigma = {record['sigma']:g}",
        "subgaussian": f"all subgaussian noise with sigma = {record['sigma']:g}",
        "bounded": "all rewards in [0, 1]",
    }
    text = record["rewards"]
    return names.get(text, f"{text if '.' in text.partition(':')[0] else text.capitalize()} arms")


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def byte_size(count: int) -> str:
    return filesize.decimal(count).replace(".0 ", " ")
