"""The range of each arithmetic operation of JAX, over ranges of its operands.

Rounding to the nearest float never reverses an order, so a result's ends come from its operands'
ends. Every array has one more axis than the value that it describes: the last is over cells.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import special

_ROUNDINGS = 16


class Interval(NamedTuple):
    """Each value is between `low` and `high`, or where `nan` is true it may be NaN."""

    low: Any
    high: Any
    nan: Any = np.False_

    def map(self, function: Callable[[Any], Any]) -> "Interval":
        return Interval(*map(function, np.broadcast_arrays(*self)))

    def holds(self, value: float) -> Any:
        return (self.low <= value) & (value <= self.high)

    @property
    def is_infinite(self) -> Any:
        return np.isinf(self.low) | np.isinf(self.high)


def point(value: Any) -> Interval:
    values = np.asarray(value).astype(float)[..., None]
    known = np.where(np.isnan(values), 0.0, values)
    return Interval(known, known, np.isnan(values))


def _spanning(values: list, nan: Any = np.False_) -> Interval:
    return Interval(functools.reduce(np.minimum, values), functools.reduce(np.maximum, values), nan)


def _corners(function: Callable, x: Interval, y: Interval) -> list:
    return [function(a, b) for a, b in itertools.product(x[:2], y[:2])]


def _monotone(function: Callable, least: float = -np.inf, most: float = np.inf) -> Callable:
    def rule(x: Interval) -> Interval:
        ends = [function(np.clip(end, least, most)) for end in x[:2]]
        return _spanning(ends, x.nan | (x.low < least) | (x.high > most))

    return rule


def add(x: Interval, y: Interval) -> Interval:
    return Interval(x.low + y.low, x.high + y.high, x.is_infinite & y.is_infinite)


def _negate(x: Interval) -> Interval:
    return Interval(-x.high, -x.low)


def _size(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high))


def multiply(x: Interval, y: Interval) -> Interval:
    if x is y:
        return _power(x, point(2))
    # 0 times infinity counts as 0 here, since the infinite end of an interval is never attained.
    products = [np.where(np.isnan(z), 0.0, z) for z in _corners(np.multiply, x, y)]
    return _spanning(products, (x.holds(0) & y.is_infinite) | (y.holds(0) & x.is_infinite))


def _divide(x: Interval, y: Interval) -> Interval:
    ratios = _spanning([np.where(np.isnan(z), 0.0, z) for z in _corners(np.divide, x, y)])
    nan = (x.holds(0) & y.holds(0)) | (x.is_infinite & y.is_infinite)
    # A zero has a sign that an interval does not keep, so dividing by one gives either infinity.
    return _unless(y.holds(0), ratios, Interval(-np.inf, np.inf))._replace(nan=nan)


def _unless(condition: Any, usual: Interval, other: Interval) -> Interval:
    """Return `other` where the condition holds, and `usual` elsewhere."""
    return Interval(*(np.where(condition, b, a) for a, b in zip(usual, other, strict=True)))


def _power(x: Interval, y: Interval) -> Interval:
    is_fixed, is_signed = y.low == y.high, x.low < 0
    is_whole = is_fixed & (y.low == np.round(y.low))
    is_odd = is_whole & (y.low % 2 == 1)
    # A fractional power of a negative number is NaN, but that of -inf is as that of inf.
    positive_part = Interval(
        np.maximum(x.low, 0), np.where(x.low == -np.inf, np.inf, x.high.clip(0))
    )
    base = _unless(is_fixed & ~is_whole, _size(x), positive_part)
    sizes = _spanning(_corners(np.power, base, y))
    if (x.low > 0).all():
        return sizes
    has_pole = x.holds(0) & (y.low < 0) & (is_odd | ~is_whole)
    result = _unless(is_odd, sizes, _spanning([x.low**y.low, x.high**y.low]))
    result = _unless(has_pole | (is_signed & ~is_fixed), result, Interval(-sizes.high, sizes.high))
    return result._replace(nan=is_signed & ~is_whole)


def _polynomial(x: Interval, *coefficients: Interval) -> Interval:
    """Bound a polynomial by Horner's rule. The coefficients start at the constant term."""
    return functools.reduce(lambda total, c: add(multiply(total, x), c), coefficients[::-1])


