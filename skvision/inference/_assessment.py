"""Scoring a fitted model on labelled images."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.targets import in_order
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.datasets import match_labels
from skvision.evaluation import (
    TOP_5_FROM,
    Independent,
    Labelled,
    Positive,
    Target,
    numbered,
    places_in,
    positive_classes,
    score_intervals,
)
from skvision.images import is_path
from skvision.inference._prediction import judge, warn_if_unfamiliar
from skvision.inference._threshold import operating_point
from skvision.inference._training_record import (
    copied_from_training,
    is_trained_patient,
    seen_in_training,
)
from skvision.inference._view import target_of, view_of

_RECALLS = (0.8, 0.9, 0.95, 0.99, 1.0)


class Detection(NamedTuple):
    """How well a model detects the positive classes, or one label. Arrays are by image."""

    classes: list[str]
    is_positive: Array
    is_flagged: Array  # whether it is predicted to be positive
    evidence: Array  # the positive classes' probability, or else their margin in score
    point: Bunch  # of `operating_point`

    def trade_off(self) -> list[tuple[float, int, int]]:
        """For some recalls, the best threshold on these images, its misses and false positives."""
        positives = np.sort(self.evidence[self.is_positive])
        negatives = self.evidence[~self.is_positive]
        cuts = [
            positives[int(round((1 - it) * len(positives), 9))] for it in _RECALLS if len(positives)
        ]
        return [
            (float(cut), int(np.sum(positives < cut)), int(np.sum(negatives >= cut)))
            for cut in dict.fromkeys(cuts)
        ]


class Assessment(NamedTuple):
    """A model's results on labelled images. Arrays have a row for each image that was scored."""

    target: Target
    classes: Array  # the names of the columns of `outputs`, then any classes that the model lacks
    names: Array  # each image's path or index
    groups: Array  # numbered; without groups, each image is its own
    y: Array  # classes are text here, and in `predictions`
    predictions: Array
    outputs: Array  # a `Judgement`'s scores
    has_probabilities: bool
    familiarity: Array
    positive: Array | None  # marks the positive ones among `classes`
    # For each image given: whether it, a copy or its group was trained on. None if unknown.
    leaked: Array | None = None
    with_leaked: "Assessment | None" = None  # on all images, if any were left out above

    def scores(self) -> dict[str, float]:
        """The target's scores, by name."""
        found = self.target.summary(self.y, self.predictions, self.outputs)
        if self.target.kind == "class" and self.outputs.shape[1] >= TOP_5_FROM:
            best = self.classes[np.argsort(-self.outputs, axis=1, kind="stable")[:, :5]]
            found["top5_accuracy"] = float((best == self.y[:, None]).any(axis=1).mean())
        return found

    def intervals(self) -> dict[str, tuple[float, float]]:
        """The scores' 95% confidence intervals, which count a group as one piece of evidence."""
        scores = self.outputs if self.target.kind == "labels" else None
        return score_intervals(self.target, self.y, self.predictions, scores, self.groups)

    def per_class(self) -> dict[object, Bunch]:
        """Each class's or label's own figures."""
        weights = np.ones(len(self.y))
        return self.target.per_class(self.classes, self.y, self.predictions, self.outputs, weights)

    def detections(self) -> Iterator[Detection]:
        """One for the positive classes together, or one for each positive label."""
        if (marks := self.positive) is None:
            return
        if self.target.kind == "labels":
            for it in np.flatnonzero(marks):
                present, called = self.y[:, it] == 1, self.predictions[:, it] == 1
                yield self._detection(self.classes[[it]], present, called, self.outputs[:, it])
            return
        own, scores, names = marks[: self.outputs.shape[1]], self.outputs, self.classes[marks]
        evidence = scores[:, own].sum(axis=1)
        if not self.has_probabilities:
            evidence = scores[:, own].max(axis=1) - scores[:, ~own].max(axis=1, initial=-np.inf)
        yield self._detection(
            names, np.isin(self.y, names), np.isin(self.predictions, names), evidence
        )

    def _detection(
        self, names: Array, is_positive: Array, is_flagged: Array, evidence: Array
    ) -> Detection:
        point = operating_point(is_flagged, is_positive, self.groups)
        return Detection(names.tolist(), is_positive, is_flagged, evidence, point)


def _as_text(model: BaseEstimator, y: Array) -> tuple[Array, Array]:
    """The model's classes followed by any that it lacks, and `y`. A folder "7" is the class 7."""
    classes = np.asarray(model.classes_).astype(str).tolist()
    y = np.asarray(match_labels(y, model.classes_)).astype(str)
    unknown = in_order(set(y.tolist()) - set(classes))
    if len(unknown) == len(set(y)):
        raise ValueError(
            f"The model knows {first_few(classes)}, but the data has {first_few(unknown)}."
        )
    return np.array([*classes, *unknown]), y


def _positive(model: BaseEstimator, positive: Positive, classes: Array) -> Array | None:
    """Mark the positive classes or labels, by default those that the model was trained for."""
    if positive is None:
        positive = getattr(view_of(model).calibrator, "positive_", None)
    if positive is None:
        return None
    if (kind := target_of(model).kind) == "number":
        raise ValueError("--positive names classes or labels, but this model predicts a number.")
    if kind == "labels":
        return positive_classes(positive, classes, may_be_all=True)
    marks = positive_classes(positive, classes)
    if not marks[: len(model.classes_)].any():
        raise ValueError(
            f"The model does not know the positive class {first_few(classes[marks].tolist())}."
        )
    return marks


def assess(
    model: BaseEstimator,
    data: Labelled,
    positive: Positive = None,
    leaked: Array | None = None,
    originals: Array | None = None,
) -> Assessment:
    """Predict labelled images for scoring, and set aside those that leak from the training set.

    `leaked` marks the images that have a copy or their group in training. By default they are
    found by the model's digests, and by comparison with any `originals` that it may have been
    trained on. If all are marked, all are scored.
    """
    target, calibrator = target_of(model), view_of(model).calibrator
    if target.kind != "class":
        classes, y = target.classes(), target.checked(data.y, len(data.y))
    elif hasattr(model, "classes_"):
        classes, y = _as_text(model, data.y)
    else:
        raise ValueError("This file holds no fitted classifier or regressor.")
    marks = _positive(model, positive, classes)
    if leaked is None and calibrator and calibrator._training:
        leaked = seen_in_training(calibrator._training, data.X, data.groups)
        if not isinstance(data, Independent):
            leaked |= is_trained_patient(calibrator._training, data.X)
        if originals is not None:
            leaked |= copied_from_training(calibrator._training, data.X, originals)
    predictions, outputs, (familiarity, _) = judge(model, data.X)
    if target.kind == "class":
        predictions = classes[places_in(model.classes_, predictions)]
    warn_if_unfamiliar(familiarity)
    names = np.array([it if is_path(it) else index for index, it in enumerate(data.X)], object)
    groups = np.arange(len(y)) if data.groups is None else data.groups

    def on(rows: Array) -> Assessment:
        return Assessment(
            target,
            classes,
            names[rows],
            numbered(groups[rows]),
            y[rows],
            predictions[rows],
            outputs[rows],
            hasattr(model, "predict_proba"),
            familiarity[rows],
            marks,
            leaked,
        )

    on_all = on(np.arange(len(y)))
    if leaked is None or leaked.all() or not leaked.any():
        return on_all
    return on(np.flatnonzero(~leaked))._replace(with_leaked=on_all)
