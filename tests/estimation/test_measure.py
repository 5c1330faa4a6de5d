"""Regrets that rare disasters dominate, against exact values."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from custom_policies import Laplace
from reference import assert_mean_is
from scipy import integrate, stats

import gregret_jax as gr
from gregret_jax._support.generator import box_muller, hashed
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.tilts import Tilts


def committing(best, worse, horizon):
    """The regret of one pull of each arm and then only the better-looking one."""
    lowest, highest = best.ppf(1e-12), worse.isf(1e-12)
    errs = integrate.quad(lambda x: best.pdf(x) * worse.sf(x), lowest, highest, points=[0.5])[0]
    return (best.mean() - worse.mean()) * (1 + (horizon - 2) * errs)


def stuck_for_good(separation):
    """Greedy's chance of giving up on the best of two arms after one pull, to a part in 100."""
    rng = np.random.default_rng(0)
    lowest = (rng.standard_normal((40_000, 300)).cumsum(axis=1) / np.arange(1, 301)).min(axis=1)
    return stats.norm.cdf(np.minimum(lowest, 0) - separation).mean()


def assert_near(measured, exact, exact_error=0.0):
    assert measured.weighted
    assert abs(measured.mean - exact) < 4 * np.hypot(measured.stderr, exact_error) < 0.15 * exact


@pytest.mark.parametrize(
    ("bandit", "laws"),
    [
        (gr.Gaussian([0.9, 0.1], 0.18), [stats.norm(0.9, 0.18), stats.norm(0.1, 0.18)]),
        pytest.param(
            gr.Gaussian([0.9, 0.1], gr.per_arm([0.25, 0.05])),
            [stats.norm(0.9, 0.25), stats.norm(0.1, 0.05)],
            marks=pytest.mark.extended,
        ),
        pytest.param(
            Laplace([0.9, 0.1]),
            [stats.laplace(0.9, 0.1), stats.laplace(0.1, 0.1)],
            marks=pytest.mark.extended,
        ),
        pytest.param(
            gr.Beta([0.8, 0.2], 8),
            [stats.beta(6.4, 1.6), stats.beta(1.6, 6.4)],
            marks=pytest.mark.extended,
        ),
    ],
)
def test_a_rare_wrong_commitment_is_measured_in_any_family(bandit, laws, key):
    measured = gr.measure(gr.ExploreThenCommit(1), bandit, horizon=200, key=key, rtol=0.03)
    assert_near(measured, committing(*laws, 200))


@pytest.mark.extended
def test_a_rare_wrong_commitment_on_bernoulli_arms(key):
    bandit, errs = gr.Bernoulli([0.002, 0.999]), 0.001 * 0.002 + (0.001 * 0.998 + 0.999 * 0.002) / 2

    class Committed(gr.ScorePolicy):
        def score_arms(self, statistics, noise):
            pulls = statistics.pulls
            return jnp.where((pulls == 0) | (pulls > 1), 2, statistics.means)

    measured = gr.measure(Committed(), bandit, horizon=200, key=key, rtol=0.03)
    assert_near(measured, 0.997 * (1 + 198 * errs))


@pytest.mark.extended
def test_greedy_loses_far_more_than_plain_runs_show(key):
    bandit, size = gr.Gaussian([0.9, 0.5], 0.1), {"horizon": 10**8, "key": key}
    plain = gr.simulate(gr.Greedy(), bandit, **size).estimate()
    assert plain.mean < 1
    assert plain.dominated
    measured = gr.measure(gr.Greedy(), bandit, **size)
    assert measured.reached
    assert measured.stderr <= 0.02 * measured.mean
    assert_near(measured, 0.4e8 * stuck_for_good(4), 6)


@pytest.mark.extended
@pytest.mark.parametrize("policy", [gr.UCB1(0.6), gr.UCB2(sigma=0.25)])
def test_weighted_runs_on_each_engine_agree_with_many_plain_ones(policy, key):
    bandit, size = gr.Gaussian([0.2, 1.0, 0.99, 0.4], 0.5), {"horizon": 600, "key": key}
    plain = gr.simulate(policy, bandit, runs=200_000, **size).estimate(gr.Hinge(0.1))
    for engine in "scan", "leap":
        # A pilot finds no need for tilts here, so they are asked for.
        sampler = Sampler(policy, bandit, 600, engine, (hinge := gr.Objective(g=gr.Hinge(0.1)),))
        chances = Tilts(bandit, bandit.gaps, 600, np).unfitted
        sample = sampler.draw(key, range(16_384), chances).sample
        found = sample.estimate(hinge)
        assert (
            abs(found.mean - plain.mean)
            < 4 * np.hypot(found.stderr, plain.stderr)
            < 0.03 * plain.mean
        )
        assert_mean_is(sample.weights, 1, resolves=0.06)


