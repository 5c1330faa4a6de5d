"""Transforms g, which turn a gap into the loss charged for one pull."""

import abc
from collections.abc import Callable, Hashable
from typing import Any, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import (
    Array,
    ArrayLike,
    Real,
    array_size,
    as_real,
    is_traced,
    namespace,
)
from gregret_jax._support.declarations import is_library_code
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.intervals import Enclosure
from gregret_jax._support.memo import Memo
from gregret_jax._support.settings import float64_on_the_host, usual_settings
from gregret_jax._support.tracing import digest_of

G: TypeAlias = Callable[[Any], Any]
#: Maps the left and right ends of intervals of gaps to an upper bound on g over each interval.
Top: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]

#: The largest number of losses or regrets that one array may hold.
MAX_SCORES = 100_000_000
# With losses up to this size, the square of a regret stays well inside float64.
_LARGEST_LOSS = 1e100
_tops: Memo[tuple] = Memo(32)


class Transform(eqx.Module):
    """A built-in g. Calling it broadcasts the gaps against its parameters."""

    # Equinox builds a module at each use of a method, which takes longer than a call of g does.
    __getattribute__ = object.__getattribute__

    @usual_settings()
    def __call__(self, gap: ArrayLike) -> Array:
        gap = as_real("gap", gap)
        checks.require("gap", gap, lambda x: x >= 0, "finite and at least 0")
        with np.errstate(over="ignore"):
            return self._loss(gap, namespace(self, gap))[()]

    @abc.abstractmethod
    def _loss(self, gap: Array, xp: Any) -> Array: ...

    def _knots(self) -> list[float]:
        """Return the positive gaps at which g jumps, bends or turns."""
        return []

    def _top(self) -> tuple[Hashable, Top]:
        """Return a cache key for g, and a function that bounds g from above on intervals."""
        if not is_library_code(type(self)) or is_traced(self):
            return top_of(self)
        return _tops.get((type(self), digest_of(jax.tree.leaves(self))), lambda: top_of(self))

    def _entry(self, index: tuple[int, ...]) -> Self:
        """Return the transform at this index of the batch."""
        return jax.tree.map(lambda parameter: np.asarray(parameter)[index], self)


class Identity(Transform):
    """g(gap) = gap, which gives the ordinary regret."""

    def _loss(self, gap: Array, xp: Any) -> Array:
        return gap


