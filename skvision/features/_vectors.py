"""Arithmetic that the encoders share."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array
from skvision.nn import feature_kernels

# OpenBLAS multiplies small matrices in place, without first copying them into its own layout.
_PANEL, _BLOCK = 64, 192  # the words and the descriptors of one such product
_MIN_PRODUCTS = 2**25  # the kernel needs this many per image, or per job of k-means, to be faster
_MAX_DIMS = 256  # with more, rounding to 8 bits leaves too many candidates
_JOB = 8192
_MIN_ROWS = 2000  # the kernel projects faster only with this many descriptors per image


def sum_by_label(rows: Array, labels: Array, count: int) -> Array:
    """Add up the rows (m, d) that have each of `count` labels: (count, d)."""
    # A column for each of the rows, with a single 1 at its label.
    entries = np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1)
    return sparse.csc_array(entries, (count, len(labels))) @ rows


def _first_equal(centres: Array) -> Array:
    """For each centre, the index of the first one that equals it up to rounding."""
    order = np.argsort(centres @ np.random.default_rng(0).random(centres.shape[1]))
    is_new = abs(np.diff(centres[order], axis=0)).max(axis=1) > 1e-5 * abs(centres).max()
    runs = np.concatenate([[0], np.cumsum(is_new)])
    firsts = np.minimum.reduceat(order, np.flatnonzero(np.diff(runs, prepend=-1)))
    return firsts[runs][np.argsort(order)]


def k_means(sample: Array, count: int, seed: int, team: Team, whitened: bool = False) -> Array:
    """Return centres (count, d), after a few of Lloyd's iterations from random samples.

    The result is that of scikit-learn's `KMeans`, which searches for the nearest centre more
    slowly, and whose rounding depends on the number of threads.

    Whitened samples are all far apart, so a centre that starts on one tends to attract no others.
    For them, the centres start near the mean.
    """
    origin = sample.mean(axis=0)
    x = sample - origin  # far from zero, float32 would lose the distances in the squares
    if whitened:
        centres = 0.1 * sample.std() * np.random.default_rng(seed).normal(size=(count, x.shape[1]))
    else:
        chances = np.ones(len(x), np.float32) / len(x)
        centres = x[np.random.RandomState(seed).choice(len(x), count, replace=False, p=chances)]
    jobs = np.array_split(x, 1 + len(x) // _JOB)
    for _ in range(12 if whitened else 8):
        codebook = Codebook(centres.astype(np.float32))
        labels = _first_equal(centres)[np.concatenate(team.map(codebook.nearest, jobs))]
        if (empty := np.flatnonzero(np.bincount(labels, minlength=count) == 0)).size:
            # A centre without samples moves to one of those that are farthest from their own.
            gaps = codebook.words[labels]
            gaps -= x
            distances, samples = np.unique(np.vecdot(gaps, gaps), return_index=True)
            farthest = samples[distances > 0][::-1][: len(empty)]
            labels[farthest] = empty[: len(farthest)]
        sizes = np.bincount(labels, minlength=count)[:, None]
        centres = np.where(sizes, sum_by_label(x, labels, count) / sizes.clip(1), centres)
    return (centres + origin).astype(np.float32)


class Codebook:
    """Words (K, d), laid out so that all distances to them are matrix products."""

    def __init__(self, words: Array) -> None:
        self.words = words
        self.matrix = np.vstack([-2 * words.T, np.vecdot(words, words), np.ones_like(words[:, 0])])
        # The columns in panels (panels, d + 1, 64). The last is padded with infinitely far words.
        padded = np.pad(self.matrix[:-1], [(0, 0), (0, -len(words) % _PANEL)])
        padded[-1, len(words) :] = np.finfo(words.dtype).max
        self._panels = np.stack(np.hsplit(padded, padded.shape[1] // _PANEL))

    def squared_distances(self, x: Array) -> Array:
        """``|x - w|^2 = [x, 1, |x|^2] . [-2w, |w|^2, 1]``, from (..., d) to (..., K)."""
        squares = np.vecdot(x, x)[..., None]
        return np.concatenate([x, np.ones_like(squares), squares], axis=-1) @ self.matrix

    @cached_property
    def _compiled_search(self) -> Callable[[Array], Array] | None:
        if (kernels := feature_kernels()) and kernels.WordSearch.is_fast:
            return kernels.WordSearch(self.words).nearest
        return None

    def nearest(self, x: Array) -> Array:
        """The index (..., m) of the word nearest to each of (..., m, d)."""
        is_large = x.shape[-2] * self.words.size >= _MIN_PRODUCTS and x.shape[-1] <= _MAX_DIMS
        search = (is_large and self._compiled_search) or self._search
        return search(x.reshape(-1, x.shape[-1])).reshape(x.shape[:-1])

    def _search(self, x: Array) -> Array:
        """The word with the least ``[x, 1] . [-2w, |w|^2]``: ``|x|^2`` is the same for all."""
        rows = np.concatenate([x, np.ones_like(x[:, :1])], axis=1)
        nearest = np.empty(len(rows), np.intp)
        scratch = np.empty((_BLOCK, len(self._panels), _PANEL), np.float32)
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            distances = scratch[: len(block)]
            np.matmul(block, self._panels, out=distances.swapaxes(0, 1))
            nearest[start : start + _BLOCK] = distances.reshape(len(block), -1).argmin(axis=1)
        return nearest


def project(x: Array, axes: Array, shift: Array, to_unit: bool, out: Array) -> None:
    """Fill the first k columns of `out` with ``x @ axes - shift``, for (..., m, d) and (d, k)."""
    is_large = x.ndim == 3 and x.shape[1] >= _MIN_ROWS and x.shape[2] <= _MAX_DIMS
    if is_large and (kernels := feature_kernels()):
        for image, rows in zip(x, out, strict=True):
            kernels.project(image, axes, shift, to_unit, rows)
        return
    projected = np.matmul(x, axes, out=out[..., : axes.shape[1]])
    projected -= shift
    if to_unit:
        unit_length(projected, out=projected)


def unit_length(vectors: Array, out: Array | None = None) -> Array:
    """L2-normalise along the last axis; zeros stay zero."""
    lengths = np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-20)
    return np.divide(vectors, lengths[..., None], out=out)


def unit_cells(parts: Array) -> Array:
    """Give each cell of (n, cells, ...) unit length, and then the whole row: (n, n_features)."""
    return unit_length(unit_length(parts.reshape(*parts.shape[:2], -1)).reshape(len(parts), -1))


def signed_root(values: Array) -> Array:
    """Power normalisation, which reduces the weight of often repeated descriptors."""
    return np.copysign(np.sqrt(np.abs(values)), values)
