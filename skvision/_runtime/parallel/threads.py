"""How many threads a call may use, and limiting those of the libraries that it calls.

skvision parallelises over micro-batches and images, so BLAS and OpenCV run on one thread each
while a call is active. Their limits are process-wide; they are set by the first active call and
restored by the last.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, closing, contextmanager
from functools import cache, lru_cache
from numbers import Integral
from typing import Self, TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from skvision._runtime.clock import check_deadline
from skvision._runtime.parallel.cluster import (
    in_dask_worker,
    local_cluster_set_limits,
    remote_jobs,
    share,
)
from skvision._runtime.parallel.pool import ThreadPool
from skvision._runtime.parallel.workers import results_of

T = TypeVar("T")
R = TypeVar("R")

_local = threading.local()  # .team: the innermost Team; .limit: the value of `thread_limit`
_machine_cores = cache(joblib.cpu_count)
_LIMIT_AT_IMPORT = "" if local_cluster_set_limits() else os.environ.get("OMP_NUM_THREADS", "")


@cache
def keep_freed_memory() -> None:
    """Free one large, untouched block.

    glibc then serves smaller ones from its heap, as it does in any program that has used a large
    array. Until then each temporary array gets fresh pages, which can triple the time per image.
    """
    np.empty(31 * 2**20, np.uint8)


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> ThreadpoolController:
    """Find the native thread pools; the slow search is repeated only after new imports."""
    return ThreadpoolController()


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread, as far as this thread can."""
    with _libraries(len(sys.modules)).limit(limits=1):
        yield


class _ProcessLimit:
    """Counts the active calls. One keeper thread sets and restores, as threadpoolctl requires."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.calls = 0

    def __enter__(self) -> None:
        import cv2

        with self.lock:
            if self.calls == 0:
                with ExitStack() as undo:
                    undo.callback(cv2.setNumThreads, cv2.getNumThreads())
                    cv2.setNumThreads(1)
                    keeper = undo.enter_context(ThreadPool(1))
                    limit = single_threaded_libraries()
                    keeper.submit(limit.__enter__).result()
                    undo.callback(keeper.submit, limit.__exit__, None, None, None)
                    self.undo = undo.pop_all()
            self.calls += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.calls -= 1
            if self.calls == 0:
                self.undo.close()


_process = _ProcessLimit()


def check_n_jobs(n_jobs: object) -> None:
    """Raise unless joblib would accept `n_jobs`."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")


def _process_cores() -> int:
    """All cores, or the limit that joblib and Dask give their workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit and local_cluster_set_limits():
        limit = _LIMIT_AT_IMPORT
    cores: int = _machine_cores()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


def configured_backend() -> bool:
    """Whether the caller chose a joblib backend, such as Dask, and is not itself a worker."""
    backend, _ = get_active_backend(prefer="threads")
    return not (
        backend.nesting_level or getattr(backend, "uses_threads", False) or in_dask_worker()
    )


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Make ``n_jobs=None`` mean this many threads for the calls inside."""
    before = getattr(_local, "limit", None)
    _local.limit = threads or before
    try:
        yield
    finally:
        _local.limit = before


class Team:
    """The local threads of one call: a context manager with an ordered `map`."""

    def __init__(self, n_jobs: int | None) -> None:
        check_n_jobs(n_jobs)
        backend, configured = get_active_backend()
        self._outer: Team | None = getattr(_local, "team", None)
        if n_jobs is None and self._outer is not None:
            n_jobs = self._outer._fixed
        if n_jobs is None:
            n_jobs = getattr(_local, "limit", None)
        if n_jobs is None and not backend.nesting_level and not in_dask_worker():
            n_jobs = configured
        if n_jobs is not None and n_jobs < 0:
            n_jobs = max(1, _machine_cores() + 1 + n_jobs)
        self._fixed: int | None = n_jobs
        self._cores = _process_cores()

    @property
    def size(self) -> int:
        """The number of threads to use now. By default, concurrent calls share the cores."""
        return self._fixed or max(1, self._cores // max(1, _process.calls))

    def __enter__(self) -> Self:
        keep_freed_memory()
        with ExitStack() as stack:
            if self._outer is None:
                stack.enter_context(_process)
                stack.enter_context(single_threaded_libraries())
            self._pool = stack.enter_context(
                ThreadPool(self._fixed or self._cores, initializer=_limit_this_thread)
            )
            _local.team = self
            stack.callback(setattr, _local, "team", self._outer)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def map(self, function: Callable[[T], R], items: Sequence[T], most: int = 1 << 30) -> list[R]:
        """Apply a function on `most` threads at most, the caller's among them.

        joblib needs 10 ms for a round, too long for a training step.
        """
        results: dict[int, R] = {}
        waiting = list(reversed(range(len(items))))

        def work() -> None:
            try:
                while True:
                    try:
                        index = waiting.pop()
                    except IndexError:
                        return
                    check_deadline()
                    results[index] = function(items[index])
            finally:
                waiting.clear()  # after an error or Ctrl-C, the others take no further item

        helpers = [self._pool.submit(work) for _ in range(min(self.size, most, len(items)) - 1)]
        try:
            work()
        finally:
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)
        for helper in started:
            helper.result()
        return [results[index] for index in range(len(items))]


def _limit_this_thread() -> None:
    """Set the limits that are per thread, MKL's and OpenMP's. They end with the thread."""
    libraries = _libraries(len(sys.modules))
    libraries.select(internal_api=["mkl", "openmp"]).limit(limits=1)
    libraries.select(threading_layer="openmp").limit(limits=1)


def _in_worker(function: Callable[..., R], *arguments: object) -> R:
    with Team(1):
        return function(*arguments)


def parallel_map(
    function: Callable[..., R], tasks: Iterable[tuple[object, ...]], count: int, n_jobs: int | None
) -> Iterator[R]:
    """Yield ``function(*task)`` in order, on local threads or the caller's joblib backend."""
    remote = configured_backend() and n_jobs != 1
    workers = Team(n_jobs).size
    if count == 1 or (workers == 1 and not remote):
        for task in tasks:
            check_deadline()
            yield _in_worker(function, *task)
        return
    workers = remote_jobs(n_jobs) if remote else workers
    shared = share(function, workers) if remote else function
    calls = ((shared, *task) for task in tasks)
    with closing(results_of(_in_worker, calls, workers, local=not remote)) as results:
        for result in results:
            check_deadline()
            yield result
