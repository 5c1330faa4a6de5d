"""The search over a class of rewards, and everything that is built on it."""

import json

import jax
import numpy as np
import pytest
from reference_laws import STORED, widest
from scipy import special

import gregret_jax as gr
from gregret_jax import naming

SMALL = {"arms": 2, "horizon": 400, "sigma": 0.1, "rewards": "subgaussian", "runs": 64}
# Greedy is lost for good by one low first reward, if the worse arm is constant just above it.
GREEDY = max((0.1 * widest(p) * p) ** 2 * (1 + (1 - p) * 398) for p in np.arange(0.51, 0.99, 0.01))
# Policy, exponent of g, K, T, sigma, and the costliest instance known, from independent loops.
KNOWN = [
    (gr.MOSS(), 0.5, 10, 10**4, 1, 1660),
    (gr.MOSS(), 1, 10, 10**4, 1, 454),
    (gr.MOSS(1.2), 1, 2, 10**4, 1, 98),
    (gr.MOSS(), 2, 10, 1000, 1, 105.1),
    (gr.Greedy(), 2, 2, 3000, 0.1, 18.7),
    (gr.ExploreThenCommit(1), 2, 100, 10**4, 0.1, 675),
    (gr.UCB1Tuned(), 1, 2, 1000, None, 13.0),
]


def assert_is_in_its_class(bandit):
    """By the exact moment generating function of the values that each arm pays."""
    if isinstance(bandit, gr.Bounded):
        assert np.min(bandit.low) >= 0
        assert np.max(bandit.high) <= 1
        return
    assert np.max(bandit.scale) <= 1
    if bandit.chance is None:
        return
    with jax.enable_x64(True):
        draws = np.asarray(bandit.draw(jax.random.key(0), 400_000 // bandit.arms))
    noise = (np.array([draws.min(axis=0), draws.max(axis=0)]) - bandit.means) / bandit.sigma
    chances = np.array([1 - np.asarray(bandit.chance), np.asarray(bandit.chance)])
    np.testing.assert_allclose((chances * noise).sum(axis=0), 0, atol=1e-6)
    slopes = np.outer([-1, 1], np.geomspace(1e-2, 50, 500)).reshape(-1, 1, 1)
    logs = special.logsumexp(slopes * noise, axis=1, b=chances)
    assert (logs <= (1 + 1e-6) * slopes[:, 0] ** 2 / 2 + 1e-6).all()


@pytest.fixture(scope="module")
def worst():
    return gr.worst_case(gr.Greedy(), gr.Power(2), **SMALL, key=jax.random.key(0))


def test_it_finds_greedys_closed_form_and_measure_repeats_it(worst, key):
    assert 0.96 * GREEDY < worst.regret < GREEDY + 4 * worst.stderr < worst.certified_upper
    assert_is_in_its_class(worst.bandit)
    again = gr.measure(gr.Greedy(), worst.bandit, gr.Power(2), horizon=400, key=key, rtol=0.01)
    assert again.mean == pytest.approx(worst.regret, abs=4 * np.hypot(again.stderr, worst.stderr))


def test_it_names_its_class_and_its_laws_and_is_saved_whole(worst, key, tmp_path):
    plain = gr.worst_case(gr.Greedy(), gr.Power(2), **SMALL | {"rewards": "gaussian"}, key=key)
    assert "over Gaussian arms with sigma = 0.1" in repr(plain)
    worst.save(tmp_path / "worst.npz")
    loaded = gr.WorstCase.load(tmp_path / "worst.npz")
    for text in repr(loaded), loaded._repr_html_():
        assert "over all subgaussian noise with sigma = 0.1" in text
        assert f"higher with chance {worst.bandit.chance.values[0]:g}; constant" in text
    np.testing.assert_array_equal(loaded.bandit.draw(key, 50), worst.bandit.draw(key, 50))
    assert "Subgaussian rewards" in loaded.to_latex()
    assert gr.table([plain, loaded]).to_latex().count("aussian rewards") == 2
    labels = gr.plots.ranking([plain, loaded]).get_legend().get_texts()[:2]
    assert [x.get_text().split()[-1] for x in labels] == ["gaussian", "subgaussian"]


@pytest.mark.extended
def test_a_sweep_and_the_commands_keep_the_laws(worst, gregret, tmp_path):
    spec = SMALL | {"kind": "search", "policies": "greedy", "g": "power:2"}
    gr.sweep(spec, tmp_path / "swept")
    line = "--policy greedy --g power:2 --arms 2 --horizon 400 --sigma 0.1 --runs 64"
    status, out, _ = gregret(f"search {line} --rewards subgaussian --json --out {tmp_path / 'one'}")
    assert status == 0
    assert json.loads(out)["chance"] == worst.bandit.chance.values.tolist()
    for name in "swept", "one":
        data = gr.load(tmp_path / name)
        cell = data.squeeze()
        laws = (gr.per_arm(cell[x].values) for x in ("scale", "chance"))
        bandit = gr.Subgaussian(cell["means"].values, 0.1, *laws)
        found = gr.measure(gr.Greedy(), bandit, gr.Power(2), horizon=400, key=jax.random.key(1))
        assert found.mean == pytest.approx(GREEDY, rel=0.04 + 4 * 0.02)
        assert (data.attrs["rewards"], cell["laws"].item()[-8:]) == ("subgaussian", "constant")
    assert gregret(f"report {tmp_path / 'swept'}")[0] == 0


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"policy": gr.Exp3()}, "Exp3.*Subgaussian"),
        ({"policy": gr.BayesUCB(), "rewards": "bounded", "sigma": None}, "BayesUCB.*Bounded"),
        ({"engine": "exact"}, "exact.*subgaussian"),
        ({"engine": "leap"}, "leap.*subgaussian"),
        ({"horizon": 10**12}, "horizon.*1,000,000,000,000"),
        ({"rewards": "subgaussian:scale=2"}, "scale.*2"),
    ],
)
def test_what_cannot_be_searched_is_named(changes, named, key):
    with pytest.raises(ValueError, match=named):
        gr.worst_case(**{"policy": gr.MOSS(), "g": gr.Identity(), **SMALL, **changes}, key=key)


