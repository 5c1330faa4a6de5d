"""Rare disasters wherever the product plays the runs, against closed forms and the formula."""

import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import gregret_jax as gr
from gregret_jax.sweeps import methods

ONCE, NEAR = gr.ExploreThenCommit(1), gr.Gaussian([0.9, 0.5], 0.1)
extended = pytest.mark.extended
HORIZON = 30_000


def committed(horizon, gap=1.0, sigma=0.177 * 2**0.5):
    """One pull of each arm, and by default a wrong commitment in 3 runs of 100,000."""
    return gap * (1 + (horizon - 2) * stats.norm.sf(gap / sigma))


def assert_near(mean, stderr, truth, resolves=0.2):
    assert abs(mean - truth) < 4 * stderr < 4 * resolves * truth


def test_a_lucky_worse_arm_is_measured(key):
    bandit = gr.Gaussian([1, 0], gr.per_arm([0.01, 0.25]))
    found = gr.measure(ONCE, bandit, horizon=HORIZON, key=key, rtol=0.04)
    assert_near(found.mean, found.stderr, committed(HORIZON, sigma=np.hypot(0.01, 0.25)), 0.04)


@extended
def test_any_of_several_arms_can_be_the_lucky_one(key):
    bandit = gr.Gaussian([0, 0, 1, 0, 0], gr.per_arm([0.25, 0.25, 0.001, 0.25, 0.25]))
    found = gr.measure(ONCE, bandit, horizon=HORIZON, key=key, rtol=0.03)
    assert_near(found.mean, found.stderr, 4 + (HORIZON - 5) * (1 - stats.norm.cdf(4) ** 4), 0.03)


@extended
def test_bernoulli_arms_near_the_edge(key):
    found = gr.measure(ONCE, gr.Bernoulli([1, 1e-4]), horizon=3000, key=key)
    assert_near(found.mean, found.stderr, 0.9999 * (1 + 2998 * 1e-4 / 2), 0.01)
    # The best arm's first 0 loses it for good, unless the other's is followed by a tie it wins.
    found = gr.measure(gr.Greedy(), gr.Bernoulli([1 - 9e-7, 0.5]), horizon=1e10, key=key, rtol=0.05)
    assert 2250 < found.mean < 4500


@extended
def test_a_prior_is_weighted(key):
    def prior(key):
        return gr.Gaussian(jnp.array([0.9, 0.5]) + jax.random.uniform(key), 0.1)

    found = gr.bayes_regret(gr.Greedy(), prior, horizon=10**8, key=key)
    assert_near(found.mean, found.stderr, gr.exact_regret(gr.Greedy(), NEAR, horizon=10**8), 0.12)


@pytest.mark.extended
def test_plain_errors_reach_what_the_runs_missed(key):
    # Only the first of these has a disaster.
    bandits, rounds = gr.Gaussian([[1.0, 0], [1, -9]], 0.177), [100, 10 * HORIZON]
    size = {"horizon": rounds[-1], "runs": 64, "key": key, "checkpoints": rounds}
    runs = gr.simulate(ONCE, bandits, **size)
    curve, truth = runs.curve(), committed(rounds[-1])
    assert curve.mean.tolist() == [[1, 1], [10, 10]]
    assert curve.dominated[:, -1].tolist() == runs.estimate().dominated.tolist() == [True, False]
    assert (truth - 1) / 3 < curve.stderr[0, -1] < 3 * truth
    assert curve.stderr[0, 0] < 0.02
    assert pickle.loads(pickle.dumps(runs)).regret().tolist() == runs.regret().tolist()


@extended
def test_plain_bernoulli_errors_reach_it_too(key):
    found = gr.simulate(gr.Greedy(), gr.Bernoulli([0.9999, 0.5]), horizon=1e8, key=key).estimate()
    assert found.dominated
    assert 3300 / 2 < found.stderr < 3300 * 2


@extended
def test_sound_estimates_are_left_alone(key):
    bandit, keys = gr.Gaussian([0.5, 0.4, 0.1], 0.5), jax.random.split(key, 20)
    runs = gr.simulate(gr.Thompson(), bandit, horizon=1000, key=keys)
    assert runs.estimate().dominated.sum() <= 2
    assert np.isclose(runs.estimate().stderr, stats.sem(runs.regret(), axis=-1)).sum() >= 18


