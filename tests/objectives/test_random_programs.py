"""The enclosure of seeded random programs, against JAX's own values, zeros and infinities too."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import special

import gregret_jax as gr
from gregret_jax._support.intervals import Enclosure

NUMBERS = [
    -np.inf,
    -800.0,
    -3.0,
    -2.0,
    -1.0,
    -0.5,
    -0.0,
    0.0,
    0.3,
    0.5,
    1.0,
    2.0,
    3.0,
    720.0,
    np.inf,
]
OF_ONE = [
    *(jnp.negative, jnp.abs, jnp.sign, jnp.floor, jnp.ceil, jnp.round, jnp.square, jnp.reciprocal),
    *(jnp.sqrt, jax.lax.rsqrt, jnp.cbrt, jnp.exp, jnp.expm1, jnp.log, jnp.log1p, jnp.nan_to_num),
    *(jnp.sin, jnp.cos, jnp.tan, jnp.tanh, jnp.arctan, jnp.arctanh, jnp.arccos, jnp.cosh),
    *(jax.nn.sigmoid, jax.nn.relu, special.erf, special.ndtr),
    *(lambda x, n=n: x**n for n in (-3, -2, -1, 0, 3, -1.0, -0.5, 0.5, 1.5)),
    lambda x: jnp.clip(x, 0, 1),
    lambda x: jnp.clip(x, -1e9, 1e9).astype(jnp.int32).astype(float),
    lambda x: 1.0 * jnp.isfinite(x),
    lambda x: jnp.interp(x, np.array([-1, 0, 2.0]), np.array([3, 0, -1.0])),
]
OF_TWO = [
    *(jnp.add, jnp.subtract, jnp.multiply, jnp.divide, jnp.divide, jnp.power, jnp.fmod),
    *(jnp.minimum, jnp.maximum, jnp.fmax),
    lambda x, y: 1.0 * (x <= y),
    lambda x, y: 1.0 * (x == y),
    lambda x, y: jnp.where(x > 0, x, y),
    lambda x, y: jnp.where(x != 0, y, x),
    lambda x, y: jnp.stack([x, y]).sum(),
    lambda x, y: jnp.stack([x, y]).argmax().astype(float),
]


def random_program(random, depth):
    if depth == 0:
        number = NUMBERS[random.integers(len(NUMBERS))]
        return (lambda x: x) if random.random() < 0.65 else (lambda x: jnp.float64(number))
    first, second = (random_program(random, random.integers(depth // 2, depth)) for _ in range(2))
    if random.random() < 0.5:
        operation = OF_ONE[random.integers(len(OF_ONE))]
        return lambda x: operation(first(x))
    combination = OF_TWO[random.integers(len(OF_TWO))]
    return lambda x: combination(first(x), second(x))


def cells_and_points():
    """Every cell between two of the numbers, with each number in it and some points between."""
    lefts, rights = np.array(list(itertools.combinations_with_replacement(NUMBERS, 2))).T
    shares = np.random.default_rng(0).random((len(lefts), 12))
    low, high = (np.clip(x, -1e4, 1e4)[:, None] for x in (lefts, rights))
    points = np.hstack([np.tile(NUMBERS, (len(lefts), 1)), low + shares * (high - low)])
    is_inside = (lefts[:, None] <= points) & (points <= rights[:, None])
    return lefts, rights, np.where(is_inside, points, lefts[:, None])


def escapes(function):
    """The points at which the function's value is outside its enclosure."""
    lefts, rights, points = cells_and_points()
    with jax.enable_x64(True):
        values = np.asarray(jax.vmap(jax.vmap(function))(points))
    low, high = (end[:, None] for end in Enclosure(function, 1, "g")((lefts, rights)))
    slack = 1e-9 * (1 + np.abs(np.nan_to_num(values, posinf=0, neginf=0)))
    with np.errstate(over="ignore"):
        return points[(values < low - slack) | (values > high + slack)].tolist()


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(2000), marks=pytest.mark.slow)])
def test_no_value_of_a_random_program_is_outside_its_enclosure(seeds):
    programs = {seed: random_program(np.random.default_rng(seed), 4) for seed in seeds}
    assert [seed for seed, program in programs.items() if escapes(program)] == []


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1 / jnp.floor(x),
        lambda x: (-x) ** -1,
        lambda x: x**0.5,
        lambda x: jax.lax.rsqrt(-x),
        lambda x: jnp.log(jnp.exp(-x)),
        lambda x: jnp.nan_to_num(special.ndtr(jnp.log(x)), nan=5.0),
    ],
)
def test_poles_signed_zeros_and_infinities_are_enclosed(function):
    assert escapes(function) == []


def test_a_pole_in_the_round_is_charged(key):
    timed = gr.Timed(lambda gap, t: gap * jnp.clip(1 / jnp.floor((t - 100) / 100), 0, 1))
    # Each of the rounds from 100 to 299 costs the gap, the last half of it, in 9 runs of 10.
    true = 0.9 * (200 + 0.5)
    found = gr.certified_upper(gr.Uniform(), timed, arms=10, horizon=300, key=key)
    assert true <= found.value <= 300


def test_an_objective_without_a_theorem_has_no_bound_on_tied_means():
    for objective in gr.Tail(-1), gr.SimpleRegret():
        with pytest.raises(gr.bounds.NotApplicable, match="no bound is proved"):
            gr.bounds.instance_upper(gr.UCB1(), gr.Gaussian([0.5, 0.5]), objective, horizon=100)
