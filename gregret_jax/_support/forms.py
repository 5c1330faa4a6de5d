"""Compile a small function once for all functions that differ from it only in their constants."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gregret_jax._support.background import compiling_once
from gregret_jax._support.memo import Memo
from gregret_jax._support.tracing import constants_of, evaluate, operation_of, trace

# These jobs take longer to compile than to run, and XLA's older code generator is the quicker.
_QUICKLY = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else None
_forms: Memo[Callable] = Memo(64)


def compiled_by_form(function: Callable, *arguments: Any) -> Callable:
    """Return a compiled snapshot of `function`, for arguments of these shapes.

    Its constants are passed to the compiled code as inputs. So functions that differ only in
    their constants, or in unused operations, are compiled only once.
    """
    program, shapes = trace(function, *arguments, return_shape=True)
    used, equations, outputs = set(map(id, program.outvars)), list[Any](), program.outvars
    for equation in reversed(program.eqns):
        if not used.isdisjoint(map(id, equation.outvars)):
            used.update(map(id, equation.invars))
            equations.insert(0, equation)
    read: list = [*(x for equation in equations for x in equation.invars), *outputs]
    numbers = {id(x): np.asarray(x.val, x.aval.dtype) for x in read if hasattr(x, "val")}
    numbers |= {id(name): value for name, value in constants_of(program).items()}
    places = {name: i for i, name in enumerate(dict.fromkeys(map(id, read)))}
    made = {id(x) for equation in equations for x in equation.outvars}
    inputs = {id(x): x for x in read if id(x) not in made}

    def run(*given: jax.Array) -> list:
        return evaluate(equations, zip(inputs.values(), given, strict=True), outputs)

    def named(variables: list) -> list:
        return [(places.get(id(x)), str(x.aval)) for x in variables]

    form = [(*operation_of(x), named(x.invars), named(x.outvars)) for x in equations]
    code = _forms.get(
        repr((form, named(outputs))),
        lambda: compiling_once(jax.jit(run, compiler_options=_QUICKLY)),
    )

    def called(*arguments: Any) -> Any:
        leaves = zip(map(id, program.invars), jax.tree.leaves(arguments), strict=True)
        values = numbers | dict(leaves)
        return jax.tree.unflatten(
            jax.tree.structure(shapes), code(*(values[name] for name in inputs))
        )

    return called
