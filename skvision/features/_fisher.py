"""The improved Fisher vector (Sánchez and others, 2013).

An image has T descriptors x_t. One Gaussian of the mixture has weight w, mean mu and deviation
sigma, and gamma_t is the posterior probability that it made x_t. The paper's two gradients are

    G_mu    = 1 / (T sqrt(w))   * sum_t gamma_t (x_t - mu) / sigma
    G_sigma = 1 / (T sqrt(2 w)) * sum_t gamma_t ((x_t - mu)^2 / sigma^2 - 1)

As written they take T * K * d differences. Multiplied out, they need only the three moments
S0 = sum_t gamma_t, S1 = sum_t gamma_t x_t and S2 = sum_t gamma_t x_t^2:

    G_mu    = 1 / (T sqrt(w))   * (S1 - mu S0) / sigma
    G_sigma = 1 / (T sqrt(2 w)) * ((S2 - 2 mu S1 + mu^2 S0) / sigma^2 - S0)

The moments are one matrix product of gamma with [x, x^2, 1]. Computing gamma takes one more.
"""

import copy
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Literal

import numpy as np
from sklearn.base import clone

from skvision._runtime.cache.store import CacheFolder
from skvision._runtime.docstrings import documented
from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Auto, Seed, Shape
from skvision._runtime.validation import check_choice, check_flags
from skvision.features._color import ColorStatistics
from skvision.features._described import DescriptorChoice, Source
from skvision.features._encoder import ENCODER_DOCS, CellLayout, Encode, Encoder
from skvision.features._local import DescribedImages
from skvision.features._mixture import Mixture, fit_mixture
from skvision.features._pyramid import all_levels
from skvision.features._vectors import signed_root, unit_cells

COLOR_WEIGHT = 0.6


def fisher_gradients(x: Array, cells: Array, mixture: Mixture, levels: int) -> tuple[Array, Array]:
    """G_mu and G_sigma of descriptors (n, T, d), each (n, cells of all levels, K, d)."""
    _, T, d = x.shape
    members = [x[:, cells == cell] for cell in range(4**levels)] if levels else [x]
    finest = np.stack([mixture.moments(descriptors)[0] for descriptors in members], axis=1)
    S1, S2, S0 = np.split(all_levels(finest, levels), [d, 2 * d], axis=-1)

    w, mu, variance = mixture.weights[:, None], mixture.means, mixture.variances
    scale, shift = w**-0.5 / T, S1 - mu * S0
    G_mu = shift * (scale / np.sqrt(variance))
    # mu (S1 + shift) = 2 mu S1 - mu^2 S0, with less cancellation in float32.
    G_sigma = ((S2 - mu * (S1 + shift)) / variance - S0) * (scale / 2**0.5)
    return G_mu, G_sigma


@documented(ENCODER_DOCS)
class FisherVector(Encoder):
    """Encode an image by the gradient of its descriptors' likelihood under a Gaussian mixture.

    Parameters
    ----------
    {descriptor}
    n_words : int or "auto", default="auto"
        The number of Gaussians. "auto" is 256 for photos and 32 for thumbnails.
    {pyramid_levels}
    norm : {"power", "l2"} or None, default="power"
        "l2" scales each cell, and then the whole vector, to unit length. "power" first takes signed
        square roots.
    add_color : bool, default=False
        If the images have colour, append a second Fisher vector, over `ColorStatistics`.
    {pca_dims, pca_whiten, coordinates}
    max_descriptors : int, default=50_000
        The size of the random sample from which the mixture is learned.
    {max_area, image_shape, value_range, memory, n_jobs, random_state, verbose}

    Attributes
    ----------
    codebook_, variances_ : ndarray of shape (n_words, n_dimensions)
        The Gaussians' means and diagonal variances.
    weights_ : ndarray of shape (n_words,)
        Their weights.
    color_ : FisherVector or None
        The encoder of the colour part.
    {descriptor_, n_words_, pyramid_levels_}

    See Also
    --------
    BagOfVisualWords : Counts the descriptors nearest to each word.
    VLAD : Sums how the descriptors differ from their nearest words.
    DenseSIFT : The default descriptor.
    ColorStatistics : The descriptor of the colour part.

    References
    ----------
    Sánchez, Perronnin, Mensink and Verbeek, "Image classification with the Fisher vector: theory
    and practice", IJCV 2013.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import FisherVector
    >>> FisherVector(n_words=4, pca_dims=8).fit_transform(load_digits().images[:50]).shape
    (50, 80)
    """

    def __init__(
        self,
        descriptor: DescriptorChoice = None,
        n_words: int | Auto = "auto",
        pyramid_levels: int | Auto = 0,
        *,
        norm: Literal["power", "l2"] | None = "power",
        add_color: bool = False,
        pca_dims: int | None = 64,
        pca_whiten: bool = False,
        coordinates: bool = True,
        max_descriptors: int = 50_000,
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
        self.norm = norm
        self.add_color = add_color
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
        check_choice("norm", self.norm, ("power", "l2", None))
        check_flags(self, "add_color")

    def _automatic(self, per_image: float) -> tuple[int, int]:
        words = 256 if per_image >= 1000 else 32 if per_image >= 100 else 16
        return min(words // 2, 64) if isinstance(self.descriptor, ColorStatistics) else words, 0

    def _fit_codebook(self, sample: Array, seed: int, source: Source) -> None:
        floor = 1e-2 * float(sample.var(axis=0).mean()) + 1e-6  # flat regions have no variance
        with Team(self.n_jobs) as team:
            mixture = fit_mixture(sample, self._k_means(sample, seed), floor, team)
        self.weights_ = np.maximum(mixture.weights, 1e-6).astype(np.float32)
        self.variances_ = mixture.variances.astype(np.float32)
        self.color_: FisherVector | None = None
        if self.add_color and isinstance(source, DescribedImages) and self.channels_ == 3:
            self.color_ = clone(self).set_params(
                descriptor=ColorStatistics(), add_color=False, random_state=seed
            )
            self.color_._learn(source.images)
            self.color_.memory = None  # a saved model must not contain a local path
        self.codebook_ = mixture.means.astype(np.float32)

    def _vectors(self, mixture: Mixture, x: Array, cells: Array) -> Array:
        G = np.stack(fisher_gradients(x, cells, mixture, self.pyramid_levels_), axis=2)
        if self.norm is None:
            return G.reshape(len(x), -1)
        return unit_cells(signed_root(G) if self.norm == "power" else G)

    def _make_encode(self) -> Encode:
        return partial(self._vectors, Mixture(self.weights_, self.codebook_, self.variances_))

    def _encode(self, source: Source) -> tuple[Array, int]:
        rows, empty = super()._encode(source)
        if self.color_ is None or not isinstance(source, DescribedImages):
            return rows, empty
        encoder = copy.copy(self.color_)
        encoder.set_params(n_jobs=self.n_jobs, verbose=self.verbose, memory=self.memory)
        colors, _ = encoder._encode(encoder._source(source.images))
        colors *= np.where(rows.any(axis=1, keepdims=True), COLOR_WEIGHT, 0)  # blanks stay zero
        return np.hstack([rows, colors]), empty

    def _cache_key(self) -> object:
        return super()._cache_key(), self.color_ and self.color_._cache_key()

    def _cell_layout(self) -> CellLayout:
        return "word{1}_{0}{2}", [("mean", "deviation"), *map(range, self.codebook_.shape)]

    def _names(self) -> Iterator[str]:
        colors = self.color_._names() if self.color_ else ()
        return chain(super()._names(), (f"color_{name}" for name in colors))
