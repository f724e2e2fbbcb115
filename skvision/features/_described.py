"""The mixin for estimators that take a local descriptor."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Literal, Self, TypeAlias, TypeVar

import numpy as np
from sklearn.base import clone

from skvision._runtime.cache.store import Cache, CacheFolder, cache_for
from skvision._runtime.validation import check_choice, check_integer
from skvision.backbones import OutputName
from skvision.features._cached import LARGE_IMAGE
from skvision.features._chunks import chunk_size, each_chunk
from skvision.features._dense_sift import DenseSIFT
from skvision.features._descriptor import SAMPLED_IMAGES, BaseDescriptor, Descriptor
from skvision.features._frozen import FrozenNetworkMixin, NetworkPass
from skvision.features._local import DescribedImages, Precomputed
from skvision.images import Geometry, ImageBatch, ImageInputMixin, Images

# A codebook's random sample follows the chunks, so their size must not depend on the threads.
_TILES_AT_ONCE = 256

T = TypeVar("T")
DescriptorChoice: TypeAlias = Descriptor | Literal["precomputed"] | None
Source: TypeAlias = DescribedImages | Precomputed


class DescriptorMixin(ImageInputMixin):
    """Fits `descriptor`, and streams images through it."""

    descriptor: DescriptorChoice
    max_area: int | None
    memory: CacheFolder
    n_jobs: int | None
    verbose: int

    def _check_params(self) -> None:
        if self.descriptor is None or isinstance(self.descriptor, str):
            check_choice("descriptor (unless a descriptor)", self.descriptor, ("precomputed", None))
        elif isinstance(self.descriptor, type) or not hasattr(self.descriptor, "describe"):
            raise ValueError(
                "descriptor must be an object with fit and describe, such as DenseSIFT(); got "
                f"{self.descriptor!r}."
            )
        elif self._has_network():
            self.descriptor._check_params()  # type: ignore[attr-defined]
        check_integer("max_area", self.max_area, also=(None,))

    def set_params(self, **params: object) -> Self:
        """Set parameters; those of the descriptor too, even while it is None."""
        nested = any(name.startswith("descriptor__") for name in params)
        if nested and params.get("descriptor", self.descriptor) is None:
            params["descriptor"] = DenseSIFT()
        super().set_params(**params)
        return self

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the parameters; with `deep`, those of the descriptor too."""
        params: dict[str, object] = super().get_params(deep)
        implied = DenseSIFT().get_params() if deep and self.descriptor is None else {}
        return params | {f"descriptor__{name}": value for name, value in implied.items()}

    def _has_network(self) -> bool:
        return isinstance(self.descriptor, FrozenNetworkMixin)

    def _geometry(self) -> Geometry:
        """How an image is resized for the descriptor. A network does its own resizing."""
        return Geometry(max_area=None if self._has_network() else self.max_area)

    def _training_batch(self, X: ImageBatch) -> Images | Precomputed:
        return Precomputed.check(X) if self.descriptor == "precomputed" else self._fit_images(X)[0]

    def _fit_descriptor(self, batch: Images | Precomputed, rng: np.random.Generator) -> None:
        self.descriptor_: Descriptor | None = None
        self.image_area_ = 1
        if isinstance(batch, Precomputed):
            return
        own = clone(DenseSIFT() if self.descriptor is None else self.descriptor, safe=False)
        geometry, headers = self._geometry(), batch.survey()
        self.image_area_ = max(np.prod(geometry.scaled(*h[:2])).item() for h in headers)
        if isinstance(own, BaseDescriptor) and type(own).fit is BaseDescriptor.fit:
            own._fit_batch(batch, headers, geometry, self._descriptor_cache())
        else:
            chosen = rng.permutation(len(batch))[:SAMPLED_IMAGES]
            own.fit(list(batch.pick(chosen).each(geometry)))
        self.descriptor_ = own

    def _descriptor_cache(self) -> Cache:
        """The cache for decoded images and descriptors. Thumbnails are quicker to recompute."""
        if self.image_area_ < LARGE_IMAGE or self._has_network():
            return Cache()
        return cache_for(self.memory).for_descriptors()

    def _source(self, batch: Images | Precomputed) -> Source:
        if isinstance(batch, Precomputed):
            return batch
        assert self.descriptor_ is not None
        geometry, cache = self._geometry(), self._descriptor_cache()
        return DescribedImages.of(batch, self.descriptor_, geometry, self.image_area_, cache)

    def _new_source(self, X: ImageBatch) -> Source:
        is_given = self.descriptor_ is None
        return self._source(Precomputed.check(X) if is_given else self._check_images(X))

    def _pass(self, source: Source) -> NetworkPass | None:
        """The pass of the frozen network that computes the descriptors, if there is one."""
        if isinstance(source, Precomputed) or (extractor := source.extractor) is None:
            return None
        return NetworkPass(extractor, replace(source.images, channels=3), self)

    def _planned_pass(self, X: ImageBatch) -> tuple[NetworkPass, OutputName] | None:
        """Fit the preprocessing, and return the pass and the output that `fit` would request."""
        self._check_params()
        self._fit_descriptor(batch := self._training_batch(X), np.random.default_rng(0))
        network_pass = self._pass(self._source(batch))
        return None if network_pass is None else (network_pass, "regions")

    def _each_chunk(
        self, work: Callable[[Source], T], source: Source, least_pixels: float = 0
    ) -> Iterator[T]:
        """Yield ``work(chunk)`` in order. Each image counts as at least `least_pixels`."""
        size = chunk_size(source, max(self.image_area_, least_pixels))
        if (network_pass := self._pass(source)) is None:
            yield from each_chunk(self, work, source, size)
            return
        # The active cache is local to this thread, so it fetches the regions for the workers.
        found, count = network_pass.outputs("regions"), _TILES_AT_ONCE / network_pass.most_tiles
        while regions := list(islice(found, math.ceil(count))):
            yield from each_chunk(self, work, Precomputed.of_network(regions), size)
