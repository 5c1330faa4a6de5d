"""The folder of a sweep. docs/store.md describes its format.

Files appear whole or not at all, are named by their checksum, and are never changed. So any number
of processes can share a folder without locks.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from gregret_jax._support.errors import BadValue
from gregret_jax._support.files import again_if_stale, read_shared, write_atomically

FORMAT_VERSION = 1
_INDEX = "gregret-store.json"
_NAME = re.compile(r"[\w-]+\.([0-9a-f]{16})\.nc")
_ABANDONED_SECONDS = 24 * 3600


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def check_format(version: object, path: Path) -> None:
    if version != FORMAT_VERSION:
        raise BadValue(
            f"{path} has store format {version}, and this release reads format {FORMAT_VERSION}; "
            "upgrade gregret-jax"
        )


class Store:
    """The folder that holds a sweep's studies and results."""

    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder).expanduser()
        if self.folder.exists() and not self.folder.is_dir():
            raise BadValue(f"{self.folder} is a file; name a folder for the results")
        #: The study that was run last, if that is known.
        self.latest = self._read_index()
        #: The files that failed their checksum.
        self.damaged: list[Path] = []

    def _read_index(self) -> str | None:
        path = self.folder / _INDEX
        try:
            index = json.loads(read_shared(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            index = None
        if isinstance(index, dict) and isinstance(index.get("format_version"), int):
            check_format(index["format_version"], path)
            if isinstance(index.get("latest"), str):
                return index["latest"]
        warnings.warn(f"{path} is damaged; the next sweep writes it again", stacklevel=4)
        return None

    def files(
        self, subfolder: str, prefix: str = "", matters: Callable[[Path], bool] = lambda path: True
    ) -> Iterator[Path]:
        """Yield, by name, the intact files that `matters` accepts. Corrupt ones go in `damaged`."""
        folder = self.folder / subfolder
        for name in sorted(again_if_stale(os.listdir)(folder)) if folder.is_dir() else []:
            if name.startswith(prefix) and (match := _NAME.fullmatch(name)):
                # Another process may have just moved the file to damaged/.
                with contextlib.suppress(FileNotFoundError):
                    if not matters(folder / name):
                        continue
                    if _checksum(read_shared(folder / name)) != match[1]:
                        self.damaged.append(folder / name)
                        continue
                    yield folder / name

    def add(self, subfolder: str, stem: str, content: bytes) -> None:
        self._write(self.folder / subfolder / f"{stem}.{_checksum(content)}.nc", content)

    def mark_latest(self, study: str) -> None:
        if study != self.latest:
            index = {"format_version": FORMAT_VERSION, "latest": study}
            self._write(self.folder / _INDEX, json.dumps(index).encode())
            self.latest = study

    def append(self, name: str, line: str) -> None:
        with self._writing(), open(self.folder / name, "a", encoding="utf-8") as file:
            file.write(line + "\n")

    def check_writable(self) -> None:
        """Raise if the folder cannot be written to, before any work is done that would be lost."""
        probe = self.folder / f".{uuid.uuid4().hex}.probe.tmp"
        self._write(probe, b"probe")
        probe.unlink()

    def tidy(self) -> None:
        """Set damaged files aside, and delete what killed writers left long ago."""
        with self._writing():
            for path in self.damaged:
                (self.folder / "damaged").mkdir(exist_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    again_if_stale(path.replace)(self.folder / "damaged" / path.name)
            for path in self.folder.glob("parts/.*.tmp"):
                with contextlib.suppress(FileNotFoundError):
                    if time.time() - again_if_stale(path.stat)().st_mtime > _ABANDONED_SECONDS:
                        path.unlink()

    def discard(self, subfolder: str) -> None:
        shutil.rmtree(self.folder / subfolder, ignore_errors=True)

    def _write(self, path: Path, content: bytes) -> None:
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"cannot write to {self.folder}: {error.strerror or error}. Finished results are "
                "kept; free space or make it writable, then run the same command again"
            ) from error


class StoreError(OSError):
    """An error in writing to a sweep's folder, which stops the sweep."""
