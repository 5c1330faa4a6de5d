"""The search over a class of rewards: from the plain family's worst instance, vary the arms' laws.

One law serves the best arm, and one all the worse arms. There is no climb, since on two-valued
rewards the regret is a sawtooth in the gap.
"""

import dataclasses
import itertools
from typing import Any

import jax
import numpy as np
from scipy import special

from gregret_jax._support.arrays import Array
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.estimation.heats import Heats
from gregret_jax.estimation.likelihood import sees_only_gaps
from gregret_jax.estimation.race import Rules
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.options import SearchOptions
from gregret_jax.problem import Problem
from gregret_jax.rewards import Bandit
from gregret_jax.rewards.classes import Law
from gregret_jax.rewards.families.subgaussian import LEAST_CHANCE, two_valued_width
from gregret_jax.search import sampled
from gregret_jax.search.finding import Finding
from gregret_jax.search.law_space import CLEARANCE, LawSpace
from gregret_jax.search.pieces import Pieces
from gregret_jax.search.responses import Grid, Responses
from gregret_jax.search.simulated_space import order_matters
from gregret_jax.search.space import Candidate

Laws = tuple[Law, Law]

_PLAIN, _CONSTANT, _FAIR = Law(), Law(is_constant=True), Law(chance=0.5)
_WITH_A_CONSTANT = [(_PLAIN, _CONSTANT), (_CONSTANT, _PLAIN), (_CONSTANT, _CONSTANT)]
# The chances that are tried first, and the steps in log-odds by which the winner's are refined.
_CHANCES = 0.01, 0.05, 0.2, 0.5, 0.7, 0.8, 0.95, 0.99
_CHANCE_STEPS = -0.4, -0.12, 0.12, 0.4
# The winner's gaps are scaled by these factors. The smallest finds the top of a tooth.
_GAP_STEPS = 1.15, 1.05, 1.015
_MOST_PASSES = 4
_GRID = Grid(least=0.4, ratio=1.5, refined_below=0)
# The tolerance of a race, as a share of the regret: among two-valued laws, and otherwise.
_ROUGH, _FINE = 0.025, 0.01
# The budget of a race, in multiples of `runs`.
_BUDGET = 32
# A race that confirms the winner plays at most this many rounds x arms for each of `runs`.
_MOST_WORK = 4e7
# What the search usually plays, in multiples of `runs`. Only the display of progress uses it.
_USUAL_RUNS = 250


