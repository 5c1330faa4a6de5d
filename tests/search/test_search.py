"""The search. test_constants.py derives the worst cases that are given as numbers."""

import custom_policies as custom
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from reference import assert_mean_is, exact_bernoulli_pulls
from scipy import optimize, stats

import gregret_jax as gr
from gregret_jax.estimation.surface import Surface

SMALL = {"arms": 5, "horizon": 1000}
either_engine = pytest.mark.parametrize("engine", ["exact", "scan"])


def two_steps(gap):
    return jnp.where(gap >= 0.5, 1, jnp.where(gap >= 0.01, 0.06, 0))


def seeds(slow):
    return [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, slow))]


@pytest.mark.parametrize("seed", seeds(20))
@pytest.mark.parametrize(
    ("g", "regret", "gap"), [(gr.Identity(), 84.3, 0.23), (gr.Power(0.5), 202.5, 0.13)]
)
def test_moss_worst_case(g, regret, gap, seed):
    worst = gr.worst_case(gr.MOSS(), g, **SMALL, engine="scan", key=jax.random.key(seed))
    assert worst.regret == pytest.approx(regret, rel=0.02)
    np.testing.assert_allclose(worst.gaps, [0, *[gap] * 4], rtol=0.2)
    assert worst.minimax_lower < worst.regret < worst.minimax_upper
    assert (worst.settled, worst.attained, worst.notes) == (True, True, ())
    assert worst.history.gaps.shape == (50, 4, 5)
    assert "from below" in str(worst)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_the_demo(seed):
    problem = {"arms": 10, "horizon": 1e4, "engine": "scan"}
    worst = gr.worst_case(gr.MOSS(), gr.Power(0.5), **problem, key=jax.random.key(seed))
    assert worst.regret == pytest.approx(1580, rel=0.02)
    np.testing.assert_allclose(worst.gaps[1:], 0.054, rtol=0.2)


@pytest.mark.parametrize("seed", seeds(10))
def test_unequal_gaps_on_the_jumps_of_a_callable(seed, key):
    problem = {"arms": 6, "horizon": 600, "sigma": 0.25}
    worst = gr.worst_case(gr.UCB1(), two_steps, **problem, key=jax.random.key(seed))
    assert worst.gaps.tolist() == [0, 0.01, 0.01, 0.5, 0.5, 0.5]
    assert worst.regret == pytest.approx(37.7, rel=0.01)
    assert worst.attained
    for bandit in worst.bandit, gr.Gaussian(jnp.array(worst.means), 0.25):
        again = gr.simulate(gr.UCB1(), bandit, horizon=600, runs=20_000, key=key)
        assert_mean_is(again.regret(two_steps), worst.regret, worst.stderr, resolves=0.01)


@pytest.mark.extended
def test_the_climb_alone_reaches_a_closed_form_maximum(key):
    def regret(gap):
        return gap * (10 + 180 * stats.norm.sf(gap * np.sqrt(5) / 0.5))

    peak = optimize.minimize_scalar(lambda x: -regret(x), bounds=(0, 0.4))
    worst = gr.worst_case(
        custom.ExploreThenCommit(10),
        gr.Identity(),
        arms=2,
        horizon=200,
        sigma=0.5,
        gap_range=(0, 0.4),
        starts=[[0.02]],
        runs=2048,
        key=key,
    )
    assert regret(worst.gaps.max()) > -0.99 * peak.fun
    assert abs(worst.regret - regret(worst.gaps.max())) < 4 * worst.stderr
    assert worst.minimax_lower is None


@pytest.mark.extended
def test_bernoulli_search_covers_the_best_mean(key):
    def exact(means):
        return exact_bernoulli_pulls("ftl", means, 12) @ (max(means) - np.array(means))

    grid = np.linspace(0, 1, 21)
    peak = max(exact([high, low]) for high in grid for low in grid[grid < high])
    worst = gr.worst_case(
        gr.FollowTheLeader(), gr.Identity(), arms=2, horizon=12, rewards="bernoulli", key=key
    )
    assert exact(worst.means) > 0.98 * peak
    assert abs(worst.regret - exact(worst.means)) < 4 * worst.stderr
    assert worst.minimax_lower is None


@pytest.mark.extended
def test_bernoulli_search_reaches_the_boundary(key):
    worst = gr.worst_case(
        gr.MOSS(), gr.Power(3), arms=2, horizon=40, rewards="bernoulli", runs=32, key=key
    )
    assert worst.means.tolist() == [1, 0]
    assert worst.regret == pytest.approx(exact_bernoulli_pulls("moss", [1, 0], 40)[1])


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(3))
def test_bernoulli_search_finds_the_highest_tooth(key, seed):
    """Against an arm of mean 0, pulls fall in whole steps, and the regret peaks before each."""
    bandits = gr.Bernoulli([[best, 0] for best in np.linspace(0.7, 1, 151)])
    runs = gr.simulate(gr.MOSS(), bandits, horizon=1000, runs=512, key=key)
    budget = {"runs": 96, "steps": 30, "starts": 3, "key": jax.random.key(seed)}
    worst = gr.worst_case(
        gr.MOSS(), gr.Power(2), arms=2, horizon=1000, rewards="bernoulli", **budget
    )
    assert worst.regret == pytest.approx(runs.estimate(gr.Power(2)).mean.max(), rel=0.01)


