"""3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

A 4x4 tile of outputs depends on a 6x6 tile of inputs ``d`` and the filter ``g``::

    y = A^T [(G g G^T) * (B^T d B)] A

That takes 36 multiplications where the definition takes 144. Summed over input channels, the
elementwise product becomes 36 matrix products. With activations laid out as (H, W, N, C), each
transform is a small matrix times a strided view, so nothing is ever gathered or padded.

Names: ``U = G g G^T``, ``V = B^T d B``, ``M = V U``.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from skvision._runtime.types import Array
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context

_BLOCK = 2**19  # entries of V at a time
_BT = [
    [1, 0, -1.25, 0, 0.25, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_G = np.array([[24, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_AT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


@cache
def _matrices(dtype: np.dtype[np.floating]) -> tuple[Array, Array, Array, Array]:
    """B^T, A^T, A, and G applied to both axes of a flattened filter (36, 9)."""
    at = np.array(_AT, dtype)
    return np.array(_BT, dtype), at, at.T.copy(), np.kron(_G, _G).astype(dtype)


def suits(x: Array, window: Window) -> bool:
    """Whether this path applies, with enough channels and pixels to repay its transforms."""
    return (
        window.kernel == (3, 3)
        and window.stride == (1, 1)
        and max(window.before) <= 1
        and x.shape[-1] >= 8
        and min(x.shape[:2]) >= 3
    )


def _filters(weight: Array, context: Context, flipped: bool) -> Array:
    """U (36, C, K) from weights (3, 3, C, K); `flipped` gives the input gradient's (36, K, C)."""

    def transform(weight: Array, context: Context) -> Array:
        g = weight[::-1, ::-1].swapaxes(2, 3) if flipped else weight
        u = context.empty((36, *g.shape[2:]), g.dtype)
        np.matmul(_matrices(g.dtype)[3], g.reshape(9, -1), out=u.reshape(36, -1))
        return u

    return context._prepared(("winograd", flipped), weight, transform)


