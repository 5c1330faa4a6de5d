"""The keys of a spec, and the values that each takes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field

from gregret_jax import naming
from gregret_jax._support import checks
from gregret_jax._support.arrays import MAX_NUMBERS, PerArm, per_arm
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax.engines.choice import ENGINES
from gregret_jax.options import SPEC
from gregret_jax.reading.keys import Keys, Lower, TableKeys

_MAX_POINTS, _MAX_CHECKPOINTS = 200_000, 1000
_TOP = (
    *("kind", "title", "policies", "g", "instances", "arms", "horizon", "rewards", "runs"),
    *("seed", "engine", "checkpoints", "search"),
)


def _by(convert: Callable[[str, Any], Any]) -> Any:
    """Return a pydantic validator that calls `convert` with the key's name and its value."""

    def validate(value: Any, info: pydantic.ValidationInfo) -> Any:
        try:
            return convert(info.field_name or "a parameter", value)
        except BadType as error:
            raise BadValue(str(error)) from None

    return BeforeValidator(validate)


def _real(name: str, value: Any) -> float:
    value = np.asarray(value)[()] if hasattr(value, "__array__") else value
    if isinstance(value, bool) or not isinstance(value, str | int | float | np.number):
        raise BadValue(f"{name} must be a number, got {value!r}")
    # Convert by way of text, so that a float32 is read as the decimal that it prints as.
    return naming.number(name, str(value)) + 0.0


def within_limit(name: str, values: Any) -> Any:
    """Return a range or an array unchanged, or raise if it is too long to turn into a list."""
    size = len(values[: MAX_NUMBERS + 1]) if isinstance(values, range) else np.size(values)
    if size > (most := _MAX_POINTS if isinstance(values, range) else MAX_NUMBERS):
        raise BadValue(f"{name} has over {most:,} values (the limit); list fewer")
    return values


def _listed(name: str, value: Any) -> list[Any]:
    """Return a value or a sequence as a list, or raise if it is empty."""
    value = np.asarray(value)[()] if hasattr(value, "__array__") else value
    values = list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
    if not values:
        raise BadValue(f"{name} is empty; list at least one value")
    return values


def _count(least: int, most: int) -> Any:
    return _by(lambda name, x: checks.whole_number(name, _real(name, x), least, most))


class _Range(Keys):
    """A range of numbers in a spec, such as `{ from = 1, to = 10, points = 5 }`."""

    first: Annotated[float, _by(_real), Field(alias="from", allow_inf_nan=False)]
    to: Annotated[float, _by(_real), Field(allow_inf_nan=False)]
    points: Annotated[int, _count(1, _MAX_POINTS)]
    log: bool = False


def _axis(name: str, value: Any) -> list[float]:
    """Return the distinct numbers in one value, a list, or a range."""
    if isinstance(value, PerArm):
        raise BadValue(f"{name} cannot be per_arm in a table; list the policy itself")
    if not isinstance(value, Mapping):
        return list(dict.fromkeys(_real(name, x) for x in _listed(name, value)))
    first, last, points, log = _Range.model_validate(value).model_dump().values()
    if log:
        checks.require(name, [first, last], lambda x: x > 0, "above 0 in a logarithmic range")
    values = (np.geomspace if log else np.linspace)(first, last, points)
    # Round the values, so that labels are short and 0.30000000000000004 is the same cell as 0.3.
    digits = 4 if log and abs(np.log(last / first)) > 0.05 * points else 12
    inner = [float(f"{x:.{digits}g}") for x in values[1:-1]]
    return list(dict.fromkeys([first, *inner, last][:points]))


def _settings(name: str, value: Any) -> list[Any]:
    """Return the values to try for a parameter: numbers, or else words or booleans."""
    values = [value] if isinstance(value, Mapping | PerArm) else _listed(name, value)
    is_words = all(isinstance(x, bool) or (isinstance(x, str) and x[:1].isalpha()) for x in values)
    is_words |= any(isinstance(x, str) and ":" in x for x in values)
    return list(dict.fromkeys(values)) if is_words else _axis(name, value)


def _whole_axis(least: int, most: int) -> Any:
    """Return a validator for an axis of whole numbers within these limits."""

    def convert(name: str, value: Any) -> list[int]:
        values = np.round(_axis(name, value)) if isinstance(value, Mapping) else _axis(name, value)
        return list(dict.fromkeys(checks.whole_number(name, x, least, most) for x in values))

    return _by(convert)


class _OwnSigmas(Keys):
    per_arm: Annotated[list[Annotated[float, _by(_real)]], _by(_listed)]


