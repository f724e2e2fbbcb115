"""The vector of locally aggregated descriptors (Jégou, Douze, Schmid and Pérez, 2010)."""

import math
from functools import partial
from typing import Literal

from skvision._runtime.cache.store import CacheFolder
from skvision._runtime.docstrings import documented
from skvision._runtime.types import Array, Auto, Seed, Shape
from skvision._runtime.validation import check_choice
from skvision.features._described import DescriptorChoice, Source
from skvision.features._encoder import ENCODER_DOCS, CellLayout, Encode, Encoder
from skvision.features._pyramid import all_levels, bin_numbers
from skvision.features._vectors import Codebook, signed_root, sum_by_label, unit_cells, unit_length


def sum_residuals(x: Array, cells: Array, codebook: Codebook, levels: int) -> Array:
    """``v_k = sum of (x - c_k) over the x nearest to c_k``, in each cell: (n, cells, K, d)."""
    nearest, (n_words, dims) = codebook.nearest(x), codebook.words.shape
    residuals = (x - codebook.words[nearest]).reshape(-1, dims)
    shape = len(x), 4**levels, n_words
    bins = bin_numbers(cells, nearest, shape)
    return sum_by_label(residuals, bins, math.prod(shape)).reshape(*shape, dims)


@documented(ENCODER_DOCS)
class VLAD(Encoder):
    """Encode an image by the summed residuals of its descriptors from their nearest words.

    Parameters
    ----------
    {descriptor}
    n_words : int or "auto", default="auto"
        The size of the codebook. "auto" is 256 for photos and 64 for thumbnails.
    {pyramid_levels}
    norm : {"intra", "power", "l2"} or None, default="intra"
        "l2" scales each cell, and then the whole vector, to unit length. "power" first takes signed
        square roots, and "intra" also scales each word's block to unit length.
    {pca_dims, pca_whiten, coordinates, max_descriptors}
    {max_area, image_shape, value_range, memory, n_jobs, random_state, verbose}

    Attributes
    ----------
    {codebook_, descriptor_, n_words_, pyramid_levels_}

    See Also
    --------
    BagOfVisualWords : Counts the descriptors nearest to each word.
    FisherVector : Also records how they spread around the words; usually the most accurate.
    DenseSIFT : The default descriptor.

    References
    ----------
    Jégou and others, "Aggregating local descriptors into a compact image representation",
    CVPR 2010. The "intra" norm is from Arandjelović and Zisserman, "All about VLAD", CVPR 2013.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import VLAD
    >>> VLAD(n_words=4, pca_dims=8).fit_transform(load_digits().images[:50]).shape
    (50, 40)
    """

    def __init__(
        self,
        descriptor: DescriptorChoice = None,
        n_words: int | Auto = "auto",
        pyramid_levels: int | Auto = 0,
        *,
        norm: Literal["intra", "power", "l2"] | None = "intra",
        pca_dims: int | None = 64,
        pca_whiten: bool = False,
        coordinates: bool = True,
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
        check_choice("norm", self.norm, ("intra", "power", "l2", None))

    def _automatic(self, per_image: float) -> tuple[int, int]:
        return 256 if per_image >= 1000 else 64 if per_image >= 100 else 32, 0

    def _fit_codebook(self, sample: Array, seed: int, source: Source) -> None:
        self.codebook_ = self._k_means(sample, seed)

    def _vectors(self, codebook: Codebook, x: Array, cells: Array) -> Array:
        levels = self.pyramid_levels_
        v = all_levels(sum_residuals(x, cells, codebook, levels), levels)
        if self.norm in ("power", "intra"):
            v = signed_root(v)
        if self.norm == "intra":
            v = unit_length(v)
        return v.reshape(len(x), -1) if self.norm is None else unit_cells(v)

    def _make_encode(self) -> Encode:
        return partial(self._vectors, Codebook(self.codebook_))

    def _cell_layout(self) -> CellLayout:
        return "word{}_{}", [*map(range, self.codebook_.shape)]
