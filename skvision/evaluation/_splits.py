"""The folds that all models share.

They are balanced over the `strata` of a `Target`: a value for each image, or an indicator matrix if
an image may be in several.
"""

from collections.abc import Iterable
from numbers import Integral
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator, StratifiedKFold, check_cv

from skvision._runtime.messages import collected_messages, note, warn
from skvision._runtime.targets import in_order, rarest_label
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows
from skvision.evaluation.targets._base import Target

Split: TypeAlias = tuple[Array, Array]
Folds: TypeAlias = "int | BaseCrossValidator | Iterable[Split]"


class NoFolds(ValueError):
    """There are too few images or groups to train on some and test on others."""


def numbered(values: Array) -> Array:
    """Number the distinct values from 0, in the order in which they first appear."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values.tolist()], int)


def _members(strata: Array) -> tuple[Array, Array]:
    """Pairs of an image and a stratum that it is in, both numbered from 0."""
    images, values = np.nonzero(strata) if strata.ndim == 2 else (np.arange(len(strata)), strata)
    return images, np.unique(values, return_inverse=True)[1]


def rarest_stratum(strata: Array) -> Array:
    """One stratum for each image, numbered from 0: the rarest of those that it is in."""
    return np.unique(rarest_label(strata) if strata.ndim == 2 else strata, return_inverse=True)[1]


def _deal_groups(strata: Array, groups: Array, count: int, seed: int) -> Array:
    """Each image's fold. Largest first, a group goes to the fold with the least of its strata.

    StratifiedGroupKFold does the same, but takes a millisecond a group, and a single pair of
    copies makes a group of every image. It also allows only one stratum for an image.
    """
    images, codes = _members(strata)
    shares = sparse.coo_matrix((1 / np.bincount(codes)[codes], (groups[images], codes))).tocsr()
    sizes = np.bincount(groups)
    # Where strata overlap, the rare ones are placed first (Sechidis and others, 2011).
    urgency = np.ravel(shares.power(2).sum(axis=1)) if strata.ndim == 2 else sizes
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), -urgency))
    held, filled = np.zeros((shares.shape[1], count)), np.zeros(count)
    fold_of = np.empty(len(sizes), int)
    for group in order:
        entries = slice(shares.indptr[group], shares.indptr[group + 1])
        own, share = shares.indices[entries], shares.data[entries]
        overlap = (share @ held[own]).round(15)
        fold_of[group] = fold = np.lexsort((filled, overlap))[0]  # a tie goes to the emptiest
        held[own, fold] += share
        filled[fold] += sizes[group]
    return fold_of[groups]


def stratified(strata: Array, groups: Array | None, count: int, seed: int) -> list[Split]:
    """Shuffled, stratified folds that keep groups whole; fewer if the data allows no more."""
    codes, units = _members(strata)[1], np.arange(len(strata)) if groups is None else groups
    count = min(count, int(np.bincount(codes).max()), len(set(units)))
    if count < 2:
        raise NoFolds("Cross-validation needs two images of some class, and two groups if any.")
    if groups is not None or strata.ndim == 2:
        folds = _deal_groups(strata, numbered(units), count, seed)
        return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(count)]
    with collected_messages(hold=True):  # of small classes, which `own_splits` words better
        return list(StratifiedKFold(count, shuffle=True, random_state=seed).split(codes, codes))


def enough_folds(splits: list[Split], strata: Array, groups: Array | None) -> list[Split]:
    """The first folds that test 20 groups, and 1,000 images with 100 of each stratum, or all."""
    images, codes = _members(strata)
    for count in range(1, len(splits)):
        rows = np.concatenate([test for _, test in splits[:count]])
        fewest = np.bincount(codes, np.isin(images, rows)).min()
        has_groups = groups is None or len(set(groups[rows].tolist())) >= 20
        if has_groups and len(rows) >= 1000 and fewest >= 100:
            return splits[:count]
    return splits


def is_count(cv: Folds) -> bool:
    """Whether `cv` leaves the choice of the folds to us."""
    return isinstance(cv, Integral | float | str)


def given_splits(cv: Folds, X: Rows, y: Array, groups: Array | None) -> list[Split]:
    """The user's splits, as indices."""
    rows, splits = np.arange(len(y)), check_cv(cv, y, classifier=True).split(X, y, groups)
    found = [(rows[train], rows[test]) for train, test in splits]
    if not found or not all(len(train) and len(test) for train, test in found):
        raise ValueError("cv must give splits that have both training and test images.")
    return found


