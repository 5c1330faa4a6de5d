"""`play`: check a request, hand it to an engine, and shape what comes back."""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import (
    Array,
    ArrayLike,
    detach,
    is_staging,
    is_traced,
    namespace,
    refuse_derivative,
    working_float,
)
from gregret_jax._support.errors import BadValue
from gregret_jax.engines import tiling
from gregret_jax.engines.accounts import widest_floats
from gregret_jax.engines.base import Engine, Request
from gregret_jax.engines.choice import checked_horizon
from gregret_jax.engines.driver import Outcome, run_eagerly, run_traced
from gregret_jax.engines.identity import joint_fingerprint
from gregret_jax.engines.job import Job, Numbers, Tilt, flat_batch, lay_out
from gregret_jax.engines.metering import Meter, Tariff, ring_size
from gregret_jax.engines.trust import can_centre, safe_engine
from gregret_jax.estimation.runs import Runs
from gregret_jax.objectives.timed import Timed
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
)

MAX_RESULT_ENTRIES = 400_000_000


class Tilting(NamedTuple):
    """How each run's means are moved for importance sampling, and what its weight will need."""

    #: `[*batch, runs, arms]`, in force in the rounds (start, end] of `window`, `[*batch, runs, 2]`.
    shift: Array
    window: Array
    #: The rounds at which to record the evidence, among them every start and end but 0.
    ends: np.ndarray
    #: `[*batch, others, arms]`: shifts whose likelihood the engine must add up, if sums miss it.
    others: Array | None


