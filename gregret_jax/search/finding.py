"""`Finding`: what a search has found, as data. The notes of a `WorstCase` are made from it."""

from typing import NamedTuple

import numpy as np

from gregret_jax.bounds.catalogue import verdicts_on
from gregret_jax.estimation.measuring import notes_on
from gregret_jax.evaluator import Report
from gregret_jax.objectives.base import Loss
from gregret_jax.objectives.survey import evaluate
from gregret_jax.policies import Policy
from gregret_jax.problem import Problem
from gregret_jax.records.identity import label_of
from gregret_jax.rewards import Bandit
from gregret_jax.search import files
from gregret_jax.search.bracket import Proofs
from gregret_jax.search.climb import History
from gregret_jax.search.pieces import Pieces
from gregret_jax.search.result import WorstCase, extent_of

BEATEN = "another instance costs more; raise steps, or change the starts or the optimizer"


class Finding(NamedTuple):
    """The instance that a search found, with its regret and the history of the climbs."""

    bandit: Bandit
    report: Report
    history: History
    #: Why the instance is not confirmed as a local peak, or None if it is.
    doubt: str | None

    def as_worst_case(
        self,
        policy: Policy,
        against: Policy | None,
        g: Loss,
        problem: Problem,
        pieces: Pieces,
        proofs: Proofs,
    ) -> WorstCase:
        """Return the `WorstCase` for this finding, with its notes, theorems and certificates."""
        report, gaps = self.report, np.asarray(self.bandit.gaps)
        never_loses = against is not None and report.regret <= 2 * report.stderr
        limits = "" if never_loses else _approached_limits(pieces, gaps, report.pulls)
        notes = {
            f"No instance was found on which it loses to {against and label_of(against)} by more "
            "than two standard errors.": never_loses,
            f"The search did not confirm a local maximum: {self.doubt}.": self.doubt,
            f"The supremum is only approached, as gaps tend to {limits}, where g jumps.": limits,
        }
        return WorstCase(
            policy=policy,
            against=against,
            g=g,
            horizon=problem.horizon,
            bandit=self.bandit,
            regret=report.regret,
            stderr=report.stderr,
            final_runs=len(report.samples),
            engine=report.engine,
            settled=self.doubt is None,
            attained=not limits,
            dominated=report.dominated,
            notes=(*filter(notes.get, notes), *notes_on(report), *proofs.notes),
            bounds=verdicts_on(policy, g, problem) if against is None else (),
            history=self.history,
            lower_certificate=proofs.lower,
            upper_certificate=proofs.upper,
            _extent=extent_of(g, problem),
            _g_check=files.g_check(g, problem.horizon, gaps),
        )


def _approached_limits(pieces: Pieces, gaps: np.ndarray, pulls: np.ndarray) -> str:
    """Return, as text, the gaps where g jumps and which costly arms only approach."""
    if not gaps.any():
        return ""
    snapped = pieces.snap(gaps[gaps > 0])
    costs = evaluate(pieces.g, snapped) * pulls[gaps > 0]
    limits = sorted(
        limit
        for end, limit in pieces.limits.items()
        if abs(costs[snapped == end].sum()) > 0.01 * np.abs(costs).sum()
    )
    return " and ".join(f"{limit:.6g}" for limit in limits)
