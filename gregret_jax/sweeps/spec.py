"""From a TOML file or a mapping to a checked `Study`."""

import functools
import itertools
import json
import math
import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gregret_jax import naming
from gregret_jax._support.arrays import PerArm
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.text import read_text
from gregret_jax.engines.choice import engine_name
from gregret_jax.estimation.limits import runs_within_limit
from gregret_jax.objectives.base import objective_of, require_free_at_zero
from gregret_jax.objectives.transforms import batch_shape as g_batch
from gregret_jax.options import FINAL_RUNS, SPEC, SearchOptions, record_of
from gregret_jax.policies.base import batch_shape as policy_batch
from gregret_jax.policies.base import require_single
from gregret_jax.problem import Problem, checked_ranges
from gregret_jax.reading.keys import KeyFault
from gregret_jax.records.identity import g_identity, policy_identity
from gregret_jax.rewards import Bandit, Family, family_and_sigma
from gregret_jax.sweeps import spec_instances
from gregret_jax.sweeps.lines import at, place_of, syntax_error
from gregret_jax.sweeps.schema import NamedKeys, SpecKeys, within_limit
from gregret_jax.sweeps.study import MAX_ENTRIES, Named, Study, check_grid

_MAX_NAMED = 10_000


def read_spec(spec: str | os.PathLike | Mapping[str, Any]) -> Study:
    """Return the checked study for a TOML file or a dict."""
    try:
        return _read(spec)
    except RecursionError:
        raise BadValue("the spec's brackets are nested too deeply; no key needs over 3") from None


def _read(spec: str | os.PathLike | Mapping[str, Any]) -> Study:
    if isinstance(spec, Mapping):
        text = json.dumps(spec, indent=1, default=_as_json, ensure_ascii=False)
        name, lines, values, folder = "the spec", [], spec, Path()
    elif isinstance(spec, str | os.PathLike):
        path = Path(spec).expanduser()
        text, _ = read_text(path)
        name, lines, folder = str(path), text.split("\n"), path.parent
        try:
            values = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise BadValue(f"{name}, {syntax_error(lines, str(error))}") from None
    else:
        raise BadType(f"spec must be a TOML file's path or a dict, got a {type(spec).__name__}")
    try:
        return _study(SpecKeys.checked(values), text, folder)
    except KeyFault as error:
        raise BadValue(f"{name}{place_of(error.where, lines)}: {error}") from None


def _as_json(value: Any) -> Any:
    if isinstance(value, PerArm):
        return {"per_arm": value.values.tolist()}
    if isinstance(value, range) or hasattr(value, "__array__"):
        return np.asarray(within_limit("a list in the spec", value)).tolist()
    if isinstance(value, os.PathLike | type | Bandit):
        return str(value if isinstance(value, os.PathLike) else Family.of(value))
    return naming.describe(value)


def _study(keys: SpecKeys, text: str, folder: Path) -> Study:
    """Return the study that a spec's keys describe. Files are found from `folder`."""
    is_search = keys.kind == "search"
    if misplaced := keys.model_fields_set & (
        {"instances", "checkpoints"} if is_search else {"search"}
    ):
        name = min(misplaced)
        raise KeyFault(f'{name} does not go with kind = "{keys.kind}"; change one of them', name)
    if not is_search:
        with at("engine"):
            engine_name(keys.engine)
    tables = spec_instances.read_tables(keys, folder)
    with at("rewards"):
        rewards = spec_instances.family_of(keys, tables)
    options = _search_options(keys, folder)
    with at("search", "gap_range" if options["mean_range"] is None else "mean_range"):
        ranges = checked_ranges(options["gap_range"], options["mean_range"], rewards)
    with at("sigma"):
        rewards, noise = family_and_sigma(rewards, keys.sigma, ranges[1][1])
    shared: dict[str, Any] = {
        "policies": _named(keys, "policies", functools.partial(_policy, folder)),
        "sigmas": np.atleast_1d(noise).tolist(),
        "horizons": keys.horizon,
    }
    fits = functools.partial(check_grid, **{name: len(axis) for name, axis in shared.items()})
    transforms = _named(keys, "g", naming.transform)
    if is_search:
        search = _checked_search(keys, options, transforms, rewards, fits)
        own: dict[str, Any] = {
            "arms": keys.arms,
            "runs": search.runs,
            "search": search,
            "ranges": ranges,
        }
        width = max(*own["arms"], search.steps * search.starts)
    else:
        stops = keys.checkpoints.points
        instances = spec_instances.instances_of(keys, tables, rewards, fits)
        own = {"instances": instances, "runs": keys.runs or 1024, "checkpoints": stops}
        own["is_logarithmic"] = keys.checkpoints.log and stops > 1
        if all(instance.sigma for instance in instances):
            shared["sigmas"] = [max(instance.sigma or 0 for instance in instances)]
        arms = max(len(instance.means) for instance in instances)
        width = len(transforms) * max(arms, stops)
        counts = own["runs"] * stops * arms
        _limit("a cell", counts, 10 * MAX_ENTRIES, "lower runs or checkpoints", "runs")
    shared |= {name: getattr(keys, name) for name in ("kind", "title", "seed", "engine")}
    shared["read"] = [table.summary(rewards, noise, keys.sigma) for table in tables.values()]
    study = Study(spec=text, transforms=transforms, rewards=rewards, **shared, **own)
    entries = math.prod(map(len, study.axes.values())) * width
    _limit("the summaries", entries, MAX_ENTRIES, "shorten an axis, or split the spec")
    return study


