"""Checks that refuse a table which could be read in two ways.

The words in a header never choose between two readings. They only cause an error, called a doubt
here, which names the key that the user can set to settle the matter.
"""

import re

import numpy as np
import pandas as pd

from gregret_jax.reading.sheet import MISSING, Sheet, counts_up

_LABEL = re.compile(r"name|label|instance.*|unnamed: 0", re.IGNORECASE)
_SERIAL = re.compile(r"#|no\.?|id|index|row", re.IGNORECASE)
_REMARK = re.compile(r"notes?|comments?|remarks?|description", re.IGNORECASE)
_ID = r"s?([ _-]?(id|name))?"
_OF_AN_ARM = re.compile(rf"(arm|variant|treatment|action){_ID}", re.IGNORECASE)
_OF_A_TEST = re.compile(
    rf"(.*[ _-])?(test|exp|experiment|instance|study|metric|trial[ _-]id){_ID}", re.I
)
_OF_A_TIME = re.compile(r"(.*[ _-])?(day|date|week|weekday|month|hour|time|period|tag|datum)", re.I)
_OF_A_WEIGHT = re.compile(r"(n|n?_?counts?|freq(uency)?|weights?|times|users|visitors|rows)", re.I)
_OF_A_LOSS = re.compile(
    r"(.*[ _-])?(loss(es)?|costs?|latency|delay|errors?|failures?|regret|churn(ed)?|(load|response"
    r"|wait)[ _-]?time)([\W_].*)?",
    re.IGNORECASE,
)
_NOT_A_MEAN = re.compile(
    r"sigma|horizon|arms|runs|seed|[kt]|year|(grand )?total|sum|mean|average|avg|sd|se|stderr"
    r"|(clicks?|clicked|views|impressions|conversions|converted|successes|trials|rewards?|outcome)"
    r"|(gap|delta|std|stdev|stddev|var|variance)([\W_\d].*)?",
    re.IGNORECASE,
)
_OF_A_SPREAD = re.compile(r"(std|st\.? ?dev|standard|var$|variance).*", re.IGNORECASE)
_OF_A_RUNNING_SUM = re.compile(r"(.*[\W_])?(cum|cumulative|running|to[ _-]date)([\W_].*)?", re.I)
_OF_FAILURES = re.compile(r"(.*[\W_])?(fail(s|ed|ures?)?|loss(es)?|miss(es)?)([\W_].*)?", re.I)
FOOTER = re.compile(
    r"(.* )?(sub)?totals?(:.*| \(.*| - .*)?|(sum|mean|average|all|overall):?", re.IGNORECASE
)
_COLUMNS = "set columns = [...] to those that hold the means"
OTHER_LAYOUTS = (
    "if a row has an arm's counts, set successes and trials; if it has its mean, set mean; "
    "if it is one round, set arm and reward"
)


LOG_LAYOUTS = (
    "if one column names the arm and another holds the reward, set arm and reward; "
    'if each column is one arm\'s rewards, set rows = "rounds" with columns = [...]'
)


def split_columns(sheet: Sheet, may_doubt: bool = True) -> tuple[int | None, list[int]]:
    """Return the column of labels, if any, and the columns of data. Remarks are left out.

    With `may_doubt`, a column that could hold either labels or means is an error.
    """
    names, keys = sheet.names, sheet.keys
    others = [i for i in range(sheet.codes.shape[1]) if not (names and _REMARK.fullmatch(names[i]))]
    named = [i for i, x in enumerate(names) if _LABEL.fullmatch(x) or not (x or i)]
    for i in (i for i, x in enumerate(names) if _SERIAL.fullmatch(x) and keys.labels is None):
        values = sheet.values[sheet.codes[:, i]]
        if not ((values % 1 > 0).any() or _is_like_the_rest(sheet, i, others)):
            named.append(i)
        elif may_doubt:
            cure = f"set labels = true or labels = false, or {_COLUMNS}"
            raise sheet.error(None, f"column {sheet.name(i)} could hold labels or means; {cure}")
    if keys.labels is not None:
        named = [0] if keys.labels else []
    elif not named and _is_text(sheet, 0):
        named = [0]
    elif not named and may_doubt and len(others) > 2 and counts_up(sheet.column_texts(0)):
        cure = "set labels = true or labels = false"
        raise sheet.error(0, f"column 1 could be row numbers or means; {cure}")
    # Take the last such column, since row numbers can stand before the names.
    return max(named, default=None), [i for i in others if i not in named]


def _is_text(sheet: Sheet, column: int) -> bool:
    codes = sheet.codes[:, column]
    words = (x for x in sheet.texts[codes] if x and not MISSING.fullmatch(x))
    return bool(np.isnan(sheet.values[codes]).all() and any(words))


def _is_like_the_rest(sheet: Sheet, column: int, others: list[int]) -> bool:
    """Return whether a column looks like data: it is not sorted, and all columns are whole."""
    own, values = sheet.values[sheet.codes[:, column]], sheet.values[sheet.codes[:, others]]
    return bool((np.diff(own) < 0).any() and (values % 1 == 0).all())


