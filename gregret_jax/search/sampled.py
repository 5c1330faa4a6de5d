"""The search by runs: find starts, climb, race the ends, and confirm the winner as a peak."""

import contextlib
from collections.abc import Callable

import jax
import numpy as np

from gregret_jax._support.errors import BadValue
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.estimation.race import Rules
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.evaluator import Report
from gregret_jax.options import SearchOptions
from gregret_jax.problem import Problem
from gregret_jax.search import finish
from gregret_jax.search.climb import Climbs, History, climb
from gregret_jax.search.finding import BEATEN, Finding
from gregret_jax.search.pieces import Pieces
from gregret_jax.search.responses import Responses
from gregret_jax.search.scan import scanned
from gregret_jax.search.shortening import Shortened, shortened
from gregret_jax.search.simulated_space import simulated_space
from gregret_jax.search.space import Candidate, Space, in_order

#: A peak is confirmed once no rival can be this much costlier, at two standard errors.
_TOLERANCE = 0.02
# The tolerance of a race, as a share of the regret: before the climbs, and after them.
_ROUGH, _FINE = 0.02, 0.006
# While the winner may still move, these shares of `_TOLERANCE` are the race's own tolerance, and
# what a rival must gain to take over.
_CLOSE, _GAIN = 0.6, 0.2
# The budgets, in multiples of `runs`, of a race before the climbs, after them, and when confirming
# the peak.
_FIRST_RACES, _LAST_RACE, _SETTLING = 48, 128, 1024
# What a search usually plays, in multiples of `runs`: for each height and order of the arms, for
# each climb, and at the end. Only the display of progress uses these.
_USUAL_STARTS, _USUAL_CLIMB, _USUAL_FINISH = 22, 3, 10
# A winner's neighbours have its gaps scaled by these factors, or its height moved by this much.
_GAP_STEPS, _HEIGHT_STEP = (1.15, 1.05), 0.08
# A shorter problem has placed the peak finely, so the full horizon checks only these factors.
_LAST_GAP_STEPS = (1.12,)
# At most `_LEVELS` distinct gaps are scaled one at a time, and the leader is replaced at most
# `_MOVES` times.
_LEVELS, _MOVES = 3, 8
_SKIPPED = "that step was skipped"


def find(
    samplers: list[Sampler],
    pieces: Pieces,
    problem: Problem,
    options: SearchOptions,
    key: jax.Array,
    progress: Progress | None,
    is_rough: bool,
) -> Finding:
    """Return the costliest instance found by simulation. A second sampler is a rival's."""
    runs, effort = options.runs, Effort(progress, 1)
    samplers = [sampler.replace(effort=effort) for sampler in samplers]
    space = simulated_space(samplers, pieces, problem, key, options)
    count = len(options.starts) if options.has_given_starts else options.starts
    usual = _USUAL_STARTS * len(space.placements()) + _USUAL_CLIMB * count + _USUAL_FINISH
    effort.plan(usual * runs * len(samplers), is_open_ended=True)
    if short := shortened(space, samplers, key, options):
        # A policy's code can fail on gaps that are wider than any in the true problem.
        with contextlib.suppress(BadValue):
            return _steered(space, short, options, is_rough)
    responses = Responses(space, _curve_runs(runs))
    (winner, *runners_up), climbs = _climbed(space, responses, options)
    # A climb can miss the peak of a jagged regret, or of one whose slope is very noisy.
    scans = (
        len(samplers) > 1 or not samplers[0].objectives[0].is_a_mean
    ) and not options.only_climbs
    if scans:
        winner = scanned(space, winner, runs, is_last=False)
    doubt: str | None = _SKIPPED
    if not is_rough:
        winner, doubt = confirmed(
            space,
            lambda x: [*neighbours(space, x), *responses.moved(x)],
            winner,
            runners_up,
            options,
        )
        winner = scanned(space, winner, runs, is_last=True) if scans else winner
    return finding_of(space, winner, runs, climbs.history, doubt)


