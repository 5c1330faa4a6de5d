"""Options that several commands share. Numbers arrive as text, so that 1e4 and 10_000 work."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from gregret_jax.options import WORST_CASE, Option, with_parameters

# The names are listed by hand, since importing them would load JAX. A test checks the list.
POLICY_HELP = (
    "ucb1, moss, moss-anytime, single-pull-ucb2, ucb2, ftl, asymptotic-ucb, ada-ucb, ocucb, ucb-v, "
    "kl-ucb, kl-ucb++, imed, bayes-ucb, bayes-ucb-from-prior, thompson, epsilon-ts, "
    "explore-then-commit, epsilon-greedy, greedy, successive-elimination, uniform, exp3, "
    "tsallis-inf, softmax, ucb1-tuned, successive-rejects, sequential-halving, top-two-thompson, "
    "or flexible-ucb, module.Class or a saved FILE.npz. Parameters: ucb1:a=4,sigma=1. "
    "Late feedback: batched:SIZE,policy=NAME or delayed:ROUNDS,policy=NAME."
)
G_HELP = (
    "identity, sqrt, power:ALPHA, hinge:EPSILON, step:EPSILON, mistakes, piecewise:GAP=LOSS,... "
    "or module.function. Changing with time: discount:GAMMA, burn-in:ROUNDS or tolerance:EPSILON, "
    "and other objectives: simple-regret, cvar:LEVEL or tail:THRESHOLD. Each of those takes an "
    "optional inner g, as in discount:0.99,g=sqrt."
)


def option(name: str, metavar: str, description: str) -> Any:
    return typer.Option(name, metavar=metavar, help=description)


def with_flags(options: Mapping[str, Option]) -> Callable[[Any], Any]:
    """Return a decorator that gives a command a flag for each option, in place of `**given`.

    A flag that is not given is None, so that the option's own default applies.
    """

    def flag(name: str, each: Option) -> inspect.Parameter:
        word, is_required = name.replace("_", "-"), each.default is inspect.Parameter.empty
        text = (
            each.help
            if is_required or each.default is None
            else f"{each.help} Default: {each.default}."
        )
        kind: Any = Annotated[str | None, option(f"--{word}", str(each.form), text)]
        if each.form == "FLAG":
            kind = Annotated[bool | None, typer.Option(f"--{word}/--no-{word}", help=text)]
        default = each.default if is_required else None
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
        )

    def decorated(command: Any) -> Any:
        flags = [flag(name, each) for name, each in options.items() if each.form]
        command.__signature__ = with_parameters(command, flags)
        return command

    return decorated


Policy = Annotated[str, option("--policy", "NAME", POLICY_HELP)]
# `--g` is read as a list, so that a second one is an error and does not silently replace the first.
OneG = Annotated[list[str] | None, option("--g", "G", f"{G_HELP} Default: identity.")]
Horizon = Annotated[str, option("--horizon", "T", "Rounds, such as 1e4 or 10_000.")]
ManyG = Annotated[list[str] | None, option("--g", "G", f"{G_HELP} Repeatable. Default: identity.")]
PRIOR_HELP = (
    "The law of each arm's mean: uniform:LOW,HIGH, beta:ALPHA,BETA, normal:MEAN,SD or "
    "gamma:SHAPE,RATE. Or module.function, from a key to all the means."
)
MEANS_HELP = "Each arm's mean, or a CSV file of means, of counts or of logged rounds."
Read = Annotated[
    list[str] | None,
    option(
        "--read",
        "KEY=VALUE",
        "What the file of --means holds, where that is ambiguous: rows, columns, mean, sd, "
        "successes, trials, arm, reward, instance, weight, success, minimize, totals, "
        "skip_missing, header, labels, decimal, thousands or separator. Repeatable.",
    ),
]
Risk = Annotated[
    str | None, option("--risk", "LEVEL", "Add the quantile and CVaR at this level, such as 0.95.")
]
Sigma = Annotated[
    str | None, option("--sigma", "X", "Noise of Gaussian arms, 1 by default; or per-arm:X:X:...")
]
_REWARDS = WORST_CASE["rewards"].help
Rewards = Annotated[str, option("--rewards", "NAME", _REWARDS)]
FileRewards = Annotated[
    str | None,
    option("--rewards", "NAME", f"{_REWARDS} Default: what a file implies, or gaussian."),
]
Engine = Annotated[
    str, option("--engine", "NAME", "auto, scan, or leap (for Gaussian and Bernoulli arms).")
]
Seed = Annotated[str, option("--seed", "N", "The same seed repeats the same result.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of tables.")]
Plot = Annotated[str | None, option("--plot", "FILE", "Also save a figure: .png, .pdf or .svg.")]
Out = Annotated[str | None, option("--out", "DIR", "Also store the result, for load and report.")]
Csv = Annotated[str | None, option("--csv", "FILE", "Also write every result as a .csv table.")]
