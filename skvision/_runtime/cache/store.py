"""Results kept on disk, for the rest of a call or for later calls too.

An entry lies as `joblib.Memory` lays its own, so that its `clear` and `reduce_size` apply. Each is
written under another name and then renamed, so that processes can share a folder without a lock.
"""

import os
import pickle
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar, cast

import joblib
from joblib import Memory
from sklearn.base import BaseEstimator, clone

from skvision._runtime.cache.fingerprint import INCIDENTAL, fingerprint
from skvision._runtime.cache.keys import Key, UnknownCode, data_key, key_of
from skvision._runtime.clock import Bill, charge, in_trial, stopwatch, unbilled
from skvision._runtime.messages import Message, collected_messages, send, warn
from skvision._runtime.parallel.threads import Team
from skvision._runtime.temporary import temporary_folder
from skvision._runtime.types import Array, Rows, StrPath

T = TypeVar("T")
CacheFolder: TypeAlias = "StrPath | Memory | None"

_GIGABYTES = 10
_BLOCK = 4096  # bytes; the cache's size is counted in such blocks
_AFTER_CLEARING = 0.8  # the share of the size limit that may stay in use


def check_memory(memory: object) -> None:
    """Raise unless this can be a cache."""
    if not (memory is None or isinstance(memory, str | os.PathLike) or hasattr(memory, "cache")):
        raise ValueError(f"memory must be a folder, a joblib.Memory or None; got {memory!r}.")
    if isinstance(memory, str | os.PathLike) and Path(memory).expanduser().is_file():
        raise ValueError(f"memory must name a folder, but {memory} is a file.")


def _most_blocks() -> float:
    text = os.environ.get("SKVISION_CACHE_GB") or _GIGABYTES
    with suppress(ValueError):
        if float(text) > 0:
            return float(text) * 1e9 / _BLOCK
    raise ValueError(f"SKVISION_CACHE_GB must be a number above 0; got {text!r}.")


def _blocks(size: int) -> int:
    return size // _BLOCK + 2  # plus a block that is partly filled, and one for its folder


def _seal(file: Path) -> Path:
    """An empty file vouches for an entry by its name, so that two writers cannot disagree."""
    checksum = 0
    with file.open("rb") as content:
        while piece := content.read(2**20):
            checksum = zlib.crc32(piece, checksum)
    return file.with_name(f"checksum-{checksum:08x}")


class _Entry(NamedTuple):
    value: object
    bill: Bill
    threads: int  # how many did the work
    inputs: dict[str, str | None]  # hashes of the files that its key names; None if it wrote one

    def is_valid_for(self, files: dict[str, str]) -> bool:
        written = {path for path, content in self.inputs.items() if content is None}
        return all(self.inputs.get(it) == files.get(it) for it in {*self.inputs, *files} - written)


