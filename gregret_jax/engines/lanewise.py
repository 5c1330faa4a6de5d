"""A version of `jax.vmap` that keeps the mapped axis, the lanes, last in every operation.

`vmap` moves the mapped axis to the front whenever it meets operands of different rank. XLA then
lays out `[lanes, arms]` and vectorises over a handful of arms, which is several times slower. So
the formula is traced for one run, and its operations are applied one by one with the lanes last.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree import unflatten

from gregret_jax._support.arrays import over_axis
from gregret_jax._support.loops import branch_for
from gregret_jax._support.tracing import called_by, interpret
from gregret_jax.engines import hardware

_ARITHMETIC = "add sub mul div rem pow max min clamp atan2 select_n eq ne lt le gt ge"
_BITWISE = "and or xor shift_left shift_right_logical shift_right_arithmetic"
ELEMENTWISE = frozenset(f"{_ARITHMETIC} {_BITWISE}".split())
_INSIDE = {"allow_negative_indices": False}


def lanewise(function: Callable, *arguments: Any) -> Any:
    """Map `function` over the last axis of its results, and of all arguments but scalars."""
    if jax.config.values["jax_disable_jit"]:
        return over_axis(-1, function, *arguments)
    leaves, structure = jax.tree.flatten(arguments)
    lanes = next(leaf.shape[-1] for leaf in leaves if jnp.ndim(leaf))
    one = [jax.ShapeDtypeStruct(jnp.shape(x)[:-1], jnp.asarray(x).dtype) for x in leaves]
    program, shapes = jax.make_jaxpr(
        lambda x: function(*unflatten(structure, x)), return_shape=True
    )(one)
    singles, structure = jax.tree.flatten(shapes)
    return unflatten(structure, _with_lanes(_evaluate(program, lanes, *leaves), singles, lanes))


def _with_lanes(values: list, singles: list, lanes: int) -> list:
    """Broadcast each value along a last axis of lanes, unless it already has one.

    `singles` gives each value's shape and dtype in a single run.
    """
    return [
        x
        if jnp.ndim(x) > single.ndim
        else jnp.broadcast_to(jnp.asarray(x, single.dtype)[..., None], (*single.shape, lanes))
        for x, single in zip(values, singles, strict=True)
    ]


def _evaluate(program: Any, lanes: int, *inputs: Any) -> list:
    return interpret(program, inputs, lambda equation, operands: _apply(equation, lanes, operands))


def _apply(equation: Any, lanes: int, operands: list) -> list:
    """Apply one traced operation to operands, some of which have a last axis of lanes."""
    primitive, parameters = equation.primitive, equation.params
    singles = [variable.aval for variable in equation.invars]
    axes = [
        -1 if jnp.ndim(x) > one.ndim else None for x, one in zip(operands, singles, strict=True)
    ]
    if inner := called_by(equation):
        return _evaluate(inner, lanes, *operands)
    if branch := branch_for(hardware.layout_platform(), equation):
        return _evaluate(branch, lanes, *operands[1:])
    bind = functools.partial(primitive.bind, **parameters)
    if not any(axes):
        results = bind(*operands)
    elif primitive.name == "while":
        return _loop(parameters, lanes, operands, singles)
    elif primitive.name == "cond" and not axes[0]:
        return _branch(equation, lanes, operands)
    elif primitive.name == "dynamic_slice" and not any(axes[1:]):
        sizes = *parameters["slice_sizes"], lanes
        results = jax.lax.dynamic_slice(operands[0], _corner(operands[1:]), sizes, **_INSIDE)
    elif primitive.name == "dynamic_update_slice" and not any(axes[2:]):
        whole, part = _with_lanes(operands[:2], singles[:2], lanes)
        results = jax.lax.dynamic_update_slice(whole, part, _corner(operands[2:]), **_INSIDE)
    elif primitive.name in ELEMENTWISE:
        shape = (*equation.outvars[0].aval.shape, lanes)
        results = bind(*(jnp.broadcast_to(x, shape) for x in _with_lanes(operands, singles, lanes)))
    elif primitive.name == "reshape" and parameters["dimensions"] is None:
        results = operands[0].reshape(*parameters["new_sizes"], lanes)
    elif primitive.name in ("concatenate", "stack"):
        results = bind(*_with_lanes(operands, singles, lanes))
    else:
        results = jax.vmap(bind, axes, -1)(*operands)
    return results if primitive.multiple_results else [results]


def _corner(indices: list) -> list:
    return [*indices, jnp.zeros_like(indices[0])]


def _branch(equation: Any, lanes: int, operands: list) -> list:
    """Apply a `cond` whose branch is the same in all lanes."""
    singles = [variable.aval for variable in equation.outvars]

    def taken(branch: Any) -> list:
        return _with_lanes(_evaluate(branch, lanes, *operands[1:]), singles, lanes)

    branches = [functools.partial(taken, branch) for branch in equation.params["branches"]]
    return jax.lax.switch(operands[0], branches)


def _loop(parameters: dict, lanes: int, operands: list, singles: list) -> list:
    """Apply a `while` loop until every lane has ended. A lane that has ended keeps its values."""
    first = parameters["cond_nconsts"]
    second = first + parameters["body_nconsts"]
    test = parameters["cond_jaxpr"]

    def running(carry: list) -> jax.Array:
        flags = _evaluate(test, lanes, *operands[:first], *carry)
        return _with_lanes(flags, test.out_avals, lanes)[0]

    def step(carry: list) -> list:
        after = _evaluate(parameters["body_jaxpr"], lanes, *operands[first:second], *carry)
        flags = running(carry)
        return [
            jnp.where(jnp.expand_dims(flags, range(flags.ndim - 1, old.ndim - 1)), new, old)
            for new, old in zip(_with_lanes(after, singles[second:], lanes), carry, strict=True)
        ]

    start = _with_lanes(operands[second:], singles[second:], lanes)
    return jax.lax.while_loop(lambda carry: running(carry).any(), step, start)
