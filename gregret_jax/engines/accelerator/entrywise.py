"""Rewrite a function of small arrays as arithmetic on their single entries.

Mapped over the lanes, the result is elementwise throughout. It has no reduction over the arms,
which would end a kernel, so XLA can fuse several rounds and keep a run in registers meanwhile.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from gregret_jax._support.generator import as_keys, words_of
from gregret_jax._support.loops import branch_for
from gregret_jax._support.tracing import called_by, interpret
from gregret_jax.engines.lanewise import ELEMENTWISE

_FUNCTIONS = (
    "neg abs sign floor ceil round not sqrt rsqrt cbrt square integer_pow exp exp2 expm1 log log1p "
    "logistic tanh sin cos tan erf erfc erf_inv lgamma digamma is_finite nextafter copy "
    "convert_element_type stop_gradient"
)
_ON_ENTRIES = ELEMENTWISE | frozenset(_FUNCTIONS.split())
_FOLDS: dict[str, Callable] = {
    "reduce_sum": lax.add,
    "reduce_prod": lax.mul,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_and": lax.bitwise_and,
    "reduce_or": lax.bitwise_or,
}
_SCATTERS: dict[str, Callable] = {"scatter": lambda old, new: new, "scatter-add": lax.add}


@dataclasses.dataclass(frozen=True)
class _Key:
    words: tuple[jax.Array, jax.Array]


class Entries(eqx.Module):
    """An array `[*shape, lanes]`, stored as a row-major list of its entries, each `[1, lanes]`.

    An entry keeps the shape of a one-row slice, since XLA does not merge kernels across a reshape.
    """

    shape: tuple[int, ...] = eqx.field(static=True)
    entries: list


class Entrywise:
    """A rewritten `function(*arrays, shared)`, whose `apply` takes and returns `Entries`.

    The arrays and the results have the lanes on their last axis. `shared` is the same in all
    lanes.
    """

    def __init__(self, function: Callable, arrays: tuple, shared: jax.Array) -> None:
        one_lane = jax.tree.map(lambda x: jax.ShapeDtypeStruct((*x.shape[:-1], 1), x.dtype), arrays)
        self._program, self.results = jax.make_jaxpr(function, return_shape=True)(*one_lane, shared)
        #: About how many operations on single entries the rewritten function performs.
        self.operations = _operations(self._program)
        self.apply = jax.jit(jax.vmap(jax.vmap(self._on_one_lane, (0, None)), (0, None)))

    @staticmethod
    def split(arrays: Any) -> Any:
        def rows(x: jax.Array) -> Entries:
            flat = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
            return Entries(x.shape[:-1], [flat[i : i + 1] for i in range(len(flat))])

        return jax.tree.map(rows, arrays)

    @staticmethod
    def joined(split: Any) -> Any:
        def whole(x: Any) -> jax.Array:
            return jnp.concatenate(x.entries).reshape(*x.shape, -1) if _is_split(x) else x

        return jax.tree.map(whole, split, is_leaf=_is_split)

    def _on_one_lane(self, arrays: tuple, shared: jax.Array) -> Any:
        leaves = jax.tree.leaves(arrays, _is_split)
        tables = [_table(map(_entry, x.entries), (*x.shape, 1)) for x in leaves]
        results = _evaluate(self._program, *tables, _split(shared))
        split = (Entries(x.shape[:-1], list(map(_scalar, x.flat))) for x in results)
        return jax.tree.unflatten(jax.tree.structure(self.results), split)


def _is_split(node: Any) -> bool:
    return isinstance(node, Entries)


def _operations(program: Any) -> int:
    total = 0
    for equation in program.eqns:
        sizes = [math.prod(x.aval.shape) for x in (*equation.invars, *equation.outvars)]
        if inner := _called(equation):
            total += _operations(inner)
        elif equation.primitive.name not in _MOVES:
            total += max(sizes, default=0)
    return total


def _entry(scalar: Any) -> Any:
    return _Key(words_of(scalar)) if _is_key(scalar) else scalar


def _scalar(entry: Any) -> jax.Array:
    return as_keys(entry.words) if isinstance(entry, _Key) else entry


def _table(entries: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(entries, object, math.prod(shape)).reshape(shape)


def _split(array: Any) -> np.ndarray:
    """Return a NumPy array of objects that holds each of the array's scalars."""
    if not isinstance(array, jax.core.Tracer) and not _is_key(array):
        array = np.asarray(array)
    return _table(map(_entry, array.reshape(-1) if array.ndim else [array]), array.shape)


def _split_constant(value: Any, variable: Any) -> np.ndarray:
    is_literal = isinstance(variable, core.Literal)
    return _split(np.asarray(value, variable.aval.dtype) if is_literal else value)


def _joined(table: np.ndarray, aval: Any) -> jax.Array:
    if not table.size:
        return jnp.zeros(aval.shape, aval.dtype)
    return jnp.stack([*map(_scalar, table.flat)]).reshape(table.shape)


def _is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(jnp.result_type(array), jax.dtypes.prng_key)


def _called(equation: Any) -> Any:
    return called_by(equation) or branch_for("cuda", equation)


def _evaluate(program: Any, *inputs: np.ndarray) -> list[np.ndarray]:
    return interpret(program, inputs, _apply, _split_constant)


