"""The transforms of Winograd's F(4x4, 3x3), whose matrices are in `_backends/winograd.py`.

Each is a small matrix applied to both axes of a tile. An image is (rows, columns, depth) here:
the depth holds samples and channels, and a vector processes `LANES` of them at once.
"""

from collections.abc import Callable
from typing import TypeAlias

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import In3, Out3, Pair, inlined, kernel
from skvision.nn._backends.compiled.vectors import (
    LANES,
    Vector,
    load,
    load_whole,
    prefetch,
    splat,
    store,
    store_whole,
)

Line: TypeAlias = tuple[Vector, ...]  # a row or a column of a tile
Transform: TypeAlias = Callable[[Array, Pair, Array, Pair, Array], None]

STRIP_SHAPE = (6, 6, 8 * LANES)  # holds tiles between their two axes, in the first-level cache


@inlined
def _b_transposed(d: Line) -> Line:
    even_1, odd_1 = d[4] - 4 * d[2], d[3] - 4 * d[1]
    even_2, odd_2 = d[4] - d[2], d[3] - d[1]
    first, last = d[0] - 1.25 * d[2] + 0.25 * d[4], 4 * d[1] - 5 * d[3] + d[5]
    return first, even_1 + odd_1, even_1 - odd_1, even_2 + 2 * odd_2, even_2 - 2 * odd_2, last


@inlined
def _a_transposed(m: Line) -> Line:
    even_1, odd_1, even_2, odd_2 = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return m[0] + even_1 + even_2, odd_1 + 2 * odd_2, even_1 + 4 * even_2, odd_1 + 8 * odd_2 + m[5]


@inlined
def _a(y: Line) -> Line:
    even_1, odd_1, even_2, odd_2 = y[0] + y[2], y[1] + y[3], y[0] + 4 * y[2], y[1] + 4 * y[3]
    return y[0], even_1 + odd_1, even_1 - odd_1, even_2 + 2 * odd_2, even_2 - 2 * odd_2, y[3]


@inlined
def _g(g: Line) -> Line:
    even_1, odd_1 = (g[0] + g[2]) * (-1 / 6), g[1] * (-1 / 6)
    even_2, odd_2 = (g[0] + 4 * g[2]) * (1 / 24), g[1] * (1 / 12)
    return g[0], even_1 + odd_1, even_1 - odd_1, even_2 + odd_2, even_2 - odd_2, g[2]


@inlined
def _g_transposed(u: Line) -> Line:
    even_1, even_2 = (u[1] + u[2]) * (1 / 6), (u[3] + u[4]) * (1 / 24)
    middle = (u[2] - u[1]) * (1 / 6) + (u[3] - u[4]) * (1 / 12)
    return u[0] - even_1 + even_2, middle, 4 * even_2 - even_1 + u[5]


@inlined
def _read(image: Array, i: int, j: int, depth: int) -> Vector:
    """A pixel, or the padding around the image."""
    if 0 <= i < image.shape[0] and 0 <= j < image.shape[1]:
        prefetch(image, (i, j, depth + STRIP_SHAPE[2]))
        return load(image, (i, j, depth))
    return splat(0)


def _on_both_axes(matrix: Callable[[Line], Line], inputs: int, outputs: int) -> Transform:
    """Make ``M tile M^T`` of the function that multiplies a line by M (outputs, inputs)."""

    @inlined
    def transform(source: Array, corner: Pair, target: Array, place: Pair, strip: Array) -> None:
        top, left = corner
        height = min(outputs, target.shape[0] - place[0])
        width = min(outputs, target.shape[1] - place[1])
        for start in range(0, source.shape[2], STRIP_SHAPE[2]):
            count = min(STRIP_SHAPE[2], source.shape[2] - start)
            for j in range(inputs):
                for c in range(0, count, LANES):
                    at = start + c
                    column = matrix((
                        _read(source, top, left + j, at),
                        _read(source, top + 1, left + j, at),
                        _read(source, top + 2, left + j, at),
                        _read(source, top + 3, left + j, at),
                        _read(source, top + 4, left + j, at),
                        _read(source, top + 5, left + j, at),
                    ))  # fmt: skip
                    for i in range(outputs):
                        store_whole(strip, (i, j, c), column[i])
            for i in range(height):
                for c in range(0, count, LANES):
                    row = matrix((
                        load_whole(strip, (i, 0, c)),
                        load_whole(strip, (i, 1, c)),
                        load_whole(strip, (i, 2, c)),
                        load_whole(strip, (i, 3, c)),
                        load_whole(strip, (i, 4, c)),
                        load_whole(strip, (i, 5, c)),
                    ))  # fmt: skip
                    for j in range(outputs):
                        if j < width:
                            prefetch(
                                target, (place[0] + i, place[1] + j, start + c + STRIP_SHAPE[2])
                            )
                            store(target, (place[0] + i, place[1] + j, start + c), row[j])

    return transform


input_transform = _on_both_axes(_b_transposed, 6, 6)  # V = B^T d B
output_transform = _on_both_axes(_a_transposed, 6, 4)  # y = A^T M A
gradient_transform = _on_both_axes(_a, 4, 6)  # grad_M = A grad_y A^T
_filter_transform = _on_both_axes(_g, 3, 6)
_filter_gradient_transform = _on_both_axes(_g_transposed, 6, 3)


@kernel
def transform_filters(g: In3, u: Out3, strip: Out3) -> None:
    """``U = G g G^T``, from (3, 3, depth) to (6, 6, depth)."""
    _filter_transform(g, (0, 0), u, (0, 0), strip)


@kernel
def transform_filter_gradients(grad_u: In3, grad_g: Out3, strip: Out3) -> None:
    """``grad_g = G^T grad_U G``, from (6, 6, depth) to (3, 3, depth)."""
    _filter_gradient_transform(grad_u, (0, 0), grad_g, (0, 0), strip)
