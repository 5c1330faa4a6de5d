"""`certified_upper`: the least of the bounds that can be proved for a policy."""

import dataclasses
from collections.abc import Iterator

import jax

from gregret_jax._support.errors import NotApplicable
from gregret_jax._support.settings import long_call, usual_settings
from gregret_jax.bounds.catalogue import verdicts_on
from gregret_jax.bounds.certified import hypotheses
from gregret_jax.bounds.certified.bernoulli_upper import bernoulli_bound
from gregret_jax.bounds.certified.bonus_upper import any_bonus_bound, monotone_bonus_bound
from gregret_jax.bounds.certified.certificate import (
    ALLOWANCE,
    ON_THE_LARGEST,
    TRIVIAL,
    Certificate,
    surveyed,
)
from gregret_jax.bounds.certified.two_arms import two_arm_bound
from gregret_jax.engines.choice import checked_horizon
from gregret_jax.objectives.base import Loss, objective_of, require_free_at_zero
from gregret_jax.objectives.survey import Survey
from gregret_jax.objectives.transforms import G
from gregret_jax.policies import BonusPolicy, Policy
from gregret_jax.policies.base import check_support, require_single
from gregret_jax.policies.scores import adds_its_bonus, is_symmetric, plays_as
from gregret_jax.problem import Problem
from gregret_jax.rewards import Rewards
from gregret_jax.rewards.base import is_subgaussian

_BY_PRICE = "Lagrangian bound over all instances"
_OVER_THE_CLASS = "Lagrangian bound over all subgaussian noise"
_BY_LIKELIHOOD = "confidence bounds on a grid of gaps, extended by change of measure"
_BY_ROUND = "the sum over the rounds of max g_t"


@long_call("certifying")
def certified_upper(
    policy: Policy,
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
    """Return a proved upper bound on the policy's expected g-regret, over all instances.

    It is computed for any bonus on subgaussian arms, a monotone index on Bernoulli arms, and any
    shift-invariant policy on two Gaussian arms. Otherwise it is the best theorem, and its `notes`
    say why. `key` and `confidence` matter only where simulations take part. The rest is as in
    `worst_case`.

    Raises:
        bounds.NotApplicable: if g is unbounded, or uses an operation that cannot be enclosed.
    """
    problem = Problem.checked(arms, checked_horizon(horizon), sigma, rewards, gap_range, mean_range)
    return upper_certificate(policy, g, problem, key, confidence)


@usual_settings()
def upper_certificate(
    policy: Policy, g: Loss, problem: Problem, key: jax.Array, confidence: float
) -> Certificate:
    require_single(policy, "certified_upper")
    check_support(policy, problem.family)
    objective, reach = objective_of(g), (problem.horizon, problem.gap_range[1])
    require_free_at_zero(g, *reach)
    g = objective.envelope(1, *reach)
    sampled = surveyed(g, problem, key, confidence)
    found, notes = [Certificate(problem.horizon * float(sampled.upper_bounds.max()), TRIVIAL)], []
    try:
        if found[0].value > 0:
            # If a later method fails, the bounds from the earlier ones are kept.
            found.extend(_sharper(policy, g, sampled, problem, key, confidence))
    except NotApplicable as reason:
        notes.append(f"No sharper upper bound is computed: {reason}.")
    if objective.additive_g is None:
        found = [dataclasses.replace(x, method=x.method + ON_THE_LARGEST) for x in found]
        found.append(Certificate(objective.most_in_all(*reach), _BY_ROUND))
    return dataclasses.replace(min(found, key=lambda each: each.value), notes=tuple(notes))


def _sharper(
    policy: Policy, g: G, sampled: Survey, problem: Problem, key: jax.Array, confidence: float
) -> Iterator[Certificate]:
    """Yield the theorems' bounds, and then any computed bounds.

    The first hypothesis that fails raises `NotApplicable`, which ends the sequence.
    """
    family = problem.family
    if not is_subgaussian(family.kind):
        raise NotApplicable("it needs subgaussian arms")
    law = hypotheses.reward_law(problem)
    for record in verdicts_on(policy, g, problem):
        if record.kind == "minimax_upper" and record.value is not None:
            yield Certificate(float(record.value), record.name, conditions=law)
    if problem.horizon <= problem.arms:
        return
    is_normal, margin = family.kind.normal_rewards, 1 + ALLOWANCE
    has_index = (
        isinstance(policy, BonusPolicy) and plays_as(policy, BonusPolicy) and is_symmetric(policy)
    )
    adds_bonus = has_index and adds_its_bonus(policy, problem.arms, family)
    method = _BY_PRICE if is_normal else _OVER_THE_CLASS
    if isinstance(policy, BonusPolicy) and policy.monotone_bonus and has_index:
        if family.is_bernoulli:
            conditions = law + hypotheses.monotone_bonus(policy, problem)
            value = bernoulli_bound(policy, sampled, problem)
            yield Certificate(margin * value, _BY_PRICE, conditions=conditions)
            return
        if adds_bonus:
            conditions = law + hypotheses.monotone_bonus(policy, problem)
            value = monotone_bonus_bound(policy, sampled, problem)
            yield Certificate(margin * value, method, conditions=conditions)
            return
    is_pair = is_normal and problem.arms == 2 and policy.shift_invariant
    if is_pair:
        try:
            conditions = law + hypotheses.shift_invariance(policy, problem)
            value = two_arm_bound(policy, sampled, problem, key, 1 - confidence)
            yield Certificate(margin * value, _BY_LIKELIHOOD, confidence, conditions=conditions)
        except NotApplicable:
            # If the horizon is too long for this method, a bonus still gets the bound that follows.
            if not adds_bonus:
                raise
    if isinstance(policy, BonusPolicy) and adds_bonus:
        value = any_bonus_bound(policy, sampled, problem)
        yield Certificate(margin * value, method, conditions=law)
    elif not is_pair:
        raise NotApplicable(
            "it needs an index that is the mean plus a bonus, a monotone one on Bernoulli arms, or "
            "two Gaussian arms and shift invariance"
        )
