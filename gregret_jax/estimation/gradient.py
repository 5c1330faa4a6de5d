"""The expected g-regret, with unbiased derivatives.

Pull counts are piecewise constant in the means, so differentiating the simulation would miss how
the policy reacts to them. Each run is weighted by its likelihood ratio, which is 1 in value and
supplies that part in every derivative. It needs final sums only, and no pass back through time.
"""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from gregret_jax._support import checks
from gregret_jax._support.arrays import (
    Array,
    detach,
    is_traced,
    namespace,
    once_differentiable,
    refuse_derivative,
)
from gregret_jax._support.declarations import keeps
from gregret_jax._support.errors import BadValue
from gregret_jax._support.settings import usual_settings
from gregret_jax.engines.choice import checked_horizon, engine_name
from gregret_jax.engines.job import Formulas
from gregret_jax.engines.metering import Meter
from gregret_jax.engines.trust import can_centre
from gregret_jax.estimation.likelihood import Evidence, quietest
from gregret_jax.estimation.runs import Runs
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import ANY_G, DIFFERENTIATING, choose_tilts
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.policies import Policy
from gregret_jax.rewards.base import (
    Bandit,
    RewardFamily,
    check_bandit,
    is_random,
    require_likelihood,
    varying_fields,
    varying_parameters,
)


@usual_settings()
def expected_regret(
    policy: Policy,
    bandit: Bandit,
    g: Loss,
    *,
    horizon: int,
    key: jax.Array,
    runs: int = 1024,
    engine: str = "auto",
) -> Array:
    """Return the mean g-regret of `runs` runs, `[*batch]`, weighted if rare disasters matter.

    `jax.grad` of it is unbiased in the bandit's means and in g's parameters. A derivative in a
    family's or a policy's parameters raises an error, as does one at a constant arm or a two-valued
    `Subgaussian` one, or a second derivative with a `Timed` g. Under an objective it is that
    objective's value. A `Tail` jumps as the gaps move, and its gradient is that of the smooth part
    between two jumps.
    """
    check_bandit(bandit)
    objective = objective_of(g)
    checks.broadcast_batches(g=objective.batch_shape, bandit=bandit.batch_shape)
    only = "expected_regret is differentiable only in the means and in g's parameters"
    policy = refuse_derivative(
        policy, f"{only}, not in the policy's; fit those with gr.train or gr.tune"
    )
    own = {"sigma": bandit.sigma} | varying_parameters(bandit)
    for name, value in own.items():
        refuse_derivative(value, f"{only}, not in {name}; hold it fixed")
    refuse_derivative(
        varying_fields(bandit),
        "there is no gradient where an arm's possible rewards move with its mean, as a two-valued "
        "Subgaussian's do; compare expected_regret at nearby means",
    )
    fixed, metered = detach(bandit), objective.metered
    parameters = Meter.of(metered, True)[1] if metered else []
    slopes = bool(metered) and is_traced(bandit.means, parameters)
    runs = checks.whole_number("runs", runs, 1, checks.MAX_RUNS)
    objectives = ANY_G if objective.is_sum else (*ANY_G, objective)
    sampler = Sampler(
        policy, fixed, checked_horizon(horizon, engine), engine_name(engine), objectives
    )
    chances = detach(choose_tilts(sampler, key, DIFFERENTIATING, runs=runs))
    sampler = sampler.replace(objectives=objectives + metered, slopes=slopes)
    played, weights = sampler.draw(key, range(runs), chances).sample

    def terms_at(gaps: Array) -> Array:
        if slopes:
            return _to_first_order(played, gaps, parameters)
        gaps = namespace(gaps, played.gaps).broadcast_to(gaps, played.gaps.shape)
        return objective.checked_terms(objective.outcomes(played, gaps), weights)

    if not is_traced(bandit.means) and weights is None:
        return terms_at(fixed.gaps).mean(axis=-1)
    weights = np.ones(runs) if weights is None else weights
    if not is_traced(bandit.means):
        return _weighted_mean(terms_at(fixed.gaps), weights, lambda _: 0.0)
    require_likelihood(type(bandit))
    means = bandit.means
    # Under jit the check is a branch, for which an accelerator waits.
    if np.isfinite(bandit.support).any() or not keeps(type(bandit), RewardFamily, "own_support"):
        means = _refuse_on_edge(means, 1.0 * ~is_random(fixed))
    gaps = eqx.tree_at(lambda b: b.means, fixed, means).gaps
    shift = (means - fixed.means)[..., None, :]
    log_ratio = functools.partial(_log_ratio, policy, fixed, played, shift)
    return _weighted_mean(terms_at(gaps), weights, log_ratio)


