"""Where tasks run: in this process, or on a Dask cluster."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
from threadpoolctl import ThreadpoolController, threadpool_limits

from gregret_jax import __version__
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.settings import one_blas_thread
from gregret_jax.engines import tiling
from gregret_jax.sweeps.journal import Journal
from gregret_jax.sweeps.store import Store, StoreError
from gregret_jax.sweeps.tasks import SearchTask, Task

_CONNECT_SECONDS = 15
_POLL_SECONDS = 1.0
# Keep this many tasks queued for each worker thread, so that none is idle.
_QUEUED = 3

# Each task, with its result's bytes or the error that it raised.
Outcomes = Iterator[tuple[Task, bytes | Exception]]
# A callback that gets the work done so far on unfinished tasks, or None while there is no worker.
Watch = Callable[[float | None], None]


def _perform(task: Task, *arguments: Any) -> bytes:
    """Perform a task under fixed settings, and return the bytes of its results."""
    # A result must not depend on who computed it, and BLAS rounds a sum by how threads split it.
    with jax.enable_x64(False), one_blas_thread(ThreadpoolController()):
        return task.perform(*arguments)


def _perform_remotely(task: Task, version: str) -> bytes:
    """Perform a task on a Dask worker, which must have this `version` of the library."""
    if version != __version__:
        raise RuntimeError(f"a worker has gregret-jax {__version__}; install {version} there")
    # Limit BLAS to one thread for good. If a task restored the old limit, that would affect the
    # worker's other tasks.
    threadpool_limits(1, "blas")
    return _perform(task)


class InProcess:
    """Runs tasks one after another in this process."""

    def __init__(self, store: Store) -> None:
        self._store = store

    full_load = staticmethod(tiling.full_load)

    def run(self, queue: collections.deque[Task], watch: Watch) -> Outcomes:
        """Yield each task with its outcome. The caller may change `queue` between outcomes."""
        while queue:
            task = queue.popleft()
            yield task, self._attempt(task, watch)

    def _attempt(self, task: Task, watch: Watch) -> bytes | Exception:
        """Return the task's results or its error. An error in writing to the store is raised."""
        try:
            arguments: list[Any] = [lambda done: watch(done * task.cost)]
            if isinstance(task, SearchTask):
                arguments.append(Journal(self._store, task.cells[0].id, task.search.policy).play)
            return _perform(task, *arguments)
        except StoreError:
            raise
        except Exception as error:
            return error


class Cluster:
    """Runs tasks on a Dask cluster. Results return by the network, so no shared disk is needed."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self.full_load = functools.cache(self._ask_a_worker)

    def _ask_a_worker(self, arms: int) -> int:
        """Return how many simultaneous runs on so many arms fill a worker."""
        return self._client.submit(tiling.full_load, arms, pure=False).result()

    def run(self, queue: collections.deque[Task], watch: Watch) -> Outcomes:
        """Yield each task with its outcome as it ends. The caller may change `queue` meanwhile."""
        ended = threading.Event()
        running: dict[Any, Task] = {}
        try:
            while queue or running:
                if self._client.status != "running":
                    raise ConnectionError(
                        "lost the scheduler. Finished results are kept; run the same command again"
                    )
                threads = sum(self._client.nthreads().values())
                while queue and len(running) < _QUEUED * max(threads, 1):
                    # Use a partial, or Dask would search the task's contents for futures.
                    call = functools.partial(_perform_remotely, queue[0], __version__)
                    future = self._client.submit(call, pure=False)
                    future.add_done_callback(lambda _: ended.set())
                    running[future] = queue.popleft()
                ended.wait(_POLL_SECONDS)
                ended.clear()
                watch(0.0 if threads else None)
                for future in [future for future in running if future.done()]:
                    try:
                        outcome = future.result()
                    except Exception as error:
                        outcome = error
                    if self._client.status == "running":
                        yield running.pop(future), outcome
        finally:
            if self._client.status == "running":
                self._client.cancel(list(running))


@contextlib.contextmanager
def executor_for(scheduler: Any, store: Store) -> Iterator[InProcess | Cluster]:
    """Yield the executor for a `scheduler`, which is None, a Dask client or an address."""
    if scheduler is None:
        yield InProcess(store)
    elif not isinstance(scheduler, str):
        yield Cluster(scheduler)
    else:
        with _connect(scheduler) as client:
            yield Cluster(client)


def check_scheduler(scheduler: Any) -> None:
    if scheduler is None or hasattr(scheduler, "nthreads"):
        return
    # Dask would start a cluster of its own for an empty address.
    if not (isinstance(scheduler, str) and scheduler.strip()):
        raise BadType(f"scheduler must be an address or a dask Client, got {scheduler!r}")


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise BadValue('a scheduler needs Dask; run pip install ".[dask]" in a clone') from None
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ConnectionError(
            f"no Dask scheduler answered at {address} in {_CONNECT_SECONDS} s; check the address"
        ) from None
