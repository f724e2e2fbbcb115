"""What the channels of the training images are: grey, colour, opacity or further bands."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skvision._runtime.messages import note
from skvision._runtime.types import Array
from skvision.images._batch import ChannelsError, Images
from skvision.images._files import Header
from skvision.images._geometry import Geometry
from skvision.images._values import band_groups, dtype_range, has_colour, infer_range

_EXAMINED = 32  # images that are examined to decide what a fourth channel is
_EXAMINED_FILES = 8  # fewer, since each must be decoded
_PREVIEW = Geometry(max_area=256 * 256)  # lets a large JPEG decode quickly


def _opaque_and_partly(sample: list[Array]) -> tuple[int, int]:
    """Count the pixels whose last channel is white, and those where it is neither that nor 0."""
    opaque = partly = 0
    for pixels in sample:
        last = pixels[..., -1]
        white = (dtype_range(pixels.dtype) or infer_range(0, float(last.max())))[1]
        opaque += int((last == white).sum())
        partly += int(((last != white) & (last != 0)).sum())
    return opaque, partly


def _looks_like_opacity(sample: list[Array]) -> bool:
    """Whether the last channel is more often opaque than translucent, unlike a measurement."""
    opaque, partly = _opaque_and_partly(sample)
    return opaque > partly or not any(pixels.any() for pixels in sample)


def marked_opacity_is_data(images: Images, headers: list[Header]) -> bool:
    """Whether the surveyed TIFFs hold a measurement in the band that they call opacity.

    By default, many programs that write TIFFs mark any fourth band as opacity.
    """
    surveyed = zip(images.shuffled(), headers, strict=False)
    tiffs = [index for index, header in surveyed if header.is_tiff and header.has_opacity]
    if len({header.channels + header.has_opacity for header in headers}) > 1:
        return False  # a band that only some files have cannot be kept
    whole = replace(images, keep_opacity=True)
    return not _looks_like_opacity([whole.stored(index)[0] for index in tiffs[:_EXAMINED_FILES]])


def refuse_data_as_opacity(images: Images, tiffs: Sequence[int]) -> None:
    """Raise if the opacity of one of these files, about to be composited, is plainly data."""
    whole = replace(images, keep_opacity=True)
    for index in tiffs[:_EXAMINED_FILES] if images.decoder.checks_opacity else ():
        pixels = whole.stored(index)[0]
        opaque, partly = _opaque_and_partly([pixels])
        if partly > max(100 * opaque, pixels[..., -1].size / 2) and np.ptp(pixels[..., -1]):
            raise ChannelsError(
                f"The last band of {images.name(index)} is marked as opacity, but looks like data, "
                "and the other images of the model have no such band. Save all images with the "
                "same bands. If it is opacity, save this one as a PNG."
            )


def fourth_channel_is_opacity(images: Images) -> bool:
    """Decide from their values whether arrays with four channels are RGBA; they have no header."""
    if images.stacked:
        chosen = images.shuffled()[:_EXAMINED] if images.items.shape[3] == 4 else ()
        sample = [images.items[index] for index in chosen]
    else:
        sample = [item for item in images.items if getattr(item, "shape", ())[2:] == (4,)]
    step = max(1, len(sample) // _EXAMINED)
    return _looks_like_opacity(sample[::step])


def resolve_opacity(images: Images, keep: bool) -> tuple[Images, list[Header]]:
    """Decide which channels are opacity. Also return a sample of the resulting headers."""
    images = replace(images, alpha=False)
    headers = images.survey()
    with_opacity = [header.has_opacity for header in headers]
    if keep or marked_opacity_is_data(images, headers):
        # A channel that only some files have cannot be kept.
        counts = {header.channels + header.has_opacity for header in headers}
        images = replace(images, keep_opacity=any(with_opacity) and len(counts) == 1)
        return images, images.survey() if images.keep_opacity else headers
    four = [header for header in headers if header.channels == 4]
    in_files = any(header.mode for header in four)  # arrays have no mode
    beside_others = len(four) < len(headers)
    if not in_files and (beside_others or fourth_channel_is_opacity(images)):
        images = replace(images, alpha=True)
    return images, images.survey() if four and images.alpha else headers


def is_grey_in_rgb(images: Images, headers: list[Header]) -> bool:
    """Whether R, G and B are equal in all arrays, and in the sampled files."""
    if {header.channels for header in headers} - {1} != {3}:
        return False
    has_contrast = False  # blank images are no evidence
    for place, index in enumerate(images.shuffled()):
        if place < len(headers) or isinstance(images.items[index], np.ndarray):
            pixels = images.stored(index, _PREVIEW)[0][..., :3]
            if has_colour(pixels):
                return False
            has_contrast = has_contrast or bool(pixels.min() < pixels.max())
    return has_contrast


def note_mixed_bands(user: str, bands: int, channels: int) -> None:
    """Note how the estimator named `user` reduces other numbers of bands to grey or RGB."""
    if bands in (1, 3):
        return
    if channels == 1:
        seen = f"takes grey images, so it sees the mean of the {bands} bands"
    else:
        red, green, blue = (
            f"band {group[0] + 1}"
            if len(group) == 1
            else f"the mean of bands {group[0] + 1} to {group[-1] + 1}"
            for group in band_groups(bands)
        )
        seen = f"takes RGB images, so it sees {red} as red, {green} as green and {blue} as blue"
    note(f"{user} {seen}. RawPixels, Patches and CNNClassifier keep the bands apart.")
