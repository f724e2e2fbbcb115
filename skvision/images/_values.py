"""What pixel values mean: their range and their channels."""

from typing import TypeAlias

import numpy as np

from skvision._runtime.types import Array

Range: TypeAlias = tuple[float, float]
UNIT, BYTE, WORD = (0.0, 1.0), (0.0, 255.0), (0.0, 65535.0)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def dtype_range(dtype: np.dtype[np.generic]) -> Range | None:
    """The range of the dtypes that have one by convention."""
    return {"b1": UNIT, "u1": BYTE, "u2": WORD}.get(f"{dtype.kind}{dtype.itemsize}")


def within_unit(low: float | Array, high: float | Array) -> Array:
    """Whether values between these extremes are on the scale 0 to 1. Resizing overshoots it."""
    return np.logical_and(low >= -0.5, high <= 1.5)


def infer_range(low: float, high: float) -> Range:
    """The range that values between these extremes are on."""
    if within_unit(low, high):
        return UNIT
    if low >= -64 and 64 < high <= 320:
        return BYTE
    return (low, high) if high > low else (min(low, 0.0), max(high, 0.0))


def to_unit(pixels: Array, value_range: Range) -> Array:
    """Map a range to [0, 1], in a new float32 array."""
    low, high = value_range
    if low:
        return ((pixels - np.float64(low)) / (high - low)).astype(np.float32)
    return np.divide(pixels, high, dtype=np.float32)


def to_grey(pixels: Array) -> Array:
    """Reduce float32 (..., C) to (..., 1): luma for RGB, else the mean."""
    if pixels.shape[-1] == 3:
        return (pixels.reshape(-1, 3) @ _LUMA).reshape(*pixels.shape[:-1], 1)
    return pixels if pixels.shape[-1] == 1 else pixels.mean(axis=-1, keepdims=True)


def band_groups(bands: int) -> list[Array]:
    """The bands that are averaged into red, green and blue, so that none is left out."""
    if bands == 2:
        return [np.array([0]), np.array([1]), np.array([0, 1])]
    return np.array_split(np.arange(bands), 3)


def to_three(pixels: Array) -> Array:
    """Reduce float32 (..., C) to (..., 3)."""
    groups = band_groups(pixels.shape[-1])
    return np.stack([pixels[..., group].mean(axis=-1) for group in groups], axis=-1)


def has_colour(pixels: Array) -> bool:
    """Whether the channels of (..., H, W, C) differ anywhere."""
    subsample = pixels[..., ::8, ::8, :]
    return any((part[..., 1:] != part[..., :1]).any() for part in (subsample, pixels))


def over_white(pixels: Array, white: float, premultiplied: bool = False) -> Array:
    """Composite (..., colours + alpha) on white. `white` is also the alpha of opaque."""
    alpha = pixels[..., -1:] / np.float32(white)
    colours = pixels[..., :-1] if premultiplied else pixels[..., :-1] * alpha
    blend = colours + np.float32(white) * (1 - alpha)
    if pixels.dtype.kind != "f":
        blend = np.minimum(np.rint(blend), white)
    return blend.astype(pixels.dtype)
