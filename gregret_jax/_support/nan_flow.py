"""Find out whether a NaN decided a function's result, as one does when it reaches `argmax`.

The traced function is evaluated twice over. In the second evaluation, each operation that turns a
NaN into an ordinary value gives another value. A NaN that was masked first changes nothing, so the
two results differ only where a NaN decided.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from gregret_jax._support.tracing import bind, called_by, interpret, trace

_COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne", "lt_to", "le_to"}
#: The name of a `jax.named_scope` whose code hides no NaN, and so need not be evaluated twice.
HIDES_NO_NAN = "hides_no_nan"


class _Pair(NamedTuple):
    """A value in both evaluations. They are one object until a NaN could have parted them."""

    real: Any
    other: Any


def decided_by_nan(function: Callable, *arguments: Any, never_nan: Any = None) -> tuple[Any, Any]:
    """The function's one result, and a mask of the entries that a NaN decided.

    `never_nan` is an array among the arguments that needs no watching, which saves time.
    """
    if jax.config.values["jax_disable_jit"]:
        # Code that is being debugged should see plain numbers, so it is not traced.
        return jnp.asarray(function(*arguments)), False
    program = trace(lambda *x: jnp.asarray(function(*x)), *arguments)
    [(real, other)] = _run(program, [_Pair(x, x) for x in jax.tree.leaves(arguments)], never_nan)
    return jnp.asarray(real), False if real is other else real != other


def _run(program: Any, arguments: list[_Pair], never_nan: Any = None) -> list[_Pair]:
    apply = functools.partial(_apply, never_nan=never_nan)
    return interpret(program, arguments, apply, lambda x: _Pair(x, x))


def _apply(equation: Any, operands: list[_Pair], never_nan: Any) -> list[_Pair]:
    name, parameters = equation.primitive.name, equation.params
    is_safe = HIDES_NO_NAN in str(equation.source_info.name_stack)
    if (inner := called_by(equation)) is not None and not is_safe:
        return _run(inner, operands, never_nan)
    reals, others = [x.real for x in operands], [x.other for x in operands]
    if name == "call_hi_primitive":
        # From JAX 0.12, a function such as searchsorted is one primitive, which has to be expanded.
        return _run(trace(parameters["_prim"].expand, *reals), operands, never_nan)
    found = again = bind(equation, *reals)
    # Not `while`, which might never end if its comparisons were turned round.
    if name in ("cond", "scan") and not is_safe:
        body = "branches" if name == "cond" else "jaxpr"
        changed = {body: jax.tree.map(_second_evaluation, parameters[body])}
        again = bind(equation.replace(params=parameters | changed), *others)
    elif any(x.real is not x.other for x in operands):
        again = bind(equation, *others)
    watched = [
        value
        for value, variable in zip(others, equation.invars, strict=True)
        if jnp.issubdtype(variable.aval.dtype, jnp.floating)
        and not isinstance(variable, core.Literal)
        and value is not never_nan
    ]
    if watched and not is_safe:
        again = _altered(equation, watched, found, again)
    return list(map(_Pair, found, again))


def _second_evaluation(body: Any) -> Any:
    """The body of a loop or a branch, as the second evaluation runs it."""

    def other(*arguments: Any) -> list:
        return [x.other for x in _run(body, list(map(_Pair, arguments, arguments)))]

    return trace(other, *body.in_avals)


def _altered(equation: Any, watched: list, found: list, again: list) -> list:
    """The second evaluation's results, changed wherever this operation hid a NaN."""
    name, first = equation.primitive.name, again[0]
    # JAX tests for NaN with x != x, which is how a policy masks one.
    if name in _COMPARISONS and equation.invars[0] is not equation.invars[1]:
        is_hidden = jnp.broadcast_to(jnp.isnan(watched[0]) | jnp.isnan(watched[-1]), first.shape)
        # Turning every entry round would leave an `argmax` of them at 0, so spare the first.
        is_first = np.arange(first.size).reshape(first.shape) < min(first.size - 1, 1)
        return [first ^ (is_hidden & ~(is_first & is_hidden.all()))]
    if name in ("argmax", "argmin"):
        is_hidden = jnp.isnan(watched[0]).any(axis=equation.params["axes"])
    elif name in ("sort", "top_k"):
        return [first, *(_changed(x, jnp.isnan(first)) for x in again[1:])]
    elif name == "convert_element_type" and not jnp.issubdtype(first.dtype, jnp.inexact):
        is_hidden = jnp.isnan(watched[0])
    elif name == "select_n" and first is not found[0]:
        # `where(x > 0, x, 0)` masks a NaN too, so keep the real result in place of one.
        return [jnp.where(jnp.isnan(first), found[0], first)]
    else:
        return again
    return [_changed(first, is_hidden)]


def _changed(value: jax.Array, where: jax.Array) -> jax.Array:
    """Another value of the same type in these places."""
    return jnp.where(where, value == 0, value).astype(value.dtype)