def _sigmas(name: str, value: Any) -> PerArm | list[float]:
    if isinstance(value, Mapping) and any("arm" in str(key).lower() for key in value):
        return per_arm(_OwnSigmas.model_validate(value).per_arm)
    return value if isinstance(value, PerArm) else _axis(name, value)


def _rows_of_means(name: str, value: Any) -> list[list[float]]:
    rows = _listed(name, value)
    rows = rows if isinstance(rows[0], list | tuple) or np.ndim(rows[0]) else [rows]
    return [[_real("a mean", x) for x in _listed(name, row)] for row in rows]


def _instance_tables(name: str, value: Any) -> list[Any]:
    """Return the spec's `instances` as a list of tables. Bare means become a table of `means`."""
    entries = _listed(name, value)
    if not any(isinstance(entry, Mapping) for entry in entries):
        return [{"means": entries}]
    return [{"means": entry} if isinstance(entry, list) else entry for entry in entries]


def _one_of(*known: str) -> Any:
    return _by(lambda name, value: checks.one_of(name, value, known))


_Axis = Annotated[list[float], _by(_axis)]
_Label = Annotated[str, _by(lambda _, text: checks.label(text))]


class NamedKeys(Keys):
    """The table for a policy or a g. Any other key is a parameter, with the values to try."""

    model_config = pydantic.ConfigDict(extra="allow")
    misplaced = _TOP
    __pydantic_extra__: dict[str, Annotated[list[Any], _by(_settings)]]

    name: str
    label: _Label | None = None


def _named(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    if str(value.get("name")).strip().lower() == "batched" and "ends" in value:
        # One list of rounds is one setting. Several lists, or several texts, are an axis.
        ends = _listed("ends", value["ends"])
        rows = ends if all(isinstance(x, str | list | tuple) for x in ends) else [ends]
        value = {**value, "ends": [":".join(map(str, np.ravel(row))) for row in rows]}
    return NamedKeys.model_validate(value)


class InstanceKeys(TableKeys):
    """The keys of one entry of a spec's `instances`."""

    misplaced = (*_TOP, "sigma")

    family: Annotated[str | None, _one_of("equal-gaps", "linear-gaps")] = None
    means: Annotated[list[list[float]] | None, _by(_rows_of_means)] = None
    csv: Path | None = None
    prior: str | None = None
    label: Annotated[list[_Label] | None, _by(_listed)] = None
    gap: _Axis | None = None
    smallest: _Axis | None = None
    largest: _Axis | None = None
    best: _Axis | None = None


class _UnderSearch(Keys):
    misplaced = (*_TOP, "sigma")


# The keys under `[search]`. `spec.py` parses their values, since a rival's file is found from the
# spec's folder.
_SEARCH_FIELDS: dict[str, Any] = {
    name: (bool if each.form == "FLAG" else Any, each.default) for name, each in SPEC.items()
}
SearchKeys: Any = pydantic.create_model("SearchKeys", __base__=_UnderSearch, **_SEARCH_FIELDS)


class CheckpointKeys(Keys):
    points: Annotated[int, _count(1, _MAX_CHECKPOINTS)] = 1
    log: bool = False


def _checkpoints(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    return {"points": checks.whole_number(name, _real(name, value), 1, _MAX_CHECKPOINTS)}


class SpecKeys(Keys):
    """The keys at the top of a spec."""

    kind: Annotated[Literal["simulate", "search"], Lower] = "simulate"
    title: _Label = ""
    policies: Annotated[list[Annotated[Any, BeforeValidator(_named)]], _by(_listed)]
    g: Annotated[list[Annotated[Any, BeforeValidator(_named)]], _by(_listed)] = Field(["identity"])
    instances: Annotated[list[InstanceKeys] | None, _by(_instance_tables)] = None
    arms: Annotated[list[int] | None, _whole_axis(2, checks.MAX_ARMS)] = None
    sigma: Annotated[Any, _by(_sigmas)] = None
    horizon: Annotated[list[int], _whole_axis(1, max(x.max_horizon for x in ENGINES.values()))]
    rewards: Any = None
    runs: Annotated[int | None, _count(1, checks.MAX_RUNS)] = None
    seed: Annotated[int, _count(0, 2**32 - 1)] = 0
    engine: Annotated[str, _one_of("auto", "exact", *ENGINES)] = "auto"
    checkpoints: Annotated[CheckpointKeys, _by(_checkpoints)] = Field(
        default_factory=CheckpointKeys
    )
    search: SearchKeys = Field(default_factory=SearchKeys)