def _blocks(x: Array, height: int, width: int) -> Iterator[range]:
    """Groups of tile rows: few enough to stay in cache, enough for efficient matrix products."""
    down, across = math.ceil(height / 4), math.ceil(width / 4)
    samples, channels = across * x.shape[2], x.shape[3]
    step = max(1, 4 * channels // samples, _BLOCK // (36 * samples * channels))
    return (range(start, min(start + step, down)) for start in range(0, down, step))


def _to_tiles(
    x: Array, matrix: Array, rows: range, across: int, pad: Sequence[int], context: Context
) -> Array:
    """Apply `matrix` (6, side) to both axes of tiles that start 4 apart: (36, tiles * N, C)."""
    height, width, batch, channels = x.shape
    side, depth = matrix.shape[1], batch * channels
    columns = x.reshape(height, width, depth).swapaxes(0, 1)
    strips = context.empty((6, len(rows), 4 * (across - 1) + side, depth), x.dtype)
    strips[:, :, : pad[1]] = strips[:, :, pad[1] + width :] = 0
    inside = strips[:, :, pad[1] : pad[1] + width].transpose(1, 2, 0, 3)  # (rows, W, 6, depth)
    for target, tile_row in zip(inside, rows, strict=True):
        top = 4 * tile_row - pad[0]
        low, high = max(top, 0), min(top + side, height)  # rows of padding drop out of the sum
        np.matmul(matrix[:, low - top : high - top], columns[:, low:high], out=target)
    plane, row, column, item = strips.strides
    shape = (6, len(rows), across, side, depth)
    windows = as_strided(strips, shape, (plane, row, 4 * column, column, item))
    tiles = context.empty((36, len(rows) * across * batch, channels), x.dtype)
    np.matmul(matrix, windows, out=tiles.reshape(6, 6, -1, across, depth).transpose(0, 2, 3, 1, 4))
    return tiles


def _along_rows(m: Array, matrix: Array, y: Array, context: Context) -> Array:
    """Apply `matrix` (4, 6) along each row of tiles (36, tiles * N, K) that belong to y.

    The result is (6, tile rows, tiles across, 4, N * K).
    """
    tiles = m.reshape(6, 6, -1, math.ceil(y.shape[1] / 4), y[0, 0].size).transpose(0, 2, 3, 1, 4)
    strips = context.empty((*tiles.shape[:3], 4, tiles.shape[4]), y.dtype)
    return np.matmul(matrix, tiles, out=strips)


def _along_columns(strips: Array, matrix: Array, y: Array, rows: range) -> None:
    """Apply `matrix` along the other axis, and write these tile rows of y (H, W, N, K)."""
    height, width, depth = *y.shape[:2], strips.shape[-1]
    inside = strips.reshape(6, len(rows), -1, depth)[:, :, :width].transpose(1, 2, 0, 3)
    target = y.reshape(height, width, depth)[4 * rows.start : 4 * rows.stop]
    whole, rest = divmod(len(target), 4)
    full = target[: 4 * whole].reshape(whole, 4, width, depth)
    np.matmul(matrix, inside[:whole], out=full.swapaxes(1, 2))
    if rest:
        np.matmul(matrix[:rest], inside[whole], out=target[4 * whole :].swapaxes(0, 1))


def _spread(
    grad_v: Array, grad_x: Array, rows: range, above: Array | None, context: Context
) -> Array:
    """Write B grad_V B^T into these tile rows of an input that was padded by one.

    The 6x6 results overlap. The first and last rows of B only copy an entry, so each tile writes
    its inner 4x4 and adds its rim to its neighbours. The lowest rim is returned, to be the next
    block's `above`.
    """
    inner = _matrices(grad_x.dtype)[0].T[1:5]
    strips = _along_rows(grad_v, inner, grad_x, context)
    tiles = grad_v.reshape(6, 6, len(rows), -1, strips.shape[-1])
    strips[:, :, 1:, 0] += tiles[:, 5, :, :-1]
    strips[:, :, :-1, 3] += tiles[:, 0, :, 1:]
    _along_columns(strips, inner, grad_x, rows)
    rims = strips.reshape(6, len(rows), -1, *grad_x.shape[2:])[:, :, : grad_x.shape[1]]
    first, last = 4 * rows[0], 4 * rows[-1]
    grad_x[first + 3 : last : 4] += rims[0, 1:]
    grad_x[first + 4 : last + 1 : 4] += rims[5, :-1]
    if above is not None:
        grad_x[first - 1] += rims[0, 0]
        grad_x[first] += above
    return rims[5, -1]


def _correlate(
    x: Array, u: Array, bias: Array | None, pad: Sequence[int], context: Context, keep: bool
) -> tuple[Array, list[Array]]:
    height, width = x.shape[0] + 2 * pad[0] - 2, x.shape[1] + 2 * pad[1] - 2
    y = context.empty((height, width, x.shape[2], u.shape[2]), x.dtype)
    (bt, at, _, _), kept = _matrices(x.dtype), []
    for rows in _blocks(x, height, width):
        v = _to_tiles(x, bt, rows, math.ceil(width / 4), pad, context)
        m = np.matmul(v, u, out=context.empty((36, v.shape[1], u.shape[2]), x.dtype))
        if bias is not None:
            m[7] += bias  # column 1 of A^T is all ones, so entry (1, 1) reaches every output
        _along_columns(_along_rows(m, at, y, context), at, y, rows)
        if keep:
            kept.append(v)
        del v, m  # the next block reuses their memory while it is in cache
    return y, kept


def forward(
    x: Array, weight: Array, bias: Array | None, window: Window, context: Context
) -> tuple[Array, list[Array]]:
    """Return the output (H', W', N, K), and V block by block for the backward pass."""
    u = _filters(weight, context, flipped=False)
    return _correlate(x, u, bias, window.before, context, keep=context.training)


def backward(
    grad: Array, x: Array, kept: list[Array], weight: Array, window: Window, context: Context
) -> tuple[Array | None, Array]:
    """Return the gradients of the input and of the weights."""
    _, _, a, gg = _matrices(grad.dtype)
    height, width = grad.shape[:2]
    grad_u = context.empty((36, *weight.shape[2:]), grad.dtype)
    # With padding 1 the tiles of input and output line up, and one grad_M serves both gradients.
    lined_up = context.needs_input_grad and window.before == (1, 1)
    grad_x, rim = context.like(x) if lined_up else None, None
    for rows, v in zip(_blocks(x, height, width), kept, strict=True):
        grad_m = _to_tiles(grad, a, rows, math.ceil(width / 4), (0, 0), context)
        if rows.start == 0:
            np.matmul(v.swapaxes(1, 2), grad_m, out=grad_u)
        else:
            grad_u += np.matmul(v.swapaxes(1, 2), grad_m, out=context.like(grad_u))
        if grad_x is not None:
            u = _filters(weight, context, flipped=False)
            grad_v = np.matmul(grad_m, u.swapaxes(1, 2), out=context.like(v))
            rim = _spread(grad_v, grad_x, rows, rim, context)
            del grad_v
        del grad_m
    grad_weight = context.like(weight)
    np.matmul(gg.T, grad_u.reshape(36, -1), out=grad_weight.reshape(9, -1))
    if lined_up or not context.needs_input_grad:
        return grad_x, grad_weight
    pad = [2 - before for before in window.before]
    u = _filters(weight, context, flipped=True)
    return _correlate(grad, u, None, pad, context, keep=False)[0], grad_weight
