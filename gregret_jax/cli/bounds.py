"""`gregret bounds`."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Annotated

from gregret_jax._support.errors import BadValue
from gregret_jax.cli import options
from gregret_jax.cli.options import option

if TYPE_CHECKING:
    from gregret_jax.bounds import Bound

EXAMPLES = """\b
Examples:
  gregret bounds --policy moss --g power:0.5 --arms 10 --horizon 1e6 --sigma 1
  gregret bounds --policy ucb1:a=4 --means 0.5,0.4,0.1 --horizon 1e6 --json
"""


def bounds(
    horizon: options.Horizon,
    policy: Annotated[
        str | None, option("--policy", "NAME", f"{options.POLICY_HELP} Default: any policy.")
    ] = None,
    g: options.OneG = None,
    arms: Annotated[
        str | None, option("--arms", "K", "Number of arms, for bounds on the worst case.")
    ] = None,
    means: Annotated[
        str | None,
        option("--means", "M,M,...", f"For bounds on one instance. {options.MEANS_HELP}"),
    ] = None,
    sigma: options.Sigma = None,
    rewards: options.FileRewards = None,
    read: options.Read = None,
    as_json: options.Json = False,
) -> None:
    """List every bound that applies, and why the others do not."""
    from gregret_jax import naming
    from gregret_jax.bounds import explain
    from gregret_jax.bounds.record import KIND_NAMES, tightest
    from gregret_jax.cli import output, parsing
    from gregret_jax.rewards import Family, family_and_sigma
    from gregret_jax.rewards.base import largest_sigma

    if arms is None and means is None:
        raise BadValue("pass --arms for the worst case, --means for one instance, or both")
    g_text = parsing.only_g("bounds", g)
    player, transform = (
        None if policy is None else naming.policy(policy),
        naming.transform(g_text),
    )
    rounds = parsing.count("horizon", horizon)
    if means is None:
        family, largest = family_and_sigma(
            rewards or "gaussian", parsing.optional_number("sigma", sigma)
        )
    else:
        bandit = parsing.bandit(rewards, means, sigma, read, as_json)
        family, largest = Family.of(bandit), largest_sigma(bandit)
    noise = float(largest)
    records: list[Bound] = []
    if arms is not None:
        count = parsing.count("arms", arms, least=2)
        given = None if family.is_scaled else noise
        records += explain(
            player, transform, arms=count, horizon=rounds, sigma=given, rewards=family
        )
    if means is not None:
        if arms is not None and count != bandit.arms:
            raise BadValue(f"--arms is {count} but --means has {bandit.arms}; make them agree")
        count = bandit.arms
        records += explain(player, transform, bandit=bandit, horizon=rounds)
    if as_json:
        best = {str(kind): tightest(records, kind) for kind in KIND_NAMES}
        output.print_json({**best, "bounds": [dataclasses.asdict(record) for record in records]})
    else:
        problem = output.describe_problem(count, family, noise, rounds)
        _print_tables(f"{policy or 'any policy'}, g = {g_text}, {problem}", records)


def _print_tables(title: str, records: list[Bound]) -> None:
    from gregret_jax.bounds.record import KIND_NAMES, RATE_NOTE, shown
    from gregret_jax.cli import output

    applying = [record for record in records if record.value is not None]
    output.print_text(title)
    if applying:
        output.print_table(
            [
                (
                    KIND_NAMES[record.kind],
                    shown(record.value) + (" *" if _is_tightest(record, records) else ""),
                    record.name,
                )
                for record in applying
            ],
            ["kind", "value", "result"],
        )
    output.print_table(
        [(record.name, str(record.reason)) for record in records if record.value is None],
        ["does not apply", "why"],
    )
    output.print_text("", "* is the tightest bound of its kind.")
    if any(record.kind == "asymptotic_rate" for record in applying):
        output.print_text(RATE_NOTE)


def _is_tightest(record: Bound, records: list[Bound]) -> bool:
    from gregret_jax.bounds.record import tightest

    return record.kind != "asymptotic_rate" and record.value == tightest(records, record.kind)
