"""A formula that the library does not have, and whose regret depends on the best mean."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gregret_jax as gr
from gregret_jax.exact import choice
from gregret_jax.exact.base import Formula, Pulls


class ThirdRound(Formula):
    """Greedy on two Bernoulli arms pulls each once, and then the one that paid more."""

    def pulls(self, means, rounds, rtol):
        lead = (means[0] - means[1]) / 2
        # This extra term is made up, to put the worst case at a best mean of 0.7.
        lead += (means.max() - 0.7) ** 2 * np.sign(lead)
        return Pulls(1.5 + np.array([lead, -lead]), np.zeros(2))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(choice, "FORMULAS", [*choice.FORMULAS, ThirdRound])


def test_the_search_varies_the_best_mean(key):
    size = {"arms": 2, "horizon": 3, "rewards": "bernoulli", "gap_range": (0, 0.4)}
    worst = gr.worst_case(gr.Greedy(), gr.Identity(), **size, certify=False, key=key)
    assert (worst.engine, worst.settled) == ("exact", True)
    assert worst.regret == pytest.approx(0.4 * 1.3, rel=1e-4)
    np.testing.assert_allclose(worst.means, [0.7, 0.3], atol=0.01)


def test_exact_regret_its_gradient_and_compare_use_it(key):
    def regret(means):
        return gr.exact_regret(gr.Greedy(), gr.Bernoulli(means), horizon=3)

    def closed_form(means):
        gap = means[0] - means[1]
        return gap * (1.5 - gap / 2 - (means[0] - 0.7) ** 2)

    means = jnp.array([0.9, 0.6])
    np.testing.assert_allclose(jax.grad(regret)(means), jax.grad(closed_form)(means), 1e-4)
    both = {"a": gr.Greedy(), "b": gr.Greedy()}
    size = {"bandit": gr.Bernoulli([0.9, 0.6]), "horizon": 3, "engine": "exact", "key": key}
    assert gr.compare(both, gr.Identity(), **size)[0].regret == pytest.approx(0.3 * 1.31)
