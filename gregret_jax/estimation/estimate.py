"""From pull counts to g-regret and its standard error."""

import itertools
from typing import Any

import equinox as eqx
import numpy as np

from gregret_jax._support.arrays import Array, is_traced, namespace
from gregret_jax._support.display import with_error
from gregret_jax._support.errors import BadValue
from gregret_jax._support.markup import Shown
from gregret_jax.objectives.base import Objective
from gregret_jax.objectives.transforms import losses

# A standard error is flagged as unreliable if three conditions hold. The first is that fewer
# effective runs than this carry the variance.
_FEW_RUNS = 10
# The second condition for the flag: the runs that carry the variance are less than this share of
# all runs. In a normal sample they are a third.
_FEW_SHARE = 1 / 8
# The third condition for the flag: the standard error is over this share of the mean. Below that,
# one costly run only makes the interval too wide.
_LARGE_ERROR = 0.1
_MOST_ROWS = 20

# Weighted runs contradict plain ones if the means differ by `_CONTRADICTING_SHARE`, or if the true
# error is `_TOO_NARROW` times the plain one. The first factor applies if the means are
# `_CONTRADICTING_ERRORS` standard errors apart, and the second otherwise.
_CONTRADICTING_SHARE, _CONTRADICTING_ERRORS, _TOO_NARROW = 0.4, 2.0, (1.3, 2.0)
_SECTIONS = 16

ROUGH_ERROR = "Rare runs with a large regret may make this standard error too small."
DOMINATED_NOTE = f"{ROUGH_ERROR} Use more runs, or gr.measure (gregret run --rtol)."


class Estimate(eqx.Module, Shown):
    """A mean over runs and its standard error.

    `dominated` is true where a few runs carry the variance, or would have if they had come up.
    `stderr` is then rough, and `measure` narrows it. With one run `stderr` is infinite.
    """

    mean: Array
    stderr: Array
    dominated: Array

    def __repr__(self) -> str:
        flag = self.dominated
        return f"Estimate(mean={self.mean!s}, stderr={self.stderr!s}, dominated={flag!s})"

    def _records(self) -> list[dict]:
        if np.ndim(self.mean):
            raise BadValue(f"a table takes single estimates, got a batch of {np.shape(self.mean)}")
        return [record_of(self)]

    def _table(self) -> tuple:
        entries = list(itertools.islice(np.ndindex(np.shape(self.mean)), _MOST_ROWS))
        rows = [
            (
                ", ".join(map(str, index)),
                with_error(np.asarray(self.mean)[index], np.asarray(self.stderr)[index]),
                DOMINATED_NOTE if np.asarray(self.dominated)[index] else "",
            )
            for index in entries
        ]
        hidden = np.size(self.mean) - len(rows)
        notes = [f"And {hidden:,} more entries."] if hidden else []
        return ["", "mean +- standard error", ""], rows, notes


def record_of(estimate: Any) -> dict[str, Any]:
    """Return a table row for a bare estimate, with the policy and instance left blank."""
    numbers = {"regret": float(estimate.mean), "stderr": float(estimate.stderr)}
    unknown = {"policy": "", "means": np.zeros(0), "gaps": np.zeros(0)}
    return unknown | numbers | {"dominated": bool(estimate.dominated)}


def summarize(samples: Array, large_error: float = _LARGE_ERROR) -> Estimate:
    """Return the mean and standard error of independent samples along the last axis."""
    xp = namespace(samples)
    runs = samples.shape[-1]
    mean = samples.mean(axis=-1)
    if runs == 1:
        return Estimate(mean, xp.full_like(mean, xp.inf)[()], xp.ones_like(mean, bool)[()])
    # Rounding can put the mean of equal samples slightly off them, so set their deviations to 0.
    all_equal = (samples == samples[..., :1]).all(axis=-1, keepdims=True)
    deviations = xp.where(all_equal, 0, samples - mean[..., None])
    # Divide by the largest deviation, so that fourth powers neither overflow nor vanish.
    largest = xp.abs(deviations).max(axis=-1)
    constant = largest == 0
    squares = deviations
    # Scale and square in place, to save memory.
    squares /= xp.where(constant, 1, largest)[..., None]
    squares **= 2
    total = xp.where(constant, 1, squares.sum(axis=-1))
    stderr = largest * xp.sqrt(total / (runs * (runs - 1.0)))
    few = total**2 < min(_FEW_RUNS, _FEW_SHARE * runs) * (squares**2).sum(axis=-1)
    return Estimate(mean, stderr, few & (stderr > large_error * xp.abs(mean)))


