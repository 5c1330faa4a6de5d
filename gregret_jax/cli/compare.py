"""`gregret compare` and `gregret check`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from gregret_jax._support.errors import BadValue
from gregret_jax.cli import options
from gregret_jax.cli.messages import stage
from gregret_jax.cli.options import option
from gregret_jax.cli.search import law_fields
from gregret_jax.options import COMPARE

if TYPE_CHECKING:
    from gregret_jax.tuning import comparison

EXAMPLES = """\b
Examples:
  gregret compare --policy moss --policy thompson --means 0.5,0.4,0.1 --horizon 1e4
  gregret compare --policy kl-ucb --policy thompson --means clicks.csv --horizon 1e4
  gregret compare --policy moss --policy my_module.MyPolicy:c=2 --arms 5 \\
      --horizon 1000 --g sqrt --plot ranking.png
"""
CHECK_EXAMPLES = """\b
Example:
  gregret check --policy my_module.MyPolicy:c=2
"""
_FIELDS = (
    "rank",
    "tied",
    "regret",
    "stderr",
    "dominated",
    "behind",
    "behind_stderr",
    "notes",
    "engine",
)


@options.with_flags(COMPARE)
def compare(
    policy: Annotated[list[str], option("--policy", "NAME", f"{options.POLICY_HELP} Repeat it.")],
    means: Annotated[
        str | None,
        option(
            "--means", "M,M,...", f"Compare on one instance, with 4096 runs. {options.MEANS_HELP}"
        ),
    ] = None,
    prior: Annotated[
        str | None, option("--prior", "NAME", f"Compare under a prior. {options.PRIOR_HELP}")
    ] = None,
    g: options.OneG = None,
    read: options.Read = None,
    seed: options.Seed = "0",
    as_json: options.Json = False,
    plot: options.Plot = None,
    **given: Any,
) -> None:
    """Rank policies on one instance, under a prior, or given --arms each at its own worst case."""
    from gregret_jax import naming
    from gregret_jax._support.display import estimate_note
    from gregret_jax.cli import output, parsing
    from gregret_jax.tuning import comparison

    if (means is None) == (given["arms"] is None and prior is None):
        raise BadValue(
            "pass either --means for one instance, or --arms for the worst cases or a --prior"
        )
    if len(set(policy)) < len(policy):
        raise BadValue(f"a --policy is given twice, in {', '.join(policy)}; keep one")
    g_text, path = parsing.only_g("compare", g), parsing.plot_path(plot)
    rounds, where, about = parsing.count("horizon", given["horizon"]), "at their worst cases", None
    bandit: Any = None
    if means is not None:
        bandit = parsing.bandit(given.pop("rewards"), means, given.pop("sigma"), read, as_json)
        where = "on one instance"
    elif prior is not None:
        arms, rewards, sigma = map(given.pop, ("arms", "rewards", "sigma"))
        bandit, about = parsing.prior(prior, arms, rewards or "gaussian", sigma, rounds)
        where = f"under the prior {prior}"
    ranking = comparison.compare(
        {text: naming.policy(text) for text in policy},
        naming.transform(g_text),
        bandit=bandit,
        **parsing.keywords(given),
        key=parsing.key(seed),
        progress=stage("comparing"),
    )
    about = about or output.describe_instance(ranking[0].bandit, rounds, given.get("rewards"))
    title = f"Policies {where}: g = {g_text}, {about}"
    if as_json:
        output.print_json({"ranking": list(map(_fields, ranking))})
    else:
        output.print_text(title)
        notes = output.print_result(ranking)
        engines = [each.engine for each in ranking]
        output.print_text("", estimate_note(engines, is_search=bandit is None), *notes)
    if path is not None:
        from gregret_jax.present import command_figures, style

        style.save(command_figures.ranking_figure(ranking, title), path)


def _fields(each: comparison.Standing) -> dict[str, Any]:
    instance = {x: each._records()[0][x].tolist() for x in ("means", "gaps")}
    instance |= {"arm_names": names} if (names := getattr(each.bandit, "names", None)) else {}
    own = {name: getattr(each, name) for name in _FIELDS}
    return {"policy": each.label, **own, **instance, **law_fields(each.bandit)}


def check(
    policy: options.Policy,
    rewards: Annotated[
        str | None, option("--rewards", "NAME", "Default: Gaussian and Bernoulli, if supported.")
    ] = None,
) -> None:
    """Look for faults in a policy of your own."""
    from gregret_jax import naming
    from gregret_jax.cli import output
    from gregret_jax.estimation.diagnosis import FailedCheck, check_policy

    player = naming.policy(policy)
    try:
        check_policy(player, rewards=rewards)
    except FailedCheck as error:
        output.print_text(str(error))
        raise typer.Exit(1) from None
    output.print_text(f"{policy} passes the check.")
