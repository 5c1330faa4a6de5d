"""The JAX and BLAS settings that the library runs under, and the decorator for long calls."""

import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import jax
from jax.extend.backend import backends
from threadpoolctl import ThreadpoolController

from gregret_jax._support.constants import fresh_constants
from gregret_jax._support.progress import Display, is_in_a_notebook

_Function = TypeVar("_Function", bound=Callable)
_USUAL: dict[Any, Any] = {
    jax.numpy_rank_promotion: "allow",
    jax.numpy_dtype_promotion: "standard",
    jax.transfer_guard_host_to_device: "allow",
    jax.transfer_guard_device_to_host: "allow",
    jax.transfer_guard_device_to_device: "allow",
    jax.debug_nans: False,
    jax.debug_infs: False,
    jax.debug_key_reuse: False,
}
_CHANGED: list[Any] = [*_USUAL, jax.enable_x64, jax.default_device]
_thread_pools = functools.cache(ThreadpoolController)
_blas_owner = threading.RLock()
#: An event that is set when the outermost long call ends. It is None outside any.
call_ended = contextvars.ContextVar[threading.Event | None]("call_ended", default=None)


@contextlib.contextmanager
def _set(values: dict[Any, Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for setting, value in values.items():
            if setting.value != value:
                stack.enter_context(setting(value))
        yield


@contextlib.contextmanager
def usual_settings() -> Iterator[None]:
    """Suspend the strict and debugging settings. Also a decorator, for the public functions.

    The library broadcasts, mixes counts with floats, reads results back from the device, and marks
    unpulled arms with infinity and invalid runs with NaN. It looks for NaN in the results itself.
    """
    with _set(_USUAL), fresh_constants():
        yield


def with_present_settings(function: _Function) -> _Function:
    """Wrap `function` to run under the current JAX settings, even later or in another thread."""
    values = {setting: setting.value for setting in _CHANGED}

    def restored(*arguments: Any, **keywords: Any) -> Any:
        with _set(values):
            return function(*arguments, **keywords)

    return cast("_Function", restored)


def long_call(label: str) -> Callable[[_Function], _Function]:
    """Return a decorator for a slow public function, which shows its progress in a notebook.

    The function runs under `usual_settings`. If the user passes a `progress`, that replaces the
    display, and is called under the user's own settings.
    """

    def decorated(function: _Function) -> _Function:
        reports = "progress" in inspect.signature(function).parameters

        @functools.wraps(function)
        def called(*arguments: Any, **keywords: Any) -> Any:
            with contextlib.ExitStack() as stack:
                if keywords.get("progress") is not None:
                    keywords["progress"] = with_present_settings(keywords["progress"])
                elif is_in_a_notebook() and _is_outermost_in_the_main_thread():
                    display = stack.enter_context(Display(label))
                    keywords |= {"progress": display.clock.tell} if reports else {}
                if call_ended.get() is None:
                    # Keep BLAS to one thread: the matrices are small, and its idle threads would
                    # spin on busy cores.
                    stack.enter_context(one_blas_thread(_thread_pools()))
                    stack.callback(call_ended.reset, call_ended.set(ended := threading.Event()))
                    stack.callback(ended.set)
                with usual_settings():
                    return function(*arguments, **keywords)

        return cast("_Function", called)

    return decorated


def _is_outermost_in_the_main_thread() -> bool:
    return call_ended.get() is None and threading.current_thread() is threading.main_thread()


def stop_if_abandoned() -> None:
    """Raise in background work whose long call has ended, as at Ctrl-C. Long loops call this."""
    if (ended := call_ended.get()) and ended.is_set():
        raise concurrent.futures.CancelledError


@contextlib.contextmanager
def one_blas_thread(pools: ThreadpoolController) -> Iterator[None]:
    """Keep BLAS to one thread, unless another thread is doing that already.

    The limit can be the whole process's, so a second thread would save it and restore it for good.
    """
    with contextlib.ExitStack() as stack:
        if _blas_owner.acquire(blocking=False):
            stack.callback(_blas_owner.release)
            stack.enter_context(pools.limit(limits=1, user_api="blas"))
        yield


@contextlib.contextmanager
def float64_on_the_host() -> Iterator[None]:
    """Compute in float64 on the CPU, or on the default device if JAX_PLATFORMS omits the CPU."""
    with jax.enable_x64(True), on_the_host(), usual_settings():
        yield


def on_the_host() -> contextlib.AbstractContextManager:
    """Return a context that runs small work on the CPU, if JAX has a CPU back end."""
    present = (backend.local_devices()[0] for backend in backends().values())
    hosts = (device for device in present if device.platform == "cpu")
    return jax.default_device(next(hosts, jax.default_device.value))
