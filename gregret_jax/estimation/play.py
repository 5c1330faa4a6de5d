"""`play`: check a request, choose its engine, lay it out, run it, and shape what comes back."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import (
    Array,
    is_staging,
    is_traced,
    namespace,
    refuse_derivative,
    working_float,
)
from gregret_jax._support.errors import BadValue
from gregret_jax.engines import tiling
from gregret_jax.engines.base import Engine, Request
from gregret_jax.engines.driver import Outcome, run_eagerly, run_traced
from gregret_jax.engines.identity import joint_fingerprint
from gregret_jax.engines.job import Job, Numbers, flat_batch, lay_out
from gregret_jax.engines.trust import can_centre, safe_engine
from gregret_jax.estimation.limits import check_result_size
from gregret_jax.estimation.recordings import Recording, Setup, plus_product
from gregret_jax.estimation.runs import Runs
from gregret_jax.policies.base import Policy, batch_shape, check_support, weights_hint
from gregret_jax.policies.fields import modules_of
from gregret_jax.rewards import Family
from gregret_jax.rewards.base import (
    Bandit,
    arm_sigmas,
    check_bandit,
    has_density,
    is_valid,
    largest_sigma,
    own_sigmas,
)


class RunRequest(NamedTuple):
    """A request to play some runs. The fields are as in `simulate`, and the counts are checked."""

    policy: Policy
    bandit: Bandit
    horizon: int
    key: jax.Array
    runs: int
    engine: str | Engine = "auto"
    noise: str = "round"
    first_run: int = 0
    recordings: tuple[Recording, ...] = ()


def play(asked: RunRequest, progress: Callable[[float], None] | None = None) -> Runs:
    """Return the runs that were asked for, as NumPy arrays unless an input is traced."""
    request, batch, digest = _checked(asked)
    setup = _chosen(request, batch, asked.engine)
    with jax.enable_x64(True) if setup.is_widened else contextlib.nullcontext():
        job = _laid_out(asked, setup, digest)
        outcome = _run(job, setup, progress)
    played = _shaped(outcome, job, setup, asked.recordings)
    return played._noting(_digest=digest, arm_names=asked.bandit.names)


def _checked(asked: RunRequest) -> tuple[Request, tuple[int, ...], str]:
    """Return what the engine is asked for, the batch's shape, and a digest of the user's code."""
    policy, bandit, horizon = asked.policy, asked.bandit, asked.horizon
    check_bandit(bandit)
    shapes = {"policy": batch_shape(policy), "bandit": bandit.batch_shape}
    try:
        batch = checks.broadcast_batches(**shapes, key=checks.key_words(asked.key).shape[:-1])
    except BadValue as error:
        raise BadValue(f"{error}{weights_hint(policy)}") from None
    needs = {name: True for each in asked.recordings for name in each.needs}
    request = Request(policy, bandit, horizon, noise_by_arm=asked.noise == "arm", **needs)
    recorded = sum(each.size(request) for each in asked.recordings)
    recorded += bandit.arms if policy.recommend else 0
    check_result_size(math.prod(batch), asked.runs, bandit.arms, recorded)
    check_support(policy, Family.fixed(bandit))
    policy.check_size(bandit.arms, horizon)
    # Tracing would stop a debugger, and with jit disabled nothing is compiled.
    debugging = jax.config.values["jax_disable_jit"]
    digest, closed_over = ("", []) if debugging else joint_fingerprint(policy, bandit, horizon)
    policy, bandit, _ = refuse_derivative(
        (policy, bandit, closed_over),
        "pull counts have no derivative in a policy's or a family's numbers; use gr.train or "
        "gr.tune to fit a policy, or differentiate expected_regret in the means",
    )
    inputs = [each.inputs() for each in asked.recordings]
    traced = is_staging() or is_traced(
        policy, bandit, asked.key, asked.first_run, closed_over, inputs
    )
    return request._replace(policy=policy, bandit=bandit, traced=traced), batch, digest


def _chosen(request: Request, batch: tuple[int, ...], name: str | Engine) -> Setup:
    """Return the engine, the precision, and whether the rewards are centred on the best mean."""
    policy, bandit, horizon, traced, *_ = request
    engine, too_fine = safe_engine(name, request), too_fine_for_float32(policy, bandit, horizon)
    # Outside a trace float64 takes over, so a user's declaration is neither needed nor relied on.
    must_centre = traced and not is_traced(too_fine) and bool(np.any(too_fine))
    means, centre = bandit.means, None
    if can_centre(policy, bandit, horizon, may_test=must_centre):
        means, centre = -bandit.gaps, means.max(axis=-1)[..., None, None]
    elif must_centre:
        raise BadValue(
            f"float32 cannot resolve this sigma at horizon {horizon}; enable jax_enable_x64, or if "
            "the policy is shift_invariant, declare that and pass its numbers untraced"
        )
    if not is_traced(means):
        means = np.asarray(means, np.float64)
    is_widened = not traced and (engine.needs_float64 or bool(np.any(too_fine)))
    return Setup(request, batch, engine, means, centre, is_widened)


def _laid_out(asked: RunRequest, setup: Setup, digest: str) -> Job:
    """Return the job that plays these runs and makes their recordings."""
    policy, bandit, horizon, *_ = setup.request
    if setup.is_widened and digest:
        # A user's code can trace to another program in float64.
        digest = joint_fingerprint(policy, bandit, horizon).digest
    program, lanes, weights = lay_out(policy, bandit, setup.means, setup.batch, digest)
    integer = np.int64 if setup.engine.needs_float64 else np.int32
    numbers = Numbers(
        lanes,
        weights,
        key_words=flat_batch(checks.key_words(asked.key), setup.batch, 1),
        first_run=namespace(asked.first_run).int32(asked.first_run),
        horizon=np.array(horizon, integer),
        stops=np.zeros(0, integer),
        checkpoints=np.zeros(0, integer),
    )
    job = Job(program, asked.runs, numbers).with_program(
        noise_by_arm=setup.request.noise_by_arm,
        is_centred=setup.centre is not None,
        horizon=horizon if policy.static_horizon else None,
    )
    for recording in asked.recordings:
        job = recording.added_to(job, setup)
    return job


def _run(job: Job, setup: Setup, progress: Callable[[float], None] | None) -> Outcome:
    """Return the job's checked outcome, in which each array starts with `[*batch, runs]`."""
    policy, bandit, horizon, traced, *_ = setup.request
    if traced:
        outcome = run_traced(setup.engine, job, tiling.traced_width(job))
    else:
        outcome = run_eagerly(setup.engine, job, tiling.tiling_for(job, setup.engine), progress)
    outcome = jax.tree.map(lambda x: x.reshape(*setup.batch, job.runs, *x.shape[1:]), outcome)
    if not traced:
        _check_outcome(policy, bandit, outcome, horizon)
        return outcome
    too_fine = setup.centre is None and too_fine_for_float32(policy, bandit, horizon)
    return _mark_invalid(outcome, is_valid(bandit) & ~jnp.asarray(too_fine), horizon)


