"""Scores of predictions, and one score from all folds.

A mean of the folds' scores goes wrong when a fold lacks a class: there, always guessing the other
class looks perfect. So accuracies are counted over all folds together, and so are the user's scores
whenever a fold lacks a class. An image that was tested several times has weights that sum to 1.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import Bunch

from skvision._runtime.cache.sharing import safe_from
from skvision._runtime.messages import collected_messages
from skvision._runtime.types import Array, Rows
from skvision.evaluation._catching import (
    RANKING_SCORES,
    REPORTED_SCORES,
    USUAL_RECALL,
    CatchScore,
    evidence,
)
from skvision.evaluation._outputs import (
    Outputs,
    Scorer,
    concatenate,
    guesser,
    outputs_of,
    places_in,
    replayed_score,
    sure_outputs,
    try_scorer,
    uses_only_outputs,
)
from skvision.evaluation._splits import Split

Scoring: TypeAlias = str | Scorer | Sequence[str | Scorer] | Mapping[str, str | Scorer] | None

ACCURACIES = ("accuracy", "balanced_accuracy")
TOP_5_FROM = 11  # classes


class FoldScores(NamedTuple):
    """A model's outputs on one split, and the scores that needed the model itself."""

    outputs: Outputs
    direct: dict[str, float]


def _misorders_grades(scorer: Scorer, classes: Array) -> bool:
    """Whether a score follows the order of classes that are numbers in text, as "10" before "2"."""
    try:
        numbers = np.array([float(label) for label in classes.tolist()])
    except (TypeError, ValueError):
        return False
    ranks = np.argsort(np.argsort(numbers))
    if (np.diff(ranks) > 0).all():
        return False
    truth, said = np.random.default_rng(0).integers(len(classes), size=(2, 200))

    def score(labels: Array) -> float:
        ordered, places = np.unique(labels, return_inverse=True)
        return replayed_score(scorer, sure_outputs(ordered, places[said]), labels[truth])

    # A score that names its labels also changes if they are renamed in the same order.
    as_text, renamed, as_numbers = map(score, (classes, np.arange(len(classes)), ranks))
    return math.isclose(as_text, renamed) and abs(as_text - as_numbers) > 1e-9


class Scorers:
    """The scores that were asked for beyond the accuracies, and the `metric` that ranks."""

    def __init__(
        self, scoring: Scoring = None, positive: Array | None = None, recall: float | None = None
    ) -> None:
        """With a `recall` to reach on the `positive` labels, the fewest false alarms rank first."""
        self.positive, self.recall = positive, recall or USUAL_RECALL
        named: dict[str, str | Scorer] = {}
        if isinstance(scoring, Mapping):
            named = dict(scoring)
        elif scoring is not None:
            items = [scoring] if isinstance(scoring, str) or callable(scoring) else scoring
            for number, item in enumerate(items, 1):
                unnamed = f"score_{number}" if "score" in named else "score"
                named[item if isinstance(item, str) else unnamed] = item
        self.metric = next(iter(named), "specificity" if recall else "balanced_accuracy")
        if positive is not None:
            for name, it in named.items():
                if it in RANKING_SCORES:
                    named[name] = CatchScore(str(it), positive, self.recall)
            for name in (*REPORTED_SCORES, *(["specificity"] if recall else [])):
                named.setdefault(name, CatchScore(name, positive, self.recall))
        self.further: dict[str, Scorer] = {
            name: get_scorer(it)
            for name, it in named.items()
            if name not in ACCURACIES or it != name
        }
        # A plain function may look at the images or into the model, so stored outputs will not do.
        self.direct = [
            name
            for name, it in self.further.items()
            if not (uses_only_outputs(it) or isinstance(it, CatchScore))
        ]

    def _errors(self, stand_in: BaseEstimator, y: Array) -> dict[str, Exception]:
        errors: dict[str, Exception] = {}
        for name in [name for name in self.further if name not in self.direct]:
            try:
                with collected_messages(hold=True):
                    self.further[name](stand_in, np.arange(len(y)), y)
            except (ValueError, TypeError, AttributeError) as error:
                errors[name] = error
        return errors

    def check(self, y_train: Array, y_test: Array) -> None:
        """Raise if a score cannot be computed on these labels, as f1 on three, or is a loss."""
        stand_in = guesser(np.unique(y_train), len(y_test), decisions=True, probabilities=True)
        for name, error in self._errors(stand_in, y_test).items():
            raise ValueError(
                f"The score {name!r} cannot be computed on these labels. If it is a score of two "
                "classes, name the one that must be caught with positive= (--positive). Scores for "
                f"any classes include f1_macro and matthews_corrcoef. scikit-learn says: {error}"
            ) from error
        classes = np.unique(y_train)
        for name in [it for it in self.further if _misorders_grades(self.further[it], classes)]:
            raise ValueError(
                f"The score {name!r} depends on the order of the classes, which are text, so that "
                "'10' would come before '2'. Give the labels as numbers, such as y.astype(int)."
            )
        if self.metric in self.further:
            codes = np.arange(len(classes))
            right, wrong = (
                replayed_score(self.further[self.metric], sure_outputs(classes, said), classes)
                for said in (codes, np.roll(codes, 1))
            )
            if right < wrong:
                raise ValueError(
                    f"The score {self.metric!r} is higher for wrong answers than for right ones, "
                    "so the worst model would rank first. Give make_scorer greater_is_better=False."
                )

    def lacking(self, model: BaseEstimator, y: Array) -> list[str]:
        """The scores that need a method which this model lacks."""
        has = (hasattr(model, method) for method in ("decision_function", "predict_proba"))
        classes = np.unique(y)
        errors = self._errors(guesser(classes, len(classes), *has), classes)
        return [name for name, error in errors.items() if isinstance(error, AttributeError)]

    def of_fold(
        self, model: BaseEstimator, X: Rows, y: Array, predictions: Array, lacks_classes: bool
    ) -> FoldScores:
        """All that scoring needs of a model. If a class may be missing, a score may be NaN."""
        direct = {}
        for name in self.direct:
            scorer, given = self.further[name], (model, safe_from(model, X), y)
            direct[name] = try_scorer(scorer, *given) if lacks_classes else float(scorer(*given))
        return FoldScores(outputs_of(model, X, predictions), direct)