class Power(Transform):
    """g(gap) = gap ** alpha, with g(0) = 0 also for alpha = 0. The slope at 0 is taken as 0."""

    alpha: Real

    def __init__(self, alpha: ArrayLike) -> None:
        self.alpha = checks.non_negative("alpha", alpha)

    def _top(self) -> tuple[Hashable, Top]:
        """Bound g by its value at the right end, which is much faster than interval arithmetic."""
        if type(self) is not Power:
            return super()._top()

        def top(lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
            with np.errstate(over="ignore"):
                values = self._loss(rights, np) * (1 + 4 * np.finfo(float).eps)
            return np.minimum(values, np.where((rights <= 1) | (self.alpha == 0), 1, np.inf))

        return (Power, float(self.alpha)), top

    def _loss(self, gap: Array, xp: Any) -> Array:
        # The inner `where` keeps the infinite slope at 0 out of the gradient.
        return xp.where(gap == 0, 0.0, xp.where(gap == 0, 1.0, gap) ** self.alpha)


class Hinge(Transform):
    """g(gap) = max(0, gap - epsilon)."""

    epsilon: Real

    def __init__(self, epsilon: ArrayLike) -> None:
        self.epsilon = checks.non_negative("epsilon", epsilon)

    def _loss(self, gap: Array, xp: Any) -> Array:
        return xp.maximum(gap - self.epsilon, 0.0)

    def _knots(self) -> list[float]:
        return [float(self.epsilon)]


class Step(Transform):
    """g(gap) = 1 if gap > epsilon, else 0."""

    epsilon: Real

    def __init__(self, epsilon: ArrayLike) -> None:
        self.epsilon = checks.non_negative("epsilon", epsilon)

    def _loss(self, gap: Array, xp: Any) -> Array:
        epsilon = xp.asarray(as_real("epsilon", self.epsilon))
        # 0.1 equals 0.1 only if both are rounded alike, so compare in the coarser precision.
        coarser = min(xp.asarray(gap).dtype, epsilon.dtype, key=lambda dtype: dtype.itemsize)
        return (gap.astype(coarser) > epsilon.astype(coarser)).astype(coarser)

    def _knots(self) -> list[float]:
        return [float(self.epsilon)]


class Mistakes(Transform):
    """g(gap) = 1 if gap > 0, else 0: the g-regret counts the pulls of worse arms."""

    def _loss(self, gap: Array, xp: Any) -> Array:
        return (gap > 0).astype(gap.dtype)


class PiecewiseLinear(Transform):
    """Straight lines through `(gap, loss)` points, and constant after the last.

    `points` has shape `[*batch, points, 2]`. Its gaps start at 0 and increase strictly.
    """

    points: Array

    def __init__(self, points: ArrayLike) -> None:
        points = as_real("points", points)
        if points.ndim < 2 or points.shape[-1] != 2 or points.shape[-2] < 2:
            raise BadValue(
                f"points must be two or more (gap, loss) pairs, got shape {points.shape}"
            )
        checks.require("points", points, np.isfinite, "finite")
        gaps = points[..., 0]
        checks.require("the first point's gap", gaps[..., 0], lambda x: x == 0, "0")
        if not is_traced(gaps):
            rising = np.diff(gaps, prepend=-1.0) > 0
            checks.require("the points' gaps", gaps, lambda _: rising, "strictly increasing")
        self.points = points

    def _loss(self, gap: Array, xp: Any) -> Array:
        points = xp.asarray(self.points)
        left, right = points[..., :-1, 0], points[..., 1:, 0]
        start, end = points[..., :-1, 1], points[..., 1:, 1]
        x = gap[..., None]
        lines = start + (end - start) * ((x - left) / (right - left))
        inside = xp.where((left <= x) & (x < right), lines, 0.0).sum(axis=-1)
        return xp.where(gap >= right[..., -1], end[..., -1], inside)

    def _knots(self) -> list[float]:
        return np.asarray(self.points)[1:, 0].tolist()


TRANSFORMS: dict[str, type[Transform]] = {
    "identity": Identity,
    "power": Power,
    "hinge": Hinge,
    "step": Step,
    "mistakes": Mistakes,
    "piecewise": PiecewiseLinear,
}


def top_of(g: G) -> tuple[Hashable, Top]:
    """Return a cache key for g, and a function that bounds g by interval arithmetic.

    Two g have the same key only if they compute the same thing.
    """
    enclosure = Enclosure(g, 1, "g")
    return enclosure.digest, lambda lefts, rights: enclosure((lefts, rights))[1]


def exponent(g: G) -> Real | None:
    """Return alpha if g is the built-in gap ** alpha, and otherwise None."""
    if type(g) is Power:
        return g.alpha
    return {Identity: 1.0, Mistakes: 0.0}.get(type(g))  # type: ignore[arg-type]


@usual_settings()
def batch_shape(g: G) -> tuple[int, ...]:
    """Check that g is usable, and return its batch shape: the shape of its value at one gap."""
    if any(g is kind for kind in TRANSFORMS.values()):
        raise BadType(f"g must be an instance, got the class; write {g.__name__}(...)")
    if why := getattr(g, "_not_a_transform", None):
        raise BadType(
            f"this needs a g of the gap alone, and {why}; pass it alone to measure or worst_case"
        )
    if not callable(g):
        raise BadType(f"g must be a transform such as Power(0.5) or a function, got {g!r}")
    if isinstance(g, Transform):
        return np.shape(g._loss(np.zeros(()), namespace(g)))
    try:
        return jax.eval_shape(lambda gap: jnp.asarray(g(gap)), 0.0).shape
    except jax.errors.JAXTypeError as error:
        raise BadType(
            "g is not traceable; use jax.numpy, with jnp.where in place of `if` "
            f"({type(error).__name__})"
        ) from error


@usual_settings()
def losses(g: G, gaps: Array) -> Array:
    """Return g at gaps `[*batch, arms]`, with g's own batch broadcast into the leading axes."""
    own_batch = batch_shape(g)
    batch = checks.broadcast_batches(g=own_batch, bandit=gaps.shape[:-1])
    array_size("the batch of g on these arms", (*batch, gaps.shape[-1]), MAX_SCORES)
    xp = namespace(gaps)
    gaps = xp.moveaxis(xp.broadcast_to(gaps, (*batch, gaps.shape[-1])), -1, 0)
    values: Array
    if is_traced(gaps):
        # A best arm's gap stays 0, so keep g's slope there, which may be infinite, out of the
        # gradient.
        at_zero = _apply(g, jnp.zeros_like(gaps[:1]), own_batch)
        values = jnp.where(gaps == 0, at_zero, _apply(g, jnp.where(gaps == 0, 0, gaps), own_batch))
    elif isinstance(g, Transform):
        values = g(gaps)
    else:
        values = _apply_in_float64(g, gaps, own_batch)
    if not is_traced(values, gaps):
        require_moderate(values, lambda place: f"at gap {gaps[place]:g}")
    return namespace(values).moveaxis(values, 0, -1)


def require_moderate(values: Array, where: Callable[[tuple], str]) -> None:
    """Raise if a loss is NaN or too large. `where(index)` describes its place for the error."""
    if (outside := ~(np.abs(values) <= _LARGEST_LOSS)).any():
        first = tuple(np.argwhere(outside)[0])
        cure = "divide it to below 1e100" if np.isfinite(values[first]) else "make it finite"
        raise BadValue(f"g returned {values[first]:g} {where(first)}; {cure} at every gap")


def _apply(g: G, gaps: Array, own_batch: tuple[int, ...]) -> jax.Array:
    def loss(gap: Array) -> jax.Array:
        return jnp.asarray(g(gap)).astype(float)

    if own_batch:
        return jax.vmap(loss)(gaps)
    # One gap at a time, so that g need not broadcast.
    return jax.vmap(loss)(gaps.reshape(-1)).reshape(gaps.shape)


def _apply_in_float64(g: G, gaps: np.ndarray, own_batch: tuple[int, ...]) -> Array:
    # Not jitted: a cached trace would miss a change to a variable that g reads.
    with np.errstate(over="ignore"):
        is_tracing = is_traced(g(jnp.asarray(gaps.flat[0])))
    if is_tracing:
        return _apply(g, jnp.asarray(gaps), own_batch)
    with float64_on_the_host():
        if own_batch:
            return np.asarray(_apply(g, jnp.asarray(gaps), own_batch))
        # Pad to a power of two, since JAX compiles each operation again for every new length.
        padded = np.resize(gaps, max(256, 1 << (gaps.size - 1).bit_length()))
        return np.asarray(_apply(g, jnp.asarray(padded), ()))[: gaps.size].reshape(gaps.shape)
