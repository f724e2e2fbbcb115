"""Which images train and which test, and which test images must not count because they leak."""

from collections.abc import Sequence

import numpy as np

from skvision._runtime.messages import note, warn
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.checking import group_name
from skvision.evaluation import (
    Labelled,
    Layout,
    NoFolds,
    Split,
    enough_folds,
    numbered,
    own_splits,
    warn_of_untrained_classes,
)
from skvision.experiment._leaks import join_groups, partners, separated, too_large_for_a_fold

_IF_NO_COPIES = (
    "If they are different images that only look alike, as under a fixed camera, pass "
    "--duplicates ignore (duplicates='ignore')."
)
_FEW_POSITIVES = 0.1  # the share that may have copies in other folds while a recall is promised


def _with_copies(data: Labelled, copies: Array) -> tuple[Array | None, Array]:
    """Join the groups with the sets of copies. Also mark the images of sets that are too large."""
    searched, spread = np.flatnonzero(copies >= 0), np.zeros(len(copies), bool)
    if len(searched):
        groups = None if data.groups is None else data.groups[searched]
        # A regressor, unlike a classifier, can do without any one of the strata.
        codes = np.zeros(len(copies)) if data.target.kind == "number" else data.stratum
        spread[searched] = too_large_for_a_fold(codes[searched], groups, copies[searched])
    joined = join_groups(data.groups, separated(copies, spread | (copies < 0)))
    n_groups = len(copies) if data.groups is None else len(set(data.groups.tolist()))
    return (joined if joined.max() + 1 < n_groups else data.groups), spread


