"""`check_policy`: the faults that would make a policy's numbers quietly wrong."""

import contextlib
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.background import in_background
from gregret_jax._support.errors import BadValue
from gregret_jax._support.forms import compiled_by_form
from gregret_jax._support.generator import as_keys
from gregret_jax._support.nan_flow import decided_by_nan
from gregret_jax._support.settings import long_call, usual_settings
from gregret_jax.estimation.declarations import symmetry_fault
from gregret_jax.estimation.estimate import summarize
from gregret_jax.policies import BonusPolicy, Policy, Setting
from gregret_jax.policies.base import check_support, observed_shape, require_single, setting_for
from gregret_jax.policies.declarations import monotony_fault, shift_fault
from gregret_jax.policies.scores import NO_ARM, is_symmetric, plays_by_scores, recommendation
from gregret_jax.problem import Problem
from gregret_jax.rewards import Family, Rewards

_ARMS, _HORIZON, _RUNS, _SIGMA = 3, 60, 1024, 0.5
_STANDARD_ERRORS, _PACKAGE = 5, Path(__file__).parents[1]
# The instances that a policy is tried on. The first `_EQUAL_ROWS` have equal arms, and means of
# exactly 0 and 1 are included.
_MEANS = np.array([[0.5] * 3, [0.0] * 3, [1.0] * 3, [0, 1, 0.5], [0.9, 0.6, 0.1]])
_EQUAL_ROWS = 3


class FailedCheck(BadValue):
    """The error that `check_policy` raises. Its message has a line for each fault."""


@long_call("checking")
def check_policy(policy: Policy, *, rewards: Rewards | None = None) -> None:
    """Raise a `ValueError` that lists what is wrong with a policy, if anything is.

    It looks for wrong shapes, dtypes that drift, NaN, arms out of range, a favoured arm, and a
    false `symmetric`, `shift_invariant` or `monotone_bonus`. It tries `rewards`, or else those of
    Gaussian and Bernoulli arms that the policy supports. Passing proves nothing about its regret.
    """
    require_single(policy, "check_policy")
    families = [Family.of(x) for x in ([rewards] if rewards else ["gaussian", "bernoulli"])]
    supported = policy.supported_rewards
    tried = [x for x in families if supported is None or not x.traits.isdisjoint(supported)]
    if not tried:
        check_support(policy, families[0])
    faults: dict[str, list[str]] = {}
    # Check the families in parallel, since nearly all the time goes on compiling.
    checking = [in_background(usual_settings()(_faults), policy, family) for family in tried]
    for family, found in zip(tried, checking, strict=True):
        for fault in found.result():
            faults.setdefault(fault, []).append(family.kind.__name__)
    if faults:
        lines = [f"- On {' and '.join(names)} arms, {fault}." for fault, names in faults.items()]
        raise FailedCheck("\n".join([f"{type(policy).__name__} fails the check:", *lines]))


def _faults(policy: Policy, family: Family) -> list[str]:
    """Return a description of each fault that the policy shows on this family of rewards."""
    setting = setting_for(policy, _ARMS, _HORIZON, jax.device_put(np.float32(_SIGMA)), family)
    try:
        structural = list(_structure(policy, setting))
    except jax.errors.JAXTypeError as error:
        place, cure = _place_of(error), "use jax.numpy, with jnp.where in place of `if`"
        if "horizon" in place:
            cure = "the horizon is traced, so use jax.numpy on it, or set static_horizon = True"
        structural = [f"it cannot be traced ({type(error).__name__}){place}; {cure}"]
    except Exception as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        structural = [f"a step raised {type(error).__name__}{_place_of(error)}: {cause}"]
        if "horizon" in _place_of(error) and not policy.static_horizon:
            structural[0] += "; to size an array by the horizon, set static_horizon = True"
    if structural:
        return structural
    declared = in_background(usual_settings()(_false_declarations), policy, family)
    return [*_play(policy, family, setting), *declared.result()]


def _place_of(error: Exception) -> str:
    """Return, as text, the last line of the user's own code in the error's traceback."""
    libraries = sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), str(_PACKAGE)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith((*libraries, "<frozen"))]
    return "".join(f" in {Path(x.filename).name}, line {x.lineno}, `{x.line}`" for x in own[-1:])


def _false_declarations(policy: Policy, family: Family) -> list[str]:
    """Return a message for each declared property of the policy that fails its test."""
    faults: list[str] = []
    # A run that is not valid is reported by `_play`.
    with contextlib.suppress(BadValue):
        faults.extend(filter(None, _declared(policy, family)))
    return faults


