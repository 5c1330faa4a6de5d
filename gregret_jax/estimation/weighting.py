"""The one decision on whether runs are importance-weighted, and with which tilts.

A disaster is a rare run with a very large regret. `choose_tilts` plays a pilot of tilted runs, and
asks for weights if disasters that plain runs would miss carry much of the regret.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from gregret_jax._support.arrays import Array, is_staging, is_traced, namespace
from gregret_jax.estimation import tilts
from gregret_jax.estimation.runs import Runs
from gregret_jax.estimation.sampler import Sampler, largest_to_shape
from gregret_jax.objectives.base import Objective, charge
from gregret_jax.objectives.risk import upper_quantile
from gregret_jax.objectives.transforms import Mistakes
from gregret_jax.policies import Policy
from gregret_jax.rewards.base import Bandit, has_density

PILOT_RUNS = 128
#: No disaster is looked for unless losing in every round costs this many times the regret.
EXPOSURE = 30
# Where the size of the regret is known, a disaster that adds less than this share of it is ignored.
_NEGLIGIBLE = 0.003
# A disaster matters if it adds `_UNSEEN_ERRORS` standard errors of `_USUAL_RUNS` plain runs to the
# value, and at least the share `_UNSEEN_SHARE` of it.
_UNSEEN_ERRORS, _USUAL_RUNS, _UNSEEN_SHARE = 1.5, 1024, 0.001
# The first pilot often underestimates a disaster, since its tilts are not yet fitted. So a regret
# over `_FAR` times the usual one is multiplied by `_SUSPICION`.
_FAR, _SUSPICION = 20, 300


class Accuracy(NamedTuple):
    """Settings that decide how readily a caller's runs are importance-weighted."""

    #: A run counts as a disaster if it is rarer than 1 in this many.
    rarer_than: int
    #: Whether a second pilot refits the tilts, which is worth it for a number that is reported.
    refits: bool = True
    #: Whether the second pilot must also find the disaster, so that a false alarm costs no runs.
    confirms: bool = False
    #: No pilot is played for fewer runs than this, since it would cost far more than they do.
    fewest_runs: int = 0


#: The settings for reporting a regret from a roughly fixed number of runs.
REPORTING = Accuracy(rarer_than=128)
#: The settings for reaching a given error. Commoner disasters are weighted too, to save runs.
MEASURING = Accuracy(rarer_than=32)
#: The settings for runs that only steer a search, or rank the hyperparameters of a policy.
SEARCHING, RANKING = MEASURING._replace(refits=False), REPORTING._replace(refits=False)
#: The settings for checking the standard error of plain runs that have been played.
CHECKING = MEASURING._replace(confirms=True, fewest_runs=32)
#: The settings for storing weighted runs beside plain ones, which only a very rare disaster is
#: worth.
STORING = Accuracy(rarer_than=512, confirms=True)
#: The settings for a gradient. Weights make it noisier, so only very rare disasters get them.
DIFFERENTIATING = Accuracy(rarer_than=512, fewest_runs=PILOT_RUNS)


class _WideGapPulls(Objective):
    """The number of pulls of arms whose gap is over half the widest."""

    is_a_mean: ClassVar[bool] = True
    charges_pulls: ClassVar[bool] = True

    def outcomes(self, runs: Runs, gaps: Array | None = None) -> Array:
        is_wide = 2 * runs.gaps > runs.gaps.max(axis=-1, keepdims=True)
        return charge(1.0 * is_wide, runs.pulls, runs.gaps.ndim)


#: Objectives for runs whose g is chosen later. Together they show a disaster at any size of gap.
ANY_G = Objective(), Objective(g=Mistakes()), _WideGapPulls(g=Mistakes())


def can_weigh(policy: Policy, bandit: Bandit) -> bool:
    """Return whether weighted runs are possible here, and could show anything."""
    # The leap engine draws no single rewards of normal arms, so it cannot weigh each of them.
    has_ratio = not (bandit.normal_rewards and tilts.needs_each_reward(bandit))
    # A policy that sees every arm cannot lose sight of the best one.
    return has_density(type(bandit)) and has_ratio and not policy.full_information


def is_exposed(objective: Objective, losses: Any, horizon: int, regret: Any) -> np.ndarray:
    """Return where a disaster could matter beside `regret`, given each arm's largest loss."""
    most = horizon * np.abs(losses).max(axis=-1)
    return (most > EXPOSURE * np.abs(regret)) | (not objective.is_sum)


def is_tilted(chances: Array) -> Array:
    """Return which entries of a batch are tilted at all. The last chance is that of no tilt."""
    return chances[..., -1] < 1


