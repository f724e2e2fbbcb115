"""Running calls on whatever joblib backend is active, and leaving no worker behind."""

import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

import sklearn
from joblib.parallel import LokyBackend, get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from skvision._runtime.parallel.pool import ThreadPool

R = TypeVar("R")


def _wait_for_end_of(parent: int) -> None:
    if sys.platform == "win32":
        import _winapi

        handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
        _winapi.WaitForSingleObject(handle, _winapi.INFINITE)
    else:
        while os.getppid() == parent:  # an orphan gets another parent
            time.sleep(0.5)


def _start_worker(parent: int, folder: Path) -> None:
    """Enter the working directory of the process that a worker serves, and watch for its end."""

    def watch() -> None:
        _wait_for_end_of(parent)
        os._exit(1)

    os.chdir(folder)
    # A terminal sends Ctrl-C to the workers too. They ignore it, and their parent stops them.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class _SupervisedProcesses(LokyBackend):
    """joblib's usual worker processes, made to exit if their parent is killed."""

    def configure(self, *arguments: object, **options: object) -> int:
        # joblib reuses its workers only for the same arguments, so relative paths stay right.
        supervision = {"initializer": _start_worker, "initargs": (os.getpid(), Path.cwd())}
        return super().configure(*arguments, **(options | supervision))


def _on_threads(
    function: Callable[..., R], tasks: Iterable[tuple[object, ...]], count: int
) -> Generator[R, None, None]:
    """Unlike joblib's, these threads have all ended when the generator has."""
    settings, waiting = sklearn.get_config(), deque[Future[R]]()

    def call(task: tuple[object, ...]) -> R:
        with sklearn.config_context(**settings):
            return function(*task)

    pool = ThreadPool(count)
    try:
        for task in tasks:
            waiting.append(pool.submit(call, task))
            if len(waiting) > 2 * count:  # results must not pile up
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def results_of(
    function: Callable[..., R],
    tasks: Iterable[tuple[object, ...]],
    n_jobs: int,
    local: bool = False,
) -> Generator[R, None, None]:
    """Yield each ``function(*task)`` in order. With `local`, they run on threads here."""
    active, backend = get_active_backend()[0], None
    # joblib ignores `prefer=` once the caller has chosen a backend.
    if type(active) is not type(get_active_backend(prefer="threads")[0]):
        backend = _SupervisedProcesses(nesting_level=active.nesting_level)
        # joblib's processes are shut down with the main thread, which this one may outlive.
        local = local or threading.current_thread() is not threading.main_thread()
    if local or getattr(active, "uses_threads", False):
        yield from _on_threads(function, tasks, n_jobs)
        return
    form = "generator" if active.supports_return_generator else "list"
    calls = (delayed(function)(*task) for task in tasks)
    with warnings.catch_warnings():
        # joblib replaces a worker that has grown by 300 MB, between two tasks. Nothing is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        warnings.filterwarnings("ignore", ".*adjusting the input task iterator")
        yield from Parallel(n_jobs, backend=backend, return_as=form, batch_size=1)(calls)
