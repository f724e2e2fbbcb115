"""Local colour statistics, in Lab."""

import cv2
import numpy as np

from skvision._runtime.types import Array, Auto
from skvision._runtime.validation import check_integer
from skvision.features._descriptor import BaseDescriptor
from skvision.features._grid import automatic_step, cell_means, grid_layout


class ColorStatistics(BaseDescriptor):
    """The mean and standard deviation of L, a and b in 4x4 cells: 96 values for each region.

    The values are ``(L - 50) / 100``, ``a / 100`` and ``b / 100``.

    Parameters
    ----------
    step : int or "auto", default="auto"
        The distance between regions, in pixels. "auto" is about 1/52 of the images' side.
    bin_size : int or "auto", default="auto"
        The distance between a region's cells, in pixels. "auto" equals the automatic step.

    Attributes
    ----------
    step_, bin_size_ : int
        The settings in use.

    See Also
    --------
    DenseSIFT : Describes gradients, and ignores colour.
    FisherVector : Adds these descriptors with ``add_color=True``.

    References
    ----------
    KeystoneML's ``LCSExtractor`` (github.com/amplab/keystone) has the same cells in RGB, and
    credits Clinchant and others (2007).

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import ColorStatistics
    >>> white = np.ones((16, 16, 3))
    >>> descriptors, _ = ColorStatistics(step=4, bin_size=4).describe(white)
    >>> descriptors.shape, round(float(descriptors[0, 0]), 2)
    ((1, 96), 0.5)
    """

    _channels = 3
    _sampled = 1  # it adapts to the size of the images alone
    _measured_by = ("step_", "bin_size_")

    def __init__(self, step: int | Auto = "auto", bin_size: int | Auto = "auto") -> None:
        self.step = step
        self.bin_size = bin_size

    def _fit(self, sample: list[Array], side: float, shortest: float) -> None:
        check_integer("step", self.step, also=("auto",))
        check_integer("bin_size", self.bin_size, also=("auto",))
        self.step_, self.bin_size_ = (
            automatic_step(side) if isinstance(value, str) else int(value)
            for value in (self.step, self.bin_size)
        )

    def region_size(self) -> float:
        return 4 * self.bin_size_

    def _measure(self, stack: Array) -> tuple[Array, ...]:
        lab = cv2.cvtColor(stack.reshape(1, -1, 3).clip(0, 1), cv2.COLOR_RGB2Lab)
        lab[..., 0] -= 50
        lab = lab.reshape(stack.shape) / 100
        powers = np.concatenate([lab, lab * lab], axis=3)
        cells = cell_means(powers, self.step_, self.bin_size_)
        cells[..., 3:] = np.sqrt(np.maximum(cells[..., 3:] - cells[..., :3] ** 2, 0))
        return cells, *grid_layout(*stack.shape[1:3], self.step_, self.bin_size_)

    def _describe(self, *measured: Array) -> tuple[Array, Array]:
        cells, index, positions = measured
        return cells.take(index, axis=1).reshape(len(cells), -1, 96), positions
