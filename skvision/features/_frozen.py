"""Running a frozen network once on each image.

Its output depends on no training set, so folds, searches and calibration share it without a leak.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.cache.keys import key_of
from skvision._runtime.cache.store import Parts, cache_for, once_per_image
from skvision._runtime.docstrings import entries
from skvision._runtime.messages import note
from skvision._runtime.parallel.threads import Team, configured_backend
from skvision._runtime.progress import progress
from skvision._runtime.types import Device, Shape, StrPath
from skvision._runtime.validation import per_axis
from skvision.backbones import (
    BACKBONES,
    BATCH,
    Extractor,
    GraphExtractor,
    LayeredExtractor,
    LoadedGraph,
    OutputName,
    Precision,
    Run,
    check_backbone,
    check_provider,
    graph_key,
    is_graph,
    is_onnx_file,
    load_backbone,
    load_graph,
    session_for,
    with_resize_mode,
)
from skvision.features._chunks import each_chunk
from skvision.images import Images, ResizeMode, content_hash
from skvision.nn import ONE_BY_ONE, backend_for

# The tiles per task, and the tasks per round, after which the cache is written. The weights are
# sent to a cluster once per round, so its rounds are long.
_REMOTE_TASK, _REMOTE_ROUND, _LOCAL_ROUND = 8 * BATCH, 16, 4

PerChannel: TypeAlias = float | Sequence[float] | None

NETWORK_DOCS = entries("""
    size : int or (height, width), optional
        The size of the network's input; by default the published one, or 224. For DINOv2 it must
        be a multiple of 14. Halving the side takes about a quarter of the time.
    precision : {"float32", "int8"}, default="float32"
        "int8" quantises most of DINOv2's dense layers in `fit`. The model is then less than half
        the size. It is faster with the ``fast`` extra, but slower with NumPy alone.
    mean : float or (red, green, blue), optional
        With `std`, the normalisation for an ONNX file: its input is ``(pixels - mean) / std``, for
        RGB from 0 to 1. By default both are read from timm's ``config.json`` or transformers'
        ``preprocessor_config.json`` beside the file. A file that takes uint8 needs neither.
    std : float or (red, green, blue), optional
        See `mean`.
    output : str, optional
        Which output of an ONNX file to use, if it has several.
    weights : path, optional
        For a built-in network, a folder with ``config.json`` and ``model.safetensors``. By default
        `fit` downloads them from the Hugging Face Hub, once.
