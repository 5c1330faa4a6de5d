"""Plots of simulated runs. Each takes `Runs`, a dict of them by name, or a loaded sweep."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from gregret_jax._support import checks
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.markup import TeX
from gregret_jax.bounds import asymptotic_rate
from gregret_jax.bounds.queries import instance_upper, upper_along
from gregret_jax.estimation import risk
from gregret_jax.estimation.estimate import summarize
from gregret_jax.estimation.runs import Runs
from gregret_jax.objectives.base import Loss
from gregret_jax.objectives.transforms import Identity
from gregret_jax.policies import Policy
from gregret_jax.present import lines, style
from gregret_jax.present.paper import MEANS_OF_RUNS
from gregret_jax.present.simulated import (
    Label,
    Played,
    Simulations,
    Stored,
    labelled,
    simulated_rows,
)
from gregret_jax.records.typeset import policy_name
from gregret_jax.rewards import Bandit

# The axis ends at this multiple of the highest curve, so that a loose bound cannot flatten it.
_HEADROOM = 4
_TAIL_MARKS = {"quantile": (risk.quantile, "o"), "CVaR": (risk.cvar, "v")}
# Each quantile or CVaR marker is drawn at this fraction of the previous one's height, so that
# none hides another.
_NEXT_MARK = 0.65


def draw_curve(
    ax: Axes,
    source: Played | Stored,
    label: str | None,
    number: int | None = None,
    flags: bool = True,
) -> str:
    """Draw one regret curve with any flags at its last point, and return its colour."""
    rounds, mean, stderr, raised = source.curve()
    at_the_end = [*[[]] * (len(rounds) - 1), raised if flags else []]
    return style.draw_estimates(ax, rounds, mean, stderr, label, False, number, at_the_end)


def regret_curve(
    runs: Simulations,
    g: Loss = Identity(),
    *,
    label: Label = None,
    policy: Policy | None = None,
    bandit: Bandit | None = None,
    lai_robbins: bool = False,
    flags: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean g-regret at the runs' checkpoints, in a band of two standard errors.

    Args:
        runs: what `simulate` or `load` returns, or a dict from names to runs.
        label: the line's name, or one for each entry of a batch.
        policy: the one that was simulated. With `bandit`, it adds the tightest upper bound.
        bandit: the one that was simulated.
        lai_robbins: whether to draw the Lai-Robbins constant times log t, which bounds the regret
            from below only as t grows. It needs `bandit`, or a sweep loaded with `bounds=True`.
        flags: whether to mark the end of a curve whose standard error may be too small.
    """
    rows = simulated_rows(runs, g, label)
    sources, bounds = labelled(rows, label), None
    rounds = [source.curve()[0] for _, source in sources]
    if played := _checked_policy_and_bandit(runs, policy, bandit, lai_robbins):
        assert isinstance(runs, Runs)
        bounds = upper_along(*played, g, rounds[0], runs.horizon)
    constants = _lai_robbins(rows, bandit, g) if lai_robbins else np.zeros(0)
    ax = style.axes_or_new(ax)
    for name, source in sources:
        colour = draw_curve(ax, source, name, flags=flags)
        if bounds is not None:
            ax.plot(rounds[0], source._own(bounds, 1), color=colour, **style.UPPER)
            style.add_key(ax, "upper bound", style.UPPER)
    for constant in constants:
        t = np.geomspace(1, np.concatenate(rounds).max(), 200)
        ax.plot(t, constant * np.log(t), color="0.35", **style.LOWER)
        style.add_key(ax, "Lai-Robbins", style.LOWER)
    ax.set_xlabel("round")
    lines.label_axis(ax.yaxis, rows, "{} ± 2 SE")
    if bounds is not None:
        _keep_in_view(ax)
    style.plain_legend(ax)
    return ax


