"""Histograms of visual words."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from skvision._runtime.cache.store import CacheFolder
from skvision._runtime.docstrings import documented
from skvision._runtime.types import Array, Auto, Seed, Shape
from skvision._runtime.validation import check_choice, check_flags
from skvision.features._described import DescriptorChoice, Source
from skvision.features._encoder import ENCODER_DOCS, CellLayout, Encode, Encoder
from skvision.features._pyramid import all_levels, bin_numbers, cell_weights
from skvision.features._vectors import Codebook, unit_length

Pooling = Literal["sum", "max"]
Norm = Literal["hellinger", "l1", "l2"] | None


def count_words(x: Array, cells: Array, codebook: Codebook, levels: int) -> Array:
    """How many descriptors (n, m, d) of each cell are nearest to each word: (n, cells, K)."""
    shape = len(x), 4**levels, len(codebook.words)
    counts = np.bincount(bin_numbers(cells, codebook.nearest(x), shape), minlength=np.prod(shape))
    return counts.reshape(shape).astype(np.float32)


def soft_votes(x: Array, codebook: Codebook, bandwidth: float) -> Array:
    """``exp(-|x - w_k|^2 / bandwidth)``, scaled to a sum of 1 over the words: (n, m, K)."""
    votes = codebook.squared_distances(x)
    votes -= votes.min(axis=2, keepdims=True)
    votes *= -1 / bandwidth
    floor = np.full(votes.shape[2], -30, np.float32)  # avoids slow denormal numbers in exp
    np.exp(np.maximum(votes, floor, out=votes), out=votes)
    return np.divide(votes, votes.sum(axis=2, keepdims=True), out=votes)


def triangle_votes(x: Array, codebook: Codebook) -> Array:
    """``max(0, mean(z) - z_k)``, where ``z_k = |x - w_k|``: (n, m, K)."""
    z, n_words = codebook.squared_distances(x), len(codebook.words)
    np.sqrt(np.abs(z, out=z), out=z)  # rounding can make a square negative
    mean = z @ np.full((n_words, 1), 1 / n_words, np.float32)
    return np.maximum(np.subtract(mean, z, out=z), np.zeros(n_words, np.float32), out=z)


def pool_votes(
    x: Array, cells: Array, vote: Callable[[Array], Array], pooling: Pooling, shape: Shape
) -> Array:
    """Each word's total or largest vote in each cell. `shape` is (n, cells, K)."""
    pooled = np.zeros(shape, np.float32)
    for cell in np.unique(cells):
        members = np.flatnonzero(cells == cell)
        for block in np.array_split(members, 1 + len(members) // 512):
            votes = vote(x[:, block])
            if pooling == "sum":
                pooled[:, cell] += np.ones(len(block), np.float32) @ votes
            else:
                pooled[:, cell] = np.maximum(pooled[:, cell], votes.max(axis=1))
    return pooled


def normalize_histograms(rows: Array, norm: Norm) -> Array:
    """Scale rows to sum 1 ("l1"), also take square roots ("hellinger"), or to length 1 ("l2")."""
    if norm in ("l1", "hellinger"):
        shares = rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-20)
        return np.sqrt(shares) if norm == "hellinger" else shares
    return unit_length(rows) if norm == "l2" else rows


