"""Decoding and measuring each image once, for all folds, recipes and grid points.

Only what depends on the image and on a few settings is kept, so folds share it without a leak. It
is kept bit for bit, so a result is the same whether it was found or computed again.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skvision._runtime.cache.keys import key_of
from skvision._runtime.cache.store import Cache, is_kept, once_per_image, seconds_kept
from skvision._runtime.types import Array
from skvision.images import Geometry, Images, content_hash

# From so many pixels on, an image is worth a file in the cache, and the compiled kernels.
LARGE_IMAGE = 2**13

Measured = tuple[Array, ...]


@dataclass(frozen=True)
class KeptImages:
    """The results of some work on each image, which `key` names, in the cache for descriptors."""

    cache: Cache
    geometry: Geometry
    key: str = ""

    @classmethod
    def pixels_of(cls, images: Images, geometry: Geometry, cache: Cache) -> Self:
        """The first step, which is to decode and shrink images that are read as these are."""
        if not cache.folders:
            return cls(cache, geometry)
        reading = replace(images, items=np.empty(0), numbers=None)
        return cls(cache, geometry, key_of(vars(reading), vars(geometry)).hash)

    def pixels(self, images: Images) -> Iterator[Array]:
        """Yield each image as float32 (H, W, C)."""
        if not self.cache.folders:
            return iter(images.each(self.geometry))
        return (self._pixels(images, index, name) for index, name in enumerate(self._names(images)))

    def measured(
        self, images: Images, key: str, measure: Callable[[Array], Measured]
    ) -> Iterator[Measured]:
        """Yield `measure` of each image, as a stack of one. `key` names what it computes."""
        names, work = self._names(images), self.key + key

        def fetch(index: int) -> Measured:
            def compute(_: list[int]) -> list[Measured]:
                return [measure(self._pixels(images, index, names[index])[None])]

            ((arrays,),) = once_per_image(work, [names[index]], compute, 1, self.cache)
            return arrays

        has_room = any(not folder.is_full for folder in self.cache.folders)
        if has_room and multiprocessing.current_process().name != "MainProcess":
            # Workers that start together would go through the same images in step, and each would
            # describe them all. In orders of their own, they share the work without a lock.
            for index in np.random.default_rng().permutation(len(names)):
                if not is_kept(work, names[index], self.cache):
                    fetch(index)
                    if not is_kept(work, names[index], self.cache):
                        break
        return map(fetch, range(len(names)))

    def seconds_saved(self, images: Images, key: str) -> float:
        """Estimate what it took to decode and to measure those of the images that are kept."""
        if not self.cache.folders:
            return 0
        some = images.pick(np.arange(0, len(images), max(1, len(images) // 8)))
        return seconds_kept(self.key + key, self._names(some), self.cache) * len(images) / len(some)

    def _names(self, images: Images) -> list[str]:
        if self.cache.folders:
            return list(map(content_hash, images.items))
        return list(map(str, range(len(images))))

    def _pixels(self, images: Images, index: int, name: str) -> Array:
        def decode(_: list[int]) -> list[Array]:
            return [images.scaled(index, self.geometry)]

        ((pixels,),) = once_per_image(self.key, [name], decode, 1, self.cache)
        return pixels
