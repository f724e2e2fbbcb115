"""Computing a frozen network's features once for each image.

They depend on no training set, so folds, searches and calibration can share them without a leak.
"""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from joblib import Memory

from skvision._runtime.cache import CacheFolder, read_checked, write_checked
from skvision._runtime.fingerprint import fingerprint, versions
from skvision._runtime.types import Array
from skvision.images import Images

_SAVED_TOGETHER = 512  # images computed before their rows are put away


@dataclass
class FeatureStore:
    """Rows in memory, each with the seconds that it took one thread."""

    entries: dict[str, tuple[Array, float]] = field(default_factory=dict)
    seconds_saved: float = 0.0  # so far; a model's reported time must include them


_active: ContextVar[FeatureStore | None] = ContextVar("feature store", default=None)


@contextmanager
def remembering(store: FeatureStore | None = None) -> Iterator[FeatureStore]:
    """Keep frozen features for the calls inside: in this store, the outer one, or a new one."""
    store = store or _active.get() or FeatureStore()
    token = _active.set(store)
    try:
        yield store
    finally:
        _active.reset(token)


def charged_time() -> float:
    """A clock that also advances by what remembered features would have cost."""
    store = _active.get()
    return time.perf_counter() + (store.seconds_saved if store else 0)


def rows_once(
    compute: Callable[[Images], Array],
    images: Images,
    network: object,
    memory: CacheFolder,
    threads: int,
) -> Array:
    """Return ``compute(images)``, reusing the row of any image that this network has seen."""
    location = memory.location if isinstance(memory, Memory) else memory
    if _active.get() is None and location is None:
        return compute(images)
    store, name = _active.get() or FeatureStore(), fingerprint(network, versions())
    folder = None if location is None else Path(location).expanduser() / f"features-{name}"
    keys = [f"{name}-{images.chunk(i, i + 1).fingerprint()}" for i in range(len(images))]
    missing: dict[str, int] = {}
    for index, key in enumerate(keys):
        if key in store.entries:
            store.seconds_saved += store.entries[key][1] / threads
        elif folder is not None and (row := _read(folder / f"{key}.npy")) is not None:
            store.entries[key] = row, 0.0
        else:
            missing.setdefault(key, index)
    indices = np.array(list(missing.values()), int)
    for first in range(0, len(indices), _SAVED_TOGETHER):
        part, start = indices[first : first + _SAVED_TOGETHER], time.perf_counter()
        rows = compute(images.pick(part))
        seconds = (time.perf_counter() - start) * threads / len(part)
        for index, row in zip(part, rows, strict=True):
            store.entries[keys[index]] = row, seconds
            if folder is not None:
                folder.mkdir(parents=True, exist_ok=True)
                _write(folder / f"{keys[index]}.npy", row)
    return np.stack([store.entries[key][0] for key in keys])


def _write(path: Path, row: Array) -> None:
    content = io.BytesIO()
    np.save(content, row)
    write_checked(path, content.getvalue())


def _read(path: Path) -> Array | None:
    content = read_checked(path)
    return None if content is None else np.load(io.BytesIO(content), allow_pickle=False)
