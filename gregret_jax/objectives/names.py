"""What the value of a g or an objective is called in tables and figures."""

from gregret_jax.objectives.base import Loss, Objective, objective_of
from gregret_jax.objectives.simple import SimpleRegret
from gregret_jax.objectives.transforms import Identity, Mistakes

# The field has its own name for these objectives under these g.
_USUAL = {(Objective, Identity): "regret", (SimpleRegret, Mistakes): "chance of a wrong arm"}
#: For a number that stands beside those of other g.
GENERAL_NAMES = {"regret": "g-regret", "excess regret": "excess g-regret"}


def quantity_name(g: Loss) -> str:
    objective = objective_of(g)
    return _USUAL.get((type(objective), type(objective.g)), objective.quantity)