def _of_the_others(values: Array, weights: Array) -> Array:
    """Return, for each run, the weighted mean of the other runs: an independent baseline."""
    xp = namespace(values, weights)
    total, mass = (x.sum(axis=-1, keepdims=True) - x for x in (weights * values, weights))
    return total / xp.where(mass > 0, mass, 1)


def _weighted_mean(terms: Array, weights: Array, log_ratio: Callable) -> Array:
    """Return the weighted mean of `terms`, with a score-function term in its derivatives.

    `log_ratio` maps each run's share of the variance to its log-likelihood ratio, whose value is 0
    and whose derivatives are not.
    """
    xp = namespace(terms, weights)
    # Squaring the weights makes the baseline that of an ordinary run, without the disasters.
    surprise = terms - _of_the_others(terms, weights**2)
    sizes = xp.abs(weights * detach(surprise))
    sizes = (sizes / (sizes.max(axis=-1, keepdims=True) + 1e-30)) ** 2 + 1e-9
    logs = log_ratio(xp.where((weights == 1).all(axis=-1, keepdims=True), 1.0, sizes))
    return (terms + surprise * (weights - 1 + weights * namespace(logs).expm1(logs))).mean(axis=-1)


def _to_first_order(played: Runs, gaps: Array, parameters: list) -> Array:
    """Return each run's regret under a `Timed` g, linearised in the gaps and g's parameters."""
    totals = jnp.asarray(played._totals).reshape(*played.pulls.shape, -1)
    message = "a Timed g gives first derivatives only; take differences of them"
    in_gaps, in_parameters = (
        once_differentiable(x - detach(x), message)
        for x in (jnp.asarray(gaps)[..., None, :], ravel_pytree(parameters)[0].astype(float))
    )
    return (totals[..., 0] + totals[..., 1] * in_gaps + totals[..., 2:] @ in_parameters).sum(-1)


def _log_ratio(policy: Policy, bandit: Bandit, played: Runs, shift: Array, sizes: Array) -> Array:
    """Return each run's log-likelihood ratio between the shifted means and the actual ones."""
    evidence = Evidence.of(played)
    if can_centre(policy, bandit, played.horizon, may_test=True):
        # Use only the other runs' counts, so that this correction is independent of the run that it
        # applies to.
        others = _of_the_others(evidence.counts.swapaxes(-1, -2), sizes[..., None, :])
        others = others.swapaxes(-1, -2)
        shift = quietest(shift, others / evidence.counts.sum(axis=-1, keepdims=True))
    fields = {name: x[..., None, :] for name, x in varying_fields(bandit).items()}
    ratios = Formulas.of(bandit).apply(
        "log_likelihood_ratio", fields, bandit.means[..., None, :], shift, *evidence
    )
    return ratios.sum(axis=-1)


@jax.custom_jvp
def _refuse_on_edge(means: jax.Array, on_edge: jax.Array) -> jax.Array:
    """Return `means`, but raise if differentiated while one is at an end of its range."""
    return means


@_refuse_on_edge.defjvp
def _refuse_on_edge_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    means, on_edge = primals
    message = (
        "the gradient is undefined at the edge of an arm's range, as for a constant arm or a "
        "Bernoulli mean of exactly 0 or 1; move that mean inside, or give the arm some noise"
    )
    if is_traced(on_edge):
        return eqx.error_if(means, on_edge > 0, message), tangents[0]
    if np.any(on_edge):
        raise BadValue(message)
    return means, tangents[0]
