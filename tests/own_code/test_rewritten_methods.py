"""A subclass that rewrites any one method of a built-in gets its own result, and no false bound."""

import contextlib
import inspect
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from plain_loop import plain_regret
from reference import assert_mean_is
from scipy import stats

import gregret_jax as gr
from gregret_jax.bounds import NotApplicable
from gregret_jax.policies import POLICIES
from gregret_jax.policies.base import supports

MEANS, HORIZON = np.array([0.3, 0.9, 0.5]), 60
DECLARATIONS = ("shift_invariant", "symmetric", "monotone_bonus", "monotone_index")
# These describe a class, and have no result to change.
DESCRIPTIONS = {"check_size", "quantity", "supported_rewards", *DECLARATIONS}
ALL_POLICIES = {name: kind() for name, kind in POLICIES.items()} | {
    "flexible": gr.FlexibleUCB(),
    "batched": gr.Batched(gr.MOSS(), 7),
    "delayed": gr.Delayed(gr.MOSS(), 7),
}
FAMILIES = {
    **{x.__name__: x(MEANS) for x in (gr.Gaussian, gr.Bernoulli, gr.Beta, gr.Poisson)},
    "Exponential": gr.Exponential(MEANS),
    "Empirical": gr.Empirical([[0, 1.5], [1, 2], [0, 0.5]]),
}
OBJECTIVES = {
    "Objective": gr.Objective(),
    "SimpleRegret": gr.SimpleRegret(),
    "CVaR": gr.CVaR(0.9),
    "Tail": gr.Tail(3),
    "Timed": gr.Timed.discount(0.99),
}


def methods_of(instance):
    members = inspect.getmembers_static(type(instance))
    found = {name: x for name, x in members if hasattr(x, "__get__") and name[:2] != "__"}
    return {name: x for name, x in found.items() if name not in DESCRIPTIONS}


def cases(instances, quick=()):
    return [
        pytest.param(name, method, marks=[] if (name, method) in quick else [pytest.mark.slow])
        for name, instance in instances.items()
        for method in methods_of(instance)
    ]


def with_rewritten(instance, method, change):
    """The same instance, in a subclass whose one method passes its result through `change`."""
    old = methods_of(instance)[method]

    def new(self, *arguments, **keywords):
        bound = old.__get__(self, type(self))
        return change(bound if isinstance(old, property) else bound(*arguments, **keywords))

    if isinstance(old, staticmethod | classmethod):
        original = getattr(type(instance), method)
        member = staticmethod(lambda *x, **y: change(original(*x, **y)))
    else:
        member = property(new) if isinstance(old, property) else new
    kind = type(instance)
    copy = object.__new__(type(kind)("Rewritten", (kind,), {method: member, "__module__": "user"}))
    vars(copy).update(vars(instance))
    return copy


def disturbed(result):
    """With each number made smaller, and each arm's values handed to the next arm."""

    def leaf(x):
        if not isinstance(x, jax.Array) or jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
            return x
        if x.shape == MEANS.shape and jnp.issubdtype(x.dtype, jnp.floating):
            return jnp.roll(x, 1)
        return x * 0.25 if jnp.issubdtype(x.dtype, jnp.floating) else x

    if isinstance(result, gr.ArmStatistics):
        # Only the sums, since a quantile's iteration need not end with more wins than pulls.
        return result._replace(total=jax.tree.map(lambda x: 0.8 * x, result.total))
    is_arm = isinstance(result, jax.Array) and result.shape == () and result.dtype == jnp.int32
    return jnp.maximum(result - 1, 0) if is_arm else jax.tree.map(leaf, result)


def pulls_by_its_steps(policy, bandit, key, runs):
    """From a plain loop round `init`, `select` and `update`. An arm of -1 is no pull."""
    setting = gr.Setting(3, HORIZON, bandit.sigma, bandit.family_name)

    def one_round(state, inputs):
        own, paid = inputs
        arm = policy.select(state, own)
        return policy.update(state, arm, paid if policy.full_information else paid[arm]), arm

    def one_run(key, rewards):
        keys = jax.random.split(key, HORIZON + 1)
        arms = jax.lax.scan(one_round, policy.init(setting, keys[0]), (keys[1:], rewards))[1]
        return (arms[:, None] == np.arange(3)).sum(axis=0)

    rewards = bandit.draw(key, runs * HORIZON).reshape(runs, HORIZON, 3)
    return np.asarray(jax.jit(jax.vmap(one_run))(jax.random.split(key, runs), rewards))


