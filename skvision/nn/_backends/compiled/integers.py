"""Dense layers in 8 bits, on the processor's integer dot products. Results equal NumPy's exactly.

The layout is that of `products`. Each 32 bits hold `PER_LANE` integers in place of a float. They
are stored in arrays and vectors of floats, and only `add_dots` reads them as integers.
"""

from typing import Annotated, TypeAlias

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.integer_vectors import PER_LANE, add_dots, as_floats
from skvision.nn._backends.compiled.jit import (
    In1,
    In2,
    In3,
    Out1,
    Out2,
    array_type,
    inlined,
    kernel,
)
from skvision.nn._backends.compiled.products import PANEL, ROWS, Six, panel_product
from skvision.nn._backends.compiled.vectors import (
    LANES,
    lane_max,
    load_whole,
    rounded_product,
    splat,
    store_whole,
    where,
)
from skvision.nn._backends.integers import GROUP, LARGEST, MIN_PEAK
from skvision.nn._layer import Context

_INTEGER = np.dtype(f"i{4 // PER_LANE}")
# One factor of a product of bytes must be unsigned. So this offset is added to the weights, and
# each sum starts from a value that cancels it.
_OFFSET = 128 if PER_LANE == 4 else 0
_WORDS = GROUP // PER_LANE

Rounded: TypeAlias = Annotated[Array, array_type(_INTEGER, 2)]
Starts: TypeAlias = Annotated[Array, array_type(np.int32, 1)]


@kernel
def _round(groups: In2, rounded: Rounded, scales: Out1, starts: Starts) -> None:
    """Round each row of `GROUP` numbers on a scale of its own."""
    for i in range(len(groups)):
        peaks = splat(MIN_PEAK)
        for c in range(0, GROUP, LANES):
            value = load_whole(groups, (i, c))
            size = where(value < 0, 0 - value, value)
            peaks = where(size > peaks, size, peaks)
        peak, total = lane_max(peaks), 0
        factor = LARGEST / peak
        for c in range(groups.shape[1]):
            whole = np.int32(np.rint(groups[i, c] * factor))
            rounded[i, c] = whole
            total += int(whole)
        scales[i], starts[i] = peak / LARGEST, -_OFFSET * total


_accumulate = panel_product(add_dots)


@inlined
def _six_starts(starts: Array, i: int, group: int) -> Six:
    return (
        splat(starts[i, group]),
        splat(starts[i + 1, group]),
        splat(starts[i + 2, group]),
        splat(starts[i + 3, group]),
        splat(starts[i + 4, group]),
        splat(starts[i + 5, group]),
    )


@inlined
def _add_group(sums: Six, row_scales: Array, i: int, group: int, totals: Array, j: int) -> None:
    for row in range(ROWS):
        part = rounded_product(as_floats(sums[row]), row_scales[i + row, group])
        store_whole(totals, (row, j), part + load_whole(totals, (row, j)) if group else part)


@kernel
def _multiply(
    words: In2,
    starts: In2,
    row_scales: In2,
    panels: In3,
    scales: In1,
    bias: In1,
    totals: Out2,
    out: Out2,
) -> None:
    """`totals` (ROWS, PANEL) is scratch. The first three arrays have rows of padding."""
    for panel in range(len(panels)):
        for i in range(0, len(out), ROWS):
            for group in range(starts.shape[1]):
                sums, first = _six_starts(starts, i, group), group * _WORDS
                weights = panels[panel, first : first + _WORDS]
                left, right = _accumulate(sums, sums, words[i:], weights, first)
                _add_group(left, row_scales, i, group, totals, 0)
                _add_group(right, row_scales, i, group, totals, LANES)
            for lane in range(0, PANEL, LANES):
                j = panel * PANEL + lane
                for row in range(min(ROWS, len(out) - i)):
                    y = rounded_product(load_whole(totals, (row, lane)), load_whole(scales, (j,)))
                    store_whole(out, (i + row, j), y + load_whole(bias, (j,)))


def _packed(integers: Array, context: Context) -> Array:
    """The panels (panel, depth / PER_LANE, PANEL) of weights (depth, width)."""
    depth, width = integers.shape
    panels = context.empty((width // PANEL, depth // PER_LANE, PANEL), np.float32)
    entries = panels.view(_INTEGER).reshape(*panels.shape, PER_LANE)
    for place in range(PER_LANE):
        rows = integers[place::PER_LANE].reshape(depth // PER_LANE, -1, PANEL)
        entries[..., place] = rows.swapaxes(0, 1)
    if _OFFSET:
        entries.view(np.uint8)[...] += _OFFSET
    return panels


def suits(integers: Array) -> bool:
    """Whether weights are made of whole groups and panels."""
    return integers.shape[0] % GROUP == 0 and integers.shape[1] % PANEL == 0


def dense(rows: Array, integers: Array, scales: Array, bias: Array, context: Context) -> Array:
    """As `skvision.nn._backends.integers.dense`."""
    height, groups = len(rows) + 6, len(integers) // GROUP
    rounded = context.empty((height * groups, GROUP), _INTEGER)
    row_scales, starts = np.zeros(len(rounded), np.float32), np.zeros(len(rounded), np.int32)
    _round(rows.reshape(-1, GROUP), rounded, row_scales, starts)
    out = context.empty((len(rows), len(scales)), np.float32)
    _multiply(
        rounded.view(np.float32).reshape(height, -1),
        starts.view(np.float32).reshape(height, groups),
        row_scales.reshape(height, groups),
        context._prepared("packed integers", integers, _packed),
        scales,
        bias,
        np.empty((ROWS, PANEL), np.float32),
        out,
    )
    return out
