"""The numbers that one page of a TIFF holds.

tifffile needs imagecodecs, a large package, for LZW, Zstandard, the
floating-point predictor and samples that fill no whole bytes. Cameras, GDAL and OpenCV write these
every day. Pillow has the decompressors, so such pages are put together here, as TIFF 6.0 and its
Technical Note 3 describe them.
"""

import io
import math
import struct
from collections.abc import Iterator
from itertools import accumulate, groupby

import numpy as np
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, PREDICTOR, TiffFrame, TiffPage

from skvision._runtime.extras import require
from skvision._runtime.types import Array

_IN_TIFFFILE = {
    COMPRESSION.NONE,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.PACKBITS,
    COMPRESSION.LZMA,
}
IN_PILLOW = _IN_TIFFFILE | {COMPRESSION.LZW, COMPRESSION.ZSTD}
_PREDICTORS = (PREDICTOR.NONE, PREDICTOR.HORIZONTAL, PREDICTOR.FLOATINGPOINT)
_BYTES_AT_ONCE = 2**25
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def page_samples(page: TiffPage | TiffFrame) -> Array:
    """Return the page's samples, in the shape (planes, depth, height, width, samples a pixel)."""
    tags = page.keyframe
    assert tags is not None and tags.dtype is not None
    packed = tags.bitspersample not in (1, 8 * tags.dtype.itemsize)
    floating = tags.predictor == PREDICTOR.FLOATINGPOINT
    if tags.compression not in IN_PILLOW or tags.predictor not in _PREDICTORS:
        name = getattr(tags.compression, "name", tags.compression)
        require("imagecodecs", "tiff", f"Its compression ({name})")
    elif packed and (tags.dtype.kind != "u" or not isinstance(tags.bitspersample, int)):
        require("imagecodecs", "tiff", f"Its kind of {tags.bitspersample}-bit samples")
    elif packed or floating or tags.compression not in _IN_TIFFFILE:
        return _assembled(page, tags, tags.dtype)
    return page.asarray(maxworkers=1).reshape(tags.shaped)


def _assembled(page: TiffPage | TiffFrame, tags: TiffPage, dtype: np.dtype[np.generic]) -> Array:
    """Decode each strip or tile, and put it in its place."""
    planes, depth, height, width, samples = tags.shaped
    rows = tags.tilelength if tags.is_tiled else min(tags.rowsperstrip, height)
    columns = tags.tilewidth if tags.is_tiled else width
    grid = planes, depth, math.ceil(height / rows), math.ceil(width / columns)
    if len(page.dataoffsets) < math.prod(grid) or tags.tiledepth > 1:
        raise ValueError("its strips or tiles do not cover the image")
    # Tiles are always whole, but the last strip of a plane ends with the image.
    heights = [
        rows if tags.is_tiled else min(rows, height - down * rows)
        for _, _, down, _ in np.ndindex(grid)
    ]
    row_bytes = math.ceil(columns * samples * tags.bitspersample / 8)
    result = np.full(tags.shaped, tags.nodata, dtype)  # GDAL leaves empty tiles out
    segments = _segments(page, tags, heights, row_bytes)
    for (plane, layer, down, across), data in zip(np.ndindex(grid), segments, strict=True):
        if data is not None:
            target = result[plane, layer, down * rows :, across * columns :][:rows, :columns]
            numbers = _numbers(data, tags, dtype, (len(data), columns, samples))
            target[...] = numbers[: target.shape[0], : target.shape[1]]
    return result


def _segments(
    page: TiffPage | TiffFrame, tags: TiffPage, heights: list[int], row_bytes: int
) -> Iterator[Array | None]:
    """Each strip or tile as uint8 (rows, row_bytes), or None if the file leaves it out."""
    file = page.parent.filehandle

    def stored(index: int) -> bytes:
        file.seek(page.dataoffsets[index])
        data = file.read(min(page.databytecounts[index], file.size))
        return data.translate(_REVERSED_BITS) if tags.fillorder == 2 else data

    def kind(index: int) -> tuple[int, bool, int]:
        batch = index * heights[0] * row_bytes // _BYTES_AT_ONCE
        return heights[index], page.databytecounts[index] > 0, batch

    for (rows, present, _), alike in groupby(range(len(heights)), kind):
        strips = [stored(index) for index in alike]
        if present:
            yield from _decompressed(strips, tags.compression, rows, row_bytes)
        else:
            yield from [None] * len(strips)


def _decompressed(strips: list[bytes], compression: int, rows: int, row_bytes: int) -> Array:
    """Return uint8 (strips, rows, row_bytes), by showing Pillow the strips as a grey TIFF."""
    count, sizes = len(strips), [len(strip) for strip in strips]
    tables = 8  # after the signature come the strips' offsets, their sizes, their data, the tags
    *offsets, end = accumulate(sizes, initial=tables + 8 * count)
    tags = {
        256: (1, row_bytes),  # width
        257: (1, count * rows),  # height
        258: (1, 8),  # bits a sample
        259: (1, compression),
        262: (1, 1),  # zero is black
        273: (count, tables if count > 1 else offsets[0]),
        278: (1, rows),  # rows a strip
        279: (count, tables + 4 * count if count > 1 else sizes[0]),
    }
    long = 4  # TIFF's number for the type uint32
    parts = [
        struct.pack(f"<4sI{2 * count}I", b"II*\0", end, *offsets, *sizes),
        *strips,
        struct.pack("<H", len(tags)),
        *(struct.pack("<HHII", code, long, *entry) for code, entry in tags.items()),
        bytes(4),
    ]
    if compression == COMPRESSION.NONE and min(sizes) < rows * row_bytes:
        raise ValueError("the file is truncated")
    image = TiffImageFile(io.BytesIO(b"".join(parts)))
    return np.asarray(image).reshape(count, rows, row_bytes)


def _numbers(
    data: Array, tags: TiffPage, dtype: np.dtype[np.generic], shape: tuple[int, int, int]
) -> Array:
    """From rows of bytes to (rows, columns, samples)."""
    rows, columns, samples = shape
    bits, size = tags.bitspersample, dtype.itemsize
    if tags.predictor == PREDICTOR.FLOATINGPOINT:
        # A row holds all its numbers' highest bytes, then the next ones, each as a difference.
        summed = data.reshape(rows, -1, samples).cumsum(axis=1, dtype=np.uint8)
        by_number = summed.reshape(rows, size, -1).swapaxes(1, 2).copy()
        return by_number.view(dtype.newbyteorder(">")).reshape(shape)
    if bits == 8 * size:
        unsigned = data.view(f"{tags.parent.byteorder}u{size}").astype(f"u{size}")
    else:
        digits = np.unpackbits(data, axis=1, count=columns * samples * bits).reshape(-1, bits)
        unsigned = digits @ (1 << np.arange(bits)[::-1]).astype(f"u{size}")
    unsigned = unsigned.reshape(shape)
    if tags.predictor == PREDICTOR.HORIZONTAL:
        unsigned = unsigned.cumsum(axis=1, dtype=unsigned.dtype)
    return unsigned.view(dtype)