def _remainder(x: Interval, y: Interval) -> Interval:
    size = _size(y).high
    ends = Interval(np.fmod(x.low, size), np.fmod(x.high, size))
    is_unbroken = (y.low == y.high) & (x.high - x.low < size) & (ends.low <= ends.high)
    is_unbroken &= (x.low >= 0) | (x.high <= 0)
    widest = Interval(np.clip(x.low, -size, 0), np.clip(x.high, 0, size))
    return _unless(is_unbroken, widest, ends)._replace(nan=y.holds(0) | x.is_infinite)


def _passes(x: Interval, phase: float, period: float) -> Any:
    """Return whether the interval contains `phase` plus some multiple of `period`."""
    return np.floor((x.high - phase) / period) >= np.ceil((x.low - phase) / period)


def _wave(function: Callable, crest: float) -> Callable:
    def rule(x: Interval) -> Interval:
        low, high, _ = _spanning([function(x.low), function(x.high)])
        top, bottom = (_passes(x, crest + side, 2 * np.pi) for side in (0, np.pi))
        return Interval(np.where(bottom, -1.0, low), np.where(top, 1.0, high), x.is_infinite)

    return rule


def _tangent(x: Interval) -> Interval:
    ends, whole = Interval(np.tan(x.low), np.tan(x.high)), Interval(-np.inf, np.inf, x.is_infinite)
    return _unless(_passes(x, np.pi / 2, np.pi), ends, whole)


def _round(x: Interval, rounding_method: int) -> Interval:
    to_even = rounding_method == 1
    return _monotone(np.rint if to_even else lambda z: np.trunc(z + np.copysign(0.5, z)))(x)


def _less(x: Interval, y: Interval, test: Callable = np.less) -> Interval:
    is_number = ~(x.nan | y.nan)
    return Interval(1.0 * (test(x.high, y.low) & is_number), 1.0 * test(x.low, y.high))


def _equal(x: Interval, y: Interval) -> Interval:
    return _least(_less(x, y, np.less_equal), _less(y, x, np.less_equal))


def _unequal(x: Interval, y: Interval) -> Interval:
    # JAX tests for NaN with x != x.
    return Interval(0.0 * x.nan, 1.0 * x.nan) if x is y else _not(_equal(x, y))


def _sorts_before(x: Interval, y: Interval, test: Callable = np.less) -> Interval:
    return _unless(x.nan | y.nan, _less(x, y, test), Interval(0.0, 1.0))


def _not(x: Interval) -> Interval:
    return Interval(1 - x.high, 1 - x.low)


def _least(x: Interval, y: Interval) -> Interval:
    return Interval(np.minimum(x.low, y.low), np.minimum(x.high, y.high))


def _greatest(x: Interval, y: Interval) -> Interval:
    return Interval(np.maximum(x.low, y.low), np.maximum(x.high, y.high))


def place_of_extreme(x: Interval, axis: int, is_largest: bool) -> Interval:
    """Bound the index that `argmax` or `argmin` returns. Among equal values the first wins."""
    low, high, nan = (x if is_largest else _negate(x)._replace(nan=x.nan)).map(
        lambda array: np.moveaxis(array, axis, 0)
    )
    leads = np.maximum.accumulate(low)
    may_win = high >= leads[-1]
    may_win[1:] &= high[1:] > leads[:-1]
    may_win |= nan
    return Interval(1.0 * may_win.argmax(axis=0), len(low) - 1.0 - may_win[::-1].argmax(axis=0))


def select(which: Interval, *cases: Interval) -> Interval:
    low, high, nan = Interval(np.inf, -np.inf)
    for number, case in enumerate(cases):
        is_open = which.holds(number)
        low = np.minimum(low, np.where(is_open, case.low, np.inf))
        high = np.maximum(high, np.where(is_open, case.high, -np.inf))
        nan = nan | (is_open & case.nan)
    return Interval(low, high, nan)


