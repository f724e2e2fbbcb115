"""Opening whatever the command line calls DATA."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.utils import Bunch

from skvision._runtime.types import Array, StrPath
from skvision.datasets._bunch import existing
from skvision.datasets._cifar import load_cifar10, load_cifar100
from skvision.datasets._folder import OnError, entries, load_image_folder
from skvision.datasets._idx import find_idx, load_fashion_mnist, load_mnist
from skvision.datasets._imagenet import load_imagenet
from skvision.datasets._table import load_image_table

_STANDARD: dict[str, Callable[..., Bunch]] = {
    "mnist": load_mnist,
    "fashion-mnist": load_fashion_mnist,
    "cifar10": load_cifar10,
    "cifar100": load_cifar100,
    "imagenet": load_imagenet,
}
_TESTS = ("test", "val", "valid", "validation")


class Part(NamedTuple):
    """Images, their labels, and any groups."""

    X: Array
    y: Array
    groups: Array | None = None


def _standard(name: str, path: StrPath | None) -> list[Part]:
    if name == "imagenet" and path is None:
        raise ValueError("ImageNet cannot be downloaded. Name its folder: imagenet:FOLDER.")
    parts, missing = [], []
    for subset in ("train", "val" if name == "imagenet" else "test"):
        try:
            data = _STANDARD[name](path, subset=subset)
        except FileNotFoundError as error:
            missing.append(error)
            continue
        by_name = name in ("fashion-mnist", "cifar10", "cifar100")
        parts.append(Part(data.data, data.target_names[data.target] if by_name else data.target))
    if not parts:
        raise missing[0]
    if missing and name != "imagenet":
        warnings.warn(f"Only one part of the data set is used. {missing[0]}", stacklevel=2)
    return parts[:1] if name == "imagenet" and np.array_equal(parts[0].X, parts[-1].X) else parts


def _kind(path: Path) -> str | None:
    """The standard format that a file or folder is in, if any."""
    names = {path.name} | ({entry.name for entry in entries(path)} if path.is_dir() else set())
    for classes, marks in (
        (100, {"meta", "fine_label_names.txt"}),
        (10, {"batches.meta", "batches.meta.txt"}),
    ):
        official = {
            f"cifar-{classes}-{end}" for end in ("binary", "python", "batches-bin", "batches-py")
        }
        packed = {f"{name}.tar.gz" for name in official}
        if names & (official | packed) or any((path / mark).is_file() for mark in marks):
            return f"cifar{classes}"
    has_idx = path.is_dir() and any(
        find_idx(path, subset, "images") for subset in ("train", "test")
    )
    return "mnist" if has_idx else None


def open_data(data: str | None, on_error: OnError = None, **table_options: Any) -> list[Part]:
    """Return one part, or a training part and a test part."""
    if data is None or (data == "digits" and not Path(data).exists()):
        digits = load_digits()
        return [Part(np.rint(digits.images * (255 / 16)).astype(np.uint8), digits.target)]
    name, _, place = data.partition(":")
    name = name.lower().replace("_", "-").replace("cifar-", "cifar")
    if name in _STANDARD and not Path(data).exists():
        return _standard(name, place or None)
    path = existing(data)
    if kind := _kind(path):
        return _standard(kind, path)
    if path.is_file():
        if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise ValueError(
                f"{path} is no folder or label table (.csv). Unpack it, or save it as CSV."
            )
        table: Bunch = load_image_table(path, on_error=on_error, **table_options)
        return [Part(table.data, table.target, table.groups)]

    def has_classes(folder: StrPath) -> bool:
        return any(Path(entry).is_dir() for entry in entries(folder))

    inner = {entry.name.lower(): entry.path for entry in entries(path) if Path(entry).is_dir()}
    splits = [
        inner[name] for name in ("train", *_TESTS) if name in inner and has_classes(inner[name])
    ]
    is_split = "train" in inner and splits[:1] == [inner["train"]]
    # "train" may be a class beside "car"; then the others hold images themselves.
    if is_split and len(splits) == 1 and set(inner) - {"train", *_TESTS}:
        is_split = False
    folders = splits[:2] if is_split else [path]
    return [
        Part(*load_image_folder(folder, return_X_y=True, on_error=on_error)) for folder in folders
    ]


def joined(parts: list[Part]) -> Part:
    """Put a split together again, for cross-validation."""
    if len(parts) == 1:
        return parts[0]
    return Part(np.concatenate([p.X for p in parts]), np.concatenate([p.y for p in parts]))
