"""Where an encoded image comes from, and what its header tells."""

import inspect
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias, TypeGuard

from skvision._runtime.types import StrPath

Encoded: TypeAlias = StrPath | bytes  # a file's path, or its content
Upload: TypeAlias = bytes | bytearray | memoryview | BinaryIO

MAX_PIXELS = 250_000_000
MAX_VALUES = 4 * MAX_PIXELS  # over all bands
READ_ERRORS = (ValueError, OSError, ImportError)  # all that reading an image may raise


class Header(NamedTuple):
    """What is known of an image before it is decoded."""

    height: int
    width: int
    channels: int  # without opacity
    mode: str  # Pillow's name for the kind of image, where it has one
    dtype: str = "uint8"  # "uint8", "uint16", or a dtype without a conventional range
    has_opacity: bool = False
    is_animated: bool = False
    is_tiff: bool = False
    declared: str = ""  # the DICOM tags by which its values are inverted or scaled, in words


def is_path(item: object) -> TypeGuard[StrPath]:
    """Whether an item names a file."""
    return isinstance(item, str | os.PathLike)


def is_upload(item: object) -> TypeGuard[Upload]:
    """Whether an item is a file's content, or an open file."""
    if isinstance(item, bytes | bytearray | memoryview):
        return True
    return not is_path(item) and callable(getattr(item, "read", None))


def content_of(upload: Upload) -> bytes:
    """All of an upload. A file is left open and where it was, so that it can be read again."""
    if isinstance(upload, bytes | bytearray | memoryview):
        return bytes(upload)
    if isinstance(upload, io.TextIOBase):
        raise ValueError("An image file must be opened in binary mode: open(path, 'rb').")
    if inspect.iscoroutinefunction(upload.read):
        raise ValueError("This upload is read asynchronously. Pass `await upload.read()`.")
    if not (hasattr(upload, "seekable") and upload.seekable()):
        return upload.read()
    position = upload.tell()
    upload.seek(0)
    content = upload.read()
    upload.seek(position)
    return content


def name_of(source: object) -> str:
    """How messages refer to an image that is in no batch."""
    return f"image {os.fsdecode(source)}" if is_path(source) else "the image"


@contextmanager
def opened(source: Encoded, name: str) -> Iterator[BinaryIO]:
    """Open a file, and put its name into the message of anything that goes wrong with it."""
    try:
        if isinstance(source, bytes):
            yield io.BytesIO(source)
        else:
            with Path(source).expanduser().open("rb") as file:
                yield file
    except FileNotFoundError:
        raise FileNotFoundError(f"Cannot read {name}: there is no such file.") from None
    except ImportError as error:
        raise ImportError(f"Cannot read {name}: {error}") from error
    except Exception as error:  # decoders raise nearly every type
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ValueError(f"Cannot read {name}: {reason.rstrip('.')}.") from error


def peek(file: BinaryIO, count: int) -> bytes:
    """A file's first bytes. It is left at its start."""
    file.seek(0)
    prefix = file.read(count)
    file.seek(0)
    return prefix


def check_size(height: int, width: int, values: int = 0) -> None:
    """Refuse an image from its header, before it fills the memory."""
    if height * width > MAX_PIXELS:
        raise ValueError(f"its {width} x {height} pixels are past the limit of {MAX_PIXELS:,}")
    if values > MAX_VALUES:
        raise ValueError(f"its {values:,} values are past the limit of {MAX_VALUES:,}")
