"""Decoding one page of a TIFF file, and correcting what tifffile and imagecodecs get wrong."""

from collections.abc import Iterator

import numpy as np
from imagecodecs import jpeg_decode, lerc_decode, packints_decode
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, TiffFrame, TiffPage

from skvision._runtime.types import Array

GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


def _tags_of(page: TiffPage | TiffFrame) -> TiffPage:
    assert page.keyframe is not None
    return page.keyframe


def page_samples(page: TiffPage | TiffFrame) -> Array:
    """Return the page's samples, in the shape (planes, depth, height, width, samples a pixel)."""
    tags = _tags_of(page)
    # libtiff uses no predictor for raw or PackBits data, but converters copy the tag. Only tifffile
    # applies it under PackBits; unlike libtiff, it writes its tags before its data.
    from_tifffile = tags.software == "tifffile.py" and tags.offset < tags.dataoffsets[0]
    is_unused = tags.compression == COMPRESSION.PACKBITS and not from_tifffile
    if is_unused or tags.compression == COMPRESSION.NONE:
        tags.predictor = PREDICTOR.NONE
    samples = page.asarray(maxworkers=1).reshape(tags.shaped)
    if tags.bitspersample == 24 and samples.dtype.kind == "u":
        # imagecodecs reverses these for one byte order. Which one depends on its version.
        one = packints_decode(b"\0\0\1", np.dtype(f"{tags.parent.byteorder}u4"), 24)
        return samples if one[0] == 1 else samples.byteswap()
    return samples


def corrected_samples(page: TiffPage | TiffFrame) -> Array:
    """`page_samples`, corrected where they are known to be wrong, or else refused."""
    samples, tags = page_samples(page), _tags_of(page)
    if tags.predictor != PREDICTOR.NONE and tags.bitspersample not in (8, 16, 32, 64):
        raise ValueError(
            f"a predictor on samples of {tags.bitspersample} bits cannot be decoded reliably. "
            "Save it without the predictor, or with 16 or 32 bits"
        )
    if tags.compression == COMPRESSION.LERC:
        _restore_gaps(page, samples)
    if tags.compression == COMPRESSION.JPEG and tags.photometric in GREYS and samples.shape[4] == 3:
        _restore_bands(page, samples)
    return samples


def _segments(page: TiffPage | TiffFrame, samples: Array) -> Iterator[tuple[bytes, Array]]:
    """Each strip or tile as it is stored, and the view (H, W, samples) that it filled."""
    stored = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts)
    for data, index in stored:
        if data and not isinstance(data, tuple):  # the file may leave a segment out
            _, (plane, depth, top, left, _), shape = _tags_of(page).decode(None, index)
            yield bytes(data), samples[plane, depth, top : top + shape[1], left : left + shape[2]]


def _restore_gaps(page: TiffPage | TiffFrame, samples: Array) -> None:
    """LERC keeps NaN in a mask, which tifffile drops."""
    for data, view in _segments(page, samples):
        known = lerc_decode(data, masks=True)[1]
        if known is None or (known.ndim == 2 and known[: len(view), : view.shape[1]].all()):
            continue
        if samples.dtype.kind != "f" or known.ndim != 2:
            raise ValueError("its LERC mask marks missing values. Fill them in, and save it again")
        view[~known[: len(view), : view.shape[1]].astype(bool)] = np.nan


def _restore_bands(page: TiffPage | TiffFrame, samples: Array) -> None:
    """Libjpeg takes any three bands for YCbCr, though only a marker would say that they are."""
    for data, view in _segments(page, samples):
        if data[6:10] != b"JFIF" and data[6:11] != b"Adobe":
            bands = jpeg_decode(data, tables=page.jpegtables, colorspace="RGB", outcolorspace="RGB")
            view[...] = bands[: len(view), : view.shape[1]]
