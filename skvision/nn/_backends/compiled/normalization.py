"""Batch normalisation with its ReLU, on rows of channels, in as few passes as its sums allow.

`floor` is 0 for a ReLU, and minus infinity for none.
"""

import math

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._backends.compiled import pooling
from skvision.nn._backends.compiled.jit import In1, In2, Out2, Totals, inlined, kernel
from skvision.nn._backends.compiled.vectors import LANES, load, prefetch, splat, store, where
from skvision.nn._backends.passes import running_average
from skvision.nn._backends.protocol import Gradients, Normalization, Result
from skvision.nn._layer import Context
from skvision.nn._trees import Arrays

_BLOCK = 32  # rows that are summed in float32, before they join a total in float64


@inlined
def _add_block(block: Array, totals: Array) -> None:
    for row in range(2):
        for c in range(block.shape[1]):
            totals[row, c] += block[row, c]


@kernel
def moments(x: In2, block: Out2, totals: Totals) -> None:
    """Add up ``d`` and ``d * d`` for ``d = x - x[0]``, which stays precise if the mean is large."""
    for first in range(0, len(x), _BLOCK):
        for c in range(0, x.shape[1], LANES):
            origin, sums, squares = load(x, (0, c)), splat(0), splat(0)
            for row in range(first, min(first + _BLOCK, len(x))):
                prefetch(x, (row + _BLOCK, c))
                distance = load(x, (row, c)) - origin
                sums += distance
                squares += distance * distance
            store(block, (0, c), sums)
            store(block, (1, c), squares)
        _add_block(block, totals)


@kernel
def normalize(x: In2, mean: In1, scale: In1, shift: In1, floor: float, y: Out2) -> None:
    """``y = max((x - mean) * scale + shift, floor)``."""
    for row in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            value = (load(x, (row, c)) - load(mean, (c,))) * load(scale, (c,)) + load(shift, (c,))
            store(y, (row, c), where(value < floor, floor, value))


@kernel
def gradient_sums(
    grad: In2, x: In2, mean: In1, scale: In1, shift: In1, floor: float, block: Out2, totals: Totals
) -> None:
    """Add up ``g`` and ``g * (x - mean)``, where g is the gradient that the ReLU lets through."""
    for first in range(0, len(x), _BLOCK):
        for c in range(0, x.shape[1], LANES):
            means, scales, shifts = load(mean, (c,)), load(scale, (c,)), load(shift, (c,))
            sums, products = splat(0), splat(0)
            for row in range(first, min(first + _BLOCK, len(x))):
                prefetch(x, (row + _BLOCK, c))
                prefetch(grad, (row + _BLOCK, c))
                centred = load(x, (row, c)) - means
                g = where(centred * scales + shifts > floor, load(grad, (row, c)), 0)
                sums += g
                products += g * centred
            store(block, (0, c), sums)
            store(block, (1, c), products)
        _add_block(block, totals)


@kernel
def input_gradient(
    grad: In2, x: In2, mean: In1, scale: In1, shift: In1, floor: float,
    slope: In1, offset: In1, grad_x: Out2,
) -> None:  # fmt: skip
    """``grad_x = g * scale + (x - mean) * slope + offset``, with g as in `gradient_sums`."""
    for row in range(len(x)):
        for c in range(0, x.shape[1], LANES):
            centred, scales = load(x, (row, c)) - load(mean, (c,)), load(scale, (c,))
            g = where(centred * scales + load(shift, (c,)) > floor, load(grad, (row, c)), 0)
            store(grad_x, (row, c), g * scales + centred * load(slope, (c,)) + load(offset, (c,)))


def _batch_statistics(rows: Array, state: Arrays, momentum: float) -> tuple[Array, Array]:
    """Return the mean and the variance, and update their running averages."""
    count, totals = len(rows), np.zeros((2, rows.shape[1]))
    moments(rows, np.empty(totals.shape, np.float32), totals)
    distance, square = totals / count
    mean, var = rows[0] + distance, np.maximum(square - distance * distance, 0)
    state["mean"] = running_average(state["mean"], mean, 1.0, 0.0, momentum)
    state["var"] = running_average(state["var"], var, count / (count - 1), 0.0, momentum)
    return mean.astype(np.float32), var.astype(np.float32)


def batch_norm(
    x: Array, params: Arrays, state: Arrays, settings: Normalization, context: Context
) -> Result:
    """With pooling, the statistics are those of all of x, but only its maxima are normalised."""
    window, channels = settings.pool, x.shape[-1]
    rows, mean, var = x.reshape(-1, channels), state["mean"], state["var"]
    if context.training:
        mean, var = _batch_statistics(rows, state, settings.momentum)
    kept, winners = (x, x[:0]) if window is None else pooling.pool(x, window, context)
    inverse_std = 1 / np.sqrt(var + float(settings.eps))
    scale, y = params["gamma"] * inverse_std, context.like(kept)
    floor = 0 if settings.relu else -math.inf
    forward = kept.reshape(-1, channels), mean, scale, params["beta"], floor
    normalize(*forward, y.reshape(-1, channels))

    def backward(grad: Array, context: Context) -> Gradients:
        grad_rows, totals = grad.reshape(-1, channels), np.zeros((2, channels))
        gradient_sums(grad_rows, *forward, np.empty(totals.shape, np.float32), totals)
        grad_beta, products = totals.astype(np.float32)
        grad_gamma, grads = products * inverse_std, {"beta": grad_beta}
        # x also reaches the output through the variance, and through the mean.
        slope = -scale * grad_gamma * inverse_std / len(rows)
        offset = -scale * grad_beta / len(rows)
        grad_x = context.like(x)
        if window is None:
            input_gradient(grad_rows, *forward, slope, offset, grad_x.reshape(-1, channels))
        else:
            zeros, grad_kept = np.zeros_like(slope), context.like(grad_rows)
            input_gradient(grad_rows, *forward, zeros, zeros, grad_kept)
            normalize(rows, mean, slope, offset, -math.inf, grad_x.reshape(-1, channels))
            pooling.unpool(grad_kept.reshape(grad.shape), winners, window, grad_x, add=True)
        return grad_x, grads | {"gamma": grad_gamma}

    return y, backward
