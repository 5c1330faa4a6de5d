"""Classes and functions from text such as "ucb1:a=4" or "my_module.MyPolicy:c=2", and back."""

import dataclasses
import importlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from gregret_jax._support import checks
from gregret_jax._support.arrays import PerArm, per_arm
from gregret_jax._support.errors import BadValue

#: The fields that hold another policy or g. In text, such a field comes last, and its value is all
#: the remaining text.
NESTED = ("policy", "g")
#: The type of a field that lists whole numbers. As text, they are joined by colons.
WHOLE_NUMBERS = tuple[int, ...] | None


def number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise BadValue(f"{name} must be a number such as 0.5 or 1e4, got {text!r}") from None


def value_of(name: str, text: str) -> float | PerArm:
    mark, *each = text.split(":")
    is_per_arm = mark.strip().lower().replace("_", "-") == "per-arm"
    return per_arm([number(name, x) for x in each]) if is_per_arm else number(name, text)


def _flag(name: str, value: Any) -> bool:
    text = str(value).removesuffix(".0")
    return checks.one_of(f"value of {name}", text, ["true", "false", "1", "0"]) in ("true", "1")


def as_text(value: Any) -> str:
    """Return the shortest text that parses back to this number, or to these per-arm numbers."""
    if isinstance(value, PerArm):
        return ":".join(["per-arm", *map(as_text, value.values)])
    return repr(float(value) + 0.0).removesuffix(".0")


def resolve(what: str, name: str, known: Mapping[str, Any]) -> Any:
    """Return a built-in by its name, or any object by its import path.

    The current folder is searched too.
    """
    module, dot, attribute = name.strip().rpartition(".")
    if not dot or not all(part.isidentifier() for part in name.strip().split(".")):
        return known[checks.one_of(what, name, known)]
    # Add the current folder last, so that a stray file cannot hide an installed package.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        members = vars(importlib.import_module(module))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise BadValue(f"cannot import {module} for {what} {name!r} ({cause})") from error
    if attribute not in members:
        own = [key for key, x in members.items() if getattr(x, "__module__", None) == module]
        attribute = checks.one_of(f"name in {module}", attribute, own)
    return members[attribute]


def name_of(thing: Any, known: Mapping[str, Any]) -> str:
    built_in = next((name for name, each in known.items() if each is thing), None)
    return built_in or f"{thing.__module__}.{thing.__qualname__}"


def parameters_of(kind: Any) -> list[dataclasses.Field]:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    own = [field for field in fields if field.name != "means" and not field.name.startswith("_")]
    return sorted(own, key=lambda field: field.kw_only is True)


def arguments_of(name: str, kind: Any, text: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """Parse text such as "4" or "a=4,sigma=1" into keywords for `kind`, and add `named`."""
    fields = {field.name: field for field in parameters_of(kind)}
    positional = [x for x, field in fields.items() if field.kw_only is not True and x not in NESTED]
    given = list(named.items())
    for position, item in enumerate(text.split(",") if text.strip() else []):
        parameter, equals, value = item.rpartition("=")
        if not equals and position >= len(positional):
            raise BadValue(f"{name} takes {len(positional)} unnamed values, got {text!r}")
        parameter = parameter if equals else positional[position]
        given.append((parameter, value))
    values: dict[str, Any] = {}
    for parameter, value in given:
        parameter = checks.one_of(f"{name} parameter", parameter, fields)
        if parameter in values:
            raise BadValue(f"{name} was given {parameter} twice; keep one")
        values[parameter] = _as_its_field(fields[parameter], value)
    for key, field in fields.items():
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and key not in values:
            example = "10" if field.type is int else "0.5"
            if key == "policy":
                example = "policy=ucb1"
            raise BadValue(f"{name} needs its {key}, as in {name}:{example}")
    return values


def _as_its_field(field: dataclasses.Field, value: Any) -> Any:
    if field.type in (bool, "bool"):
        return _flag(field.name, value)
    if field.name in NESTED or field.type in (str, "str", str | None):
        return value.strip() if isinstance(value, str) else value
    if field.type == WHOLE_NUMBERS and isinstance(value, str):
        return [number(field.name, x) for x in value.split(":")]
    value = value_of(field.name, value) if isinstance(value, str) else value
    is_whole = field.type in (int, "int") and not isinstance(value, PerArm)
    return checks.whole_number(field.name, value, -(2**31), 2**31) if is_whole else value


def build(kind: Any, /, *arguments: Any, **parameters: Any) -> Any:
    """Call `kind` with a user's values, and report any `ValueError` as bad input."""
    try:
        return kind(*arguments, **parameters)
    except BadValue:
        raise
    except ValueError as error:
        raise BadValue(str(error)) from error
