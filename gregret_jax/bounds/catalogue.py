"""Which theorem applies to which policy, g and rewards."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gregret_jax._support.arrays import PerArm, Real, Values
from gregret_jax._support.declarations import as_built_in
from gregret_jax._support.errors import NotApplicable
from gregret_jax.bounds.conditions import Condition, needs
from gregret_jax.bounds.record import Bound, judge, tightest
from gregret_jax.bounds.theorems import (
    common,
    ftl,
    general,
    lower,
    moss,
    moss_anytime,
    rates,
    ucb1,
    ucb2,
)
from gregret_jax.bounds.theorems.common import Sizes
from gregret_jax.objectives.base import Loss, objective_of, require_free_at_zero
from gregret_jax.objectives.transforms import G, Identity, exponent
from gregret_jax.policies import (
    MOSS,
    UCB1,
    UCB2,
    FollowTheLeader,
    MOSSAnytime,
    Policy,
    SinglePullUCB2,
)
from gregret_jax.problem import Problem
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.base import arm_sigmas, largest_sigma

_MM, _DP = "Mussi-Metelli", "Degenne-Perchet"


class _Covered(NamedTuple):
    """What the catalogue knows of a policy that has theorems."""

    name: str
    #: The worst-case bound for any g.
    general: Callable[..., Values]
    #: The policy's fields that its theorems take as keywords.
    parameters: tuple[str, ...] = ()


_COVERED: dict[type, _Covered] = {
    MOSS: _Covered("MOSS", moss.moss_general),
    UCB1: _Covered("UCB1", ucb1.ucb1_general, ("a",)),
    UCB2: _Covered("UCB2", ucb2.ucb2_general, ("alpha",)),
    SinglePullUCB2: _Covered("single-pull UCB2", ucb2.single_pull_ucb2_general, ("alpha",)),
    MOSSAnytime: _Covered("MOSS-anytime", moss_anytime.moss_anytime_general, ("alpha",)),
    FollowTheLeader: _Covered("FTL", ftl.ftl_general),
}
#: The policies whose first t rounds do not depend on the horizon.
ANYTIME = frozenset(_COVERED) - {MOSS}


def _exponent(g: G) -> Values:
    if (alpha := exponent(g)) is None:
        raise NotApplicable("needs a Power, Identity or Mistakes g")
    return common.concrete("alpha", alpha)


def _is_identity(g: G) -> Condition:
    return needs(exponent(g) == 1, "for the ordinary regret only")


def _has_bandit_feedback(policy: Policy | None) -> Condition:
    return needs(policy is None or not policy.full_information, "not for full information")


def _is_a(policy: Policy | None, kind: type) -> Condition:
    return needs(as_built_in(type(policy)) is kind, f"for {_COVERED[kind].name} only")


def _parameters(policy: Any, noise: Real, arms: Bandit) -> tuple[dict[str, Any], Condition]:
    """Return the keywords for the policy's theorems, and the condition that its sigma suffices."""
    if (kind := as_built_in(type(policy))) not in _COVERED:
        return {}, needs(True, "")
    if (subgaussian := common.needs_subgaussian(arms)).failure:
        return {"sigma": noise}, subgaussian
    # FTL has no bonus, so its own sigma plays no part.
    assumed = None if kind is FollowTheLeader else policy.sigma
    if isinstance(assumed, PerArm):
        return {"sigma": noise}, needs(False, "needs a policy with one sigma for all arms")
    sigma, sigma_suffices = common.assumed_sigma(assumed, noise)
    if kind is MOSS:
        # MOSS with any c equals MOSS with c = 4 and a scaled sigma, which the theorems cover.
        sigma = sigma * np.sqrt(common.parameter("c", policy.c) / 4)
        message = "needs c sigma^2 >= 4 times the noise's sigma^2, got c = {:g}"
        enough = needs(sigma >= noise, message, policy.c)
        sigma_suffices = sigma_suffices if np.all(policy.c == 4) else enough
        sigma = np.maximum(sigma, noise)
    own = {name: getattr(policy, name) for name in _COVERED[kind].parameters}
    return {"sigma": sigma, **own}, sigma_suffices


