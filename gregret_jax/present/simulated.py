"""One interface for plotting a policy's runs, whether from `simulate` or from a loaded sweep."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from xarray import Dataset

from gregret_jax._support import checks
from gregret_jax._support.display import describe_repeats
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax.estimation.estimate import Estimate
from gregret_jax.estimation.runs import Runs
from gregret_jax.objectives.base import Loss
from gregret_jax.objectives.names import quantity_name
from gregret_jax.objectives.transforms import Identity
from gregret_jax.present import lines, style
from gregret_jax.records.rows import flags_of, rows_of

#: Runs, a dict of them by the policies' names, or what `load` gives.
Simulations: TypeAlias = Runs | Mapping[str, Runs] | Dataset
Label: TypeAlias = str | Sequence[str] | None


@dataclasses.dataclass(frozen=True)
class Played:
    """One entry of a batch of `Runs`."""

    runs: Runs
    index: tuple[int, ...]
    shape: tuple[int, ...]
    #: Calls a method of `runs`, by name, with g. All entries of the batch share its cache.
    of_batch: Callable[[str], Any]

    def _own(self, array: Any, axes: int) -> np.ndarray:
        """Return this entry of an array whose last `axes` axes are not batch axes."""
        return np.broadcast_to(array, self.shape + array.shape[array.ndim - axes :])[self.index]

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
        """Return the rounds, the mean regret and its standard error at each, and the flags."""
        curve, order = self.of_batch("curve"), np.argsort(np.asarray(self.runs.checkpoints))
        mean, stderr, flags = (self._own(x, 1)[order] for x in vars(curve).values())
        return (
            np.sort(np.asarray(self.runs.checkpoints)),
            mean,
            stderr,
            ["dominated"] if flags.any() else [],
        )

    def regrets(self) -> np.ndarray:
        return self._own(self.of_batch("regret"), 1)

    def best_pulls(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the checkpoints, and each run's pulls of a best arm by then, `[rounds, runs]`."""
        if (pulls := self.runs.checkpoint_pulls) is None:
            raise BadValue("these runs have no checkpoints; pass checkpoints= to simulate")
        gap_axes = 2 if self.runs._is_from_a_prior else 1
        is_best = self._own(self.runs.gaps == 0, gap_axes)[..., None, :]
        return np.asarray(self.runs.checkpoints), (self._own(pulls, 3) * is_best).sum(axis=-1).T


@dataclasses.dataclass(frozen=True)
class Stored:
    """One row of a loaded sweep."""

    data: Dataset
    row: Mapping[str, Any]

    def _own(self, name: str, cure: str = "load them with pulls=True") -> np.ndarray:
        if name not in self.data:
            raise BadValue(f"these results have no {name.replace('_', ' ')}; {cure}")
        array, axes = self.data[name], map(str, self.data["regret"].dims)
        return array.sel({axis: self.row[axis] for axis in axes if axis in array.dims}).values

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
        cure = "set checkpoints in the spec, and sweep"
        mean, stderr, rounds = (self._own(x, cure) for x in ("curve", "curve_stderr", "round"))
        if np.isnan(mean).any():
            return rounds[-1:], mean[-1:], stderr[-1:], flags_of(self.row)
        return np.append(0, rounds), np.append(0, mean), np.append(0, stderr), flags_of(self.row)

    def regrets(self) -> np.ndarray:
        if "run_regret" in self.data:
            found = self._own("run_regret")
        else:
            arms = len(self.row["gaps"])
            found = self._own("pulls")[:, :arms] @ self._own("loss")[:arms]
        return found[~np.isnan(found)]

    def best_pulls(self) -> tuple[np.ndarray, np.ndarray]:
        if not len(gaps := self.row["gaps"]):
            raise BadValue("under a prior a sweep does not keep each run's best arm; use simulate")
        pulls = self._own("checkpoint_pulls", "set checkpoints in the spec, and load pulls=True")
        pulls = pulls[~np.isnan(pulls[:, 0, 0]), :, : len(gaps)]
        return self._own("round"), (pulls @ (gaps == 0)).T


def simulated_rows(
    results: Simulations, g: Loss, label: Label, labels_each: bool = True
) -> pd.DataFrame:
    """Return a row for each policy and instance, whose `source` is a `Played` or a `Stored`.

    With `labels_each`, `label` has a name for each entry of a batch. Otherwise one name serves
    all.
    """
    if isinstance(results, Dataset):
        if type(g) is not Identity:
            raise BadType("a loaded sweep is drawn under its own g; pass another g to load")
        rows = lines.finished(rows_of(results))
        if rows.empty or "settled" in rows:
            raise BadValue("these results hold no finished simulation; pass a sweep of those")
        return rows.assign(source=[Stored(results, row) for row in rows.to_dict("records")])
    named: Any = results if isinstance(results, Mapping) else {None: results}
    if not named or not all(isinstance(each, Runs) for each in named.values()):
        kind = type(results).__name__
        raise BadType(f"cannot plot a {kind}; pass Runs, a dict of them, or what load returns")
    records = []
    for name, runs in named.items():
        estimate: Estimate = runs.estimate(g)
        shape = np.shape(estimate.mean)
        entries = list(np.ndindex(shape))
        of_batch = functools.cache(lambda method, runs=runs: getattr(runs, method)(g))
        own = [label] if isinstance(label, str) else label
        if name is None and labels_each and own is not None and len(own) != len(entries):
            raise BadValue(
                f"label must name each of the {len(entries)} lines, got {len(own)} names"
            )
        for number, index in enumerate(entries):
            source = Played(runs, index, shape, of_batch)
            gaps = np.zeros(0) if runs._is_from_a_prior else source._own(runs.gaps, 1)
            policy = own[number if labels_each else 0] if own else ""
            policy = policy if name is None else checks.label(str(name))
            numbers = (source._own(np.asarray(x), 0) for x in vars(estimate).values())
            record = dict[str, Any](zip(("regret", "stderr", "dominated"), numbers, strict=True))
            record.update(policy=policy, gaps=gaps, source=source, quantity=quantity_name(g))
            if name is not None and labels_each and len(entries) > 1:
                record["instance"] = f"{number}: gaps {describe_repeats(gaps, 3)}"
            records.append(record)
    # Keep the names as Python objects, since pandas's string type would turn `TeX` into plain
    # text.
    return pd.DataFrame(records).assign(
        policy=pd.Series([x["policy"] for x in records], dtype=object)
    )


def labelled(rows: pd.DataFrame, label: Any) -> list[tuple[str, Any]]:
    """Return each row's name for a legend, paired with its source."""
    if isinstance(rows["source"].iloc[0], Stored):
        found = lines.lines_of(rows).items()
        return [(style.joined([label, name]), line["source"].item()) for name, line in found]
    names = zip(
        rows["policy"], rows.get("instance", pd.Series("", rows.index)).fillna(""), strict=True
    )
    return list(zip(map(style.joined, names), rows["source"], strict=True))
