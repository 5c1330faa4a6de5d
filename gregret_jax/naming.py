"""Policies and transforms as text, such as "ucb1:a=4", for the command line, specs and stores."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Collection
from typing import Any

import equinox as eqx
import jax

from gregret_jax._support import lookup
from gregret_jax._support.arrays import PerArm
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.lookup import as_text, number
from gregret_jax._support.tracing import digest_of
from gregret_jax.objectives.base import Loss, Objective, objective_of
from gregret_jax.objectives.risk import CVaR, Tail
from gregret_jax.objectives.simple import SimpleRegret
from gregret_jax.objectives.timed import SCHEDULES, Timed
from gregret_jax.objectives.transforms import (
    TRANSFORMS,
    Identity,
    PiecewiseLinear,
    Power,
    Transform,
    batch_shape,
)
from gregret_jax.options import WORST_CASE
from gregret_jax.policies import KINDS, POLICIES, WRAPPERS, FlexibleUCB, Policy
from gregret_jax.policies.fields import leaves_of
from gregret_jax.policies.files import SUFFIX, load_policy

OBJECTIVES: dict[str, Any] = {"simple-regret": SimpleRegret, "cvar": CVaR, "tail": Tail}


def policy(text: str, /, **parameters: Any) -> Policy:
    """Return the policy for text such as "ucb1:a=4", "best.npz" or "module.Class@best.npz"."""
    if is_file(text):
        if parameters:
            raise BadValue(f"{text} is a file, and takes no parameter; got {', '.join(parameters)}")
        like, file = split_file(text)
        return load_policy(file, policy(like) if like else None)
    name, _, arguments = text.partition(":")
    kind = lookup.resolve("policy", name, POLICIES | WRAPPERS | {"flexible-ucb": FlexibleUCB})
    if not (inspect.isclass(kind) and issubclass(kind, Policy)):
        raise BadType(f"{name} is not a policy; name a subclass of gr.Policy")
    return _built(name, kind, arguments, parameters)


def _split(arguments: str, field: str) -> tuple[str, str | None]:
    """Split the text at `field=`, and return what is before it and after it (None if absent)."""
    before, *rest = re.split(rf"(?:^|,)\s*{field}\s*=", arguments, maxsplit=1, flags=re.I)
    return before, next(iter(rest), None)


def _values(name: str, kind: Any, arguments: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the constructor's arguments, parsed from text. A nested policy or g stays text."""
    for field in (x.name for x in lookup.parameters_of(kind) if x.name in lookup.NESTED):
        arguments, inner = _split(arguments, field)
        if inner is not None:
            if field in parameters:
                raise BadValue(f"{name} was given {field} twice; keep one")
            parameters = parameters | {field: inner}
    return lookup.arguments_of(name.strip(), kind, arguments, parameters)


def _built(name: str, kind: Any, arguments: str, parameters: dict[str, Any]) -> Any:
    values = _values(name, kind, arguments, parameters)
    for field, parse in zip(lookup.NESTED, (policy, transform), strict=True):
        if isinstance(values.get(field), str):
            values[field] = parse(values[field])
    return lookup.build(kind, **values)


def is_file(text: str) -> bool:
    is_wrapped = _split(text.partition(":")[2], "policy")[1] is not None
    return text.strip().lower().endswith(SUFFIX) and not is_wrapped


def split_file(text: str) -> tuple[str, str]:
    """Split "module.Class@path" into the class's text, or "" if there is none, and the path.

    A folder's name may hold an @ too.
    """
    like, at, file = text.strip().partition("@")
    return (
        (like, file) if at and re.fullmatch(r"\w+(\.\w+)+(:[^/]*)?", like) else ("", text.strip())
    )


def transform(text: str, /, **parameters: Any) -> Loss:
    """Return the g or the objective for text such as "power:0.5" or "module.function"."""
    name, _, arguments = text.partition(":")
    kind = lookup.resolve("g", name, TRANSFORMS | SCHEDULES | OBJECTIVES | {"sqrt": Power(0.5)})
    if kind in SCHEDULES.values():
        return Timed(_built(name, kind, arguments, parameters))
    if kind is PiecewiseLinear:
        points = [item.split("=") for item in arguments.split(",")]
        if parameters or any(len(point) != 2 for point in points):
            raise BadValue(f"write points as in piecewise:0=0,0.1=0,1=1, got {text!r}")
        return PiecewiseLinear([[number("a point's entry", x) for x in point] for point in points])
    if inspect.isclass(kind):
        kind = _built(name, kind, arguments, parameters)
    elif arguments or parameters:
        raise BadValue(f"{name} takes no parameter, got {arguments or parameters!r}")
    batch_shape(objective_of(kind).g)
    return kind


