"""`load`: put a store's parts together as labelled arrays."""

import collections
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from gregret_jax import naming
from gregret_jax._support import checks
from gregret_jax._support.errors import BadValue
from gregret_jax._support.settings import long_call
from gregret_jax.estimation import risk as tails
from gregret_jax.estimation import swaps
from gregret_jax.estimation.estimate import Estimate, at_least, linearised, summarize
from gregret_jax.objectives.base import Objective, charge, objective_of
from gregret_jax.objectives.transforms import TRANSFORMS
from gregret_jax.records.identity import g_identity
from gregret_jax.search.result import CERTIFICATE_FLAGS, NUMBERS, VERDICTS
from gregret_jax.sweeps import netcdf
from gregret_jax.sweeps.instance_bounds import with_instance_bounds
from gregret_jax.sweeps.store import Store

_ORIGIN = ("engine", "device", "versions")
# Pull counts are left out past this many, 2 GB as floats, unless they are asked for.
_MOST_COUNTS = 250_000_000
_REGRETS_AT_ONCE = 1_000_000
# The parameters that a search over each class of rewards stores for every arm.
_LAW_PARAMETERS = {"subgaussian": ("scale", "chance"), "bounded": ("low", "high")}
_OF_A_SIMULATION = (
    *("pulls", "scores", "weights", "weighted_pulls", "weighted_scores"),
    *("terms", "sectioned", "swap_rarity", "midway_loss", "one_run"),
)


class _Piece(NamedTuple):
    """One cell's results from one stored part."""

    first_run: int
    runs: int
    values: dict[str, Any]
    outdated: bool


@long_call("loading")
def load(
    folder: str | os.PathLike,
    *,
    g: Any = None,
    bounds: bool = False,
    pulls: bool | None = None,
    study: str | None = None,
    risk: float | None = None,
    outdated: bool = False,
    progress: Callable[[float], None] | None = None,
) -> xr.Dataset:
    """Return the results in a sweep's folder as an xarray `Dataset`, with NaN if unfinished.

    Args:
        g: transforms to score the stored pull counts with, in place of the spec's: one, a list,
            or a dict from labels. Each is a g or its command-line name.
        bounds: add each simulation's `instance_upper` and `asymptotic_rate`. A search always
            has its minimax bounds.
        pulls: whether to include every run's pull counts; by default, if they fit in 2 GB.
        study: the id of an earlier spec that was run in this folder. The default is the latest.
        risk: a level such as 0.95, at which to add each simulation's `quantile` and `cvar`.
        outdated: where a cell was computed again by a corrected method, give the old result.
            Either way, the variable `outdated` marks each result of such an old method.
        progress: called now and then with the fraction of the `bounds` that are done.
    """
    store = Store(folder)
    data = _study(store, study)
    if data.attrs["kind"] == "search":
        if g is not None:
            raise BadValue("a worst case belongs to its g; add the new g to the spec and sweep")
        if risk is not None:
            raise BadValue("a search keeps no runs, so it has no risk; simulate its instance")
        data = _with_searches(data, functools.partial(_pieces, data, store, outdated))
    else:
        data, transforms = (data, None) if g is None else _rescored(data, g)
        read = functools.partial(_pieces, data, store, outdated)
        data = _with_simulations(data, read, pulls, None if risk is None else checks.level(risk))
        if bounds:
            data = with_instance_bounds(data, transforms, progress or (lambda done: None))
    for path in store.damaged:
        warnings.warn(f"{path} is damaged and left out; run the sweep again", stacklevel=3)
    labels = ["policy_text", "g_text", "g_id", "quantity", "arm_name", "arms", "round"]
    return data.drop_vars(["cell", "is_stored"], errors="ignore").set_coords(
        [name for name in labels if name in data]
    )


def _study(store: Store, wanted: str | None) -> xr.Dataset:
    """Return the axes and settings of the `wanted` study, or else of the latest."""
    paths = {path.name.partition(".")[0]: path for path in store.files("studies")}
    wanted = wanted or store.latest or (next(iter(paths)) if len(paths) == 1 else None)
    if wanted in paths:
        data = netcdf.read_study(paths[wanted])
        return data.assign_attrs(other_studies=" ".join(sorted(paths.keys() - {wanted})))
    if store.damaged:
        raise BadValue(f"{store.damaged[0]} is damaged; run the sweep again to restore it")
    if not paths:
        raise BadValue(f"{store.folder} holds no results; name the folder given to --out")
    cause = f"has no study {wanted}" if wanted else "does not say which study is the latest"
    raise BadValue(f"{store.folder} {cause}; set study (--study) to one of {', '.join(paths)}")


