"""Limits of g-regret / log T as T grows. A limit times log T is not a bound at any finite T."""

import numpy as np

from gregret_jax._support.arrays import Values
from gregret_jax._support.errors import NotApplicable
from gregret_jax.bounds.conditions import needs, only_where
from gregret_jax.bounds.theorems.common import instance_losses
from gregret_jax.objectives.transforms import G, Identity
from gregret_jax.rewards.base import Bandit, by_arm, check_bandit


def asymptotic_rate(bandit: Bandit, g: G) -> Values:
    """Return the least liminf of g-regret / log T for a consistent policy with bandit feedback.

    It is Lai and Robbins's sum of g(gap) / KL(arm, best arm), with the rewards' own divergence.
    Multiplied by log T, it is not a bound at any finite T.
    """
    gaps, values = instance_losses(bandit, g)
    means = np.asarray(bandit.means, np.float64)
    means = -gaps if bandit.normal_rewards else means
    best = means.max(axis=-1, keepdims=True)
    # A tiny gap is lost in the rounding of the means, so take the divergence at a wider gap and
    # scale it down.
    tiny = (gaps > 0) & (gaps < 1e-9 * abs(best))
    means = np.where(tiny, best - 1e-9 * abs(best), means)
    if (divergence := by_arm(bandit).divergence(means, best)) is None:
        raise NotApplicable(f"needs {type(bandit).__name__}.divergence")
    rates = values / np.where(gaps > 0, divergence, 1.0)
    return only_where((rates * ((best - means) / np.where(gaps > 0, gaps, 1.0)) ** 2).sum(axis=-1))


def mm_theorem_2(bandit: Bandit, g: G) -> Values:
    """Return the asymptotic rate on Gaussian arms: 2 sigma^2 times the sum of g(gap) / gap^2."""
    check_bandit(bandit)
    gaussian = needs(bandit.normal_rewards, "needs Gaussian arms; use asymptotic_rate")
    return only_where(asymptotic_rate(bandit, g), gaussian)


def mm_equation_2(bandit: Bandit) -> Values:
    """Return the ordinary regret's rate on Gaussian arms: 2 sigma^2 times the sum of 1 / gap."""
    return mm_theorem_2(bandit, Identity())
