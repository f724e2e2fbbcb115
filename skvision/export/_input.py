"""The form of the graph's input: the training images', but for what the caller names."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from skvision._runtime.types import Shape
from skvision._runtime.validation import check_integer, per_axis
from skvision.export._images import reading
from skvision.images import UNIT, Images

_BYTE = (0.0, 255.0)
_LONGEST_SIDE = 2**14
_DTYPES = ("uint8", "uint16", "int16", "int32", "int64", "float32", "float64")


class Input(NamedTuple):
    """One sample's shape and dtype, and how the model reads it; None if as plain numbers."""

    shape: Shape
    dtype: np.dtype[np.generic]
    reading: Images | None

    def __str__(self) -> str:
        return f"{self.dtype.name} of shape (N, {', '.join(map(str, self.shape))})"


def choose_input(
    steps: list[BaseEstimator],
    size: int | tuple[int, int] | None,
    channels: int | None,
    dtype: DTypeLike | None,
) -> Input:
    """Settle the input of a model whose first steps are these."""
    check_integer("channels", channels, also=(None,))
    named = None if dtype is None else _checked_dtype(dtype)
    readers = [step for step in steps if hasattr(step, "channels_")]
    if not readers:
        shape = _sample_shape(steps)
        if (size is not None and per_axis("size", size, 2) != shape[:2]) or channels is not None:
            raise ValueError(
                f"This model resizes nothing: it takes arrays of shape {shape} as they are. "
                "Leave out size and channels."
            )
        return Input(shape, named or np.dtype(np.float32), None)
    height, width = _default_size(readers) if size is None else per_axis("size", size, 2)
    if max(height, width) > _LONGEST_SIDE:
        raise ValueError(f"size must be at most {_LONGEST_SIDE:,} a side; got {(height, width)}.")
    shape = height, width, channels or max(map(_trained_channels, readers))
    chosen = _image_dtype(readers[0], named)
    return Input(shape, chosen, reading(readers[0], shape, chosen))


def _checked_dtype(dtype: DTypeLike) -> np.dtype[np.generic]:
    name = getattr(dtype, "__name__", str(dtype))
    if name not in _DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(_DTYPES)}; got {dtype!r}.")
    return np.dtype(name)


def _image_dtype(reader: BaseEstimator, named: np.dtype[np.generic] | None) -> np.dtype[np.generic]:
    """The first kind that the model was trained on, or a named one whose scale it knows."""
    kinds = list(reader._trained_on["dtypes"])
    default = np.dtype("float32" if kinds[0] == "untyped" else kinds[0])
    if reader.value_range_ == _BYTE or (reader.value_range_ == UNIT and reader.value_range is None):
        kinds.append("uint8")  # floats on these scales mean the same as bytes
    if named is not None and (named.name if named.kind == "u" else "untyped") not in kinds:
        raise ValueError(
            f"The model was not trained on {named.name} images, so it does not know their scale. "
            f"It takes {default.name}."
        )
    return default if named is None else named


def _sample_shape(steps: list[BaseEstimator]) -> Shape:
    """The shape of one sample of a model that takes signals, clips or rows of numbers."""
    for step in steps:
        if shape := getattr(step, "sample_shape_", None) or getattr(step, "input_shape_", None):
            return tuple(shape)
        if hasattr(step, "n_features_in_"):
            return (step.n_features_in_,)
    raise ValueError("Cannot export this model: it has no fitted step.")


def _trained_channels(reader: BaseEstimator) -> int:
    typical = getattr(reader, "_typical_shape", None)
    return typical[2] if typical else reader._reading["bands"] or reader.channels_


def _default_size(readers: list[BaseEstimator]) -> Shape:
    for reader in readers:
        if typical := getattr(reader, "_typical_shape", None):
            return tuple(typical[:2])
        if getattr(reader, "_size_is_native", False):
            return tuple(reader.image_shape_[:2])
    height, width = max(map(_working_size, readers), key=math.prod)
    warnings.warn(
        f"This model does not record the size of its training images, so the graph takes "
        f"{height}x{width}, at which the model works. If your images differ, give their size.",
        stacklevel=4,
    )
    return height, width


def _working_size(reader: BaseEstimator) -> Shape:
    if hasattr(reader, "image_shape_"):
        return tuple(reader.image_shape_[:2])
    if hasattr(reader, "preprocessing_"):
        return tuple(reader.preprocessing_["input_size"][1:])
    return (round(math.sqrt(reader.image_area_)),) * 2
