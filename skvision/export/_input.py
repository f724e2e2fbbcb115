"""The shape and dtype of the graph's input. The defaults are those of the training images."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from skvision._runtime.types import Shape
from skvision._runtime.validation import check_choice, check_integer, per_axis
from skvision.export._images import reading
from skvision.features import Encoder, extractor_of
from skvision.images import BYTE, UNIT, Images

_LONGEST_SIDE = 2**14
_DTYPES = ("uint8", "uint16", "int16", "int32", "int64", "float32", "float64")


class Input(NamedTuple):
    """One sample's shape and dtype. `reading` is None unless the samples are images."""

    shape: Shape  # with `any_size`, a typical one
    dtype: np.dtype[np.generic]
    reading: Images | None
    carrier: np.dtype[np.generic]  # the input's dtype, which may be wider than `dtype`
    any_size: bool = False

    def __str__(self) -> str:
        sides = ("height", "width", self.shape[2]) if self.any_size else self.shape
        return f"{self.carrier.name} of shape (N, {', '.join(map(str, sides))})"


def choose_input(
    steps: list[BaseEstimator],
    size: int | tuple[int, int] | Literal["any"] | None,
    channels: int | None,
    dtype: DTypeLike | None,
) -> Input:
    """Choose the input of a model whose first steps are these."""
    check_integer("channels", channels, also=(None,))
    if isinstance(size, str):
        check_choice("size (unless a number or a pair)", size, ("any", None))
    given = None if size is None or isinstance(size, str) else per_axis("size", size, 2)
    named = None if dtype is None else _checked_dtype(dtype)
    readers = [step for step in steps if hasattr(step, "channels_")]
    if not readers:
        shape = _sample_shape(steps)
        if (size is not None and given != shape[:2]) or channels is not None:
            raise ValueError(
                f"This model resizes nothing: it takes arrays of shape {shape} as they are. "
                "Leave out size and channels."
            )
        plain = named or np.dtype(np.float32)
        return Input(shape, plain, None, plain)
    any_size = given is None and not any(map(_needs_one_size, readers))
    height, width = readers[0]._typical_shape[:2]
    if not any_size:
        height, width = given or _only_size(readers[0], asked_for_any=size == "any")
        if max(height, width) > _LONGEST_SIDE:
            raise ValueError(
                f"size must be at most {_LONGEST_SIDE:,} a side; got {(height, width)}."
            )
    shape = height, width, channels or max(reader._typical_shape[2] for reader in readers)
    chosen = _image_dtype(readers[0], named)
    return Input(shape, chosen, reading(readers[0], shape, chosen), named or chosen, any_size)


def _needs_one_size(reader: BaseEstimator) -> bool:
    """Whether a step's graph holds the positions of descriptors, which follow an image's size."""
    if extractor := extractor_of(reader):
        return extractor.tiles == "auto" and isinstance(reader, Encoder)
    return hasattr(reader, "descriptor_")


def _only_size(reader: BaseEstimator, asked_for_any: bool) -> Shape:
    """The size that all training images share. Resizing to any other would change labels."""
    sizes, counts = np.unique(reader._training_sizes, axis=0, return_counts=True)
    if len(sizes) == 1 and not asked_for_any:
        return tuple(sizes[0].tolist())
    if len(sizes):
        height, width = sizes[counts.argmax()]
        known = f"{counts.max() * 100 // counts.sum()}% of its training images are {height}x{width}"
    else:
        known = "it does not record the sizes of its training images"
    raise ValueError(
        f"An ONNX file of this model's descriptors takes images of one size only, and {known}. "
        "Name the size of the images that it will get, with size=(height, width) or --size "
        "HEIGHTxWIDTH. If their sizes vary, train a network or a pixel model, which takes any "
        "size: resizing them yourself would change some labels."
    )


def _checked_dtype(dtype: DTypeLike) -> np.dtype[np.generic]:
    check_choice("dtype", name := getattr(dtype, "__name__", str(dtype)), _DTYPES)
    return np.dtype(name)


def _image_dtype(reader: BaseEstimator, named: np.dtype[np.generic] | None) -> np.dtype[np.generic]:
    """The first dtype of the training images, or the named one if the model knows its scale."""
    kinds = list(reader._trained_on["dtypes"])
    default = np.dtype("float32" if kinds[0] == "untyped" else kinds[0])
    if reader.value_range_ == BYTE or (reader.value_range_ == UNIT and reader.value_range is None):
        kinds.append("uint8")  # floats on these scales mean the same as bytes
    if kinds == ["uint16"] and named in (np.dtype(np.int32), np.dtype(np.float32)):
        return default  # the same values, for runtimes that lack uint16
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
