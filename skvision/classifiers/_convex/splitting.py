"""The hinge losses with many classes, by the alternating direction method of multipliers.

A sample's own score takes part in all of its margins, so the loss bends hundreds of times more
sharply in that score than in the others. No Kronecker product describes this, so L-BFGS is slow.

ADMM (Boyd and others, 2011) gives the loss a copy Z of the scores S = X W + b, ties the two by a
penalty ``rho / 2 * |S - Z - U|^2``, and repeats three easy steps:

1. Z minimises the loss plus the penalty. That is one equation in one unknown for each sample.
2. U, the multiplier, gathers what is left of Z - S. ``-rho * U`` becomes the gradient of the loss.
3. W minimises its own norm plus the penalty. That is ridge regression on the targets Z + U.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from skvision._runtime.types import Array, Matrix
from skvision.classifiers._convex.problem import Problem, Report

_MANY_CLASSES = 20
_WEIGHTS_PER_SAMPLE = 4  # with fewer, the classes overlap, and L-BFGS does as well or better
_RELAXATION = 1.7  # over-relaxation in step 1, as in Boyd's section 3.4.3
_ADAPTING = 50  # iterations during which rho may change; it must settle for ADMM to converge
_SEPARATED = 0.95  # with a lower training accuracy by then, L-BFGS takes over
_RIDGE_STEPS = 2  # of conjugate gradients, if the features' covariance is known from a sample only


def shrink_violations(violations: Array, share: Array, cap: Array | float) -> Array:
    """Step 1: by how much each wrong score falls, (n, classes). The true one rises by their sum.

    With that sum t, a score falls by ``clip(share * (violation - t), 0, cap)``. This finds t by
    Newton's method, and bisects where that would leave the interval in which t must lie.
    """
    low, high = np.zeros_like(share), np.maximum(violations.max(axis=1, keepdims=True), 0)
    total, noise = low, 4 * np.finfo(share.dtype).eps * high
    for _ in range(100):
        falls = np.minimum(np.maximum(share * (violations - total), 0), cap)
        excess = falls.sum(axis=1, keepdims=True) - total
        moving = ((falls > 0) & (falls < cap)).sum(axis=1, keepdims=True, dtype=share.dtype)
        step = excess / (1 + share * moving)
        unsettled = (abs(step) > noise) & (high - low > noise)
        if not unsettled.any():
            break
        low, high = np.where(excess > 0, total, low), np.where(excess > 0, high, total)
        inside = (low < total + step) & (total + step < high)
        total = np.where(unsettled, np.where(inside, total + step, (low + high) / 2), total)
    return falls


class _Means(NamedTuple):
    """What one pass finds, as weighted means over the samples."""

    loss: Array
    stretched_loss: Array  # if all scores were slightly larger
    linear_loss: Array  # a lower bound on the loss, with the slopes that U stands for
    accuracy: Array
    squared_multiplier: Array
    squared_scores: Array
    gradient: Array  # of `linear_loss`
    residual: Array  # the gradient of ``|S - Z - U|^2 / 2``


class Splitting:
    """Solves a `Problem` with a hinge loss. Each call continues from the last one's multipliers."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        shape, dtype = (len(problem.y), problem.n_classes), problem.space.X.dtype
        self.Z, self.U = np.zeros(shape, dtype, order="F"), np.zeros(shape, dtype, order="F")
        self.rho = self.alpha = 0.0

    def _update_copy(self, shifted: Array, rows: slice) -> Array:
        """Steps 1 and 2, given ``shifted = S - U``. Return the loss's slopes in the violations."""
        problem, own = self.problem, (np.arange(len(shifted)), self.problem.y[rows])
        violations = shifted - (shifted[own] - problem.margin)[:, None]
        violations[own] = 0
        # How hard the loss pulls against the penalty. A fold's held-out samples do not pull.
        whole = np.maximum(
            problem.space.weight[rows], np.finfo(shifted.dtype).tiny
        )  # it may underflow
        pull = (problem.weight[rows] / whole / self.rho)[:, None]
        if problem.loss == "hinge":
            falls = shrink_violations(violations, np.ones_like(pull), pull)
        else:
            falls = shrink_violations(violations, 2 * pull / (1 + 2 * pull), np.inf)
        self.U[rows] = -falls
        self.U[rows][own] = falls.sum(axis=1)
        self.Z[rows] = shifted + self.U[rows]
        return falls / np.where(pull > 0, pull, 1)

    def _pass(self, x: Array, stretch: float, first: bool, rows: slice, X: Matrix) -> list[Array]:
        """Update Z and U for some samples, and return their share of the `_Means`."""
        problem, margin = self.problem, self.problem.margin
        S, Z, U = problem.scores(x, X), self.Z[rows], self.U[rows]
        slopes = self._update_copy((S if first else Z + _RELAXATION * (S - Z)) - U, rows)

        own = np.arange(len(S)), problem.y[rows]
        leads = S - S[own][:, None]
        leads[own] = -margin  # so that the true class adds no loss
        power, softness = (1, 0) if problem.loss == "hinge" else (2, 0.25)
        losses = [(np.maximum(c * leads + margin, 0) ** power).sum(axis=1) for c in (1, stretch)]
        linear = (slopes * (leads + margin - softness * slopes)).sum(axis=1)
        all_weights = problem.space.weight[rows]  # the penalty ties held-out samples too
        return [
            *np.array([*losses, linear, leads.max(axis=1) <= 0], float) @ problem.weight[rows],
            all_weights @ np.square(U).sum(axis=1),
            all_weights @ np.square(S).sum(axis=1),
            problem.through_scores(-self.rho * all_weights[:, None] * U, X),
            problem.through_scores(all_weights[:, None] * (S - Z - U), X),
        ]

    def _times_hessian(self, x: Array) -> Array:
        """The Hessian of step 3, ``rho * covariance + alpha``, times `x`."""
        problem = self.problem

        def part(rows: slice, X: Matrix) -> list[Array]:
            weighted = problem.space.weight[rows, None] * problem.scores(x, X)
            return [problem.through_scores(weighted, X)]

        return self.rho * problem.add_up(part)[0] + self.alpha * _without_intercepts(x)

    def _ridge_step(self, gradient: Array) -> Array:
        """Step 3: the gradient divided by the Hessian."""
        divide = partial(self.problem.divide, curvature=self.rho, alpha=self.alpha)
        if not self.problem.space.rest:
            return divide(gradient)
        step, direction, last_size = np.zeros_like(gradient), np.zeros_like(gradient), np.inf
        for _ in range(_RIDGE_STEPS):
            guess = divide(gradient)
            size = float(np.vdot(gradient, guess))
            if size <= 0:
                break
            direction = guess + size / last_size * direction
            bent = self._times_hessian(direction)
            length = size / float(np.vdot(direction, bent))
            step, gradient, last_size = step + length * direction, gradient - length * bent, size
        return step

    def _largest_decrease(self, gradient: Array) -> float:
        """How far the linear loss plus the norm can fall. The objective is never below that.

        The norm does not hold the intercepts, so their part is an estimate: from a curvature well
        under that of both the penalty and the loss.
        """
        squares = np.square(gradient).sum(axis=0, dtype=float)
        curvature = 0.1 * min(self.rho, 1 / max(self.problem.margin, 1))
        return float(squares[:-1].sum() / self.alpha + squares[-1] / curvature) / 2

    def _balance(self, means: _Means) -> None:
        """Move rho towards the value at which U is as large as the scores, or the margin."""
        ratio = means.squared_multiplier / max(float(means.squared_scores), self.problem.margin**2)
        factor = float(np.clip(np.sqrt(ratio), 0.5, 2))
        self.rho *= factor
        self.U /= factor

    def solve(
        self, x: Array, alpha: float, tol: float, max_iter: int, report: Report
    ) -> tuple[Array, bool]:
        """Minimise from `x`. Return the result, and whether it is within `tol` of the minimum."""
        if self.rho:
            self.rho *= alpha / self.alpha
        else:  # at first the penalty counts as much as alpha, along the average axis
            self.rho = min(alpha / float(self.problem.space.variances.mean()), 10.0)
        self.alpha, tol = alpha, max(tol, 100 * float(np.finfo(x.dtype).eps))
        stretch = 1 + tol / 4  # scaling the weights up slightly removes tiny margin violations
        for iteration in range(max_iter):
            means = _Means(*self.problem.add_up(partial(self._pass, x, stretch, iteration == 0)))
            weights = _without_intercepts(x)
            norm = alpha / 2 * np.square(weights).sum(dtype=float)
            objective, scale = min(
                (float(means.loss + norm), 1.0),
                (float(means.stretched_loss + norm * stretch**2), stretch),
            )
            report(objective, float(means.accuracy))
            gradient = means.gradient + alpha * weights
            floor = means.linear_loss + norm - self._largest_decrease(gradient)
            converged = objective - floor <= tol * objective
            if converged or iteration == max_iter - 1:
                break
            if iteration >= _ADAPTING and means.accuracy < _SEPARATED:  # the classes overlap
                return self.problem.solve(x, alpha, tol, max_iter - iteration - 1, report)
            x = x - self._ridge_step(self.rho * means.residual + alpha * weights)
            if 0 < iteration <= _ADAPTING and iteration % 2 == 0:
                self._balance(means)
        return x * scale, bool(converged)


def _without_intercepts(x: Array) -> Array:
    weights = x.copy()
    weights[:, -1] = 0
    return weights


def solver_for(problem: Problem, alpha: float) -> Problem | Splitting:
    """Whichever method needs fewer passes over the samples."""
    weights = problem.n_classes * problem.space.original.shape[1]
    suits = (
        problem.loss in ("hinge", "squared_hinge")
        and problem.y.ndim == 1
        and problem.n_classes > _MANY_CLASSES
        and weights >= _WEIGHTS_PER_SAMPLE * len(problem.y)
        and not problem.scales.need_float64  # a huge column's gradient would hide the minimum
    )
    well_posed = alpha > 0 and problem.margin > 0 and problem.space.variances.any()
    return Splitting(problem) if suits and well_posed else problem
