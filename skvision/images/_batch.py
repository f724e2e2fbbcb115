"""A batch of images, decoded only when asked for."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from skvision._runtime.cache.fingerprint import file_fingerprint, fingerprint
from skvision._runtime.formats import FORMAT
from skvision._runtime.types import Array
from skvision.images._decode import Decoder, decode, decoder_for
from skvision.images._files import Encoded, Header, is_path
from skvision.images._geometry import Geometry, resize
from skvision.images._values import (
    UNIT,
    WORD,
    Range,
    dtype_range,
    has_colour,
    over_white,
    to_grey,
    to_three,
    to_unit,
    within_unit,
)

_SURVEYED = 1000
_MAX_SCALED_PIXELS = 2**28
_AS_IS = Geometry()

Item: TypeAlias = Encoded | Image.Image | Array  # one of `Images.items`


class ChannelsError(ValueError):
    """A readable image has a different number of channels than the model expects."""


@dataclass(frozen=True)
class Images:
    """Images in any form, and how to read them as float32 (H, W, C) in [0, 1]."""

    items: Array  # numbers (n, H, W, C), or objects (n,): paths, bytes, PIL images, (H, W, C)
    value_range: Range = UNIT  # for dtypes without a conventional range, such as floats
    forced: bool = False  # whether `value_range` holds for all dtypes
    uint16_range: Range = WORD
    unit_floats: bool = False  # whether an image within 0 to 1 is exempt from `value_range`
    bands: int | None = None  # how many an image must have; grey and RGB are interchangeable
    channels: int | None = None  # how many the images are converted to
    alpha: bool = True  # whether the fourth channel of an array is opacity
    keep_opacity: bool = False  # whether a file's opacity is a channel, and not composited
    format: int = FORMAT  # the stored format that was current when the model was fitted
    numbers: Sequence[int] | Array | None = None  # for a subset, the indices in the user's batch

    def __len__(self) -> int:
        return len(self.items)

    @property
    def stacked(self) -> bool:
        """Whether the images are one array."""
        return self.items.dtype != object

    @property
    def decoder(self) -> Decoder:
        """The decoder that read the model's training images."""
        return decoder_for(self.format)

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
        numbers = indices if self.numbers is None else [self.numbers[index] for index in indices]
        return replace(self, items=items, numbers=numbers)

    def decoded_like(self, other: "Images") -> "Images":
        """These images, with the decoder and the meaning of opacity that `other` has."""
        return replace(
            self, alpha=other.alpha, keep_opacity=other.keep_opacity, format=other.format
        )

    def header(self, index: int) -> Header:
        """One image's size and channels."""
        item = self.items[index]
        if isinstance(item, np.ndarray):
            height, width, channels = item.shape
            if channels == 4 and self.alpha:
                return Header(height, width, 3, "", item.dtype.name, has_opacity=True)
            return Header(height, width, channels, "", item.dtype.name)
        header = self.decoder.header(item, name=self.name(index))
        if header.has_opacity and self.keep_opacity:
            return header._replace(channels=header.channels + 1, has_opacity=False)
        return header

    def shuffled(self) -> Array:
        """All indices in a fixed random order, so that any prefix is a random sample."""
        return np.random.default_rng(0).permutation(len(self))

    def survey(self) -> list[Header]:
        """The headers of the first images of `shuffled`."""
        count = 1 if self.stacked else _SURVEYED
        return [self.header(index) for index in self.shuffled()[:count]]

    def stored(self, index: int, geometry: Geometry = _AS_IS) -> tuple[Array, tuple[int, int]]:
        """One image's own values as (H, W, C), and the size to which it is to be scaled."""
        item = self.items[index]
        if isinstance(item, np.ndarray):
            return item, geometry.scaled(*item.shape[:2])
        pixels, size = self.decoder.decode(
            item, geometry.scaled, name=self.name(index), keep_opacity=self.keep_opacity
        )
        return np.atleast_3d(pixels), size

    def range_of(self, dtype: np.dtype[np.generic]) -> Range:
        """The values of black and white in images of a dtype."""
        own = None if self.forced else dtype_range(dtype)
        return self.uint16_range if own == WORD else own or self.value_range

    def _to_unit(self, pixels: Array) -> Array:
        """Bring the values of (..., H, W, C) to the scale 0 to 1."""
        own, value_range = dtype_range(pixels.dtype), self.range_of(pixels.dtype)
        converted = to_unit(pixels, value_range)
        if own == WORD and value_range != WORD and not self.forced:
            # A hot pixel of a 10-bit image would otherwise count as 64 white ones.
            np.clip(converted, -1, 2, out=converted)
        if own is None and self.unit_floats:
            axes = (-3, -2, -1)
            as_is = within_unit(pixels.min(axes, keepdims=True), pixels.max(axes, keepdims=True))
            np.copyto(converted, pixels, where=as_is)
        return converted

    def _convert(self, pixels: Array, index: int) -> Array:
        """Bring values and channels of (..., H, W, C) to their working form."""
        is_array = isinstance(self.items[index], np.ndarray)
        converted = self._to_unit(pixels)
        if pixels.shape[-1] == 4 and self.alpha and is_array:
            if self.uint16_range != WORD:  # opaque may be 65,535, though white is less
                converted[..., 3] = converted[..., 3].clip(0, 1)
            converted = over_white(converted, 1.0)
        found = converted.shape[-1]
        if self.bands not in (None, found) and not {self.bands, found} <= {1, 3}:
            raise ChannelsError(
                f"Expected {self.bands} channels, but {self.name(index)} has {found}."
            )
        if self.channels is None or self.channels == found:
            return converted
        if self.channels == 1:
            return to_grey(converted) if has_colour(converted) else converted[..., :1].copy()
        if found == 1:
            return converted.repeat(self.channels, axis=-1)
        if self.channels == 3:
            return to_three(converted)
        raise ChannelsError(
            f"Expected {self.channels} channels, but {self.name(index)} has {found}."
        )

    def scaled(self, index: int, geometry: Geometry = _AS_IS, keep_bytes: bool = False) -> Array:
        """One image, scaled but not yet cut to its frame.

        With `keep_bytes`, 8-bit grey or RGB that needs no other change is returned as it is stored.
        """
        pixels, size = self.stored(index, geometry)
        if keep_bytes and pixels.dtype == np.uint8 and pixels.shape in ((*size, 1), (*size, 3)):
            is_unchanged = self.bands in (None, 1, 3) and self.channels in (None, 3)
            if is_unchanged and self.range_of(pixels.dtype) == (0, 255):
                return pixels
        if size[0] * size[1] > _MAX_SCALED_PIXELS:
            raise ValueError(f"Cannot crop {self.name(index)}: it is too thin. Stretch or pad it.")
        return resize(self._convert(pixels, index), size)

    def is_ready(self, geometry: Geometry) -> bool:
        """Whether this is an array that needs no resizing."""
        size = self.items.shape[1:3]
        return self.stacked and geometry.scaled(*size) == size == (geometry.size or size)

    def read(self, indices: Sequence[int] | Array, geometry: Geometry) -> Array:
        """Some images, brought to one size by `geometry`, as (n, H, W, C)."""
        if self.is_ready(geometry):
            return self._convert(self.items[indices], indices[0])
        return np.stack([geometry.frame(self.scaled(index, geometry)) for index in indices])

    def each(self, geometry: Geometry) -> Iterable[Array]:
        """All images, one at a time."""
        return (geometry.frame(self.scaled(index, geometry)) for index in range(len(self)))

    def fingerprint(self) -> str:
        """A hash of the pixels or files, and of how they are read."""
        content = self.items if self.stacked else list(map(content_hash, self.items))
        reading: list[object] = [self.value_range, self.forced, self.channels, self.alpha]
        # Later options count only where they are used, so that older checkpoints keep their names.
        if self.uint16_range != WORD or self.unit_floats or self.keep_opacity:
            reading += [self.uint16_range, self.unit_floats, self.keep_opacity]
        return fingerprint(content, *reading)


def content_hash(item: Item) -> str:
    """A hash of one image's file or pixels."""
    if is_path(item):
        return file_fingerprint(Path(item).expanduser())
    if isinstance(item, bytes):
        return hashlib.sha256(item).hexdigest()[:32]  # the same as of its file
    return fingerprint(decode(item, _AS_IS.scaled)[0] if isinstance(item, Image.Image) else item)
