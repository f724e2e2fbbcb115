"""Scoring a fitted model on labelled images."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.messages import warn
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.evaluation import (
    TOP_5_FROM,
    Labelled,
    Positive,
    accuracies,
    numbered,
    per_class,
    places_in,
    positive_classes,
)
from skvision.images import is_path
from skvision.inference._prediction import calibrator_of, judge, warn_of_strangers
from skvision.inference._threshold import operating_point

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
    """How a model did on labelled images. Arrays have an entry for each."""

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

    @property
    def right(self) -> Array:
        return self.said == self.labels

    def scores_on(self, rows: Array) -> dict[str, float]:
        """Both accuracies on some of the images."""
        return accuracies(numbered(self.labels[rows]), self.right[rows])


def assess(
    model: BaseEstimator, data: Labelled, positive: Positive = None, warns_of_training: bool = True
) -> Assessment:
    """Score a model's own labels. `positive` is by default what it was trained to catch."""
    # As text, since a folder named "7" means the label 7.
    y = data.y.astype(str)
    classes = np.asarray(getattr(model, "classes_", y)).astype(str)
    unknown = sorted(set(y.tolist()) - set(classes.tolist()))
    if len(unknown) == len(set(y)):
        raise ValueError(
            f"The model knows {first_few(classes.tolist())}, but the data has {first_few(unknown)}."
        )
    positive = getattr(calibrator_of(model), "positive_", None) if positive is None else positive
    every_class = np.array([*classes, *unknown])
    marks = None if positive is None else positive_classes(positive, every_class)
    if marks is not None and not marks[: len(classes)].any():
        raise ValueError(
            f"The model does not know {first_few(every_class[marks].tolist())}, which is positive."
        )
    labels, scores, familiarity = judge(model, data.X)
    names = [it if is_path(it) else index for index, it in enumerate(data.X)]
    warn_of_strangers(familiarity, [it if is_path(it) else f"image {it}" for it in names])
    if warns_of_training and (count := int(familiarity.was_trained_on.sum())):
        warn(
            f"The model was trained on at least {count:,} of these {len(y):,} images, or on copies "
            "of them. That flatters every figure. Give it images that it has not seen."
        )
    codes, has_probabilities = places_in(model.classes_, labels), hasattr(model, "predict_proba")
    said, catch = classes[codes], None
    found = accuracies(numbered(y), said == y)
    if len(classes) >= TOP_5_FROM:
        best = classes[np.argsort(-scores, axis=1, kind="stable")[:, :5]]
        found["top5_accuracy"] = float((best == y[:, None]).any(axis=1).mean())
    if marks is not None:
        own = marks[: len(classes)]
        evidence = scores[:, own].sum(axis=1)
        if not has_probabilities:
            evidence = scores[:, own].max(axis=1) - scores[:, ~own].max(axis=1, initial=-np.inf)
        is_positive = marks[places_in(every_class, y)]
        units = np.arange(len(y)) if data.groups is None else numbered(data.groups)
        point = operating_point(own[codes], is_positive, units)
        catch = Catch(every_class[marks].tolist(), is_positive, own[codes], evidence, point)
    return Assessment(
        found,
        names,
        y,
        said,
        confidence=scores[np.arange(len(y)), codes] if has_probabilities else None,
        familiarity=familiarity.p_values,
        unknown=unknown,
        per_class=per_class(every_class, y, said, np.ones(len(y))),
        confusions=Counter(zip(y[said != y].tolist(), said[said != y].tolist(), strict=True)),
        catch=catch,
    )