def instance_column(sheet: Sheet, arm: int | None, used: list[int], is_log: bool) -> int | None:
    """Return the column that says which instance a row belongs to, or None.

    Raise if the `instance` key is not set and an unread column could be such a column.
    """
    if sheet.keys.instance or (sheet.keys.instance is None and sheet.named("instance")):
        column = sheet.column("instance", sheet.keys.instance)
        return None if column == arm and not sheet.keys.instance else column
    if sheet.keys.instance is False or arm is None:
        return None
    arms_repeat = len(pd.unique(sheet.codes[:, arm])) < len(sheet.codes)
    for column in sheet.columns_except(used):
        name = sheet.bare_name(column)
        is_test, is_time = _OF_A_TEST.fullmatch(name), _OF_A_TIME.fullmatch(name)
        if column == arm:
            is_doubt = is_test and not sheet.keys.arm and len(used) + 1 < sheet.codes.shape[1]
        elif is_test or not (is_log or is_time or _REMARK.fullmatch(name)):
            kinds = len(pd.unique(sheet.codes[:, column]))
            is_text, repeats = _is_text(sheet, column), kinds < len(sheet.codes)
            is_doubt = kinds > 1 and (
                (is_text and arms_repeat) or ((is_test or is_text) and repeats)
            )
        else:
            continue
        if is_doubt:
            raise sheet.error(
                None,
                f"column {sheet.name(column)} could tell tests or arms apart; set arm to the arms' "
                "column, and instance to the tests' column, or instance = false for one test",
            )
    return None


def doubt_weights(sheet: Sheet, used: list[int]) -> None:
    """Raise if an unread column of a log could give the number of rounds in each row.

    The signs are its name, or whole numbers where each pair of arm and reward occurs once.
    """
    for column in sheet.columns_except(used):
        values = sheet.values[sheet.codes[:, column]]
        # This is the name that pandas gives to `value_counts(normalize=True)`.
        if sheet.bare_name(column) == "proportion":
            cure = "give whole counts and set weight to them, or else weight = false"
            raise sheet.error(None, f"column 'proportion' could be each row's share; {cure}")
        if not ((values % 1 == 0) & (values >= 0)).all():
            continue
        pairs = pd.DataFrame(sheet.codes[:10_000, used])
        is_tally = (
            0 < len(values) < 10_000
            and not pairs.duplicated().any()
            and pairs.iloc[:, -1].duplicated().any()
        )
        is_serial = (np.diff(values) == 1).all()
        if _OF_A_WEIGHT.fullmatch(sheet.bare_name(column)) or (is_tally and not is_serial):
            cause = f"column {sheet.name(column)} could say how many rounds a row stands for"
            raise sheet.error(None, f"{cause}; set weight to it if it does, or else weight = false")


def doubt_spread(sheet: Sheet) -> None:
    """Raise if a column is named like a standard deviation or a variance."""
    for name in filter(_OF_A_SPREAD.fullmatch, sheet.names):
        cure = 'set sd to a column of standard deviations, or mean = "mean" to read the means alone'
        raise sheet.error(None, f"column {name!r} could give each arm's noise; {cure}")


def doubt_counts(sheet: Sheet, used: list[int], are_added: bool) -> None:
    """Raise if the columns of successes and trials are named like failures or running totals."""
    wins, trials = (sheet.bare_name(column) for column in used)
    if _OF_FAILURES.fullmatch(trials):
        cure = "add a column of successes plus failures, and set trials to it"
        raise sheet.error(None, f"column {trials!r} seems to count only the failures; {cure}")
    running_totals = list(filter(_OF_A_RUNNING_SUM.fullmatch, [wins, trials]))
    if are_added and running_totals:
        cause = f"column {running_totals[0]!r} is a running total, which cannot be added up"
        raise sheet.error(None, f"{cause}; keep only each arm's last row")


def doubt_losses(sheet: Sheet, column: int) -> None:
    """Raise if a column is named like a cost, and the `minimize` key is not set."""
    if sheet.keys.minimize is None and _OF_A_LOSS.fullmatch(sheet.bare_name(column)):
        cause = f"less may be better in column {sheet.name(column)}, and policies seek the largest"
        raise sheet.error(None, f"{cause}; set minimize = true if it is, or else minimize = false")