def _shaped(outcome: Outcome, job: Job, setup: Setup, recordings: tuple[Recording, ...]) -> Runs:
    """Return the engine's outcome as a `Runs`."""
    policy, bandit, horizon, traced, *_ = setup.request
    xp, means = namespace(outcome), setup.means[..., None, :]
    counts = float(horizon) if policy.full_information else outcome.pulls
    fields: dict[str, Any] = {"_residuals": outcome.scores}
    if outcome.scores is None:
        fields["_residuals"] = plus_product(outcome.sums.copy(), counts, -means)
    if traced and bandit.normal_rewards:
        fields["_centred_sums"] = outcome.sums - counts * means.max(axis=-1, keepdims=True)
    if bandit.normal_rewards and not policy.full_information:
        fields["_sigma"] = xp.asarray(largest_sigma(bandit))
    for recording in recordings:
        fields |= recording.results(outcome, job, setup)
    return Runs(
        pulls=outcome.pulls,
        reward_sums=setup.uncentred(outcome.sums, counts),
        gaps=xp.broadcast_to(bandit.gaps, (*setup.batch, bandit.arms)),
        horizon=horizon,
        engine=setup.engine.name,
        recommendation=outcome.recommendation,
        _sees_every_arm=policy.full_information,
        _has_density=has_density(type(bandit)),
        **fields,
    )


def too_fine_for_float32(policy: Policy, bandit: Bandit, horizon: int) -> Array | bool:
    """Return where float32 would round a mean by over a twentieth of its standard error."""
    is_centred = can_centre(policy, bandit, horizon)
    if is_centred or np.isfinite(bandit.support).any() or working_float() == np.float64:
        return False
    rounding = np.finfo(np.float32).eps * namespace(bandit.means).abs(bandit.means).max(axis=-1)
    # A constant arm has no noise to resolve.
    noise = own_sigmas(bandit)
    noise = namespace(noise).where(noise > 0, noise, arm_sigmas(bandit))
    return rounding > noise.min(axis=-1) / math.sqrt(horizon) / 20


def _mark_invalid(outcome: Outcome, valid: Array, horizon: int) -> Outcome:
    """Return the outcome with counts of -1 and NaN rewards in each invalid run.

    This stands in for an error, which traced values cannot raise.
    """
    valid = valid[..., None] & (outcome.pulls.sum(axis=-1) == horizon)
    valid &= ~jnp.isnan(outcome.sums).any(axis=-1)

    def mark(array: jax.Array) -> jax.Array:
        mask = jnp.expand_dims(valid, tuple(range(valid.ndim, array.ndim)))
        return jnp.where(mask, array, -1 if jnp.issubdtype(array.dtype, jnp.integer) else jnp.nan)

    return jax.tree.map(mark, outcome)


def _check_outcome(policy: Policy, bandit: Bandit, outcome: Outcome, horizon: int) -> None:
    """Raise if a policy, a family or a `Timed` g gave a value that is not valid."""
    if np.isnan(outcome.sums).any():
        raise BadValue(f"{type(bandit).__name__} drew NaN or a reward outside its support; fix it")
    if outcome.evidence is not None and np.isnan(outcome.evidence).any():
        raise BadValue(f"{type(bandit).__name__} has a log-density that is NaN; fix it")
    if outcome.metered is not None and not np.isfinite(outcome.metered).all():
        raise BadValue(
            "the Timed g returned NaN or infinity; make it finite at every gap and round"
        )
    if outcome.recommendation is not None and np.isnan(outcome.recommendation).any():
        raise BadValue(f"{type(policy).__name__}.recommend gave NaN or an arm out of range; fix it")
    if (outcome.pulls.sum(axis=-1) != horizon).any():
        raise BadValue(
            f"{type(policy).__name__} did not play {horizon:,} valid rounds; look for a NaN index "
            "or another NaN that reaches its choice (as from 0 / 0 or an overflow), an arm out of "
            f"range, or a bonus declared monotone that is not{_hint_on_late_rewards(policy)}"
        )


def _hint_on_late_rewards(policy: Policy) -> str:
    """Return more advice for an error, if the policy wraps one that may need `chance_of`."""
    wrapped = [x for x in modules_of(policy) if isinstance(x, Policy) and x is not policy]
    if not wrapped or wrapped[-1].chance_of:
        return ""
    return f". If {type(wrapped[-1]).__name__} divides a reward by its chance, give it chance_of"
