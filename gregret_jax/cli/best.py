"""`gregret minimax` and `gregret train`."""

from pathlib import Path
from typing import Annotated, Any

from gregret_jax.cli import options
from gregret_jax.cli.messages import stage
from gregret_jax.cli.options import option
from gregret_jax.cli.search import json_fields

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
Steps = Annotated[str, option("--steps", "N", "Steps of training.")]
Runs = Annotated[str, option("--runs", "N", "As in search; all simulation scales with it.")]
Save = Annotated[str | None, option("--save", "FILE", "Also save the policy, to a .npz file.")]


def minimax(
    arms: options.Arms,
    horizon: options.Horizon,
    g: options.OneG = None,
    sigma: options.Sigma = None,
    rewards: options.Rewards = "gaussian",
    gap_range: options.GapRange = None,
    steps: Steps = "80",
    runs: Runs = "256",
    seed: options.Seed = "0",
    as_json: options.Json = False,
    save: Save = None,
) -> None:
    """Find the least worst case that any policy can have, and that policy."""
    from gregret_jax import naming
    from gregret_jax.cli import parsing
    from gregret_jax.optimal import minimax as best

    g_text, path = parsing.only_g("minimax", g), parsing.output_path("--save", save, (".npz",))
    problem = parsing.problem(arms, horizon, sigma, rewards, gap_range) | _budget(steps, runs, seed)
    transform: Any = naming.transform(g_text)
    progress = stage("solving")
    found = best.minimax(transform, **problem, progress=progress)
    own = {name: getattr(found, name) for name in ("solved", "lower", "upper")}
    prior = found.prior and {name: x.tolist() for name, x in found.prior._asdict().items()}
    _report(found, f"g = {g_text}", {**own, "prior": prior} if as_json else None, path)


def train(
    arms: options.Arms,
    horizon: options.Horizon,
    policy: options.Policy = "flexible-ucb",
    g: options.OneG = None,
    sigma: options.Sigma = None,
    rewards: options.Rewards = "gaussian",
    gap_range: options.GapRange = None,
    mean_range: options.MeanRange = None,
    steps: Steps = "80",
    runs: Runs = "256",
    engine: options.Engine = "auto",
    certify: options.Certify = True,
    seed: options.Seed = "0",
    as_json: options.Json = False,
    save: Save = None,
) -> None:
    """Fit a policy's numbers and weights against its own worst case."""
    from gregret_jax import naming
    from gregret_jax.cli import parsing
    from gregret_jax.tuning import training

    g_text, path = parsing.only_g("train", g), parsing.output_path("--save", save, (".npz",))
    given = naming.policy(policy), naming.transform(g_text)
    problem = parsing.problem(arms, horizon, sigma, rewards, gap_range, mean_range)
    problem |= _budget(steps, runs, seed)
    progress = stage("training")
    found = training.train(*given, **problem, engine=engine, progress=progress, certify=certify)
    own = {"default": json_fields(found.default), "history": found.history.regret.tolist()}
    title = f"{policy}, g = {g_text}"
    _report(found, title, own if as_json else None, path)


def _budget(steps: str, runs: str, seed: str) -> dict[str, Any]:
    from gregret_jax.cli import parsing

    counts = {"steps": parsing.count("steps", steps), "runs": parsing.count("runs", runs, least=4)}
    return counts | {"key": parsing.key(seed)}


def _report(found: Any, title: str, fields: dict | None, path: Path | None) -> None:
    """Prints before it saves, so that a full disk does not lose the numbers too."""
    from gregret_jax import naming
    from gregret_jax.cli import output
    from gregret_jax.policies import KINDS
    from gregret_jax.policies.files import save_policy

    text, worst = naming.describe(found.policy), found.worst
    if fields is not None:
        shared = {"policy": text, "notes": found.notes, "worst": json_fields(worst)}
        output.print_json(fields | shared)
    else:
        output.print_text(f"{title}, {output.describe_instance(worst.bandit, worst.horizon)}")
        output.print_result(found)
        conclusions = worst._conclusions() if worst.upper_certificate else []
        output.print_text("", *conclusions, *found.notes)
    if path is not None:
        save_policy(found.policy, path)
    if fields is None:
        own = "" if type(found.policy) in KINDS.values() else f"{text.partition(':')[0]}@"
        usable = f"{own}{path}" if path else None if "<" in text else text
        output.print_text(f"To use it: --policy {usable}" if usable else "--save keeps the policy.")