@pytest.mark.parametrize("name", ALL_POLICIES)
def test_any_rewritten_method_voids_a_policys_declarations_and_theorems(name):
    for method in methods_of(ALL_POLICIES[name]):
        policy = with_rewritten(ALL_POLICIES[name], method, lambda result: result)
        assert not any(getattr(policy, x, False) for x in DECLARATIONS), method
        bounds = gr.bounds.explain(policy, gr.Identity(), arms=2, horizon=10**6)
        upper = [x.name for x in bounds if x.kind == "minimax_upper" and x.value is not None]
        assert upper == ["T max g"], method


def test_a_subclass_that_rewrites_nothing_keeps_them():
    class Named(gr.MOSS):
        c: float = 5.0

        def describe(self):
            return "mine"

    class Informed(gr.MOSS):
        full_information = True

    class Hiding(gr.MOSS):
        bonus: object = eqx.field(static=True, kw_only=True)

    def upper(policy):
        return gr.bounds.minimax_upper(policy, gr.Identity(), arms=2, horizon=10**6)

    assert Named().monotone_bonus
    assert upper(Named()) == upper(gr.MOSS(5.0)) < upper(Informed()) == 10**6
    assert upper(Hiding(bonus=lambda count, t, setting: 0.0)) == 10**6


@pytest.mark.parametrize(("name", "method"), cases(ALL_POLICIES, quick=[("moss", "_counted")]))
def test_a_rewritten_policy_is_played_by_its_own_code(name, method, key):
    policy = with_rewritten(ALL_POLICIES[name], method, disturbed)
    is_gaussian = supports(policy, "gaussian")
    bandit = gr.Gaussian(MEANS, 0.2) if is_gaussian else gr.Bernoulli(MEANS)
    expected = pulls_by_its_steps(policy, bandit, jax.random.key(1), 2000)
    if expected.sum() < 2000 * HORIZON:
        with pytest.raises(ValueError, match="NaN"):
            gr.simulate(policy, bandit, horizon=HORIZON, runs=2000, key=key)
        return
    runs = gr.simulate(policy, bandit, horizon=HORIZON, runs=2000, key=key)
    assert_mean_is(runs.pulls, expected.mean(axis=0), 1.2 * stats.sem(expected) + 0.01)
    with contextlib.suppress(NotApplicable):
        exact = gr.exact_pulls(policy, bandit, horizon=HORIZON)
        assert_mean_is(runs.pulls, exact, 0.02)
    size = {"arms": 3, "horizon": HORIZON, "rewards": bandit, "key": key}
    regrets = runs.regret(gr.Power(2))
    least = regrets.mean() - 4 * stats.sem(regrets)
    assert gr.certified_upper(policy, gr.Power(2), **size).value > least
    assert gr.bounds.instance_upper(policy, bandit, gr.Power(2), horizon=HORIZON) > least - 1e-9


def mirrored(result):
    """Rewards, and other numbers, such that the best arm looks the worst."""
    is_number = isinstance(result, float | jax.Array) and jnp.result_type(result) != jnp.uint32
    return jnp.abs(1 - 1.0 * result) if is_number else result


