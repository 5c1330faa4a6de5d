"""`gregret bayes`."""

from typing import Annotated

from gregret_jax.cli import options
from gregret_jax.cli.messages import stage
from gregret_jax.cli.options import option

EXAMPLES = """\b
Examples:
  gregret bayes --policy thompson --prior beta:1,1 --rewards bernoulli --arms 5 --horizon 1000
  gregret bayes --policy moss --prior normal:0,1 --arms 10 --horizon 1e4 --g sqrt
"""


def bayes(
    policy: options.Policy,
    prior: Annotated[str, option("--prior", "NAME", options.PRIOR_HELP)],
    horizon: options.Horizon,
    arms: Annotated[str | None, option("--arms", "K", "Number of arms, for a named law.")] = None,
    g: options.OneG = None,
    sigma: options.Sigma = None,
    rewards: options.Rewards = "gaussian",
    runs: Annotated[str, option("--runs", "N", "Runs, each on its own instance.")] = "4096",
    engine: options.Engine = "auto",
    seed: options.Seed = "0",
    as_json: options.Json = False,
) -> None:
    """Average a policy's g-regret over instances drawn from a prior."""

    from gregret_jax import naming
    from gregret_jax._support.display import with_error
    from gregret_jax.cli import output, parsing
    from gregret_jax.estimation.bayes import bayes_regret
    from gregret_jax.estimation.estimate import DOMINATED_NOTE
    from gregret_jax.objectives.names import quantity_name

    g_text, rounds = parsing.only_g("bayes", g), parsing.count("horizon", horizon)
    draw, problem = parsing.prior(prior, arms, rewards, sigma, rounds)
    size = parsing.count("runs", runs)
    progress = stage("simulating")
    found = bayes_regret(
        naming.policy(policy),
        draw,
        loss := naming.transform(g_text),
        horizon=rounds,
        runs=size,
        key=parsing.key(seed),
        engine=engine,
        progress=progress,
    )
    if as_json:
        fields = {"regret": float(found.mean), "stderr": output.finite_or_none(found.stderr)}
        output.print_json({**fields, "dominated": bool(found.dominated), "runs": size})
        return
    output.print_text(
        f"{policy}, g = {g_text}, prior {prior}, {problem}",
        f"Bayesian {quantity_name(loss)}: {with_error(found.mean, found.stderr)}",
        f"+- is one standard error, from {size:,} runs, each on its own instance.",
        *([DOMINATED_NOTE] if found.dominated else []),
    )
