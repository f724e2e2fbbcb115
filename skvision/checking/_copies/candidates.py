"""Proposing pairs: vectors that turning and mirroring leave alone, and their nearest neighbours."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.fft import dctn
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array
from skvision.checking._copies.sketch import Sketch, mirrored

_WORDS = 32
_DIMENSIONS = 32  # of a descriptor, after PCA
_SAMPLED_IMAGES = 100  # for the vocabulary
_FREQUENCIES = 10  # of a thumbnail, along each axis
_SIMILARITIES = 2**23  # that a thread holds at once


def word_vectors(sketches: Sequence[Sketch], team: Team) -> Array:
    """VLAD vectors of the keypoints and their mirror images, as (images, 1024) of length 1."""

    def both_ways(sketch: Sketch) -> Array:
        return np.vstack([sketch.descriptors, mirrored(sketch.descriptors)]).astype(np.float32)

    chosen = np.random.default_rng(0).permutation(len(sketches))[:_SAMPLED_IMAGES]
    sample = np.vstack([both_ways(sketches[index])[::3] for index in chosen])
    axes = np.linalg.eigh(np.cov(sample.T))[1][:, -_DIMENSIONS:].astype(np.float32)
    kmeans = KMeans(min(_WORDS, len(sample)), n_init=1, max_iter=10, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated patches
        words = kmeans.fit(sample @ axes).cluster_centers_
    half_lengths = (words**2).sum(axis=1) / 2
    vectors = np.empty((len(sketches), words.size), np.float32)

    def encode(index: int) -> None:
        descriptors = both_ways(sketches[index]) @ axes
        nearest_word = (descriptors @ words.T - half_lengths).argmax(axis=1)
        members = np.eye(len(words), dtype=np.float32)[nearest_word]
        residuals = members.T @ (descriptors - words[nearest_word])
        lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
        vectors[index] = (residuals / np.maximum(lengths, 1e-6)).ravel()

    team.map(encode, range(len(sketches)))
    return normalize(vectors, copy=False)


def layout_vectors(sketches: Sequence[Sketch]) -> Array:
    """The thumbnails' cosine spectra, as (images, 100) of length 1.

    Mirroring changes only the signs of a spectrum, and a quarter turn also transposes it.
    """
    thumbnails = np.stack([sketch.thumbnail for sketch in sketches])
    spectra = np.abs(dctn(thumbnails, axes=(1, 2), norm="ortho")[:, :_FREQUENCIES, :_FREQUENCIES])
    transposed = spectra.transpose(0, 2, 1)
    folded = np.triu(spectra + transposed) + np.tril(np.abs(spectra - transposed), -1)
    return normalize(folded.reshape(len(sketches), -1))


def nearest(vectors: Array, queries: Array, groups: Array, count: int, team: Team) -> Array:
    """For each queried row, the most similar rows of other groups, best first.

    The result is (queries, count), with -1 where the other groups have run out.
    """
    block = int(np.clip(_SIMILARITIES // len(vectors), 32, 256))

    def search(start: int) -> Array:
        rows = queries[start : start + block]
        similarity = vectors[rows] @ vectors.T
        similarity[groups[rows, None] == groups] = -np.inf
        each, found = np.arange(len(rows)), np.empty((len(rows), count), np.intp)
        for rank in range(count):  # for so few, faster than partitioning
            best = similarity.argmax(axis=1)
            found[:, rank] = np.where(similarity[each, best] > -np.inf, best, -1)
            similarity[each, best] = -np.inf
        return found

    return np.vstack(team.map(search, range(0, len(queries), block)))
