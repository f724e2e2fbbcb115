"""What a model said of some images, kept so that it can be scored again on any part of them."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from skvision._runtime.notices import collected_warnings
from skvision._runtime.types import Array, Rows
from skvision.evaluation._scoring import Scorer, class_scores, places_in


@dataclass(frozen=True)
class Outputs:
    """Labels (n,), and if the model has them, scores and probabilities (n, len(classes))."""

    classes: Array
    predictions: Array
    scores: Array | None  # NaN for a class that the model was not trained on
    probabilities: Array | None  # kept only for the user's scorers


def _widened(values: Array, own: Array, classes: Array, missing: float) -> Array:
    """Spread columns for a model's own classes over all the classes."""
    places = places_in(classes, own)
    wide = np.full((len(values), len(classes)), missing, np.result_type(values, np.float32))
    wide[:, places[places >= 0]] = values[:, places >= 0]
    return wide


def outputs_of(
    model: BaseEstimator, X: Rows, predictions: Array, classes: Array, with_probabilities: bool
) -> Outputs:
    """Add a fitted model's scores to its predictions."""
    own = np.asarray(getattr(model, "classes_", ()))
    try:
        scores = class_scores(model, X) if len(own) else None
    except Exception as error:  # the model is anyone's, and its labels are enough to rank it
        warnings.warn(f"It gives no class scores: {type(error).__name__}: {error}", stacklevel=2)
        scores = None
    if scores is None or scores.shape[1:] != (len(own),):
        return Outputs(classes, predictions, None, None)
    probabilities = None
    if with_probabilities and hasattr(model, "predict_proba"):
        probabilities = _widened(np.asarray(model.predict_proba(X)), own, classes, 0)
    return Outputs(classes, predictions, _widened(scores, own, classes, np.nan), probabilities)


def concatenate(parts: Sequence[Outputs]) -> Outputs:
    """The outputs of all folds, one after another."""

    def join(arrays: list[Array | None]) -> Array | None:
        present = [array for array in arrays if array is not None]
        return np.concatenate(present) if len(present) == len(arrays) else None

    return Outputs(
        parts[0].classes,
        np.concatenate([part.predictions for part in parts]),
        join([part.scores for part in parts]),
        join([part.probabilities for part in parts]),
    )


def mixed(own: Outputs, other: Outputs, taken: Array) -> Outputs:
    """One model's outputs, with another's in the rows where `taken` is true."""

    def mix(ours: Array | None, theirs: Array | None) -> Array | None:
        return None if ours is None or theirs is None else np.where(taken[:, None], theirs, ours)

    return Outputs(
        own.classes,
        np.where(taken, other.predictions, own.predictions),
        mix(own.scores, other.scores),
        mix(own.probabilities, other.probabilities),
    )


def as_ranks(outputs: Outputs) -> Outputs:
    """The same outputs with ranks for scores, which puts all models on one scale."""
    if outputs.scores is None:
        return outputs
    ranks = rankdata(outputs.scores, axis=0, nan_policy="omit")
    return replace(outputs, scores=ranks if len(outputs.classes) > 2 else ranks * [0, 1])


class _Replay(ClassifierMixin, BaseEstimator):
    """A classifier for scorers to call. Its samples are row numbers, and its answers are stored."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs, self.classes_ = outputs, outputs.classes

    def predict(self, rows: Array) -> Array:
        return self.outputs.predictions[rows]

    @available_if(lambda self: self.outputs.probabilities is not None)
    def predict_proba(self, rows: Array) -> Array:
        return np.asarray(self.outputs.probabilities)[rows]

    @available_if(lambda self: self.outputs.scores is not None)
    def decision_function(self, rows: Array) -> Array:
        scores = np.asarray(self.outputs.scores)[rows]
        scores = np.where(np.isnan(scores), np.nanmin(scores) - 1, scores)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores


def try_scorer(scorer: Scorer, model: BaseEstimator, X: Rows, y: Array, **options: Array) -> float:
    """A score, or NaN where it is undefined, as on images that lack a class."""
    with collected_warnings():
        try:
            return float(scorer(model, X, y, **options))
        except Exception:  # scorers are anyone's, and raise what they like
            return math.nan


def replayed_score(
    scorer: Scorer, outputs: Outputs, y: Array, rows: Array, weights: Array | None = None
) -> float:
    """A scorer's value on some rows of stored outputs, or NaN."""
    is_even = weights is None or np.ptp(weights) == 0
    options = {} if weights is None or is_even else {"sample_weight": weights[rows]}
    return try_scorer(scorer, _Replay(outputs), rows, y[rows], **options)


def uses_only_outputs(scorer: Scorer) -> bool:
    """Whether scikit-learn made this scorer. Another may look at the images or into the model."""
    return type(scorer).__module__ == "sklearn.metrics._scorer"


def check_scorers(scorers: dict[str, Scorer], y_train: Array, y_test: Array) -> None:
    """Raise before any fit if a score cannot be computed on these labels, as f1 on three."""
    classes = np.unique(y_train)
    guesses = np.random.default_rng(0).dirichlet(np.ones(len(classes)), len(y_test))
    guesser = _Replay(Outputs(classes, classes[guesses.argmax(axis=1)], guesses, guesses))
    for name, scorer in scorers.items():
        try:
            with collected_warnings():
                if uses_only_outputs(scorer):
                    scorer(guesser, np.arange(len(y_test)), y_test)
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"The score {name!r} cannot be computed on these labels. Scores for any classes "
                f"include f1_macro and matthews_corrcoef. scikit-learn says: {error}"
            ) from error
