"""A pretrained network's statistics and regions."""

import numpy as np

from skvision.backbones import Extractor
from skvision.export._embedding import GraphTracer
from skvision.export._graph import BATCH, Length, Tensor, concatenate, integers
from skvision.export._images import prepared, resized


def statistics_of(regions: Tensor) -> Tensor:
    """Concatenate the mean, standard deviation, maximum and minimum of (..., n_regions, d)."""
    axis = len(regions.shape) - 2
    mean = regions.mean(axis)
    offsets = regions - mean.unsqueeze(axis)
    deviation = (offsets * offsets).mean(axis).sqrt()
    least = regions.apply("ReduceMin", integers([axis]), keepdims=False)
    return concatenate([mean, deviation, regions.max(axis), least], axis=axis)


def network_statistics(x: Tensor, extractor: Extractor, axis: int) -> tuple[Tensor, Tensor]:
    """Run prepared tiles. Return each image's statistics, and the last stage's regions.

    With ``axis=1`` each tile is an image, and with ``axis=0`` all tiles belong to one image.
    """
    statistics = []
    for output in extractor.trace(x, GraphTracer(), with_stages=True):
        y, channels = output.unsqueeze(axis), output.shape[-1]  # (images, tiles, ..., channels)
        if extractor.has_class_token:
            statistics.append(y.slice(0, 1, axis=2).mean(1, 2))
            y = y.slice(1, y.shape[2], axis=2)
        regions = y.apply("Reshape", integers([BATCH, -1, channels]))
        statistics.append(statistics_of(regions))
    return concatenate(statistics, axis=1), regions


def _tiles(planes: Tensor, extractor: Extractor) -> list[Length]:
    if extractor.tiles != "auto" or all(planes.shape[2:]):
        return [*extractor.tiles_for(*planes.shape[2:])]
    sides = enumerate(extractor.input_size, start=2)
    return [(planes.graph.whole(planes.length(axis)) + (side - 1)) / side for axis, side in sides]


def network_regions(planes: Tensor, extractor: Extractor) -> tuple[Tensor, Tensor]:
    """From planes (3, H, W) to the grid of descriptors (rows, columns, d), and the statistics."""
    planes = resized(planes.unsqueeze(0), extractor.preshrink)
    rows, columns = tiles = _tiles(planes, extractor)
    height, width = extractor.input_size
    x = prepared(planes, extractor.preprocessing, tiles).arranged(rows, height, columns, width, 3)
    x = x.transpose(0, 2, 1, 3, 4).arranged(rows * columns, height, width, 3)
    x = x.known_as(BATCH, height, width, 3)  # the layers take a batch

    statistics, regions = network_statistics(x, extractor, axis=0)
    down, across, channels = extractor.grid
    grid = regions.arranged(rows, columns, *extractor.grid).transpose(0, 2, 1, 3, 4)
    grid = grid.arranged(rows * down, columns * across, channels)
    rounded = grid.astype(np.float16).astype(np.float32)  # as in the cache
    return rounded, statistics.reshape(-1)
