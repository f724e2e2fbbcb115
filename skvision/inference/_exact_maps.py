"""Exact heat maps, which decompose a model's score into a term for each location.

Each function yields one map for each image, for the column of scores that is given for that image.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, RidgeCV, SGDClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skvision import nn
from skvision._runtime.types import Array, Shape
from skvision.classifiers import ImageNetwork, LinearClassifier, RegionClassifier, ScaledRidgeCV
from skvision.features import PretrainedFeatures, RawPixels, extractor_of
from skvision.images import Geometry, ImageBatch, Images, check_fixed_size, fixed_geometry
from skvision.inference._network_maps import region_scores

_LINEAR = LinearClassifier, LinearSVC, LogisticRegression, RidgeClassifier, SGDClassifier
_RIDGES = ScaledRidgeCV, Ridge, RidgeCV
_DRAWN = Geometry(max_area=224 * 224)  # the resolution of a map that is cut or padded
_AT_ONCE = 64


def exact_maps(
    steps: Sequence[BaseEstimator], X: ImageBatch, columns: Array
) -> Iterator[Array] | None:
    """The maps of a model that consists of these steps, if it is of a kind that has them."""
    first, *rest = steps
    if isinstance(first, RegionClassifier) and not rest:
        return _of_regions(first, X, columns)
    if isinstance(first, ImageNetwork) and not rest and (pool := _mean_pool_in(first)):
        return _of_network(first, pool, X, columns)
    if not (affine := as_affine(rest or steps)):
        return None
    if not rest and len(getattr(first, "sample_shape_", ())) in (2, 3):
        pixels, weights = np.asarray(X), affine.weights[columns]
        return (
            np.atleast_3d(x * w.reshape(x.shape)).sum(axis=2)
            for x, w in zip(pixels, weights, strict=True)
        )
    return linear_maps(first, affine, X, columns)


class Affine(NamedTuple):
    """Scores that are linear in some features."""

    weights: Array  # (n_scores, n_features)
    intercepts: Array

    def after(self, scalers: Sequence[BaseEstimator]) -> "Affine | None":
        """The same scores from the features before these steps, if those only standardise."""
        if any(type(it) is not StandardScaler for it in scalers):
            return None
        weights, intercepts = self
        for scaler in reversed(scalers):
            weights = weights / scaler.scale_ if scaler.with_std else weights
            intercepts = intercepts - weights @ scaler.mean_ if scaler.with_mean else intercepts
        return Affine(weights, intercepts)


def as_affine(steps: Sequence[BaseEstimator]) -> Affine | None:
    """The scores of these steps, if they are scalers and a linear model."""
    *scalers, linear = steps
    if not isinstance(linear, _LINEAR + _RIDGES):
        return None
    weights = linear.coef_.toarray() if hasattr(linear.coef_, "toarray") else linear.coef_
    weights = np.atleast_2d(weights)
    intercepts = np.zeros(len(weights)) + linear.intercept_
    if len(weights) == 1 and not is_regressor(linear):
        # Two classes share one row, and each gets half, as in `class_scores`.
        weights, intercepts = (np.concatenate([-it, it]) / 2 for it in (weights, intercepts))
    return Affine(weights, intercepts).after(scalers)


def linear_maps(
    step: BaseEstimator, affine: Affine, X: ImageBatch, columns: Array, addends: Array | float = 0
) -> Iterator[Array] | None:
    """The maps of linear scores on a step's features, if it is of a kind that has them.

    `addends` (n_images,) are the terms that other features add to each image's score.
    """
    if type(step) is RawPixels:
        return _of_pixels(step, affine.weights, X, columns)
    # Another network's own pooling, such as attention, need not be a mean of its regions.
    if type(step) is PretrainedFeatures and (
        step.scale_ is not None or step._extractor().ends_in_mean
    ):
        constants = affine.intercepts[columns] + addends
        return _of_pretrained(step, affine.weights, constants, X, columns)
    return None


def _placed(values: Array, start: Array, length: Array, shape: Shape) -> Array:
    """Lay the map of a frame over the whole image.

    The frame's `start` and `length` are shares of the image's height and width. What the model did
    not see gets the lowest value: a zero would be the peak of a map of negative scores.
    """
    if not start.any() and (length == 1).all():
        return values
    cells = []
    for axis, count in enumerate(values.shape):
        within = ((np.arange(shape[axis]) + 0.5) / shape[axis] - start[axis]) / length[axis]
        cells.append(np.floor(within * count).astype(int).clip(-1, count) + 1)
    return np.pad(values, 1, constant_values=values.min())[np.ix_(*cells)]


def _framed(values: Array, images: Images, index: int, geometry: Geometry) -> Array:
    """`_placed`, for an estimator that brings images to one size."""
    scaled = np.array(geometry.scaled(*images.header(index)[:2]))
    slack = scaled - np.array(geometry.size)
    corner = np.where(slack > 0, (slack + 1) // 2, -(-slack // 2))
    return _placed(values, corner / scaled, (scaled - slack) / scaled, tuple(scaled))


def _of_pixels(pixels: RawPixels, weights: Array, X: ImageBatch, columns: Array) -> Iterator[Array]:
    images, geometry = check_fixed_size(pixels, X), fixed_geometry(pixels)
    for index, image in enumerate(images.each(geometry)):
        row = (image.ravel() - pixels.mean_) / pixels.scale_
        products = (row * weights[columns[index]]).reshape(pixels.image_shape_)
        yield _framed(products.sum(axis=2), images, index, geometry)


def _of_pretrained(
    network: PretrainedFeatures, weights: Array, constants: Array, X: ImageBatch, columns: Array
) -> Iterator[Array]:
    images, extractor = network._check_images(X), network._extractor()
    for index, values in enumerate(region_scores(network, weights, images, columns)):
        size = images.header(index)[:2]
        start, length = extractor.frame(*size)
        yield _placed(values + constants[index], start, length, _DRAWN.scaled(*size))


def _mean_pool_in(network: ImageNetwork) -> int | None:
    """The index of a global mean pooling layer after which all layers are linear, if any."""
    kinds = [type(layer) for _, layer in network.layers_]
    while kinds and kinds[-1] in (nn.Dense, nn.Dropout, nn.Flatten, nn.Scale):
        kinds.pop()
    return len(kinds) - 1 if network.spatial_dims == 2 and kinds[-1] is nn.GlobalMeanPool else None


def _of_network(network: ImageNetwork, pool: int, X: ImageBatch, columns: Array) -> Iterator[Array]:
    """Class activation maps (Zhou and others, 2016): the last layers, applied before the mean."""
    images, samples = check_fixed_size(network, X), network._samples(X, reset=False)
    geometry = replace(fixed_geometry(network), shorter_side=network.shorter_side)
    whole = nn.Network(network.layers_, network.params_, network.state_, network.input_shape_)
    body, rest = whole.astype(samples.dtype, copy=False).split(pool)
    backend = nn.usable_backend(network.device, whole.job(samples.count))
    regions, head = nn.Program(body, backend), nn.Program(rest.split(1)[1], backend)
    for start in range(0, samples.count, _AT_ONCE):
        rows = np.arange(start, min(start + _AT_ONCE, samples.count))
        x, axes = samples.take(rows), network._second_view()
        maps = regions.predict(x)
        if axes:
            maps = (maps + np.flip(regions.predict(np.flip(x, axes)), axes)) / 2
        for index, features in zip(rows.tolist(), maps, strict=True):
            scores = network._without_prior(head.predict(features.reshape(-1, maps.shape[-1])))
            values = scores[:, columns[index]].reshape(features.shape[:2])
            yield _framed(values, images, index, geometry)


def _of_regions(model: RegionClassifier, X: ImageBatch, columns: Array) -> Iterator[Array]:
    if model.descriptor_ is None:
        raise ValueError("Precomputed descriptors have no images, so there is no heat map.")
    images = model._check_images(X)
    side = getattr(model.descriptor_, "region_size", lambda: 16)()  # optional
    for index, (scores, positions, _) in enumerate(model._each_scored(X)):
        if positions is None:
            raise ValueError("This descriptor gives no positions, so there is no heat map.")
        own = scores[columns[index]]
        if extractor_of(model):
            yield own.reshape(len(np.unique(positions[:, 0])), -1)
            continue
        # Regions overlap. A cell gets the highest score centred in it, or else the lowest of all.
        size = np.array(model._geometry().scaled(*images.header(index)[:2]))
        shape = np.ceil(size / max(side / 2, 1)).astype(int)
        values = np.full(shape, own.min() if own.size else 0.0)
        cells = np.minimum(positions * shape, shape - 1).astype(int)
        np.maximum.at(values, tuple(cells.T), own)
        yield values
