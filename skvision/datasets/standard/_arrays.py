"""Arrays in an .npz file, as MedMNIST and Keras save them."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision._runtime.validation import refuse_missing
from skvision.datasets._listing import Listing, join_labels
from skvision.datasets._words import SPLITS, split_named, words

_MOST_BYTES = 2**35
_ROLES = {
    "images": {"x", "images", "image", "imgs", "img", "data"},
    "labels": {"y", "labels", "label", "target", "targets"},
    "groups": {"groups", "group"},
}


def _read(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise ValueError("it is over the limit of 32 GiB")
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays.files}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = "it holds Python objects, and pickles are never loaded"
        cause = cause if "pickle" in str(error) else str(error)
        raise ValueError(f"{path} cannot be read as plain arrays: {cause}.") from error


def _column(values: Array, count: int, name: str) -> Array:
    """One label or group for each image, from a column or from an indicator matrix."""
    if values.ndim not in (1, 2) or len(values) != count:
        raise ValueError(f"{name} has shape {values.shape}, but there are {count:,} images.")
    if values.ndim == 2 and values.shape[1] > 1:
        if not np.isin(values, (0, 1)).all():
            raise ValueError(f"{name} has several columns, so it must hold only 0 and 1.")
        if (values.sum(axis=1) != 1).any():
            return np.array([join_labels(map(str, np.flatnonzero(row))) for row in values], object)
        return values.argmax(axis=1)
    values = values.ravel().astype(str) if values.dtype.kind == "S" else values.ravel()
    refuse_missing(values, name)
    return values


def list_arrays(path: Path) -> dict[str, Listing]:
    """The splits of a file with arrays such as train_images and train_labels, or x and y."""
    arrays = _read(path)
    names: dict[tuple[str, str], str] = {}
    for name in arrays:
        said = {word for word in words(name) if not split_named(word)}
        for role in (role for role in _ROLES if said and said <= _ROLES[role]):
            first = names.setdefault((split_named(name) or "train", role), name)
            if first != name and not np.array_equal(arrays[first], arrays[name]):
                raise ValueError(f"{path} has both {first} and {name}. Save it with one of them.")
    splits = {}
    for split in SPLITS:
        if (split, "images") not in names or (split, "labels") not in names:
            continue
        X = arrays[names[split, "images"]]
        if X.ndim not in (2, 3, 4) or not X.size or X.dtype.kind not in "buif":
            raise ValueError(
                f"{names[split, 'images']} in {path} must be numbers of shape (n, H, W) or "
                f"(n, H, W, C); got {X.dtype} of shape {X.shape}."
            )
        columns = {
            role: _column(arrays[name], len(X), f"{path}: {name}")
            for role in ("labels", "groups")
            if (name := names.get((split, role), ""))
        }
        splits[split] = Listing(path, X, columns["labels"], columns.get("groups"))
    if not splits or ("train" not in splits and len(splits) > 1):
        raise ValueError(
            f"{path} needs arrays named as train_images and train_labels, or as x and y; it has "
            f"{first_few(list(arrays), 8)}."
        )
    first_split = next(iter(splits.values()))
    used = {name for (split, _), name in names.items() if split in splits}
    first_split.left_out = {name: "no labelled images" for name in arrays if name not in used}
    shape = first_split.X.shape
    if len(shape) == 4 and shape[1] == shape[2] == shape[3] > 4:
        raise ValueError(
            f"{path} seems to hold volumes, of shape {shape}. Save the planes that you want as "
            "(n, H, W), or pass the arrays to an estimator in Python, which reads them as bands."
        )
    return splits if len(splits) > 1 else {"train": first_split}
