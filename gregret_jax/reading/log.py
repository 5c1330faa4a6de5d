"""Read a log: a table with a row for each round."""

import numpy as np
import pandas as pd

from gregret_jax.reading import doubts, steps
from gregret_jax.reading.sheet import MISSING, TRUTHS, Sheet
from gregret_jax.reading.steps import Found

_NO_REWARD = "write 0 where nothing was won, or if the reward is unknown set skip_missing = true"


def read_log(sheet: Sheet) -> Found:
    keys, instance = sheet.keys, None
    is_told = (keys.arm or sheet.named("arm")) and (keys.reward or sheet.named("reward"))
    label, columns = (None, []) if is_told else doubts.split_columns(sheet, may_doubt=False)
    if keys.columns or not (keys.arm or keys.reward or sheet.named("arm") or len(columns) == 1):
        label, columns = steps.chosen_columns(sheet)
        rows = steps.without_totals(sheet, steps.named_rows(sheet, label))["row"]
        values = _rewards(sheet, columns, sheet.codes[:, columns] != 0)[rows]
        row, place = np.nonzero(~np.isnan(values))
        for empty in set(range(len(columns))) - set(place):
            raise sheet.error(None, f"column {sheet.name(columns[empty])} is empty; set columns")
        log = pd.DataFrame({"row": row, "arm": place, "reward": values[row, place], "test": 0})
        names = np.array([sheet.names[i] if sheet.names else "" for i in columns], object)
        source = f"an arm's rewards from each of columns {steps.listed(sheet, columns)}"
    else:
        is_plain = len(columns) == 1 and label is not None
        arm = label if is_plain and not keys.arm else sheet.column("arm", keys.arm)
        reward = columns[0] if is_plain and not keys.reward else sheet.column("reward", keys.reward)
        assert arm is not None
        if arm == reward:
            raise sheet.error(None, f"arm and reward are both column {sheet.name(arm)}; change one")
        weights = [sheet.column("weight", keys.weight)] if keys.weight else []
        doubts.doubt_losses(sheet, reward)
        instance = doubts.instance_column(sheet, arm, [reward, *weights], True)
        if keys.weight is None:
            read = [arm, reward] if instance is None else [instance, arm, reward]
            doubts.doubt_weights(sheet, read)
        source = f"arms from column {sheet.name(arm)}, rewards from column {sheet.name(reward)}"
        source += steps.skip_missing(sheet, arm, [reward, *weights], is_log=True)
        log = pd.DataFrame({"arm": sheet.codes[:, arm], "reward": _rewards(sheet, [reward])[:, 0]})
        log, names = log.reset_index(names="row"), sheet.texts
        log["test"] = 0 if instance is None else sheet.codes[:, instance]
        if weights:
            log["count"] = counts = sheet.numbers(weights, "a count", "fix it")[:, 0]
            for bad in np.flatnonzero((counts < 0) | (counts % 1 > 0)):
                raise sheet.error(bad, f"a weight must be a count of rounds, got {counts[bad]:g}")
            log, source = log[counts > 0], f"{source}, weights from column {sheet.name(weights[0])}"
        source += steps.unread(sheet, arm, reward, instance, *weights)
    log = log.assign(
        count=log.get("count", 1.0), reward=steps.as_rewards(sheet, log["reward"].to_numpy())
    )
    arms = _summed(log)
    arms = arms.assign(name=names[arms["arm"]], instance=sheet.texts[arms["test"]])
    if names is sheet.texts:
        arms = steps.without_totals(sheet, arms)
        steps.require_one_spelling(sheet, arms)
        # Sort the arms by name, so that the order of the rounds does not matter.
        arms = arms.iloc[np.argsort(steps.in_order_of_names(arms["name"]), kind="stable")]
    log = log[log["arm"].isin(arms["arm"])]
    return steps.from_arms(
        sheet, arms, source, instance, is_binary=log["reward"].isin([0, 1]).all(), rounds=log
    )


def _rewards(sheet: Sheet, columns: list[int], needed: np.ndarray | bool = True) -> np.ndarray:
    """Return the rewards in these columns, with words such as yes and no turned into 1 and 0."""
    codes, success = pd.unique(sheet.codes[:, columns].ravel()), sheet.keys.success
    words = codes[np.isnan(sheet.values[codes]) | (success is not None)]
    words = {x: text.lower() for x in words if (text := sheet.texts[x])}
    words = {x: y for x, y in words.items() if y == "none" or not MISSING.fullmatch(y)}
    known = ", ".join(map(repr, sheet.texts[list(words)[:6]]))
    if success is not None:
        if (word := str(success).strip().lower()) not in words.values():
            raise sheet.error(None, f"no reward is {success!r}; set success to one of {known}")
        is_success = np.isin(sheet.codes[:, columns], [x for x, y in words.items() if y == word])
        for row in np.flatnonzero(~np.isin(sheet.codes[:, columns], list(words))):
            raise sheet.error(row, f"this round has no reward; {_NO_REWARD}")
        return 1.0 * is_success
    if np.isnan(sheet.values[codes]).all() and set(words.values()) - set(TRUTHS):
        cure = "remove any unit from numbers, or set success to the word that pays 1"
        raise sheet.error(0, f"the rewards are text ({known}); {cure}")
    sheet.values[list(words)] = [TRUTHS.get(word, np.nan) for word in words.values()]
    return sheet.numbers(columns, "a reward", f"fix it: {_NO_REWARD}", needed)


def _summed(log: pd.DataFrame) -> pd.DataFrame:
    """Return each arm's first `row`, `count`, `mean`, and sum of `squares` about that mean."""
    groups = log.assign(total=log["reward"] * log["count"]).groupby(["test", "arm"], as_index=False)
    arms = groups.agg({"row": "first", "count": "sum", "total": "sum"})
    arms["mean"], places = arms["total"] / arms["count"], groups.ngroup().to_numpy()
    squares = log["count"] * (log["reward"] - arms["mean"].to_numpy()[places]) ** 2
    return arms.assign(squares=np.bincount(places, squares))