def _structure(policy: Policy, setting: Setting) -> Iterator[str]:
    """Yield the faults in the shapes and dtypes that `init`, `select` and `update` return."""
    key = jax.random.key(0)
    state = jax.eval_shape(policy.init, setting, key)
    arm = jax.eval_shape(lambda state: jnp.asarray(policy.select(state, key)), state)
    if arm.shape or not jnp.issubdtype(arm.dtype, jnp.integer):
        yield f"select returns {arm.dtype} of shape {arm.shape}; return one integer"
        return
    if policy.recommend:
        jax.eval_shape(lambda state: recommendation(policy, state, _ARMS), state)
    reward = jnp.zeros(observed_shape(policy, _ARMS))
    after = jax.eval_shape(lambda state, arm: policy.update(state, arm, reward), state, arm)
    if len({jax.tree.structure(after), jax.tree.structure(state)}) > 1:
        yield "update returns a state of another structure than init's; keep it the same"
        return
    for (path, old), new in zip(
        jax.tree.leaves_with_path(state), jax.tree.leaves(after), strict=True
    ):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            yield (
                f"update turns state{jax.tree_util.keystr(path)} from {old.dtype} {old.shape} into "
                f"{new.dtype} {new.shape}; start it in init as it will be"
            )


def _play(policy: Policy, family: Family, setting: Setting) -> Iterator[str]:
    """Play the policy on fixed rewards, and yield faults: a NaN, a bad arm or a favoured arm."""
    tables = _tables(family)

    def run(table: jax.Array, words: jax.Array) -> tuple[jax.Array, jax.Array]:
        def step(state: Any, inputs: tuple[jax.Array, jax.Array]) -> tuple[Any, Any]:
            row, key = inputs
            arm, is_spoilt = decided_by_nan(policy.select, state, key)
            is_spoilt |= (arm == NO_ARM) & plays_by_scores(policy)
            state = policy.update(state, arm, row if policy.full_information else row[arm])
            return state, (arm, is_spoilt)

        keys = as_keys((words[:, 0], words[:, 1]))
        return jax.lax.scan(step, policy.init(setting, keys[0]), (table, keys[1:]))[1]

    keys = np.random.default_rng(1).integers(2**32, size=(_RUNS, _HORIZON + 1, 2), dtype=np.uint32)
    with jax.disable_jit(False):
        play = compiled_by_form(jax.vmap(run), tables[0], keys)
    arms, has_nan = map(np.array, zip(*(play(table, keys) for table in tables), strict=True))
    if has_nan.any():
        row, _, t = np.argwhere(has_nan)[has_nan.nonzero()[2].argmin()]
        yield (
            f"a NaN decides its choice in round {t + 1} on means {_MEANS[row].tolist()}; look for "
            "0 / 0, 0 log 0, an overflow, or the root or logarithm of a negative number"
        )
        return
    if (outside := (arms < 0) | (arms >= _ARMS)).any():
        yield f"select returns arm {arms[outside][0]} of {_ARMS}; return one from 0 to K - 1"
        return
    pulls = (arms[:_EQUAL_ROWS, None] == np.arange(_ARMS)[:, None, None]).sum(axis=-1)
    estimate = summarize(pulls)
    excess = estimate.mean - _HORIZON / _ARMS - _STANDARD_ERRORS * estimate.stderr
    if excess.max() > 1e-9:
        row, arm = np.unravel_index(excess.argmax(), excess.shape)
        yield (
            f"it favours arm {arm}, with {estimate.mean[row, arm]:.1f} of {_HORIZON} pulls on "
            f"equal means of {_MEANS[row, 0]}; break ties at random, as jnp.argmax does not"
        )


def _tables(family: Family) -> np.ndarray:
    """Return rewards drawn for each row of `_MEANS`, `[instances, runs, rounds, arms]`."""
    bandit = family.from_means(_MEANS, _SIGMA)
    # Traced as one program, which compiles sooner than its operations would one by one.
    draws = jax.jit(lambda: bandit.draw(jax.random.key(0, impl="rbg"), _RUNS * _HORIZON))()
    return np.moveaxis(np.float32(draws).reshape(_RUNS, _HORIZON, *_MEANS.shape), 2, 0)


def _declared(policy: Policy, family: Family) -> Iterator[str | None]:
    """Test each property that the policy declares, and yield its fault or None."""
    problem = Problem(_ARMS, _HORIZON, family, _SIGMA)
    if policy.shift_invariant and family.kind.normal_rewards:
        yield shift_fault(policy, problem)
    if policy.symmetric and is_symmetric(policy) and family.arms is None:
        yield symmetry_fault(policy, problem)
    if isinstance(policy, BonusPolicy) and (policy.monotone_bonus or policy.monotone_index):
        sizes = ((2, 1000), (100, 10**12))
        faults = (monotony_fault(policy, Problem(*x, family, _SIGMA), False)[0] for x in sizes)
        yield next(filter(None, faults), None)
