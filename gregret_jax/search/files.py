"""Save and load a `WorstCase` as .npz, with no pickle. docs/store.md has the format."""

import dataclasses
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gregret_jax import __version__, naming
from gregret_jax._support.arrays import PerArm
from gregret_jax._support.errors import BadValue
from gregret_jax._support.tracing import digest_of
from gregret_jax.bounds.certified.certificate import Certificate, Prior
from gregret_jax.bounds.record import Bound
from gregret_jax.engines.identity import policy_fingerprint
from gregret_jax.objectives.base import Loss, objective_of
from gregret_jax.objectives.transforms import TRANSFORMS
from gregret_jax.policies import POLICIES, Policy, files
from gregret_jax.records.identity import family_identity, full_name, g_identity
from gregret_jax.rewards import Family
from gregret_jax.rewards.classes import law_parameters
from gregret_jax.rewards.family import FAMILIES
from gregret_jax.search.climb import History

#: Format 2 adds a rival. A file without one is still written in format 1.
FORMAT_VERSION, _RIVAL = 2, "against_"
# The names of the arrays that set each arm's law start with this.
_LAW = "law_"
_PLAIN = ("horizon", "regret", "stderr", "final_runs", "engine", "settled", "attained", "dominated")
_SIDES = ("lower_certificate", "upper_certificate")
_PROBES = 32
_UNCHECKED = "its hypotheses hold, which the release that saved it did not establish"


class Absent:
    """A placeholder for a user's code, which a saved file does not hold."""

    def __init__(self, text: str, argument: str, **known: Any) -> None:
        vars(self).update(known)
        self._text = f"<{text}, which is your own code; pass it to WorstCase.load as {argument}=>"

    def __repr__(self) -> str:
        return self._text

    def __call__(self, *_: Any) -> Any:
        raise BadValue(f"cannot call {self!r}")


def save(worst: Any, path: str | os.PathLike) -> None:
    for part in (worst.policy, worst.g, worst.bandit, worst.against):
        if isinstance(part, Absent):
            raise BadValue(f"cannot save {part!r}")
    policy, arrays = files.policy_contents(worst.policy)
    header = {
        **{name: getattr(worst, name) for name in (*_PLAIN, "notes")},
        "format_version": 1 if worst.against is None else FORMAT_VERSION,
        "content": "worst case",
        "release": __version__,
        "problem": worst._problem(),
        "policy": policy,
        "g": full_name(worst.g),
        "g_check": worst._g_check,
        "traces": _traces(worst.bandit, worst.horizon, policy=worst.policy, against=worst.against),
        "conditions": {side: x.conditions for side in _SIDES if (x := getattr(worst, side))},
        "bounds": [dataclasses.astuple(bound) for bound in worst.bounds],
    }
    if worst.against is not None:
        header["against"], theirs = files.policy_contents(worst.against)
        arrays |= {_RIVAL + name: x for name, x in theirs.items()}
    arrays |= {"means": worst.means, "gaps": worst.gaps}
    arrays |= {_LAW + name: x for name, x in law_parameters(worst.bandit).items()}
    arrays |= {f"history_{name}": x for name, x in vars(worst.history).items()}
    for side in _SIDES:
        proof = getattr(worst, side)
        header[side] = proof and [proof.value, proof.method, proof.confidence, proof.notes]
        if proof and proof.prior:
            arrays |= {f"{side}_{name}": x for name, x in proof.prior._asdict().items()}
    files.write_archive(path, json.dumps(header, default=lambda x: x.item()), arrays)


def fields_in(
    path: str | os.PathLike, policy: Any, g: Any, rewards: Any, against: Any
) -> dict[str, Any]:
    """Read a saved worst case and return its fields, checking any code that the user passes."""
    header, arrays = files.read_archive(Path(path).expanduser(), "worst case", FORMAT_VERSION)
    problem, means, gaps = header["problem"], arrays["means"], arrays["gaps"]

    def restored(name: str, like: Any, prefix: str = "") -> Any:
        if like is None and not files.is_built_in(header[name]):
            return Absent(problem[name], name)
        own = {x.removeprefix(prefix): y for x, y in arrays.items() if x.startswith(prefix)}
        return files.policy_from(header[name], own, path, like)

    policy = restored("policy", policy)
    if "against" in header:
        against = restored("against", against, _RIVAL)
    elif against is not None:
        raise BadValue(f"{path} is of a search without a rival; leave against out")
    if g is None:
        is_known = naming.is_built_in(header["g"])
        g = naming.transform(header["g"]) if is_known else Absent(problem["g"], "g")
    elif not _is_the_saved_g(g, header, gaps):
        raise BadValue(
            f"{path} is for g = {header['g']}, and this {full_name(g)} computes something else; "
            "pass the g that was searched, or leave g out"
        )
    bandit: Any = Absent(problem["rewards"], "rewards", means=means, gaps=gaps, arms=len(means))
    if rewards is not None or problem["rewards"].partition(":")[0] in FAMILIES:
        family = Family.of(problem["rewards"] if rewards is None else rewards)
        if str(family).rpartition(".")[2] != problem["rewards"].rpartition(".")[2]:
            raise BadValue(f"{path} is for rewards {problem['rewards']}, got {family}; pass those")
        laws = {x.removeprefix(_LAW): PerArm(y) for x, y in arrays.items() if x.startswith(_LAW)}
        bandit = family.with_parameters(laws).restored(means, gaps, problem["sigma"])
    saved = header.get("traces", {})
    given = _traces(bandit, header["horizon"], policy=policy, against=against)
    for name in sorted(given.keys() & saved.keys()):
        if saved["jax"] == given["jax"] and given[name] != saved[name]:
            raise BadValue(
                f"{path} is for {problem[name]} as it was saved, and the {name} given computes "
                "something else; pass the code that was searched, or leave it out"
            )
    fields = {name: header[name] for name in _PLAIN} | dict.fromkeys(_SIDES)
    for side in filter(header.get, _SIDES):
        *numbers, notes = header[side]
        parts = [np.asarray(arrays[key]) for x in Prior._fields if (key := f"{side}_{x}") in arrays]
        value, method, confidence = numbers
        prior, conditions = Prior(*parts) if parts else None, _conditions(header, side)
        fields[side] = Certificate(value, method, confidence, prior, tuple(notes), conditions)
    if "identities" not in problem:
        problem |= _earlier_extent(header, arrays)
    history = {x.name: arrays[f"history_{x.name}"] for x in dataclasses.fields(History)}
    return fields | {
        "policy": policy,
        "against": against,
        "g": g,
        "bandit": bandit,
        "notes": tuple(header["notes"]),
        "bounds": tuple(Bound(*record) for record in header["bounds"]),
        "history": History(**history),
        "_saved_problem": problem,
        "_g_check": header.get("g_check"),
    }


