"""TIFF files: which pages make up the image, and what their samples mean."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, ClassVar
from xml.etree import ElementTree

import numpy as np
from tifffile import (
    COMPRESSION,
    EXTRASAMPLE,
    PHOTOMETRIC,
    TiffFile,
    TiffFrame,
    TiffPage,
    TiffPageSeries,
)

from skvision._runtime.types import Array
from skvision.images import _pillow
from skvision.images._files import Header, check_size
from skvision.images._geometry import SIDEWAYS, upright
from skvision.images._profiles import to_srgb
from skvision.images._tiff_samples import GREYS, corrected_samples
from skvision.images._values import over_white

_ORIENTATION, _XMP, _ICC_PROFILE, _GDAL_NODATA = 274, 700, 34675, 42113
_MOST_UNNAMED_BANDS = 64  # more pages than this are a stack, unless metadata names them
_LEAST_PATCH = 9  # pixels a side; fewer pages are as many as an image's rows only by chance
_CHANNEL_AXES, _UNNAMED_AXES = "CES", "IQ"  # in tifffile's letters; E is wavelength
_NOT_RGB = (PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB)
_FAX = (2, 3, 4)  # CCITT's compressions, whose names differ between versions of tifffile
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG)
_IN_PILLOW = {
    COMPRESSION[name]
    for name in ("NONE", "PACKBITS", "LZW", "ADOBE_DEFLATE", "DEFLATE", "LZMA", "ZSTD")
}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def _first_page(series: TiffPageSeries) -> TiffPage:
    assert series.keyframe is not None
    return series.keyframe


def _ends_early(tiff: TiffFile) -> bool:
    """Whether the last page that was found points to another."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize))


def _are_appended_planes(found: list[TiffPageSeries]) -> bool:
    """Whether tifffile wrote equal planes one by one, which makes each a series of its own."""
    kinds = {(series.kind, series.axes, series.shape, series.dtype) for series in found}
    return len(found) > 1 and len(kinds) == 1 and (found[0].kind, found[0].axes) == ("shaped", "YX")


def _pages_are_rows(series: TiffPageSeries, count: int) -> bool:
    """Given an array (H, W, bands), tifffile and scikit-image write a page for each row."""
    if series.kind != "shaped" or count == 1 or series.shape[-3:-2] != (count,):
        return False
    width, bands = series.shape[-2:]
    # Unless they are named, the bands are the shortest axis, or the one that is no square's side.
    is_square = _LEAST_PATCH <= count == width != bands
    axes = series.axes[-3:]
    return axes[:2] == "YX" or (axes == "QYX" and (is_square or bands < min(count, width)))


