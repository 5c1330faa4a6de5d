"""Compiled code and stored cells follow what user code computes, however it comes to change."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gregret_jax as gr
from gregret_jax.engines import compiled
from gregret_jax.engines.scan import engine as scan

BANDIT = gr.Gaussian([0.9, 0.1], 0.01)
# Each of these sources reads a width of {width} in its own way.
SOURCES = {
    "a global": "C = {width}\ndef width(self): return C",
    "a dict": "TABLE = dict(c={width})\ndef width(self): return TABLE['c']",
    "an array": "TABLE = np.full(5000, {width})\ndef width(self): return jnp.asarray(TABLE)[2500]",
    "a keyword-only default": "def width(self, *, c={width}): return c",
    "a property": "Own.c = property(lambda self: {width})\ndef width(self): return self.c",
}


@pytest.fixture
def module():
    """The globals of a module whose one class `Own` lasts through edits of the rest."""
    names = {"gr": gr, "jnp": jnp, "np": np, "__name__": "own"}
    source = "class Own(gr.BonusPolicy):\n monotone_bonus = True\n"
    exec(source + " def bonus(self, count, t, setting): return width(self) / count", names)
    return names


@pytest.mark.parametrize(
    ("way", "engine"), [*((way, "scan") for way in SOURCES), ("a global", "leap")]
)
def test_an_edit_changes_the_play(module, way, engine, key):
    for width, worse_pulls in [(0.0, 1), (2.0, 3)]:
        exec(SOURCES[way].format(width=width), module)
        runs = gr.simulate(module["Own"](), BANDIT, horizon=100, runs=4, key=key, engine=engine)
        assert (runs.pulls[:, 1] == worse_pulls).all()


@pytest.mark.parametrize("way", ["a dict", "a property"])
@pytest.mark.extended
def test_an_edit_gives_new_cells_and_a_comment_does_not(module, way, tmp_path):
    def reused(source):
        exec(source, module)
        spec = {"policies": [module["Own"]()], "instances": [0.9, 0.1], "horizon": 20, "runs": 4}
        return gr.sweep(spec, tmp_path).reused

    first, second = (SOURCES[way].format(width=width) for width in (0.0, 2.0))
    assert [reused(first), reused(f"# A remark.\n\n{first}"), reused(second)] == [0, 1, 0]


def test_an_edit_to_g_above_gap_one_is_scored(tmp_path):
    for slope in (1.0, 5.0):

        def g(gap, slope=slope):
            return jnp.where(gap > 1, slope * gap, gap)

        spec = {"policies": "greedy", "g": g, "instances": [3, 1], "sigma": 0.01, "horizon": 9}
        gr.sweep(spec, tmp_path)
        assert gr.load(tmp_path)["regret"].item() == pytest.approx(2 * slope)


def test_an_edit_to_a_family_changes_its_rewards(key):
    table = {}

    class Sure(gr.RewardFamily):
        def sample(self, key, mean):
            return mean * table["share"]

    for table["share"] in (1.0, 0.5):
        runs = gr.simulate(gr.Greedy(), Sure([0.5, 0.25]), horizon=2, runs=1, key=key)
        np.testing.assert_allclose(runs.reward_sums, [np.array([0.5, 0.25]) * table["share"]])


def test_a_derivative_in_a_closed_over_number_is_refused(key):
    def regret(c):
        class Own(gr.BonusPolicy):
            def bonus(self, count, t, setting):
                return c / count

        return gr.expected_regret(Own(), BANDIT, gr.Identity(), horizon=10, runs=4, key=key)

    for slope in (jax.grad(regret), jax.jit(jax.grad(regret))):
        with pytest.raises(TypeError, match="no derivative in a policy's"):
            slope(1.0)
    np.testing.assert_allclose(jax.vmap(regret)(jnp.array([0.0, 2.0])), [0.8, 1.6], rtol=1e-6)


def test_new_numbers_and_horizons_trace_the_engine_once(monkeypatch, key):
    class Own(gr.BonusPolicy):
        c: float

        def bonus(self, count, t, setting):
            return self.c / count

    chex.clear_trace_counter()
    monkeypatch.setattr(scan.Scan, "advance", chex.assert_max_traces(scan.Scan.advance, 1))
    worse = [
        gr.simulate(Own(c), BANDIT, horizon=horizon, runs=4, key=key).pulls[0, 1]
        for c, horizon in [(0.0, 50), (2.0, 100), (3.0, 1000)]
    ]
    assert worse == [1, 3, 4]


def test_the_cache_forgets_the_least_recently_used(monkeypatch):
    monkeypatch.setattr(compiled, "_cache", type(compiled._cache)(2))

    def code(size):
        return compiled.compiled(jnp.negative, (), np.zeros(size))

    first, second = code(1), code(2)
    assert code(1) is first
    code(3)
    assert code(1) is first
    assert code(2) is not second


def test_a_numpy_array_edited_in_place_is_read_again(key):
    table = np.zeros(4)

    class Tabled(gr.BonusPolicy):
        def bonus(self, count, t, setting):
            return jnp.asarray(table)[jnp.minimum(count, 3).astype(int)] / count

    def play():
        bandit = gr.Gaussian([1.0, 0.0], 1e-3)
        timed = gr.Timed(lambda gap, t: gap * jnp.asarray(table)[jnp.minimum(t, 3).astype(int)])
        runs = gr.simulate(Tabled(), bandit, horizon=20, runs=2, key=key, timed=timed)
        return runs.pulls[0].tolist(), runs.regret(timed)[0]

    # The user's own trace keeps JAX's first conversion of the array alive.
    own = jax.jit(lambda i: jnp.asarray(table)[i])
    assert (own(0), play()) == (0, ([19, 1], 0))
    table[:] = 5000
    assert play() == ([10, 10], 50_000)


@pytest.mark.parametrize("user_first", [True, False])
def test_float64_and_a_users_jit_share_a_numpy_array(user_first, key):
    xs, ys = np.array([0, 0.1, 1]), np.array([0, 0.3, 0.7])

    def g(gap):
        return jnp.interp(gap, xs, ys)

    own, timed = jax.jit(g), gr.Timed(lambda gap, t: g(gap))
    if user_first:
        own(0.5)
    runs = gr.simulate(gr.MOSS(), gr.Gaussian([0.1, 0]), horizon=2, runs=2, key=key, timed=timed)
    assert runs.estimate(g).mean == runs.estimate(timed).mean == pytest.approx(0.3, 1e-14)
    assert (own(0.1).dtype, own(0.1)) == (np.float32, pytest.approx(0.3))


@pytest.mark.extended
def test_policies_are_told_apart_with_jit_disabled(key):
    class Stubborn(gr.ScorePolicy):
        last: bool

        def score_arms(self, statistics, noise):
            return jnp.array([0.0, 1.0] if self.last else [1.0, 0.0])

    with jax.disable_jit():
        for last, pulls in ((False, [1, 0]), (True, [0, 1])):
            runs = gr.simulate(Stubborn(last), gr.Bernoulli([1, 0]), horizon=1, runs=1, key=key)
            assert runs.pulls[0].tolist() == pulls


def test_a_draw_made_with_numpy_is_refused(key):
    generator = np.random.default_rng(0)

    class Frozen(gr.RewardFamily):
        def sample(self, key, mean):
            return jnp.clip(mean + 0.1 * generator.normal(), 0, 1)

    class Whimsical(gr.ScorePolicy):
        def score_arms(self, statistics, noise):
            return statistics.means + generator.normal(size=2)

    for call in (
        lambda: gr.simulate(gr.MOSS(), Frozen([0.5, 0.4]), horizon=9, key=key),
        lambda: gr.simulate(Whimsical(), gr.Gaussian([0.5, 0.4]), horizon=9, key=key),
        lambda: Frozen([0.5, 0.4]).draw(key, 3),
    ):
        with pytest.raises(ValueError, match="drew with NumPy"):
            call()


def test_the_users_compiled_code_outlives_any_number_of_ours(compilations):
    own = jax.jit(lambda x: x + 1)
    own(1.0)
    compilations.clear()
    for number in range(1000):
        compiled.compiled(max, (number,), ())
    own(1.0)
    assert not compilations


def test_no_function_of_jax_is_left_replaced(key):
    from jax._src import dtypes

    gr.worst_case(gr.MOSS(), gr.Identity(), arms=2, horizon=20, key=key)
    with pytest.raises(ValueError, match="horizon"):
        gr.simulate(gr.MOSS(), gr.Gaussian([1, 0]), horizon=0, key=key)
    assert not dtypes.canonicalize_value.__module__.startswith("gregret_jax")