def play(
    policy: Policy,
    bandit: Bandit,
    horizon: int,
    key: jax.Array,
    runs: int,
    engine: str | Engine = "auto",
    checkpoints: ArrayLike | None = None,
    trajectory: bool = False,
    noise: str = "round",
    first_run: int = 0,
    progress: Callable[[float], None] | None = None,
    tilting: Tilting | None = None,
    timed: tuple[Timed, ...] = (),
    slopes: bool = False,
) -> Runs:
    """The runs of `simulate`. `slopes` is as for a `Meter`."""
    check_bandit(bandit)
    names = bandit.names
    key_words = checks.key_words(key)
    shapes = {"policy": batch_shape(policy), "bandit": bandit.batch_shape}
    try:
        batch = checks.broadcast_batches(**shapes, key=key_words.shape[:-1])
    except BadValue as error:
        raise BadValue(f"{error}{weights_hint(policy)}") from None
    horizon = checked_horizon(horizon, engine)
    runs = checks.whole_number("runs", runs, 1, checks.MAX_RUNS)
    rounds = np.zeros(0, np.int64) if checkpoints is None else checks.rounds(checkpoints, horizon)
    recorded_rounds = horizon if trajectory else 0
    recorded = (bandit.arms + len(timed)) * len(rounds)
    recorded += bandit.arms * bool(policy.recommend)
    recorded += recorded_rounds * (1 + (bandit.arms if policy.full_information else 1))
    check_result_size(math.prod(batch), runs, bandit.arms, recorded)

    check_support(policy, Family(type(bandit)))
    policy.check_size(bandit.arms, horizon)
    # Tracing would stop a debugger, and with jit disabled nothing is compiled.
    debugging = jax.config.values["jax_disable_jit"]
    digest, closed_over = ("", []) if debugging else joint_fingerprint(policy, bandit, horizon)
    policy, bandit, _ = refuse_derivative(
        (policy, bandit, closed_over),
        "pull counts have no derivative in a policy's or a family's numbers; use gr.train or "
        "gr.tune to fit a policy, or differentiate expected_regret in the means",
    )
    meter, parameters = Meter.of(timed, slopes) if timed else (None, [])
    given = policy, bandit, key_words, first_run, closed_over, parameters, tilting
    traced = is_traced(given) or is_staging()
    if meter and not traced:
        with widest_floats():
            meter = Meter.of(timed, slopes)[0]
    elif meter and horizon > 2**24 and working_float() != np.float64:
        raise BadValue(
            f"float32 cannot count {horizon:,} rounds for a Timed g; enable jax_enable_x64"
        )
    by_arm = checks.one_of("noise", noise, ["round", "arm"]) == "arm"
    request = Request(policy, bandit, horizon, traced, trajectory, by_arm, bool(timed))
    chosen = safe_engine(engine, request)
    too_fine = too_fine_for_float32(policy, bandit, horizon)
    # Outside a trace float64 takes over, so a user's declaration is neither needed nor relied on.
    must_centre = traced and not is_traced(too_fine) and bool(np.any(too_fine))
    centred = can_centre(policy, bandit, horizon, may_test=must_centre)
    if must_centre and not centred:
        raise BadValue(
            f"float32 cannot resolve this sigma at horizon {horizon}; enable jax_enable_x64, or if "
            "the policy is shift_invariant, declare that and pass its numbers untraced"
        )
    too_fine = False if centred else too_fine
    gaps = bandit.gaps
    means = -gaps if centred else bandit.means
    if not is_traced(means):
        means = np.asarray(means, np.float64)

    integer = np.int64 if chosen.needs_float64 else np.int32
    recorded_at = np.unique(rounds).astype(integer)
    has_ledger = not meter and chosen.keeps_ledger(len(recorded_at), horizon)
    ends = tilting.ends if tilting else rounds[:0]
    stops = np.union1d(ends, rounds[:0] if has_ledger else rounds).astype(integer)
    recorded_at, booked = (recorded_at, recorded_at) if has_ledger else (stops, stops[:0])
    widen = not traced and (chosen.needs_float64 or np.any(too_fine))
    with jax.enable_x64(True) if widen else contextlib.nullcontext():
        code = joint_fingerprint(policy, bandit, horizon).digest if widen and digest else digest
        program, lanes, weights = lay_out(policy, bandit, means, batch, code)
        program = dataclasses.replace(
            program,
            recorded_rounds=recorded_rounds,
            noise_by_arm=by_arm,
            is_centred=centred,
            horizon=horizon if policy.static_horizon else None,
        )
        first, keys = namespace(first_run).int32(first_run), flat_batch(key_words, batch, 1)
        numbers = Numbers(lanes, weights, keys, first, np.array(horizon, integer), stops, booked)
        if tilting:
            numbers = _tilted(numbers, tilting, means, (*batch, runs))
        if meter:
            program = dataclasses.replace(
                program, recorded_rounds=ring_size(horizon), is_metered=True
            )
            only = "for a derivative in a Timed g's numbers, differentiate expected_regret"
            fixed = detach(parameters) if slopes else refuse_derivative(parameters, only)
            numbers = numbers._replace(tariff=Tariff(flat_batch(gaps, batch, 1), fixed))
        job = Job(program, runs, numbers, meter)
        if traced:
            outcome = run_traced(chosen, job, tiling.traced_width(job))
        else:
            outcome = run_eagerly(chosen, job, tiling.tiling_for(job, chosen), progress)
    outcome = jax.tree.map(lambda array: array.reshape(*batch, runs, *array.shape[1:]), outcome)
    if traced:
        outcome = _mark_invalid(outcome, is_valid(bandit) & ~jnp.asarray(too_fine), horizon)
    else:
        _check_outcome(policy, bandit, outcome, horizon)

    xp, metered = namespace(outcome), outcome.metered
    counts = float(horizon) if policy.full_information else outcome.pulls
    centre = xp.asarray(bandit.means).max(axis=-1)[..., None, None] if centred else 0.0
    rewards_centre = xp.expand_dims(centre, -1) if policy.full_information else centre
    centred_sums = None
    if traced:
        residuals, sums = (
            outcome.sums - counts * means[..., None, :],
            outcome.sums + counts * centre,
        )
        rewards = outcome.trajectory and outcome.trajectory[1] + rewards_centre
        if bandit.normal_rewards:
            centred_sums = outcome.sums - counts * means.max(axis=-1)[..., None, None]
    else:
        # In place, since these are the largest arrays that the library holds.
        residuals, sums = (
            _plus(outcome.sums.copy(), counts, -means[..., None, :]),
            _plus(outcome.sums, counts, centre),
        )
        rewards = outcome.trajectory and _plus(outcome.trajectory[1], 1.0, rewards_centre)
    is_in_order = np.array_equal(recorded_at, rounds)
    as_asked = slice(len(rounds)) if is_in_order else np.searchsorted(recorded_at, rounds)
    can_lose_an_arm = bandit.normal_rewards and not policy.full_information
    evidence = None
    if tilting and outcome.evidence is not None:
        evidence = outcome.evidence[..., np.searchsorted(stops, ends), :, :]
        if tilting.others is None:
            seen, total = evidence[..., 0, :], evidence[..., 1, :]
            evidence = xp.stack([seen, total - seen * means[..., None, None, :]], axis=-2)
    played = Runs(
        pulls=outcome.pulls,
        reward_sums=sums,
        gaps=xp.broadcast_to(gaps, (*batch, bandit.arms)),
        checkpoints=None if checkpoints is None else rounds,
        checkpoint_pulls=None
        if checkpoints is None
        else outcome.checkpoint_pulls[..., as_asked, :],
        actions=outcome.trajectory and outcome.trajectory[0],
        rewards=rewards,
        horizon=horizon,
        engine=chosen.name,
        recommendation=outcome.recommendation,
        _sees_every_arm=policy.full_information,
        _residuals=residuals if outcome.scores is None else outcome.scores,
        _evidence=evidence,
        _totals=None if metered is None else metered[..., -1, :],
        _checkpoint_totals=None
        if metered is None or checkpoints is None
        else metered[..., as_asked, :],
        _timed=tuple(each.identity() for each in timed),
        _centred_sums=centred_sums,
        _has_density=has_density(type(bandit)),
        _sigma=xp.asarray(largest_sigma(bandit)) if can_lose_an_arm else None,
    )
    return played._noting(_digest=digest, arm_names=names)


