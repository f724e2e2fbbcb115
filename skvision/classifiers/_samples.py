"""Training data as the networks see it: anything that can hand out rows as an array."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from skvision._runtime.fingerprint import fingerprint
from skvision._runtime.threads import Team
from skvision._runtime.types import Array, Shape
from skvision.images import Geometry, Images


class Samples:
    """Samples in an array (n, *shape), memory-mapped or sparse too."""

    slow = False  # whether `take` decodes or resizes
    random = False  # whether `take` uses `places`

    def __init__(self, data: Any, dtype: Any) -> None:
        self.data, self.dtype = data, dtype
        self.count: int = data.shape[0]
        self.shape: Shape = data.shape[1:]

    def take(self, indices: Array, places: Array | None = None) -> Array:
        """Return these samples. `places` (n, 2) in [0, 1) positions any random crops."""
        rows = self.data[indices]
        return (rows.toarray() if sparse.issparse(rows) else rows).astype(self.dtype, copy=False)

    def fingerprint(self) -> str:
        """A hash of the content."""
        return fingerprint(self.data)

    def on_device(self, kernels: Any, team: Team) -> "Samples":
        """Return a copy on the device if there is room for one, and else these samples."""
        each = int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize
        if self.random or self.count * each > kernels.room():
            return self
        data = kernels.Pool().empty((self.count, *self.shape), self.dtype)
        chunks = np.array_split(
            np.arange(self.count), min(self.count, 1 + self.count * each // 2**25)
        )
        for chunk, rows in zip(chunks, self.stream(((c, None) for c in chunks), team), strict=True):
            data[chunk[0] : chunk[-1] + 1] = kernels.to_device(rows)
        return Samples(data, self.dtype)

    def stream(self, requests: Iterable[tuple[Array, Array | None]], team: Team) -> Iterator[Array]:
        """Yield ``take(*request)``. Slow samples are read on threads, one request ahead."""
        if not self.slow or team.size == 1:
            yield from (self.take(*request) for request in requests)
            return
        pool, ahead = ThreadPoolExecutor(team.size), None
        try:
            for indices, places in requests:
                parts = [slice(start, start + 8) for start in range(0, len(indices), 8)]
                started = [
                    pool.submit(self.take, indices[part], None if places is None else places[part])
                    for part in parts
                ]
                if ahead:
                    yield np.concatenate([future.result() for future in ahead])
                ahead = started
            if ahead:
                yield np.concatenate([future.result() for future in ahead])
        finally:
            pool.shutdown(cancel_futures=True)


class ImageSamples(Samples):
    """Images, decoded on demand. Resized ones are kept until the cache is full.

    Every epoch reads each image once, so no rule of eviction would give more hits.
    """

    def __init__(
        self, images: Images, geometry: Geometry, shape: Shape, cache_bytes: float
    ) -> None:
        self.images, self.geometry, self.shape = images, geometry, shape
        self.count, self.dtype = len(images), np.float32
        self.slow = not images.is_ready(geometry)
        self.random = geometry.shorter_side is not None
        self._cache: dict[int, Array] = {}
        self._room = cache_bytes

    def _scaled(self, index: int) -> Array:
        image = self._cache.get(index)
        if image is None:
            image = self.images.scaled(index, self.geometry)
            if self._room >= image.nbytes:
                small = np.rint(image * 255).clip(0, 255).astype(np.uint8)
                lossless = np.array_equal(small / np.float32(255), image)
                self._cache[index] = kept = small if lossless else image
                self._room -= kept.nbytes + 256  # with the array's own overhead
        return image / np.float32(255) if image.dtype == np.uint8 else image

    def take(self, indices: Array, places: Array | None = None) -> Array:
        if not self.slow:
            return self.images.read(indices, self.geometry)
        spots: Any = [(0.5, 0.5)] * len(indices) if places is None else places
        pairs = zip(indices.tolist(), spots, strict=True)
        return np.stack([self.geometry.frame(self._scaled(index), spot) for index, spot in pairs])

    def fingerprint(self) -> str:
        return self.images.fingerprint()
