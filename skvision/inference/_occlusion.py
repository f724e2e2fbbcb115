"""Occlusion maps: how far a score drops when part of an image is covered (Zeiler and Fergus)."""

from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.cache.store import Cache, caching
from skvision._runtime.pipelines import leading_steps
from skvision._runtime.types import Array
from skvision.images import Geometry, ImageBatch, ImageLike, as_fitted, as_images, resize
from skvision.inference._view import view_of

_LARGEST = Geometry(max_area=2**21)
_VALUES_AT_ONCE = 2**25


def _stored_values(first_step: BaseEstimator, image: ImageLike) -> Array:
    """An image's pixels, unscaled and in their own type, so that the model reads them as usual."""
    images = as_images([image])
    if hasattr(first_step, "_reading"):
        images = as_fitted(first_step, images)
    pixels, size = images.stored(0, _LARGEST)
    if pixels.shape[:2] == size:
        return image if isinstance(image, np.ndarray) else pixels
    return _like(pixels, resize(pixels.astype(np.float32), size))


def _like(pixels: Array, values: Array) -> Array:
    """Round `values` to the dtype of `pixels`."""
    return np.asarray(values if pixels.dtype.kind == "f" else np.rint(values), pixels.dtype)


def _as_batch(stack: Array) -> ImageBatch:
    """Turn a stack of narrow grey images into a list, or it would pass for one colour image."""
    return list(stack) if stack.ndim == 3 and stack.shape[2] <= 4 else stack


def occlusion_maps(model: BaseEstimator, image: ImageLike, n_cells: int) -> Array:
    """The drop in each of a model's scores when a cell is covered: (rows, columns, n_scores).

    A cover spans 2x2 cells, in the image's mean colour. A cell's loss is the mean of its covers'.
    """
    view = view_of(model)
    return occlusion_losses(view.class_scores, leading_steps(view.steps[0])[0], image, n_cells)


def occlusion_losses(
    scores_of: Callable[[ImageBatch], Array], reader: BaseEstimator, image: ImageLike, n_cells: int
) -> Array:
    """`occlusion_maps` for any function of images, whose first step is `reader`."""
    pixels = _stored_values(reader, image)
    rows, columns = (np.linspace(0, n, min(n_cells, n) + 1).astype(int) for n in pixels.shape[:2])
    covers = list(np.ndindex(max(1, len(rows) - 2), max(1, len(columns) - 2)))
    colour = _like(pixels, pixels.mean(axis=(0, 1)))
    step, found = max(1, _VALUES_AT_ONCE // pixels.size), []
    with caching(Cache()):  # these images are used once, so keep them out of the disk cache
        whole = scores_of(_as_batch(pixels[None]))[0]
        for start in range(0, len(covers), step):
            some = covers[start : start + step]
            batch = np.repeat(pixels[None], len(some), axis=0)
            for copy, (i, j) in zip(batch, some, strict=True):
                down, across = rows[i : i + 3], columns[j : j + 3]
                copy[down[0] : down[-1], across[0] : across[-1]] = colour
            found.append(scores_of(_as_batch(batch)))
    losses, counts = np.zeros((2, len(rows) - 1, len(columns) - 1, len(whole)))
    for covered, (i, j) in zip(np.concatenate(found), covers, strict=True):
        losses[i : i + 2, j : j + 2] += whole - covered
        counts[i : i + 2, j : j + 2] += 1
    return losses / counts
