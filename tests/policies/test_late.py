"""`Batched` and `Delayed`, against a plain loop that holds rewards back."""

import custom_policies as custom
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean_is, extended
from reference_baselines import Players
from scipy import stats

import gregret_jax as gr
from gregret_jax import naming
from gregret_jax.policies import POLICIES

MEANS, HORIZON = np.array([0.8, 0.6, 0.1]), 60
WRAPPERS = {
    "batched": (lambda policy: gr.Batched(policy, size=13), lambda t: 13 * (t // 13)),
    "delayed": (lambda policy: gr.Delayed(policy, rounds=9), lambda t: t - 9),
    "unequal": (
        lambda policy: gr.Batched(policy, ends=[7, 30, 500]),
        lambda t: max(end for end in (0, 7, 30) if end <= t),
    ),
    "both": (lambda x: gr.Delayed(gr.Batched(x, batches=6), 4), lambda t: 10 * ((t - 4) // 10)),
}


class OwnThompson(gr.Policy):
    def init(self, setting, key):
        return jnp.ones((2, setting.arms))

    def select(self, state, key):
        return jax.random.beta(key, *state).argmax()

    def update(self, state, arm, reward):
        return state.at[:, arm].add(jnp.stack([reward, 1 - reward]))


class OwnExp3(custom.Exp3):
    rate: float = (2 * np.log(3) / (3 * HORIZON)) ** 0.5

    def chance_of(self, losses, arm):
        return jax.nn.softmax(-self.rate * losses)[arm]

    def update(self, losses, arm, reward, chance=None):
        chance = self.chance_of(losses, arm) if chance is None else chance
        return losses.at[arm].add((1 - reward) / chance)


INNER = {
    "ucb1": (gr.UCB1(), "ucb1"),
    "thompson": (gr.Thompson(), "thompson"),
    "exp3": (gr.Exp3(), "exp3"),
    "ucb-v": (gr.UCBV(), "ucb-v"),
    "own thompson": (OwnThompson(), "thompson"),
    "own exp3": (OwnExp3(), "exp3"),
}


def late_pulls(name, known_after, runs=20_000):
    players, waiting = Players(name, runs, 3, HORIZON, 0.5, False), []
    for t in range(HORIZON):
        while players.t < known_after(t):
            arms, rewards, players.chances = waiting[players.t]
            players.observe(arms, rewards)
        scores = players.scores()
        arms = (
            (scores == scores.max(axis=1, keepdims=True)) * players.rng.random((runs, 3))
        ).argmax(1)
        rewards = 1.0 * (players.rng.random(runs) < MEANS[arms])
        waiting.append((arms, rewards, getattr(players, "chances", None)))
    return sum(np.eye(3)[arms] for arms, _, _ in waiting)


def moments(pulls):
    return np.hstack([pulls / HORIZON, (pulls / HORIZON) ** 2])


def assert_same_law(pulls, expected):
    expected = moments(expected)
    assert_mean_is(moments(pulls), expected.mean(axis=0), stats.sem(expected), resolves=0.03)


@pytest.mark.parametrize(
    ("inner", "wrapper"),
    [
        pytest.param(
            *case,
            marks=[]
            if case in {("ucb1", "batched"), ("exp3", "delayed")}
            else [pytest.mark.extended],
        )
        for case in [
            (x, y) for x in INNER for y in WRAPPERS if y in ("batched", "delayed") or x == "exp3"
        ]
    ],
)
def test_it_agrees_with_a_plain_loop(inner, wrapper, key):
    (policy, name), (wrapped, known_after) = INNER[inner], WRAPPERS[wrapper]
    runs = gr.simulate(wrapped(policy), gr.Bernoulli(MEANS), horizon=HORIZON, runs=20_000, key=key)
    assert_same_law(runs.pulls, late_pulls(name, known_after))


@pytest.mark.parametrize(
    "name", extended("moss", "ucb2", "ftl", "explore-then-commit", "successive-elimination", "exp3")
)
def test_no_lateness_leaves_the_law_as_it_was(name, key):
    policy = POLICIES[name](**{"a": 0.5} if name == "successive-elimination" else {})
    size = {"bandit": gr.Bernoulli(MEANS), "horizon": HORIZON, "runs": 20_000}
    expected = gr.simulate(policy, **size, key=jax.random.key(1)).pulls
    for wrapped in gr.Batched(policy, size=1), gr.Delayed(policy, rounds=0):
        assert_same_law(gr.simulate(wrapped, **size, key=key).pulls, expected)


@pytest.mark.parametrize(
    "policy",
    extended(
        gr.ExploreThenCommit(5), gr.SuccessiveElimination(), gr.UCB2(), gr.SuccessiveRejects()
    ),
    ids=naming.label,
)
def test_a_policy_with_a_schedule_still_finds_the_best_arm(policy, key):
    bandit, size = gr.Gaussian(MEANS, 0.01), {"horizon": 600, "runs": 64, "key": key}
    for wrapped in gr.Batched(policy, size=17), gr.Delayed(policy, rounds=17):
        runs = gr.simulate(wrapped, bandit, **size)
        assert not runs.regret(gr.SimpleRegret()).any()
        assert policy.recommend or runs.pulls[:, 0].min() > 450


def test_a_deterministic_policy_keeps_to_one_arm_in_a_batch(key):
    policy, bandit = gr.Batched(gr.MOSS(), size=30), gr.Gaussian(MEANS)
    runs = gr.simulate(policy, bandit, horizon=120, runs=64, key=key, trajectory=True)
    first, *later = runs.actions.reshape(64, 4, 30).swapaxes(0, 1)
    assert_mean_is(np.eye(3)[first.ravel()], 1 / 3, resolves=0.15)
    assert not np.ptp(later, axis=-1).any()


def test_only_the_declarations_that_still_hold_are_passed_on(key):
    wrapped = gr.Delayed(gr.MOSS(), 3)
    assert (wrapped.shift_invariant, wrapped.symmetric) == (True, True)
    assert not gr.Batched(gr.Greedy(initial=0), 2).shift_invariant
    assert not gr.Batched(custom.ExploreThenCommit(), 2).symmetric
    size = {"horizon": 10_000, "key": key}
    with pytest.raises(ValueError, match="the leap engine needs"):
        gr.simulate(wrapped, gr.Gaussian(MEANS), **size, engine="leap")
    with pytest.raises(ValueError, match="does not support Gaussian"):
        gr.simulate(gr.Delayed(gr.Exp3(), 3), gr.Gaussian(MEANS), **size)
    assert gr.bounds.minimax_upper(wrapped, gr.Identity(), arms=3, horizon=10_000) == 10_000


def test_a_change_to_the_inner_code_is_seen(key):
    favourite = [0]

    class Fixed(gr.ScorePolicy):
        def score_arms(self, statistics, noise):
            return 1.0 * (jnp.arange(3) == favourite[0])

    for favourite[0] in (0, 2):
        runs = gr.simulate(gr.Delayed(Fixed(), 2), gr.Gaussian(MEANS), horizon=5, runs=2, key=key)
        assert (runs.pulls[:, favourite[0]] == 5).all()


class Unweighted(custom.Exp3):
    chance_of = OwnExp3.chance_of


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gr.Delayed(gr.UCB1(), -1), "the delay in rounds.*got -1"),
        (lambda: gr.Delayed(gr.UCB1(), 10**9), "at most 100,000"),
        (lambda: gr.Batched(gr.UCB1(), size=0), "size.*got 0"),
        (lambda: gr.Batched(gr.UCB1(), size=2.5), "whole number, got 2.5"),
        (lambda: gr.Batched(gr.UCB1(), size=2, batches=3), "size=2, batches=3"),
        (lambda: gr.Batched(gr.UCB1()), "exactly one of size, batches and ends"),
        (lambda: gr.Batched(gr.UCB1(), size=2, ends=[3]), r"size=2, .* ends=\(3,\)"),
        (lambda: gr.Batched(gr.UCB1(), ends=[100, 100]), "rise strictly, got 100 after 100"),
        (lambda: gr.Batched(gr.UCB1(), ends=[0, 5]), "each of ends.*got 0"),
        (lambda: gr.Batched(gr.UCB1(), ends=[]), "ends must list from 1"),
        (lambda: gr.Batched(gr.UCB1, 2), r"write UCB1\(\)"),
        (lambda: gr.Delayed(Unweighted(), 2), "must take chance=None"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_a_wrapped_policy_reads_back_from_its_name_and_its_file(tmp_path):
    inner = gr.Thompson(optimistic=True, prior_mean=gr.per_arm([0, 1]), prior_sd=2)
    policy = gr.Delayed(gr.Batched(inner, batches=5), 20)
    text = "delayed:20,policy=batched:batches=5,policy=thompson:optimistic=true,prior_sd=2,"
    gr.save_policy(policy, tmp_path / "late.npz")
    copies = naming.policy(text + "prior_mean=per-arm:0:1"), gr.load_policy(tmp_path / "late.npz")
    for copy in *copies, naming.policy(naming.describe(policy)):
        assert repr(copy) == repr(policy)


@pytest.mark.extended
def test_tuning_reaches_the_inner_policy(key):
    bandit, policy = gr.Gaussian([1, 0], 0.01), gr.Delayed(gr.EpsilonGreedy(0.5), 3)
    tuned = gr.tune(policy, gr.Identity(), bandit=bandit, horizon=200, runs=16, key=key)
    assert tuned.policy.rounds == 3
    assert tuned.policy.policy.epsilon == tuned.setting["epsilon"] < 0.01
