"""Which images train and which test, so that no group or copy stands on both sides unsaid."""

from collections.abc import Sequence

import numpy as np

from skvision._runtime.messages import warn
from skvision._runtime.types import Array
from skvision.checking import Copies, without_blanks
from skvision.evaluation import (
    Labelled,
    Layout,
    NoFolds,
    Split,
    enough_folds,
    note_untrained_classes,
    own_splits,
    sample_rows,
)
from skvision.experiment import _leaks


class Design:
    """A training set and any test set, and what ties their images together.

    `copies` covers the images of `data`, and then those of `test`. One of `test_set`, `given` and
    `folds` makes the splits.
    """

    def __init__(
        self,
        data: Labelled,
        test: Labelled | None,
        copies: Copies | None,
        groups_copies: bool,
    ) -> None:
        if copies is not None and any(part.groups is not None for part in (data, test) if part):
            copies = without_blanks(copies)
        self._given, self._test = data, test
        self._copies = _leaks.part_of(copies, slice(len(data.y)))
        self._test_copies = _leaks.part_of(copies, slice(len(data.y), None)) if test else None
        self._grouping = _leaks.groups_with_copies(data.y, data.groups, self._copies)
        self._groups_copies, self._units, self._is_grouped = (
            groups_copies,
            self._grouping.groups,
            False,
        )
        self.ignores_copies = self._grouping.has_copies and not groups_copies
        self.data = data._replace(groups=self._grouping.groups) if groups_copies else data
        self.tested, self._tested_copies = data, self._copies  # what the splits' second rows mean
        if test is not None:
            self._test_split = np.arange(len(data.y)), np.arange(len(test.y))
            self._note_leaks(test, self._test_copies, [self._test_split])

    def test_set(self) -> list[Split]:
        """Train on all of the data, and test on the test set."""
        assert self._test is not None
        self.tested, self._tested_copies = self._test, self._test_copies
        if self._given.groups is not None and self._test.groups is None:
            warn(
                "The training images have groups, but the test images have none. Each counts as "
                "independent, so if several come from one source, every score is less sure than "
                "it seems."
            )
        self._units = _leaks.units_of_test_set(*self._test[1:], self._test_copies)
        return [self._test_split]

    def given(self, splits: list[Split]) -> list[Split]:
        """The user's splits stay as they are."""
        _leaks.note_rows_across(splits)
        self._note_leaks(self._given, self._copies, splits)
        return splits

    def folds(
        self, count: int, seed: int, most: int | None, only_usable: bool, stops_early: bool
    ) -> list[Split]:
        """Stratified folds of `most` images at most, which keep groups and copies whole."""
        if self._groups_copies and self._grouping.note:
            warn(self._grouping.note)
        self._is_grouped, y = self._groups_copies and self._grouping.has_copies, self.data.y
        rows = sample_rows(np.arange(len(y)), y, most or len(y), seed)
        _, y, groups = self.data.part(rows)
        folds = own_splits(count, y, groups, seed)
        if only_usable:  # a class of one image leaves one fold with a single class to train on
            folds = [fold for fold in folds if len(set(y[fold[0]].tolist())) > 1]
        if not folds:
            raise NoFolds("Cross-validation needs two classes to train on in some fold.")
        folds = enough_folds(folds, y, groups) if stops_early else folds
        splits = [(rows[train], rows[tested]) for train, tested in folds]
        self._note_leaks(self._given, self._copies, splits)
        return splits

    def _note_leaks(self, tested: Labelled, copies: Copies | None, splits: list[Split]) -> None:
        if self._copies is not None and copies is not None:
            _leaks.note_copies_across(self._copies, copies, splits)
        _leaks.note_groups_across(self._given.groups, tested.groups, splits)
        note_untrained_classes(self.data.y, tested.y, splits)

    def _copy_of(self, copies: Copies | None, splits: list[Split]) -> Array:
        if self._copies is None or copies is None:
            return np.full(sum(len(rows) for _, rows in splits), -1)
        return _leaks.copies_across(self._copies, copies, splits)

    def leaked(self) -> Array:
        """For each image of the test set, whether the training set holds a copy of it."""
        return self._copy_of(self._test_copies, [self._test_split]) >= 0

    def layout(self, splits: list[Split]) -> Layout:
        """What the statistics must know of these splits, which may be parts of those made here."""
        duplicates = None if self._copies is None else self._copies.groups
        copy_of = self._copy_of(self._tested_copies, splits)
        return Layout(
            self.data, self.tested, splits, self._units, duplicates, self._is_grouped, copy_of
        )


def curve_sizes(
    train_sizes: Sequence[float] | None, splits: list[Split], n_classes: int
) -> list[int]:
    """The training sizes of the learning curves, as numbers of images."""
    sizes, lengths = set(), [len(train) for train, _ in splits]
    for size in np.atleast_1d(np.asarray([] if train_sizes is None else train_sizes, object)):
        is_share = isinstance(size, float | np.floating) and 0 < size <= 1
        count = max(n_classes, round(size * min(lengths))) if is_share else size
        if not isinstance(count, int | np.integer) or not n_classes <= count <= max(lengths):
            raise ValueError(
                f"train_sizes must hold shares in (0, 1] or counts from {n_classes} to "
                f"{max(lengths)}; got {size!r}."
            )
        sizes.add(int(count))
    return sorted(sizes)
