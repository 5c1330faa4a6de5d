"""The simple regret: what the arm that is recommended at the end would cost."""

from typing import Any, ClassVar

import equinox as eqx

from gregret_jax._support import checks
from gregret_jax._support.arrays import Array, namespace
from gregret_jax.objectives.base import Objective
from gregret_jax.objectives.transforms import G, Identity

# Means that differ by at most this many rounding errors are tied, so that 1 / 3 equals 2 / 6.
_ROUNDINGS = 8


class SimpleRegret(Objective):
    """g(gap) of the arm that is recommended after the last round. Ties are shared evenly.

    With `Mistakes()` for g, it is the chance of recommending an arm that is not a best one.

    Args:
        rule: "mean" for the pulled arm with the best mean, or "pulls" for the most pulled. By
            default it is the policy's own `recommend`, and "mean" if there is none.
    """

    rule: str | None = eqx.field(static=True, default=None)

    quantity: ClassVar[str] = "simple regret"

    def __init__(self, g: G = Identity(), rule: str | None = None) -> None:
        self.g = g
        self.rule = rule if rule is None else checks.one_of("rule", rule, ["mean", "pulls"])

    def charges(self, runs: Any) -> Array:
        xp = namespace(runs)
        if self.rule is None and runs.recommendation is not None:
            return runs.recommendation
        if self.rule == "pulls":
            is_chosen = runs.pulls == runs.pulls.max(axis=-1, keepdims=True)
        else:
            means = xp.where(
                runs.counts > 0, runs.centred_sums / xp.maximum(runs.counts, 1), -xp.inf
            )
            best = means.max(axis=-1, keepdims=True)
            is_chosen = means >= best - _ROUNDINGS * xp.finfo(best.dtype).eps * xp.abs(best)
        # A traced simulation marks invalid input with pull counts of -1.
        return xp.where(runs.pulls < 0, xp.nan, is_chosen / is_chosen.sum(axis=-1, keepdims=True))
