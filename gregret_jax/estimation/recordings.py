"""What a simulation can record beside its final pulls and reward sums.

Each `Recording` adds what it needs to the job, and shapes its own fields of the `Runs`.
"""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gregret_jax._support.arrays import Array, detach, namespace, refuse_derivative, working_float
from gregret_jax._support.errors import BadValue
from gregret_jax.engines.accounts import widest_floats
from gregret_jax.engines.base import Engine, Request
from gregret_jax.engines.driver import Outcome
from gregret_jax.engines.job import Job, Tilt, flat_batch
from gregret_jax.engines.metering import Meter, MeterInputs, ring_size
from gregret_jax.objectives.timed import Timed


class Setup(NamedTuple):
    """The engine and the numerical precision that were chosen for a request."""

    request: Request
    batch: tuple[int, ...]
    engine: Engine
    #: The means that the engine draws from: the bandit's, less `centre`.
    means: Array
    #: `[*batch, 1, 1]`, what is taken from every reward to keep float32 accurate; or None.
    centre: Array | None
    #: Whether float64 is turned on while the runs are played.
    is_widened: bool

    def uncentred(self, rewards: Array, counts: Any) -> Array:
        """Return sums of `counts` rewards each, with the centre added back."""
        if self.centre is None:
            return rewards
        spare_axes = (None,) * (rewards.ndim - len(self.batch) - 2)
        return plus_product(rewards, counts, self.centre[..., *spare_axes])


def plus_product(total: Any, counts: Any, each: Any) -> Array:
    """Return `total + counts * each`. A NumPy `total` is changed in place, to save memory."""
    if namespace(total, counts, each) is not np:
        return total + counts * each
    flags: Any = ["external_loop", "buffered"], [["readwrite"], ["readonly"], ["readonly"]]
    with np.nditer([total, counts, each], *flags) as blocks:
        for part, count, value in blocks:
            part += count * value
    return total


class Recording:
    """One thing to record. A subclass writes `added_to` and `results`."""

    #: The flags that this recording sets in a `Request`, since not every engine can record it.
    needs: ClassVar[tuple[str, ...]] = ()

    def inputs(self) -> Any:
        """Return the arrays that this recording needs. If any is traced, so is the simulation."""
        return None

    def size(self, request: Request) -> int:
        """Return how many numbers this recording keeps for each run."""
        return 0

    def added_to(self, job: Job, setup: Setup) -> Job:
        """Return the job with whatever the engine needs in order to record this."""
        raise NotImplementedError

    def results(self, outcome: Outcome, job: Job, setup: Setup) -> dict[str, Any]:
        """Return the fields of `Runs` that this recording fills, by name."""
        raise NotImplementedError


class Trajectory(Recording):
    """Records every round's arm and reward."""

    needs = ("trajectory",)

    def size(self, request: Request) -> int:
        rewards = request.bandit.arms if request.policy.full_information else 1
        return request.horizon * (1 + rewards)

    def added_to(self, job: Job, setup: Setup) -> Job:
        return job.with_program(recorded_rounds=setup.request.horizon)

    def results(self, outcome: Outcome, job: Job, setup: Setup) -> dict[str, Any]:
        assert outcome.trajectory is not None
        actions, rewards = outcome.trajectory
        return {"actions": actions, "rewards": setup.uncentred(rewards, 1.0)}


class TimedTotals(Recording):
    """Records each run's total of each `Timed` loss, and with `slopes` its derivatives too."""

    needs = ("timed",)

    def __init__(self, timed: tuple[Timed, ...], slopes: bool) -> None:
        self._timed = timed
        self._meter, self._parameters = Meter.of(timed, slopes)

    def inputs(self) -> Any:
        return self._parameters

    def added_to(self, job: Job, setup: Setup) -> Job:
        meter, request = self._meter, setup.request
        if not request.traced:
            with widest_floats():
                meter = Meter.of(self._timed, meter.slopes)[0]
        elif request.horizon > 2**24 and working_float() != np.float64:
            raise BadValue(
                f"float32 cannot count {request.horizon:,} rounds for a Timed g; enable "
                "jax_enable_x64"
            )
        cure = "for a derivative in a Timed g's numbers, differentiate expected_regret"
        fixed = (
            detach(self._parameters) if meter.slopes else refuse_derivative(self._parameters, cure)
        )
        inputs = MeterInputs(flat_batch(request.bandit.gaps, setup.batch, 1), fixed)
        job = job.with_program(recorded_rounds=ring_size(request.horizon), is_metered=True)
        return job.with_numbers(meter_inputs=inputs)._replace(meter=meter)

    def results(self, outcome: Outcome, job: Job, setup: Setup) -> dict[str, Any]:
        assert outcome.metered is not None
        identities = tuple(each.identity() for each in self._timed)
        return {"_totals": outcome.metered[..., -1, :], "_timed": identities}


