"""Bound a function over ranges of its arguments, by interval arithmetic on its traced program.

A cell is one range for each argument. Many cells are handled at once, along a last axis.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.scipy.special import ndtr

from gregret_jax._support import interval_rules as rules
from gregret_jax._support.errors import NotApplicable
from gregret_jax._support.interval_rules import Interval, point
from gregret_jax._support.settings import float64_on_the_host
from gregret_jax._support.tracing import bind, called_by, digest_of, interpret, trace

# These operations only rearrange an array. Running one on the entries' indices shows where each
# goes.
_MOVES = {"broadcast_in_dim", "reshape", "squeeze", "transpose", "rev", "slice", "pad", "tile"}
_MOVES |= {"concatenate", "stack", "unstack", "split"}
_REDUCTIONS: dict[str, Any] = {
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
    "or": np.max,
    "and": np.min,
}
_PARAMETERS = {"integer_pow": "y", "round": "rounding_method"}
_NUMBERS_AT_ONCE, _MOST_SPLITS, _LONGEST_LOOP = 2**16, 16, 256


class Enclosure:
    """Lower and upper bounds on `function`, which takes `arguments` floats and returns one.

    The bounds hold for the function's float64 values, wherever those are not NaN. A call raises
    `NotApplicable` for an operation that has no rule. `subject` names the function in that
    message.
    """

    def __init__(self, function: Callable, arguments: int, subject: str) -> None:
        with float64_on_the_host(), jax.disable_jit(False):
            self._program = trace(
                lambda *x: jnp.asarray(function(*x)).astype(float), *np.ones(arguments)
            )
        self.digest, self._subject = digest_of(self._program), subject
        shapes = (x.aval.shape for equation in self._program.eqns for x in equation.outvars)
        self._at_once = max(_NUMBERS_AT_ONCE // max(map(math.prod, shapes), default=1), 256)

    def value_at(self, *arguments: jax.Array) -> jax.Array:
        """Evaluate the function as it was when traced. float64 must be enabled."""
        return core.jaxpr_as_fun(self._program)(*arguments)[0]

    def __call__(self, *ranges: tuple[Any, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper bounds, given a `(low, high)` pair of arrays per argument."""
        arrays = np.broadcast_arrays(*(end for pair in ranges for end in pair))
        cells = np.array(arrays, float).reshape(len(ranges), 2, -1)
        found = np.empty((2, cells.shape[-1]))
        with float64_on_the_host(), jax.disable_jit(False), np.errstate(all="ignore"):
            for start in range(0, cells.shape[-1], self._at_once):
                block = slice(start, start + self._at_once)
                found[:, block] = self._by_cases(cells[..., block])
        return found[0].reshape(arrays[0].shape), found[1].reshape(arrays[0].shape)

    def _by_cases(self, cells: np.ndarray) -> np.ndarray:
        """Bound the function on these cells, splitting into cases at undecided comparisons.

        A `where` may keep bad values out of one branch, which plain interval arithmetic cannot
        see. So the values below, at and above each threshold are also bounded separately.
        """
        whole = _Pass(self._subject)
        found = whole.result(self._program, cells)
        splits = list(whole.undecided.items())[:_MOST_SPLITS] if whole.has_branches else []
        for (place, threshold), is_undecided in splits:
            below, above = np.nextafter(threshold, [-np.inf, np.inf])
            sides = [
                _Pass(self._subject, place, side).result(self._program, cells[..., is_undecided])
                for side in ((-np.inf, below), (threshold, threshold), (above, np.inf))
            ]
            low, high = np.swapaxes(sides, 0, 1)
            found[0, is_undecided] = np.maximum(found[0, is_undecided], low.min(axis=0))
            found[1, is_undecided] = np.minimum(found[1, is_undecided], high.max(axis=0))
        return found


