"""The errors that blame the caller's input. Any other exception is a fault in the code."""

from typing import Any


class BadInput(Exception):
    """An error in the caller's input. Its message is one line that names the value and the cure."""


class BadValue(BadInput, ValueError):
    pass


class BadType(BadInput, TypeError):
    pass


class NotApplicable(BadValue):
    """The error for a bound or formula whose conditions do not hold. The message says which."""

    # If the bound holds for part of a batch: its values, masked where it does not.
    _elsewhere: Any = None
