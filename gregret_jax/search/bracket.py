"""Compute a worst case's certified bounds, and check that the result lies between them."""

import contextlib
from typing import Any, NamedTuple

import jax
import numpy as np

from gregret_jax._support.errors import NotApplicable
from gregret_jax.bounds.certified.certificate import Certificate
from gregret_jax.bounds.certified.confidence import lower_limit
from gregret_jax.bounds.certified.lower import lower_certificate
from gregret_jax.bounds.certified.upper import upper_certificate
from gregret_jax.evaluator import Report
from gregret_jax.exact.base import RTOL
from gregret_jax.objectives.base import Loss
from gregret_jax.policies import Policy
from gregret_jax.problem import Problem

_CONFIDENCE = 0.999
# A result contradicts an upper bound if noise would put it that high with less than this
# probability.
_FALSE_ALARM = 1e-9
# If that probability cannot be bounded, a contradiction takes `_STANDARD_ERRORS` standard errors,
# from at least `_FEWEST_RUNS` runs.
_STANDARD_ERRORS, _FEWEST_RUNS = 6, 256
MISSED = (
    "it has missed the worst instance, since every policy has one that costs more; use other "
    "starts, or another order of the arms"
)


class Proofs(NamedTuple):
    """The certificates of a worst case, where they were asked for and apply."""

    lower: Certificate | None = None
    upper: Certificate | None = None
    notes: tuple[str, ...] = ()


def proofs_of(policy: Policy, g: Loss, problem: Problem, key: jax.Array) -> Proofs:
    """Return the lower and upper certificates that apply, with a note if no upper one does."""
    lower = None
    with contextlib.suppress(NotApplicable):
        if not policy.full_information:
            lower = lower_certificate(g, problem, key, _CONFIDENCE)
    try:
        return Proofs(lower, upper_certificate(policy, g, problem, key, _CONFIDENCE))
    except NotApplicable as reason:
        return Proofs(lower, None, (f"No upper bound is certified: {reason}.",))


def _margin(report: Report) -> float:
    """Return a safe bound on the reported regret's error, or infinity if there is none."""
    if report.is_computed:
        return _STANDARD_ERRORS * report.stderr + RTOL * abs(report.regret)
    is_sure = len(report.samples) >= _FEWEST_RUNS and not report.dominated
    return _STANDARD_ERRORS * report.stderr if is_sure else np.inf


def check_upper(report: Report, upper: Certificate, is_a_mean: bool) -> None:
    """Raise if the result is significantly above its certificate, whatever the objective."""
    if report.regret <= upper.value:
        return
    least = report.regret - _margin(report)
    if is_a_mean and not report.is_computed and (report.outcomes >= 0).all():
        least = lower_limit(report.outcomes, _FALSE_ALARM)
    if least > upper.value * (1 + 1e-5):
        raise _contradiction(report, "above", upper)


def falls_short(report: Report, lower: Certificate) -> bool:
    """Return whether the result is significantly below what every policy must lose somewhere."""
    return report.regret + _margin(report) < lower.value


def check_lower(report: Report, lower: Certificate) -> None:
    """Raise if the result is significantly below the certified lower bound."""
    if falls_short(report, lower):
        raise _contradiction(report, "below", lower)


def starts_from(lower: Certificate, found_gaps: Any, count: int) -> np.ndarray:
    """Return `count` starts: the gaps of the lower bound's prior, and the gaps already found."""
    means: Any = [] if lower.prior is None else lower.prior.means[:2]
    # Round the gaps, or the subtraction's error could move one across a jump of g.
    rows: Any = [[float(f"{x:.12g}") for x in row.max() - row] for row in means] + [found_gaps]
    return np.resize(np.sort(rows)[:, 1:], (count, len(found_gaps) - 1))


def _contradiction(report: Report, side: str, certificate: Certificate) -> RuntimeError:
    return RuntimeError(
        f"internal error: the regret found, {report.regret:.6g} +- {report.stderr:.2g}, is {side} "
        f"the certified {certificate.value:.6g} ({certificate.method}). For a policy of your own, "
        "run check_policy on what it declares; otherwise report this. certify=False skips it"
    )
