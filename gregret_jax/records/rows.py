"""Convert any results to rows, one for each estimate, from which tables and figures are made."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gregret_jax import naming
from gregret_jax._support import checks
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.tracing import digest_of
from gregret_jax.estimation.estimate import ROUGH_ERROR
from gregret_jax.objectives.base import Objective
from gregret_jax.objectives.names import ANY_QUANTITY, name_for_all, quantity_name
from gregret_jax.records.identity import g_identity, range_labels

AXIS_NAMES = {
    **{"policy": "policy", "problem": "problem", "measure": "measure", "instance": "instance"},
    **{"g": "g", "against": "against"},
    **{"rewards": "rewards", "arms": "K", "sigma": "sigma", "horizon": "T"},
    **{"gap_range": "gap range", "mean_range": "mean range"},
}
_VALUES = [
    *("regret", "stderr", "instance_upper", "asymptotic_rate", "minimax_lower", "minimax_upper"),
    *("certified_lower", "certified_upper", "certified_by", "trivial", "conditional"),
    *(
        "runs",
        "complete",
        "outdated",
        "dominated",
        "settled",
        "attained",
        "notes",
        "seed",
        "engine",
    ),
    *("quantity", "laws"),
    *("quantile", "quantile_stderr", "cvar", "cvar_stderr", "thin_tail"),
]


class Flag(NamedTuple):
    """A caveat on a number."""

    column: str
    #: The value in `column` that raises the flag.
    value: bool
    #: The flag's name in tables and figures. No two flags start with the same letter.
    words: str
    meaning: str
    #: What the user can do about the flag. LaTeX omits this, since it may go into a paper.
    advice: str = ""


FLAGS = {
    "dominated": Flag(
        "dominated", True, "rough error", ROUGH_ERROR, "Use more runs, or gr.measure."
    ),
    "unsettled": Flag(
        "settled",
        False,
        "unconfirmed",
        "The search did not confirm a local maximum.",
        "Raise steps or runs.",
    ),
    "approached": Flag(
        "attained", False, "approached", "The supremum is only approached, at a gap where g jumps."
    ),
    "incomplete": Flag(
        "complete", False, "incomplete", "Not all of its runs are finished.", "Resume the sweep."
    ),
    "outdated": Flag(
        "outdated", True, "outdated", "Its method has since been corrected.", "Run the sweep again."
    ),
}
_WITHOUT_SIGMA = r"(bernoulli|beta|bounded|empirical)(:|$)|.*sigma=per-arm"
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA = ("=", "+", "-", "@")


def rows_of(results: Any) -> pd.DataFrame:
    """Return a row for each estimate in a result, a loaded study, or a list or dict of those.

    `means` and `gaps` hold an array in each row. A dict's keys name policies if no value has two
    results for one problem, and otherwise they name problems.
    """
    if isinstance(results, pd.DataFrame) and {"policy", "regret", "stderr"} <= set(results):
        return results
    if hasattr(results, "_records"):
        records = results._records()
        rows = pd.DataFrame(records).drop(columns="identities", errors="ignore")
        rows["policy"] = _labels([row["policy"] for row in records], rows)
        known = {(x, row[x], y) for row in records for x, y in row.get("identities", {}).items()}
        rows.attrs["identities"] = sorted(known)
        # Drop the column for sigma if every row's family sets its own noise.
        has_own_noise = rows.get("rewards", pd.Series("")).str.match(_WITHOUT_SIGMA).all()
        return rows.drop(columns="sigma") if has_own_noise else rows
    if hasattr(results, "data_vars") and "regret" in results:
        return _stored_rows(results)
    if (
        isinstance(results, str | pd.DataFrame)
        or hasattr(results, "dims")
        or not isinstance(results, Iterable)
    ):
        raise BadType(
            "expected what load, worst_case, compare, tune or train returns, or a list or dict of "
            f"those; got a {type(results).__name__}"
        )
    if isinstance(results, Mapping):
        named = {checks.label(str(name)): rows_of(x) for name, x in results.items()}
        axis = "policy" if all(map(_has_each_problem_once, named.values())) else "problem"
        parts = [rows.assign(**{axis: _labels(name, rows)}) for name, rows in named.items()]
    else:
        parts = list(map(rows_of, results))
    if not parts:
        raise BadValue("there are no results; pass at least one")
    return _joined(parts)


def _labels(names: str | list[str], rows: pd.DataFrame) -> pd.Series:
    """Return a column of objects, since pandas's own strings would make `TeX` plain text."""
    return pd.Series(names if isinstance(names, list) else [names] * len(rows), rows.index, object)


