"""Decide what a table's rows are, and read the tables with a row for each instance or arm."""

import numpy as np
import pandas as pd

from gregret_jax._support import checks
from gregret_jax.reading import doubts, steps
from gregret_jax.reading.log import read_log
from gregret_jax.reading.sheet import Sheet
from gregret_jax.reading.steps import Found


def interpret(sheet: Sheet) -> Found:
    readers = {"instances": read_instances, "arms": read_arms, "rounds": read_log}
    return readers[sheet.keys.layout or _layout(sheet)](sheet)


def _layout(sheet: Sheet) -> str:
    """Infer what a row is from column names that match keys, or else from the table's shape."""
    if (sheet.named("arm") or sheet.keys.arm) and sheet.named("reward"):
        return "rounds"
    label, columns = doubts.split_columns(sheet, may_doubt=False)
    names = {sheet.names[i].lower() for i in columns} - {"arm"} if sheet.names else set()
    has_arms = sheet.named("arm") or sheet.keys.arm or sheet.keys.instance
    if names in ({"mean"}, {"mean", "sd"}) or {"successes", "trials"} <= names:
        return "arms"
    if has_arms and (len(columns) > 1 and ("mean" in names or sheet.keys.arm)):
        return "arms" if "mean" in names else "rounds"
    if len(columns) != 1 or len(sheet.codes) < 2:
        return "instances"
    repeats = label is not None and len(pd.unique(sheet.codes[:, label])) < len(sheet.codes)
    return "rounds" if repeats else "arms"


def read_instances(sheet: Sheet) -> Found:
    label, columns = steps.chosen_columns(sheet)
    is_filled = sheet.codes[:, columns] != 0
    needed = np.logical_or.accumulate(is_filled[:, ::-1], axis=1)[:, ::-1]
    cure = f"fix it, or set header = true or columns = [...]; {doubts.OTHER_LAYOUTS}"
    means, arms = sheet.numbers(columns, "a mean", cure, needed), needed.sum(axis=1)
    usual = len(columns) if sheet.names else arms[0]
    if (bad := (arms < 2) | ((arms != usual) & (not sheet.keys.mixed_arms))).any():
        if (count := arms[row := int(bad.argmax())]) < 2:
            cure = 'set separator, or if each column is an arm\'s log, set rows = "rounds"'
            raise sheet.error(row, f"an instance needs 2 means or more, got {count}; {cure}")
        cure = 'fill it in, set mixed_arms = true, or for logs of each arm set rows = "rounds"'
        raise sheet.error(row, f"{count} means where {usual} are expected; {cure}")
    columns, means = columns[: arms.max()], means[:, : arms.max()]
    rows = steps.named_rows(sheet, label)
    if not sheet.keys.columns:
        doubts.doubt_values(sheet, label, columns, means)
    is_sum = steps.is_a_sum(
        pd.DataFrame(means), np.zeros(len(means)), 2 if label is not None else 3
    )
    steps.require_distinct(sheet, rows := steps.without_totals(sheet, rows, is_sum))
    source = f"means from columns {steps.listed(sheet, columns)}"
    source += "" if label is None else f", and labels from column {sheet.name(label)}"
    means = steps.as_rewards(sheet, means[rows["row"]])
    names = [sheet.names[i] if sheet.names else "" for i in columns]
    first = pd.DataFrame({"name": names, "mean": means[0], "instance": ""})
    return Found(means, source, rows["name"].tolist(), first)


def read_arms(sheet: Sheet) -> Found:
    keys, (label, columns) = sheet.keys, doubts.split_columns(sheet, may_doubt=False)
    label = sheet.column("arm", keys.arm) if keys.arm or sheet.named("arm") else label
    is_named = sheet.named("trials") and not (keys.mean or sheet.named("mean"))
    if has_counts := bool(keys.successes or keys.trials or is_named):
        used = [sheet.column(x, getattr(keys, x)) for x in ("successes", "trials")]
        source = f"means from column {sheet.name(used[0])} over column {sheet.name(used[1])}"
    else:
        used = columns if len(columns) == 1 and not keys.mean else [sheet.column("mean", keys.mean)]
        if used is columns:
            doubts.doubt_only_column(sheet, used[0])
        source = f"means from column {sheet.name(used[0])}"
        if keys.sd or (sheet.named("sd") and not keys.mean):
            used = [*used, sheet.column("sd", keys.sd)]
            source += f", each arm's sigma from column {sheet.name(used[1])}"
        elif not keys.mean:
            doubts.doubt_spread(sheet)
    doubts.doubt_losses(sheet, used[0])
    instance = doubts.instance_column(sheet, label := None if label in used else label, used, False)
    if instance is not None and label in (instance, None):
        raise sheet.error(None, "set arm to the column that names the arms of each instance")
    source += steps.skip_missing(sheet, label, used, is_log=False)
    source += steps.unread(sheet, label, instance, *used)
    rows = (_counts if has_counts else _means)(
        sheet, steps.named_rows(sheet, label, instance), used
    )
    if instance is not None:
        # Order the rows so that an arm has the same position in every instance.
        rows = rows.iloc[np.argsort(pd.factorize(rows["name"])[0], kind="stable")]
    rows = rows.assign(mean=steps.as_rewards(sheet, rows["mean"].to_numpy()))
    return steps.from_arms(sheet, rows, source, instance, is_binary=has_counts)


