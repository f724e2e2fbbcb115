"""The linear classifier's objective, minimised on the full batch.

Its Hessian is close to (class curvature) x (feature covariance) + alpha, a Kronecker product
that two eigendecompositions invert. L-BFGS with that preconditioner needs few iterations.

The hinge and "rmse" losses have kinks. Each is a maximum of ``<a, z>`` over slopes ``a`` in a
convex set, so the method of multipliers applies: maximise ``<a, z> - width/2 |a - a0|^2``
instead, which is smooth, minimise that, let ``a0 = a``, and repeat. It converges to the exact
minimum without the width going to zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from skvision._runtime.types import Array, Matrix
from skvision.classifiers._convex.coordinates import Coordinates
from skvision.classifiers._convex.lbfgs import Point, minimize
from skvision.classifiers._convex.scales import ColumnScales
from skvision.nn import is_correct, log_loss, targets, through_violations, violations

_MOST_COUPLED = 256  # with more classes, only the diagonal of their curvature is used
_SMALL_PRODUCT = 10**6  # multiplications up to which OpenBLAS does not repack its operands
# For one label, a loss with a kink is the maximum of ``a z - softness / 2 * a^2`` over the slopes
# ``a`` in a range. These are the range's ends, and the softness.
_SLOPES = {
    "hinge": (0, 1, 0),
    "squared_hinge": (0, np.inf, 0.5),
    "rmse": (-(0.5**0.5), 0.5**0.5, 0),
}

Report: TypeAlias = Callable[[float, float], None]  # takes an iteration's objective and accuracy


def _laplacian(edges: Array) -> Array:
    """The Hessian of the sum of ``edges[i, j] / 2 * (s_i - s_j)^2``."""
    edges = edges + edges.T
    return np.diag(edges.sum(axis=1)) - edges


@dataclass
class Problem:
    """Weights and intercepts are one array (classes, coordinates + 1), for centred features."""

    space: Coordinates
    y: Array
    weight: Array
    n_classes: int
    loss: str
    margin: float
    smoothing: float
    fit_intercept: bool
    mass: float  # the number of samples that the weights stand for
    scales: ColumnScales
    label_weight: Array | None = None  # given if `y` is an indicator matrix

    def __post_init__(self) -> None:
        count, features = self.space.X.shape
        dtype = self.space.X.dtype
        self.weight = (self.weight / self.weight.sum()).astype(dtype)
        self.kinked = self.loss != "log_loss"
        self.width = 1.0
        self.unit = 1.0 if self.loss == "rmse" else self.margin
        self.anchor = np.zeros((count if self.kinked else 0, self.n_classes), dtype, order="F")
        self.slopes = np.zeros(self.anchor.shape, dtype, order="F")
        # The rows of the small products of `_pieces`: a multiple of 16, or 0 if too few fit.
        fitting = _SMALL_PRODUCT // max(1, features * self.n_classes)
        self.piece = min(128, fitting // 16 * 16) if fitting >= 32 else 0
        step = max(512, min(4096, 2**22 // max(1, features)))
        step -= step % max(1, self.piece)
        blocks = [slice(start, start + step) for start in range(0, count, step)]
        self.blocks = [(rows, self.space.X[rows]) for rows in blocks]
        self.jobs = np.array_split(np.arange(len(blocks)), min(len(blocks), 16))

    def zeros(self) -> Array:
        """The point where all scores are zero."""
        return np.zeros((self.n_classes, self.space.X.shape[1] + 1), self.space.X.dtype)

    def scores(self, x: Array, X: Matrix) -> Array:
        """Scores (samples, classes), stored class by class: sums over classes are then fast."""
        products = self._pieces(X) @ np.ascontiguousarray(x[:, :-1].T)
        scores = np.asfortranarray(products.reshape(-1, self.n_classes))
        scores += x[:, -1] - x[:, :-1] @ self.space.mean
        return scores

    def _pieces(self, X: Matrix) -> Matrix:
        """Rows as a stack of small matrices, which BLAS multiplies without repacking them."""
        fits = self.piece and isinstance(X, np.ndarray) and len(X) % self.piece == 0
        return X.reshape(len(X) // self.piece, self.piece, -1) if fits and X.size else X

    def _products(self, gradient: Array, X: Matrix) -> Array:
        """``gradient.T @ X``."""
        pieces = self._pieces(X)
        if pieces is X:
            return gradient.T @ X
        return (gradient.T.reshape(self.n_classes, -1, self.piece).swapaxes(0, 1) @ pieces).sum(0)

    def _terms(self, scores: Array, rows: slice) -> tuple[list[Array], Array, Array]:
        """Sample losses (smoothed, linearised, exact), gradients, and the class curvature."""
        y, weight = self.y[rows], self.weight[rows, None]
        if self.loss == "log_loss":
            losses, gradient = log_loss(scores, y, self.smoothing)
            p = gradient + targets(scores, y, self.smoothing)
            return [losses] * 3, gradient, _laplacian((p * weight).T @ p / 2)
        if self.loss == "rmse":
            z = scores - targets(scores, y, self.smoothing)
            free = self.anchor[rows] + z / self.width
            norms = np.maximum(np.linalg.norm(free, axis=1, keepdims=True), 1)
            gradient = slopes = free / norms
            exact, bound = np.linalg.norm(z, axis=1), (slopes * z).sum(axis=1)
            curvature = np.eye(self.n_classes) * (weight / norms).sum() / self.width
        else:
            onehot = targets(scores, y)
            z = violations(scores, onehot, self.margin)
            # max(0, z)^2 is the maximum of a z - a^2 / 4 over a >= 0; max(0, z) of a z over [0, 1].
            power, softness, top = (1, 0, 1) if self.loss == "hinge" else (2, 0.5, np.inf)
            slopes = np.clip((z + self.width * self.anchor[rows]) / (self.width + softness), 0, top)
            exact = (np.maximum(z, 0) ** power).sum(axis=1)
            bound = (slopes * (z - softness / 2 * slopes)).sum(axis=1)
            bending = ((slopes > 0) & (slopes < top)).astype(z.dtype)
            gradient = through_violations(slopes, onehot)
            curvature = _laplacian((onehot * weight).T @ bending) / (self.width + softness)
        self.slopes[rows] = slopes
        losses = bound - self.width / 2 * ((slopes - self.anchor[rows]) ** 2).sum(axis=1)
        return [losses, bound, exact], gradient, curvature

    def _label_terms(self, scores: Array, rows: slice) -> tuple[list[Array], Array, Array]:
        """`_terms` for an indicator matrix. The curvature is a vector: labels do not interact."""
        assert self.label_weight is not None
        present, factors = self.y[rows] == 1, self.label_weight.astype(scores.dtype)
        weight = np.where(present, factors[1], factors[0])
        sign = 2 * present.astype(scores.dtype) - 1
        lead = sign * scores
        if self.loss == "log_loss":
            losses = [np.logaddexp(0, -lead) + self.smoothing / 2 * lead] * 3
            wrong = expit(-np.minimum(lead, 50))  # denormal numbers would be slow
            slopes, bending = wrong - self.smoothing / 2, wrong * (1 - wrong)
        else:
            low, top, softness = _SLOPES[self.loss]
            z = (1 - self.smoothing if self.loss == "rmse" else self.margin) - lead
            anchor = self.anchor[rows]
            slopes = np.clip((z + self.width * anchor) / (self.width + softness), low, top)
            self.slopes[rows] = slopes
            exact = np.maximum(z, 0) ** 2 if softness else np.maximum(low * z, top * z)
            bound = slopes * (z - softness / 2 * slopes)
            losses = [bound - self.width / 2 * (slopes - anchor) ** 2, bound, exact]
            bending = ((slopes > low) & (slopes < top)) / (self.width + softness)
        curvature = self.weight[rows] @ (weight * bending)
        return [(weight * it).sum(axis=1) for it in losses], -sign * weight * slopes, curvature

    def through_scores(self, gradient: Array, X: Matrix) -> Array:
        """Turn a gradient in the scores of some samples into one in the weights and intercepts."""
        sums = gradient.sum(axis=0)
        products = self._products(gradient, X) - np.outer(sums, self.space.mean)
        return np.column_stack([products, sums * self.fit_intercept])

    def add_up(self, terms: Callable[[slice, Matrix], list[Array]]) -> list[Array]:
        """Sum each of ``terms(rows, X[rows])`` over blocks of samples, in a fixed order."""

        def add(totals: list[Array], more: list[Array]) -> list[Array]:
            return [total + term for total, term in zip(totals, more, strict=True)]

        def part(job: Array) -> list[Array]:
            return reduce(add, (terms(*self.blocks[index]) for index in job))

        return reduce(add, self.space.team.map(part, self.jobs))

    def _pass(self, x: Array, rows: slice, X: Matrix) -> list[Array]:
        scores, weight = self.scores(x, X), self.weight[rows]
        terms = self._terms if self.label_weight is None else self._label_terms
        losses, gradient, curvature = terms(scores, rows)
        gradient = gradient * weight[:, None]
        y = self.y[rows]
        if y.ndim == 1:
            right = scores[np.arange(len(y)), y] >= scores.max(axis=1)
        else:
            right = is_correct(scores, y)
        values, products = np.array(losses, float) @ weight, self._products(gradient, X)
        return [values, products, gradient.sum(axis=0), curvature, weight @ right]

    def evaluate(self, x: Array, alpha: float) -> Point:
        """The objective, in one pass over the samples."""
        values, products, sums, curvature, accuracy = self.add_up(partial(self._pass, x))
        weights, gradient = x[:, :-1], np.empty_like(x)
        gradient[:, :-1] = products - np.outer(sums, self.space.mean) + alpha * weights
        gradient[:, -1] = sums if self.fit_intercept else 0
        value, lower, upper = (values + alpha / 2 * np.square(weights).sum(dtype=float)).tolist()
        inverse = self._inverse(curvature, alpha)
        return Point(x, value, gradient, inverse, lower, upper, float(accuracy))

    def _inverse(self, curvature: Array, alpha: float) -> Callable[[Array], Array]:
        dtype = self.space.X.dtype

        @cache
        def class_axes() -> tuple[Array, Array | None]:
            if curvature.ndim == 1:
                return (curvature + max(0.01 * curvature.mean(), 1e-8)).astype(dtype)[:, None], None
            mean = max(float(np.trace(curvature)) / self.n_classes, 1e-8)
            if self.n_classes > _MOST_COUPLED:
                return np.full((self.n_classes, 1), mean, dtype), None
            # Moving all scores together changes nothing; avoid large steps in that direction.
            values, vectors = np.linalg.eigh(curvature + mean / self.n_classes)
            values = np.maximum(values, 0) + 0.01 * mean
            return values.astype(dtype)[:, None], vectors.astype(dtype)

        def apply(gradient: Array) -> Array:
            values, vectors = class_axes()
            if vectors is None:
                return self.divide(gradient, values, alpha)
            return vectors @ self.divide(vectors.T @ gradient, values, alpha)

        return apply

    def divide(self, gradient: Array, curvature: Array | float, alpha: float) -> Array:
        """Divide each row by ``its curvature * the features' covariance + alpha``."""
        space, gradient = self.space, gradient.copy()
        largest = space.variances.max(initial=1e-20)
        if self.scales.need_float64:  # a floor set by a huge column would hold the others back
            largest = max(self.scales.usual, 1e-8 * largest)
        floor = alpha + 1e-7 * curvature * largest
        weights, inverse = gradient[:, :-1], 1 / (curvature * space.variances + floor)
        if space.axes is None:
            weights *= inverse
        elif space.axes.shape[0] == space.axes.shape[1]:
            weights[...] = (weights @ space.axes * inverse) @ space.axes.T
        else:
            outside = 1 / (curvature * space.rest + floor)
            inside = (weights @ space.axes * (inverse - outside)) @ space.axes.T
            weights[...] = weights * outside + inside
        gradient[:, -1:] /= curvature
        return gradient

    def solve(
        self, x: Array, alpha: float, tol: float, max_iter: int, report: Report
    ) -> tuple[Array, bool]:
        """Minimise from `x`. Return the result, and whether it is within `tol` of the minimum."""
        iterations, last_gap = 0, np.inf
        self.width = self._first_width(alpha)
        while True:
            small_steps = 0
            for point, remaining in minimize(lambda x: self.evaluate(x, alpha), x):
                iterations += 1
                report(point.upper, point.accuracy)
                goal = tol * point.upper
                if self.kinked:  # while the slopes still move, a round need not be precise
                    close = point.upper - point.lower < goal / 2
                    moved = min(point.lower - point.value, point.upper)
                    goal = goal / 100 if close else max(goal * tol / 10, moved / 10)
                small_steps = small_steps + 1 if remaining <= max(goal, 1e-15) else 0
                if small_steps == 3:
                    break
                if iterations >= max_iter:
                    return point.x, False
            x, slopes = point.x, self.slopes.copy(order="F")
            if not self.kinked:
                return x, True
            # Scaling the weights up slightly removes tiny margin violations.
            best = min(point, self.evaluate(x * (1 + tol / 4), alpha), key=lambda p: p.upper)
            gap = best.upper - point.lower + remaining
            rounding = 100 * float(np.finfo(x.dtype).eps) if self.loss == "rmse" else 1e-12
            if gap <= max(tol * best.upper, rounding):
                return best.x, True
            if iterations >= max_iter:
                return best.x, False
            if gap > last_gap / 4:  # progress is slow: trade smoothness for accuracy
                narrowest = 0.03 * self.unit / max(float(np.abs(slopes).max()), 1e-9)
                self.width = min(self.width, max(self.width / 2, narrowest))
            self.anchor, last_gap = slopes, gap

    def _first_width(self, alpha: float) -> float:
        """The initial smoothing. It is wide for a weak penalty, where the slopes may be tiny."""
        if self.loss == "rmse":
            return 0.3
        total = self.scales.usual if self.scales.need_float64 else self.space.variances.sum()
        weakness = total / max(self.mass, 1) / (alpha or np.inf)
        width = float(min(weakness / 300, 1e6))
        return self.margin * max(width, 1) if self.loss == "hinge" else width
