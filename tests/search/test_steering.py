"""`rtol`, and the search that steers on a shorter problem, against closed forms and the formula."""

import collections
import json

import numpy as np
import pytest
from scipy import stats

import gregret_jax as gr
from gregret_jax.estimation.sampler import Sampler

LONG = {"arms": 3, "horizon": 10_000, "certify": False}


@pytest.fixture
def played(monkeypatch):
    """The number of runs that were played at each horizon."""
    counts, real = collections.Counter(), Sampler._played

    def counted(sampler, request, runs):
        counts[sampler.horizon] += len(runs) * int(np.prod(sampler.batch))
        return real(sampler, request, runs)

    monkeypatch.setattr(Sampler, "_played", counted)
    return counts


def assert_is_the_worst_case(worst, key, within=0.02):
    truth = gr.exact_regret(worst.policy, worst.bandit, worst.g, horizon=worst.horizon)
    assert abs(worst.regret - truth) < 4 * worst.stderr
    assert truth > (1 - within) * gr.worst_case(worst.policy, worst.g, **LONG, key=key).regret


@pytest.mark.extended
@pytest.mark.parametrize("g", [gr.Identity(), gr.Power(2), gr.Hinge(0.1)])
def test_a_long_search_steers_on_a_short_problem_and_reports_the_full_one(g, played, key):
    worst = gr.worst_case(gr.MOSS(), g, **LONG, engine="scan", key=key)
    assert_is_the_worst_case(worst, key)
    assert played[625] > 0
    assert worst.history.gaps.max() <= 1


@pytest.mark.extended
def test_rtol_sets_the_error_and_the_work(played, key):
    work = []
    for rtol in 0.04, 0.002:
        played.clear()
        worst = gr.worst_case(gr.MOSS(), gr.Identity(), **LONG, engine="scan", rtol=rtol, key=key)
        assert worst.stderr <= rtol * worst.regret
        assert_is_the_worst_case(worst, key, within=max(2 * rtol, 0.01))
        work.append(sum(horizon * runs for horizon, runs in played.items()))
    assert work[1] > 3 * work[0]


@pytest.mark.extended
@pytest.mark.parametrize("m", [100, 3000])
def test_a_policy_that_a_short_problem_misjudges_gets_its_true_worst_case(m, key):
    def regret(gaps):
        return gaps * (m + (20_000 - 2 * m) * stats.norm.sf(gaps * np.sqrt(m / 2)))

    size = LONG | {"arms": 2, "horizon": 20_000}
    worst = gr.worst_case(gr.ExploreThenCommit(m), gr.Identity(), **size, key=key)
    assert regret(worst.gaps[1]) > 0.98 * regret(np.linspace(0, 1, 2001)).max()
    assert worst.regret == pytest.approx(regret(worst.gaps[1]), abs=4 * worst.stderr + 1e-6)


def test_compare_on_one_bandit_reaches_rtol(key):
    policies, bandit = [gr.MOSS(), gr.MOSS(1)], gr.Gaussian([0.5, 0.4, 0.1])
    for each in gr.compare(
        policies, gr.Identity(), bandit=bandit, horizon=200, rtol=0.004, key=key
    ):
        assert 0.002 < each.stderr / each.regret <= 0.004
        truth = gr.exact_regret(each.policy, bandit, horizon=200)
        assert abs(each.regret - truth) < 4 * each.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rtol": 0}, r"rtol must be in \[0.001, 0.2\]"),
        ({"rtol": 0.1, "final_runs": 9}, "only one"),
    ],
)
def test_a_bad_rtol_is_refused(options, message, key):
    with pytest.raises(ValueError, match=message):
        gr.worst_case(gr.MOSS(), gr.Identity(), **LONG, **options, key=key)


@pytest.mark.extended
def test_commands_and_specs_take_rtol(gregret, tmp_path):
    line = "search --policy ucb1 --arms 2 --horizon 50 --no-certify --rtol 0.001 --json"
    found = json.loads(gregret(line)[1])
    assert found["stderr"] <= 0.001 * found["regret"]
    spec = {"kind": "search", "policies": "ucb1", "arms": 2, "horizon": 50}
    for rtol in 0.1, 0.001:
        assert gr.sweep(spec | {"search": {"rtol": rtol, "certify": False}}, tmp_path).reused == 0
        data = gr.load(tmp_path)
        assert rtol / 20 < (data["stderr"] / data["regret"]).item() <= rtol
