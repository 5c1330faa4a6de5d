"""Make JAX read a NumPy array as it is now, in the precision of the moment.

JAX 0.10 to 0.12 remember the conversion of an array by its identity alone, for as long as any trace
holds it. So an array that was edited in place keeps its old numbers, and one that a float32 `jit`
has met is float32 in float64 code, which then crashes. The reverse breaks the user's own `jit`.
A copy has a new identity, so it neither finds such an entry nor leaves one.

The array is a constant of the user's code, and the entry may be of the user's own trace, so the
copy can be made only inside JAX. Its conversion is therefore wrapped while the library's code runs.
"""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Iterator
from typing import Any

import jax  # noqa: F401
import numpy as np

# These are private to JAX. If either is gone, nothing is wrapped.
_dtypes: Any = sys.modules.get("jax._src.dtypes")
_convert: Any = getattr(_dtypes, "canonicalize_value", None)
_is_copying = contextvars.ContextVar("is_copying", default=False)
_lock, _users = threading.Lock(), [0]


def _convert_a_copy(value: Any) -> Any:
    return _convert(value.copy() if type(value) is np.ndarray and _is_copying.get() else value)


def _count_user(change: int) -> None:
    """Wrap JAX's conversion while any thread is inside `fresh_constants`, and restore it after."""
    with _lock:
        _users[0] += change
        if _convert is not None:
            _dtypes.canonicalize_value = _convert_a_copy if _users[0] else _convert


@contextlib.contextmanager
def fresh_constants() -> Iterator[None]:
    """Make this thread convert a copy of each NumPy array. Other threads are not affected."""
    token = _is_copying.set(True)
    _count_user(1)
    try:
        yield
    finally:
        _count_user(-1)
        _is_copying.reset(token)
