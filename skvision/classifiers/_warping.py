"""Data augmentation for fine-tuning: random flips, rotations, zooms and brightness."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import cv2
import numpy as np

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_choice, check_number
from skvision.nn import Samples

Flip: TypeAlias = Literal[False, "horizontal", "vertical", "both"]

# The axes of an image (H, W, C) that each setting may reverse.
_FLIPS: dict[object, Shape] = {False: (), "horizontal": (-2,), "vertical": (-3,), "both": (-3, -2)}


@dataclass(frozen=True)
class Warp:
    """The ranges of the augmentation. `FineTunedClassifier` describes the fields."""

    flip: Flip
    rotation: float
    jitter: float
    zoom: float
    brightness: float

    def __post_init__(self) -> None:
        if self.flip is not False:
            check_choice("flip (unless False)", self.flip, ("horizontal", "vertical", "both"))
        check_number("rotation", self.rotation, "[0, 360]")
        for name in ("jitter", "zoom", "brightness"):
            check_number(name, getattr(self, name), "[0, 1)")

    @property
    def mirrored_axes(self) -> Shape:
        """The axes to flip together for a test-time augmentation that preserves the label."""
        return _FLIPS["both" if self.rotation >= 180 else self.flip]

    def __call__(self, image: Array, draws: Array) -> Array:
        """Augment an image (H, W, 3), given nine random numbers in [0, 1)."""
        *flips, turn, zoom, gain, offset, across, down = 2 * draws[:8] - 1
        signs = [
            -1 if axis in _FLIPS[self.flip] and draw < 0 else 1
            for axis, draw in zip((-2, -3), flips, strict=True)
        ]
        angle, gap = math.radians(self.rotation * turn), self.jitter * draws[8]
        cos, sin = math.cos(angle), math.sin(angle)
        size = np.array(image.shape[1::-1])
        # The extent of the turned ellipse that fills the frame. A square's circle always fits.
        extent = np.hypot(cos * size, sin * size[::-1])
        scale = min(size / extent) * (1 - gap) * (1 + self.zoom * zoom)
        linear = np.array([[cos, -sin], [sin, cos]]) * signs * scale
        centre = (size - 1) / 2
        # The image has shrunk by `gap`, so it can move by half of that and stay in the frame.
        target = centre + gap / 2 * size * (across, down)
        matrix = np.column_stack([linear, target - linear @ centre])
        # Linear interpolation would blur the training images, unlike the images to predict.
        warped: Array = cv2.warpAffine(
            image, matrix, size.tolist(), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
        if self.brightness:
            mean = float(warped.mean())
            contrast, level = float(1 + self.brightness * gain), 1 + self.brightness * offset
            warped *= contrast
            warped += float(mean * (level - contrast))
        return warped


class WarpedSamples(Samples):
    """Images that are augmented anew in each epoch. Validation gets them unchanged."""

    slow, draws = True, 9

    def __init__(self, images: Samples, warp: Warp) -> None:
        self.images, self.warp = images, warp
        self.count, self.shape, self.dtype = images.count, images.shape, images.dtype

    def take(self, indices: Array, draws: Array | None = None) -> Array:
        batch = self.images.take(indices)
        if draws is None:
            return batch
        return np.stack([self.warp(*pair) for pair in zip(batch, draws, strict=True)])

    def fingerprint(self) -> str:
        return self.images.fingerprint()
