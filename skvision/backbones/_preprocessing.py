"""From an image to a network's input."""

from typing import TypedDict

import numpy as np
from PIL import Image

from skvision._runtime.types import Array


class Preprocessing(TypedDict):
    """How a network's training images were prepared, in timm's terms."""

    input_size: list[int]  # channels, height and width
    interpolation: str  # one of Pillow's filters
    crop_pct: float | None  # the share of the image that the centre keeps; None: stretch it all
    mean: list[float]
    std: list[float]


def prepare(pixels: Array, settings: Preprocessing) -> Array:
    """Turn RGB (H, W, 3) in [0, 1] into a network's input. Pillow resizes, as in training."""
    _, height, width = settings["input_size"]
    picture = Image.fromarray(np.rint(pixels * 255).clip(0, 255).astype(np.uint8))
    method = Image.Resampling[settings["interpolation"].upper()]
    if settings["crop_pct"] is None:
        picture = picture.resize((width, height), method)
    else:
        picture = _centre(picture, np.array([width, height]), settings["crop_pct"], method)
    rows = np.asarray(picture).reshape(height, -1)
    # NumPy is faster along whole rows than along three channels.
    mean = 255 * np.tile(np.array(settings["mean"], np.float32), width)
    deviation = 255 * np.tile(np.array(settings["std"], np.float32), width)
    return ((rows - mean) / deviation).reshape(height, width, 3)


def _centre(
    picture: Image.Image, frame: Array, share: float, method: Image.Resampling
) -> Image.Image:
    """Scale a picture until the frame takes a share of it along one axis, and cut the frame out."""
    size = np.array(picture.size)
    kept = np.minimum(size, 8 * size.min())  # a thin strip must not be enlarged whole
    corner = (size - kept) // 2
    picture = picture.crop((*corner, *corner + kept))
    tight = np.argmax(frame / kept)
    scaled = int(frame[tight] / share) * kept // kept[tight]
    corner = np.rint((scaled - frame) / 2)
    return picture.resize(scaled.tolist(), method).crop((*corner, *corner + frame))
