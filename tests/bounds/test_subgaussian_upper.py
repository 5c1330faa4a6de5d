"""The certificate over all subgaussian noise: its three bounds on one arm, and the whole."""

import numpy as np
import pytest
from plain_loop import greedy, moss, plain_regret
from reference_laws import widest

import gregret_jax as gr
from gregret_jax.bounds.certified import gaussian_walk, subgaussian_walk

LAST = 3000
BONUSES = {
    "none": lambda n: 0 * n,
    "moss": lambda n: np.sqrt(4 * np.log(np.maximum(600 / n, 1)) / n),
    "timid": lambda n: np.sqrt(0.5 / n) - np.sqrt(0.5 / LAST),
    "ucb": lambda n: np.sqrt(14 / n) - np.sqrt(14 / LAST),
    "jump": lambda n: 0.6 * (n < 40),
}
LEVELS = np.sinh(np.linspace(-5.5, 5.5, 45)) / 40 + 1e-7


def at_the_limit(chances):
    """The values, evenly spaced, that are just 1-subgaussian with these chances."""
    steps = np.arange(len(chances)) - np.arange(len(chances)) @ chances
    slopes = np.geomspace(1e-2, 60, 4000)[:, None] * [-1, 1]
    variance = (2 * np.log(np.exp(slopes[..., None] * steps) @ chances) / slopes**2).max()
    return steps / (1 + 1e-4) / variance**0.5, np.array(chances)


LAWS = [
    (np.zeros(2), np.array([0.5, 0.5])),
    *(at_the_limit([1 - p, p]) for p in (0.001, 0.05, 0.3, 0.5, 0.72, 0.95, 0.999)),
    *map(at_the_limit, ([1 / 6, 2 / 3, 1 / 6], [0.01, 0.98, 0.01], [0.05, 0.25, 0.7])),
]


def exact_values(values, chances, bonus):
    """For each level: the chance of a crossing, the counts before it, and all counts above it."""
    alive, free = np.ones((len(LEVELS), 1)), np.ones(1)
    lost, before, above, first = *np.zeros((3, len(LEVELS))), 0
    for n in range(1, LAST + 1):
        free = np.convolve(free, chances)
        padded = np.pad(alive, [(0, 0), (len(chances) - 1,) * 2])
        alive = sum(x * padded[:, i : i + len(free)] for i, x in enumerate(chances[::-1]))
        means = values[0] + (values[1] - values[0]) * (first + np.arange(len(free))) / n
        is_above = means + bonus(n) >= LEVELS[:, None]
        lost += (alive * ~is_above).sum(axis=1)
        alive *= is_above
        before += alive.sum(axis=1)
        above += is_above @ free
        # Drop the sums that are too unlikely to matter.
        kept = np.flatnonzero(free > 1e-18)
        free, alive, first = free[kept], alive[:, kept], first + kept[0]
    return np.array([lost, before, above])


@pytest.mark.parametrize(
    "name", ["moss", *(pytest.param(x, marks=pytest.mark.extended) for x in BONUSES if x != "moss")]
)
def test_no_law_at_the_limit_of_the_class_exceeds_a_bound_on_one_arm(name):
    counts = gaussian_walk.whole_counts(LAST, 1.0005)
    arm = counts, BONUSES[name](counts), LEVELS
    exact = np.max([exact_values(*law, BONUSES[name]) for law in LAWS], axis=0)
    for ratio in 1.002, 1.02:
        bounds = np.array(
            [
                subgaussian_walk.crossing_chance(*arm, ratio),
                subgaussian_walk.stays_above(*arm),
                subgaussian_walk.times_above(*arm),
            ]
        )
        assert (exact <= bounds * (1 + 1e-9)).all()
    # Each bound is nearly attained somewhere short of its trivial value, so a slip would show.
    is_telling = bounds < 0.9 * np.array([[1], [LAST], [LAST]])
    assert ((exact / bounds * is_telling).max(axis=1) > [0.45, 0.4, 0.35]).all()


def test_the_tests_two_values_are_kearns_and_sauls():
    assert np.ptp(at_the_limit([0.05, 0.95])[0]) == pytest.approx(widest(0.95), rel=1e-3)