def _on_envelope(
    theorems: Callable[[G], list[Bound]], g: Loss, side: int, *reach: float
) -> list[Bound]:
    """Apply theorems about a single g to any objective, through a g that bounds it.

    That g is the objective's upper envelope if `side` is 1, and its lower one if `side` is -1.
    `reach` is the horizon and the largest gap.
    """
    if (objective := objective_of(g)).additive_g is not None:
        return theorems(objective.additive_g)
    require_free_at_zero(g, *reach)
    no_rate = "needs the mean regret under one g for all rounds"
    extreme = "largest" if side > 0 else "least"
    suffix = f", on the {extreme} g_t" if objective.metered else ""
    return [
        dataclasses.replace(x, value=None, reason=no_rate)
        if x.kind == "asymptotic_rate"
        else dataclasses.replace(x, name=x.name + suffix)
        for x in theorems(objective.envelope(side, *reach))
    ]


def minimax_lower_bounds(
    policy: Policy | None, g: Loss, size: Sizes, family: Family
) -> list[Bound]:
    return _on_envelope(
        lambda g: _lower_bounds(policy, g, size, family), g, -1, size.horizon.max(), 1.0
    )


def _lower_bounds(policy: Policy | None, g: G, size: Sizes, family: Family) -> list[Bound]:
    given, family = size._asdict(), family.plain if family.is_class else family
    if family.arms is not None:
        # More noise only makes the problem harder, so the lower bound for the least sigma holds.
        given["sigma"] = np.full_like(size.sigma, arm_sigmas(family.template()).min())
    gaussian = needs(family.kind.normal_rewards, "proved for Gaussian arms only")
    if not gaussian.failure:
        gaussian = common.needs_its_law(family.examples(size.sigma))

    def record(name: str, theorem: Callable[[], Values], *more: Condition) -> Bound:
        conditions = (gaussian, _has_bandit_feedback(policy), *more)
        return judge(f"{_MM} {name}", "minimax_lower", theorem, *conditions)

    return [
        record("Theorem 4", lambda: lower.mm_theorem_4(g, **given)),
        record("Theorem 4, stronger form", lambda: lower.mm_theorem_4_lambert(g, **given)),
        record("Corollary 5", lambda: lower.mm_corollary_5(_exponent(g), **given)),
        record("Equation 3", lambda: lower.mm_equation_3(**given), _is_identity(g)),
    ]


def minimax_upper_bounds(policy: Policy | None, g: Loss, size: Sizes, arms: Bandit) -> list[Bound]:
    """Return each theorem's upper bound on the policy's worst case.

    `arms` is an example bandit of the reward family, used to check that it is subgaussian.
    """
    return _on_envelope(
        lambda g: _upper_bounds(policy, g, size, arms), g, 1, size.horizon.max(), 1.0
    )


def _upper_bounds(policy: Policy | None, g: G, size: Sizes, arms: Bandit) -> list[Bound]:
    parameters, sigma_suffices = _parameters(policy, size.sigma, arms)
    given = size._asdict() | parameters

    def record(name: str, kind: type, theorem: Callable[[], Values], *more: Condition) -> Bound:
        conditions = (_is_a(policy, kind), sigma_suffices, *more)
        return judge(name, "minimax_upper", theorem, *conditions)

    def any_g(kind: type) -> Bound:
        covered = _COVERED[kind]
        return record(f"{covered.name}, general g", kind, lambda: covered.general(g, **given))

    two_arms = needs(size.arms == 2, "covers equal gaps only, so needs K = 2")
    return [
        judge("T max g", "minimax_upper", lambda: general.every_round(g, size)),
        record(f"{_MM} Theorem 6", MOSS, lambda: moss.mm_theorem_6(_exponent(g), **given)),
        record(
            f"{_DP} Theorem 3",
            FollowTheLeader,
            lambda: ftl.dp_theorem_3(**given, independent=True),
            _is_identity(g),
            two_arms,
        ),
        record(
            f"{_DP} Theorem 4",
            MOSSAnytime,
            lambda: moss_anytime.dp_theorem_4_minimax(**given),
            _is_identity(g),
        ),
        *map(any_g, _COVERED),
    ]


