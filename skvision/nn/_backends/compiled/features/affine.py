"""Products of many descriptors with one small matrix. Unlike BLAS, they copy no descriptor."""

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import In1, In2, In3, Out2, inlined, kernel
from skvision.nn._backends.compiled.products import PANEL, ROWS, Six
from skvision.nn._backends.compiled.vectors import (
    LANES,
    Vector,
    lane_sum,
    load,
    load_whole,
    splat,
    store,
    store_whole,
)

_BLOCK = 6 * ROWS  # descriptors that fit the fastest cache beside a panel


def panels_of(matrix: Array) -> Array:
    """Cut (d, width) into (panels, d, `PANEL`). The last panel is filled up with zeros."""
    padded = np.zeros((len(matrix), matrix.shape[1] + -matrix.shape[1] % PANEL), np.float32)
    padded[:, : matrix.shape[1]] = matrix
    return padded.reshape(len(matrix), -1, PANEL).swapaxes(0, 1).copy()


@inlined
def _add_outer(sums: Six, x: Array, k: int, b: Vector) -> Six:
    return (
        sums[0] + x[0, k] * b,
        sums[1] + x[1, k] * b,
        sums[2] + x[2, k] * b,
        sums[3] + x[3, k] * b,
        sums[4] + x[4, k] * b,
        sums[5] + x[ROWS - 1, k] * b,
    )


@inlined
def fill_products(x: Array, panels: Array, out: Array) -> None:
    """``out = x[:, :d] @ matrix``, for `ROWS` rows at least. `out` is as wide as the panels."""
    zero = splat(0)
    zeros: Six = (zero, zero, zero, zero, zero, zero)
    for panel in range(len(panels)):
        for start in range(0, len(x), ROWS):
            i = min(start, len(x) - ROWS)  # the last rows may overlap those before
            rows = x[i : i + ROWS]
            left = right = zeros
            for k in range(panels.shape[1]):
                left = _add_outer(left, rows, k, load_whole(panels, (panel, k, 0)))
                right = _add_outer(right, rows, k, load_whole(panels, (panel, k, LANES)))
            for row in range(ROWS):
                store_whole(out, (i + row, panel * PANEL), left[row])
                store_whole(out, (i + row, panel * PANEL + LANES), right[row])


@kernel
def _project(x: In2, panels: In3, shift: In1, to_unit: int, block: Out2, out: Out2) -> None:
    """`block` is room for `_BLOCK` rows of the product."""
    for start in range(0, len(x), _BLOCK):
        first = min(start, len(x) - _BLOCK)
        fill_products(x[first : first + _BLOCK], panels, block)
        for i in range(_BLOCK):
            squares = splat(0)
            for j in range(0, len(shift), LANES):
                value = load_whole(block, (i, j)) - load(shift, (j,))
                squares += value * value
            length = max(np.sqrt(lane_sum(squares)), np.float32(1e-20))
            factor = np.float32(1) / length if to_unit else np.float32(1)
            for j in range(0, len(shift), LANES):
                value = load_whole(block, (i, j)) - load(shift, (j,))
                store(out, (first + i, j), value * factor)


def project(x: Array, axes: Array, shift: Array, to_unit: bool, out: Array) -> None:
    """Write ``x @ axes - shift`` into the first columns of `out`, and zeros into some after them.

    `x` (m, d) has 36 rows at least. With `to_unit`, each row is brought to a length of 1.
    """
    panels = panels_of(axes)
    block = np.empty((_BLOCK, len(panels) * PANEL), np.float32)
    x, shift = (np.ascontiguousarray(it, np.float32) for it in (x, shift))
    _project(x, panels, shift, to_unit, block, out)
