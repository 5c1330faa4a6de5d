"""Tables and JSON on standard output."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from gregret_jax._support.arrays import PerArm, Real
from gregret_jax._support.lookup import as_text
from gregret_jax._support.markup import Shown
from gregret_jax.cli.messages import clear_of_progress
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.base import largest_sigma

_FILE_WIDTH = 1000


def _console() -> Console:
    # Turn markup off, so that what the user typed is shown as typed.
    return Console(markup=False, emoji=False, highlight=False)


def print_text(*lines: str) -> None:
    with clear_of_progress():
        for line in lines:
            _console().print(line, soft_wrap=True)


def print_table(rows: Iterable[Sequence[str]], headings: Sequence[str]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = _console()
    if not console.is_terminal:
        # Do not wrap lines in a file, so that each row can be found with grep.
        console.width = _FILE_WIDTH
    with clear_of_progress():
        console.print()
        console.print(table)


def print_result(result: Shown) -> Sequence[str]:
    """Print a result's table, and return its notes."""
    headings, rows, notes = result._table()
    print_table(rows, headings)
    return notes


def print_json(fields: dict[str, Any]) -> None:
    with clear_of_progress():
        print(json.dumps(fields, allow_nan=False))


def finite_or_none(value: Real | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def describe_problem(arms: int, family: Family, sigma: float, horizon: int) -> str:
    """Return text such as "5 Gaussian arms, sigma = 1, T = 1,000"."""
    named = {"sigma": family.takes_sigma, "assumed sigma": family.is_scaled}
    values = {name: sigma for name in named if named[name]} | dict(family.parameters)
    noise = "".join(f", {name} = {_shown(value)}" for name, value in values.items())
    kind = "Empirical" if family.samples else family.kind.__name__
    return f"{arms} {kind} arms{noise}, T = {horizon:,}"


def _shown(value: Any) -> str:
    return as_text(value) if isinstance(value, PerArm) else f"{value:g}"


def describe_instance(bandit: Bandit, horizon: int, rewards: str | None = None) -> str:
    """Return `describe_problem` for the bandit's family, or for the searched `rewards`."""
    family = Family.of(rewards or bandit)
    return describe_problem(bandit.arms, family, float(largest_sigma(bandit)), horizon)
