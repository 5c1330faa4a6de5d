"""Files that several processes share, perhaps over a network."""

import contextlib
import errno
import functools
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_Result = TypeVar("_Result")
_ATTEMPTS = 3


def again_if_stale(read: Callable[_P, _Result]) -> Callable[_P, _Result]:
    """Decorate a reader so that it retries after a stale file handle.

    On NFS, a handle goes stale when another machine replaces or moves the file.
    """

    @functools.wraps(read)
    def patient(*arguments: _P.args, **keywords: _P.kwargs) -> _Result:
        for _ in range(_ATTEMPTS - 1):
            try:
                return read(*arguments, **keywords)
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
        return read(*arguments, **keywords)

    return patient


@again_if_stale
def read_shared(path: Path) -> bytes:
    return path.read_bytes()


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that readers see either its old content or all of the new.

    A file that is replaced keeps its permissions, and a symbolic link to it stays a link.
    """
    path = path.resolve()
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "wb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