class _Pass:
    """One evaluation of a program on intervals.

    Intermediate values are numbered in order. Value number `place` is restricted to the range
    `side`.
    """

    def __init__(self, subject: str, place: int = -1, side: tuple = ()) -> None:
        self._subject, self._place, self._side = subject, place, side
        # For each interval, by its id: its position in the order of computing, and the interval.
        self._places: dict[int, tuple[int, Interval]] = {}
        #: The cells in which the value at a place may be on either side of a threshold.
        self.undecided: dict[tuple[int, float], np.ndarray] = {}
        self.has_branches = False

    def result(self, program: Any, cells: np.ndarray) -> np.ndarray:
        self._cells = cells.shape[-1]
        [value] = interpret(program, [self._noted(Interval(*pair)) for pair in cells], self._apply)
        return np.array([np.broadcast_to(end, self._cells) for end in _lifted(value)[:2]])

    def _noted(self, value: Interval) -> Interval:
        """Number a newly computed interval, and restrict it if it is the one at `place`."""
        place = len(self._places)
        if place == self._place:
            low, high = (np.clip(x, value.low, value.high) for x in self._side)
            value = Interval(low, high, value.nan)
        else:
            value = Interval(*value)
        self._places[id(value)] = place, value
        return value

    def _apply(self, equation: Any, operands: list) -> list:
        name, parameters = equation.primitive.name, equation.params
        if not any(isinstance(x, Interval) for x in operands):
            return bind(equation, *operands)
        if (inner := called_by(equation)) is not None:
            if _is_interpolation(equation, operands):
                return [self._noted(_interpolated(*operands))]
            if _is_normal_law(equation):
                return [self._noted(rules.NORMAL_LAW(*operands))]
            return interpret(inner, operands, self._apply)
        if name == "call_hi_primitive":
            # From JAX 0.12, a function such as searchsorted is one primitive, which has to be
            # expanded.
            types = (jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars)
            return interpret(trace(parameters["_prim"].expand, *types), operands, self._apply)
        if name == "cond":
            self.has_branches = True
            cases = [
                interpret(branch, operands[1:], self._apply) for branch in parameters["branches"]
            ]
            chosen = (map(_lifted, [operands[0], *each]) for each in zip(*cases, strict=True))
            return [self._noted(rules.select(*each)) for each in chosen]
        if name == "scan" and parameters["length"] <= _LONGEST_LOOP:
            return self._loop(equation, operands)
        if (
            name == "convert_element_type"
            and len({x.aval.dtype for x in (*equation.invars, *equation.outvars)}) == 1
        ):
            return operands
        self.has_branches |= name == "select_n"
        results = _by_rule(equation, list(map(_lifted, operands)))
        if results is None:
            raise NotApplicable(
                f"{self._subject} uses the operation {name}, which has no rule for bounding it "
                "over a range"
            )
        if name in rules.COMPARISONS:
            self._note_threshold(operands, results[0])
        shapes = ((*x.aval.shape, self._cells) for x in equation.outvars)
        return [self._noted(_filled(x, shape)) for x, shape in zip(results, shapes, strict=True)]

    def _note_threshold(self, operands: list, outcome: Interval) -> None:
        fixed = [x for x in operands if not isinstance(x, Interval)]
        is_undecided = np.broadcast_to(outcome.low < outcome.high, np.shape(outcome.low))
        if len(fixed) == 1 and is_undecided.shape == (self._cells,) and is_undecided.any():
            [value] = (x for x in operands if isinstance(x, Interval))
            if id(value) in self._places and np.isfinite(threshold := float(fixed[0])):
                self.undecided[self._places[id(value)][0], threshold] = is_undecided

    def _loop(self, equation: Any, operands: list) -> list:
        body, length = equation.params["jaxpr"], equation.params["length"]
        # The inputs that are sliced, and the outputs that are stacked, have one more axis.
        inputs = zip(equation.invars, body.invars, strict=True)
        whole = sum(outer.aval.shape == inner.aval.shape for outer, inner in inputs)
        outputs = zip(equation.outvars, body.outvars, strict=True)
        carried = sum(outer.aval.shape == inner.aval.shape for outer, inner in outputs)
        fixed, carry = operands[: whole - carried], operands[whole - carried : whole]
        order, rows = -1 if equation.params["reverse"] else 1, []
        for step in range(length)[::order]:
            row = [_row(x, step) for x in operands[whole:]]
            results = interpret(body, fixed + carry + row, self._apply)
            carry = results[:carried]
            rows.append([_pooled([_lifted(x)], self._cells) for x in results[carried:]])
        stacks = zip(equation.outvars[carried:], zip(*rows[::order], strict=True), strict=True)
        return carry + [
            _pooled(list(column), self._cells).map(lambda x, v=v: x.reshape(*v.aval.shape, -1))  # type: ignore[misc]
            for v, column in stacks
        ]


