"""Scores of predictions. An image that was tested several times has weights that sum to 1."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import Bunch

from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array, Rows

Scorer: TypeAlias = Callable[[BaseEstimator, Rows, Array], float]
Scoring: TypeAlias = str | Scorer | Sequence[str | Scorer] | Mapping[str, str | Scorer] | None

ACCURACIES = ("accuracy", "balanced_accuracy")
TOP_5_FROM = 11  # classes


def make_scorers(scoring: Scoring) -> tuple[str, dict[str, Scorer]]:
    """The name of the score that ranks, and by name those asked for beyond the accuracies."""
    named: dict[str, str | Scorer] = {}
    if isinstance(scoring, Mapping):
        named = dict(scoring)
    elif scoring is not None:
        items = [scoring] if isinstance(scoring, str) or callable(scoring) else scoring
        for number, item in enumerate(items, 1):
            unnamed = f"score_{number}" if "score" in named else "score"
            named[item if isinstance(item, str) else unnamed] = item
    further = {name: it for name, it in named.items() if not (name in ACCURACIES and it == name)}
    metric = next(iter(named), "balanced_accuracy")
    return metric, {name: get_scorer(scorer) for name, scorer in further.items()}


def class_scores(model: BaseEstimator, X: Rows) -> Array | None:
    """A score for each class (n, classes), if the model gives any."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X))
        if scores.ndim == 1:
            return np.column_stack([-scores, scores]) / 2
        # Three classes make three pairs, so the shape does not tell.
        is_of_pairs = getattr(steps_of(model)[-1], "decision_function_shape", None) == "ovo"
        if scores.shape[1] == len(model.classes_) and not is_of_pairs:
            return scores
    return np.asarray(model.predict_proba(X)) if hasattr(model, "predict_proba") else None


def places_in(classes: Array, labels: Array) -> Array:
    """The index in `classes` of each label, or -1."""
    place = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([place.get(label, -1) for label in labels.tolist()], int)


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
