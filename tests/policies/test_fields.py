"""Hyperparameters, whose arrays are batches, and weights, whose are not."""

import custom_policies as custom
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from reference import assert_mean_is

import gregret_jax as gr

BANDIT = gr.Gaussian([0.6, 0.5, 0.2], 0.5)


class Scaled(gr.BonusPolicy):
    c: float = 1.0

    def bonus(self, count, t, setting):
        return setting.sigma * (self.c * count**-0.5 + self.c / count)


class Unmarked(gr.BonusPolicy):
    layer: jax.Array

    def bonus(self, count, t, setting):
        return (self.layer @ jnp.ones(8)).sum() / count


def pulls(policy, key, **options):
    return gr.simulate(policy, BANDIT, horizon=40, runs=64, key=key, **options).pulls


@pytest.mark.parametrize("batch", [[1, 2.0], (1.0, 2.0), pd.Series([1.0, 2.0], index=[7, 3])])
def test_a_sequence_in_a_hyperparameter_is_a_batch(batch, key):
    each = [pulls(Scaled(c), key) for c in (1.0, 2.0)]
    np.testing.assert_array_equal(pulls(Scaled(batch), key), each)


@pytest.mark.parametrize("weight", [0.5, 1.0])
def test_a_matrix_of_weights_is_one_policy(weight, key):
    played = pulls(custom.Linear(np.full((2, 2), weight)), key)
    np.testing.assert_array_equal(played, pulls(Scaled(2 * weight), key))


def test_an_unmarked_matrix_is_named(key):
    with pytest.raises(ValueError, match=r"layer \(8, 8\).*gr\.weights"):
        pulls(Unmarked(np.ones((8, 8))), key)


def test_weights_can_be_mapped_over(key):
    layers = jnp.stack([jnp.full((2, 2), 0.5), jnp.full((2, 2), 1.0)])
    mapped = jax.vmap(lambda layer: pulls(custom.Linear(layer), key))(layers)
    np.testing.assert_array_equal(mapped, pulls(Scaled([1.0, 2.0]), key))


@pytest.mark.extended
def test_the_gradient_of_a_network_policy_matches_finite_differences(key):
    policy, size = custom.Network(), {"horizon": 20}

    def regret(means, key):
        bandit = gr.Gaussian(means, 0.5)
        return gr.expected_regret(policy, bandit, gr.Step(0.01), runs=8192, key=key, **size)

    keys = jax.random.split(key, 32)
    slopes = jax.jit(jax.vmap(jax.grad(regret), (None, 0)))(jnp.array([0.7, 0.4]), keys)
    moved = gr.Gaussian([[0.7, 0.42], [0.7, 0.38]], 0.5)
    above, below = gr.simulate(policy, moved, runs=500_000, key=key, **size).regret(gr.Step(0.01))
    differences = (above - below) / 0.04
    error = differences.std() / len(differences) ** 0.5
    assert_mean_is(slopes[:, 1], differences.mean(), error, resolves=0.1)


def test_a_sweep_tells_weights_apart(tmp_path):
    def sweep(weight):
        spec = {"instances": [0.6, 0.3], "horizon": 30, "runs": 64}
        return gr.sweep(spec | {"policies": [custom.Linear(np.full((2, 2), weight))]}, tmp_path)

    assert [sweep(weight).reused for weight in (0.5, 0.6, 0.5)] == [0, 0, 1]


def test_a_class_whose_name_holds_int_is_no_number():
    class Interval(eqx.Module):
        low: float = 0.5

    class Bounded(gr.Greedy):
        interval: Interval = Interval()

    assert Bounded().interval == Interval(0.5)
