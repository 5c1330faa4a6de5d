"""`gregret minimax` and `gregret train`."""

from pathlib import Path
from typing import Annotated, Any

from gregret_jax.cli import options
from gregret_jax.cli.messages import stage
from gregret_jax.cli.options import option
from gregret_jax.cli.search import json_fields
from gregret_jax.options import TRAIN

EXAMPLES = """\b
Examples:
  gregret minimax --g sqrt --arms 2 --horizon 200 --save best.npz
  gregret minimax --arms 2 --horizon 50 --rewards bernoulli
  gregret minimax --arms 10 --horizon 300 --sigma 0.5
"""
TRAIN_EXAMPLES = """\b
Examples:
  gregret train --g power:2 --arms 5 --horizon 300 --sigma 0.5 --save trained.npz
  gregret search --policy trained.npz --g power:2 --arms 8 --horizon 1000 --sigma 0.5
"""
Save = Annotated[str | None, option("--save", "FILE", "Also save the policy, to a .npz file.")]


@options.with_flags(TRAIN)
def minimax(
    g: options.OneG = None,
    seed: options.Seed = "0",
    as_json: options.Json = False,
    save: Save = None,
    **given: Any,
) -> None:
    """Find the least worst case that any policy can have, and that policy."""
    from gregret_jax import naming
    from gregret_jax.cli import parsing
    from gregret_jax.optimal import minimax as best

    g_text, path = parsing.only_g("minimax", g), parsing.output_path("--save", save, (".npz",))
    transform: Any = naming.transform(g_text)
    keywords = parsing.keywords(given)
    found = best.minimax(transform, **keywords, key=parsing.key(seed), progress=stage("solving"))
    own = {name: getattr(found, name) for name in ("solved", "lower", "upper")}
    prior = found.prior and {name: x.tolist() for name, x in found.prior._asdict().items()}
    _report(found, f"g = {g_text}", {**own, "prior": prior} if as_json else None, path)


@options.with_flags(TRAIN)
def train(
    policy: options.Policy = "flexible-ucb",
    g: options.OneG = None,
    seed: options.Seed = "0",
    as_json: options.Json = False,
    save: Save = None,
    **given: Any,
) -> None:
    """Fit a policy's numbers and weights against its own worst case."""
    from gregret_jax import naming
    from gregret_jax.cli import parsing
    from gregret_jax.tuning import training

    g_text, path = parsing.only_g("train", g), parsing.output_path("--save", save, (".npz",))
    player, loss, keywords = (
        naming.policy(policy),
        naming.transform(g_text),
        parsing.keywords(given),
    )
    found = training.train(
        player, loss, **keywords, key=parsing.key(seed), progress=stage("training")
    )
    own = {"default": json_fields(found.default), "history": found.history.regret.tolist()}
    _report(found, f"{policy}, g = {g_text}", own if as_json else None, path)


def _report(found: Any, title: str, fields: dict | None, path: Path | None) -> None:
    """Print the result, as JSON if there are `fields`, and then save its policy.

    In that order, a full disk does not lose the numbers too.
    """
    from gregret_jax import naming
    from gregret_jax.cli import output
    from gregret_jax.policies.files import save_policy

    text, worst = naming.describe(found.policy), found.worst
    if fields is not None:
        shared = {"policy": text, "notes": found.notes, "worst": json_fields(worst)}
        output.print_json(fields | shared)
    else:
        problem = output.describe_instance(worst.bandit, worst.horizon, worst._problem()["rewards"])
        output.print_text(f"{title}, {problem}")
        output.print_result(found)
        conclusions = worst._conclusions() if worst.upper_certificate else []
        output.print_text("", *conclusions, *found.notes)
    if path is not None:
        save_policy(found.policy, path)
    if fields is None:
        output.print_text(_how_to_use(found.policy, text, path))


def _how_to_use(policy: Any, text: str, path: Path | None) -> str:
    """Return a line that tells the user how to pass this policy to another command."""
    from gregret_jax.policies import KINDS
    from gregret_jax.policies.fields import leaves_of

    if path is None and any(leaf.role == "weight" for leaf in leaves_of(policy)):
        return "--save keeps the policy."
    if path is not None:
        text = str(path) if type(policy) in KINDS.values() else f"{text.partition(':')[0]}@{path}"
    return f"To use it: --policy {text}"
