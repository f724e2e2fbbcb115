"""Matrices, arrays and images as the samples of a network."""

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skvision._runtime.types import Array, Matrix, Shape
from skvision.images import Geometry, Images, is_path
from skvision.nn import Samples


class ImageSamples(Samples):
    """Images, decoded on demand. Resized ones are kept until the cache is full.

    Every epoch reads each image once, so no eviction policy would give more hits.
    """

    def __init__(
        self, images: Images, geometry: Geometry, shape: Shape, cache_bytes: float
    ) -> None:
        self.images, self.geometry, self.shape = images, geometry, shape
        self.count, self.dtype = len(images), np.dtype(np.float32)
        self.slow = not images.is_ready(geometry)
        self.draws = 0 if geometry.shorter_side is None else 2  # where to crop
        self._cache: dict[int, Array] = {}
        self._room = cache_bytes

    def _scaled(self, index: int) -> Array:
        image = self._cache.get(index)
        if image is None:
            image = self.images.scaled(index, self.geometry)
            if self._room >= image.nbytes:
                small = np.rint(image * 255).clip(0, 255).astype(np.uint8)
                lossless = np.array_equal(small / np.float32(255), image)
                self._cache[index] = kept = small if lossless else image
                self._room -= kept.nbytes + 256  # with the array's own overhead
        return image / np.float32(255) if image.dtype == np.uint8 else image

    def take(self, indices: Array, draws: Array | None = None) -> Array:
        if not self.slow:
            return self.images.read(indices, self.geometry)
        spots = np.full((len(indices), 2), 0.5) if draws is None else draws
        pairs = zip(indices.tolist(), spots, strict=True)
        return np.stack([self.geometry.frame(self._scaled(index), spot) for index, spot in pairs])

    def fingerprint(self) -> str:
        return self.images.fingerprint()


class MatrixInputMixin:
    """For estimators that read their input with `matrix_samples`."""

    _sample_shape: Shape

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        return tags

    @property
    def sample_shape_(self) -> Shape:
        """The shape of one training sample, if `fit` flattened the samples into a matrix."""
        return self._sample_shape


def matrix_samples(classifier: BaseEstimator, X: Matrix, reset: bool) -> Samples:
    """Check a dense or sparse matrix, and flatten an array with more axes."""
    if not sparse.issparse(X) and not hasattr(X, "columns"):
        X = np.asarray(X)
        if X.ndim == 1 and X.size and (is_path(X[0]) or np.ndim(X[0]) > 1):
            raise ValueError(
                f"{type(classifier).__name__} takes a matrix of features. For paths or images of "
                "mixed sizes, put a transformer such as RawPixels before it in a Pipeline."
            )
        if reset:
            classifier._sample_shape = X.shape[1:]
        fitted = classifier._sample_shape
        if X.ndim > 2 and len(fitted) > 1 and X.shape[1:] != fitted:
            raise ValueError(f"Samples have shape {X.shape[1:]}; in fit, {fitted}.")
        X = X.reshape(len(X), -1) if X.ndim > 2 and X.size else X
    elif reset:
        classifier._sample_shape = ()
    small = getattr(X, "dtype", None) in (np.uint8, np.uint16, np.float16, np.bool_)
    dtypes = [np.float32] if small else [np.float64, np.float32]
    X = validate_data(classifier, X, reset=reset, accept_sparse="csr", dtype=dtypes)
    return Samples(X, X.dtype)
