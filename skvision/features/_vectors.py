"""Arithmetic that the encoders share."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from skvision._runtime.types import Array

# OpenBLAS multiplies small matrices where they lie, without first copying them into its own layout.
_PANEL, _BLOCK = 64, 192  # the words and the descriptors of one such product


def k_means(sample: Array, count: int, seed: int, whitened: bool = False) -> Array:
    """Centres (count, d), after a few iterations from random samples.

    Whitened samples are all far apart, so a centre that starts on one tends to stay alone with
    it. For them the centres start near the mean.
    """
    start: Array | str = "random"
    if whitened:
        noise = np.random.default_rng(seed).normal(size=(count, sample.shape[1]))
        start = sample.mean(axis=0) + 0.1 * sample.std() * noise
    rounds = 12 if whitened else 8
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KMeans(count, init=start, n_init=1, max_iter=rounds, random_state=seed).fit(sample)
    return model.cluster_centers_.astype(np.float32)


class Codebook:
    """Words (K, d), laid out so that all distances to them are matrix products."""

    def __init__(self, words: Array) -> None:
        self.words = words
        self._matrix = np.vstack([-2 * words.T, np.vecdot(words, words), np.ones_like(words[:, 0])])
        # Its columns in panels (panels, d + 1, 64). The last is filled up with endlessly far words.
        padded = np.pad(self._matrix[:-1], [(0, 0), (0, -len(words) % _PANEL)])
        padded[-1, len(words) :] = np.finfo(words.dtype).max
        self._panels = np.stack(np.hsplit(padded, padded.shape[1] // _PANEL))

    def squared_distances(self, x: Array) -> Array:
        """``|x - w|^2 = [x, 1, |x|^2] . [-2w, |w|^2, 1]``, from (..., d) to (..., K)."""
        squares = np.vecdot(x, x)[..., None]
        return np.concatenate([x, np.ones_like(squares), squares], axis=-1) @ self._matrix

    def nearest(self, x: Array) -> Array:
        """The index (...) of the word nearest to each of (..., d).

        It has the least ``[x, 1] . [-2w, |w|^2]``, since ``|x|^2`` is the same for all words.
        """
        rows = np.concatenate([x, np.ones_like(x[..., :1])], axis=-1).reshape(-1, x.shape[-1] + 1)
        nearest = np.empty(len(rows), np.intp)
        scratch = np.empty((_BLOCK, len(self._panels), _PANEL), np.float32)
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            distances = scratch[: len(block)]
            np.matmul(block, self._panels, out=distances.swapaxes(0, 1))
            nearest[start : start + _BLOCK] = distances.reshape(len(block), -1).argmin(axis=1)
        return nearest.reshape(x.shape[:-1])


def unit_length(vectors: Array) -> Array:
    """L2-normalise along the last axis; zeros stay zero."""
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-20)[..., None]


def unit_cells(parts: Array) -> Array:
    """Give each cell of (n, cells, ...) unit length, and then the whole row: (n, n_features)."""
    return unit_length(unit_length(parts.reshape(*parts.shape[:2], -1)).reshape(len(parts), -1))


def signed_root(values: Array) -> Array:
    """Power normalisation, which damps descriptors that come in bursts."""
    return np.copysign(np.sqrt(np.abs(values)), values)
