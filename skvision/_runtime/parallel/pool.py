"""A pool of threads that keeps working after the main thread has ended.

The standard library's refuses work from then on, though a server's threads may run for days.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class ThreadPool(Executor):
    """Up to `size` threads, started as work arrives. Its user must shut it down."""

    def __init__(self, size: int, initializer: Callable[[], object] = lambda: None) -> None:
        self._size, self._initializer, self._cancelled = size, initializer, False
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def _serve(self) -> None:
        try:
            self._initializer()
        finally:  # the jobs are done in any case, since somebody waits for them
            while job := self._jobs.get():
                job()
                del job  # an idle thread must not keep the job's arrays alive
            # Each passes the signal on: Ctrl-C may have kept a thread out of `_threads`.
            self._jobs.put(None)

    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        future: Future[R] = Future()

        def job() -> None:
            if self._cancelled:
                future.cancel()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        if len(self._threads) < self._size:
            thread = threading.Thread(target=self._serve, daemon=True)
            thread.start()
            self._threads.append(thread)
        self._jobs.put(job)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._cancelled = cancel_futures
        self._jobs.put(None)
        for thread in self._threads if wait else ():
            thread.join()
