"""JAX's persistent compilation cache, in the user's cache folder."""

import contextlib
import glob
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import platformdirs

_MOST_BYTES = 256 * 2**20
_CACHE_WARNING = r"Error (reading|writing) persistent compilation cache entry for '(.*?)'"


def use_disk_cache() -> None:
    """Keep compiled code between processes, as the `gregret` command does.

    The code goes to `gregret` in the user's cache folder, which is kept under 256 MB, or to the
    folder that JAX has been given already. A damaged or read-only cache costs only time. This
    changes JAX's settings for the whole process.

    Compiled code can hold your data, such as the rewards of a log, so only you may open that
    folder. To keep nothing, set the environment variable JAX_ENABLE_COMPILATION_CACHE=false.
    """
    jax = sys.modules.get("jax")
    given = jax.config.jax_compilation_cache_dir if jax else os.getenv("JAX_COMPILATION_CACHE_DIR")
    folder = _own_folder()
    if given and Path(given) != folder:
        folder = None
    _absorb_warnings(folder)
    settings: dict[str, Any] = {"jax_persistent_cache_min_compile_time_secs": 0.02}
    if folder:
        settings |= {"jax_compilation_cache_dir": str(folder)}
        settings |= {"jax_compilation_cache_max_size": _MOST_BYTES}
    for name, value in settings.items():
        if not jax:
            # JAX reads these variables when it is imported. Importing it here would slow down
            # `--help`.
            os.environ[name.upper()] = os.getenv(name.upper()) or str(value)
        elif not os.getenv(name.upper()):
            jax.config.update(name, value)
    if jax:
        from jax.experimental.compilation_cache import compilation_cache

        # JAX decides at its first compilation whether it has a cache.
        compilation_cache.reset_cache()


def _own_folder() -> Path | None:
    """Create and return a private cache folder, or None if it cannot be written.

    Each kind of CPU has its own, since machines that share a home may not run each other's code.
    """
    import archspec.cpu

    with contextlib.suppress(OSError, RuntimeError):
        folder = platformdirs.user_cache_path("gregret") / archspec.cpu.host().name
        # Compiled code can hold a user's data, and whoever can write it can have it run.
        for each in folder.parent, folder:
            each.mkdir(0o700, parents=True, exist_ok=True)
            each.chmod(0o700)
        return folder if os.access(folder, os.W_OK) else None
    return None


def _absorb_warnings(folder: Path | None) -> None:
    """Hide JAX's warnings about damaged cache entries, and delete those entries from `folder`.

    A killed process can leave a half-written entry, which JAX would never replace.
    """
    show = warnings.showwarning

    def absorb(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        if not (match := re.match(_CACHE_WARNING, str(message))):
            return show(message, *arguments, **keywords)
        # JAX warns from inside its `except` block, so the error is still current. A lock that
        # timed out does not mean that an entry is damaged.
        if folder and not isinstance(sys.exception(), TimeoutError):
            with contextlib.suppress(OSError):
                for path in _suspects(folder, match[2] if match[1] == "reading" else None):
                    path.unlink()

    warnings.showwarning = absorb
    warnings.filterwarnings("always", _CACHE_WARNING)


def _suspects(folder: Path, unreadable: str | None) -> list[Path]:
    """Return the entries of an unreadable program, or else those that could make a write fail."""
    if unreadable:
        return list(folder.glob(f"{glob.escape(unreadable)}-*"))
    # JAX reads every entry's time stamp before it writes.
    entries = folder.glob("*-cache")
    return [x for x in entries if not x.with_name(x.name.removesuffix("cache") + "atime").exists()]
