"""Loading whatever the command line calls DATA."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.utils import Bunch

from skvision._runtime.docstrings import documented
from skvision._runtime.messages import note
from skvision._runtime.targets import TargetKind
from skvision._runtime.text import first_few
from skvision._runtime.types import Seed, StrPath
from skvision.datasets._finish import finish
from skvision.datasets._listing import Column, Listing, OnError, Reading, by_column, option
from skvision.datasets._loaders import LOADERS, existing
from skvision.datasets._walk import other_entries
from skvision.datasets.folders._splits import list_splits
from skvision.datasets.standard._arrays import list_arrays
from skvision.datasets.standard._cifar import load_cifar10, load_cifar100
from skvision.datasets.standard._idx import find_idx, load_fashion_mnist, load_mnist
from skvision.datasets.standard._imagenet import load_imagenet
from skvision.datasets.tables._groups import groups_in_columns
from skvision.datasets.tables._rows import TABLE_ENDINGS
from skvision.datasets.tables._table import list_table

_STANDARD: dict[str, Callable[..., Bunch]] = {
    "mnist": load_mnist,
    "fashion-mnist": load_fashion_mnist,
    "cifar10": load_cifar10,
    "cifar100": load_cifar100,
    "imagenet": load_imagenet,
}


def _standard(name: str, path: StrPath | None) -> dict[str, Listing]:
    if name == "imagenet" and path is None:
        raise ValueError("ImageNet cannot be downloaded. Name its folder: imagenet:FOLDER.")
    splits, missing = {}, []
    for subset in ("train", "val" if name == "imagenet" else "test"):
        try:
            data = _STANDARD[name](path, subset=subset)
        except FileNotFoundError as error:
            missing.append(error)
            continue
        by_name = name in ("fashion-mnist", "cifar10", "cifar100")
        y = data.target_names[data.target] if by_name else data.target
        splits[subset] = Listing(existing(path or "."), data.data, y)
    if not splits:
        raise missing[0]
    first, *others = splits.values()
    if missing and name != "imagenet":
        note(f"Only one split of the data set was found, so it is used alone. {missing[0]}")
    if not others or (name == "imagenet" and np.array_equal(first.X, others[0].X)):
        return {"train": first}
    return splits


def _kind(path: Path) -> str | None:
    """The standard format that a file or folder is in, if any."""
    names = {it.name for it in (path, *(other_entries(path) if path.is_dir() else ()))}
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
    has_idx = path.is_dir() and any(find_idx(path, it, "images") for it in ("train", "test"))
    return "mnist" if has_idx else None


def _list(source: str, reading: Reading) -> dict[str, Listing]:
    if source == "digits" and not Path(source).exists():
        digits = load_digits()
        images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
        return {"train": Listing(Path(source), images, digits.target)}
    name, _, place = source.partition(":")
    name = name.lower().replace("_", "-").replace("cifar-", "cifar")
    if name in _STANDARD and not Path(source).exists():
        return _standard(name, place or None)
    path = existing(source)
    if kind := _kind(path):
        return _standard(kind, path)
    if path.is_dir():
        return list_splits(path, reading)
    if path.suffix.lower() == ".npz":
        return list_arrays(path)
    if path.suffix.lower() in TABLE_ENDINGS:
        return by_column(list_table(path, reading))
    raise ValueError(
        f"{path} is not a folder, a label table (.csv, .txt, .jsonl) or an .npz file. Unpack "
        "it if it is an archive, or save it as CSV if it is a spreadsheet."
    )


def _refuse_unused_options(source: str, listings: list[Listing], reading: Reading) -> None:
    """Raise for an argument that would have no effect, such as a column without a table."""
    names, kind = [], "is read without a table"
    if all(listing.table is None for listing in listings):
        names += ["file_column", "label_column", "group_column", "split_column", "image_folder"]
    if all(listing.X.ndim > 1 for listing in listings):
        names, kind = [*names, "label_pattern", "group_pattern", "extension"], "holds arrays"
    if unused := [option(name) for name in names if getattr(reading, name) is not None]:
        raise ValueError(
            f"{source} {kind}, so these arguments have no effect: {first_few(unused, 8)}."
        )


def read_splits(
    source: str, reading: Reading, test: str | None = None, test_images: str | None = None
) -> tuple[dict[str, Bunch], Callable[[], str | None]]:
    """Load the splits of `source`, with the last split of `test` as its test split.

    Also return a function that describes any column of a table that marks hidden groups.
    """
    splits = _list(source, reading)
    if test is not None:
        given = _list(test, replace(reading, image_folder=test_images or reading.image_folder))
        name, listing = given.popitem()
        listing.notes += ["--test replaces the test split"] if "test" in splits else []
        listing.notes += [f"only the {name} split of --test is used"] if given else []
        splits["test"] = listing
    _refuse_unused_options(source, list(splits.values()), reading)
    loaded = finish(splits, reading)
    columns = [listing.columns for listing in splits.values()]
    return loaded, partial(groups_in_columns, loaded.values(), columns, reading)


@documented(LOADERS)
def load_splits(
    source: StrPath,
    *,
    file_column: Column = None,
    label_column: Column = None,
    group_column: Column = None,
    split_column: Column = None,
    groups: bool = True,
    image_folder: StrPath | None = None,
    encoding: str | None = None,
    label_pattern: str | None = None,
    group_pattern: str | None = None,
    extension: str | None = None,
    max_per_class: int | None = None,
    random_state: Seed = 0,
    on_error: OnError = None,
    target: TargetKind | None = None,
) -> dict[str, Bunch]:
    """Load any data set that the command line accepts, keeping its splits apart.

    Parameters
    ----------
    source : str or path-like
        A folder of class folders; a folder of splits, such as ``Training`` and ``seg_test``, that
        hold class folders or have a table each; a label table; an ``.npz`` file; IDX or CIFAR
        files; or "digits", "mnist", "fashion-mnist", "cifar10", "cifar100" or "imagenet", all but
        the first with an optional ":PATH". Patterns are searched below each split's folder.
    {file_column, label_column, group_column, split_column, groups}
    {image_folder, encoding, label_pattern, group_pattern, extension}
    {max_per_class, random_state, on_error, target}

    Returns
    -------
    dict of Bunch
        Under "train" and, where they exist and have labels, "val" and "test"; a source without
        splits is all "train". Each Bunch is like that of `load_image_table`, except that ``data``
        holds the pixels if the source holds arrays. Several labels have the same columns in all.

    Notes
    -----
    Splits are recognised by the words in their names: train, training and trainval; val, valid,
    validation, dev and eval; test, testing and holdout. So ``seg_test`` and ``test1`` are splits,
    also when doubled as ``train/train``, or wrapped in a folder of their own. A lone ``train``
    beside ``car`` is a class. Of ``train`` and ``train_masks``, the plainer name is the split, and
    beside ``train`` and ``val``, a ``test_old`` or ``test2`` is left out.

    If class folders and a table beside them disagree, the table counts if its header names the
    labels. If they differ only in names, as ``cat`` and ``0``, every split gets the train
    split's names. An ``.npz`` file may unpack to 32 GiB, and its pickles are never loaded.

    A table's split is a column whose cells name the splits, or a flag such as ``is_train``,
    ``test`` or ``holdout``. ``is_valid`` counts if it marks at most half of the rows; otherwise it
    is about quality. Rows that name no split are left out, or are the train split if no row says
    "train". Several splits, or a column ``split`` of numbers, are an error.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from skvision.datasets import load_splits
    >>> with tempfile.TemporaryDirectory() as root:
    ...     for name in ("Training/cat", "Training/dog", "Testing/dog"):
    ...         pathlib.Path(root, name).mkdir(parents=True)
    ...         Image.new("RGB", (8, 8)).save(pathlib.Path(root, name, "1.png"))
    ...     {name: split.target.tolist() for name, split in load_splits(root).items()}
    {'train': ['cat', 'dog'], 'test': ['dog']}
    """
    splits, find_groups = read_splits(os.fspath(source), Reading.from_arguments(locals()))
    if text := find_groups():
        raise ValueError(text)
    return splits
