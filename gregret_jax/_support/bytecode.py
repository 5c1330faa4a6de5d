"""Identify Python code that cannot be traced, by its bytecode and every value that it refers to."""

import dis
import functools
import hashlib
import io
import pickle
import sys
import types
import uuid
from typing import Any

# Code from these packages is known by its name alone.
_LIBRARIES = {*sys.stdlib_module_names, "gregret_jax", "equinox", "jax", "numpy", "pandas", "scipy"}
# Pickle either refuses these or records only their names, so the wrapped function is used.
_WRAPPERS = property, staticmethod, classmethod, type(functools.cache(len))


def bytecode_digest(thing: Any) -> str:
    """Return a digest of an object and all the code and data behind it, ignoring comments.

    If some part cannot be read, the digest is new each time, and so matches nothing.
    """
    content = io.BytesIO()
    try:
        _Spelling(content).dump(thing)
    except Exception:
        return uuid.uuid4().hex
    return hashlib.sha256(content.getvalue()).hexdigest()


class _Spelling(pickle.Pickler):
    """A pickler that writes out the user's classes, functions and modules, and not their names."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        # Without the memo, equal values give equal bytes whether or not they are one object.
        self.fast = True
        self._seen: list[Any] = []

    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, types.CodeType):
            return [thing.co_code, thing.co_names, thing.co_consts]
        if isinstance(thing, _WRAPPERS):
            return [getattr(thing, name, None) for name in ("fget", "__wrapped__")]
        if not isinstance(thing, type | types.FunctionType | types.ModuleType):
            return None
        if thing in self._seen:
            return thing.__name__
        self._seen.append(thing)
        # A library's function may close over one of the user's.
        cells = [cell.cell_contents for cell in getattr(thing, "__closure__", None) or ()]
        if str(getattr(thing, "__module__", thing.__name__)).partition(".")[0] in _LIBRARIES:
            return [thing.__name__, cells]
        if isinstance(thing, types.FunctionType):
            read = [thing.__globals__.get(name) for name in _names_in(thing.__code__)]
            defaults = thing.__defaults__, thing.__kwdefaults__
            return [thing.__code__, defaults, vars(thing), cells, read]
        members = [
            (name, member)
            for name, member in vars(thing).items()
            if name == "__call__" or not name.startswith(("__", "_abc_"))
        ]
        return [getattr(thing, "__bases__", ()), members]


def _names_in(code: types.CodeType) -> list[str]:
    """Return the global names that a function, or any function inside it, may read."""
    inner = (x for x in code.co_consts if isinstance(x, types.CodeType))
    own = (x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL")
    return [*own, *(name for each in inner for name in _names_in(each))]
