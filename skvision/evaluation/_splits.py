"""The folds that all models share, and what is wrong with them."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

import numpy as np
from sklearn.model_selection import (
    BaseCrossValidator,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from skvision._runtime.fingerprint import fingerprint
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows
from skvision._runtime.validation import check_integer
from skvision.images import content_hash, is_path

Split: TypeAlias = tuple[Array, Array]
Folds: TypeAlias = "int | BaseCrossValidator | Iterable[Split]"


def stratified(y: Array, groups: Array | None, count: int, seed: int) -> list[Split]:
    """Shuffled, stratified folds that keep groups whole; fewer if the data allows no more."""
    codes = np.unique(y, return_inverse=True)[1]
    count = min(count, np.bincount(codes).max(), len(y) if groups is None else len(set(groups)))
    if count < 2:
        raise ValueError("Cross-validation needs two images of some class, and two groups if any.")
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of small classes
        folds = kind(count, shuffle=True, random_state=seed).split(codes, codes, groups)
        return [(train, test) for train, test in folds if len(test)]


def make_splits(cv: Folds, X: Rows, y: Array, groups: Array | None, seed: int) -> list[Split]:
    """The splits that `cv` describes."""
    if not isinstance(cv, Integral | float | str):
        splits = check_cv(cv, y, classifier=True).split(X, y, groups)
        return [(np.arange(len(y))[train], np.arange(len(y))[test]) for train, test in splits]
    check_integer("cv (unless a splitter)", cv, 2)
    count = int(cv)
    folds = stratified(y, groups, count, seed)
    classes, counts = np.unique(y, return_counts=True)
    if small := classes[counts < count].tolist():
        warnings.warn(
            f"{len(small)} classes have fewer images than the {cv} folds, so some folds cannot "
            f"test them: {first_few(small)}.",
            stacklevel=3,
        )
    if len(folds) < count:
        warnings.warn(f"The data allows only {len(folds)} folds, not {cv}.", stacklevel=3)
    return folds


def subsample(train: Array, y: Array, size: int, seed: int) -> Array:
    """A stratified part of a training set, with every class first. Smaller parts lie in larger."""
    shuffled = np.random.default_rng(seed).permutation(train)
    codes, places = np.unique(y[shuffled], return_inverse=True)[1], np.empty(len(train))
    for code, count in enumerate(np.bincount(codes)):
        places[codes == code] = np.arange(count) / count
    return np.sort(shuffled[np.argsort(places, kind="stable")[:size]])


def image_hashes(X: Rows) -> list[str] | None:
    """A hash of each image's file or pixels; None if `X` is a table of features."""
    if not isinstance(X, np.ndarray) or not (X.ndim > 2 or (X.ndim == 1 and X.dtype == object)):
        return None
    return [
        fingerprint(item)
        if is_path(item) and not Path(item).expanduser().is_file()
        else content_hash(item)
        for item in X
    ]


def warn_of_leaks(
    train_hashes: list[str] | None, test_hashes: list[str] | None, splits: list[Split]
) -> None:
    """Warn if a test image also stands in the training set that goes with it."""
    if train_hashes is None or test_hashes is None:
        return
    leaked: set[int] = set()
    for train, test in splits:
        seen = {train_hashes[index] for index in train}
        leaked.update(index for index in test if test_hashes[index] in seen)
    if leaked:
        warnings.warn(
            f"{len(leaked)} test images have an identical duplicate among the training images; "
            "this leak flatters every score. 'skvision check' or check_dataset lists them.",
            stacklevel=3,
        )
