"""`worst_case`: check the request, search by the formula or by runs, and add the bounds."""

import itertools
from collections.abc import Callable

import jax
import numpy as np
import optax

from gregret_jax._support import checks
from gregret_jax._support.arrays import ArrayLike, as_real, is_staging, is_traced
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.settings import long_call, usual_settings
from gregret_jax.bounds.catalogue import verdicts_on
from gregret_jax.engines.choice import checked_horizon
from gregret_jax.engines.trust import false_declaration
from gregret_jax.estimation.ahead import compiling_ahead
from gregret_jax.estimation.declarations import symmetry_fault
from gregret_jax.estimation.effort import Effort
from gregret_jax.estimation.paired import paired_noise
from gregret_jax.estimation.play import play, runs_within_limit
from gregret_jax.estimation.runs import Runs
from gregret_jax.estimation.surface import first_samplers
from gregret_jax.evaluator import Evaluator
from gregret_jax.exact.evaluator import ROUGH
from gregret_jax.objectives.base import Loss, objective_of, require_free_at_zero
from gregret_jax.policies.base import Policy, check_support, require_single, user_declares
from gregret_jax.policies.declarations import shift_fault
from gregret_jax.problem import Problem
from gregret_jax.rewards import Rewards
from gregret_jax.rewards.base import require_likelihood
from gregret_jax.rewards.laws import law_fault
from gregret_jax.search import bracket, exact, sampled
from gregret_jax.search.budget import FINAL_RUNS, MAX_STARTS, MAX_STEPS, Budget
from gregret_jax.search.climb import batched, default_optimizer
from gregret_jax.search.pieces import Pieces
from gregret_jax.search.result import Finding, WorstCase
from gregret_jax.search.space import Space


@long_call("searching")
def worst_case(
    policy: Policy,
    g: Loss,
    *,
    arms: int,
    horizon: int,
    key: jax.Array,
    sigma: float | None = None,
    rewards: Rewards = "gaussian",
    gap_range: tuple[float, float] | None = None,
    mean_range: tuple[float, float] | None = None,
    starts: int | ArrayLike = 4,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 50,
    runs: int = 256,
    final_runs: int | None = None,
    engine: str = "auto",
    progress: Callable[[float], None] | None = None,
    certify: bool = True,
    against: Policy | None = None,
) -> WorstCase:
    """Search the instances with means in a range for the one on which `policy` loses most.

    Args:
        sigma: the noise of Gaussian arms; 1 by default.
        rewards: a family's name, such as "bernoulli" or "beta:concentration=2", or its class.
        gap_range: the least and greatest gap of any arm but the best. By default, all that fit.
        mean_range: the least and greatest mean; (0, 1) by default.
        starts: how many climbs to make, or their first gaps as an array `[starts, arms - 1]`.
        optimizer: any optax transformation. It is given the gradient of -log(regret) in the
            log-gaps. The default is Adam with a cosine schedule.
        steps: gradient steps of each climb.
        runs: the least number of effective runs behind each gradient. Earlier runs are reweighted
            to count among them. The other stages scale with it too.
        final_runs: runs behind the reported regret. By default, as many as give the error of
            128 times `runs` plain ones, or fewer if they are very costly.
        engine: "exact" computes the regret, as `exact_regret` does, and plays no runs. "auto" takes
            it where it applies, unless `final_runs` is given. Otherwise it is as in `simulate`, and
            "auto" chooses anew for each batch of instances.
        progress: called now and then with the fraction done.
        certify: whether to add `certified_lower` and `certified_upper`.
        against: a rival. The search is then for the instance on which `policy` loses most beyond
            what the rival does, and `regret` is that excess. No bound is proved for it.
    """
    problem = Problem.checked(
        arms,
        checked_horizon(horizon, exact.sampling_engine(engine)),
        sigma,
        rewards,
        gap_range,
        mean_range,
    )
    budget = Budget(runs, steps, starts, final_runs, optimizer, certify)
    return search(policy, g, problem, budget, key, engine, progress, against=against)


