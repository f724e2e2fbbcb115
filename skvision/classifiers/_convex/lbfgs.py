"""L-BFGS with a preconditioner that may change at every step (Nocedal and Wright, chapter 7).

SciPy's L-BFGS takes no preconditioner, and works in float64 only.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from skvision._runtime.types import Array

_MEMORY = 12


class Point(NamedTuple):
    """A position, and the objective there."""

    x: Array
    value: float
    gradient: Array
    precondition: Callable[[Array], Array]  # applies a guess at the inverse Hessian
    lower: float  # if `value` is smoothed: the objective with the loss linearised,
    upper: float  # and the exact objective
    accuracy: float


def _dot(a: Array, b: Array) -> float:
    return float(a.ravel() @ b.ravel())


def _direction(point: Point, pairs: deque[tuple[Array, Array, float]]) -> Array:
    """The two-loop recursion: the estimated inverse Hessian times the gradient."""
    direction, factors = point.gradient.copy(), []
    for step, change, curvature in reversed(pairs):
        factors.append(_dot(step, direction) / curvature)
        direction -= factors[-1] * change
    direction = point.precondition(direction)
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / max(_dot(change, point.precondition(change)), 1e-30)
    for step, change, curvature in pairs:
        direction += (factors.pop() - _dot(change, direction) / curvature) * step
    return direction


def minimize(evaluate: Callable[[Array], Point], x: Array) -> Iterator[tuple[Point, float]]:
    """Yield each iterate of a convex function, with an estimate of the decrease that remains.

    It ends when rounding errors hide any further decrease.
    """
    pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    point = evaluate(x)
    noise = 4 * float(np.finfo(x.dtype).eps)
    while True:
        direction = _direction(point, pairs)
        slope = _dot(direction, point.gradient)
        yield point, slope / 2
        length = 1.0
        while True:
            if not length * slope > noise * abs(point.value):
                return
            trial = evaluate(point.x - length * direction)
            drop = point.value - trial.value
            if drop >= 1e-4 * length * slope:
                break
            # Go to the minimum of the parabola through what is known, within limits.
            ratio = length * slope / (2 * (length * slope - drop)) if np.isfinite(drop) else 0
            length *= min(max(ratio, 0.05), 0.5)
        step, change = trial.x - point.x, trial.gradient - point.gradient
        curvature = _dot(step, change)
        if curvature > 1e-10 * length * slope:
            pairs.append((step, change, curvature))
        point = trial
