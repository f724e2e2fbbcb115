"""The one interface to a frozen network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from skvision._runtime.types import Array, Device, Shape
from skvision.backbones._preprocessing import Preprocessing, placement, prepare
from skvision.images import Geometry
from skvision.nn import Arrays, Network

V = TypeVar("V")  # a value in a graph that is being built
Tiles: TypeAlias = Shape | Literal["auto"]
OutputName: TypeAlias = Literal["features", "statistics", "regions", "stages"]

BATCH = 8  # tiles that go through a network together
_MAX_AREA = 2**21  # for each tile; a larger image is first shrunk to this, which is quicker
_MAX_TILES = 1024
_MIN_SCALE = 0.1  # as a fraction of the mean standard deviation of all statistics


class BatchOutputs(NamedTuple):
    """A network's outputs for a batch of tiles."""

    features: Array  # (n, n_features)
    stages: list[Array]  # from early to late: maps (n, rows, columns, C) or tokens (n, count, C)


# ``run(batch, with_stages)``, for prepared tiles (n, height, width, 3). Threads may share it.
Run: TypeAlias = Callable[[Array, bool], BatchOutputs]


class Regions(NamedTuple):
    """A network's outputs for the regions of one image."""

    grid: Array  # float16 (rows, columns, channels): the last stage's output
    statistics: Array  # float32: the `statistics_of` each stage, side by side
    features: Array  # so that a heat map needs no other output


class Stages(NamedTuple):
    """The outputs that a heat map needs to attribute one image's statistics to positions."""

    grids: list[Array]  # each stage's output (rows, columns, channels), without any class token
    statistics: Array


class Tracer(Protocol[V]):
    """Adds networks to an ONNX graph that is being built."""

    def __call__(self, x: V, network: Network, /) -> V:
        """Run layers on a batch."""

    def add_graph(self, content: bytes, name: str, x: V, shapes: dict[str, Shape], /) -> list[V]:
        """Give `x` to an ONNX file's input of this name, and return the outputs of these shapes."""

    def one_by_one(self, batch: V, function: Callable[[V], list[V]], /) -> list[V]:
        """Apply a function to each sample in turn."""


def statistics_of(regions: Array) -> Array:
    """Concatenate the mean, standard deviation, maximum and minimum of (n_regions, d)."""
    return np.concatenate([f(regions, axis=0) for f in (np.mean, np.std, np.max, np.min)])


def scales_of(centred: Array, count: int) -> Array:
    """The scale of each column of centred statistics of `count` images. Other rows must be 0.

    The scale has a lower bound. Otherwise a nearly constant statistic, such as the minimum after a
    ReLU, would dominate the features of the rare image in which it does vary.
    """
    spreads = np.sqrt(np.einsum("ij,ij->j", centred, centred) / np.float32(count))
    return np.maximum(spreads, _MIN_SCALE * spreads.mean() or 1)


def standardize(table: Array) -> tuple[Array, Array]:
    """Standardise statistics (n_images, d) in place, and return their means and scales."""
    mean = table.mean(axis=0, dtype=float).astype(np.float32)
    table -= mean
    scale = scales_of(table, len(table))
    table /= scale
    return mean, scale


