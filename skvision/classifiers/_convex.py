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
from functools import cache
from typing import Any

import numpy as np

from skvision._runtime.types import Array
from skvision.classifiers._coordinates import Coordinates
from skvision.classifiers._lbfgs import Point, minimize
from skvision.nn._losses import log_loss, targets, through_violations, violations

_MOST_COUPLED = 256  # with more classes, only the diagonal of their curvature is used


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

    def __post_init__(self) -> None:
        count, features = self.space.X.shape
        dtype = self.space.X.dtype
        self.weight = (self.weight / self.weight.sum()).astype(dtype)
        self.kinked = self.loss in ("hinge", "rmse")
        self.width = self.margin if self.loss == "hinge" else 0.3
        self.anchor = np.zeros((count * self.kinked, self.n_classes), dtype, order="F")
        self.slopes = self.anchor.copy(order="F")
        self.slack = 0.0  # how far the slopes are from being the true loss's
        step = max(512, min(4096, 2**20 // max(1, features)))
        blocks = [slice(start, start + step) for start in range(0, count, step)]
        self.blocks = [(rows, self.space.X[rows]) for rows in blocks]
        self.jobs = np.array_split(np.arange(len(blocks)), min(len(blocks), 16))

    def zeros(self) -> Array:
        """The point where all scores are zero."""
        return np.zeros((self.n_classes, self.space.X.shape[1] + 1), self.space.X.dtype)

    def scores(self, x: Array, X: Any) -> Array:
        """Scores (samples, classes), stored class by class: sums over classes are then fast."""
        return np.asfortranarray((x[:, :-1] @ X.T).T + (x[:, -1] - x[:, :-1] @ self.space.mean))

    def _terms(self, scores: Array, rows: slice) -> tuple[Array, Array, Array, Any]:
        """Sample losses and gradients, the weighted curvature across classes, and the slack."""
        y, weight = self.y[rows], self.weight[rows, None]
        if self.loss == "log_loss":
            losses, gradient = log_loss(scores, y, self.smoothing)
            p = gradient + targets(scores, y, self.smoothing)
            return losses, gradient, _laplacian((p * weight).T @ p / 2), 0
        if self.loss == "rmse":
            z = scores - targets(scores, y, self.smoothing)
            free = self.anchor[rows] + z / self.width
            norms = np.maximum(np.linalg.norm(free, axis=1, keepdims=True), 1)
            slopes, exact = free / norms, np.linalg.norm(z, axis=1)
            gradient, curvature = slopes, np.eye(self.n_classes) * (weight / norms).sum()
        else:
            onehot = targets(scores, y)
            z = violations(scores, onehot, self.margin)
            excess = np.maximum(z, 0)
            if self.loss == "squared_hinge":
                curvature = _laplacian((onehot * weight).T @ (z > 0).astype(z.dtype) * 2)
                return (excess**2).sum(axis=1), through_violations(2 * excess, onehot), curvature, 0
            slopes, exact = np.clip(self.anchor[rows] + z / self.width, 0, 1), excess.sum(axis=1)
            bending = ((slopes > 0) & (slopes < 1)).astype(z.dtype)
            gradient = through_violations(slopes, onehot)
            curvature = _laplacian((onehot * weight).T @ bending)
        self.slopes[rows] = slopes
        linear = (slopes * z).sum(axis=1)
        losses = linear - self.width / 2 * ((slopes - self.anchor[rows]) ** 2).sum(axis=1)
        return losses, gradient, curvature / self.width, weight[:, 0] @ (exact - linear)

    def evaluate(self, x: Array, alpha: float) -> Point:
        """The objective, in one pass over the samples."""

        def part(job: Array) -> list[Any]:
            totals: list[Any] = [0] * 6
            for rows, X in (self.blocks[index] for index in job):
                scores, weight = self.scores(x, X), self.weight[rows]
                losses, gradient, curvature, slack = self._terms(scores, rows)
                gradient = gradient * weight[:, None]
                right = scores[np.arange(len(scores)), self.y[rows]] >= scores.max(axis=1)
                value = losses.astype(float) @ weight
                terms = value, gradient.T @ X, gradient.sum(axis=0), curvature, slack, weight @ right
                totals = [total + term for total, term in zip(totals, terms, strict=True)]
            return totals

        parts = self.space.team.map(part, self.jobs)
        value, products, sums, curvature, slack, accuracy = map(sum, zip(*parts, strict=True))
        weights, gradient = x[:, :-1], np.empty_like(x)
        gradient[:, :-1] = products - np.outer(sums, self.space.mean) + alpha * weights
        gradient[:, -1] = sums * self.fit_intercept
        value += alpha / 2 * float(np.square(weights).sum(dtype=float))
        self.slack = float(slack)
        return Point(x, float(value), gradient, self._inverse(curvature, alpha), float(accuracy))

    def _inverse(self, curvature: Array, alpha: float) -> Callable[[Array], Array]:
        space, dtype = self.space, self.space.X.dtype

        @cache
        def class_axes() -> tuple[Array, Any]:
            mean = max(float(np.trace(curvature)) / self.n_classes, 1e-8)
            if self.n_classes > _MOST_COUPLED:
                return np.full((self.n_classes, 1), mean, dtype), None
            # Moving all scores together changes nothing; do not stride off in that direction.
            values, vectors = np.linalg.eigh(curvature + mean / self.n_classes)
            return (np.maximum(values, 0) + 0.01 * mean).astype(dtype)[:, None], vectors.astype(dtype)

        def apply(gradient: Array) -> Array:
            values, vectors = class_axes()
            turned = gradient.copy() if vectors is None else vectors.T @ gradient
            floor = alpha + 1e-7 * values * space.variances.max(initial=1e-20)
            weights, inverse = turned[:, :-1], 1 / (values * space.variances + floor)
            if space.axes is None:
                weights *= inverse
            elif space.axes.shape[0] == space.axes.shape[1]:
                weights[...] = (weights @ space.axes * inverse) @ space.axes.T
            else:
                outside = 1 / (values * space.rest + floor)
                inside = (weights @ space.axes * (inverse - outside)) @ space.axes.T
                weights[...] = weights * outside + inside
            turned[:, -1:] /= values
            return turned if vectors is None else vectors @ turned

        return apply

    def solve(
        self, x: Array, alpha: float, tol: float, max_iter: int, report: Callable[[Point], None]
    ) -> tuple[Array, bool]:
        """Minimise from `x`. Return the result, and whether it is within `tol` of the minimum."""
        iterations = 0
        while True:
            calm = 0
            for point, remaining in minimize(lambda x: self.evaluate(x, alpha), x):
                iterations += 1
                report(point)
                # Early rounds of the method of multipliers need not be solved precisely.
                goal = max(tol * point.value / (10 if self.kinked else 1), self.slack / 30, 1e-14)
                calm = calm + 1 if remaining <= goal else 0
                if calm == 3:
                    break
                if iterations >= max_iter:
                    return point.x, False
            x = point.x
            if not self.kinked or self.slack <= max(tol * point.value / 2, 1e-12):
                return x, True
            if iterations >= max_iter:
                return x, False
            self.anchor[...] = self.slopes
            self.width = max(self.width * 0.6, (self.margin if self.loss == "hinge" else 1) * 0.02)
