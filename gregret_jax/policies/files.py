"""Policies in .npz files, with a JSON header and no pickle. docs/minimax.md has the format."""

import dataclasses
import io
import json
import os
import re
import zipfile
from collections.abc import Set
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gregret_jax._support import lookup
from gregret_jax._support.arrays import per_arm
from gregret_jax._support.errors import BadValue
from gregret_jax._support.outputs import note_input, write_output
from gregret_jax.policies import KINDS, WRAPPERS
from gregret_jax.policies.base import Policy, require_single
from gregret_jax.policies.fields import is_hyperparameter, leaves_of, one_of_batch

FORMAT_VERSION, SUFFIX = 1, ".npz"
_PROBES = [-1.3, 0.4, 2.1]


def save_policy(policy: Policy, path: str | os.PathLike) -> None:
    """Write a policy's numbers and weights to a file whose name ends in .npz."""
    require_single(policy, "save_policy")
    header, arrays = policy_contents(policy)
    write_archive(path, json.dumps({"format_version": FORMAT_VERSION, **header}), arrays)


def policy_contents(policy: Policy) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the JSON header and the arrays that describe a policy in a file."""
    leaves = [leaf for leaf in leaves_of(policy) if leaf.role != "constant"]
    header = {
        "kind": lookup.name_of(type(policy), KINDS),
        "leaves": [[leaf.name, leaf.role] for leaf in leaves],
        "constants": _constants(policy),
        "structure": _structure(policy),
    }
    if type(policy) in WRAPPERS.values():
        header["wraps"] = policy_contents(vars(policy)["policy"])[0]
    return header, {f"arr_{i}": leaf.value for i, leaf in enumerate(leaves)}


def write_archive(path: str | os.PathLike, header: str, arrays: dict[str, Any]) -> None:
    path = Path(path).expanduser()
    if path.suffix.lower() != SUFFIX:
        raise BadValue(f"the file's name must end in {SUFFIX}, got {str(path)!r}")
    content = io.BytesIO()
    np.savez_compressed(content, **arrays, header=header)
    write_output(path, content.getvalue())


def load_policy(path: str | os.PathLike, like: Policy | None = None) -> Policy:
    """Read a policy that `save_policy` wrote.

    A file holds no code, and reading it imports none. For a class of your own, pass `like`, an
    instance with the same structure, whose numbers and weights are replaced.
    """
    return policy_from(*read_archive(Path(path).expanduser(), "policy", FORMAT_VERSION), path, like)


def policy_from(
    header: dict[str, Any], held: dict[str, Any], path: str | os.PathLike, like: Policy | None
) -> Policy:
    """Return the policy for a file's header and arrays, by filling in `like` if it is given."""
    arrays = [held[f"arr_{i}"] for i in range(len(header["leaves"]))]
    names = [name for name, _ in header["leaves"]]
    values = [
        x.item() if not x.ndim and role == "number" else x
        for x, (_, role) in zip(arrays, header["leaves"], strict=True)
    ]
    if like is None:
        if not is_built_in(header):
            raise BadValue(
                f"{path} holds a {header['kind']}, which is not built in; pass an instance as "
                f"like, or on the command line write {header['kind']}@{path}"
                if "wraps" not in header
                else f"{path} wraps a policy that is not built in; pass such a wrapper as like"
            )
        roles = dict(header["leaves"])
        fields = {
            n: per_arm(x) if roles[n] == "per arm" else x
            for n, x in zip(names, values, strict=True)
        }
        return _built(header, fields)
    require_single(like, "load_policy")
    _require_same(
        "class",
        path,
        header["kind"].rpartition(".")[2],
        lookup.name_of(type(like), KINDS).rpartition(".")[2],
    )
    # Ignore an option that a later release added, if it is off.
    constants = {
        x: y for x, y in _constants(like).items() if x in header["constants"] or y is not False
    }
    _require_same("constants", path, header["constants"], constants)
    for name, saved in header.get("structure", {}).items():
        _require_same(name, path, saved, _structure(like).get(name))
    expected = [(x.name, np.shape(x.value)) for x in leaves_of(like) if x.role != "constant"]
    _require_same("arrays", path, [*zip(names, map(np.shape, values), strict=True)], expected)
    build, _ = one_of_batch(like)
    return build(values)


