"""Describing a batch's pixel format, and why an image cannot be used."""

from collections import Counter

import numpy as np

from skvision.images._bands import is_grey_in_rgb, resolve_opacity
from skvision.images._batch import Images
from skvision.images._decode import decode
from skvision.images._files import READ_ERRORS, Header
from skvision.images._forms import ImageBatch, ImageLike, as_images, as_objects
from skvision.images._scale import bit_depth, measure

_SAMPLED = 24


def why_unusable(image: ImageLike) -> str | None:
    """Decode one image, and say why no estimator could use it. Return None if it is usable.

    The reasons are a missing, damaged or too large file, a missing extra, and NaN, infinite or
    no-data values. The message names the file.
    """
    try:
        item = as_objects([image])[0]
        if not isinstance(item, np.ndarray):
            decode(item, lambda height, width: (1, 1))
        elif item.dtype.kind == "f" and not np.isfinite(item).all():
            return "Cannot use the image: it has NaN or infinity."
    except READ_ERRORS as error:
        return str(error)
    return None


def describe_pixels(X: ImageBatch) -> str:
    """Name a batch's bit depth and bands, such as "12-bit grey", from a sample of its images.

    Unusable images are skipped.
    """
    sample = X
    if isinstance(X, np.ndarray | list):  # a million paths need not be checked for this
        chosen = np.random.default_rng(0).permutation(len(X))[:_SAMPLED]
        sample = X[np.sort(chosen)] if isinstance(X, np.ndarray) else [X[i] for i in chosen]
    images = as_images(sample)
    usable = [i for i in images.shuffled()[:_SAMPLED] if not why_unusable(images.items[i])]
    if not usable:
        return "no readable pixels"
    images, headers = resolve_opacity(images.pick(np.array(usable)), keep=False)
    text = f"{_depths(images, headers)} {_bands(images, headers)}"
    if any(header.has_opacity for header in headers):
        text += ", transparency on white"
    if any(header.is_animated for header in headers):
        text += ", animations as their first frame"
    return text


def _depths(images: Images, headers: list[Header]) -> str:
    levels = measure(images)
    depths = ["8-bit"] if len(levels.uint8) else []
    if extremes := levels.uint16.overall():
        bits = bit_depth(extremes[1])
        depths.append("16-bit" if bits == 16 else f"{bits}-bit (stored in 16)")
    if extremes := levels.untyped.overall():
        names = sorted({header.dtype for header in headers} - {"bool", "uint8", "uint16"})
        depths.append(f"{'/'.join(names)} ({extremes[0]:.4g} to {extremes[1]:.4g})")
    return " and ".join(depths)


def _bands(images: Images, headers: list[Header]) -> str:
    if is_grey_in_rgb(images, headers):
        return "grey (stored as RGB)"
    counts = Counter(header.channels for header in headers)
    names = {1: "grey", 3: "colour"}
    return " and ".join(names.get(n, f"with {n} channels") for n, _ in counts.most_common())
