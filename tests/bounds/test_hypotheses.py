"""Problems that break a hypothesis of a proof get a true certificate, a condition, or none."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from false_claims import (
    Dipping,
    Fading,
    FalselySymmetric,
    Laplace,
    Partial,
    Satisficing,
    minus_log,
    needle,
)
from plain_loop import moss, plain_regret

import gregret_jax as gr
from gregret_jax.bounds import NotApplicable
from gregret_jax.policies import ThresholdTable, declarations
from gregret_jax.problem import Problem


def assert_covers(certificate, regret):
    assert certificate.value > regret[0] - 4 * regret[1]
    assert not certificate.conditions


@pytest.mark.extended
def test_a_window_of_gaps_and_rounds_is_charged(key):
    def f(d, t):
        return 1.0 * ((d > 0.3) & (d < 0.39) & (t > 100) & (t < 130))

    true = plain_regret(moss(2, 200, 1.0), f, [0.31, 0], 200, 1.0)
    worst = gr.worst_case(gr.MOSS(), gr.Timed(f), arms=2, horizon=200, key=key, runs=64)
    assert_covers(worst.upper_certificate, true)
    assert worst.certified_upper <= 29
    assert worst.regret > true[0] - 4 * math.hypot(true[1], worst.stderr) > 5


@pytest.mark.extended
def test_a_threshold_that_moves_for_a_while_is_charged(key):
    def f(d, t):
        return d > jnp.where((t > 5500) & (t < 9900), 0.295, 0.39)

    size = {"arms": 2, "horizon": 10_000, "sigma": 0.13, "key": key}
    assert gr.certified_upper(gr.Greedy(), gr.Timed(f), **size).value >= 18
    # The least g_t is the step at 0.39, whatever rounds a sample would look at.
    flipped = gr.Timed(lambda d, t: d > jnp.where((t > 5) & (t < 9900) & (t != 77), 0.1, 0.39))
    assert gr.bounds.minimax_lower(flipped, arms=2, horizon=10_000) == pytest.approx(
        gr.bounds.minimax_lower(gr.Step(0.39), arms=2, horizon=10_000)
    )


def test_a_needle_is_charged_by_certificates_and_theorems(key):
    g, size = needle(0.30001, 0.30005), {"arms": 2, "horizon": 200}
    true = plain_regret(moss(2, 200, 1.0), lambda d, t: g(d), [0.30003, 0], 200, 1.0)
    assert true[0] > 40
    assert_covers(gr.certified_upper(gr.MOSS(), g, **size, key=key), true)
    for record in gr.bounds.explain(gr.MOSS(), g, **size):
        assert record.kind != "minimax_upper" or record.value is None or record.value > true[0]


@pytest.mark.extended
def test_a_peak_at_a_tiny_gap_is_charged_and_found(key):
    g = gr.PiecewiseLinear([(0, 0), (1e-9, 1), (2e-9, 0), (1, 0)])
    worst = gr.worst_case(gr.Uniform(), g, arms=3, horizon=100, key=key)
    assert worst.regret == pytest.approx(200 / 3, abs=4 * worst.stderr + 1e-9)
    assert worst.certified_upper >= 200 / 3


def test_an_unbounded_g_has_no_upper_bound(key):
    size = {"arms": 2, "horizon": 200}
    with pytest.raises(NotApplicable, match="grows without bound"):
        gr.certified_upper(gr.MOSS(), minus_log, **size, key=key)
    with pytest.raises(NotApplicable, match="grows without bound"):
        gr.bounds.minimax_upper(gr.MOSS(), minus_log, **size)
    with pytest.raises(NotApplicable, match="grows without bound"):
        gr.minimax(minus_log, arms=2, horizon=5, key=key)
    bounded = gr.certified_upper(
        gr.Uniform(), minus_log, arms=3, horizon=10, key=key, gap_range=(0.1, 1)
    )
    assert bounded.value == pytest.approx(10 * math.log(10))


@pytest.mark.extended
@pytest.mark.parametrize(
    ("g", "cause"),
    [
        (minus_log, "grows without bound"),
        (lambda d: d * jax.scipy.special.gammaln(d + 3), "operation lgamma"),
        (gr.Timed(lambda d, t: d * jax.scipy.special.gammaln(t + 3)), "operation lgamma"),
    ],
)
def test_a_search_says_why_it_has_no_upper_certificate(g, cause, key):
    worst = gr.worst_case(gr.MOSS(), g, arms=2, horizon=50, key=key, runs=32, steps=5)
    assert worst.certified_upper is worst.minimax_upper is None
    assert worst.regret > 0
    assert cause in repr(worst)


@pytest.mark.extended
def test_an_ordinary_function_is_certified_as_closely_as_a_transform(key):
    xs, ys, size = np.array([0, 0.1, 1]), np.array([0, 0, 0.9]), {"arms": 3, "horizon": 60}

    def g(d):
        same = jnp.exp(jnp.log(jnp.clip(jnp.interp(d, xs, ys), 1e-9, 5) ** 2) / 2)
        return jnp.where(d > 0.1, same, 0)

    own, built_in = (gr.certified_upper(gr.MOSS(), x, **size, key=key) for x in (g, gr.Hinge(0.1)))
    assert own.value == pytest.approx(built_in.value, rel=1e-3)
    assert (own.notes, own.conditions, own.status) == ((), (), "proved")


def test_a_false_declaration_is_found_by_its_test():
    problem = Problem.checked(3, 40, None, "gaussian")
    assert "shifted" in declarations.shift_fault(Satisficing(), problem)
    assert declarations.shift_fault(Partial(), problem) is None


def test_a_simulation_does_not_rely_on_a_false_declaration(key):
    bandit, size = gr.Gaussian([3.0, 2.5], 0.3), {"horizon": 50, "runs": 4, "key": key}
    # Both means are above its level, so it prefers the lower one, as it would not if centred.
    assert (gr.simulate(Satisficing(), bandit, **size).pulls[:, 1] > 35).all()
    with pytest.raises(ValueError, match="falls with t"):
        gr.simulate(Fading(), bandit, **size, engine="leap")


def test_a_pole_outside_the_range_does_no_harm(key):
    size = {"arms": 3, "horizon": 10, "gap_range": (0, 0.5), "key": key}
    assert gr.certified_upper(gr.Uniform(), lambda d: d / (1 - d), **size).value == pytest.approx(
        10, rel=2e-3
    )


def test_a_window_of_rounds_is_charged_for_its_own_rounds(key):
    timed = gr.Timed(lambda d, t: needle(0.3, 0.39)(d) * (t > 100) * (t < 130))
    assert gr.certified_upper(gr.Uniform(), timed, arms=3, horizon=200, key=key).value == 29


@pytest.mark.extended
def test_a_lopsided_table_is_bounded_in_both_orders(key):
    table = ThresholdTable(np.full((13, 13), -1.5))
    assert not table.symmetric
    assert ThresholdTable(np.triu(np.ones((4, 4)), 1) - np.tril(np.ones((4, 4)), -1)).symmetric
    true = plain_regret(lambda m, n, t: m + np.array([1.5, 0]), lambda d, t: d, [0, 1], 12, 1.0)
    assert_covers(gr.certified_upper(table, gr.Identity(), arms=2, horizon=12, key=key), true)


@pytest.mark.extended
def test_a_trained_table_is_not_certified_below_the_minimax_value(key):
    size = {"arms": 2, "horizon": 12, "sigma": 1.0, "key": key}
    solved = gr.minimax(gr.Identity(), **size)
    trained = gr.train(solved.policy, gr.Identity(), **size, optimizer=optax.adam(0.1), steps=24)
    assert solved.policy.symmetric
    assert not trained.policy.symmetric
    for means in ([0, 1], [1, 0]):
        true = gr.measure(trained.policy, gr.Gaussian(means), horizon=12, key=key, rtol=0.003)
        assert_covers(trained.worst.upper_certificate, (true.mean, true.stderr))
    assert trained.worst.certified_upper > solved.lower
    assert "best mean that is free" in repr(solved)


@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("policy", [Fading(), Dipping()])
def test_a_false_monotone_bonus_is_refused_on_every_family(policy, rewards, key):
    size = {"arms": 3, "horizon": 300, "rewards": rewards, "key": key}
    found = gr.certified_upper(policy, gr.Power(2), **size)
    assert (found.value, found.method) == (300, "T max g")
    assert "falls with t" in found.notes[0]


@pytest.mark.extended
def test_a_monotone_bonus_is_a_condition_where_it_cannot_be_read_in_full(key):
    short, long = (
        gr.certified_upper(Fading(0.0), gr.Power(2), arms=3, horizon=horizon, key=key)
        for horizon in (100, 5000)
    )
    assert short.status == "proved"
    assert long.status == "proved if Fading's bonus is monotone"


def test_a_bonus_that_jumps_is_certified(key):
    class Jumping(gr.BonusPolicy):
        monotone_bonus = True

        def bonus(self, count, t, setting):
            return 3.0 * (count < 300)

    found = gr.certified_upper(Jumping(), gr.Identity(), arms=3, horizon=1500, key=key)
    true = plain_regret(
        lambda m, n, t: m + 3 * (n < 300), lambda d, t: d, [1, 0, 0], 1500, 1.0, 200
    )
    assert_covers(found, true)
    assert found.value < 1.5 * true[0]


@pytest.mark.extended
def test_a_false_shift_invariance_is_refused_and_a_true_one_is_a_condition(key):
    size = {"arms": 2, "horizon": 30, "key": key}
    found = gr.certified_upper(Satisficing(), gr.Identity(), **size)
    assert found.method == "T max g"
    assert "not shift-invariant" in found.notes[0]
    with pytest.raises(ValueError, match="set shift_invariant = False"):
        gr.worst_case(Satisficing(), gr.Identity(), **size)
    found = gr.certified_upper(FalselySymmetric(), gr.Identity(), **size)
    assert found.status == "proved if FalselySymmetric is shift-invariant, with confidence 0.999"
    true = plain_regret(lambda m, n, t: m + np.array([0, 0.5]), lambda d, t: d, [0.6, 0], 30, 1.0)
    assert found.value > true[0]


@pytest.mark.extended
def test_symmetry_is_declared_inherited_and_tested(key):
    class Plain(gr.Thompson):
        pass

    class Fair(Partial):
        symmetric = True

    assert Plain().symmetric
    gr.check_policy(Fair(0.0), rewards="gaussian")
    with pytest.raises(ValueError, match="declared symmetric"):
        gr.check_policy(FalselySymmetric(), rewards="gaussian")
    with pytest.raises(ValueError, match="set symmetric = False"):
        gr.worst_case(FalselySymmetric(), gr.Identity(), arms=3, horizon=60, key=key)


@pytest.mark.extended
def test_an_unbounded_family_has_no_theorem_unless_it_declares_its_constant(key):
    class Declared(Laplace):
        subgaussian = True

    class Normal(gr.RewardFamily):
        support, sigma, normal_rewards = (-math.inf, math.inf), 1.0, True

        def sample(self, key, mean):
            return mean + jax.random.normal(key)

    with pytest.raises(NotApplicable, match="subgaussian"):
        gr.bounds.mm_theorem_3(Laplace([0.9, 0.1]), gr.Identity(), horizon=10_000)
    size = {"arms": 2, "horizon": 10**6, "key": key}
    assert (
        gr.bounds.instance_upper(gr.UCB1(), Laplace([0.9, 0.1]), gr.Identity(), horizon=10_000)
        == 8000
    )
    false = gr.certified_upper(gr.MOSS(), gr.Identity(), **size, rewards=Declared)
    assert false.method == "T max g"
    assert "not subgaussian" in false.notes[0]
    true = gr.certified_lower(gr.Identity(), arms=2, horizon=10**6, key=key, rewards=Normal)
    assert true.status.startswith("proved if Normal's rewards are normal")


@pytest.mark.extended
def test_the_notes_of_both_certificates_are_printed(key):
    worst = gr.worst_case(gr.MOSS(), gr.Identity(), arms=2, horizon=20, key=key, runs=16, steps=2)
    lower = dataclasses.replace(worst.lower_certificate, notes=("A note.",), conditions=("x",))
    text = repr(dataclasses.replace(worst, lower_certificate=lower))
    assert "A note." in text
    assert "(proved if x" in text


@pytest.mark.extended
def test_an_undeclared_bonus_is_certified_at_a_few_million_rounds(key):
    class Root(gr.BonusPolicy):
        def bonus(self, count, t, setting):
            return 2 / jnp.sqrt(count)

    found = gr.certified_upper(Root(), gr.Identity(), arms=3, horizon=1_100_000, key=key)
    one = gr.exact_regret(Root(), gr.Gaussian([1, 0.5, 0.5]), horizon=1_100_000)
    assert one < found.value < 0.1 * 1_100_000
