"""Compiling the kernels once, and finding them again in later processes."""

import os
import sys
import threading
from functools import cache
from pathlib import Path

import joblib
import numba
from filelock import FileLock
from llvmlite import binding
from numba.core.caching import NullCache
from platformdirs import user_cache_path

from skvision._runtime.parallel.pool import ThreadPool
from skvision._runtime.progress import log
from skvision.nn._backends.compiled.jit import KERNELS, Group, Kernel, cpu_features

_lock, _loaded = threading.Lock(), set[Group]()
_COMPLETE = "complete-{}"  # the file that is written last for a group


@cache
def _folder() -> Path:
    """The cache folder for this version of the source, this compiler and this processor.

    Numba alone would miss a change in a function that a kernel calls from another file.
    """
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    stamps = [(str(path), path.stat().st_mtime, path.stat().st_size) for path in sources]
    target = numba.config.CPU_NAME or binding.get_host_cpu_name(), cpu_features()
    key = joblib.hash([stamps, sys.version, numba.__version__, target, numba.config.BOUNDSCHECK])
    return Path(numba.config.CACHE_DIR or user_cache_path("skvision"), f"kernels-{key}")


def is_compiled(group: Group = "networks") -> bool:
    """Whether a group was compiled before, so that `load_kernels` only has to load it."""
    return group in _loaded or os.access(_folder() / _COMPLETE.format(group), os.W_OK)


def _compile(kernel: Kernel) -> None:
    """Compile a kernel, unless its cache has it.

    Ctrl-C goes to the main thread, where it would be lost in one of the compiler's callbacks. So
    another thread compiles, and an interruption waits only for the current kernel.
    """
    with ThreadPool(1) as pool:
        pool.submit(kernel.dispatcher.compile, kernel.signature).result()


def _enable_caching(folder: Path, kernel: Kernel) -> None:
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        kernel.dispatcher.enable_caching()
    finally:
        numba.config.CACHE_DIR = users_folder


def _load_or_compile(folder: Path, group: Group) -> None:
    is_damaged = False
    for kernel in KERNELS[group]:
        _enable_caching(folder, kernel)
        try:
            _compile(kernel)
        except OSError:
            raise
        except Exception:  # unpickling a damaged file can raise anything
            if not is_damaged:
                log("The cached kernels are damaged, so they are being compiled again.")
            is_damaged = True
            kernel.dispatcher._cache.flush()
            _compile(kernel)


def _compile_into(folder: Path, group: Group) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not is_compiled(group):
        with FileLock(f"{folder}.lock"):  # of several first runs, one compiles and the others wait
            if not is_compiled(group):
                log(
                    f"Compiling the fast kernels for {group}. This happens once, and takes up to "
                    "half a minute."
                )
                _load_or_compile(folder, group)
                (folder / _COMPLETE.format(group)).touch()
                return
    _load_or_compile(folder, group)  # without the lock, so that many workers load at once


def load_kernels(group: Group = "networks") -> None:
    """Make a group of kernels ready to be called."""
    with _lock:
        if group in _loaded:
            return
        try:
            _compile_into(_folder(), group)
        except (OSError, RuntimeError) as error:  # the latter if files cannot be locked there
            log(
                f"Compiling the fast kernels for this run only, as they cannot be cached "
                f"({error}). Set NUMBA_CACHE_DIR to a writable folder."
            )
            for kernel in KERNELS[group]:
                kernel.dispatcher._cache = NullCache()
                _compile(kernel)
        for kernel in KERNELS[group]:
            kernel.dispatcher.disable_compile()  # other types are converted or refused at once
        _loaded.add(group)
