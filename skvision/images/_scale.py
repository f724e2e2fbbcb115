"""Finding the values of black and white, and noticing images that are on another scale.

uint8 and bool always span their dtype. uint16 is a container for 8 to 16 bits, so the training
images settle its range. They also settle one range for all the "untyped" rest, such as floats.
"""

from typing import NamedTuple, TypedDict

import numpy as np

from skvision._runtime.messages import warn
from skvision._runtime.types import Array
from skvision.images._batch import Images
from skvision.images._decode import is_plainly_8_bit
from skvision.images._values import (
    BYTE,
    UNIT,
    WORD,
    Range,
    dtype_range,
    infer_range,
    is_on_scale,
    within_unit,
)

_MEASURED = 200  # uint16 images; each is decoded for it
_DEPTHS = (8, 10, 12, 14, 16)
_NEXT_DEPTH = 1 / 4  # the share of a range that the next smaller depth fills
_FEW = 5  # fewer images do not show what is usual
_FLAT = 1 / 16  # images that use less of their range have lost their contrast


class Extremes(NamedTuple):
    """The least and the greatest value of some images: three arrays (n,)."""

    indices: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, rows: list[tuple[int, float, float]]) -> "Extremes":
        """Gather rows of (index, low, high)."""
        indices, low, high = np.reshape(rows, (-1, 3)).T
        return cls(indices.astype(int), low, high)

    def overall(self) -> Range | None:
        """The least and the greatest of all, or None if there are no images."""
        return (float(self.low.min()), float(self.high.max())) if len(self.low) else None


class Levels(NamedTuple):
    """The values that a batch holds, by the kind of dtype."""

    has_8_bit: bool
    uint16: Extremes  # of a sample, and without hot pixels
    untyped: Extremes
    unread_pages: tuple[str, int] | None = None  # a file that has some, and how many

    def dtypes(self) -> list[str]:
        """The kinds that occur."""
        counts = {
            "uint8": self.has_8_bit,
            "uint16": len(self.uint16.low),
            "untyped": len(self.untyped.low),
        }
        return [name for name, count in counts.items() if count]

    def untyped_range(self) -> Range | None:
        """The range of floats and signed integers, if there are any."""
        extremes = self.untyped.overall()
        return infer_range(*extremes) if extremes else None

    def uint16_range(self) -> Range | None:
        """The range of the uint16 images, if there are any."""
        if not (extremes := self.uint16.overall()):
            return None
        low, high = extremes
        white = 2.0 ** bit_depth(high) - 1
        # Thermal cameras and inverted scans fill a narrow band far above zero.
        on_a_pedestal = 64 < high - low <= white * _FLAT
        return (low, high) if on_a_pedestal else (0.0, white)


def bit_depth(high: float) -> int:
    """The smallest of the usual depths that holds a value."""
    return next(depth for depth in _DEPTHS if high < 2**depth)


