"""Run work in another thread, so that Ctrl-C need not wait for it."""

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from gregret_jax._support.settings import call_ended, with_present_settings

_Result = TypeVar("_Result")
#: The seconds between progress reports while a thread waits for a result.
POLL_SECONDS = 0.1


def in_background(
    work: Callable[..., _Result], *arguments: Any
) -> concurrent.futures.Future[_Result]:
    """Start `work` in a thread with the caller's JAX settings, and return its future.

    The thread can tell when the caller's call has ended. With jit disabled, the work runs at
    once in the calling thread, where a debugger can stop in it.
    """
    future, settled = concurrent.futures.Future[_Result](), with_present_settings(work)

    def run(ended: threading.Event | None) -> None:
        call_ended.set(ended)
        try:
            future.set_result(settled(*arguments))
        except BaseException as error:
            future.set_exception(error)

    if jax.config.values["jax_disable_jit"]:
        future.set_result(work(*arguments))
    else:
        # A pool would refuse work once the main thread has ended. A daemon thread that is inside
        # XLA at exit can abort the process.
        threading.Thread(target=run, args=[call_ended.get()], daemon=False).start()
    return future


def compiling_once(jitted: Callable) -> Callable:
    """Wrap a jitted function so that other threads wait during its first call.

    Otherwise JAX would compile it once for each of them.
    """
    lock, is_compiled = threading.RLock(), threading.Event()

    def call(*arguments: Any) -> Any:
        with contextlib.nullcontext() if is_compiled.is_set() else lock:
            result = jitted(*arguments)
        is_compiled.set()
        return result

    return call
