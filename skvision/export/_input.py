"""The form of the graph's input: the training images', but for what the caller names."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_choice, check_integer, per_axis
from skvision.export._images import reading
from skvision.features import Encoder, PretrainedDescriptor
from skvision.images import UNIT, Images

_BYTE = (0.0, 255.0)
_LONGEST_SIDE = 2**14
_SAME_PROPORTIONS = 1.05
_DTYPES = ("uint8", "uint16", "int16", "int32", "int64", "float32", "float64")


class Input(NamedTuple):
    """One sample's shape and dtype, and how the model reads it; None if as plain numbers."""

    shape: Shape  # with `any_size`, a typical one
    dtype: np.dtype[np.generic]
    reading: Images | None
    carrier: np.dtype[np.generic]  # the type in which the graph is given values of that dtype
    any_size: bool = False
    stretches: bool = False  # whether the graph starts by stretching any size to `shape`

    def __str__(self) -> str:
        sides = ("height", "width", self.shape[2]) if self.any_size else self.shape
        return f"{self.carrier.name} of shape (N, {', '.join(map(str, sides))})"

    @property
    def is_free(self) -> bool:
        """Whether the graph depends on no size at all."""
        return self.any_size and not self.stretches


def choose_input(
    steps: list[BaseEstimator],
    size: int | tuple[int, int] | Literal["any"] | None,
    channels: int | None,
    dtype: DTypeLike | None,
) -> Input:
    """Settle the input of a model whose first steps are these."""
    check_integer("channels", channels, also=(None,))
    if any_size := isinstance(size, str):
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
    stretches = any_size and any(map(_needs_one_size, readers))
    is_free = any_size and not stretches
    height, width = given or readers[0]._typical_shape[:2]
    if max(height, width) > _LONGEST_SIDE and not is_free:
        raise ValueError(f"size must be at most {_LONGEST_SIDE:,} a side; got {(height, width)}.")
    shape = height, width, channels or max(it._typical_shape[2] for it in readers)
    chosen = _image_dtype(readers[0], named)
    images = reading(readers[0], shape, chosen)
    return Input(shape, chosen, images, named or chosen, any_size, stretches)


def _needs_one_size(reader: BaseEstimator) -> bool:
    """Whether a step's graph holds the positions of descriptors, which follow an image's size."""
    descriptor = getattr(reader, "descriptor_", None)
    if isinstance(descriptor, PretrainedDescriptor):
        return descriptor.tiles_ == "auto" and isinstance(reader, Encoder)
    return descriptor is not None


def _sees_scale(step: BaseEstimator) -> bool:
    """Whether a step describes patches of a fixed size in pixels, so that scale matters."""
    descriptor = getattr(step, "descriptor_", None)
    if isinstance(descriptor, PretrainedDescriptor):
        return descriptor.tiles_ == "auto"
    return descriptor is not None


def stretching_cost(steps: list[BaseEstimator], form: Input) -> str:
    """What one shape does to images like those of the training; nothing if they all have it."""
    sizes = training_sizes(steps)
    if sizes is None or form.is_free:
        return ""
    height, width = form.shape[:2]
    changes, what = [sizes[:, 0] / sizes[:, 1] * width / height], "other proportions"
    for step in filter(_sees_scale, steps):
        seen = step._geometry().scaled
        changes += list(np.divide([seen(*size) for size in sizes], seen(height, width)).T)
        what = "other proportions or another size"
    factors = np.exp(abs(np.log(changes))).max(axis=0)
    if factors.max() <= _SAME_PROPORTIONS:
        return ""
    return (
        f"{np.mean(factors > _SAME_PROPORTIONS):.1%} of the training images have {what} "
        f"than {height}x{width}. Such images get stretched, by up to {factors.max():.1f} times, "
        "which can change their labels."
    )


def training_sizes(steps: list[BaseEstimator]) -> Array | None:
    """The height and width (n, 2) of some training images. Models up to format 2 lack them."""
    return next((it._training_sizes for it in steps if hasattr(it, "_training_sizes")), None)


def loses_colour(steps: list[BaseEstimator], form: Input) -> bool:
    """Whether the graph takes grey images, and the model was trained on colour."""
    return form.shape[2:] == (1,) and any(getattr(it, "channels_", 1) > 1 for it in steps)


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
