"""Results of different problems never share a column, and a file keeps to its own g."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gregret_jax as gr

SIZE = {"arms": 2, "horizon": 8, "runs": 8, "steps": 1, "starts": 1, "certify": False}


def search(policy, g, **more):
    return gr.worst_case(policy, g, **SIZE, **more, key=jax.random.key(0))


def scaled_square(factor):
    return lambda d: factor * d * d


def columns(results):
    return len(gr.table(results).to_pandas().columns.unique(0))


@pytest.fixture(scope="module")
def square():
    return search(gr.Greedy(), scaled_square(1))


def test_two_functions_or_ranges_get_two_columns(square):
    same, other = (search(gr.Greedy(sigma=2), g) for g in map(scaled_square, (1, 2)))
    narrow = search(gr.Greedy(sigma=2), scaled_square(1), gap_range=(0.2, 0.4))
    assert [columns([square, x]) for x in (same, other, narrow)] == [1, 2, 2]
    assert columns({"first": square, "second": other}) == 2
    assert columns([square.to_pandas(), other.to_pandas()]) == 2
    assert "gap range = [0.2, 0.4]" in repr(gr.table([square, narrow]))


def test_a_file_refuses_another_g(square, tmp_path, monkeypatch):
    square.save(path := tmp_path / "worst.npz")
    assert gr.WorstCase.load(path, g=scaled_square(1)).g(3) == 9
    with pytest.raises(ValueError, match="computes something else"):
        gr.WorstCase.load(path, g=lambda d: d * d + (d == 0.123))
    # Traces cannot be compared between releases of JAX.
    monkeypatch.setattr(jax, "__version__", "9")
    assert gr.WorstCase.load(path, g=jnp.square).regret == square.regret
    for other in (lambda d: 2 * d * d, gr.Identity(), gr.Timed(lambda d, t: d * d)):
        with pytest.raises(ValueError, match="computes something else"):
            gr.WorstCase.load(path, g=other)


@pytest.mark.extended
def test_rankings_and_sweeps_of_different_problems_get_their_own_columns(tmp_path, key):
    def ranking(names, means):
        policies = dict(zip(names, [gr.Greedy(), gr.Uniform()], strict=True))
        bandit = gr.Gaussian(means)
        return gr.compare(policies, gr.Identity(), bandit=bandit, horizon=5, runs=8, key=key)

    first = ranking("ab", [0.5, 0.4])
    assert [columns([first, ranking("cd", [0.5, x])]) for x in (0.4, 0.400001)] == [1, 2]

    def swept(policy, **more):
        spec = {"policies": policy, "instances": [0.5, 0.4], "horizon": 5, "runs": 8, "sigma": 0.5}
        gr.sweep(spec | more, tmp_path)
        return gr.load(tmp_path)

    first = swept("greedy", g=lambda d: d)
    others = [
        {"g": lambda d: d},
        {"g": lambda d: 2 * d},
        {"g": lambda d: d, "rewards": "bernoulli"},
    ]
    assert [columns([first, swept("uniform", **x)]) for x in others] == [1, 2, 2]


def test_a_file_refuses_a_policy_that_has_changed(tmp_path):
    factor = np.ones(1)

    class Scaled(gr.BonusPolicy):
        def bonus(self, count, t, setting):
            return factor[0] / count

    search(Scaled(), gr.Identity()).save(path := tmp_path / "worst.npz")
    assert gr.WorstCase.load(path, policy=Scaled()).horizon == 8
    factor *= 30
    with pytest.raises(ValueError, match="policy given"):
        gr.WorstCase.load(path, policy=Scaled())
