"""`read_table`: the arms in a table, their family, and an account of what was read."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gregret_jax._support import checks
from gregret_jax._support.arrays import PerArm, per_arm
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax.reading.keys import TableKeys
from gregret_jax.reading.layouts import interpret
from gregret_jax.reading.sheet import Sheet
from gregret_jax.rewards import Bandit, Empirical, Family, Rewards, family_and_sigma
from gregret_jax.rewards.empirical import MAX_REWARDS

_MOST_ARMS_SHOWN = 30
# Warn of an arm whose rounds are under this number, and under this share of the top arm's
# rounds.
_FEW_ROUNDS, _SMALL_SHARE = 30, 0.05
# A warning is also given if the assumed sigma is over this many times the rewards' sd.
_FAR_ABOVE = 4


def to_standard_error(line: str) -> None:
    print(line, file=sys.stderr)


def read_table(
    path: str | os.PathLike | pd.DataFrame,
    *,
    rewards: Rewards | None = None,
    sigma: float | PerArm | None = None,
    say: Callable[[str], None] = to_standard_error,
    **keys: Any,
) -> Bandit:
    """Return the bandit in a table, or a batch of bandits if it holds several instances.

    A table that could mean two things is refused, with the key that settles it.

    Args:
        path: a CSV file, which may be compressed, or a pandas DataFrame.
        rewards: the arms' family. By default, counts of successes and logs of 0 and 1 give
            `Bernoulli` arms, other logs give `Empirical` arms, and means give `Gaussian` arms.
        sigma: the noise of Gaussian arms. By default it is the table's `sd`, a log's own, or 1.
        say: called with an account of what was read. By default that goes to standard error.
        **keys: what the table holds: `rows`, `columns`, `mean`, `sd`, `successes`, `trials`, `arm`,
            `reward`, `instance`, `weight`, `success`, `minimize`, `totals`, `skip_missing`,
            `header`, `labels`, `comments`, `decimal`, `thousands`, `separator` and `encoding`.
    """
    if not isinstance(path, str | os.PathLike | pd.DataFrame):
        raise BadType(f"path must be a CSV file's or a DataFrame, got a {type(path).__name__}")
    source = path if isinstance(path, pd.DataFrame) else Path(path).expanduser()
    table = ArmTable(source, TableKeys.checked(keys))
    if np.isnan(table.found.means).any():
        cure = "select those of one size in pandas, or read the file in a sweep"
        raise BadValue(f"{table.title} has instances with different numbers of arms; {cure}")
    family = table.family(rewards, sigma is not None)
    family, noise = family_and_sigma(family, sigma, table.found.means.max(initial=0))
    own = table.own_sigmas(family) if sigma is None else None
    if own is not None and len(own) == 1:
        own = own[0]
    bandit = table.bandit(family, np.arange(len(table.found.means)), noise if own is None else own)
    if len({table.names(row) for row in range(len(table.tests))}) == 1:
        vars(bandit)["_names"] = table.names(0)
    say(table.summary(family, noise, sigma))
    return bandit


class ArmTable:
    """A table that has been read, from which bandits and a summary can be made."""

    def __init__(self, source: Path | pd.DataFrame, keys: TableKeys) -> None:
        self._sheet = Sheet(source, keys)
        self.title, self.found = self._sheet.title, interpret(self._sheet)
        self.arms = (~np.isnan(self.found.means)).sum(axis=1)
        #: A frame of arms for each instance. If rows are instances, there is only the first's.
        self.tests = [arms for _, arms in self.found.arms.groupby("instance", sort=False)]
        if self.arms.min() < 2:
            row = self.tests[self.arms.argmin()]["row"].iloc[0]
            raise self._sheet.error(row, "a bandit needs 2 arms, and this has 1; check the keys")
        checks.arm_count(self.arms.max())

    def names(self, row: int) -> tuple[str, ...] | None:
        """Return the arms' names in instance `row`, or None if any arm has no name."""
        names = tuple(self.tests[min(row, len(self.tests) - 1)]["name"])[: self.arms[row]]
        return names if all(names) else None

    def family(self, rewards: Rewards | None, has_sigma: bool) -> Family:
        """Return the reward family that was asked for, or else the one that the table implies."""
        log, arms, is_binary = self.found.rounds, self.found.arms, self.found.is_binary
        is_resampled = rewards is Empirical or str(rewards).strip().lower() == "empirical"
        if log is not None and (is_resampled or (rewards is None and not is_binary)):
            if len(self.tests) > 1 or arms["count"].sum() > MAX_REWARDS:
                cause = f"rewards are resampled for one test only, of up to {MAX_REWARDS:,} rounds"
                raise self._sheet.error(None, f'{cause}; select those, or set rewards = "gaussian"')
            each = {
                arm: np.repeat(x["reward"], x["count"].astype(int)) for arm, x in log.groupby("arm")
            }
            samples = [np.asarray(each[arm]) for arm in arms["arm"]]
            named: Any = dict(zip(self.names(0) or (), samples, strict=False))
            named = named if len(named) == len(samples) else samples
            return Family.of(Empirical(named))
        implied = "bernoulli" if is_binary else "gaussian"
        family = Family.of(implied if rewards is None else rewards)
        if self._sheet.keys.minimize and np.isinf(family.template().support).sum() == 1:
            cause = (
                f"minimize negates the rewards, and {family.kind.__name__} arms cannot be negative"
            )
            raise self._sheet.error(None, f'{cause}; set rewards = "empirical" or "gaussian"')
        if "sd" not in arms:
            return family
        if len(self.tests) > 1:
            cure = "give each instance its own file, or set mean to read the means alone"
            raise self._sheet.error(None, f"an sd column is read for one instance only; {cure}")
        if has_sigma or family.parameters or not family.takes_sigma:
            cause = "the sd column sets the noise of Gaussian arms"
            raise self._sheet.error(None, f"{cause}; remove sigma and rewards, or set mean alone")
        return family_and_sigma(family, per_arm(arms["sd"].to_numpy()))[0]

    def _pooled_sds(self) -> np.ndarray:
        return np.sqrt([x["squares"].sum() / max((x["count"] - 1).sum(), 1) for x in self.tests])

    def own_sigmas(self, family: Family) -> np.ndarray | None:
        """Return each instance's pooled sd if Gaussian arms come from a log, and otherwise None."""
        if self.found.rounds is None or not family.takes_sigma or family.parameters:
            return None
        if not (sds := self._pooled_sds()).all():
            raise self._sheet.error(None, "no arm's rewards vary, so they give no sd; set sigma")
        return sds

    def bandit(self, family: Family, rows: np.ndarray, sigma: Any = 1.0) -> Bandit:
        """Return a batch of the instances `rows`, which have equally many arms, or a single one."""
        if family.samples:
            return family.template()
        means = self.found.means[rows, : self.arms[rows[0]]]
        try:
            return family.from_means(means[0] if len(rows) == 1 else means, sigma)
        except BadValue as error:
            if len(rows) == 1:
                raise self._sheet.error(int(rows[0]), str(error)) from None
            # Bisect the instances, so that the error names the line at fault.
            for half in np.array_split(rows, 2):
                self.bandit(family, half)
            raise

    def summary(self, family: Family, noise: Any, given_sigma: Any) -> str:
        """Return the account of what was read, with any warnings.

        It reports `noise` as the policies' sigma, unless a log has its own and none was given.
        """
        count, arms = len(self.arms), self.tests[0]
        sizes = " to ".join(dict.fromkeys(f"{x:,}" for x in (self.arms.min(), self.arms.max())))
        kind = "Empirical" if family.samples else family.kind.__name__
        read = f"{count:,} instance{'s' if count > 1 else ''} of {sizes} arms ({kind})"
        lines = [f"Read {self.title}: {read}; {self.found.source}."]
        if not self._sheet.encoding.startswith("utf-8"):
            lines.append(
                f"Its text was read as {self._sheet.encoding}; if the names look wrong, set "
                'encoding to the right one, as in encoding = "cp1251".'
            )
        if self._sheet.keys.minimize:
            lines.append("Less is better, so r became 1 - r if all lay in [0, 1], and -r if not.")
        if count > 1:
            lines.append("The first instance has these arms.")
        shown = arms.head(min(self.arms[0], _MOST_ARMS_SHOWN))
        for number, arm in enumerate(shown.to_dict("records")):
            rounds = f" from {arm['count']:,.0f}" if "count" in arm else ""
            lines.append(f"  {arm['name'] or number}: mean {arm['mean']:.4g}{rounds}")
        if self.arms[0] > _MOST_ARMS_SHOWN:
            lines.append("  ...")
        own = self.own_sigmas(family) if given_sigma is None else None
        sigmas = ", ".join(f"{x:.4g}" for x in np.ravel(noise if own is None else own)[:8])
        lines.append(f"Policies assume a noise of sigma = {sigmas}.")
        if "count" in arms:
            lines += [line for test in self.tests[:100] for line in _scarce_arm_warnings(test)]
        if family.samples and noise > max(_FAR_ABOVE * (sd := self._pooled_sds()[0]), 0.5):
            lines.append(
                f"Warning: that is half the range of the rewards, whose sd is only {sd:.4g}, so "
                f"policies will explore too much; give them their own, as in moss:sigma={sd:.3g}."
            )
        return "\n".join(lines)


def _scarce_arm_warnings(arms: pd.DataFrame) -> list[str]:
    """Return a warning for each of the first three arms whose means rest on few rounds."""
    scarce = arms[arms["count"] < min(_FEW_ROUNDS, _SMALL_SHARE * arms["count"].max())]
    return [
        f"Warning: the mean of {name!r} comes from only {rounds:g} rounds, and if it "
        "is the best it decides every gap; consider leaving that arm out."
        for name, rounds in zip(scarce["name"][:3], scarce["count"], strict=False)
    ]
