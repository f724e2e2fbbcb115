"""Pooling, one axis at a time: the maximum of a box is the maximum of its rows' maxima.

Activations are (*spatial, N, C), so every slice along a spatial axis is made of long runs.
"""

from typing import TypeAlias

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context

# The input's size; and for each axis the shape before it was pooled, and where each tap won.
PoolingCache: TypeAlias = tuple[Shape, list[tuple[int, Shape, list[Array]]]]


def pad(x: Array, window: Window, value: float, context: Context) -> Array:
    """Surround the spatial axes with a value."""
    size = x.shape[:-2]
    if window.padded(size) == size:
        return x
    padded = context.empty(window.padded(size) + x.shape[-2:], x.dtype)
    padded.fill(value)
    padded[window.inside(size)] = x
    return padded


def _taps(x: Array, axis: int, window: Window) -> list[Array]:
    """For each offset in the window, a view of the entries at that offset along one axis."""
    kernel, stride = window.kernel[axis], window.stride[axis]
    span = x.shape[axis] - kernel + 1
    return [x[(slice(None),) * axis + (slice(k, k + span, stride),)] for k in range(kernel)]


def pool(x: Array, window: Window, maximum: bool, context: Context) -> tuple[Array, PoolingCache]:
    """Return the maximum or the sum of each window, and what `pool_backward` needs."""
    size = x.shape[:-2]
    x = pad(x, window, -np.inf if maximum else 0, context)
    stages = []
    for axis in reversed(range(len(size))):  # in this order a tie goes to the first entry
        best, *others = _taps(x, axis, window)
        out, wins = context.like(best), []
        for tap in others:
            if maximum and context.training:
                wins.append(np.greater(tap, best, out=context.empty(out.shape, bool)))
            best = (np.maximum if maximum else np.add)(best, tap, out=out)
        if not others:
            out[...] = best
        stages.append((axis, x.shape, wins))
        x = out
    return x, (size, stages)


def pool_backward(grad: Array, cache: PoolingCache, window: Window, context: Context) -> Array:
    """Send each gradient to the entry that won, or for a sum to all entries."""
    size, stages = cache
    for axis, shape, wins in reversed(stages):
        wider = context.empty(shape, grad.dtype)
        taps = _taps(wider, axis, window)
        if wins and len(taps) == window.stride[axis] == 2 and shape[axis] % 2 == 0:
            np.multiply(grad, wins[0], out=taps[1])  # pairs tile the axis: nothing to add up
            np.subtract(grad, taps[1], out=taps[0])
        else:
            wider.fill(0)
            for k in range(len(taps) - 1, 0, -1):  # the last tap that raised the maximum wins
                share = np.multiply(grad, wins[k - 1], out=context.like(grad)) if wins else grad
                taps[k] += share
                if wins:
                    grad = np.subtract(grad, share, out=share)
            taps[0] += grad
        grad = wider
    return np.ascontiguousarray(grad[window.inside(size)], like=grad)
