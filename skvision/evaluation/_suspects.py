"""Labels that a model which never saw them contradicts."""

import numpy as np

from skvision._runtime.types import Array

_BLOCK = 2**18  # scores at a time, so that many classes need no large copies


def _centred(scores: Array) -> Array:
    scores = np.where(np.isfinite(scores), scores, np.nan)
    return scores - np.nanmean(scores, axis=1, keepdims=True)


def _scales(scores: Array, folds: Array, step: int) -> Array:
    """For each row, the deviation of its fold's scores: each model has a scale of its own."""
    squares, known = np.zeros((2, len(scores)))
    for start in range(0, len(scores), step):
        rows = slice(start, start + step)
        block = _centred(scores[rows])
        squares[rows], known[rows] = np.nansum(block**2, axis=1), np.isfinite(block).sum(axis=1)
    deviations = np.sqrt(np.bincount(folds, squares) / np.maximum(np.bincount(folds, known), 1))
    return np.where(deviations > 0, deviations, 1)[folds]


def label_margins(scores: Array, codes: Array, folds: Array, images: Array) -> tuple[Array, Array]:
    """For each image, its class's score minus the best other class's, and that other class.

    A row of `scores` is one test of one of the `images`, which are numbered from 0. The margin is
    NaN if no model that tested the image was trained on its class.
    """
    step = max(1, _BLOCK // scores.shape[1])
    scales = _scales(scores, folds, step)
    margins, rivals = np.full(images.max() + 1, np.nan), np.zeros(images.max() + 1, int)
    for start in range(0, len(margins), step):
        rows = np.flatnonzero((start <= images) & (images < start + step))
        block, places = _centred(scores[rows]) / scales[rows, None], images[rows] - start
        totals, counts = np.zeros((2, places.max() + 1, scores.shape[1]))
        np.add.at(totals, places, np.nan_to_num(block))
        np.add.at(counts, places, np.isfinite(block))
        means = np.where(counts > 0, totals / np.maximum(counts, 1), -np.inf)
        own = np.empty(len(means))
        own[places] = means[places, codes[rows]]
        means[places, codes[rows]] = -np.inf
        rival = means.max(axis=1)
        comparable = np.isfinite(own) & np.isfinite(rival)
        np.subtract(own, rival, out=margins[start : start + step], where=comparable)
        rivals[start : start + step] = means.argmax(axis=1)
    return margins, rivals
