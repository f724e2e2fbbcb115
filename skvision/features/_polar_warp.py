"""Images resampled on a polar grid."""

import math
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, sparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.docstrings import documented
from skvision._runtime.types import Array, Auto, Shape, Size
from skvision._runtime.validation import check_flags, check_integer
from skvision.features._chunks import chunk_size, each_chunk, gather
from skvision.features._names import feature_names
from skvision.images import Color, FixedSizeMixin, ImageBatch, ImageLike, Images, ResizeMode

_WORKING_AREA = 64 * 64


@documented()
class PolarWarp(FixedSizeMixin):
    """Resample the central disc of each image: each row is a radius, and each column an angle.

    Rotating the image shifts the columns. The magnitudes of each ring's Fourier transform do not
    change under a shift, so they are invariant to rotation.

    Parameters
    ----------
    n_radii, n_angles : int or "auto", default="auto"
        The size of the grid. "auto" is one ring per pixel of the radius, up to 32, and four times
        as many angles. The first angle points right, and the others follow clockwise.
    log : bool, default=False
        Space the rings geometrically, so that zooming shifts the rows.
    invariant : bool, default=False
        Return the Fourier magnitudes, as one vector.
    {size, resize_mode, color, image_shape, value_range, n_jobs, verbose}

    Attributes
    ----------
    radii_, angles_ : ndarray of shape (n_radii,) and (n_angles,)
        The grid, in pixels and radians.

    See Also
    --------
    PolarCoordinates : The same change of coordinates for points.
    RawPixels : Pixels on their own grid.

    References
    ----------
    Zhang and Lu, "Shape-based image retrieval using generic Fourier descriptor", 2002.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import PolarWarp
    >>> image = np.random.default_rng(0).random((32, 32))
    >>> PolarWarp().fit_transform([image]).shape
    (1, 16, 64, 1)
    >>> a, b = PolarWarp(invariant=True).fit_transform([image, np.rot90(image)])
    >>> np.allclose(a, b, atol=1e-5)
    True
    """

    def __init__(
        self,
        n_radii: int | Auto = "auto",
        n_angles: int | Auto = "auto",
        *,
        log: bool = False,
        invariant: bool = False,
        size: Size = None,
        resize_mode: ResizeMode = "stretch",
        color: Color = "auto",
        image_shape: Shape | None = None,
        value_range: tuple[float, float] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_radii = n_radii
        self.n_angles = n_angles
        self.log = log
        self.invariant = invariant
        self.size = size
        self.resize_mode = resize_mode
        self.color = color
        self.image_shape = image_shape
        self.value_range = value_range
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ImageBatch, y: object = None) -> Self:
        """Lay out the grid for a batch of images. `y` is ignored."""
        check_integer("n_radii", self.n_radii, also=("auto",))
        check_integer("n_angles", self.n_angles, also=("auto",))
        check_flags(self, "log", "invariant")
        self._fit_fixed_size(X, _WORKING_AREA)
        radius = min(self.image_shape_[:2]) / 2
        rings = min(32, math.ceil(radius)) if isinstance(self.n_radii, str) else self.n_radii
        rays = 4 * rings if isinstance(self.n_angles, str) else self.n_angles
        shares = (np.arange(rings) + 0.5) / rings
        self.radii_ = (2 * radius) ** shares / 2 if self.log else radius * shares
        self.angles_ = 2 * np.pi * np.arange(rays) / rays
        return self

    def _sampler(self) -> sparse.csr_array:
        """Bilinear interpolation, as a sparse matrix from pixels to grid points."""
        height, width, _ = self.image_shape_
        offsets = np.outer(self.radii_, np.exp(1j * self.angles_)).ravel()
        rows = np.clip((height - 1) / 2 + offsets.imag, 0, height - 1)
        columns = np.clip((width - 1) / 2 + offsets.real, 0, width - 1)
        near_rows = np.floor(rows) + np.array([[0], [0], [1], [1]])
        near_columns = np.floor(columns) + np.array([[0], [1], [0], [1]])
        weights = (1 - abs(near_rows - rows)) * (1 - abs(near_columns - columns))
        pixels = np.minimum(near_rows, height - 1) * width + np.minimum(near_columns, width - 1)
        entries = np.tile(np.arange(len(rows)), 4), pixels.ravel().astype(int)
        return sparse.csr_array((weights.ravel(), entries), (len(rows), height * width), np.float32)

    def _unroll(self, sampler: sparse.csr_array, pixels: Array) -> Array:
        points = sampler @ np.moveaxis(pixels, 0, 2).reshape(sampler.shape[1], -1)
        grid = points.reshape(len(self.radii_), len(self.angles_), len(pixels), -1)
        return np.moveaxis(grid, 2, 0)

    def _warp(self, sampler: sparse.csr_array, images: Images) -> Array:
        polar = self._unroll(sampler, images.read(np.arange(len(images)), self._geometry()))
        if self.invariant:
            return np.abs(fft.rfft(polar, axis=2, norm="forward")).reshape(len(images), -1)
        return polar

    def unroll(self, image: ImageLike) -> tuple[Array, Array]:
        """Return an image at the working size (H, W, C), and unrolled (n_radii, n_angles, C)."""
        pixels = self._check_images([image]).read([0], self._geometry())
        return pixels[0], self._unroll(self._sampler(), pixels)[0]

    def transform(self, X: ImageBatch) -> Array:
        """Return float32 images (n, n_radii, n_angles, C), or invariant vectors (n, n_features).

        Where scikit-learn is set to give data frames, each image is flattened into a row.
        """
        images = self._check_images(X)
        size = chunk_size(images, math.prod(self.image_shape_))
        chunks = each_chunk(self, partial(self._warp, self._sampler()), images, size)
        polar = gather(chunks, len(images))
        own = getattr(self, "_sklearn_output_config", {})  # what `set_output` has chosen
        is_table = own.get("transform", get_config()["transform_output"]) != "default"
        return polar.reshape(len(polar), -1) if is_table else polar

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return a name for each value of the flattened output."""
        check_is_fitted(self)
        rays = len(self.angles_)
        kind, count = ("frequency", rays // 2 + 1) if self.invariant else ("angle", rays)
        grid = np.ndindex(len(self.radii_), count, self.channels_)
        return feature_names(self, input_features, (f"ring{r}_{kind}{a}_{c}" for r, a, c in grid))
