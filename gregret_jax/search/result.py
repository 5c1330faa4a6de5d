"""What a search returns."""

import dataclasses
import itertools
import os
from typing import Any, Self, cast

import numpy as np

from gregret_jax._support.display import describe_repeats, error_note, searched_class, with_error
from gregret_jax.bounds.certified.certificate import TRIVIAL_METHODS, Certificate
from gregret_jax.bounds.record import Bound, Kind, shown, source_of_tightest, tightest
from gregret_jax.evaluator import EXACT
from gregret_jax.objectives.base import Loss, Objective, objective_of
from gregret_jax.objectives.names import quantity_name
from gregret_jax.policies import Policy
from gregret_jax.problem import Problem
from gregret_jax.records.identity import family_identity, g_identity, label_of, range_labels
from gregret_jax.records.tabular import Tabular
from gregret_jax.rewards import Bandit, Family, Rewards
from gregret_jax.rewards.base import largest_sigma
from gregret_jax.rewards.classes import laws_in_words
from gregret_jax.search import files
from gregret_jax.search.climb import History

#: The fields that every row, stored part and JSON object of a worst case has.
NUMBERS = "regret", "stderr", "minimax_lower", "minimax_upper", "certified_lower", "certified_upper"
VERDICTS = "dominated", "settled", "attained"
#: Whether the upper certificate is only T max g, and whether either is proved only on conditions.
CERTIFICATE_FLAGS = "trivial", "conditional"


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class WorstCase(Tabular):
    """The worst instance found. Its regret estimates the worst case from below.

    Attributes:
        policy, g, horizon: the problem that was searched.
        against: the rival, or None. With one, `regret` is the policy's less the rival's.
        bandit: the instance, with each arm's law. Simulating it gives the regret within `stderr`.
        regret, stderr: from `final_runs` runs that had no part in choosing the instance. If the
            regret was computed, there are none, and `stderr` is the numerical error.
        engine: the engine that played those runs, or "exact".
        settled: whether the instance was confirmed as a local peak.
        attained: false if the supremum is only approached, at a gap where g jumps.
        dominated: whether a few runs dominate the estimate, so that `stderr` is rough.
        notes: a sentence on each of those three that needs attention.
        bounds: a record for each minimax theorem, with its value or the reason for none.
        history: the climbs.
        lower_certificate, upper_certificate: the `Certificate`s whose values are `certified_lower`
            and `certified_upper`. None if they were skipped, or if none applies.
    """

    policy: Policy
    g: Loss
    horizon: int
    bandit: Bandit
    regret: float
    stderr: float
    final_runs: int
    engine: str
    settled: bool
    attained: bool
    dominated: bool
    notes: tuple[str, ...]
    bounds: tuple[Bound, ...]
    history: History
    lower_certificate: Certificate | None = None
    upper_certificate: Certificate | None = None
    against: Policy | None = None
    # The problem's description, set only on loading from a file, when the user's code may be
    # missing.
    _saved_problem: dict[str, Any] | None = None
    # These two identify g and the problem. They are taken during the search, since a variable that
    # g reads may change afterwards.
    _extent: dict[str, Any] = dataclasses.field(default_factory=dict)
    _g_check: dict[str, Any] | None = None

    def save(self, path: str | os.PathLike) -> None:
        """Write the whole result to a file whose name ends in .npz."""
        files.save(self, path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        *,
        policy: Policy | None = None,
        g: Loss | None = None,
        rewards: Rewards | None = None,
        against: Policy | None = None,
    ) -> Self:
        """Read a result that `save` wrote.

        A file holds no code, and reading it imports none. Its numbers, tables and plots need none.
        To simulate it again, pass whichever of the other arguments is your own code. A
        policy's numbers and weights are then replaced by the saved ones.
        """
        return cls(**files.fields_in(path, policy, g, rewards, against))

    def _problem(self) -> dict[str, Any]:
        if self._saved_problem:
            return self._saved_problem
        problem = {
            "policy": label_of(self.policy),
            **problem_record(self.g, self.bandit, self.horizon),
        }
        if self.against is not None:
            quantity = f"excess {objective_of(self.g).quantity}"
            problem |= {"against": label_of(self.against), "quantity": quantity}
        return problem | self._extent

    @property
    def _quantity(self) -> str:
        if isinstance(self.g, files.Absent):
            return self._problem().get("quantity", Objective.quantity)
        return ("" if self.against is None else "excess ") + quantity_name(self.g)

    @property
    def _can_be_bounded(self) -> bool:
        return "quantity" not in self._problem()

    def _records(self) -> list[dict[str, Any]]:
        record = {
            **self._problem(),
            "quantity": self._quantity,
            **{
                name: float(np.nan if (x := getattr(self, name)) is None else x) for name in NUMBERS
            },
            "certified_by": "; ".join(itertools.starmap(_method_of, self._certificates().items())),
            "trivial": bool(self.upper_certificate and self.upper_certificate.is_trivial),
            "conditional": any(each.conditions for each in self._certificates().values()),
            "runs": self.final_runs,
            **{name: getattr(self, name) for name in (*VERDICTS, "engine")},
            **{"notes": " ".join(self.notes), "means": self.means, "gaps": self.gaps},
        }
        return [record | laws_record(self.bandit)]

    @property
    def _class(self) -> str:
        return searched_class(self._problem())

    def _instance_lines(self) -> dict[str, str]:
        """Return the gaps, the means and any laws of the instance, as text."""
        lines = {"gaps": describe_repeats(self.gaps), "means": describe_repeats(self.means)}
        return lines | laws_record(self.bandit)

    @property
    def means(self) -> np.ndarray:
        return np.asarray(self.bandit.means)

    @property
    def gaps(self) -> np.ndarray:
        return np.asarray(self.bandit.gaps)

    @property
    def minimax_lower(self) -> float | None:
        return cast("float | None", tightest(self.bounds, "minimax_lower"))

    @property
    def minimax_upper(self) -> float | None:
        return cast("float | None", tightest(self.bounds, "minimax_upper"))

    @property
    def certified_lower(self) -> float | None:
        return None if self.lower_certificate is None else self.lower_certificate.value

    @property
    def certified_upper(self) -> float | None:
        return None if self.upper_certificate is None else self.upper_certificate.value

    def _certificates(self) -> dict[str, Certificate]:
        sides = {"lower": self.lower_certificate, "upper": self.upper_certificate}
        return {side: each for side, each in sides.items() if each is not None}

    def _conclusions(self) -> list[str]:
        """Return sentences on what is now known of the worst case."""
        upper, lower = self.upper_certificate, self.lower_certificate
        how = "computed" if self.engine == EXACT else "measured"
        found = f"{with_error(self.regret, self.stderr)} ({how})"
        what = "worst case" if self.against is None else "largest excess regret"
        lines = [f"The {what} over {self._class} is at least {found}."]
        if upper and upper.is_trivial:
            lines.append(
                f"Its only upper bound is the trivial one, T max g = {shown(upper.value)}."
            )
        elif upper:
            lines = [
                f"The worst case over {self._class} lies between {found} and {_proved(upper)}."
            ]
        if lower is not None:
            lines.append(f"No policy can do better than {_proved(lower)}.")
        return [
            *lines,
            error_note([self.engine]),
            *(x for each in (upper, lower) if each for x in each.notes),
        ]

    def __repr__(self) -> str:
        over = f" over {self._problem()['against']}" if self.against is not None else ""
        found = f"{self.regret:.6g} +- {self.stderr:.2g}"
        # List only the bounds that have no certificate, since `_conclusions` states the others.
        sides = [x for x in ("upper", "lower") if x not in self._certificates()]
        uncertified = map(self._bound, sides if self._can_be_bounded else [])
        lines = [
            f"worst-case {self._quantity}{over}, estimated from below: {found}",
            *(f"{name}: {text}" for name, text in self._instance_lines().items()),
            *(f"{name}: {value} ({source})" for name, value, source in uncertified),
        ]
        return "\n".join([*lines, *self._conclusions(), *self.notes])

    def _bound(self, side: str) -> tuple[str, str, str]:
        """Return the name, value and source of one side's certificate, or else its best theorem."""
        if certificate := self._certificates().get(side):
            kind = "trivial" if certificate.is_trivial else "certified"
            status = f"; {certificate.status}" if certificate.conditions else ""
            return f"{kind} {side} bound", shown(certificate.value), certificate.method + status
        trivial = [
            x.value for x in self.bounds if x.name in TRIVIAL_METHODS and x.value is not None
        ]
        kind = "trivial" if side == "upper" and self.minimax_upper in trivial else "minimax"
        return f"{kind} {side} bound", *source_of_tightest(
            self.bounds, cast("Kind", f"minimax_{side}")
        )

    def _rows(self) -> list[tuple[str, str, str]]:
        played = f"{self.final_runs:,} fresh runs, {self.engine} engine"
        source = "computed, with no simulation" if self.engine == EXACT else played
        found = "worst case found", with_error(self.regret, self.stderr), source
        return (
            [self._bound("upper"), found, self._bound("lower")] if self._can_be_bounded else [found]
        )

    def _table(self) -> tuple:
        instance = " ".join(f"{name.title()}: {x}." for name, x in self._instance_lines().items())
        notes = (instance, *self._conclusions(), *self.notes)
        return ["", self._quantity, "source"], self._rows(), notes


