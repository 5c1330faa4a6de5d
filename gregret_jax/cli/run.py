"""`gregret run`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from gregret_jax._support.errors import BadValue
from gregret_jax.cli import options
from gregret_jax.cli.messages import stage
from gregret_jax.cli.options import option

if TYPE_CHECKING:
    from gregret_jax.bounds.record import Kind
    from gregret_jax.estimation.estimate import Estimate
    from gregret_jax.estimation.runs import Runs
    from gregret_jax.objectives.base import Loss, Objective
    from gregret_jax.policies import Policy
    from gregret_jax.rewards import Bandit
    from gregret_jax.tuning.measurement import Measurement

    _Estimates = Mapping[str, Estimate | Measurement]

EXAMPLES = """\b
Examples:
  gregret run --policy ucb1:a=4 --means 0.5,0.4,0.1 --sigma 1 --horizon 1e4
  gregret run --policy moss --means 0.6,0.5 --rewards bernoulli --horizon 1e4 \\
      --g identity --g sqrt --plot curve.png
  gregret run --policy greedy --means 0.9,0.5 --sigma 0.1 --horizon 1e8 --rtol 0.02
"""
_CURVE_POINTS = 100
_WEIGHTED_NOTE = (
    "Rare runs with a large regret matter here, so each regret is from a second set of runs, with "
    "importance sampling. The other numbers are from the plain runs."
)
_MEASURED = ("runs", "reached", "weighted", "notes")
_BOUND_KINDS: tuple[Kind, ...] = ("instance_upper", "asymptotic_rate")


def run(
    policy: options.Policy,
    means: Annotated[str, option("--means", "M,M,...", options.MEANS_HELP)],
    horizon: options.Horizon,
    g: options.ManyG = None,
    sigma: options.Sigma = None,
    rewards: options.FileRewards = None,
    read: options.Read = None,
    risk: options.Risk = None,
    runs: Annotated[str, option("--runs", "N", "Independent runs.")] = "1024",
    rtol: Annotated[
        str | None,
        option("--rtol", "X", "Run until the error is this share of the regret."),
    ] = None,
    max_runs: Annotated[str, option("--max-runs", "N", "The budget of --rtol.")] = str(2**20),
    engine: options.Engine = "auto",
    seed: options.Seed = "0",
    as_json: options.Json = False,
    plot: options.Plot = None,
    out: options.Out = None,
) -> None:
    """Simulate a policy on one instance, and score it under each g."""
    import numpy as np

    from gregret_jax import naming
    from gregret_jax.cli import output, parsing
    from gregret_jax.estimation.effort import Effort
    from gregret_jax.estimation.reweighting import reweighted
    from gregret_jax.estimation.runs import Sample
    from gregret_jax.estimation.sampler import Sampler
    from gregret_jax.estimation.simulation import simulate
    from gregret_jax.estimation.weighting import ANY_G, PILOT_RUNS
    from gregret_jax.objectives.base import objective_of
    from gregret_jax.tuning.measurement import FIRST_RUNS, measure

    if rtol is not None and (plot or out or risk):
        raise BadValue(
            "--plot, --out and --risk need a fixed number of runs, which --rtol has not; drop one"
        )
    path, level = parsing.plot_path(plot), parsing.level(risk)
    player = naming.policy(policy)
    bandit = parsing.bandit(rewards, means, sigma, read, as_json)
    transforms = {text: naming.transform(text) for text in g or ["identity"]}
    objectives = list(map(objective_of, transforms.values()))
    if path is not None:
        for each in objectives:
            each.require_a_curve()
    rounds = parsing.count("horizon", horizon)
    # Compute the bounds before simulating, since that also reports a g that is not finite at these
    # gaps.
    bounds = {text: _bounds(player, bandit, each, rounds) for text, each in transforms.items()}
    checkpoints = np.unique(np.round(np.linspace(0, 1, _CURVE_POINTS + 1) ** 2 * rounds))
    store = parsing.store(out)
    runs_asked, measuring = parsing.count("runs", runs), [] if rtol is None else list(transforms)
    planned = runs_asked + (len(measuring) * FIRST_RUNS if measuring else PILOT_RUNS)
    effort = Effort(stage("measuring" if measuring else "simulating"), planned, may_fall=True)
    measured = {
        text: measure(
            player,
            bandit,
            transforms[text],
            horizon=rounds,
            key=parsing.key(seed),
            rtol=parsing.optional_number("rtol", rtol),
            max_runs=parsing.count("max-runs", max_runs),
            engine=engine,
            progress=effort.spend(FIRST_RUNS),
        )
        for text in measuring
    }
    timed = () if measured else sum((x.metered for x in objectives), ())
    played = simulate(
        player,
        bandit,
        horizon=rounds,
        runs=runs_asked,
        key=parsing.key(seed),
        checkpoints=None if path is None else checkpoints,
        engine=engine,
        progress=effort.spend(runs_asked),
        timed=timed,
    )
    also = tuple(x for x in objectives if x.additive_g is None)
    sampler = Sampler(player, bandit, rounds, played.engine, (*ANY_G, *also), effort=effort)
    bare = dataclasses.replace(played, checkpoint_pulls=None, _checkpoint_totals=None)
    weighted = None if measured else reweighted(sampler, bare, parsing.key(seed), range(runs_asked))
    tails = (
        {}
        if level is None
        else {
            text: {"quantile": played.quantile(each, level), "cvar": played.cvar(each, level)}
            for text, each in transforms.items()
        }
    )
    sample = weighted or Sample(played, None)
    estimates: _Estimates = measured or {
        text: sample.estimate(objective_of(each)) for text, each in transforms.items()
    }
    title = f"{policy}, {output.describe_instance(bandit, rounds)}, {len(played.pulls):,} runs"
    if as_json:
        output.print_json({"weighted": bool(weighted)} | _fields(played, estimates, bounds, tails))
    else:
        _print_tables(title, bandit, played, estimates, bounds, objectives)
        if weighted:
            output.print_text(_WEIGHTED_NOTE)
        _print_tails(level, tails)
    if store is not None:
        from gregret_jax.sweeps.single import save_runs

        save_runs(
            store, played, weighted, player, bandit, transforms.values(), parsing.seed(seed), engine
        )
    if path is not None:
        from gregret_jax.present import command_figures, style

        style.save(command_figures.curve_figure(played, transforms, title, level), path)


def _bounds(policy: Policy, bandit: Bandit, g: Loss, horizon: int) -> dict[str, float | None]:
    """Return the tightest bound of each kind on this instance, or None where none applies."""
    from gregret_jax.bounds import explain
    from gregret_jax.bounds.record import tightest
    from gregret_jax.cli import output
    from gregret_jax.objectives.base import is_free_at_zero, objective_of
    from gregret_jax.objectives.transforms import losses

    losses(objective_of(g).profile(horizon, float(bandit.gaps.max())), bandit.gaps)
    is_bounded = is_free_at_zero(g, horizon)
    records = explain(policy, g, bandit=bandit, horizon=horizon) if is_bounded else []
    return {kind: output.finite_or_none(tightest(records, kind)) for kind in _BOUND_KINDS}


def _fields(
    played: Runs, estimates: _Estimates, bounds: dict[str, Any], tails: dict[str, Any]
) -> dict[str, Any]:
    """Return the fields of the command's JSON output."""
    from gregret_jax.cli import output
    from gregret_jax.tuning.measurement import Measurement

    results = [
        {
            "g": text,
            "regret": float(estimate.mean),
            "stderr": output.finite_or_none(estimate.stderr),
            "dominated": bool(estimate.dominated),
            **bounds[text],
            **_tail_fields(tails.get(text, {})),
            **{x: getattr(estimate, x) for x in _MEASURED if isinstance(estimate, Measurement)},
        }
        for text, estimate in estimates.items()
    ]
    return {
        "runs": len(played.pulls),
        **results[0],
        "pulls": played.pulls.mean(axis=0).tolist(),
        "gaps": played.gaps.tolist(),
        **({"arm_names": played.arm_names} if played.arm_names else {}),
        "engine": played.engine,
        "results": results,
    }