def _rescored(data: xr.Dataset, g: Any) -> tuple[xr.Dataset, list]:
    """Return the study with the transforms `g` in place of its own, and those transforms."""
    g = g if isinstance(g, Mapping | list | tuple) else [g]
    entries = g.values() if isinstance(g, Mapping) else g
    transforms = [naming.transform(x) if isinstance(x, str) else x for x in entries]
    if not transforms:
        raise BadValue("g is empty; list at least one transform")
    is_additive = all(objective_of(x).additive_g is not None for x in transforms)
    if not is_additive or data["gaps"][:, 0].isnull().any():
        raise BadValue(
            "pull counts give no regret under a Timed g, another objective or a prior; add this g "
            "to the spec and sweep"
        )
    loss = [netcdf.loss_table(each, data["gaps"].values) for each in transforms]
    texts = [
        naming.describe(x) if type(x) in TRANSFORMS.values() else getattr(x, "__name__", "g")
        for x in transforms
    ]
    labels = list(map(str, g)) if isinstance(g, Mapping) else texts
    if len(set(labels)) < len(labels):
        raise BadValue(f"two of g have one name, in {labels}; pass a dict from labels")
    data = data.drop_dims("g").assign_coords(g=labels)
    data = data.assign(g_id=("g", list(map(g_identity, transforms))))
    return data.assign(g_text=("g", texts), loss=(("g", "instance", "arm"), loss)), transforms


def _pieces(
    data: xr.Dataset, store: Store, outdated: bool, names: tuple[str, ...]
) -> Iterator[tuple[tuple, list[_Piece]]]:
    """Yield each grid index that has results, with all its pieces. Each part is read once."""
    places = collections.defaultdict(list)
    for place, cell in np.ndenumerate(data["cell"].values):
        places[cell.decode()].append(place)
    parts: list[tuple[Path, netcdf.Contents]] = []
    for path in store.files("parts"):
        contents = netcdf.read_contents(path)
        if not places.keys().isdisjoint(contents.cells):
            parts.append((path, contents))
    unread = collections.Counter(cell for _, contents in parts for cell in contents.cells)
    waiting = collections.defaultdict(list)
    for path, contents in parts:
        arrays = netcdf.read_variables(path, names + _ORIGIN)
        for row, cell in enumerate(contents.cells):
            if cell in places:
                values = {name: x if name in _ORIGIN else x[row] for name, x in arrays.items()}
                waiting[cell].append(
                    _Piece(contents.first_run, contents.runs, values, contents.outdated)
                )
                unread[cell] -= 1
                if not unread[cell]:
                    pieces = waiting.pop(cell)
                    pieces = [piece for piece in pieces if piece.outdated == outdated] or pieces
                    yield from ((place, pieces) for place in places[cell])


class _Grid:
    """Arrays over the grid of cells, which are filled in one cell at a time."""

    def __init__(self, data: xr.Dataset, **sizes: int) -> None:
        self._data = data
        self._sizes = {str(name): size for name, size in data.sizes.items()} | sizes
        self._dimensions: dict[str, tuple] = {}
        self.arrays: dict[str, np.ndarray] = {}
        self.declare(_ORIGIN, "")
        self.declare(("runs",), 0)
        self.declare(("complete", "outdated"), False)

    def declare(self, names: tuple[str, ...], empty: Any, *dimensions: str) -> None:
        """Create arrays filled with `empty`, over the grid and these further dimensions."""
        for name in names:
            self._dimensions[name] = self._data["cell"].dims + dimensions
            shape = [self._sizes[dimension] for dimension in self._dimensions[name]]
            self.arrays[name] = np.full(shape, empty, object if empty == "" else None)

    def put(self, place: tuple, pieces: list[_Piece], **values: Any) -> None:
        """Store one cell's values. A value smaller than its slot leaves the padding as it is."""
        for name in _ORIGIN:
            self.arrays[name][place] = "; ".join(sorted({piece.values[name] for piece in pieces}))
        self.arrays["outdated"][place] = pieces[0].outdated
        for name in values.keys() & self.arrays.keys():
            self.arrays[name][*place, *map(slice, np.shape(values[name]))] = values[name]

    def dataset(self) -> xr.Dataset:
        return self._data.assign(
            {name: (self._dimensions[name], x) for name, x in self.arrays.items()}
        )