def _lifted(value: Any) -> Interval:
    return value if isinstance(value, Interval) else point(value)


def _filled(value: Interval, shape: tuple[int, ...]) -> Interval:
    return Interval(*(x if np.shape(x) == shape else np.broadcast_to(x, shape) for x in value))


def _row(value: Any, step: int) -> Any:
    return value.map(lambda x: x[step]) if isinstance(value, Interval) else np.asarray(value)[step]


def _pooled(values: list[Interval], cells: int) -> Interval:
    """Flatten and concatenate these intervals into one of shape `[numbers, cells]`."""
    flat = [
        _filled(x, (*np.shape(x.low)[:-1], cells)).map(lambda z: z.reshape(-1, cells))
        for x in values
    ]
    return Interval(*map(np.concatenate, zip(*flat, strict=True)))


def _by_rule(equation: Any, operands: list[Interval]) -> list[Interval] | None:
    name, parameters, dtype = (
        equation.primitive.name,
        equation.params,
        equation.outvars[0].aval.dtype,
    )
    if name in _MOVES:
        return list(_moved(equation, operands))
    if name in ("dynamic_slice", "gather"):
        return [_looked_up(equation, *operands)]
    if name in ("argmax", "argmin"):
        return [rules.place_of_extreme(operands[0], parameters["axes"][0], name == "argmax")]
    if name == "select_n":
        return [rules.select(*operands)]
    if rule := rules.COMPARISONS.get(name) or (dtype == np.bool_ and rules.LOGIC.get(name)):
        return [rule(*operands)]
    if name in rules.ARITHMETIC and not np.issubdtype(dtype, np.complexfloating):
        extra = [parameters[_PARAMETERS[name]]] if name in _PARAMETERS else []
        found = rules.ARITHMETIC[name](*operands, *extra)
        if name not in rules.EXACT and jnp.issubdtype(dtype, jnp.floating):
            found = rules.widened(found, dtype)
        found = found._replace(
            nan=functools.reduce(np.logical_or, (x.nan for x in (found, *operands)))
        )
    elif name == "dot_general":
        found = _dot(operands[0], operands[1], parameters["dimension_numbers"])
    elif name == "cumsum" and not parameters["reverse"]:
        found = _reduced(operands[0], np.cumsum, parameters["axis"])
    elif (kind := name.removeprefix("reduce_")) in _REDUCTIONS and (
        kind not in ("and", "or") or dtype == np.bool_
    ):
        found = _reduced(operands[0], _REDUCTIONS[kind], tuple(parameters["axes"]))
    else:
        return None
    from_float = jnp.issubdtype(equation.invars[0].aval.dtype, jnp.floating)
    return [rules.in_type(found, dtype, saturates=from_float)]


def _reduced(x: Interval, reduction: Callable, axis: Any) -> Interval:
    x = x.map(np.asarray)
    low, high = (reduction(end, axis) for end in x[:2])
    doubts = x.nan | x.is_infinite
    return Interval(low, high, (np.cumsum if reduction is np.cumsum else np.sum)(doubts, axis) > 0)


def _dot(x: Interval, y: Interval, dimensions: Any) -> Interval:
    def arranged(z: Interval, summed: Any, shared: Any) -> Interval:
        order = [*summed, *shared]
        return z.map(lambda array: np.moveaxis(array, order, range(len(order))))

    x, y = (arranged(z, *axes) for z, *axes in zip((x, y), *dimensions, strict=True))
    summed, common = len(dimensions[0][0]), len(dimensions[0][0]) + len(dimensions[1][0])
    x_axes, y_axes = (z.low.ndim - 1 - common for z in (x, y))
    x = x.map(lambda array: np.expand_dims(array, tuple(range(-1 - y_axes, -1))))
    y = y.map(lambda array: np.expand_dims(array, tuple(range(common, common + x_axes))))
    products = rules.multiply(x, y)
    return _reduced(
        products._replace(nan=products.nan | x.nan | y.nan), np.sum, tuple(range(summed))
    )


def _places_of(variables: list) -> Iterator[np.ndarray]:
    start = 0
    for shape in (x.aval.shape for x in variables):
        yield start + np.arange(math.prod(shape)).reshape(shape)
        start += math.prod(shape)


