"""The scores of one fitted model on one test set, and their bootstrap."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from skvision._runtime.types import Array, Rows

Scorer: TypeAlias = Callable[[BaseEstimator, Rows, Array], float]
Scoring: TypeAlias = str | Scorer | Sequence[str | Scorer] | Mapping[str, str | Scorer] | None

_RESAMPLES = 500


def make_scorers(scoring: Scoring) -> dict[str, Scorer]:
    """Name the scorers that a `scoring` argument asks for."""
    if isinstance(scoring, dict):
        return {name: get_scorer(scorer) for name, scorer in scoring.items()}
    if scoring is None:
        return {}
    items = scoring if isinstance(scoring, list | tuple) else [scoring]
    return {item if isinstance(item, str) else "score": get_scorer(item) for item in items}


def accuracies(codes: Array, right: Array) -> dict[str, float]:
    """Accuracy, and its mean over the classes that occur. `codes` numbers the true classes."""
    counts = np.bincount(codes)
    recalls = np.bincount(codes, right)[counts > 0] / counts[counts > 0]
    return {"accuracy": float(right.mean()), "balanced_accuracy": float(recalls.mean())}


def class_scores(model: BaseEstimator, X: Rows) -> Array | None:
    """A score for each class (n, classes), if the model gives any."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X))
        if scores.ndim == 1:
            return np.column_stack([-scores, scores]) / 2
        if scores.shape[1] == len(model.classes_):
            return scores
    return np.asarray(model.predict_proba(X)) if hasattr(model, "predict_proba") else None


def top_5_accuracy(model: BaseEstimator, X: Rows, y: Array) -> float:
    """The share of true labels among the five best scores; NaN for a model without scores."""
    scores = class_scores(model, X)
    if scores is None:
        return np.nan
    best = np.asarray(model.classes_)[np.argsort(-scores, axis=1, kind="stable")[:, :5]]
    return float((best == y[:, None]).any(axis=1).mean())


class _Replay(ClassifierMixin, BaseEstimator):
    """Answers for the indices of test images from a model's stored outputs."""

    def __init__(self, model: BaseEstimator, X: Rows) -> None:
        self.classes_ = model.classes_
        for method in ("predict", "predict_proba", "decision_function"):
            if hasattr(model, method):
                outputs = np.asarray(getattr(model, method)(X))

                def answer(rows: Array, outputs: Array = outputs) -> Array:
                    return outputs[rows]

                answer.__name__ = method
                setattr(self, method, answer)


def _resamples(count: int, seed: int) -> Iterator[Array]:
    """The same for every model, which is what pairs them."""
    rng = np.random.default_rng(seed)
    return (rng.integers(count, size=count) for _ in range(_RESAMPLES))


def bootstrap_accuracies(codes: Array, right: Array, seed: int) -> dict[str, Array]:
    """Both accuracies on resamples of the test set."""
    draws = [accuracies(codes[rows], right[rows]) for rows in _resamples(len(codes), seed)]
    return {name: np.array([draw[name] for draw in draws]) for name in draws[0]}


def bootstrap_scorer(scorer: Scorer, model: BaseEstimator, X: Rows, y: Array, seed: int) -> Array:
    """Any scorer on the same resamples; NaN where it fails, as on one that lacks a class."""
    replay, draws = _Replay(model, X), np.full(_RESAMPLES, np.nan)
    with warnings.catch_warnings(action="ignore"):
        for index, rows in enumerate(_resamples(len(y), seed)):
            with suppress(Exception):
                draws[index] = scorer(replay, rows, y[rows])
    return draws
