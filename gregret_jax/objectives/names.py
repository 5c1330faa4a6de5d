"""What the value of a g or an objective is called in tables and figures."""

from collections.abc import Iterable

from gregret_jax.objectives.base import Loss, Objective, objective_of
from gregret_jax.objectives.simple import SimpleRegret
from gregret_jax.objectives.transforms import Identity, Mistakes

# The field has its own name for these objectives under these g.
_USUAL: dict[tuple[type, type], str] = {
    (Objective, Identity): "regret",
    (SimpleRegret, Mistakes): "chance of a wrong arm",
}
# The names to use when results for several g share a column or an axis.
_GENERAL = {"regret": "g-regret", "excess regret": "excess g-regret"}
ANY_QUANTITY = "value"


def quantity_name(g: Loss) -> str:
    objective = objective_of(g)
    return _USUAL.get((type(objective), type(objective.g)), objective.quantity)


def name_for_all(quantities: Iterable[str]) -> str:
    """Return the closest name that is true of each of these quantities."""
    names = set(quantities)
    fitting = names if len(names) == 1 else {_GENERAL.get(name, name) for name in names}
    return fitting.pop() if len(fitting) == 1 else ANY_QUANTITY
