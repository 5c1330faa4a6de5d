"""Objectives that look at a policy's bad runs, and not at its average one."""

from typing import Any, ClassVar

from gregret_jax._support import checks
from gregret_jax._support.arrays import Array, namespace
from gregret_jax.objectives.base import Objective
from gregret_jax.objectives.transforms import G, Identity

# A regret within this many rounding errors of the threshold equals it, so that 3 * 0.1 is not above
# 0.3.
_ROUNDINGS = 4


class CVaR(Objective):
    """The mean g-regret of the worst runs, which make up a share 1 - `level`.

    By Rockafellar and Uryasev, "Optimization of conditional value-at-risk", it is the mean of
    q + (x - q)+ / (1 - level). Its slope in the quantile q is 0, so estimating q adds no
    first-order error.
    """

    level: float

    quantity: ClassVar[Any] = property(lambda self: f"CVaR at {self.level:g}")

    def __init__(self, level: float, g: G = Identity()) -> None:
        self.level, self.g = checks.level(level), g

    def terms(self, outcomes: Array, weights: Array) -> Array:
        start = upper_quantile(outcomes, weights, 1 - self.level)
        return start + namespace(start).maximum(outcomes - start, 0) / (1 - self.level)


class Tail(Objective):
    """The chance that a run's g-regret exceeds `threshold`."""

    threshold: float

    quantity: ClassVar[Any] = property(lambda self: f"chance of over {self.threshold:g}")

    def __init__(self, threshold: float, g: G = Identity()) -> None:
        self.threshold = checks.single("threshold", checks.moderate("threshold", threshold))
        self.g = g

    def terms(self, outcomes: Array, weights: Array) -> Array:
        xp = namespace(outcomes)
        slack = _ROUNDINGS * xp.finfo(outcomes.dtype).eps * abs(self.threshold)
        return xp.where(xp.isnan(outcomes), xp.nan, outcomes > self.threshold + slack)


def upper_quantile(values: Array, weights: Array, chance: float) -> Array:
    """Return the value at which the weights, summed from the largest value down, reach `chance`."""
    xp = namespace(values, weights)
    order = xp.argsort(-values, axis=-1)
    above = xp.cumsum(xp.take_along_axis(weights, order, axis=-1), axis=-1)[..., :-1] < chance
    place = xp.take_along_axis(order, above.sum(axis=-1, keepdims=True), axis=-1)
    return xp.take_along_axis(values, place, axis=-1)
