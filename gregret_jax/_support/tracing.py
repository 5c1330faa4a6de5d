"""Identify a function by the program that it traces to, and evaluate or inspect such programs.

Source code and bytecode cannot show a changed global, dict entry or property. A trace does, and it
ignores comments and names.
"""

import hashlib
import math
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from gregret_jax._support.arrays import is_traced
from gregret_jax._support.errors import BadValue
from gregret_jax._support.settings import usual_settings

# These run Python code that no trace can see into.
_OPAQUE = ("pure_callback", "io_callback")
_CALLS = ("jit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call")
_repeatable: set[str] = set()


class Fingerprint(NamedTuple):
    digest: str
    #: Values of an enclosing `jit`, `vmap` or `grad` that the function closes over.
    tracers: list[jax.Array]


def trace(function: Callable, *arguments: Any, **options: Any) -> Any:
    """Trace the function afresh, and return its jaxpr. `options` go to `jax.make_jaxpr`."""
    with usual_settings():
        # Wrap it in a new function each time, or JAX would answer from its own cache.
        return jax.make_jaxpr(lambda *arguments: function(*arguments), **options)(*arguments)


def called_by(equation: Any) -> Any:
    """Return the program that an equation merely calls, as `jit` does, or None."""
    if equation.primitive.name not in _CALLS:
        return None
    return equation.params.get("call_jaxpr") or equation.params["jaxpr"]


def constants_of(program: Any) -> dict[Any, Any]:
    return dict(zip(program.constvars, getattr(program, "consts", []), strict=True))


def bind(equation: Any, *operands: Any) -> list:
    """Apply an equation's primitive to these operands, and return the list of its results."""
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return results if primitive.multiple_results else [results]


def interpret(
    program: Any, inputs: Iterable, apply: Callable, lift: Callable = lambda value, _: value
) -> list:
    """Return a program's results, where `apply(equation, operands)` gives those of each equation.

    `lift(value, variable)` turns a constant or a literal of the program into an operand.
    """
    constants = [(name, lift(value, name)) for name, value in constants_of(program).items()]
    known = [*constants, *zip(program.invars, inputs, strict=True)]
    return evaluate(program.eqns, known, program.outvars, apply, lift)


def evaluate(
    equations: list,
    known: Iterable[tuple[Any, Any]],
    wanted: list,
    apply: Callable = lambda equation, operands: bind(equation, *operands),
    lift: Callable = lambda value, _: value,
) -> list:
    """Run equations from `known` pairs of a variable and its value, and return those `wanted`.

    A literal may be among the known variables, and then takes the value that is given for it.
    """
    # Variables are looked up by id, since literals cannot be hashed.
    values = {id(variable): value for variable, value in known}

    def read(variables: list) -> list:
        return [values[id(x)] if id(x) in values else lift(x.val, x) for x in variables]

    for equation in equations:
        results = apply(equation, read(equation.invars))
        values.update(zip(map(id, equation.outvars), results, strict=True))
    return read(wanted)


def fingerprint(function: Callable, *arguments: Any) -> Fingerprint:
    """Return a digest of the function's traced program, and the tracers that it closes over.

    If the program has a callback or a tracer, the digest is new each time, and so matches
    nothing.
    """
    program = trace(function, *arguments)
    return Fingerprint(digest_of(program), [x for x in program.consts if is_traced(x)])


def repeatable_fingerprint(owner: object, function: Callable, *arguments: Any) -> Fingerprint:
    """Like `fingerprint`, but raise if the function traces differently each time.

    That happens if it draws random numbers outside JAX, which would freeze one draw into the
    program.
    """
    program = trace(function, *arguments)
    digest = digest_of(program)
    # A program with a callback gets a new digest each time, so compute the digest twice to tell.
    if digest not in _repeatable and digest == digest_of(program):
        if digest != fingerprint(function, *arguments).digest:
            raise BadValue(
                f"{type(owner).__name__} computes something else each time, as it would if it drew "
                "with NumPy, and one draw would serve every round; draw from its key or its noise"
            )
        _repeatable.add(digest)
    return Fingerprint(digest, [x for x in program.consts if is_traced(x)])


class Traced(NamedTuple):
    #: The digest of the program and its constants, excluding the values of the `tracers`.
    digest: str
    tracers: list[jax.Array]
    #: Takes values for the `tracers`, and then the arguments.
    function: Callable


def program_of(function: Callable, *arguments: Any) -> Traced:
    """Trace a function with one result, and make the tracers that it closes over into inputs."""
    program = trace(function, *arguments)
    fixed = {name: x for name, x in constants_of(program).items() if not is_traced(x)}
    free = [name for name in program.constvars if name not in fixed]
    equations, inputs, outputs = program.eqns, [*free, *program.invars], program.outvars

    def pure(values: list, *arguments: Any) -> Any:
        given = zip(inputs, [*values, *arguments], strict=True)
        return evaluate(equations, [*fixed.items(), *given], outputs)[0]

    digest = digest_of([list(map(fixed.get, program.constvars)), repr(list(_equations(program)))])
    return Traced(digest, [x for x in program.consts if is_traced(x)], pure)


