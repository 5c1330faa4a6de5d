"""A spec's instances: named families, inline means, files and priors."""

import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gregret_jax import naming
from gregret_jax._support import checks
from gregret_jax._support.errors import BadValue
from gregret_jax.reading.keys import KeyFault, TableKeys
from gregret_jax.reading.table import ArmTable
from gregret_jax.rewards import Bandit, Family, instances
from gregret_jax.rewards.priors import InstancePrior, named_means
from gregret_jax.sweeps.lines import at
from gregret_jax.sweeps.schema import InstanceKeys, SpecKeys
from gregret_jax.sweeps.study import MAX_ENTRIES, Instance

_OWN_KEYS = {
    "equal-gaps": ["gap", "best", "family", "label"],
    "linear-gaps": ["smallest", "largest", "best", "family", "label"],
    "means": ["means", "label"],
    "prior": ["prior", "label"],
    "csv": ["csv", "label", *TableKeys.model_fields],
}
_LONGEST_LABEL = 40


def read_tables(keys: SpecKeys, folder: Path) -> dict[int, ArmTable]:
    """Read the instances' CSV files, and return the tables by their index in `instances`.

    They are read before the other instances, since they can decide the family of rewards.
    """
    tables = {}
    for number, entry in enumerate(keys.instances or []):
        with at("instances", number):
            kinds = entry.model_fields_set & {"family", "means", "csv", "prior"}
            if len(kinds) != 1:
                raise BadValue("give an instance exactly one of family, means, csv and prior")
            kind = entry.family or kinds.pop()
            if name := min(entry.model_fields_set - {*_OWN_KEYS[kind]}, default=None):
                raise KeyFault(f"{name} does not go with {kind}; remove it", name)
        if entry.csv is not None:
            with at("instances", number, "csv"):
                tables[number] = ArmTable(folder / entry.csv.expanduser(), entry)
    return tables


def family_of(keys: SpecKeys, tables: dict[int, ArmTable]) -> Family:
    """Return the one family of rewards that all the spec's instances have, or raise."""
    families = {table.family(keys.rewards, keys.sigma is not None) for table in tables.values()}
    if not tables or len(tables) < len(keys.instances or []):
        families.add(Family.of("gaussian" if keys.rewards is None else keys.rewards))
    if len(families) > 1:
        raise BadValue(
            f"a study has one family of arms, and these instances have {len(families)}: "
            f"{', '.join(sorted(map(str, families)))}; set rewards, or give each its own spec"
        )
    return families.pop()


def instances_of(
    keys: SpecKeys, tables: dict[int, ArmTable], rewards: Family, fits: Callable
) -> list[Instance]:
    """Return the spec's labelled instances. `fits(instances=n)` raises if n are too many."""
    if keys.instances is None:
        raise KeyFault('add [[instances]], or kind = "search" for worst cases')
    found: list[Instance] = []

    def require_room(count: int) -> None:
        fits(instances=len(found) + count)

    for number, entry in enumerate(keys.instances):
        (kind,) = entry.model_fields_set & {"family", "means", "csv", "prior"}
        with at("instances", number, kind):
            if kind == "csv":
                batch = _from_table(
                    tables[number], Path(entry.csv or "").stem, keys, rewards, require_room
                )
            elif kind == "means":
                require_room(len(entry.means or []))
                batch = _from_means(entry.means or [], rewards)
            elif kind == "prior":
                counts: list[int | None] = [*(keys.arms or [])] or [None]
                require_room(len(counts))
                batch = [_from_prior(str(entry.prior), k, rewards) for k in counts]
            else:
                batch = _from_family(entry, keys.arms, rewards, require_room)
            found += _labelled(batch, entry)
    if rewards.is_scaled:
        found = [
            x._replace(sigma=x.sigma or float(rewards.own_sigma(x.means.max()))) for x in found
        ]
    sizes = {len(instance.means) for instance in found}
    if not any(x.family for x in keys.instances) and (unused := set(keys.arms or sizes) ^ sizes):
        cause = f"arms and these instances' means disagree about {min(unused)} arms"
        raise KeyFault(f"{cause}; remove arms, which only sizes families and priors", "instances")
    with at("instances"):
        return list(_with_default_labels(found))


