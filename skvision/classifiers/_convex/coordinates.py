"""The principal axes of a feature matrix, along which the linear solver scales its steps."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy import linalg, sparse

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Matrix

_MOST_FEATURES = 2048  # for an exact decomposition of the covariance
_MOST_SAMPLES = 4096  # for one of the Gram matrix
_SAMPLED = 2048  # beyond both, the axes come from this many samples
_BLOCK = 1024


def _dense(rows: Matrix) -> Array:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def _eigen(matrix: Array) -> tuple[Array, Array]:
    driver = "evd" if len(matrix) > 1 else "ev"  # SciPy 1.13 fails on 1x1 with the first
    values, vectors = linalg.eigh(matrix, driver=driver, overwrite_a=True, check_finite=False)
    return np.maximum(values, 0), vectors


class Coordinates:
    """The matrix that the solver works on, with its mean and its variance along `axes`.

    With fewer samples than features, the optimal weights are a combination of the samples. Then
    `X` is the samples in a basis of their own span, and `lift` brings weights back.
    """

    def __init__(self, X: Matrix, weight: Array, center: bool, team: Team) -> None:
        count, features = X.shape
        self.team, self.original, self.weight = team, X, (weight / weight.sum()).astype(X.dtype)
        self.origin: Array = self.weight @ X if center else np.zeros(features, X.dtype)
        self.X, self.mean = X, self.origin
        self.axes: Array | None = None  # None: the coordinate axes
        self.rest = 0.0  # the variance in each direction outside `axes`
        self._combination: Array | None = None
        if features <= min(count, _MOST_FEATURES):
            self.variances, self.axes = _eigen(self._sum_of_products(self._weighted_rows, count, 8))
        elif count <= min(features, _MOST_SAMPLES) and not sparse.issparse(X):
            self._enter_span()
        else:
            self._sample_axes()

    def _sum_of_products(self, block: Callable[[slice], Array], length: int, jobs: int) -> Array:
        """The sum of ``B.T @ B`` over blocks B that cover `length` rows, in a fixed order."""

        def part(starts: Array) -> Array:
            blocks = (block(slice(start, start + _BLOCK)) for start in starts)
            return reduce(operator.iadd, (it.T @ it for it in blocks))

        starts = np.arange(0, length, _BLOCK)
        return reduce(np.add, self.team.map(part, np.array_split(starts, min(jobs, len(starts)))))

    def _weighted_rows(self, rows: slice) -> Array:
        centred = _dense(self.X[rows]) - self.mean
        centred *= np.sqrt(self.weight[rows, None])
        return centred

    def _gram(self, X: Matrix, scale: Array) -> Array:
        """The products of the centred and scaled samples with each other."""
        if sparse.issparse(X):
            offsets = X @ self.origin
            gram = _dense(X @ X.T) - offsets - offsets[:, None] + self.origin @ self.origin
        else:
            gram = self._sum_of_products(lambda at: (X[:, at] - self.origin[at]).T, X.shape[1], 4)
        return gram * scale * scale[:, None]

    def _principal(self, X: Matrix, weight: Array) -> tuple[Array, Array]:
        """Variances, and for each axis the combination of the centred samples that makes it."""
        root = np.sqrt(weight)
        variances, vectors = _eigen(self._gram(X, root))
        real = variances > variances[-1] * np.finfo(X.dtype).eps * 10
        return variances[real], vectors[:, real] * root[:, None] / np.sqrt(variances[real])

    def _enter_span(self) -> None:
        self.variances, self._combination = self._principal(self.X, self.weight)
        self.X = np.ascontiguousarray(self._combination * self.variances / self.weight[:, None])
        self.mean = np.zeros(len(self.variances), self.X.dtype)

    def _sample_axes(self) -> None:
        count, features = self.X.shape
        rows = np.sort(np.random.default_rng(0).permutation(count)[:_SAMPLED])
        chosen, weight = self.X[rows], self.weight[rows] / self.weight[rows].sum()
        variances, combination = self._principal(chosen, weight)
        # Only the leading axes of a sample are those of the whole set.
        kept = max(1, min(len(rows) // (1 if count == len(rows) else 2), 2**25 // features))
        self.variances, combination = variances[-kept:], combination[:, -kept:]
        self.axes = chosen.T @ combination - np.outer(self.origin, combination.sum(axis=0))
        self.rest = float(self.variances[0]) if len(variances) else 0.0

    def lift(self, weights: Array) -> Array:
        """Weights (classes, coordinates) as weights of the original features."""
        if self._combination is None:
            return weights
        shares = weights @ self._combination.T
        return shares @ self.original - np.outer(shares.sum(axis=1), self.origin)

    def project(self, weights: Array) -> Array:
        """The inverse of `lift`, which drops any part outside the span of the samples."""
        if self._combination is None:
            return weights
        return (weights @ self.original.T - (weights @ self.origin)[:, None]) @ self._combination
