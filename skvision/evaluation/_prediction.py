"""Using a fitted model on files, and scoring it on labelled images."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.evaluation import _scoring
from skvision.images import ChannelsError, ImageBatch, read_header, why_unusable

_CHUNK = 512


def _confidences(model: BaseEstimator, X: ImageBatch) -> tuple[Array, bool]:
    """Probabilities and True, or for a model without any, scores and False."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X), True
    scores = _scoring.class_scores(model, X) if hasattr(model, "predict") else None
    if scores is None:
        raise ValueError("This file holds no classifier with scores.")
    return scores, False


class Prediction(NamedTuple):
    """A file's likeliest labels and their confidences, or why it has none."""

    path: str
    labels: list[object]
    confidences: list[float]
    error: str | None = None


def _problems(model: BaseEstimator, paths: list[str]) -> list[str | None]:
    """For each file, why the model cannot take it, if so."""
    problems = [why_unusable(path) for path in paths]
    fitting: set[int] = set()  # the numbers of channels that the model has been seen to take
    for index, path in enumerate(paths):
        if problems[index] or (channels := read_header(path).channels) in fitting:
            continue
        try:
            _confidences(model, [path])
            fitting.add(channels)
        except ChannelsError as error:
            problems[index] = str(error)
    return problems


def predict_files(model: BaseEstimator, paths: list[str], top: int) -> Iterator[Prediction]:
    """Yield a prediction for each file; a bad one spoils no other."""
    for start in range(0, len(paths), _CHUNK):
        chunk = paths[start : start + _CHUNK]
        problems: list[str | None] = [None] * len(chunk)
        try:
            scores, calibrated = _confidences(model, chunk)
        except (ValueError, OSError, ImportError):
            problems = _problems(model, chunk)
            good = [path for path, problem in zip(chunk, problems, strict=True) if not problem]
            scores, calibrated = _confidences(model, good) if good else (np.empty(0), False)
        rows = iter(scores)
        for path, problem in zip(chunk, problems, strict=True):
            if problem:
                yield Prediction(path, [], [], problem)
                continue
            row = next(rows)
            best = np.argsort(-row, kind="stable")[:top]
            confidences = row[best] if calibrated else np.full(len(best), np.nan)
            yield Prediction(path, model.classes_[best].tolist(), confidences.tolist())


class Assessment(NamedTuple):
    """How a model did on labelled images."""

    scores: dict[str, float]
    codes: Array  # for each image, its class as a number
    right: Array  # and whether the model got it
    confidence: Array | None  # likewise, if the model has probabilities
    unknown: list[str]  # the classes that the model lacks
    per_class: dict[object, Bunch]
    confusions: Counter[tuple[str, str]]  # of a label, and what the model said instead

    def scores_on(self, rows: Array) -> dict[str, float]:
        """Both accuracies on some of the images."""
        return _scoring.accuracies(self.codes[rows], self.right[rows])


def assess(model: BaseEstimator, X: ImageBatch, y: Array) -> Assessment:
    """Score a model on images and their labels."""
    scores, calibrated = _confidences(model, X)
    # As text, since a folder named "7" means the label 7.
    classes, y = np.asarray(model.classes_).astype(str), y.astype(str)
    unknown = sorted(set(y.tolist()) - set(classes.tolist()))
    if len(unknown) == len(set(y)):
        raise ValueError(
            f"The model knows {first_few(classes.tolist())}, but the data has {first_few(unknown)}."
        )
    best = classes[np.argsort(-scores, axis=1, kind="stable")[:, :5]]
    said, codes = best[:, 0], np.unique(y, return_inverse=True)[1]
    right = said == y
    found = _scoring.accuracies(codes, right)
    if len(classes) >= _scoring.TOP_5_FROM:
        found["top5_accuracy"] = float((best == y[:, None]).any(axis=1).mean())
    return Assessment(
        found,
        codes,
        right,
        confidence=scores.max(axis=1) if calibrated else None,
        unknown=unknown,
        per_class=_scoring.per_class(np.array([*classes, *unknown]), y, said, np.ones(len(y))),
        confusions=Counter(zip(y[~right].tolist(), said[~right].tolist(), strict=True)),
    )