def best_arm_share(runs: Simulations, *, label: Label = None, ax: Axes | None = None) -> Axes:
    """Plot the share of the rounds so far that went to a best arm, with two standard errors."""
    rows = simulated_rows(runs, Identity(), label)
    if "g" in rows:
        rows = rows[rows["g"] == rows["g"].iloc[0]]
    found = [(name, source.best_pulls()) for name, source in labelled(rows, label)]
    ax = style.axes_or_new(ax)
    for name, (rounds, pulls) in found:
        order = np.argsort(rounds)[(rounds == 0).sum() :]
        share: Any = summarize(pulls[order] / rounds[order, None])
        style.draw_estimates(ax, rounds[order], share.mean, share.stderr, name, False)
    ax.set(xlabel="round", ylabel="rounds so far on the best arm", ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.plain_legend(ax)
    return ax


def regret_boxes(
    runs: Simulations, g: Loss = Identity(), *, label: Label = None, ax: Axes | None = None
) -> Axes:
    """Draw box plots of the runs' final g-regret.

    A box spans the quartiles, with a line at the median and a marker at the mean. The whiskers end
    at the 5% and 95% quantiles, and the runs beyond them are dots.
    """
    sources = labelled(rows := simulated_rows(runs, g, label), label)
    regrets, ax = [source.regrets() for _, source in sources], style.axes_or_new(ax)
    earlier = ax.get_yticklabels() if ax.patches else []
    names = [TeX(x.get_text()) if x.get_parse_math() else x.get_text() for x in earlier]
    for (name, _), values in zip(sources, regrets, strict=True):
        look = style.series(place := len(names))
        names.append(policy_name(name))
        ax.boxplot(
            values,
            positions=[place],
            orientation="horizontal",
            whis=(5, 95),
            widths=0.6,
            patch_artist=True,
            showmeans=True,
            manage_ticks=False,
            boxprops={"facecolor": (look.colour, 0.35), "linewidth": 0.8},
            medianprops={"color": "black"},
            meanprops={"marker": look.marker, "markersize": 4, "mfc": "white", "mec": "black"},
            flierprops={"marker": ".", "markersize": 1.5, "mec": "0.5"},
        )
    style.name_rows(ax, names)
    _label_outcomes(ax, rows)
    return ax


def regret_against_gap(
    runs: Simulations,
    g: Loss = Identity(),
    *,
    label: str | None = None,
    policy: Policy | None = None,
    bandit: Bandit | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the final g-regret of several instances against each one's largest gap.

    `instances.equal_gaps(arms, gaps)` makes such a batch. A line joins only instances of one
    family, such as those with equal gaps. If the largest gap is the same in all, the smallest is
    used. A sweep's priors have no gap, and are left out.
    Given the `policy` and `bandit` that were simulated, the upper bounds are drawn too.
    """
    rows = simulated_rows(runs, g, label, labels_each=False)
    for source in rows["source"]:
        if isinstance(source, Played) and (len(source.shape) != 1 or source.runs.gaps.ndim != 2):
            raise BadValue(
                f"regret_against_gap needs one batch axis, of instances, got shape {source.shape}; "
                "simulate instances.equal_gaps(arms, gaps) with one g"
            )
    if played := _checked_policy_and_bandit(runs, policy, bandit):
        assert isinstance(runs, Runs)
        rows["upper"] = instance_upper(*played, g, horizon=runs.horizon)
    rows, x = lines.with_gap_axis(rows)
    if rows.empty:
        raise BadValue("under a prior each run has its own gaps; simulate fixed instances")
    ax, is_stored = style.axes_or_new(ax), isinstance(rows["source"].iloc[0], Stored)
    if is_stored:
        groups = lines.lines_of(rows.drop(columns="instance", errors="ignore"))
        groups = {style.joined([label, name]): line for name, line in groups.items()}
    else:
        groups = {x["policy"].iloc[0]: x for _, x in rows.groupby("policy", sort=False)}
    for name, line in groups.items():
        colour = lines.draw_against_gap(ax, x, line, name)
        if played:
            ax.plot(*line.sort_values(x)[[x, "upper"]].to_numpy().T, color=colour, **style.UPPER)
            style.add_key(ax, "upper bound", style.UPPER)
    ax.set_xlabel(x)
    lines.label_axis(ax.yaxis, rows, "{} ± 2 SE")
    if 0 < 8 * rows[x].min() < rows[x].max():
        style.log_scale(ax, "x")
    if played:
        _keep_in_view(ax)
    style.plain_legend(ax)
    return ax


def regret_distribution(
    runs: Simulations,
    g: Loss = Identity(),
    *,
    level: float | None = 0.95,
    label: Label = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the share of runs that lose at least each g-regret, on a logarithmic axis.

    The quantile and the CVaR at `level` are marked with two standard errors, cut off at the range
    of the runs. The marks stand at different heights, from the share 1 - `level` downwards.
    """
    level = level if level is None else checks.level(level)
    sources = labelled(rows := simulated_rows(runs, g, label), label)
    found, ax = [(name, np.sort(x.regrets())) for name, x in sources], style.axes_or_new(ax)
    for name, regrets in found:
        shares, first = np.arange(len(regrets), 0, -1) / len(regrets), 2 * style.next_series(ax)
        colour = style.draw_estimates(ax, regrets, shares, np.array(np.inf), name, False)
        ax.lines[-1].set(drawstyle="steps-pre", marker="")
        if level is None:
            continue
        for place, (kind, (measure, marker)) in enumerate(_TAIL_MARKS.items(), first):
            tail = measure(regrets, level)
            x, y = np.array([tail.mean]), np.array([(1 - level) * _NEXT_MARK**place])
            reach = np.minimum(2 * tail.stderr, np.abs(regrets[[0, -1], None] - x))
            ax.errorbar(x, y, xerr=reach, fmt=marker, color=colour, ms=4, elinewidth=1)
            style.mark_flags(ax, x, y, [["dominated"] if tail.dominated else []])
            style.add_key(ax, f"{level:g} {kind}", {"marker": marker, "linestyle": ""})
    ax.set(ylabel="share of runs at or above it", yscale="log")
    _label_outcomes(ax, rows)
    style.plain_legend(ax)
    return ax


def _label_outcomes(ax: Axes, rows: Any) -> None:
    """Label the x axis with what one run yields.

    That is called an "outcome" under a chance or a CVaR, which have no value in a single run.
    """
    is_regret = rows["quantity"].isin(MEANS_OF_RUNS)
    outcomes = rows.assign(quantity=rows["quantity"].where(is_regret, "outcome"))
    lines.label_axis(ax.xaxis, outcomes, "final {} of a run")


def _keep_in_view(ax: Axes) -> None:
    """Limit the y axis, so that a loose upper bound does not flatten the curves."""
    series = [x for x in ax.lines if str(x.get_gid()).startswith(style.SERIES)]
    if (top := _HEADROOM * max(np.asarray(x.get_ydata()).max() for x in series)) > 0:
        ax.set_ylim(-0.03 * top, min(top, 1.05 * ax.dataLim.ymax))


def _lai_robbins(rows: Any, bandit: Bandit | None, g: Any) -> np.ndarray:
    if bandit is not None:
        return np.unique(asymptotic_rate(bandit, g))
    if "asymptotic_rate" not in rows:
        raise BadType("lai_robbins needs the bandit= of these runs, or a load with bounds=True")
    if rows["asymptotic_rate"].isna().all():
        raise BadValue("no Lai-Robbins constant is known for these results; leave lai_robbins out")
    return rows["asymptotic_rate"].dropna().unique()


def _checked_policy_and_bandit(
    runs: Simulations, policy: Policy | None, bandit: Bandit | None, has_other_use: bool = False
) -> tuple[Policy, Bandit] | None:
    """Return the policy and bandit for an upper bound, checked against the runs, or None.

    With `has_other_use`, a bandit may be given without a policy.
    """
    if policy is None and bandit is None:
        return None
    if hasattr(runs, "data_vars") or not (policy is None or isinstance(runs, Runs)):
        raise BadType("policy= and bandit= go with the runs of one simulation; leave them out")
    if bandit is None or (policy is None and not has_other_use):
        raise BadType("a bound needs both policy= and bandit=; pass the two that were simulated")
    for each in [runs] if isinstance(runs, Runs) else runs.values():
        try:
            is_same = np.allclose(each.gaps, bandit.gaps, rtol=1e-5, atol=0)
        except ValueError:
            is_same = False
        if not is_same:
            raise BadValue("bandit has other gaps than these runs; pass the one that was simulated")
    return None if policy is None else (policy, bandit)
