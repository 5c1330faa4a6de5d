"""`simulate`: plain runs, which can later look for the rare disasters that they missed."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax

from gregret_jax._support import checks
from gregret_jax._support.arrays import ArrayLike, is_staging, is_traced
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.settings import long_call
from gregret_jax.engines.choice import checked_horizon, engine_name
from gregret_jax.engines.identity import joint_fingerprint
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.estimation.limits import check_result_size
from gregret_jax.estimation.play import play
from gregret_jax.estimation.recordings import Trajectory
from gregret_jax.estimation.reweighting import exposed_entries, reweighted
from gregret_jax.estimation.runs import Runs, Sample
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import ANY_G, CHECKING, PILOT_RUNS, can_weigh
from gregret_jax.objectives.base import Objective
from gregret_jax.objectives.timed import Timed
from gregret_jax.policies.base import Policy
from gregret_jax.rewards.base import Bandit
from gregret_jax.rewards.priors import DrawBandit, instances_of

# The most weighted runs that check the error of plain ones.
_WEIGHTED_RUNS = 512


@long_call("simulating")
def simulate(
    policy: Policy,
    bandit: Bandit | DrawBandit,
    *,
    horizon: int,
    key: jax.Array,
    runs: int = 1024,
    engine: str = "auto",
    checkpoints: ArrayLike | None = None,
    trajectory: bool = False,
    noise: str = "round",
    first_run: int = 0,
    progress: Callable[[float], None] | None = None,
    timed: Timed | Sequence[Timed] = (),
) -> Runs:
    """Play `policy` on `bandit` for `horizon` rounds, `runs` times.

    Leading axes of the means, and arrays among the parameters, broadcast into a batch. A run's
    noise depends only on `key` and its number, so all entries of a batch share it, and their
    average is no more accurate than one of them. An array of keys broadcasts too, and gives each
    entry its own.

    `bandit` may also be a prior, as in `bayes_regret`. Each run then draws its own instance.

    Args:
        engine: "scan" plays every round. "leap" skips over rounds with the same law, for Gaussian
            or Bernoulli arms and policies that allow it. "auto" takes the faster one, and the scan
            if traced.
        checkpoints: rounds, from 0 to `horizon`, after which to record the pull counts.
        trajectory: also record every round's arm and reward.
        noise: "round" draws one reward's noise for each round. "arm" ties it to the arm and its
            pull number, which is slower, needs the scan, and pairs policies far more closely.
        first_run: the number of the first run. `runs=1, first_run=7` repeats run 7 alone.
        progress: called now and then with the fraction done. Not called under tracing.
        timed: the `Timed` losses that these runs will be scored with. They are added up in play.

    Returns:
        NumPy int64 and float64 arrays, or JAX arrays under `jit` and `vmap`.
    """
    losses = tuple(timed) if isinstance(timed, list | tuple) else (timed,)
    if not all(getattr(each, "metered", None) for each in losses):
        raise BadType(
            f"timed must be a Timed or a list of them, got {timed!r}; a plain g needs none"
        )
    if losses and trajectory:
        raise BadValue("timed and trajectory cannot be recorded together; call simulate for each")
    runs = checks.whole_number("runs", runs, 1, checks.MAX_RUNS)
    if not is_traced(first_run):
        first_run = checks.whole_number("first_run", first_run, 0, checks.MAX_RUNS - runs)
    horizon, noise = (
        checked_horizon(horizon, engine),
        checks.one_of("noise", noise, ["round", "arm"]),
    )
    rounds = None if checkpoints is None else checks.rounds(checkpoints, horizon)
    objectives = *ANY_G, *losses
    sampler = Sampler(
        policy, instances_of(bandit), horizon, engine_name(engine), objectives, noise, rounds
    )
    if sampler.has_prior:
        checks.one_key(key)
        check_result_size(math.prod(sampler.batch), runs, sampler.example.arms)
    also = [Trajectory()] if trajectory else []
    played = play(sampler.request(key, runs, first_run, *also), progress)
    played = sampler.pooled_runs(played)._noting(_digest=played._digest)
    if is_traced(played) or runs < CHECKING.fewest_runs or not can_weigh(policy, sampler.example):
        return played
    return played._noting(
        _disaster_check=_DisasterCheck(sampler.replace(engine=played.engine), key)
    )


class _DisasterCheck:
    """Plays weighted runs when an estimate from plain ones first asks for them, and keeps them."""

    def __init__(self, sampler: Sampler, key: jax.Array) -> None:
        self._sampler, self._key = sampler, key
        #: The weighted runs that serve every sum over the pulls, once they have been played.
        self._for_any_g: list[Sample | None] = []

    def __reduce__(self) -> Any:
        # Pickle as None, since runs must pickle and a policy's code may not.
        return type(None), ()

    def can_play(self, plain: Runs) -> bool:
        """Return false under `jit`, or if the policy's code has changed since the plain runs."""
        if is_staging():
            return False
        code = self._sampler.policy, self._sampler.example, self._sampler.horizon
        return bool(self._for_any_g) or joint_fingerprint(*code).digest == plain._digest

    def weighted(self, plain: Runs, objective: Objective) -> Sample | None:
        """Return weighted runs for this objective, or None if it needs none."""
        if not (objective.is_sum or objective.batch_shape):
            return self._played(self._sampler.replace(objectives=(objective,)), plain)
        self._for_any_g = self._for_any_g or [self._played(self._sampler, plain)]
        return self._for_any_g[0]

    @long_call("looking for rare disasters")
    def _played(
        self, sampler: Sampler, plain: Runs, progress: Progress | None = None
    ) -> Sample | None:
        """Play weighted runs for the entries where a disaster could matter, or return None."""
        effort = Effort(progress, PILOT_RUNS * math.prod(sampler.batch), may_fall=True)
        runs = range(min(_WEIGHTED_RUNS, 4 * plain.pulls.shape[-2]))
        among = exposed_entries(sampler, plain)
        return reweighted(sampler.replace(effort=effort), plain, self._key, runs, CHECKING, among)
