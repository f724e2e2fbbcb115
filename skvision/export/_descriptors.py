"""The local descriptors. Each takes one image's planes (C, H, W)."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import cv2
import numpy as np

from skvision._runtime.types import Array, Shape
from skvision.export._angles import angle_of, opencv_arctan
from skvision.export._graph import Tensor, concatenate, unit_length, where
from skvision.export._pretrained import network_regions
from skvision.features import (
    SIFT_WINDOW,
    ColorStatistics,
    DenseSIFT,
    Patches,
    PretrainedDescriptor,
    grid_axis,
    grid_positions,
    positions_of,
)

_LAB_NODES = 33  # along each side of the cube of colours
_LAB_ZERO, _LAB_STEPS = np.array([0.0, 128, 128]), np.array([2**14 / 100, 64, 64])


# Descriptors (m, d), and their positions (m, 2), which depend only on the image's size.
GridDescriptors: TypeAlias = tuple[Tensor, Array]


def _cell_weights(length: int, step: int, bin_size: int) -> Array:
    """The matrix (cells, pixels) that pools one side of an image into the cells of `grid_axis`."""
    pixels = grid_axis(length, step, bin_size).pixels
    triangle = (bin_size - abs(np.arange(1 - bin_size, bin_size))) / bin_size**2
    weights = np.zeros((len(pixels), length))
    np.add.at(weights, (np.arange(len(pixels))[:, None], pixels), triangle)
    return weights


def _cell_means(planes: Tensor, step: int, bin_size: int) -> Tensor:
    """Pool planes (D, H, W) into cells (rows, columns, D)."""
    down, across = (_cell_weights(length, step, bin_size) for length in planes.shape[1:])
    return (down @ planes @ across.T).moveaxis(0, 2)


def _regions(cells: Tensor, size: Shape, step: int, bin_size: int) -> GridDescriptors:
    """Gather the 4x4 cells of each region of an image of this size."""
    down, across = (grid_axis(length, step, bin_size) for length in size)
    return _windows(cells, down.cells, across.cells), positions_of(down.centres, across.centres)


def _windows(grid: Tensor, rows: Array, columns: Array) -> Tensor:
    """Cut windows from (H, W, D), given the rows and the columns of each: (m, their entries)."""
    windows = grid.take(columns, axis=1).take(rows, axis=0).transpose(0, 2, 1, 3, 4)
    return windows.reshape(len(rows) * len(columns), -1)


def _blurred(grey: Tensor, sigma: float) -> Tensor:
    """OpenCV's Gaussian blur of (1, H, W), with a radius of 4 sigma and mirrored borders."""
    width = round(8 * sigma + 1) | 1
    kernel = cv2.getGaussianKernel(width, sigma)
    for axis in (1, 2):
        grey = grey.take(np.pad(np.arange(grey.shape[axis]), width // 2, "reflect"), axis)
    image = grey.reshape(1, *grey.shape)
    image = image.apply("Conv", kernel.reshape(1, 1, 1, -1))
    image = image.apply("Conv", kernel.reshape(1, 1, -1, 1))
    return image.reshape(*image.shape[1:])


def _slope(grey: Tensor, axis: int) -> Tensor:
    """Central differences of (1, H, W), and one-sided ones at the borders."""
    length = grey.shape[axis]
    first, last = grey.slice(0, 1, axis), grey.slice(length - 1, length, axis)
    padded = concatenate([first, grey, last], axis)
    factors = np.full(length, 0.5)
    factors[[0, -1]] = 1
    change = padded.slice(2, length + 2, axis) - padded.slice(0, length, axis)
    return change * (factors[:, None] if axis == 1 else factors)


def _orientation_planes(grey: Tensor) -> Tensor:
    """Share each gradient's length between the two nearest of 8 directions: (8, H, W)."""
    dy, dx = _slope(grey, 1), _slope(grey, 2)
    eighths = angle_of(dx, dy, opencv_arctan) * (4 / math.pi)
    directions = np.array([0.0, 1, 2, 3, 4, -3, -2, -1]).reshape(8, 1, 1)
    gaps = abs(eighths - directions)
    gaps = gaps.apply("Min", 8 - gaps)  # the other way round the circle may be shorter
    return (1 - gaps).apply("Relu") * (dx * dx + dy * dy).sqrt()


def dense_sift(grey: Tensor, sift: DenseSIFT) -> GridDescriptors:
    """`DenseSIFT`, with its scales one after another."""
    scales = []
    for size in sift.bin_sizes_:
        sigma = sift.smoothing * (size - min(sift.bin_sizes_))
        planes = _orientation_planes(_blurred(grey, sigma) if sigma else grey)
        cells = _cell_means(planes, sift.step_, size)
        scales.append(_regions(cells, grey.shape[1:], sift.step_, size))
    descriptors, positions = zip(*scales, strict=True)
    x = concatenate(descriptors, axis=0) * SIFT_WINDOW
    lengths = (x * x).sum(1, keepdims=True).sqrt()
    is_sharp = lengths > sift.min_contrast * sift.contrast_ + 1e-7
    x = x.apply("Min", lengths * 0.2) * is_sharp.astype(np.float32)
    x = (x / x.sum(1, keepdims=True).at_least(1e-20)).sqrt() if sift.root else unit_length(x)
    return x, np.concatenate(positions)


def _lab(rgb: Tensor) -> Tensor:
    """From RGB to Lab, both (3, H, W), as OpenCV does it: by interpolating a table of integers.

    The exact formula differs by up to half a unit, which is large compared with the standard
    deviation of a smooth region.
    """
    nodes = np.indices((_LAB_NODES,) * 3, np.float32).reshape(3, 1, -1) / (_LAB_NODES - 1)
    exact = cv2.cvtColor(np.moveaxis(nodes, 0, 2).copy(), cv2.COLOR_RGB2Lab)[0]
    table = np.rint((exact + _LAB_ZERO) * _LAB_STEPS)

    # A colour's place in the table is rounded to 14 bits, and then cut to sixteenths of a node.
    fine = (rgb.reshape(3, -1).apply("Clip", 0, 1) * 2**14).apply("Round")
    place = (fine / 32).apply("Floor") / 16
    lower = place.apply("Floor").apply("Min", _LAB_NODES - 2)
    strides = np.array([[_LAB_NODES**2, _LAB_NODES, 1]], float)
    corners = np.indices((2, 2, 2)).reshape(3, 8).T @ strides.T
    rows = (strides @ lower + corners).astype(np.int32)
    values = rgb.graph.add("Gather", table, rows).moveaxis(2, 1)  # (8, 3, pixels)
    for axis in range(3):  # each round halves the corners
        half, share = values.shape[0] // 2, (place - lower).slice(axis, axis + 1, axis=0)
        near, far = values.slice(0, half, axis=0), values.slice(half, 2 * half, axis=0)
        values = near + (far - near) * share
    lab = (values + 0.5).apply("Floor") / _LAB_STEPS[:, None] - _LAB_ZERO[:, None]
    return lab.reshape(*rgb.shape)


def color_statistics(rgb: Tensor, color: ColorStatistics) -> GridDescriptors:
    """`ColorStatistics`."""
    lab = (_lab(rgb) - np.array([50.0, 0, 0]).reshape(3, 1, 1)) / 100
    cells = _cell_means(concatenate([lab, lab * lab], 0), color.step_, color.bin_size_)
    means, squares = cells.slice(0, 3, axis=2), cells.slice(3, 6, axis=2)
    cells = concatenate([means, (squares - means * means).apply("Relu").sqrt()], axis=2)
    return _regions(cells, rgb.shape[1:], color.step_, color.bin_size_)


def patches(planes: Tensor, settings: Patches) -> GridDescriptors:
    """`Patches`. An image smaller than a patch is extended by its border."""
    size, pixels, centres = settings.patch_size_, [], []
    for length in planes.shape[1:]:
        starts = np.arange(0, max(length, size) - size + 1, settings.step_)
        pixels.append(np.minimum(starts[:, None] + np.arange(size), length - 1))
        centres.append((starts + size / 2) / max(length, size))
    x = _windows(planes.moveaxis(0, 2), *pixels)
    x = x - x.mean(1, keepdims=True)
    variances, floor = (x * x).mean(1, keepdims=True), 0.004 * settings.contrast_**2
    x = x * where(variances > 1e-6 * floor, (variances + floor).sqrt().apply("Reciprocal"), 0)
    return x if settings.whitening_ is None else x @ settings.whitening_, positions_of(*centres)


def pretrained(planes: Tensor, descriptor: PretrainedDescriptor) -> GridDescriptors:
    """`PretrainedDescriptor`, for a known number of tiles."""
    grid, _ = network_regions(planes, descriptor._extractor())
    return grid.reshape(-1, grid.shape[2]), grid_positions(*grid.shape[:2])


DESCRIPTORS: dict[type, Callable[[Tensor, Any], GridDescriptors]] = {
    DenseSIFT: dense_sift,
    ColorStatistics: color_statistics,
    Patches: patches,
    PretrainedDescriptor: pretrained,
}