def doubt_names(sheet: Sheet, label: int | None, columns: list[int]) -> None:
    """Raise if the header suggests that the columns do not each hold one arm's means."""
    if not sheet.names or sheet.keys.header is False:
        return
    if sheet.keys.rows is None and label is not None and _OF_AN_ARM.fullmatch(sheet.names[label]):
        cure = f'if a row is an instance, set rows = "instances"; {OTHER_LAYOUTS}'
        raise sheet.error(None, f"column {sheet.name(label)} seems to name arms; {cure}")
    for column in columns:
        name = sheet.names[column]
        # A column called k or t is usually a parameter, but not if the arms are lettered from a to
        # z.
        is_letter = len(name) == 1 and len(columns) > 10
        if (_NOT_A_MEAN.fullmatch(name) or name.lower() == "arm") and not is_letter:
            cures = {None: f"{_COLUMNS}; {OTHER_LAYOUTS}", "rounds": LOG_LAYOUTS}
            cure = cures.get(sheet.keys.rows, _COLUMNS)
            raise sheet.error(None, f"column {name!r} does not look like an arm's mean; {cure}")


def doubt_only_column(sheet: Sheet, column: int) -> None:
    """Raise if the only column of numbers is named like something other than a mean."""
    name = sheet.names[column] if sheet.names else ""
    if _NOT_A_MEAN.fullmatch(name) and name.lower() not in ("mean", "average", "avg"):
        cure = f'if it is, set mean = "{name}"; {OTHER_LAYOUTS}'
        raise sheet.error(None, f"column {name!r} does not look like an arm's mean; {cure}")


def doubt_values(sheet: Sheet, label: int | None, columns: list[int], values: np.ndarray) -> None:
    """Raise if the numbers look like a log, counts, labels or totals, and not like means."""
    rows, is_whole = len(values), ~(values % 1 > 0).any(axis=0)
    instances = 'if a row is an instance, set rows = "instances"'
    may_be_counts = sheet.keys.rows is None and is_whole.all()
    is_binary = may_be_counts and label is None and rows > 2 and np.isin(values, (0, 1)).all()
    if is_binary and len(np.unique(values[:10_000], axis=0)) < min(rows, 10_000):
        cure = f"{LOG_LAYOUTS}; {instances}"
        raise sheet.error(0, f"these rows of 0 and 1 repeat, as rounds do; {cure}")
    if np.isnan(values).any() or _is_a_series(sheet, columns):
        return
    if may_be_counts and label is not None and len(columns) == 2 and rows > 1:
        fewer, more = np.sort(values.T, axis=0)
        if np.ptp(np.sign(values[:, 0] - values[:, 1])) < 2 and fewer.min() >= 0 and more.min() > 9:
            cause = "these could be successes and trials"
            raise sheet.error(0, f"{cause}; {instances}; {OTHER_LAYOUTS}")
    for place in np.flatnonzero(is_whole):
        repeats = 3 * len(np.unique(values[:, place])) <= rows and np.ptp(values[:, place])
        if repeats and sheet.keys.rows is None and sheet.names:
            cause = f"column {sheet.name(columns[place])} repeats a few whole numbers"
            raise sheet.error(0, f"{cause}; {LOG_LAYOUTS}; {instances}")
    if not is_whole.all():
        _doubt_large_integers(sheet, columns, np.abs(values), is_whole)
    if sheet.names and len(columns) > 2:
        _doubt_summary_column(sheet, columns, values)


def _doubt_large_integers(
    sheet: Sheet, columns: list[int], sizes: np.ndarray, is_whole: np.ndarray
) -> None:
    """Raise if a column of whole numbers lies far above the other columns, as years or ids do."""
    scale = max(sizes[:, ~is_whole].max(), 1) * (1 if sheet.names else 100)
    for place in np.flatnonzero(is_whole):
        is_apart = sizes[:, place].min() > scale * (1 if scale == 1 else 10)
        if is_apart and not (place == 0 and sheet.keys.labels is False):
            labels = "set labels = true if it labels the rows, or " if place == 0 else ""
            cause = f"column {sheet.name(columns[place])} holds whole numbers, far above the others"
            raise sheet.error(0, f"{cause}; {labels}{_COLUMNS}")


def _doubt_summary_column(sheet: Sheet, columns: list[int], values: np.ndarray) -> None:
    """Raise if the first or the last column is the sum or the average of the others."""
    for place in (0, -1):
        rest = np.delete(values, place, axis=1)
        for kind, summary in (("sum", rest.sum(axis=1)), ("average", rest.mean(axis=1))):
            # One row can match by chance, so then only a sum in the last column counts.
            is_evidence = len(values) > 1 or (kind == "sum" and place == -1)
            varies = np.ptp(rest, axis=1).any()
            if is_evidence and varies and np.allclose(values[:, place], summary, 1e-3, 0):
                cause = f"column {sheet.name(columns[place])} is the {kind} of the others"
                raise sheet.error(None, f"{cause}; {_COLUMNS}")


def _is_a_series(sheet: Sheet, columns: list[int]) -> bool:
    """Return whether the columns are named as a series, such as a, b, c or arm 1, arm 2."""
    names = [sheet.names[i] for i in columns] if sheet.names else []
    stems = {re.sub(r"[\d.,]+|(?<![^\W_])[^\W\d_]$", "", name.lower()) for name in names}
    is_lettered = all(len(name) == 1 for name in names)
    return len(stems) == 1 and not (is_lettered and "n" in names and "m" not in names)
