"""Any convolution as a matrix product: each row holds the inputs under one window.

The matrix is built for some output rows at a time, so that it stays in cache.
"""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from skvision._runtime.types import Array, Shape
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context

RowBlock: TypeAlias = tuple[slice, Array]  # some output rows, and their windows
ConvolutionCache: TypeAlias = tuple[Array, list[RowBlock] | None]  # padded input, any blocks

_BLOCK = 2**21  # entries of the matrix at a time
_FEW_CHANNELS = 16


def _empty(shape: Shape, tail: int, like: Array, context: Context) -> Array:
    """An array whose last `tail` axes follow the first in memory, if there are few channels.

    Copies then move long runs of columns and samples, not three channels at a time.
    """
    if like.shape[-1] >= _FEW_CHANNELS:
        return context.empty(shape, like.dtype)
    array = context.empty(shape[:1] + shape[-tail:] + shape[1:-tail], like.dtype)
    return array.transpose(0, *range(tail + 1, len(shape)), *range(1, tail + 1))


def _as_matrices(array: Array, length: int, like: Array) -> Array:
    """View an array as rows of this length: a matrix for each output row if channels are few.

    BLAS multiplies such small matrices without repacking them.
    """
    return array.reshape(len(array) if like.shape[-1] < _FEW_CHANNELS else 1, -1, length)


def _pad(x: Array, window: Window, context: Context) -> Array:
    size = x.shape[:-2]
    padded_size = window.padded(size)
    if padded_size == size and x.shape[-1] >= _FEW_CHANNELS:
        return x
    padded = _empty(padded_size + x.shape[-2:], 1, x, context)
    if padded_size != size:
        padded.fill(0)
    padded[window.inside(size)] = x
    return padded


def _windows(padded: Array, output: Shape, window: Window) -> Array:
    """View (*padded size, N, C) as (*output, N, *kernel, C)."""
    *spatial, sample, channel = padded.strides
    steps = [stride * step for stride, step in zip(spatial, window.stride, strict=True)]
    shape = (*output, padded.shape[-2], *window.kernel, padded.shape[-1])
    return as_strided(padded, shape, (*steps, sample, *spatial, channel))


def _unrolled(padded: Array, output: Shape, window: Window, context: Context) -> Iterator[RowBlock]:
    """Yield a slice of output rows, and their windows as rows of prod(kernel) * C entries."""
    windows = _windows(padded, output, window)
    length = math.prod(window.kernel) * padded.shape[-1]
    step = max(1, _BLOCK // windows[0].size)
    for start in range(0, output[0], step):
        block = windows[start : start + step]
        if not block.flags.c_contiguous:  # a 1x1 convolution needs no copy
            copy = _empty(block.shape, len(output) + 1, padded, context)
            copy[...] = block
            block = copy
        yield slice(start, start + step), _as_matrices(block, length, padded)


def forward(
    x: Array, weight: Array, bias: Array | None, window: Window, context: Context
) -> tuple[Array, ConvolutionCache]:
    """Return the output (*output, N, K), and what the backward pass needs."""
    filters = weight.shape[-1]
    output = window.output(x.shape[:-2])
    padded = _pad(x, window, context)
    y = context.empty((*output, x.shape[-2], filters), x.dtype)
    for rows, matrix in _unrolled(padded, output, window, context):
        np.matmul(matrix, weight.reshape(-1, filters), out=_as_matrices(y[rows], filters, x))
    if bias is not None:
        y += bias
    return y, (padded, [(rows, matrix)] if rows.start == 0 else None)  # one block is worth keeping


def backward(
    grad: Array, x: Array, cache: ConvolutionCache, weight: Array, window: Window, context: Context
) -> tuple[Array | None, Array]:
    """Return the gradients of the input and of the weights."""
    padded, blocks = cache
    filters, output = weight.shape[-1], grad.shape[:-2]
    flat = weight.reshape(-1, filters)
    grad_weight = np.zeros_like(flat)
    if context.needs_input_grad:
        grad_padded = _empty(padded.shape, 1, x, context)
        grad_padded.fill(0)
        targets = _windows(grad_padded, output, window)
    for rows, matrix in blocks or _unrolled(padded, output, window, context):
        block = _as_matrices(grad[rows], filters, x)
        grad_weight += (matrix.swapaxes(1, 2) @ block).sum(axis=0)
        if context.needs_input_grad:
            shares = _empty(targets[rows].shape, len(output) + 1, x, context)
            np.matmul(block, flat.T, out=_as_matrices(shares, len(flat), x))
            for offset in np.ndindex(window.kernel):  # windows overlap, one offset of them does not
                target = targets[rows][..., *offset, :]
                target += shares[..., *offset, :]
    if not context.needs_input_grad:
        return None, grad_weight.reshape(weight.shape)
    grad_x = context.like(x)
    grad_x[...] = grad_padded[window.inside(x.shape[:-2])]
    return grad_x, grad_weight.reshape(weight.shape)
