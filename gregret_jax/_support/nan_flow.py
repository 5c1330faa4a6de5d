"""Find out whether a NaN decided a function's result, as one does when it reaches `argmax`.

The traced function is evaluated twice. In the second evaluation, each operation that turns a NaN
into an ordinary value, such as a comparison, is made to give a different value. A NaN that was
masked beforehand changes nothing, so the two results differ only where a NaN decided.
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
    """A value in the two evaluations. Both fields are the same object until they could differ."""

    real: Any
    other: Any


def decided_by_nan(function: Callable, *arguments: Any, never_nan: Any = None) -> tuple[Any, Any]:
    """Return the function's single result, and a mask of its entries that a NaN decided.

    `never_nan` is an array among the arguments that is known to hold no NaN, which saves time.
    """
    if jax.config.values["jax_disable_jit"]:
        # Code that is being debugged should see plain numbers, so it is not traced.
        return jnp.asarray(function(*arguments)), False
    program = trace(lambda *x: jnp.asarray(function(*x)), *arguments)
    [(real, other)] = _run(program, [_Pair(x, x) for x in jax.tree.leaves(arguments)], never_nan)
    return jnp.asarray(real), False if real is other else real != other


def _run(program: Any, arguments: list[_Pair], never_nan: Any = None) -> list[_Pair]:
    apply = functools.partial(_apply, never_nan=never_nan)
    return interpret(program, arguments, apply, lambda x, _: _Pair(x, x))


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
    # The body of a `while` is left alone, since flipping its comparisons might keep it from
    # ending.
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
    """Return the body of a loop or a branch, rewritten as the second evaluation runs it."""

    def other(*arguments: Any) -> list:
        return [x.other for x in _run(body, list(map(_Pair, arguments, arguments)))]

    return trace(other, *body.in_avals)


def _altered(equation: Any, watched: list, found: list, again: list) -> list:
    """Return the second evaluation's results, changed wherever this operation hid a NaN."""
    name, first = equation.primitive.name, again[0]
    # JAX tests for NaN with x != x, which is how a policy masks one.
    if name in _COMPARISONS and equation.invars[0] is not equation.invars[1]:
        is_hidden = jnp.broadcast_to(jnp.isnan(watched[0]) | jnp.isnan(watched[-1]), first.shape)
        # If every entry were flipped, an `argmax` of them would still be 0, so leave the first
        # alone.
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
    """Return `value` with its entries replaced by different ones where `where` is true."""
    return jnp.where(where, value == 0, value).astype(value.dtype)