@dataclasses.dataclass(frozen=True)
class Checkpoints(Recording):
    """Records the pull counts, and any `Timed` totals, after each of `rounds`, in any order.

    It must be added after any `TimedTotals`. `totals` is how many totals that one records.
    """

    rounds: np.ndarray
    totals: int

    def size(self, request: Request) -> int:
        return (request.bandit.arms + self.totals) * len(self.rounds)

    def added_to(self, job: Job, setup: Setup) -> Job:
        rounds = np.unique(self.rounds).astype(job.numbers.horizon.dtype)
        if not job.meter and setup.engine.keeps_ledger(len(rounds), setup.request.horizon):
            return job.with_numbers(checkpoints=rounds)
        return job.stopping_at(rounds)

    def results(self, outcome: Outcome, job: Job, setup: Setup) -> dict[str, Any]:
        recorded = job.numbers.checkpoints if len(job.numbers.checkpoints) else job.numbers.stops
        # If the rounds are in order, select them with a slice, which makes no copy.
        is_in_order = np.array_equal(recorded, self.rounds)
        rows = slice(len(recorded)) if is_in_order else np.searchsorted(recorded, self.rounds)
        return {
            "checkpoints": self.rounds,
            "checkpoint_pulls": outcome.checkpoint_pulls[..., rows, :],
            "_checkpoint_totals": None if job.meter is None else outcome.metered[..., rows, :],  # type: ignore[index]
        }


@dataclasses.dataclass(frozen=True)
class Tilting(Recording):
    """Shifts the means for importance sampling, and records what each run's weight needs."""

    #: Each run's shift of the means, `[*batch, runs, arms]`. It applies in the rounds (start, end]
    #: that `window` gives, `[*batch, runs, 2]`.
    shift: Array
    window: Array
    #: The rounds at which to record the likelihood's data. They include every window's end, and
    #: every start but 0.
    ends: np.ndarray
    #: `[*batch, others, arms]`: the shifts whose likelihoods the engine must add up, reward by
    #: reward. It is None if the likelihoods follow from each arm's count and sum.
    others: Array | None

    def inputs(self) -> Any:
        return self.shift, self.window, self.others

    def added_to(self, job: Job, setup: Setup) -> Job:
        means, shape = setup.means[..., None, :], (*setup.batch, job.runs)
        integer = job.numbers.horizon.dtype
        window = flat_batch(self.window, shape, 1).astype(integer)
        job = job.with_numbers(tilt=Tilt(flat_batch(means + self.shift, shape, 1), *window))
        if self.others is not None:
            xp = namespace(self.inputs(), means)
            shifts = xp.concatenate([0 * self.others[..., :1, :], self.others], axis=-2)
            alternatives = flat_batch(means + shifts, setup.batch, 2)
            until = np.full(alternatives.shape[-1], self.ends[-1], integer)
            lanes = job.numbers.lanes._replace(alternatives=alternatives, weighed_until=until)
            job = job.with_numbers(lanes=lanes)
        return job.stopping_at(self.ends)

    def results(self, outcome: Outcome, job: Job, setup: Setup) -> dict[str, Any]:
        assert outcome.evidence is not None
        evidence = outcome.evidence[..., np.searchsorted(job.numbers.stops, self.ends), :, :]
        if self.others is None:
            counts, sums = evidence[..., 0, :], evidence[..., 1, :]
            residuals = sums - counts * setup.means[..., None, None, :]
            evidence = namespace(evidence).stack([counts, residuals], axis=-2)
        return {"_evidence": evidence}
