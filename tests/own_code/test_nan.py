"""A NaN that reaches the choice of an arm is an error, and one that is masked first is not."""

import custom_policies as custom
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import extended

import gregret_jax as gr

BANDIT = gr.Gaussian([0.5, 0.9], 0.1)


def chances(means):
    weights = jnp.exp(means / 0.005)
    return weights / weights.sum()


def at_random(is_best, key):
    return jnp.where(is_best, jax.random.uniform(key, (2,)), -1).argmax()


# In each of these, exp overflows once an arm has paid more than 0.44.
SPOILT = {
    "categorical": lambda means, key: jax.random.categorical(key, jnp.log(chances(means))),
    "choice": lambda means, key: jax.random.choice(key, 2, p=chances(means)),
    "coin": lambda means, key: jax.random.bernoulli(key, chances(means)[0]).astype(int),
    "ties": lambda means, key: at_random(chances(means) == chances(means).max(), key),
    "mask": lambda means, key: (chances(means) == chances(means).max()).argmax(),
    "sort": lambda means, key: jnp.argsort(chances(means))[-1],
    "rounding": lambda means, key: jnp.round(chances(means).max()).astype(int),
    "branch": lambda means, key: jax.lax.cond(means[0] < 9, lambda: chances(means).argmax(), int),
}
# In each of these, the mean of an unpulled arm is NaN.
MASKED = {
    "where": lambda means, counts: jnp.where(counts == 0, jnp.inf, means).argmax(),
    "nan_to_num": lambda means, counts: jnp.nan_to_num(means, nan=9).argmax(),
    "isnan": lambda means, counts: jnp.where(jnp.isnan(means), 9, means).argmax(),
    "comparison": lambda means, counts: jnp.where(means < 9, means, 9).argmax(),
    "fmin": lambda means, counts: jnp.fmin(means, 9).argmax(),
    "first pulls": lambda means, counts: jnp.where(counts.all(), means.argmax(), counts.argmin()),
    "branch": lambda means, counts: jax.lax.cond(counts.all(), means.argmax, counts.argmin),
    "and": lambda means, counts: ((counts == 0) | ((counts > 0) & (means > 0.7))).argmax(),
}


class Choosing(gr.Policy):
    name: str = eqx.field(static=True)

    def init(self, setting, key):
        return jnp.zeros(2), jnp.zeros(2)

    def select(self, state, key):
        sums, counts = state
        return SPOILT[self.name](sums / jnp.maximum(counts, 1), key)

    def update(self, state, arm, reward):
        return state[0].at[arm].add(reward), state[1].at[arm].add(1)


class Masking(Choosing):
    def select(self, state, key):
        return MASKED[self.name](state[0] / state[1], state[1])


class ChoosingInItsScores(gr.ScorePolicy):
    def score_arms(self, statistics, noise):
        return jax.nn.one_hot(SPOILT["categorical"](statistics.means, noise.key()), 2)


@pytest.mark.parametrize("name", ["categorical", *extended(*list(SPOILT)[1:])])
def test_a_nan_that_decides_is_an_error(name, key):
    with pytest.raises(ValueError, match="NaN that reaches its choice"):
        gr.simulate(Choosing(name), BANDIT, horizon=50, runs=16, key=key)


@pytest.mark.parametrize("name", ["where", *extended(*list(MASKED)[1:])])
def test_a_masked_nan_is_no_error(name, key):
    pulls = gr.simulate(Masking(name), gr.Gaussian([0.5, 0.9], 0.01), horizon=50, runs=16, key=key)
    assert (pulls.pulls == [1, 49]).all()


@pytest.mark.parametrize(
    "policy", extended(ChoosingInItsScores(), gr.Batched(Choosing("categorical"), 3))
)
def test_it_is_found_in_scores_and_inside_a_wrapper(policy, key):
    with pytest.raises(ValueError, match="NaN that reaches its choice"):
        gr.simulate(policy, BANDIT, horizon=50, runs=16, key=key)
    traced = jax.jit(lambda: gr.simulate(policy, BANDIT, horizon=50, runs=16, key=key).regret())
    assert np.isnan(traced()).all()


@pytest.mark.extended
def test_the_checker_names_the_nan_and_not_the_ties():
    class Boltzmann(custom.Thompson):
        def select(self, state, key):
            return SPOILT["categorical"](state[0] / state[1], key)

    with pytest.raises(ValueError, match="a NaN decides its choice") as error:
        gr.check_policy(Boltzmann())
    assert "ties" not in str(error.value)


@pytest.mark.extended
def test_late_importance_weights_that_turn_nan_point_to_chance_of(key):
    bandit = gr.Bernoulli([0.6, 0.5, 0.4])
    with pytest.raises(ValueError, match=r"NaN.*Exp3.*chance_of"):
        gr.simulate(gr.Delayed(custom.Exp3(), 100), bandit, horizon=2000, runs=64, key=key)