@dataclass(frozen=True)
class Extractor(ABC):
    """A frozen network, together with its preprocessing, tiling and device.

    A subclass declares what its network gives, and runs it on batches. This class turns images into
    those batches, and the results into each image's outputs.
    """

    preprocessing: Preprocessing
    tiles: Tiles
    device: Device

    @property
    @abstractmethod
    def key(self) -> str:
        """A hash of all that affects the outputs. Extractors with the same key share a cache."""

    @property
    @abstractmethod
    def n_features(self) -> int:
        """The length of an image's feature vector."""

    @property
    @abstractmethod
    def grid(self) -> Shape:
        """The rows, columns and channels of one tile's regions."""

    @property
    @abstractmethod
    def stage_channels(self) -> list[int]:
        """The channels of each stage, from early to late. A network may expose no stage."""

    @property
    @abstractmethod
    def has_class_token(self) -> bool:
        """Whether each stage's output begins with a class token."""

    @property
    def has_int8_form(self) -> bool:
        """Whether precision="int8" quantises any of the weights."""
        return False

    @abstractmethod
    def start(self, count: int) -> Run:
        """Prepare the network to run on this many tiles."""

    @abstractmethod
    def trace(self, x: V, tracer: Tracer[V], with_stages: bool) -> list[V]:
        """Add the network to an ONNX graph. Return each stage's output, or else the features."""

    @property
    def ends_in_mean(self) -> bool:
        """Whether the features end in the mean of the regions, as exact heat maps require."""
        return True

    @property
    def class_layer(self) -> Arrays | None:
        """The "weight" and "bias" of the network's classification layer, if it has one."""
        return None

    @property
    def input_size(self) -> Shape:
        """The height and width of one tile."""
        return tuple(self.preprocessing["input_size"][1:])

    @property
    def statistic_names(self) -> list[str]:
        """A name such as "stage2_max_17" for each of an image's statistics."""
        kinds = ["token"] * self.has_class_token + ["mean", "std", "max", "min"]
        return [
            f"stage{stage}_{kind}_{channel}"
            for stage, count in enumerate(self.stage_channels)
            for kind in kinds
            for channel in range(count)
        ]

    @property
    def preshrink(self) -> Geometry:
        """How a large image is shrunk before the preprocessing."""
        if self.tiles == "auto":
            return Geometry()
        return Geometry(max_area=_MAX_AREA * math.prod(self.tiles))

    def tiles_for(self, height: int, width: int) -> Shape:
        """The rows and columns of tiles on an image of this size."""
        tiles, (down, across) = self.tiles, self.input_size
        if tiles == "auto":
            tiles = math.ceil(height / down), math.ceil(width / across)
        if math.prod(tiles) > _MAX_TILES:
            raise ValueError(
                f"An image of {height}x{width} would be cut into {tiles[0]}x{tiles[1]} tiles, and "
                f"{_MAX_TILES:,} is the limit. Set tiles=(rows, columns) to fewer."
            )
        return tiles

    def _preprocessing_for(self, height: int, width: int) -> Preprocessing:
        """How an image of this size is prepared, before it is cut into tiles."""
        (rows, columns), (down, across) = self.tiles_for(height, width), self.input_size
        return {**self.preprocessing, "input_size": [3, rows * down, columns * across]}

    def scaled(self, height: int, width: int) -> Shape:
        """The size to which an image is scaled, before any of it is cut off."""
        _, kept, scaled, _ = placement(height, width, self._preprocessing_for(height, width))
        return tuple((scaled * (height, width) // kept).tolist())

    def frame(self, height: int, width: int) -> tuple[Array, Array]:
        """The corner and size of the part that the network sees, as fractions of the image."""
        size = self.preshrink.scaled(height, width)
        settings = self._preprocessing_for(*size)
        first, kept, scaled, corner = placement(size[0], size[1], settings)
        seen = np.array(settings["input_size"][1:])
        return (first + corner * kept / scaled) / size, seen * kept / scaled / size

    def outputs(
        self, images: Iterable[Array], run: Run, names: Collection[OutputName]
    ) -> Iterator[dict[str, object]]:
        """Yield the named outputs of each image. `preshrink` must have been applied already."""
        cut, with_stages = [self._cut(pixels) for pixels in images], set(names) != {"features"}
        tiles = (tile for image in cut for row in image for tile in row)
        batches = iter(lambda: list(islice(tiles, BATCH)), [])
        results = (run(np.stack(batch), with_stages) for batch in batches)
        by_tile = (tile for it in results for tile in zip(it.features, *it.stages, strict=True))
        for image in cut:
            rows, columns = image.shape[:2]
            vectors, *stages = map(np.stack, zip(*islice(by_tile, rows * columns), strict=True))
            features = vectors.mean(axis=0)
            found: dict[str, object] = {"features": features}
            if with_stages:
                found["statistics"] = statistics = self._statistics(stages)
            if "regions" in names:
                grid = self._joined(stages[-1], rows, columns).astype(np.float16)
                found["regions"] = Regions(grid, statistics, features)
            if "stages" in names:
                grids = [self._joined(stage, rows, columns) for stage in stages]
                found["stages"] = Stages(grids, statistics)
            yield {name: found[name] for name in names}

    def _cut(self, pixels: Array) -> Array:
        """From RGB to the network's inputs (rows, columns, height, width, 3)."""
        (rows, columns), (height, width) = self.tiles_for(*pixels.shape[:2]), self.input_size
        whole = prepare(pixels, self._preprocessing_for(*pixels.shape[:2]))
        return whole.reshape(rows, height, columns, width, 3).swapaxes(1, 2)

    def _statistics(self, stages: list[Array]) -> Array:
        statistics = []
        for x in stages:
            if self.has_class_token:
                statistics.append(x[:, 0].mean(axis=0))
                x = x[:, 1:]
            statistics.append(statistics_of(x.reshape(-1, x.shape[-1])))
        return np.concatenate(statistics)

    def _joined(self, stage: Array, rows: int, columns: int) -> Array:
        """Lay the regions of an image's tiles side by side."""
        down, across = stage.shape[1:3] if stage.ndim == 4 else self.grid[:2]
        regions = stage[:, 1:] if self.has_class_token else stage
        grid = regions.reshape(rows, columns, down, across, -1).swapaxes(1, 2)
        return grid.reshape(rows * down, columns * across, -1)