def numbers(name: str, text: str) -> list[float]:
    """Return the numbers in text such as "0.5,0.4"."""
    items = text.strip().strip("[]()").split(",")
    return [number(f"each of {name}, separated by commas,", item) for item in items]


def option_value(name: str, given: Any, read_policy: Callable[[str], Policy] = policy) -> Any:
    """Return the value of an option of `worst_case`, from a command's or a spec's text."""
    form = WORST_CASE[name].form
    if not isinstance(given, str) or form == "NAME":
        return given
    if form == "POLICY":
        return read_policy(given)
    return numbers(name, given) if form == "LOW,HIGH" else lookup.value_of(name, given)


def is_built_in(text: str) -> bool:
    """Return whether the text names only built-ins, so that parsing it imports no user's code."""
    name, _, rest = text.partition(":")
    if name in SCHEDULES | OBJECTIVES | WRAPPERS:
        inner = _split(rest, "policy" if name in WRAPPERS else "g")[1]
        return inner is None or is_built_in(inner)
    return name in POLICIES | TRANSFORMS


def describe(thing: Any, *, defaults: bool | Collection[str] = True) -> str:
    """Return text that builds this policy or g again, as far as its parameters are numbers.

    `defaults` says which parameters to show even at their default values.
    """
    if isinstance(thing, Objective) and (own := thing.spelt(describe)):
        return own
    if not callable(thing) and not isinstance(thing, Policy | Objective):
        raise BadType(f"expected a policy, a g or a name, got {thing!r}")
    named = (
        thing
        if hasattr(thing, "__qualname__") and not isinstance(thing, eqx.Module)
        else type(thing)
    )
    name = lookup.name_of(named, KINDS | TRANSFORMS | OBJECTIVES)
    fields = lookup.parameters_of(type(thing))
    values = {field.name: _field_value(thing, field) for field in fields}
    held = {name: getattr(thing, name) for name in lookup.NESTED if name in values}
    nested = {name: x for name, x in held.items() if callable(x) or isinstance(x, Policy)}
    if any(eqx.is_array(x) and x.ndim > (2 if key == "points" else 0) for key, x in values.items()):
        raise BadValue(f"{name} is a batch; list one entry for each value")
    if isinstance(thing, PiecewiseLinear):
        items = [f"{as_text(gap)}={as_text(loss)}" for gap, loss in thing.points]
    elif isinstance(thing, Transform):
        items = list(map(as_text, values.values()))
    else:
        shown = values if defaults is True else defaults or ()
        items = [
            f"{field.name}={as_text(value) if _is_numeric(value) else value!s}"
            for field in fields
            if (value := values[field.name]) is not None
            and field.name not in nested
            and not (value is field.default is False)
            and (field.name in shown or isinstance(value, PerArm) or value != field.default)
        ]
        items += [
            f"{name}={describe(x, defaults=defaults is True)}"
            for name, x in nested.items()
            if type(x) is not Identity
        ]
    return f"{name}:{','.join(items)}" if items else name


def _field_value(thing: Any, field: dataclasses.Field) -> Any:
    value = getattr(thing, field.name)
    if field.type == lookup.WHOLE_NUMBERS and value:
        return ":".join(map(str, value))
    inside = leaves_of(value, role="weight" if field.metadata.get("weights") else "number")
    has_weights = any(leaf.role == "weight" for leaf in inside)
    return f"<{digest_of(jax.tree.leaves(value))[:8]}>" if has_weights else value


def _is_numeric(value: Any) -> bool:
    return eqx.is_array_like(value) or isinstance(value, PerArm)


def label(thing: Any, text: str = "", parameters: Collection[str] = ()) -> str:
    """Return a label for a policy or g, which shows only the parameters that were given.

    The label then stays the same if a release adds a parameter.
    """
    if is_file(text):
        return text.strip()
    arguments = text.partition(":")[2]
    if not isinstance(thing, Policy) or not (arguments or parameters):
        return describe(thing, defaults=False)
    given = dict.fromkeys(parameters, 1)
    return describe(thing, defaults=_values(text, type(thing), arguments, given))
