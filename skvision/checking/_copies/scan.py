"""Reading every image once: its size, a hash of its pixels, and a sketch."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skvision._runtime.parallel.threads import Team
from skvision._runtime.progress import progress
from skvision._runtime.types import Array
from skvision.checking._copies.sketch import Sketch, make_sketch, working_size
from skvision.checking._copies.spool import SketchSpool
from skvision.images import READ_ERRORS, Item, decode


@dataclass(frozen=True)
class Scan:
    """What reading an image gave."""

    error: Exception | None = None  # if so, nothing else is known
    size: tuple[int, int] = (0, 0)
    digest: bytes = b""  # equal for identical pixels
    reduced: bool = False  # whether the digest is of a large JPEG at a fraction of its size
    sketch: Sketch | None = None
    is_blank: bool = False


def scan_images(items: Sequence[Item], near: bool, team: Team, verbose: int) -> list[Scan]:
    """Scan images, and sketch them if `near` is set. A bad file's error is recorded."""
    with progress("reading images", len(items), verbose) as advance, SketchSpool() as spool:

        def scan(index: int) -> Scan:
            result = _scan(items[index], near, may_reduce=True)
            advance()
            return replace(result, sketch=spool.put(index, result.sketch))

        scans = team.map(scan, range(len(items)))
        for index, sketch in spool.spilled():
            scans[index] = replace(scans[index], sketch=sketch)

    # Decoding a camera's JPEG in full takes longer than all the rest. It is needed only if the
    # reduced pixels equal another JPEG's, or if an image of the same size was hashed in full.
    digests = Counter(found.digest for found in scans)
    whole_sizes = {found.size for found in scans if not found.reduced}
    ambiguous = [
        index
        for index, found in enumerate(scans)
        if found.reduced and (digests[found.digest] > 1 or found.size in whole_sizes)
    ]
    again = team.map(lambda index: _scan(items[index], near=False, may_reduce=False), ambiguous)
    for index, whole in zip(ambiguous, again, strict=True):
        scans[index] = whole if whole.error else replace(whole, sketch=scans[index].sketch)
    return scans


def _scan(item: Item, near: bool, may_reduce: bool) -> Scan:
    size = (0, 0)

    def wanted_size(height: int, width: int) -> tuple[int, int]:
        nonlocal size  # this saves opening the file again for its header
        size = height, width
        return working_size(height, width) if may_reduce else size

    if isinstance(item, np.ndarray):
        pixels = item
    else:
        try:
            pixels = np.atleast_3d(decode(item, wanted_size)[0])
        except READ_ERRORS as error:
            # A fresh error: the traceback of this one would keep the image's pixels alive.
            kind = next(
                kind for kind in (FileNotFoundError, *READ_ERRORS) if isinstance(error, kind)
            )
            return Scan(error=kind(str(error)))
    reduced = pixels.shape[0] * pixels.shape[1] < size[0] * size[1]
    if not reduced:
        size = pixels.shape[:2]
    pixels = _without_redundant_channels(pixels)
    sketch = make_sketch(pixels, working_size(*size)) if near else None
    is_blank = all((part == pixels[0, 0]).all() for part in (pixels[::8, ::8], pixels))
    return Scan(None, size, _digest(pixels, size), reduced, sketch, is_blank)


def _without_redundant_channels(pixels: Array) -> Array:
    """Opaque RGBA is RGB, and grey stored as RGB is grey."""
    if pixels.shape[2] == 4 and pixels.dtype == np.uint8 and pixels[..., 3].min() == 255:
        pixels = pixels[..., :3]
    if pixels.shape[2] == 3 and all(np.array_equal(pixels[..., 0], pixels[..., c]) for c in (1, 2)):
        pixels = pixels[..., :1]
    return pixels


def _digest(pixels: Array, size: tuple[int, int]) -> bytes:
    """Hash the numbers in the narrowest type that holds them, whichever type they came in."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.uint16, np.float32, np.float64):
            narrow = np.ascontiguousarray(pixels, dtype)
            if pixels.dtype == dtype or np.array_equal(narrow, pixels):
                break
    if narrow.dtype.kind == "f":
        narrow = np.add(narrow, 0.0)  # -0.0 becomes 0.0
    digest = hashlib.blake2b(repr((size, narrow.shape)).encode(), digest_size=20)
    digest.update(narrow.data)
    return digest.digest()