def _moved(equation: Any, operands: list[Interval]) -> Iterator[Interval]:
    pool = _pooled(operands, max(np.shape(x.low)[-1] for x in operands))
    for places in bind(equation, *_places_of(equation.invars)):
        yield Interval(*(x[np.asarray(places)] for x in pool))


def _looked_up(equation: Any, table: Interval, *indices: Interval) -> Interval:
    """Bound a table lookup whose indices are intervals.

    An entry's position in the flattened table rises with each index, so the result is among the
    entries between the positions of the lowest and the highest indices.
    """
    shape, parameters = equation.invars[0].aval.shape, equation.params
    if equation.primitive.name == "gather":
        numbers = parameters["dimension_numbers"]
        axes, added = numbers.start_index_map, numbers.offset_dims
        indices = tuple(indices[0].map(lambda x, k=k: x[..., k, :]) for k in range(len(axes)))  # type: ignore[misc]
    else:
        axes, added = range(len(shape)), ()
    zeros = (np.zeros(x.aval.shape, x.aval.dtype) for x in equation.invars[1:])
    unfilled = equation.replace(
        params=parameters | {"fill_value": 0} if "fill_value" in parameters else parameters
    )
    [start] = bind(unfilled, *_places_of(equation.invars[:1]), *zeros)
    first = last = np.asarray(start)[..., None]
    may_be_outside: Any = np.False_
    is_outside: Any = np.False_
    for axis, index in zip(axes, indices, strict=True):
        low, high = (np.expand_dims(x, added) for x in index[:2])
        most, stride = shape[axis] - parameters["slice_sizes"][axis], math.prod(shape[axis + 1 :])
        first, last = (
            x + stride * np.clip(z, 0, most).astype(int) for x, z in ((first, low), (last, high))
        )
        may_be_outside = may_be_outside | (low < 0) | (high > most)
        is_outside = is_outside | (high < 0) | (low > most)
    flat = table.map(lambda x: x.reshape(-1, x.shape[-1]))
    low, high, nan = (rules.range_maxima(x, first, last) for x in (-flat.low, flat.high, flat.nan))
    found = Interval(-low, high, nan)
    if parameters.get("mode") != jax.lax.GatherScatterMode.FILL_OR_DROP:
        return found
    return rules.select(
        Interval(is_outside, may_be_outside), found, point(parameters["fill_value"])
    )


def _is_normal_law(equation: Any) -> bool:
    """Return whether this calls `ndtr`, which needs its own rule since JAX 0.12 uses bit tricks."""
    if "ndtr" not in equation.params.get("name", "") or len(equation.invars) != 1:
        return False
    given = equation.invars[0].aval
    return given.dtype == np.float64 and digest_of(called_by(equation)) == _digest(ndtr, given)


def _is_interpolation(equation: Any, operands: list) -> bool:
    """Return whether this calls `jnp.interp` on one number, with a constant, sorted table."""
    if "interp" not in equation.params.get("name", "") or len(operands) != 3:
        return False
    if equation.invars[0].aval.shape or any(isinstance(x, Interval) for x in operands[1:]):
        return False
    steps = np.diff(np.asarray(operands[1], float))
    # `jnp.interp` treats a step below about 1e-31 as zero.
    is_plain = ((steps == 0) | (steps > 1e-12 * np.abs(operands[1][1:]) + 1e-30)).all()
    known = _digest(jnp.interp, *(x.aval for x in equation.invars))
    is_exact = equation.outvars[0].aval.dtype == np.float64 and np.isfinite(operands[2]).all()
    return bool(is_plain and is_exact) and digest_of(called_by(equation)) == known


@functools.lru_cache(64)
def _digest(function: Callable, *types: Any) -> str:
    shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types)
    return digest_of(called_by(trace(function, *shapes).eqns[-1]))


def _interpolated(x: Interval, knots: Any, values: Any) -> Interval:
    knots, values = np.asarray(knots, float), np.asarray(values, float)
    ends = np.array([np.interp(end, knots, values) for end in x[:2]])
    first, after = np.searchsorted(knots, x.low), np.searchsorted(knots, x.high, "right")
    inside = np.where(first < after, [first, after - 1], 0)
    low, high = (
        np.maximum(
            (side * ends).max(axis=0),
            np.where(first < after, rules.range_maxima(side * values[:, None], *inside), -np.inf),
        )
        for side in (-1, 1)
    )
    return Interval(-low, high, x.nan)