def _has_each_problem_once(rows: pd.DataFrame) -> bool:
    axes = [axis for axis in AXIS_NAMES if axis in rows and axis != "policy"]
    return len(rows) == 1 or (bool(axes) and not rows.duplicated(axes).any())


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables of rows, and number any label that stands for two different things."""
    meanings: dict[tuple[str, str], dict[str, int]] = {}
    identities, relabelled = set(), []
    for part in parts:
        rows, labels = part.assign(**part.attrs.get("shared", {})), {}
        known = list(part.attrs.get("identities", []))
        if "instance" in rows and "means" in rows:
            pairs = dict(zip(rows["instance"], rows["means"], strict=True)).items()
            known += [
                ("instance", x, digest_of(np.asarray(y, float))) for x, y in pairs if pd.notna(x)
            ]
        for axis, label, identity in known:
            seen = meanings.setdefault((axis, label), {})
            number = seen.setdefault(identity, len(seen) + 1)
            labels[axis, label] = f"{label} ({number})" if number > 1 else label
            identities.add((axis, labels[axis, label], identity))
        for axis in rows.columns.intersection([axis for axis, _ in labels]):
            rows[axis] = [labels.get((axis, x), x) for x in rows[axis]]
        relabelled.append(rows)
    rows = pd.concat(relabelled, ignore_index=True)
    for name in rows.columns.intersection(["gap_range", "mean_range"]):
        rows.loc[is_search(rows) & rows[name].isna(), name] = "[0, 1]"
    levels = {part.attrs.get("risk") for part in parts}
    rows.attrs = {"identities": sorted(identities)}
    rows.attrs |= {"risk": levels.pop()} if len(levels) == 1 and None not in levels else {}
    return rows


def _stored_rows(data: Any) -> pd.DataFrame:
    """Return a row for each cell and g of a dataset from `load`."""
    grid = data["regret"]
    order = [name for name in AXIS_NAMES if name in grid.dims]

    def flat(array: Any) -> np.ndarray:
        return array.broadcast_like(grid).transpose(*order).values.ravel()

    rows = pd.DataFrame(
        {name: flat(data[name]) for name in [*AXIS_NAMES, *_VALUES] if name in data}
    )
    if "assumed_sigma" in data:
        rows["sigma"] = flat(data["assumed_sigma"])
    for name in ("means", "gaps"):
        by_arm = data[name].transpose(..., "arm")
        arrays = [x[~np.isnan(x)] for x in by_arm.values.reshape(-1, data.sizes["arm"])]
        first = by_arm.isel(arm=0, drop=True)
        places = flat(first.copy(data=np.arange(first.size).reshape(first.shape)))
        rows[name] = [arrays[i] for i in places]
    rows = rows.assign(**range_labels(data.attrs))
    # A built-in g's id is its name. Earlier stores have no `g_id`, and hold the name in `g_text`.
    if (names := data.get("g_id", data.get("g_text"))) is not None:
        stored = rows.get("quantity", [Objective.quantity] * len(rows))
        rows["quantity"] = list(map(_stored_quantity, flat(names), stored))
    if "against" in data.attrs:
        rows = rows.assign(against=data.attrs["against"], quantity="excess " + rows["quantity"])
    rows.attrs = {name: data.attrs[name] for name in ("risk",) if name in data.attrs}
    rows.attrs["identities"] = list(_stored_identities(data))
    # Keep the family aside. It gets a column only if these rows are joined with other results.
    rows.attrs["shared"] = {name: data.attrs[name] for name in ("rewards",) if name in data.attrs}
    return rows


@functools.cache
def _stored_quantity(g_text: str, stored: str) -> str:
    return quantity_name(naming.transform(g_text)) if naming.is_built_in(g_text) else stored


def _stored_identities(data: Any) -> Iterator[tuple[str, str, str]]:
    """Yield (axis, label, identity) for each g of a loaded study, and for its family.

    Earlier releases stored no identities, so a user's g there is taken to differ from all others.
    """
    columns = (np.atleast_1d(data.get(name, "")).tolist() for name in ("g", "g_text", "g_id"))
    for label, text, identity in itertools.zip_longest(*columns):
        if not identity and naming.is_built_in(text or ""):
            identity = g_identity(naming.transform(text))
        yield "g", label, identity or str(data.attrs.get("study"))
    if "rewards_id" in data.attrs:
        yield "rewards", data.attrs["rewards"], data.attrs["rewards_id"]


def has_result(rows: Any) -> Any:
    """Return whether a row, or each of a table's, has a regret. An unfinished cell has none."""
    return pd.notna(rows["regret"])