@dataclass(frozen=True)
class _Folder:
    """A folder of entries, which drops the longest unused ones when it passes its limit."""

    root: Path
    most_blocks: float
    is_lasting: bool = True
    compress: bool | int = False
    mmap_mode: str | None = None

    def file(self, key: str) -> Path:
        return self.root / key / "output.pkl"

    def read(self, key: str) -> _Entry | None:
        file = self.file(key)
        with suppress(Exception):  # it is missing, or a class that it names is gone
            if not _seal(file).exists():
                file.unlink()
                self._warn(f"The cache in {self.root} is damaged. What it lost is computed again.")
                return None
            with suppress(OSError):
                os.utime(file)
            return cast(_Entry, joblib.load(file, self.mmap_mode))
        return None

    def write(self, key: str, entry: _Entry) -> bool:
        """Return whether it is kept. A result that cannot be is still a result."""
        file = self.file(key)
        partial = file.with_name(uuid.uuid4().hex)
        try:
            # A call's temporary folder is not made again, as on another machine of a cluster.
            with suppress(FileExistsError):  # mkdir's own check fails if another process clears
                file.parent.mkdir(parents=self.is_lasting)
            joblib.dump(entry, partial, self.compress)
            if (blocks := _blocks(partial.stat().st_size)) > self.most_blocks / 4:
                raise pickle.PicklingError("it would crowd out too many others")
            _seal(partial).touch()
            partial.replace(file)
            self._count(blocks)
        except (OSError, pickle.PicklingError, TypeError, AttributeError) as error:
            with suppress(OSError):
                partial.unlink()
                file.parent.rmdir()
            # A folder that is gone was cleared by another process.
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                self._warn(f"Results are not kept in the cache {self.root}: {error.strerror}.")
            return False
        return True

    def _warn(self, text: str) -> None:
        if self.is_lasting:
            warn(text)

    def _count(self, blocks: int) -> None:
        """All writers append a byte for each block to one file, so its length is the room used."""
        with (self.root / "used").open("ab", buffering=0) as tally:
            tally.write(bytes(blocks))
            if os.fstat(tally.fileno()).st_size > self.most_blocks:
                tally.truncate(self._clear_oldest())

    def _clear_oldest(self) -> int:
        """Return the blocks that stay in use."""
        files = []
        for folder in self.root.iterdir():
            with suppress(OSError):  # another process is clearing too
                for status in (file.stat() for file in folder.iterdir()):
                    if status.st_size:
                        files.append((status.st_mtime_ns, _blocks(status.st_size), folder))
        used = sum(blocks for _, blocks, _ in files)
        for _, blocks, folder in sorted(files):
            if used <= _AFTER_CLEARING * self.most_blocks:
                break
            shutil.rmtree(folder, ignore_errors=True)
            used -= blocks
        return used


class _ForeignMemory(NamedTuple):
    """An object that is like a `joblib.Memory`, but stores in a way of its own."""

    memory: Memory
    is_lasting: bool = True

    def read(self, key: str) -> _Entry | None:
        with suppress(LookupError):
            return cast(_Entry, self.memory.cache(_given, ignore=["entry"])(key, None))
        return None

    def write(self, key: str, entry: _Entry) -> bool:
        return self.memory.cache(_given, ignore=["entry"])(key, entry) is not None


def _given(key: str, entry: _Entry | None) -> _Entry:
    if entry is None:
        raise LookupError(key)
    return entry


@dataclass(frozen=True)
class Cache:
    """The user's lasting folder, if any, and a temporary one for what that does not take."""

    folders: tuple[_Folder | _ForeignMemory, ...] = ()

    @property
    def is_lasting(self) -> bool:
        return any(folder.is_lasting for folder in self.folders)

    def has_pass(self, network: str, image: str) -> bool:
        """Whether `once_per_image` would find this image's array."""
        ours = (folder for folder in self.folders if isinstance(folder, _Folder))
        return any(folder.file(fingerprint(network, image, "features")).exists() for folder in ours)

    def read(self, key: str, files: dict[str, str]) -> _Entry | None:
        """The entry, unless one of the `files` has come, gone or changed. Its work is charged."""
        for folder in self.folders:
            entry = folder.read(key)
            if entry is not None and entry.is_valid_for(files):
                scale = entry.threads / Team(None).size
                passes = {name: scale * seconds for name, seconds in entry.bill.passes.items()}
                charge(scale * entry.bill.own, passes)
                return entry
        return None

    def write(self, key: str, value: object, bill: Bill, inputs: dict[str, str | None]) -> None:
        entry = _Entry(value, bill, Team(None).size, inputs)
        any(folder.write(key, entry) for folder in self.folders)


_active = ContextVar("cache", default=Cache())  # noqa: B039


def cache_for(memory: "CacheFolder | Cache" = None) -> Cache:
    """The cache of the call around this one, with `memory` as its lasting folder if given."""
    if isinstance(memory, Cache):
        return memory
    check_memory(memory)
    if memory is None or (isinstance(memory, Memory) and memory.location is None):
        return _active.get()
    lasting: _Folder | _ForeignMemory
    if isinstance(memory, str | os.PathLike):
        lasting = _Folder(Path(memory).expanduser().absolute() / "joblib/skvision", _most_blocks())
    elif isinstance(memory, Memory) and memory.backend == "local":
        root = Path(memory.store_backend.location).absolute() / "skvision"
        lasting = _Folder(root, _most_blocks(), True, memory.compress, memory.mmap_mode)
    else:
        lasting = _ForeignMemory(memory)
    return Cache((lasting, *(it for it in _active.get().folders if not it.is_lasting)))


