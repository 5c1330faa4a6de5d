"""The one rule for a user's classes: what is known of a class lapses if a subclass rewrites it.

Policies, families and objectives all ask `rewritten`, so no list of methods can leave one out.
"""

import dataclasses
from typing import Any

# These describe a class, and cannot change what it computes.
_DESCRIPTIONS = {"check_size", "quantity", "supported_rewards", "_abc_impl"}
#: What a policy can declare of its formulas.
DECLARATIONS = {"shift_invariant", "symmetric", "monotone_bonus", "monotone_index"}
# The other special methods only build, print or compare an instance.
_SPECIAL_FORMULAS = {"__call__", "__getattribute__"}


def rewritten(kind: type, base: type) -> set[str]:
    """The methods and properties of `base`, private ones too, that its subclass `kind` replaces.

    Filling in an abstract method is not rewriting. Writing one that `base` leaves as None is.
    """
    return {
        name
        for name, (old, new) in _replaced(kind, base).items()
        if name not in DECLARATIONS and hasattr(new if old is None else old, "__get__")
    }


def rewritten_since(kind: type, name: str) -> set[str]:
    """What `kind` rewrites of the parents from which it inherits this member."""
    parents = (base for base in kind.__bases__ if owner(kind, name) in base.__mro__)
    return {method for parent in parents for method in rewritten(kind, parent)}


def as_built_in(kind: type) -> type | None:
    """The library's class that `kind` is or extends, or None if it replaces any of its members."""
    base = next((base for base in kind.__mro__ if _is_ours(base)), None)
    # A new default for a field changes nothing, since the theorems read the field's value.
    return base if base and _replaced(kind, base).keys() <= _field_names(base) else None


def _replaced(kind: type, base: type) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each member of `base` that `kind` has otherwise."""
    old, new = (
        {name: x for each in reversed(top.__mro__) for name, x in vars(each).items()}
        for top in (base, kind)
    )
    # A new field hides a method of the same name, though the class does not show that.
    new |= dict.fromkeys(_field_names(kind) - _field_names(base))
    return {
        name: (member, new.get(name))
        for name, member in old.items()
        if new.get(name) is not member
        and name not in _DESCRIPTIONS
        and (name in _SPECIAL_FORMULAS or not name.startswith("__"))
        and not getattr(member, "__isabstractmethod__", False)
    }


def keeps(kind: type, base: type, *methods: str) -> bool:
    """Whether `kind` has these methods as `base` has them."""
    return all(getattr(kind, name, None) is getattr(base, name) for name in methods)


def owner(kind: type, name: str) -> type:
    """The class from which `kind` has this member."""
    return next(base for base in kind.__mro__ if name in vars(base))


def is_library_code(kind: type) -> bool:
    """Whether its name says all that it computes, since nothing in it can be edited."""
    members = (x for base in kind.__mro__ for x in vars(base).items() if x[0][0] != "_")
    return all(map(_is_ours, [kind, *(member for _, member in members if callable(member))]))


def is_users_claim(kind: type, *names: str) -> bool:
    """Whether a user declared any of these. The library's own claims follow from its formulas."""
    return not all(_is_ours(owner(kind, name)) for name in names)


def _field_names(kind: type) -> set[str]:
    return {x.name for x in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()


def _is_ours(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith("gregret_jax.")
