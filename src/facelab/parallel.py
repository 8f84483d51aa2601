"""Thread pools for work that releases the GIL (decoding, OpenCV, Numba, BLAS), and resource limits."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import psutil
from threadpoolctl import ThreadpoolController

_CGROUP_MEMORY_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")
_BUFFERED_RESULTS_PER_THREAD = 8


def get_core_count() -> int:
    """Return OMP_NUM_THREADS, which the joblib launcher sets for each worker, or else the usable cores."""
    return int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or joblib.cpu_count())


def get_available_memory() -> int:
    """Return the available bytes, at most the container's limit."""
    byte_count = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        byte_count = min(byte_count, int(_CGROUP_MEMORY_LIMIT_PATH.read_bytes()))
    return byte_count


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread, for a block in which a thread pool already uses all cores."""
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    """Return a controller of the loaded BLAS libraries. It is cached, since finding them is slow."""
    import scipy.linalg  # noqa: F401  (SciPy loads a second BLAS)

    return ThreadpoolController()


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` in order, with a bounded buffer of results. The default is a thread per core."""
    thread_count = thread_count or get_core_count()
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=_BUFFERED_RESULTS_PER_THREAD * thread_count)


class ResourceBudget:
    """A weighted semaphore: `with budget(amount):` waits until `amount` of the capacity is free.

    A request for more than the capacity waits until it is the only one.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._reserved = 0
        self._condition = threading.Condition()

    @contextmanager
    def __call__(self, amount: int) -> Iterator[None]:
        with self._condition:
            self._condition.wait_for(lambda: not self._reserved or self._reserved + amount <= self._capacity)
            self._reserved += amount
        try:
            yield
        finally:
            with self._condition:
                self._reserved -= amount
                self._condition.notify_all()
