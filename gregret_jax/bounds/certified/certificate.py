"""`Certificate`, and the checks on the arguments of the functions that return one."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import is_staging, is_traced
from gregret_jax._support.errors import BadType
from gregret_jax.objectives.survey import RESOLUTION, Survey, require_zero_at_zero, survey
from gregret_jax.objectives.transforms import G
from gregret_jax.problem import Problem

#: Every computed bound is loosened by this share, to cover quadrature, rounding and printing.
ALLOWANCE = 1e-5
#: The method of the bound that charges the largest loss in every round.
TRIVIAL = "T max g"
#: Follows the name of a method that was applied to the largest loss of each gap, over all rounds.
ON_THE_LARGEST = ", on the largest g_t"
TRIVIAL_METHODS = TRIVIAL, TRIVIAL + ON_THE_LARGEST


class Prior(NamedTuple):
    """Instances with `means`, `[instances, arms]`, drawn with the chances `weights`."""

    weights: np.ndarray
    means: np.ndarray


@dataclasses.dataclass(frozen=True)
class Certificate:
    """A proved bound on a worst case.

    Attributes:
        value: the bound.
        method: the argument or theorem that gave it.
        confidence: the chance that it holds. It is 1 unless simulations took part.
        prior: for a lower bound, the `weights` and `means` of instances on whose average every
            policy loses at least `value`. None if a theorem gave more.
        notes: a sentence on why no sharper method applies.
        conditions: it is proved if these hold. Each is a declaration of your own code that has
            passed a test, and cannot be proved.
    """

    value: float
    method: str
    confidence: float = 1.0
    prior: Prior | None = dataclasses.field(default=None, repr=False, compare=False)
    notes: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()

    @property
    def is_trivial(self) -> bool:
        """Whether it is only the bound that charges the largest loss in every round."""
        return self.method in TRIVIAL_METHODS

    @property
    def status(self) -> str:
        """The word "proved", with its confidence and its conditions."""
        words = f"proved if {' and '.join(self.conditions)}" if self.conditions else "proved"
        if self.confidence == 1:
            return words
        return f"{words}{',' if self.conditions else ''} with confidence {self.confidence:g}"


def surveyed(g: G, problem: Problem, key: jax.Array, confidence: float) -> Survey:
    """Check a certificate's arguments, and return a survey of g over the problem's gaps."""
    if is_traced(key) or is_staging():
        raise BadType("a certificate cannot be traced; ask for it outside jit, vmap and grad")
    checks.one_key(key)
    rule = "a chance such as 0.999, from 0.5 to below 1"
    checks.single("confidence", checks.non_negative("confidence", confidence))
    checks.require("confidence", confidence, lambda x: (x >= 0.5) & (x < 1), rule)
    require_zero_at_zero(g)
    low, high = problem.gap_range
    return survey(g, low, high, RESOLUTION * min(problem.scale, high))
