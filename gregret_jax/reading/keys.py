"""Validation of user-written keys, and the keys that say how to read a table."""

from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic

from gregret_jax._support import checks
from gregret_jax._support.errors import BadInput, BadValue

_LAYOUTS = {
    "instances": ("columns", "mixed_arms"),
    "arms": ("mean", "sd", "successes", "trials"),
    "rounds": ("reward", "columns", "weight", "success"),
}


class KeyFault(BadValue):
    """An error in a key. `where` is the path to that key through nested tables and lists."""

    def __init__(self, message: str, *where: Any) -> None:
        super().__init__(message)
        self.where = where


def usual_spelling(key: Any) -> str:
    return str(key).strip().lower().replace("-", "_")


class Keys(pydantic.BaseModel):
    """A model whose keys ignore case. An unknown key is an error that suggests the nearest."""

    model_config = pydantic.ConfigDict(arbitrary_types_allowed=True, defer_build=True)
    #: Top-level keys of a spec, which are an error if they appear in this table.
    misplaced: ClassVar[tuple[str, ...]] = ()

    @pydantic.model_validator(mode="before")
    @classmethod
    def _respell(cls, values: Any) -> Any:
        if not hasattr(values, "items"):
            return values
        known, found = [x.alias or name for name, x in cls.model_fields.items()], {}
        allows_any_key = cls.model_config.get("extra") == "allow"
        for key, value in values.items():
            name = str(key).lower() if allows_any_key else usual_spelling(key)
            if name in cls.misplaced and name not in known:
                raise KeyFault(f"{key} is under a heading; move it above them all", key)
            try:
                name = name if allows_any_key else checks.one_of("key", str(key), known)
            except BadInput as error:
                raise KeyFault(str(error), key) from None
            if name in found:
                raise KeyFault(f"{name} is given twice; keep one", key)
            found[name] = value
        return found

    @classmethod
    def checked(cls, values: Any) -> Self:
        """Return the validated model, or raise a `KeyFault` for pydantic's first error."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as errors:
            error = errors.errors()[0]
        where, given, cause = error["loc"], error["input"], error.get("ctx", {}).get("error")
        name = next((x for x in reversed(where) if isinstance(x, str)), "it")
        if cause is not None:
            raise KeyFault(str(cause), *where, *getattr(cause, "where", ()))
        if error["type"] == "missing":
            beside = f" beside {', '.join(given)}" if len(where) > 1 else ""
            raise KeyFault(f"{name} is missing{beside}; add it", *where[:-1])
        own = {"model_type": "a table", "path_type": "a file's path in quotes"}
        rule = own.get(error["type"], error["msg"].partition(" be ")[2])
        raise KeyFault(f"{name} must be {rule or error['msg']}, got {given!r}", *where)


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _names(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


Lower = pydantic.BeforeValidator(_lower)
# A column is given by its name, or by its number from 1.
_Column = str | pydantic.StrictInt
# False says that the table has no such column.
_ColumnOrNone = Annotated[
    pydantic.StrictBool | _Column | None,
    pydantic.BeforeValidator(lambda value: False if _lower(value) == "false" else value),
]


class TableKeys(Keys):
    rows: Annotated[Literal["instances", "arms", "rounds"] | None, Lower] = None
    columns: Annotated[list[_Column] | None, pydantic.BeforeValidator(_names)] = None
    mean: _Column | None = None
    sd: _Column | None = None
    successes: _Column | None = None
    trials: _Column | None = None
    arm: _Column | None = None
    reward: _Column | None = None
    header: bool | None = None
    labels: bool | None = None
    decimal: Literal[".", ","] | None = None
    separator: Literal[",", ";", "\t", "|", " "] | None = None
    mixed_arms: bool | None = None
    instance: _ColumnOrNone = None
    weight: _ColumnOrNone = None
    thousands: Literal[",", ".", " ", "'"] | None = None
    minimize: bool | None = None
    totals: bool | None = None
    success: str | int | None = None
    skip_missing: bool | None = None
    comments: bool | None = None
    encoding: str | None = None

    @property
    def layout(self) -> str | None:
        """What one row of the table holds, or None if the keys do not say."""
        given = (x for x, names in _LAYOUTS.items() if any(getattr(self, n) for n in names))
        return self.rows or next(given, None)

    @pydantic.model_validator(mode="after")
    def _suit_one_layout(self) -> Self:
        allowed = _LAYOUTS.get(self.layout or "", ())
        for name in sorted(set().union(*_LAYOUTS.values()) - set(allowed)):
            if getattr(self, name):
                raise KeyFault(f'{name} does not go with rows = "{self.layout}"; remove it', name)
        if (self.mean or self.sd) and (self.successes or self.trials):
            raise KeyFault("give either mean and sd, or successes and trials", "mean")
        has_columns = self.columns or self.layout == "instances"
        if has_columns and (self.arm or self.reward or self.weight or self.success):
            raise KeyFault("give either columns, or arm and reward", "columns")
        if self.decimal and self.decimal == self.thousands:
            raise KeyFault(
                f"decimal and thousands are both {self.decimal!r}; change one", "decimal"
            )
        return self
