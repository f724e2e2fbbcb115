"""The input of a network: any source that returns the requested rows as an array."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.parallel.pool import ThreadPool
from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Matrix, Shape
from skvision.nn._backends.protocol import Backend


class Samples:
    """Samples in an array (n, *shape), which may be memory-mapped or sparse."""

    slow = False  # whether `take` decodes or resizes
    draws = 0  # the random numbers that `take` uses for each sample

    def __init__(self, data: Matrix, dtype: DTypeLike) -> None:
        self.data, self.dtype = data, np.dtype(dtype)
        self.count: int = data.shape[0]
        self.shape: Shape = data.shape[1:]

    def take(self, indices: Array, draws: Array | None = None) -> Array:
        """Return these samples. In training, `draws` (n, draws) in [0, 1) control augmentation."""
        rows = self.data[indices]
        dense = sparse.csr_array(rows).toarray() if sparse.issparse(rows) else rows
        return dense.astype(self.dtype, copy=False)

    def fingerprint(self) -> str:
        """A hash of the content."""
        return fingerprint(self.data)

    def on_device(self, backend: Backend, team: Team) -> "Samples":
        """Return a copy on the device if there is room for one, and otherwise these samples."""
        each = int(np.prod(self.shape)) * self.dtype.itemsize
        if self.draws or self.count * each > backend.spare_memory():
            return self
        data = backend.empty((self.count, *self.shape), self.dtype)
        chunks = np.array_split(
            np.arange(self.count), min(self.count, 1 + self.count * each // 2**25)
        )
        for chunk, rows in zip(chunks, self.stream(((c, None) for c in chunks), team), strict=True):
            data[chunk[0] : chunk[-1] + 1] = backend.to_device(rows)
        return Samples(data, self.dtype)

    def stream(self, requests: Iterable[tuple[Array, Array | None]], team: Team) -> Iterator[Array]:
        """Yield ``take(*request)``. Slow samples are read on threads, one request ahead."""
        if not self.slow or team.size == 1:
            yield from (self.take(*request) for request in requests)
            return
        pool, ahead = ThreadPool(team.size), None
        try:
            for indices, draws in requests:
                parts = [slice(start, start + 8) for start in range(0, len(indices), 8)]
                started = [
                    pool.submit(self.take, indices[part], None if draws is None else draws[part])
                    for part in parts
                ]
                if ahead:
                    yield np.concatenate([future.result() for future in ahead])
                ahead = started
            if ahead:
                yield np.concatenate([future.result() for future in ahead])
        finally:
            pool.shutdown(cancel_futures=True)


class LabelledSamples(NamedTuple):
    """Samples, their class indices (n,) or indicators (n, k), their weights and the rows to use."""

    samples: Samples
    y: Array
    weight: Array
    rows: Array
