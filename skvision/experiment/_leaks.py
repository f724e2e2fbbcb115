"""Copies and groups: keeping them within one fold, and finding those that cross a split.

Both are given as a number for each image, which the images that belong together share.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skvision._runtime.types import Array
from skvision.evaluation import Split, numbered

_OF_A_CLASS = 0.9  # a group with more than this leaves its fold too little of the class to train on


def join_groups(groups: Array | None, copies: Array) -> Array:
    """Number the images so that two share a number if a chain of groups and copies links them."""
    copies = numbered(copies)
    if groups is None:
        return copies
    groups = numbered(groups) + len(copies)
    links = sparse.coo_matrix((np.ones(len(copies)), (copies, groups)), (2 * len(copies),) * 2)
    return numbered(connected_components(links, directed=False)[1][copies])


def separated(copies: Array, alone: Array) -> Array:
    """Give each image where `alone` is true a number of its own."""
    return np.where(alone, copies.max() + np.cumsum(alone), copies)


def _holders(codes: Array, groups: Array) -> Array:
    """For each class, the group that holds nearly all of it, or -1."""
    counts = sparse.coo_matrix((np.ones(len(codes)), (codes, groups))).tocsr()
    shares = counts.max(axis=1).toarray().ravel() / np.bincount(codes)
    return np.where(shares > _OF_A_CLASS, np.ravel(counts.argmax(axis=1)), -1)


def too_large_for_a_fold(codes: Array, groups: Array | None, copies: Array) -> Array:
    """For each image, whether its set of copies must be spread over the folds.

    A fixed camera's empty frames may be most of the data or of a class, and a title card may link
    all patients. The widest sets are given up first, so that the others still stay together.
    """
    codes = np.unique(codes, return_inverse=True)[1]
    own = np.arange(len(codes)) if groups is None else numbered(groups)
    largest, was_held = int(np.bincount(own).max()), _holders(codes, own) >= 0
    # Over half of the images, or all; but the user's own groups may be that large already.
    most = max(min(max(len(codes) / 2, 1.5 * largest), len(codes) - 1), largest)
    widths = np.bincount(np.unique(np.column_stack([copies, own]), axis=0)[:, 0])[copies]
    spread = np.zeros(len(codes), bool)
    while True:
        joined = join_groups(own, separated(copies, spread))
        is_large = np.bincount(joined)[joined] > most
        is_large |= np.isin(joined, _holders(codes, joined)[~was_held])
        causes = is_large & ~spread & (widths > 1)
        if not causes.any():
            return spread
        spread |= causes & (2 * widths > widths[causes].max())


def partners(train: Array, test: Array, splits: Sequence[Split]) -> Array:
    """For each test image of each split, a training image with the same number, or -1."""
    found = []
    for trained, tested in splits:
        member = np.full(max(train.max(), test.max()) + 1, -1)
        member[train[trained]] = trained
        found.append(member[test[tested]])
    return np.concatenate(found)
