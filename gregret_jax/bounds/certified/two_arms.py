"""An upper bound for any shift-invariant policy on two Gaussian arms, from simulations.

Whether the worse arm gets an m-th pull depends on at most m of its rewards. So the chance of that
at one gap limits the chance at every other, by the Neyman-Pearson lemma.
"""

import jax
import numpy as np
from scipy import special

from gregret_jax._support.errors import NotApplicable
from gregret_jax.bounds.certified.gaussian_walk import whole_counts
from gregret_jax.estimation.simulation import simulate
from gregret_jax.objectives.survey import Survey
from gregret_jax.policies import Policy
from gregret_jax.policies.base import user_declares
from gregret_jax.policies.scores import is_symmetric, scores_each_arm_alone
from gregret_jax.problem import Problem

LONGEST_HORIZON = 10_000
_ROUNDS, _MOST_RUNS = 2**28, 2**13
_STAGES, _GAPS, _CELLS, _COUNT_RATIO = 4, 16, 2000, 1.08
# After the first stage, only gaps whose bound is at least this share of the largest get more runs.
_CONTENDING = 0.75


def two_arm_bound(
    policy: Policy, sampled: Survey, problem: Problem, key: jax.Array, risk: float
) -> float:
    """Return an upper bound on the worst case, which fails with a chance of at most `risk`."""
    horizon, (low, high) = problem.horizon, problem.gap_range
    if horizon > LONGEST_HORIZON:
        raise NotApplicable(f"on two arms it needs a horizon of at most {LONGEST_HORIZON:,}")
    ends = np.union1d(np.linspace(low, high, _CELLS + 1), sampled.jumps)
    peaks, middles = sampled.peaks_between(ends[:-1], ends[1:]), (ends[:-1] + ends[1:]) / 2
    counts = whole_counts(horizon, _COUNT_RATIO)
    spans = np.diff(counts, append=horizon + 1)
    # Under full information every round shows a reward of the worse arm.
    seen = np.full_like(counts, horizon) if policy.full_information else counts
    is_claim = user_declares(policy, "symmetric") and not scores_each_arm_alone(policy)
    places = (1,) if is_symmetric(policy) and not is_claim else (1, 0)
    runs = min(_ROUNDS // (_STAGES * _GAPS * horizon * len(places)), _MOST_RUNS)
    each_risk = risk / (_STAGES * _GAPS * len(counts) * len(places))

    def bound(place: int) -> float:
        """Return the bound over the instances in which arm `place` is the worse one."""
        # `[cells, counts]`: the chance that the worse arm reaches each count, as a normal quantile.
        quantiles, wanted = np.full((len(peaks), len(counts)), np.inf), np.diff(ends)
        for stage in range(_STAGES):
            shares = (np.arange(_GAPS) + (2 * stage + 1) % _STAGES / _STAGES) / _GAPS
            gaps = middles[np.searchsorted(np.cumsum(wanted), shares * wanted.sum())]
            bandit = problem.bandit(gaps[:, None] * (np.arange(2) == place), 1.0)
            fresh = jax.random.fold_in(key, 2 * stage + place)
            played = simulate(policy, bandit, horizon=horizon, runs=runs, key=fresh)
            for gap, pulls in zip(gaps, np.asarray(played.pulls)[..., place], strict=True):
                hits = (pulls[:, None] >= counts).sum(axis=0)
                # Clopper and Pearson's upper limit.
                chance = special.betainccinv(hits + 1, np.maximum(runs - hits, 1), each_risk)
                here = np.where(hits == runs, np.inf, special.ndtri(chance))
                away = np.maximum(ends[1:] - gap, gap - ends[:-1]) / problem.sigma
                quantiles = np.minimum(quantiles, here + away[:, None] * np.sqrt(seen))
            regrets = peaks * (special.ndtr(np.minimum.accumulate(quantiles, axis=1)) @ spans)
            wanted = np.diff(ends) * (regrets >= _CONTENDING * regrets.max())
        return regrets.max()

    return float(max(map(bound, places)))
