"""Plots of results. Each draws on `ax`, or on a new figure, and returns the axes.

A new figure fits one column of a paper. Series differ in marker and line as well as in colour, and
labels are drawn as plain text. A point whose number has a flag is outlined, and the legend names
the flag. Importing this loads matplotlib.
"""

from gregret_jax.present.regret_plots import (
    best_arm_share,
    regret_against_gap,
    regret_boxes,
    regret_curve,
    regret_distribution,
)
from gregret_jax.present.search_plots import (
    ranking,
    search_climb,
    search_gaps,
    tuning,
    worst_case_against,
)
from gregret_jax.present.style import save

__all__ = [
    "best_arm_share",
    "ranking",
    "regret_against_gap",
    "regret_boxes",
    "regret_curve",
    "regret_distribution",
    "save",
    "search_climb",
    "search_gaps",
    "tuning",
    "worst_case_against",
]
