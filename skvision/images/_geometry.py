"""Bringing images to a working size."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeAlias

import cv2
import numpy as np

from skvision._runtime.types import Array

ResizeMode: TypeAlias = Literal["stretch", "crop", "pad"]
SIDEWAYS = (5, 6, 7, 8)  # the orientations that swap height and width


def upright(pixels: Array, orientation: object) -> Array:
    """Turn (H, W[, C]) as an EXIF or TIFF orientation, from 1 to 8, asks."""
    if orientation in SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels)


def resize(image: Array, size: tuple[int, int]) -> Array:
    """Resize float32 (H, W, C): by area where it shrinks, bilinearly where it grows."""
    height, width, channels = image.shape
    if (height, width) == size:
        return image
    if channels > 4:  # OpenCV's limit
        return np.dstack([resize(image[..., c : c + 1], size) for c in range(channels)])
    image = cv2.resize(
        image, (min(width, size[1]), min(height, size[0])), interpolation=cv2.INTER_AREA
    )
    if image.shape[:2] != size:
        image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_LINEAR)
    return image.reshape(*size, channels)


def within_area(height: float, width: float, area: int | None) -> tuple[int, int]:
    """Shrink a size to an area, keeping its proportions."""
    scale = min(1.0, math.sqrt(area / (height * width))) if area else 1.0
    return max(1, int(height * scale + 1e-6)), max(1, int(width * scale + 1e-6))


@dataclass(frozen=True)
class Geometry:
    """How to size an image: scale it, then cut or pad it to a frame."""

    size: tuple[int, int] | None = None
    mode: str = "stretch"
    max_area: int | None = None  # without `size`: larger images shrink to this
    shorter_side: int | None = None  # with `size`: scale to this, and cut the frame from it

    def scaled(self, height: int, width: int) -> tuple[int, int]:
        """The size to which the whole image is scaled."""
        if self.size is None:
            return within_area(height, width, self.max_area)
        if self.shorter_side:
            scale = Fraction(self.shorter_side, min(height, width))
        elif self.mode == "stretch":
            return self.size
        else:
            ratios = Fraction(self.size[0], height), Fraction(self.size[1], width)
            scale = max(ratios) if self.mode == "crop" else min(ratios)
        return max(1, self._times(height, scale)), max(1, self._times(width, scale))

    def _times(self, side: int, scale: Fraction) -> int:
        return round(side * scale)  # exactly, so that an ONNX graph can follow

    def frame(self, image: Array, place: tuple[float, float] = (0.5, 0.5)) -> Array:
        """Cut the frame at `place`, a share of the slack along each axis, or pad with black."""
        if self.size is None or image.shape[:2] == self.size:
            return image
        slack = np.subtract(image.shape[:2], self.size)
        top, left = (np.maximum(slack, 0) * place + 0.5).astype(int)
        cut = image[top : top + self.size[0], left : left + self.size[1]]
        gaps = [(gap // 2, gap - gap // 2) for gap in np.maximum(-slack, 0)]
        return np.pad(cut, [*gaps, (0, 0)]) if slack.min() < 0 else cut