def _with_searches(data: xr.Dataset, read: Callable) -> xr.Dataset:
    """Return the study's dataset with the results of its searches added."""
    sizes = {"step": data.attrs["steps"], "start": data.attrs["starts"]}
    grid = _Grid(data, arm=int(data["arms"].max()), **sizes)
    groups: list[tuple] = [
        (NUMBERS, np.nan),
        ((*VERDICTS, *CERTIFICATE_FLAGS), False),
        (("notes", "certified_by"), ""),
        (("means", "gaps"), np.nan, "arm"),
        (("climb",), np.nan, "step", "start"),
    ]
    if names := _LAW_PARAMETERS.get(data.attrs["rewards"].partition(":")[0]):
        groups += [(("laws",), ""), (names, np.nan, "arm")]
    for group in groups:
        grid.declare(*group)
    for place, pieces in read(sum((group[0] for group in groups), ())):
        values = {name: x for name, x in pieces[0].values.items() if name not in _ORIGIN}
        values = _flags_of_an_old_search(values.get("certified_by", "")) | values
        grid.put(place, pieces[:1], **values, runs=pieces[0].runs, complete=True)
    return grid.dataset()


def _flags_of_an_old_search(certified_by: str) -> dict[str, bool]:
    """Return the flags that releases before 0.4.0 stored only as these fixed words."""
    return {"trivial": "upper: T max g" in certified_by, "conditional": "proved if" in certified_by}