def _tilted(numbers: Numbers, tilting: Tilting, means: Array, shape: tuple[int, ...]) -> Numbers:
    xp, means = namespace(tilting, means), means[..., None, :]
    window = flat_batch(tilting.window, shape, 1).astype(numbers.horizon.dtype)
    numbers = numbers._replace(tilt=Tilt(flat_batch(means + tilting.shift, shape, 1), *window))
    if tilting.others is None:
        return numbers
    shifts = xp.concatenate([0 * tilting.others[..., :1, :], tilting.others], axis=-2)
    alternatives = flat_batch(means + shifts, shape[:-1], 2)
    until = np.full(alternatives.shape[-1], tilting.ends[-1], numbers.horizon.dtype)
    lanes = numbers.lanes._replace(alternatives=alternatives, weighed_until=until)
    return numbers._replace(lanes=lanes)


def _plus(total: Any, counts: Any, each: Any) -> np.ndarray:
    """`total` += `counts` * `each`, through a small buffer."""
    flags: Any = ["external_loop", "buffered"], [["readwrite"], ["readonly"], ["readonly"]]
    with np.nditer([total, counts, each], *flags) as blocks:
        for part, count, value in blocks:
            part += count * value
    return total


def most_runs(arms: int, recorded: int = 0) -> int:
    """A run holds each arm's pulls, sum and residual, and scoring it takes four more numbers."""
    return MAX_RESULT_ENTRIES // (3 * arms + 4 + recorded)


def check_result_size(batch: int, runs: int, arms: int, recorded: int = 0) -> None:
    if batch == 0:
        raise BadValue("the batch is empty; give every parameter at least one value")
    if batch * runs > (most := most_runs(arms, recorded)):
        asked = f"{batch:,} batch entries x " * (batch > 1) + f"{runs:,} runs"
        cures = ["use fewer runs" * (runs > 1), "split the batch" * (batch > 1)]
        cures.append("record fewer rounds" * (recorded > 0))
        raise BadValue(
            f"{asked} on {arms:,} arms would hold more than the limit of {MAX_RESULT_ENTRIES:,} "
            f"numbers, which allows {most:,} runs in all; {' or '.join(filter(None, cures))}"
        )


def runs_within_limit(name: str, runs: int, least: int, arms: int, factor: int = 1) -> int:
    """A count that a caller plays `factor` times over."""
    most = min(most_runs(arms), checks.MAX_RUNS) // factor
    runs = checks.whole_number(name, runs, least, checks.MAX_HORIZON)
    if runs > most:
        raise BadValue(
            f"{name} must be at most {most:,} on {arms:,} arms (the limit), got {runs:,}; lower it"
        )
    return runs


def too_fine_for_float32(policy: Policy, bandit: Bandit, horizon: int) -> Array | bool:
    """Where rounding an uncentred mean could exceed a twentieth of its standard error."""
    is_centred = can_centre(policy, bandit, horizon)
    if is_centred or np.isfinite(bandit.support).any() or working_float() == np.float64:
        return False
    rounding = np.finfo(np.float32).eps * namespace(bandit.means).abs(bandit.means).max(axis=-1)
    return rounding > arm_sigmas(bandit).min(axis=-1) / math.sqrt(horizon) / 20


def _mark_invalid(outcome: Outcome, valid: Array, horizon: int) -> Outcome:
    """Traced values cannot raise, so an invalid run gets counts of -1 and NaN rewards."""
    valid = valid[..., None] & (outcome.pulls.sum(axis=-1) == horizon)
    valid &= ~jnp.isnan(outcome.sums).any(axis=-1)

    def mark(array: jax.Array) -> jax.Array:
        mask = jnp.expand_dims(valid, tuple(range(valid.ndim, array.ndim)))
        return jnp.where(mask, array, -1 if jnp.issubdtype(array.dtype, jnp.integer) else jnp.nan)

    return jax.tree.map(mark, outcome)


def _check_outcome(policy: Policy, bandit: Bandit, outcome: Outcome, horizon: int) -> None:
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
    """The end of an error's message, if the policy wraps one that may need `chance_of`."""
    wrapped = [x for x in modules_of(policy) if isinstance(x, Policy) and x is not policy]
    if not wrapped or wrapped[-1].chance_of:
        return ""
    return f". If {type(wrapped[-1]).__name__} divides a reward by its chance, give it chance_of"