class Design:
    """A training set and any test set, and what ties their images together.

    `copies` numbers the images of `data`, and then those of `test`, so that copies share a number.
    An image that was not searched has -1. One of `test_set`, `given` and `folds` makes the splits.
    """

    def __init__(self, data: Labelled, test: Labelled | None, copies: Array | None) -> None:
        self._given, self._test, self._was_searched = data, test, copies is not None
        count, parts = len(data.y), [data] if test is None else [data, test]
        rows = np.arange(sum(len(part.y) for part in parts))
        self._copies = np.full(len(rows), -1) if copies is None else copies
        # What a test image may share with a training image, over the rows of both parts.
        self._ties = {"row": rows, "copy": separated(self._copies, self._copies < 0)}
        named = [part.groups.tolist() for part in parts if part.groups is not None]
        if len(named) == len(parts):
            names = [group_name(group) for groups in named for group in groups]
            self._ties["group"] = numbered(np.array(names, object))
        groups, self._spread = _with_copies(data, self._copies[:count])
        self.data = data._replace(groups=groups)
        self.tested, self._tested_rows = data, slice(count)  # what the splits' second rows mean
        self._units, self._is_grouped = groups, False

    def test_set(self) -> list[Split]:
        """Train on all of the data, and test on the test set."""
        assert self._test is not None
        self.tested, self._tested_rows = self._test, slice(len(self.data.y), None)
        if self._given.groups is not None and self._test.groups is None:
            warn(
                "The training images have groups, but the test images have none, so skvision "
                "cannot check that they come from other groups. Each counts as independent."
            )
        return self.given([(np.arange(len(self.data.y)), np.arange(len(self._test.y)))])

    def given(self, splits: list[Split]) -> list[Split]:
        """The user's splits stay as they are."""
        if self.tested.groups is None:  # however large a set of copies is, it counts as one image
            self._units = self._ties["copy"][self._tested_rows]
        else:
            self._units = _with_copies(self.tested, self._copies[self._tested_rows])[0]
        return self._checked(splits)

    def folds(
        self, count: int, seed: int, rows: Array, only_usable: bool, stops_early: bool
    ) -> list[Split]:
        """Stratified folds of these rows, which keep groups and copies whole."""
        self._is_grouped = self.data.groups is not self._given.groups
        y, groups = self.data.y[rows], None if self.data.groups is None else self.data.groups[rows]
        target = self.data.target
        folds = own_splits(count, y, groups, seed, target)
        if only_usable:  # a class of one image leaves one fold with a single class to train on
            folds = [fold for fold in folds if target.can_be_learned(y[fold[0]])]
        if not folds:
            raise NoFolds("Cross-validation needs two classes to train on in some fold.")
        folds = enough_folds(folds, target.strata(y), groups) if stops_early else folds
        if self._is_grouped:
            sizes = np.bincount(self._ties["copy"][np.flatnonzero(~self._spread)])
            sizes = sizes[sizes > 1]
            note(
                f"{sizes.sum():,} images are copies or near-copies of others, in {len(sizes):,} "
                f"set{'s' * (len(sizes) != 1)}. Each set is kept within one fold. "
                "'skvision check' lists them."
            )
        return self._checked([(rows[train], rows[tested]) for train, tested in folds])

    def _checked(self, splits: list[Split]) -> list[Split]:
        clean = self.layout(splits).clean(splits)
        warn_of_untrained_classes(self.data.y, self.tested.y, clean, self.data.target)
        return splits

    def _partners(self, splits: list[Split], tested: slice) -> dict[str, Array]:
        return {kind: partners(tie, tie[tested], splits) for kind, tie in self._ties.items()}

    def _leaked_from(self, splits: list[Split]) -> Array:
        """For each test image of each split, a training image that leaks it, or -1.

        It raises if the other test images are too few for a score.
        """
        found = self._partners(splits, self._tested_rows)
        y = self.tested.y[np.concatenate([rows for _, rows in splits])]
        sources, target = np.full(len(y), -1), self.data.target
        for kind, partner in found.items():
            sources = np.where(sources >= 0, sources, partner)
            left = y[sources < 0]
            if not len(left) or (target.can_be_learned(y) and not target.can_be_learned(left)):
                raise ValueError(_nothing_left(kind, list(target.counts(left))))
        return sources

    def without_leaks(self, splits: list[Split]) -> list[Split]:
        """The splits with only those test images that count. A note reports the others."""
        layout = self.layout(splits)
        layout.report_leaks()
        return layout.clean(splits)

    def leaked(self) -> Array:
        """For each image of the test set, whether the training set holds a copy or its group."""
        assert self._test is not None
        count = len(self.data.y)
        split = np.arange(count), np.arange(len(self._test.y))
        return np.max(list(self._partners([split], slice(count, None)).values()), axis=0) >= 0

    def check_recall(self, is_positive: Array) -> None:
        """Raise if a threshold for these images would be set on copies of training images."""
        is_searched = self._copies[: len(self.data.y)] >= 0  # the others would dilute the share
        spread = self._spread[is_positive & is_searched]
        if spread.sum() > _FEW_POSITIVES * len(spread):
            raise ValueError(
                f"No threshold can be set for this recall: {spread.sum():,} of the "
                f"{len(spread):,} positive images are in a set of copies that is too large for one "
                f"fold. Add different positive images. {_IF_NO_COPIES}"
            )

    def layout(self, splits: list[Split]) -> Layout:
        """What the statistics must know of these splits, which may be parts of those made here."""
        duplicates = numbered(self._ties["copy"][: len(self.data.y)])
        groups = [it.groups for it in (self._given, self._test) if it and it.groups is not None]
        return Layout(
            self.data,
            self.tested,
            splits,
            self._units,
            duplicates if self._was_searched else None,
            self._is_grouped,
            self._leaked_from(splits),
            groups,
        )


def _nothing_left(kind: str, classes: list[object]) -> str:
    """Why no score can be computed, and what the user can do."""
    which = "Every test image"
    if classes:
        which += f" outside the class {first_few(classes)}"
    reasons = {
        "row": "is also a training image of its split. Give cv splits that do not overlap.",
        "copy": "has a copy among the training images. Test on other images, or let --cv 5 (cv=5 "
        f"and no test=) split them anew if there are enough different ones. {_IF_NO_COPIES}",
        "group": "has its group, or a copy, among the training images. Pass --cv 5 (cv=5 and no "
        "test=) for folds that keep groups whole. If the images are independent in spite of their "
        "groups, pass --no-groups (groups=False).",
    }
    return f"No score can be given. {which} {reasons[kind]}"


def curve_sizes(
    train_sizes: Sequence[float] | None, lengths: list[int], n_classes: int
) -> list[int]:
    """The training sizes of the learning curves, as numbers of images.

    `lengths` are those of the splits' training sets.
    """
    sizes = set()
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