def _from_family(
    entry: InstanceKeys, sizes: list[int] | None, rewards: Family, require_room: Callable
) -> list[Instance]:
    family = str(entry.family)
    if sizes is None:
        raise BadValue(f"{family} needs arms, such as arms = [2, 10], at the top of the spec")
    grid = {x: getattr(entry, x) for x in _OWN_KEYS[family][:-2] if x != "best" or entry.best}
    if missing := [name for name, axis in grid.items() if axis is None]:
        raise BadValue(f"{missing[0]} is missing; add it")
    size = math.prod(map(len, grid.values()))
    require_room(len(sizes) * size)
    if size * sum(sizes) > MAX_ENTRIES:
        raise BadValue(f"{family} would have over {MAX_ENTRIES:,} means (the limit); list fewer")
    rows, found = list(itertools.product(*grid.values())), []
    build = getattr(instances, family.replace("-", "_"))
    for arms in sizes:
        bandit = build(arms, **dict(zip(grid, np.transpose(rows), strict=True)), rewards=rewards)
        for row, means, gaps in zip(rows, bandit.means, bandit.gaps, strict=True):
            values = ",".join(f"{n}={naming.as_text(x)}" for n, x in zip(grid, row, strict=True))
            found.append(Instance(f"{family}:arms={arms},{values}", means, gaps))
    return found


def _from_prior(text: str, arms: int | None, rewards: Family) -> Instance:
    law = named_means(text, arms, rewards)
    noise = None if rewards.is_scaled else 1.0
    prior = InstancePrior(lambda key: rewards.from_means(law(key), noise))
    draws = prior.draw(jax.random.split(jax.random.key(0)))
    means, gaps = (np.asarray(x[0], float) for x in (draws.means, draws.gaps))
    sigma = float(prior.sigma) if rewards.is_scaled else None
    return Instance(f"prior:{text},arms={len(means)}", means, gaps, law, sigma, prior.is_wide)


def _from_means(rows: list[list[float]], rewards: Family) -> list[Instance]:
    sizes = np.array([len(row) for row in rows])
    return _by_size(
        sizes, [""] * len(rows), lambda x: rewards.from_means([rows[i] for i in x], 1.0)
    )


def _from_table(
    table: ArmTable, stem: str, keys: SpecKeys, rewards: Family, require_room: Callable
) -> list[Instance]:
    require_room(len(table.arms))
    found = _by_size(table.arms, table.found.labels or [stem], lambda x: table.bandit(rewards, x))
    sigmas = table.own_sigmas(rewards) if keys.sigma is None else None
    return [
        x._replace(
            arm_names=table.names(i) or (), sigma=None if sigmas is None else float(sigmas[i])
        )
        for i, x in enumerate(found)
    ]


def _by_size(
    sizes: np.ndarray, labels: list[str], build: Callable[[Any], Bandit]
) -> list[Instance]:
    """Return an instance for each row, building all rows of one length together for speed."""
    found: dict[int, Instance] = {}
    for size in np.unique(sizes):
        bandit = build(rows := np.flatnonzero(sizes == size))
        arrays = (np.atleast_2d(x) for x in (bandit.means, bandit.gaps))
        found |= {i: Instance(labels[i], *x) for i, *x in zip(rows, *arrays, strict=True)}
    return [found[i] for i in range(len(sizes))]


def _labelled(batch: list[Instance], entry: InstanceKeys) -> list[Instance]:
    labels = entry.label or [x.label for x in batch]
    if (entry.family or entry.prior) and entry.label and len(labels) == 1 < len(batch):
        labels = [f"{labels[0]}:{x.label.partition(':')[2]}" for x in batch]
    if len(labels) != len(batch):
        raise KeyFault(f"label must be text for each of the {len(batch)} instances", "label")
    return [x._replace(label=label) for x, label in zip(batch, labels, strict=True)]


def _with_default_labels(found: list[Instance]) -> Iterator[Instance]:
    """Yield the instances, and label any that has no label by its means or its number."""
    taken: set[str] = set()
    for number, instance in enumerate(found, 1):
        label = instance.label or default_label(instance.means, number, taken)
        if label in taken:
            raise BadValue(f"two instances are labelled {label!r}; rename or remove one")
        taken.add(checks.label(label))
        yield instance._replace(label=label)


def default_label(means: np.ndarray, number: int, taken: set[str]) -> str:
    label = f"({', '.join(map(naming.as_text, means[:_LONGEST_LABEL]))})"
    return label if len(label) <= _LONGEST_LABEL and label not in taken else f"instance {number}"
