"""Scoring a fitted model on labelled images."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.datasets import match_labels
from skvision.evaluation import (
    TOP_5_FROM,
    Labelled,
    OneClass,
    Positive,
    accuracies,
    numbered,
    places_in,
    positive_classes,
)
from skvision.images import is_path
from skvision.inference._prediction import judge, warn_if_unfamiliar
from skvision.inference._threshold import operating_point
from skvision.inference._training_record import copied_from_training, seen_in_training
from skvision.inference._view import view_of

_RECALLS = (0.8, 0.9, 0.95, 0.99, 1.0)


class Catch(NamedTuple):
    """How a model did at catching the positive classes. Arrays have an entry for each image."""

    classes: list[str]
    is_positive: Array
    is_called: Array
    evidence: Array  # the positive classes' probability, or else their lead in score
    point: Bunch  # of `operating_point`

    def trade_off(self) -> list[tuple[float, int, int]]:
        """For some recalls, the best threshold in hindsight, its misses and its false alarms."""
        positives, negatives = (
            np.sort(self.evidence[self.is_positive]),
            self.evidence[~self.is_positive],
        )
        cuts = [
            positives[int(round((1 - it) * len(positives), 9))] for it in _RECALLS if len(positives)
        ]
        return [
            (float(cut), int(np.sum(positives < cut)), int(np.sum(negatives >= cut)))
            for cut in dict.fromkeys(cuts)
        ]


class Assessment(NamedTuple):
    """How a model did on labelled images. Arrays have an entry for each that was scored."""

    scores: dict[str, float]
    names: Sequence[object]  # each image's path or index
    labels: Array  # as text
    said: Array
    confidence: Array | None  # in what it said, if the model has probabilities
    familiarity: Array
    unknown: list[str]  # the classes that the model lacks
    per_class: dict[object, Bunch]
    confusions: Counter[tuple[str, str]]  # of a label, and what the model said instead
    catch: Catch | None
    # For each image given: whether it, a copy or its group was trained on. None if unknown.
    leaked: Array | None = None
    with_leaked: "Assessment | None" = None  # on all images, if any were left out above

    @property
    def right(self) -> Array:
        return self.said == self.labels


def assess(
    model: BaseEstimator,
    data: Labelled,
    positive: Positive = None,
    leaked: Array | None = None,
    at_hand: Array | None = None,
) -> Assessment:
    """Score a model's own labels, on the images that it has not seen in training.

    `positive` is by default what it was trained to catch. `leaked` marks the images that have a
    copy or their group in training; by default the model's digests tell, helped by any images
    `at_hand` that it may have been trained on. If all are marked, all are scored.
    """
    if not hasattr(model, "classes_"):
        raise ValueError("This file holds no fitted classifier.")
    calibrator, classes = view_of(model).calibrator, np.asarray(model.classes_).astype(str)
    # As text, since a folder named "7" means the label 7.
    y = np.asarray(match_labels(data.y, model.classes_)).astype(str)
    unknown = sorted(set(y.tolist()) - set(classes.tolist()))
    if len(unknown) == len(set(y)):
        raise ValueError(
            f"The model knows {first_few(classes.tolist())}, but the data has {first_few(unknown)}."
        )
    positive = getattr(calibrator, "positive_", None) if positive is None else positive
    every_class = np.array([*classes, *unknown])
    marks = None if positive is None else positive_classes(positive, every_class)
    if marks is not None and not marks[: len(classes)].any():
        raise ValueError(
            f"The model does not know {first_few(every_class[marks].tolist())}, which is positive."
        )
    if leaked is None and calibrator and calibrator._training:
        leaked = seen_in_training(calibrator._training, data.X, data.groups)
        if at_hand is not None:
            leaked |= copied_from_training(calibrator._training, data.X, at_hand)
    judgement = judge(model, data.X)
    warn_if_unfamiliar(judgement.familiarity.p_values)
    names = [it if is_path(it) else index for index, it in enumerate(data.X)]
    units = np.arange(len(y)) if data.groups is None else numbered(data.groups)
    has_probabilities = hasattr(model, "predict_proba")

    def assessed(rows: Array) -> Assessment:
        truth, scores = y[rows], judgement.scores[rows]
        codes = places_in(model.classes_, judgement.labels[rows])
        said, catch = classes[codes], None
        found = accuracies(numbered(truth), said == truth)
        if len(classes) >= TOP_5_FROM:
            best = classes[np.argsort(-scores, axis=1, kind="stable")[:, :5]]
            found["top5_accuracy"] = float((best == truth[:, None]).any(axis=1).mean())
        if marks is not None:
            own = marks[: len(classes)]
            evidence = scores[:, own].sum(axis=1)
            if not has_probabilities:
                evidence = scores[:, own].max(axis=1) - scores[:, ~own].max(axis=1, initial=-np.inf)
            is_positive = marks[places_in(every_class, truth)]
            point = operating_point(own[codes], is_positive, units[rows])
            catch = Catch(every_class[marks].tolist(), is_positive, own[codes], evidence, point)
        wrong = said != truth
        return Assessment(
            found,
            [names[row] for row in rows],
            truth,
            said,
            confidence=scores[np.arange(len(rows)), codes] if has_probabilities else None,
            familiarity=judgement.familiarity.p_values[rows],
            unknown=unknown,
            per_class=OneClass().per_class(every_class, truth, said, None, np.ones(len(rows))),
            confusions=Counter(zip(truth[wrong].tolist(), said[wrong].tolist(), strict=True)),
            catch=catch,
            leaked=leaked,
        )

    on_all = assessed(np.arange(len(y)))
    if leaked is None or leaked.all() or not leaked.any():
        return on_all
    return assessed(np.flatnonzero(~leaked))._replace(with_leaked=on_all)