def _apply(equation: Any, tables: list[np.ndarray]) -> list[np.ndarray]:
    name, parameters = equation.primitive.name, equation.params
    shape = equation.outvars[0].aval.shape if equation.outvars else ()
    bind = functools.partial(equation.primitive.bind, **parameters)
    if inner := _called(equation):
        # The first operand of a `cond` only selects the branch.
        return _evaluate(inner, *(tables[1:] if name == "cond" else tables))
    if name in _MOVES and (moved := _MOVES[name](*tables, **parameters)) is not None:
        return moved if isinstance(moved, list) else [np.reshape(moved, shape)]
    is_cast = name == "bitcast_convert_type" and tables[0].shape == shape
    if name in _ON_ENTRIES or is_cast:
        return [_each(bind, tables, shape)]
    if name in _FOLDS and tables[0].size:
        fold = functools.partial(functools.reduce, _FOLDS[name])
        return [_table(map(fold, _rows(tables[0], parameters["axes"])), shape)]
    is_indexing = name == "gather" or name in _SCATTERS
    if is_indexing and (entries := _indexed(name, parameters, tables, shape)):
        return [_table(entries, shape)]
    # Other operations are applied to whole arrays, which may cost an extra kernel.
    results = bind(*(_joined(x, v.aval) for x, v in zip(tables, equation.invars, strict=True)))
    return list(map(_split, results if equation.primitive.multiple_results else [results]))


def _each(bind: Callable, tables: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Apply an elementwise operation to each entry, once for each distinct set of operands."""
    rows = list(zip(*(np.broadcast_to(x, shape).flat for x in tables), strict=True))
    distinct = {tuple(map(id, row)): row for row in rows}
    results = {key: bind(*row) for key, row in distinct.items()}
    return _table((results[tuple(map(id, row))] for row in rows), shape)


def _rows(table: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Rearrange a table so that each row holds the entries that reduce to one result."""
    size = math.prod(table.shape[axis] for axis in axes)
    return np.moveaxis(table, axes, range(-len(axes), 0)).reshape(-1, size)


def _picked(row: np.ndarray, index: jax.Array) -> jax.Array:
    """Return the entry at a traced index, which is clipped to the row."""
    chosen, *others = row.flat
    for position, entry in enumerate(others, 1):
        chosen = lax.select(index >= position, entry, chosen)
    return chosen


def _indexes_a_row(tables: list[np.ndarray], axes: tuple[int, ...]) -> bool:
    """Return whether a single index selects from what is in effect a vector of numbers."""
    row, index = tables[:2]
    is_numeric = not any(isinstance(x, _Key) for x in row.flat)
    return is_numeric and index.size == len(axes) == 1 and row.shape[axes[0]] == row.size


def _indexed(name: str, parameters: dict, tables: list[np.ndarray], shape: tuple) -> Any:
    """Return the entries of `x[i]`, `x.at[i].set(y)` or `.add(y)`, or None for harder cases."""
    numbers, mode = parameters["dimension_numbers"], parameters["mode"]
    if name == "gather":
        clips = mode in (lax.GatherScatterMode.CLIP, lax.GatherScatterMode.PROMISE_IN_BOUNDS)
        if clips and math.prod(shape) == 1 and _indexes_a_row(tables, numbers.start_index_map):
            return [_picked(tables[0], tables[1].item())]
    elif tables[2].size == 1 and _indexes_a_row(tables, numbers.scatter_dims_to_operand_dims):
        index, value = tables[1].item(), tables[2].item()
        index = (
            jnp.clip(index, 0, tables[0].size - 1) if mode == lax.GatherScatterMode.CLIP else index
        )
        entries = enumerate(tables[0].flat)
        return [jnp.where(index == i, _SCATTERS[name](x, value), x) for i, x in entries]
    return None


def _broadcast(x: np.ndarray, shape: tuple, broadcast_dimensions: tuple, **_: Any) -> np.ndarray:
    added = tuple(axis for axis in range(len(shape)) if axis not in broadcast_dimensions)
    return np.broadcast_to(np.expand_dims(x, added), shape)


def _sliced(x: Any, start_indices: tuple, limit_indices: tuple, strides: Any) -> np.ndarray:
    return x[(*map(slice, start_indices, limit_indices, strides or [1] * x.ndim), ...)]


def _iota(dtype: Any, shape: tuple, dimension: int, **_: Any) -> np.ndarray:
    return _broadcast(_split(np.arange(shape[dimension], dtype=dtype)), shape, (dimension,))


def _wrapped(words: np.ndarray, impl: Any) -> np.ndarray | None:
    if impl.name != "threefry2x32":
        return None
    return _table((_Key(tuple(pair)) for pair in words.reshape(-1, 2)), words.shape[:-1])


#: Operations that only rearrange entries. A result is given its shape afterwards.
_MOVES: dict[str, Callable] = {
    "broadcast_in_dim": _broadcast,
    "reshape": lambda x, dimensions, **_: np.transpose(x, dimensions or range(x.ndim)),
    "squeeze": lambda x, **_: x,
    "transpose": lambda x, permutation: np.transpose(x, permutation),
    "slice": _sliced,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "unstack": lambda x, axis: [np.moveaxis(x, axis, 0)[i, ...] for i in range(x.shape[axis])],
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "iota": _iota,
    "random_wrap": _wrapped,
    "random_unwrap": lambda x: _table((w for key in x.flat for w in key.words), (*x.shape, 2)),
}
