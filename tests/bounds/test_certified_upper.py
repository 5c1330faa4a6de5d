"""Upper certificates against plain loops, exact sums, and the searches' known results."""

import math

import custom_policies as custom
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import assert_mean_is, exact_bernoulli_pulls
from scipy import stats

import gregret_jax as gr
from gregret_jax.bounds.certified import bernoulli_upper, bonus_upper, gaussian_walk
from gregret_jax.bounds.certified.confidence import lower_limit
from gregret_jax.policies import POLICIES

LEVELS = np.array([-1.0, -0.3, -0.1, 0.0, 0.2, 1.0])


def moss_bonuses(counts, horizon=300):
    return np.sqrt(np.maximum(np.log(horizon / (2 * counts)), 0) / counts)


def crossing_chance(*walk, **options):
    return gaussian_walk.crossing_chances(*walk, **options)[1][-1]


@pytest.fixture(scope="module")
def indices():
    """Plain paths of the index, `[paths, counts]`."""
    counts = np.arange(1, 301)
    sums = np.random.default_rng(0).standard_normal((60_000, 300)).cumsum(axis=1)
    return sums / counts + moss_bonuses(counts)


def test_the_walk_gives_the_law_of_plain_paths(indices):
    counts = np.arange(1.0, 301)
    crossed = indices.min(axis=1)[:, None] < LEVELS
    stepwise = crossing_chance(counts, moss_bonuses(counts), LEVELS, stepwise=300)
    assert_mean_is(crossed, stepwise, resolves=0.01)
    by_chords = crossing_chance(counts, moss_bonuses(counts), LEVELS, stepwise=8)
    assert (by_chords >= stepwise * (1 - 1e-9)).all()
    assert (by_chords < 1.2 * stepwise).all()

    lowest = np.minimum.accumulate(indices, axis=1)
    for function, paths in (
        (gaussian_walk.stays_above, lowest),
        (gaussian_walk.times_above, indices),
    ):
        times = np.array([(paths >= level).sum(axis=1) for level in LEVELS])
        error = 4 * times.std(axis=1) / math.sqrt(len(paths))
        bound = function(counts, moss_bonuses(counts), LEVELS)
        assert (bound > times.mean(axis=1) - error).all()
        assert (bound < 1.03 * times.mean(axis=1) + error).all()


def test_the_far_tail_keeps_its_digits():
    """Without a bonus, so low an index is all but always the first or the second."""
    counts, levels = gaussian_walk.whole_counts(10**9, 1.001), np.array([-8.0, -6.0])
    chance = crossing_chance(counts, 0 * counts, levels, stepwise=8)
    np.testing.assert_allclose(chance, stats.norm.cdf(levels), rtol=1e-5)


def test_the_chords_lie_above_the_barrier_at_every_count():
    every, given = np.arange(1.0, 200_001), gaussian_walk.whole_counts(200_000, 1.01)
    nodes, line = gaussian_walk._chords(given, moss_bonuses(given, 10**5), 8)
    assert (np.interp(every, nodes, line) >= -every * moss_bonuses(every, 10**5) - 1e-9).all()


@pytest.mark.parametrize("horizon", [1000, pytest.param(10**9, marks=pytest.mark.extended)])
def test_a_finer_quadrature_stays_within_the_allowance(horizon, monkeypatch):
    counts = gaussian_walk.whole_counts(horizon, 1.0005)
    levels = np.sinh(np.linspace(-np.arcsinh(4 * horizon**0.5), 6, 40)) / horizon**0.5
    walk = counts, 2 * moss_bonuses(counts, horizon), levels

    def results():
        return [crossing_chance(*walk, 100), gaussian_walk.stays_above(*walk)]

    usual = results()
    monkeypatch.setattr(gaussian_walk, "NODES_PER_WIDTH", 3.6)
    np.testing.assert_allclose(usual, results(), rtol=1e-7)


@pytest.mark.extended
def test_a_disaster_in_the_far_tail_is_covered(key):
    """Greedy loses the best arm for good if its first reward is below all the other's means."""
    horizon, separation = 10**9, 5.0
    upper = gr.certified_upper(
        gr.Greedy(), gr.Step(0.5), arms=2, horizon=horizon, sigma=0.1, key=key
    )
    # The worse arm's mean stays within 1 of its own, by Ville's inequality, more often than this.
    stuck = stats.norm.cdf(-separation - 1) * (1 - math.exp(-2))
    assert 1 + (horizon - 2) * stuck < upper.value < 1e-3 * horizon
    measured = gr.measure(
        gr.Greedy(), gr.Gaussian([1, 0.4999], 0.1), gr.Step(0.5), horizon=horizon, key=key
    )
    assert 20 < measured.mean - 4 * measured.stderr < upper.value


def test_a_bound_that_is_all_but_attained_is_not_undercut(key):
    """At gap 1 the worse arms' pulls decide, so any rounding to the wrong side would show."""
    problem = {"horizon": 1000, "key": key}
    upper = gr.certified_upper(gr.MOSS(), gr.Power(8), arms=10, sigma=0.25, **problem)
    runs = gr.simulate(
        gr.MOSS(), gr.instances.equal_gaps(10, 1.0, sigma=0.25), runs=2**16, **problem
    )
    estimate = runs.estimate(gr.Power(8))
    assert estimate.mean - 4 * estimate.stderr < upper.value < 1.01 * estimate.mean