def image_weights(metric: str, codes: Array, weights: Array) -> Array:
    """What each right answer adds to an accuracy. `codes` numbers the true classes."""
    if metric == "accuracy":
        return weights / weights.sum()
    totals = np.bincount(codes, weights)
    return weights / np.where(totals > 0, totals, 1)[codes] / np.count_nonzero(totals)


def accuracies(codes: Array, right: Array, weights: Array | None = None) -> dict[str, float]:
    """Accuracy, and the mean recall of the classes that occur."""
    weights = np.ones(len(codes)) if weights is None else weights
    totals, hits = np.bincount(codes, weights), np.bincount(codes, weights * right)
    recalls = hits[totals > 0] / totals[totals > 0]
    return {
        "accuracy": float(hits.sum() / totals.sum()),
        "balanced_accuracy": float(recalls.mean()),
    }


def in_top_5(scores: Array, codes: Array) -> Array:
    """Whether each image's class is among its five best. NaN marks a class without a score."""
    best = np.argsort(-scores, axis=1, kind="stable")[:, :5]
    return (best == codes[:, None]).any(axis=1) & ~np.isnan(scores[np.arange(len(codes)), codes])


def per_class(classes: Array, y: Array, predictions: Array, weights: Array) -> dict[object, Bunch]:
    """Each class's recall, precision and count; NaN where there is nothing to divide by."""
    codes, said, size = places_in(classes, y), places_in(classes, predictions), len(classes)
    counts = np.bincount(codes, weights, size)
    hits = np.bincount(codes, weights * (said == codes), size)
    claims = np.bincount(said[said >= 0], weights[said >= 0], size)
    with np.errstate(invalid="ignore"):
        recalls, precisions = (hits / counts).tolist(), (hits / claims).tolist()
    return {
        label: Bunch(recall=recalls[index], precision=precisions[index], count=round(counts[index]))
        for index, label in enumerate(classes.tolist())
    }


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
    n_train: int  # in a split, on average

    @classmethod
    def of(cls, splits: Sequence[Split], y_train: Array, y_test: Array) -> "Tested":
        classes = np.union1d(y_train, y_test)
        indices = np.concatenate([test for _, test in splits])
        folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        sides = (side for train, test in splits for side in (y_train[train], y_test[test]))
        lacks = len(splits) > 1 and any(len(set(side.tolist())) < len(classes) for side in sides)
        y, weights = y_test[indices], 1 / np.bincount(indices)[indices]
        n_train = round(np.mean([len(train) for train, _ in splits]))
        return cls(classes, indices, folds, y, places_in(classes, y), weights, lacks, n_train)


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
        self.right = places_in(tested.classes, self.outputs.predictions) == tested.codes
        self._by_fold: dict[str, Array] = {}
        self.opaque = set(opaque)  # these cannot be pooled
        labels = [tested.y[tested.folds == number] for number in range(len(folds))]
        own = [fold.outputs for fold in folds]
        if (
            scorers.positive is not None
            and (found := evidence(own, labels, scorers.positive)) is not None
        ):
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

    def is_pooled(self, name: str) -> bool:
        """Whether a score of the user's is computed on all folds together."""
        is_of_catching = isinstance(self.scorers[name], CatchScore)
        return is_of_catching or (self.tested.lacks_classes and name not in self.opaque)

    def _hits(self, name: str) -> Array:
        if name != "top5_accuracy":
            return self.right
        if self.outputs.scores is None:
            return np.full(len(self.right), np.nan)
        return in_top_5(self.outputs.scores, self.tested.codes)

    def score(self, name: str) -> float:
        """An accuracy, or a score of the user's."""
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
