"""Compiling the kernels once, and finding them again in later processes."""

import os
import shutil
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import joblib
import numba
from filelock import FileLock
from llvmlite import binding
from numba.core.caching import NullCache
from platformdirs import user_cache_path

from skvision._runtime.progress import log
from skvision.nn._backends.compiled.jit import KERNELS
from skvision.nn._backends.compiled.vectors import CPU_FEATURES

_lock, _loaded = threading.Lock(), threading.Event()
_COMPLETE = "complete"  # the file that is written last


@cache
def _folder() -> Path:
    """A folder for just this source, compiler and processor.

    Numba alone would miss a change in a function that a kernel calls from another file.
    """
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    stamps = [(str(path), path.stat().st_mtime, path.stat().st_size) for path in sources]
    target = numba.config.CPU_NAME or binding.get_host_cpu_name(), CPU_FEATURES
    key = joblib.hash([stamps, sys.version, numba.__version__, target, numba.config.BOUNDSCHECK])
    return Path(numba.config.CACHE_DIR or user_cache_path("skvision"), f"kernels-{key}")


def is_compiled() -> bool:
    """Whether `load_kernels` would take a moment only."""
    return _loaded.is_set() or os.access(_folder() / _COMPLETE, os.W_OK)


def _compile(folder: Path | None) -> None:
    """Compile each kernel, unless this folder has it."""
    users_folder = numba.config.CACHE_DIR
    for dispatcher, signature in KERNELS:
        if dispatcher.signatures:
            continue
        if folder is not None:
            numba.config.CACHE_DIR = str(folder)
            try:
                dispatcher.enable_caching()
            finally:
                numba.config.CACHE_DIR = users_folder
        else:
            dispatcher._cache = NullCache()
        dispatcher.compile(signature)
        dispatcher.disable_compile()  # other types are converted or refused, never waited for


def _compile_into(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):  # of several first runs, one compiles and the others load
        if (folder / _COMPLETE).exists():
            with suppress(Exception):  # unpickling a damaged file can raise anything
                return _compile(folder)
            log("The compiled kernels were damaged. Compiling them again, which takes a moment.")
        else:
            log("Compiling the fast kernels. This happens once, and takes up to half a minute.")
        shutil.rmtree(folder)
        folder.mkdir()
        _compile(folder)
        return (folder / _COMPLETE).touch()


def load_kernels() -> None:
    """Make all kernels ready to be called."""
    with _lock:
        if _loaded.is_set():
            return
        try:
            _compile_into(_folder())
        except OSError as error:
            log(
                f"Compiling the fast kernels for this run alone: they cannot be kept ({error}). "
                "Set NUMBA_CACHE_DIR to a folder that can be written."
            )
            _compile(None)
        _loaded.set()
