"""Families in which each arm has its own law, so that a search can cover a class of rewards."""

import abc
import itertools
from typing import Any, NamedTuple

import numpy as np

from gregret_jax.rewards.base import Bandit, RewardFamily, varying_parameters


class Law(NamedTuple):
    """One arm's noise. By default it is that of the class's plain family."""

    is_constant: bool = False
    #: The chance of the higher value, for two-valued subgaussian noise.
    chance: float | None = None


class RewardClass(RewardFamily):
    """A family whose parameters set each arm's law. Left at their defaults, a search varies them.

    With the default parameters, every arm has the law of the built-in family `plain_name`.
    """

    plain_name = ""

    @staticmethod
    @abc.abstractmethod
    def parameters_for(means: np.ndarray, laws: list[Law]) -> dict[str, Any]:
        """Return the parameters that give arms with these means these laws."""

    @abc.abstractmethod
    def arm_laws(self) -> list[str]:
        """Return each arm's law in words. The bandit must not be a batch."""


def laws_in_words(bandit: Bandit) -> str:
    """Return text such as "normal with sd 1; constant (9 arms)", or none for any other family."""
    if not isinstance(bandit, RewardClass):
        return ""
    groups = [(law, len(list(arms))) for law, arms in itertools.groupby(bandit.arm_laws())]
    return "; ".join(law if count == 1 else f"{law} ({count} arms)" for law, count in groups)


def law_parameters(bandit: Bandit) -> dict[str, np.ndarray]:
    """Return the parameters that set each arm's law, `[arms]`, or none for any other family."""
    found = varying_parameters(bandit) if isinstance(bandit, RewardClass) else {}
    return {name: np.broadcast_to(x, bandit.arms) for name, x in found.items() if name != "sigma"}
