"""What the readers of each layout share, and the arms that they return."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from gregret_jax._support import checks
from gregret_jax.reading import doubts
from gregret_jax.reading.sheet import MISSING, Sheet


@dataclasses.dataclass(frozen=True)
class Found:
    """The arms that were read from a table."""

    #: `[instances, arms]`, with NaN after an instance's last arm.
    means: np.ndarray
    #: Which columns gave what, in words.
    source: str
    #: A label for each instance, or None if the table describes a single instance.
    labels: list[str] | None = None
    #: A row for each arm of each instance: its `name` and `mean`, and perhaps its `count` and `sd`.
    arms: Any = None
    is_binary: bool = False
    #: If the table is a log, each row's `arm`, `reward` and `count`.
    rounds: pd.DataFrame | None = None


def listed(sheet: Sheet, columns: list[int]) -> str:
    names = [sheet.name(i) for i in columns]
    return ", ".join(names if len(names) < 9 else [*names[:4], "...", names[-1]])


def chosen_columns(sheet: Sheet) -> tuple[int | None, list[int]]:
    """Return the column of labels, if any, and the columns that each hold one arm."""
    if not sheet.keys.columns:
        label, columns = doubts.split_columns(sheet)
    else:
        columns = [sheet.column("columns", x) for x in sheet.keys.columns]
        if len(set(columns)) < len(columns):
            raise sheet.error(None, f"columns = {sheet.keys.columns} names one twice; keep one")
        label = doubts.split_columns(sheet, may_doubt=False)[0]
        is_distinct = len(pd.unique(sheet.codes[:, 0])) == len(sheet.codes)
        label = 0 if label is None and is_distinct and sheet.keys.labels is None else label
    if sheet.keys.instance:
        label = sheet.column("instance", sheet.keys.instance)
        columns = [x for x in columns if x != label]
    if not sheet.keys.columns:
        doubts.doubt_names(sheet, label, columns)
    return None if label in columns else label, columns


def as_rewards(sheet: Sheet, values: np.ndarray) -> np.ndarray:
    """With `minimize`, turn costs into rewards: 1 - x if all lie in [0, 1], and otherwise -x."""
    if not sheet.keys.minimize:
        return values
    is_unit = np.nanmin(values) >= 0 and np.nanmax(values) <= 1
    return np.round(1 - values, 15) if is_unit else 0 - values


def without_totals(
    sheet: Sheet, rows: pd.DataFrame, is_sum: np.ndarray | bool = False
) -> pd.DataFrame:
    """Drop or keep summary rows as the `totals` key says, and raise if it is needed but not set.

    A summary row has a name such as "Total", or is marked in `is_sum`.
    """
    is_total = rows["name"].str.fullmatch(doubts.FOOTER).to_numpy(bool) | is_sum
    if sheet.keys.totals is None and is_total.any():
        row = rows[is_total].iloc[0]
        cause = f"{row['name'] or 'this row'!r} looks like a summary row, the total of the others"
        cure = "set totals = true to leave it out, or totals = false to keep it"
        raise sheet.error(row["row"], f"{cause}; {cure}")
    if sheet.keys.totals and not is_total.any():
        cure = "delete any such row from the file, and leave out totals"
        raise sheet.error(None, f"no row is named as a total, or is the sum of the others; {cure}")
    return rows[~is_total] if sheet.keys.totals else rows


def is_a_sum(values: pd.DataFrame, instance: pd.Series | np.ndarray, least: int) -> np.ndarray:
    """Return, for each row, whether it equals the sum of the other rows of its instance.

    Exact copies of the row are left out of the sum, which must have at least `least` terms.
    """
    groups, digests = values.groupby(instance), pd.util.hash_pandas_object(values, index=False)
    copies = digests.groupby([np.asarray(instance), digests]).transform("size")
    is_sum = np.isclose(values.mul(1 + copies, axis=0), groups.transform("sum"), 1e-9, 0)
    has_enough = groups[values.columns[0]].transform("size") - copies >= least
    return is_sum.all(axis=1) & ((values != 0).any(axis=1) & has_enough).to_numpy()


def require_distinct(sheet: Sheet, rows: pd.DataFrame) -> None:
    repeats = rows[rows.duplicated(["instance", "name"]) & (rows["name"] != "")]
    for name, row in zip(repeats["name"], repeats["row"], strict=True):
        first = sheet.lines[rows["row"][rows["name"] == name].iloc[0]]
        cure = (
            f"rename it, or set instance to a column that names each test; {doubts.OTHER_LAYOUTS}"
        )
        raise sheet.error(row, f"{name!r} also labels line {first}; {cure}")


def require_one_spelling(sheet: Sheet, arms: pd.DataFrame) -> None:
    """Raise if two arms' names differ only in case or form, as A and a, or 1 and 1.0, do."""
    arms = arms.sort_values("row").drop_duplicates("name")
    names = arms["name"]
    plain = names.str.normalize("NFKC").str.casefold().str.rstrip(".")
    meanings = pd.to_numeric(names, errors="coerce").astype(object).fillna(plain)
    for place in np.flatnonzero(meanings.duplicated())[:1]:
        name, other = names.iloc[place], names[meanings == meanings.iloc[place]].iloc[0]
        cause = f"{name!r} and {other!r} could be one arm or two"
        raise sheet.error(arms["row"].iloc[place], f"{cause}; make them alike, or rename one")


