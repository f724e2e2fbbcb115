"""Products of many descriptors with one small matrix. Unlike BLAS, they copy no descriptor."""

from collections.abc import Callable

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import In1, In2, In3, Out2, inlined, kernel
from skvision.nn._backends.compiled.products import PANEL, ROWS, panel_product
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
    """Cut (d, width) into (panels, d, `PANEL`). The last panel is padded with zeros."""
    padded = np.zeros((len(matrix), matrix.shape[1] + -matrix.shape[1] % PANEL), np.float32)
    padded[:, : matrix.shape[1]] = matrix
    return padded.reshape(len(matrix), -1, PANEL).swapaxes(0, 1).copy()


def product_of(add: Callable[[Vector, float, Vector], Vector]) -> Callable[..., None]:
    """Make a matrix product for kernels, from an `add` as `panel_product` takes it."""
    accumulate = panel_product(add)

    @inlined
    def fill(x: Array, panels: Array, bias: Array, out: Array) -> None:
        """``out = x[:, :d] @ matrix + bias``, for a multiple of `ROWS` rows. An empty bias is 0."""
        for panel in range(len(panels)):
            j, a, b = panel * PANEL, splat(0), splat(0)
            if len(bias):
                a, b = load_whole(bias, (j,)), load_whole(bias, (j + LANES,))
            for i in range(0, len(x), ROWS):
                starts = (a, a, a, a, a, a), (b, b, b, b, b, b)
                left, right = accumulate(starts[0], starts[1], x[i:], panels[panel], 0)
                for row in range(ROWS):
                    store_whole(out, (i + row, j), left[row])
                    store_whole(out, (i + row, j + LANES), right[row])

    return fill


fill_products = product_of(inlined(lambda sums, a, b: sums + a * b))


@kernel
def _project(x: In2, panels: In3, shift: In1, to_unit: int, block: Out2, out: Out2) -> None:
    """`block` is scratch for `_BLOCK` rows of the product."""
    for start in range(0, len(x), _BLOCK):
        first = min(start, len(x) - _BLOCK)
        fill_products(x[first : first + _BLOCK], panels, shift[:0], block)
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

    `x` (m, d) has 36 rows at least. With `to_unit`, each row is scaled to unit length.
    """
    panels = panels_of(axes)
    block = np.empty((_BLOCK, len(panels) * PANEL), np.float32)
    x, shift = (np.ascontiguousarray(it, np.float32) for it in (x, shift))
    _project(x, panels, shift, to_unit, block, out)
