"""The netCDF files of a store: a study's axes, and parts of its results.

xarray writes them. h5py reads the parts, since xarray takes 20 times as long to open a file.
"""

import functools
import importlib.metadata
import io
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import jax
import numpy as np
import xarray as xr
from xarray.backends import H5NetCDFStore

from gregret_jax import __version__, naming
from gregret_jax._support.errors import BadValue
from gregret_jax._support.files import again_if_stale
from gregret_jax.engines import hardware
from gregret_jax.objectives.base import Loss, Objective, objective_of
from gregret_jax.objectives.transforms import batch_shape, losses
from gregret_jax.records.identity import family_identity, g_identity
from gregret_jax.sweeps import methods
from gregret_jax.sweeps.store import FORMAT_VERSION, check_format
from gregret_jax.sweeps.study import Instance, Study

#: The library versions, on which the id of a cell with a user's code also depends.
TRACER = f"gregret-jax {__version__} on JAX {jax.__version__}"
#: Older parts store `swap_rarity` as an integer, in units of 1 / `RARITY_STEPS` nats.
RARITY_STEPS = 64


class Contents(NamedTuple):
    """Which runs of which cells a part holds."""

    cells: list[str]
    first_run: int
    runs: int
    #: Whether a later release has corrected the method that computed them.
    outdated: bool = False


def encode(variables: Mapping[str, Any], **attributes: Any) -> bytes:
    """Return the bytes of a netCDF file with these variables and attributes.

    It is built in memory, so that a full disk is an ordinary error and a worker needs no disk.
    """
    made_by = {"format_version": FORMAT_VERSION, "versions": _versions()}
    content = io.BytesIO()
    # Avoid `to_netcdf`, which on a Dask worker asks the scheduler for a lock that is not needed.
    with H5NetCDFStore.open(content, mode="w", lock=False) as file:
        xr.Dataset(variables, attrs=made_by | attributes).dump_to_store(file)
    return content.getvalue()


def encode_part(contents: Contents, variables: Mapping[str, Any], **attributes: Any) -> bytes:
    """Return the bytes of a part: some cells' results, and how they were computed."""
    devices = hardware.devices()
    device = f"{len(devices)} x {devices[0].device_kind} ({platform.machine()})"
    return encode(
        {"cell": ("cell", np.array(contents.cells, "S")), **variables},
        first_run=contents.first_run,
        runs=contents.runs,
        method=methods.VERSION,
        device=device,
        **attributes,
    )


@functools.cache
def _versions() -> str:
    libraries = [
        f"{x} {importlib.metadata.version(x)}" for x in ("jax", "jaxlib", "optax", "numpy")
    ]
    return ", ".join(
        [f"gregret-jax {__version__}", *libraries, f"python {platform.python_version()}"]
    )


@again_if_stale
def read_contents(path: Path) -> Contents:
    """Return which runs of which cells the part at `path` holds."""
    with _opened(path) as file:
        check_format(file.attrs["format_version"].item(), path)
        names = np.ascontiguousarray(file["cell"][()])
        cells = [row.tobytes().decode() for row in names]
        kind = methods.PartKind(
            family=file.attrs["rewards"].partition(":")[0],
            policy=file["policy"].asstr()[0],
            g=file["g"].asstr()[0] if "climb" in file else None,
            has_scores="scores" in file,
            read_pulls=lambda: file["pulls"][:, :, -1],
        )
        outdated = methods.is_outdated(np.asarray(file.attrs.get("method", 1)).item(), kind)
        return Contents(cells, file.attrs["first_run"].item(), file.attrs["runs"].item(), outdated)


@again_if_stale
def read_variables(path: Path, names: Iterable[str]) -> dict[str, Any]:
    """Return a file's variables or attributes by name, leaving out those that it lacks."""

    def read(item: Any) -> Any:
        return (item.asstr() if h5py.check_string_dtype(item.dtype) else item)[()]

    with _opened(path) as file:
        held = [name for name in names if name in file or name in file.attrs]
        return {name: read(file[name]) if name in file else file.attrs[name] for name in held}


