"""Colour profiles: bringing a file's colours to sRGB, in which all images are compared."""

from functools import lru_cache

import numpy as np

from skvision._runtime.types import Array

_SPACE_AT = slice(16, 20)  # where an ICC profile's header names its colour space
_SPACES = {b"GRAY": ("gray", 1), b"RGB ": ("rgb", 3), b"CMYK": ("cmyk", 4)}
_SAME_COLOUR = 2  # of 255; the many profiles of sRGB differ by this much


def _transformed(pixels: Array, profile: bytes) -> Array:
    """From (H, W, C) in the profile's space to sRGB. Grey stays one channel."""
    from imagecodecs import cms_profile, cms_transform  # most programs meet no profile

    space, _ = _SPACES[profile[_SPACE_AT]]
    source = np.ascontiguousarray(pixels[..., 0] if space == "gray" else pixels)
    found: Array = cms_transform(
        source, profile, cms_profile("srgb"), colorspace=space, outcolorspace="rgb", planar=False
    )
    return found[..., 1:2] if space == "gray" else found


@lru_cache(maxsize=16)
def _has_an_effect(profile: bytes, channels: int) -> bool:
    """Try the profile on a grid of colours, once for all the files that carry it."""
    if _SPACES.get(profile[_SPACE_AT], ("", 0))[1] != channels:
        return False
    grid = np.indices((6,) * channels, np.uint8).reshape(channels, 6, -1).T * np.uint8(51)
    try:
        found = _transformed(grid, profile)
    except RuntimeError:  # LittleCMS cannot use it
        return False
    return channels == 4 or np.abs(found.astype(int) - grid).max() > _SAME_COLOUR


def applies(profile: object, channels: int) -> bool:
    """Whether a profile changes colours of so many channels.

    As in any viewer, one that is damaged, or made for other channels, is ignored.
    """
    return isinstance(profile, bytes) and _has_an_effect(profile, channels)


def to_srgb(colours: Array, profile: bytes | None) -> Array:
    """Convert uint8 or uint16 (H, W, C) of grey, RGB or CMYK, if the profile `applies`."""
    if profile and colours.dtype in (np.uint8, np.uint16) and applies(profile, colours.shape[2]):
        return _transformed(colours, profile)
    return colours
