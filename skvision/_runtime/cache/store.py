"""Results kept on disk: in the user's folder for later calls, or else in a temporary one.

An entry lies as `joblib.Memory` lays its own, so that its `clear` and `reduce_size` apply. Each is
written under another name and then renamed, so that processes can share a folder without a lock.
"""

import os
import pickle
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar, cast

import joblib
from joblib import Memory
from sklearn.base import BaseEstimator, clone

from skvision._runtime.cache.fingerprint import INCIDENTAL, fingerprint
from skvision._runtime.cache.keys import Key, data_key, key_of
from skvision._runtime.clock import charge, check_deadline, stopwatch
from skvision._runtime.groups import fit_with_groups, groups_argument
from skvision._runtime.messages import Message, collected_messages, note, send
from skvision._runtime.parallel.threads import Team
from skvision._runtime.pipelines import estimators_in, package_of
from skvision._runtime.temporary import temporary_folder
from skvision._runtime.types import Array, Rows, StrPath

T = TypeVar("T")
CacheFolder: TypeAlias = "StrPath | Memory | None"

_GIGABYTES = 10
_BLOCK = 4096  # bytes; the cache's size is counted in such blocks
_AFTER_CLEARING = 0.8  # the share of the size limit that may stay in use
_DESCRIPTORS_SHARE = 0.25  # of the size limit, which local descriptors may take besides
# Seconds. A search is many calls, and each would else drop the descriptors that the next one needs.
_DESCRIPTORS_IN_USE = 600
_FILE_TIME_STEP = 0.02  # seconds by which a file's time may lag behind the clock


def check_memory(memory: object) -> None:
    """Raise unless this can be a cache."""
    is_local = isinstance(memory, Memory) and memory.backend == "local"
    if not (memory is None or isinstance(memory, str | os.PathLike) or is_local):
        raise ValueError(f"memory must be a folder, a local joblib.Memory or None; got {memory!r}.")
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
    core_seconds: float  # the time that it took, multiplied by the threads that did the work

    @property
    def seconds(self) -> float:
        return self.core_seconds / Team(None).size


@dataclass
class _Folder:
    """A folder of entries, which drops the longest unused ones when it passes its limit.

    What the current call has used is never dropped, since the call is likely to need it again.
    """

    root: str  # a `Path` could not be unpickled by a worker on another operating system
    most_blocks: float
    is_lasting: bool = True
    compress: bool | int = False
    mmap_mode: str | None = None
    holds_descriptors: bool = False
    opened: float = field(default_factory=lambda: time.time() - _FILE_TIME_STEP)
    is_full: bool = False

    @cached_property
    def for_descriptors(self) -> "_Folder":
        """A folder with a limit of its own, so that these large entries never evict the others."""
        room = min(self.most_blocks, _most_blocks()) * _DESCRIPTORS_SHARE
        root = (
            f"{self.root}-descriptors" if self.is_lasting else str(Path(self.root, "descriptors"))
        )
        opened = self.opened - _DESCRIPTORS_IN_USE
        if not self.is_lasting:
            with suppress(OSError):  # a worker on another machine does not have the folder
                Path(root).mkdir(exist_ok=True)
        return _Folder(root, room, self.is_lasting, holds_descriptors=True, opened=opened)

    @property
    def is_sealed(self) -> bool:
        """Whether entries have checksums. For descriptors that do not last, they cost too much."""
        return self.is_lasting or not self.holds_descriptors

    def _load(self, file: Path) -> object:
        if not self.holds_descriptors:
            return joblib.load(file, self.mmap_mode)
        with file.open("rb") as content:
            return pickle.load(content)

    def _dump(self, entry: _Entry, file: Path) -> None:
        if self.holds_descriptors:  # there are many, and joblib's pickler is written in Python
            with file.open("wb") as content:
                pickle.dump(entry, content, protocol=5)
        else:
            joblib.dump(entry, file, self.compress)

    def file(self, key: str) -> Path:
        return Path(self.root, key, "output.pkl")

    def read(self, key: str) -> _Entry | None:
        file = self.file(key)
        with suppress(Exception):  # it is missing, or a class that it names is gone
            if self.is_sealed and not _seal(file).exists():
                file.unlink()
                self._note(f"The cache in {self.root} is damaged. What it lost is computed again.")
                return None
            with suppress(OSError):
                os.utime(file)
            return cast(_Entry, self._load(file))
        return None

    def write(self, key: str, entry: _Entry) -> bool:
        """Return whether it is kept. A result that cannot be is still a result."""
        file, root = self.file(key), Path(self.root)
        if self.is_full or not root.is_absolute():  # the latter on a worker of another system
            return False
        partial = file.with_name(uuid.uuid4().hex)
        try:
            if self.is_lasting:  # features of private images are for their owner alone
                root.mkdir(0o700, parents=True, exist_ok=True)
                with suppress(OSError):  # some file systems have no permissions
                    root.chmod(0o700)
            with suppress(FileExistsError):  # mkdir's own check fails if another process clears
                file.parent.mkdir()
            self._dump(entry, partial)
            if (blocks := _blocks(partial.stat().st_size)) > self.most_blocks / 4:
                raise pickle.PicklingError("it would crowd out too many others")
            if self.is_sealed:
                _seal(partial).touch()
            partial.replace(file)
            if self._count(blocks) > self.most_blocks:  # else each call would add one more entry
                shutil.rmtree(file.parent, ignore_errors=True)
                return False
        except (OSError, pickle.PicklingError, TypeError, AttributeError) as error:
            with suppress(OSError):
                partial.unlink()
                file.parent.rmdir()
            # A folder that is gone was cleared by another process.
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                self._note(f"Results are not kept in the cache {self.root}: {error.strerror}.")
            return False
        return True

    def _note(self, text: str) -> None:
        if self.is_lasting:
            note(text)

    def _count(self, blocks: int) -> int:
        """All writers append a byte for each block to one file, so its length is the room used."""
        with Path(self.root, "used").open("ab", buffering=0) as tally:
            tally.write(bytes(blocks))
            if os.fstat(tally.fileno()).st_size > self.most_blocks:
                tally.truncate(self._clear_oldest())
            return os.fstat(tally.fileno()).st_size

    def _clear_oldest(self) -> int:
        """Return the blocks that stay in use."""
        files = []
        for folder in Path(self.root).iterdir():
            with suppress(OSError):  # another process is clearing too
                for status in (file.stat() for file in folder.iterdir() if file.is_file()):
                    if status.st_size:
                        files.append((status.st_mtime, _blocks(status.st_size), folder))
        used = sum(blocks for _, blocks, _ in files)
        for last_use, blocks, folder in sorted(files):
            if used <= _AFTER_CLEARING * self.most_blocks:
                break
            if last_use >= self.opened:
                self.is_full = True
                break
            shutil.rmtree(folder, ignore_errors=True)
            used -= blocks
        return used


