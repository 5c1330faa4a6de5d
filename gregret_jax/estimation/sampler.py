"""The one place that decides whether runs are weighted for rare disasters, and plays them."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import Array, is_staging, is_traced, namespace
from gregret_jax.engines.base import Engine
from gregret_jax.estimation import tilts as tilting
from gregret_jax.estimation.batches import run_keys
from gregret_jax.estimation.disasters import disasters
from gregret_jax.estimation.effort import Effort
from gregret_jax.estimation.play import play
from gregret_jax.estimation.runs import Runs, Sample
from gregret_jax.objectives.base import Objective, charge
from gregret_jax.objectives.transforms import Mistakes, losses
from gregret_jax.policies import Policy
from gregret_jax.policies.base import batch_shape
from gregret_jax.rewards.base import Bandit, has_density
from gregret_jax.rewards.priors import Pilot

#: Nothing is looked for unless losing in every round costs this many times the regret.
EXPOSURE = 30
PILOT_RUNS = 128
#: A `seldom` that also weighs commoner disasters, which few runs miss and many are slow to measure.
NOW_AND_THEN = 32
_AT_ONCE = 2**23

_NOT_PER_RUN: dict[str, Any] = {"checkpoints": None, "_sigma": None}

Progress = Callable[[float], None] | None


def can_weigh(policy: Policy, bandit: Bandit) -> bool:
    """Under full information no arm can be lost sight of. A leap shows no single reward."""
    has_ratio = not (bandit.normal_rewards and tilting.needs_each_reward(bandit))
    return has_density(type(bandit)) and has_ratio and not policy.full_information


class _FarPulls(Objective):
    is_a_mean: ClassVar[bool] = True
    charges_pulls: ClassVar[bool] = True

    def outcomes(self, runs: Runs, gaps: Array | None = None) -> Array:
        is_far = 2 * runs.gaps > runs.gaps.max(axis=-1, keepdims=True)
        return charge(1.0 * is_far, runs.pulls, runs.gaps.ndim)


# These three objectives together reveal a disaster on an arm with a small gap or a large one.
_ANY_G = Objective(), Objective(g=Mistakes()), _FarPulls(g=Mistakes())


class Proposal(NamedTuple):
    #: `[*batch, tilts]`, all plain where none is needed.
    chances: Array
    is_needed: Array


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Runs of a policy on a bandit, or on instances that are drawn from a prior.

    Under a prior the runs are the first axis of a batch, until they are `pooled`.
    """

    policy: Policy
    instances: Bandit | Pilot
    horizon: int
    engine: str | Engine
    #: The objectives whose disasters are looked for.
    watched: tuple[Objective, ...]
    noise: str = "round"
    checkpoints: Any = None
    simulator: Callable[..., Runs] = play
    #: Whether the engine adds up the derivatives of a loss that depends on the round.
    slopes: bool = False
    #: Runs are weighted for what a thousand plain ones would show fewer times than this.
    seldom: int = 8
    #: Books so many runs over all the batch, and gives the function that is told their progress.
    spend: Callable[[int], Progress] = lambda runs: None

    @classmethod
    def for_any_g(
        cls,
        policy: Policy,
        instances: Bandit | Pilot,
        horizon: int,
        engine: str,
        also: tuple[Objective, ...] = (),
        noise: str = "round",
        checkpoints: Any = None,
    ) -> Self:
        """Its weighted runs can be scored with a g that is chosen later.

        They are played beside plain ones, so it takes a graver disaster to call for them.
        """
        watched = (*_ANY_G, *also)
        return cls(policy, instances, horizon, engine, watched, noise, checkpoints, seldom=2)

    def spending(self, effort: Effort) -> Self:
        return dataclasses.replace(self, spend=effort.spend)

    @property
    def example(self) -> Bandit:
        return self.instances.example if isinstance(self.instances, Pilot) else self.instances

    @property
    def batch(self) -> tuple[int, ...]:
        own = () if isinstance(self.instances, Pilot) else self.instances.batch_shape
        shapes = batch_shape(self.policy), own, *(x.batch_shape for x in self.watched)
        return np.broadcast_shapes(*shapes)

    @property
    def _is_sum(self) -> bool:
        return all(objective.is_sum for objective in self.watched)

    @property
    def can_weigh(self) -> bool:
        is_short = self.horizon <= EXPOSURE and self._is_sum
        return can_weigh(self.policy, self.example) and not is_short

    def pooled(self, array: Array) -> Array:
        """With a prior's runs where any others' are, after the batch."""
        return (
            array.swapaxes(0, len(self.batch) + 1)[0]
            if isinstance(self.instances, Pilot)
            else array
        )

    def pooled_runs(self, played: Runs) -> Runs:
        """The same of all their arrays. Each run then has its own `gaps`."""
        if not isinstance(self.instances, Pilot):
            return played
        gaps = played.gaps[..., None, :]
        moved = jax.tree.map(self.pooled, dataclasses.replace(played, gaps=gaps, **_NOT_PER_RUN))
        return dataclasses.replace(moved, checkpoints=played.checkpoints)

    def largest_losses(self, objective: Objective, gaps: Array) -> Array:
        """Each arm's, in the round where it is largest."""
        return losses(
            objective.profile(self.horizon, 1.0 if is_traced(gaps) else float(gaps.max())), gaps
        )

    def is_exposed(self, plain: Runs, regret: Array | None = None) -> np.ndarray:
        """Where an unseen event could matter beside `regret`, or else beside these runs' own."""
        found = []
        for objective in self.watched:
            usual = np.median(objective.outcomes(plain), axis=-1) if regret is None else regret
            gaps = plain.gaps.max(axis=-2) if isinstance(self.instances, Pilot) else plain.gaps
            most = self.horizon * np.abs(self.largest_losses(objective, gaps)).max(axis=-1)
            found.append((most > EXPOSURE * np.abs(usual)) | (not objective.is_sum))
        return np.any(np.broadcast_arrays(*found), axis=0)

    def draw(self, key: jax.Array, runs: range, chances: Array | None = None) -> Sample:
        """The runs with these numbers, which are plain unless there are `chances` of tilts."""
        return self._draw(key, runs, chances, chances is not None)[0]

    def blocks(
        self, key: jax.Array, runs: range, chances: Array | None = None
    ) -> Iterator[tuple[Bandit, Sample]]:
        """The same in parts that keep memory small, each with its instances."""
        size = max(self.lanes_at_once(chances is not None) // math.prod(self.batch), 1)
        size = size // 512 * 512 or size
        for first in range(0, len(runs), size):
            part = runs[first : first + size]
            sample, bandit, *_ = self._draw(key, part, chances, chances is not None)
            yield bandit, sample

    def lanes_at_once(self, is_tilted: bool) -> int:
        arms, stops = self.example.arms, 0 if self.checkpoints is None else len(self.checkpoints)
        extra = tilting.numbers_a_run(arms, self.horizon) if is_tilted else 0
        return _AT_ONCE // ((2 + stops * (1 + 2 * is_tilted)) * arms + extra)

    def instances_of(
        self, key: jax.Array, runs: range
    ) -> tuple[Bandit, np.ndarray, dict[str, Any]]:
        """With the runs' numbers, and the keywords with which `play` plays just those runs."""
        numbers = np.arange(runs.start, runs.stop)
        if not isinstance(self.instances, Pilot):
            return self.instances, numbers, {"key": key, "runs": len(runs), "first_run": runs.start}
        numbers = numbers.reshape(-1, *[1] * len(self.batch), 1)
        draws, keys = run_keys(key, numbers[..., 0])
        return self.instances.draw(draws), numbers, {"key": keys, "runs": 1}

    def _draw(
        self,
        key: jax.Array,
        runs: range,
        chances: Array | None,
        is_tilted: bool,
    ) -> tuple[Sample, Bandit, Any, Any]:
        """Also the instances, and for tilted runs their likelihood ratios and unfitted chances."""
        bandit, numbers, options = self.instances_of(key, runs)
        if is_tilted:
            xp = jnp if is_traced(self.policy, bandit, key, chances) or is_staging() else np
            losses = self.largest_losses(self.watched[0], bandit.gaps)
            # A batch of g shares its runs.
            losses = _as_shape(xp, xp.abs(losses), bandit.gaps.shape)
            tilts = tilting.Tilts(bandit, losses, self.horizon, xp, self._is_sum)
            chances = tilts.unfitted if chances is None else chances
            options["tilting"] = tilts.tilting(chances, tilting.lattice(xp, key, numbers))
        played = self.simulator(
            self.policy,
            bandit,
            horizon=self.horizon,
            engine=self.engine,
            checkpoints=self.checkpoints,
            noise=self.noise,
            progress=self.spend(len(runs) * math.prod(self.batch)),
            timed=tuple(loss for each in self.watched for loss in each.metered),
            slopes=self.slopes,
            **options,
        )
        if not is_tilted:
            return Sample(played, None), bandit, None, None
        assert chances is not None
        assert played._evidence is not None
        ratios = tilts.ratios(played._evidence)
        return Sample(played, tilting.weights_of(ratios, chances)), bandit, ratios, tilts.unfitted

    def proposal(
        self,
        key: jax.Array,
        start: Proposal | None = None,
        negligible: float = 0.0,
    ) -> Proposal:
        """From pilot runs, whose numbers are negative, so that no estimate uses them.

        Given a `start`, more runs improve it. Disasters that add only `negligible` need no tilts.
        """
        # An objective that is no sum has more tilts, and each of them needs a few runs.
        size = PILOT_RUNS if self._is_sum else 4 * PILOT_RUNS
        runs = range(-4 * size, -size) if start else range(-size, 0)
        sample, _, ratios, unfitted = self._draw(key, runs, start.chances if start else None, True)
        xp, ratios = namespace(ratios), self.pooled(ratios)
        unfitted = unfitted.mean(axis=0) if isinstance(self.instances, Pilot) else unfitted
        weights = self.pooled(sample.weights)  # type: ignore[arg-type]
        weights = weights / weights.sum(axis=-1, keepdims=True)
        targets: Any = 0
        is_needed: Any = False
        for objective in self.watched:
            outcomes = self.pooled(objective.outcomes(sample.played))
            terms = objective.checked_terms(outcomes, weights)
            masses, matters = disasters(terms, weights, self.seldom, negligible, not start)
            targets = targets + _as_shape(xp, masses * (matters[..., None] + 1e-3), weights.shape)
            is_needed = is_needed | _as_shape(xp, matters, weights.shape[:-1])
        # Take the root in the first fit, or the one heaviest run would decide it.
        targets = targets if start else xp.sqrt(targets)
        targets = targets / (xp.sum(targets, axis=-1, keepdims=True) + 1e-30)
        chances = tilting.fitted(ratios, start.chances if start else unfitted, unfitted, targets)
        plain = tilting.only_plain(chances.shape[-1])
        return Proposal(xp.where(xp.asarray(is_needed)[..., None], chances, plain), is_needed)

    def chances(self, key: jax.Array) -> Array | None:
        """Of the tilts, or None if plain runs will do. Under tracing that cannot be known."""
        if not self.can_weigh:
            return None
        first = self.proposal(key)
        if is_traced(first):
            return first.chances
        if not np.any(first.is_needed):
            return None
        second = self.proposal(key, first)
        # Weights cost little here, so keep the first pilot's tilts if the second finds no disaster.
        return np.where(second.is_needed[..., None], second.chances, first.chances)


def _as_shape(xp: ModuleType, array: Array, shape: tuple[int, ...]) -> Array:
    """The largest along each axis that `shape` lacks, or has only once."""
    array = xp.broadcast_to(array, np.broadcast_shapes(array.shape, shape))
    padded = (1,) * (array.ndim - len(shape)) + tuple(shape)
    return array.max(axis=tuple(i for i, x in enumerate(padded) if x == 1)).reshape(shape)
