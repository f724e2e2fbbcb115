"""Feature matrices as the input of a classifier."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from skvision._runtime.formats import StoredEstimator
from skvision.classifiers._samples import Samples
from skvision.images import is_path


class MatrixInputMixin(StoredEstimator):
    """Takes dense or sparse matrices, and flattens arrays with more axes."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def sample_shape_(self) -> tuple[int, ...]:
        """The shape of one training sample before it was flattened."""
        return self._sample_shape

    def _samples(self, X: Any, reset: bool) -> Samples:
        if not sparse.issparse(X) and not hasattr(X, "columns"):
            X = np.asarray(X)
            if X.ndim == 1 and X.size and (is_path(X[0]) or np.ndim(X[0]) > 1):
                raise ValueError(
                    f"{type(self).__name__} takes a matrix of features. For paths or images of "
                    "mixed sizes, put a transformer such as RawPixels before it in a Pipeline."
                )
            if reset:
                self._sample_shape = X.shape[1:]
            elif X.ndim > 2 and len(self._sample_shape) > 1 and X.shape[1:] != self._sample_shape:
                raise ValueError(f"Samples have shape {X.shape[1:]}; in fit, {self._sample_shape}.")
            X = X.reshape(len(X), -1) if X.ndim > 2 and X.size else X
        elif reset:
            self._sample_shape = ()
        small = getattr(X, "dtype", None) in (np.uint8, np.uint16, np.float16, np.bool_)
        dtypes = [np.float32] if small else [np.float64, np.float32]
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=dtypes)
        return Samples(X, X.dtype)