@pytest.mark.extended
def test_a_policy_that_favours_the_first_arm_meets_the_best_arm_last(key):
    always_first = custom.ExploreThenCommit(0)
    worst = gr.worst_case(always_first, gr.Identity(), arms=2, horizon=10, runs=16, key=key)
    assert (worst.regret, worst.gaps.tolist()) == (10, [1, 0])


@pytest.mark.parametrize(("g", "limit"), [(gr.Mistakes(), 0), (gr.Step(0.2), 0.2)])
@pytest.mark.extended
@either_engine
def test_a_supremum_that_is_only_approached_is_named(g, limit, key, engine):
    worst = gr.worst_case(gr.MOSS(), g, **SMALL, runs=128, engine=engine, key=key)
    assert not worst.attained
    assert f"tend to {limit}," in worst.notes[0]
    assert ((worst.gaps[1:] > limit) & (worst.gaps[1:] < limit + 1e-4)).all()
    if limit == 0:
        # The gaps are not quite 0, which only the formula can show.
        assert abs(worst.regret - 800) < (4 * worst.stderr if worst.final_runs else 0.2)


@pytest.mark.extended
@either_engine
def test_a_peak_on_a_kink_is_found_and_settled(key, engine):
    worst = gr.worst_case(
        gr.MOSS(), lambda d: jnp.minimum(d, 0.0371), **SMALL, runs=128, engine=engine, key=key
    )
    np.testing.assert_allclose(worst.gaps[1:], 0.0371, rtol=1e-3)
    assert worst.settled


@pytest.mark.extended
@either_engine
def test_a_narrow_far_peak_beats_a_broad_one(key, engine):
    def g(gap):
        return gap + 3 * jnp.exp(-(((gap - 0.8137) / 0.002) ** 2))

    worst = gr.worst_case(gr.MOSS(), g, **SMALL, runs=128, engine=engine, key=key)
    np.testing.assert_allclose(worst.gaps[1:], 0.8137, atol=5e-4)


@either_engine
def test_a_stalled_search_says_so_and_uses_the_given_optimizer(key, engine):
    reports = []
    worst = gr.worst_case(
        gr.MOSS(),
        gr.Identity(),
        **SMALL,
        starts=[[0, 0.02, 0.02, 0.02, 0.02]],
        optimizer=optax.sgd(0.0),
        steps=3,
        engine=engine,
        key=key,
        progress=reports.append,
    )
    np.testing.assert_allclose(worst.history.gaps[..., 1:], 0.02)
    assert not worst.settled
    assert "did not confirm" in str(worst)
    assert reports == sorted(reports)
    assert reports[-1] == 1


@pytest.mark.extended
def test_the_reported_regret_is_not_the_luck_that_chose_the_winner(key):
    # Every instance in this range costs the same, so a reused maximum would be about 2 errors high.
    errors = []
    for each in jax.random.split(key, 16):
        worst = gr.worst_case(
            gr.UCB1(0),
            gr.Mistakes(),
            arms=2,
            horizon=3,
            gap_range=(1e-9, 1e-6),
            steps=1,
            runs=2,
            key=each,
        )
        errors.append((worst.regret - 1.5) / worst.stderr)
    assert abs(np.mean(errors)) < 0.75


@pytest.mark.extended
def test_a_long_search_spends_little_on_near_ties(key, monkeypatch):
    tried, play = [], Surface._play

    def spy(self, gaps, *arguments, **keywords):
        if self._problem.horizon == 1e9:
            tried.append(gaps[:, 1:].min())
        return play(self, gaps, *arguments, **keywords)

    monkeypatch.setattr(Surface, "_play", spy)
    problem = {"arms": 3, "horizon": 1e9, "sigma": 0.5, "engine": "leap"}
    worst = gr.worst_case(gr.MOSS(), gr.Power(2), **problem, runs=32, key=key)
    assert (worst.engine, worst.gaps[1:].min() > 0.7) == ("leap", True)
    assert worst.minimax_lower < worst.regret < worst.minimax_upper
    assert min(tried) > 1e-3


@pytest.mark.extended
@either_engine
def test_the_same_key_repeats_the_search(key, engine):
    first, second = (
        gr.worst_case(gr.MOSS(), gr.Identity(), **SMALL, steps=2, runs=32, engine=engine, key=key)
        for _ in "12"
    )
    assert (first.regret, first.gaps.tolist()) == (second.regret, second.gaps.tolist())