@dataclass(frozen=True)
class Cache:
    """The user's lasting folder, if any, and a temporary one for what that does not take."""

    folders: tuple[_Folder, ...] = ()
    # If this is a dict, the outputs of networks are also put here, so that they travel with the
    # cache to workers that do not share its disk.
    carried: dict[str, _Entry] | None = None
    spare: _Folder | None = None  # without `folders`, a temporary one for descriptors alone

    @property
    def is_lasting(self) -> bool:
        return any(folder.is_lasting for folder in self.folders)

    def for_descriptors(self) -> "Cache":
        """The cache for local descriptors. It is the temporary folder, if there is one."""
        folder = self.folders[-1] if self.folders else self.spare
        return Cache(() if folder is None else (folder.for_descriptors,))

    def _folders_for(self, key: Key) -> list[_Folder]:
        return [folder for folder in self.folders if key.is_lasting or not folder.is_lasting]

    def has(self, key: Key) -> bool:
        return any(folder.file(key.hash).exists() for folder in self._folders_for(key))

    def read(self, key: Key) -> _Entry | None:
        if self.carried and key.hash in self.carried:
            return self.carried[key.hash]
        return next(filter(None, (it.read(key.hash) for it in self._folders_for(key))), None)

    def write(self, key: Key, value: object, seconds: float) -> _Entry:
        entry = _Entry(value, seconds * Team(None).size)
        any(folder.write(key.hash, entry) for folder in self._folders_for(key))
        return entry


_active = ContextVar("cache", default=Cache())  # noqa: B039


def cache_for(memory: "CacheFolder | Cache" = None) -> Cache:
    """The cache of the call around this one, with `memory` as its lasting folder if given."""
    if isinstance(memory, Cache):
        return memory
    check_memory(memory)
    outer = _active.get()
    if memory is None or (isinstance(memory, Memory) and memory.location is None):
        return outer
    if isinstance(memory, Memory):
        root = Path(memory.store_backend.location).absolute() / "skvision"
        lasting = _Folder(str(root), _most_blocks(), True, memory.compress, memory.mmap_mode)
    else:
        root = Path(memory).expanduser().absolute() / "joblib/skvision"
        lasting = _Folder(str(root), _most_blocks())
    if outer.is_lasting and outer.folders[0].root == lasting.root:
        return outer
    return replace(outer, folders=(lasting, *(it for it in outer.folders if not it.is_lasting)))


def _temporary(stack: ExitStack) -> _Folder | None:
    with suppress(OSError):  # with nowhere to write, work is merely repeated
        root = stack.enter_context(temporary_folder())
        return _Folder(str(root), shutil.disk_usage(root).free / 2 / _BLOCK, is_lasting=False)
    return None


@contextmanager
def sharing_descriptors(memory: CacheFolder = None) -> Iterator[None]:
    """Let the calls inside share their local descriptors, even if there is no cache."""
    with ExitStack() as stack:
        if not cache_for(memory).folders:
            stack.callback(_active.reset, _active.set(Cache(spare=_temporary(stack))))
        yield


