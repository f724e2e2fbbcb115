"""Results kept on disk, under keys of our own and with checksums.

They lie as `joblib.Memory` lays its own, so that its `clear` and `reduce_size` apply to them.
"""

import hashlib
import pickle
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import BinaryIO, TypeAlias, TypeVar, cast

import joblib
from joblib import Memory

from skvision._runtime.files import atomic_write
from skvision._runtime.fingerprint import file_fingerprint, versions
from skvision._runtime.identity import identity
from skvision._runtime.types import StrPath

T = TypeVar("T")
CacheFolder: TypeAlias = "StrPath | Memory | None"


def check_memory(memory: object) -> None:
    """Raise unless this can be a cache."""
    if not (memory is None or isinstance(memory, str | PathLike) or hasattr(memory, "cache")):
        raise ValueError(f"memory must be a folder, a joblib.Memory or None; got {memory!r}.")
    if isinstance(memory, str | PathLike) and Path(memory).expanduser().is_file():
        raise ValueError(f"memory must name a folder, but {memory} is a file.")


def _warn_of_damage(cache: StrPath) -> None:
    # One text for all entries, so that it is shown once.
    warnings.warn(f"The cache in {cache} is damaged. What it lost is computed again.", stacklevel=1)


def write_checked(path: Path, content: bytes) -> None:
    """Write a small entry, followed by its checksum."""
    with atomic_write(path) as file:
        file.write(content + zlib.crc32(content).to_bytes(4))


def read_checked(path: Path) -> bytes | None:
    """Return what `write_checked` wrote, or None if it is missing or damaged."""
    with suppress(OSError):
        whole = path.read_bytes()
        if len(whole) > 4 and zlib.crc32(whole[:-4]).to_bytes(4) == whole[-4:]:
            return whole[:-4]
        _warn_of_damage(path.parent.parent)
    return None


def _seal(entry: Path, file: BinaryIO) -> Path:
    """An empty file vouches for an entry by its name, so that two writers cannot disagree."""
    checksum = 0
    while piece := file.read(2**20):
        checksum = zlib.crc32(piece, checksum)
    return entry.with_name(f"checksum-{checksum:08x}")


class _Store:
    """The folder of a `memory`."""

    def __init__(self, memory: "StrPath | Memory") -> None:
        if isinstance(memory, Memory):
            self.name, self.root = memory.location, Path(memory.store_backend.location)
            self.compress, self.mmap_mode = memory.compress, memory.mmap_mode
        else:
            self.name, self.root = memory, Path(memory).expanduser() / "joblib"
            self.compress, self.mmap_mode = False, None

    def _entry(self, key: str) -> Path:
        return self.root / "skvision" / hashlib.sha256(key.encode()).hexdigest()[:32] / "output.pkl"

    def read(self, key: str) -> tuple[object, dict[str, str]] | None:
        entry = self._entry(key)
        try:
            with entry.open("rb") as file:
                is_whole = _seal(entry, file).exists()
        except OSError:
            return None
        if is_whole:
            with suppress(Exception):  # a class that it names may be gone
                return joblib.load(entry, self.mmap_mode)
            return None
        with suppress(OSError):
            entry.unlink()
        _warn_of_damage(self.name)
        return None

    def write(self, key: str, value: object) -> None:
        """A result that cannot be kept is still a result, so this only warns."""
        entry = self._entry(key)
        try:
            entry.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(entry) as file:
                joblib.dump(value, file, self.compress)
                file.flush()
                with Path(file.name).open("rb") as written:
                    _seal(entry, written).touch()
        except (OSError, pickle.PicklingError, TypeError, AttributeError) as error:
            cause = getattr(error.__cause__ or error, "strerror", None) or error
            warnings.warn(f"A result is not kept in the cache {self.name}: {cause}", stacklevel=1)


def cached(memory: CacheFolder, key: Callable[[], object], compute: Callable[[], T]) -> T:
    """Return ``compute()``, from `memory` if it ran before with this key and these versions.

    Files that the key names must be unchanged too, except those that `compute` writes, like a log.
    """
    check_memory(memory)
    if memory is None or (isinstance(memory, Memory) and memory.location is None):
        return compute()
    known = identity(key(), versions())
    if not isinstance(memory, str | PathLike) and getattr(memory, "backend", None) != "local":
        foreign = memory.cache(_result, ignore=["compute"])  # it stores in a way of its own
        return foreign((known.hash, known.file_hashes()), compute)
    store = _Store(memory)
    if kept := store.read(known.hash):
        found, inputs = kept
        if all(Path(it).is_file() and file_fingerprint(it) == inputs[it] for it in inputs):
            return cast(T, found)
    before, result = known.file_hashes(), compute()
    store.write(known.hash, (result, dict(before.items() & known.file_hashes().items())))
    return result


def _result(key: object, compute: Callable[[], T]) -> T:
    return compute()
