"""Dense SIFT at one scale, without ever making the eight orientation planes.

A cell weights the pixels around it by a triangle of half-width b. The second difference of that
triangle is three spikes, (1, -2, 1), b apart. So going down the image, each row of pixels is added
to a running slope three times, and the running sum of the slope is the triangle's sum, whatever b
is. A pixel adds to just two of its eight directions. These sums are float64, in which what was
added cancels again. Across the image, the triangle is applied as it is, to a few rows at once.
"""

import math
from typing import Annotated, TypeAlias

import numba
import numpy as np

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import In1, In2, In3, Out1, Out2, Out3, inlined, kernel
from skvision.nn._backends.compiled.vectors import (
    LANES,
    Vector,
    lane_sum,
    load,
    load_whole,
    splat,
    square_root,
    store,
    store_whole,
    where,
)

_GROUP = LANES // 2  # rows of cells that are pooled across together: four vectors
# OpenCV's polynomial for the arctangent, which NumPy's path uses, in eighths of a circle.
_C1, _C3, _C5, _C7 = (
    4 / math.pi * term
    for term in (0.9997878412794807, -0.3258083974640975, 0.1555786518463281, -0.04432655554792128)
)
_ROUNDER = 1.5 * 2**23  # a float32 of this size has no fractional bits
_DIRECTION, _LOWER, _UPPER = range(3)  # a gradient: the lower of its two directions, and shares

Doubles: TypeAlias = Annotated[Array, numba.types.Array(numba.types.float64, 1, "C")]
Places: TypeAlias = Annotated[Array, numba.types.Array(numba.types.intp, 1, "C", readonly=True)]


@inlined
def _eighths(dx: Vector, dy: Vector) -> Vector:
    """The angle of (dx, dy), from 0 to 8."""
    across, down = where(dx < 0, 0 - dx, dx), where(dy < 0, 0 - dy, dy)
    is_steep = across < down
    ratio = where(is_steep, across, down) / (where(is_steep, down, across) + 2.2e-16)
    square = ratio * ratio
    angle = (((_C7 * square + _C5) * square + _C3) * square + _C1) * ratio
    angle = where(is_steep, 2 - angle, angle)
    angle = where(dx < 0, 4 - angle, angle)
    return where(dy < 0, 8 - angle, angle)


@kernel
def _gradients(grey: In2, slopes: Out1, gradients: Out3) -> None:
    """Fill `gradients` (H, 3, W). `slopes` is room for one row."""
    height, width = grey.shape
    for y in range(height):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(1, width - 1, LANES):
            store(slopes, (x,), (load(grey, (y, x + 1)) - load(grey, (y, x - 1))) * 0.5)
        slopes[0] = grey[y, min(1, width - 1)] - grey[y, 0]
        slopes[width - 1] = grey[y, width - 1] - grey[y, max(width - 2, 0)]
        factor = 0.5 if below - above == 2 else 1.0
        for x in range(0, width, LANES):
            dx, dy = load(slopes, (x,)), (load(grey, (below, x)) - load(grey, (above, x))) * factor
            angle, length = _eighths(dx, dy), square_root(dx * dx + dy * dy)
            nearest = angle + _ROUNDER - _ROUNDER
            lower = where(nearest > angle, nearest - 1, nearest)
            upper_share = (angle - lower) * length
            store(gradients, (y, _DIRECTION, x), lower)
            store(gradients, (y, _LOWER, x), length - upper_share)
            store(gradients, (y, _UPPER, x), upper_share)


@inlined
def _add_spike(slope: Array, row: Array, weight: float) -> None:
    """Add a row of gradients (3, W) to the slope (W * 8)."""
    for x in range(row.shape[1]):
        direction = np.int32(row[_DIRECTION, x])
        slope[np.uintp(8 * x + (direction & 7))] += weight * row[_LOWER, x]
        slope[np.uintp(8 * x + ((direction + 1) & 7))] += weight * row[_UPPER, x]


@inlined
def _pool_across(rows: Array, columns: Array, size: int, cells: Array) -> None:
    """From (W, 4 LANES) to (columns of cells, 4 LANES). The border repeats."""
    last, unit = len(rows) - 1, np.float32(1 / size**2) ** 2
    for cell in range(len(columns)):
        a = b = c = d = splat(0)
        for offset in range(size):
            left = min(max(columns[cell] - offset, 0), last)
            right = max(min(columns[cell] + offset, last), 0)
            weight = unit * np.float32(size - offset if offset else size / 2)
            a += weight * (load_whole(rows, (left, 0)) + load_whole(rows, (right, 0)))
            b += weight * (load_whole(rows, (left, LANES)) + load_whole(rows, (right, LANES)))
            j, k = 2 * LANES, 3 * LANES
            c += weight * (load_whole(rows, (left, j)) + load_whole(rows, (right, j)))
            d += weight * (load_whole(rows, (left, k)) + load_whole(rows, (right, k)))
        store_whole(cells, (cell, 0), where(a > 0, a, 0))
        store_whole(cells, (cell, LANES), where(b > 0, b, 0))
        store_whole(cells, (cell, 2 * LANES), where(c > 0, c, 0))
        store_whole(cells, (cell, 3 * LANES), where(d > 0, d, 0))


