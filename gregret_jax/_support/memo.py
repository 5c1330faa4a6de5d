"""A small thread-safe cache of recent results."""

import collections
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Memo(Generic[_Value]):
    """A least-recently-used cache, whose key must determine the result.

    Unlike `functools.lru_cache`, it keeps no arguments alive, and two threads that ask for one
    key share one computation.
    """

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.RLock()
        self._values: collections.OrderedDict[Hashable, _Value] = collections.OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        with self._lock:
            if key not in self._values:
                self._values[key] = compute()
                if len(self._values) > self._size:
                    self._values.popitem(last=False)
            self._values.move_to_end(key)
            return self._values[key]
