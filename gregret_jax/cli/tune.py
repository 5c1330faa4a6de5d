"""`gregret tune`."""

from typing import Annotated, Any

from gregret_jax._support.errors import BadValue
from gregret_jax.cli import options
from gregret_jax.cli.messages import stage
from gregret_jax.cli.options import option
from gregret_jax.cli.search import json_fields
from gregret_jax.options import TUNE, WORST_CASE

EXAMPLES = """\b
Examples:
  gregret tune --policy ucb1 --arms 5 --horizon 1000
  gregret tune --policy ucb1 --parameter a=0.1:8 --g sqrt --arms 5 --horizon 1000
"""


@options.with_flags(TUNE | {"arms": WORST_CASE["arms"]})
def tune(
    policy: options.Policy,
    parameter: Annotated[
        list[str] | None,
        option("--parameter", "NAME=LOW:HIGH", "What to vary; the range is optional. Repeatable."),
    ] = None,
    g: options.OneG = None,
    seed: options.Seed = "0",
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Find the hyperparameters that minimise a policy's worst case."""
    from gregret_jax import naming
    from gregret_jax.cli import output, parsing
    from gregret_jax.tuning import tuner

    g_text = parsing.only_g("tune", g)
    tuned = tuner.tune(
        naming.policy(policy),
        naming.transform(g_text),
        parameters=dict(map(_parameter, parameter)) if parameter else None,
        **parsing.keywords(given),
        key=parsing.key(seed),
        progress=stage("tuning"),
    )
    text = naming.describe(tuned.policy)
    if as_json:
        own = {name: getattr(tuned, name) for name in ("setting", "ranges", "proved", "notes")}
        own["tried"] = tuned.tried.to_dict("records")
        default = {"policy": naming.describe(tuned.default.policy), **json_fields(tuned.default)}
        output.print_json({**json_fields(tuned.worst), "policy": text, **own, "default": default})
        return
    ranges = ", ".join(
        f"{name} from {low:g} to {high:g}" for name, (low, high) in tuned.ranges.items()
    )
    instance = output.describe_instance(tuned.worst.bandit, tuned.worst.horizon, given["rewards"])
    output.print_text(f"{policy}, g = {g_text}, {instance}; {ranges}")
    output.print_result(tuned)
    usage = f"To use it: --policy {text}"
    if played := tuned.worst.final_runs:
        usage = f"Each is from {played:,} fresh runs. {usage}"
    output.print_text("", *tuned.worst._conclusions(), usage, *tuned.notes)


def _parameter(text: str) -> tuple[str, tuple[float, float] | None]:
    """Parse a `--parameter` such as a=0.1:8 into its name, and its range or None."""
    from gregret_jax import naming

    name, equals, ends = text.partition("=")
    if not equals:
        return name, None
    values = naming.numbers(f"the ends of {name}", ends.replace(":", ","))
    if len(values) != 2:
        raise BadValue(f"write --parameter as in a=0.1:8, got {text!r}")
    return name, (values[0], values[1])
