"""`RegionClassifier`. The graph scores one image at a time."""

import math
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.types import Array, Shape
from skvision.classifiers import RegionClassifier
from skvision.export._descriptors import DESCRIPTORS
from skvision.export._graph import Tensor, concatenate, integers, one_by_one
from skvision.export._images import resized, working_pixels
from skvision.export._pretrained import network_regions, statistics_of
from skvision.features import extractor_of


def _on_cells(scores: Tensor, positions: Array, size: Shape, side: float) -> Tensor:
    """Lay scores (m, n_classes) of overlapping regions on a grid, as `explain` does."""
    shape = np.ceil(np.array(size) / max(side / 2, 1)).astype(int)
    cells = np.ravel_multi_index(np.minimum(positions * shape, shape - 1).astype(int).T, shape)
    places = scores.graph.add("Expand", cells.astype(np.int32)[:, None], integers(scores.shape))
    worst = scores.apply("ReduceMin", integers([0]))
    worst = worst.apply("Expand", integers([math.prod(shape), scores.shape[1]]))
    return worst.apply("ScatterElements", places, scores, reduction="max").reshape(*shape, -1)


def _evidence(model: RegionClassifier, planes: Tensor) -> list[Tensor]:
    """One image's features, and its heat maps (n_classes, rows, columns)."""
    descriptor: BaseEstimator = model.descriptor_
    if extractor := extractor_of(descriptor):
        grid, statistics = network_regions(planes, extractor)
        maps = (grid - model.region_mean_) @ model.region_coef_.T
        scores = maps.arranged(maps.length(0) * maps.length(1), len(model.classes_))
    else:
        regions, positions = DESCRIPTORS[type(descriptor)](planes, descriptor)
        statistics = statistics_of(regions)
        scores = (regions - model.region_mean_) @ model.region_coef_.T
        maps = _on_cells(scores, positions, planes.shape[1:], descriptor.region_size())
    top = scores.max(0)
    pooled = top + (scores - top).at_least(-40).apply("Exp").mean(0).apply("Log")
    standard = (statistics - model.statistics_mean_) / model.statistics_scale_
    return [concatenate([pooled / model._pooled_scale(), standard], axis=0), maps.moveaxis(2, 0)]


def _features_and_maps(x: Tensor, model: RegionClassifier) -> list[Tensor]:
    planes = working_pixels(x, model, getattr(model.descriptor_, "channels_", None))
    return one_by_one(resized(planes, model._geometry()), partial(_evidence, model))


def region_features(x: Tensor, model: RegionClassifier) -> Tensor:
    """What `transform` returns."""
    return _features_and_maps(x, model)[0]


def region_scores(x: Tensor, model: RegionClassifier) -> tuple[Tensor, Tensor]:
    """The class scores, which are linear in those features, and each class's heat map."""
    (rows, maps), count = _features_and_maps(x, model), len(model.classes_)
    scores = rows.slice(0, count, axis=1) * (model.region_share_ * model._pooled_scale())
    if model.statistics_coef_ is not None:
        scores += rows.slice(count, rows.shape[1], axis=1) @ model.statistics_coef_.T
    return scores + model.intercept_, maps
