"""SIFT descriptors on a grid (Lowe, 2004), with a flat window as in VLFeat."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from skvision._runtime.types import Array, Auto
from skvision._runtime.validation import (
    check_choice,
    check_flags,
    check_integer,
    check_number,
    per_axis,
)
from skvision.features._cached import LARGE_IMAGE
from skvision.features._descriptor import BaseDescriptor
from skvision.features._grid import automatic_step, cell_means, grid_axis, grid_layout
from skvision.nn import feature_kernels

# Lowe's Gaussian window, with a deviation of two cells, taken at the centre of each cell.
_FALLOFF = np.exp(-((np.arange(4) - 1.5) ** 2) / 8)
SIFT_WINDOW = np.outer(_FALLOFF, _FALLOFF).repeat(8).astype(np.float32)


def orientation_planes(grey: Array) -> Array:
    """Share each pixel's gradient length between its two nearest of 8 directions: (n, H, W, 8)."""
    dy, dx = (
        np.gradient(grey, axis=axis) if grey.shape[axis] > 1 else np.zeros_like(grey)
        for axis in (1, 2)
    )
    length, angle = (a.ravel() for a in cv2.cartToPolar(dx.reshape(1, -1), dy.reshape(1, -1)))
    angle = angle * np.float32(4 / np.pi)
    lower = np.floor(angle)
    upper_share = (angle - lower) * length
    direction, pixels = lower.astype(np.intp), np.arange(0, 8 * grey.size, 8)
    planes = np.zeros(8 * grey.size, np.float32)
    for share in length - upper_share, upper_share:
        direction &= 7  # a fast "% 8"
        planes[pixels + direction] = share
        direction += 1
    return planes.reshape(*grey.shape, 8)


def normalize_sift(descriptors: Array, root: bool) -> Array:
    """Normalise in place, clip at 0.2 and normalise again. Return the original lengths."""
    lengths: Array = np.sqrt(np.vecdot(descriptors, descriptors))
    np.minimum(descriptors, 0.2 * lengths[..., None], out=descriptors)
    if root:
        totals = descriptors @ np.ones(128, np.float32)
    else:
        totals = np.sqrt(np.vecdot(descriptors, descriptors))
    descriptors *= 1 / np.maximum(totals, 1e-20)[..., None]
    if root:
        np.sqrt(descriptors, out=descriptors)
    return lengths


