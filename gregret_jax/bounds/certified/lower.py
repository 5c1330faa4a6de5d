"""`certified_lower`: the largest Bayes risk among a few priors, or a theorem if that is larger."""

import dataclasses
import math
from collections.abc import Iterator

import jax
import numpy as np

from gregret_jax._support.errors import NotApplicable
from gregret_jax._support.settings import long_call, stop_if_abandoned, usual_settings
from gregret_jax.bounds.catalogue import verdicts_on
from gregret_jax.bounds.certified import hypotheses, one_better, stopping
from gregret_jax.bounds.certified.certificate import ALLOWANCE, Certificate, Prior, surveyed
from gregret_jax.bounds.certified.confidence import lower_limit
from gregret_jax.engines.choice import checked_horizon
from gregret_jax.estimation.simulation import simulate
from gregret_jax.objectives.base import Loss, Objective, objective_of, require_free_at_zero
from gregret_jax.objectives.envelope import Envelope
from gregret_jax.objectives.survey import Survey, evaluate
from gregret_jax.objectives.transforms import G
from gregret_jax.problem import Problem
from gregret_jax.rewards import Gaussian, Rewards

_ONE_BETTER = "Bayes risk, with one better arm"
_STOPPING = "Bayes risk, where an arm may overtake the first"
_CURVE_POINTS, _STAKES = 48, 40
# In units of sigma: the prior's risk is simulated only for gaps between these. Below, the
# continuous-time formula is nearly as tight. Above, one pull shows which arm is better.
_COARSE_GAP, _PLAIN_GAP = 0.12, 8.0
_PILOT_GAPS, _MOST_RUNS, _FEWEST_RUNS, _MOST_ARM_ROUNDS = 8, 2**15, 2**9, 2**29


@long_call("certifying")
def certified_lower(
    g: Loss,
    *,
    arms: int,
    horizon: int,
    key: jax.Array,
    sigma: float | None = None,
    rewards: Rewards = "gaussian",
    gap_range: tuple[float, float] | None = None,
    mean_range: tuple[float, float] | None = None,
    confidence: float = 0.999,
) -> Certificate:
    """Return a proved lower bound on the worst case of every policy with bandit feedback.

    The certificate also holds the prior that proves the bound. It needs Gaussian or Bernoulli arms,
    or a class that contains them, and raises `bounds.NotApplicable` for others. `key` and
    `confidence` matter only where simulations take part. The other arguments are as in
    `worst_case`.
    """
    problem = Problem.checked(arms, checked_horizon(horizon), sigma, rewards, gap_range, mean_range)
    return lower_certificate(g, problem, key, confidence)


@usual_settings()
def lower_certificate(g: Loss, problem: Problem, key: jax.Array, confidence: float) -> Certificate:
    objective = objective_of(g)
    # A class contains its plain family, so that family's bound holds for it.
    problem = problem.plain if problem.family.is_class else problem
    if (g := objective.additive_g) is None:  # type: ignore[assignment]
        return _on_envelopes(objective, problem, key, confidence)
    sampled = _clear_of_jumps(g, surveyed(g, problem, key, confidence))
    if problem.family.is_bernoulli and problem.mean_range != (0, 1):
        raise NotApplicable("a certified lower bound on Bernoulli arms needs all means in [0, 1]")
    if not (problem.family.kind.normal_rewards or problem.family.is_bernoulli):
        raise NotApplicable("a certified lower bound needs Gaussian or Bernoulli arms")
    if (sampled.values < 0).any():
        raise NotApplicable(f"a certified lower bound needs g >= 0, got {sampled.values.min():g}")
    conditions = hypotheses.reward_law(problem)
    theorems = [
        Certificate(float(record.value), record.name)
        for record in verdicts_on(None, g, problem)
        if record.kind == "minimax_lower" and record.value is not None
    ]
    found = [*_one_better(sampled, problem), _one_raised(g, sampled, problem), *theorems]
    best = max(found, key=lambda each: each.value)
    if problem.family.kind.normal_rewards:
        found.extend(_simulated(sampled, problem, key, confidence, best.value))
    best = dataclasses.replace(max(found, key=lambda each: each.value), conditions=conditions)
    if best.prior is None:
        return best
    # The priors are centred on 1/2. On Gaussian arms a shift of all means changes nothing.
    means = best.prior.means + (sum(problem.mean_range) - 1) / 2
    return dataclasses.replace(best, prior=best.prior._replace(means=means))


