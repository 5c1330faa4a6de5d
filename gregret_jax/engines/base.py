"""The protocol that every engine implements."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np

from gregret_jax._support.arrays import Array, namespace
from gregret_jax.engines.job import Layout
from gregret_jax.engines.ledger import Ledger
from gregret_jax.engines.noise import Streams
from gregret_jax.policies import Policy
from gregret_jax.rewards import Bandit


class Request(NamedTuple):
    """What an engine is asked to play."""

    policy: Policy
    bandit: Bandit
    horizon: int
    traced: bool = False
    trajectory: bool = False
    noise_by_arm: bool = False
    timed: bool = False


class Tile(NamedTuple):
    """The state of some runs that are played together, one in each lane of the last axis."""

    streams: Streams
    #: The runs' state, in a form that only the engine knows.
    state: Any
    #: The arms and rewards of the recorded rounds, with rounds on axis 0. For a `Meter` it is a
    #: ring buffer of arms only.
    trajectory: tuple[jax.Array, Any] | None = None
    ledger: Ledger | None = None


class Reading(NamedTuple):
    """The pulls and reward sums that an engine reports for a tile when it pauses."""

    #: The round that every lane has reached, at most the one asked for. `pulls` is as of that
    #: round.
    reached: Array
    pulls: Array
    #: Parts that add up to the reward sums.
    sums: tuple[Array, ...]
    #: Each arm's summed scores, if the family's likelihood needs them.
    scores: Array | None = None
    #: `[others, arms, lanes]`: each arm's log-likelihood ratio, if the lanes have `alternatives`.
    log_ratios: Array | None = None
    #: How many rewards are in `sums`, if a lane may have played past the round `reached`.
    counts: Array | None = None

    @property
    def evidence(self) -> Array:
        """The statistics that the rewards' likelihood depends on, `[..., parts, arms, lanes]`."""
        if self.log_ratios is not None:
            return self.log_ratios
        xp, counts = namespace(self.pulls), self.pulls if self.counts is None else self.counts
        return xp.stack([counts, sum(xp.asarray(x, float) for x in self.sums)], axis=-3)


@runtime_checkable
class Engine(Protocol):
    """Plays the rounds of a tile of runs."""

    name: str
    max_horizon: int
    needs_float64: bool
    #: The engine's time grows about as the rounds to this power. Progress reports use it.
    time_exponent: float

    def obstacle(self, request: Request) -> str | None:
        """Return None, or why the engine cannot play this, as words to follow its name."""

    def costs(self, request: Request, each: bool) -> np.ndarray:
        """Return a run's rough time in rounds of the scan, for `each` batch entry or a sample."""

    def keeps_ledger(self, checkpoints: int, horizon: int) -> bool:
        """Return whether the engine records so many checkpoints in a `Ledger`, without stops."""

    def begin(
        self, layout: Layout, streams: Streams, horizon: jax.Array, checkpoints: jax.Array
    ) -> Tile:
        """Return a tile before round 1, with a ledger if there are `checkpoints`."""

    def recommendation(self, layout: Layout, tile: Tile) -> jax.Array | None:
        """Return each arm's share of the policy's recommendation, `[arms, lanes]`, or None."""

    def advance(
        self, layout: Layout, tile: Tile, stop: jax.Array, blocks: jax.Array
    ) -> tuple[Tile, Reading]:
        """Play on to round `stop`, for at most `blocks` blocks. Pauses do not change the result."""
