"""The matrix product on which everything else is built.

Its left factor is never copied. Entry (i, k) is read at ``a[rows[i] + columns[k]]``, and these two
tables of offsets can describe a matrix, its transpose, or the windows of a convolution. The right
factor is packed into panels of `PANEL` columns, so that it is read in the order of memory.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision.nn._backends.compiled.jit import In1, In2, In3, Offsets, Out2, Out3, inlined, kernel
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
from skvision.nn._layer import Context

PANEL = 2 * LANES
# A row takes three registers: two sums and a number from A. AVX has only sixteen, so there five
# rows are in use, and the compiler drops the work on the sixth.
ROWS = 5 if LANES == 8 else 6
NO_BIAS = np.zeros((0, 0), np.float32)

Six: TypeAlias = tuple[Array, ...]  # one vector, or one offset, for each of the rows


class Convolved(NamedTuple):
    """A layer's output, and the functions that give the gradients of its weights and input."""

    y: Array
    weight_gradient: Callable[[Array], Array]
    input_gradient: Callable[[Array], Array]


@lru_cache(maxsize=128)
def offsets(shape: Shape, strides: Shape) -> Array:
    """The offsets, in floats and in C order, of the entries of an array with these strides."""
    table = np.zeros(1, np.uintp)
    for size, stride in zip(shape, strides, strict=True):
        table = np.add.outer(table, np.arange(size, dtype=np.uintp) * np.uintp(stride)).ravel()
    table.flags.writeable = False
    return table