@contextmanager
def caching(memory: "CacheFolder | Cache" = None) -> Iterator[Cache]:
    """Let the calls inside share their results, and keep them in `memory` if there is one."""
    cache = cache_for(memory)
    # A worker on another machine does not have the caller's temporary folder.
    folders = [it for it in cache.folders if it.is_lasting or Path(it.root).is_dir()]
    with ExitStack() as stack:
        if all(folder.is_lasting for folder in folders) and (temporary := _temporary(stack)):
            folders.append(temporary)
        cache = replace(cache, folders=tuple(folders))
        stack.callback(_active.reset, _active.set(cache))
        yield cache


def cached(key: Callable[[], Key], compute: Callable[[], T], memory: CacheFolder = None) -> T:
    """Return ``compute()``, or its earlier result under this key, with its messages and time."""
    cache = cache_for(memory)
    if not cache.folders:
        return compute()
    known = key()
    if (entry := cache.read(known)) is None:
        with stopwatch() as watch, collected_messages(hold=True) as messages:
            value = compute()
        cache.write(known, (value, messages), watch.seconds)
    else:
        charge(entry.seconds)
        value, messages = cast(tuple[T, list[Message]], entry.value)
    for message in messages:
        send(message)
    return value


class Parts(dict[str, object]):
    """One image's outputs from one pass, by name. They are kept apart, to be read apart."""


def _output_key(network: str, image: str, part: str) -> Key:
    return Key(fingerprint(network, image, part), is_lasting=True)


def once_per_image(
    network: str,
    images: Sequence[str],
    compute: Callable[[list[int]], Sequence[T | Parts] | Array],
    chunk_size: int,
    memory: "CacheFolder | Cache" = None,
    part: str = "features",
) -> Iterator[list[T]]:
    """Yield each image's value, a chunk at a time, so that they need not fit in memory together.

    `network`, which may name any work, and `images` are hashes.
    `compute` gets the indices of the images that are missing.
    If it returns `Parts`, all are kept, and only `part` is yielded. The work is given up as soon
    as its pace shows that it would miss the deadline.
    """
    cache = cache_for(memory)
    rates: list[float] = []
    keys = [_output_key(network, image, part) for image in images]
    to_do = {key for key in keys if not cache.has(key)}
    for start in range(0, len(images), chunk_size):
        chunk = keys[start : start + chunk_size]
        entries = {key: cache.read(key) for key in chunk}
        missing = {key: index for index, key in enumerate(chunk, start) if entries[key] is None}
        if missing:
            check_deadline(min(rates, default=0) * len(to_do))
            with stopwatch() as watch:
                computed = compute(list(missing.values()))
            rates.append(watch.seconds / len(missing))
            to_do -= set(missing)
            for (key, index), found in zip(missing.items(), computed, strict=True):
                for name, value in (found if isinstance(found, Parts) else {part: found}).items():
                    entry = cache.write(_output_key(network, images[index], name), value, rates[-1])
                    entries[key] = entry if name == part else entries[key]
        present = {key.hash: entry for key, entry in entries.items() if entry is not None}
        if cache.carried is not None:
            cache.carried.update(present)
        yield [cast(T, present[key.hash].value) for key in chunk]


def seconds_per_image(network: str, images: Sequence[str], part: str = "features") -> float:
    """What a network took for one of these images, by the record of a few of them."""
    some = images[:: max(1, len(images) // 16)]
    entries = (_active.get().read(_output_key(network, image, part)) for image in some)
    seconds = sorted(entry.seconds for entry in entries if entry is not None)
    return seconds[len(seconds) // 2] if seconds else 0.0


def is_kept(work: str, image: str, cache: Cache) -> bool:
    """Whether `once_per_image` would find this image's value."""
    return cache.has(_output_key(work, image, "features"))


def seconds_kept(work: str, images: Sequence[str], cache: Cache) -> float:
    """What `once_per_image` took for those of these images that the cache has."""
    entries = (cache.read(_output_key(work, image, "features")) for image in images)
    return sum(entry.seconds for entry in entries if entry is not None)


def holds_frozen_network(model: BaseEstimator) -> bool:
    """Whether storing this model would store yet another copy of a pretrained network."""
    return any(getattr(step, "_holds_frozen_network", False) for step in estimators_in(model))


def is_fitted_once(model: BaseEstimator) -> bool:
    """Whether `fit_once` keeps this model's fits."""
    return package_of(type(model)) == "skvision" and not holds_frozen_network(model)


def fit_once(model: BaseEstimator, X: Rows, y: Array, groups: Array | None = None) -> BaseEstimator:
    """Return a fitted copy of a model. One of ours is fitted only once on the same data in a call.

    So a calibration takes over the fits of the comparison before it.
    """
    groups = groups if groups_argument(model) else None
    if not is_fitted_once(model):
        return fit_with_groups(clone(model), X, y, groups)

    def key() -> Key:
        parameters = model.get_params()
        # Settings such as n_jobs are no part of a key, but the copy must have the caller's.
        others = {key: it for key, it in parameters.items() if key.split("__")[-1] in INCIDENTAL}
        known = key_of("fit", clone(model), data_key(X), y, str(y.dtype), groups, repr(others))
        return known._replace(is_lasting=False)

    return cached(key, lambda: fit_with_groups(clone(model), X, y, groups))
