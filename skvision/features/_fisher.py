"""The improved Fisher vector (Perronnin, Sánchez and Mensink, 2010)."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from skvision._runtime.types import Array, Seed, Shape
from skvision._runtime.validation import check_choice, check_flags
from skvision.features._color import ColorStatistics
from skvision.features._encoder import Encode, Encoder, Source
from skvision.features._local import DescribedImages
from skvision.features._pyramid import all_levels, by_cell
from skvision.features._vectors import signed_root, unit_length

_COLOR_WEIGHT = 0.6


class FisherVector(Encoder):
    """How an image's descriptors would pull the means and deviations of a Gaussian mixture.

    With ``z = (x - mean) / deviation``, a Gaussian of weight ``w`` contributes the averages of
    ``posterior * z / sqrt(w)`` and ``posterior * (z**2 - 1) / sqrt(2 w)``.

    Parameters
    ----------
    descriptor : descriptor, "precomputed" or None, default=None
        As in `BagOfVisualWords`.
    n_words : int or "auto", default="auto"
        The number of Gaussians. "auto" is 256 for photos and 32 for thumbnails.
    pyramid_levels : int or "auto", default=0
        As in `BagOfVisualWords`; here the cells count alike. "auto" is 0.
    norm : {"power", "l2"} or None, default="power"
        "l2" gives each cell, and then the whole vector, unit length. "power" takes signed square
        roots before that.
    add_color : bool, default=False
        If the images have colour, append a second Fisher vector, over `ColorStatistics`.
    pca_dims : int or None, default=64
        Reduce the descriptors to so many principal components.
    coordinates : bool, default=True
        Append each descriptor's position to it, if it has one.
    max_descriptors : int, default=50_000
        The size of the random sample from which the mixture is learned.
    max_area, image_shape, value_range, memory, n_jobs, random_state, verbose
        As in `BagOfVisualWords`.

    Attributes
    ----------
    codebook_, variances_ : ndarray of shape (n_words, n_dimensions)
        The Gaussians' means and diagonal variances.
    weights_ : ndarray of shape (n_words,)
        Their weights.
    color_ : FisherVector or None
        The encoder of the colour part.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import FisherVector
    >>> FisherVector(n_words=4, pca_dims=8).fit_transform(load_digits().images[:50]).shape
    (50, 80)
    """

    def __init__(
        self,
        descriptor: Any = None,
        n_words: int | str = "auto",
        pyramid_levels: int | str = 0,
        *,
        norm: str | None = "power",
        add_color: bool = False,
        pca_dims: int | None = 64,
        coordinates: bool = True,
        max_descriptors: int = 50_000,
        max_area: int | None = 90_000,
        image_shape: Shape | None = None,
        value_range: tuple[float, float] | None = None,
        memory: Any = None,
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
        mixture = GaussianMixture(
            self.n_words_,
            covariance_type="diag",
            reg_covar=1e-2 * float(sample.var(axis=0).mean()) + 1e-6,  # flat regions all coincide
            max_iter=15,
            tol=0.05,
            init_params="random_from_data",
            means_init=self._k_means(sample, seed),
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(sample if len(sample) > 1 else sample.repeat(2, axis=0))
        self.weights_ = np.maximum(mixture.weights_, 1e-6).astype(np.float32)
        self.variances_ = mixture.covariances_.astype(np.float32)
        self.color_: FisherVector | None = None
        if self.add_color and isinstance(source, DescribedImages) and self.channels_ == 3:
            self.color_ = clone(self).set_params(
                descriptor=ColorStatistics(), add_color=False, random_state=seed, memory=None
            )
            self.color_._learn(source.images)
        self.codebook_: Array = mixture.means_.astype(np.float32)

    def _gradients(self, matrix: Array, descriptors: Array, cells: Array) -> Array:
        count, regions, dims = descriptors.shape
        # Log-densities are linear in [x, x^2, 1], and so are the statistics: two matrix products.
        powers = np.empty((count, 2 * dims + 1, regions), np.float32)
        powers[:, :dims], powers[:, -1] = descriptors.swapaxes(1, 2), 1
        np.square(powers[:, :dims], out=powers[:, dims:-1])
        posteriors = matrix @ powers  # (n, K, m)
        peaks = posteriors.max(axis=1, keepdims=True)
        np.maximum(posteriors, peaks - 30, out=posteriors)  # else exp gives slow denormal numbers
        posteriors -= peaks
        np.exp(posteriors, out=posteriors)
        posteriors /= np.ones((1, self.n_words_), np.float32) @ posteriors

        def moments(members: Array | slice) -> Array:
            return posteriors[..., members] @ powers[..., members].swapaxes(1, 2)

        sums = all_levels(by_cell(cells, self.pyramid_levels_, moments), self.pyramid_levels_)
        first, second, mass = sums[..., :dims], sums[..., dims:-1], sums[..., -1:]
        means, scale = self.codebook_, (self.weights_[:, None] ** -0.5) / regions
        shifts = first - mass * means
        by_mean = shifts * (scale / np.sqrt(self.variances_))
        by_deviation = ((second - means * (first + shifts)) / self.variances_ - mass) * (
            scale / 2**0.5
        )
        parts = np.stack([by_mean, by_deviation], axis=2).reshape(*sums.shape[:2], -1)
        if self.norm is None:
            return parts.reshape(count, -1)
        parts = signed_root(parts) if self.norm == "power" else parts
        return unit_length(unit_length(parts).reshape(count, -1))

    def _make_encode(self) -> Encode:
        means, precisions = self.codebook_.astype(float), 1 / self.variances_.astype(float)
        constant = np.log(self.weights_) + (np.log(precisions) - means**2 * precisions).sum(1) / 2
        matrix = np.column_stack([means * precisions, -precisions / 2, constant])
        return partial(self._gradients, matrix.astype(np.float32))

    def _encode(self, source: Source) -> tuple[Array, int]:
        rows, empty = super()._encode(source)
        if self.color_ is None or not isinstance(source, DescribedImages):
            return rows, empty
        encoder = copy.copy(self.color_).set_params(n_jobs=self.n_jobs, verbose=self.verbose)
        colors, _ = encoder._encode(replace(source, descriptor=encoder.descriptor_))
        colors *= _COLOR_WEIGHT * rows.any(axis=1, keepdims=True)
        return np.hstack([rows, colors]), empty

    def _cache_key(self) -> Any:
        return super()._cache_key(), self.color_ and self.color_._cache_key()

    def _cell_features(self) -> list[str]:
        entries = list(np.ndindex(self.codebook_.shape))
        return [
            f"word{word}_{kind}{dim}" for kind in ("mean", "deviation") for word, dim in entries
        ]

    def _names(self) -> Iterator[str]:
        colors = self.color_._names() if self.color_ else ()
        return chain(super()._names(), (f"color_{name}" for name in colors))