def verdicts_on(policy: Policy | None, g: Loss, problem: Problem) -> tuple[Bound, ...]:
    """Return every minimax bound on this problem.

    The theorems are for gaps in [0, 1]. A narrower range voids the lower bounds, and a range
    that reaches past 1 voids the upper bounds.
    """
    low, high = problem.gap_range
    voided = {
        "minimax_lower": "gap_range leaves out part of [0, 1]" if low > 0 or high < 1 else None,
        "minimax_upper": "gap_range reaches past 1" if high > 1 else None,
    }
    size = common.sizes(problem.arms, problem.horizon, problem.sigma)
    records = minimax_lower_bounds(policy, g, size, problem.family)
    return tuple(
        dataclasses.replace(record, value=None, reason=voided[record.kind])
        if voided[record.kind] and record.value is not None
        else record
        for record in records + minimax_upper_bounds(policy, g, size, problem.examples)
    )


def instance_bounds(policy: Policy | None, bandit: Bandit, g: Loss, horizon: Values) -> list[Bound]:
    reach = np.max(horizon), max(common.concrete("bandit", bandit.gaps).max(), 1.0)
    return _on_envelope(lambda g: _instance_bounds(policy, bandit, g, horizon), g, 1, *reach)


def _instance_bounds(policy: Policy | None, bandit: Bandit, g: G, horizon: Values) -> list[Bound]:
    parameters, sigma_suffices = _parameters(policy, largest_sigma(bandit), bandit)
    given = {"horizon": horizon, **parameters}
    size = common.sizes(bandit.arms, horizon, largest_sigma(bandit))
    gaps = common.concrete("bandit", bandit.gaps)
    largest = gaps.max(axis=-1)

    def record(name: str, kind: type, theorem: Callable[[], Values], *more: Condition) -> Bound:
        return judge(name, "instance_upper", theorem, _is_a(policy, kind), sigma_suffices, *more)

    def worst_case() -> Values:
        records = minimax_upper_bounds(policy, g, size, bandit)
        if (value := tightest(records, "minimax_upper")) is None:
            raise NotApplicable(records[0].reason)
        return value

    return [
        judge(
            f"{_MM} Theorem 2" if bandit.normal_rewards else "Lai-Robbins",
            "asymptotic_rate",
            lambda: rates.asymptotic_rate(bandit, g),
            _has_bandit_feedback(policy),
        ),
        judge("T max g", "instance_upper", lambda: every_round_on(bandit, g, horizon)),
        record(f"{_MM} Theorem 3", UCB1, lambda: ucb1.mm_theorem_3(bandit, g, **given)),
        record(f"{_DP} Lemma 1", UCB2, lambda: ucb2.dp_lemma_1(bandit, g, **given)),
        record(f"{_DP} Theorem 1", SinglePullUCB2, lambda: ucb2.dp_theorem_1(bandit, g, **given)),
        record(
            f"{_DP} Theorem 2",
            FollowTheLeader,
            lambda: ftl.dp_theorem_2(bandit, g, independent=True),
        ),
        record(
            f"{_DP} Theorem 3",
            FollowTheLeader,
            lambda: ftl.dp_theorem_3(**size._asdict(), largest_gap=largest, independent=True),
            _is_identity(g),
            ftl.has_equal_gaps(gaps),
        ),
        record(
            f"{_DP} Theorem 4", MOSSAnytime, lambda: moss_anytime.dp_theorem_4(bandit, g, **given)
        ),
        record("FTL, any gaps", FollowTheLeader, lambda: ftl.each_against_the_best(bandit, g)),
        judge(
            "the policy's worst case",
            "instance_upper",
            worst_case,
            needs(as_built_in(type(policy)) in _COVERED, "needs a policy that the theorems cover"),
            sigma_suffices,
            needs(largest <= 1, "needs gaps of at most 1, got {:g}", largest),
        ),
    ]


def every_round_on(bandit: Bandit, g: G, rounds: Values) -> np.ndarray:
    """Return the trivial bound: `rounds` times the largest g at the bandit's own gaps."""
    return rounds * common.instance_losses(bandit, g)[1].max(axis=-1)


def covered_by_a_theorem(policy: Policy, bandit: Bandit) -> tuple[bool, str]:
    """Return whether the policy's theorems hold with its parameters, and the reason if not."""
    if (kind := as_built_in(type(policy))) not in _COVERED:
        return False, f"there is none for {type(policy).__name__}"
    name = f"{_COVERED[kind].name}, general g"
    size = common.sizes(2, 2, largest_sigma(bandit))
    records = minimax_upper_bounds(policy, Identity(), size, bandit)
    reason = next(record.reason for record in records if record.name == name)
    return reason is None, str(reason)
