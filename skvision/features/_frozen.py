"""Running a frozen network once on each image.

Its output depends on no training set, so folds, searches and calibration share it without a leak.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.cache.keys import key_of
from skvision._runtime.cache.store import Parts, cache_for, once_per_image
from skvision._runtime.parallel.threads import Team, configured_backend
from skvision._runtime.progress import progress
from skvision._runtime.types import Device, StrPath
from skvision.backbones import (
    BATCH,
    BackboneName,
    Extractor,
    LayeredExtractor,
    OutputName,
    Precision,
    Pretrained,
    Run,
    load_backbone,
    with_resize_mode,
)
from skvision.features._chunks import each_chunk
from skvision.images import Images, ResizeMode, content_hash
from skvision.nn import ONE_BY_ONE, backend_for

# Tiles in a task, and tasks between two writes to the cache. Weights travel to a cluster for each
# such round, so its rounds are long.
_REMOTE_TASK, _REMOTE_ROUND, _LOCAL_ROUND = 8 * BATCH, 16, 4


class FrozenNetworkMixin:
    """For the estimators that hold a pretrained network and never change it."""

    _holds_frozen_network = True  # so the cache keeps their outputs, and no fitted copy of them

    model: BackboneName
    size: int | tuple[int, int] | None
    precision: Precision
    weights: StrPath | None
    device: Device

    def _load(self, resize_mode: ResizeMode) -> Pretrained:
        backend_for(self.device)
        loaded = load_backbone(self.model, self.weights, self.size, self.precision)
        self.preprocessing_ = with_resize_mode(loaded.preprocessing, resize_mode)
        self.layers_, self.params_, self.state_ = loaded.layers, loaded.params, loaded.state
        return loaded

    def _extractor(self) -> LayeredExtractor:
        tiles = getattr(self, "tiles_", (1, 1))
        return LayeredExtractor(
            self.preprocessing_, tiles, self.device, self.layers_, self.params_, self.state_
        )


def extractor_of(step: object) -> Extractor | None:
    """The frozen network of a fitted step or of its descriptor, if there is one."""
    holder = getattr(step, "descriptor_", step)
    return holder._extractor() if isinstance(holder, FrozenNetworkMixin) else None


def _compute(
    extractor: Extractor, run: Run | None, count: int, names: Collection[OutputName], images: Images
) -> list[Parts]:
    pixels = images.each(extractor.preshrink)
    return list(map(Parts, extractor.outputs(pixels, run or extractor.start(count), names)))


@dataclass(frozen=True)
class NetworkPass:
    """A network and images, under the `memory`, `n_jobs` and `verbose` of an estimator."""

    extractor: Extractor
    images: Images
    owner: BaseEstimator

    @cached_property
    def key(self) -> str:
        """A hash of the network, and of how the images are read."""
        bands = 3 if self.images.bands == 1 else self.images.bands  # grey passes for RGB
        reading = replace(self.images, items=np.empty(0), numbers=None, bands=bands)
        return key_of(self.extractor.key, vars(reading)).hash

    @cached_property
    def image_keys(self) -> list[str]:
        """A hash of each image. Paths and arrays of the same pixels need not share one."""
        return list(map(content_hash, self.images.items))

    @cached_property
    def most_tiles(self) -> int:
        """The most tiles that one of a sample of the images is cut into."""
        is_auto = self.extractor.tiles == "auto"
        sizes = [header[:2] for header in self.images.survey()] if is_auto else [(1, 1)]
        return max(math.prod(self.extractor.tiles_for(*size)) for size in sizes)

    def outputs(self, name: OutputName, also: Collection[OutputName] = ()) -> Iterator[Any]:
        """Yield each image's output of this name, reusing that of any image seen before.

        For an image that the network has to run on, the outputs in `also` are cached too.
        """
        extractor, images, owner, tiles = self.extractor, self.images, self.owner, self.most_tiles
        is_remote, count = configured_backend(), tiles * len(images)
        task = math.ceil((_REMOTE_TASK if is_remote else BATCH) / tiles)
        tasks = _REMOTE_ROUND if is_remote else _LOCAL_ROUND * Team(owner.n_jobs).size
        start = cache(partial(extractor.start, count))  # only once an image is missing

        def compute(missing: list[int]) -> list[Parts]:
            with Team(owner.n_jobs):
                run = None if is_remote else start()  # only the weights can travel
                work = partial(_compute, extractor, run, count, {name, *also})
                size = 1 if len(images) <= ONE_BY_ONE else task
                found = each_chunk(owner, work, images.pick(np.array(missing)), size)
                return [parts for chunk in found for parts in chunk]

        network, keys = "", list(map(str, range(len(images))))
        if cache_for(owner.memory).folders:
            network, keys = self.key, self.image_keys
        chunk: list[Any]
        with progress("running the network", len(images), 0) as advance:
            for chunk in once_per_image(network, keys, compute, task * tasks, owner.memory, name):
                advance(len(chunk))
                yield from chunk