@pytest.mark.parametrize(("name", "method"), cases(FAMILIES, quick=[("Bernoulli", "sample")]))
def test_a_rewritten_family_is_drawn_by_its_own_code(name, method, key):
    if method == "gaps":
        with pytest.raises(TypeError, match="must not rewrite gaps"):
            with_rewritten(FAMILIES[name], method, mirrored)
        return
    # A draw or a density that the family leaves at its default has no result to build on.
    is_default = methods_of(FAMILIES[name])[method] is vars(gr.RewardFamily).get(method)
    if is_default and method in ("sample_and_score", "draw_noise", "reward_from", "log_density"):
        pytest.skip(f"{name} does not write {method}")
    bandit = with_rewritten(FAMILIES[name], method, mirrored)
    assert not bandit.normal_rewards
    assert not bandit.subgaussian
    own = np.asarray(gr.RewardFamily.draw(bandit, jax.random.key(1), 20_000))
    runs = gr.simulate(gr.Uniform(), bandit, horizon=60, runs=1000, key=key)
    assert_mean_is(runs.reward_sums / runs.pulls, own.mean(axis=0), stats.sem(own) + 1e-6)
    regrets = gr.simulate(gr.UCB1(), bandit, horizon=20_000, runs=16, key=key).regret()
    upper = gr.bounds.instance_upper(gr.UCB1(), bandit, gr.Identity(), horizon=20_000)
    assert upper > regrets.mean() - 4 * stats.sem(regrets)
    with pytest.raises(NotApplicable):
        gr.exact_pulls(gr.MOSS(), bandit, horizon=60)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_rewritten_objective_is_scored_by_its_own_code_and_has_no_bound(name, key):
    bandit, original = gr.Gaussian(MEANS), OBJECTIVES[name]
    runs = gr.simulate(gr.MOSS(), bandit, horizon=HORIZON, runs=16, key=key, timed=original.metered)
    for method in methods_of(original):
        is_scoring = method in ("charges", "checked_charges", "terms", "checked_terms", "outcomes")
        objective = with_rewritten(original, method, lambda x, y=is_scoring: 7.0 * x if y else x)
        weights = np.full(16, 1 / 16)
        own = objective.terms(objective.outcomes(runs), weights).mean()
        factor = 7 if method == "checked_terms" else 1
        assert runs.estimate(objective).mean == pytest.approx(factor * own), method
        with pytest.raises(NotApplicable):
            gr.exact_regret(gr.MOSS(), bandit, objective, horizon=HORIZON)
        with pytest.raises(NotApplicable):
            gr.bounds.instance_upper(gr.MOSS(), bandit, objective, horizon=HORIZON)
        for certify in gr.certified_lower, lambda *x, **y: gr.certified_upper(gr.MOSS(), *x, **y):
            with pytest.raises(NotApplicable):
                certify(objective, arms=2, horizon=HORIZON, key=key)


class Fading(gr.KLUCB):
    def _threshold(self, count, t, setting):
        return 40 * jnp.log(jnp.maximum(setting.horizon / (t + 1), 1))


def test_a_certificate_that_the_third_release_saved_for_it_opens_as_conditional():
    path = Path(__file__).parents[1] / "stores" / "worst-case-format-1" / "own_policy.npz"
    worst = gr.WorstCase.load(path, policy=Fading())
    assert worst.upper_certificate.status.startswith("proved if")
    assert not worst.lower_certificate.conditions


def test_a_rewritten_threshold_is_certified_by_its_own_values(key):
    def index(means, counts, t):
        return means + np.sqrt(80 * np.log(500 / (t + 1)) / counts)

    mean, stderr = plain_regret(index, lambda gap, t: gap**2, [1, 0, 0], 500, 1.0, 200)
    found = gr.certified_upper(Fading(), gr.Power(2), arms=3, horizon=500, key=key)
    assert 50 < mean - 4 * stderr < found.value


class Squared(gr.Objective):
    def outcomes(self, runs, gaps=None):
        return super().outcomes(runs, gaps) ** 2


class TimedRisk(gr.Timed):
    def terms(self, outcomes, weights):
        return gr.CVaR(0.99).terms(outcomes, weights)


@pytest.mark.extended
def test_a_search_follows_rewritten_outcomes_and_has_no_certificate(key):
    # Explore-then-commit loses 5 gaps, or 35 if it errs, so the square's worst gap is the larger.
    gaps = np.linspace(0, 0.5, 501)
    errs = stats.norm.sf(gaps * np.sqrt(5 / 2) / 0.25)
    squares = gaps**2 * (25 + (35**2 - 25) * errs)
    size = {"arms": 2, "horizon": 40, "sigma": 0.25, "gap_range": (0, 0.5), "key": key}
    worst = gr.worst_case(gr.ExploreThenCommit(5), Squared(), **size)
    assert worst.regret == pytest.approx(squares.max(), rel=0.03, abs=4 * worst.stderr)
    risky = gr.worst_case(gr.MOSS(), TimedRisk(lambda gap, t: gap), **size, runs=32, steps=5)
    assert worst.certified_upper is risky.certified_upper is risky.minimax_upper is None


def test_a_result_above_its_certificate_is_an_error_for_any_objective(key, monkeypatch):
    from gregret_jax.search import bracket

    monkeypatch.setattr(bracket, "upper_certificate", lambda *_: gr.Certificate(7.0, "made up"))
    # Here the mean regret is at most 5, and the CVaR is about 9.
    with pytest.raises(RuntimeError, match="above the certified 7"):
        gr.worst_case(gr.Uniform(), gr.CVaR(0.99), arms=2, horizon=10, runs=16, steps=1, key=key)