class DenseSIFT(BaseDescriptor):
    """Histograms of gradient directions, 4x4 cells by 8 directions, on a regular grid.

    Parameters
    ----------
    step : int or "auto", default="auto"
        The distance between regions, in pixels. "auto" is about 1/52 of the images' side.
    bin_sizes : int, tuple of int, "auto" or "wide", default="auto"
        The distance between a region's cells, in pixels. Each size gives a grid of its own. "auto"
        is 4, 8 and 12 for a side of 256, and scales with the side. "wide" adds 18, which covers
        whole parts of an object, unless the side is under 64.
    root : bool, default=True
        Whether to return RootSIFT (Arandjelović and Zisserman), the square root of the
        L1-normalised vector.
    smoothing : float, default=0.2
        For larger bin sizes the image is blurred, so that they describe shape and not texture. The
        Gaussian's standard deviation is ``smoothing * (bin_size - smallest_bin_size)``.
    min_contrast : float, default=0.01
        A region with less contrast than this, relative to the training images, gets a zero vector.

    Attributes
    ----------
    step_ : int
        The step in use.
    bin_sizes_ : tuple of int
        The bin sizes in use.

    See Also
    --------
    KeypointSIFT : SIFT at detected blobs.
    BagOfVisualWords, VLAD, FisherVector : Turn an image's descriptors into one vector.

    References
    ----------
    Lowe, "Distinctive image features from scale-invariant keypoints", IJCV 2004.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import DenseSIFT
    >>> image = np.random.default_rng(0).random((32, 32))
    >>> descriptors, positions = DenseSIFT(step=4, bin_sizes=4).describe(image)
    >>> descriptors.shape, positions.shape
    ((25, 128), (25, 2))
    """

    _channels = 1
    _measured_by = ("step_", "bin_sizes_", "root", "smoothing")

    def __init__(
        self,
        step: int | Auto = "auto",
        bin_sizes: int | Sequence[int] | Literal["auto", "wide"] = "auto",
        *,
        root: bool = True,
        smoothing: float = 0.2,
        min_contrast: float = 0.01,
    ) -> None:
        self.step = step
        self.bin_sizes = bin_sizes
        self.root = root
        self.smoothing = smoothing
        self.min_contrast = min_contrast

    def _fit(self, sample: list[Array], side: float, shortest: float) -> None:
        check_integer("step", self.step, also=("auto",))
        check_number("smoothing", self.smoothing)
        check_number("min_contrast", self.min_contrast)
        check_flags(self, "root")
        self.step_ = automatic_step(side) if isinstance(self.step, str) else int(self.step)
        if isinstance(self.bin_sizes, str):
            check_choice("bin_sizes (unless integers)", self.bin_sizes, ("auto", "wide"))
            largest = max(1, int(shortest - 1) // 3)
            unit = 1 if side < 20 else max(2, round(side / 64))
            sizes = [unit, 2 * unit, 3 * unit] if side >= 64 else [unit, 2 * unit]
            if self.bin_sizes == "wide" and side >= 64:
                sizes.append(round(4.5 * unit))
            self.bin_sizes_ = tuple(sorted({min(size, largest) for size in sizes}))
        else:
            self.bin_sizes_ = per_axis("bin_sizes", self.bin_sizes, max(1, np.size(self.bin_sizes)))

    def region_size(self) -> float:
        return 4 * float(np.mean(self.bin_sizes_))

    def _measure(self, stack: Array) -> tuple[Array, ...]:
        grey, sizes = stack[..., 0], self.bin_sizes_
        positions = [grid_layout(*grey.shape[1:], self.step_, size)[1] for size in sizes]
        ends = np.cumsum([0, *map(len, positions)])
        descriptors = np.empty((len(grey), ends[-1], 128), np.float32)
        lengths = np.empty(descriptors.shape[:2], np.float32)
        for size, start, stop in zip(sizes, ends[:-1], ends[1:], strict=True):
            self._measure_scale(grey, size, descriptors[:, start:stop], lengths[:, start:stop])
        return descriptors, np.concatenate(positions), lengths

    def _measure_scale(self, grey: Array, size: int, descriptors: Array, lengths: Array) -> None:
        """Fill one grid's descriptors (n, m, 128) and lengths (n, m), from images (n, H, W)."""
        if sigma := self.smoothing * (size - min(self.bin_sizes_)):
            grey = np.stack([cv2.GaussianBlur(image, (0, 0), sigma) for image in grey])
        if grey[0].size >= LARGE_IMAGE and (kernels := feature_kernels()):
            down, across = (grid_axis(side, self.step_, size) for side in grey.shape[1:])
            grid = down.triangle, (down.pixels, across.pixels), (down.cells, across.cells)
            for image, *outputs in zip(grey, descriptors, lengths, strict=True):
                kernels.dense_sift(image, *grid, SIFT_WINDOW, bool(self.root), *outputs)
            return
        cells = cell_means(orientation_planes(grey), self.step_, size)
        index, _ = grid_layout(*grey.shape[1:], self.step_, size)
        np.multiply(
            cells.take(index, axis=1).reshape(descriptors.shape), SIFT_WINDOW, out=descriptors
        )
        lengths[...] = normalize_sift(descriptors, self.root)

    def _describe(self, *measured: Array) -> tuple[Array, Array]:
        descriptors, positions, lengths = measured
        descriptors[np.nonzero(lengths <= self.min_contrast * self.contrast_ + 1e-7)] = 0
        return descriptors, positions
