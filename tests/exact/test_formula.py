"""`exact_pulls` against quadrature, plain loops and values that were found independently."""

import itertools

import numpy as np
import pytest
from reference import assert_mean_is, extended
from reference_bonus import KINDS, Shaped, plain_pulls, plain_rounds, pulls_by_quadrature
from scipy import integrate, stats

import gregret_jax as gr
from gregret_jax.exact.base import Noise
from gregret_jax.exact.bonus import BonusFormula
from gregret_jax.rewards import Family


def equal_gaps(arms, gap, sigma=1.0):
    return gr.Gaussian([1.0] + [1 - gap] * (arms - 1), sigma)


@pytest.mark.parametrize("kind", ["falling", "ramp", *extended("root", "jump", "rise", "wave")])
def test_the_first_two_choices_match_quadrature(kind):
    policy, means, sigmas = Shaped(kind, 0.8, 2.0), [0.5, 0.1, 0.5, -0.4], [0.4, 1.0, 0.7, 0.4]
    bandit = gr.Gaussian(means, gr.per_arm(sigmas))
    found = gr.exact_pulls(policy, bandit, horizon=6, checkpoints=[0, 2, 4, 5, 6], rtol=1e-5)
    expected = pulls_by_quadrature(policy.plain, means, sigmas)
    np.testing.assert_allclose(found[3:], expected, rtol=2e-5)
    np.testing.assert_array_equal(found[:3], np.repeat([[0], [0.5], [1]], 4, axis=1))
    np.testing.assert_allclose(gr.exact_pulls(policy, bandit, horizon=5), expected[0], rtol=1e-3)


def z_score(seed, work):
    random = np.random.default_rng(seed)
    arms, sigma = int(random.choice([2, 3, 5, 10, 30, 100])), 10 ** random.uniform(-1, 0.3)
    horizon = int(arms * 10 ** random.uniform(0.3, 2.4 - 0.5 * np.log10(arms)))
    policy = Shaped(
        KINDS[seed % 6],
        sigma * random.uniform(0.3, 2),
        random.uniform(0.5, 1.5) * horizon / arms + 1,
    )
    gaps = np.append(0, np.round(random.uniform(0, 1.5, arms - 1), 1)) * sigma
    sigmas = sigma * random.choice([1, 1.5], arms) ** (seed % 5 == 0)
    runs = work // (horizon * max(arms, 20))
    regrets = plain_pulls(policy.plain, -gaps, sigmas, horizon, runs, seed) @ np.sqrt(
        gaps + 0.1 * (np.arange(arms) > 0)
    )
    pulls = gr.exact_pulls(policy, gr.Gaussian(-gaps, gr.per_arm(sigmas)), horizon=horizon)
    found = pulls @ np.sqrt(gaps + 0.1 * (np.arange(arms) > 0))
    error = regrets.std(ddof=1) / runs**0.5
    assert abs(found - regrets.mean()) < max(3 * error, 0.002 * found), seed
    return (found - regrets.mean()) / np.hypot(error, 2e-4 * found)


@pytest.mark.parametrize("seed", [2, 3, *extended(0, 1, 4, 5)])
def test_it_matches_a_plain_loop(seed):
    assert abs(z_score(seed, 10**8)) < 3


@pytest.mark.slow
def test_it_does_not_drift_from_plain_loops():
    scores = [z_score(seed, 10**9) for seed in range(50)]
    print(f"mean z {np.mean(scores):.2f}, sd {np.std(scores):.2f}, most {np.abs(scores).max():.2f}")
    assert abs(np.mean(scores)) < 3 / 50**0.5


@pytest.mark.parametrize(
    ("policy", "bandit", "horizon", "worse_pulls"),
    [
        (gr.MOSS(), equal_gaps(5, 0.23), 1000, 366.185),
        (gr.MOSS(), equal_gaps(10, 0.0555), 10_000, 6701.2),
        (Shaped("jump", 3.0, 100), equal_gaps(3, 0.5), 300, 198.80),
        pytest.param(
            Shaped("jump", 3.0, 300), equal_gaps(3, 0.5), 1000, 596.8, marks=pytest.mark.extended
        ),
    ],
)
def test_it_matches_a_separate_program(policy, bandit, horizon, worse_pulls):
    pulls = gr.exact_pulls(policy, bandit, horizon=horizon)
    assert pulls[1:].sum() == pytest.approx(worse_pulls, rel=1e-3)
    assert pulls.sum() == pytest.approx(horizon, rel=1e-12)


def test_a_rare_disaster_counts_with_its_chance():
    """Greedy is stuck if the best arm's first reward is below all of the other's means."""
    levels = np.linspace(0.01, 3, 100)
    counts = np.arange(1, 50_000)
    # Sparre Andersen: the chance that a walk with this drift stays above 0.
    stays = [np.exp(-(stats.norm.sf(x * counts**0.5) / counts).sum()) for x in levels]
    chance = integrate.simpson(stays * stats.norm.pdf(4 + levels), x=levels)
    found = gr.exact_regret(gr.Greedy(), gr.Gaussian([0.9, 0.5], 0.1), horizon=10**8)
    assert found == pytest.approx(319, abs=1)
    # The rest is a fall after the first reward.
    assert 0.4e8 * chance < found < 1.01 * 0.4e8 * chance


