"""Decoding ordinary image files with Pillow, or with OpenCV where Pillow would drop bits."""

import struct
from contextlib import suppress
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageFile
from PIL.PngImagePlugin import PngImageFile

from skvision._runtime.extras import require
from skvision._runtime.types import Array
from skvision.images._files import Header, check_size, peek
from skvision.images._geometry import SIDEWAYS, upright
from skvision.images._profiles import applies, to_srgb
from skvision.images._values import over_white

# Pillow knows more formats, but some, such as EPS, run other programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "GIF", "WEBP", "AVIF")
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_ORIENTATION, _BITS_PER_SAMPLE, _PHOTOMETRIC = 274, 258, 262  # EXIF and TIFF tags
_MAY_HOLD_ORIENTATION = {"exif", "xmp", "XML:com.adobe.xmp", "Raw profile type exif"}


def identify(file: BinaryIO) -> ImageFile.ImageFile:
    """`Image.open` with our pixel limit: its own is global and below real cameras' sizes."""
    prefix = peek(file, 16)
    if not prefix:
        raise ValueError("the file is empty")
    image = _first_that_opens(file, prefix)
    check_size(image.height, image.width)
    if ImageFile.LOAD_TRUNCATED_IMAGES:
        _refuse_truncation(image, file)
    return image


def _first_that_opens(file: BinaryIO, prefix: bytes) -> ImageFile.ImageFile:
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
    raise ValueError(f"it is damaged, or not one of {', '.join(_FORMATS)}, HEIC or DICOM")


def _refuse_truncation(image: ImageFile.ImageFile, file: BinaryIO) -> None:
    """Make a truncated file raise, although other code has set `LOAD_TRUNCATED_IMAGES`."""
    if image.format not in ("JPEG", "MPO", "PNG", "BMP", "PPM", "GIF"):
        return
    read = image.load_read if isinstance(image, PngImageFile) else file.read

    def read_or_fail(count: int) -> bytes:
        with suppress(IndexError, struct.error):  # a PNG's next chunk is missing
            if data := read(count):
                return bytes(data)
        raise ValueError("the file is truncated")

    vars(image)["load_read"] = read_or_fail


def _is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        return bool((palette == palette[:, :1]).all())
    return image.mode in ("1", "L", "LA", "La", "F") or image.mode.startswith("I")


def _stored_as(image: Image.Image) -> object:
    """Pillow's raw mode or decoder arguments, which it keeps until the image is loaded."""
    tiles = getattr(image, "tile", None)
    return tiles[0].args if tiles else None


def deep_white(image: Image.Image) -> int | None:
    """The value of white, if this is a file whose 16 bits Pillow would cut to 8."""
    stored = _stored_as(image)
    if image.format == "PNG" and stored in ("RGB;16B", "RGBA;16B", "LA;16B"):
        return 65535
    if image.format == "PPM" and image.mode == "RGB" and isinstance(stored, tuple):
        return stored[-1] if stored[-1] > 255 else None
    return None


def header(image: Image.Image, deep: bool = False) -> Header:
    """The size and kind of an image. With `deep`, of what `deep_pixels` gives."""
    height, width = image.height, image.width
    # Pillow turns a TIFF's size itself. A PNG without such a key would be decoded to look for one.
    may_be_turned = image.format != "TIFF" and _MAY_HOLD_ORIENTATION & image.info.keys()
    if may_be_turned and image.getexif().get(_ORIENTATION) in SIDEWAYS:
        height, width = width, height
    if deep or _is_16_bit_grey(image):
        dtype = "uint16"
    else:
        dtype = "float32" if image.mode in ("I", "F") else "uint8"
    grey = _is_grey(image) or (deep and _stored_as(image) == "LA;16B")
    animated = image.format in _ANIMATED and bool(getattr(image, "is_animated", False))
    return Header(height, width, 1 if grey else 3, image.mode, dtype, _has_alpha(image), animated)


def _is_16_bit_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM")


def _has_alpha(image: Image.Image) -> bool:
    """Whether opacity is a channel, and not one colour that stands for transparent."""
    return image.has_transparency_data and image.mode not in ("L", "RGB", "I;16", "I")


def _transparent_colour(image: Image.Image) -> int | Array | None:
    """A PNG's transparent colour, on the scale to which Pillow brings its pixels."""
    key = image.info.get("transparency")
    if key is None or image.mode not in ("L", "RGB", "I;16"):
        return None
    stored = _stored_as(image) if image.format == "PNG" else None
    if stored == "RGB;16B":
        return np.right_shift(key, 8)
    factor = {"L;2": 85, "L;4": 17}.get(str(stored))
    return key * factor if factor and key * factor <= 255 else key


def pixels(image: Image.Image, keep_opacity: bool, profile: bytes | None) -> Array:
    """Decode to upright (H, W) or (H, W, C), from the colours of `profile` to sRGB."""
    tags, key, grey = getattr(image, "tag_v2", {}), _transparent_colour(image), _is_grey(image)
    image.load()
    if _is_16_bit_grey(image):
        found = np.asarray(image).astype(np.uint16)
        if tags.get(_BITS_PER_SAMPLE) == (12,):
            found[...] = found << 4 | found >> 8
        if tags.get(_PHOTOMETRIC) == 0:  # zero is white
            found = ~found
    elif image.mode in ("I", "F"):
        found = np.array(image, np.float32)
    elif _has_alpha(image):
        found = np.array(image.convert("LA" if image.mode == "La" else "RGBA"))
        found = found[..., [0, -1]] if grey else found
    elif image.mode == "CMYK" and applies(profile, 4):
        found = np.array(image)
    else:
        mode = "L" if grey else "RGB"
        found = np.array(image if image.mode == mode else image.convert(mode))
    if image.mode in ("CMYK", "LAB") and found.shape[2] == 3:  # Pillow has converted it
        profile = None
    clear = None if key is None else (np.atleast_3d(found) == key).all(axis=2)
    found = _finished(np.atleast_3d(found), profile, _has_alpha(image), keep_opacity)
    if clear is not None:
        found[clear] = np.iinfo(found.dtype).max
    return upright(found, image.getexif().get(_ORIENTATION))


def _finished(found: Array, profile: bytes | None, has_alpha: bool, keep_opacity: bool) -> Array:
    """Apply the profile to (H, W, C), and then any opacity. Grey loses its last axis."""
    if not has_alpha:
        found = to_srgb(found, profile)
    else:
        found[..., :-1] = to_srgb(found[..., :-1], profile)
        found = found if keep_opacity else over_white(found, np.iinfo(found.dtype).max)
    return found[..., 0] if found.shape[2] == 1 else found


def deep_pixels(
    image: Image.Image, file: BinaryIO, white: int, keep_opacity: bool, profile: bytes | None
) -> Array:
    """Decode a PNG or PPM file with several 16-bit channels."""
    grey, has_alpha = _stored_as(image) == "LA;16B", _has_alpha(image)
    if image.format == "PNG":
        image.load()  # Pillow finds the damage that OpenCV lets pass
    file.seek(0)
    found = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if found is None:
        raise ValueError("it is damaged")
    if found.shape[2] == 4:  # blue, green, red and opacity
        order = [0, 3] if grey else [2, 1, 0, 3]
        found = _finished(found[..., order], profile, True, keep_opacity and has_alpha)
    else:
        found = to_srgb(found[..., ::-1], profile)
    if white != 65535:
        found = np.rint(np.minimum(found / white, 1) * 65535).astype(np.uint16)
    return upright(found, image.getexif().get(_ORIENTATION))