def _limit(what: str, size: int, most: int, cure: str, *where: str) -> None:
    if size > most:
        raise KeyFault(
            f"{what} would hold {size:,} numbers, past the limit of {most:,}; {cure}", *where
        )


def _search_options(keys: SpecKeys, folder: Path) -> dict[str, Any]:
    """Return the checked value of each key under `[search]`."""
    options = {}
    for name, given in keys.search:
        with at("search", name):
            value = naming.option_value(name, given, functools.partial(_policy, folder))
            options[name] = SPEC[name].checked(name, value)
    return options


def _checked_search(
    keys: SpecKeys,
    options: dict[str, Any],
    transforms: list[Named],
    rewards: Family,
    fits: Callable,
) -> SearchOptions:
    """Return the options of a spec's searches, or raise if its grid cannot be searched."""
    if keys.arms is None:
        raise KeyFault("arms is missing; add it")
    with at("sigma"):
        Problem.checked(2, 1, None, rewards)
    with at("arms"):
        Problem.checked(max(keys.arms), 1, None, rewards)
        fits(transforms=len(transforms), arms=len(keys.arms))
    with at("g"):
        for g in transforms:
            require_free_at_zero(g.value)
    with at("runs"):
        search = record_of(SearchOptions, options | {"runs": keys.runs, "engine": keys.engine})
        runs_within_limit("runs", search.runs, 2, max(keys.arms), FINAL_RUNS)
    with at("search", "final_runs"):
        runs_within_limit("final_runs", search.final_runs or 2, 2, max(keys.arms))
    with at("search", "against"):
        if search.against is not None:
            require_single(search.against, "against")
    return search


def _policy(folder: Path, text: str, /, **parameters: Any) -> Any:
    """Return the policy that `text` names. A file's path is relative to the spec's `folder`."""
    if naming.is_file(text):
        like, file = naming.split_file(text)
        path = folder / Path(file).expanduser()
        text = f"{like}@{path}" if like else str(path)
    return naming.policy(text, **parameters)


def _named(keys: SpecKeys, key: str, parse: Callable[..., Any]) -> list[Named]:
    """Return the spec's policies or transforms, as `key` says, each with its label.

    An entry is a name, an object, or a table whose parameters may be lists.
    """

    def identity(x: Any) -> str:
        problem = 2, Family.of("gaussian"), max(keys.horizon)
        return g_identity(x) if key == "g" else policy_identity(x, *problem)

    found: dict[str, Named] = {}
    for number, entry in enumerate(getattr(keys, key)):
        with at(key, number):
            if isinstance(entry, NamedKeys):
                batch = _from_table(entry, parse)
            else:
                text = entry if isinstance(entry, str) else ""
                value = parse(text) if text else entry
                g_batch(objective_of(value).g) if key == "g" else policy_batch(value)
                batch = [Named(naming.label(value, text), value)]
            for named in batch:
                first = found.setdefault(named.label, named)
                if first is not named and identity(first.value) != identity(named.value):
                    raise BadValue(f"two of {key} are labelled {named.label!r}; rename one")
    return list(found.values())


def _from_table(keys: NamedKeys, parse: Callable[..., Any]) -> list[Named]:
    """Return a labelled policy or g for each combination of the table's parameters."""
    grid, found = keys.model_extra or {}, []
    if (size := math.prod(map(len, grid.values()))) > _MAX_NAMED:
        raise BadValue(f"{keys.name} has {size:,} settings, past the limit of {_MAX_NAMED:,}")
    for row in itertools.product(*grid.values()):
        setting = dict(zip(grid, row, strict=True))
        value = parse(keys.name, **setting)
        varied = [
            f"{x}={v if isinstance(v, str) else naming.as_text(v)}"
            for x, v in setting.items()
            if len(grid[x]) > 1
        ]
        given = keys.label and " ".join([keys.label, *varied])
        found.append(Named(given or naming.label(value, keys.name, grid), value))
    return found
