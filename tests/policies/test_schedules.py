"""Under late feedback, a policy with a schedule follows it by the pulls that it has made."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean_is
from scipy import stats

import gregret_jax as gr
from gregret_jax import naming
from gregret_jax.sweeps.spec import read_spec

MEANS = np.array([0.45, 0.6, 0.5, 0.2, 0.55])
# Each policy's phases for 100 rounds on those five arms, from its paper's formula.
PHASES = {
    "explore-then-commit": (gr.ExploreThenCommit(4), [20]),
    "sequential-halving": (gr.SequentialHalving(), [30, 63, 95]),
    "successive-rejects": (gr.SuccessiveRejects(), [55, 67, 79, 97]),
}


def test_explore_then_commit_explores_once_in_one_batch(key):
    policy, bandit = gr.Batched(gr.ExploreThenCommit(50), size=100), gr.Bernoulli([0.7, 0.3])
    pulls = gr.simulate(policy, bandit, horizon=1000, runs=64, key=key).pulls
    assert (pulls == [950, 50]).all()


@pytest.mark.extended
@pytest.mark.parametrize("name", PHASES)
def test_batches_that_match_the_phases_leave_the_law_as_it_was(name, key):
    (policy, ends), size = PHASES[name], {"horizon": 100, "runs": 40_000}
    alone, batched = (
        gr.simulate(each, gr.Bernoulli(MEANS), **size, key=jax.random.fold_in(key, number))
        for number, each in enumerate([policy, gr.Batched(policy, ends=ends)])
    )
    expected, found = (
        np.hstack([x.pulls / 100, (x.pulls / 100) ** 2, gr.SimpleRegret().charges(x)])
        for x in (alone, batched)
    )
    assert_mean_is(found, expected.mean(axis=0), stats.sem(expected), resolves=0.05)
    assert set(np.unique(batched.pulls)) == set(np.unique(alone.pulls))


@pytest.mark.parametrize("batches", [{"batches": 2}, {"ends": [100]}, {"ends": [100, 200, 900]}])
@pytest.mark.extended
def test_the_last_batch_counts_in_the_recommendation(batches, key):
    bandit, size = gr.Gaussian([0.5, 0.3, 0.3, 0.3], 0.5), {"horizon": 200, "runs": 40_000}
    runs = gr.simulate(gr.Batched(gr.SequentialHalving(), **batches), bandit, **size, key=key)
    # The best arm must be among the first two after 25 pulls each, and then win over 50 more.
    luck, weights = np.polynomial.hermite_e.hermegauss(60)
    beats = stats.norm.cdf(2 + luck)
    survives = weights @ (beats**3 + 3 * beats**2 * (1 - beats)) / weights.sum()
    assert_mean_is(1 - runs.recommendation[:, 0], 1 - survives * stats.norm.cdf(2), resolves=0.1)


@pytest.mark.extended
@pytest.mark.parametrize("wrap", [lambda x: gr.Batched(x, 40), lambda x: gr.Delayed(x, 40)])
def test_successive_elimination_pulls_the_arms_that_are_left_in_turn(wrap, key):
    bandit, policy = gr.Gaussian([1, 1, 1, 0], 0.01), wrap(gr.SuccessiveElimination())
    pulls = gr.simulate(policy, bandit, horizon=400, runs=64, key=key).pulls
    assert np.ptp(pulls[:, :3], axis=1).max() <= 1
    assert set(pulls[:, 3]) <= {10, 11}


@pytest.mark.extended
def test_an_epoch_of_ucb2_ends_when_its_pulls_are_made(key):
    class Once(gr.EpochPolicy):
        """It prefers the arm with fewer rewards, for an epoch that ends at the count 30."""

        def bonus(self, count, t, setting):
            return -count

        def epoch_end(self, count, setting):
            return jnp.where(count == 0, 30, count + 1)

    policy, bandit = gr.Batched(Once(), ends=[1]), gr.Gaussian([0, 0], 0.01)
    pulls = gr.simulate(policy, bandit, horizon=1000, runs=64, key=key).pulls
    assert (np.sort(pulls) == [30, 970]).all()


class Counting(gr.ScorePolicy):
    """It pulls the arm whose number is that of its pending pulls."""

    def score_arms(self, statistics, noise):
        return 1.0 * (jnp.arange(8) == statistics.pending.sum())


@pytest.mark.parametrize(
    ("wrap", "told"),
    [
        (
            lambda x: gr.Delayed(gr.Batched(x, ends=[3, 8]), 2),
            lambda t: 3 * (t >= 5) + 5 * (t >= 10),
        ),
        pytest.param(lambda x: x, lambda t: t, marks=pytest.mark.extended),
        pytest.param(lambda x: gr.Batched(x, 5), lambda t: t - t % 5, marks=pytest.mark.extended),
        pytest.param(
            lambda x: gr.Batched(gr.Delayed(x, 2), 4),
            lambda t: max(t - t % 4 - 2, 0),
            marks=pytest.mark.extended,
        ),
    ],
)
def test_pending_counts_the_pulls_whose_rewards_have_not_come(wrap, told, key):
    size = {"horizon": 14, "runs": 2, "key": key, "trajectory": True}
    runs = gr.simulate(wrap(Counting()), gr.Gaussian(np.zeros(8)), **size)
    assert runs.actions[0].tolist() == [t - told(t) for t in range(14)]


def test_ends_can_be_written_as_text_in_a_spec_and_in_a_file(tmp_path):
    policy, text = gr.Batched(gr.UCB1(), ends=[100, 1e3]), "batched:ends=100:1000,policy=ucb1"
    gr.save_policy(policy, tmp_path / "ends.npz")
    assert naming.label(policy) == text
    assert naming.policy(text).ends == gr.load_policy(tmp_path / "ends.npz").ends == (100, 1000)

    def settings(ends):
        table = {"name": "batched", "ends": ends, "policy": "ucb1"}
        study = read_spec({"policies": [table], "instances": [0.5, 0.4], "horizon": 10})
        assert len({cell.id for cell in study.cells}) == len(study.policies)
        return [named.value.ends for named in study.policies]

    assert settings([100, 1000]) == settings("100:1000") == [(100, 1000)]
    assert settings([[5], [5, 7]]) == settings(["5", "5:7"]) == [(5,), (5, 7)]
    assert settings(5) == [(5,)]
