"""Input checks and size limits. Shapes are always checked, ranges only for concrete values."""

import difflib
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from gregret_jax._support.arrays import (
    Array,
    ArrayLike,
    PerArm,
    Real,
    as_parameter,
    as_real,
    is_traced,
)
from gregret_jax._support.errors import BadType, BadValue

MAX_ARMS = 10_000
MAX_LABEL = 200
MAX_RUNS = 2**31 - 1
# The largest horizon that bounds accept; each engine has its own limit.
MAX_HORIZON = 10**15
# Limits on the size of inputs, so that their squares and reciprocals stay well inside float32.
MAX_MAGNITUDE = 1e12
MIN_SIGMA = 1e-12


def require(name: str, value: ArrayLike, holds: Callable[[Array], Array], rule: str) -> None:
    """Raise, naming the first offending entry, unless `value` is finite and `holds` throughout."""
    if is_traced(value):
        return
    array = np.asarray(value)
    bad = ~(np.isfinite(array) & holds(array))
    if bad.any():
        position = np.argwhere(bad)[0]
        where = f" at index {', '.join(map(str, position))}" if array.ndim else ""
        raise BadValue(f"{name} must be {rule}, got {array[tuple(position)]!s}{where}")


def positive(name: str, value: ArrayLike) -> Real:
    number = as_parameter(name, value)
    require(name, number, lambda x: (x > 0) & (x <= MAX_MAGNITUDE), "above 0 and at most 1e12")
    return number


def non_negative(name: str, value: ArrayLike) -> Real:
    number = as_parameter(name, value)
    require(name, number, lambda x: (x >= 0) & (x <= MAX_MAGNITUDE), "between 0 and 1e12")
    return number


def moderate(name: str, value: ArrayLike) -> Real:
    number = as_parameter(name, value)
    require(name, number, lambda x: np.abs(x) <= MAX_MAGNITUDE, "between -1e12 and 1e12")
    return number


def level(value: ArrayLike) -> float:
    number = as_parameter("level", value)
    require("level", number, lambda x: (x > 0) & (x < 1), "a chance inside (0, 1), such as 0.95")
    return single("level", number)


def optional_positive(name: str, value: ArrayLike | None) -> Real | None:
    return None if value is None else positive(name, value)


def optional_count(name: str, value: ArrayLike | None) -> Real | None:
    if value is not None:
        require(name, positive(name, value), lambda x: x == np.floor(x), "a whole number")
    return optional_positive(name, value)


def share(name: str, value: ArrayLike) -> Real:
    number = as_parameter(name, value)
    require(name, number, lambda x: (x >= 0) & (x <= 1), "between 0 and 1")
    return number


def share_below_one(name: str, value: ArrayLike) -> Real:
    require(name, share(name, value), lambda x: x < 1, "below 1")
    return share(name, value)


def sigma_in_range(sigma: Array) -> Array:
    return (sigma >= MIN_SIGMA) & (sigma <= MAX_MAGNITUDE)


def noise_scale(value: ArrayLike) -> Real:
    sigma = as_parameter("sigma", value)
    require("sigma", sigma, sigma_in_range, "positive, between 1e-12 and 1e12")
    return sigma


def noise_scales(value: ArrayLike | PerArm) -> Real | PerArm:
    """Return the checked sigma, which may be one for all arms or a `per_arm` value."""
    if not isinstance(value, PerArm):
        return noise_scale(value)
    noise_scale(value.values)
    return PerArm(value.values)


def for_arms(check: Callable[[str, Any], Real]) -> Callable[[str, Any], Real | PerArm]:
    """Return a version of a number's `check` that also accepts `per_arm` values."""

    def checked(name: str, value: Any) -> Any:
        if isinstance(value, PerArm):
            return PerArm(check(name, value.values))  # type: ignore[arg-type]
        return check(name, value)

    return checked


def arm_values(name: str, value: PerArm, arms: int) -> Array:
    if (count := value.values.shape[-1]) != arms:
        raise BadValue(f"{name} has {count} per_arm values for {arms} arms; give one for each arm")
    return value.values


def single(name: str, value: ArrayLike) -> float:
    """Return the value as a float, or raise if it is traced or is an array."""
    if is_traced(value):
        raise BadType(f"{name} is traced; call this function outside jit, vmap and grad")
    if np.ndim(value):
        raise BadValue(f"{name} must be one number here, got shape {np.shape(value)}; loop on it")
    return float(np.asarray(value))


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """Return the value as an int within these limits. A float such as 1e4 is accepted."""
    if is_traced(value):
        raise BadType(f"{name} is traced; pass a Python number (a static argument under jit)")
    number = value.item() if hasattr(value, "item") and np.ndim(value) == 0 else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise BadType(f"{name} must be one whole number, got a {type(value).__name__}")
    if isinstance(number, float) and not number.is_integer():
        raise BadValue(f"{name} must be a whole number, got {number}")
    if number < least:
        raise BadValue(f"{name} must be at least {least}, got {int(number)}")
    if number > most:
        raise BadValue(f"{name} must be at most {most:,} (the limit), got {int(number):,}")
    return int(number)


def arm_count(value: Any) -> int:
    return whole_number("arms", value, 2, MAX_ARMS)


def one_of(kind: str, name: Any, known: Iterable[str]) -> str:
    """Return the known spelling of `name`, in any case, or raise and suggest the nearest."""
    if not isinstance(name, str):
        raise BadType(f"{kind} must be a name, got a {type(name).__name__}")
    choices = {_spelling(choice): choice for choice in known}
    spelling = _spelling(name)
    if spelling in choices:
        return choices[spelling]
    nearest = difflib.get_close_matches(spelling, choices, n=1, cutoff=0.4)
    hint = f"did you mean {choices[nearest[0]]!r}? " if nearest else ""
    raise BadValue(
        f"unknown {kind} {name!r}; {hint}(known: {', '.join(choices.values()) or 'none'})"
    )


def _spelling(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def label(text: Any) -> str:
    if not isinstance(text, str):
        raise BadType(f"a label or title must be text in quotes, got {text!r}")
    if len(text) > MAX_LABEL or any(unicodedata.category(x) in ("Cc", "Cs") for x in text):
        raise BadValue(
            f"a label must be one line of up to {MAX_LABEL} characters, got {text[:40]!r}"
        )
    return text


def broadcast_batches(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise BadValue(
            f"the batch shapes of {listed} do not broadcast; for a grid, give each its own axis"
        ) from None


def key_words(key: Any) -> jax.Array:
    """Return the raw words of JAX keys, typed or legacy, `[*batch, words]`."""
    try:
        return jax.random.key_data(key)
    except TypeError:
        raise BadType(
            f"key must be a JAX key such as jax.random.key(0), got a {type(key).__name__}"
        ) from None


def one_key(key: Any) -> None:
    if shape := key_words(key).shape[:-1]:
        raise BadValue(f"key must be one key here, got a batch of shape {shape}; loop on it")


def rounds(checkpoints: ArrayLike, horizon: int) -> np.ndarray:
    """Return the checkpoints as integers, or raise unless they are rounds from 0 to `horizon`."""
    if is_traced(checkpoints):
        raise BadType("checkpoints is traced; pass a list or a NumPy array")
    given = as_real("checkpoints", checkpoints)
    if given.ndim != 1:
        raise BadValue(f"checkpoints must be a list of rounds, got shape {given.shape}")
    require(
        "checkpoints",
        given,
        lambda x: (x == np.floor(x)) & (x >= 0) & (x <= horizon),
        f"whole numbers from 0 to the horizon, {horizon}",
    )
    return np.asarray(given, np.int64)
