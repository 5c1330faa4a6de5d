"""Digests of a policy's and a family's code, as keys to compiled code and stored results.

A digest is empty for the library's own code, which cannot be edited and is known by its class.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import working_float
from gregret_jax._support.declarations import DECLARATIONS, is_library_code
from gregret_jax._support.errors import BadValue
from gregret_jax._support.tracing import Fingerprint, operation_count, repeatable_fingerprint, trace
from gregret_jax.policies import Policy
from gregret_jax.policies.base import is_library_policy, observed_shape, setting_for, weights_hint
from gregret_jax.policies.fields import one_of_batch
from gregret_jax.policies.scores import checked_scores, plays_by_scores, recommendation
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.base import draws_sums, has_density, sums_scores, unchecked, varying_fields
from gregret_jax.rewards.scaled import ScaledFamily


def _one_round(policy: Policy, arms: int, family: Family, rounds: int) -> tuple:
    """Return a function that plays one round of one run, followed by arguments to trace it."""
    build, numbers = one_of_batch(policy)

    def one_round(numbers: list, horizon: jax.Array, sigma: jax.Array, words: jax.Array) -> Any:
        one, key = build(numbers), jax.random.wrap_key_data(words, impl="threefry2x32")
        told = rounds if one.static_horizon else horizon
        state = one.init(setting_for(one, arms, told, sigma, family), key)
        if one.recommend:
            # Called only so that the recommendation is part of the trace.
            recommendation(one, state, arms)
        # Derive the arm and reward from traced inputs, or JAX could fold away code that depends on
        # them.
        arm, reward = words[0].astype(jnp.int32), jnp.full(observed_shape(one, arms), sigma)
        if plays_by_scores(one):
            return checked_scores(one, one.update(state, arm, reward), (words[0], words[1]))
        return one.select(state, key), one.update(state, arm, reward)

    number = np.zeros((), working_float())
    return one_round, numbers, number, number, np.zeros(2, np.uint32)


def round_operations(policy: Policy, arms: int, family: Family, horizon: int) -> int:
    return operation_count(trace(*_one_round(policy, arms, family, horizon)))


def policy_fingerprint(policy: Policy, arms: int, family: Family, horizon: int) -> Fingerprint:
    """Return a digest of a user's policy's traced code, which ignores its numbers' values."""
    if is_library_policy(policy) and not family.has_users_assumptions:
        return Fingerprint("", [])
    playing = _one_round(policy, arms, family, horizon)
    try:
        digest, tracers = repeatable_fingerprint(policy, *playing)
    except (TypeError, ValueError, IndexError, AssertionError) as error:
        if isinstance(error, jax.errors.JAXTypeError | BadValue) or not (
            hint := weights_hint(policy)
        ):
            raise
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise BadValue(f"{type(policy).__name__} failed on one run ({cause}){hint}") from error
    flags = [name for name in sorted(DECLARATIONS) if getattr(policy, name, False)]
    return Fingerprint(f"{digest}{policy.full_information}{flags}", tracers)


def family_fingerprint(bandit: Bandit) -> Fingerprint:
    """Return a digest of a user's family's traced code, which ignores the means' values."""
    if is_library_code(type(bandit)):
        return Fingerprint("", [])

    def one_draw(fields: dict, mean: jax.Array, words: jax.Array) -> Any:
        arm = unchecked(type(bandit), vars(bandit) | fields)
        key = jax.random.wrap_key_data(words, impl="threefry2x32")
        others = mean + 1, mean + 2, mean + 3
        ratio = arm.log_density_ratio(mean, *others) if has_density(type(bandit)) else None
        sigma = arm.sd(mean) if isinstance(arm, ScaledFamily) else arm.sigma
        if sums_scores(type(bandit)):
            return arm.sample_and_score(key, mean), sigma, ratio
        likelihood = arm.log_likelihood_ratio(mean, *others)
        sums = arm.sample_sum(key, mean, mean + 1) if draws_sums(type(bandit)) else None
        return arm.reward_from(arm.draw_noise(key), mean), sigma, likelihood, ratio, sums

    number = np.zeros((), working_float())
    fields = dict.fromkeys(varying_fields(bandit), number)
    digest, tracers = repeatable_fingerprint(
        bandit, one_draw, fields, number, np.zeros(2, np.uint32)
    )
    flags = bandit.normal_rewards, bandit.subgaussian, bandit.family_name
    return Fingerprint(f"{digest}{tuple(map(float, bandit.support))}{flags}", tracers)


def joint_fingerprint(policy: Policy, bandit: Bandit, horizon: int) -> Fingerprint:
    own = policy_fingerprint(policy, bandit.arms, Family.fixed(bandit), horizon)
    other = family_fingerprint(bandit)
    return Fingerprint(own.digest + other.digest, own.tracers + other.tracers)
