"""Recognising the forms in which users pass images, and the usual mistakes."""

import math
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image
from sklearn.utils import check_array

from skvision._runtime.types import Array, Shape, StrPath
from skvision._runtime.validation import per_axis
from skvision.images._batch import Images
from skvision.images._decode import SUFFIXES, read_header
from skvision.images._files import READ_ERRORS, Upload, content_of, is_path, is_upload

ImageLike: TypeAlias = StrPath | Upload | Image.Image | Array  # one image
ImageBatch: TypeAlias = Array | Iterable[ImageLike]  # several; also a column of paths

_CHANNELS = (1, 3, 4)
_SAMPLED_CELLS = 100  # enough to tell what a column holds


def check_image_shape(image_shape: Shape | None) -> Shape | None:
    """Return (H, W, C), or None."""
    if image_shape is None:
        return None
    if np.ndim(image_shape) != 1 or len(image_shape) not in (2, 3):
        raise ValueError(
            "image_shape must be (height, width) or (height, width, channels); got "
            f"{image_shape!r}."
        )
    return (*per_axis("image_shape", image_shape, len(image_shape)), 1)[:3]


def is_picture(item: object) -> bool:
    """Whether an item of a batch is an image, and not a row of numbers."""
    return _is_decodable(item) or getattr(item, "ndim", 0) >= 2


def holds_images(column: Array) -> bool:
    """Whether a table's column holds images, or the paths of image files that exist."""
    for cell in filter(is_picture, column[:: len(column) // _SAMPLED_CELLS + 1]):
        if not is_path(cell):
            return True
        if os.path.isfile(os.path.expanduser(cell)):  # noqa: PTH111, PTH113 (any text is allowed)
            with suppress(*READ_ERRORS):
                return Path(cell).suffix.lower() in SUFFIXES or bool(read_header(cell))
            return False
    return False


def _is_decodable(item: object) -> bool:
    return is_path(item) or isinstance(item, Image.Image) or is_upload(item)


def as_objects(items: Collection[object]) -> Array:
    """A 1-D object array. `numpy.array` would try to stack, and so decode, the items."""
    read = (content_of(item) if is_upload(item) else item for item in items)
    return np.fromiter(read, object, len(items))


def to_array(X: ImageBatch) -> Array:
    """Return an array of numbers of any rank, or a 1-D array of images."""
    if is_path(X) and Path(X).is_dir():
        raise ValueError(f"X is the folder {X}. List it with datasets.load_image_folder first.")
    if _is_decodable(X):
        raise ValueError("X is a single image, but a batch is expected. Pass [X].")
    if hasattr(X, "to_numpy"):
        X = X.to_numpy()
    if hasattr(X, "__next__"):
        X = [content_of(item) if is_upload(item) else item for item in X]  # while each is open
    if isinstance(X, np.ndarray) and X.dtype.kind == "S" and X.shape[1:] in ((), (1,)):
        X = X.ravel().view(f"V{X.itemsize}").tolist()  # as text, they would lose their last zeros
    if isinstance(X, np.ndarray) and X.dtype.kind in "OUT" and _begins_with_pictures(X):
        if X.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"X must be one column of paths or images; got shape {X.shape}. Pass that column "
                "alone, or use a ColumnTransformer to join its features with the other columns."
            )
        return as_objects(X.ravel().tolist())
    if isinstance(X, list | tuple) and any(map(is_picture, X)):
        return as_objects(X)
    if isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1:
        return to_array(X.tolist())
    return check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X")


def _begins_with_pictures(X: Array) -> bool:
    """Whether an array's first cells are images. A table may have numbers or empty cells first."""
    first = X.flat[:_SAMPLED_CELLS]
    if X.shape[1:] in ((), (1,)):
        return any(map(is_picture, first))
    return bool(X.size) and (is_picture(first[0]) or any(map(holds_images, first[:, None])))


def _check_channels_last(shape: Shape, what: str, remedy: str) -> None:
    if shape[0] in _CHANNELS and shape[2] > 4:
        raise ValueError(
            f"{what} looks channels-first, but channels come last here. Use {remedy}, or set "
            f"image_shape={shape} if that really is (height, width, channels)."
        )


def as_images(X: ImageBatch, image_shape: Shape | None = None) -> Images:
    """Wrap any form of images, with no decision yet on their range and channels."""
    items, shape = to_array(X), check_image_shape(image_shape)
    check = check_pictures if items.dtype == object else check_stack
    return Images(check(items, shape))


def check_stack(X: Array, shape: Shape | None) -> Array:
    """View an array of numbers as (n, H, W, C)."""
    what = f"X of shape {X.shape}"
    if 0 in X.shape:
        raise ValueError(f"{what} has no pixels.")
    if shape is not None:
        fits = X.shape[1] == math.prod(shape) if X.ndim == 2 else (*X.shape[1:], 1)[:3] == shape
        if not fits or X.ndim > 4:
            single = " It is a single image: pass [X]." if (*X.shape, 1)[:3] == shape else ""
            raise ValueError(f"{what} does not match image_shape={shape}.{single}")
        return X.reshape(len(X), *shape)
    if X.ndim == 2:
        return X[:, None, :, None]
    if X.ndim == 3:
        if X.shape[2] in _CHANNELS and X.shape[1] > 4:
            raise ValueError(
                f"{what} looks like a single image, but a batch is expected. Pass [X], or set "
                f"image_shape={X.shape[1:]} if these are {len(X)} narrow grey images."
            )
        return X[..., None]
    if X.ndim > 4:
        raise ValueError(f"{what} has too many axes. For video, use CNNClassifier(spatial_dims=3).")
    _check_channels_last(X.shape[1:], what, "X.transpose(0, 2, 3, 1)")
    return X


def check_pictures(items: Array, shape: Shape | None) -> Array:
    """Check a 1-D object array, and give its arrays a channel axis."""
    checked = items.copy()
    for index, item in enumerate(items):
        if _is_decodable(item):
            continue
        pixels = np.asarray(item) if is_picture(item) else np.empty(0)
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or not pixels.size:
            found = f"an array of {pixels.dtype}, {pixels.shape}" if pixels.ndim > 1 else repr(item)
            raise ValueError(
                f"Cannot use image {index}: expected a path, bytes, an open file, a PIL image, or "
                f"numbers of shape (height, width[, channels]); got {found[:80]}."
            )
        checked[index] = pixels = np.atleast_3d(pixels)
        if pixels.shape != shape:
            what = f"The shape {pixels.shape} of image {index}"
            _check_channels_last(pixels.shape, what, "image.transpose(1, 2, 0)")
    return checked
