"""Labels that a model which never saw them contradicts."""

import numpy as np

from skvision._runtime.types import Array


def label_margins(scores: Array, codes: Array, folds: Array, images: Array) -> tuple[Array, Array]:
    """For each image, its class's score minus the best other class's, and that other class.

    A row of `scores` is one test of one of the `images`, which are numbered from 0. The margin is
    NaN if no model that tested the image was trained on its class.
    """
    scores = np.where(np.isfinite(scores), scores, np.nan)
    known = ~np.isnan(scores)
    scaled = np.zeros(scores.shape, np.float32)
    for fold in np.unique(folds):  # each fold's model has a scale of its own
        rows = folds == fold
        centred = scores[rows] - np.nanmean(scores[rows], axis=1, keepdims=True)
        scaled[rows] = np.nan_to_num(centred / (np.nanstd(centred) or 1.0))
    totals, counts = np.zeros((2, images.max() + 1, scores.shape[1]), np.float32)
    np.add.at(totals, images, scaled)
    np.add.at(counts, images, known)
    means = np.where(counts > 0, totals / np.maximum(counts, 1), -np.inf)
    own = means[images, codes]
    means[images, codes] = -np.inf
    first_rows = np.unique(images, return_index=True)[1]
    own, rival = own[first_rows], means.max(axis=1)
    comparable = np.isfinite(own) & np.isfinite(rival)
    margins = np.subtract(own, rival, out=np.full(len(own), np.nan), where=comparable)
    return margins, means.argmax(axis=1)