def is_search(rows: pd.DataFrame) -> pd.Series:
    """Return whether each row is a worst case."""
    return rows.get("settled", pd.Series(np.nan, rows.index)).notna()


def _quantities(rows: pd.DataFrame) -> pd.Series:
    """Return the name of each row's quantity, or a generic name where it is unknown."""
    return rows.get("quantity", pd.Series(None, rows.index, object)).fillna(ANY_QUANTITY)


def quantity_in(rows: pd.DataFrame) -> str:
    """Return the name of what the column `regret` holds, such as "worst-case regret"."""
    name = name_for_all(_quantities(rows))
    return f"worst-case {name}" if is_search(rows).all() else name


def with_measures(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with an axis `measure`, which says what each one's number is."""
    names = _quantities(rows)
    if (shared := name_for_all(names)) != ANY_QUANTITY:
        names = pd.Series(shared, rows.index)
    return rows.assign(measure=names.mask(is_search(rows), "worst-case " + names))


def flags_of(row: Mapping[str, Any]) -> list[str]:
    return [name for name, flag in FLAGS.items() if row.get(flag.column) == flag.value]


def has_only_the_trivial_bound(row: Mapping[str, Any]) -> bool:
    return row.get("trivial") is True


def varying_axes(rows: pd.DataFrame, *but: str) -> list[str]:
    """Return the axes on which the rows differ, except `but` and any that `problem` implies."""
    axes = [x for x in AXIS_NAMES if x in rows and x not in but and rows[x].nunique(False) > 1]
    if "problem" not in axes:
        return axes
    implied = rows.groupby("problem", dropna=False)[axes].nunique(dropna=False).max() <= 1
    return [x for x in axes if x in ("policy", "problem") or not implied[x]]


def axis_value(axis: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:,.15g}" if axis in ("arms", "sigma", "horizon") else str(value)


def phrase(axis: str, value: Any) -> str:
    """Return text such as "K = 5", or none if the value is missing."""
    text = axis_value(axis, value)
    if not text or axis in ("policy", "problem", "measure", "instance"):
        return text
    return f"against {text}" if axis == "against" else f"{AXIS_NAMES[axis]} = {text}"


def described(row: Mapping[str, Any], axes: Iterable[str]) -> str:
    """Return text such as "g = sqrt, K = 5"."""
    return ", ".join(filter(None, (phrase(x, row[x]) for x in axes if x in row)))


def as_csv(rows: pd.DataFrame) -> str:
    """Return the rows as CSV with every digit, escaping text that a spreadsheet would run."""
    rows = rows.copy()
    for name in ("means", "gaps"):
        rows[name] = [f"({' '.join(map(naming.as_text, x))})" if len(x) else "" for x in rows[name]]
    for name in rows.columns.intersection(
        ["policy", "against", "instance", "g", "notes", "engine"]
    ):
        rows[name] = [f"'{x}" if str(x).lstrip().startswith(_FORMULA) else x for x in rows[name]]
    return rows.to_csv(index=False, lineterminator="\n")
