"""Finding the values of black and white.

uint8 and bool always span their dtype. uint16 is a container for 8 to 16 bits, so the training
images determine its range. All other dtypes, such as floats, are called "untyped" here, since they
have no conventional range. The training images determine one range for them too.
"""

from typing import NamedTuple

import numpy as np

from skvision._runtime.types import Array
from skvision.images._batch import Images
from skvision.images._decode import is_plainly_8_bit
from skvision.images._values import UNIT, WORD, Range, dtype_range, infer_range

_MEASURED = 200  # the most uint16 images that are decoded to find their range
_DEPTHS = (8, 10, 12, 14, 16)
FEW = 5  # fewer images do not show what is usual
FLAT = 1 / 16  # images that use less of their range have lost their contrast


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

    uint8: Array  # the indices of these images, and of bool ones
    uint16: Extremes  # of a sample, and without hot pixels
    untyped: Extremes
    tiffs_with_opacity: tuple[int, ...] = ()
    declared: tuple[str, ...] = ()  # for each untyped file, its `Header.declared`

    def dtypes(self) -> list[str]:
        """The kinds that occur."""
        counts = {
            "uint8": len(self.uint8),
            "uint16": len(self.uint16.low),
            "untyped": len(self.untyped.low),
        }
        return [name for name, count in counts.items() if count]

    def untyped_range(self) -> Range | None:
        """The range of floats and signed integers, if there are any."""
        if not (extremes := self.untyped.overall()):
            return None
        return extremes if self.have_low_contrast() else infer_range(*extremes)

    def have_low_contrast(self) -> bool:
        """Whether the floats lie within 0 to 1, but would have no contrast on that range."""
        if len(self.untyped.low) < FEW or not (span := self.untyped.overall()):
            return False
        return infer_range(*span) == UNIT and 0 < span[1] - span[0] <= FLAT

    def uint16_range(self) -> Range | None:
        """The range of the uint16 images, if there are any."""
        if not (extremes := self.uint16.overall()):
            return None
        low, high = extremes
        white = 2.0 ** bit_depth(high) - 1
        # Thermal cameras and inverted scans fill a narrow band far above zero.
        on_a_pedestal = 64 < high - low <= white * FLAT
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
        return WORD  # 8 bits that were widened to 16, however dark the image is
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


def measure(images: Images, most_uint16: int = _MEASURED) -> Levels:
    """Look at the values of all images that are not 8-bit. NaN and no-data raise a ValueError."""
    levels = (_measure_stack if images.stacked else _measure_each)(images, most_uint16)
    indices, low, high = levels.untyped
    not_finite = indices[~(np.isfinite(low) & np.isfinite(high))]
    if len(not_finite):
        raise ValueError(f"Input contains NaN or infinity, in {images.name(not_finite.min())}.")
    return levels


def _measure_stack(images: Images, most_uint16: int) -> Levels:
    own, none = dtype_range(images.items.dtype), Extremes.of([])
    if own == WORD:
        rows = [_uint16_row(images, index) for index in images.shuffled()[:most_uint16]]
        return Levels(none.indices, Extremes.of(rows), none)
    if own:
        return Levels(np.arange(len(images)), none, none)
    low, high = (
        extreme(images.items, axis=(1, 2, 3)).astype(float) for extreme in (np.min, np.max)
    )
    return Levels(none.indices, none, Extremes(np.arange(len(images)), low, high))


def _measure_each(images: Images, most_uint16: int) -> Levels:
    uint8, uint16, untyped, with_opacity, declared = [], [], [], [], []
    for index, item in enumerate(images.items):
        if not isinstance(item, np.ndarray) and is_plainly_8_bit(item, images.name(index)):
            uint8.append(index)
            continue
        header = images.header(index)
        if header.is_tiff and header.has_opacity:
            with_opacity.append(index)
        own = dtype_range(np.dtype(header.dtype))
        if own == WORD:
            uint16.append(index)
        elif own:
            uint8.append(index)
        else:
            pixels = images.stored(index)[0]
            untyped.append((index, float(pixels.min()), float(pixels.max())))
            declared.append(header.declared)
    sample = np.random.default_rng(0).permutation(uint16)[:most_uint16]
    rows = [_uint16_row(images, index) for index in sample]
    measured = Extremes.of(rows), Extremes.of(untyped)
    return Levels(np.array(uint8, int), *measured, tuple(with_opacity), tuple(declared))
