"""Any convolution as one matrix product, whose rows are the windows, read without a copy."""

import math

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision.nn._backends.compiled.jit import In1, In2, Offsets, Out2, Out3, kernel
from skvision.nn._backends.compiled.products import (
    NO_BIAS,
    Convolved,
    multiply,
    offsets,
    pack,
    packed_transpose,
    packed_weight,
    panels_shape,
    product,
)
from skvision.nn._backends.compiled.vectors import LANES, load, store
from skvision.nn._backends.pooling import pad
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context

_BLOCK = 96  # windows at a time
_SHARES = 2**17  # entries of the windows' gradients at a time, which stay in cache


@kernel
def _weight_gradient(
    x: In1, windows: Offsets, taps: Offsets, grad: In2, panels: Out3, out: Out2
) -> None:
    """``out = X^T grad``. Swapping the two tables of offsets transposes X."""
    for first in range(0, len(grad), _BLOCK):
        pack(grad[first : first + _BLOCK], panels)
        so_far = out if first else out[:0]
        multiply(x, taps, windows[first : first + _BLOCK], panels, so_far, out)


@kernel
def _add_shares(shares: In2, windows: Offsets, taps: Offsets, grad_x: Out2) -> None:
    """Add each window's row of `shares` to the pixels under it. Here the offsets count pixels."""
    channels = grad_x.shape[1]
    for window in range(len(shares)):
        for tap in range(len(taps)):
            pixel = np.intp(windows[window] + taps[tap])
            for c in range(0, channels, LANES):
                share = load(shares, (window, tap * channels + c))
                store(grad_x, (pixel, c), load(grad_x, (pixel, c)) + share)


def _tables(padded: Array, output: Shape, window: Window) -> tuple[Array, Array]:
    """Where each window (*output, N) begins, and where its taps (*kernel, C) lie from there."""
    *size, samples, channels = padded.shape
    strides = [math.prod(padded.shape[axis + 1 :]) for axis in range(len(size))]
    steps = [stride * step for stride, step in zip(strides, window.stride, strict=True)]
    windows = offsets((*output, samples), (*steps, channels))
    return windows, offsets((*window.kernel, channels), (*strides, 1))


def convolve(x: Array, weight: Array, bias: Array, window: Window, context: Context) -> Convolved:
    """Return the output (*output, N, K), and the functions that give the two gradients."""
    size, filters = x.shape[:-2], weight.shape[-1]
    output, padded = window.output(size), pad(x, window, 0, context)
    windows, taps = _tables(padded, output, window)
    y = context.empty((*output, x.shape[-2], filters), np.float32)
    panels = packed_weight(weight, context)
    multiply(padded.ravel(), windows, taps, panels, bias, y.reshape(-1, filters))

    def weight_gradient(grad: Array) -> Array:
        out, panels = context.like(weight), context.empty(panels_shape(_BLOCK, filters), np.float32)
        rows = grad.reshape(-1, filters)
        _weight_gradient(padded.ravel(), windows, taps, rows, panels, out.reshape(-1, filters))
        return out

    def input_gradient(grad: Array) -> Array:
        transposed = packed_transpose(weight, context)
        grad_padded, rows = context.like(padded), grad.reshape(-1, filters)
        grad_padded.fill(0)
        step, pixels = max(_BLOCK, _SHARES // len(taps)), grad_padded.reshape(-1, x.shape[-1])
        starts, spots = _tables(padded[..., :1], output, window)
        for first in range(0, len(rows), step):
            block = rows[first : first + step]
            shares = context.empty((len(block), len(taps)), np.float32)
            _add_shares(product(block, transposed, NO_BIAS, shares), starts[first:], spots, pixels)
        return np.ascontiguousarray(grad_padded[window.inside(size)])

    return Convolved(y, weight_gradient, input_gradient)