def _clear_of_jumps(g: G, sampled: Survey) -> Survey:
    """Move the sampled gaps slightly away from g's jumps.

    A prior stores means, and rounding them must not carry a gap across a jump.
    """
    gaps, jumps = sampled.gaps.copy(), sampled.jumps
    gaps[np.searchsorted(gaps, jumps)] += np.minimum(1e-15, 1e-3 * jumps) * [-1, 1]
    gaps = np.unique(gaps.clip(*sampled.gaps[[0, -1]]))
    return Survey(gaps, evaluate(g, gaps), jumps, sampled.kinks, "only its values are needed")


def _on_envelopes(
    objective: Objective, problem: Problem, key: jax.Array, confidence: float
) -> Certificate:
    """Return a lower bound for an objective, from its least loss over the rounds.

    If no loss is negative, a bound on the first rounds also holds for the whole horizon, so a
    shorter horizon is tried too.
    """
    widest = problem.gap_range[1]
    require_free_at_zero(objective, problem.horizon, widest)
    horizons = np.unique(np.round(np.geomspace(1, problem.horizon, 64)))
    gaps = np.geomspace(problem.gap_range[0] or min(problem.scale, widest) / 4, widest, 32)
    least = np.minimum.accumulate(objective.table(gaps, horizons), axis=1)
    # Roughly the pulls that it takes to find the better arm.
    pulls = 1 / (1 / horizons + gaps[:, None] ** 2 / (problem.arms * problem.sigma**2))
    found, tried = [], {problem.horizon, int(horizons[(least * pulls).max(axis=0).argmax()])}
    below = objective.envelope(-1, problem.horizon, widest)
    if not (isinstance(below, Envelope) and below.rounds.is_never_negative()):
        tried = {problem.horizon}
    for horizon in sorted(tried, reverse=True):
        g = objective.envelope(-1, horizon, widest)
        shorter = dataclasses.replace(problem, horizon=horizon)
        each = lower_certificate(g, shorter, key, 1 - (1 - confidence) / len(tried))
        method = f"{each.method}, on the least g_t of the first {horizon:,} rounds"
        found.append(
            dataclasses.replace(
                each,
                method=method,
                confidence=confidence if each.confidence < 1 else 1.0,
            )
        )
    return max(found, key=lambda each: each.value)


def _peak(sampled: Survey, gaps: np.ndarray, pulls: np.ndarray) -> tuple[float, float]:
    """Return the gap at which g times the interpolated `pulls` is largest, and g at that gap."""
    logs = np.interp(np.log(sampled.gaps), np.log(gaps), np.log(pulls + 1e-300))
    best = (sampled.values * np.exp(logs)).argmax()
    return float(sampled.gaps[best]), float(sampled.values[best])


def _prior_of_one_better(arms: int, gap: float) -> Prior:
    return Prior(np.full(arms, 1 / arms), (1 - gap) / 2 + gap * np.eye(arms))


def _one_better(sampled: Survey, problem: Problem) -> Iterator[Certificate]:
    """Yield the Bayes risks of priors in which one random arm is better than the rest."""
    arms, horizon, high = problem.arms, problem.horizon, problem.gap_range[1]

    def pulls(gap: float) -> float:
        if problem.family.is_bernoulli:
            return one_better.bernoulli_pulls(gap, arms, horizon)
        # The formula loses its digits for smaller gaps. A wider gap is easier to detect, so the
        # bound still holds.
        separation = max(gap / problem.sigma, 1e-3 / math.sqrt(horizon))
        return one_better.brownian_pulls(separation, arms, horizon)

    gaps = np.geomspace(min(problem.scale, high) / 20, high, _CURVE_POINTS)
    gap, loss = _peak(sampled, gaps, np.array([pulls(gap) for gap in gaps]))
    risks = {gap: loss * pulls(gap)}
    costliest = float(sampled.gaps[sampled.values.argmax()])
    blind = sampled.values.max() * one_better.blind_pulls(arms, horizon)
    risks[costliest] = max(blind, risks.get(costliest, 0))
    for gap, risk in risks.items():
        prior = _prior_of_one_better(arms, gap)
        yield Certificate(float(risk) * (1 - ALLOWANCE), _ONE_BETTER, prior=prior)


