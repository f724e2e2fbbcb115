"""Results kept on disk by joblib, under keys of our own."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypeVar

from joblib import Memory
from sklearn.utils.validation import check_memory

from skvision._runtime.fingerprint import versions
from skvision._runtime.identity import identity
from skvision._runtime.types import StrPath

T = TypeVar("T")
CacheFolder: TypeAlias = "StrPath | Memory | None"


def cached(memory: CacheFolder, key: Callable[[], object], compute: Callable[[], T]) -> T:
    """Return ``compute()``, from `memory` if it ran before with this key and these versions."""
    if memory is None:
        return compute()

    # Made anew each time: joblib records a function that it knows in its first folder only, and
    # other processes would then miss the entries in a second one.
    def result(key: str, compute: Callable[[], T]) -> T:
        return compute()

    folder = str(Path(memory).expanduser()) if isinstance(memory, str | PathLike) else memory
    stored = check_memory(folder).cache(result, ignore=["compute"], verbose=0)
    found: T = stored(identity(key(), versions()), compute)
    return found
