"""Support for Dask. joblib does the scheduling."""

import multiprocessing
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from joblib import parallel_config
from joblib.parallel import effective_n_jobs, get_active_backend

from skvision._runtime.extras import require


def in_dask_worker() -> bool:
    """Whether this thread runs a task of a cluster, whose work should then stay here."""
    try:
        sys.modules["distributed"].get_worker()
    except (KeyError, ValueError, AttributeError):
        return False
    return True


def local_cluster_set_limits() -> bool:
    """Whether this process's thread limits are those that a `LocalCluster` meant for its workers.

    Dask puts them into the environment before it starts a worker, and never takes them out.
    """
    config = sys.modules.get("dask.config")
    is_worker = multiprocessing.current_process().name != "MainProcess" or in_dask_worker()
    if config is None or is_worker:
        return False
    limits = config.get("distributed.nanny.pre-spawn-environ", {})
    return "OMP_NUM_THREADS" in limits and all(
        os.environ.get(name) == str(value) for name, value in limits.items() if value is not None
    )


def _unwrapped(wrapper: partial[None]) -> object:
    return wrapper.args[0]


def remote_jobs(n_jobs: int | None) -> int:
    """The number of workers to request from the caller's joblib backend."""
    return n_jobs or get_active_backend()[1] or -1


def share(value: object, n_jobs: int) -> object:
    """Under Dask, send a value once for all tasks that take the result as an argument.

    It becomes a task of its own. Unlike scattered data, that outlives a worker.
    """
    client = getattr(get_active_backend()[0], "client", None)
    # joblib runs the tasks of a one-thread cluster here, where nothing would fetch a shared value.
    if client is None or in_dask_worker() or effective_n_jobs(n_jobs) == 1:
        return value
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Dask would search a container for tasks, but does not look inside a `partial`.
        return client.submit(_unwrapped, partial(print, value), pure=False)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send joblib's work to the Dask scheduler at this address, if there is one."""
    if address is None:
        yield
        return
    distributed = require("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Cannot reach a Dask scheduler at {address}. To start one, run: dask scheduler"
        ) from error
    with client, parallel_config(backend="dask", n_jobs=-1, wait_for_workers_timeout=30):
        yield
