"""A small thread-safe cache of recent results."""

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
        self._values: dict[Hashable, _Value] = {}

    def get(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        with self._lock:
            # Put the entry back at the end, so that the first is always the least recently used.
            self._values[key] = self._values.pop(key) if key in self._values else compute()
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]
            return self._values[key]
