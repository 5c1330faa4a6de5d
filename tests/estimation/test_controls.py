import jax
import numpy as np
import pytest
from reference import assert_mean_is, exact_bernoulli_pulls

import gregret_jax as gr
from gregret_jax.estimation.controls import controls, corrected
from gregret_jax.estimation.measuring import reported
from gregret_jax.estimation.sampler import Sampler

MEANS = np.array([0.6, 0.5, 0.3])


@pytest.mark.parametrize(
    ("policy", "bandit"),
    [
        (gr.MOSS(), gr.Gaussian(MEANS, 0.7)),
        (gr.MOSS(), gr.Bernoulli([1, 0.9, 0.2])),
        pytest.param(gr.FollowTheLeader(), gr.Gaussian(MEANS), marks=pytest.mark.extended),
        pytest.param(gr.MOSS(), gr.Beta(MEANS), marks=pytest.mark.extended),
    ],
)
def test_every_control_has_mean_zero(policy, bandit, key):
    found = controls(bandit, gr.simulate(policy, bandit, horizon=200, runs=40_000, key=key))
    assert found.shape[1] == (5 if isinstance(bandit, gr.Beta) else 8)
    assert_mean_is(found[:, found.any(axis=0)], 0)


def test_corrected_runs_keep_the_exact_mean_and_their_errors_cover(key):
    policy, bandit, gaps = gr.MOSS(), gr.Bernoulli([0.7, 0.5]), np.array([0, 0.2])
    played = gr.simulate(policy, bandit, horizon=40, runs=200 * 512, key=key)
    plain, known = played.regret().reshape(200, 512), controls(bandit, played)
    samples = np.array(
        [corrected(*x) for x in zip(plain, known.reshape(200, 512, -1), strict=True)]
    )
    exact = exact_bernoulli_pulls("moss", [0.7, 0.5], 40) @ gaps
    assert samples.var() < plain.var() / 2
    assert_mean_is(samples.mean(axis=1), exact, resolves=0.01)
    covered = np.abs(samples.mean(axis=1) - exact) < 1.96 * samples.std(axis=1) / 512**0.5
    assert 0.9 < covered.mean() < 0.99


def test_an_arm_that_never_paid_does_not_explain_the_regret_away(key):
    """Its summed noise is then its pulls times its mean, which fits the regret perfectly."""
    policy, bandit = gr.MOSS(), gr.Bernoulli([0.2, 1e-9])
    played = gr.simulate(policy, bandit, horizon=40, runs=4096, key=key)
    samples = corrected(played.regret(), controls(bandit, played))
    assert_mean_is(samples, 0.2 * exact_bernoulli_pulls("moss", [0.2, 0], 40)[1], resolves=0.02)


def test_fewer_runs_give_the_error_that_was_asked_for(key):
    problem, size = (gr.Thompson(), gr.Gaussian(MEANS, 0.7)), {"horizon": 200, "runs": 32_768}
    plain = gr.simulate(*problem, **size, key=jax.random.key(1)).estimate()
    sampler = Sampler(*problem, 200, "auto", (gr.Objective(),))
    final, exactly = (reported([sampler], key, 32_768, exactly=x) for x in (False, True))
    assert len(final.samples) < 0.7 * len(exactly.samples) == 0.7 * 32_768
    assert final.stderr == pytest.approx(plain.stderr, rel=0.06)
    assert_mean_is(final.samples, plain.mean, plain.stderr, resolves=0.03)