def _tail_fields(tails: dict[str, Estimate]) -> dict[str, Any]:
    from gregret_jax.cli import output

    fields: dict[str, Any] = {}
    for name, tail in tails.items():
        fields |= {name: float(tail.mean), f"{name}_stderr": output.finite_or_none(tail.stderr)}
        fields["thin_tail"] = bool(tail.dominated)
    return fields


def _print_tails(level: float | None, tails: dict[str, dict[str, Estimate]]) -> None:
    from gregret_jax._support.display import with_error
    from gregret_jax.cli import output

    rows = [
        (
            text,
            *(
                with_error(x.mean, x.stderr) + (" (few runs carry it)" if x.dominated else "")
                for x in pair.values()
            ),
        )
        for text, pair in tails.items()
    ]
    if rows:
        output.print_table(rows, ["g", f"{level:g} quantile", f"{level:g} CVaR"])


def _print_tables(
    title: str,
    bandit: Bandit,
    played: Runs,
    estimates: _Estimates,
    bounds: dict[str, Any],
    objectives: list[Objective],
) -> None:
    from gregret_jax._support.display import with_error
    from gregret_jax.bounds.record import RATE_NOTE, shown
    from gregret_jax.cli import output
    from gregret_jax.objectives.names import name_for_all, quantity_name

    output.print_text(title)
    output.print_table(
        [
            (arm, f"{mean:.7g}", gap, pulls)
            for mean, (arm, gap, pulls) in zip(bandit.means, played._arm_rows(), strict=True)
        ],
        ["arm", "mean", "gap", "pulls"],
    )
    output.print_table(
        [
            (
                text,
                with_error(estimate.mean, estimate.stderr),
                *("none" if value is None else shown(value) for value in bounds[text].values()),
            )
            for text, estimate in estimates.items()
        ],
        ["g", name_for_all(map(quantity_name, objectives)), "upper bound", "Lai-Robbins constant"],
    )
    output.print_text(
        "",
        f"+- is one standard error. The {played.engine} engine ran.",
        RATE_NOTE,
        *(f"{text}: {note}" for text, each in estimates.items() for note in _notes(each)),
    )


def _notes(estimate: Estimate | Measurement) -> list[str]:
    from gregret_jax.estimation.estimate import DOMINATED_NOTE, Estimate

    if isinstance(estimate, Estimate):
        return [DOMINATED_NOTE] if estimate.dominated else []
    kind = "runs, weighted for rare disasters" if estimate.weighted else "plain runs"
    return [f"measured on {estimate.runs:,} other {kind}.", *estimate.notes]
