"""Test a user's declaration, for the values in use, before an engine relies on it."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from gregret_jax._support.arrays import is_traced
from gregret_jax._support.declarations import as_built_in, is_users_claim, rewritten
from gregret_jax._support.errors import BadValue
from gregret_jax._support.memo import Memo
from gregret_jax._support.tracing import digest_of
from gregret_jax.engines.base import Engine, Request
from gregret_jax.engines.choice import ENGINES, choose_engine
from gregret_jax.engines.identity import joint_fingerprint
from gregret_jax.policies import BonusPolicy, Policy
from gregret_jax.policies.base import batch_shape, user_declares
from gregret_jax.policies.declarations import monotony_fault, shift_fault
from gregret_jax.policies.fields import entry_of, leaves_of
from gregret_jax.problem import Problem
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.base import largest_sigma
from gregret_jax.rewards.laws import law_fault

# Results of the test of monotonicity, cached since a search uses one bonus hundreds of times. Each
# key holds every value that the test reads.
_monotony_faults: Memo[str | None] = Memo(4096)


def safe_engine(name: str | Engine, request: Request) -> Engine:
    """Return the chosen engine, or the scan if the other would rely on a false declaration.

    Traced values cannot be tested, so they use the leap engine only if the user names it.
    """
    engine = choose_engine(name, request)
    if engine.name != "scan" and (fault := _fault_of_a_leap(request)):
        if name == "leap" or request.horizon > ENGINES["scan"].max_horizon:
            raise false_declaration(fault)
        engine = choose_engine("scan", request)
    return engine


def can_centre(policy: Policy, bandit: Bandit, horizon: int, may_test: bool = False) -> bool:
    """Return whether shifting all the means is known to leave the pulls as they are.

    A user's declaration counts only if `may_test` is true, nothing is traced, and it passes a test.
    """
    if not (policy.shift_invariant and bandit.normal_rewards):
        return False
    is_plain_bonus = isinstance(policy, BonusPolicy) and not rewritten(type(policy), BonusPolicy)
    is_claimed = user_declares(policy, "shift_invariant") and not is_plain_bonus
    if not is_claimed and as_built_in(type(bandit)):
        return True
    if not may_test or is_traced(policy, bandit, joint_fingerprint(policy, bandit, horizon)):
        return False
    faults = [law_fault(bandit)]
    if is_claimed:
        means = np.min(bandit.means), np.max(bandit.means)
        with jax.ensure_compile_time_eval():
            for one, problem in _settings(policy, bandit, horizon):
                gaps = 0, float(np.max(bandit.gaps)) or problem.sigma
                played = dataclasses.replace(problem, gap_range=gaps, mean_range=means)
                faults.append(shift_fault(one, played))
    if fault := next(filter(None, faults), None):
        raise false_declaration(fault)
    return True


def false_declaration(fault: str) -> BadValue:
    return BadValue(f"a declaration is false: {fault}")


def _fault_of_a_leap(request: Request) -> str | None:
    """Return a message if a claim of normal rewards or of monotonicity is false, or else None."""
    policy, bandit, horizon, *_ = request
    if bandit.normal_rewards and not is_traced(bandit) and (fault := law_fault(bandit)):
        return fault
    claims = [x for x in ("monotone_bonus", "monotone_index") if getattr(policy, x, False)]
    # A kl policy's index is monotone only if the divergence behind it is.
    if not (
        is_users_claim(type(policy), *claims)
        or (claims and Family.fixed(bandit).has_users_assumptions)
    ):
        return None
    digest, closed_over = joint_fingerprint(policy, bandit, horizon)
    if is_traced(policy, largest_sigma(bandit), closed_over):
        return None
    for one, problem in _settings(policy, bandit, horizon):
        numbers = [np.asarray(x.value) for x in leaves_of(one) if x.role != "constant"]
        with jax.ensure_compile_time_eval():
            fault = _monotony_faults.get(
                (digest, digest_of(numbers), problem),
                lambda x=one, y=problem: monotony_fault(x, y, is_thorough=False)[0],  # type: ignore[misc]
            )
        if fault:
            return fault
    return None


def _settings(policy: Any, bandit: Bandit, horizon: int) -> Iterator[tuple[Any, Problem]]:
    """Yield each distinct single policy of the batch, with the problem for each of its sigmas."""
    shape = batch_shape(policy)
    numbers = np.arange(math.prod(shape)).reshape(shape)
    for number, sigma in dict.fromkeys(np.broadcast(numbers, largest_sigma(bandit))):
        problem = Problem(bandit.arms, horizon, Family.fixed(bandit), float(sigma))
        yield entry_of(policy, shape, number), problem
