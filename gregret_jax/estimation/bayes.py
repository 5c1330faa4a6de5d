"""`bayes_regret`: the regret averaged over a prior."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import ArrayLike, is_traced
from gregret_jax._support.settings import long_call
from gregret_jax.engines.choice import checked_horizon, engine_name
from gregret_jax.estimation.effort import Effort
from gregret_jax.estimation.estimate import Estimate
from gregret_jax.estimation.measuring import RunningEstimate
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import PILOT_RUNS, REPORTING
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.objectives.transforms import MAX_SCORES, Identity
from gregret_jax.policies import Policy
from gregret_jax.policies.base import batch_shape
from gregret_jax.rewards.priors import DrawBandit, InstancePrior


@long_call("simulating")
def bayes_regret(
    policy: Policy,
    prior: DrawBandit,
    g: Loss = Identity(),
    *,
    horizon: int,
    key: jax.Array,
    runs: int = 4096,
    engine: str = "auto",
    checkpoints: ArrayLike | None = None,
    progress: Callable[[float], None] | None = None,
) -> Estimate:
    """Estimate the g-regret averaged over `prior`. Each run has its own instance and noise.

    As in `measure`, the runs are weighted if rare disasters matter, and corrected by controls.

    Args:
        prior: a function from a key to one bandit, written with `jax.random`.
        engine: as in `simulate`.
        checkpoints: rounds after which to give the regret so far, on a last axis of the result.
        progress: as in `simulate`.

    Returns:
        An estimate with the batch shape of the policy and g, whose entries meet the same runs.
    """
    checks.one_key(key)
    objective, horizon = objective_of(g), checked_horizon(horizon, engine)
    batch = checks.broadcast_batches(policy=batch_shape(policy), g=objective.batch_shape)
    if checkpoints is not None:
        objective.require_a_curve()
        checkpoints = checks.rounds(checkpoints, horizon)
    estimates = math.prod(batch) * np.size(0 if checkpoints is None else checkpoints)
    runs = checks.whole_number("runs", runs, 1, MAX_SCORES // max(estimates, 1))
    instances, entries = InstancePrior(prior), math.prod(batch)
    effort = Effort(progress, (PILOT_RUNS + runs) * entries)
    sampler = Sampler(
        policy, instances, horizon, engine_name(engine), (objective,), "round", checkpoints
    )
    running = RunningEstimate(sampler.replace(effort=effort), key, REPORTING)
    effort.plan(runs * entries)
    running.extend_to(runs)
    found = running.estimate()
    if not is_traced(found):
        effort.finish()
        return found
    return Estimate(
        jnp.where(instances.is_blurred, jnp.nan, found.mean), found.stderr, found.dominated
    )
