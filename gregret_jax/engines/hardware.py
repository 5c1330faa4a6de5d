"""The devices and cores at hand, and the layout that suits them."""

import os
import re

import jax

from gregret_jax._support import checks


def devices() -> tuple[jax.Device, ...]:
    """Return every local device, or the one that the user chose with `jax.default_device`."""
    chosen = jax.default_device.value
    if chosen is None or isinstance(chosen, str):
        return tuple(jax.local_devices(backend=chosen))
    return (chosen,)


def platform() -> str:
    return devices()[0].platform


def wants_fusion() -> bool:
    """Return whether to lay work out for an accelerator. GREGRET_LAYOUT can override this."""
    asked = os.environ.get("GREGRET_LAYOUT") or "auto"
    asked = checks.one_of("GREGRET_LAYOUT", asked, ["auto", "cpu", "accelerator"])
    if jax.config.values["jax_disable_jit"]:
        return False
    return platform() != "cpu" if asked == "auto" else asked == "accelerator"


def layout_platform() -> str:
    """Return the platform whose branch of a `platform_dependent` suits the current layout."""
    if not wants_fusion():
        return "cpu"
    return "cuda" if platform() == "cpu" else platform()


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def worker_count() -> int:
    """Return how many threads play tiles. Each keeps one tile on every device."""
    return 1 if wants_fusion() or platform() != "cpu" else max(core_count() // len(devices()), 1)


def compiler_options() -> dict[str, int | str] | None:
    if devices()[0].platform != "cpu":
        return None
    return {
        # XLA stops at 256-bit vectors by default, even on CPUs that have wider ones.
        "xla_cpu_prefer_vector_width": 512,
        # Every core has a tile already, so splitting an operation over threads only adds waiting.
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    }


def is_out_of_memory(error: Exception) -> bool:
    """Return whether an error means that memory ran out.

    XLA raises a `JaxRuntimeError` in a program's first call, and a `ValueError` in later ones.
    """
    said = re.search("RESOURCE_EXHAUSTED|out of memory", str(error), re.IGNORECASE)
    is_from_xla = isinstance(error, jax.errors.JaxRuntimeError | ValueError) and said is not None
    return is_from_xla or isinstance(error, MemoryError)
