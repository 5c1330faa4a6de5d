"""Tests of the properties that a policy declares. Each returns a fault's message, or None."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.forms import compiled_by_form
from gregret_jax._support.generator import as_keys, box_muller, hashed, random_words, words_of
from gregret_jax._support.settings import float64_on_the_host
from gregret_jax.policies.base import Policy, Setting, setting_for
from gregret_jax.policies.fields import leaves_of, one_of_batch
from gregret_jax.policies.scores import (
    BonusPolicy,
    adds_its_bonus,
    ignores_t,
    plays_by_scores,
    recommendation,
)
from gregret_jax.problem import Problem

_CHUNK = 2**15
# Monotonicity is tested at every count and round if that takes at most `EVERY_POINT` points.
# Otherwise it is tested on a grid, whose size `_GRID` and `_MEANS` set.
EVERY_POINT, _GRID, _MEANS = 2**24, 400, 11
_SHIFTED_RUNS, _SHIFTED_ROUNDS, _SHIFTED_WORK = 128, 10_000, 100_000


def index_function(policy: BonusPolicy, problem: Problem) -> Callable[..., np.ndarray]:
    """Return the policy's `arm_index` as a float64 function of broadcast means, counts and t."""

    @jax.vmap
    def index(mean: jax.Array, count: jax.Array, t: jax.Array) -> jax.Array:
        return jnp.asarray(policy.arm_index(mean, count, t, setting_of(policy, problem)))

    with float64_on_the_host(), jax.disable_jit(False):
        at = compiled_by_form(index, *np.zeros((3, _CHUNK)))

    def table(*arguments: np.ndarray | float) -> np.ndarray:
        arrays = np.broadcast_arrays(*arguments)
        shape, size = arrays[0].shape, arrays[0].size
        chunks = (np.resize(x.astype(float), (-(-size // _CHUNK), _CHUNK)) for x in arrays)
        with float64_on_the_host():
            return np.concatenate([*map(at, *chunks)])[:size].reshape(shape)

    return table


def setting_of(policy: BonusPolicy, problem: Problem) -> Setting:
    told = Setting(problem.arms, float(problem.horizon), problem.sigma, problem.family)
    return policy._assumed(told)


def monotony_fault(
    policy: BonusPolicy, problem: Problem, is_thorough: bool = True
) -> tuple[str | None, bool]:
    """Return a message if the bonus or index is not monotone as declared, or else None.

    The second value is whether every count and round was tested, which makes a pass a proof.
    """
    arms, horizon = problem.arms, max(problem.horizon, problem.arms + 1)
    is_sum = adds_its_bonus(policy, arms, problem.family)
    is_steady = ignores_t(policy, setting_of(policy, problem))
    is_complete = is_thorough and is_sum and horizon ** (1 if is_steady else 2) <= EVERY_POINT
    if is_complete:
        counts = np.arange(1.0, horizon + 1)
    else:
        spread = [
            space(1, horizon, _GRID // (1 if is_sum else 4))
            for space in (np.geomspace, np.linspace)
        ]
        counts = np.union1d(np.round(spread), [arms, horizon - 1])
    rounds = counts[(counts >= arms) & (counts < horizon)][: 1 if is_steady else None]
    means = np.linspace(0, 1, 1 if is_sum else _MEANS)
    if not is_sum and not policy.monotone_index:
        # On Bernoulli arms an index may be defined only for a whole number of wins.
        means = np.round(means * counts[:, None, None]) / counts[:, None, None]
    values = index_function(policy, problem)(means, counts[:, None, None], rounds[:, None])
    slack = 1e-9 * np.abs(np.nan_to_num(values, posinf=0))
    with np.errstate(invalid="ignore"):
        checks = {
            "is NaN": np.isnan(values),
            "rises with count": (np.diff(values, axis=0) > slack[1:]) & (means.ndim == 1),
            "falls with t": np.diff(values, axis=1) < -slack[:, 1:],
            "falls with the mean": (np.diff(values, axis=2) < -slack[..., 1:]) & (means.ndim == 1),
        }
    name = "index" if policy.monotone_index else "bonus"
    for fault, found in checks.items():
        if found.any():
            n, t, _ = place = np.unravel_index(found.argmax(), found.shape)
            after = tuple(np.add(place, np.subtract(values.shape, found.shape)))
            change = f", from {values[place]:.4g} to {values[after]:.4g}," if place != after else ""
            return (
                f"{type(policy).__name__} sets monotone_{name}, but its {name} {fault}{change} at "
                f"count {counts[n]:g} and t = {rounds[t]:g}; fix it, even for count > t, or drop "
                f"monotone_{name}"
            ), is_complete
    return None, is_complete


def shift_fault(policy: Policy, problem: Problem) -> str | None:
    """Return a message if adding a constant to all rewards changes the play, or else None.

    Two copies of the policy are told of the same pulls, one with shifted rewards, and must agree.
    """
    arms, sigma, random = problem.arms, problem.sigma, np.random.default_rng(0)
    widths = np.geomspace(min(problem.scale, 1) / 4, 1, _SHIFTED_RUNS) * problem.gap_range[1]
    gaps = random.random((_SHIFTED_RUNS, arms))
    means = (gaps.min(axis=1, keepdims=True) - gaps) * widths[:, None]
    # The shifts are small, or float32 rounding alone would make the two copies choose differently.
    shifts = np.resize([*problem.mean_range, sum(problem.mean_range) / 2, -4.0], _SHIFTED_RUNS)
    shifts = np.clip(shifts, -1e3 * sigma, 1e3 * sigma)

    build = one_of_batch(policy)[0]
    numbers = [x.value for x in leaves_of(policy) if x.role != "constant"]
    rounds = min(problem.horizon, _SHIFTED_ROUNDS, _SHIFTED_WORK // arms)

    def run(
        numbers: list,
        told: tuple,
        means: jax.Array,
        shift: jax.Array,
        words: jax.Array,
        forced: int = 0,
    ) -> jax.Array:
        """Return where the two copies differ. The first `forced` rounds pull the arms in turn."""
        one, key = build(numbers), as_keys((words[0], words[1]))

        def step(states: Any, inputs: tuple) -> tuple[Any, jax.Array]:
            choosing, noise, t = inputs
            arm, other = jax.vmap(lambda state: jnp.asarray(one.select(state, choosing)))(states)
            arm = jnp.where(t < forced, t, arm).astype(arm.dtype)
            reward = (means if one.full_information else means[arm]) + told[1] * noise
            after = jax.vmap(lambda x, y: one.update(x, arm, reward + y))(
                states, shift * jnp.arange(2)
            )
            return jax.tree.map(_as_type_of, after, states), arm != other

        t = jnp.arange(rounds)
        seen = jnp.arange(arms) if one.full_information else jnp.zeros((), int)
        places = t.reshape(-1, *[1] * seen.ndim) * arms + seen
        noise = box_muller(*(hashed(words_of(key), 2 * places + i) for i in (0, 1)))
        horizon = problem.horizon if one.static_horizon else told[0]
        start = one.init(setting_for(one, arms, horizon, told[1], problem.family), key)
        both = jax.tree.map(lambda x: jnp.broadcast_to(x, (2, *jnp.shape(x))), start)
        both, differs = jax.lax.scan(step, both, (as_keys(random_words(key, t)), noise, t))
        if not one.recommend:
            return differs
        first, second = jax.vmap(lambda state: recommendation(one, state, arms))(both)
        return differs | (first != second).any()

    with float64_on_the_host(), jax.disable_jit(False):
        words = random.integers(2**32, size=(_SHIFTED_RUNS, 2), dtype=np.uint32)
        given = numbers, tuple(np.array([problem.horizon, sigma], float)), means, shifts, words
        runs = jax.vmap(run, (None, None, 0, 0, 0))
        differs = np.asarray(compiled_by_form(runs, *given)(*given))
        if not _is_often(differs):
            return None
        if plays_by_scores(policy):
            each_first = jax.vmap(functools.partial(run, forced=arms), (None, None, 0, 0, 0))
            if not _is_often(np.asarray(compiled_by_form(each_first, *given)(*given))[:, arms:]):
                code = inspect.unwrap(type(policy).score_arms).__code__
                return (
                    f"score_arms ({Path(code.co_filename).name}, line {code.co_firstlineno}) reads "
                    "an unpulled arm's mean as 0, which breaks shift_invariant; pull each arm "
                    "first, as in jnp.where(statistics.counts == 0, jnp.inf, scores)"
                )
    name = type(policy).__name__
    return f"{name} plays differently when all rewards are shifted; set shift_invariant = False"


def _is_often(differs: np.ndarray) -> bool:
    """Return whether choices `[runs, rounds]` differ more often than rounding would explain."""
    return bool(differs.size) and (differs.mean() > 0.01 or differs.mean(axis=0).max() > 0.1)


def _as_type_of(new: Any, old: jax.Array) -> jax.Array:
    return new if jnp.result_type(new) == old.dtype else jnp.asarray(new).astype(old.dtype)
