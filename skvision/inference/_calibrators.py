"""How each kind of target is calibrated, and how its outputs become predictions.

A calibrator has no state of its own. It reads and sets the fitted attributes of its model.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.messages import warn
from skvision._runtime.targets import TargetKind
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows
from skvision.evaluation import Labelled, Positive, Split, places_in, positive_classes
from skvision.inference import _threshold
from skvision.inference._held_out import HeldOut, group_numbers
from skvision.inference._probabilities import (
    Calibration,
    fit_calibration,
    given_shares,
    other_shares,
)
from skvision.inference._view import ModelView

ClassShares: TypeAlias = Mapping[object, float] | None

COVERAGE = 0.9  # of a number's prediction interval
LABEL_SMOOTHING = 1e-3  # of a label's probability, since a forest's may be exactly 0 or 1


class Calibrator(ABC):
    """The part of a calibrated `model` that depends on the kind of target."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @staticmethod
    def positive_sets(data: Labelled, positive: Positive) -> list[dict[object, Array]]:
        """For each threshold, the names of its positive classes, with a mask of their samples."""
        return []

    @abstractmethod
    def reset(self, y: Array, all_y: Array) -> None:
        """Set the attributes of an uncalibrated model. `y` may be a sample of `all_y`."""

    @abstractmethod
    def fit(self, held: HeldOut | None) -> None:
        """Calibrate on held-out outputs, or warn that there are none."""

    @abstractmethod
    def calibrated(self, scores: Array, class_shares: ClassShares = None) -> Array:
        """The probabilities for these scores, or a number's intervals."""

    @abstractmethod
    def predict(self, head: BaseEstimator, features: Rows, scores: Array | None = None) -> Array:
        """The predictions, in the form of `y`. `scores` saves time if they are known."""

    def scores(self, head: BaseEstimator, features: Rows) -> Array:
        """The head's outputs (n, n_outputs), on the scale that is calibrated."""
        return ModelView([], head).class_scores(features)

    def fold_outputs(
        self, head: BaseEstimator, features: Rows, y_train: Array, addend: Array
    ) -> tuple[Array, Array]:
        """The scores and predictions of a fold's head, as the final head would give them."""
        scores = self.scores(head, features)
        return scores, scores[:, 0]

    def subsets(self, held: HeldOut) -> tuple[Array, Array]:
        """Each sample's subset, and the subsets' shares. Familiarity allows for the rare ones."""
        return np.zeros(len(held.y), int), np.ones(1)

    def likelihoods(self, scores: Array) -> Array:
        """How likely each sample is under each of the `subsets`, up to a factor."""
        return np.ones((len(scores), 1))


class ClassCalibrator(Calibrator):
    """One temperature, an offset for each class, and one threshold for the positive classes."""

    @staticmethod
    def positive_sets(data: Labelled, positive: Positive) -> list[dict[object, Array]]:
        classes = np.unique(data.y)
        return [{it: data.y == it for it in classes[positive_classes(positive, classes)].tolist()}]

    def reset(self, y: Array, all_y: Array) -> None:
        model = self.model
        model.classes_ = classes = model.estimator_.classes_
        if unknown := np.unique(y[places_in(classes, y) < 0]).tolist():
            raise ValueError(f"y has labels that the estimator lacks: {first_few(unknown)}.")
        counts = np.bincount(places_in(classes, all_y), minlength=len(classes)).clip(min=1)
        model.class_shares_ = counts / counts.sum()
        model.temperature_, model.offsets_ = 1.0, np.zeros(len(classes))
        model.threshold_ = model.operating_point_ = model.positive_ = None
        if model.positive is not None:
            model.positive_ = classes[positive_classes(model.positive, classes)]
        model._keeps_labels = True

    def fit(self, held: HeldOut | None) -> None:
        model = self.model
        if held is None:
            if len(model.classes_) > 1:
                warn(
                    "The confidences are not calibrated: no class has samples in two different "
                    "groups, to train on one and validate on the other."
                )
            return
        calibration = fit_calibration(held.scores, *self.subsets(held))
        model.temperature_, model.offsets_ = calibration
        if model.positive_ is None:
            return
        truth, called = (np.isin(it, model.positive_) for it in (held.y, held.predictions))
        if model.recall is not None:
            chances = self._positive_probability(held.scores)
            model.threshold_ = _threshold.threshold_for(model.recall, chances, truth, held.groups)
            called = chances >= model.threshold_
        point = _threshold.expected_point(called, truth, held.groups, held.folds, model.recall)
        model.operating_point_ = point

    def _positive_probability(self, scores: Array) -> Array:
        return self.calibrated(scores)[:, np.isin(self.model.classes_, self.model.positive_)].sum(1)

    def calibrated(self, scores: Array, class_shares: ClassShares = None) -> Array:
        model, offsets = self.model, self.model.offsets_
        if class_shares is not None:
            if model.class_shares_ is None:
                raise ValueError(
                    "This model comes from an earlier release, and does not know its class shares. "
                    "Train it again."
                )
            shares = other_shares(class_shares, model.classes_, model.class_shares_)
            offsets = offsets + np.log(shares / model.class_shares_)  # Bayes's rule
        return Calibration(model.temperature_, offsets).probabilities(scores)

    def predict(self, head: BaseEstimator, features: Rows, scores: Array | None = None) -> Array:
        model = self.model
        if model.threshold_ is None and model._keeps_labels:
            return np.asarray(head.predict(features))
        scores = self.scores(head, features) if scores is None else scores
        if model.threshold_ is not None:  # the best class on the side that the threshold chooses
            is_flagged = self._positive_probability(scores) >= model.threshold_
            is_allowed = is_flagged[:, None] == np.isin(model.classes_, model.positive_)
            scores = np.where(is_allowed, scores, -np.inf)
        return model.classes_[scores.argmax(axis=1)]

    def scores(self, head: BaseEstimator, features: Rows) -> Array:
        scores = super().scores(head, features)
        return scores if hasattr(head, "decision_function") else np.log(scores + 1e-12)

    def fold_outputs(
        self, head: BaseEstimator, features: Rows, y_train: Array, addend: Array
    ) -> tuple[Array, Array]:
        classes, own = self.model.classes_, self.scores(head, features)
        scores = np.full((len(own), len(classes)), np.nan)
        scores[:, places_in(classes, head.classes_)] = own
        scores += addend
        best = classes[np.nanargmax(scores, axis=1)]
        return scores, best if addend.any() else head.predict(features)

    def subsets(self, held: HeldOut) -> tuple[Array, Array]:
        return places_in(self.model.classes_, held.y), self.model.class_shares_

    def likelihoods(self, scores: Array) -> Array:
        shares = self.model.class_shares_
        return self.calibrated(scores) / (1 if shares is None else shares)


