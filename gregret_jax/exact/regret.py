"""`exact_pulls` and `exact_regret`."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import (
    Array,
    ArrayLike,
    array_size,
    detach,
    is_traced,
    namespace,
    refuse_derivative,
)
from gregret_jax._support.declarations import as_built_in
from gregret_jax._support.errors import BadType, NotApplicable
from gregret_jax._support.settings import long_call
from gregret_jax.evaluator import Report
from gregret_jax.exact.base import LEAST_RTOL, RTOL, Formula, Noise
from gregret_jax.exact.choice import formula_for, require_declared_law
from gregret_jax.exact.evaluator import additive_g, report_of
from gregret_jax.objectives.base import Loss, regret_of
from gregret_jax.objectives.transforms import MAX_SCORES, G, Identity
from gregret_jax.objectives.transforms import batch_shape as g_batch
from gregret_jax.policies import Policy
from gregret_jax.policies.base import batch_shape, check_support
from gregret_jax.policies.fields import entry_of
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.base import check_bandit, is_valid, largest_sigma, own_sigmas
from gregret_jax.rewards.families.subgaussian import Subgaussian

_INSTEAD = "use measure, or expected_regret for a gradient"


@long_call("computing")
def exact_pulls(
    policy: Policy,
    bandit: Bandit,
    *,
    horizon: int,
    checkpoints: ArrayLike | None = None,
    rtol: float = RTOL,
) -> Array:
    """Return each arm's expected pulls, `[*batch, arms]`, computed without simulation.

    It needs [a problem with a formula](../exact.md), such as MOSS on Gaussian arms.
    It works under `jit`, `vmap` and `grad` in the means, with the policy and sigma fixed.

    Args:
        checkpoints: rounds, from 0 to `horizon`. The result is then `[*batch, checkpoints, arms]`.
        rtol: the numerical error allowed, as a share of each arm's pulls, from 1e-5 up. The
            calculation is refined twofold until that changes none by more.

    Raises:
        bounds.NotApplicable: with the reason, for any other problem. If `rtol` is out of reach
            under tracing, the result is NaN.
    """
    check_bandit(bandit)
    family, sigmas = _family_of(bandit), (own_sigmas(bandit), largest_sigma(bandit))
    check_support(policy, family)
    batch = checks.broadcast_batches(policy=batch_shape(policy), bandit=bandit.batch_shape)
    horizon = checks.whole_number("horizon", horizon, 1, checks.MAX_HORIZON)
    policy.check_size(bandit.arms, horizon)
    rounds = [horizon] if checkpoints is None else checks.rounds(checkpoints, horizon).tolist()
    rtol = checks.single("rtol", checks.positive("rtol", rtol))
    checks.require(
        "rtol", rtol, lambda x: (x >= LEAST_RTOL) & (x < 1), "a share from 1e-5 to below 1"
    )
    array_size("the pulls", (*batch, len(rounds), bandit.arms), MAX_SCORES)
    if is_traced(policy, sigmas) and family.kind.normal_rewards:
        raise BadType(
            "the formula is traced only in the means; pass the policy and sigma as numbers, and "
            "for several values as a batch"
        )
    with _explained():
        formulas = _formulas(policy, family, sigmas, (*batch, bandit.arms), horizon)
        require_declared_law(detach(bandit))
        means = -bandit.gaps if formulas[0][0].ignores_best_mean else bandit.means
        means = namespace(means).broadcast_to(means, (*batch, bandit.arms))
        if not all(formula.noise.sigmas.all() for formula, _ in formulas):
            refuse_derivative(means, "a constant arm has no gradient; give it a scale above 0")
        if is_traced(means):
            pulls: Array = _traced(formulas, rounds, rtol, jnp.nan_to_num(means, nan=0, neginf=0))
            pulls = jnp.where(is_valid(bandit)[..., None, None], pulls, jnp.nan)
        else:
            pulls = _computed(formulas, rounds, rtol, means, False)[0]
    return pulls[..., 0, :] if checkpoints is None else pulls


@long_call("computing")
def exact_regret(
    policy: Policy,
    bandit: Bandit,
    g: G = Identity(),
    *,
    horizon: int,
    checkpoints: ArrayLike | None = None,
    rtol: float = RTOL,
) -> Array:
    """Return the expected g-regret, `[*batch]` or `[*batch, checkpoints]`, from `exact_pulls`.

    `jax.grad` of it is right in the means and in g's parameters. If g is never negative, the error
    is within `rtol` of the result.
    """
    with _explained():
        g = additive_g(g)
    check_bandit(bandit)
    checks.broadcast_batches(g=g_batch(g), policy=batch_shape(policy), bandit=bandit.batch_shape)
    pulls = exact_pulls(policy, bandit, horizon=horizon, checkpoints=checkpoints, rtol=rtol)
    shape = (*pulls.shape[: -1 if checkpoints is None else -2], bandit.arms)
    return regret_of(g, namespace(bandit.gaps).broadcast_to(bandit.gaps, shape), pulls)


def computed_report(policy: Policy, bandit: Bandit, g: Loss, horizon: int) -> Report:
    """Return one policy's regret on one bandit, with its numerical error."""
    noise = Noise(np.asarray(own_sigmas(bandit), float), float(largest_sigma(bandit)))
    with _explained():
        formula = formula_for(policy, _family_of(bandit), bandit.arms, horizon, noise)
        require_declared_law(bandit)
        return report_of(formula, bandit, additive_g(g))


