"""`Sampler`: plain or importance-weighted runs of a policy, on a bandit or under a prior."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import Array, is_staging, is_traced, namespace
from gregret_jax.engines.base import Engine
from gregret_jax.estimation import tilts as tilting
from gregret_jax.estimation.batches import entries_of, run_keys
from gregret_jax.estimation.effort import Effort
from gregret_jax.estimation.play import RunRequest, play
from gregret_jax.estimation.recordings import Checkpoints, Recording, TimedTotals
from gregret_jax.estimation.runs import Runs, Sample
from gregret_jax.objectives.base import Objective
from gregret_jax.objectives.transforms import losses
from gregret_jax.policies import Policy
from gregret_jax.policies.base import batch_shape
from gregret_jax.rewards.base import Bandit
from gregret_jax.rewards.priors import InstancePrior

# A block of runs holds about this many numbers.
_AT_ONCE = 2**23


class Drawn(NamedTuple):
    """Some runs, with the instances that they were played on."""

    sample: Sample
    bandit: Bandit
    #: For tilted runs only: each run's likelihood ratio under every tilt, and the tilts'
    #: probabilities before any fit.
    ratios: Any = None
    unfitted: Any = None


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Plays runs of a policy on a bandit, or on instances that are drawn from a prior.

    Under a prior the runs are the first axis of a batch, until they are `pooled`.
    """

    policy: Policy
    instances: Bandit | InstancePrior
    horizon: int
    engine: str | Engine
    #: The objectives that the runs will be scored with.
    objectives: tuple[Objective, ...]
    noise: str = "round"
    checkpoints: np.ndarray | None = None
    #: The function that plays runs. A sweep replaces it with one that also saves them in a journal.
    simulator: Callable[..., Runs] = play
    #: Whether the engine adds up the derivatives of a loss that depends on the round.
    slopes: bool = False
    #: Counts the runs that are played, for a display of progress.
    effort: Effort | None = None

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def has_prior(self) -> bool:
        return isinstance(self.instances, InstancePrior)

    @property
    def example(self) -> Bandit:
        """The bandit, or some draws from the prior."""
        instances = self.instances
        return instances.example if isinstance(instances, InstancePrior) else instances

    @property
    def batch(self) -> tuple[int, ...]:
        own = () if self.has_prior else self.example.batch_shape
        shapes = batch_shape(self.policy), own, *(x.batch_shape for x in self.objectives)
        return np.broadcast_shapes(*shapes)

    @property
    def is_sum(self) -> bool:
        """Whether every objective is a sum over the pulls."""
        return all(objective.is_sum for objective in self.objectives)

    def entries(
        self, key: jax.Array, batch: tuple[int, ...], chosen: np.ndarray
    ) -> tuple[Self, jax.Array]:
        """Return the sampler and the keys of these entries of the flat batch."""
        policy, bandit, keys = entries_of(self.policy, self.example, key, batch, chosen)
        return self.replace(policy=policy, instances=bandit), keys

    def pooled(self, array: Array) -> Array:
        """Return the array with a prior's runs moved to the usual axis, after the batch."""
        return array.swapaxes(0, len(self.batch) + 1)[0] if self.has_prior else array

    def pooled_runs(self, played: Runs) -> Runs:
        """Return the runs with all their arrays `pooled`. Under a prior each has its own `gaps`."""
        if not self.has_prior:
            return played
        gaps = played.gaps[..., None, :]
        by_run = dataclasses.replace(played, gaps=gaps, checkpoints=None, _sigma=None)
        moved = jax.tree.map(self.pooled, by_run)
        return dataclasses.replace(moved, checkpoints=played.checkpoints)

    def largest_losses(self, objective: Objective, gaps: Array) -> Array:
        """Return the loss of one pull of each arm, in the round where that loss is largest."""
        widest = 1.0 if is_traced(gaps) else float(gaps.max())
        return losses(objective.profile(self.horizon, widest), gaps)

    def request(self, key: jax.Array, runs: int, first_run: int, *also: Recording) -> RunRequest:
        """Return the request for so many runs. Under a prior, each gets an instance and a key."""
        bandit, recordings = self.example, list[Recording]()
        if isinstance(self.instances, InstancePrior):
            draws, key = run_keys(key, self._numbers(range(first_run, first_run + runs))[..., 0])
            bandit, runs, first_run = self.instances.draw(draws), 1, 0
        if timed := tuple(loss for each in self.objectives for loss in each.metered):
            recordings.append(TimedTotals(timed, self.slopes))
        if self.checkpoints is not None:
            recordings.append(Checkpoints(self.checkpoints, len(timed)))
        return RunRequest(
            self.policy,
            bandit,
            self.horizon,
            key,
            runs,
            engine=self.engine,
            noise=self.noise,
            first_run=first_run,
            recordings=(*recordings, *also),
        )

    def _numbers(self, runs: range) -> np.ndarray:
        """Return the runs' numbers, on the axis where the runs are played."""
        numbers = np.arange(runs.start, runs.stop)
        return numbers.reshape(-1, *[1] * len(self.batch), 1) if self.has_prior else numbers

    def plain(self, key: jax.Array, runs: range) -> Drawn:
        """Return the runs with these numbers, without weights."""
        request = self.request(key, len(runs), runs.start)
        return Drawn(Sample(self._played(request, runs), None), request.bandit)

    def tilted(self, key: jax.Array, runs: range, chances: Array | None) -> Drawn:
        """Return weighted runs, whose tilts are drawn with `chances` or else with default ones."""
        request = self.request(key, len(runs), runs.start)
        bandit = request.bandit
        xp = jnp if is_traced(self.policy, bandit, key, chances) or is_staging() else np
        # All the g of a batch share their runs, so the largest loss among them counts.
        largest = xp.abs(self.largest_losses(self.objectives[0], bandit.gaps))
        tilts = tilting.Tilts(
            bandit, largest_to_shape(largest, bandit.gaps.shape), self.horizon, xp, self.is_sum
        )
        chances = tilts.unfitted if chances is None else chances
        moves = tilts.tilting(chances, tilting.lattice(xp, key, self._numbers(runs)))
        played = self._played(request._replace(recordings=(*request.recordings, moves)), runs)
        assert played._evidence is not None
        ratios = tilts.ratios(played._evidence)
        sample = Sample(played, tilting.weights_of(ratios, chances))
        return Drawn(sample, bandit, ratios, tilts.unfitted)

    def draw(self, key: jax.Array, runs: range, chances: Array | None = None) -> Drawn:
        """Return the runs with these numbers. They are tilted if there are `chances` of tilts."""
        return self.plain(key, runs) if chances is None else self.tilted(key, runs, chances)

    def blocks(self, key: jax.Array, runs: range, chances: Array | None = None) -> Iterator[Drawn]:
        """Yield the runs of `draw` in blocks that keep memory small."""
        size = max(self.lanes_at_once(chances is not None) // math.prod(self.batch), 1)
        size = size // 512 * 512 or size
        for first in range(0, len(runs), size):
            yield self.draw(key, runs[first : first + size], chances)._replace(ratios=None)

    def lanes_at_once(self, is_tilted: bool) -> int:
        """Return how many runs, over the whole batch, make one block."""
        arms, stops = self.example.arms, 0 if self.checkpoints is None else len(self.checkpoints)
        if is_tilted:
            return _AT_ONCE // ((2 + 3 * stops) * arms + tilting.numbers_a_run(arms, self.horizon))
        # Under a prior, each run has its own means, gaps and groups of controls too.
        return _AT_ONCE // ((2 + stops + 18 * self.has_prior) * arms)

    def _played(self, request: RunRequest, runs: range) -> Runs:
        progress = self.effort and self.effort.spend(len(runs) * math.prod(self.batch))
        return self.simulator(request, progress)


def largest_to_shape(array: Array, shape: tuple[int, ...]) -> Array:
    """Return the array in this shape, by its maximum over each axis that the shape lacks."""
    array = namespace(array).broadcast_to(array, np.broadcast_shapes(array.shape, shape))
    padded = (1,) * (array.ndim - len(shape)) + tuple(shape)
    return array.max(axis=tuple(i for i, x in enumerate(padded) if x == 1)).reshape(shape)
