"""Write output files, and refuse to overwrite a file that the user would lose."""

import contextlib
import contextvars
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from gregret_jax._support.errors import BadValue
from gregret_jax._support.files import write_atomically

# The files that the running command reads and writes. None outside a command.
_roles: contextvars.ContextVar[list[tuple[Path, str]] | None] = contextvars.ContextVar(
    "roles", default=None
)


@contextlib.contextmanager
def one_command() -> Iterator[None]:
    """Within this context, refuse to use any file as both an input and an output."""
    token = _roles.set([])
    try:
        yield
    finally:
        _roles.reset(token)


def note_input(path: Path) -> None:
    _note(path, "input")


def require_replaceable(path: Path, is_ours: Callable[[bytes], bool] | None = None) -> None:
    """Raise if `path` cannot or must not be overwritten. Call it before any long work.

    For a path that the user did not name, pass `is_ours`. It says whether a file's content was
    written by gregret, and other content is not replaced.
    """
    _note(path, "output")
    if not path.exists():
        return
    if not path.is_file() or not os.access(path, os.W_OK):
        raise BadValue(f"cannot write to {str(path)!r}; choose another file")
    if is_ours is not None and not is_ours(path.read_bytes()):
        raise BadValue(
            f"{path} would be replaced, and it is not as gregret wrote it; move it, or choose "
            "another name with --out"
        )


def write_output(path: Path, content: bytes) -> None:
    require_replaceable(path)
    try:
        write_atomically(path, content)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}; choose another place") from error


def _note(path: Path, role: str) -> None:
    if (roles := _roles.get()) is None or not path.exists():
        return
    for other, its_role in roles:
        if its_role != role and other.exists() and other.samefile(path):
            raise BadValue(
                f"{path} is read by this command, and its output would replace it; choose another "
                "name for the output"
            )
    roles.append((path, role))
