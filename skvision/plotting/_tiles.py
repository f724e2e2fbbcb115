"""Weights and thumbnails as small RGB images. This module does not need Matplotlib."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from skvision import nn
from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array, Shape
from skvision.features import PolarWarp, RawPixels
from skvision.images import Geometry, ImageBatch, as_images, with_own_range
from skvision.inference import view_of

_FAINT = 0.1


def all_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """The steps of a model's view, with a union's members in its place."""
    return [member for step in view_of(model).steps for member in steps_of(step)]


def step_with(model: BaseEstimator, attribute: str, kind: str) -> BaseEstimator:
    """The first step that has this fitted attribute."""
    for step in all_steps(model):
        if hasattr(step, attribute):
            return step
    raise ValueError(f"This plot needs a fitted {kind}, or a pipeline with one.")


def as_rgb(pixels: Array) -> Array:
    """Give (..., C) three channels."""
    return pixels if pixels.shape[-1] == 3 else pixels.mean(axis=-1, keepdims=True).repeat(3, -1)


def visible(pixels: Array) -> Array:
    """Stretch the contrast of an image that uses little of its range, as scientific ones do."""
    low, high = np.quantile(pixels, [0.001, 0.999]).tolist()  # a hot pixel must not count
    if 0 < high - low < _FAINT:
        pixels = (pixels - low) / (high - low)
    return pixels.clip(0, 1)


def signed(weights: Array) -> Array:
    """Map each of (n, H, W, C) to [0, 1], with zero as mid-grey."""
    reach = np.quantile(np.abs(weights), 0.995, axis=(1, 2, 3), keepdims=True)
    return as_rgb((0.5 + weights / (2 * np.maximum(reach, 1e-30))).clip(0, 1))


def mosaic(tiles: Array, columns: int | None = None) -> Array:
    """Arrange tiles (n, H, W, 3), or rows of tiles (rows, n, H, W, 3), in a grid on white."""
    if tiles.ndim == 5:
        columns, tiles = tiles.shape[1], tiles.reshape(-1, *tiles.shape[2:])
    columns = columns or math.ceil(math.sqrt(1.5 * len(tiles)))
    zoom = max(1, 16 // max(tiles.shape[1:3]))
    gaps = (0, -len(tiles) % columns), (1, 1), (1, 1), (0, 0)
    padded = np.pad(tiles.repeat(zoom, 1).repeat(zoom, 2), gaps, constant_values=1)
    grid = padded.reshape(-1, columns, *padded.shape[1:]).swapaxes(1, 2)
    return grid.reshape(-1, columns * padded.shape[2], 3)


def thumbnails(X: ImageBatch, indices: Sequence[int] | Array, side: int) -> Array:
    """Some images as (n, side, side, 3)."""
    if len(getattr(X, "shape", ())) == 2:
        raise ValueError("X is flat, so it cannot be drawn. Reshape it to (n, height, width).")
    images = replace(with_own_range(as_images(_safe_indexing(X, indices))), channels=3)
    return images.read(np.arange(len(images)), Geometry((side, side), "pad"))


def is_one_vs_one(linear: BaseEstimator) -> bool:
    """Whether a model's weights have a row for each pair of classes, as those of `SVC` do."""
    return hasattr(linear, "support_vectors_") and len(getattr(linear, "classes_", ())) > 2


def weight_images(model: BaseEstimator, weights: Array, image_shape: Shape | None = None) -> Array:
    """Rows of weights over pixels, as RGB images."""
    for step in all_steps(model) if image_shape is None else ():
        if isinstance(step, RawPixels):
            image_shape = step.image_shape_
        elif isinstance(step, PolarWarp) and not step.invariant:
            image_shape = len(step.radii_), len(step.angles_), step.channels_
        elif len(getattr(step, "sample_shape_", ())) in (2, 3):
            image_shape = step.sample_shape_
        elif hasattr(step, "components_"):  # a projection, such as PCA, mixes the pixels
            image_shape = None
    if image_shape is None or math.prod(image_shape) != weights.shape[1]:
        raise ValueError(
            "To be drawn, weights must belong to pixels. Use RawPixels, or pass image_shape."
        )
    return signed(weights.reshape(len(weights), *image_shape[:2], -1))


def filter_images(model: BaseEstimator) -> Array:
    """The weights of a network's first layer, as RGB images."""
    network = step_with(model, "layers_", "network")
    name, layer = next(pair for pair in network.layers_ if network.params_[pair[0]])
    if isinstance(layer, nn.Dense):
        return weight_images(model, network.params_[name]["weight"].T)
    if not isinstance(layer, nn.Conv2D):
        raise ValueError(f"The first layer must be Conv2D or Dense, not {type(layer).__name__}.")
    weight = layer.effective_weight(network.params_[name], network.state_[name])
    return signed(np.moveaxis(weight, 3, 0))
