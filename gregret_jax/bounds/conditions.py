"""A theorem's conditions, which may hold for some entries of a batch and fail for others."""

import functools
from typing import NamedTuple

import numpy as np

from gregret_jax._support.arrays import ArrayLike, Values
from gregret_jax._support.errors import NotApplicable


class Condition(NamedTuple):
    holds: np.ndarray
    #: What is wrong with the first entry that fails, or None.
    failure: str | None


def needs(holds: ArrayLike, message: str, *values: ArrayLike) -> Condition:
    """Return a condition whose failure is `message`, formatted with the first failing `values`."""
    mask, *entries = np.broadcast_arrays(holds, *values)
    return Condition(mask, None if mask.all() else message.format(*(x[~mask][0] for x in entries)))


def only_where(value: Values, *conditions: Condition) -> Values:
    """Return `value`, as a float or an array, if every condition holds for every entry.

    Otherwise raise `NotApplicable`, which carries the entries for which they do hold.
    """
    holds = functools.reduce(np.logical_and, (each.holds for each in conditions), np.array(True))
    value, holds = np.broadcast_arrays(value, holds)
    if holds.all():
        return float(value) if value.ndim == 0 else value.astype(float)
    error = NotApplicable(next(c.failure for c in conditions if c.failure))
    if holds.any():
        error._elsewhere = np.ma.array(np.where(holds, value, np.nan), mask=~holds)
    raise error