def test_levels_are_rounded_to_the_safe_side():
    counts, wanted = np.arange(1.0, 301), np.linspace(-0.5, 3, 50)
    walk = counts, moss_bonuses(counts)
    rounded = bonus_upper._rounded_down(gaussian_walk.times_above, *walk, unit=0.1)
    assert (rounded(wanted) >= gaussian_walk.times_above(*walk, wanted)).all()


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "g", "horizon", "sigma", "found", "most"),
    [
        ("moss", gr.Power(0.5), 10**4, 1.0, 1580, 1950),
        ("moss", gr.Power(0.5), 10**8, 1.0, 1.58e6, 2e6),
        ("moss", gr.Power(2), 1000, 0.5, 38.2, 1.08 * 38.2),
        ("moss", gr.Hinge(0.1), 1000, 0.5, 41.8, 1.08 * 41.8),
        ("ucb1", gr.Power(2), 1000, 0.5, 58.5, 1.15 * 58.5),
        ("ucb1", gr.Hinge(0.1), 1000, 0.5, 78.3, 1.25 * 78.3),
        ("ucb1", gr.Identity(), 1000, 0.5, 119.9, 1.5 * 119.9),
    ],
)
def test_it_is_close_above_the_worst_cases_found(name, g, horizon, sigma, found, most, key):
    """test_constants.py derives `found`, which for MOSS and sqrt scales as T^(3/4)."""
    upper = gr.certified_upper(POLICIES[name](), g, arms=10, horizon=horizon, sigma=sigma, key=key)
    assert found < upper.value < most
    assert upper.confidence == 1


def test_the_lattice_gives_exact_chances():
    """With no bonus and a level just above 0, an arm falls only if it loses its first pull."""
    needed = bernoulli_upper._wins_needed(bernoulli_upper._lattice(lambda x, *_: x, 6, 0), 1e-9)
    lost, since = (x[1] for x in bernoulli_upper._falls(needed))
    means = np.linspace(0, 1, len(lost))
    np.testing.assert_allclose([lost, since / 6], [1 - means] * 2, atol=1e-12)
    times = sum(1 - (1 - means) ** count for count in range(1, 7))
    np.testing.assert_allclose(bernoulli_upper._times_above(needed)[1], times, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "arms", "horizon"),
    [
        ("moss", 2, 9),
        ("ucb1", 2, 8),
        pytest.param("moss-anytime", 3, 7, marks=pytest.mark.extended),
    ],
)
def test_bernoulli_certificates_bracket_enumerated_worst_cases(name, arms, horizon, key):
    grid = np.linspace(0, 1, 11)
    pairs = [(best, worse) for best in grid for worse in grid if worse < best]
    pulls = [
        exact_bernoulli_pulls(name, [x, *[y] * (arms - 1)], horizon)[1:].sum() for x, y in pairs
    ]
    problem = {"arms": arms, "horizon": horizon, "rewards": "bernoulli", "key": key}
    for g in gr.Identity(), gr.Power(3), gr.Step(0.25):
        worst = (g(-np.diff(pairs)[:, 0]) * pulls).max()
        upper = gr.certified_upper(POLICIES[name](), g, **problem)
        assert gr.certified_lower(g, **problem).value <= worst <= upper.value < horizon


@pytest.mark.extended
def test_any_shift_invariant_policy_has_one_on_two_arms(key):
    gaps = np.linspace(0, 1, 1001)
    exact = (gaps * (2 + 96 * stats.norm.sf(gaps / 0.5))).max()
    upper = gr.certified_upper(
        gr.ExploreThenCommit(2), gr.Identity(), arms=2, horizon=100, sigma=0.5, key=key
    )
    assert exact < upper.value < 1.3 * exact
    assert upper.confidence == 0.999


def test_a_user_policy_has_one_and_others_are_told_why_not(key):
    problem = {"arms": 3, "horizon": 200, "sigma": 0.3, "key": key}
    assert gr.certified_upper(custom.Linear(), jnp.sqrt, **problem).value < 100

    class Rising(gr.BonusPolicy):
        monotone_bonus = True

        def bonus(self, count, t, setting):
            return count / t

    for policy, why in (gr.Thompson(), "plus a bonus"), (Rising(), "bonus rises with count"):
        upper = gr.certified_upper(policy, gr.Identity(), **problem)
        assert (upper.value, upper.method) == (200, "T max g")
        assert why in upper.notes[0]
    with pytest.raises(ValueError, match=r"confidence.*got 95"):
        gr.certified_upper(gr.MOSS(), gr.Identity(), **problem, confidence=95)
    with pytest.raises(TypeError, match="cannot be traced"):
        jax.jit(lambda: gr.certified_upper(gr.MOSS(), gr.Identity(), **problem))()


def test_the_confidence_limit_errs_no_more_often_than_it_says():
    samples = np.random.default_rng(0).exponential(size=(400, 200))
    limits = np.array([lower_limit(row, 0.05) for row in samples])
    assert (limits > 1).mean() <= 0.05
    assert limits.mean() > 0.75