def choose_tilts(
    sampler: Sampler,
    key: jax.Array,
    accuracy: Accuracy,
    regret: float | None = None,
    runs: float = np.inf,
) -> Any:
    """Return the tilts' chances, `[*batch, tilts]`, or None if plain runs will do throughout.

    Under tracing that cannot be known, so there are always chances, which may be those of no tilt.

    Args:
        regret: the size of the regrets that the runs will be compared with, if that is known.
        runs: how many runs will be played, if that is known.
    """
    if runs < accuracy.fewest_runs or not _is_worth_a_pilot(sampler, accuracy, regret):
        return None
    first = _pilot(sampler, key, accuracy, None, _NEGLIGIBLE * abs(regret or 0))
    if is_traced(first):
        return first
    if not is_tilted(first).any():
        return None
    if not accuracy.refits:
        return first
    if accuracy.confirms and not sampler.has_prior:
        return _confirmed(sampler, key, accuracy, first)
    second = _pilot(sampler, key, accuracy, first)
    return np.where(is_tilted(second)[..., None], second, first)


def _is_worth_a_pilot(sampler: Sampler, accuracy: Accuracy, regret: float | None) -> bool:
    """Return false if no disaster could be weighed, or none could matter."""
    bandit, objective = sampler.example, sampler.objectives[0]
    is_short = sampler.horizon <= EXPOSURE and sampler.is_sum
    # Under jit every step of a descent would weigh each reward, whether it needs to or not.
    is_slow = accuracy is DIFFERENTIATING and is_staging() and tilts.needs_each_reward(bandit)
    if is_short or is_slow or not can_weigh(sampler.policy, bandit):
        return False
    if regret is None:
        return True
    losses = sampler.largest_losses(objective, bandit.gaps)
    return bool(is_exposed(objective, losses, sampler.horizon, regret).any())


def _confirmed(sampler: Sampler, key: jax.Array, accuracy: Accuracy, first: Any) -> Any:
    """Return the chances from a second pilot, which only the tilted entries of a flat batch get."""
    chosen, chances = np.flatnonzero(is_tilted(first)), np.array(first)
    part, keys = sampler.entries(key, first.shape[:-1], chosen)
    chances[chosen] = _pilot(part, keys, accuracy, first[chosen])
    return chances if is_tilted(chances).any() else None


def _pilot(
    sampler: Sampler, key: jax.Array, accuracy: Accuracy, start: Any, negligible: float = 0.0
) -> Any:
    """Play a pilot, tilted by the chances `start` if given, and return chances fitted to it.

    A pilot's runs have negative numbers, so that no estimate uses them.
    """
    # An objective that is no sum has more tilts, and each of them needs a few runs.
    size, is_first = PILOT_RUNS if sampler.is_sum else 4 * PILOT_RUNS, start is None
    drawn = sampler.tilted(key, range(-size, 0) if is_first else range(-4 * size, -size), start)
    xp, ratios = namespace(drawn.ratios), sampler.pooled(drawn.ratios)
    unfitted = drawn.unfitted.mean(axis=0) if sampler.has_prior else drawn.unfitted
    weights = sampler.pooled(drawn.sample.weights)  # type: ignore[arg-type]
    weights = weights / weights.sum(axis=-1, keepdims=True)
    targets: Any = 0
    is_needed: Any = False
    for objective in sampler.objectives:
        outcomes = sampler.pooled(objective.outcomes(drawn.sample.played))
        terms = objective.checked_terms(outcomes, weights)
        shares, matters = _disasters(terms, weights, accuracy.rarer_than, negligible, is_first)
        targets = targets + largest_to_shape(shares * (matters[..., None] + 1e-3), weights.shape)
        is_needed = is_needed | largest_to_shape(matters, weights.shape[:-1])
    # Take the root in the first fit, or the one heaviest run would decide it.
    targets = xp.sqrt(targets) if is_first else targets
    targets = targets / (xp.sum(targets, axis=-1, keepdims=True) + 1e-30)
    chances = tilts.fitted(ratios, unfitted if is_first else start, unfitted, targets)
    return xp.where(xp.asarray(is_needed)[..., None], chances, tilts.only_plain(chances.shape[-1]))


def _disasters(
    terms: Array, weights: Array, rarer_than: int, negligible: float, is_first: bool
) -> tuple[Array, Array]:
    """Return each run's share of the spread, and whether plain runs would miss much of that."""
    xp = namespace(terms, weights)
    weights = xp.broadcast_to(weights, terms.shape)
    distances = xp.abs(terms - upper_quantile(terms, weights, 0.5))
    edge = upper_quantile(distances, weights, 1 / rarer_than)
    seen = xp.minimum(distances, edge)
    unseen, spread = ((weights * x).sum(axis=-1) for x in (distances - seen, distances))
    if is_first:
        unseen += _SUSPICION * (weights * xp.maximum(distances - _FAR * edge, 0)).sum(axis=-1)
    stderr = xp.sqrt((weights * seen**2).sum(axis=-1) / _USUAL_RUNS)
    floor = xp.maximum(_UNSEEN_SHARE * xp.abs(weights * terms).sum(axis=-1), negligible)
    shares = weights * distances / xp.where(spread > 0, spread, 1)[..., None]
    return shares, unseen > xp.maximum(_UNSEEN_ERRORS * stderr, floor)
