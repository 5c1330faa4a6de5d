"""The search on the formula, and the functions and commands that take it."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from reference import extended
from reference_bonus import Shaped

import gregret_jax as gr
from gregret_jax.exact.evaluator import Computed
from gregret_jax.problem import Problem

SMALL = {"arms": 3, "horizon": 60, "sigma": 0.5}


def steps(low, height, high):
    return lambda gap: jnp.where(gap >= high, 1.0, jnp.where(gap >= low, height, 0.0))


def test_the_demo_is_computed(key):
    worst = gr.worst_case(gr.MOSS(), gr.Power(0.5), arms=10, horizon=10_000, key=key, certify=False)
    assert (worst.engine, worst.final_runs, worst.settled) == ("exact", 0, True)
    assert worst.regret == pytest.approx(1578.7, rel=5e-4)
    assert 0 < worst.stderr < 2e-4 * worst.regret
    np.testing.assert_allclose(worst.gaps[1:], 0.0553, rtol=0.01)
    assert worst.history.gaps.shape == (50, 4, 10)
    assert "numerical error" in repr(worst)
    assert "1,578.7" in repr(gr.table(worst))


HARD = [
    (gr.MOSS(), gr.Identity(), 10, 300, 0.1, 9.175, [0.02] + [1] * 8),
    (gr.MOSS(0.25), steps(0.0156, 0.0228, 0.314), 3, 1000, 0.25, 12.43, [0.314] * 2),
    (gr.MOSS(0.25), steps(0.0325, 0.1649, 0.178), 20, 300, 0.1, 38.9, [0.0325] * 7 + [0.178] * 12),
    (gr.MOSS(0.25), gr.Power(2), 10, 300, 0.5, 12.914, [0.443] + [1] * 8),
]


@pytest.mark.parametrize("number", [0, *extended(1, 2, 3)])
def test_peaks_that_runs_miss_are_found(number, key):
    policy, g, arms, horizon, sigma, regret, gaps = HARD[number]
    size = {"arms": arms, "horizon": horizon, "sigma": sigma}
    worst = gr.worst_case(policy, g, **size, key=key, certify=False)
    assert worst.regret == pytest.approx(regret, rel=1e-3)
    np.testing.assert_allclose(worst.gaps[1:], gaps, rtol=0.03)


@pytest.mark.parametrize(
    ("told", "sigma", "arms", "horizon"),
    [
        (0.5, 0.05, 2, 20),
        *(
            pytest.param(*x, marks=pytest.mark.extended)
            for x in [(0.5, 0.01, 2, 20), (1, 0.01, 3, 40)]
        ),
    ],
)
def test_the_highest_tooth_is_found(told, sigma, arms, horizon, key):
    """With little noise the pulls fall in whole steps, and the regret peaks before each."""
    policy, size = gr.MOSS(sigma=told), {"arms": arms, "horizon": horizon, "sigma": sigma}
    worst = gr.worst_case(policy, gr.Identity(), **size, key=key, certify=False)
    bandits = gr.instances.equal_gaps(arms, np.linspace(0.3, 1, 141), sigma=sigma)
    assert gr.exact_regret(policy, bandits, horizon=horizon).max() < 1.001 * worst.regret


def test_equal_means_are_worst_if_every_gap_pays(key):
    worst = gr.worst_case(
        gr.MOSS(), lambda d: -1.0 * (d > 0), **SMALL, key=key, steps=2, certify=False
    )
    assert (worst.regret, worst.gaps.tolist()) == (0, [0, 0, 0])


def random_problem(seed):
    random = np.random.default_rng(seed)
    low, high = np.sort(np.round(10 ** random.uniform(-2, -0.1, 2), 4)) * [1, 1.1]
    height = round(low / high * 10 ** random.uniform(-0.7, 0.3), 4)
    g = [
        gr.Power(round(random.uniform(0.3, 2.5), 2)),
        gr.Hinge(low),
        steps(low, height, high),
        gr.PiecewiseLinear(np.transpose([[0, low, high, 1], [0, *random.random(3)]])),
    ][seed % 4]
    policy = [gr.MOSS(), gr.MOSS(0.25), gr.KLUCBPlusPlus(), gr.MOSS(1), Shaped("root", 0.2)][
        seed % 5
    ]
    size = {"arms": int(random.integers(2, 21)), "horizon": int(10 ** random.uniform(2, 3.5))}
    return policy, g, size | {"sigma": float(random.choice([0.1, 0.25, 0.5, 1]))}, [low, high]


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(x, marks=pytest.mark.extended if x < 2 else pytest.mark.slow)
        for x in range(100)
    ],
)
def test_no_grid_or_sampled_search_finds_a_costlier_instance(seed, key):
    policy, g, size, marks = random_problem(seed)
    worst = gr.worst_case(policy, g, **size, key=key, certify=False)
    sampled = gr.worst_case(policy, g, **size, key=key, certify=False, runs=64, final_runs=2)
    worse, levels = size["arms"] - 1, [*np.geomspace(0.004, 1, 20), *marks]
    grid = [
        [0] + [first] * count + [second] * (worse - count)
        for first, second in itertools.combinations(levels, 2)
        for count in range(worse + 1)
    ]
    gaps = np.unique([sampled.gaps, *grid], axis=0)
    evaluator = Computed(policy, g, Problem.checked(*size.values(), "gaussian"))
    rival = gaps[evaluator.estimate(gaps, np.ones(len(gaps))).regret.argmax()]
    bandit = gr.Gaussian(-rival, size["sigma"])
    assert gr.exact_regret(policy, bandit, g, horizon=size["horizon"]) < 1.001 * worst.regret


def test_given_starts_and_an_optimizer_decide_the_path(key):
    options = {"starts": [[0.05, 0.9]], "steps": 3, "optimizer": optax.sgd(0.1), "certify": False}
    worst = gr.worst_case(gr.MOSS(), gr.Identity(), **SMALL, **options, key=key)
    assert not worst.settled

    def log_regret(logs):
        bandit = gr.Gaussian(np.append(0, -np.exp(logs)), 0.5)
        return np.log(gr.exact_regret(gr.MOSS(), bandit, horizon=60))

    start = np.log([0.05, 0.9])
    slopes = [(log_regret(start + x) - log_regret(start - x)) / 0.02 for x in 0.01 * np.eye(2)]
    np.testing.assert_allclose(
        np.log(worst.history.gaps[1, 0, 1:]) - start, 0.1 * np.array(slopes), rtol=0.01
    )


@pytest.mark.extended
def test_runs_are_played_where_they_are_asked_for_or_needed(key):
    size = SMALL | {"key": key, "runs": 16, "steps": 2, "starts": 1, "certify": False}
    computed = gr.worst_case(gr.MOSS(), gr.Identity(), **size)
    sampled = gr.worst_case(gr.MOSS(), gr.Identity(), **size, engine="scan")
    assert (computed.engine, sampled.engine) == ("exact", "scan")
    on_its_instance = gr.exact_regret(gr.MOSS(), sampled.bandit, horizon=60)
    assert sampled.regret == pytest.approx(on_its_instance, abs=4 * sampled.stderr)
    assert on_its_instance <= computed.regret
    with pytest.raises(ValueError, match="depends on the round"):
        gr.worst_case(gr.UCB1(), gr.Identity(), **size, engine="exact")
    with pytest.raises(ValueError, match="leave out final_runs"):
        gr.worst_case(gr.MOSS(), gr.Identity(), **size, engine="exact", final_runs=10)
    with pytest.raises(ValueError, match="call exact_regret"):
        gr.simulate(gr.MOSS(), sampled.bandit, horizon=60, runs=2, key=key, engine="exact")


@pytest.mark.extended
def test_tuning_finds_the_least_of_the_computed_worst_cases(key):
    size = {"arms": 2, "horizon": 20, "sigma": 0.5, "key": key, "certify": False}
    tuned = gr.tune(gr.MOSS(), gr.Identity(), **size)
    assert tuned.worst.engine == tuned.default.engine == "exact"
    cs = tuned.setting["c"] * np.array([[0.8], [1], [1.25]])
    bandits = gr.Gaussian(np.linspace(0.2, 1, 41)[:, None] * [1, 0], 0.5)
    lower, at, higher = gr.exact_regret(gr.MOSS(cs), bandits, horizon=20).max(axis=1)
    assert tuned.worst.regret == pytest.approx(at, rel=1e-3)
    assert at < min(lower, higher)


@pytest.mark.extended
def test_computed_and_sampled_policies_share_a_ranking(key):
    policies = {"a": gr.MOSS(), "b": gr.MOSS(), "uniform": gr.Uniform()}
    first, second, last = gr.compare(policies, gr.Identity(), **SMALL, runs=16, key=key)
    assert (first.engine, first.tied, second.rank, last.rank) == ("exact", True, 1, 3)
    assert last.behind == pytest.approx(40 - first.regret, abs=4 * last.behind_stderr)
    bandit = gr.Gaussian([0.5, 0.1], gr.per_arm([0.3, 0.6]))
    ranking = gr.compare(
        [gr.MOSS(), gr.Greedy()], gr.Power(2), bandit=bandit, horizon=20, key=key, engine="exact"
    )
    for each in ranking:
        assert each.regret == gr.exact_regret(each.policy, bandit, gr.Power(2), horizon=20)
    assert [each.rank for each in ranking] == [1, 2]


def test_a_command_and_a_sweep_store_a_computed_search(gregret, tmp_path):
    line = "search --policy moss --arms 3 --horizon 60 --sigma 0.5 --no-certify --engine exact"
    found = json.loads(gregret(f"{line} --json --out {tmp_path / 'one'}")[1])
    spec = {"kind": "search", "policies": "moss", **SMALL, "search": {"certify": False}}
    gr.sweep(spec, tmp_path / "many")
    for folder in ("one", "many"):
        data = gr.load(tmp_path / folder)
        assert (data["engine"].item(), data["complete"].item()) == ("exact", True)
        assert data["regret"].item() == pytest.approx(found["regret"], rel=1e-5)
        assert f"{found['regret']:.2f}"[:-1] in repr(gr.table(data))
    assert gr.sweep(spec, tmp_path / "many").reused == 1


@pytest.mark.parametrize("number", extended(0, 1, 2, 3))
def test_the_sampled_search_finds_those_peaks_too(number):
    policy, g, arms, horizon, sigma, regret, _ = HARD[number]
    size = {"arms": arms, "horizon": horizon, "sigma": sigma, "key": jax.random.key(0)}
    worst = gr.worst_case(policy, g, **size, engine="scan", certify=False)
    assert gr.exact_regret(policy, worst.bandit, g, horizon=horizon) > 0.993 * regret


@pytest.mark.extended
def test_a_small_budget_keeps_equal_gaps():
    size = {"arms": 5, "horizon": 1000, "runs": 16, "steps": 10, "certify": False, "engine": "scan"}
    for seed in range(6):
        worst = gr.worst_case(gr.MOSS(), gr.Identity(), **size, key=jax.random.key(seed))
        assert len(set(worst.gaps[1:])) == 1


@pytest.mark.extended
def test_a_loss_in_one_round_is_found(key):
    g = gr.Timed(lambda gap, t: gap * (t == 2000))
    worst = gr.worst_case(gr.MOSS(), g, arms=2, horizon=2500, key=key, certify=False)
    assert worst.regret + 2 * worst.stderr > 0.015
