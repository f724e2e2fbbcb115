"""Caching results: in the user's folder for later calls, or else in a temporary one."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias, TypeVar, cast

from joblib import Memory
from sklearn.base import BaseEstimator, clone

from skvision._runtime.cache.descriptors import descriptor_folder
from skvision._runtime.cache.fingerprint import INCIDENTAL, fingerprint
from skvision._runtime.cache.folder import BLOCK, CacheEntry, Folder, size_limit
from skvision._runtime.cache.keys import Key, data_key, key_of
from skvision._runtime.clock import add_cached_time, check_deadline, stopwatch
from skvision._runtime.groups import fit_with_groups, groups_argument
from skvision._runtime.messages import Message, collected_messages, send
from skvision._runtime.parallel.threads import Team
from skvision._runtime.pipelines import estimators_in, package_of
from skvision._runtime.temporary import temporary_folder
from skvision._runtime.types import Array, Rows, StrPath

T = TypeVar("T")
CacheFolder: TypeAlias = "StrPath | Memory | None"


def check_memory(memory: object) -> None:
    """Raise unless this is a valid `memory` argument."""
    is_local = isinstance(memory, Memory) and memory.backend == "local"
    if not (memory is None or isinstance(memory, str | os.PathLike) or is_local):
        raise ValueError(f"memory must be a folder, a local joblib.Memory or None; got {memory!r}.")
    if isinstance(memory, str | os.PathLike) and Path(memory).expanduser().is_file():
        raise ValueError(f"memory must name a folder, but {memory} is a file.")


@dataclass(frozen=True)
class Cache:
    """The user's persistent folder, if any, and a temporary one for all other results."""

    folders: tuple[Folder, ...] = ()
    # If this is a dict, the outputs of networks are also put here, so that they travel with the
    # cache to workers that do not share its disk.
    carried: dict[str, CacheEntry] | None = None
    descriptors_only: Folder | None = None  # a temporary folder, used if `folders` is empty

    @property
    def is_lasting(self) -> bool:
        return any(folder.is_lasting for folder in self.folders)

    def for_descriptors(self) -> "Cache":
        """The cache for local descriptors. It is the temporary folder, if there is one."""
        folder = self.folders[-1] if self.folders else self.descriptors_only
        return Cache(() if folder is None else (descriptor_folder(folder),))

    def _folders_for(self, key: Key) -> list[Folder]:
        return [folder for folder in self.folders if key.is_lasting or not folder.is_lasting]

    def has(self, key: Key) -> bool:
        return any(folder.file(key.hash).exists() for folder in self._folders_for(key))

    def read(self, key: Key) -> CacheEntry | None:
        if self.carried and key.hash in self.carried:
            return self.carried[key.hash]
        return next(filter(None, (it.read(key.hash) for it in self._folders_for(key))), None)

    def write(self, key: Key, value: object, seconds: float) -> CacheEntry:
        entry = CacheEntry(value, seconds * Team(None).size)
        any(folder.write(key.hash, entry) for folder in self._folders_for(key))
        return entry


_active = ContextVar("cache", default=Cache())  # noqa: B039


def cache_for(memory: "CacheFolder | Cache" = None) -> Cache:
    """The cache of the enclosing call, with `memory`, if given, as its persistent folder."""
    if isinstance(memory, Cache):
        return memory
    check_memory(memory)
    outer = _active.get()
    if memory is None or (isinstance(memory, Memory) and memory.location is None):
        return outer
    if isinstance(memory, Memory):
        root = Path(memory.store_backend.location).absolute() / "skvision"
        lasting = Folder(str(root), size_limit(), True, memory.compress, memory.mmap_mode)
    else:
        root = Path(memory).expanduser().absolute() / "joblib/skvision"
        lasting = Folder(str(root), size_limit())
    if outer.is_lasting and outer.folders[0].root == lasting.root:
        return outer
    return replace(outer, folders=(lasting, *(it for it in outer.folders if not it.is_lasting)))


def _temporary(stack: ExitStack) -> Folder | None:
    with suppress(OSError):  # with nowhere to write, work is merely repeated
        root = stack.enter_context(temporary_folder())
        return Folder(str(root), shutil.disk_usage(root).free / 2 / BLOCK, is_lasting=False)
    return None


@contextmanager
def sharing_descriptors(memory: CacheFolder = None) -> Iterator[None]:
    """Let the calls inside share their local descriptors, even if there is no cache."""
    with ExitStack() as stack:
        if not cache_for(memory).folders:
            stack.callback(_active.reset, _active.set(Cache(descriptors_only=_temporary(stack))))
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
    """Return ``compute()``, or its cached result. That repeats its messages and counts its time."""
    cache = cache_for(memory)
    if not cache.folders:
        return compute()
    known = key()
    if (entry := cache.read(known)) is None:
        with stopwatch() as watch, collected_messages(hold=True) as messages:
            value = compute()
        cache.write(known, (value, messages), watch.seconds)
    else:
        add_cached_time(entry.seconds)
        value, messages = cast(tuple[T, list[Message]], entry.value)
    for message in messages:
        send(message)
    return value


class Parts(dict[str, object]):
    """One image's outputs from one pass, by name. Each is stored, and can be read, separately."""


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

    `network`, which may identify any computation, and `images` are hashes. `compute` gets the
    indices of the images that are not cached. If it returns `Parts`, all are stored, and only
    `part` is yielded. `OutOfTime` is raised as soon as the speed shows that time will run out.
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
    """The median time that a network took for an image, from a sample of the cached entries."""
    some = images[:: max(1, len(images) // 16)]
    entries = (_active.get().read(_output_key(network, image, part)) for image in some)
    seconds = sorted(entry.seconds for entry in entries if entry is not None)
    return seconds[len(seconds) // 2] if seconds else 0.0


def is_kept(work: str, image: str, cache: Cache) -> bool:
    """Whether `once_per_image` would find this image's value."""
    return cache.has(_output_key(work, image, "features"))


def seconds_kept(work: str, images: Sequence[str], cache: Cache) -> float:
    """The total time that `once_per_image` took for those of these images that are cached."""
    keys = [_output_key(work, image, "features").hash for image in images]
    return sum(folder.seconds(key) for folder in cache.folders for key in keys)


def holds_frozen_network(model: BaseEstimator) -> bool:
    """Whether storing this model would store yet another copy of a pretrained network."""
    return any(getattr(step, "_holds_frozen_network", False) for step in estimators_in(model))


def is_fitted_once(model: BaseEstimator) -> bool:
    """Whether `fit_once` caches this model's fits."""
    return package_of(type(model)) == "skvision" and not holds_frozen_network(model)


def fit_once(model: BaseEstimator, X: Rows, y: Array, groups: Array | None = None) -> BaseEstimator:
    """Return a fitted clone. Within a call, skvision's models are fitted once on the same data.

    This lets a calibration reuse the fits of the comparison before it.
    """
    groups = groups if groups_argument(model) else None
    if not is_fitted_once(model):
        return fit_with_groups(clone(model), X, y, groups)

    def key() -> Key:
        parameters = model.get_params()
        # Settings such as n_jobs are not part of a key, but the copy must have the caller's.
        others = {key: it for key, it in parameters.items() if key.split("__")[-1] in INCIDENTAL}
        known = key_of("fit", clone(model), data_key(X), y, str(y.dtype), groups, repr(others))
        return known._replace(is_lasting=False)

    return cached(key, lambda: fit_with_groups(clone(model), X, y, groups))
