"""Any convolution as a matrix product: each row holds the inputs under one window.

The rows are built for a few output rows at a time, so that they stay in cache.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from skvision._runtime.types import Array, Shape
from skvision.nn._kernels.window import Window

_BLOCK = 2**16  # elements of the unrolled matrix at a time
_FEW_CHANNELS = 16


def _empty(shape: Shape, tail: int, like: Array, context: Any) -> Array:
    """An array whose last `tail` axes come first in memory if there are few channels.

    Copies then move long runs of samples and columns, not three channels at a time.
    """
    if like.shape[-1] >= _FEW_CHANNELS:
        return context.empty(shape, like.dtype)
    array = context.empty(shape[-tail:] + shape[:-tail], like.dtype)
    return array.transpose(*range(tail, len(shape)), *range(tail))


def _pad(x: Array, window: Window, context: Any) -> Array:
    size = x.shape[:-2]
    if window.padded(size) == size and x.shape[-1] >= _FEW_CHANNELS:
        return x
    padded = _empty(window.padded(size) + x.shape[-2:], 1, x, context)
    padded.fill(0)
    padded[window.inside(size)] = x
    return padded


def _windows(padded: Array, output: Shape, window: Window) -> Array:
    """View (*padded size, N, C) as (*output, N, *kernel, C)."""
    *spatial, sample, channel = padded.strides
    steps = [stride * step for stride, step in zip(spatial, window.stride, strict=True)]
    shape = (*output, padded.shape[-2], *window.kernel, padded.shape[-1])
    return as_strided(padded, shape, (*steps, sample, *spatial, channel))


def _unrolled(padded: Array, output: Shape, window: Window, context: Any) -> Iterator[Any]:
    """Yield a slice of output rows, and their windows as (positions * N, prod(kernel) * C)."""
    windows = _windows(padded, output, window)
    length = math.prod(window.kernel) * padded.shape[-1]
    step = max(1, max(_BLOCK, 512 * length) // windows[0].size)
    for start in range(0, output[0], step):
        block = windows[start : start + step]
        if not block.flags.c_contiguous:  # a 1x1 convolution needs no copy
            copy = _empty(block.shape, len(output) + 1, padded, context)
            copy[...] = block
            block = copy
        yield slice(start, start + step), block.reshape(-1, length)


def forward(
    x: Array, weight: Array, bias: Array | None, window: Window, context: Any
) -> tuple[Array, Array]:
    """Return the output (*output, N, K), and the padded input for the backward pass."""
    filters = weight.shape[-1]
    output = window.output(x.shape[:-2])
    padded = _pad(x, window, context)
    y = context.empty((*output, x.shape[-2], filters), x.dtype)
    biases = None if bias is None else np.tile(bias, y[0].size // filters)
    for rows, matrix in _unrolled(padded, output, window, context):
        np.matmul(matrix, weight.reshape(-1, filters), out=y[rows].reshape(-1, filters))
        if biases is not None:
            y.reshape(len(y), -1)[rows] += biases
    return y, padded


def backward(
    grad: Array, x: Array, padded: Array, weight: Array, window: Window, context: Any
) -> tuple[Array | None, Array]:
    """Return the gradients of the input and of the weights."""
    filters, output = weight.shape[-1], grad.shape[:-2]
    flat = weight.reshape(-1, filters)
    grad_weight = np.zeros_like(flat)
    if context.needs_input_grad:
        grad_padded = _empty(padded.shape, 1, x, context)
        grad_padded.fill(0)
        targets = _windows(grad_padded, output, window)
    for rows, matrix in _unrolled(padded, output, window, context):
        block = grad[rows].reshape(-1, filters)
        grad_weight += matrix.T @ block
        if context.needs_input_grad:
            target = targets[rows]
            shares = _empty(target.shape, len(output) + 1, x, context)
            np.matmul(block, flat.T, out=shares.reshape(len(block), -1))
            for offset in np.ndindex(window.kernel):  # windows overlap, one offset of them does not
                target[..., *offset, :] += shares[..., *offset, :]
    if not context.needs_input_grad:
        return None, grad_weight.reshape(weight.shape)
    grad_x = context.like(x)
    grad_x[...] = grad_padded[window.inside(x.shape[:-2])]
    return grad_x, grad_weight.reshape(weight.shape)
