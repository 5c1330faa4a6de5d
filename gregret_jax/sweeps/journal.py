"""Keep a long search's simulations, so that a killed search replays them and carries on."""

import contextlib
import io
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gregret_jax import __version__
from gregret_jax.estimation.play import RunRequest, play
from gregret_jax.estimation.runs import PER_RUN, Runs
from gregret_jax.policies import Policy
from gregret_jax.sweeps import netcdf
from gregret_jax.sweeps.store import Store
from gregret_jax.sweeps.study import digest

SAVE_EVERY_SECONDS = 15.0
_ARRAYS = (*PER_RUN, "_evidence")


def folder_of(cell: str) -> str:
    return f"searching/{cell}"


class Journal:
    """Plays the runs of one cell's search, saves them, and replays them after a restart."""

    def __init__(self, store: Store, cell: str, policy: Policy) -> None:
        self._policy = policy
        self._store, self._folder, self._saved_at = store, folder_of(cell), time.monotonic()
        #: The saved runs of each call to `play`, as the bytes of an .npz file, by the call's
        #: digest.
        self._known: dict[str, np.ndarray] = {}
        self._fresh: dict[str, np.ndarray] = {}
        # The journal may vanish, since another process deletes it on finishing the same search.
        with contextlib.suppress(FileNotFoundError):
            for path in store.files(self._folder):
                saved = netcdf.read_variables(path, ("call", "size", "runs"))
                if "runs" in saved:
                    pieces = np.split(saved["runs"], np.cumsum(saved["size"])[:-1])
                    self._known |= zip(saved["call"], pieces, strict=True)

    def play(self, asked: RunRequest, progress: Callable[[float], None] | None = None) -> Runs:
        """Return the runs that were asked for, from the journal if they were played before."""
        inputs = [each.inputs() for each in asked.recordings]
        given = jax.random.key_data(asked.key), asked.bandit, inputs
        arrays = (np.asarray(x).tobytes() for x in jax.tree.leaves(given))
        # Tell a rival's calls from the policy's, since they have the same keys and instances.
        is_rival = asked.policy is not self._policy
        call = digest(__version__, is_rival, asked.runs, asked.first_run, *arrays)
        if call in self._known:
            saved: Any = dict(np.load(io.BytesIO(self._known.pop(call).tobytes())))
            return Runs(
                **{name: saved.get(name) for name in _ARRAYS},
                _timed=tuple(saved["timed"].tolist()),
                _sees_every_arm=asked.policy.full_information,
                gaps=asked.bandit.gaps,
                horizon=asked.horizon,
                engine=str(saved["engine"]),
            )
        played, content = play(asked, progress), io.BytesIO()
        held = {name: x for name in _ARRAYS if (x := getattr(played, name)) is not None}
        np.savez(content, engine=played.engine, timed=np.array(played._timed, str), **held)
        self._fresh[call] = np.frombuffer(content.getvalue(), np.uint8)
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self._save()
        return played

    def _save(self) -> None:
        variables = {
            "call": list(self._fresh),
            "size": ("call", list(map(len, self._fresh.values()))),
            "runs": ("byte", np.concatenate(list(self._fresh.values()))),
        }
        self._store.add(self._folder, "calls", netcdf.encode(variables))
        self._fresh, self._saved_at = {}, time.monotonic()
