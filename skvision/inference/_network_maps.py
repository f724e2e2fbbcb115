"""Heat maps of a linear classifier on a frozen network's features. A map's mean is the score.

For a mean over the regions, a region's value is the score of its own features. The other statistics
are shared out among the regions. For a channel with the values x and their mean m:

- the standard deviation is shared in proportion to (x - m)^2;
- the maximum is m plus an excess, which the regions above m share in the same proportion. Giving
  it all to the top region makes maps noisy: their peak then hit 54% of some defects, not 66%;
- the minimum likewise, among the regions below m.

Terms without a location, such as a class token or an intercept, are spread over all regions.
"""

from typing import Any

import numpy as np

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array
from skvision.backbones import BATCH, OutputName, Regions, Stages
from skvision.features import PretrainedFeatures
from skvision.images import Images, resize


def _of_mean(regions: Regions, weights: Array) -> Array:
    # The mean is the features' last part, after any class token.
    grid, rest = regions.grid, len(regions.features) - regions.grid.shape[-1]
    return grid.astype(np.float32) @ weights[rest:] + regions.features[:rest] @ weights[:rest]


def _of_stage(grid: Array, weights: Array) -> Array:
    """Each region's term, up to a constant, given the weights (4, C) of a stage's statistics."""
    of_mean, of_deviation, of_maximum, of_minimum = weights
    offsets = (grid - grid.mean(axis=(0, 1))).reshape(-1, grid.shape[-1])
    values = offsets @ (of_mean + of_maximum + of_minimum)
    for deviations, terms in [
        (offsets, of_deviation * offsets.std(axis=0)),
        (np.maximum(offsets, 0), of_maximum * offsets.max(axis=0)),
        (np.minimum(offsets, 0), of_minimum * offsets.min(axis=0)),
    ]:
        squares = deviations**2
        totals = squares.mean(axis=0)
        values += squares @ (terms / np.where(totals > 0, totals, 1))
    return values.reshape(grid.shape[:2])


def _of_statistics(stages: Stages, weights: Array, has_class_token: bool) -> Array:
    """The stages' maps, added on the last one's grid."""
    size, start = stages.grids[-1].shape[:2], 0
    total = np.zeros(size)
    for grid in stages.grids:
        start += has_class_token * grid.shape[-1]
        own = weights[start : start + 4 * grid.shape[-1]]
        values = _of_stage(grid, own.reshape(4, -1)).astype(np.float32)
        total += resize(values[..., None], (size[0], size[1]))[..., 0]
        start += len(own)
    return total - total.mean() + stages.statistics @ weights


def region_scores(
    network: PretrainedFeatures, weights: Array, images: Images, columns: Array
) -> list[Array]:
    """For each image, a grid whose mean is its features' product with its column's `weights`."""
    extractor, mean, scale = network._extractor(), network.mean_, network.scale_
    name: OutputName = "regions" if scale is None else "stages"

    def map_of(output: Any, column: int) -> Array:
        if scale is None:
            return _of_mean(output, weights[column])
        own = weights[column] / scale.astype(float)
        return _of_statistics(output, own, extractor.has_class_token) - own @ mean

    def batch(start: int) -> list[Array]:
        pixels = images.chunk(start, start + BATCH).each(extractor.preshrink)
        outputs = (found[name] for found in extractor.outputs(pixels, run, [name]))
        return list(map(map_of, outputs, columns[start : start + BATCH]))

    # These outputs are large and needed only once, so they do not go through the cache.
    with Team(network.n_jobs) as team:
        run = extractor.start(len(images))
        return [it for maps in team.map(batch, range(0, len(images), BATCH)) for it in maps]