def _family_of(bandit: Bandit) -> Family:
    """Return the family that a formula is asked about. Normal `Subgaussian` arms are Gaussian."""
    family = Family.fixed(bandit)
    is_normal = as_built_in(family.kind) is Subgaussian and vars(bandit)["chance"] is None
    return family.plain if is_normal else family


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Add advice on what to use instead to any `NotApplicable` that the block raises."""
    try:
        yield
    except NotApplicable as reason:
        raise NotApplicable(f"the formula does not apply: {reason}; {_INSTEAD}") from None


def _formulas(
    policy: Policy, family: Family, sigmas: Any, shape: tuple[int, ...], horizon: int
) -> list[tuple[Formula, list[int]]]:
    """Return a formula for each distinct policy and sigma, with its entries of the flat batch."""
    *batch, arms = shape
    own = batch_shape(policy)
    settings = np.broadcast_to(np.arange(math.prod(own)).reshape(own), batch).ravel()
    noise, assumed = (np.ones(1), 1.0) if is_traced(sigmas) else sigmas
    noise = np.broadcast_to(noise, (*batch, noise.shape[-1])).reshape(-1, noise.shape[-1])
    keys = settings.tolist(), map(tuple, noise.tolist()), np.broadcast_to(assumed, batch).flat
    served: dict[tuple, list[int]] = {}
    for entry, key in enumerate(zip(*keys, strict=True)):
        served.setdefault(key, []).append(entry)
    formulas = []
    for (setting, row, told), entries in served.items():
        one, given = entry_of(policy, own, setting), Noise(np.array(row), float(told))
        formulas.append((formula_for(one, family, arms, horizon, given), entries))
    return formulas


def _computed(
    formulas: list, rounds: list[int], rtol: float, means: np.ndarray, with_slopes: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pulls `[*batch, checkpoints, arms]`, and their slopes in each mean if wanted."""
    *batch, arms = means.shape
    flat = np.asarray(means, float).reshape(-1, arms)
    pulls = np.zeros((len(flat), len(rounds), arms))
    slopes = np.zeros((*pulls.shape, arms if with_slopes else 0))
    for formula, entries in formulas:
        compute = formula.pulls_and_slopes if with_slopes else formula.pulls
        # Loop over the checkpoints outermost, since each needs its own table.
        for (column, after), entry in itertools.product(enumerate(rounds), entries):
            found = compute(flat[entry], after, rtol)
            pulls[entry, column] = found.mean
            if with_slopes:
                slopes[entry, column] = list(map(found.slopes, np.eye(arms)))
    return pulls.reshape(*batch, *pulls.shape[1:]), slopes.reshape(*batch, *slopes.shape[1:])


def _traced(formulas: list, rounds: list[int], rtol: float, means: jax.Array) -> jax.Array:
    """Return the pulls by a callback, which works in float64 on grids that follow the means."""
    for formula, _ in formulas:
        formula.prepare()
    *batch, arms = means.shape

    def call(with_slopes: bool, means: jax.Array) -> list[jax.Array]:
        shapes = [(*batch, len(rounds), arms)]
        shapes += [(*shapes[0], arms)] if with_slopes else []
        array_size("the gradient of the pulls", shapes[-1], MAX_SCORES)
        dtype = means.dtype

        # Pass floats as 32-bit words, since the callback's thread may have another x64 setting.
        def on_host(words: np.ndarray) -> list[np.ndarray]:
            given = np.array(words).view(dtype).reshape(*batch, arms)
            try:
                found = list(_computed(formulas, rounds, rtol, given, with_slopes))
            except NotApplicable:
                found = [np.full(shape, np.nan) for shape in shapes]
            return [
                x.astype(dtype).view(np.uint32).reshape(y.shape)
                for x, y in zip(found, types, strict=False)
            ]

        as_words = functools.partial(jax.lax.bitcast_convert_type, new_dtype=jnp.uint32)
        types = [jax.eval_shape(as_words, jax.ShapeDtypeStruct(shape, dtype)) for shape in shapes]
        found = jax.pure_callback(on_host, types, as_words(means), vmap_method="sequential")
        return [jax.lax.bitcast_convert_type(x, dtype) for x in found]

    def with_tangent(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
        message = "the formula gives first derivatives only; take differences of them"
        pulls, slopes = call(True, refuse_derivative(primals[0], message))
        return pulls, (slopes * tangents[0][..., None, None, :]).sum(axis=-1)

    pulls_at = jax.custom_jvp(lambda means: call(False, means)[0])
    pulls_at.defjvp(with_tangent)
    return pulls_at(means)
