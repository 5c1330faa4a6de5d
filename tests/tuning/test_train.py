import json

import custom_policies as custom
import jax
import numpy as np
import optax
import pytest
from scipy import special

import gregret_jax as gr
from gregret_jax.tuning.coordinates import Coordinates


def test_the_flexible_bonus_is_its_formula_and_starts_as_ocucb():
    shape = np.random.default_rng(0).normal(size=(5, 3)) / 5
    setting, count, t = gr.Setting(4, 1000.0, 0.3), 37.0, 420.0
    usual = float(gr.OCUCB(2, 1.5).bonus(count, t, setting))
    assert float(gr.FlexibleUCB().bonus(count, t, setting)) == pytest.approx(usual)
    r = np.sqrt(count * 4 / 1000)
    c = np.append(special.eval_legendre(range(4), (1 - r) / (1 + r)), count**-0.5)
    s = special.eval_legendre(range(3), 2 * np.sqrt(1 - t / 1000) - 1)
    found = float(gr.FlexibleUCB(shape).bonus(count, t, setting))
    assert found == pytest.approx(usual * (1 + c @ shape @ s), rel=1e-5)


def test_coordinates_reach_every_number_and_weight_but_sigma():
    coordinates = Coordinates(gr.OCUCB(sigma=0.3), 100)
    start, far = (coordinates.policy(np.full(2, x)) for x in (0, -9))
    assert (start.alpha, start.psi, far.alpha, far.psi, far.sigma) == (3, 2, 0.25, 1, 0.3)
    assert coordinates.policy(coordinates.allowed(np.full(2, -9.0)) + 0.1).psi > 1
    assert Coordinates(gr.ExploreThenCommit(), 100).policy(np.zeros(1)).m == 10
    network = custom.Network()
    coordinates = Coordinates(network, 100)
    assert coordinates.size == 2 * 8 + 8 + 8 + 1
    moved = coordinates.policy(np.ones(coordinates.size)).net.layers[0].weight
    np.testing.assert_allclose(moved, network.net.layers[0].weight + 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("policy", "changes", "message"),
    [
        (gr.Greedy(), {}, "no number or weight"),
        (gr.UCB1([1, 2]), {}, "takes one policy"),
        (gr.UCB1(), {"steps": 0}, "steps"),
        (gr.UCB1(), {"optimizer": optax.lbfgs()}, "only gradients"),
        (gr.Exp3(), {}, "does not support Gaussian"),
    ],
)
def test_bad_input_is_refused_before_any_run(policy, changes, message, key):
    with pytest.raises((ValueError, TypeError), match=message):
        gr.train(policy, gr.Identity(), arms=3, horizon=50_000, key=key, **changes)


@pytest.mark.extended
def test_training_comes_close_to_the_solved_value(key):
    """UCB1 starts far above Kolnogorov's 0.6517 sigma sqrt(T), which no policy can beat.

    On a grid of its constant and of gaps, plain runs give UCB1 at best 1.088 times that.
    """
    fractions, least = [], 0.6517 * 0.5 * 50**0.5
    problem = {"arms": 2, "horizon": 50, "sigma": 0.5, "key": key, "progress": fractions.append}
    trained = gr.train(gr.UCB1(8), gr.Identity(), **problem, steps=40, runs=64, certify=False)
    assert trained.default.regret > 1.6 * least
    assert (
        least - 4 * trained.worst.stderr
        < trained.worst.regret
        < 1.088 * least + 3 * trained.worst.stderr
    )
    assert trained.history.regret.shape == (40,)
    assert trained.history.pool[-1] > trained.history.pool[0]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.extended
def test_a_users_network_is_trained_saved_and_named(gregret, tmp_path):
    problem = "--arms 3 --horizon 40 --sigma 0.5 --runs 32 --no-certify"
    saved = f"custom_policies.Network@{tmp_path}/net.npz"
    status, out, _ = gregret(
        f"train --policy custom_policies.Network {problem} --steps 3 --save {tmp_path}/net.npz"
    )
    assert (status, f"--policy {saved}" in out) == (0, True)
    loaded = gr.load_policy(tmp_path / "net.npz", like=custom.Network())
    assert (loaded.net.layers[0].weight != custom.Network().net.layers[0].weight).all()
    found = json.loads(gregret(f"run --policy {saved} --means 0.5,0.1 --horizon 40 --json")[1])
    direct = gr.simulate(
        loaded, gr.Gaussian([0.5, 0.1]), horizon=40, runs=found["runs"], key=jax.random.key(0)
    )
    assert found["regret"] == pytest.approx(direct.regret().mean())


@pytest.mark.slow
def test_ten_arms_are_bracketed_within_a_quarter(key):
    best = gr.minimax(gr.Identity(), arms=10, horizon=300, sigma=0.5, key=key)
    assert best.lower < best.upper < min(0.94 * 0.5 * 3000**0.5, 1.25 * best.lower)


def test_a_number_stays_within_what_its_class_allows():
    class Mixed(gr.Greedy):
        share: float = 0.8
        scale: float = 1.0

        def __check_init__(self):
            if not 0 <= self.share <= 1:
                raise ValueError("share must be in [0, 1]")

    far = Coordinates(Mixed(), 100).policy(np.full(2, 0.2))
    assert 0.99 < far.share <= 1
    assert far.scale > 4
