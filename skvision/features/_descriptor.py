"""The protocol for local descriptors, and the base class of the built-in ones."""

from dataclasses import replace
from typing import ClassVar, Protocol, Self

import numpy as np
from sklearn.base import clone

from skvision._runtime.cache.store import Cache
from skvision._runtime.formats import StoredEstimator
from skvision._runtime.parallel.threads import keep_freed_memory
from skvision._runtime.types import Array
from skvision.features._cached import CachedImages
from skvision.images import (
    UNIT,
    Geometry,
    Header,
    ImageBatch,
    ImageLike,
    Images,
    as_images,
    note_mixed_bands,
    typical_size,
    with_own_range,
)

SAMPLED_IMAGES = 64
_KEPT_FROM_FIT = ("uint16_range", "alpha", "keep_opacity", "format")  # fields of `Images`


class Descriptor(Protocol):
    """Computes a vector for each of many regions of an image, float32 (H, W, C) in [0, 1]."""

    def fit(self, images: list[Array], /) -> object:
        """Adapt to a sample of the training images."""

    def describe(self, image: Array, /) -> tuple[Array, Array | None]:
        """Return descriptors (m, d), and their (row, column) positions (m, 2) in [0, 1)."""


class BaseDescriptor(StoredEstimator):
    """A `Descriptor` that takes images in any form, and describes a stack of them at once."""

    _channels: ClassVar[int | None]  # None means those of the training images
    _stacks: ClassVar[bool] = True  # whether images of one size get the same positions
    _sampled: ClassVar[int] = SAMPLED_IMAGES  # how many training images it looks at
    _measured_by: ClassVar[tuple[str, ...]] = ()  # the attributes that `_measure` depends on

    def _fit(self, sample: list[Array], side: float, shortest: float) -> None:
        """Resolve the parameters. `side` is the square root of the images' typical area."""
        raise NotImplementedError

    def _measure(self, stack: Array) -> tuple[Array, ...]:
        """The first stage of describing float32 (n, H, W, C). It may read only `_measured_by`.

        Those attributes seldom differ between training folds, so the folds can share the result.
        """
        return (stack,)

    def _describe(self, *measured: Array) -> tuple[Array, Array]:
        """The second stage: descriptors (n, m, d), positions (m, 2). It may overwrite its input."""
        raise NotImplementedError

    def region_size(self) -> float:
        """Return the side of a typical region, in pixels."""
        raise NotImplementedError

    def fit(self, images: ImageBatch) -> Self:
        """Adapt to a batch of images, in any form."""
        batch = with_own_range(as_images(images))
        return self._fit_batch(batch, batch.survey(), Geometry(), Cache())

    def _fit_batch(
        self, images: Images, headers: list[Header], geometry: Geometry, cache: Cache
    ) -> Self:
        keep_freed_memory()
        self.value_range_ = images.value_range
        self._reading = {name: getattr(images, name) for name in _KEPT_FROM_FIT}
        bands = images.channels or max(header.channels for header in headers)
        self.channels_ = self._channels or bands
        if self._channels:
            note_mixed_bands(type(self).__name__, bands, self._channels)
        images = replace(images, channels=self.channels_)
        chosen = np.random.default_rng(0).permutation(len(images))[: self._sampled]
        sample = list(CachedImages.pixels_of(images, geometry, cache).pixels(images.pick(chosen)))
        # Thresholds follow the data's contrast: a 16-bit scan may use a hundredth of its range.
        self.contrast_ = float(np.mean([image.std() for image in sample])) or 0.25
        height, width = geometry.scaled(*map(round, typical_size(headers)))
        self._fit(sample, (height * width) ** 0.5, min(height, width))
        return self

    def describe(self, image: ImageLike) -> tuple[Array, Array]:
        """Describe one image at its own size. An unfitted descriptor adapts to this image alone.

        Parameters
        ----------
        image : path, PIL image, or array of shape (height, width[, channels])
            The image.

        Returns
        -------
        descriptors : float32 ndarray of shape (n_regions, n_dimensions)
            A vector for each region.
        positions : ndarray of shape (n_regions, 2)
            The (row, column) of each region's centre, in [0, 1).
        """
        fitted = self if hasattr(self, "contrast_") else clone(self).fit([image])
        images = replace(as_images([image]), **fitted._reading)
        if getattr(image, "dtype", None) != np.uint8:  # uint8 always runs from 0 to 255
            images = with_own_range(images)
        images = replace(images, channels=fitted.channels_, **fitted._reading)
        if fitted.value_range_ != UNIT:
            images = replace(images, value_range=fitted.value_range_)
        descriptors, positions = fitted._describe(*fitted._measure(images.scaled(0)[None]))
        return descriptors[0], positions.copy()
