"""Loops for use within a round. They are unrolled on accelerators, where a `while` is slow.

Each test of a `while` loop's condition there waits for the host.
"""

from collections.abc import Callable
from typing import Any

import jax


def written_out(step: Callable[[Any], Any], times: int, carry: Any) -> Any:
    """Apply `step` to `carry` `times` times, unrolled, while tracing it only once."""
    traced = jax.jit(lambda carry: step(carry))
    for _ in range(times):
        carry = traced(carry)
    return carry


def repeat_while(unfinished: Callable, step: Callable, carry: Any, enough: int) -> Any:
    """Run a `while_loop` on a CPU, and elsewhere exactly `enough` steps.

    Steps taken after `unfinished` has become false must therefore be harmless.
    """
    return jax.lax.platform_dependent(
        carry,
        cpu=lambda carry: jax.lax.while_loop(unfinished, step, carry),
        default=lambda carry: written_out(step, enough, carry),
    )


def branch_for(platform: str, equation: Any) -> Any:
    """Return this platform's branch if the equation is a `platform_dependent`, or else None."""
    if (options := equation.params.get("branches_platforms")) is None:
        return None
    branches = zip(options, equation.params["branches"], strict=True)
    return next((branch for names, branch in branches if names is None or platform in names), None)