class LabelCalibrator(Calibrator):
    """A temperature, an offset and a threshold for each label, as for two classes."""

    @staticmethod
    def positive_sets(data: Labelled, positive: Positive) -> list[dict[object, Array]]:
        names = data.target.classes()
        columns = np.flatnonzero(positive_classes(positive, names, may_be_all=True))
        return [{names.tolist()[it]: data.y[:, it] == 1} for it in columns]

    def reset(self, y: Array, all_y: Array) -> None:
        model, count = self.model, y.shape[1]
        model.classes_, names = np.arange(count), model.target_names_
        model.class_shares_ = all_y.sum(axis=0).clip(0.5, len(all_y) - 0.5) / len(all_y)
        model.temperature_, model.offsets_ = np.ones(count), np.zeros(count)
        model.threshold_ = np.full(count, 0.5)
        model.operating_point_ = model.positive_ = model.expected_scores_ = None
        if model.positive is not None:
            model.positive_ = names[positive_classes(model.positive, names, may_be_all=True)]

    def fit(self, held: HeldOut | None) -> None:
        model, names = self.model, self.model.target_names_.tolist()
        if model.positive_ is not None:
            model.operating_point_ = {}
        uncalibrated = [
            name for it, name in enumerate(names) if held is None or not self._fit_label(held, it)
        ]
        if uncalibrated:
            warn(
                f"The confidences of {first_few(uncalibrated)} are not calibrated: a label must be "
                "present in two different groups, and absent in two, to train and to validate."
            )
        if held is not None:
            # A fold has no scores for a label that all of its training samples have, or none.
            given = np.where(
                np.isnan(held.scores), model.class_shares_ > 0.5, self._decided(held.scores)
            )
            scores = _threshold.expected_f1(given, held.y, model.class_shares_)
            model.expected_scores_ = Bunch(**scores)

    def _fit_label(self, held: HeldOut, column: int) -> bool:
        """Calibrate one label and set its threshold. Return whether the samples allowed it."""
        model, share = self.model, self.model.class_shares_[column]
        known = ~np.isnan(held.scores[:, column])
        scores, truth = held.scores[known, column], held.y[known, column] == 1
        if truth.all() or not truth.any():
            return False
        both, shares = np.column_stack([-scores, scores]) / 2, np.array([1 - share, share])
        temperature, (absent, present) = fit_calibration(both, truth.astype(int), shares)
        model.temperature_[column], model.offsets_[column] = temperature, present - absent
        chances, groups = expit(scores / temperature + present - absent), held.groups[known]
        name = model.target_names_.tolist()[column]
        is_positive = model.positive_ is not None and name in model.positive_.tolist()
        if is_positive and model.recall is not None:
            threshold = _threshold.threshold_for(model.recall, chances, truth, groups)
        else:
            threshold = _threshold.best_f1_threshold(chances, truth, share)
        model.threshold_[column] = threshold
        if is_positive:
            called, folds = chances >= threshold, held.folds[known]
            point = _threshold.expected_point(called, truth, groups, folds, model.recall)
            model.operating_point_[name] = point
        return True

    def calibrated(self, scores: Array, class_shares: ClassShares = None) -> Array:
        model, offsets = self.model, self.model.offsets_
        if class_shares is not None:
            given = given_shares(class_shares, model.target_names_)
            offsets = offsets + np.nan_to_num(logit(given) - logit(model.class_shares_))
        return expit(np.asarray(scores, float) / model.temperature_ + offsets)

    def _decided(self, scores: Array) -> Array:
        return (self.calibrated(scores) >= self.model.threshold_).astype(np.int64)

    def predict(self, head: BaseEstimator, features: Rows, scores: Array | None = None) -> Array:
        return self._decided(self.scores(head, features) if scores is None else scores)

    def scores(self, head: BaseEstimator, features: Rows) -> Array:
        scores = np.asarray(super().scores(head, features), float)
        is_logit = hasattr(head, "decision_function")
        return scores if is_logit else logit(LABEL_SMOOTHING + (1 - 2 * LABEL_SMOOTHING) * scores)

    def fold_outputs(
        self, head: BaseEstimator, features: Rows, y_train: Array, addend: Array
    ) -> tuple[Array, Array]:
        scores = self.scores(head, features) + addend
        return np.where(np.ptp(y_train, axis=0) > 0, scores, np.nan), scores > 0

    def _rarest_label(self, scores: Array) -> Array:
        """The index of each sample's rarest predicted label, or n_labels if it has none."""
        shares = np.where(self._decided(scores), self.model.class_shares_, 2)
        return np.column_stack([shares, np.ones(len(shares))]).argmin(axis=1)

    def subsets(self, held: HeldOut) -> tuple[Array, Array]:
        return self._rarest_label(held.scores), np.append(self.model.class_shares_, 1)

    def likelihoods(self, scores: Array) -> Array:
        return np.eye(scores.shape[1] + 1)[self._rarest_label(scores)]


