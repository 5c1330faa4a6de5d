"""Decide what is still known of a user's subclass, given the members that it overrides.

What is known of a class lapses if a subclass rewrites a method. Policies, families and
objectives all ask `rewritten`, which compares every member, so no hand-kept list can leave one
out.
"""

import dataclasses
from typing import Any

# These describe a class, and cannot change what it computes.
_DESCRIPTIONS = {"check_size", "quantity", "supported_rewards", "_abc_impl"}
#: What a policy can declare of its formulas.
DECLARATIONS = {"shift_invariant", "symmetric", "monotone_bonus", "monotone_index"}
# The special methods that affect results. The others only build, print or compare an instance.
_SPECIAL_FORMULAS = {"__call__", "__getattribute__"}


def rewritten(kind: type, base: type) -> set[str]:
    """Return the methods and properties of `base`, private ones too, that `kind` overrides.

    Implementing an abstract method does not count. Defining one that `base` leaves as None does.
    """
    return {
        name
        for name, (old, new) in _replaced(kind, base).items()
        if name not in DECLARATIONS and hasattr(new if old is None else old, "__get__")
    }


def rewritten_since(kind: type, name: str) -> set[str]:
    """Return the methods that `kind` overrides in the parents from which it inherits `name`."""
    parents = (base for base in kind.__bases__ if owner(kind, name) in base.__mro__)
    return {method for parent in parents for method in rewritten(kind, parent)}


def as_built_in(kind: type) -> type | None:
    """Return the built-in class that `kind` is or extends, or None if it overrides any member."""
    base = next((base for base in kind.__mro__ if _is_ours(base)), None)
    # A new default for a field changes nothing, since the theorems read the field's value.
    return base if base and _replaced(kind, base).keys() <= _field_names(base) else None


def _replaced(kind: type, base: type) -> dict[str, tuple[Any, Any]]:
    """Return the old and the new value of each member of `base` that differs in `kind`."""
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
    """Return whether `kind` inherits these methods from `base` unchanged."""
    return all(getattr(kind, name, None) is getattr(base, name) for name in methods)


def owner(kind: type, name: str) -> type:
    """Return the class in `kind`'s method resolution order that defines this member."""
    return next(base for base in kind.__mro__ if name in vars(base))


def is_library_code(kind: type) -> bool:
    """Return whether the class and all its public methods are this library's own.

    Users cannot edit such a class, so its name alone identifies what it computes.
    """
    members = (x for base in kind.__mro__ for x in vars(base).items() if x[0][0] != "_")
    return all(map(_is_ours, [kind, *(member for _, member in members if callable(member))]))


def has_users_method(kind: type, *names: str) -> bool:
    """Return whether a user wrote any of these methods, wherever the class has it from."""
    return not all(_is_ours(getattr(kind, name)) for name in names)


def is_users_claim(kind: type, *names: str) -> bool:
    """Return whether any of these members was set by a user's class, and not by the library."""
    return not all(_is_ours(owner(kind, name)) for name in names)


def _field_names(kind: type) -> set[str]:
    return {x.name for x in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()


def _is_ours(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith("gregret_jax.")