@extended
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_the_expected_regret_and_its_slope(wrap, key):
    def regret(means, key):
        bandit = gr.Gaussian(means, 0.177)
        return gr.expected_regret(ONCE, bandit, gr.Identity(), horizon=HORIZON, key=key)

    both = wrap(jax.value_and_grad(regret))
    found = [both(jnp.array([1.0, 0.0]), each) for each in jax.random.split(key, 8)]
    values, slopes = (np.array(column) for column in zip(*found, strict=True))
    slope = (committed(HORIZON, 1 - 1e-6) - committed(HORIZON, 1 + 1e-6)) / 2e-6
    assert_near(values.mean(), stats.sem(values), committed(HORIZON), 0.05)
    assert_near(slopes[:, 1].mean(), stats.sem(slopes[:, 1]), slope, 0.1)


SPEC = {
    "policies": "greedy",
    "instances": [[0.9, 0.5], [0.9, -2]],
    "sigma": 0.1,
    "horizon": 1e8,
    "checkpoints": 2,
}


@extended
def test_a_sweep_weighs_its_regret_and_keeps_plain_pulls(tmp_path):
    gr.sweep(SPEC, tmp_path / "whole")
    data, pulls = (
        gr.load(tmp_path / "whole").squeeze(),
        gr.exact_pulls(gr.Greedy(), NEAR, horizon=1e8),
    )
    assert_near(data["regret"][0], data["stderr"][0], 0.4 * pulls[1])
    assert_near(data["curve"][0, 0], data["curve_stderr"][0, 0], 0.2 * pulls[1])
    assert (data["mean_pulls"][:, 1] < 1.1).all()
    assert (data["regret"][1], data["stderr"][1]) == (pytest.approx(2.9), 0)
    squared = gr.load(tmp_path / "whole", g=gr.Power(2)).squeeze()
    assert squared["regret"][0] == pytest.approx(0.4 * data["regret"][0].item())
    for runs in 100, 1024:
        gr.sweep(SPEC | {"runs": runs}, tmp_path / "parts")
    xr.testing.assert_allclose(gr.load(tmp_path / "parts")["regret"].squeeze(), data["regret"])


def test_an_old_simulation_that_could_hide_a_disaster_is_outdated():
    def part(horizon):
        pulls = np.array([[[horizon - 2, 2]]])
        return methods.PartKind("gaussian", "greedy", None, False, lambda: pulls)

    assert [methods.is_outdated(1, part(x)) for x in (100, 10**6)] == [False, True]
    assert not methods.is_outdated(methods.VERSION, part(10**6))


@extended
def test_the_command_weighs_by_default(gregret, tmp_path):
    line = f"run --policy greedy --means 0.9,0.5 --sigma 0.1 --horizon 1e8 --out {tmp_path}"
    found = json.loads(gregret(f"{line} --json")[1])
    assert found["weighted"]
    assert_near(found["regret"], found["stderr"], gr.exact_regret(gr.Greedy(), NEAR, horizon=1e8))
    assert gr.load(tmp_path)["regret"].item() == pytest.approx(found["regret"])


@extended
def test_a_pilot_finds_a_commitment_between_two_ends_of_tilts():
    policy, bandit = gr.ExploreThenCommit(5), gr.Gaussian([0.8, 0.5], 0.13)
    truth = 0.3 * (5 + 1990 * stats.norm.sf(0.3 * 2.5**0.5 / 0.13))
    for seed in range(12):
        found = gr.measure(policy, bandit, horizon=2000, key=jax.random.key(seed), rtol=0.005)
        assert_near(found.mean, found.stderr, truth, 0.006)


@extended
def test_an_exponential_arm_can_fall_to_a_far_smaller_one(key):
    found = gr.measure(ONCE, gr.Exponential([1, 1e-5]), horizon=20_000, key=key)
    assert_near(found.mean, found.stderr, 1 + 19_998e-5, 0.02)


@extended
def test_a_timed_g_is_weighted(gregret, key):
    g, truth = gr.Timed.burn_in(10), committed(HORIZON - 8) - 1
    runs = gr.simulate(
        ONCE, gr.Gaussian([1.0, 0], 0.177), horizon=HORIZON, runs=64, key=key, timed=g
    )
    assert truth / 3 < runs.estimate(g).stderr < 3 * truth
    line = "run --policy explore-then-commit:m=1 --means 1,0 --sigma 0.177 --horizon 3e4"
    found = json.loads(gregret(f"{line} --g burn-in:10 --json")[1])
    assert_near(found["regret"], found["stderr"], truth)
