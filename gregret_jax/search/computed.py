"""The search on computed regrets: improve the starts by moves, climb, and improve the best."""

import functools

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax.estimation.difference import Difference
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.evaluator import Report
from gregret_jax.exact.evaluator import Computed
from gregret_jax.options import SearchOptions
from gregret_jax.problem import Problem
from gregret_jax.search.climb import climb
from gregret_jax.search.finding import BEATEN, Finding
from gregret_jax.search.moves import Moves
from gregret_jax.search.pieces import Pieces
from gregret_jax.search.space import Space

# The winner is confirmed as a peak if no move gains this share.
_TOLERANCE = 1e-3


def find(
    formulas: list[Computed],
    pieces: Pieces,
    problem: Problem,
    options: SearchOptions,
    key: jax.Array,
    progress: Progress | None,
) -> Finding:
    """Return the costliest instance found by formula. A second formula is a rival's."""
    evaluator = Difference(*formulas) if len(formulas) > 1 else formulas[0]
    space = Space(evaluator, pieces, problem)
    moves, effort = Moves(space), Effort(progress, 1)
    if options.has_given_starts:
        starts = space.given(options.starts)
    else:
        random = np.random.default_rng(np.asarray(checks.key_words(key)).tolist())
        starts = moves.starts(options.starts, random)
        for number, start in enumerate(starts):
            starts[number] = start if options.only_climbs else moves.improved(start)
            effort.spend(0.5 / len(starts))(1.0)
        leaders = np.argsort(-space.costs(starts).regret, kind="stable")[: options.starts]
        starts = [starts[i] for i in np.sort(leaders)]
    climbs = climb(space, starts, options, effort.spend(0.3))
    ends = sorted(map(moves.tidied, climbs.highest), key=lambda instance: instance.levels)
    winner = moves.costliest(ends, 1e-5)
    if not options.only_climbs:
        winner = moves.improved(winner)
    costs = space.costs([winner, moves.best_move(winner), moves.adjusted(winner)])
    doubt = BEATEN if costs.behind(0)[0].max() > _TOLERANCE * costs.scale[0] else None
    bandit = space.bandit(winner)
    report = functools.reduce(Report.less, [each.report(bandit) for each in formulas])
    return Finding(bandit, report, climbs.history, doubt)