@documented(ENCODER_DOCS)
class BagOfVisualWords(Encoder):
    """Cluster local descriptors into words, and count each image's words in a pyramid of cells.

    Parameters
    ----------
    {descriptor}
    n_words : int or "auto", default="auto"
        The size of the codebook. "auto" is 200 to 1,000, by the number of descriptors per image.
    pyramid_levels : int or "auto", default="auto"
        0 encodes the whole image. 2 adds 4 and 16 cells, and weights the levels 1/4, 1/4 and 1/2.
        "auto" is 2 for photos and 1 for thumbnails.
    assignment : {"hard", "soft", "triangle"}, default="hard"
        "hard" gives a descriptor's vote to its nearest word, and "soft" shares it among the near
        words. "triangle" gives each word the amount by which its distance is below the mean
        distance.
    pooling : {"sum", "max"}, default="sum"
        How the votes in a cell are combined.
    tfidf : bool, default=False
        Weight a word by ``1 + log((1 + n) / (1 + n_with_word))``, over the n training images.
    norm : {"hellinger", "l1", "l2"} or None, default="hellinger"
        How the whole vector is normalised. "hellinger" is the square root of "l1".
    pca_dims : int, optional
        The number of principal components to which the descriptors are reduced.
    {pca_whiten}
    coordinates : bool, default=False
        Append each descriptor's position to it.
    {max_descriptors}
    {max_area, image_shape, value_range, memory, n_jobs, random_state, verbose}

    Attributes
    ----------
    {codebook_, descriptor_, n_words_, pyramid_levels_}
    idf_ : ndarray of shape (n_words,)
        The weights of the words; ones without `tfidf`.

    See Also
    --------
    VLAD : Sums how the descriptors differ from their nearest words.
    FisherVector : Also records how they spread around the words; usually the most accurate.
    DenseSIFT : The default descriptor.

    References
    ----------
    Lazebnik, Schmid and Ponce, "Beyond bags of features", CVPR 2006: the pyramid.

    Van Gemert and others, "Kernel codebooks for scene categorization", ECCV 2008: soft votes.

    Coates, Lee and Ng, "An analysis of single-layer networks", AISTATS 2011: triangle votes.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import BagOfVisualWords
    >>> words = BagOfVisualWords(n_words=20, pyramid_levels=1, random_state=0)
    >>> words.fit_transform(load_digits().images[:50]).shape
    (50, 100)
    """

    def __init__(
        self,
        descriptor: DescriptorChoice = None,
        n_words: int | Auto = "auto",
        pyramid_levels: int | Auto = "auto",
        *,
        assignment: Literal["hard", "soft", "triangle"] = "hard",
        pooling: Pooling = "sum",
        tfidf: bool = False,
        norm: Norm = "hellinger",
        pca_dims: int | None = None,
        pca_whiten: bool = False,
        coordinates: bool = False,
        max_descriptors: int = 100_000,
        max_area: int | None = 90_000,
        image_shape: Shape | None = None,
        value_range: tuple[float, float] | None = None,
        memory: CacheFolder = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.descriptor = descriptor
        self.n_words = n_words
        self.pyramid_levels = pyramid_levels
        self.assignment = assignment
        self.pooling = pooling
        self.tfidf = tfidf
        self.norm = norm
        self.pca_dims = pca_dims
        self.pca_whiten = pca_whiten
        self.coordinates = coordinates
        self.max_descriptors = max_descriptors
        self.max_area = max_area
        self.image_shape = image_shape
        self.value_range = value_range
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        check_choice("assignment", self.assignment, ("hard", "soft", "triangle"))
        check_choice("pooling", self.pooling, ("sum", "max"))
        check_choice("norm", self.norm, ("hellinger", "l1", "l2", None))
        check_flags(self, "tfidf")

    def _automatic(self, per_image: float) -> tuple[int, int]:
        words = 1000 if per_image >= 400 else 500 if per_image >= 100 else 200
        return words, 2 if per_image >= 1000 else 1

    def _fit_codebook(self, sample: Array, seed: int, source: Source) -> None:
        words = self._k_means(sample, seed)
        codebook = Codebook(words)
        # The bandwidth is the mean gap between the two smallest squared distances.
        nearest = np.sort(codebook.squared_distances(sample[:1000]), axis=1)[:, :2]
        self.bandwidth_ = float(np.ptp(nearest, axis=1).mean()) or 1.0
        self.idf_ = np.ones(self.n_words_, np.float32)
        if self.tfidf:
            chunks = self._stream(source, partial(self._presence, codebook), self.n_words_)
            images_with_word = sum(rows.sum(axis=0, dtype=float) for rows, _ in chunks)
            self.idf_ += np.log((1 + len(source)) / (1 + images_with_word))
        self.codebook_ = words

    def _presence(self, codebook: Codebook, x: Array, cells: Array) -> Array:
        return count_words(x, cells, codebook, self.pyramid_levels_).max(axis=1) > 0

    def _histograms(self, codebook: Codebook, x: Array, cells: Array) -> Array:
        levels = self.pyramid_levels_
        if self.assignment == "hard":
            counts = count_words(x, cells, codebook, levels)
            finest = counts if self.pooling == "sum" else np.minimum(counts, 1)
        else:
            vote = partial(triangle_votes, codebook=codebook)
            if self.assignment == "soft":
                vote = partial(soft_votes, codebook=codebook, bandwidth=self.bandwidth_)
            finest = pool_votes(x, cells, vote, self.pooling, (len(x), 4**levels, self.n_words_))
        merge: dict[str, Callable[..., Array]] = {"sum": np.sum, "max": np.max}
        pyramid = all_levels(finest, levels, merge[self.pooling])
        weighted = pyramid * cell_weights(levels)[:, None] * self.idf_
        return normalize_histograms(weighted.reshape(len(x), -1), self.norm)

    def _make_encode(self) -> Encode:
        return partial(self._histograms, Codebook(self.codebook_))

    def _cell_layout(self) -> CellLayout:
        return "word{}", [range(self.n_words_)]