@pytest.mark.extended
def test_given_parameters_hold_every_arm_to_one_law(key):
    size = SMALL | {"rewards": "subgaussian:chance=0.5", "horizon": 3}
    found = gr.worst_case(gr.Greedy(), gr.Step(0.1), **size, key=key)
    # Up to a gap of 0.2, the worse arm's higher value beats the best arm's lower one.
    assert found.regret == pytest.approx(1.25, abs=4 * found.stderr)
    assert (found.bandit.chance, found.certified_lower) == (0.5, None)
    size |= {"rewards": "bounded:low=0.3,high=0.6", "sigma": None}
    found = gr.worst_case(gr.Greedy(), gr.Identity(), **size, key=key)
    assert found.regret == pytest.approx(0.3, rel=0.02)


@pytest.mark.extended
def test_other_objectives_and_a_rival(key):
    size = SMALL | {"horizon": 2}
    # A constant worse arm just above the best arm's low value is recommended after that value.
    simple = max(0.1 * widest(p) * p * (1 - p) for p in np.arange(0.3, 0.7, 0.013))
    found = gr.worst_case(gr.Greedy(), gr.SimpleRegret(), **size, key=key)
    assert found.regret > 0.96 * simple
    found = gr.worst_case(
        gr.Greedy(), gr.Tail(5, gr.Identity()), **SMALL | {"horizon": 100, "runs": 32}, key=key
    )
    # The regret passes 5 after a low first reward, at any gap over 5 / 99.
    least = max(1 - p for p in np.arange(0.01, 0.49, 0.001) if 0.1 * widest(p) * p > 5 / 99)
    assert found.regret > 0.96 * least
    found = gr.worst_case(gr.Greedy(), gr.Power(2), against=gr.MOSS(), **SMALL, key=key)
    assert 0.5 * GREEDY < found.regret < GREEDY


@pytest.mark.extended
def test_compare_and_tune_are_over_the_class(key):
    policies = {"greedy": gr.Greedy(), "moss": gr.MOSS()}
    ranking = gr.compare(policies, gr.Identity(), **SMALL, key=key)
    assert [x.label for x in ranking] == ["moss", "greedy"]
    assert "subgaussian noise" in str(ranking)
    size = {"arms": 2, "horizon": 300, "sigma": 0.3, "runs": 64, "key": key}
    plain = gr.tune(gr.MOSS(), gr.Identity(), **size)
    tuned = gr.tune(gr.MOSS(), gr.Identity(), **size, rewards="subgaussian")
    exposed = gr.worst_case(plain.policy, gr.Identity(), **size, rewards="subgaussian")
    assert tuned.setting["c"] > plain.setting["c"]
    assert plain.worst.regret < tuned.worst.regret < exposed.regret


@pytest.mark.extended
def test_it_reaches_a_plain_loops_grid_and_its_own_plain_family(key):
    shortfalls = []
    for row in json.loads(STORED.read_text()):
        size = row["problem"]
        given = naming.policy(size.pop("policy")), naming.transform(size.pop("g"))
        found = gr.worst_case(*given, **size, key=key)
        rewards = "gaussian" if size["sigma"] else "bernoulli"
        plain = gr.worst_case(*given, **size | {"rewards": rewards}, certify=False, key=key)
        assert found.regret >= plain.regret - 3 * np.hypot(found.stderr, plain.stderr)
        assert_is_in_its_class(found.bandit)
        shortfalls.append(1 - found.regret / row["regret"])
    assert sum(x > 0.03 for x in shortfalls) <= 1, shortfalls


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("policy", "alpha", "arms", "horizon", "sigma", "known"), KNOWN)
def test_it_reaches_the_costliest_instances_known(policy, alpha, arms, horizon, sigma, known, seed):
    size = {"arms": arms, "horizon": horizon, "sigma": sigma, "key": jax.random.key(seed)}
    rewards = "subgaussian" if sigma else "bounded"
    found = gr.worst_case(policy, gr.Power(alpha), **size, rewards=rewards)
    assert found.regret > (0.94 if sigma == 0.1 else 0.98) * known
    assert_is_in_its_class(found.bandit)
