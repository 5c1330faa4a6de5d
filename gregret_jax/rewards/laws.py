"""A test of the law that a user's family is taken to have: normal, Bernoulli or subgaussian."""

import math

import jax
import numpy as np
from scipy import special

from gregret_jax._support.arrays import is_traced
from gregret_jax._support.declarations import as_built_in
from gregret_jax._support.settings import float64_on_the_host
from gregret_jax.rewards.base import Bandit, RewardFamily, arm_sigmas

_STANDARD_ERRORS = 6
# The test's number of draws over all arms, and its least number for one arm.
_DRAWS, _FEWEST_DRAWS = 2**18, 2**10


def law_of(bandit: Bandit) -> str:
    """Return, in words, the law of the rewards that formulas and bounds assume."""
    sigma = np.max(arm_sigmas(bandit))
    if bandit.normal_rewards:
        return f"normal about their means, with sigma = {sigma:g}"
    if bandit.family_name == "bernoulli":
        return "Bernoulli with their means"
    return f"subgaussian about their means, with the constant {sigma:g}"


def law_fault(bandit: Bandit) -> str | None:
    """Return a message if draws from the bandit contradict `law_of`, or else None.

    A user's traced bandit cannot be tested, so it gets a message too. A built-in passes untested.
    """
    name = type(bandit).__name__
    if as_built_in(type(bandit)):
        return None
    if is_traced(bandit):
        return f"{name}'s rewards cannot be tested while its means or parameters are traced"
    count = max(_DRAWS // (math.prod(bandit.batch_shape) * bandit.arms), _FEWEST_DRAWS)
    with jax.ensure_compile_time_eval(), float64_on_the_host():
        key = jax.random.key(0, impl="threefry2x32")
        rewards = np.asarray(RewardFamily.draw(bandit, key, count), float)
    noise = (rewards - np.asarray(bandit.means)) / np.asarray(arm_sigmas(bandit))
    # Test each arm and also all arms pooled, which detects a smaller fault that they share.
    samples = noise.reshape(count, -1), noise.reshape(-1, 1)
    is_false = not all(map(_looks_normal if bandit.normal_rewards else _looks_subgaussian, samples))
    if bandit.family_name == "bernoulli":
        is_false |= not np.isin(rewards, (0, 1)).all()
    return f"{name}'s rewards are not {law_of(bandit)}, as it declares" if is_false else None


def _looks_subgaussian(noise: np.ndarray) -> bool:
    """Whether each column has a mean of 0, a variance of at most 1, and no far outlier."""
    is_off = _exceeds(noise, 0) or _exceeds(-noise, 0) or _exceeds(noise**2, 1)
    return not is_off and bool(np.abs(noise).max() <= 8)


def _looks_normal(noise: np.ndarray) -> bool:
    """Whether each column passes for standard normal draws."""
    count = len(noise)
    distance = special.ndtr(np.sort(noise, axis=0)).T - np.arange(0.5, count) / count
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, normal draws pass but for a chance of 1e-8.
    is_near = np.abs(distance).max() <= math.sqrt(10 / count)
    return bool(is_near) and _looks_subgaussian(noise) and not _exceeds(-(noise**2), -1)


def _exceeds(samples: np.ndarray, limit: float) -> bool:
    """Whether the mean of any column is significantly above the limit."""
    # The second term allows for outcomes that are too rare to have been drawn.
    error = np.sqrt(samples.var(axis=0) / len(samples)) + 4 / len(samples)
    return bool((samples.mean(axis=0) > limit + _STANDARD_ERRORS * error).any())
