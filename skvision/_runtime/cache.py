"""Results kept on disk by joblib, under keys of our own."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypeVar

from joblib import Memory
from sklearn.utils.validation import check_memory

from skvision._runtime.fingerprint import file_fingerprint, versions
from skvision._runtime.identity import identity
from skvision._runtime.types import StrPath

T = TypeVar("T")
CacheFolder: TypeAlias = "StrPath | Memory | None"


def cached(memory: CacheFolder, key: Callable[[], object], compute: Callable[[], T]) -> T:
    """Return ``compute()``, from `memory` if it ran before with this key and these versions.

    Files that the key names must be unchanged too, except those that `compute` writes, like a log.
    """
    if memory is None:
        return compute()
    known = identity(key(), versions())

    def compute_with_inputs() -> tuple[T, dict[str, str]]:
        before = known.file_hashes()
        return compute(), dict(before.items() & known.file_hashes().items())

    # Made anew each time: joblib records a function that it knows in its first folder only, and
    # other processes would then miss the entries in a second one.
    def result(key: str, compute: Callable[[], object]) -> object:
        return compute()

    folder = str(Path(memory).expanduser()) if isinstance(memory, str | PathLike) else memory
    stored = check_memory(folder).cache(result, ignore=["compute"], verbose=0)
    found, inputs = stored(known.hash, compute_with_inputs)
    if not all(Path(it).is_file() and file_fingerprint(it) == inputs[it] for it in inputs):
        stored.call_and_shelve(known.hash, compute_with_inputs).clear()
        found, _ = stored(known.hash, compute_with_inputs)
    return found