def _typical_extremes(pixels: Array) -> Range:
    """The extremes of uint16 (H, W, C), without hot and dead pixels.

    Those are both rare and isolated. A thin line is not rare, and a small spot is not isolated.
    """
    height, width, channels = pixels.shape
    least, greatest = float(pixels.min()), float(pixels.max())
    if greatest and greatest % 257 == 0 and not (pixels % 257).any():
        return WORD  # 8 bits that were widened to 16, however dark the picture is
    if min(height, width) < 5:
        return least, greatest
    rare = channels * max(4, height * width // 1000)
    low, high = np.partition(pixels, (rare, -1 - rare), axis=None)[[rare, -1 - rare]]

    def over_3x3(extreme: np.ufunc) -> Array:
        rows = extreme(extreme(pixels[:-2], pixels[1:-1]), pixels[2:])
        return extreme(extreme(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])

    low, high = min(low, over_3x3(np.maximum).min()), max(high, over_3x3(np.minimum).max())
    # In a blank image, single points are all that there is to see.
    return (float(low), float(high)) if high else (least, greatest)


def _uint16_row(images: Images, index: int) -> tuple[int, float, float]:
    pixels = images.stored(index)[0]
    if pixels.shape[2] == 4 and images.header(index).has_opacity:
        pixels = pixels[..., :3]
    return (index, *_typical_extremes(pixels))


def measure(images: Images) -> Levels:
    """Look at the values of all images that are not 8-bit. NaN and no-data raise a ValueError."""
    levels = _measure_stack(images) if images.stacked else _measure_each(images)
    indices, low, high = levels.untyped
    spoiled = indices[~(np.isfinite(low) & np.isfinite(high))]
    if len(spoiled):
        raise ValueError(f"Input contains NaN or infinity, in {images.name(spoiled.min())}.")
    return levels


def _measure_stack(images: Images) -> Levels:
    own, none = dtype_range(images.items.dtype), Extremes.of([])
    if own == WORD:
        rows = [_uint16_row(images, index) for index in images.shuffled()[:_MEASURED]]
        return Levels(False, Extremes.of(rows), none)
    if own:
        return Levels(True, none, none)
    low, high = (
        extreme(images.items, axis=(1, 2, 3)).astype(float) for extreme in (np.min, np.max)
    )
    return Levels(False, none, Extremes(np.arange(len(images)), low, high))


def _measure_each(images: Images) -> Levels:
    has_8_bit, deep, untyped, unread = False, [], [], None
    for index, item in enumerate(images.items):
        if not isinstance(item, np.ndarray) and is_plainly_8_bit(item, images.name(index)):
            has_8_bit = True
            continue
        header = images.header(index)
        if header.unread_pages and not unread:
            unread = images.name(index), header.unread_pages
        own = dtype_range(np.dtype(header.dtype))
        if own == WORD:
            deep.append(index)
        elif own:
            has_8_bit = True
        else:
            pixels = images.stored(index)[0]
            untyped.append((index, float(pixels.min()), float(pixels.max())))
    sample = np.random.default_rng(0).permutation(deep)[:_MEASURED]
    rows = [_uint16_row(images, index) for index in sample]
    return Levels(has_8_bit, Extremes.of(rows), Extremes.of(untyped), unread)


def _with_ranges(images: Images, levels: Levels) -> list[tuple[Extremes, Range]]:
    """The kinds of images that occur, each with the range in which it is read."""
    kinds = [
        (levels.uint16, images.range_of(np.dtype(np.uint16))),
        (levels.untyped, images.value_range),
    ]
    return [(extremes, read_as) for extremes, read_as in kinds if len(extremes.low)]


class Trained(TypedDict):
    """What new images are compared with. It is a plain dict, since it is saved."""

    dtypes: list[str]  # of "uint8", "uint16" and "untyped"
    dim_level: float | None  # how bright, from 0 to 1, 95% of the measured images get


def remembered(images: Images, levels: Levels) -> Trained:
    """Sum up the training images' values."""
    kinds = _with_ranges(images, levels)
    peaks = [peak for found, (low, high) in kinds for peak in (found.high - low) / (high - low)]
    dim_level = float(np.quantile(peaks, 0.05, method="lower")) if peaks else None
    return {"dtypes": levels.dtypes(), "dim_level": dim_level}


def warn_of_flattened_images(images: Images, levels: Levels) -> None:
    """Warn if the range leaves the training images no contrast, or all but a few of them."""
    span = None if images.forced or len(levels.untyped.low) < _FEW else levels.untyped.overall()
    if span and images.value_range == UNIT and 0 < span[1] - span[0] <= _FLAT:
        warn(
            f"The images' values span only {_text(span)}, but floats so small are read on the "
            "range 0 to 1, which leaves them little contrast. Rescale them, or set value_range."
        )
    for found, (low, high) in [] if images.forced else _with_ranges(images, levels):
        if len(found.low) < _FEW or (low, high) == UNIT:
            continue
        usual_low = np.quantile(found.low, 0.2, method="higher")
        usual_high = np.quantile(found.high, 0.8, method="lower")
        beyond = np.maximum(usual_low - found.low, found.high - usual_high)
        if 0 < usual_high - usual_low <= _FLAT * (high - low) < beyond.max():
            worst = beyond.argmax()
            warn(
                f"Most images have values from {usual_low:g} to {usual_high:g}, but "
                f"{images.name(found.indices[worst])} spans {found.low[worst]:g} to "
                f"{found.high[worst]:g}. The range {low:g} to {high:g} leaves the others little "
                "contrast. Look for no-data values or another bit depth, or set value_range."
            )
        elif white := _lesser_white(found, high):
            warn(
                f"The images seem to be on two scales: many reach just {white}, but "
                f"{images.name(found.indices[found.high.argmax()])} reaches {found.high.max():g}. "
                f"All are read on the range {low:g} to {high:g}. Bring them to one scale."
            )


def _lesser_white(found: Extremes, high: float) -> int | None:
    """The white of a much smaller scale, if a fifth of the images come up to it and stop there."""
    for white in (1, 255, 1023, 4095):
        at_white = (found.high > 0.95 * white) & (found.high <= white) & (found.low < white / 2)
        if white < _FLAT * high and at_white.mean() >= 0.2:
            return white
    return None


def warn_of_another_scale(images: Images, levels: Levels, trained: Trained) -> None:
    """Warn if new images seem not to be on the training images' scale."""
    reason = _other_values(images, levels, trained) or _other_dtype(images, levels, trained)
    if reason:
        warn(
            f"These images seem to be on another scale than the training images: {reason}. "
            "Rescale them, or set value_range."
        )


def _other_values(images: Images, levels: Levels, trained: Trained) -> str | None:
    for found, read_as in _with_ranges(images, levels):
        span = float(found.low.min()), float(found.high.max())
        if found is levels.uint16 or read_as not in (UNIT, BYTE):
            plausible = not _is_too_dark(span, read_as, trained["dim_level"])
        else:  # floats that are new to the model must show that they are on its scale
            known = "untyped" in trained["dtypes"] or images.forced
            plausible = known or infer_range(*span) == read_as
        if not (plausible and is_on_scale(*span, read_as)):
            return (
                f"their values span {_text(span)}, and the model reads the range {_text(read_as)}"
            )
    _, low, high = levels.untyped
    if images.unit_floats and (within_unit(low, high) & (high > 0)).any():
        return f"some are read as 0 to 1, and others as {_text(images.value_range)}"
    return None


def _is_too_dark(span: Range, read_as: Range, dim_level: float | None) -> bool:
    """Fewer bits look like a dark picture, so this counts only if training had few so dark."""
    peak = (span[1] - read_as[0]) / (read_as[1] - read_as[0])
    limit = _NEXT_DEPTH if dim_level is None else min(_NEXT_DEPTH, dim_level)
    return span[1] > span[0] and peak < limit


def _other_dtype(images: Images, levels: Levels, trained: Trained) -> str | None:
    """A new integer dtype has its own range, which may not mean what the training range meant."""
    new = [name for name in levels.dtypes() if name not in (*trained["dtypes"], "untyped")]
    for name in trained["dtypes"] if new else ():
        fitted = images.range_of(np.dtype(float if name == "untyped" else name))
        if images.forced:
            comparable = new != ["uint8"] or fitted[1] < BYTE[1] / _NEXT_DEPTH
        else:
            comparable = fitted in (UNIT, BYTE, WORD)
        if not comparable:
            return f"they are {new[0]}, and the model was fitted on the range {_text(fitted)}"
    return None


def _text(value_range: Range) -> str:
    return f"{value_range[0]:g} to {value_range[1]:g}"
