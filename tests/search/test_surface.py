"""Reweighted runs against explore-then-commit's closed form, and the search's account of itself."""

import numpy as np
import pytest
from scipy import stats

import gregret_jax as gr
from gregret_jax.estimation import reuse
from gregret_jax.estimation.play import play
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.surface import Surface
from gregret_jax.options import SearchOptions
from gregret_jax.problem import Problem
from gregret_jax.search.driver import Search

EXPLORED, HORIZON, RUNS = 10, 60, 50_000


def worse_pulls(gap):
    return EXPLORED + (HORIZON - 2 * EXPLORED) * stats.norm.sf(gap * np.sqrt(EXPLORED / 2))


def surface_of(key, rewards="gaussian"):
    """With a list of how many runs each of its simulations has played."""
    problem, objective, played = Problem.checked(2, HORIZON, None, rewards), gr.Objective(), []

    def counting(asked, progress):
        played.append(asked.runs * len(asked.bandit.gaps))
        return play(asked)

    policy, periods = gr.ExploreThenCommit(EXPLORED), objective.periods(HORIZON, None, 1)
    sampler = Sampler(policy, problem.examples, HORIZON, "auto", (objective,), simulator=counting)
    return Surface(sampler, periods, problem, key, 256), played


def at(*gaps, best=1.0):
    return np.outer(gaps, [0, 1]), np.full(len(gaps), best)


def test_runs_give_the_regret_and_its_slope_where_they_were_not_played(key):
    (surface, played), gaps = surface_of(key), np.array([0.2, 0.35, 0.5])
    for gap in 0.25, 0.45:
        surface.estimate(*at(gap), RUNS)
    before, costs = sum(played), surface.estimate(*at(*gaps), 256)
    assert (np.abs(costs.regret - gaps * worse_pulls(gaps)) < 4 * costs.stderr).all()
    assert (costs.stderr < 0.005 * costs.regret).all()

    slopes = surface.slopes(*at(*gaps), np.tile([0.0, 1.0], (3, 1)), False)
    exact = gaps * (worse_pulls(gaps - 1e-6) - worse_pulls(gaps + 1e-6)) / 2e-6
    np.testing.assert_allclose(slopes.by_mean[:, 1], exact, rtol=0.08)
    assert sum(played) == before


def test_many_small_batches_are_not_low_where_the_best_arm_is_sometimes_lost(key):
    policy, objective = gr.Greedy(), gr.Objective()
    problem = Problem.checked(3, 1500, 1.0, "gaussian")
    sampler = Sampler(policy, problem.examples, 1500, "scan", (objective,))
    surface = Surface(sampler, objective.periods(1500, None, 1), problem, key, 64)
    gaps, best = np.outer([0.7, 0.76], [0, 1, 1]), np.ones(2)
    for batches in 1, 200:
        surface._play(gaps[[0] * batches], np.ones(batches), 128, apart=True)
    costs = surface.estimate(gaps, best, 2)
    exact = gr.exact_regret(policy, gr.Gaussian(1 - gaps), horizon=1500)
    assert (np.abs(costs.regret - exact) < 3.5 * costs.stderr).all()
    assert (costs.stderr < 0.015 * exact).all()


@pytest.mark.parametrize(
    ("rewards", "other"),
    [
        ("gaussian", at(1.0)),
        ("bernoulli", at(0.1)),
        pytest.param("beta", at(0.101, best=0.99), marks=pytest.mark.extended),
    ],
)
def test_runs_that_cannot_be_reweighted_are_played_afresh(rewards, other, key):
    surface, played = surface_of(key, rewards)
    surface.estimate(*at(0.1, best=0.99), 4096)
    surface.estimate(*other, 512)
    assert played == [4096, 512]


def test_old_runs_lose_their_evidence_and_keep_their_regret(key, monkeypatch):
    monkeypatch.setattr(reuse, "MOST_ENTRIES", 3000)
    surface, played = surface_of(key)
    for gap, runs in (0.1, 1024), (1.0, 1024), (0.1, 512), (0.101, 512):
        surface.estimate(*at(gap), runs)
    assert played == [1024, 1024, 512]


@pytest.mark.extended
def test_a_search_plays_few_runs_and_its_progress_follows_them(key):
    played, reports = [0], []

    def counting(asked, progress):
        runs = play(asked)
        played.append(played[-1] + runs.pulls[..., 0].size)
        if progress:
            progress(1.0)
        return runs

    # Long enough that the time goes on the runs, and not on the host.
    problem, options = (
        Problem.checked(5, 20_000, 1.0, "gaussian"),
        SearchOptions(certify=False, engine="scan"),
    )
    search = Search(gr.MOSS(), gr.Power(0.5), problem, options, simulator=counting)
    search.run(key, lambda fraction: reports.append((fraction, played[-1])))
    assert played[-1] < 150 * 256
    fractions, done = np.transpose(reports)
    assert (np.diff(fractions) >= 0).all()
    np.testing.assert_allclose(fractions, done / played[-1], atol=0.3)


def test_an_instance_whose_borrowed_runs_are_forgotten_gets_its_own(key, monkeypatch):
    monkeypatch.setattr(reuse, "MOST_ENTRIES", 3000)
    surface, _ = surface_of(key)
    surface.estimate(*at(0.1), 1024)
    costs = surface.estimate(*at(0.11, 1.0), 4096, np.array([False, True]))
    assert abs(costs.regret[0] - 0.11 * worse_pulls(0.11)) < 4 * costs.stderr[0]
