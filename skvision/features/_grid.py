"""Regions of 4x4 cells on a regular grid, as dense SIFT and the colour statistics use them.

A cell is a weighted mean of the pixels around its centre, with weights that fall linearly to zero
at the neighbouring centres. That is separable, and neighbouring regions share cells.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from skvision._runtime.types import Array

_BAND = 8  # cells that one matrix product makes


class GridAxis(NamedTuple):
    """The cells and the regions along one side of an image."""

    bands: list[tuple[slice, slice, Array]]  # cells, the pixels under them, and the weights
    cells: Array  # (regions, 4): the cells of each region
    centres: Array  # (regions,) in [0, 1)
    pixels: Array  # (cells, k): the pixels under each cell
    triangle: Array  # (k,): their weights


@lru_cache(maxsize=512)
def grid_axis(length: int, step: int, bin_size: int) -> GridAxis:
    """Lay out the cells and the regions along a side of this length."""
    slack = length - 1 - 3 * bin_size
    starts = np.arange(0, slack + 1, step) if slack >= 0 else np.array([slack // 2])
    places, cells = np.unique(starts[:, None] + bin_size * np.arange(4), return_inverse=True)
    offsets = np.arange(1 - bin_size, bin_size)
    pixels = np.clip(places[:, None] + offsets, 0, length - 1)  # borders repeat
    numbers = np.arange(len(places))[:, None]
    columns = pixels - pixels[numbers // _BAND * _BAND, 0]  # counted from the band's first pixel
    weights = np.zeros((len(places), columns.max() + 1), np.float32)
    triangle = (bin_size - abs(offsets)) / bin_size**2
    np.add.at(weights, (numbers, columns), triangle)
    bands = []
    for first in range(0, len(places), _BAND):
        band = slice(first, first + _BAND)
        start, stop = pixels[first, 0], pixels[band][-1, -1] + 1
        bands.append((band, slice(start, stop), weights[band, : stop - start]))
    centres = (starts + 1.5 * bin_size + 0.5).clip(0, length - 0.5) / length
    return GridAxis(bands, cells.reshape(-1, 4), centres, pixels, triangle.astype(np.float32))


def _pool(planes: Array, axis: GridAxis) -> Array:
    """Reduce (..., pixels, depth) to (..., cells, depth)."""
    pooled = np.empty((*planes.shape[:-2], axis.cells.max() + 1, planes.shape[-1]), np.float32)
    for cells, pixels, weights in axis.bands:
        np.matmul(weights, planes[..., pixels, :], out=pooled[..., cells, :])
    return pooled


def positions_of(rows: Array, columns: Array) -> Array:
    """All pairs (row, column), row by row."""
    return np.column_stack([rows.repeat(len(columns)), np.tile(columns, len(rows))])


@lru_cache(maxsize=16)
def grid_layout(height: int, width: int, step: int, bin_size: int) -> tuple[Array, Array]:
    """Each region's 16 indices into `cell_means` (m, 16), and its position (m, 2)."""
    down, across = grid_axis(height, step, bin_size), grid_axis(width, step, bin_size)
    # Cells are numbered column by column. The sum is (rows of regions, columns of regions, 16).
    rows, columns = down.cells.repeat(4, axis=1), np.tile(across.cells, 4)
    index = rows[:, None] + columns * (down.cells.max() + 1)
    return index.reshape(-1, 16), positions_of(down.centres, across.centres)


def cell_means(planes: Array, step: int, bin_size: int) -> Array:
    """Pool planes (n, H, W, D), of which there are at most 8, into cells (n, cells, D)."""
    count, height, width, depth = planes.shape
    rows = _pool(planes.reshape(count, height, -1), grid_axis(height, step, bin_size))
    # With the width first, the second pass is also a few large products, not many small ones.
    columns = cv2.transpose(rows.reshape(-1, width, depth))  # (W, n * rows of cells, D)
    cells = _pool(columns.reshape(width, -1), grid_axis(width, step, bin_size))
    cells = cells.reshape(len(cells), count, -1).swapaxes(0, 1)
    return cells.reshape(count, -1, depth)


def automatic_step(side: float) -> int:
    """A step that gives a few thousand regions in a photo, and enough in a thumbnail."""
    return 1 if side < 20 else max(2, round(side / 52))


def grid_positions(rows: int, columns: int) -> Array:
    """The centres (rows * columns, 2) of a grid's cells, as fractions of its size."""
    return (np.indices((rows, columns)).reshape(2, -1).T + 0.5) / (rows, columns)