def _with_simulations(
    data: xr.Dataset, read: Callable, keep_pulls: bool | None, level: float | None
) -> xr.Dataset:
    """Return the study's dataset with the regrets of its simulations added."""
    runs, stops = int(data.attrs["runs"]), data.sizes["checkpoint"]
    counts = data["cell"].size * runs * data.sizes["arm"] * stops
    if keep_pulls is None and counts > _MOST_COUNTS:
        cure = "pass pulls=True to load them, or pulls=False"
        warnings.warn(f"{counts:,} pull counts are left out; {cure}", stacklevel=4)
    grid = _Grid(data, run=runs)
    grid.declare(("regret", "stderr"), np.nan, "g")
    grid.declare(("dominated",), False, "g")
    grid.declare(("mean_pulls",), np.nan, "arm")
    if level is not None:
        grid.declare(("quantile", "quantile_stderr", "cvar", "cvar_stderr"), np.nan, "g")
        grid.declare(("thin_tail",), False, "g")
    if stops > 1:
        grid.declare(("curve", "curve_stderr"), np.nan, "g", "checkpoint")
    if keep_pulls or (keep_pulls is None and counts <= _MOST_COUNTS):
        grid.declare(("pulls",), np.nan, "run", "arm")
        if "is_stored" in data:
            grid.declare(("run_regret",), np.nan, "g", "run")
        if stops > 1:
            grid.declare(("checkpoint_pulls",), np.nan, "run", "checkpoint", "arm")

    loss, gaps = data["loss"].values, data["gaps"].values
    is_stored = (
        data["is_stored"].values if "is_stored" in data else np.zeros(loss.shape[1::-1], bool)
    )
    for place, pieces in read(_OF_A_SIMULATION):
        pieces = [piece for piece in pieces if piece.first_run < runs]
        if not pieces:
            continue
        pulls, stored = _joined(pieces, "pulls", runs), is_stored[place[1]]
        is_done = ~np.isnan(pulls[:, 0, 0])
        costs = loss[:, place[1], : pulls.shape[-1]]
        unseen = _unseen_regrets(pieces, pulls[:, -1], gaps[place[1]], costs, stored)
        if "one_run" in pieces[0].values:
            unseen[stored] = pieces[0].values["one_run"] / is_done.sum()
        plain, weighted = _Stored.of(pieces, "", runs), _weighted(pieces, runs)
        # Score a few transforms at a time, since every run's regret under all of them may not fit.
        groups = -(-len(loss) * stops * runs // _REGRETS_AT_ONCE)
        found, reported, sectioned = [], weighted or plain, np.zeros((len(loss), stops))
        if "terms" in (held := pieces[0].values) and stored.any():
            reported, sectioned[stored] = (
                reported._replace(scores=held["terms"].T),
                held["sectioned"].T,
            )
        for chosen in np.array_split(np.arange(len(loss)), min(groups, len(loss))):
            regrets = plain.regrets(costs, stored, chosen)
            samples = regrets
            if reported is not plain:
                terms = reported.regrets(costs, stored, chosen)
                samples = linearised(Objective(), terms, reported.weights)
            curve = at_least(summarize(samples), sectioned[chosen])
            found.append(_summaries(regrets, curve, unseen[chosen], level))
            if "run_regret" in grid.arrays:
                found[-1]["run_regret"] = regrets[:, -1]
        grid.put(
            place,
            pieces,
            **{name: np.concatenate([each[name] for each in found]) for name in found[0]},
            mean_pulls=plain.pulls[-1].mean(axis=0),
            pulls=pulls[:, -1],
            checkpoint_pulls=pulls,
            runs=is_done.sum(),
            complete=is_done.all(),
        )
    data = grid.dataset().assign_attrs({} if level is None else {"risk": level})
    return data if stops > 1 else data.drop_dims("checkpoint")


class _Stored(NamedTuple):
    """A cell's finished runs: either the plain ones or the weighted ones."""

    #: The pull counts, `[checkpoints, runs, arms]`.
    pulls: np.ndarray
    #: The regrets that pull counts do not give, `[stored g, checkpoints, runs]`.
    scores: np.ndarray | None
    weights: np.ndarray | None

    @classmethod
    def of(cls, pieces: list[_Piece], prefix: str, runs: int) -> Self:
        pulls = _joined(pieces, f"{prefix}pulls", runs)
        is_done, held = ~np.isnan(pulls[:, 0, 0]), pieces[0].values
        scores = _joined(pieces, f"{prefix}scores", runs)[is_done].T if "scores" in held else None
        weights = _joined(pieces, "weights", runs)[is_done] if prefix else None
        return cls(pulls[is_done].swapaxes(0, 1), scores, weights)

    def regrets(self, losses: np.ndarray, is_stored: np.ndarray, chosen: np.ndarray) -> Any:
        """Return each run's regret under the chosen transforms, `[chosen g, checkpoints, runs]`."""
        regrets = np.asarray(charge(losses[chosen], self.pulls, 1))
        if self.scores is not None:
            places = (is_stored.cumsum() - 1)[chosen[is_stored[chosen]]]
            regrets[is_stored[chosen]] = self.scores[places]
        return regrets


def _weighted(pieces: list[_Piece], runs: int) -> _Stored | None:
    """Return a cell's weighted runs, or None if it has none or their weights are all 1."""
    pieces = [piece for piece in pieces if np.any(piece.values.get("weights", 1) != 1)]
    return _Stored.of(pieces, "weighted_", runs) if pieces else None


def _joined(pieces: list[_Piece], name: str, runs: int) -> np.ndarray:
    """Return one variable of a cell's pieces as an array over all runs, with NaN if missing."""
    whole = np.full((runs, *pieces[0].values[name].shape[1:]), np.nan)
    for first, _, values, _ in pieces:
        block = values[name][: runs - first]
        whole[first : first + len(block)] = block
    return whole


def _unseen_regrets(
    pieces: list[_Piece], pulls: np.ndarray, gaps: np.ndarray, loss: np.ndarray, stored: np.ndarray
) -> np.ndarray:
    """Return, for each g, the regret of disasters too rare for the runs to show.

    It is 0 except for older parts, which stored `swap_rarity` in place of weighted runs.
    """
    pieces = [piece for piece in pieces if "swap_rarity" in piece.values]
    if not pieces:
        return np.zeros(len(loss))
    rarity, loss = _joined(pieces, "swap_rarity", len(pulls)) / netcdf.RARITY_STEPS, loss.copy()
    if stored.any():
        loss[stored] = pieces[0].values["midway_loss"]
    is_known = ~np.isnan(rarity[:, 0])
    known = rarity[is_known]
    return loss @ swaps.unseen_pulls(gaps[: pulls.shape[-1]], pulls[is_known], known.__getitem__)


def _summaries(regrets: Any, curve: Estimate, unseen: Any, level: float | None) -> dict[str, Any]:
    """Return one cell's estimates by name, and with a `level` its quantile and CVaR.

    `regrets` are those of the plain runs, `[g, checkpoints, runs]`.
    """
    last = swaps.widened(
        Estimate(*(x[:, -1] for x in (curve.mean, curve.stderr, curve.dominated))), unseen
    )
    found = {"curve": curve.mean, "curve_stderr": curve.stderr, "regret": last.mean}
    found |= {"stderr": last.stderr, "dominated": last.dominated}
    if level is None:
        return found
    for name, measure in {"quantile": tails.quantile, "cvar": tails.cvar}.items():
        tail = measure(regrets[:, -1], level)
        found |= {name: tail.mean, f"{name}_stderr": tail.stderr, "thin_tail": tail.dominated}
    return found
