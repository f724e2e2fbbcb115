"""From an image to a network's input."""

from typing import NamedTuple, NotRequired, TypedDict

import cv2
import numpy as np
from PIL import Image

from skvision._runtime.types import Array
from skvision.images import Geometry, ResizeMode

TIMM_KEYS = ("input_size", "interpolation", "crop_pct", "mean", "std")


class Preprocessing(TypedDict):
    """How a network's training images were prepared, in timm's terms."""

    input_size: list[int]  # channels, height and width
    interpolation: str  # one of Pillow's filters
    crop_pct: float | None  # the fraction that a centre crop keeps; None stretches the image
    mean: list[float]
    std: list[float]
    pads: NotRequired[bool]  # whether black is added, in place of stretching


def with_resize_mode(settings: Preprocessing, mode: ResizeMode) -> Preprocessing:
    """The same settings, with another way of handling the aspect ratio."""
    if mode == "pad":
        return {**settings, "crop_pct": None, "pads": True}
    return {**settings, "crop_pct": (settings["crop_pct"] or 1.0) if mode == "crop" else None}


class Placement(NamedTuple):
    """Where a network's input lies on an image. Each field is a pair: down, and across."""

    first: Array  # the corner of the part of the image that is scaled
    kept: Array  # its size
    scaled: Array  # its size after that
    corner: Array  # of the input, on the scaled part; negative where black is added


def placement(height: int, width: int, settings: Preprocessing) -> Placement:
    """How an image of this size becomes the network's input."""
    size, frame = np.array([height, width]), np.array(settings["input_size"][1:])
    kept, scaled = size, frame
    if settings["crop_pct"] is not None:  # the input covers this fraction of one axis
        kept = np.minimum(size, 8 * size.min())  # a thin strip must not be enlarged whole
        tight = 1 - np.argmax((frame / kept)[::-1])
        scaled = int(frame[tight] / settings["crop_pct"]) * kept // kept[tight]
    elif settings.get("pads"):
        scaled = np.array(Geometry((int(frame[0]), int(frame[1])), "pad").scaled(height, width))
    return Placement((size - kept) // 2, kept, scaled, np.rint((scaled - frame) / 2).astype(int))


def prepare(pixels: Array, settings: Preprocessing) -> Array:
    """Turn RGB (H, W, 3) in [0, 1], or grey or RGB bytes, into a network's input.

    Pillow resizes, as in training.
    """
    _, height, width = settings["input_size"]
    place = placement(len(pixels), pixels.shape[1], settings)
    first, kept, scaled, corner = (pair[::-1] for pair in place)
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels * 255).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if tuple(kept) != image.size:
        image = image.crop((*first, *first + kept))
    method = Image.Resampling[settings["interpolation"].upper()]
    image = image.resize(scaled.tolist(), method)
    if image.size != (width, height):
        image = image.crop((*corner, corner[0] + width, corner[1] + height))
    mean, deviation = (255 * np.array(it, np.float32) for it in (settings["mean"], settings["std"]))
    table = (np.arange(256, dtype=np.float32)[:, None, None] - mean) / deviation
    return cv2.LUT(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), table)
