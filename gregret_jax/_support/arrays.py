"""Array helpers. Concrete values are computed in NumPy float64, and traced ones stay in JAX."""

import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from gregret_jax._support.errors import BadType, BadValue

# A NumPy array when the inputs were concrete, a JAX array when they were traced.
Array: TypeAlias = np.ndarray | jax.Array
# A parameter: one number, or a batch of them.
Real: TypeAlias = float | Array
# One concrete number, or a batch of them.
Values: TypeAlias = float | np.ndarray
ArrayLike: TypeAlias = npt.ArrayLike | jax.Array
Tree = TypeVar("Tree")

#: The most numbers in an array that is given, or in a batch of bandits.
MAX_NUMBERS = 2**24
# With jit disabled, an axis up to this long is looped over, so that a debugger sees numbers.
_LONGEST_LOOP = 16


class PerArm(np.lib.mixins.NDArrayOperatorsMixin):
    """A parameter with a value for each arm, `[*batch, arms]`. Arithmetic gives plain arrays."""

    __array_ufunc__: Any

    def __init__(self, values: Array) -> None:
        self.values = values

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"per_arm({self.values if is_traced(self) else np.asarray(self.values).tolist()})"


jax.tree_util.register_pytree_node(
    PerArm, lambda marked: ((marked.values,), None), lambda _, leaves: PerArm(*leaves)
)


class StaticPerArm(PerArm):
    """A `PerArm` that is a hashable leaf, for use in a static field."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PerArm) and np.array_equal(self.values, other.values)

    def __hash__(self) -> int:
        return hash(self.values.tobytes())


def per_arm(values: ArrayLike) -> PerArm:
    """Mark a parameter whose last axis is the arms, where a plain array would be a batch.

    `Gaussian([0.5, 0.4], sigma=per_arm([0.2, 1.0]))` is one bandit with two noise levels.
    """
    array = as_real("per_arm's values", values.values if isinstance(values, PerArm) else values)
    if array.ndim == 0:
        raise BadValue(f"per_arm needs a value for each arm, got the one number {array}")
    return PerArm(array)


def is_traced(*trees: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_staging() -> bool:
    """Whether an enclosing `jit` or loop is recording operations, even those on constants."""
    return is_traced(jax.device_put(0))


def namespace(*trees: object) -> ModuleType:
    return jnp if is_traced(*trees) else np


def working_float() -> np.dtype:
    """Return JAX's default float type: float32, or float64 if x64 is enabled."""
    return np.dtype(jnp.result_type(float))


def array_size(name: str, shape: Sequence[int], most: int = MAX_NUMBERS) -> None:
    """Raise if an array of this shape would hold more than `most` numbers."""
    if (size := math.prod(shape)) > most:
        parts = f"{' x '.join(f'{length:,}' for length in shape)} = " if len(shape) > 1 else ""
        raise BadValue(
            f"{name} would hold {parts}{size:,} numbers, past the limit of {most:,}; split it"
        )


def _outline(value: Any) -> list[int]:
    """Return the shape that `np.array(value)` would have, without building the array."""
    shape: list[int] = []
    # NumPy itself refuses more than 64 axes.
    while isinstance(value, list | tuple | range) and len(value) and len(shape) <= 64:
        shape.append(len(value))
        value = value[0]
    return [*shape, *getattr(value, "shape", ())]


def as_floats(name: str, value: Any) -> Array:
    """Return `value` as a float array that keeps its precision and shares no memory with it."""
    if isinstance(value, PerArm):
        raise BadType(f"{name} cannot be per_arm here; pass one number, or an array for a batch")
    if is_traced(value):
        traced = jnp.asarray(value)
        return traced if traced.dtype in (np.float32, np.float64) else traced.astype(float)
    if np.ma.is_masked(value):
        raise BadValue(f"{name} has masked entries; fill them or leave them out")
    array_size(name, _outline(value))
    try:
        array = np.array(value, order="C")
        # An array of objects comes from a row of a pandas table whose columns differ in type.
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        raise BadValue(f"{name} has rows of unequal length; pass a rectangular array") from None
    if array.dtype.kind not in "iuf" and array.dtype != jnp.bfloat16:
        shown = " ".join(repr(value).split())[:60]
        raise BadType(f"{name} must be a real number, or an array where allowed, got {shown}")
    return array.astype(np.float32 if array.dtype.type is np.float32 else np.float64, copy=False)


def as_real(name: str, value: Any) -> Array:
    """Like `as_floats`, but a concrete float32 becomes the float64 decimal that it prints as.

    Plain widening would turn float32 0.1 into 0.10000000149, across a jump of g at 0.1.
    """
    array = as_floats(name, value)
    if is_traced(array) or array.dtype == np.float64:
        return array
    # Convert in blocks, since the numbers take 32 times as much memory as text.
    blocks = np.array_split(array.ravel(), array.size // 2**18 + 1)
    return np.concatenate([x.astype(str).astype(np.float64) for x in blocks]).reshape(array.shape)


def as_parameter(name: str, value: Any) -> Real:
    """Like `as_real`, with scalars as Python floats so that modules print, compare and hash."""
    array = as_real(name, value)
    return array if is_traced(array) or array.ndim else float(array)


def detach(tree: Tree) -> Tree:
    """`stop_gradient` that leaves concrete float64 leaves as they are."""
    return jax.tree.map(lambda x: jax.lax.stop_gradient(x) if is_traced(x) else x, tree)


def refuse_derivative(tree: Tree, message: str) -> Tree:
    """Return `tree` unchanged, but raise `message` if JAX differentiates through it."""

    guard = jax.custom_jvp(lambda leaf: leaf)

    @guard.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise BadType(message)

    return jax.tree.map(lambda x: guard(x) if is_traced(x) else x, tree)


def once_differentiable(array: jax.Array, message: str) -> jax.Array:
    """Return `array` unchanged, but raise `message` if JAX differentiates through it twice."""
    guard = jax.custom_jvp(lambda x: x)
    guard.defjvp(lambda primals, tangents: (refuse_derivative(primals[0], message), tangents[0]))
    return guard(array)


def over_axis(axis: int, function: Callable, *arguments: Any) -> Any:
    """Map `function` over axis 0 or -1 of its results, and of all arguments but scalars."""
    leaves, structure = jax.tree.flatten(arguments)
    axes = [axis if jnp.ndim(leaf) else None for leaf in leaves]
    size = next(leaf.shape[axis] for leaf in leaves if jnp.ndim(leaf))

    def on_leaves(*leaves: Any) -> Any:
        return function(*jax.tree.unflatten(structure, leaves))

    if not jax.config.values["jax_disable_jit"] or size > _LONGEST_LOOP:
        return jax.vmap(on_leaves, axes, axis)(*leaves)
    results = [
        on_leaves(*(x[(..., i) if axis else i] if jnp.ndim(x) else x for x in leaves))
        for i in range(size)
    ]
    return jax.tree.map(lambda *each: jnp.stack(each, axis), *results)


def elementwise(function: Callable, *arguments: Any) -> Any:
    """Apply a function of scalars to arrays that broadcast against each other."""
    shape = jnp.broadcast_shapes(*map(jnp.shape, jax.tree.leaves(arguments)))
    for _ in shape:
        function = jax.vmap(function)
    return function(*jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape), arguments))
