"""Winograd's convolution, as `_backends/winograd.py` derives it, with all its stages in cache.

One sample's tile is one row of V and of M. A block of rows is transformed, multiplied by the 36
matrices of U, and transformed back, before the next is touched.
"""

from collections.abc import Callable

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._backends.compiled import tiles
from skvision.nn._backends.compiled.jit import In2, In3, In4, Offsets, Out3, Pair, inlined, kernel
from skvision.nn._backends.compiled.pooling import flat_depth
from skvision.nn._backends.compiled.products import (
    NO_BIAS,
    Convolved,
    multiply,
    offsets,
    pack,
    pack_transpose,
    panels_shape,
)
from skvision.nn._backends.compiled.vectors import LANES
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context

_MAX_CHANNELS = 180  # whole groups of rows for `multiply`, which takes five or six at a time


def _block(channels: int, filters: int) -> int:
    """The rows of a block. Each reads all of U, so where U is large, few blocks are faster."""
    return 48 if channels * filters < 256 * 256 else 132


@inlined
def _run(row: int, stop: int, samples: int, across: int) -> tuple[int, int, int, int]:
    """The rows from `row` on that share a tile: its corner, their first sample and their number."""
    tile, sample = divmod(row, samples)
    return 4 * (tile // across), 4 * (tile % across), sample, min(samples - sample, stop - row)


def _gatherer(transform: tiles.Transform) -> Callable[..., None]:
    @inlined
    def gather(
        image: Array, pad: Pair, block: Pair, samples: int, across: int, planes: Array, strip: Array
    ) -> None:
        """Transform the tiles of a block of rows into 36 matrices."""
        size, row = image.shape[2] // samples, block[0]
        while row < block[1]:
            top, left, sample, count = _run(row, block[1], samples, across)
            source = image[:, :, sample * size : (sample + count) * size]
            target = planes[:, :, (row - block[0]) * size :]
            transform(source, (top - pad[0], left - pad[1]), target, (0, 0), strip)
            row += count

    return gather


_gather_inputs = _gatherer(tiles.input_transform)
_gather_gradients = _gatherer(tiles.gradient_transform)


@inlined
def _scatter_outputs(
    planes: Array, block: Pair, samples: int, across: int, image: Array, strip: Array
) -> None:
    """Transform 36 matrices into the tiles of a block of rows."""
    size, row = image.shape[2] // samples, block[0]
    while row < block[1]:
        top, left, sample, count = _run(row, block[1], samples, across)
        source = planes[:, :, (row - block[0]) * size : (row - block[0] + count) * size]
        target = image[:, :, sample * size : (sample + count) * size]
        tiles.output_transform(source, (0, 0), target, (top, left), strip)
        row += count


@kernel
def _correlate(
    x: In3, u: In4, bias: In2, pad: Pair, y: Out3, samples: int,
    rows: Offsets, columns: Offsets, v: Out3, m: Out3, strip: Out3,
) -> None:  # fmt: skip
    """From x (H, W, N * C) and the packed U to y (H', W', N * K)."""
    filters, across = y.shape[2] // samples, (y.shape[1] + 3) // 4
    total = (y.shape[0] + 3) // 4 * across * samples
    for first in range(0, total, len(rows)):
        count = min(len(rows), total - first)
        _gather_inputs(x, pad, (first, first + count), samples, across, v, strip)
        for entry in range(36):
            i, j = divmod(entry, 6)
            out = m[i, j, : count * filters].reshape(count, filters)
            # Column 1 of A^T is all ones, so entry (1, 1) reaches every output.
            multiply(v[i, j], rows, columns, u[entry], bias if i == j == 1 else bias[:0], out)
        _scatter_outputs(m, (first, first + count), samples, across, y, strip)


@kernel
def _filter_gradient(
    x: In3, grad: In3, pad: Pair, grad_u: Out3, samples: int,
    rows: Offsets, columns: Offsets, v: Out3, grad_m: Out3, panels: Out3, strip: Out3,
) -> None:  # fmt: skip
    """``grad_U = V^T grad_M``. Computing V again is faster than fetching it from memory."""
    filters, across = grad.shape[2] // samples, (grad.shape[1] + 3) // 4
    total = (grad.shape[0] + 3) // 4 * across * samples
    for first in range(0, total, len(rows)):
        count = min(len(rows), total - first)
        _gather_inputs(x, pad, (first, first + count), samples, across, v, strip)
        _gather_gradients(grad, (0, 0), (first, first + count), samples, across, grad_m, strip)
        for entry in range(36):
            i, j = divmod(entry, 6)
            pack(grad_m[i, j, : count * filters].reshape(count, filters), panels)
            sums = grad_u[i, j].reshape(len(columns), filters)
            multiply(v[i, j], columns, rows[:count], panels, sums if first else sums[:0], sums)


def _planes(size: int, context: Context) -> Array:
    """Memory for 36 matrices, an odd number of vectors apart so that they share no cache set."""
    return context.empty((6, 6, (-(-size // LANES) | 1) * LANES), np.float32)


def _filters(weight: Array, context: Context, flipped: bool) -> Array:
    """U, packed, from weights (3, 3, C, K); `flipped` gives that of the input's gradient."""

    def transform(weight: Array, context: Context) -> Array:
        taps = weight.reshape(9, *weight.shape[2:])
        shape = taps.shape[:0:-1] if flipped else taps.shape[1:]
        packed = context.empty((9, *panels_shape(*shape)), np.float32)
        for matrix, panels in zip(taps[::-1] if flipped else taps, packed, strict=True):
            (pack_transpose if flipped else pack)(matrix, panels)
        u = context.empty((36, *packed.shape[1:]), np.float32)
        strip = context.empty(tiles.STRIP_SHAPE, np.float32)
        tiles.transform_filters(packed.reshape(3, 3, -1), u.reshape(6, 6, -1), strip)
        return u

    return context._prepared(("packed winograd", flipped), weight, transform)


def _apply(x: Array, u: Array, filters: int, bias: Array, pad: Pair, context: Context) -> Array:
    height, width, samples, channels = x.shape
    y = context.empty((height + 2 * pad[0] - 2, width + 2 * pad[1] - 2, samples, filters), x.dtype)
    block = _block(channels, filters)
    rows, columns = offsets((block,), (channels,)), offsets((channels,), (1,))
    v, m = _planes(block * channels, context), _planes(block * filters, context)
    strip = context.empty(tiles.STRIP_SHAPE, np.float32)
    _correlate(flat_depth(x), u, bias, pad, flat_depth(y), samples, rows, columns, v, m, strip)
    return y


def _weight_gradient(grad: Array, x: Array, weight: Array, pad: Pair, context: Context) -> Array:
    (channels, filters), samples = weight.shape[2:], x.shape[2]
    if channels > _MAX_CHANNELS:  # the gradient of U would not stay in cache
        grad_weight = context.like(weight)
        for first in range(0, channels, _MAX_CHANNELS):
            part = slice(first, first + _MAX_CHANNELS)
            inputs, weights = np.ascontiguousarray(x[..., part]), weight[:, :, part]
            grad_weight[:, :, part] = _weight_gradient(grad, inputs, weights, pad, context)
        return grad_weight
    block = _block(channels, filters)
    rows, columns = offsets((block,), (channels,)), offsets((channels,), (1,))
    v, grad_m = _planes(block * channels, context), _planes(block * filters, context)
    grad_u = context.empty((6, 6, channels * filters), np.float32)
    panels = context.empty(panels_shape(block, filters), np.float32)
    strip, grad_weight = context.empty(tiles.STRIP_SHAPE, np.float32), context.like(weight)
    _filter_gradient(
        flat_depth(x), flat_depth(grad), pad, grad_u, samples,
        rows, columns, v, grad_m, panels, strip,
    )  # fmt: skip
    tiles.transform_filter_gradients(grad_u, flat_depth(grad_weight), strip)
    return grad_weight


def convolve(x: Array, weight: Array, bias: Array, window: Window, context: Context) -> Convolved:
    """Return the output (H', W', N, K), and the functions that give the two gradients."""
    channels, filters = weight.shape[2:]
    y = _apply(x, _filters(weight, context, flipped=False), filters, bias, window.before, context)

    def input_gradient(grad: Array) -> Array:
        """A convolution too: of the output's gradient, with the filters flipped."""
        u, pad = _filters(weight, context, flipped=True), tuple(2 - pad for pad in window.before)
        return _apply(grad, u, channels, NO_BIAS, pad, context)

    return Convolved(
        y, lambda grad: _weight_gradient(grad, x, weight, window.before, context), input_gradient
    )
