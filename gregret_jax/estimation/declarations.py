"""Test the properties that a user's policy declares, before a search relies on them."""

import math

import jax
import numpy as np

from gregret_jax.engines.trust import false_declaration
from gregret_jax.estimation.simulation import simulate
from gregret_jax.policies import Policy
from gregret_jax.policies.base import user_declares
from gregret_jax.policies.declarations import shift_fault
from gregret_jax.problem import Problem
from gregret_jax.rewards.laws import law_fault

_STANDARD_ERRORS = 6
_REORDERED_WORK, _REORDERED_ROUNDS = 2**25, 1000


def check_declarations(policy: Policy, problem: Problem) -> None:
    """Raise if a user's declaration is false, since it would hide instances from the search."""
    is_normal = problem.family.kind.normal_rewards
    fault = law_fault(problem.examples) if is_normal else None
    if is_normal and policy.shift_invariant and user_declares(policy, "shift_invariant"):
        fault = fault or shift_fault(policy, problem)
    if policy.symmetric and user_declares(policy, "symmetric"):
        fault = fault or symmetry_fault(policy, problem)
    if fault:
        raise false_declaration(fault)


def symmetry_fault(policy: Policy, problem: Problem) -> str | None:
    """Return a message if an arm's mean pulls depend on its place in the list, or else None."""
    arms, horizon = problem.arms, min(problem.horizon, _REORDERED_ROUNDS)
    widest = np.array(
        [0, min(2 * problem.sigma * math.sqrt(arms / horizon), problem.span), problem.span]
    )
    places = np.arange(arms)
    orders = np.array([places, places[::-1], np.roll(places, 1)])
    gaps = 0.9 * widest[:, None, None] * orders / (arms - 1)
    bandit = problem.bandit(gaps, problem.mean_range[1] - 0.05 * problem.span)
    runs = int(np.clip(_REORDERED_WORK // (horizon * max(arms, 10)), 128, 4096))
    keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), 9).reshape(3, 3)
    pulls = simulate(policy, bandit, horizon=horizon, runs=runs, key=keys, engine="scan").pulls
    pulls = np.take_along_axis(np.asarray(pulls), orders.argsort()[None, :, None], axis=-1)
    mean, variance = pulls.mean(axis=2), pulls.var(axis=2) / runs
    excess = np.abs(mean - mean[:, :1]) - _STANDARD_ERRORS * np.sqrt(variance + variance[:, :1])
    if excess.max() <= 1e-9:
        return None
    row, order, arm = np.unravel_index(excess.argmax(), excess.shape)
    return (
        f"{type(policy).__name__} is declared symmetric, but an arm gets "
        f"{mean[row, 0, arm]:.1f} of {horizon:,} pulls when it is arm {arm}, and "
        f"{mean[row, order, arm]:.1f} when it is arm {orders[order].argsort()[arm]}; "
        "set symmetric = False"
    )
