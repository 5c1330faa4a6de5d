"""Every policy, built in or not, has on each engine the law that its three steps define."""

import custom_policies as custom
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean_is

import gregret_jax as gr
from gregret_jax.policies import POLICIES
from gregret_jax.policies.base import supports

EXAMPLES = {
    f"own {name}": kind
    for name, kind in vars(custom).items()
    if isinstance(kind, type) and issubclass(kind, gr.Policy)
}
LEAPING = {
    *("ucb1", "moss", "moss-anytime", "single-pull-ucb2", "ucb2", "asymptotic-ucb", "greedy"),
    *("kl-ucb", "kl-ucb++", "bayes-ucb", "own Doubling", "own Linear"),
}
IN_THE_DEFAULT_SUITE = {"ucb2", "thompson", "own Forgetful"}
MEANS, SIGMA, HORIZON, RUNS = np.array([0.3, 0.7, 0.5]), 0.4, 60, 20_000


def by_its_steps(policy, rewards, key):
    """Each run's pulls, from a plain loop round `init`, `select` and `update`."""
    sigma = SIGMA if rewards == "gaussian" else 0.5

    def one_round(state, key):
        own, noise = jax.random.split(key)
        arm = policy.select(state, own)
        if rewards == "gaussian":
            paid = MEANS + SIGMA * jax.random.normal(noise, MEANS.shape)
        else:
            paid = jax.random.bernoulli(noise, MEANS).astype(float)
        return policy.update(state, arm, paid if policy.full_information else paid[arm]), arm

    def one_run(key):
        first, rest = jax.random.split(key)
        horizon = HORIZON if policy.static_horizon else jnp.float32(HORIZON)
        state = policy.init(gr.Setting(len(MEANS), horizon, sigma, rewards), first)
        arms = jax.lax.scan(one_round, state, jax.random.split(rest, HORIZON))[1]
        return jnp.bincount(arms, length=len(MEANS))

    return np.asarray(jax.jit(jax.vmap(one_run))(jax.random.split(key, RUNS)))


def moments(pulls):
    shares = pulls / HORIZON
    return np.hstack([shares, shares**2])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in IN_THE_DEFAULT_SUITE else [pytest.mark.extended])
        for name in POLICIES | EXAMPLES
    ],
)
def test_each_engine_plays_the_law_of_the_steps(name, key):
    policy = (POLICIES | EXAMPLES)[name]()
    is_gaussian = supports(policy, "gaussian") and name != "own Exp3"
    bandit = gr.Gaussian(MEANS, SIGMA) if is_gaussian else gr.Bernoulli(MEANS)
    stepped = moments(by_its_steps(policy, "gaussian" if is_gaussian else "bernoulli", key))
    expected = stepped.mean(axis=0), stepped.std(axis=0) / RUNS**0.5
    size = {"horizon": HORIZON, "runs": RUNS, "key": jax.random.key(1)}

    assert_mean_is(moments(gr.simulate(policy, bandit, **size).pulls), *expected, resolves=0.04)
    if name in LEAPING:
        leapt = gr.simulate(policy, bandit, **size, engine="leap")
        assert_mean_is(moments(leapt.pulls), *expected, resolves=0.04)
    else:
        with pytest.raises(ValueError, match="the leap engine needs"):
            gr.simulate(policy, bandit, **size, engine="leap")


class Flip:
    def index(self, means, counts, t, setting):
        return -means


class Mixed(Flip, gr.UCB1):
    pass


@pytest.mark.parametrize("parent", [gr.KLUCB, gr.IMED, gr.UCB2, gr.AdaUCB])
def test_an_index_written_over_a_built_in_is_the_one_played(parent, key):
    class Contrary(parent):
        def index(self, means, counts, t, setting):
            return -means

    pulls = gr.simulate(Contrary(), gr.Bernoulli([1.0, 0.0]), horizon=200, runs=8, key=key).pulls
    assert (pulls == [1, 199]).all()


def test_an_index_that_would_never_be_called_is_refused():
    with pytest.raises(TypeError, match="which Thompson never calls"):
        type("Contrary", (gr.Thompson,), {"index": lambda self, means, *_: -means})
    assert not isinstance(gr.Thompson(), gr.IndexPolicy)


def test_a_mixed_in_index_is_played_on_every_engine_that_accepts_it(key):
    bandit, size = gr.Gaussian([0.9, 0.1], 0.01), {"runs": 8, "key": key}
    assert (gr.simulate(Mixed(), bandit, horizon=50_000, **size).pulls == [1, 49_999]).all()
    with pytest.raises(ValueError, match="the leap engine needs"):
        gr.simulate(Mixed(), bandit, horizon=200, engine="leap", **size)