""")


class FrozenNetworkMixin:
    """For the estimators that hold a pretrained network and never change it."""

    _holds_frozen_network = True  # the cache stores their outputs, but not fitted copies
    _network_attributes = "graph_", "layers_", "params_", "state_", "class_names_"

    model: StrPath
    size: int | tuple[int, int] | None
    mean: PerChannel
    std: PerChannel
    output: str | None
    precision: Precision
    weights: StrPath | None
    device: Device

    def _sides(self) -> Shape | None:
        return None if self.size is None else per_axis("size", self.size, 2)

    def _model_key(self) -> object:
        """The cache key of `model`. A file is identified by its content, not by its name."""
        return graph_key(self.model, self._sides()) if is_graph(self.model) else self.model

    def _check_network(self, regions_for: str | None) -> LoadedGraph | None:
        """Check the network's parameters. An ONNX graph is loaded for that, and returned."""
        has_settings = any(it is not None for it in (self.mean, self.std, self.output))
        if has_settings and not is_onnx_file(str(self.model)):
            raise ValueError(
                f"mean, std and output are for an ONNX file, and do not apply to {self.model}. Set "
                "them only for the file's model, as in --set net.onnx:mean=0.5."
            )
        if not is_graph(self.model):
            if not (isinstance(self.model, str) and self.model in BACKBONES):
                raise ValueError(
                    f"model must be one of {', '.join(BACKBONES)}, an 'owner/name' on the Hugging "
                    f"Face Hub, a folder with such a model, or an .onnx file; got {self.model!r}."
                )
            check_backbone(self.model, self.size, self.precision)
            return None
        if self.precision != "float32":
            raise ValueError(
                f"precision={self.precision!r} is not available for {self.model}: only the "
                "built-in DINOv2 has 'int8'. Use precision='float32'."
            )
        if self.weights is not None:
            raise ValueError(
                f"weights applies only to the built-in networks, not to {self.model}. Pass a "
                "folder or a file as model= instead."
            )
        check_provider(self.device)
        loaded = load_graph(self.model, self._sides(), self.mean, self.std, self.output)
        if regions_for and not loaded.graph["stages"]:
            raise ValueError(
                f"{regions_for} needs a feature map or tokens, but {self.model} gives only a "
                "vector. Name another output with output=, or use PretrainedFeatures with "
                "pooling='mean'."
            )
        return loaded

    def _load(self, resize_mode: ResizeMode) -> list[str]:
        """Load the network into the fitted attributes, and return its class names, if any."""
        for name in self._network_attributes:
            vars(self).pop(name, None)
        if found := self._check_network(None):
            if self.device == "cuda":
                session_for(found.graph["content"], "cuda")  # raises if CUDA does not start
            for text in found.notes:
                note(text)
            self.graph_, self.source_, self.revision_ = found.graph, found.source, found.revision
            self.preprocessing_ = with_resize_mode(found.preprocessing, resize_mode)
            return []
        backend_for(self.device)
        loaded = load_backbone(str(self.model), self.weights, self.size, self.precision)
        backbone, is_published = BACKBONES[str(self.model)], self.weights is None
        self.source_ = backbone.repository if is_published else None
        self.revision_ = backbone.revision if is_published else None
        self.preprocessing_ = with_resize_mode(loaded.preprocessing, resize_mode)
        self.layers_, self.params_, self.state_ = loaded.layers, loaded.params, loaded.state
        return loaded.class_names

    def _extractor(self) -> Extractor:
        if getattr(self, "graph_", getattr(self, "params_", None)) is None:
            # A comparison keeps a fitted copy without its network, for the report's heat maps.
            fitted = self.preprocessing_
            self._load("stretch")
            self.preprocessing_ = fitted
        common = self.preprocessing_, getattr(self, "tiles_", (1, 1)), self.device
        if hasattr(self, "graph_"):
            return GraphExtractor(*common, self.graph_)
        return LayeredExtractor(*common, self.layers_, self.params_, self.state_)


def extractor_of(step: object) -> Extractor | None:
    """The frozen network of a fitted step or of its descriptor, if there is one."""
    holder = getattr(step, "descriptor_", step)
    return holder._extractor() if isinstance(holder, FrozenNetworkMixin) else None


def _compute(
    extractor: Extractor, run: Run | None, count: int, names: Collection[OutputName], images: Images
) -> list[Parts]:
    pixels = (images.scaled(i, extractor.preshrink, keep_bytes=True) for i in range(len(images)))
    return list(map(Parts, extractor.outputs(pixels, run or extractor.start(count), names)))


@dataclass(frozen=True)
class NetworkPass:
    """A run of a network over images, with an estimator's `memory`, `n_jobs` and `verbose`."""

    extractor: Extractor
    images: Images
    owner: BaseEstimator

    @cached_property
    def key(self) -> str:
        """A hash of the network, and of how the images are read."""
        bands = 3 if self.images.bands == 1 else self.images.bands  # grey is converted to RGB
        reading = replace(self.images, items=np.empty(0), numbers=None, bands=bands)
        return key_of(self.extractor.key, vars(reading)).hash

    @cached_property
    def image_keys(self) -> list[str]:
        """A hash of each image. Paths and arrays of the same pixels need not share one."""
        return list(map(content_hash, self.images.items))

    @cached_property
    def most_tiles(self) -> int:
        """The largest number of tiles per image, in a sample of the images."""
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
                run = None if is_remote else start()  # a running network cannot be pickled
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