def _means(sheet: Sheet, rows: pd.DataFrame, used: list[int]) -> pd.DataFrame:
    """Return the arms' rows with their `mean`, and their `sd` if `used` has a second column."""
    rows["mean"] = sheet.numbers(used[:1], "a mean", "fix it, or set skip_missing = true")[:, 0]
    is_bare = sheet.keys.layout is None and not rows["name"].any()
    if is_bare and len(rows) > 4 and set(rows["mean"]) <= {0, 1}:
        cause = "a column of 0 and 1 could be one arm's log, and a bandit needs two arms"
        raise sheet.error(0, f'{cause}; if these are means, set rows = "arms"')
    last = rows.groupby("instance")["mean"].transform("last")
    is_last = (rows["mean"] == last).to_numpy() & rows["name"].any()
    rows = steps.without_totals(
        sheet, rows, is_last & steps.is_a_sum(rows[["mean"]], rows["instance"], 3)
    )
    if used[1:]:
        sheet_rows = np.isin(np.arange(len(sheet.codes)), rows["row"])[:, None]
        rows = rows.assign(sd=sheet.numbers(used, "an sd", "fix it", sheet_rows)[rows["row"], 1])
        for row, sd in rows[~checks.sigma_in_range(rows["sd"])][["row", "sd"]].to_numpy():
            raise sheet.error(int(row), f"an sd must be from 1e-12 to 1e12, got {sd:g}; fix it")
    steps.require_distinct(sheet, rows)
    return rows


def _counts(sheet: Sheet, rows: pd.DataFrame, used: list[int]) -> pd.DataFrame:
    """Return a row for each arm, with its successes and trials added up and their ratio."""
    wins, trials = sheet.numbers(used, "a count", "fix it, or set skip_missing = true").T
    for row in np.flatnonzero((wins < 0) | (wins > trials) | (wins % 1 + trials % 1 > 0)):
        rule = "they must be whole numbers, with 0 <= successes <= trials"
        raise sheet.error(row, f"got {wins[row]:g} successes in {trials[row]:g} trials; {rule}")
    doubts.doubt_counts(
        sheet, used, rows[rows["name"] != ""].duplicated(["instance", "name"]).any()
    )
    # Rows without a name are arms of their own.
    rows = rows.assign(wins=wins, count=trials, apart=rows["row"] * (rows["name"] == ""))
    rows = rows.groupby(["instance", "name", "apart"], sort=False, as_index=False).agg(
        {"row": "first", "wins": "sum", "count": "sum"}
    )
    # A pivot table's subtotal, such as "A Total", repeats the counts of the arm above it.
    above, counts = rows.astype(object).shift(fill_value=""), ["wins", "count"]
    pairs = zip(rows["name"], above["name"], strict=True)
    extends_name = [bool(other) and other != name and other in name for name, other in pairs]
    is_subtotal = (rows[counts] == above[counts]).all(axis=1).to_numpy() & extends_name
    is_total = steps.is_a_sum(rows[counts].mul(~is_subtotal, axis=0), rows["instance"], 2)
    rows = steps.without_totals(sheet, rows, is_total | is_subtotal)
    steps.require_one_spelling(sheet, rows)
    for row in rows["row"][(rows["count"] == 0) | ((rows["name"] == "") & rows["name"].any())]:
        raise sheet.error(row, "this arm has no name or no trials; fill it in, or delete it")
    return rows.assign(mean=rows["wins"] / rows["count"])