def own_splits(
    count: int, y: Array, groups: Array | None, seed: int, target: Target
) -> list[Split]:
    """Stratified folds, and a warning of classes that are too small for them."""
    folds = stratified(target.strata(y), groups, count, seed)
    # A class of one image cannot be trained on and tested, which has a warning of its own.
    if small := [label for label, size in target.counts(y).items() if 1 < size < count]:
        one, many = ("label", "labels") if y.ndim == 2 else ("class", "classes")
        some = f"1 {one} has" if len(small) == 1 else f"{len(small)} {many} have"
        warn(
            f"{some} fewer images than the {count} folds, so the recall of these labels is very "
            f"uncertain: {first_few(small)}."
        )
    if len(folds) < count:
        note(f"The data allows only {len(folds)} folds, not {count}.")
    return folds


def warn_of_untrained_classes(y: Array, y_test: Array, splits: list[Split], target: Target) -> None:
    """Say which classes are tested by a split that does not train on them."""
    counts = target.counts
    lacking = (counts(y_test[test]).keys() - counts(y[train]).keys() for train, test in splits)
    if unknown := in_order(set().union(*lacking)):
        which = "The training set" if len(splits) == 1 else "The training set of some fold"
        warn(
            f"{which} lacks these test classes, which no model can get right: "
            f"{first_few(unknown)}. Add images of them, or leave them out."
        )


def subsample(train: Array, y: Array, size: int, seed: int, groups: Array | None = None) -> Array:
    """A stratified part of a training set, with every class first. Smaller parts lie in larger.

    With `groups` it takes one whole group after another, as if fewer had been collected.
    """
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(train)
    _, firsts, codes, counts = np.unique(
        y[shuffled], return_index=True, return_inverse=True, return_counts=True
    )
    units = np.arange(len(train))
    if groups is not None:
        units = numbered(groups[shuffled])
        units = rng.permutation(units.max() + 1)[units]
    # A group is dealt with the rarest class that it holds.
    rarest_first = np.argsort(counts[codes], kind="stable")
    kinds = codes[rarest_first][np.unique(units[rarest_first], return_index=True)[1]]
    places = np.empty(len(kinds))
    for code, count in enumerate(np.bincount(kinds).tolist()):
        places[kinds == code] = np.arange(count) / max(count, 1)
    places = places[units]
    places[firsts] = -1
    return np.sort(shuffled[np.lexsort((units, places))[:size]])


def places_in_class(y: Array, seed: int) -> Array:
    """Number the images of each class from 0, in a random order."""
    codes = np.unique(y, return_inverse=True)[1]
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), codes))
    places = np.empty(len(y), int)
    places[order] = np.arange(len(y)) - np.searchsorted(codes[order], codes[order])
    return places


def sample_rows(rows: Array, y: Array, size: int, seed: int) -> Array:
    """About so many of these rows, or all if they are fewer. Smaller samples lie in larger ones.

    Classes keep their shares, but a rare one gets enough images to be trained on and tested.
    """
    if len(rows) <= size:
        return rows
    _, codes, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
    fewest = max(4, size // (10 * len(counts)))
    wanted = np.maximum(np.rint(counts * size / len(rows)), fewest)
    return rows[places_in_class(codes, seed) < wanted[codes]]
