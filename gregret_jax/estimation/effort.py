"""`Effort`: the fraction of a job that is done, from the work planned and the work started."""

from collections.abc import Callable

#: A function that is told the fraction of some work that is done.
Progress = Callable[[float], None]


class Effort:
    """Reports the fraction of a job that is done. Work is counted in any unit, such as runs.

    When more work turns up, the fraction falls if `may_fall`, and otherwise stands still.
    """

    def __init__(self, progress: Progress | None, planned: float, may_fall: bool = False) -> None:
        self._progress, self._may_fall = progress or (lambda fraction: None), may_fall
        self._spent = self._reported = 0.0
        self.plan(planned)

    def plan(self, stage: float, later: float = 0.0, is_open_ended: bool = False) -> None:
        """Start a stage that should take `stage` units of work, with `later` units to follow.

        An open-ended stage is always taken to need half as much again as it has used.
        """
        self._began, self._planned, self._later = self._spent, stage, later
        self._overrun = 0.5 if is_open_ended else 0.0

    def spend(self, amount: float = 1.0) -> Progress:
        """Start `amount` units of work, and return a callback for the fraction of them done."""
        before, self._spent = self._spent, self._spent + amount

        def report(done: float) -> None:
            spent = before + done * amount
            used = spent - self._began
            left = max(self._planned - used, self._spent - spent, self._overrun * used)
            fraction = min(spent / (spent + left + self._later + 1e-9), 0.99)
            self._reported = fraction if self._may_fall else max(self._reported, fraction)
            self._progress(self._reported)

        return report

    def finish(self) -> None:
        self._progress(1.0)
