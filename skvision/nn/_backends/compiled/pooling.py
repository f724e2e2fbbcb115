"""Max pooling of images (rows, columns, depth), where the depth holds samples and channels."""

import math

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import In3, Out3, Pair, kernel
from skvision.nn._backends.compiled.vectors import LANES, load, splat, store, where
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context


@kernel
def max_pool(x: In3, size: Pair, stride: Pair, pad: Pair, y: Out3, winners: Out3) -> None:
    """Write each window's maximum; and unless `winners` is empty, which of its taps had it."""
    for i in range(y.shape[0]):
        top = i * stride[0] - pad[0]
        rows = max(top, 0), min(top + size[0], x.shape[0])
        for j in range(y.shape[1]):
            left = j * stride[1] - pad[1]
            columns = max(left, 0), min(left + size[1], x.shape[1])
            for c in range(0, y.shape[2], LANES):
                best, winner, tap = splat(-math.inf), splat(0), splat(0)
                for row in range(rows[0], rows[1]):
                    for column in range(columns[0], columns[1]):
                        value = load(x, (row, column, c))
                        winner = where(value > best, tap, winner)
                        larger = where(value > best, value, best)
                        best = where(value == value, larger, value)  # NaN stays
                        tap += 1
                store(y, (i, j, c), best)
                if len(winners):
                    store(winners, (i, j, c), winner)


@kernel
def route_to_winners(
    grad: In3, winners: In3, size: Pair, stride: Pair, pad: Pair, add: int, grad_x: Out3
) -> None:
    """Give each window's gradient to the input that won: added to `grad_x`, or in its place."""
    for i in range(grad.shape[0]):
        top = i * stride[0] - pad[0]
        for j in range(grad.shape[1]):
            left, tap = j * stride[1] - pad[1], 0
            for row in range(max(top, 0), min(top + size[0], grad_x.shape[0])):
                for column in range(max(left, 0), min(left + size[1], grad_x.shape[1])):
                    for c in range(0, grad.shape[2], LANES):
                        share = where(load(winners, (i, j, c)) == tap, load(grad, (i, j, c)), 0)
                        if add:
                            share += load(grad_x, (row, column, c))
                        store(grad_x, (row, column, c), share)
                    tap += 1


def flat_depth(x: Array) -> Array:
    """View (H, W, N, C) as (H, W, N * C)."""
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def pool(x: Array, window: Window, context: Context) -> tuple[Array, Array]:
    """Return the maxima of x (H, W, N, C), and in training the winners."""
    y = context.empty(window.output(x.shape[:2]) + x.shape[2:], x.dtype)
    winners = flat_depth(context.like(y) if context.training else y[:0])
    max_pool(flat_depth(x), window.kernel, window.stride, window.before, flat_depth(y), winners)
    return y, winners


def unpool(grad: Array, winners: Array, window: Window, grad_x: Array, add: bool) -> Array:
    """Add or write the gradient of `pool` to `grad_x`, and return that."""
    covered = tuple(count * side for count, side in zip(grad.shape, window.kernel, strict=False))
    is_tiling = window.kernel == window.stride and covered == grad_x.shape[:2]
    if not add and (not is_tiling or any(window.before)):
        grad_x.fill(0)
        add = True
    geometry = window.kernel, window.stride, window.before
    route_to_winners(flat_depth(grad), winners, *geometry, add, flat_depth(grad_x))
    return grad_x
