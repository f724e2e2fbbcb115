"""Arithmetic that the encoders share."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from skvision._runtime.types import Array


def k_means(sample: Array, count: int, seed: int, whitened: bool = False) -> Array:
    """Centres (count, d), after a few iterations from random samples.

    Whitened samples are all far apart, so a centre that starts on one tends to stay alone with
    it. For them the centres start near the mean.
    """
    start: Array | str = "random"
    if whitened:
        noise = np.random.default_rng(seed).normal(size=(count, sample.shape[1]))
        start = sample.mean(axis=0) + 0.1 * sample.std() * noise
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(
            count, init=start, n_init=1, max_iter=12 if whitened else 8, random_state=seed
        ).fit(sample)
    return model.cluster_centers_.astype(np.float32)


def distance_matrix(words: Array) -> Array:
    """The matrix (d + 2, K) that `squared_distances` multiplies by."""
    return np.vstack([-2 * words.T, np.vecdot(words, words), np.ones_like(words[:, 0])])


def squared_distances(descriptors: Array, matrix: Array) -> Array:
    """``|x - w|^2 = [x, 1, |x|^2] . [-2w, |w|^2, 1]``, for (n, m, d): (n, m, K) in one product."""
    lengths = np.vecdot(descriptors, descriptors)[..., None]
    return np.concatenate([descriptors, np.ones_like(lengths), lengths], axis=-1) @ matrix


def nearest_words(descriptors: Array, matrix: Array) -> Array:
    """The index (n, m) of the nearest word, in blocks that stay in cache."""
    step = max(64, 2**19 // matrix.shape[1])
    blocks = (
        descriptors[:, start : start + step] for start in range(0, descriptors.shape[1], step)
    )
    return np.concatenate([squared_distances(block, matrix).argmin(axis=2) for block in blocks], 1)


def unit_length(vectors: Array) -> Array:
    """L2-normalise along the last axis; zeros stay zero."""
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-20)[..., None]


def signed_root(values: Array) -> Array:
    """Power normalisation, which damps descriptors that come in bursts."""
    return np.copysign(np.sqrt(np.abs(values)), values)
