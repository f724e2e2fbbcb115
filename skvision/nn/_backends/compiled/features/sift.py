"""Dense SIFT at one scale, with only a few rows of the orientation planes in memory at a time.

A cell weights the pixels around it by a triangle, down the image and then across it. Each row of
cells needs the last few rows of the planes, so these lie in a ring that fits the processor's cache.
"""

import math
from typing import Annotated, TypeAlias

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import (
    In1,
    In2,
    Out1,
    Out2,
    Out3,
    array_type,
    inlined,
    kernel,
)
from skvision.nn._backends.compiled.vectors import (
    LANES,
    ROUNDER,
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

_WIDE = 4 * LANES  # the numbers that are pooled together
_GROUP = _WIDE // 8  # across the image, they come from this many rows of cells
# OpenCV's polynomial for the arctangent, which NumPy's path uses, in eighths of a circle.
_C1, _C3, _C5, _C7 = (
    4 / math.pi * term
    for term in (0.9997878412794807, -0.3258083974640975, 0.1555786518463281, -0.04432655554792128)
)
_DIRECTION, _LOWER, _UPPER = range(3)  # a gradient's lower bin, and its weights in both bins

Slots: TypeAlias = Annotated[Array, array_type(np.intp, 1)]
IndexTable: TypeAlias = Annotated[Array, array_type(np.intp, 2, readonly=True)]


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


@inlined
def _gradients(grey: Array, y: int, slopes: Array, out: Array) -> None:
    """Fill `out` (3, W) for one row. `slopes` (W,) is scratch."""
    height, width = grey.shape
    above, below = max(y - 1, 0), min(y + 1, height - 1)
    for x in range(1, width - 1, LANES):
        store(slopes, (x,), (load(grey, (y, x + 1)) - load(grey, (y, x - 1))) * 0.5)
    slopes[0] = grey[y, min(1, width - 1)] - grey[y, 0]
    slopes[width - 1] = grey[y, width - 1] - grey[y, max(width - 2, 0)]
    factor = 0.5 if below - above == 2 else 1.0
    for x in range(0, width, LANES):
        dx, dy = load(slopes, (x,)), (load(grey, (below, x)) - load(grey, (above, x))) * factor
        angle, length = _eighths(dx, dy), square_root(dx * dx + dy * dy)
        nearest = angle + ROUNDER - ROUNDER
        lower = where(nearest > angle, nearest - 1, nearest)
        upper_share = (angle - lower) * length
        store(out, (_DIRECTION, x), lower)
        store(out, (_LOWER, x), length - upper_share)
        store(out, (_UPPER, x), upper_share)


@inlined
def _fill_planes(gradients: Array, planes: Array) -> None:
    """From gradients (3, W) to one row of the planes (W * 8). A pixel fills two of its 8 bins."""
    for j in range(0, len(planes), LANES):
        store_whole(planes, (j,), splat(0))
    for x in range(gradients.shape[1]):
        direction = np.int32(gradients[_DIRECTION, x])
        planes[np.uintp(8 * x + (direction & 7))] = gradients[_LOWER, x]
        planes[np.uintp(8 * x + ((direction + 1) & 7))] = gradients[_UPPER, x]


@inlined
def _triangle(rows: Array, under: Array, weights: Array, j: int, out: Array) -> None:
    """``out[j : j + _WIDE] = weights @ rows[under, j : j + _WIDE]``."""
    a = b = c = d = splat(0)
    for i in range(len(weights)):
        row, weight = under[i], weights[i]
        a += weight * load_whole(rows, (row, j))
        b += weight * load_whole(rows, (row, j + LANES))
        c += weight * load_whole(rows, (row, j + 2 * LANES))
        d += weight * load_whole(rows, (row, j + 3 * LANES))
    store_whole(out, (j,), a)
    store_whole(out, (j + LANES,), b)
    store_whole(out, (j + 2 * LANES,), c)
    store_whole(out, (j + 3 * LANES,), d)


@kernel
def _pool(
    grey: In2,
    down: IndexTable,
    across: IndexTable,
    weights: In1,
    gradients: Out2,
    ring: Out2,
    slots: Slots,
    line: Out1,
    pending: Out2,
    cells: Out3,
) -> None:
    """Fill `cells` (groups, columns, `_GROUP` * 8). `down` and `across` are the pixels under them.

    Row y of the planes lies in ``ring[y % len(ring)]``. `gradients` to `pending` are scratch.
    """
    width, y = grey.shape[1], 0
    for row in range(len(down)):
        y = max(y, down[row, 0])
        while y <= down[row, -1]:
            _gradients(grey, y, line[:width], gradients)
            _fill_planes(gradients, ring[y % len(ring)])
            y += 1
        for i in range(len(slots)):
            slots[i] = down[row, i] % len(ring)
        for j in range(0, len(line), _WIDE):
            _triangle(ring, slots, weights, j, line)
        target = pending[:, 8 * (row % _GROUP) : 8 * (row % _GROUP) + 8]
        for x in range(width):
            for j in range(0, 8, LANES):
                store(target, (x, j), load(line, (8 * x + j,)))
        if (row + 1) % _GROUP == 0 or row + 1 == len(down):
            for column in range(len(across)):
                _triangle(pending, across[column], weights, 0, cells[row // _GROUP, column])


@inlined
def _clipped(descriptors: Array, i: int, j: int, length: float) -> Vector:
    value, ceiling = load_whole(descriptors, (i, j)), splat(np.float32(0.2) * length)
    return where(value < ceiling, value, ceiling)


@inlined
def _normalize(descriptors: Array, lengths: Array, root: bool, totals: Array) -> None:
    """Normalise (m, 128) in place. In short loops, the processor overlaps several descriptors."""
    for i in range(len(descriptors)):
        length, sums = lengths[i], splat(0)
        for j in range(0, 128, LANES):
            value = _clipped(descriptors, i, j, length)
            sums += value if root else value * value
        totals[i] = lane_sum(sums) if root else np.sqrt(lane_sum(sums))
    for i in range(len(descriptors)):
        length, factor = lengths[i], np.float32(1) / max(totals[i], np.float32(1e-20))
        for j in range(0, 128, LANES):
            value = _clipped(descriptors, i, j, length) * factor
            store_whole(descriptors, (i, j), square_root(value) if root else value)


@kernel
def _assemble(
    cells: In2,
    down: IndexTable,
    across: IndexTable,
    window: In1,
    root: int,
    totals: Out1,
    out: Out2,
    lengths: Out1,
) -> None:
    """A region takes the 4x4 `cells` (n, 8) at the sums of a row of `down` and one of `across`."""
    for top in range(len(down)):
        row = slice(top * len(across), (top + 1) * len(across))
        regions, row_lengths = out[row], lengths[row]
        for left in range(len(across)):
            squares = splat(0)
            for r in range(4):
                first = down[top, r]
                for c in range(4):
                    # Lanes beyond the eighth are zero, and are overwritten by the next cell.
                    for j in range(0, 8, LANES):
                        k = 32 * r + 8 * c + j
                        value = load(cells, (first + across[left, c], j)) * load(window, (k,))
                        store(regions, (left, k), value)
                        squares += value * value
            row_lengths[left] = np.sqrt(lane_sum(squares))
        if root:  # with a constant, each form is compiled without the other's work
            _normalize(regions, row_lengths, True, totals)
        else:
            _normalize(regions, row_lengths, False, totals)


def dense_sift(
    grey: Array,
    weights: Array,
    pixels: tuple[Array, Array],
    regions: tuple[Array, Array],
    window: Array,
    root: bool,
    descriptors: Array,
    lengths: Array,
) -> None:
    """Fill descriptors (m, 128) of `grey` (H, W), and their lengths (m,) before normalisation.

    Down and across, `pixels` (cells, k) lie under each cell, in rising order, with the `weights`
    (k,), and `regions` (regions, 4) are the numbers of each region's cells.
    """
    width, (down, across) = grey.shape[1], pixels
    line = np.empty(8 * width + -8 * width % _WIDE, np.float32)
    gradients, pending = np.empty((3, width), np.float32), np.zeros((width, _WIDE), np.float32)
    ring, slots = np.empty((len(weights), len(line)), np.float32), np.empty(len(weights), np.intp)
    cells = np.empty((-(-len(down) // _GROUP), len(across), _WIDE), np.float32)
    scratch = gradients, ring, slots, line, pending
    _pool(np.ascontiguousarray(grey), down, across, weights, *scratch, cells)
    group, place = np.divmod(regions[0], _GROUP)
    numbers = group * len(across) * _GROUP + place, regions[1] * _GROUP
    _assemble(cells.reshape(-1, 8), *numbers, window, root, line, descriptors, lengths)
