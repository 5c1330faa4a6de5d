"""Reward families and named instances."""

from gregret_jax.rewards import instances
from gregret_jax.rewards.base import Bandit, RewardFamily
from gregret_jax.rewards.empirical import Empirical
from gregret_jax.rewards.families.gaussian import Gaussian
from gregret_jax.rewards.family import Family, Rewards, family_and_sigma

__all__ = [
    "Bandit",
    "Empirical",
    "Family",
    "Gaussian",
    "RewardFamily",
    "Rewards",
    "family_and_sigma",
    "instances",
]
