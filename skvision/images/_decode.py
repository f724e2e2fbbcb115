"""From a file or a PIL image to pixels. Pillow is the only decoder."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from skvision._runtime.extras import require
from skvision._runtime.types import Array, StrPath

MAX_PIXELS = 250_000_000
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".gif"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".webp", ".avif", ".heic", ".heif"}
)
# Pillow knows more formats, but some, such as EPS, run other programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "GIF", "WEBP", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_ORIENTATION, _BITS_PER_SAMPLE, _PHOTOMETRIC = 274, 258, 262  # EXIF and TIFF tags
_DRAFT_FROM = 1_000_000  # smaller JPEGs decode in full, exactly as `read_image` gives them


class Header(NamedTuple):
    """What is known of an image before it is decoded."""

    height: int
    width: int
    channels: int
    mode: str


def _identify(file: BinaryIO) -> Image.Image:
    """`Image.open` without its pixel limit, which is global and below real cameras' sizes."""
    prefix = file.read(16)
    if not prefix:
        raise ValueError("the file is empty")
    for name in _FORMATS:
        if name not in Image.OPEN:
            Image.init()
        factory, accept = Image.OPEN.get(name, (None, None))
        if factory and accept and accept(prefix) is True:
            file.seek(0)
            try:
                return factory(file, "")
            except (SyntaxError, IndexError, TypeError, struct.error):
                continue
    if prefix[4:8] == b"ftyp" and prefix[8:12] in _HEIF_BRANDS:
        file.seek(0)
        return require("pillow_heif", "heic", "HEIC").HeifImageFile(file)
    raise ValueError(f"it is damaged, or not one of {', '.join(_FORMATS)} or HEIC")


@contextmanager
def _opened(source: StrPath | Image.Image) -> Iterator[Image.Image]:
    """Open a path, and put it into the message of anything that goes wrong with it."""
    if isinstance(source, Image.Image):
        yield source
        return
    name = os.fsdecode(source)
    try:
        with Path(name).expanduser().open("rb") as file:
            image = _identify(file)
            if image.width * image.height > MAX_PIXELS:
                size = f"{image.width} x {image.height}"
                raise ValueError(f"its {size} pixels are past the limit of {MAX_PIXELS:,}")
            yield image
    except FileNotFoundError:
        raise FileNotFoundError(f"Cannot read image {name}: there is no such file.") from None
    except ImportError as error:
        raise ImportError(f"Cannot read image {name}: {error}") from error
    except Exception as error:  # decoders raise nearly every type
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ValueError(f"Cannot read image {name}: {reason.rstrip('.')}.") from error


def _is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        return bool((palette == palette[:, :1]).all())
    return image.mode in ("1", "L", "LA", "La", "F") or str(image.mode).startswith("I")


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow turns a TIFF's size itself. A PNG without the key would be decoded to look for EXIF.
    turned = image.format != "TIFF" and "exif" in image.info
    if turned and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8):
        return image.width, image.height
    return image.height, image.width


def read_header(source: StrPath | Image.Image) -> Header:
    """Read the size and kind of a file or PIL image."""
    with _opened(source) as image:
        return Header(*_upright_size(image), 1 if _is_grey(image) else 3, image.mode)


def over_white(pixels: Array, white: float) -> Array:
    """Composite (..., colours + alpha) on white. `white` is also the alpha of opaque."""
    alpha = pixels[..., -1:] / np.float32(white)
    blend = pixels[..., :-1] * alpha + np.float32(white) * (1 - alpha)
    return (blend if pixels.dtype.kind == "f" else np.rint(blend)).astype(pixels.dtype)


def _transparent_colour(image: Image.Image) -> int | Array | None:
    """A PNG's transparent colour, on the scale to which Pillow brings its pixels."""
    key = image.info.get("transparency")
    if key is None or image.mode not in ("L", "RGB", "I;16"):
        return None
    tiles = getattr(image, "tile", None)
    stored = tiles[0].args if image.format == "PNG" and tiles else None
    if stored == "RGB;16B":
        return np.right_shift(key, 8)
    factor = {"L;2": 85, "L;4": 17}.get(str(stored))
    return key * factor if factor and key * factor <= 255 else key


def _pixels(image: Image.Image) -> Array:
    tags, kind = getattr(image, "tag_v2", {}), image.format
    key, grey = _transparent_colour(image), _is_grey(image)
    image.load()
    if image.getexif().get(_ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16") or (image.mode == "I" and kind == "PPM"):
        pixels = np.asarray(image).astype(np.uint16)
        if tags.get(_BITS_PER_SAMPLE) == (12,):
            pixels[...] = pixels << 4 | pixels >> 8
        if tags.get(_PHOTOMETRIC) == 0:  # zero is white
            pixels = ~pixels
    elif image.mode in ("I", "F"):
        return np.array(image, np.float32)
    elif image.has_transparency_data and key is None:
        pixels = over_white(np.asarray(image.convert("LA" if image.mode == "La" else "RGBA")), 255)
        return pixels[..., 0].copy() if grey else pixels
    else:
        mode = "L" if grey else "RGB"
        pixels = np.array(image if image.mode == mode else image.convert(mode))
    if key is not None:
        pixels[(np.atleast_3d(pixels) == key).all(axis=2)] = np.iinfo(pixels.dtype).max
    return pixels


def decode(
    source: StrPath | Image.Image, scaled: Callable[[int, int], tuple[int, int]]
) -> tuple[Array, tuple[int, int]]:
    """Return the pixels of a file or PIL image, and `scaled` of its upright size.

    A large JPEG decodes at a fraction of its size, though at least twice the size wanted.
    """
    with _opened(source) as image:
        area = image.width * image.height
        if image is source or image.format not in ("JPEG", "MPO") or area < _DRAFT_FROM:
            pixels = _pixels(image)
            return pixels, scaled(*pixels.shape[:2])
        size = _upright_size(image)
        wanted = scaled(*size)
        share = min(1, 2 * max(wanted[0] / size[0], wanted[1] / size[1]))
        image.draft(None, (max(1, int(image.width * share)), max(1, int(image.height * share))))
        return _pixels(image), wanted


def read_image(path: StrPath) -> Array:
    """Decode an image file, upright and as a viewer shows it.

    EXIF orientation is applied. Palette, CMYK and Lab images become RGB, and transparency is
    composited on white. Of several frames or pages, the first is read.

    Parameters
    ----------
    path : str or path-like
        A JPEG, PNG, TIFF, BMP, PGM/PPM, WebP, GIF or AVIF file, or HEIC with the ``heic`` extra.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, 3)
        uint8; uint16 for 16-bit grey; float32 for float, signed and 32-bit files.

    Raises
    ------
    ValueError
        If the file is damaged, no image, or larger than 250 megapixels. The message has its path.

    Examples
    --------
    >>> from importlib.resources import files
    >>> from skvision.images import read_image
    >>> read_image(files("sklearn.datasets.images") / "china.jpg").shape
    (427, 640, 3)
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise ValueError(f"path must be the path of an image file; got a {type(path).__name__}.")
    return decode(path, lambda height, width: (height, width))[0]
