"""What published studies need: priors, initial values, other draws and a history."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean_is, extended
from scipy import special, stats

import gregret_jax as gr

MEANS, HORIZON, RUNS = np.array([0.3, 0.6, 0.45]), 40, 20_000
ALPHA, BETA = np.array([3, 0.5, 1]), np.array([1, 2, 0.5])
PRIOR = {"prior_alpha": gr.per_arm(ALPHA), "prior_beta": gr.per_arm(BETA)}
RANDOM = np.random.default_rng(0)


def plain_pulls(scores, pay):
    counts, sums = np.zeros((2, RUNS, 3))
    for _ in range(HORIZON):
        with np.errstate(all="ignore"):
            found = scores(sums, counts)
        tied = found == found.max(axis=1, keepdims=True)
        pulled = np.eye(3)[(tied * RANDOM.random(tied.shape)).argmax(axis=1)]
        counts, sums = counts + pulled, sums + pulled * pay(np.broadcast_to(MEANS, pulled.shape))
    return counts


def normal_posterior(sums, counts):
    precision = counts / 0.5**2 + 1 / BETA**2
    mean = (sums / 0.5**2 + ALPHA / BETA**2) / precision
    return np.maximum(RANDOM.normal(mean, np.sqrt(3 / precision)), mean)


def or_initial(sums, counts):
    return np.where(counts > 0, sums / counts, 0.2)


class OwnBeta(gr.ScorePolicy):
    def score_arms(self, statistics, noise):
        wins = statistics.sums
        return noise.beta(ALPHA - 1 + wins, BETA - 1 + statistics.counts - wins)


PAY = {
    gr.Bernoulli: lambda means: RANDOM.random(means.shape) < means,
    gr.Gaussian: lambda means: RANDOM.normal(means, 0.5),
    gr.Poisson: RANDOM.poisson,
    gr.Exponential: RANDOM.exponential,
}
CASES = {
    "a prior for each arm": (
        gr.Thompson(**PRIOR),
        gr.Bernoulli,
        lambda s, n: RANDOM.beta(ALPHA + s, BETA + n - s),
    ),
    "a user's small shapes": (
        OwnBeta(),
        gr.Bernoulli,
        lambda s, n: RANDOM.beta(ALPHA + s, BETA + n - s),
    ),
    "narrowed": (
        gr.Thompson(spread=0.25),
        gr.Bernoulli,
        lambda s, n: RANDOM.beta(4 + 4 * s, 4 + 4 * (n - s)),
    ),
    "optimistic": (
        gr.Thompson(optimistic=True),
        gr.Bernoulli,
        lambda s, n: np.maximum(RANDOM.beta(1 + s, 1 + n - s), (1 + s) / (2 + n)),
    ),
    "all on Gaussian arms": (
        gr.Thompson(
            prior_mean=gr.per_arm(ALPHA), prior_sd=gr.per_arm(BETA), spread=3, optimistic=True
        ),
        gr.Gaussian,
        normal_posterior,
    ),
    "all on Poisson arms": (
        gr.Thompson(**PRIOR, spread=2, optimistic=True),
        gr.Poisson,
        lambda s, n: np.maximum(2 * RANDOM.gamma((ALPHA + s) / 2), ALPHA + s) / (BETA + n),
    ),
    "widened on exponential arms": (
        gr.Thompson(spread=2),
        gr.Exponential,
        lambda s, n: np.where(n > 0, s / 2 / RANDOM.gamma(n / 2), np.inf),
    ),
    "greedy": (gr.Greedy(initial=0.2), gr.Gaussian, or_initial),
    "epsilon-greedy": (
        gr.EpsilonGreedy(0.2, initial=0.2),
        gr.Gaussian,
        lambda s, n: or_initial(s, n) * (RANDOM.random((RUNS, 1)) > 0.2),
    ),
    "softmax": (
        gr.Softmax(0.3, initial=0.2),
        gr.Bernoulli,
        lambda s, n: RANDOM.multinomial(1, special.softmax(or_initial(s, n) / 0.3, axis=1)),
    ),
}


@pytest.mark.parametrize("name", ["greedy", *extended(*(x for x in CASES if x != "greedy"))])
def test_an_option_agrees_with_a_plain_loop(name, key):
    policy, family, scores = CASES[name]
    bandit = family(MEANS, 0.5) if family is gr.Gaussian else family(MEANS)
    expected = plain_pulls(scores, PAY[family])
    pulls = gr.simulate(policy, bandit, horizon=HORIZON, runs=2 * RUNS, key=key).pulls
    assert_mean_is(pulls, expected.mean(axis=0), stats.sem(expected), resolves=0.05)


def test_an_initial_value_rules_out_the_leap_and_the_formula(key):
    policy, bandit = gr.Greedy(initial=0), gr.Gaussian([5, 6], 0.01)
    assert gr.simulate(policy, bandit, horizon=5000, runs=64, key=key).pulls.min(axis=1).max() == 0
    with pytest.raises(ValueError, match=r"index.*bonus"):
        gr.exact_pulls(policy, bandit, horizon=100)


def test_a_prior_of_the_wrong_length_is_refused(key):
    with pytest.raises(ValueError, match=r"prior_alpha.* 3 .* 2 "):
        gr.simulate(gr.Thompson(**PRIOR), gr.Bernoulli([0.5, 0.4]), horizon=5, key=key)


@pytest.mark.extended
def test_other_draws_have_their_laws(key):
    def draws(seeds):
        noise = gr.ArmNoise(tuple(seeds), 2)
        return (
            noise.gumbel(),
            noise.gamma(jnp.array([0.3, 4])),
            noise.beta(-0.7, jnp.array([-0.5, 3])),
        )

    found = jax.jit(jax.vmap(draws))(jax.random.bits(key, (50_000, 2)))
    laws = stats.gumbel_r(), stats.gamma([0.3, 4]), stats.beta(0.3, [0.5, 4])
    for sample, law in zip(found, laws, strict=True):
        assert stats.kstest(law.cdf(np.asarray(sample)), "uniform", axis=0).pvalue.min() > 1e-3


class Forgetting(gr.ScorePolicy):
    def score_arms(self, statistics, noise):
        return statistics.squares


def test_squares_must_be_asked_for(key):
    with pytest.raises(TypeError, match="set keeps_squares = True"):
        gr.simulate(Forgetting(), gr.Gaussian(MEANS), horizon=5, key=key)


class History(gr.Policy):
    """Plays arm 1 in the last third of its rounds, and recommends it if all were written down."""

    static_horizon = True

    def init(self, setting, key):
        assert type(setting.horizon) is int
        return jnp.zeros(setting.horizon), jnp.int32(0)

    def select(self, state, key):
        return jnp.int32(3 * state[1] >= 2 * len(state[0]))

    def update(self, state, arm, reward):
        return state[0].at[state[1]].set(1), state[1] + 1

    def recommend(self, state):
        return jnp.int32(state[0].all())


@pytest.mark.parametrize("horizon", [9, 30])
def test_a_static_horizon_sizes_a_history(horizon, key):
    runs = gr.simulate(History(), gr.Gaussian([1, 0]), horizon=horizon, runs=2, key=key)
    assert (runs.pulls == [2 * horizon // 3, horizon // 3]).all()
    assert runs.regret(gr.SimpleRegret()).tolist() == [1, 1]
    assert runs.regret(gr.SimpleRegret(rule="pulls")).tolist() == [0, 0]


def ten_armed(key):
    return gr.Gaussian(jax.random.normal(key, (10,)))


@pytest.mark.extended
def test_the_ten_armed_testbed_of_sutton_and_barto(key):
    """Section 2.3: of a possible 1.54 a round greedy gets about 1, and finds the best arm in about
    a third of the tasks. In figure 2.2, epsilon = 0.1 ends near 80% on the best arm."""
    size = {"horizon": 1000, "runs": 8000, "key": key, "checkpoints": [900, 1000]}
    greedy, exploring = (
        gr.simulate(policy, ten_armed, **size)
        for policy in (gr.Greedy(initial=0), gr.EpsilonGreedy(0.1, initial=0))
    )
    assert 1.54 - np.diff(greedy.curve().mean) / 100 == pytest.approx(1, abs=0.07)
    on_the_best = [1 - np.diff(x.curve(gr.Mistakes()).mean) / 100 for x in (greedy, exploring)]
    assert np.ravel(on_the_best) == pytest.approx([1 / 3, 0.8], abs=0.04)


def uniform_means(key):
    return gr.Bernoulli(jax.random.uniform(key, (2,)))


def test_a_prior_gives_runs_and_curves(key):
    # Uniform play loses half the gap in each round, and the gap's mean is 1 / 3.
    size = {"horizon": 30, "runs": 4000, "key": key, "checkpoints": [6, 30]}
    runs = gr.simulate(gr.Uniform(), uniform_means, **size)
    assert runs.gaps.shape == runs.pulls.shape == (4000, 2)
    for curve in runs.curve(), gr.bayes_regret(gr.Uniform(), uniform_means, **size):
        assert (np.abs(curve.mean - [1, 5]) < 4 * curve.stderr).all()
        assert (curve.stderr < 0.02 * curve.mean).all()
    powers = runs.estimate(gr.Power([1, 2]))
    assert (np.abs(powers.mean - [5, 2.5]) < 4 * powers.stderr).all()
    assert len(runs.to_pandas()) == runs.to_xarray()["gaps"].sizes["run"] == 4000


@pytest.mark.extended
def test_a_prior_gives_a_ranking_a_tuning_and_a_table(key):
    size = {"horizon": 30, "key": key}
    policies = {"random": gr.Uniform(), "sampling": gr.Thompson()}
    first, second = ranking = gr.compare(policies, gr.Identity(), bandit=uniform_means, **size)
    assert (first.label, second.rank) == ("sampling", 2)
    assert abs(second.regret - 5) < 4 * second.stderr < 0.3
    lone = {name: gr.bayes_regret(x, uniform_means, **size) for name, x in policies.items()}
    for table in gr.table(ranking), gr.table(lone):
        assert table.to_pandas().xs("best", axis=1, level=1).squeeze().idxmax() == "sampling"
    tuned = gr.tune(gr.ExploreThenCommit(14), gr.Identity(), bandit=uniform_means, **size)
    # By enumeration, as a Beta-binomial sum.
    m, p = np.arange(1, 15), (np.arange(400) + 0.5) / 400
    regrets = []
    for each in m:
        wins = stats.binom.pmf(np.arange(each + 1), each, p[:, None])
        wrong = wins @ (np.triu(np.ones((each + 1,) * 2)) - np.eye(each + 1) / 2) @ wins.T
        regrets.append(
            2 * (np.maximum(p[:, None] - p, 0) * (each + (30 - 2 * each) * wrong)).mean()
        )
    assert regrets[tuned.setting["m"] - 1] < 1.02 * min(regrets)
    assert abs(tuned.worst.regret - regrets[tuned.setting["m"] - 1]) < 4 * tuned.worst.stderr
    assert len(tuned.to_pandas()) == 2
    for result, word in (ranking, "sampling"), (tuned, "m = "):
        assert word in str(result)
        assert word in result._repr_html_()
        assert "tabular" in result.to_latex()


@pytest.mark.extended
def test_the_command_ranks_under_a_prior(gregret):
    line = "compare --policy uniform --policy moss --prior uniform:0,1 --arms 2 --horizon 30"
    assert "moss" in gregret(line)[1]
    last = json.loads(gregret(f"{line} --json")[1])["ranking"][1]
    assert abs(last["regret"] - 5) < 4 * last["stderr"] < 0.3