def find(
    plain: Finding,
    samplers: list[Sampler],
    pieces: Pieces,
    problem: Problem,
    options: SearchOptions,
    key: jax.Array,
    progress: Progress | None,
    is_rough: bool,
) -> Finding:
    """Return the costliest instance, given the `plain` family's. A second sampler is a rival's."""
    effort, policies = Effort(progress, 1), [sampler.policy for sampler in samplers]
    effort.plan(_USUAL_RUNS * options.runs * len(samplers), is_open_ended=True)
    samplers, objective = [x.replace(effort=effort) for x in samplers], samplers[0].objectives[0]
    # A small sample cannot show a tail of the regret.
    first = max(options.runs // 8, 16) * (1 if objective.is_a_mean else 8)
    # The winner is confirmed on noise that had no part in choosing it.
    choosing, confirming = (
        LawSpace(
            pieces=pieces,
            problem=problem,
            order_matters=order_matters(policies, objective),
            looseness=options.looseness,
            heats=Heats(samplers, each, first, abs(plain.report.regret)),
            ignores_best_mean=all(sees_only_gaps(x, plain.bandit) for x in policies),
        )
        for each in jax.random.split(key)
    )
    rules = Rules(_FINE, first, _BUDGET * options.runs, caution=2.5)
    winner, *others = _LawSearch(choosing, _candidate_of(plain.bandit, problem), rules).leaders()
    doubt = plain.doubt
    if not is_rough:
        affordable = max(_MOST_WORK / (problem.horizon * problem.arms), _BUDGET)
        winner, own_doubt = sampled.confirmed(
            confirming, lambda x: _neighbours(confirming, x), winner, others, options, affordable
        )
        doubt = own_doubt or doubt
    return sampled.finding_of(choosing, winner, options.runs, plain.history, doubt)


def _candidate_of(bandit: Bandit, problem: Problem) -> Candidate:
    """Return the plain family's instance as a candidate of this problem."""
    gaps = np.asarray(bandit.gaps)
    is_reversed, spare = bool(gaps[0] > 0), problem.span - gaps.max()
    height = (np.min(bandit.means) - problem.mean_range[0]) / spare if spare > 1e-9 else 1.0
    return Candidate(
        tuple((gaps[::-1] if is_reversed else gaps)[1:].tolist()),
        round(float(height), 9),
        is_reversed,
        (_PLAIN, _PLAIN) if problem.family.is_class else None,
    )


class _LawSearch:
    """Races instances with other laws against `start`, the plain family's worst instance."""

    def __init__(self, space: LawSpace, start: Candidate, rules: Rules) -> None:
        self._space, self._start, self._rules = space, start, rules
        self._responses = Responses(space, rules.first_heat, _GRID)

    def leaders(self) -> list[Candidate]:
        """Return the costliest few instances. The plain one leads unless it is clearly beaten."""
        family, start = self._space.problem.family, self._start
        if not family.is_class:
            return self._raced([start], self._everywhere([None]))
        leaders = self._raced([start], self._everywhere(_WITH_A_CONSTANT))
        if family.takes_sigma:
            leaders = self._raced(leaders[:1], leaders[1:] + self._two_valued()) + leaders
        return leaders

    def _two_valued(self) -> list[Candidate]:
        """Return the costliest two-valued instances, by changing one side's law at a time."""
        start, usual = self._start, [Law(chance=x) for x in _CHANCES]
        # Changing one side at a time can stall, so begin with every pair on the plain gaps, and
        # with each law against a constant on all gaps.
        field = [dataclasses.replace(start, laws=(x, y)) for x in usual for y in usual]
        field += self._promising([start], self._one_side_changed(start, (_CONSTANT, _CONSTANT)))
        leaders = self._raced([], field + self._everywhere([(_FAIR, _FAIR)]), _ROUGH)
        for _ in range(_MOST_PASSES):
            leader = leaders[0]
            field = self._promising([leader], self._one_side_changed(leader, leader.laws))
            field += self._everywhere([leader.laws])
            leaders = self._raced([leader], leaders[1:] + field, _ROUGH)
            if leaders[0].laws == leader.laws:
                break
        return leaders

    def _one_side_changed(self, instance: Candidate, laws: Any) -> list[Laws]:
        """Return the pairs that keep one of `laws`, and give the other side a usual law.

        Each side also tries the law whose one unlucky reward just hides the instance's least gap.
        """
        (best, worse), spanning = laws, self._chance_that_spans(min(instance.gaps))
        pairs = [(_CONSTANT, worse), (best, _CONSTANT)]
        pairs += [(Law(chance=x), worse) for x in (*_CHANCES, spanning)]
        return pairs + [(best, Law(chance=x)) for x in (*_CHANCES, 1 - spanning)]

    def _raced(
        self, favourites: list[Candidate], rivals: list[Candidate], tolerance: float = _FINE
    ) -> list[Candidate]:
        """Return the first three of a race. A rival must beat any favourite clearly."""
        outsiders = set(rivals) - set(favourites) if favourites else set()
        return self._space.race(
            favourites + rivals, self._rules._replace(tolerance=tolerance), outsiders
        )[0][:3]

    def _everywhere(self, pairs: list) -> list[Candidate]:
        """Return the promising instances with these laws, at each height and order of the arms."""
        return self._promising(self._space.placements(), pairs)

    def _promising(self, placements: list[Candidate], pairs: list) -> list[Candidate]:
        """Return instances with these laws: on the plain gaps, and at each peak and tooth."""
        space, plain, found = self._space, np.array(self._start.gaps), list[Candidate]()
        frames = [dataclasses.replace(x, gaps=(), laws=y) for x in placements for y in pairs]
        self._responses.play_curves(frames, len(plain))
        for frame in frames:
            teeth = _teeth(frame.laws, space.problem.sigma)
            peaks = self._responses.peaks(frame, len(plain))[:2]
            found.append(frame.with_gaps(plain))
            for gap in [*peaks, *space.pieces.clip(teeth[teeth > 0])]:
                # Move all the worse arms to this gap, or only those that were nearest the best.
                nearest = np.sort(np.where(plain == plain.min(), gap, plain))
                found += [frame.with_gaps([gap] * len(plain)), frame.with_gaps(nearest)]
        return found

    def _chance_that_spans(self, gap: float) -> float:
        """Return the chance at which a two-valued arm's lower value is just over `gap` down."""
        log_odds = np.linspace(-1, 1, 400) * special.logit(1 - 2 * LEAST_CHANCE)
        falls = special.expit(log_odds) * two_valued_width(special.expit(log_odds))
        wanted = (1 + 2 * CLEARANCE) * gap / self._space.problem.sigma
        return float(special.expit(np.interp(wanted, falls, log_odds)))


def _teeth(laws: Laws | None, sigma: float) -> np.ndarray:
    """Return the gaps at which a worse arm's value is just above one of the best arm's.

    A policy that trusts its first rewards is misled up to such a gap, and not beyond it.
    """

    def noise(law: Law) -> Array:
        if law.chance is None:
            return np.zeros(2)
        return sigma * two_valued_width(law.chance) * np.array([-law.chance, 1 - law.chance])

    best, worse = laws or (_PLAIN, _PLAIN)
    return (1 - CLEARANCE) * np.subtract.outer(noise(worse), noise(best)).ravel()


def _neighbours(space: LawSpace, winner: Candidate) -> list[Candidate]:
    """Return instances nearby: with the gaps scaled, the means moved, or one chance changed."""
    found, gaps = sampled.neighbours(space, winner, _GAP_STEPS), np.array(winner.gaps)
    teeth = _teeth(winner.laws, space.problem.sigma)
    nearest = np.abs(teeth - gaps.min()).argmin()
    for (side, law), step in itertools.product(enumerate(winner.laws or ()), _CHANCE_STEPS):
        if law.chance is None:
            continue
        chance = special.expit(special.logit(law.chance) + step)
        law = Law(chance=float(np.clip(chance, LEAST_CHANCE, 1 - LEAST_CHANCE)))
        laws = (winner.laws[0], law) if side else (law, winner.laws[1])  # type: ignore[index]
        moved = dataclasses.replace(winner, laws=laws)
        # Also let the least gap follow the nearest tooth, which moves with the chance.
        rise = _teeth(laws, space.problem.sigma)[nearest] - teeth[nearest]
        following = space.pieces.clip(gaps + rise * (gaps == gaps.min()))
        found += [moved, moved.with_gaps(np.sort(following))]
    return found