def _ome_channels(xml: str, name: str, count: int) -> list[int]:
    """The pages that hold the channels of an OME file's first depth and time, among `count`.

    tifffile gives up on a description that names files, since it may not open any. Most name the
    file itself, and those of a set describe all its files.
    """
    root = ElementTree.fromstring(xml)
    files = {uuid.text: uuid.get("FileName") for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    own = [uuid for uuid in files if uuid == root.get("UUID")]
    own = own or [uuid for uuid in files if files[uuid] == name] or list(files)[:1]
    for image in root.iterfind("{*}Image/{*}Pixels") if own else ():
        axes = image.attrib["DimensionOrder"][:1:-1]  # "XYCZT" is stored in the shape (T, Z, C)
        shape = [int(image.attrib[f"Size{axis}"]) for axis in axes]
        planes = []
        for run in image.iterfind("{*}TiffData"):
            if run.findtext("{*}UUID", own[0]) != own[0]:
                continue
            start = np.ravel_multi_index([int(run.get(f"First{a}", 0)) for a in axes], shape)
            length = int(
                run.get("PlaneCount", run.get("NumPlanes", 1 if run.get("IFD") else count))
            )
            for n in range(min(length, count, math.prod(shape) - int(start))):
                at = dict(zip(axes, np.unravel_index(start + n, shape), strict=True))
                planes.append(((at["T"], at["Z"]), at["C"], int(run.get("IFD", 0)) + n))
        if planes := sorted(planes):
            return [page for place, _, page in planes if place == planes[0][0]]
    return []


class Tiff:
    """The image in an open TIFF file."""

    pages_may_be_bands: ClassVar[bool] = True

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        # An OME file may name other files, but each file is an image of its own here.
        tiff = TiffFile(file, name="image.tif", _multifile=False)
        found = list(tiff.series)
        if self.pages_may_be_bands and _are_appended_planes(found):
            file.seek(0)
            found = list(TiffFile(file, name="image.tif", is_shaped=False).series)
        if not found or _first_page(found[0]).dtype is None:
            raise ValueError("it is a TIFF without a readable image")
        if tiff.is_imagej and found[0].kind != "imagej" and _ends_early(tiff):
            raise ValueError("the file is truncated")  # tifffile offers the pages that are left
        full = [s for s in found if not (_first_page(s).is_reduced or _first_page(s).is_mask)]
        self.series, *others = full or found[:1]
        self.page = page = _first_page(self.series)
        self.dtype = np.dtype(page.dtype)
        count = self.series.size // page.size
        self.pages_are_rows = self.pages_may_be_bands and _pages_are_rows(self.series, count)
        self.chosen = self._band_pages(count) if self.pages_may_be_bands else [0]
        names_files = self.series.kind != "ome" and self._is_grey and self.pages_may_be_bands
        if tiff.ome_metadata and names_files:
            name = Path(getattr(file, "name", "")).name
            with suppress(ElementTree.ParseError, KeyError, ValueError):  # a faulty description
                self.chosen = _ome_channels(tiff.ome_metadata, name, count) or self.chosen
        unread = count * page.imagedepth - len(self.chosen)
        self.unread = unread + sum(len(other) for other in others if not self._is_preview(other))
        values = page.size * (count if self.series.is_truncated else len(self.chosen))
        check_size(page.imagelength, page.imagewidth, values)
        check_size(page.tilelength, page.tilewidth)

    def _is_preview(self, other: TiffPageSeries) -> bool:
        """Whether a page is a thumbnail or a level of a pyramid, though not marked as one."""
        return 2 * _first_page(other).imagewidth <= self.page.imagewidth + 1

    def _band_pages(self, count: int) -> list[int]:
        """The pages that are bands of one image. Of depths and times, that is the first."""
        if count == 1 or self.pages_are_rows:
            return list(range(count))
        shape, axes = self.series.shape, self.series.axes
        across_pages = [n for n in range(len(shape)) if math.prod(shape[:n]) == count]
        if not across_pages:
            return [0]
        shape, axes = shape[: across_pages[0]], axes[: across_pages[0]]
        if set(axes) <= set(_UNNAMED_AXES):  # colour and black-and-white pages are documents
            are_bands = self._is_grey and count <= _MOST_UNNAMED_BANDS
            return list(range(count if are_bands else 1))
        where = tuple(slice(None) if axis in _CHANNEL_AXES else 0 for axis in axes)
        return np.ravel(np.arange(count).reshape(shape)[where]).tolist()

    @property
    def _is_grey(self) -> bool:
        page = self.page
        return page.photometric in GREYS and page.samplesperpixel == 1 and page.bitspersample > 1

    @property
    def _is_palette(self) -> bool:
        """Whether samples are indices. The palette of a channel only tints it for display."""
        is_channel = len(self.chosen) > 1 or self.dtype.itemsize > 1
        return self.page.photometric == PHOTOMETRIC.PALETTE and not is_channel

    @property
    def _is_cmyk(self) -> bool:
        inks = self.page.samplesperpixel - len(self.page.extrasamples)
        separated = self.page.photometric == PHOTOMETRIC.SEPARATED
        return separated and inks == 4 and self.dtype.kind == "u"

    @property
    def _is_for_pillow(self) -> bool:
        """Whether this is an 8-bit image in an encoding that Pillow turns into grey or RGB."""
        page = self.page
        if self.dtype.itemsize > 1:
            return False
        if page.photometric in _NOT_RGB:
            return page.compression in (*_JPEG, *_IN_PILLOW)
        usual = page.samplesperpixel == 1 or page.photometric == PHOTOMETRIC.RGB or self._is_cmyk
        unnamed_band = any(extra not in _ALPHAS for extra in page.extrasamples)
        return page.compression in (*_FAX, *_JPEG) and usual and not unnamed_band

    @property
    def _alpha(self) -> int | None:
        """The sample that the file calls opacity."""
        extras = self.page.extrasamples
        first = self.page.samplesperpixel - len(extras)
        return next((first + n for n, extra in enumerate(extras) if extra in _ALPHAS), None)

    @property
    def _palette(self) -> Array:
        """uint8 (colours, 3), or (colours, 1) if all are grey."""
        if self.page.colormap is None:
            raise ValueError("its palette is missing")
        colours: Array = self.page.colormap.T
        if colours.max() > 255:  # some programs write 8-bit values where 16 belong
            colours = colours >> 8
        return (colours[:, :1] if (colours == colours[:, :1]).all() else colours).astype(np.uint8)

    @property
    def _orientation(self) -> object:
        xmp = self.page.tags.valueof(_XMP)
        noted = isinstance(xmp, bytes) and re.search(rb'tiff:Orientation(?:="|>)(\d)', xmp)
        return self.page.tags.valueof(_ORIENTATION, int(noted[1]) if noted else 1)

    @property
    def no_data(self) -> float | None:
        """The value that stands for a missing one, if the file declares any."""
        text = self.page.tags.valueof(_GDAL_NODATA)
        try:
            return None if self._is_palette else float(str(text).replace(",", "."))
        except ValueError:
            return None

    @property
    def profile(self) -> bytes | None:
        """The colour profile. Channels, and values that may be missing, are measurements."""
        is_picture = len(self.chosen) == 1 and self.no_data is None
        has_bands = self.page.photometric in GREYS and self.page.samplesperpixel > 2
        profile: bytes | None = self.page.tags.valueof(_ICC_PROFILE)
        return profile if is_picture and not has_bands else None

    def header(self) -> Header:
        """The size and kind of what `pixels` gives."""
        height, width, stored = self.page.imagelength, self.page.imagewidth, self.dtype
        has_alpha = self._alpha is not None
        colours = self.page.samplesperpixel - (1 if has_alpha else 0)
        if self._is_palette:
            colours = self._palette.shape[1]
        elif self._is_cmyk:
            colours -= 1
        channels = colours * len(self.chosen)
        if self.pages_are_rows:
            height, width, channels = len(self.chosen), height, width
        if self._orientation in SIDEWAYS:
            height, width = width, height
        dtype = "uint8" if self._is_palette or stored.kind == "b" else stored.name
        mode = self._pillow_mode(channels) or f"{stored.name} x {channels} channels"
        return Header(height, width, channels, mode, dtype, has_alpha, is_tiff=True)

    def _pillow_mode(self, channels: int) -> str | None:
        """What Pillow calls such an image, if it has a name for it."""
        alpha = "" if self._alpha is None else "A"
        if self._is_palette:
            return "P" + alpha
        if self._is_cmyk:
            return "CMYK"
        if channels == 3 and self.dtype == np.uint8:
            return "LAB" if self.page.photometric == PHOTOMETRIC.CIELAB else "RGB" + alpha
        greys = {"bool": "1", "uint8": "L" + alpha, "uint16": "I;16", "float32": "F"}
        greys |= dict.fromkeys(("int16", "int32", "uint32"), "I")
        return greys.get(self.dtype.name) if channels == 1 else None

    def pixels(self, keep_opacity: bool = False) -> Array:
        """Decode to upright (H, W) or (H, W, C)."""
        if self._is_for_pillow:
            return self._pillow_pixels(keep_opacity)
        if self.dtype.kind == "c":
            raise ValueError("it holds complex numbers. Save their magnitude, or two real bands")
        if self.page.photometric in _NOT_RGB and self.page.compression not in _JPEG:
            raise ValueError("this kind of YCbCr or Lab is not supported. Save it as RGB")
        pages = [self._interpreted(samples, keep_opacity) for samples in self._samples()]
        if self.pages_are_rows:
            found = np.stack(pages)[..., 0]
        else:
            found = pages[0] if len(pages) == 1 else np.dstack(pages)
        return upright(found[..., 0] if found.shape[2] == 1 else found, self._orientation)

    def _pillow_pixels(self, keep_opacity: bool) -> Array:
        pages = []
        for index in self.chosen:
            image, page = _pillow.identify(self.file), self.series[index]
            if page is None:
                raise ValueError("one of its pages is missing")
            image.seek(page.index)
            pages.append(_pillow.pixels(image, keep_opacity, self.profile))
        return pages[0] if len(pages) == 1 else np.dstack(pages)

    def _samples(self) -> list[Array]:
        """Each chosen page as (H, W, samples)."""
        if self.series.is_truncated:  # only the first page has tags, as in ImageJ's large files
            pages = list(self.series.asarray().reshape(-1, *self.page.shaped)[self.chosen])
        else:
            stored = [self.series[index] for index in self.chosen]
            pages = [self._page_samples(page) for page in stored if page is not None]
        if len(pages) < len(self.chosen):
            raise ValueError("one of its pages is missing")
        height, width = self.page.imagelength, self.page.imagewidth
        return [np.moveaxis(page[:, 0], 0, 2).reshape(height, width, -1) for page in pages]

    def _page_samples(self, page: TiffPage | TiffFrame) -> Array:
        return corrected_samples(page)

    def _interpreted(self, samples: Array, keep_opacity: bool) -> Array:
        """From one page's samples to grey, RGB or bands."""
        bits, unsigned = self.page.bitspersample, samples.dtype.kind in "bu"
        white = 2**bits - 1 if unsigned and isinstance(bits, int) else 1
        alpha = None if self._alpha is None else samples[..., [self._alpha]]
        found = samples if self._alpha is None else np.delete(samples, self._alpha, axis=2)
        if self._is_palette:
            found, white = self._palette[found[..., 0].astype(np.intp)], 255
        elif unsigned and white < 255:  # 1, 2 and 4 bits are widened, as every viewer does
            found = np.rint(found * (255 / white)).astype(np.uint8)
            alpha = None if alpha is None else np.rint(alpha * (255 / white)).astype(np.uint8)
            white = 255
        if unsigned and self.page.photometric == PHOTOMETRIC.MINISWHITE:
            found = white - found
        if white in (255, 65535) and EXTRASAMPLE.UNSPECIFIED not in self.page.extrasamples:
            found = to_srgb(found, self.profile)
        if self._is_cmyk and found.shape[2] > 3:
            colours = (white - found[..., :3]) * (1 - found[..., 3:4] / white)
            found = np.dstack([np.rint(colours).astype(found.dtype), found[..., 4:]])
        if alpha is not None:
            found = np.dstack([found, alpha])
            if not unsigned:  # floats and signed integers do not say what is opaque
                white = max(1.0, float(alpha.max()))
            if not keep_opacity:
                found = over_white(found, white, EXTRASAMPLE.ASSOCALPHA in self.page.extrasamples)
        return _in_a_working_dtype(found)


def _in_a_working_dtype(found: Array) -> Array:
    """Keep uint8, uint16 and float64. The others become float32, if that holds them exactly."""
    if found.dtype in (np.uint8, np.uint16, np.float32, np.float64):
        return found
    single = found.astype(np.float32)
    return single if np.array_equal(single, found, equal_nan=True) else found.astype(np.float64)
