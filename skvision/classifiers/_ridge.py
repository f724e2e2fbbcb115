"""Ridge regression: the recipes' head for a number, and a solver that works in place."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import RegressorMixin
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.utils.validation import check_is_fitted, column_or_1d

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.targets import check_numbers
from skvision._runtime.types import Array, Matrix
from skvision.classifiers._labels import check_groups, inner_folds
from skvision.classifiers._samples import MatrixInputMixin, matrix_samples

# On images, the best penalty lay between 0.3 and 3. Validation is not offered much smaller ones:
# near-duplicates make it pick the smallest, which doubled the error on the solar cells.
_ALPHAS = tuple(10 ** (step / 3) for step in range(-3, 10))


class ScaledRidgeCV(RegressorMixin, MatrixInputMixin, StoredEstimator):
    """scikit-learn's ``RidgeCV``, with candidate penalties that follow the features' scale.

    `X` is a matrix (n_samples, n_features); arrays with more axes are flattened. As with a random
    forest, a prediction stays within the range of the training values, so that a probability is
    never above 1 and a price never below 0. To extrapolate, use ``RidgeCV`` itself.

    Parameters
    ----------
    alphas : float or array-like, default: from 0.1 to 1,000
        The candidates, as multiples of the features' total variance. Leave-one-out
        cross-validation chooses among them, or three folds of whole groups if `fit` gets groups.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights: the prediction is ``X @ coef_ + intercept_``, clipped to `y_range_`.
    intercept_ : float
        The offset, which is not penalised.
    alpha_ : float
        The chosen penalty, as scikit-learn's ``Ridge`` takes it.
    y_range_ : tuple of float
        The lowest and the highest training value.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, alphas: ArrayLike = _ALPHAS) -> None:
        self.alphas = alphas

    def fit(self, X: Matrix, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to features (n_samples, n_features), with `y` and any `groups` (n_samples,)."""
        samples = matrix_samples(self, X, reset=True)
        if samples.count < 2:
            raise ValueError("Choosing the ridge's penalty needs two samples, but X has 1 sample.")
        features = samples.data if isinstance(samples.data, np.ndarray) else samples.data.toarray()
        numbers = check_numbers(y, samples.count)
        column_or_1d(y, warn=True)  # scikit-learn's estimators warn about a column vector
        mean = numbers.mean()
        centred = numbers - mean  # scikit-learn rounds `y` to the features' precision
        alphas = np.atleast_1d(self.alphas) * float(features.var(axis=0, dtype=float).sum() or 1)
        groups = check_groups(groups, samples.count)
        if groups is not None and 2 < len(np.unique(groups)) < samples.count:
            errors, columns = np.zeros(len(alphas)), np.tile(centred[:, None], len(alphas))
            for held in inner_folds(np.zeros(samples.count, int), np.random.default_rng(0), groups):
                # With a column of `y` for each penalty, the fits share one Gram matrix.
                fold = Ridge(alphas, copy_X=False).fit(features[~held], columns[~held])
                predicted = fold.predict(features[held]).reshape(-1, len(alphas))
                errors += np.square(predicted - columns[held]).sum(axis=0)
            self.alpha_ = float(alphas[errors.argmin()])
            model = Ridge(self.alpha_).fit(features, centred)
        else:
            model = RidgeCV(alphas).fit(features, centred)
            self.alpha_ = float(model.alpha_)
        self.coef_ = model.coef_.astype(float)
        self.intercept_ = float(mean - features.mean(axis=0, dtype=float) @ self.coef_)
        self.y_range_ = float(numbers.min()), float(numbers.max())
        return self

    def predict(self, X: Matrix) -> Array:
        """Return a number for each sample, of shape (n_samples,)."""
        check_is_fitted(self)
        numbers = matrix_samples(self, X, reset=False).data @ self.coef_ + self.intercept_
        return numbers.clip(*self.y_range_)


def ridge(X: Array, targets: Array, weight: Array, alpha: float) -> tuple[Array, Array, Array]:
    """Return the coefficients (k, d), the intercepts, and the weighted rows' fitted values.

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
