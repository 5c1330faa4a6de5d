"""`gregret search`."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from gregret_jax.cli import options
from gregret_jax.cli.messages import stage
from gregret_jax.options import WORST_CASE

if TYPE_CHECKING:
    from gregret_jax.search.result import WorstCase

EXAMPLES = """\b
Examples:
  gregret search --policy moss --g power:0.5 --arms 10 --horizon 1e4 --sigma 1
  gregret search --policy ucb1:a=2.5 --g hinge:0.1 --arms 3 --horizon 500 \\
      --rewards bernoulli --plot worst.png
  gregret search --policy greedy --arms 2 --horizon 500 --rewards subgaussian
  gregret search --policy ucb1 --against moss --arms 3 --horizon 500
"""


@options.with_flags(WORST_CASE)
def search(
    policy: options.Policy,
    g: options.OneG = None,
    seed: options.Seed = "0",
    as_json: options.Json = False,
    plot: options.Plot = None,
    out: options.Out = None,
    **given: Any,
) -> None:
    """Find a policy's worst instance, and set it against the bounds."""
    from gregret_jax import naming
    from gregret_jax.cli import output, parsing
    from gregret_jax.search.driver import Search, worst_case

    g_text, path, store = parsing.only_g("search", g), parsing.plot_path(plot), parsing.store(out)
    player, loss, keywords = (
        naming.policy(policy),
        naming.transform(g_text),
        parsing.keywords(given),
    )
    worst = worst_case(player, loss, **keywords, key=parsing.key(seed), progress=stage("searching"))
    against = given["against"]
    players = policy if against is None else f"{policy} against {against}"
    problem = output.describe_instance(worst.bandit, worst.horizon, given["rewards"])
    title = f"{players}, g = {g_text}, {problem}"
    if as_json:
        output.print_json(json_fields(worst) | ({"against": against} if against else {}))
    else:
        _print_tables(worst, title)
    if store is not None:
        from gregret_jax.sweeps.single import save_search

        save_search(store, worst, Search.asked(player, loss, keywords), parsing.seed(seed))
    if path is not None:
        from gregret_jax.present import command_figures, style

        style.save(command_figures.search_figure(worst, title), path)


def json_fields(worst: WorstCase) -> dict[str, Any]:
    """Return a worst case as the fields of a JSON object."""
    from gregret_jax.search.result import NUMBERS, VERDICTS

    plain = *NUMBERS, "final_runs", "engine", *VERDICTS, "notes"
    certificates = {"lower": worst.lower_certificate, "upper": worst.upper_certificate}
    about = ("method", "confidence", "conditions", "notes")
    return {
        **{name: getattr(worst, name) for name in plain},
        "means": worst.means.tolist(),
        "gaps": worst.gaps.tolist(),
        **law_fields(worst.bandit),
        "bounds": [dataclasses.asdict(record) for record in worst.bounds],
        "certificates": {
            side: each and {name: getattr(each, name) for name in about}
            for side, each in certificates.items()
        },
    }


def law_fields(bandit: Any) -> dict[str, Any]:
    """Return the JSON fields for each arm's law, in words and as parameters, if it has its own."""
    from gregret_jax.rewards.classes import law_parameters
    from gregret_jax.search.result import laws_record

    return laws_record(bandit) | {name: x.tolist() for name, x in law_parameters(bandit).items()}


def _print_tables(worst: WorstCase, title: str) -> None:
    from gregret_jax.cli import output

    output.print_text(title)
    output.print_result(worst)
    output.print_text(
        "",
        *(f"{name + ':':6} {text}" for name, text in worst._instance_lines().items()),
        "",
        *worst._conclusions(),
        *worst.notes,
    )
