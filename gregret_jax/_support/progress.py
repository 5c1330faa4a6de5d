"""What a long job tells the person who waits for it. rich estimates the time left, and draws it."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress
from rich.console import Console

# Nothing is shown before this many seconds, and a log gets a line this often.
_QUIET_SECONDS, _LOG_SECONDS = 1.25, 10.0
# The time left is shown only after work has been seen for this long, since it starts unevenly.
_SETTLING_SECONDS, _HOUR = 3.0, 3600
_FEWER = "lower the runs or the horizon"
_CURES = {
    "measuring": "raise rtol, or lower the horizon",
    "training": "lower the steps, the runs or the horizon",
    "sweeping": f"{_FEWER}, or divide the sweep into shards",
}


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"


def is_in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Clock(progress.Progress):
    """The progress of a job's present stage. Once started, it is a bar on standard error."""

    def __init__(self, label: str) -> None:
        super().__init__(
            progress.BarColumn(20),
            progress.TextColumn("{task.fields[line]}", markup=False),
            console=Console(stderr=True),
            auto_refresh=False,
            speed_estimate_period=_HOUR,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            get_time=time.monotonic,
        )
        self._began = self._first_work = time.monotonic()
        self.stage(label)

    def stage(self, label: str) -> Callable[[float], None]:
        """Start a stage, and return the function that is told the fraction of it that is done."""
        for earlier in self.task_ids:
            self.remove_task(earlier)
        self.add_task(label, total=1, line="")
        [self.task] = self.tasks
        return self.tell

    def tell(self, fraction: float) -> None:
        if not self.task.completed:
            self._first_work = time.monotonic()
        self.update(self.task.id, completed=fraction)

    @property
    def seconds_left(self) -> float | None:
        is_settled = time.monotonic() - self._first_work >= _SETTLING_SECONDS
        return self.task.time_remaining if is_settled else None

    def line(self) -> str:
        """Return text such as "searching: 20% after 40 s, about 80 s left"."""
        task, taken = self.task, duration(time.monotonic() - self._began)
        if not 0 < task.completed < 1:
            return f"{task.description}: {taken} so far"
        rest = f", about {duration(left)} left" if (left := self.seconds_left) else ""
        return f"{task.description}: {task.completed:.0%} after {taken}{rest}"


class Display:
    """Shows a `Clock` in a notebook, on a terminal or in a log, from a thread of its own.

    So it also speaks while the work imports or compiles.
    """

    def __init__(self, label: str) -> None:
        self.clock, self._lock, self._ended = Clock(label), threading.RLock(), threading.Event()
        self._warning, self._logged = "", -_LOG_SECONDS
        #: The output area of a notebook's cell, once there is one.
        self._cell: Any = None

    def __enter__(self) -> "Display":
        threading.Thread(target=self._keep_showing, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self.cleared():
            self._ended.set()

    @contextlib.contextmanager
    def cleared(self) -> Iterator[None]:
        """Erase the display, and keep it away while other output is written."""
        with self._lock:
            self.clock.live.stop()
            if self._cell is not None:
                self._cell.update({"text/plain": ""}, raw=True)
            yield

    def _keep_showing(self) -> None:
        self._ended.wait(_QUIET_SECONDS)
        while not self._ended.wait(0.2):
            with self._lock:
                if not self._ended.is_set():
                    self._show()

    def _show(self) -> None:
        clock, news = self.clock, ""
        if not self._warning and (left := clock.seconds_left or 0) > _HOUR:
            cure = _CURES.get(clock.task.description, _FEWER)
            news = self._warning = f"This will take about {duration(left)}. To shorten it, {cure}."
        if is_in_a_notebook():
            text = {"text/plain": f"{clock.line()}\n{self._warning}".rstrip()}
            display = sys.modules["IPython.display"].display
            self._cell = self._cell or display(text, raw=True, display_id=True)
            self._cell.update(text, raw=True)
            return
        if clock.console.is_terminal:
            clock.live.start()
            clock.update(clock.task.id, line=clock.line(), refresh=True)
        elif news or time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            clock.console.out(clock.line(), highlight=False)
        if news:
            clock.console.print(news, highlight=False, soft_wrap=True)
