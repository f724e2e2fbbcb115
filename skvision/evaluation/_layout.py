"""The splits of a comparison, and which of their test images count in the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.messages import note, warn
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.evaluation._data import Labelled
from skvision.evaluation._scorers import FoldScores, Scorers
from skvision.evaluation._scores import Pooled, Tested
from skvision.evaluation._splits import Split


@dataclass(frozen=True)
class FoldResult:
    """One model on one split."""

    scored: FoldScores
    fit_time: float
    predict_time: float
    model_size: float
    n_features: float
    settings: dict[str, object]
    model: BaseEstimator | None  # of the first split alone, for the report to draw


class Layout(NamedTuple):
    """Which images trained and which tested, and what ties images together."""

    data: Labelled
    test: Labelled  # the same images, unless there is a test set
    splits: list[Split]
    units: Array | None  # for each image of `test`, the independent group that it belongs to
    duplicates: Array | None  # a number for each training image, which its copies share
    grouped: bool  # whether the folds were made to keep copies together
    # For each test image of each split: itself, a copy or one of its group in training, or -1.
    leaked_from: Array
    named_groups: list[Array]  # the user's own, which must not be passed on

    def counted(self) -> list[Array]:
        """For each split, which of its test images count in the scores."""
        ends = np.cumsum([len(test) for _, test in self.splits])
        return np.split(self.leaked_from < 0, ends[:-1])

    def first(self, count: int) -> "Layout":
        """The layout of the first splits alone."""
        splits = self.splits[:count]
        end = sum(len(test) for _, test in splits)
        return self._replace(splits=splits, leaked_from=self.leaked_from[:end])

    def clean(self, splits: list[Split]) -> list[Split]:
        """These splits, which test the same images as ours, without the test images that leak."""
        pairs = zip(splits, self.counted(), strict=True)
        return [(train, test[kept]) for (train, test), kept in pairs if kept.any()]

    def report_leaks(self) -> tuple[Array, Array]:
        """Say which test images are left out. Return them, and a training image for each."""
        indices = np.concatenate([test for _, test in self.splits])
        is_leaked = self.leaked_from >= 0
        leaked, firsts = np.unique(indices[is_leaked], return_index=True)
        counted, y = indices[~is_leaked], self.test.y
        if len(leaked):
            where = " in some split" * bool(np.isin(leaked, counted).any())
            note(
                f"The scores leave out {len(leaked):,} of the {len(np.unique(indices)):,} test "
                f"images, which have a copy or their group in training{where}."
            )
        counts, known = self.test.target.counts, self.test.target.counts(y[counted])
        if lost := [label for label in counts(y[leaked]) if label not in known]:
            warn(
                "The scores say nothing of these classes, since each of their test images has a "
                f"copy or its group in training: {first_few(lost)}."
            )
        return leaked, self.leaked_from[is_leaked][firsts]

    def tested(self, splits: list[Split]) -> Tested:
        """The test images of these splits."""
        return Tested.of(splits, self.data.y, self.test.y, self.data.target)

    def pooled(self, splits: list[Split], folds: Sequence[FoldResult], scorers: Scorers) -> Pooled:
        """A model's scores on the test images that count."""
        whole = self.pooled_with_leaks(splits, folds, scorers)
        if (self.leaked_from < 0).all():
            return whole
        parts = [
            FoldScores(fold.scored.outputs.part(kept), {})
            for fold, kept in zip(folds, self.counted(), strict=True)
            if kept.any()
        ]
        return Pooled(parts, scorers, self.tested(self.clean(splits)), whole.opaque)

    def pooled_with_leaks(
        self, splits: list[Split], folds: Sequence[FoldResult], scorers: Scorers
    ) -> Pooled:
        """A model's scores on all test images."""
        return Pooled([fold.scored for fold in folds], scorers, self.tested(splits))


def ranking_score(layout: Layout, folds: Sequence[FoldResult], scorers: Scorers) -> float:
    """The score by which `rank_models` will rank a model with these results."""
    return layout.pooled(layout.splits, folds, scorers).score(scorers.metric)
