"""From a file or a PIL image to pixels: choosing the decoder, and refusing missing values."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, ClassVar, TypeAlias

import numpy as np
from PIL import Image

from skvision._runtime.formats import FORMAT
from skvision._runtime.types import Array, StrPath
from skvision.images import _pillow
from skvision.images._dicom import DICOM_SUFFIXES, Dicom, is_dicom, read_dataset
from skvision.images._files import (
    Encoded,
    Header,
    Upload,
    content_of,
    is_path,
    is_upload,
    name_of,
    opened,
    peek,
)
from skvision.images._geometry import Geometry

if TYPE_CHECKING:
    from skvision.images._tiff import Tiff

Scaled: TypeAlias = Callable[[int, int], tuple[int, int]]

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".gif"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".webp", ".avif", ".heic", ".heif", *DICOM_SUFFIXES}
)
_NOT_DICOM = tuple(SUFFIXES.difference(DICOM_SUFFIXES))
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ALWAYS_8_BIT = (".jpg", ".jpeg", ".bmp", ".gif", ".webp")
_PNG_SIGNATURE, _PNG_DEPTH_AT = b"\x89PNG", 24
_DRAFT_FROM = 1_000_000  # smaller JPEGs decode in full, exactly as `read_image` gives them
_FILL_FROM = 1e30  # GDAL fills with -3.4e38 and netCDF with 9.97e36; no measurement is so large
_USUAL_FILLS = (-9999, -32767, -32768)


def is_plainly_8_bit(source: Encoded | Image.Image, name: str) -> bool:
    """Whether the name or first bytes show an 8-bit image. This is quicker than `read_header`."""
    if isinstance(source, Image.Image):
        return False
    if is_path(source) and os.fspath(source).lower().endswith(_ALWAYS_8_BIT):
        return True
    with opened(source, name) as file:
        prefix = file.read(_PNG_DEPTH_AT + 1)
    return prefix.startswith(_PNG_SIGNATURE) and prefix[-1] <= 8


def dicom_tags(item: object, names: list[str]) -> list[str]:
    """The values of some DICOM tags as text. They are "" if absent, or for any other image."""
    if isinstance(item, bytes) or (
        is_path(item) and not os.fspath(item).lower().endswith(_NOT_DICOM)
    ):
        with opened(item, name_of(item)) as file:
            if is_dicom(file):
                tags = read_dataset(file, stop_before_pixels=True, specific_tags=names)
                return [str(tags.get(name) or "").strip() for name in names]
    return [""] * len(names)


class Decoder:
    """Turns files into pixels. Its subclasses in `_old_formats.py` serve older models."""

    geometry: ClassVar[type[Geometry]] = Geometry
    checks_opacity: ClassVar[bool] = True  # whether a TIFF's opacity may be refused as data

    def header(self, source: Encoded | Image.Image, *, name: str = "") -> Header:
        """Read the size and kind of a file or PIL image. `name` is for messages."""
        if isinstance(source, Image.Image):
            return _pillow.header(source)
        with opened(source, name or name_of(source)) as file:
            if reader := self._special_reader(file):
                return reader.header()
            image = _pillow.identify(file)
            return _pillow.header(image, deep=bool(self._deep_white(image)))

    def decode(
        self,
        source: Encoded | Image.Image,
        scaled: Scaled,
        *,
        name: str = "",
        keep_opacity: bool = False,
    ) -> tuple[Array, tuple[int, int]]:
        """Return the pixels of a file or PIL image, and `scaled` of its upright size.

        A large JPEG decodes at a fraction of its size, though at least twice the size wanted. NaN
        and no-data values raise a ValueError. `name` is for messages.
        """
        name = name or name_of(source)
        pixels, size, no_data = self.unchecked(source, scaled, name, keep_opacity)
        if problem := self._missing_values(np.atleast_3d(pixels), no_data):
            raise ValueError(f"Cannot use {name}: {problem}. Fill them in, or leave the image out.")
        return pixels, size

    def unchecked(
        self, source: Encoded | Image.Image, scaled: Scaled, name: str, keep_opacity: bool
    ) -> tuple[Array, tuple[int, int], float | None]:
        """The pixels, their scaled size, and the value that the file declares to mean no data."""
        if isinstance(source, Image.Image):
            pixels = _pillow.pixels(source, keep_opacity, self._profile(source))
            return pixels, scaled(*pixels.shape[:2]), None
        with opened(source, name) as file:
            if reader := self._special_reader(file):
                pixels = reader.pixels(keep_opacity)
                return pixels, scaled(*pixels.shape[:2]), reader.no_data
            image = _pillow.identify(file)
            if image.format in ("JPEG", "MPO") and image.width * image.height >= _DRAFT_FROM:
                height, width = _pillow.header(image)[:2]
                wanted = scaled(height, width)
                share = min(1, 2 * max(wanted[0] / height, wanted[1] / width))
                draft = max(1, int(image.width * share)), max(1, int(image.height * share))
                image.draft(None, draft)
                return _pillow.pixels(image, False, self._profile(image)), wanted, None
            if white := self._deep_white(image):
                pixels = _pillow.deep_pixels(image, file, white, keep_opacity, self._profile(image))
            else:
                pixels = _pillow.pixels(image, keep_opacity, self._profile(image))
            return pixels, scaled(*pixels.shape[:2]), None

    def _special_reader(self, file: BinaryIO) -> "Dicom | Tiff | None":
        """The reader of a DICOM or TIFF file, or None to leave the file to Pillow."""
        if is_dicom(file):  # this comes first, since its preamble may be a TIFF header
            return Dicom(file)
        return self._open_tiff(file) if peek(file, 4) in _TIFF_SIGNATURES else None

    def _open_tiff(self, file: BinaryIO) -> "Tiff | None":
        """The image in a TIFF file, or None to leave the file to Pillow."""
        from skvision.images._tiff import Tiff  # most programs never need to import tifffile

        tiff = Tiff(file)
        if tiff.unread:
            raise ValueError(
                "it is a stack of depths, times or pages, of which only the first would be used. "
                "Save a projection, save each plane as a file, or mark the planes as channels"
            )
        return tiff

    def _profile(self, image: Image.Image) -> bytes | None:
        return image.info.get("icc_profile")

    def _deep_white(self, image: Image.Image) -> int | None:
        return _pillow.deep_white(image)

    def _missing_values(self, pixels: Array, no_data: float | None) -> str | None:
        """Say which pixels of (H, W, C) hold no measurement, if any."""

        def counted(missing: Array, what: str) -> str:
            return (
                f"it has {what} in {missing.any(axis=2).sum():,} of {missing[..., 0].size:,} pixels"
            )

        if pixels.dtype.kind == "f":
            low, high = float(pixels.min()), float(pixels.max())
            if not np.isfinite([low, high]).all():
                return counted(~np.isfinite(pixels), "NaN or infinity")
            if max(-low, high) >= _FILL_FROM:
                no_data = low if -low > high else high
            elif low in _USUAL_FILLS and not ((pixels > low) & (pixels < low / 2)).any():
                no_data = low  # undeclared, but far from all other values
        if no_data is None:
            return None
        with np.errstate(over="ignore"):
            missing = np.asarray(pixels == no_data)
        if pixels.dtype == np.uint8 or no_data == 0:  # pure red has no green, and is still data
            missing = np.atleast_3d(missing.all(axis=2))
        return counted(missing, f"the no-data value {no_data:g}") if missing.any() else None


_DECODER = Decoder()
decode, read_header = _DECODER.decode, _DECODER.header


def decoder_for(stored_format: int) -> Decoder:
    """The decoder that was current when a model of this format was fitted."""
    if stored_format == FORMAT:
        return _DECODER
    from skvision.images._old_formats import OLD_DECODERS  # it builds on this module

    return OLD_DECODERS.get(stored_format, _DECODER)


def read_image(path: StrPath | Upload) -> Array:
    """Decode an image file, upright and with all its bits and bands.

    Palette, CMYK and Lab images become RGB, a colour profile is converted to sRGB, and any alpha
    channel is composited on white. NaN and no-data values are returned as they are.
    Pages that are channels become bands. An animation is its first frame.

    Parameters
    ----------
    path : str, path-like, bytes or binary file
        A JPEG, PNG, TIFF, BMP, PGM/PPM, WebP, GIF or AVIF file, or HEIC or DICOM with the extra
        of that name: its path, its content, or the open file.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, bands)
        uint8 for up to 8 bits, and uint16 for up to 16. Floats, signed and wider integers are
        float32, or float64 if the file is or its values need it.

    Raises
    ------
    ValueError
        If the file is damaged, not an image, larger than 250 megapixels, a TIFF stack of depths,
        times or pages, or a multi-frame DICOM file. The message has its path.

    Notes
    -----
    A file with over a billion values is also refused, as is a TIFF with JPEG or fax compression
    and over 179 megapixels. ICC profiles apply to grey, RGB and CMYK of 8 or 16 bits; one
    that is damaged is ignored, and so are gamma tags.

    A TIFF gives the numbers that it holds, in any layout, and with any compression that imagecodecs
    knows; only a predictor on samples of other than 8, 16, 32 or 64 bits is refused.
    Unsigned min-is-white values are inverted. The palette of a 16-bit image only tints it for
    display, so it is ignored. As in libtiff, a predictor has no effect on raw or
    PackBits data, unless tifffile wrote it. An array (H, W, bands) that tifffile saved row by row
    is recognised if its axes are named, its bands are the shortest axis, or it is a square of 9
    pixels or more.

    Further pages become bands if ImageJ's, OME's or a microscope's metadata calls them channels, or
    if they are grey, of one size, at most 64 in all, and not described. A pyramid, a thumbnail or a
    mask is ignored.

    DICOM colour (RGB, YBR or a palette) becomes RGB. Grey is float32 after the rescale slope and
    intercept or the modality LUT, so CT is in Hounsfield units, from -1024 up. Unsigned 8-bit
    grey without rescaling stays uint8, unless it is a radiograph. Those have no unit, so if
    unsigned, the range of their ``BitsStored`` becomes 0 to 4095. MONOCHROME1 is inverted, and
    padding becomes black. The display window (VOI LUT) and overlays are not applied.

    Examples
    --------
    >>> from importlib.resources import files
    >>> from skvision.images import read_image
    >>> photo = files("sklearn.datasets.images") / "china.jpg"
    >>> read_image(photo).shape, read_image(photo.read_bytes()).shape
    ((427, 640, 3), (427, 640, 3))
    """
    source: Encoded
    if isinstance(path, bytes) and path and b"\0" not in path and b"\n" not in path:
        source = os.fsdecode(path)  # every image holds one of the two, so this is a path
    elif is_upload(path):
        source = content_of(path)
    elif is_path(path):
        source = path
    else:
        raise ValueError(
            "path must be the path of an image file, its bytes, or the open file; got a "
            f"{type(path).__name__}."
        )
    return _DECODER.unchecked(source, lambda *size: size, name_of(source), False)[0]