def panels_shape(depth: int, width: int) -> Shape:
    """The shape of a packed matrix (depth, width)."""
    return -(-width // PANEL), depth, PANEL


@kernel
def pack(b: In2, panels: Out3) -> None:
    """Copy b (depth, width) into panels (panel, depth, PANEL), with zeros after its last column."""
    for k in range(len(b)):
        for j in range(0, b.shape[1], LANES):
            store(panels, (j // PANEL, k, j % PANEL), load(b, (k, j)))


@kernel
def pack_transpose(b: In2, panels: Out3) -> None:
    """`pack` for the transpose of b (width, depth), in pieces that stay in cache."""
    for panel in range(len(panels)):
        for first in range(0, b.shape[1], 128):
            target = panels[panel, first : first + 128]
            for j in range(PANEL):
                is_inside = panel * PANEL + j < len(b)
                source = b[panel * PANEL + j if is_inside else 0, first : first + 128]
                for k in range(len(source)):
                    target[k, j] = source[k] if is_inside else 0


@inlined
def _six_rows(rows: Array, i: int, count: int) -> Six:
    """The offsets of six rows. Past the end, the last row is repeated; its sums are not stored."""
    last = count - 1
    return (
        rows[np.uintp(i)],
        rows[np.uintp(min(i + 1, last))],
        rows[np.uintp(min(i + 2, last))],
        rows[np.uintp(min(i + 3, last))],
        rows[np.uintp(min(i + 4, last))],
        rows[np.uintp(min(i + 5, last))],
    )


@inlined
def _add_outer(sums: Six, a: Array, starts: Six, column: int, b: Vector) -> Six:
    """Add the outer product of six numbers from a column of A, and a vector from a row of B."""
    return (
        sums[0] + a[starts[0] + column] * b,
        sums[1] + a[starts[1] + column] * b,
        sums[2] + a[starts[2] + column] * b,
        sums[3] + a[starts[3] + column] * b,
        sums[4] + a[starts[4] + column] * b,
        sums[5] + a[starts[5] + column] * b,
    )


def panel_product(add: Callable[[Vector, float, Vector], Vector]) -> Callable[..., tuple[Six, Six]]:
    """Make the inner loop of `multiply` for a left factor that is a plain, C-contiguous matrix.

    ``add(sums, a, b)`` adds the product of a number and a vector, as floats or as packed integers.
    """

    @inlined
    def add_outer(sums: Six, rows: Array, k: np.uintp, b: Vector) -> Six:
        return (
            add(sums[0], rows[0, k], b),
            add(sums[1], rows[1, k], b),
            add(sums[2], rows[2, k], b),
            add(sums[3], rows[3, k], b),
            add(sums[4], rows[4, k], b),
            add(sums[5], rows[ROWS - 1, k], b),
        )

    @inlined
    def accumulate(left: Six, right: Six, rows: Array, panel: Array, first: int) -> tuple[Six, Six]:
        """Add ``rows[:ROWS, first : first + len(panel)] @ panel`` to the sums of its two halves."""
        for k in range(len(panel)):
            left = add_outer(left, rows, np.uintp(first + k), load_whole(panel, (k, 0)))
            right = add_outer(right, rows, np.uintp(first + k), load_whole(panel, (k, LANES)))
        return left, right

    return accumulate


@inlined
def _finish(sums: Six, addend: Array, out: Array, i: int, j: int) -> None:
    """Store `ROWS` sums, plus their rows of `addend`: none, one for all rows, or one for each."""
    if len(addend) == 0 and i + ROWS <= len(out) and j + LANES <= out.shape[1]:  # the usual case
        for row in range(ROWS):
            store_whole(out, (i + row, j), sums[row])
        return
    for row in range(ROWS):
        if i + row < len(out):
            more = load(addend, (min(i + row, len(addend) - 1), j)) if len(addend) else splat(0)
            store(out, (i + row, j), sums[row] + more)


@kernel
def multiply(a: In1, rows: Offsets, columns: Offsets, panels: In3, addend: In2, out: Out2) -> None:
    """``out = A @ B + addend``. The addend is `NO_BIAS`, a row of biases, or `out` itself.

    The sums for `ROWS` rows of a panel stay in registers until they are complete.
    """
    height, width = out.shape
    zero = splat(0)
    zeros: Six = (zero, zero, zero, zero, zero, zero)
    # While one panel is in use, the next is prefetched, just fast enough to arrive in time.
    pace = -(-PANEL * ROWS // height)
    for panel in range(-(-width // PANEL)):
        j, ahead = panel * PANEL, 0
        for i in range(0, height, ROWS):
            starts, left, right = _six_rows(rows, i, height), zeros, zeros
            if len(addend) > 1:
                for row in range(i, i + ROWS):
                    prefetch(addend, (row, j))
                    prefetch(addend, (row, j + LANES))
            if j + LANES < width:
                for k in range(len(columns)):
                    prefetch(panels, (panel + 1, 0, ahead))
                    ahead += pace
                    first, second = (
                        load_whole(panels, (panel, k, 0)),
                        load_whole(panels, (panel, k, LANES)),
                    )
                    left = _add_outer(left, a, starts, columns[k], first)
                    right = _add_outer(right, a, starts, columns[k], second)
                _finish(right, addend, out, i, j + LANES)
            else:
                for k in range(len(columns)):
                    first = load_whole(panels, (panel, k, 0))
                    left = _add_outer(left, a, starts, columns[k], first)
            _finish(left, addend, out, i, j)


def packed(b: Array, context: Context) -> Array:
    """Return the panels of a matrix. All axes but the last count as its rows."""
    b = b.reshape(-1, b.shape[-1])
    panels = context.empty(panels_shape(*b.shape), np.float32)
    pack(b, panels)
    return panels


def packed_weight(weight: Array, context: Context) -> Array:
    """The panels of weights (..., outputs), made once for all the threads that need them."""
    return context._prepared("packed", weight, packed)


def packed_transpose(weight: Array, context: Context) -> Array:
    """As `packed_weight`, for the transposed weights."""

    def compute(weight: Array, context: Context) -> Array:
        matrix = weight.reshape(-1, weight.shape[-1])
        panels = context.empty(panels_shape(*matrix.T.shape), np.float32)
        pack_transpose(matrix, panels)
        return panels

    return context._prepared("packed transpose", weight, compute)


def product(a: Array, panels: Array, bias: Array, out: Array) -> Array:
    """Write ``a[:, :depth] @ b + bias`` to `out`, given the panels of b (depth, width)."""
    rows, columns = offsets(a.shape[:1], a.shape[1:]), offsets(panels.shape[1:2], (1,))
    multiply(a.ravel(), rows, columns, panels, bias, out)
    return out