@again_if_stale
def traced_with(path: Path) -> str:
    """Return the library versions with which the study at `path` identified a user's code."""
    with _opened(path) as file:
        return file.attrs.get("traced_with", "a release that knew your code by its bytecode")


def _opened(path: Path) -> h5py.File:
    # Open without a lock, since files never change and many cluster file systems have no locks.
    return h5py.File(path, "r", locking=False)


def encode_study(study: Study) -> bytes:
    """Return the bytes of a study's file: its axes, settings and cell ids, which `load` reads."""
    axes = study.axes
    shape = tuple(map(len, axes.values()))
    variables: dict[str, Any] = {
        **axes,
        "g": [g.label for g in study.transforms],
        "policy_text": ("policy", [naming.describe(policy.value) for policy in study.policies]),
        "g_text": ("g", [naming.describe(g.value) for g in study.transforms]),
        "g_id": ("g", [g_identity(g.value) for g in study.transforms]),
        "cell": (tuple(axes), np.array([cell.id for cell in study.cells], "S").reshape(shape)),
        "seed": (tuple(axes), np.reshape([cell.seed for cell in study.cells], shape)),
    }
    quantities = [objective_of(g.value).quantity for g in study.transforms]
    if set(quantities) != {Objective.quantity}:
        variables["quantity"] = ("g", quantities)
    if study.kind == "simulate":
        variables |= _instance_variables(study.instances)
        gaps = variables["gaps"][1]
        variables["loss"] = (
            ("g", "instance", "arm"),
            [loss_table(g.value, gaps) for g in study.transforms],
        )
        is_stored = np.zeros((len(study.instances), len(study.transforms)), bool)
        for row, instance in zip(is_stored, study.instances, strict=True):
            row[study.scored(instance)] = True
        variables |= {"is_stored": (("instance", "g"), is_stored)} if is_stored.any() else {}
        if any(x.sigma for x in study.instances):
            sigmas = [x.sigma or study.sigmas[0] for x in study.instances]
            variables["assumed_sigma"] = ("instance", sigmas)
        variables["round"] = (("horizon", "checkpoint"), list(map(study.rounds, study.horizons)))
    settings = {name: getattr(study, name) for name in ("kind", "title", "spec", "runs")}
    options = study.search_settings(naming.label)
    settings["rewards"] = str(study.rewards)
    settings["rewards_id"] = family_identity(study.rewards)
    return encode(
        variables,
        study=study.id,
        traced_with=TRACER,
        base_seed=study.seed,
        engine=study.engine,
        **settings,
        **{name: int(x) if isinstance(x, bool) else x for name, x in options.items()},
    )


def _instance_variables(instances: list[Instance]) -> dict[str, Any]:
    arms = [len(instance.means) for instance in instances]
    means, gaps = np.full((2, len(instances), max(arms)), np.nan)
    for row, instance in enumerate(instances):
        if not instance.prior:
            means[row, : arms[row]], gaps[row, : arms[row]] = instance.means, instance.gaps
    by_arm = ("instance", "arm")
    variables = {"arms": ("instance", arms), "means": (by_arm, means), "gaps": (by_arm, gaps)}
    if any(instance.arm_names for instance in instances):
        names = [[*x.arm_names, *[""] * (max(arms) - len(x.arm_names))] for x in instances]
        variables["arm_name"] = by_arm, names
    return variables


def loss_table(g: Loss, gaps: np.ndarray) -> np.ndarray:
    """Return g at each gap. NaN, which pads the instances with fewer arms, stays NaN."""
    if (plain := objective_of(g).additive_g) is None:
        return np.full(gaps.shape, np.nan)
    if shape := batch_shape(plain):
        raise BadValue(f"g must be one transform here, got a batch of shape {shape}; list each")
    table, present = np.full(gaps.shape, np.nan), ~np.isnan(gaps)
    table[present] = losses(plain, gaps[present]) if present.any() else 0
    return table


def read_study(path: Path) -> xr.Dataset:
    study = xr.load_dataset(path, engine="h5netcdf", driver_kwds={"locking": False})
    check_format(study.attrs["format_version"], path)
    return study.drop_encoding()
