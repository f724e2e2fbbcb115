"""What pixel values mean: their range and their channels."""

from typing import TypeAlias

import numpy as np

from skvision._runtime.types import Array

Range: TypeAlias = tuple[float, float]
UNIT, BYTE = (0.0, 1.0), (0.0, 255.0)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def dtype_range(dtype: np.dtype[np.generic]) -> Range | None:
    """The range of the dtypes that have one by convention."""
    return {"b1": UNIT, "u1": BYTE, "u2": (0.0, 65535.0)}.get(f"{dtype.kind}{dtype.itemsize}")


def infer_range(low: float, high: float) -> Range:
    """The range that values between these extremes are on. Resizing overshoots a little."""
    if low >= -0.5 and high <= 1.5:
        return UNIT
    if low >= -64 and 64 < high <= 320:
        return BYTE
    return (low, high) if high > low else (min(low, 0.0), max(high, 0.0))


def is_on_scale(low: float, high: float, fitted: Range) -> bool:
    """Whether values between these extremes plausibly have the fitted range."""
    span = fitted[1] - fitted[0]
    shrunk = span > 8 and infer_range(low, high) == UNIT and high > low
    return fitted[0] - span <= low and high <= fitted[1] + span and not shrunk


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