def is_built_in(header: dict[str, Any]) -> bool:
    return header["kind"] in KINDS and ("wraps" not in header or is_built_in(header["wraps"]))


def _built(header: dict[str, Any], fields: dict[str, Any]) -> Policy:
    own = {name: x for name, x in (header["constants"] | fields).items() if "." not in name}
    if "wraps" in header:
        inner = {name.partition(".")[2]: x for name, x in fields.items() if "." in name}
        own["policy"] = _built(header["wraps"], inner)
    return lookup.build(KINDS[header["kind"]], **own)


def _constants(policy: Policy) -> dict[str, Any]:
    """Return the policy's plain constants, which loading checks and does not replace."""
    found = {x.name: x.value for x in leaves_of(policy) if x.role == "constant"}
    static = (x.name for x in dataclasses.fields(policy) if x.metadata.get("static"))
    found |= {name: getattr(policy, name) for name in static}
    lists = (x.name for x in dataclasses.fields(policy) if x.type == lookup.WHOLE_NUMBERS)
    plain = {name: x for name, x in found.items() if isinstance(x, str | int | float)}
    return plain | {name: list(found[name]) for name in lists if found.get(name)}


def _structure(tree: Any, name: str = "policy") -> dict[str, str]:
    """Return, as text by path, the static fields, classes and functions that loading checks."""
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        found = {name: type(tree).__name__}
        for field in dataclasses.fields(tree):
            value, inner = getattr(tree, field.name), f"{name}.{field.name}"
            is_static = field.metadata.get("static")
            found |= {inner: _as_text(value)} if is_static else _structure(value, inner)
        return found
    found = {}
    for path, leaf in jax.tree.leaves_with_path(tree, dataclasses.is_dataclass):
        inner = name + jax.tree_util.keystr(path)
        if dataclasses.is_dataclass(leaf):
            found |= _structure(leaf, inner)
        elif not is_hyperparameter(leaf):
            found[inner] = _as_text(leaf)
    return found


def _as_text(value: Any) -> str:
    """Return a value as text. A function is shown by some values, since lambdas share a name."""
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_as_text, value))})"
    if not callable(value) or isinstance(value, type):
        return re.sub(
            r" at 0x\w+", "", repr(sorted(value, key=repr) if isinstance(value, Set) else value)
        )
    try:
        values = np.asarray(value(jax.numpy.array(_PROBES)), float)
    except Exception:
        return getattr(value, "__name__", type(value).__name__)
    return f"<a function with the values {', '.join(f'{x:.3g}' for x in values.ravel())}>"


def _require_same(what: str, path: str | os.PathLike, saved: Any, given: Any) -> None:
    if saved != given:
        raise BadValue(
            f"{path} has the {what} {saved}, and the policy to fill has {given}; build that one as "
            "the saved one was built"
        )


def read_archive(path: Path, content: str, known: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a file's header and arrays, or raise if it is not this kind of `content`.

    `known` is the latest format version that can be read.
    """
    note_input(path)
    try:
        raw = io.BytesIO(path.read_bytes())
    except OSError as error:
        raise BadValue(
            f"cannot read the {content} {path}: {error.strerror}; check its path"
        ) from None
    try:
        with zipfile.ZipFile(raw) as archive:
            # Verify the zip's checksums first, since NumPy can stop reading before it reaches them.
            is_whole = archive.testzip() is None and not any(x.comment for x in archive.infolist())
        raw.seek(0)
        with np.load(raw, allow_pickle=False) as file:
            arrays = dict(file) if is_whole else {}
        header = json.loads(arrays.pop("header").item())
        version, held = header["format_version"], header.get("content", "policy")
    except Exception:
        # One wrong bit can make the zip, zlib or npy reader raise nearly anything.
        raise BadValue(f"{path} is damaged, or is not a saved {content}; save it again") from None
    if held != content:
        reader = "load_policy" if held == "policy" else "WorstCase.load"
        raise BadValue(f"{path} holds a {held}, not a {content}; open it with gr.{reader}")
    if version not in range(1, known + 1):
        raise BadValue(
            f"{path} has {content} format {version}, and this release reads format {known}; "
            "upgrade gregret-jax"
        )
    return header, arrays
