"""One score from all folds.

A mean of the folds' scores goes wrong when a fold lacks a class: there, always guessing the other
class looks perfect. So accuracies are counted over all folds together, and so are the user's scores
whenever a fold lacks a class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.types import Array, Rows
from skvision.evaluation import _scoring
from skvision.evaluation._outputs import (
    Outputs,
    as_ranks,
    concatenate,
    mixed,
    outputs_of,
    replayed_score,
    try_scorer,
    uses_only_outputs,
)
from skvision.evaluation._scoring import Scorer
from skvision.evaluation._splits import Split

_BLOCKS = 100  # a user's scorer is called so many times to find each group's part in its score


@dataclass(frozen=True)
class Tested:
    """The test images of all splits, one split after another. Arrays have an entry for each."""

    classes: Array  # those of the training and the test images together
    indices: Array
    folds: Array
    y: Array
    codes: Array  # the place of each label in `classes`
    weights: Array  # one over the number of splits that test this image
    lacks_classes: bool  # whether there are several splits, and a side of one lacks a class

    @classmethod
    def of(cls, splits: Sequence[Split], y_train: Array, y_test: Array) -> "Tested":
        classes = np.union1d(y_train, y_test)
        indices = np.concatenate([test for _, test in splits])
        folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        sides = (side for train, test in splits for side in (y_train[train], y_test[test]))
        lacks = len(splits) > 1 and any(len(set(side.tolist())) < len(classes) for side in sides)
        y, weights = y_test[indices], 1 / np.bincount(indices)[indices]
        return cls(classes, indices, folds, y, _scoring.places_in(classes, y), weights, lacks)


class FoldScores(NamedTuple):
    """A model's outputs on one split, and the user's scores of it."""

    outputs: Outputs
    scores: dict[str, float]
    opaque: set[str]  # the scores that need more than the outputs, and so cannot be pooled


def score_fold(
    model: BaseEstimator,
    X: Rows,
    y: Array,
    predictions: Array,
    scorers: dict[str, Scorer],
    tested: Tested,
) -> FoldScores:
    """Apply the user's scorers. Where a class may be missing, one that fails gives NaN."""
    outputs = outputs_of(model, X, predictions, tested.classes, with_probabilities=bool(scorers))
    scores, opaque = {}, set()
    for name, scorer in scorers.items():
        value = try_scorer(scorer, model, X, y) if tested.lacks_classes else scorer(model, X, y)
        scores[name] = float(value)
        if not uses_only_outputs(scorer) and not np.isnan(value):
            again = replayed_score(scorer, outputs, y, np.arange(len(y)))
            if not np.isclose(value, again):
                opaque.add(name)
    return FoldScores(outputs, scores, opaque)


def _blocks(groups: Array, seed: int) -> Array:
    return np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % _BLOCKS


class Pooled:
    """One model's scores over all splits."""

    def __init__(
        self, folds: Sequence[FoldScores], scorers: dict[str, Scorer], tested: Tested
    ) -> None:
        self.folds, self.scorers, self.tested = folds, scorers, tested
        self.outputs = concatenate([fold.outputs for fold in folds])
        self.right = _scoring.places_in(tested.classes, self.outputs.predictions) == tested.codes
        self.opaque = {name for fold in folds for name in fold.opaque}

    def _is_pooled(self, name: str) -> bool:
        return self.tested.lacks_classes and name not in self.opaque

    def _replayed(self, name: str, rows: Array) -> float:
        tested = self.tested
        return replayed_score(self.scorers[name], self.outputs, tested.y, rows, tested.weights)

    def _hits(self, name: str) -> Array:
        if name != "top5_accuracy":
            return self.right
        if self.outputs.scores is None:
            return np.full(len(self.right), np.nan)
        return _scoring.in_top_5(self.outputs.scores, self.tested.codes)

    def score(self, name: str) -> float:
        """An accuracy, or a score of the user's."""
        if name not in self.scorers:
            found = _scoring.accuracies(self.tested.codes, self._hits(name), self.tested.weights)
            return found.get(name, found["accuracy"])
        if self._is_pooled(name):
            return self._replayed(name, np.arange(len(self.right)))
        return float(self.by_fold(name).mean())

    def by_fold(self, name: str) -> Array:
        """A score on each split. A class that one lacks counts there with its overall recall."""
        tested = self.tested
        if name in self.scorers:
            return np.array([fold.scores[name] for fold in self.folds])
        if name != "balanced_accuracy":
            return np.bincount(tested.folds, self._hits(name)) / np.bincount(tested.folds)
        counts, hits = np.zeros((2, len(self.folds), len(tested.classes)))
        np.add.at(counts, (tested.folds, tested.codes), 1)
        np.add.at(hits, (tested.folds, tested.codes), self.right)
        counts, hits = counts[:, counts.any(axis=0)], hits[:, counts.any(axis=0)]
        overall = hits.sum(axis=0) / counts.sum(axis=0)
        return np.where(counts > 0, hits / np.maximum(counts, 1), overall).mean(axis=1)

    def _jackknife(self, name: str, parts: Array) -> Array:
        """Tukey's pseudo-values: each part's own score, as far as leaving it out reveals it."""
        count, whole = parts.max() + 1, self._replayed(name, np.arange(len(parts)))
        without = np.array([self._replayed(name, np.flatnonzero(parts != k)) for k in range(count)])
        return whole + (count - 1) * (without.mean() - without)

    def fold_values(self, name: str) -> Array:
        """For the t-test, a value for each split that means something even if it lacks a class."""
        if name in self.scorers and self._is_pooled(name):
            return self._jackknife(name, self.tested.folds)
        return self.by_fold(name)

    def contributions(self, name: str, groups: Array, seed: int) -> Array:
        """Split a score into a sum with a term for each group, or for each block of groups."""
        if name not in self.scorers:
            weights = _scoring.image_weights(name, self.tested.codes, self.tested.weights)
            return np.bincount(groups, weights * self.right)
        blocks = _blocks(groups, seed)
        count = blocks.max() + 1
        if name in self.opaque:
            return np.full(count, np.nan)
        return self._jackknife(name, blocks) / count

    def needs_more_than_labels(self, name: str) -> bool:
        """Whether a score of the user's is made from class scores or probabilities, as AUC is."""
        labels = Outputs(self.outputs.classes, self.outputs.predictions, None, None)
        return bool(np.isnan(self._score_of(name, labels)))

    def _score_of(self, name: str, outputs: Outputs) -> float:
        tested, rows = self.tested, np.arange(len(self.right))
        return replayed_score(self.scorers[name], outputs, tested.y, rows, tested.weights)

    def swap_effects(self, best: "Pooled", name: str, groups: Array, seed: int) -> Array:
        """For each block of groups, this model's gain on the best, as swapping that block shows it.

        A block where both say the same gets nothing. For a mean of recalls this is exact.
        """
        blocks = _blocks(groups, seed)
        if self is best:
            return np.zeros(blocks.max() + 1)
        if name in self.opaque | best.opaque:
            return np.full(blocks.max() + 1, np.nan)
        ours, theirs = self.outputs, best.outputs
        gap = self._score_of(name, ours) - self._score_of(name, theirs)
        ranked = as_ranks(ours), as_ranks(theirs)
        if np.isclose(gap, self._score_of(name, ranked[0]) - self._score_of(name, ranked[1])):
            ours, theirs = ranked
        swapped = [
            self._score_of(name, mixed(ours, theirs, blocks == block))
            - self._score_of(name, mixed(theirs, ours, blocks == block))
            for block in range(blocks.max() + 1)
        ]
        return (gap - np.array(swapped)) / 2
