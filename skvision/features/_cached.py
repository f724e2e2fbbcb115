"""Caching each image's pixels and descriptors, for all folds, recipes and grid points.

Only what depends on one image and a few settings is cached, so folds share it without leakage. It
is stored losslessly, so a cached result equals a recomputed one.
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

# Caching and the compiled kernels save time only for images with at least this many pixels.
LARGE_IMAGE = 2**13

Measured = tuple[Array, ...]


@dataclass(frozen=True)
class CachedImages:
    """The cached pixels and descriptors of images. `key` identifies how they are decoded."""

    cache: Cache
    geometry: Geometry
    key: str = ""

    @classmethod
    def pixels_of(cls, images: Images, geometry: Geometry, cache: Cache) -> Self:
        """The cache for images that are decoded with the same settings as these."""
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
            # Workers that start together would each describe the same images in the same order. In
            # random orders, they share the work without a lock.
            for index in np.random.default_rng().permutation(len(names)):
                if not is_kept(work, names[index], self.cache):
                    fetch(index)
                    if not is_kept(work, names[index], self.cache):
                        break
        return map(fetch, range(len(names)))

    def seconds_saved(self, images: Images, key: str) -> float:
        """Estimate the seconds that decoding and describing the cached images took."""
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
