"""One score from the outputs of all folds.

A mean of the folds' scores goes wrong when a fold lacks a class: there, always guessing the other
class looks perfect. So accuracies are counted over all folds together, and so are the user's scores
whenever a fold lacks a class. An image that was tested several times has weights that sum to 1.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skvision._runtime.types import Array
from skvision.evaluation._binary_scores import BinaryScore, evidence
from skvision.evaluation._outputs import Outputs, concatenate, places_in, replayed_score
from skvision.evaluation._scorers import FoldScores, OwnScore, Scorers
from skvision.evaluation._splits import Split
from skvision.evaluation.targets._base import Target
from skvision.evaluation.targets._one_class import OneClass, accuracies

TOP_5_FROM = 11  # classes


def image_weights(metric: str, codes: Array, weights: Array) -> Array:
    """What each right answer adds to an accuracy. `codes` numbers the true classes."""
    if metric == "accuracy":
        return weights / weights.sum()
    totals = np.bincount(codes, weights)
    return weights / np.where(totals > 0, totals, 1)[codes] / np.count_nonzero(totals)


def in_top_5(scores: Array, codes: Array) -> Array:
    """Whether each image's class is among its five best. NaN marks a class without a score."""
    best = np.argsort(-scores, axis=1, kind="stable")[:, :5]
    return (best == codes[:, None]).any(axis=1) & ~np.isnan(scores[np.arange(len(codes)), codes])


@dataclass(frozen=True)
class Tested:
    """The test images of all splits, one split after another. Arrays have an entry for each."""

    classes: Array  # those of the training and the test images together
    indices: Array
    folds: Array
    y: Array
    weights: Array  # one over the number of splits that test this image
    lacks_classes: bool  # whether there are several splits, and a side of one lacks a class
    n_train: int  # in a split, on average
    target: Target

    @classmethod
    def of(
        cls,
        splits: Sequence[Split],
        y_train: Array,
        y_test: Array,
        target: Target = OneClass(),  # noqa: B008 (it is immutable)
    ) -> "Tested":
        classes = target.classes(y_train, y_test)
        indices = np.concatenate([test for _, test in splits])
        folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        sides = (side for train, test in splits for side in (y_train[train], y_test[test]))
        lacks = len(splits) > 1 and any(len(target.counts(side)) < len(classes) for side in sides)
        y, weights = y_test[indices], 1 / np.bincount(indices)[indices]
        n_train = round(np.mean([len(train) for train, _ in splits]))
        return cls(classes, indices, folds, y, weights, lacks, n_train, target)

    @cached_property
    def codes(self) -> Array:
        """The place in `classes` of each image's class, if each has one."""
        return places_in(self.classes, self.y)


class Pooled:
    """One model's scores over all splits."""

    def __init__(
        self,
        folds: Sequence[FoldScores],
        scorers: Scorers,
        tested: Tested,
        opaque: Collection[str] = (),
    ) -> None:
        """`opaque` names the scores that are already known to need more than the outputs."""
        self.folds, self.scorers, self.tested = folds, scorers.further, tested
        self.outputs = concatenate([fold.outputs.widened(tested.classes) for fold in folds])
        self._by_fold: dict[str, Array] = {}
        self.opaque = set(opaque)  # these cannot be pooled
        labels = [tested.y[tested.folds == number] for number in range(len(folds))]
        own = [fold.outputs for fold in folds]
        found = tested.target.evidence(own, labels)
        if scorers.positive is not None:
            found = evidence(own, labels, scorers.positive)
        if found is not None:
            self.outputs = replace(self.outputs, evidence=found)
            own = [replace(it, evidence=found[tested.folds == k]) for k, it in enumerate(own)]
        for name, scorer in self.scorers.items():
            pairs = zip(own, labels, strict=True)
            values = np.array([replayed_score(scorer, outputs, y) for outputs, y in pairs])
            self._by_fold[name] = direct = np.array([it.direct.get(name, np.nan) for it in folds])
            if name not in self.opaque and not any(name in fold.direct for fold in folds):
                self._by_fold[name] = values
            elif not np.allclose(direct[~np.isnan(direct)], values[~np.isnan(direct)]):
                self.opaque.add(name)

    @cached_property
    def right(self) -> Array:
        """Whether each tested image got its class, if each has one."""
        return places_in(self.tested.classes, self.outputs.predictions) == self.tested.codes

    def is_always_pooled(self, name: str) -> bool:
        """Whether a scorer is one of ours, which are computed on all folds together."""
        return isinstance(self.scorers[name], BinaryScore | OwnScore)

    def is_pooled(self, name: str) -> bool:
        """Whether a scorer is applied to all folds together, and not to each."""
        is_needed = self.tested.lacks_classes and name not in self.opaque
        return is_needed or self.is_always_pooled(name)

    def _hits(self, name: str) -> Array:
        if name != "top5_accuracy":
            return self.right
        if self.outputs.scores is None:
            return np.full(len(self.right), np.nan)
        return in_top_5(self.outputs.scores, self.tested.codes)

    def score(self, name: str) -> float:
        """An accuracy of classes, or the value of a scorer."""
        if name not in self.scorers:
            found = accuracies(self.tested.codes, self._hits(name), self.tested.weights)
            return found.get(name, found["accuracy"])
        if self.is_pooled(name):
            return self._score_of(name, self.outputs)
        return float(self.by_fold(name).mean())

    def by_fold(self, name: str) -> Array:
        """A score on each split. A class that one lacks counts there with its overall recall."""
        tested = self.tested
        if name in self.scorers:
            return self._by_fold[name]
        if name != "balanced_accuracy":
            return np.bincount(tested.folds, self._hits(name)) / np.bincount(tested.folds)
        counts, hits = np.zeros((2, len(self.folds), len(tested.classes)))
        np.add.at(counts, (tested.folds, tested.codes), 1)
        np.add.at(hits, (tested.folds, tested.codes), self.right)
        counts, hits = counts[:, counts.any(axis=0)], hits[:, counts.any(axis=0)]
        overall = hits.sum(axis=0) / counts.sum(axis=0)
        return np.where(counts > 0, hits / np.maximum(counts, 1), overall).mean(axis=1)

    def needs_more_than_labels(self, name: str) -> bool:
        """Whether a score of the user's is made from class scores or probabilities, as AUC is."""
        labels = Outputs(self.outputs.classes, self.outputs.predictions, None, None)
        return bool(np.isnan(self._score_of(name, labels)))

    def _score_of(self, name: str, outputs: Outputs) -> float:
        return replayed_score(self.scorers[name], outputs, self.tested.y, None, self.tested.weights)
