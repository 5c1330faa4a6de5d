"""`gregret tune`."""

from typing import Annotated

from gregret_jax._support.errors import BadValue
from gregret_jax.cli import options
from gregret_jax.cli.messages import stage
from gregret_jax.cli.options import option
from gregret_jax.cli.search import json_fields

EXAMPLES = """\b
Examples:
  gregret tune --policy ucb1 --arms 5 --horizon 1000
  gregret tune --policy ucb1 --parameter a=0.1:8 --g sqrt --arms 5 --horizon 1000
"""


def tune(
    policy: options.Policy,
    arms: options.Arms,
    horizon: options.Horizon,
    parameter: Annotated[
        list[str] | None,
        option("--parameter", "NAME=LOW:HIGH", "What to vary; the range is optional. Repeatable."),
    ] = None,
    g: options.OneG = None,
    sigma: options.Sigma = None,
    rewards: options.Rewards = "gaussian",
    gap_range: options.GapRange = None,
    mean_range: options.MeanRange = None,
    runs: Annotated[str, option("--runs", "N", "As in search; all work scales with it.")] = "256",
    engine: options.SearchEngine = "auto",
    certify: options.Certify = True,
    seed: options.Seed = "0",
    as_json: options.Json = False,
) -> None:
    """Find the hyperparameters that minimise a policy's worst case."""
    from gregret_jax import naming
    from gregret_jax.cli import output, parsing
    from gregret_jax.tuning.tuner import tune as tune_policy

    g_text = parsing.only_g("tune", g)
    problem = parsing.problem(arms, horizon, sigma, rewards, gap_range, mean_range)
    progress = stage("tuning")
    tuned = tune_policy(
        naming.policy(policy),
        naming.transform(g_text),
        parameters=dict(map(_parameter, parameter)) if parameter else None,
        **problem,
        runs=parsing.count("runs", runs, least=4),
        key=parsing.key(seed),
        engine=engine,
        progress=progress,
        certify=certify,
    )
    text = naming.describe(tuned.policy)
    if as_json:
        own = {name: getattr(tuned, name) for name in ("setting", "ranges", "proved", "notes")}
        default = {"policy": naming.describe(tuned.default.policy), **json_fields(tuned.default)}
        output.print_json({**json_fields(tuned.worst), "policy": text, **own, "default": default})
        return
    ranges = ", ".join(
        f"{name} from {low:g} to {high:g}" for name, (low, high) in tuned.ranges.items()
    )
    instance = output.describe_instance(tuned.worst.bandit, problem["horizon"])
    output.print_text(f"{policy}, g = {g_text}, {instance}; {ranges}")
    output.print_result(tuned)
    played = tuned.worst.final_runs
    usage = f"Each is from {played:,} fresh runs. " * (played > 0) + f"To use it: --policy {text}"
    output.print_text("", *tuned.worst._conclusions(), usage, *tuned.notes)


def _parameter(text: str) -> tuple[str, tuple[float, float] | None]:
    from gregret_jax.cli import parsing

    name, equals, ends = text.partition("=")
    if not equals:
        return name, None
    values = parsing.numbers(f"the ends of {name}", ends.replace(":", ","))
    if len(values) != 2:
        raise BadValue(f"write --parameter as in a=0.1:8, got {text!r}")
    return name, (values[0], values[1])
