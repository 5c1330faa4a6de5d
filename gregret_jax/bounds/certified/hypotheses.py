"""What the certificates assume of a policy and a family.

Each function raises `NotApplicable` if its hypothesis is false. Otherwise it returns what remains
to be assumed: any declaration of the user's that passed a numerical test but is not proved.
"""

from gregret_jax._support.declarations import as_built_in, is_users_claim
from gregret_jax._support.errors import NotApplicable
from gregret_jax.policies import BonusPolicy, Policy
from gregret_jax.policies.base import user_declares
from gregret_jax.policies.declarations import monotony_fault, shift_fault
from gregret_jax.problem import Problem
from gregret_jax.rewards.laws import law_fault, law_of


def monotone_bonus(policy: BonusPolicy, problem: Problem) -> tuple[str, ...]:
    name = type(policy).__name__
    if not (is_users_claim(type(policy), "monotone_bonus") or problem.family.has_users_assumptions):
        return ()
    fault, is_proved = monotony_fault(policy, problem)
    if fault:
        raise NotApplicable(fault)
    return () if is_proved else (f"{name}'s bonus is monotone",)


def shift_invariance(policy: Policy, problem: Problem) -> tuple[str, ...]:
    name = type(policy).__name__
    if not user_declares(policy, "shift_invariant"):
        return ()
    if fault := shift_fault(policy, problem):
        raise NotApplicable(f"the policy is not shift-invariant: {fault}")
    return (f"{name} is shift-invariant",)


def reward_law(problem: Problem) -> tuple[str, ...]:
    if as_built_in(problem.family.kind):
        return ()
    if fault := law_fault(problem.examples):
        raise NotApplicable(fault)
    return (f"{problem.family.kind.__name__}'s rewards are {law_of(problem.examples)}",)