def _curve_runs(runs: int) -> int:
    """Return the runs for each point of a curve of pulls."""
    return max(runs // 4, min(runs, 32))


def _climbed(
    space: Space, responses: Responses, options: SearchOptions
) -> tuple[list[Candidate], Climbs]:
    """Return the starts and the ends of the climbs, costliest first, and the climbs themselves."""
    runs = options.runs
    if options.has_given_starts:
        starts = space.given(options.starts)
    else:
        starts = _starts(space, responses, runs)[: options.starts]
    climbs = climb(space, starts, options)
    # Include the starts, since a climb uses plain runs and can move away from a rare disaster.
    field = finish.tidy(space, starts, climbs.ends) + [finish.snapped(space, x) for x in starts]
    # Noise can make equal gaps look unequal, so an instance with more levels must win clearly.
    uneven = _with_more_levels(field, min(instance.levels for instance in field))
    return space.race(field, Rules(_FINE, runs // 4, _LAST_RACE * runs), uneven)[0], climbs


def _steered(space: Space, short: Shortened, options: SearchOptions, is_rough: bool) -> Finding:
    """Return the short problem's worst instance, or any rival that beats it at the full horizon."""
    runs = options.runs
    responses = Responses(short.space, _curve_runs(runs))
    leaders, climbs = _climbed(short.space, responses, options)
    path = [list(map(short.to_full, step)) for step in climbs.path]
    history = History.of(space, path, climbs.history.regret)
    if is_rough:
        return finding_of(space, short.tidy(leaders[0]), runs, history, _SKIPPED)

    def rivals_when_short(leader: Candidate) -> list[Candidate]:
        return [*neighbours(short.space, leader), *responses.moved(leader)]

    def rivals_at_full_horizon(leader: Candidate) -> list[Candidate]:
        here = short.to_short(leader)
        others = [x for x in [*ends, *responses.moved(here)] if not _is_like(responses, x, here)]
        contenders = short.contenders(here, others, runs, _TOLERANCE * space.looseness)
        return neighbours(space, leader, _LAST_GAP_STEPS) + contenders

    winner = confirmed(short.space, rivals_when_short, leaders[0], leaders[1:], options)[0]
    ends = [winner, *finish.tidy(short.space, climbs.ends, climbs.ends)]
    winner, doubt = confirmed(
        space, rivals_at_full_horizon, short.tidy(winner), [], options, closeness=1
    )
    return finding_of(space, winner, runs, history, doubt)


def finding_of(
    space: Space, winner: Candidate, runs: int, history: History, doubt: str | None
) -> Finding:
    """Return the winner as a `Finding`, with the estimate that chose it."""
    costs = space.costs([winner], runs)
    rough = Report(costs.regret[0], costs.stderr[0], in_order([winner], costs.pulls)[0], engine="")
    return Finding(space.bandit(winner), rough, history, doubt)


def _with_more_levels(field: list[Candidate], levels: int) -> list[Candidate]:
    return [instance for instance in field if instance.levels > levels]


def _starts(space: Space, responses: Responses, runs: int) -> list[Candidate]:
    """Return starts for the climbs, best first: the peaks of equal gaps, improved by moves."""
    worse, rules = space.problem.arms - 1, Rules(_ROUGH, runs // 4, _FIRST_RACES * runs)
    peaks = [
        x.with_gaps([gap] * worse) for x in space.placements() for gap in responses.peaks(x, worse)
    ]
    leaders = equal = space.race(peaks, rules)[0]
    for _ in range(_MOVES):
        leader = leaders[0]
        placed = [x.with_gaps(leader.gaps) for x in space.placements()]
        field = [*leaders[:4], *responses.moved(leader), *placed]
        leaders = space.race(field, rules, _with_more_levels(field, leader.levels))[0]
        if leaders[0].levels <= leader.levels and _is_like(responses, leaders[0], leader):
            break
    # A climb keeps equal gaps equal, so choose starts that lead to different peaks.
    starts: list[Candidate] = []
    for instance in [leaders[0], equal[0], *leaders, *equal]:
        if not any(_is_like(responses, instance, start) for start in starts):
            starts.append(instance)
    spares = (
        equal[0].with_gaps(space.pieces.clip(np.array(equal[0].gaps) * 2.0**x))
        for x in (-1, 1, -2, 2)
    )
    return list(dict.fromkeys([*starts, *leaders, *spares]))


def _is_like(responses: Responses, first: Candidate, second: Candidate) -> bool:
    """Return whether two instances would climb to the same peak."""
    is_placed_alike = first.with_gaps(()) == second.with_gaps(())
    return is_placed_alike and not responses.are_apart(*np.array([first.gaps, second.gaps])).any()


def confirmed(
    space: Space,
    rivals_of: Callable[[Candidate], list[Candidate]],
    winner: Candidate,
    runners_up: list[Candidate],
    options: SearchOptions,
    affordable: float = np.inf,
    closeness: float = _CLOSE,
) -> tuple[Candidate, str | None]:
    """Return the winner after any moves to a costlier rival, and any doubt that it is a peak.

    No race has a budget of more than `affordable` times `runs`.
    """
    runs, earlier = options.runs, [winner, *runners_up]
    for moves_left in range(0 if options.only_climbs else _MOVES, -1, -1):
        rivals = [instance for instance in rivals_of(winner) + earlier if instance != winner]
        tolerance, margin = _TOLERANCE * np.array([closeness, _GAIN] if moves_left else [1, 1])
        rules = Rules(
            tolerance, max(runs // 2, 64), int(min(_SETTLING, affordable) * runs), margin, caution=2
        )
        (leader, *others), doubt = space.race([winner, *rivals], rules, rivals)
        doubt /= space.looseness
        if leader == winner and doubt > tolerance:
            # The runs were spread over many rivals, so give as many again to the nearest two. Where
            # the regret has a long tail, that finds peaks that are 1.5% higher.
            leader = space.race([winner, *others[:2]], rules, others)[0][0]
        if leader == winner:
            return winner, "the runs are too noisy; raise runs" if doubt > _TOLERANCE else None
        winner = leader if moves_left else winner
    return winner, BEATEN


def neighbours(space: Space, winner: Candidate, steps: tuple = _GAP_STEPS) -> list[Candidate]:
    """Return instances nearby: with all gaps scaled, or those of one level, or all means moved."""
    gaps = np.array(winner.gaps)
    levels, sizes = np.unique(gaps, return_counts=True)
    masks = [gaps > 0, *(gaps == level for level in levels[np.argsort(-sizes)[:_LEVELS]])]
    scaled = [
        winner.with_gaps(np.sort(space.pieces.scaled(gaps, np.where(mask, factor, 1.0))))
        for mask in masks
        for step in steps
        for factor in (1 / step, step)
    ]
    return scaled + space.shifted(winner, _HEIGHT_STEP)
