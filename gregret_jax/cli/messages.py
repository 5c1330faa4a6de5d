"""Messages and progress on standard error, kept apart from `output`, which is slow to import."""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator
from typing import Any

_display = contextvars.ContextVar[Any]("display")


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """Show a progress display for the duration of a command."""
    from gregret_jax._support.progress import Display

    with Display("working") as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def stage(label: str) -> Callable[[float], None]:
    """Start the command's next stage, and return the callback for its progress."""
    return _display.get().clock.stage(label)


def clear_of_progress() -> contextlib.AbstractContextManager:
    """Return a context in which the progress display is cleared, so that text can be printed."""
    display = _display.get(None)
    return display.cleared() if display else contextlib.nullcontext()


def say(kind: str, message: str) -> None:
    with clear_of_progress():
        print(f"gregret: {kind}:", " ".join(message.split()), file=sys.stderr)