def digest_of(thing: Any) -> str:
    """Return a SHA-256 digest of a traced program, an array, or nested tuples of them."""
    return hashlib.sha256(repr(list(_contents(thing))).encode()).hexdigest()


def _contents(thing: Any) -> Iterator[object]:
    if is_traced(thing) and isinstance(thing, jax.Array):
        yield uuid.uuid4()
    elif hasattr(thing, "eqns"):
        yield from _contents(getattr(thing, "consts", []))
        yield from _equations(thing)
    elif isinstance(thing, tuple | list):
        yield [list(_contents(item)) for item in thing]
    elif hasattr(thing, "shape") and hasattr(thing, "__array__"):
        is_key = jax.dtypes.issubdtype(thing.dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(thing) if is_key else thing)
        yield array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    elif isinstance(thing, type) or not (callable(thing) or hasattr(thing, "call_wrapped")):
        # Drop memory addresses. They belong to rules for derivatives and batching, which change no
        # value.
        yield re.sub(r" at 0x\w+", "", repr(thing))


def _equations(jaxpr: Any) -> Iterator[object]:
    numbers: dict[object, int] = {}

    def named(variables: list) -> list:
        return [
            (str(x.aval), *_contents(np.asarray(x.val)))
            if isinstance(x, core.Literal)
            else (str(x.aval), numbers.setdefault(x, len(numbers)))
            for x in variables
        ]

    yield named([*jaxpr.constvars, *jaxpr.invars])
    for equation in jaxpr.eqns:
        name, *parameters = operation_of(equation)
        yield name, named(equation.invars + equation.outvars)
        yield from parameters
    yield named(jaxpr.outvars)


def operation_of(equation: Any) -> Iterator[object]:
    """Yield an equation's primitive name and parameters, without its operands."""
    name = equation.primitive.name
    yield uuid.uuid4() if name in _OPAQUE else name
    yield from _contents([x for x in sorted(equation.params.items()) if x[0] != "name"])


def operation_count(program: Any) -> int:
    """Return how many scalar operations a traced program performs.

    A `scan` body counts once for each step, and a `while` body four times.
    """
    total = 0
    for equation in program.eqns:
        parameters = jax.tree.leaves(list(equation.params.values()))
        inner = [operation_count(x) for x in parameters if hasattr(x, "eqns")]
        times = equation.params.get("length", 4 if equation.primitive.name == "while" else 1)
        own = sum(math.prod(getattr(x.aval, "shape", ())) for x in equation.outvars)
        total += times * max(inner) if inner else own
    return total


def operations_on(function: Callable[[Any], Any], argument: Any = 1.0) -> set[str]:
    """Return the names of the primitives that the argument flows into, or none if it is unused."""
    if jax.config.values["jax_disable_jit"]:
        # With jit disabled, do not trace: code that is being debugged should see plain numbers.
        return {"unknown"}
    jaxpr = trace(lambda x: -jax.numpy.asarray(function(x)), argument)
    reached, names = set(map(id, jaxpr.invars)), set()
    for equation in jaxpr.eqns:
        if not reached.isdisjoint(map(id, equation.invars)):
            reached.update(map(id, equation.outvars))
            names.add(equation.primitive.name)
    return names


def split_at_last(function: Callable, *arguments: jax.Array) -> tuple[Callable, Callable]:
    """Split a function of scalars into `early(*others)` and `late(parts, last)`.

    `early` takes all arguments but the last, and returns the intermediate values that the result
    needs from them. `late` finishes the computation from those `parts` and the last argument.
    """
    jaxpr = trace(function, *arguments)
    *others, last = jaxpr.invars
    of_others, of_last, rest = set(others), {last}, []
    for equation in jaxpr.eqns:
        inputs = {x for x in equation.invars if not isinstance(x, core.Literal)}
        if inputs & of_last:
            of_last.update(equation.outvars)
        elif inputs & of_others:
            of_others.update(equation.outvars)
            continue
        rest.append(equation)
    read = [*(x for equation in rest for x in equation.invars), *jaxpr.outvars]
    parts = [*dict.fromkeys(x for x in read if not isinstance(x, core.Literal) and x in of_others)]

    def run(equations: list, inputs: list, values: list, outputs: list) -> list:
        given = zip(inputs, values, strict=True)
        return evaluate(equations, [*constants_of(jaxpr).items(), *given], outputs)

    first = [equation for equation in jaxpr.eqns if of_last.isdisjoint(equation.outvars)]
    return (
        lambda *values: run(first, others, [*values], parts),
        lambda values, value: run(rest, [*parts, last], [*values, value], jaxpr.outvars)[0],
    )
