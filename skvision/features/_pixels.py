"""Pixels as features."""

import math
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.docstrings import documented
from skvision._runtime.types import Array, Shape, Size
from skvision._runtime.validation import check_flags
from skvision.features._chunks import chunk_size, each_chunk, gather
from skvision.features._names import feature_names
from skvision.images import Color, FixedSizeMixin, ImageBatch, Images, ResizeMode

_WORKING_AREA = 32 * 32


@documented()
class RawPixels(FixedSizeMixin):
    """Flatten each image's pixels, on the scale 0 to 1, and subtract the mean training image.

    Parameters
    ----------
    size : int, (height, width), "auto" or None, default=None
        The size to which images are resized. "auto" is their median size, shrunk to the area of
        32x32. None keeps their size if all have the same one, up to the area of 256x256, and
        otherwise acts as "auto".
    {color}
    center : bool, default=True
        Whether to subtract the mean image.
    scale : bool, default=False
        Whether to scale the values to [-1, 1], from the range of the centred training set, or from
        0 to 1 if `center` is False.
    {resize_mode, image_shape, value_range, n_jobs, verbose}

    Attributes
    ----------
    image_shape_ : (height, width, channels)
        The shape of a row as an image.
    mean_ : ndarray of shape (height * width * channels,)
        The value that is subtracted from each feature.
    scale_ : float
        The value by which the centred features are divided.

    See Also
    --------
    PolarWarp : Pixels on a polar grid.
    LinearClassifier : On raw pixels, learns one template for each class.

    References
    ----------
    Torralba, Fergus and Freeman, "80 million tiny images", PAMI 2008: what 32x32 pixels can show.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import RawPixels
    >>> RawPixels().fit_transform(np.array([[[0, 255]], [[255, 255]]], np.uint8))
    array([[-0.5,  0. ],
           [ 0.5,  0. ]], dtype=float32)
    """

    _needs_geometry = False  # unless it resizes

    def __init__(
        self,
        size: Size = None,
        color: Color = "auto",
        center: bool = True,
        *,
        scale: bool = False,
        resize_mode: ResizeMode = "stretch",
        image_shape: Shape | None = None,
        value_range: tuple[float, float] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.size = size
        self.color = color
        self.center = center
        self.scale = scale
        self.resize_mode = resize_mode
        self.image_shape = image_shape
        self.value_range = value_range
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _rows(self, images: Images) -> Array:
        return images.read(np.arange(len(images)), self._geometry()).reshape(len(images), -1)

    def _chunks(self, images: Images) -> Iterator[Array]:
        return each_chunk(
            self, self._rows, images, chunk_size(images, math.prod(self.image_shape_))
        )

    def _start(self, X: ImageBatch) -> Images:
        check_flags(self, "center", "scale")
        return self._fit_fixed_size(X, _WORKING_AREA)

    def _learn(self, chunks: Iterable[Array], count: int) -> None:
        middle, self.scale_ = (0.5, 0.5) if self.scale else (0.0, 1.0)
        self.mean_: Array = np.full(np.prod(self.image_shape_), middle, np.float32)
        if self.center:
            total, low, high = np.zeros(len(self.mean_)), np.inf, -np.inf
            for rows in chunks:
                total += rows.sum(axis=0, dtype=float)
                low, high = np.minimum(low, rows.min(axis=0)), np.maximum(high, rows.max(axis=0))
            self.mean_ = (total / count).astype(np.float32)
            reach = float(np.maximum(high - self.mean_, self.mean_ - low).max())
            self.scale_ = reach if self.scale and reach else 1.0

    def _normalize(self, rows: Array) -> Array:
        rows -= self.mean_
        rows /= self.scale_
        return rows

    def fit(self, X: ImageBatch, y: object = None) -> Self:
        """Learn the size and the mean of a batch of images. `y` is ignored."""
        images = self._start(X)
        self._learn(self._chunks(images), len(images))
        return self

    def fit_transform(self, X: ImageBatch, y: object = None) -> Array:
        """Do `fit` and `transform`, reading each image once."""
        images = self._start(X)
        rows = gather(self._chunks(images), len(images))
        self._learn([rows], len(rows))
        return self._normalize(rows)

    def transform(self, X: ImageBatch) -> Array:
        """Return float32 of shape (n_images, height * width * channels)."""
        images = self._check_images(X)
        return self._normalize(gather(self._chunks(images), len(images)))

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Turn rows back into images (n, H, W[, C]) from 0 to 1; flat if `fit` was given rows."""
        check_is_fitted(self)
        rows = check_array(X, dtype=np.float32)
        if rows.shape[1] != len(self.mean_):
            raise ValueError(f"X must have {len(self.mean_)} columns; got {rows.shape[1]}.")
        rows = rows * self.scale_ + self.mean_
        shape = self.image_shape_[:2] if self.channels_ == 1 else self.image_shape_
        return rows if hasattr(self, "n_features_in_") else rows.reshape(-1, *shape)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return "pixel_<row>_<column>_<channel>" for each feature."""
        check_is_fitted(self)
        names = ("pixel_{}_{}_{}".format(*index) for index in np.ndindex(self.image_shape_))
        return feature_names(self, input_features, names)
