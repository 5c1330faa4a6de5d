"""Text files, compressed or not, in the encodings that editors and spreadsheets save."""

import bz2
import codecs
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import chardet

from gregret_jax._support.errors import BadValue
from gregret_jax._support.outputs import note_input

MAX_BYTES = 200_000_000
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_CURE = "save it as UTF-8 text, or for a table set encoding"


def _only_member(path: Path, mode: str) -> IO[bytes]:
    archive = zipfile.ZipFile(path)
    names = [x for x in archive.namelist() if not (x.endswith("/") or x.startswith("__MACOSX"))]
    if len(names) != 1:
        raise BadValue(f"{path} holds {len(names)} files; unpack it, and name the one to read")
    return archive.open(names[0])


_OPENERS: dict[str, Callable] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def read_text(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """Return the file's text, with line feeds and no byte-order mark, and its encoding."""
    note_input(path)
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadValue(f"cannot read {path}: {cause}; check the path and the file") from None
    if len(raw) > MAX_BYTES:
        raise BadValue(f"{path} holds more than the limit of {MAX_BYTES:,} bytes; split it")
    encoding = (
        encoding
        or chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=len(raw) + 1)["encoding"]
    )
    if encoding is None:
        raise BadValue(f"{path} is a workbook, or is in no usual encoding; {_CURE}")
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        raise BadValue(f"{path} is not {encoding} at byte {error.start:,}; {_CURE}") from None
    except LookupError:
        raise BadValue(
            f'encoding must be one such as "cp1251" or "gbk", got {encoding!r}'
        ) from None
    if "\0" in text:
        raise BadValue(f"{path} holds a NUL character, so it may be damaged; save it as UTF-8 text")
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    # ASCII is UTF-8 too, whichever other encoding it was taken for.
    return text, "utf-8" if text.isascii() else codecs.lookup(encoding).name
