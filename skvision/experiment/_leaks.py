"""Copies and groups: keeping them within one fold, and noticing when they cross a split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skvision._runtime.messages import warn
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.checking import Copies, group_name, without_backdrops
from skvision.evaluation import Split, numbered


class Grouping(NamedTuple):
    """What must stay within one fold."""

    groups: Array | None  # None if any image may go anywhere
    has_copies: bool  # whether copies were joined to the user's groups
    falls_short: bool = False  # whether some were not, because they would join too much
    note: str = ""  # for a user whose folds follow these groups


def join_groups(groups: Array | None, copies: Array) -> Array:
    """Number the images so that two share a number if a chain of groups and copies links them."""
    copies = numbered(copies)
    if groups is None:
        return copies
    groups = numbered(groups) + len(copies)
    links = sparse.coo_matrix((np.ones(len(copies)), (copies, groups)), (2 * len(copies),) * 2)
    return numbered(connected_components(links, directed=False)[1][copies])


def _largest_shares(y: Array, groups: Array) -> Array:
    """For each class, the share of its images that lie in its largest group."""
    codes = np.unique(y, return_inverse=True)[1]
    counts = sparse.coo_matrix((np.ones(len(y)), (codes, groups))).tocsr()
    return counts.max(axis=1).toarray().ravel() / np.bincount(codes)


def _leaves_usable_folds(y: Array, before: Array, after: Array) -> bool:
    """Whether with coarser groups most classes can still be both trained on and tested."""
    largest_before, largest = np.bincount(before).max(), np.bincount(after).max()
    swallows_data = largest == len(y) or largest > max(len(y) / 2, 1.5 * largest_before)
    swallowed = (_largest_shares(y, after) > 0.9) & (_largest_shares(y, before) <= 0.9)
    return not swallows_data and bool(swallowed.mean() < 1 / 3)


def groups_with_copies(y: Array, groups: Array | None, copies: Copies | None) -> Grouping:
    """Join the user's groups with the copies, as far as that leaves usable folds."""
    if copies is None:
        return Grouping(groups, has_copies=False)
    copies, recurring = without_backdrops(copies, y, groups)
    grouping = _as_far_as_usable(y, groups, copies)
    return grouping._replace(note=f"{recurring} {grouping.note}".strip())


def _as_far_as_usable(y: Array, groups: Array | None, copies: Copies) -> Grouping:
    """If near-copies join too much, identical images alone are tried, and then none."""
    own = np.arange(len(y)) if groups is None else numbered(groups)
    refused = None
    for sets in (copies.groups, copies.identical):
        joined = join_groups(groups, sets)
        if joined.max() == own.max():  # these copies join nothing new
            grouping = Grouping(groups, has_copies=False)
            break
        if _leaves_usable_folds(y, own, joined):
            grouping = Grouping(joined, has_copies=True)
            break
        refused = joined if refused is None else refused
    else:
        grouping = Grouping(groups, has_copies=False)
    if refused is not None:
        kept = "only identical images are" if grouping.has_copies else "they are not"
        note = (
            f"Keeping copies together would leave no usable folds: it makes {refused.max() + 1:,} "
            f"groups, the largest with {np.bincount(refused).max():,} of the {len(y):,} images. A "
            f"fixed camera or a watermark can cause that. So {kept} kept together."
        )
        return grouping._replace(falls_short=True, note=note)
    if grouping.has_copies:
        sizes = np.bincount(copies.groups)
        count = int(np.count_nonzero(sizes > 1))
        note = (
            f"{sizes[sizes > 1].sum():,} images are copies or near-copies of others, in "
            f"{count:,} set{'s' * (count != 1)}. Each set is kept within one fold. "
            "'skvision check' lists them."
        )
        return grouping._replace(note=note)
    return grouping


def units_of_test_set(y: Array, groups: Array | None, copies: Copies | None) -> Array | None:
    """What counts as one piece of evidence in a test set: a group, or a set of copies."""
    grouping = groups_with_copies(y, groups, copies)
    if copies is None:
        return grouping.groups
    copies, recurring = without_backdrops(copies, y, groups)
    if recurring:
        warn(
            "One picture recurs in nearly a whole test class, or in many groups, as a fixed "
            "camera's empty frames do. Those images count as independent. If they are copies, "
            "every score is less sure than it seems."
        )
    if not grouping.falls_short:
        return grouping.groups
    units, all_joined = join_groups(groups, copies.identical), join_groups(groups, copies.groups)
    if all_joined.max() < units.max():
        warn(
            f"The {len(y):,} test images form only {all_joined.max() + 1:,} sets of near-copies. A "
            "fixed camera or a watermark can cause that, so they count as independent. If they are "
            "copies, every score is less sure than it seems."
        )
    return units


def part_of(copies: Copies | None, rows: slice | Array) -> Copies | None:
    """The copies among some of the images."""
    return None if copies is None else Copies(copies.identical[rows], copies.groups[rows])


def _partners(train_sets: Array, test_sets: Array, splits: Sequence[Split]) -> Array:
    """For each test image of each split, a training image of the same set, or -1."""
    found = []
    for train, test in splits:
        member = np.full(max(train_sets.max(), test_sets.max()) + 1, -1)
        member[train_sets[train]] = train
        found.append(member[test_sets[test]])
    return np.concatenate(found)


def copies_across(train: Copies, test: Copies, splits: Sequence[Split]) -> Array:
    """For each test image of each split, the index of a copy in its training set, or -1."""
    identical = _partners(train.identical, test.identical, splits)
    return np.where(identical >= 0, identical, _partners(train.groups, test.groups, splits))


def note_copies_across(train: Copies, test: Copies, splits: Sequence[Split]) -> None:
    """Say how many test images have a copy in their training set."""
    identical = _partners(train.identical, test.identical, splits)
    copy_of = copies_across(train, test, splits)
    tested = np.concatenate([rows for _, rows in splits])
    n_leaked, n_identical = (len(set(tested[found >= 0])) for found in (copy_of, identical))
    if n_leaked:
        kind = "an identical duplicate" if n_identical == n_leaked else "a copy or a near-copy"
        text = (
            f"{n_leaked} test images have {kind} among the training images; this leak flatters "
            "every score. 'skvision check' or check_dataset lists them."
        )
        if (copy_of >= 0).all() and n_identical < n_leaked:
            text += " That is all of them, as can happen with a fixed camera or a watermark."
        warn(text)


def note_groups_across(train: Array | None, test: Array | None, splits: Sequence[Split]) -> None:
    """Say which of the user's groups stand on both sides of a split."""
    if train is None or test is None:
        return
    train, test = (np.array([group_name(it) for it in part.tolist()]) for part in (train, test))
    shared = {name for rows, others in splits for name in set(train[rows]) & set(test[others])}
    if shared:
        warn(
            f"{len(shared):,} groups have images in both the training and the test set, which "
            f"flatters every score: {first_few(sorted(map(str, shared)))}."
        )


def note_rows_across(splits: Sequence[Split]) -> None:
    """Say if the user's splits test the very rows that they train on."""
    if both := {row for train, test in splits for row in np.intersect1d(train, test).tolist()}:
        warn(
            f"cv tests {len(both):,} images in a split that also trains on them, which flatters "
            "every score."
        )
