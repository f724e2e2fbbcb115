"""Processing a batch in chunks, in parallel through joblib."""

from collections.abc import Callable, Iterator, Sized
from typing import Protocol, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.parallel.threads import Team, parallel_map
from skvision._runtime.progress import progress
from skvision._runtime.types import Array


class _Chunkable(Sized, Protocol):
    def chunk(self, start: int, stop: int) -> Self: ...


B = TypeVar("B", bound=_Chunkable)
T = TypeVar("T")


def chunk_size(batch: Sized, pixels: float) -> int:
    """The images per chunk: enough to outweigh a task's overhead, yet several chunks per batch."""
    return int(max(4, min(2**21 / pixels, 512, len(batch) / 8)))


def each_chunk(owner: BaseEstimator, work: Callable[[B], T], batch: B, size: int) -> Iterator[T]:
    """Yield ``work(chunk)`` in order, under the owner's `n_jobs` and `verbose`."""
    starts = range(0, len(batch), size)
    tasks = ((batch.chunk(start, start + size),) for start in starts)
    with Team(owner.n_jobs), progress(type(owner).__name__, len(starts), owner.verbose) as advance:
        for done, result in enumerate(parallel_map(work, tasks, len(starts), owner.n_jobs), 1):
            new_tenth = done * 10 // len(starts) > (done - 1) * 10 // len(starts)
            advance(1, f"{min(done * size, len(batch))}/{len(batch)} images" if new_tenth else "")
            yield result


def gather(chunks: Iterator[Array], count: int) -> Array:
    """Fill one array as the chunks arrive; concatenating would hold everything twice."""
    first = next(chunks)
    result = np.empty((count, *first.shape[1:]), first.dtype)
    result[: len(first)], done = first, len(first)
    for chunk in chunks:
        result[done : done + len(chunk)] = chunk
        done += len(chunk)
    return result
