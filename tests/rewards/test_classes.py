"""`Subgaussian` and `Bounded` as families: their laws, disasters, formula, gradients and errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean_is
from reference_laws import widest
from scipy import stats

import gregret_jax as gr
from gregret_jax import per_arm

NOISY_BEST = per_arm([1, 0, 0, 0])


@pytest.mark.parametrize("chance", [1e-3, 0.2, 0.5, 0.5 + 1e-9, 0.95])
def test_two_valued_arms_pay_the_widest_values_of_their_class(chance, key):
    bandit = gr.Subgaussian([0.3, 0.2, 0.1], 0.4, per_arm([1, 0.5, 0]), chance)
    draws = np.asarray(bandit.draw(key, 200_000), float) - bandit.means
    width = 0.4 * widest(round(chance, 6)) * np.array([1, 0.5, 0])
    np.testing.assert_allclose(draws.max(axis=0), (1 - chance) * width, atol=1e-6)
    np.testing.assert_allclose(draws.min(axis=0), -chance * width, atol=1e-6)
    assert_mean_is(draws[:, :2] > 0, chance, resolves=0.3)


def test_normal_and_bounded_arms_have_their_laws(key):
    normal = np.asarray(gr.Subgaussian([0.3, 0.1], 2.0, per_arm([0.25, 0])).draw(key, 50_000))
    assert stats.kstest(normal[:, 0], stats.norm(0.3, 0.5).cdf).pvalue > 1e-3
    assert (normal[:, 1] == np.float32(0.1)).all()
    bounded = gr.Bounded([0.3, 0.7], low=per_arm([0.25, 0.7]), high=per_arm([0.5, 0.7]))
    draws = np.asarray(bounded.draw(key, 50_000))
    assert set(draws.flat) == set(np.float32([0.25, 0.5, 0.7]))
    assert_mean_is(draws[:, 0], 0.3, resolves=0.01)


@pytest.mark.parametrize("policy", [gr.KLUCB(), gr.Thompson()], ids=["kl-ucb", "thompson"])
@pytest.mark.extended
def test_by_default_they_play_as_gaussian_and_bernoulli_arms(policy, key):
    size, means = {"horizon": 60, "runs": 256, "key": key}, [0.6, 0.4, 0.3]
    own, plain = (gr.simulate(policy, x(means, 0.5), **size) for x in (gr.Subgaussian, gr.Gaussian))
    assert (own.pulls == plain.pulls).all(axis=-1).mean() > 0.98
    own, plain = (gr.simulate(policy, x(means), **size) for x in (gr.Bounded, gr.Bernoulli))
    assert_mean_is(own.pulls - plain.pulls, 0)


@pytest.mark.parametrize(
    "bandit",
    [
        gr.Subgaussian([0.9, 0.6], 0.1, per_arm([1, 0]), chance=0.9999),
        gr.Bounded([0.9999, 0.3], low=per_arm([0, 0.3]), high=per_arm([1, 0.3])),
    ],
    ids=["two-valued", "bounded"],
)
def test_measure_sees_one_low_first_reward_in_ten_thousand(bandit, key):
    found = gr.measure(gr.Greedy(), bandit, gr.Mistakes(), horizon=10_000, key=key, rtol=0.01)
    assert found.weighted
    assert found.mean == pytest.approx(1 + 1e-4 * 9998, abs=4 * found.stderr)
    assert found.stderr < 0.025


@pytest.mark.extended
def test_measure_sees_a_lucky_worse_arm_beside_a_constant_best(key):
    bandit = gr.Subgaussian([0.9, 0.7], 0.1, per_arm([0, 1]), chance=1e-4)
    found = gr.measure(gr.ExploreThenCommit(1), bandit, gr.Mistakes(), horizon=10_000, key=key)
    assert found.mean == pytest.approx(1 + 1e-4 * 9998, abs=4 * found.stderr)


def test_the_rounding_of_a_constant_arm_is_no_control_variate(key):
    bandit = gr.Subgaussian([0.9, 0.7], 0.1, per_arm([0.8, 0]))
    found = gr.measure(gr.Greedy(), bandit, horizon=300, key=key, rtol=0.01)
    exact = gr.exact_regret(gr.Greedy(), bandit, horizon=300)
    assert found.mean == pytest.approx(exact, abs=4 * found.stderr)


@pytest.mark.parametrize(("chance", "horizon"), [(0.99, 10), (0.999, 30), (1 - 1e-5, 300)])
def test_a_rare_value_is_no_control_variate(chance, horizon):
    # The best arm is played until its average is under the constant arm's, which is then kept.
    width, alive, best_pulls = 0.5 * widest(chance), np.ones(1), 0
    for count in range(1, horizon):
        best_pulls += alive.sum()
        alive = np.convolve(alive, [chance, 1 - chance])
        alive *= width * (1 - chance - np.arange(count + 1) / count) > -0.01
    bandit = gr.Subgaussian([0.9, 0.89], 0.5, per_arm([1, 0]), chance)
    for seed in range(4):
        key = jax.random.key(seed)
        found = gr.measure(gr.Greedy(), bandit, gr.Mistakes(), horizon=horizon, key=key)
        assert found.mean == pytest.approx(horizon - best_pulls, abs=4 * found.stderr)


def test_the_formula_beside_constants_has_greedys_closed_form():
    bandit = gr.Subgaussian([0.5, 0.3], 2.0, per_arm([0.25, 0]))
    # Sparre Andersen's chance that a walk with no drift stays positive for n steps.
    survival = np.cumprod(1 - 0.5 / np.arange(1, 499))
    tied = gr.Subgaussian([0.5, 0.5], scale=per_arm([1, 0]))
    first = gr.exact_pulls(gr.Greedy(), bandit, horizon=3)[1]
    assert first == pytest.approx(1 + stats.norm.cdf(-0.4), rel=1e-5)
    later = gr.exact_pulls(gr.Greedy(), tied, horizon=500)[1]
    assert later == pytest.approx(1 + (1 - survival).sum(), rel=1e-3)


def test_the_formula_beside_constants_agrees_with_runs(key):
    bandit = gr.Subgaussian([1, 0.9, 0.9, 0.75], 0.7, NOISY_BEST)
    size = {"horizon": 600, "checkpoints": [3, 50, 600]}
    runs = gr.simulate(gr.MOSS(1.5), bandit, **size, runs=60_000, key=key)
    exact = gr.exact_pulls(gr.MOSS(1.5), bandit, **size)
    assert_mean_is(runs.checkpoint_pulls, exact, resolves=0.01)
    assert exact[-1, 1] == exact[-1, 2]


def test_the_formula_scales_the_noise_and_not_the_policy():
    scaled = gr.Subgaussian([0.5, 0.4, 0.1], 2.0, per_arm([0.5, 0.25, 0.1]))
    plain = gr.Gaussian([0.5, 0.4, 0.1], per_arm([1, 0.5, 0.2]))
    expected = gr.exact_pulls(gr.MOSS(sigma=2.0), plain, horizon=300)
    np.testing.assert_allclose(gr.exact_pulls(gr.MOSS(), scaled, horizon=300), expected, 1e-9)


@pytest.mark.parametrize(
    "bandit",
    [
        gr.Subgaussian([0.5, 0.4], chance=0.3),
        gr.Subgaussian([0.5, 0.4], scale=per_arm([0, 1])),
        gr.Subgaussian([0.5, 0.4], scale=0),
        gr.Subgaussian([0.5, 0.4, 0.3], scale=per_arm([1, 1, 0])),
        gr.Bounded([0.5, 0.4]),
    ],
)
def test_the_formula_refuses_the_rest(bandit):
    with pytest.raises(gr.bounds.NotApplicable):
        gr.exact_pulls(gr.MOSS(), bandit, horizon=100)


@pytest.mark.extended
def test_gradients_in_the_means_are_right_or_refused(key):
    means, size = jnp.array([0.5, 0.2]), {"horizon": 3, "runs": 200_000, "key": key}

    def slope(kind, regret=gr.expected_regret, **parameters):
        keywords = size if regret is gr.expected_regret else {"horizon": 3}
        return jax.grad(
            lambda x: regret(gr.Greedy(), kind(x, **parameters), gr.Mistakes(), **keywords)
        )(means)

    # The third pull is a mistake if the worse arm's first reward is the larger.
    sd = 0.5 * 2**0.5
    expected = stats.norm.pdf(0.3 / sd) / sd * np.array([-1, 1])
    np.testing.assert_allclose(slope(gr.Subgaussian, scale=0.5), expected, atol=0.015)
    np.testing.assert_allclose(slope(gr.Subgaussian, gr.exact_regret, scale=0.5), expected, 2e-3)
    np.testing.assert_allclose(slope(gr.Bounded, low=0.1, high=0.6), [-1, 1], atol=0.04)
    constant = per_arm([1, 0])
    for refused in (
        lambda: slope(gr.Subgaussian, chance=0.3),
        lambda: slope(gr.Subgaussian, scale=constant),
        lambda: slope(gr.Subgaussian, gr.exact_regret, scale=constant),
        lambda: slope(gr.Bounded, low=per_arm([0, 0.2]), high=per_arm([1, 0.2])),
    ):
        with pytest.raises((TypeError, ValueError), match="gradient"):
            refused()
    with pytest.raises(TypeError, match="scale"):
        jax.grad(
            lambda x: gr.expected_regret(
                gr.Greedy(), gr.Subgaussian(means, scale=x), gr.Identity(), **size
            )
        )(0.5)


@pytest.mark.extended
def test_laws_are_data_so_new_ones_compile_nothing(key, compilations):
    def regrets(chance, scale):
        bandit = gr.Subgaussian([[0.5, 0.4]], 0.2, per_arm(scale), chance)
        return gr.simulate(gr.Greedy(), bandit, horizon=20, runs=64, key=key).estimate().mean

    batch = regrets(np.array([0.3, 0.6, 0.9]), [1, 0])
    alone = regrets(0.6, [1, 0])
    compilations.clear()
    regrets(0.1, [0.3, 1])
    assert not compilations
    assert alone[0] == batch[1]


@pytest.mark.extended
def test_they_play_under_jit_and_under_a_prior(key):
    def prior(key):
        # The worse arm lies between the best arm's two values, 1 below and above its mean.
        gap = jax.random.uniform(key, minval=0.2, maxval=0.8)
        return gr.Subgaussian(jnp.stack([1, 1 - gap]), scale=per_arm([1, 0]), chance=0.5)

    found = gr.bayes_regret(gr.Greedy(), prior, horizon=3, runs=20_000, key=key)
    assert found.mean == pytest.approx(0.5 * 1.5, abs=4 * found.stderr)

    @jax.jit
    def pulls(mean):
        bandit = gr.Bounded(jnp.stack([mean, 0.4]), 0.3, 0.6)
        return gr.simulate(gr.Greedy(), bandit, horizon=3, runs=4, key=key).pulls

    assert (pulls(0.5) > 0).all()
    assert (pulls(0.7) == -1).all()

    @jax.jit
    def regret(scale):
        bandit = gr.Subgaussian([0.6, 0.4], scale=scale)
        return gr.simulate(gr.Greedy(), bandit, horizon=3, runs=4, key=key).regret().mean()

    assert np.isnan([regret(x) for x in (0.5, 1.5, -1.0)]).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: gr.Subgaussian([0.5, 0.4], scale=1.5), r"scale.*1\.5"),
        (lambda: gr.Subgaussian([0.5, 0.4], scale=per_arm([1, -0.1])), r"scale.*-0\.1"),
        (lambda: gr.Subgaussian([0.5, 0.4], chance=0), r"chance.*got 0"),
        (lambda: gr.Subgaussian([0.5, 0.4], chance=per_arm([0.5, 1])), r"chance.*got 1"),
        (lambda: gr.Subgaussian([0.5, 0.4], sigma=per_arm([1, 2])), r"sigma.*per_arm"),
        (lambda: gr.Subgaussian([0.5, 0.4], scale=[1, 0]), "per_arm"),
        (lambda: gr.Bounded([0.5, 0.4], low=0.45), r"0\.45.*got 0\.4"),
        (lambda: gr.Bounded([0.5, 0.4], low=0.6, high=0.3), r"0\.6.*0\.3"),
        (lambda: gr.Bounded([0.5, 0.4], high=2), r"high.*2"),
    ],
)
def test_bad_input_is_named(build, named):
    with pytest.raises((ValueError, TypeError), match=named):
        build()


def test_neither_has_a_lai_robbins_bound():
    for bandit in gr.Subgaussian([0.5, 0.4]), gr.Bounded([0.5, 0.4]):
        with pytest.raises(gr.bounds.NotApplicable):
            gr.bounds.asymptotic_rate(bandit, gr.Identity())
