"""Messages and progress on standard error. Apart from `output`, which is slow to import."""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator
from typing import Any

_display = contextvars.ContextVar[Any]("display")


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    from gregret_jax._support.progress import Display

    with Display("working") as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def stage(label: str) -> Callable[[float], None]:
    """Return the `progress` for the command's next piece of work."""
    return _display.get().clock.stage(label)


def clear_of_progress() -> contextlib.AbstractContextManager:
    display = _display.get(None)
    return display.cleared() if display else contextlib.nullcontext()


def say(kind: str, message: str) -> None:
    with clear_of_progress():
        print(f"gregret: {kind}:", " ".join(message.split()), file=sys.stderr)
