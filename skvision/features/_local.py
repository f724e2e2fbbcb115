"""Streams of local descriptors: from images and a descriptor, or precomputed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.cache.keys import key_of
from skvision._runtime.cache.store import Cache
from skvision._runtime.types import Array
from skvision.backbones import Extractor, Regions
from skvision.features._cached import LARGE_IMAGE, CachedImages
from skvision.features._descriptor import BaseDescriptor, Descriptor
from skvision.features._frozen import extractor_of
from skvision.features._grid import grid_positions
from skvision.images import Geometry, Images
from skvision.nn import feature_kernels

Described = tuple[Array, Array | None]  # descriptors (n, m, d) and their positions (m, 2)


def _checked(descriptors: ArrayLike | None, positions: ArrayLike | None, source: str) -> Described:
    """Check what a user supplies for one image."""
    if descriptors is None or np.size(descriptors) == 0:
        return np.empty((1, 0, 0), np.float32), np.empty((0, 2))
    found = np.asarray(descriptors)
    if found.ndim != 2 or found.dtype.kind not in "buif" or not np.isfinite(found).all():
        raise ValueError(
            f"The descriptors of {source} must be finite numbers of shape (n_regions, "
            f"n_dimensions); got {found.dtype} of shape {found.shape}."
        )
    if positions is not None:
        positions = np.asarray(positions, float)
        if positions.shape != (len(found), 2) or not ((positions >= 0) & (positions <= 1)).all():
            raise ValueError(
                f"The positions of {source} must have shape ({len(found)}, 2), and be (row, "
                "column) as fractions of the image's size, in [0, 1)."
            )
    return found[None].astype(np.float32), positions


def _built_in(descriptor: Descriptor) -> BaseDescriptor | None:
    """Return the descriptor if it uses the built-in `describe`, and otherwise None."""
    is_ours = type(descriptor).describe is BaseDescriptor.describe
    return descriptor if is_ours and isinstance(descriptor, BaseDescriptor) else None


def _as_read_by(descriptor: BaseDescriptor | None, images: Images) -> Images:
    return images if descriptor is None else replace(images, channels=descriptor.channels_)


@dataclass(frozen=True)
class DescribedImages:
    """Images together with a fitted descriptor. Iterating yields their descriptors."""

    images: Images
    descriptor: Descriptor
    cached: CachedImages  # it reads the images as the descriptor needs them
    measure_key: str  # the cache key of `_measure`, or "" if it is not cached

    @classmethod
    def of(
        cls, images: Images, descriptor: Descriptor, geometry: Geometry, area: int, cache: Cache
    ) -> "DescribedImages":
        """`area` is that of the largest training image, and `cache` is that for descriptors."""
        own, key = _built_in(descriptor), ""
        if own is not None and own._measured_by and area >= LARGE_IMAGE:
            settings = [getattr(own, name) for name in own._measured_by]
            # Worker threads do not know the deadline, so any compiling has to start here.
            key = key_of(type(own), settings, feature_kernels() is None).hash
        cached = CachedImages.pixels_of(_as_read_by(own, images), geometry, cache)
        return cls(images, descriptor, cached, key)

    def __len__(self) -> int:
        return len(self.images)

    def chunk(self, start: int, stop: int) -> "DescribedImages":
        return replace(self, images=self.images.chunk(start, stop))

    def pick(self, indices: Array) -> "DescribedImages":
        return replace(self, images=self.images.pick(indices))

    def fingerprint(self) -> str:
        return self.images.fingerprint()

    @property
    def extractor(self) -> Extractor | None:
        """The frozen network whose regions are the descriptors, unless a subclass changes them."""
        return extractor_of(_built_in(self.descriptor))

    def __iter__(self) -> Iterator[Described]:
        descriptor, own = self.descriptor, _built_in(self.descriptor)
        images = _as_read_by(own, self.images)
        if own is None:
            for index, image in enumerate(self.cached.pixels(images)):
                result = descriptor.describe(image)
                if not isinstance(result, tuple | list) or len(result) != 2:
                    raise ValueError("describe must return a pair (descriptors, positions).")
                yield _checked(result[0], result[1], images.name(index))
        elif self.measure_key:
            for measured in self.cached.measured(images, self.measure_key, own._measure):
                yield own._describe(*measured)
        else:
            # Thumbnails are described several at a time.
            for (height, width, _), alike in groupby(self.cached.pixels(images), np.shape):
                count = max(1, LARGE_IMAGE // (height * width)) if own._stacks else 1
                while stack := list(islice(alike, count)):
                    yield own._describe(*own._measure(np.stack(stack)))


@dataclass(frozen=True)
class Precomputed:
    """For each image an array of descriptors, or a pair of descriptors and positions."""

    items: list[Described]
    statistics: list[Array] | None = None  # a network's, for each image

    @classmethod
    def of_network(cls, images: list[Regions]) -> "Precomputed":
        """Wrap a network's outputs."""
        grids = [regions.grid for regions in images]
        items: list[Described] = [
            (it.reshape(1, -1, it.shape[-1]), grid_positions(*it.shape[:2])) for it in grids
        ]
        return cls(items, [regions.statistics for regions in images])

    @classmethod
    def check(cls, X: Iterable[Any]) -> "Precomputed":
        """Validate and wrap a user's `X`."""
        items = []
        for index, item in enumerate(X):
            is_pair = isinstance(item, tuple | list) and len(item) == 2 and np.ndim(item[0]) == 2
            descriptors, positions = item if is_pair else (item, None)
            items.append(_checked(descriptors, positions, f"image {index}"))
        if not items:
            raise ValueError("X holds no images.")
        return cls(items)

    def __len__(self) -> int:
        return len(self.items)

    def chunk(self, start: int, stop: int) -> "Precomputed":
        return Precomputed(self.items[start:stop], self.statistics and self.statistics[start:stop])

    def pick(self, indices: Array) -> "Precomputed":
        return Precomputed([self.items[index] for index in indices])

    def fingerprint(self) -> str:
        return fingerprint(self.items)

    def __iter__(self) -> Iterator[Described]:
        return ((stack.astype(np.float32, copy=False), where) for stack, where in self.items)