def problem_record(g: Loss, bandit: Bandit, horizon: int) -> dict[str, Any]:
    """Return the columns that describe a problem in a table."""
    size = {"arms": bandit.arms, "sigma": float(np.max(largest_sigma(bandit))), "horizon": horizon}
    record = {"g": label_of(g), "rewards": str(Family.of(bandit)), **size}
    quantity = objective_of(g).quantity
    return record if quantity == Objective.quantity else record | {"quantity": quantity}


def extent_of(g: Loss, of: Problem | Bandit) -> dict[str, Any]:
    """Return what identifies a problem beyond its labels: its ranges, and digests of its code."""
    family = of.family if isinstance(of, Problem) else Family.of(of)
    extent: dict[str, Any] = {
        "identities": {"g": g_identity(g), "rewards": family_identity(family)}
    }
    if isinstance(of, Problem):
        extent |= {"rewards": str(family), **range_labels(vars(of))}
    return extent


def laws_record(bandit: Bandit) -> dict[str, str]:
    """Return the column that gives each arm's law in words, if the arms have their own."""
    return {"laws": words} if (words := laws_in_words(bandit)) else {}


def paired_records(results: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a row for each result, with its role, such as "tuned", added to the policy's label."""
    records = {role: worst._records()[0] for role, worst in results.items()}
    return [record | {"policy": f"{record['policy']} ({role})"} for role, record in records.items()]


def _proved(certificate: Certificate) -> str:
    return f"{shown(certificate.value)} ({certificate.status})"


def _method_of(side: str, certificate: Certificate) -> str:
    """Return how one side was proved, for the column `certified_by`."""
    status = [f"({certificate.status})"] if certificate.conditions else []
    method = f"{side}: {certificate.method}, confidence {certificate.confidence:g}"
    return " ".join([method, *status, *certificate.notes])
