"""Points in polar coordinates."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.types import Array

_FLOATS = [np.float64, np.float32]


class PolarCoordinates(OneToOneFeatureMixin, TransformerMixin, StoredEstimator):
    """Turn the first two columns of a matrix into radius and angle; the others pass through.

    Parameters
    ----------
    center : (x, y) or "mean", default=(0.0, 0.0)
        The origin of the polar coordinates. "mean" uses the mean of the training points.

    Attributes
    ----------
    center_ : ndarray of shape (2,)
        The origin in use.

    See Also
    --------
    PolarWarp : Resamples images on a polar grid.

    References
    ----------
    Goodfellow, Bengio and Courville, "Deep learning", 2016, figure 1.1: two classes that no line
    separates until they are in polar coordinates.

    Examples
    --------
    >>> from skvision import PolarCoordinates
    >>> PolarCoordinates().fit_transform([[0, 2], [-1, 0]]).round(2)
    array([[2.  , 1.57],
           [1.  , 3.14]])
    """

    def __init__(self, center: tuple[float, float] | Literal["mean"] = (0.0, 0.0)) -> None:
        self.center = center

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Set the origin, for points of shape (n_samples, n_features). `y` is ignored."""
        points = validate_data(self, X, dtype=_FLOATS, ensure_min_features=2)
        learned = isinstance(self.center, str) and self.center == "mean"
        center = points[:, :2].mean(axis=0) if learned else np.asarray(self.center)
        if center.shape != (2,) or center.dtype.kind not in "iuf" or not np.isfinite(center).all():
            raise ValueError(f"center must be two numbers or 'mean'; got {self.center!r}.")
        self.center_ = center.astype(float)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return (n_samples, n_features): the radius, the angle in (-pi, pi], and the rest."""
        check_is_fitted(self)
        points: Array = validate_data(self, X, dtype=_FLOATS, reset=False, copy=True)
        x, y = (points[:, :2] - self.center_).T
        points[:, 0], points[:, 1] = np.hypot(x, y), np.arctan2(y, x)
        points[points[:, 1] <= -np.pi, 1] = np.pi
        return points

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Return Cartesian points of shape (n_samples, n_features)."""
        check_is_fitted(self)
        points: Array = check_array(X, dtype=_FLOATS, copy=True)
        if points.shape[1] != self.n_features_in_:
            raise ValueError(f"X must have {self.n_features_in_} columns; got {points.shape[1]}.")
        radius, angle = points[:, :1], points[:, 1:2]
        points[:, :2] = radius * np.hstack([np.cos(angle), np.sin(angle)]) + self.center_
        return points

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return "radius", "angle" and the names of the other columns."""
        return np.array(
            ["radius", "angle", *super().get_feature_names_out(input_features)[2:]], object
        )
