import tracemalloc

import custom_policies as custom
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import POLICIES, assert_mean_is
from scipy import stats

import gregret_jax as gr
from gregret_jax.engines import driver, hardware, tiling

BANDIT = gr.Gaussian([0.5, 0.3, 0.1])


def scan(policy, bandit, **keywords):
    return gr.simulate(policy, bandit, engine="scan", **keywords)


def test_eager_results_are_numpy_in_64_bits(key):
    runs = scan(gr.MOSS(), BANDIT, horizon=1e2, runs=7, key=key)
    assert (type(runs.pulls), runs.pulls.dtype, runs.pulls.shape) == (np.ndarray, np.int64, (7, 3))
    assert runs.reward_sums.dtype == runs.regret(gr.Power(2)).dtype == np.float64
    np.testing.assert_allclose(runs.regret(gr.Power(2)), runs.pulls @ [0, 0.04, 0.16])
    assert runs.estimate().stderr == pytest.approx(stats.sem(runs.pulls @ [0, 0.2, 0.4]))


def test_every_arm_is_charged_when_g_is_not_zero_at_zero(key):
    runs = scan(gr.MOSS(), BANDIT, horizon=100, runs=7, key=key)
    np.testing.assert_allclose(runs.regret(lambda gap: 1 + gap), 100 + runs.regret())


def test_a_batch_is_its_entries(key):
    a, sigma = np.array([1.0, 4.0]), np.array([0.2, 1.0, 3.0])
    means = np.array([[0.5, 0.3, 0.1], [0.0, 0.9, 0.9]])
    common = {"horizon": 300, "runs": 10, "key": key}
    runs = scan(gr.UCB1(a[:, None, None]), gr.Gaussian(means[:, None], sigma), **common)
    assert runs.pulls.shape == (2, 2, 3, 10, 3)
    powers = runs.estimate(gr.Power(np.reshape([0.5, 2], (2, 1, 1, 1))))
    for i, j, k in np.ndindex(2, 2, 3):
        alone = scan(gr.UCB1(a[i]), gr.Gaussian(means[j], sigma[k]), **common)
        np.testing.assert_array_equal(runs.pulls[i, j, k], alone.pulls)
        assert powers.mean[1, i, j, k] == pytest.approx(alone.estimate(gr.Power(2)).mean)


@pytest.mark.parametrize(
    "policy", [gr.UCB1(), gr.MOSS(), gr.UCB2(), gr.FollowTheLeader(), custom.Thompson()]
)
def test_a_run_depends_on_the_key_and_its_number_alone(policy, key, monkeypatch):
    many = scan(policy, BANDIT, horizon=1000, runs=1100, key=key)
    monkeypatch.setattr(tiling, "_SLICE", 1)
    few = scan(policy, BANDIT, horizon=1000, runs=16, key=key, first_run=600, checkpoints=[7, 99])
    np.testing.assert_array_equal(few.pulls, many.pulls[600:616])
    np.testing.assert_array_equal(few.reward_sums, many.reward_sums[600:616])
    assert len(np.unique(many.reward_sums[:, 0])) > 1090


def test_keys_differ_and_legacy_keys_work():
    typed, legacy, other = (
        scan(gr.MOSS(), BANDIT, horizon=100, runs=7, key=key).pulls
        for key in (jax.random.key(3), jax.random.PRNGKey(3), jax.random.key(4))
    )
    np.testing.assert_array_equal(typed, legacy)
    assert (typed != other).any()


def test_checkpoints_count_the_trajectory(key):
    rounds = [130, 0, 1, 64, 64, 200, 63]
    runs = scan(
        gr.UCB1(), BANDIT, horizon=200, runs=5, key=key, checkpoints=rounds, trajectory=True
    )
    for position, t in enumerate(rounds):
        expected = (runs.actions[:, :t, None] == np.arange(3)).sum(axis=1)
        np.testing.assert_array_equal(runs.checkpoint_pulls[:, position], expected)
        assert runs.curve().mean[position] == pytest.approx((expected @ [0, 0.2, 0.4]).mean())


@pytest.mark.parametrize("name", ["moss", "ftl"])
@pytest.mark.extended
def test_jit_and_vmap_give_the_eager_result(name, key):
    def play(means, key):
        bandit = gr.Gaussian(means, jnp.array([0.5, 1.0]))
        return scan(
            POLICIES[name], bandit, horizon=150, runs=300, key=key, checkpoints=[9], trajectory=True
        )

    means, keys = jnp.array([[0.5, 0.3, 0.1], [0.1, 0.2, 0.8]]), jax.random.split(key)
    mapped = jax.jit(jax.vmap(play))(means, keys)
    for i in range(2):
        plain = play(means[i], keys[i])
        np.testing.assert_array_equal(mapped.pulls[i], plain.pulls)
        np.testing.assert_array_equal(mapped.actions[i], plain.actions)
        np.testing.assert_allclose(mapped.rewards[i], plain.rewards, atol=1e-5)
        np.testing.assert_allclose(mapped.reward_sums[i], plain.reward_sums, atol=1e-4)
        np.testing.assert_allclose(mapped.curve(jnp.sqrt).mean[i], plain.curve(jnp.sqrt).mean)


def test_constants_under_jit_are_staged_and_not_simulated(key):
    shape = jax.eval_shape(lambda: scan(gr.MOSS(), BANDIT, horizon=2e9, key=key).estimate().mean)
    assert shape.shape == ()