@kernel
def _pool(
    gradients: In3,
    rows: Places,
    columns: Places,
    size: int,
    slope: Doubles,
    sums: Doubles,
    line: Out2,
    pending: Out2,
    cells: Out3,
) -> None:
    """Fill `cells` (groups, columns, `_GROUP` * 8), which are centred on these rows and columns.

    `slope` and `sums` (W * 8) start at zero. `line` (1, W * 8) and `pending` (W, 4 LANES) are room.
    """
    height, _, width = gradients.shape
    top, done = rows[0] - size + 1, 0
    for y in range(top, rows[-1] + size):
        for spike in range(min(3, (y - top) // size + 1)):
            row = gradients[min(max(y - spike * size, 0), height - 1)]
            _add_spike(slope, row, -2.0 if spike == 1 else 1.0)
        for i in range(len(sums)):
            sums[i] += slope[i]
        if y - size + 1 == rows[done]:
            for i in range(len(sums)):
                line[0, i] = sums[i]
            target = pending[:, 8 * (done % _GROUP) : 8 * (done % _GROUP) + 8]
            for x in range(width):
                for j in range(0, 8, LANES):
                    store(target, (x, j), load(line, (0, 8 * x + j)))
            done += 1
            if done % _GROUP == 0 or done == len(rows):
                _pool_across(pending, columns, size, cells[(done - 1) // _GROUP])


@inlined
def _normalize(descriptors: Array, i: int, window: Array, root: int) -> float:
    """Apply the window and the normalisation to one descriptor, and return its length."""
    squares = totals = splat(0)
    for j in range(0, 128, LANES):
        value = load_whole(descriptors, (i, j)) * load_whole(window, (j,))
        store_whole(descriptors, (i, j), value)
        squares += value * value
    length = np.sqrt(lane_sum(squares))
    ceiling = splat(np.float32(0.2) * length)
    for j in range(0, 128, LANES):
        value = load_whole(descriptors, (i, j))
        value = where(value < ceiling, value, ceiling)
        store_whole(descriptors, (i, j), value)
        totals += value if root else value * value
    total = lane_sum(totals) if root else np.sqrt(lane_sum(totals))
    factor = np.float32(1) / max(total, np.float32(1e-20))
    for j in range(0, 128, LANES):
        value = load_whole(descriptors, (i, j)) * factor
        store_whole(descriptors, (i, j), square_root(value) if root else value)
    return float(length)


@kernel
def _assemble(
    cells: In3, down: Places, across: Places, window: In1, root: int, out: Out2, lengths: Out1
) -> None:
    """Each four of `down` and of `across` are the rows and the columns of a region's cells."""
    i = 0
    for top in range(0, len(down), 4):
        for left in range(0, len(across), 4):
            for r in range(4):
                group, place = down[top + r] // _GROUP, 8 * (down[top + r] % _GROUP)
                for c in range(4):
                    # Lanes beyond the eighth are overwritten by the next cell, or are past the row.
                    for j in range(0, 8, LANES):
                        cell = load(cells, (group, across[left + c], place + j))
                        store(out, (i, 32 * r + 8 * c + j), cell)
            lengths[i] = _normalize(out, i, window, root)
            i += 1


def dense_sift(
    grey: Array,
    size: int,
    places: tuple[Array, Array],
    regions: tuple[Array, Array],
    window: Array,
    root: bool,
    descriptors: Array,
    lengths: Array,
) -> None:
    """Fill descriptors (m, 128) of `grey` (H, W), and their lengths (m,) before normalisation.

    Down and across, `places` are the pixels at the cells' centres, in rising order, and `regions`
    (regions, 4) are the numbers of each region's cells.
    """
    (height, width), (rows, columns) = grey.shape, places
    gradients = np.empty((height, 3, width), np.float32)
    line = np.empty((1, 8 * width), np.float32)
    _gradients(np.ascontiguousarray(grey), line[0, :width], gradients)
    slope, sums = np.zeros((2, 8 * width))
    pending = np.zeros((width, 4 * LANES), np.float32)
    cells = np.empty((-(-len(rows) // _GROUP), len(columns), 4 * LANES), np.float32)
    _pool(gradients, rows, columns, size, slope, sums, line, pending, cells)
    _assemble(cells, regions[0].ravel(), regions[1].ravel(), window, root, descriptors, lengths)
