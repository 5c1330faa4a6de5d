"""`gregret search`."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

from gregret_jax._support.errors import BadValue
from gregret_jax.cli import options
from gregret_jax.cli.messages import stage
from gregret_jax.cli.options import option

if TYPE_CHECKING:
    from gregret_jax.search.result import WorstCase

EXAMPLES = """\b
Examples:
  gregret search --policy moss --g power:0.5 --arms 10 --horizon 1e4 --sigma 1
  gregret search --policy ucb1:a=2.5 --g hinge:0.1 --arms 3 --horizon 500 \\
      --rewards bernoulli --plot worst.png
  gregret search --policy ucb1 --against moss --arms 3 --horizon 500
"""


def search(
    policy: options.Policy,
    arms: options.Arms,
    horizon: options.Horizon,
    g: options.OneG = None,
    sigma: options.Sigma = None,
    rewards: options.Rewards = "gaussian",
    against: Annotated[
        str | None, option("--against", "NAME", "A rival: find where the policy loses most to it.")
    ] = None,
    gap_range: options.GapRange = None,
    mean_range: options.MeanRange = None,
    starts: Annotated[str, option("--starts", "N", "Climbs made at once.")] = "4",
    steps: Annotated[str, option("--steps", "N", "Gradient steps of each climb.")] = "50",
    runs: Annotated[
        str, option("--runs", "N", "Least runs behind a gradient; the whole search scales with it.")
    ] = "256",
    engine: options.SearchEngine = "auto",
    certify: options.Certify = True,
    seed: options.Seed = "0",
    as_json: options.Json = False,
    plot: options.Plot = None,
    out: options.Out = None,
) -> None:
    """Find a policy's worst instance, and set it against the bounds."""
    from gregret_jax import naming
    from gregret_jax.cli import output, parsing
    from gregret_jax.search.driver import worst_case

    g_text = parsing.only_g("search", g)
    path = parsing.plot_path(plot)
    rounds = parsing.count("horizon", horizon)
    budget: dict[str, Any] = {
        **parsing.ranges(gap_range, mean_range),
        "starts": parsing.count("starts", starts),
        "steps": parsing.count("steps", steps),
        "runs": parsing.count("runs", runs, least=2),
    }
    budget |= {} if certify else {"certify": False}
    if against and out:
        raise BadValue(
            "--out cannot store a search with --against; leave it out, and save --json's output"
        )
    store = parsing.store(out)
    progress = stage("searching")
    worst = worst_case(
        naming.policy(policy),
        naming.transform(g_text),
        arms=parsing.count("arms", arms, least=2),
        horizon=rounds,
        sigma=parsing.optional_number("sigma", sigma),
        rewards=rewards,
        **budget,
        key=parsing.key(seed),
        engine=engine,
        progress=progress,
        against=None if against is None else naming.policy(against),
    )
    players = policy if against is None else f"{policy} against {against}"
    title = f"{players}, g = {g_text}, {output.describe_instance(worst.bandit, rounds)}"
    if as_json:
        output.print_json(json_fields(worst) | ({"against": against} if against else {}))
    else:
        _print_tables(worst, title)
    if store is not None:
        from gregret_jax.sweeps.single import save_search

        save_search(store, worst, budget, parsing.seed(seed), engine)
    if path is not None:
        from gregret_jax.present import command_figures, style

        style.save(command_figures.search_figure(worst, title), path)


def json_fields(worst: WorstCase) -> dict[str, Any]:
    from gregret_jax.search.result import NUMBERS, VERDICTS

    plain = *NUMBERS, "final_runs", "engine", *VERDICTS, "notes"
    certificates = {"lower": worst.lower_certificate, "upper": worst.upper_certificate}
    about = ("method", "confidence", "conditions", "notes")
    return {
        **{name: getattr(worst, name) for name in plain},
        "means": worst.means.tolist(),
        "gaps": worst.gaps.tolist(),
        "bounds": [dataclasses.asdict(record) for record in worst.bounds],
        "certificates": {
            side: each and {name: getattr(each, name) for name in about}
            for side, each in certificates.items()
        },
    }


def _print_tables(worst: WorstCase, title: str) -> None:
    from gregret_jax._support.display import describe_repeats
    from gregret_jax.cli import output

    output.print_text(title)
    output.print_result(worst)
    output.print_text(
        "",
        f"gaps:  {describe_repeats(worst.gaps)}",
        f"means: {describe_repeats(worst.means)}",
        "",
        *worst._conclusions(),
        *worst.notes,
    )