def test_invalid_traced_input_gives_nan_and_never_a_number(key):
    @jax.jit
    def regret(means, a):
        return scan(gr.UCB1(a), gr.Bernoulli(means), horizon=20, runs=2, key=key).estimate().mean

    means = jnp.array([[0.5, 0.1], [1.5, 0.1], [jnp.nan, 0.1], [0.5, 0.1]])
    assert np.isnan(regret(means, jnp.array([4.0, 4, 4, -1]))).tolist() == [False, True, True, True]


def test_new_numbers_do_not_recompile(compilations):
    keys = jax.random.key(0), jax.random.key(1)
    scan(gr.UCB1(4), gr.Gaussian(np.arange(7), 1), horizon=50, runs=8, key=keys[0])
    means = jnp.linspace(0, 1, 7)
    assert compilations
    compilations.clear()
    scan(gr.UCB1(2.5), gr.Gaussian(means, 0.3), horizon=170, runs=8, key=keys[1])
    assert not compilations


def test_memory_does_not_grow_with_the_horizon(key):
    def compiled_bytes(horizon):
        play = jax.jit(lambda key: scan(gr.MOSS(), BANDIT, horizon=horizon, key=key).pulls)
        return play.lower(key).compile().memory_analysis().temp_size_in_bytes

    assert compiled_bytes(10**9) <= 1.1 * compiled_bytes(1000) < 1e6


def test_large_batches_are_tiled(key, monkeypatch):
    monkeypatch.setattr(hardware, "worker_count", lambda: 3)
    scan(gr.MOSS(), BANDIT, horizon=5, runs=2000, key=key)
    tracemalloc.start()
    runs = scan(gr.MOSS(), BANDIT, horizon=5, runs=100_001, key=key)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (runs.pulls.sum(axis=-1) == 5).all()
    assert peak < 8 * runs.pulls.nbytes


@pytest.mark.extended
def test_a_long_float32_run_keeps_its_counts_and_its_noise(key):
    # A huge bonus keeps the worse arm in play, so that its sum grows far past the noise.
    horizon, sigma = 30_000_000, 0.001
    runs = scan(gr.UCB1(sigma=1e3), gr.Gaussian([1, 0.3], sigma), horizon=horizon, runs=16, key=key)
    assert (runs.pulls.sum(axis=-1) == horizon).all()
    assert runs.pulls.max() > 2**24
    standardised = (runs.reward_sums - runs.pulls * [1, 0.3]) / (sigma * np.sqrt(runs.pulls))
    assert stats.kstest(standardised.ravel(), "norm").pvalue > 0.01


@pytest.mark.parametrize("policy", [gr.MOSS(), gr.UCB1(), custom.UncentredUCB1()])
def test_tiny_gaps_and_sigma_agree_with_float64(policy, key):
    # Near 500, float32 cannot even tell these means apart.
    bandit = gr.Gaussian([500, 500 - 1e-5, 500 - 4e-5], 0.001)
    single = scan(policy, bandit, horizon=10_000, runs=512, key=key)
    with jax.enable_x64(True):
        double = scan(policy, bandit, horizon=10_000, runs=512, key=key)
    assert_mean_is(single.pulls - double.pulls, 0)
    # Both precisions draw the same noise, so most runs agree pull for pull.
    assert (single.pulls == double.pulls).all(axis=-1).mean() > 0.5


@pytest.mark.extended
def test_estimates_that_a_few_runs_dominate_are_flagged(key):
    def flags(a):
        bandit = gr.Gaussian([0.5, 0], 0.5)
        keys = jax.random.split(key, 10)
        runs = [scan(gr.UCB1(a), bandit, horizon=10_000, runs=256, key=k) for k in keys]
        return [bool(each.estimate().dominated) for each in runs]

    assert all(flags(0.5))
    assert not any(flags(4))


def test_one_run_has_no_error_estimate(key):
    estimate = scan(gr.MOSS(), BANDIT, horizon=10, runs=1, key=key).estimate()
    assert estimate.stderr == np.inf
    assert estimate.dominated


def test_progress_rises_to_one(key):
    reports = []
    scan(gr.MOSS(), BANDIT, horizon=100_000, key=key, progress=reports.append)
    assert reports == sorted(reports)
    assert reports[-1] == 1


def test_an_interrupt_stops_the_workers(key, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    workers, start = [], driver.in_background
    monkeypatch.setattr(driver, "in_background", lambda x: workers.append(start(x)) or workers[-1])
    with pytest.raises(KeyboardInterrupt):
        scan(gr.MOSS(), BANDIT, horizon=2e9, key=key, progress=interrupt)
    # The caller does not wait for a compilation to end. The runs themselves would take hours.
    assert [worker.result(60) for worker in workers] == [None] * max(len(workers), 1)


@pytest.mark.parametrize("engine", ["scan", "leap"])
def test_an_array_of_keys_gives_each_entry_its_own_runs(engine, key):
    bandit, keys = gr.Gaussian([0.5, 0.3, 0.1]), jax.random.split(key)
    size = {"horizon": 200, "runs": 8, "engine": engine}
    together = gr.simulate(gr.MOSS(), bandit, key=keys, **size).pulls
    alone = [gr.simulate(gr.MOSS(), bandit, key=each, **size).pulls for each in keys]
    np.testing.assert_array_equal(together, alone)
    assert (together[0] != together[1]).any()


@pytest.mark.extended
def test_many_short_runs_begin_with_the_runs_of_a_small_call(key):
    bandit, size = gr.Gaussian([0.5, 0.4, 0.1]), {"horizon": 20, "key": key}
    few, many = (gr.simulate(gr.UCB1(), bandit, runs=x, **size) for x in (9000, 70_000))
    np.testing.assert_array_equal(many.pulls[:9000], few.pulls)
