"""The accelerator's layout, run on the CPU, against the CPU's own.

Both draw the same noise, so nearly every run is the same run. That is a far sharper test than one
of their laws. Only the gamma sampler draws differently.
"""

import custom_policies as custom
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from custom_policies import Laplace
from reference import assert_mean_is

import gregret_jax as gr
from gregret_jax.engines import choice, compiled, driver, tiling
from gregret_jax.engines.accelerator import calibration
from gregret_jax.engines.accelerator.entrywise import Entrywise
from gregret_jax.engines.accelerator.fused import FusedScan
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.tilts import Tilts
from gregret_jax.policies import POLICIES
from gregret_jax.policies.base import supports

extended = pytest.mark.extended
# Narrow tiles, and calls of one stretch each.
SLOW_DEVICE = calibration.Calibration(1024, 1.0, 1024, 1.0)
MEANS, SIZE = [0.3, 0.7], {"horizon": 300, "runs": 700, "engine": "scan"}
OWN = "ExploreThenCommit", "Thompson", "Exp3", "Forgetful", "Network"
ALL = POLICIES | {f"own {name}": getattr(custom, name) for name in OWN}


@pytest.fixture
def on_both(monkeypatch, request):
    if "real_trips" not in request.fixturenames:
        # Short trips compile several times sooner.
        monkeypatch.setattr("gregret_jax.engines.accelerator.fused._ROUNDS_A_TRIP", 1)
    monkeypatch.setattr(tiling, "calibration", lambda arms: SLOW_DEVICE)
    monkeypatch.setattr(choice, "leap_price", lambda arms: 1.0)

    def results(call):
        for layout in "cpu", "accelerator":
            monkeypatch.setenv("GREGRET_LAYOUT", layout)
            yield call()

    return results


@pytest.fixture
def real_trips(monkeypatch):
    monkeypatch.setattr(compiled, "_cache", type(compiled._cache)(128))


def assert_same_runs(first, second):
    assert (np.asarray(first) == second).reshape(len(first), -1).all(axis=1).mean() > 0.98


@pytest.mark.parametrize("arms", [2, pytest.param(20, marks=extended)])
@pytest.mark.extended
def test_checkpoints_and_trajectories_need_no_pause(arms, real_trips, on_both, key, monkeypatch):
    rounds, stops, real = [300, 0, 1, 127, 128, 129, 128], [], driver._advance
    size = SIZE | {"key": key, "checkpoints": rounds, "trajectory": True}
    bandit = gr.Gaussian(np.linspace(0.3, 0.7, arms))

    def watched(engine, *arguments):
        if isinstance(engine, FusedScan):
            jax.debug.callback(lambda stop: stops.append(int(stop)), arguments[-2])
        return real(engine, *arguments)

    monkeypatch.setattr(driver, "_advance", watched)
    usual, fused = on_both(lambda: gr.simulate(gr.UCB1(), bandit, **size))
    assert set(stops) == {300}
    assert_same_runs(usual.actions, fused.actions)
    pulled = fused.actions[..., None] == np.arange(arms)
    counted = np.stack([pulled[:, :t].sum(axis=1) for t in rounds], axis=1)
    np.testing.assert_array_equal(fused.checkpoint_pulls, counted)
    paid = (pulled * fused.rewards[..., None]).sum(axis=1)
    np.testing.assert_allclose(fused.reward_sums, paid, atol=1e-3)


@extended
@pytest.mark.parametrize("name", ALL)
def test_every_policy_plays_the_same_runs(name, on_both, key):
    policy = ALL[name]()
    is_gaussian = supports(policy, "gaussian") and name != "own Exp3"
    bandit = gr.Gaussian(MEANS, 0.5) if is_gaussian else gr.Bernoulli(MEANS)
    size = SIZE | {"key": key, "horizon": 140}
    if name == "epsilon-ts":
        size["runs"] = 20_000
    usual, fused = on_both(lambda: gr.simulate(policy, bandit, **size).pulls)
    if name == "epsilon-ts":
        assert_mean_is(fused, usual.mean(axis=0), usual.std(axis=0) / len(usual) ** 0.5, 0.01)
    else:
        assert_same_runs(usual, fused)


@extended
@pytest.mark.parametrize("policy", [gr.UCB2(), gr.FollowTheLeader(), custom.Thompson()], ids=repr)
def test_many_arms_play_the_same_runs(policy, on_both, key):
    bandit = gr.Gaussian(np.linspace(0, 1, 20), 0.3)
    assert_same_runs(*on_both(lambda: gr.simulate(policy, bandit, **SIZE, key=key).pulls))


