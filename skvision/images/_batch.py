"""A batch of images, decoded only when asked for."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeGuard

import numpy as np
from PIL import Image

from skvision._runtime.fingerprint import file_fingerprint, fingerprint
from skvision._runtime.types import Array, StrPath
from skvision.images._decode import Header, decode, over_white, read_header
from skvision.images._geometry import Geometry, resize
from skvision.images._values import UNIT, Range, dtype_range, to_grey, to_unit

_SURVEYED = 1000
_MAX_SCALED_PIXELS = 2**28
_MAY_HOLD_FLOATS = (".tif", ".tiff", ".pfm")
_AS_IS = Geometry()


def is_path(item: object) -> TypeGuard[StrPath]:
    """Whether an item names a file."""
    return isinstance(item, str | os.PathLike)


@dataclass(frozen=True)
class Images:
    """Images in any form, and how to read them as float32 (H, W, C) in [0, 1]."""

    items: Array  # numbers (n, H, W, C), or objects (n,): paths, PIL images, arrays (H, W, C)
    value_range: Range = UNIT  # of the dtypes that have none of their own
    forced: bool = False  # whether `value_range` holds for all dtypes
    channels: int | None = None  # convert to so many
    alpha: bool = True  # whether a fourth channel is opacity
    numbers: Sequence[int] | Array | None = None  # of a part: the indices in the user's batch

    def __len__(self) -> int:
        return len(self.items)

    @property
    def stacked(self) -> bool:
        """Whether the images are one array."""
        return self.items.dtype != object

    def name(self, index: int) -> str:
        """How messages refer to an image."""
        item = self.items[index]
        number = index if self.numbers is None else self.numbers[index]
        return f"image {os.fspath(item) if is_path(item) else number}"

    def chunk(self, start: int, stop: int) -> "Images":
        """Some consecutive images."""
        numbers = range(len(self)) if self.numbers is None else self.numbers
        return replace(self, items=self.items[start:stop], numbers=numbers[start:stop])

    def pick(self, indices: Array) -> "Images":
        """Some images, without copying their pixels."""
        items = np.fromiter((self.items[index] for index in indices), object, len(indices))
        return replace(self, items=items, numbers=indices)

    def header(self, index: int) -> Header:
        """One image's size and channels."""
        item = self.items[index]
        if not isinstance(item, np.ndarray):
            return read_header(item)
        height, width, channels = item.shape
        return Header(height, width, 3 if channels == 4 and self.alpha else channels, "")

    def survey(self) -> list[Header]:
        """The headers of a fixed sample."""
        count = 1 if self.stacked else _SURVEYED
        chosen = np.random.default_rng(0).permutation(len(self))[:count]
        return [self.header(index) for index in chosen]

    def extremes(self) -> tuple[Range | None, bool]:
        """The least and greatest value in dtypes without a range, and whether others occur."""
        low, high, typed = np.inf, -np.inf, False
        step = max(1, 2**22 // self.items[0].size) if self.stacked else 1
        for start in range(0, len(self), step):
            pixels = self.items[start : start + step] if self.stacked else self._untyped(start)
            if pixels is None or dtype_range(pixels.dtype):
                typed = True
                continue
            bounds = float(pixels.min()), float(pixels.max())
            if not np.isfinite(bounds).all():
                bad = np.argwhere(~np.isfinite(pixels))[0, 0] if self.stacked else 0
                raise ValueError(f"Input contains NaN or infinity, in {self.name(start + bad)}.")
            low, high = min(low, bounds[0]), max(high, bounds[1])
        return ((low, high) if low <= high else None), typed

    def _untyped(self, index: int) -> Array | None:
        """An image's pixels, unless it is known to be 8- or 16-bit without decoding it."""
        item = self.items[index]
        if isinstance(item, np.ndarray):
            return item
        if is_path(item) and not os.fspath(item).lower().endswith(_MAY_HOLD_FLOATS):
            return None
        return decode(item, _AS_IS.scaled)[0] if read_header(item).mode in ("I", "F") else None

    def _convert(self, pixels: Array, index: int) -> Array:
        """Bring values and channels of (..., C) to their working form."""
        own = None if self.forced else dtype_range(pixels.dtype)
        pixels = to_unit(pixels, own or self.value_range)
        if pixels.shape[-1] == 4 and self.alpha:
            pixels = over_white(pixels, 1.0)
        found = pixels.shape[-1]
        if self.channels is None or self.channels == found:
            return pixels
        if self.channels == 1:
            return to_grey(pixels)
        if found == 1:
            return pixels.repeat(self.channels, axis=-1)
        raise ValueError(f"Expected {self.channels} channels, but {self.name(index)} has {found}.")

    def scaled(self, index: int, geometry: Geometry = _AS_IS) -> Array:
        """One image, scaled but not yet cut to its frame."""
        item = self.items[index]
        if isinstance(item, np.ndarray):
            pixels, size = item, geometry.scaled(*item.shape[:2])
        else:
            pixels, size = decode(item, geometry.scaled)
        if size[0] * size[1] > _MAX_SCALED_PIXELS:
            raise ValueError(f"Cannot crop {self.name(index)}: it is too thin. Stretch or pad it.")
        return resize(self._convert(np.atleast_3d(pixels), index), size)

    def is_ready(self, geometry: Geometry) -> bool:
        """Whether this is an array that needs no resizing."""
        size = self.items.shape[1:3]
        return self.stacked and geometry.scaled(*size) == size == (geometry.size or size)

    def read(self, indices: Sequence[int] | Array, geometry: Geometry) -> Array:
        """Some images that `geometry` gives one size, as (n, H, W, C)."""
        if self.is_ready(geometry):
            return self._convert(self.items[indices], indices[0])
        return np.stack([geometry.frame(self.scaled(index, geometry)) for index in indices])

    def each(self, geometry: Geometry) -> Iterable[Array]:
        """All images, one at a time."""
        return (geometry.frame(self.scaled(index, geometry)) for index in range(len(self)))

    def fingerprint(self) -> str:
        """A hash of the pixels or files, and of how they are read."""
        content = self.items if self.stacked else list(map(content_hash, self.items))
        return fingerprint(content, self.value_range, self.forced, self.channels, self.alpha)


def content_hash(item: StrPath | Image.Image | Array) -> str:
    """A hash of one image's file or pixels."""
    if is_path(item):
        return file_fingerprint(Path(item).expanduser())
    return fingerprint(decode(item, _AS_IS.scaled)[0] if isinstance(item, Image.Image) else item)
