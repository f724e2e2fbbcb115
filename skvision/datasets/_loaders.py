"""What all loaders share: the text of their docstrings, their paths and their result."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from sklearn.utils import Bunch

from skvision._runtime.docstrings import entries
from skvision._runtime.targets import TargetKind, in_order
from skvision._runtime.types import Array, StrPath

Loaded: TypeAlias = Bunch | tuple[Array, Array]  # the pair with `return_X_y`

LOADERS = entries(r"""
    return_X_y : bool, default=False
        Return ``(data, target)`` in place of a Bunch.
    subset : {"train", "test"}, default="train"
        Which split of the data set to load.
    target : {"class", "labels", "number"}, optional
        What each image has: one class, any number of labels, or a number. By default the labels
        decide, and an error says when they are ambiguous.
    file_column : str or int, optional
        A table's column of file names: its name, or its number from 0. It is needed only if the
        header and the cells are ambiguous. If each row has several images, name their columns as
        "left,right"; the images of one row then form a group.
    label_column : str or int, optional
        A table's column of labels: its name, or its number from 0. Columns of 0 and 1, one for each
        class or label, are named together, as "cat,dog,fox".
    group_column : str or int, optional
        A table's column that marks images that belong together, such as one patient's. By default
        it is a column named "group", or after a patient, subject, slide, video or the like. Any
        other column whose images look alike and share their label is then an error.
    split_column : str or int, optional
        A table's column that says "train", "val" or "test", or a flag such as "is_test". By
        default it is found, or else the images' folders say it. "none" makes all rows one split.
    groups : bool, default=True
        False declares the images independent, so that no groups are looked for in a table, or in
        the ``PatientID`` of DICOM files.
    image_folder : str or path-like, optional
        The folder in which a table's file names are looked up; by default the table's own.
    encoding : str, optional
        A table's encoding, such as "cp1251", unless it is UTF-8, UTF-16 or Windows-1252.
    on_error : {"raise", "skip"}, optional
        Decode every file now, and raise an error for bad ones or leave them out. By default no
        file is decoded until an estimator needs it. "skip" also leaves out a table's rows whose
        file or label is missing.
    label_pattern : str, optional
        A regular expression that is searched in each path below the images' folder, written with
        ``/``. Its first group is the label, and no class folders are needed: ``r"(cat|dog)\."``
        reads ``cat.0.jpg``. A path without a match is an error, unless `on_error` is "skip".
    group_pattern : str, optional
        A regular expression whose first group marks images that belong together, such as
        ``r"patient(\d+)"``. Every path must match.
    extension : str, optional
        Use only files with these extensions, such as "bmp" or "jpg,jpeg".
    max_per_class : int, optional
        Take a random sample of at most this many images of each class, in each split. With several
        labels an image counts under its rarest one, and numbers count by decile.
    random_state : int, RandomState or None, default=0
        Fixes the sample that `max_per_class` takes.
""") | {
    "listed images": """\
Bunch
    ``data`` (also as ``images``), the paths, of shape (n_images,); ``target_kind``, which is
    "class", "labels" or "number"; ``target``, accordingly the class names (n_images,), an indicator
    matrix (n_images, n_labels) or floats (n_images,); ``target_names``, the sorted classes, the
    label of each column, or the number's name, which comes with ``target_unit``; ``groups``, of
    shape (n_images,), or None; ``notes``, phrases that say how the data was read; and ``left_out``,
    a dict of what was skipped, with the reason for each.""",
    "download": """\
By default the data set is downloaded, checked and cached, which needs the ``download``
extra. The environment variable ``SKVISION_DATA`` moves the cache.""",
}


def standard_set(shape: str) -> dict[str, str]:
    """The docstring entry for a loader whose images are arrays of this shape."""
    return {
        "loaded images": f"""\
Bunch
    ``data`` (also as ``images``), uint8 of shape (n_images, {shape}); ``target``, integers of
    shape (n_images,); ``target_names``, the name of each integer."""
    }


def existing(path: StrPath) -> Path:
    """Make a path absolute, so that it stays valid in workers and after a change of directory."""
    full = Path(path).expanduser().absolute()
    if not full.exists():
        raise FileNotFoundError(f"There is no file or folder {full}.")
    return full


def labelled(
    X: Array,
    y: Array,
    return_X_y: bool,
    target_names: Sequence[str] | None = None,
    kind: TargetKind = "class",
    **more: object,
) -> Loaded:
    """Return ``(X, y)``, or a Bunch in which `data` and `images` are both `X`."""
    if return_X_y:
        return X, y
    names = in_order(y.tolist()) if target_names is None else target_names
    return Bunch(data=X, images=X, target=y, target_names=np.array(names), target_kind=kind, **more)
