"""The certificates round a search's result, and the check that it lies between them."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gregret_jax._support.background import in_background
from gregret_jax._support.errors import NotApplicable
from gregret_jax.bounds.certified.certificate import Certificate, Prior
from gregret_jax.bounds.certified.confidence import lower_limit
from gregret_jax.bounds.certified.lower import lower_certificate
from gregret_jax.bounds.certified.upper import upper_certificate
from gregret_jax.evaluator import Report
from gregret_jax.exact.computed import RTOL
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.policies import Policy
from gregret_jax.problem import Problem
from gregret_jax.search.result import WorstCase
from gregret_jax.search.space import Candidate

_CONFIDENCE = 0.999
# When a result contradicts a certificate: the chance of a false alarm above the upper one, and the
# standard errors and runs needed below the lower one.
_FALSE_ALARM, _STANDARD_ERRORS, _FEWEST_RUNS = 1e-9, 6, 256
_SHORT_NOTE = (
    "The search has missed the worst instance, since every policy has one that costs more; use "
    "other starts, or another order of the arms."
)


def start_certifying(
    policy: Policy, g: Loss, problem: Problem, key: jax.Array
) -> Callable[[WorstCase], WorstCase]:
    """Start on both bounds in a thread. The result waits for them, and adds them."""

    def upper() -> dict[str, Any]:
        try:
            return {"upper_certificate": upper_certificate(policy, g, problem, key, _CONFIDENCE)}
        except NotApplicable as reason:
            return {"notes": (f"No upper bound is certified: {reason}.",)}

    def lower() -> Certificate | None:
        with contextlib.suppress(NotApplicable):
            if not policy.full_information:
                return lower_certificate(g, problem, key, _CONFIDENCE)
        return None

    proving = in_background(lambda: {"lower_certificate": lower(), **upper()})

    def added(worst: WorstCase) -> WorstCase:
        found: dict[str, Any] = proving.result()
        return dataclasses.replace(worst, **found | {"notes": worst.notes + found.get("notes", ())})

    return added


def checked(
    conclude: Callable[[list[Candidate]], tuple[WorstCase, Report]],
    problem: Problem,
    may_move: bool,
) -> WorstCase:
    """What a search concludes, after any further rivals that its lower certificate calls for."""
    worst, report = conclude([])
    if may_move and (lower := worst.lower_certificate) and _falls_short(worst):
        # At least one of the prior's instances costs as much as the lower bound, so try those.
        worst, report = conclude(_instances_of(lower.prior, problem) if lower.prior else [])
        if _falls_short(worst):
            raise _contradiction(worst, "below", lower)
    check_upper(worst, report)
    if not _falls_short(worst):
        return worst
    return dataclasses.replace(worst, settled=False, notes=(*worst.notes, _SHORT_NOTE))


def check_upper(worst: WorstCase, report: Report) -> None:
    """Raise if the result is significantly above its certificate, whatever the objective."""
    upper, outcomes = worst.upper_certificate, report.outcomes
    if upper is None or worst.regret <= upper.value:
        return
    if not outcomes.size:
        least = worst.regret * (1 - RTOL)
    elif (outcomes >= 0).all() and objective_of(worst.g).is_a_mean:
        least = lower_limit(outcomes, _FALSE_ALARM)
    else:
        is_sure = len(outcomes) >= _FEWEST_RUNS and not worst.dominated
        least = worst.regret - _STANDARD_ERRORS * worst.stderr if is_sure else -np.inf
    if least > upper.value * (1 + 1e-5):
        raise _contradiction(worst, "above", upper)


def _falls_short(worst: WorstCase) -> bool:
    if worst.certified_lower is None or worst.dominated or 0 < worst.final_runs < _FEWEST_RUNS:
        return False
    # A computed search can stop this far below its peak.
    slack = 0 if worst.final_runs else RTOL * worst.certified_lower
    return worst.regret + _STANDARD_ERRORS * worst.stderr + slack < worst.certified_lower


def _instances_of(prior: Prior, problem: Problem) -> list[Candidate]:
    """The prior's instances, for a policy that treats all arms alike."""
    instances = []
    for means in prior.means[:2]:
        gaps = np.sort(means.max() - means)[1:]
        room = problem.span - gaps[-1]
        height = (means.min() - problem.mean_range[0]) / room if room > 0 else 1.0
        # Rounded, to undo the subtraction's error at a jump of g.
        instances.append(Candidate((), float(height)).with_gaps([float(f"{x:.12g}") for x in gaps]))
    return instances


def _contradiction(worst: WorstCase, side: str, certificate: Certificate) -> RuntimeError:
    return RuntimeError(
        f"internal error: the regret found, {worst.regret:.6g} +- {worst.stderr:.2g}, is {side} "
        f"the certified {certificate.value:.6g} ({certificate.method}). For a policy of your own, "
        "run check_policy on what it declares; otherwise report this. certify=False skips it"
    )