@usual_settings()
def search(
    policy: Policy,
    g: Loss,
    problem: Problem,
    budget: Budget,
    key: jax.Array,
    engine: str,
    progress: Callable[[float], None] | None,
    simulator: Callable[..., Runs] = play,
    against: Policy | None = None,
) -> WorstCase:
    """`simulator` stands in for `play`, as a sweep's journal does."""
    if not isinstance(against, Policy | None):
        raise BadType(f"against must be a policy such as gr.MOSS(), got {against!r}")
    policies = [policy] if against is None else [policy, against]
    if is_traced(policies, key) or is_staging():
        raise BadType("worst_case cannot be traced; call it outside jit, vmap and grad")
    for each in policies:
        require_single(each, "worst_case")
        check_support(each, problem.family)
        each.check_size(problem.arms, problem.horizon)
    steps = checks.whole_number("steps", budget.steps, 1, MAX_STEPS)
    runs = runs_within_limit("runs", budget.runs, 2, problem.arms, FINAL_RUNS)
    final_runs = FINAL_RUNS * runs if budget.final_runs is None else budget.final_runs
    final_runs = runs_within_limit("final_runs", final_runs, 2, problem.arms)
    checks.one_key(key)
    optimizer = default_optimizer(steps) if budget.optimizer is None else batched(budget.optimizer)
    require_likelihood(problem.family.kind)
    require_free_at_zero(g, problem.horizon, problem.gap_range[1])
    objective = objective_of(g)
    steering = objective.profile(problem.horizon, problem.gap_range[1])
    pieces = Pieces(steering, *problem.gap_range, scale=problem.scale)
    starts = _checked_starts(budget.starts, pieces, problem)
    # Starts or an optimizer of the user's own decide where the search goes.
    is_free = not np.ndim(starts) and budget.optimizer is None
    budget = budget._replace(runs=runs, steps=steps, starts=starts, optimizer=optimizer)
    is_computed = all(exact.is_computed(each, g, problem, budget, engine) for each in policies)
    for each in () if is_computed else policies:
        _check_declarations(each, problem)
    bounds = verdicts_on(policy, g, problem) if against is None else ()
    if progress is not None:
        progress(0.0)
    certifies = budget.certify and against is None
    certified = bracket.start_certifying(policy, g, problem, key) if certifies else None

    def concluded(finding: Finding) -> WorstCase:
        can_tie = problem.gap_range[0] == 0 and (objective.is_a_mean or against is not None)
        if finding.report.regret < 0 and can_tie:
            # The searches try only positive gaps. If all of those cost less than 0, equal means are
            # the worst case.
            tied = problem.bandit(np.zeros(problem.arms), problem.best_mean(0.0, 1.0))
            report = finding.report._replace(regret=0.0, stderr=0.0, dominated=False)
            finding = finding._replace(bandit=tied, report=report, limits=[])
        result = finding.as_worst_case(policy, g, problem, bounds, against)
        return certified(result) if certified else result

    def computed(evaluator: Evaluator) -> WorstCase:
        report = progress or (lambda done: None)
        return exact.find(
            Space(evaluator, pieces, problem), key, budget, is_free, concluded, report
        )

    fineness = 1 if budget.settle or budget.is_reported else ROUGH
    result = (
        exact.by_formula(computed, policy, g, problem, engine, fineness, against)
        if is_computed
        else None
    )
    if result is None:
        effort = Effort(progress)
        noise = "round" if against is None else paired_noise(engine, problem.horizon)
        sampling = key, engine, runs, simulator, effort.spend, noise
        space = sampled.space_of(policies, objective, pieces, problem, *sampling)
        first = (first_samplers(each, objective, problem, engine, noise) for each in policies)
        with compiling_ahead(itertools.chain(*first)):
            wants_hints = is_free and budget.settle and against is None
            hints = exact.hints(policy, g, pieces, problem, key) if wants_hints else []
            result = sampled.find(space, effort, budget, final_runs, hints, is_free, concluded)
    if progress is not None:
        progress(1.0)
    return result


def _check_declarations(policy: Policy, problem: Problem) -> None:
    """Raise if a user's declaration is false, since it would hide instances from the search."""
    is_normal = problem.family.kind.normal_rewards
    fault = law_fault(problem.examples) if is_normal else None
    if is_normal and policy.shift_invariant and user_declares(policy, "shift_invariant"):
        fault = fault or shift_fault(policy, problem)
    if policy.symmetric and user_declares(policy, "symmetric"):
        fault = fault or symmetry_fault(policy, problem)
    if fault:
        raise false_declaration(fault)


def _checked_starts(starts: int | ArrayLike, pieces: Pieces, problem: Problem) -> int | np.ndarray:
    if not np.ndim(starts):
        return checks.whole_number("starts", starts, 1, MAX_STARTS)
    gaps = np.sort(np.atleast_2d(as_real("starts", starts)))
    if gaps.ndim == 2 and gaps.shape[1] == problem.arms and not gaps[:, 0].any():
        gaps = gaps[:, 1:]
    if gaps.ndim != 2 or gaps.shape[1] != problem.arms - 1 or not len(gaps):
        raise BadValue(
            f"starts must be a count or rows of {problem.arms - 1} gaps, got shape {gaps.shape}"
        )
    checks.whole_number("starts", len(gaps), 1, MAX_STARTS)
    low, high = problem.gap_range
    checks.require("starts", gaps, lambda x: (x >= low) & (x <= high), f"in [{low:g}, {high:g}]")
    return pieces.clip(gaps)