def linearised(objective: Objective, outcomes: Array, weights: Array | None) -> Array:
    """Return samples for `summarize`: the objective's value plus each run's influence on it.

    The weights are scaled to a mean of 1, so that a constant outcome has no error.
    """
    terms = objective.checked_terms(outcomes, weights)
    if weights is None:
        return terms
    weights = weights / weights.mean(axis=-1, keepdims=True)
    value = (weights * terms).mean(axis=-1, keepdims=True)
    return value + weights * (terms - value)


def sectioned_error(objective: Objective, outcomes: Array, weights: Array | None) -> Array:
    """Return a standard error from the objective's values on interleaved subsets of the runs.

    It is 0 for a mean. Other objectives need it since their runs' influences can all vanish, as a
    CVaR's do if the worst runs cost the same.
    """
    xp, parts = namespace(outcomes, weights), min(_SECTIONS, outcomes.shape[-1])
    if objective.is_a_mean or parts < 2:
        return xp.zeros(outcomes.shape[:-1])
    weights = xp.broadcast_to(1.0 if weights is None else weights + 1e-30, outcomes.shape)
    shape, whole = (*outcomes.shape[:-1], -1, parts), outcomes.shape[-1] // parts * parts
    sections = (x[..., :whole].reshape(shape).swapaxes(-1, -2) for x in (outcomes, weights))
    values = linearised(objective, *sections).mean(axis=-1)
    return xp.std(values, axis=-1, ddof=1) / parts**0.5


def unseen_error(objective: Objective, played: Any, outcomes: Array) -> Array:
    """Return an error for runs that all agree: how far one extreme run would move the value.

    It is 0 where the runs differ, and is used when no pilot could look for a rare event. `played`
    holds some of the `Runs` that gave these `outcomes`.
    """
    xp, runs = namespace(outcomes), outcomes.shape[-1]
    widest = 1.0 if is_traced(played.gaps) else float(played.gaps.max())
    gaps = played.gaps.max(axis=-2) if played._is_from_a_prior else played.gaps
    largest = losses(objective.profile(played.horizon, widest), gaps).max(axis=-1, keepdims=True)
    worst = largest * objective.checked_charges(played)[..., :1, :].sum(axis=-1)
    terms = objective.checked_terms(outcomes)
    with_one = objective.checked_terms(xp.where(np.arange(runs) == 0, worst, outcomes))
    # Also try one run that costs nothing, in case every run already has the worst outcome.
    without = objective.checked_terms(xp.where(np.arange(runs) == 0, 0, outcomes))
    moves = (xp.abs((other - terms).mean(axis=-1)) for other in (with_one, without))
    return xp.where((terms == terms[..., :1]).all(axis=-1), xp.maximum(*moves), 0)


def at_least(estimate: Estimate, rougher: Array) -> Estimate:
    """Return the estimate, with the error `rougher` wherever that is over twice its own."""
    xp = namespace(estimate, rougher)
    stderr = xp.where(rougher > 2 * estimate.stderr, rougher, estimate.stderr)[()]
    return Estimate(estimate.mean, stderr, estimate.dominated)


def widened(plain: Estimate, weighted: Estimate, true_error: Array, is_weighted: Array) -> Estimate:
    """Return the plain estimate, with its error widened where the weighted one casts doubt.

    `true_error` is the plain estimate's standard error, as computed from the weighted runs.
    """
    distance = np.abs(weighted.mean - plain.mean)
    noise, rounding = np.hypot(plain.stderr, weighted.stderr), 1e-9 * np.abs(plain.mean)
    is_outside = distance > _CONTRADICTING_ERRORS * plain.stderr + rounding
    is_too_narrow = true_error > np.where(is_outside, *_TOO_NARROW) * plain.stderr + rounding
    is_far = distance > _CONTRADICTING_SHARE * np.abs(plain.mean)
    doubtful = is_weighted & (plain.dominated | is_too_narrow | is_far)
    stderr = np.where(doubtful, np.hypot(noise, distance), plain.stderr)[()]
    return Estimate(plain.mean, stderr, plain.dominated | doubtful)