def named_rows(sheet: Sheet, name: int | None, instance: int | None = None) -> pd.DataFrame:
    """Return a frame with each `row` number, and its texts in the columns `name` and `instance`."""
    columns = {"name": name, "instance": instance}
    texts = {key: "" if x is None else sheet.texts[sheet.codes[:, x]] for key, x in columns.items()}
    return pd.DataFrame(texts, range(len(sheet.codes)), dtype=object).reset_index(names="row")


def in_order_of_names(names: pd.Series) -> np.ndarray:
    """Return each name's rank, with numbers in numerical order, so that 2 comes before 10."""
    distinct = pd.Series(names.unique())
    order = pd.DataFrame({"number": pd.to_numeric(distinct, errors="coerce"), "name": distinct})
    return pd.Categorical(names, order.sort_values(["number", "name"])["name"]).codes


def from_arms(
    sheet: Sheet, arms: pd.DataFrame, source: str, instance: int | None, **rest: Any
) -> Found:
    """Build the result from a frame with one row for each arm of each instance, in arm order."""
    arms = arms.iloc[np.argsort(in_order_of_names(arms["instance"]), kind="stable")]
    groups = arms.groupby("instance", sort=False)
    if (most := groups.size().max()) > checks.MAX_ARMS:
        cause = f"this gives {most:,} arms, past the limit of {checks.MAX_ARMS:,}"
        raise sheet.error(None, f"{cause}; set arm to the column that names them")
    for row in arms["row"][(arms["instance"] == "") & (instance is not None)]:
        raise sheet.error(row, "this row names no instance; fill it in, or delete it")
    means = np.full((groups.ngroups, most), np.nan)
    means[groups.ngroup(), groups.cumcount()] = arms["mean"]
    if instance is None:
        return Found(means, source, None, arms, **rest)
    source += f", with an instance for each value of column {sheet.name(instance)}"
    return Found(means, source, arms["instance"].unique().tolist(), arms, **rest)


def skip_missing(sheet: Sheet, arm: int | None, used: list[int], is_log: bool) -> str:
    """Drop rows that lack an arm or a number, if the `skip_missing` key is set.

    Return a phrase about those rows for the summary, or an empty string.
    """
    keys, is_missing = sheet.keys, np.zeros(len(sheet.codes), bool)
    for column in used if arm is None else [arm, *used]:
        codes = pd.unique(sheet.codes[:, column])
        words = codes[np.isnan(sheet.values[codes])]
        blanks = [x for x in words if not x or MISSING.fullmatch(sheet.texts[x])]
        # "None" is an ordinary name for a control, and an ordinary word for a failure.
        is_word = keys.success if column != arm else not is_log
        blanks = [x for x in blanks if not (is_word and sheet.texts[x].lower() == "none")]
        is_missing |= (is_blank := np.isin(sheet.codes[:, column], blanks))
        if column == arm and not keys.skip_missing:
            is_empty = sheet.codes[:, column] == 0
            is_blank = is_blank & (is_empty if keys.skip_missing is False else True)
            for row in np.flatnonzero(is_blank & (is_log | ~is_empty)):
                name = sheet.texts[sheet.codes[row, column]]
                cure = f", or skip_missing = false if {name!r} is an arm's name" if name else ""
                cure = f"set skip_missing = true to leave out such rows{cure}"
                raise sheet.error(row, f"this {'round' if is_log else 'row'} has no arm; {cure}")
    if not keys.skip_missing:
        return ""
    if is_missing.all():
        raise sheet.error(0, "every row lacks its arm or its number; check the columns")
    sheet.keep(~is_missing)
    return f" (rows left out for a missing value: {is_missing.sum():,})"


def unread(sheet: Sheet, *read: int | None) -> str:
    """Return the summary's phrase for the number of rows, and the columns that were not read."""
    others = sheet.columns_except(read)
    note = f" (not read: {listed(sheet, others)})" if others else ""
    return f", in {len(sheet.codes):,} rows{note}"
