"""Interval arithmetic on a traced g, against JAX's own values at many points of each cell."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy import special, stats

import gregret_jax as gr
from gregret_jax._support.intervals import Enclosure
from gregret_jax.bounds import NotApplicable
from gregret_jax.objectives.survey import evaluate, survey

XS, YS = np.array([-1, 0, 0.1, 0.1, 0.5, 2]), np.array([3, 0, 1, -2, 0.25, 0.5])
TABLE = np.random.default_rng(0).normal(size=(7, 5))
FUNCTIONS = {
    "arithmetic": lambda x: (x - 0.3) * (2 - x) / (1 + x * x) - -x,
    "a pole": lambda x: 1 / (x - 0.3) + x**-3 + x**-2,
    "powers": lambda x: x**3 + jnp.abs(x) ** 0.3 - x**2.0 + 2**x + (x - 1) ** 3.0,
    "a varying power": lambda x: jnp.nan_to_num(x ** jnp.round(3 * x), nan=7.0),
    "roots and logs": lambda x: jnp.nan_to_num(jnp.sqrt(x) + jnp.log(x + 1) * jnp.log1p(x), nan=9),
    "waves": lambda x: jnp.sin(9 * x) + jnp.cos(5 * x) * jnp.tan(x) + jnp.cosh(x) - jnp.arcsinh(x),
    "sigmoids": lambda x: jax.nn.sigmoid(9 * x) + jnp.tanh(x) + special.erf(x) + jax.nn.softplus(x),
    "a normal law": lambda x: stats.norm.cdf(x) + stats.norm.pdf(x, 0.3, 0.1),
    "rounding": lambda x: jnp.floor(3 * x) - jnp.ceil(x) + jnp.round(4 * x) + jnp.sign(x - 0.2),
    "remainders": lambda x: x % 0.3 + jnp.fmod(x, 0.7) + (9 * x).astype(int) // 2 + x // 0.4,
    "logic": lambda x: ((x > 0.1) & (x <= 0.5) | ~(x != 1)) ^ (x * x < 0.2),
    "guards": lambda x: jnp.where(x > 0, jnp.where(x > 0, x, 1) ** 0.5, jnp.clip(x, -0.5, -0.1)),
    "interp": lambda x: jnp.interp(x, XS, YS),
    "interp with ends": lambda x: jnp.interp(x, XS[3:], YS[3:], left=5, right="extrapolate"),
    "a search": lambda x: jnp.asarray(YS)[jnp.searchsorted(XS, x)] + jnp.digitize(x, XS),
    "a table": lambda x: jnp.asarray(TABLE)[(4 * x).astype(int), (x * x).astype(int)],
    "take": lambda x: jnp.take(YS, (4 * x).astype(int) + np.arange(2), fill_value=8.0).sum(),
    "arrays": lambda x: jnp.stack([x, -x, x * x])[::-1][1:].max() + jnp.cumsum(x * XS)[2],
    "a network": lambda x: jax.nn.relu(TABLE @ jnp.tanh(x * TABLE[0])) @ TABLE[:, 0],
    "a polynomial": lambda x: jnp.polyval(YS, x),
    "branches": lambda x: (
        jax.lax.cond(x > 0.2, jnp.exp, jnp.negative, x)
        + jnp.select([x < 0, x < 1], [x, 2.0], 3.0)
        + jnp.piecewise(x, [x < 0.5], [jnp.sin, 4.0])
    ),
    "float32": lambda x: (x.astype(jnp.float32) > 0.1) + x.astype(jnp.float32),
    "built-in": lambda x: gr.PiecewiseLinear([(0, 0), (0.2, 1), (0.3, 0)])(jnp.abs(x)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_value_is_enclosed_and_a_point_has_its_own(name):
    function, random = FUNCTIONS[name], np.random.default_rng(1)
    lefts = np.append(random.uniform(-2, 2, 292), [0, 0, 0.1, -1, 1, 0.3, 0.5, -0.5])
    widths = 10 ** random.uniform(-6, 0.5, 300)
    points = lefts[:, None] + widths[:, None] * np.linspace(0, 1, 101)
    with jax.enable_x64(True):
        values = np.asarray(jax.jit(jnp.vectorize(lambda x: 1.0 * function(x)))(points), float)
    enclosure = Enclosure(function, 1, "g")
    low, high = enclosure((lefts, points[:, -1]))
    slack = 1e-11 * (1 + np.abs(np.nan_to_num(values, posinf=0, neginf=0)))
    assert not (values < low[:, None] - slack).any()
    assert not (values > high[:, None] + slack).any()
    is_number = np.isfinite(values[:292, 0]) & ~np.isin(values[:292, 0], [7, 9])
    for end in enclosure((lefts[:292], lefts[:292])):
        np.testing.assert_allclose(end[is_number], values[:292, 0][is_number], 1e-9, 1e-12)


@pytest.mark.parametrize(
    ("g", "share"), [(jnp.sqrt, 0), (gr.Hinge(0.1), 0), (lambda d: d / (1 + d), 1e-3)]
)
def test_the_tops_are_close(g, share):
    found = survey(g, 0, 1, 1e-8)
    ends = np.maximum(found.values, np.append(0, found.values[:-1]))
    assert (found.upper_bounds >= ends).all()
    assert (found.upper_bounds - ends).max() <= share * ends.max()


@settings(max_examples=15)
@given(st.floats(-12, -0.01), st.floats(-12, -2))
def test_a_needle_is_found_wherever_it_is(place, width):
    start = 10**place
    end = start * (1 + 10**width)
    found = survey(lambda d: 1.0 * ((d > start) & (d < end)), 0, 1, 1e-8)
    assert found.jumps[:, 0].tolist() == [start, np.nextafter(end, 0)]
    assert found.upper_bounds.max() == found.values.max() == 1
    assert not found.upper_bounds[(found.gaps <= start) | (found.gaps > end)].any()


def test_a_narrow_smooth_peak_is_found():
    found = survey(lambda d: jnp.exp(-(((d - 0.3123457) / 1e-9) ** 2)), 0, 1, 1e-8)
    assert found.upper_bounds.max() == 1
    assert found.values.max() > 0.998
    np.testing.assert_allclose(found.kinks, [0.3123457], 1e-9)


@pytest.mark.parametrize(
    ("g", "cause"),
    [
        (lambda d: jnp.where(d > 0, -jnp.log(d), 0), "without bound as the gap tends to 0"),
        (lambda d: jnp.where(d > 0, d**-0.01, 0), "without bound as the gap tends to 0"),
        (lambda d: jnp.where(d > 0, 1 / d**2, 0), "without bound|no finite bound"),
        (lambda d: d * jnp.log(jnp.abs(d * d - 0.5)) ** 2, "no finite bound near the gap 0.7071"),
        (lambda d: d * special.gammaln(d + 3), "the operation lgamma"),
    ],
)
def test_a_g_without_a_top_says_why(g, cause):
    with pytest.raises(NotApplicable, match=cause):
        survey(g, 0, 1, 1e-8).peaks_between(np.zeros(1), np.ones(1))


@pytest.mark.parametrize(
    ("first", "last"), [(123_456_789_012, 123_456_789_012), (10**9, 10**9 + 29)]
)
def test_a_window_of_rounds_is_found_and_charged_for_its_own_rounds(first, last):
    timed = gr.Timed(lambda d, t: d * (t >= first) * (t <= last))
    assert evaluate(timed.envelope(1, 1e12, 1), np.array([0, 0.5])).tolist() == [0, 0.5]
    assert evaluate(timed.envelope(-1, 1e12, 1), np.array([0.5])) == 0
    assert timed.most_in_all(1e12, 1) == last - first + 1


@pytest.mark.parametrize(
    "timed",
    [
        gr.Timed.tolerance(0.5, g=gr.Power(0.5)),
        gr.Timed(lambda d, t: d * (t / 500) * (1 - t / 500)),
        gr.Timed(lambda d, t: d * (2 + jnp.sin(t))),
        gr.Timed(lambda d, t: d * jnp.asarray(np.abs(TABLE).ravel())[t.astype(int) % 35]),
    ],
)
def test_the_envelopes_are_close_to_the_extremes_over_every_round(timed):
    gaps = np.linspace(0, 1, 41)
    with jax.enable_x64(True):
        table = np.asarray(jnp.vectorize(timed.f)(gaps[:, None], np.arange(1.0, 501)))
    above = evaluate(timed.envelope(1, 500, 1), gaps) - table.max(axis=1)
    below = table.min(axis=1) - evaluate(timed.envelope(-1, 500, 1), gaps)
    assert min(above.min(), below.min()) > -1e-14
    assert max(above.max(), below.max()) < 0.01 * table.max()