def _tracer() -> str:
    """Return the library versions as text. Traces made by other versions are not comparable."""
    return f"{jax.__version__}, gregret-jax {__version__}, python 3.{sys.version_info.minor}"


def _traces(bandit: Any, horizon: int, **policies: Any) -> dict[str, str]:
    """Return digests of the policies' and the family's traced code, to check on loading.

    Code with a callback has a new digest each time, and is left out.
    """
    found = {"jax": _tracer()}
    if isinstance(bandit, Absent):
        return found
    family = Family.of(bandit)
    tracers: dict[str, Callable] = {"rewards": lambda: family_identity(family)}
    for name, policy in policies.items():
        if isinstance(policy, Policy):
            size = bandit.arms, family, horizon
            tracers[name] = lambda x=policy, size=size: policy_fingerprint(x, *size).digest
    with jax.enable_x64(False):
        return found | {name: x for name, trace in tracers.items() if (x := trace()) == trace()}


def g_check(g: Loss, horizon: int, gaps: np.ndarray) -> dict[str, Any]:
    """Return data by which to recognise g on loading: some values, and a digest of its trace.

    The digest is exact, but holds for only one set of library versions.
    """
    probes = np.append(np.unique(gaps)[-_PROBES:], gaps.max() * np.geomspace(1e-3, 1, _PROBES))
    values = objective_of(g).table(probes, np.round(np.geomspace(1, horizon, 8)))
    # A g with a callback has a new identity each time, so its trace cannot be checked later.
    trace = identity if (identity := g_identity(g)) == g_identity(g) else None
    return {"values": values.ravel().tolist(), "trace": trace, "jax": _tracer()}


def _is_the_saved_g(g: Loss, header: dict[str, Any], gaps: np.ndarray) -> bool:
    """Return whether g is the saved one, by its name, its trace or its values."""
    if naming.is_built_in(header["g"]) or not (saved := header.get("g_check")):
        # A function of the user's may have moved to another module.
        names = (
            x if naming.is_built_in(x) else x.rpartition(".")[2]
            for x in (full_name(g), header["g"])
        )
        return len(set(names)) == 1
    given = g_check(g, header["horizon"], gaps)
    if saved["trace"] and saved["jax"] == given["jax"]:
        return saved["trace"] == given["trace"]
    values = given["values"], saved["values"]
    return len(values[0]) == len(values[1]) and np.allclose(*values, 1e-6, 0)


def _conditions(header: dict[str, Any], side: str) -> tuple[str, ...]:
    """Return a saved certificate's conditions, plus one if its release could have been wrong."""
    saved = tuple(header.get("conditions", {}).get(side, ()))
    g, policy = header["g"], header["policy"]
    if "conditions" in header:
        is_sound = naming.is_built_in(g)
        is_sound &= files.is_built_in(policy) or side == "lower_certificate"
    else:
        # A release that saved no conditions only sampled g, and took a trained table for a
        # symmetric one.
        is_sound = g.partition(":")[0] in TRANSFORMS.keys() - {"piecewise"}
        is_sound &= policy["kind"] in POLICIES or side == "lower_certificate"
    is_sound &= header["problem"]["rewards"].partition(":")[0] in FAMILIES
    # Files name their release from 0.4.0 on, when certificates became sound for a user's code.
    return saved if is_sound or "release" in header else (*saved, _UNCHECKED)


def _earlier_extent(header: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """Return the identities for an old file that saved none.

    Whatever the file leaves unknown is taken to differ from every other file's.
    """
    own = digest_of([arrays["history_regret"], arrays["means"]])
    is_known = naming.is_built_in(header["g"])
    identities = {"g": g_identity(naming.transform(header["g"])) if is_known else own}
    if not any("gap_range" in str(record) for record in header["bounds"]):
        return {"identities": identities}
    return {"gap_range": "not saved", "identities": identities | {"gap_range": own}}
