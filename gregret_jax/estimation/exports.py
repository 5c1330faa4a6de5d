"""Simulated runs as pandas, xarray and LaTeX."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gregret_jax._support.display import with_error
from gregret_jax._support.markup import latex_number, latex_table, latex_text
from gregret_jax.estimation.estimate import ROUGH_ERROR
from gregret_jax.objectives.base import Loss
from gregret_jax.objectives.names import quantity_name

_OWN_AXES = {
    "pulls": ("run", "arm"),
    "reward_sums": ("run", "arm"),
    "recommendation": ("run", "arm"),
    "gaps": ("arm",),
    "checkpoint_pulls": ("run", "checkpoint", "arm"),
    "actions": ("run", "round"),
    "rewards": ("run", "round", "arm"),
}


def as_xarray(runs: Any, g: Loss) -> xr.Dataset:
    """Return the runs' arrays and their g-regret as a dataset with named axes."""
    regret, estimate = np.asarray(runs.regret(g)), runs.estimate(g)
    shape, own = regret.shape[:-1], runs.pulls.ndim - 2
    batch = tuple(f"batch_{axis}" for axis in range(len(shape)))
    variables: dict[str, Any] = {"regret": ((*batch, "run"), regret)}
    variables |= {"mean_regret": (batch, estimate.mean), "stderr": (batch, estimate.stderr)}
    variables["dominated"] = batch, np.broadcast_to(estimate.dominated, shape)
    own_axes = _OWN_AXES | ({"gaps": ("run", "arm")} if runs._is_from_a_prior else {})
    for name, axes in own_axes.items():
        if (array := getattr(runs, name)) is not None:
            # A batch of g can add axes to that of the runs.
            array = np.broadcast_to(array, shape + array.shape[own:])
            variables[name] = (batch + axes)[: array.ndim], array
    data = xr.Dataset(variables, attrs={"horizon": runs.horizon, "engine": runs.engine})
    labels = {"checkpoint": runs.checkpoints, "round": np.arange(1, data.sizes.get("round", 0) + 1)}
    data = data.assign_coords({"arm_name": ("arm", list(runs.arm_names))} if runs.arm_names else {})
    return data.assign_coords(
        {x: labels.get(str(x), np.arange(size)) for x, size in data.sizes.items()}
    )


def as_pandas(runs: Any, g: Loss) -> pd.DataFrame:
    """Return a row for each run, with its g-regret, pulls and reward sums."""
    data = as_xarray(runs, g)
    rows = data[["regret", "dominated"]].to_dataframe(data["regret"].dims).reset_index()
    by_arm = [
        pd.DataFrame(data[name].values.reshape(len(rows), -1)).add_prefix(f"{name}_")
        for name in ("pulls", "reward_sums")
    ]
    return pd.concat([rows, *by_arm], axis="columns")


def as_latex(runs: Any, g: Loss) -> str:
    """Return a LaTeX table of each arm's pulls, or for a batch of each entry's g-regret."""
    estimate = runs.estimate(g)
    mean, stderr, flags = np.broadcast_arrays(estimate.mean, estimate.stderr, estimate.dominated)
    caption = f"{runs.pulls.shape[-2]:,} runs of {runs.horizon:,} rounds. +- is one standard error."
    caption += f" (r) {ROUGH_ERROR}" if flags.any() else ""
    found = {
        i: with_error(mean[i], stderr[i]) + (" (r)" if flags[i] else "")
        for i in np.ndindex(mean.shape)
    }
    rows: list[Any] = [(", ".join(map(str, i)), text) for i, text in found.items()]
    headings = ["entry", quantity := quantity_name(g)]
    if not (mean.ndim or runs._is_from_a_prior):
        headings, rows = ["arm", "gap", "mean pulls"], runs._arm_rows()
        caption = f"The {quantity} is {found[()]}, from {caption}"
    lines = ([latex_text(name), *map(latex_number, cells)] for name, *cells in rows)
    return latex_table(headings, lines, [True] * len(headings), latex_number(caption))