def test_the_curve_is_that_of_one_long_run():
    policy, means = Shaped("falling", 2.0, 50), np.array([0.3, 0.3, 0.0])
    curve = gr.exact_pulls(policy, gr.Gaussian(means), horizon=150, checkpoints=[150, 20, 70])
    for rounds, found in zip([150, 20, 70], curve, strict=True):
        assert_mean_is(
            plain_pulls(policy.plain, means, 1.0, rounds, 30_000, 1), found, resolves=0.02
        )
        assert found[0] == found[1]


@pytest.mark.parametrize("horizon", [80, *extended(701)])
def test_arms_that_take_turns_keep_their_whole_counts(horizon):
    policy, means = Shaped("root", 1.0), [0.5, 0.495, 0.49]
    plain = plain_pulls(policy.plain, means, 0.003, horizon, 4000, 0)
    found = gr.exact_pulls(policy, gr.Gaussian(means, 0.003), horizon=horizon)
    np.testing.assert_allclose(found, plain.mean(axis=0), rtol=1e-3)


@pytest.mark.parametrize(
    ("horizon", "worse_pulls"),
    [(593, 93), *(pytest.param(*x, marks=pytest.mark.extended) for x in [(981, 481), (1052, 500)])],
)
def test_the_error_covers_the_sum_near_a_jump(horizon, worse_pulls):
    # The best arm gets its 500 pulls first, and then the other gets its own.
    found = gr.exact_pulls(Shaped("jump", 3.0, 500), gr.Gaussian([0.9, 0.1], 0.1), horizon=horizon)
    assert found[1] == pytest.approx(worse_pulls, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_every_horizon_near_a_jump_is_within_rtol_or_refused(seed):
    random = np.random.default_rng(seed)
    arms, knee, sigma = 2 + seed % 2, random.integers(110, 400), random.uniform(0.02, 0.15)
    policy, means = Shaped("jump", random.uniform(1, 4), knee), np.linspace(0.9, 0.1, arms)
    jump = knee * random.integers(1, arms + 1)
    rounds = plain_rounds(policy.plain, means, sigma, jump + 100, 2000, seed)
    refused = 0
    for horizon, pulls in itertools.islice(enumerate(rounds, arms), jump - 100 - arms, None):
        try:
            found = gr.exact_pulls(policy, gr.Gaussian(means, sigma), horizon=horizon)
        except gr.bounds.NotApplicable:
            refused += 1
            continue
        # An event that these runs may have missed moves an arm by one pull.
        allowed = 1e-3 * found + 4 * stats.sem(pulls) + 4 / len(pulls)
        assert (np.abs(found - pulls.mean(axis=0)) <= allowed).all(), horizon
    assert refused < 50


def test_a_batch_is_its_entries():
    cs, means = np.array([1.0, 4.0])[:, None], np.array([[0.5, 0.2], [0.1, 0.9], [0.3, 0.3]])
    sigmas = np.array([0.5, 0.5, 1.0])
    g = gr.Power(np.array([0.5, 1.0, 2.0, 3.0])[:, None, None])
    found = gr.exact_regret(gr.MOSS(cs), gr.Gaussian(means, sigmas), g, horizon=20)
    assert found.shape == (4, 2, 3)
    for c, row in np.ndindex(2, 3):
        alone = gr.exact_pulls(gr.MOSS(cs[c, 0]), gr.Gaussian(means[row], sigmas[row]), horizon=20)
        assert found[2, c, row] == pytest.approx(alone @ (means[row].max() - means[row]) ** 2)


@pytest.mark.parametrize("horizon", [10_000, *extended(10**12)])
def test_a_finer_table_moves_the_worst_case_little(horizon):
    formula = BonusFormula(gr.MOSS(), Family.of("gaussian"), 10, horizon, Noise(np.ones(1), 1.0))
    gaps = 5.53 / horizon**0.5 * (np.arange(10) > 0)
    coarse, fine = formula.quick(-gaps, False, 1), formula.pulls(-gaps, horizon, 1e-3)
    assert coarse.mean[1] == pytest.approx(fine.mean[1], rel=2e-4)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_scale_of_the_rewards_is_immaterial(factor):
    bandit = gr.Gaussian(factor * np.array([0.23, 0, 0, 0, 0]), factor)
    assert gr.exact_pulls(gr.MOSS(), bandit, horizon=1000)[1] == pytest.approx(
        366.185 / 4, rel=1e-3
    )


class Unending(gr.BonusPolicy):
    def bonus(self, count, t, setting):
        return 1 / (7 - count)


@pytest.mark.parametrize(
    ("policy", "bandit", "more", "reason"),
    [
        (gr.UCB1(), equal_gaps(2, 1), {}, "depends on the round.*use measure"),
        (gr.Thompson(), equal_gaps(2, 1), {}, "not an arm's mean plus a bonus"),
        (gr.UCB2(), equal_gaps(2, 1), {}, "not an arm's mean plus a bonus"),
        (gr.MOSS(), gr.Bernoulli([0.5, 0.4]), {}, "Bernoulli"),
        (Unending(), equal_gaps(2, 1), {}, "not finite at count 7"),
        (gr.MOSS(), equal_gaps(2, 1), {"g": gr.Timed(lambda d, t: d)}, "Timed"),
        (gr.MOSS(), equal_gaps(2, 1), {"rtol": 1e-9}, "rtol"),
        (gr.MOSS(), equal_gaps(2, 1), {"checkpoints": [11]}, "checkpoints"),
        (gr.MOSS(), equal_gaps(2, 1), {"horizon": 10**13}, "horizon"),
    ],
)
def test_other_problems_are_refused(policy, bandit, more, reason):
    with pytest.raises(ValueError, match=reason):
        gr.exact_regret(policy, bandit, **{"horizon": 10} | more)