@extended
@pytest.mark.parametrize("bandit", [gr.Gaussian(MEANS, 0.5), Laplace(MEANS)])
def test_weighted_and_paired_runs_are_the_same(bandit, on_both, key):
    sampler = Sampler(gr.Greedy(), bandit, SIZE["horizon"], "scan", (gr.Objective(),), "arm")
    chances = Tilts(bandit, bandit.gaps, SIZE["horizon"], np).unfitted
    usual, fused = on_both(lambda: sampler.draw(key, range(SIZE["runs"]), chances).sample.weights)
    assert usual.min() < 0.01
    assert np.isclose(usual, fused, rtol=1e-2, atol=1e-4).mean() > 0.98


@extended
def test_a_traced_gradient_and_checkpoints_are_the_same(on_both, key):
    def regret(means):
        bandit = gr.Gaussian(means)
        early = gr.simulate(gr.MOSS(), gr.Gaussian(MEANS), **SIZE, key=key, checkpoints=[9, 200])
        value = gr.expected_regret(gr.MOSS(), bandit, gr.Power(2), **SIZE, key=key)
        return value, early.checkpoint_pulls

    usual, fused = on_both(lambda: jax.jit(jax.grad(regret, has_aux=True))(jnp.array(MEANS)))
    np.testing.assert_allclose(fused[0], usual[0], rtol=0.02)
    assert_same_runs(usual[1], fused[1])


class SloppyDivision(gr.ScorePolicy):
    """The arms tie in truth, and the first is two roundings high and the last two low."""

    def score_arms(self, statistics, noise):
        arms = statistics.setting.arms
        errors = 2 * ((np.arange(arms) == 0) * 1.0 - (np.arange(arms) == arms - 1))
        return jnp.float32(0.75 + 2.0**-24 * errors)


class InTurn(gr.ScorePolicy):
    def score_arms(self, statistics, noise):
        return 2.0**23 - statistics.counts


@pytest.mark.parametrize("arms", [3, pytest.param(20, marks=extended)])
def test_ties_stay_fair_when_division_is_approximate(arms, on_both, key):
    bandit = gr.Gaussian(np.zeros(arms))
    exact, fused = on_both(lambda: gr.simulate(SloppyDivision(), bandit, **SIZE, key=key).pulls)
    assert (exact[:, 0] == 300).all()
    assert_mean_is(fused, 300 / arms, resolves=0.05)


@extended
def test_large_whole_scores_do_not_tie_and_a_nan_is_reported(on_both, key):
    class Broken(gr.ScorePolicy):
        def score_arms(self, statistics, noise):
            return jnp.log(100 - statistics.counts)

    def play():
        with pytest.raises(ValueError, match="NaN index"):
            gr.simulate(Broken(), gr.Gaussian(MEANS), **SIZE, key=key)
        return gr.simulate(InTurn(), gr.Gaussian(MEANS), **SIZE, key=key).pulls

    assert all((pulls == 150).all() for pulls in on_both(play))


def test_a_function_of_entries_computes_what_the_arrays_do(key):
    def one_lane(x, i):
        rows = jnp.stack([x, x[::-1]]).T
        return (
            x[i]
            + x.at[i].add(2).max()
            + x.at[i - 1].set(9)
            + x.at[i + 2].get(mode="fill", fill_value=7),
            (rows * jnp.arange(2)).sum(axis=1)[1:]
            + jnp.sort(x)[1:]
            + jnp.concatenate([x, x])[1::3][:2],
        )

    def function(x, i, shared):
        return jax.vmap(one_lane, -1, -1)(x * shared, i)

    x, i = jax.random.normal(key, (3, 5)), jnp.array([0, 1, 2, 5, -1])
    entrywise = Entrywise(function, (x, i), jnp.float32(2))
    found = entrywise.joined(entrywise.apply(entrywise.split((x, i)), jnp.float32(2)))
    jax.tree.map(np.testing.assert_allclose, found, function(x, i, 2))


def test_a_mistyped_layout_is_named(key, monkeypatch):
    monkeypatch.setenv("GREGRET_LAYOUT", "gpu")
    with pytest.raises(ValueError, match=r"GREGRET_LAYOUT.*accelerator"):
        gr.simulate(gr.UCB1(), gr.Gaussian(MEANS), horizon=5, key=key)
