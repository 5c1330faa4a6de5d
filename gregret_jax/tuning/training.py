"""`train`: fit a policy's numbers and weights against its own worst case.

A deterministic policy has no likelihood in its parameters, so slopes come from pairs of opposite
perturbations that meet the same rewards. They are taken on the costliest instances of a pool, to
which the search adds now and then.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from scipy import special

from gregret_jax._support import checks
from gregret_jax._support.display import with_error, worst_instances
from gregret_jax._support.errors import BadValue
from gregret_jax._support.markup import Shown
from gregret_jax._support.settings import long_call
from gregret_jax.engines import hardware
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.objectives.base import Loss
from gregret_jax.options import TRAIN, TrainingOptions, options_of, record_of, takes
from gregret_jax.policies import Policy
from gregret_jax.problem import Problem
from gregret_jax.records.tabular import Tabular
from gregret_jax.search.bracket import Proofs
from gregret_jax.search.climb import Ascent, batched
from gregret_jax.search.driver import Search
from gregret_jax.search.result import WorstCase, paired_records
from gregret_jax.tuning.coordinates import Coordinates
from gregret_jax.tuning.pool import REPORTED_RUNS, InstancePool

# A step plays at most `_MOST_PAIRS` pairs of opposite perturbations of size `_REACH`, each on
# `_INSTANCES` instances.
_MOST_PAIRS, _INSTANCES, _REACH = 12, 4, 0.05
# The softmax's temperature: an instance that costs this share less than the worst gets 1 / e of the
# worst one's weight.
_TEMPERATURE = 0.02
# The share of an instance's running regret that each step replaces.
_FORGETTING = 0.35
_SEARCHES, _LADDER_GAPS, _POOL_RUNS = 5, 14, 2
# The limit on steps x runs x rounds x arms, which takes a few hours on two cores.
_MOST_WORK = 2e10


class Course(NamedTuple):
    """The history of a training. Its regrets steered the training, so they are biased."""

    #: `[steps]`: the running regret on the pool's costliest instance.
    regret: np.ndarray
    #: `[steps]`: how many instances the pool held.
    pool: np.ndarray


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class Training(Tabular):
    """A trained policy, beside the one that training started from.

    Attributes:
        policy: the trained policy.
        worst: its worst case, from a new search and from runs that had no part in the training.
        default: the same for the policy as it was given, without certificates.
        history: `regret` on the pool's costliest instance, and the `pool`'s size, at each step.
        notes: a sentence on anything that needs attention.
    """

    policy: Policy
    worst: WorstCase
    default: WorstCase
    history: Course
    notes: tuple[str, ...]

    def _records(self) -> list[dict[str, Any]]:
        return paired_records({"trained": self.worst, "as given": self.default})

    __repr__ = Shown._text

    def _table(self) -> tuple:
        heading, instances = worst_instances(self._records())
        found = (with_error(x.regret, x.stderr) for x in (self.worst, self.default))
        rows = zip(("trained", "as given"), found, instances, strict=True)
        return ["", f"worst case over {self.worst._class}", heading], list(rows), self.notes


@long_call("training")
@takes(TRAIN)
def train(
    policy: Policy, g: Loss, *, key: jax.Array, progress: Progress | None = None, **options: Any
) -> Training:
    """Fit a policy's `weights`, and all its numbers but sigma, to minimise its worst case.

    Args:
        progress: called now and then with the fraction done.
        options: those of [`worst_case`](../search.md#options), but for `against`. Here `steps` (80)
            and `optimizer` are the training's, which descends log(worst case), and `runs` is also
            the number for each perturbed policy on each instance.
    """
    return trained(*search_and_training(policy, g, options), key, progress)


def search_and_training(
    policy: Policy, g: Loss, keywords: dict[str, Any]
) -> tuple[Search, TrainingOptions]:
    """Return the search and the training that the keywords of `train` ask for."""
    searching = keywords | dict.fromkeys(options_of(TrainingOptions))
    return Search.asked(policy, g, searching, REPORTED_RUNS), record_of(TrainingOptions, keywords)


def trained(
    search: Search, options: TrainingOptions, key: jax.Array, progress: Progress | None
) -> Training:
    """Train the search's policy, and return the result."""
    policy, problem, runs, steps = search.policy, search.problem, search.options.runs, options.steps
    _require_affordable(problem, steps * runs)
    coordinates = Coordinates(policy, problem.horizon / problem.arms)
    usual = optax.adam(optax.cosine_decay_schedule(0.025, steps), b1=0.7)
    optimizer = batched(usual if options.optimizer is None else options.optimizer)
    # For the display of progress, a search or a measurement counts as one step.
    effort = Effort(progress, steps + _SEARCHES + 4)
    pool = InstancePool(search, key, effort)
    given = pool.add_worst_of(policy)
    pool.add_equal_gaps(_LADDER_GAPS)
    random = np.random.default_rng(np.asarray(checks.key_words(key)).tolist())
    point, running, path, course = np.zeros(coordinates.size), np.zeros(0), [], []
    descent = Ascent(optimizer, point[None], lambda points: coordinates.allowed(points[0])[None])
    for step in range(steps):
        if step and step % -(-steps // (_SEARCHES + 1)) == 0:
            pool.add_worst_of(coordinates.policy(point), is_rough=True)
        [fresh] = pool.mean_regrets([coordinates.policy(point)], slice(None), _POOL_RUNS * runs)
        running = np.append(running, fresh[len(running) :])
        running += _FORGETTING * (fresh - running)
        size = np.abs(running).max() + 1e-300
        chances = special.softmax(running / size / _TEMPERATURE)
        gradient = _gradient(pool, coordinates, point, chances, runs, random) / size
        [point] = descent.up(-gradient[None])
        path.append(point)
        course.append((running.max(), len(running)))
        effort.spend()(1.0)

    worst = pool.worst_case_of(coordinates.policy(np.mean(path[-max(steps // 2, 1) :], axis=0)))
    default, notes = search.concluded(pool.confirmed(policy, given), Proofs()), worst.notes
    effort.finish()
    if worst.regret - default.regret > 2 * np.hypot(worst.stderr, default.stderr):
        notes += ("The policy as given does better; raise runs, or take smaller steps.",)
    notes += tuple(f"As given: {note}" for note in default.notes)
    history = Course(*map(np.array, zip(*course, strict=True)))
    return Training(policy=worst.policy, worst=worst, default=default, history=history, notes=notes)


def _gradient(
    pool: InstancePool,
    coordinates: Coordinates,
    point: np.ndarray,
    chances: np.ndarray,
    runs: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Return the gradient at `point` of the regret on an instance drawn with these chances."""
    pairs = min(coordinates.size, _MOST_PAIRS)
    # Make the directions orthogonal, so that no two pairs measure the same thing.
    directions = np.linalg.qr(random.standard_normal((coordinates.size, pairs)))[0].T
    directions *= np.sqrt(coordinates.size)
    # Use stratified draws, the same for all pairs, so that the batch keeps one shape.
    draws = (random.random() + np.arange(_INSTANCES)) / _INSTANCES
    members = np.searchsorted(np.cumsum(chances), draws).clip(0, len(chances) - 1)
    slopes = []
    for direction in directions:
        pair = [coordinates.policy(point + side * _REACH * direction) for side in (1, -1)]
        ahead, behind = pool.mean_regrets(pair, members, runs * (_MOST_PAIRS // pairs)).mean(axis=1)
        slopes.append((ahead - behind) / (2 * _REACH))
    return np.array(slopes) @ directions / pairs


def _require_affordable(problem: Problem, budget: int) -> None:
    """Raise if training with `budget` runs in all would take many hours."""
    most = _MOST_WORK * (1 if hardware.platform() == "cpu" else 300)
    longest = int(most / (budget * max(problem.arms, 10)))
    if problem.horizon > longest:
        raise BadValue(
            f"training for {problem.horizon:,} rounds would take many hours, and the limit with "
            f"these arms, steps and runs is {longest:,}; lower steps or runs, or train at a "
            "shorter horizon, since a FlexibleUCB carries over to others"
        )
