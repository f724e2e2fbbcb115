"""From an image to a network's input."""

from typing import TypedDict

import numpy as np
from PIL import Image

from skvision._runtime.types import Array


class Preprocessing(TypedDict):
    """How a network's training images were prepared, in timm's terms."""

    input_size: list[int]  # channels, height and width
    interpolation: str  # one of Pillow's filters
    crop_pct: float  # the share of the shorter side that the central square keeps
    mean: list[float]
    std: list[float]


def prepare(pixels: Array, settings: Preprocessing) -> Array:
    """Turn RGB (H, W, 3) in [0, 1] into (side, side, 3). Pillow resizes, as it did in training."""
    side, size = settings["input_size"][-1], np.array(pixels.shape[1::-1])
    picture = Image.fromarray(np.rint(pixels * 255).clip(0, 255).astype(np.uint8))
    kept = np.minimum(size, 8 * size.min())  # a thin strip must not be enlarged whole
    corner = (size - kept) // 2
    picture = picture.crop((*corner, *corner + kept))
    scaled = int(side / settings["crop_pct"]) * kept // kept.min()
    picture = picture.resize(scaled.tolist(), Image.Resampling[settings["interpolation"].upper()])
    corner = np.rint((scaled - side) / 2)
    rows = np.asarray(picture.crop((*corner, *corner + side))).reshape(side, -1)
    # NumPy is faster along whole rows than along three channels.
    mean = 255 * np.tile(np.array(settings["mean"], np.float32), side)
    deviation = 255 * np.tile(np.array(settings["std"], np.float32), side)
    return ((rows - mean) / deviation).reshape(side, side, 3)