class NumberCalibrator(Calibrator):
    """The regressor's own prediction, within a conformal interval of constant width."""

    def reset(self, y: Array, all_y: Array) -> None:
        self.model.margin_ = np.inf
        self.model.lower_limit_ = 0.0 if all_y.min() >= 0 else -np.inf

    def fit(self, held: HeldOut | None) -> None:
        if held is not None:
            errors = np.abs(held.y - held.predictions)
            self.model.margin_ = _threshold.error_bound(errors, held.groups, COVERAGE)
        if self.model.margin_ == np.inf:
            count = 0 if held is None else len(np.unique(held.groups))
            warn(
                f"The prediction intervals are unbounded. A {COVERAGE:.0%} interval needs "
                f"{round(COVERAGE / (1 - COVERAGE))} independent images or groups to validate on, "
                f"but there are {count}."
            )

    def calibrated(self, scores: Array, class_shares: ClassShares = None) -> Array:
        if class_shares is not None:
            raise ValueError("class_shares (--class-shares) has no meaning for a number.")
        numbers, margin = scores[:, 0], self.model.margin_
        lowest = np.minimum(self.model.lower_limit_, numbers)
        return np.column_stack([np.maximum(numbers - margin, lowest), numbers + margin])

    def predict(self, head: BaseEstimator, features: Rows, scores: Array | None = None) -> Array:
        return (self.scores(head, features) if scores is None else scores)[:, 0]


CALIBRATORS: dict[TargetKind, type[Calibrator]] = {
    "class": ClassCalibrator,
    "labels": LabelCalibrator,
    "number": NumberCalibrator,
}


def check_positives(
    data: Labelled, positive: Positive, recall: float | None, folds: list[Split]
) -> None:
    """Raise before any fit if there are too few positive validation images for the `recall`."""
    _threshold.check_recall(recall, positive, data.target.kind)
    if positive is None:
        return
    for masks in CALIBRATORS[data.target.kind].positive_sets(data, positive):
        validated, unseen = np.zeros(len(data.y), bool), []
        for name, mask in masks.items():
            learned = (test for train, test in folds if 0 < mask[train].sum() < len(train))
            rows = [row for test in learned for row in test[mask[test]]]
            validated[rows] = True
            unseen += [] if rows else [name]
        if unseen:
            text = (
                f"The recall of {first_few(unseen)} cannot be estimated: that takes images in two "
                "groups at least, to train on one and validate on the other."
            )
            if recall is not None:
                raise ValueError(f"{text} Add more, or leave it out of positive.")
            warn(f"{text} The expected recall leaves it out.")
        if recall is not None:
            _threshold.check_enough_positives(recall, group_numbers(data)[validated], list(masks))
