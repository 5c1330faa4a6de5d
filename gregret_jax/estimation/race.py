"""A race to find the costliest entrant, with more runs only for those that could overtake."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gregret_jax.evaluator import Costs

# An outsider, which is an entrant that is expected to lose, must win by this many standard errors.
_HANDICAP_ERRORS = 3.0
# A heat is not cut below this many runs, which are needed to estimate their own error.
_FEWEST_RUNS = 32


class Rules(NamedTuple):
    """The tolerances and the budget of a race."""

    #: The race ends once no rival can be costlier than the leader by more than this share.
    tolerance: float
    first_heat: int
    #: The budget of runs, summed over all entrants.
    most_runs: float
    #: An outsider, which is expected to lose, must lead by this share of the regret to win.
    margin: float = 0.003
    #: An outsider is dropped once its lead is this many standard errors below the tolerance.
    caution: float = 1.0
    largest_heat: float = math.inf

    def loosened(self, factor: float) -> "Rules":
        """Return the rules with tolerances this many times as wide, and budgets to match."""
        first = max(int(self.first_heat / max(factor, 1) ** 2), min(self.first_heat, _FEWEST_RUNS))
        return self._replace(
            tolerance=factor * self.tolerance,
            margin=factor * self.margin,
            first_heat=first,
            most_runs=self.most_runs / factor**2,
            largest_heat=max(self.largest_heat / factor**2, first),
        )


class Placings(NamedTuple):
    """The result of a race."""

    #: The entrants' numbers, costliest first.
    order: np.ndarray
    #: The share by which a rival could still be costlier, at two standard errors.
    doubt: float
    #: Every entrant's estimated regret after the last heat.
    costs: Costs


def race(
    estimate: Callable[[int, np.ndarray], Costs], is_outsider: np.ndarray, rules: Rules
) -> Placings:
    """Rank the entrants by regret, doubling the runs until the leader is clear or they run out.

    `estimate(runs, is_open)` returns the costs of all entrants, from `runs` runs for those still in
    the race. Outsiders are expected to lose, and are handicapped so as not to win by luck.
    """
    # The largest of n noisy estimates is about sqrt(2 log n) standard errors too high.
    errors = np.where(is_outsider, rules.caution, math.sqrt(2 * math.log(len(is_outsider))) + 0.5)
    is_open, runs, spent = np.ones(len(is_outsider), bool), max(rules.first_heat, 2), 0
    while True:
        costs = estimate(runs, is_open)
        favourite = int(np.where(is_outsider, -np.inf, costs.regret).argmax())
        scale, error = costs.scale[favourite] + 1e-300, costs.behind(favourite)[1]
        handicap = np.maximum(rules.margin * scale, _HANDICAP_ERRORS * error)
        order = np.argsort(is_outsider * handicap - costs.regret, kind="stable")
        gain, error = costs.behind(order[0])
        spent += is_open.sum() * (runs // 2 if spent else runs)
        is_open = gain + errors * error > rules.tolerance * scale
        is_open[order[0]] = True
        if is_open.sum() == 1 or spent >= rules.most_runs or runs >= rules.largest_heat:
            return Placings(order, float((gain + 2 * error).max() / scale), costs)
        runs = int(min(2 * runs, rules.largest_heat))