def _simulated(
    sampled: Survey, problem: Problem, key: jax.Array, confidence: float, to_beat: float
) -> Iterator[Certificate]:
    """Yield a simulated bound for one better Gaussian arm, if it is likely to beat `to_beat`.

    Unlike the formula, a simulation does not let the learner split a pull. Pilot runs choose the
    gap, and fresh runs give the bound.
    """
    arms, sigma = problem.arms, problem.sigma
    gaps = np.geomspace(_COARSE_GAP * sigma, _PLAIN_GAP * sigma, _CURVE_POINTS)
    split = [one_better.brownian_pulls(gap / sigma, arms, problem.horizon, 500) for gap in gaps]
    # An optimistic guess at how much higher the risk is with whole pulls than in continuous time.
    hoped = np.minimum(split * (1 + gaps / sigma) + arms / 2, problem.horizon * (1 - 1 / arms))
    risks = sampled.values * np.interp(sampled.gaps, gaps, hoped, left=0, right=0)
    if not (promising := sampled.gaps[risks > max(to_beat * 1.02, risks.max() / 2)]).size:
        return
    # Stop simulating once the better arm is almost surely found. A shorter horizon still gives a
    # lower bound.
    horizon = min(problem.horizon, math.ceil(arms * (3 + 12 * (sigma / promising[0]) ** 2)) + 20)
    runs = min(_MOST_ARM_ROUNDS // (horizon * max(arms, 10)), _MOST_RUNS)
    if runs < _FEWEST_RUNS:
        return

    def worse_pulls(gaps: np.ndarray, runs: int, key: jax.Array) -> np.ndarray:
        means = gaps[:, None] / sigma * ((np.arange(arms) == 0) - 0.5)
        policy, bandit = one_better.MostLikely(), Gaussian(means)
        played = simulate(policy, bandit, horizon=horizon, runs=runs, key=key)
        return horizon - np.asarray(played.pulls)[..., 0]

    pilot, fresh = jax.random.split(key)
    tried = np.geomspace(promising[0], promising[-1], _PILOT_GAPS)
    within = np.where(np.isin(sampled.gaps, promising), sampled.values, 0)
    pulls = worse_pulls(tried, runs // _PILOT_GAPS, pilot).mean(axis=1)
    gap, loss = _peak(dataclasses.replace(sampled, values=within), tried, pulls)
    least = lower_limit(worse_pulls(np.array([gap]), runs, fresh)[0], 1 - confidence)
    yield Certificate(loss * least, _ONE_BETTER, confidence, _prior_of_one_better(arms, gap))


def _one_raised(g: G, sampled: Survey, problem: Problem) -> Certificate:
    """Return the Bayes risk of a prior in which another arm may overtake the first.

    Either the first arm leads all others by `behind`, or one of them is raised by `span` and
    leads.
    """
    arms, horizon, (low, high) = problem.arms, problem.horizon, problem.gap_range
    stakes = np.geomspace(0.2 / horizon, 30, _STAKES)
    law_at, unit, widest = stopping.gaussian_law, problem.sigma, 30.0
    if problem.family.is_bernoulli:
        law_at, unit, widest = stopping.bernoulli_law, 1.0, 0.999
    high = min(high, widest * unit)

    def at(span: float) -> Certificate:
        stop_if_abandoned()
        behind = sampled.gaps[sampled.gaps < span - low][::-4]
        if not behind.size:
            return Certificate(0.0, _STOPPING)
        wasted, missed = evaluate(g, np.stack([behind, span - behind]))
        missed = missed if arms == 2 else np.minimum(missed, evaluate(g, np.array(span)))
        if not (usable := (wasted > 0) & (missed > 0)).any():
            return Certificate(0.0, _STOPPING)
        behind, wasted, missed = behind[usable, None], wasted[usable, None], missed[usable, None]
        # The prior weight of the first instance at which one missed round costs as much as `stakes`
        # wasted pulls.
        weights = 1 / (1 + stakes * (arms - 1) * wasted / missed)
        costs = stopping.least_costs(*law_at(span / unit), horizon, stakes)
        risks = (arms - 1) * weights * wasted * costs
        best = np.unravel_index(risks.argmax(), risks.shape)
        means = (1 - span) / 2 + span * np.diag(np.arange(arms) > 0)
        means[:, 0] += behind[best[0], 0]
        chances = np.append(weights[best], np.full(arms - 1, (1 - weights[best]) / (arms - 1)))
        value = float(risks[best]) * (1 - ALLOWANCE)
        return Certificate(value, _STOPPING, prior=Prior(chances, means))

    first = min(max(2 * problem.scale, 2 * low), high / 2)
    found = {span: at(span) for span in np.geomspace(first, high, 7)}
    for step in (high / first) ** (1 / np.array([12, 24, 48])):
        best = max(found, key=lambda span: found[span].value)
        found |= {span: at(span) for span in (best / step, best * step) if span < high}
    return max(found.values(), key=lambda each: each.value)
