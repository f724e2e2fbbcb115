"""The graphs of single estimators: transformers give features, and heads give scores."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import Normalizer, StandardScaler

from skvision.classifiers import ImageNetwork, MLPClassifier
from skvision.export._angles import angle_of
from skvision.export._embedding import GraphTracer
from skvision.export._graph import BATCH, Tensor, concatenate, where
from skvision.export._images import prepared, resized, working_pixels
from skvision.export._layers import run_layers
from skvision.export._pretrained import network_statistics
from skvision.features import PolarCoordinates, PolarWarp, PretrainedFeatures, RawPixels
from skvision.images import fixed_geometry


def _rows(x: Tensor) -> Tensor:
    return x.astype(np.float32).reshape(BATCH, -1)


def raw_pixels(x: Tensor, pixels: RawPixels) -> Tensor:
    """`RawPixels`."""
    planes = resized(working_pixels(x, pixels), fixed_geometry(pixels))
    return (_rows(planes.moveaxis(1, 3)) - pixels.mean_) / pixels.scale_


def polar_warp(x: Tensor, warp: PolarWarp) -> Tensor:
    """`PolarWarp`."""
    planes = resized(working_pixels(x, warp), fixed_geometry(warp))
    height, width = planes.shape[2:]
    offsets = np.outer(warp.radii_, np.exp(1j * warp.angles_))
    points = np.stack([2 * offsets.real / width, 2 * offsets.imag / height], axis=-1)
    zeros = _rows(planes).slice(0, 1, axis=1).reshape(BATCH, 1, 1, 1) * 0  # one for each image
    rings = planes.apply("GridSample", zeros + points, padding_mode="border")
    if not warp.invariant:
        return rings.moveaxis(1, 3)
    rays = len(warp.angles_)
    waves = np.exp(1j * np.outer(warp.angles_, np.arange(rays // 2 + 1))) / rays
    real, imaginary = rings @ waves.real, rings @ waves.imag
    return _rows((real * real + imaginary * imaginary).sqrt().moveaxis(1, 3))


def polar_coordinates(x: Tensor, polar: PolarCoordinates) -> Tensor:
    """`PolarCoordinates`."""
    points = _rows(x)
    across, up = (points.slice(axis, axis + 1, axis=1) - polar.center_[axis] for axis in (0, 1))
    angle = angle_of(across, up, lambda ratio: ratio.apply("Atan"))
    columns = [(across * across + up * up).sqrt(), angle]
    if points.shape[1] > 2:
        columns.append(points.slice(2, points.shape[1], axis=1))
    return concatenate(columns, axis=1)


def pretrained(x: Tensor, features: PretrainedFeatures) -> Tensor:
    """`PretrainedFeatures`."""
    extractor = features._extractor()
    x = prepared(resized(working_pixels(x, features), extractor.preshrink), extractor.preprocessing)
    if features.mean_ is None or features.scale_ is None:
        return extractor.trace(x, GraphTracer(), with_stages=False)[0]
    return (network_statistics(x, extractor, axis=1)[0] - features.mean_) / features.scale_


def standard_scaler(x: Tensor, scaler: StandardScaler) -> Tensor:
    """scikit-learn's `StandardScaler`, which the recipes' unions use."""
    x = _rows(x) - scaler.mean_ if scaler.with_mean else _rows(x)
    return x / scaler.scale_ if scaler.with_std else x


def normalizer(x: Tensor, settings: Normalizer) -> Tensor:
    """scikit-learn's `Normalizer`, which leaves a row of nearly zero norm unchanged."""
    x = _rows(x)
    if settings.norm == "l2":
        lengths = (x * x).sum(1, keepdims=True).sqrt()
    else:
        lengths = (Tensor.sum if settings.norm == "l1" else Tensor.max)(abs(x), 1, keepdims=True)
    return x / where(lengths < 10 * float(np.finfo(np.float32).eps), 1, lengths)


def cnn_features(x: Tensor, cnn: ImageNetwork) -> Tensor:
    """The input of a CNN's last layer."""
    if cnn.spatial_dims == 2:
        geometry = replace(fixed_geometry(cnn), shorter_side=cnn.shorter_side)
        x = resized(working_pixels(x, cnn), geometry).moveaxis(1, 3)
    else:
        x = x.astype(np.float32).reshape(BATCH, *cnn.input_shape_)
    features = run_layers(x, cnn.layers_[:-1], cnn.params_, cnn.state_)
    if not cnn._second_view():
        return features
    for axis in cnn._second_view():
        x = x.take(np.arange(x.shape[axis])[::-1], axis=axis)
    return (features + run_layers(x, cnn.layers_[:-1], cnn.params_, cnn.state_)) / 2


def cnn_scores(x: Tensor, cnn: ImageNetwork) -> Tensor:
    """A CNN. Its last layer is linear, so it can follow the average with the mirrored image."""
    scores = run_layers(cnn_features(x, cnn), cnn.layers_[-1:], cnn.params_, cnn.state_)
    return scores - cnn._log_prior(cnn._class_mass)


def mlp_scores(x: Tensor, mlp: MLPClassifier) -> Tensor:
    """`MLPClassifier`."""
    scores = run_layers(_rows(x), mlp.layers_, mlp.params_, mlp.state_)
    return scores - mlp._log_prior(mlp._class_mass)


def linear_scores(x: Tensor, linear: BaseEstimator) -> Tensor:
    """A linear regressor, or `LinearClassifier`, whose intercept includes any prior."""
    return _rows(x) @ np.atleast_2d(linear.coef_).T + linear.intercept_
