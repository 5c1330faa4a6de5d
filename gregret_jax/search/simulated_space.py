"""Build the `Space` of a sampled search, whose evaluator plays runs."""

import jax
import numpy as np

from gregret_jax.estimation.difference import PairedDifference
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.surface import Surface
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.options import SearchOptions
from gregret_jax.policies import Policy
from gregret_jax.policies.base import is_library_policy
from gregret_jax.policies.scores import is_symmetric
from gregret_jax.problem import Problem
from gregret_jax.search.pieces import Pieces
from gregret_jax.search.space import Space


def simulated_space(
    samplers: list[Sampler],
    pieces: Pieces,
    problem: Problem,
    key: jax.Array,
    options: SearchOptions,
) -> Space:
    """Return the space whose regrets come from these samplers. A second one is a rival's."""
    [objective], widest = samplers[0].objectives, problem.gap_range[1]
    # The periods of a g that changes with time are fitted at these gaps, and inside its pieces.
    gaps = np.geomspace(pieces.scale / 4, widest, 16)
    if len(pieces.lows) > 1:
        gaps = np.append(gaps, (pieces.lows + pieces.highs)[:48] / 2)
    periods = objective.periods(problem.horizon, pieces.clip(gaps), widest)
    own, *rivals = (
        Surface(each, periods, problem, key, options.runs, options.looseness) for each in samplers
    )
    evaluator = PairedDifference(own, *rivals) if rivals else own
    tries_orders = order_matters([sampler.policy for sampler in samplers], objective)
    return Space(evaluator, pieces, problem, periods, tries_orders, options.looseness)


def order_matters(policies: list[Policy], g: Loss) -> bool:
    """Return whether listing the arms in another order could change the regret."""
    # A user's `recommend` may break ties towards the first arm.
    may_favour = any(x.recommend and not is_library_policy(x) for x in policies)
    return not all(map(is_symmetric, policies)) or (may_favour and not objective_of(g).is_sum)
