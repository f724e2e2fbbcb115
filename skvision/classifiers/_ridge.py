"""Ridge regression: the recipes' head for a number, and a solver that works in place."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import RegressorMixin
from sklearn.linear_model import RidgeCV
from sklearn.utils.validation import check_is_fitted, validate_data

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.types import Array

_ALPHAS = tuple(10 ** (step / 4) for step in range(-8, 17))


class ScaledRidgeCV(RegressorMixin, StoredEstimator):
    """scikit-learn's ``RidgeCV``, with candidate penalties that follow the features' scale.

    Parameters
    ----------
    alphas : float or array-like, default: from 0.01 to 10,000
        The candidates, as multiples of the features' total variance. Leave-one-out
        cross-validation chooses among them.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights: the prediction is ``X @ coef_ + intercept_``.
    intercept_ : float
        The offset, which is not penalised.
    alpha_ : float
        The chosen penalty, as scikit-learn's ``Ridge`` takes it.
    """

    def __init__(self, alphas: ArrayLike = _ALPHAS) -> None:
        self.alphas = alphas

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to features (n_samples, n_features) and numbers (n_samples,)."""
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        alphas = np.atleast_1d(self.alphas) * (X.var(axis=0).sum() or 1.0)
        ridge = RidgeCV(alphas).fit(X, y, sample_weight)
        self.coef_, self.intercept_ = ridge.coef_, float(ridge.intercept_)
        self.alpha_ = float(ridge.alpha_)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return a number for each sample, of shape (n_samples,)."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_ + self.intercept_


def ridge(X: Array, targets: Array, weight: Array, alpha: float) -> tuple[Array, Array, Array]:
    """Return the coefficients (k, d), the intercepts, and the fit to the rows that have weight.

    `X` (n, d) is overwritten. The weights are scaled to a mean of one.
    """
    weight = (weight / weight.mean()).astype(X.dtype)
    mean, usual, roots = weight @ X / len(X), weight @ targets / len(X), np.sqrt(weight)[:, None]
    X -= mean
    X *= roots
    goal, is_wide = ((targets - usual) * roots).astype(X.dtype), len(X) < X.shape[1]
    gram = X @ X.T if is_wide else X.T @ X
    gram[np.diag_indices_from(gram)] += alpha
    factor = cho_factor(gram.T, overwrite_a=True)  # LAPACK would copy the other order
    coef = X.T @ cho_solve(factor, goal) if is_wide else cho_solve(factor, X.T @ goal)
    return coef.T, usual - mean @ coef, (X @ coef)[weight > 0] / roots[weight > 0] + usual