def test_it_stops_at_its_budget_and_says_so(key):
    bandit = gr.Gaussian([0.5, 0.4])
    measured = gr.measure(gr.UCB1(), bandit, horizon=50, key=key, rtol=1e-4, max_runs=100)
    assert (measured.runs, measured.reached, measured.weighted) == (100, False, False)
    assert "budget of 100 runs" in repr(measured)
    with pytest.raises(ValueError, match="rtol must be a share below 1"):
        gr.measure(gr.UCB1(), bandit, horizon=50, key=key, rtol=2)
    with pytest.raises(ValueError, match=r"batch.*\(2,\)"):
        gr.measure(gr.UCB1(), bandit, gr.Power([1, 2]), horizon=50, key=key)


@pytest.mark.extended
def test_the_command_line_measures_to_an_accuracy(gregret):
    line = "run --policy greedy --means 0.9,0.5 --sigma 0.1 --horizon 1e8 --rtol 0.05"
    found = json.loads(gregret(f"{line} --json")[1])
    assert found["reached"]
    assert found["regret"] == pytest.approx(0.4e8 * stuck_for_good(4), abs=4 * found["stderr"])
    assert "drop one" in gregret(f"{line} --out anywhere")[2]


@pytest.mark.extended
def test_compare_and_the_search_see_disasters(key):
    policies, bandit = [gr.Greedy(), gr.MOSS()], gr.Gaussian([0.9, 0.5], 0.1)
    last = gr.compare(policies, gr.Identity(), bandit=bandit, horizon=10**8, key=key)[-1]
    assert last.label == "greedy"
    assert last.regret == pytest.approx(0.4e8 * stuck_for_good(4), abs=4 * last.stderr)

    worst = gr.worst_case(gr.UCB1(0.3), gr.Hinge(0.1), arms=2, horizon=10**6, sigma=0.1, key=key)
    assert 17.5 < worst.regret < 22
    assert 0.12 < worst.gaps.max() < 0.145


HEAVY = {
    "ucb1 at 1": (gr.UCB1(1), gr.Gaussian([1, 0.2], 0.5), gr.Identity(), 1000),
    "greedy": (gr.Greedy(), gr.Gaussian([0.9, 0.5], 0.1), gr.Identity(), 10**8),
    "ucb1 at 0.3": (gr.UCB1(0.3), gr.Gaussian([1, 0.87], 0.1), gr.Hinge(0.1), 10**6),
}


@functools.cache
def truth(name):
    *problem, horizon = HEAVY[name]
    return gr.measure(*problem, horizon=horizon, key=jax.random.key(1000), rtol=0.005).mean


@pytest.mark.slow
@pytest.mark.parametrize("name", HEAVY)
def test_its_intervals_cover(name):
    *problem, horizon = HEAVY[name]
    each = [
        gr.measure(*problem, horizon=horizon, key=jax.random.key(n), rtol=0.04) for n in range(200)
    ]
    covered = np.mean([abs(x.mean - truth(name)) < 1.96 * x.stderr for x in each])
    print(f"{name}: {truth(name):.4g}, covered {covered:.1%}")
    assert covered >= 0.9


@pytest.mark.extended
def test_plain_intervals_are_flagged_where_they_would_not_cover(key):
    keys, bandit = jax.random.split(key, 100), gr.Gaussian([1, 0.2], 0.5)
    bold, usual = (
        gr.simulate(policy, bandit, horizon=1000, runs=1024, key=keys).estimate()
        for policy in (gr.UCB1(1), gr.UCB1())
    )
    misleads = (abs(bold.mean - bold.mean.mean()) > 1.96 * bold.stderr) & ~bold.dominated
    assert misleads.sum() <= 0.05 * (~bold.dominated).sum() + 1
    assert usual.dominated.mean() <= 0.05


def test_a_policys_normal_noise_reaches_past_six_standard_deviations():
    """The words for the radius that are nearest to 0 give the largest draws."""
    seeds = jnp.uint32(0), jnp.uint32(0)
    assert hashed(seeds, jnp.arange(1))[0] == 0
    assert box_muller(jnp.uint32(0), jnp.uint32(2**31 - 1)) > 6.6
    angle = hashed(seeds, jnp.arange(2))[1]
    assert gr.ArmNoise(seeds, 1).normal()[0] == box_muller(jnp.uint32(0), angle)


@pytest.mark.extended
def test_a_tail_that_is_small_but_noisy_does_not_move_the_peak():
    """Plain runs hide OCUCB's failures, and put the peak near a gap of 0.43, 5% too low."""
    problem, size = (gr.OCUCB(), gr.Hinge(0.1)), {"horizon": 1000, "key": jax.random.key(3)}
    budget = {"runs": 128, "steps": 30, "starts": 3, "certify": False}
    worst = gr.worst_case(*problem, arms=2, sigma=0.5, **size, **budget)
    grid = gr.instances.equal_gaps(2, np.array([0.27, 0.33]), sigma=0.5)
    plain = gr.simulate(problem[0], grid, **size, runs=100_000).estimate(problem[1])
    assert worst.settled
    assert worst.regret > plain.mean.max() - 3 * np.hypot(worst.stderr, plain.stderr.max())
