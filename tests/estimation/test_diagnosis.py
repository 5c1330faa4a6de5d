"""The policy checker."""

import custom_policies as custom
import jax
import jax.numpy as jnp
import pytest

import gregret_jax as gr
from gregret_jax.policies import POLICIES


@pytest.mark.extended
@pytest.mark.parametrize("name", POLICIES)
def test_every_built_in_policy_passes_the_checker(name):
    assert gr.check_policy(POLICIES[name]()) is None


class FloatArm(custom.Exp3):
    def select(self, losses, key):
        return losses[0]


class Drifting(custom.ExploreThenCommit):
    def init(self, setting, key):
        return jnp.zeros(setting.arms, int), jnp.int32(0)

    def update(self, state, arm, reward):
        return state[0] + reward * jax.nn.one_hot(arm, 3), state[1] + 1


class Untraceable(gr.BonusPolicy):
    def bonus(self, count, t, setting):
        return 1.0 if count < 5 else 0.0


class Entropic(gr.IndexPolicy):
    def index(self, means, counts, t, setting):
        return means * jnp.log(means)


class Fading(gr.BonusPolicy):
    monotone_bonus = True

    def bonus(self, count, t, setting):
        return 1 / jnp.sqrt(count * t)


class Optimist(gr.IndexPolicy):
    shift_invariant = True

    def index(self, means, counts, t, setting):
        return (means * counts + 1) / (counts + 1)


@pytest.mark.parametrize(
    ("policy", "rewards", "message"),
    [
        (FloatArm(), "bernoulli", "select returns float32"),
        (Drifting(), "bernoulli", r"turns state\[0\] from int32 \(3,\) into float32"),
        (Untraceable(), "bernoulli", "cannot be traced"),
        (Entropic(), "bernoulli", "a NaN decides its choice in round 2"),
        (custom.ExploreThenCommit(), "bernoulli", "favours arm 0"),
        pytest.param(Fading(), "gaussian", "falls with t", marks=pytest.mark.extended),
        pytest.param(Optimist(), "gaussian", "rewards are shifted", marks=pytest.mark.extended),
    ],
)
def test_the_checker_names_the_fault(policy, rewards, message):
    with pytest.raises(ValueError, match=message):
        gr.check_policy(policy, rewards=rewards)