#: The rules for arithmetic. A result may be NaN if its rule says so, or if an operand may be.
ARITHMETIC: dict[str, Callable[..., Interval]] = {
    "add": add,
    "add_any": add,
    "sub": lambda x, y: add(x, _negate(y)),
    "neg": _negate,
    "abs": _size,
    "mul": multiply,
    "div": _divide,
    "rem": _remainder,
    "pow": _power,
    "integer_pow": lambda x, y: _power(x, point(y)),
    "square": lambda x: _power(x, point(2)),
    "polynomial": _polynomial,
    "min": _least,
    "max": _greatest,
    "clamp": lambda least, x, most: _least(_greatest(x, least), most),
    "round": _round,
    "sin": _wave(np.sin, np.pi / 2),
    "cos": _wave(np.cos, 0.0),
    "tan": _tangent,
    "cosh": lambda x: _monotone(np.cosh)(_size(x)),
    "sqrt": _monotone(np.sqrt, 0),
    "rsqrt": lambda x: _power(x, point(-0.5)),
    "log": _monotone(np.log, 0),
    "log1p": _monotone(np.log1p, -1),
    "acosh": _monotone(np.arccosh, 1),
    "erf_inv": _monotone(special.erfinv, -1, 1),
    "logistic": _monotone(special.expit),
    **{x: _monotone(getattr(special, x)) for x in ("erf", "erfc")},
    **{x: _monotone(getattr(np, x), -1, 1) for x in ("asin", "acos", "atanh")},
    **{x: _monotone(getattr(np, x)) for x in ("exp", "exp2", "expm1", "cbrt", "sign", "floor")},
    **{x: _monotone(getattr(np, x)) for x in ("ceil", "tanh", "sinh", "atan", "asinh")},
    **dict.fromkeys(("copy", "stop_gradient", "convert_element_type"), lambda x: x),
}
#: NumPy and XLA give the same bits for these. For the others they can differ by some roundings.
EXACT = {"add", "add_any", "sub", "neg", "abs", "mul", "div", "rem", "min", "max", "clamp", "round"}
EXACT |= {"sqrt", "sign", "floor", "ceil", "copy", "stop_gradient", "convert_element_type"}
NORMAL_LAW = _monotone(special.ndtr)
#: The rules for comparisons, whose results are never NaN.
COMPARISONS: dict[str, Callable[..., Interval]] = {
    "lt": _less,
    "gt": lambda x, y: _less(y, x),
    "le": lambda x, y: _less(x, y, np.less_equal),
    "ge": lambda x, y: _less(y, x, np.less_equal),
    "eq": _equal,
    "ne": _unequal,
    "lt_to": _sorts_before,
    "le_to": lambda x, y: _sorts_before(x, y, np.less_equal),
    "is_finite": lambda x: Interval(1.0 * ~(x.is_infinite | x.nan), 1.0),
}
#: The rules for logical operations, which apply only to booleans.
LOGIC: dict[str, Callable[..., Interval]] = {
    "and": _least,
    "or": _greatest,
    "not": _not,
    "xor": lambda x, y: _not(_equal(x, y)),
}


def widened(x: Interval, dtype: np.dtype) -> Interval:
    """Widen an interval by a few rounding errors, which `floor` or a comparison could magnify.

    An end of 0, 1, -1 or infinity stays, since the functions reach those exactly.
    """
    share = _ROUNDINGS * jnp.finfo(dtype).eps
    low, high = (
        np.where(np.isin(np.abs(end), (1, np.inf)), end, end + side * share * np.abs(end))
        for end, side in ((x.low, -1), (x.high, 1))
    )
    return Interval(low, high, x.nan)


def in_type(x: Interval, dtype: np.dtype, saturates: bool) -> Interval:
    """Return the interval of a result once it is stored as `dtype`.

    An integer that overflows could become any value, unless the conversion `saturates`.
    """
    low, high = (
        np.where(np.isnan(end), side * np.inf, end) for end, side in ((x.low, -1), (x.high, 1))
    )
    if dtype == np.bool_:
        return _not(_equal(Interval(low, high, x.nan), point(0)))
    if not np.issubdtype(dtype, np.integer):
        low, high = (z.astype(dtype, copy=False).astype(float, copy=False) for z in (low, high))
        # XLA rounds a subnormal number to 0, and NumPy does not.
        tiny = jnp.finfo(dtype).tiny
        low = np.where(low < tiny, np.minimum(low, 0), low)
        high = np.where(high > -tiny, np.maximum(high, 0), high)
        return Interval(low, high, x.nan)
    least, most = float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
    is_lost = x.nan | (((low < least) | (high > most)) & (not saturates))
    whole = Interval(*(np.clip(np.trunc(z), least, most) for z in (low, high)))
    return _unless(is_lost, whole, Interval(least, most))


def range_maxima(values: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the maximum of `values` over the rows `first` to `last`, for each cell.

    `values` has a column for each cell, or a single column for all.
    """
    columns = np.arange(values.shape[1])
    found, width = values[first, columns], 1
    while (fits := last - first + 1 >= 2 * width).any():
        values, width = np.maximum(values[:-width], values[width:]), 2 * width
        left, right = (values[np.where(fits, x, 0), columns] for x in (first, last - width + 1))
        found = np.where(fits, np.maximum(left, right), found)
    return found