@contextmanager
def caching(memory: "CacheFolder | Cache" = None) -> Iterator[Cache]:
    """Let the calls inside share their results, and keep them in `memory` if there is one."""
    cache = cache_for(memory)
    with ExitStack() as stack:
        if all(folder.is_lasting for folder in cache.folders):
            with suppress(OSError):  # with nowhere to write, work is merely repeated
                temporary = _Folder(stack.enter_context(temporary_folder()), _most_blocks(), False)
                cache = Cache((*cache.folders, temporary))
        stack.callback(_active.reset, _active.set(cache))
        yield cache


def not_cached(what: str, error: UnknownCode) -> str:
    """The message for work that has no key."""
    return f"{what} is not cached, because a change to it could go unseen: {error}"


def cached(key: Callable[[], Key], compute: Callable[[], T], memory: CacheFolder = None) -> T:
    """Return ``compute()``, from the cache if it ran before with this key.

    The files that the key names must be unchanged too, but for those that `compute` writes.
    """
    cache, known = cache_for(memory), None
    try:
        known = key() if cache.folders else None
    except UnknownCode as error:
        if memory is not None:
            warn(not_cached("A result", error))
    if known is None:
        return compute()
    before = known.contents()
    if (entry := cache.read(known.hash, before)) is not None:
        return cast(T, entry.value)
    with stopwatch() as bill:
        value = compute()
    if not in_trial():
        inputs = {
            path: it if it == before.get(path) else None for path, it in known.contents().items()
        }
        cache.write(known.hash, value, bill, inputs)
    return value


class Parts(dict[str, object]):
    """One image's values from one pass, by name. They are kept apart, to be read apart."""


def once_per_image(
    network: str,
    images: Sequence[str],
    compute: Callable[[list[int]], Sequence[T | Parts] | Array],
    chunk_size: int,
    memory: CacheFolder = None,
    part: str = "features",
) -> Iterator[list[T]]:
    """Yield each image's value, a chunk at a time, so that they need not fit in memory together.

    `network` and `images` are keys. `compute` gets the indices of the images that are missing. If
    it returns `Parts`, all are kept, and only `part` is yielded.
    """
    cache = cache_for(memory)
    for start in range(0, len(images), chunk_size):
        chunk, values, missing = images[start : start + chunk_size], {}, {}
        for index, image in enumerate(chunk, start):
            if (entry := cache.read(fingerprint(network, image, part), {})) is None:
                missing[image] = index
            else:
                values[image] = cast(T, entry.value)
        if missing:
            with unbilled() as bill:
                computed = dict(zip(missing, compute(list(missing.values())), strict=True))
        for image in missing:
            passes = {(network, image): bill.own / len(missing)}
            charge(0, passes)
            found = computed[image]
            parts = found if isinstance(found, Parts) else Parts({part: found})
            for name, value in parts.items():
                cache.write(fingerprint(network, image, name), value, Bill(0, passes), {})
            values[image] = cast(T, parts[part])
        yield [values[image] for image in chunk]


def fit_once(model: BaseEstimator, X: Rows, y: Array) -> BaseEstimator:
    """Return a fitted copy of a model, from the cache if it was fitted on these samples before."""
    # Within one call, only a model that also gives features is ever asked for twice.
    if not (_active.get().is_lasting or hasattr(model, "transform")):
        return clone(model).fit(X, y)

    def key() -> Key:
        parameters = model.get_params()
        # Settings such as n_jobs are no part of the key, so the copy takes the caller's.
        others = {key: it for key, it in parameters.items() if key.split("__")[-1] in INCIDENTAL}
        return key_of("fit", clone(model), data_key(X), fingerprint(y, str(y.dtype), repr(others)))

    def compute() -> tuple[BaseEstimator, list[Message]]:
        with collected_messages(hold=True) as notices:
            fitted = clone(model).fit(X, y)
        return fitted, list(notices)

    fitted, notices = cached(key, compute)
    for message in notices:
        send(message)
    return fitted
