"""A policy's fields: hyperparameters, whose arrays are batches, and weights, whose are not."""

import dataclasses
import functools
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import PerArm, Tree, as_real

# The words in a field's annotation that mark it as a number, an array or a container. Words are
# matched since an annotation may be a string that cannot be resolved.
_NUMBERS = {
    "float",
    "int",
    "floating",
    "integer",
    *(f"{x}{n}" for x in ("float", "int") for n in (32, 64)),
}
_ARRAYS = {"array", "ndarray", "arraylike"}
_CONTAINERS = {"list", "tuple", "sequence", "mutablesequence", "iterable", "collection"}


class Leaf(NamedTuple):
    """One leaf of a policy's pytree, with its path and its role."""

    name: str
    value: Any
    role: Literal["number", "per arm", "weight", "constant"]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shape = np.shape(self.value) if self.role in ("number", "per arm") else ()
        return shape[:-1] if self.role == "per arm" else shape


def parameter(
    name: str, default: float | None, check: Callable, tune: tuple, whole: bool = False
) -> Any:
    """Return a field for a checked hyperparameter, whose usual range is `tune`.

    An upper end of None stands for T / K.
    """
    converter = functools.partial(check, name)
    return eqx.field(default=default, converter=converter, metadata={"tune": tune, "whole": whole})


def option(name: str, check: Callable) -> Any:
    """Return a keyword-only field that is None by default, and is checked if it is given."""
    return eqx.field(
        default=None, kw_only=True, converter=lambda x: x if x is None else check(name, x)
    )


def weights(**keywords: Any) -> Any:
    """Declare a policy's field that holds an array of any shape, or a pytree such as a network.

    Its arrays are not a batch: every run gets them whole. The keywords are those of
    `dataclasses.field`, such as `default_factory`.
    """
    return eqx.field(**keywords, metadata={"weights": True})


def normalised(field: dataclasses.Field, value: Any) -> Any:
    """Return a list or pandas column as an array if the field is for numbers, or else as is.

    In any other field a list or a tuple stays a pytree, whose entries are hyperparameters.
    """
    # Leave a named tuple alone, even if its class's name looks like a number's annotation.
    if (
        field.metadata.get("static")
        or hasattr(value, "_fields")
        or not (
            isinstance(value, list | tuple | range | np.ma.MaskedArray)
            or hasattr(value, "to_numpy")
        )
    ):
        return value
    if isinstance(value, list | tuple):
        words = set(re.findall(r"\w+", str(field.type).lower()))
        wanted = _NUMBERS if isinstance(value, tuple) else _NUMBERS | _ARRAYS
        if not (field.metadata.get("weights") or words & wanted) or words & _CONTAINERS:
            return value
        if field.metadata.get("weights") and not all(map(np.isscalar, jax.tree.leaves(value))):
            return value
    array = as_real(field.name, value)
    return array.astype(int) if field.type in (int, "int") and not (array % 1).any() else array


def leaves_of(tree: Any, name: str = "", role: Any = "number") -> Iterator[Leaf]:
    """Yield a policy's leaves in `jax.tree.leaves` order, with those of any that it wraps."""
    if jax.tree_util.all_leaves([tree]):
        is_number = eqx.is_array(tree) if role == "weight" else is_hyperparameter(tree)
        yield Leaf(name.lstrip("."), tree, role if is_number else "constant")
        return
    fields = dataclasses.fields(tree) if dataclasses.is_dataclass(tree) else ()
    marked = {f".{field.name}" for field in fields if field.metadata.get("weights")}
    for path, child in jax.tree.leaves_with_path(tree, lambda node: node is not tree):
        key = jax.tree_util.keystr(path)
        if isinstance(tree, PerArm):
            yield Leaf(name.lstrip("."), child, "per arm")
        else:
            yield from leaves_of(child, name + key, "weight" if key in marked else role)


def modules_of(tree: Any) -> Iterator[eqx.Module]:
    """Yield every Equinox module in a pytree, outermost first."""
    if isinstance(tree, eqx.Module):
        yield tree
    for part in jax.tree.leaves(tree, lambda x: x is not tree and isinstance(x, eqx.Module)):
        if isinstance(part, eqx.Module):
            yield from modules_of(part)


def one_of_batch(policy: Tree) -> tuple[Callable[[list], Tree], list]:
    """Return a function that builds one policy of the batch from arrays, and their shapes."""
    leaves, structure = list(leaves_of(policy)), jax.tree.structure(policy)
    shapes = [
        jax.ShapeDtypeStruct(np.shape(x.value)[len(x.batch_shape) :], jnp.result_type(x.value))
        for x in leaves
        if x.role != "constant"
    ]

    def build(arrays: list) -> Tree:
        given = iter(arrays)
        filled = [x.value if x.role == "constant" else next(given) for x in leaves]
        return jax.tree.unflatten(structure, filled)

    return build, shapes


def form_of(policy: Any) -> Hashable:
    """Return a key that is equal for single policies that can be stacked into one batch."""
    shared = (
        np.shape(x.value) if x.role in ("number", "per arm") else id(x.value)
        for x in leaves_of(policy)
    )
    return jax.tree.structure(policy), *shared


def stacked(policies: Sequence[Any], shape: tuple[int, ...] = (-1,)) -> Any:
    """Return single policies with equal `form_of` as one batch of this shape."""
    first, rows = policies[0], zip(*map(jax.tree.leaves, policies), strict=True)
    leaves = [
        np.reshape(row, shape + np.shape(row[0]))
        if leaf.role in ("number", "per arm")
        else leaf.value
        for leaf, row in zip(leaves_of(first), rows, strict=True)
    ]
    return jax.tree.unflatten(jax.tree.structure(first), leaves)


def entry_of(policy: Tree, batch: tuple[int, ...], number: int) -> Tree:
    """Return the single policy at index `number` of the flattened batch."""
    place = np.unravel_index(number, batch)

    def chosen(leaf: Leaf) -> Any:
        own = np.shape(leaf.value)[len(leaf.batch_shape) :]
        return np.broadcast_to(leaf.value, (*batch, *own))[place]

    leaves = [chosen(leaf) if leaf.batch_shape else leaf.value for leaf in leaves_of(policy)]
    return jax.tree.unflatten(jax.tree.structure(policy), leaves)


def is_hyperparameter(leaf: object) -> bool:
    return eqx.is_array_like(leaf) and not isinstance(leaf, bool)
