"""What a model has learned, as small RGB pictures. None of this needs matplotlib."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from skvision import nn
from skvision._runtime.types import Array
from skvision.features import (
    DescribedImages,
    Encoder,
    PolarWarp,
    RawPixels,
    distance_matrix,
    squared_distances,
)
from skvision.images import Geometry, as_images, resize, with_own_range

_SEARCHED_IMAGES = 40
_PATCH = 24


def steps_of(model: Any) -> list[Any]:
    """The fitted estimators within pipelines, unions, searches and calibration, in order."""
    if parts := getattr(model, "steps", None) or getattr(model, "transformer_list", None):
        return [step for _, part in parts for step in steps_of(part)]
    inner = getattr(model, "best_estimator_", getattr(model, "estimator_", None))
    return [model] if inner is None else steps_of(inner)


def step_with(model: Any, attribute: str, kind: str) -> Any:
    """The first step that has this fitted attribute."""
    for step in steps_of(model):
        if hasattr(step, attribute):
            return step
    raise ValueError(f"This picture needs a fitted {kind}, or a pipeline with one.")


def as_rgb(pixels: Array) -> Array:
    """Give (..., C) three channels."""
    return pixels if pixels.shape[-1] == 3 else pixels.mean(axis=-1, keepdims=True).repeat(3, -1)


def signed(weights: Array) -> Array:
    """Map each of (n, H, W, C) to [0, 1], with zero as mid-grey."""
    reach = np.quantile(np.abs(weights), 0.995, axis=(1, 2, 3), keepdims=True)
    return as_rgb((0.5 + weights / (2 * np.maximum(reach, 1e-30))).clip(0, 1))


def mosaic(tiles: Array, columns: int | None = None) -> Array:
    """Lay (n, H, W, 3), or a row for each of (rows, n, H, W, 3), out on white."""
    columns = (
        tiles.shape[1] if tiles.ndim == 5 else columns or math.ceil(math.sqrt(1.5 * len(tiles)))
    )
    tiles = tiles.reshape(-1, *tiles.shape[-3:])
    zoom = max(1, 16 // max(tiles.shape[1:3]))
    gaps = (0, -len(tiles) % columns), (1, 1), (1, 1), (0, 0)
    padded = np.pad(tiles.repeat(zoom, 1).repeat(zoom, 2), gaps, constant_values=1)
    grid = padded.reshape(-1, columns, *padded.shape[1:]).swapaxes(1, 2)
    return grid.reshape(-1, columns * padded.shape[2], 3)


def thumbnails(X: Any, indices: Any, side: int) -> Array:
    """Some images as (n, side, side, 3)."""
    if len(getattr(X, "shape", ())) == 2:
        raise ValueError("X is flat, so it cannot be drawn. Reshape it to (n, height, width).")
    images = replace(with_own_range(as_images(_safe_indexing(X, indices))), channels=3)
    return images.read(np.arange(len(images)), Geometry((side, side), "pad"))


def weight_images(model: Any, weights: Array, image_shape: Any = None) -> Array:
    """Rows of weights over pixels, as pictures."""
    for step in steps_of(model) if image_shape is None else ():
        if isinstance(step, RawPixels):
            image_shape = step.image_shape_
        elif isinstance(step, PolarWarp) and not step.invariant:
            image_shape = len(step.radii_), len(step.angles_), step.channels_
        elif len(getattr(step, "sample_shape_", ())) in (2, 3):
            image_shape = step.sample_shape_
    if image_shape is None or math.prod(image_shape) != weights.shape[1]:
        raise ValueError("The features must be pixels: use RawPixels, or give their image_shape.")
    return signed(weights.reshape(len(weights), *image_shape[:2], -1))


def filter_images(model: Any) -> Array:
    """The weights of a network's first layer, as pictures."""
    network = step_with(model, "layers_", "network")
    name, layer = next(pair for pair in network.layers_ if network.params_[pair[0]])
    if isinstance(layer, nn.Dense):
        return weight_images(model, network.params_[name]["weight"].T)
    if not isinstance(layer, nn.Conv2D):
        raise ValueError(f"The first layer must be Conv2D or Dense, not {type(layer).__name__}.")
    return signed(
        np.moveaxis(layer.effective_weight(network.params_[name], network.state_[name]), 3, 0)
    )


def word_distances(encoder: Encoder, X: Any) -> Any:
    """Yield each image's pixels, its regions' positions, and their squared distances to words."""
    check_is_fitted(encoder)
    if encoder.descriptor_ is None:
        raise ValueError("Precomputed descriptors have no images to draw.")
    images, geometry = encoder._check_images(X), Geometry(max_area=encoder.max_area)
    matrix = distance_matrix(encoder.codebook_)
    for index in np.random.default_rng(0).permutation(len(images))[:_SEARCHED_IMAGES]:
        one = images.chunk(index, index + 1)
        ((stack, positions),) = DescribedImages(one, encoder.descriptor_, geometry)
        distances = np.empty((0, matrix.shape[1]))
        if stack.size:
            distances = squared_distances(encoder._project(stack[0], positions), matrix)
        yield as_rgb(one.scaled(0, geometry)), positions, distances


def word_patches(encoder: Encoder, X: Any, n_words: int, n_patches: int) -> tuple[Array, Array]:
    """The commonest words, and for each its nearest patches, from different images."""
    pictures, places, nearest, counts = [], [], [], 0
    for pixels, positions, distances in word_distances(encoder, X):
        if len(distances):
            pictures.append(pixels)
            places.append(positions[distances.argmin(axis=0)])
            nearest.append(distances.min(axis=0))
            counts += np.bincount(distances.argmin(axis=1), minlength=distances.shape[1])  # type: ignore[assignment]
    if not pictures:
        raise ValueError("These images have no descriptors.")
    words = np.argsort(np.negative(counts), kind="stable")[:n_words]
    side = round(getattr(encoder.descriptor_, "_extent", lambda: 16)())
    tiles = np.ones((len(words), min(n_patches, len(pictures)), _PATCH, _PATCH, 3), np.float32)
    for row, word in enumerate(words):
        for column, index in enumerate(np.argsort(np.array(nearest)[:, word])[:n_patches]):
            size = np.array(pictures[index].shape[:2])
            top, left = (
                np.rint(places[index][word] * size - side / 2)
                .clip(0, np.maximum(size - side, 0))
                .astype(int)
            )
            tiles[row, column] = resize(
                pictures[index][top : top + side, left : left + side], (_PATCH, _PATCH)
            )
    return words, tiles


def what_was_learned(model: Any, X: Any) -> tuple[str, Array] | None:
    """A title and tiles for the report, for the models that have something to show."""
    steps = steps_of(model)
    try:
        if isinstance(steps[0], Encoder) and (
            not isinstance(model, Pipeline) or hasattr(steps[0], "channels_")
        ):
            count = len(X)
            some = _safe_indexing(X, np.random.default_rng(0).permutation(count)[:_SEARCHED_IMAGES])
            tiles = word_patches(steps[0], some, 10, 8)[1].swapaxes(0, 1)
            return "The commonest words: each column holds the patches nearest to one.", tiles
        if any(hasattr(step, "layers_") for step in steps):
            return "The weights of the first layer.", filter_images(model)[:64]
        if hasattr(steps[-1], "coef_"):
            return "Each class's template, in the order of their names.", weight_images(
                model, np.atleast_2d(steps[-1].coef_)[:100]
            )
    except Exception:  # the models are anyone's, and a picture must not cost one its score
        pass
    return None
