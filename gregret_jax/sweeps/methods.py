"""The version of the methods behind a stored result, and which results each version corrected."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gregret_jax import naming
from gregret_jax.rewards.family import FAMILIES

_WITH_A_SCHEDULE = "explore-then-commit|successive-elimination|successive-rejects|ucb2"
# Version 2 recomputes a simulation if the horizon is over this many times the usual number of
# rounds off the most pulled arm, since a rare disaster could then outweigh all that the runs show.
_EXPOSURE = 300


class PartKind(NamedTuple):
    """What a stored part says about its cells, which all have one class of policy."""

    family: str
    policy: str
    #: The g of a search, as text. It is None for a simulation.
    g: str | None
    #: Whether a simulation has the regrets of a `Timed` g, another objective or a prior.
    has_scores: bool
    #: A function that reads a simulation's final pulls, `[cells, runs, arms]`.
    read_pulls: Callable[[], np.ndarray]


def _is_corrected_by_2(part: PartKind) -> bool:
    if part.g is not None or part.family in ("poisson", "exponential", "beta"):
        return True
    pulls = part.read_pulls().astype(float)
    horizon = pulls[0, 0].sum()
    elsewhere = np.median(horizon - pulls.max(axis=-1), axis=-1).min()
    return horizon > _EXPOSURE * max(elsewhere, 1)


def _is_corrected_by_3(part: PartKind) -> bool:
    family, policy, g, has_scores, _ = part
    is_built_in = naming.is_built_in(policy) and naming.is_built_in(g or "identity")
    return bool(
        not (is_built_in and family in (*FAMILIES, "empirical"))
        or re.search(f"policy=({_WITH_A_SCHEDULE}|sequential-halving)", policy)
        or (family == "bernoulli" and "top-two-thompson" in policy)
        or (policy.startswith("sequential-halving") and (has_scores or g is not None))
        or (family == "empirical" and has_scores)
    )


# For each version of the methods, a test of which earlier results it corrected. Add a version when
# a release changes a result by more than its error, and say why in CHANGELOG.md.
_CORRECTIONS = {2: _is_corrected_by_2, 3: _is_corrected_by_3}

#: The current version of the methods. A part that records none has version 1.
VERSION = max(_CORRECTIONS)


def is_outdated(version: int, part: PartKind) -> bool:
    """Whether a later version of the methods corrected this kind of result."""
    return any(corrects(part) for number, corrects in _CORRECTIONS.items() if number > version)