# The bounds are from an independent prototype, which found Ville's weights by linear programs.
@pytest.mark.parametrize(
    ("policy", "alpha", "arms", "horizon", "sigma", "known", "prototype"),
    [
        (gr.MOSS(), 0.5, 10, 10**4, 1, 1660, 2613),
        (gr.MOSS(), 1, 10, 10**4, 1, 454, 748),
        (gr.MOSS(), 2, 10, 1000, 1, 105.1, 150),
        (gr.UCB1(), 1, 10, 1000, 0.5, 121, 202),
        (gr.Greedy(), 2, 2, 3000, 0.1, 18.7, 25.7),
        (gr.MOSS(), 1, 1000, 10**10, 1, 1.5 * 10**6.5, 2.62 * 10**6.5),
    ],
)
@pytest.mark.extended
def test_it_lies_between_a_known_instance_and_the_prototype(
    policy, alpha, arms, horizon, sigma, known, prototype, key
):
    size = {"arms": arms, "horizon": horizon, "sigma": sigma, "key": key}
    bound = gr.certified_upper(policy, gr.Power(alpha), **size, rewards="subgaussian")
    assert max(known, 0.88 * prototype) < bound.value < 1.03 * prototype
    assert (bound.confidence, bound.conditions, bound.notes) == (1, (), ())


def test_it_serves_any_subgaussian_family_and_the_lower_bound_is_the_plain_one(key):
    size = {"arms": 3, "horizon": 200, "key": key}
    whole = gr.certified_upper(gr.MOSS(), gr.Identity(), **size, rewards="subgaussian", sigma=0.5)
    for rewards in "beta", "bounded":
        assert gr.certified_upper(gr.MOSS(), gr.Identity(), **size, rewards=rewards) == whole
    assert gr.certified_upper(gr.KLUCB(), gr.Identity(), **size, rewards="bounded").is_trivial
    assert gr.certified_upper(gr.MOSS(), gr.Identity(), **size, rewards="poisson").is_trivial
    for rewards, plain in ("subgaussian", "gaussian"), ("bounded", "bernoulli"):
        lower = gr.certified_lower(gr.Identity(), **size, rewards=rewards)
        assert lower == gr.certified_lower(gr.Identity(), **size, rewards=plain)
    with pytest.raises(gr.bounds.NotApplicable):
        gr.certified_lower(gr.Identity(), **size, rewards="subgaussian:scale=0.1")


def other_noise(random):
    """A sampler of 1-subgaussian noise that the search does not try."""
    kind = random.integers(3)
    if kind == 0:
        return lambda runs: random.uniform(-(3**0.5), 3**0.5, runs)
    values, chances = at_the_limit(random.dirichlet(np.ones(3)))
    share = 1.0 if kind == 1 else random.random()
    return lambda runs: np.where(
        random.random(runs) < share,
        random.choice(values, runs, p=chances),
        random.normal(size=runs),
    )


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(10))
def test_ten_instances_with_other_laws_stay_below_it(seed, key):
    random = np.random.default_rng(seed)
    arms, sigma, alpha = random.integers(2, 6), random.choice([0.1, 0.5]), random.choice([1, 2])
    policy, index = [
        (gr.MOSS(), moss(arms, 200, sigma)),
        (gr.Greedy(), greedy),
        (gr.UCB1(1), lambda mean, n, t: mean + sigma * np.sqrt(np.log(t) / n)),
    ][seed % 3]
    size = {"arms": arms, "horizon": 200, "sigma": sigma, "key": key}
    bound, shares = gr.certified_upper(policy, gr.Power(alpha), **size, rewards="subgaussian"), []
    for gap in np.geomspace(0.2, 2, 10) * sigma:
        laws = [other_noise(random) for _ in range(arms)]
        regret, error = plain_regret(
            index,
            lambda gaps, t: gaps**alpha,
            [gap] + [0] * (arms - 1),
            200,
            sigma,
            noise=lambda pulled, laws=laws: np.choose(pulled, [x(len(pulled)) for x in laws]),
        )
        assert regret - 3 * error < bound.value
        shares.append(regret / bound.value)
    assert max(shares) > 0.1
