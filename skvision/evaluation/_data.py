"""Labelled samples, in the one form that comparisons and training work on."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import _safe_indexing  # public, despite its name

from skvision._runtime.targets import TargetKind, has_several_columns
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows
from skvision.evaluation._splits import rarest_stratum
from skvision.evaluation.targets._base import Target
from skvision.evaluation.targets._one_class import OneClass
from skvision.evaluation.targets._reading import read_target
from skvision.images import SUFFIXES, holds_images, is_path, is_picture, to_array

Positive: TypeAlias = Hashable | Sequence[Hashable]  # a label, or several
TestSet: TypeAlias = tuple[Rows, ArrayLike] | tuple[Rows, ArrayLike, ArrayLike | None]

_FIRST_CELLS = 100  # those of a column that are inspected, since the first few may be empty


class Labelled(NamedTuple):
    """Samples, their targets, and any groups."""

    X: Rows
    y: Array
    groups: Array | None
    target: Target = OneClass()

    @property
    def strata(self) -> Array:
        """What splits and samples of these keep in proportion."""
        return self.target.strata(self.y)

    @property
    def stratum(self) -> Array:
        """One stratum for each sample, numbered from 0, for work that allows no more than one."""
        return rarest_stratum(self.strata)

    def part(self, rows: Array, columns: Array | None = None) -> Self:
        """Some of the samples. All of them are not copied.

        For a model with the tag ``pairwise``, `columns` are the rows that it is trained on.
        """
        if columns is None and np.array_equal(rows, np.arange(len(self.y))):
            return self
        X = _safe_indexing(self.X, rows)
        if columns is not None:
            X = _safe_indexing(np.asarray(X) if isinstance(X, list) else X, columns, axis=1)
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(X=X, y=self.y[rows], groups=groups)


class Independent(Labelled):
    """Samples that the user has declared independent, so that no groups are looked for."""


def checked_groups(groups: ArrayLike | None, y: Array, name: str = "groups") -> Array | None:
    """The user's groups as an array with an entry for each label."""
    if groups is None or groups is False:
        return None
    groups = np.asarray(groups)
    if groups.shape != y.shape[:1]:
        raise ValueError(f"{name} must have shape {y.shape[:1]}, like y; got {groups.shape}.")
    for index, group in enumerate(groups.tolist()):
        if group is None or str(group) == "<NA>" or group != group:  # NaN differs from itself
            raise ValueError(f"{name}[{index}] is missing. Give that image a group of its own.")
    return groups


def picture_columns(X: Rows) -> list[Array]:
    """The images in some data: all of it, or each column of a table that has some, or none."""
    is_array = hasattr(X, "to_numpy") or isinstance(X, np.ndarray | list | tuple)
    if sparse.issparse(X) or not (is_array or len(getattr(X, "shape", ())) > 2):
        return []
    try:
        cells = np.asarray(X)
    except (ValueError, TypeError, RuntimeError):  # rows of several lengths, or a tensor on a GPU
        return []
    if cells.ndim > 2:
        return [cells]
    if cells.dtype.kind not in "OUT":
        return []
    columns = list(cells.reshape(len(cells), -1).T)
    # The user's own pipeline may know where to find files that are named without their folder.
    found = list(filter(holds_images, columns)) or list(filter(_names_images, columns))[:1]
    if not found and cells.ndim == 1 and is_picture(cells[0]):
        found = [cells]
    return list(map(to_array, found))


def _names_images(column: Array) -> bool:
    first = next(filter(is_picture, column[:_FIRST_CELLS]), None)
    return is_path(first) and Path(first).suffix.lower() in SUFFIXES


def pictures_in(X: Rows) -> Array | None:
    """The first of the `picture_columns`, which stands for each sample in a report."""
    return next(iter(picture_columns(X)), None)


def _indexable(X: Rows) -> tuple[Rows, int]:
    """Make a batch of images an array, which is cheap to index. Also count the samples."""
    first = X if is_picture(X) and not hasattr(X, "shape") else None
    if isinstance(X, list | tuple) or np.ndim(X) == 1:
        first = next(iter(X), None)
    if is_picture(first):
        forms = {(it.shape, it.dtype) if isinstance(it, np.ndarray) else None for it in X}
        alike = isinstance(X, list | tuple) and len(forms) == 1 and None not in forms
        X = np.array(X) if alike else to_array(X)
    return X, X.shape[0] if hasattr(X, "shape") else len(X)


def training_set(
    X: Rows,
    y: ArrayLike,
    groups: ArrayLike | None,
    kind: TargetKind | None = None,
    names: Sequence[object] | Array | None = None,
) -> Labelled:
    """The images to train on, whose targets must differ. `names` are those of several labels."""
    X, count = _indexable(X)
    target, y = read_target(y, count, kind, names)
    if not target.can_be_learned(y):
        raise ValueError(
            f"Training needs two classes or values, but all training images have the label {y[0]}. "
            "If a test part holds the others, pool the parts with --cv 5, or load it alone."
        )
    return (Independent if groups is False else Labelled)(X, y, checked_groups(groups, y), target)


def held_out_set(
    test: TestSet, train: Labelled, names: Sequence[object] | Array | None = None
) -> Labelled:
    """The images to test on, with the training set's kind of target and some of its classes."""
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise ValueError("test must be a pair (X, y), or (X, y, groups).")
    (X, count), y, target = _indexable(test[0]), test[1], train.target
    if target.kind == "class" and has_several_columns(y):  # one-hot rows
        y = read_target(y, count, "class", names)[1]
    y = target.checked(y, count, "the test labels")
    classes = target.classes(y).tolist()
    if classes and set(classes).isdisjoint(target.classes(train.y).tolist()):
        raise ValueError(
            f"None of the test labels ({first_few(classes)}) occurs in the training set."
        )
    groups = test[2] if len(test) == 3 else None
    return Labelled(X, y, checked_groups(groups, y, "the test groups"), target)


def marked(labels: list[object], classes: Array, argument: str) -> Array:
    """Which classes these labels name. Text names a number too, since a flag's value is text."""
    names = [str(label) for label in classes.tolist()]
    found = np.zeros(len(classes), bool)
    for label in labels:
        matches = [label == it for it in classes.tolist()]
        if not any(matches) and str(label) not in names:
            raise ValueError(
                f"{argument} names {label!r}, but the classes are {first_few(names, 12)}."
            )
        found[matches.index(True) if any(matches) else names.index(str(label))] = True
    return found


def positive_classes(positive: Positive, classes: Array, may_be_all: bool = False) -> Array:
    """Which classes are positive. Some must be negative, unless they are several labels."""
    labels = list(positive) if isinstance(positive, list | tuple | set | np.ndarray) else [positive]
    names = set(map(str, classes.tolist()))

    def named_by(label: object) -> list[object]:
        """The text "a,b" names two classes, unless it is the name of one."""
        is_list = isinstance(label, str) and label not in names
        return [name.strip() for name in str(label).split(",")] if is_list else [label]

    found = marked([it for label in labels for it in named_by(label)], classes, "positive")
    if (found.all() and not may_be_all) or not found.any():
        raise ValueError(f"positive must name some of the classes, and not all; got {positive!r}.")
    return found
