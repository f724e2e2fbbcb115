"""A model's outputs for some images, kept so that any subset of them can be scored again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, get_scorer, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from skvision._runtime.cache.sharing import protected_input
from skvision._runtime.messages import collected_messages, warn
from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array, Rows

Scorer: TypeAlias = Callable[[BaseEstimator, Rows, Array], float]


def _probabilities(model: BaseEstimator, X: Rows) -> Array:
    return np.asarray(model.predict_proba(protected_input(model, X)))


def class_scores(model: BaseEstimator, X: Rows) -> Array | None:
    """A score for each class (n, classes), if the model gives any."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(protected_input(model, X)))
        if scores.ndim == 1:
            return np.column_stack([-scores, scores]) / 2
        # One-against-one scores of three classes have three columns too, so the shape cannot tell.
        is_of_pairs = getattr(steps_of(model)[-1], "decision_function_shape", None) == "ovo"
        if scores.shape[1] == len(model.classes_) and not is_of_pairs:
            return scores
    return _probabilities(model, X) if hasattr(model, "predict_proba") else None


def places_in(classes: Array, labels: Array) -> Array:
    """The index in `classes` of each label, or -1."""
    place = {label: index for index, label in enumerate(classes.tolist())}
    return np.array([place.get(label, -1) for label in labels.tolist()], int)


@dataclass(frozen=True)
class Outputs:
    """Predictions in the form of `y`, and any scores and probabilities (n, len(classes))."""

    classes: Array
    predictions: Array
    scores: Array | None  # NaN for a class that the model was not trained on
    probabilities: Array | None
    has_decisions: bool = True  # whether the scores are more than the probabilities again
    evidence: Array | None = None  # the scores of the positive classes, or of each label, pooled

    def part(self, rows: Array) -> "Outputs":
        """Those of some of the images."""
        scores, probabilities = (
            None if values is None else values[rows] for values in (self.scores, self.probabilities)
        )
        return replace(
            self, predictions=self.predictions[rows], scores=scores, probabilities=probabilities
        )

    def widened(self, classes: Array) -> "Outputs":
        """The same, with a column for each of these classes."""
        places = places_in(classes, self.classes)

        def spread(values: Array | None, missing: float) -> Array | None:
            if values is None:
                return None
            wide = np.full((len(values), len(classes)), missing, np.result_type(values, np.float32))
            wide[:, places[places >= 0]] = values[:, places >= 0]
            return wide

        scores, probabilities = spread(self.scores, np.nan), spread(self.probabilities, 0)
        return replace(self, classes=classes, scores=scores, probabilities=probabilities)


def outputs_of(model: BaseEstimator, X: Rows, predictions: Array) -> Outputs:
    """Add a fitted model's scores to its predictions."""
    classes = np.asarray(getattr(model, "classes_", ()))
    has_decisions, scores, probabilities = hasattr(model, "decision_function"), None, None
    try:
        scores = class_scores(model, X) if len(classes) else None
        if scores is not None and hasattr(model, "predict_proba"):
            probabilities = _probabilities(model, X) if has_decisions else scores
    except Exception as error:  # a user's model may raise anything; its labels still rank it
        warn(f"It gives no class scores: {type(error).__name__}: {error}")
    if scores is None or scores.shape[1:] != classes.shape:
        return Outputs(classes, predictions, None, None)
    return Outputs(classes, predictions, scores, probabilities, has_decisions)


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
        all(part.has_decisions for part in parts),
    )


class Replay(BaseEstimator):
    """A fitted model for scorers to call. Its samples are row numbers into stored outputs."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        if outputs.predictions.ndim == 2:  # to a scorer, two labels must not look like two classes
            self._columns = np.arange(len(outputs.classes))
            self.classes_ = np.tile([0, 1], (len(outputs.classes), 1))
        else:  # scorers expect the columns in the order of `np.unique`, even for numbers in text
            self.classes_, self._columns = np.unique(outputs.classes, return_index=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if len(self.classes_) else "regressor"
        return tags

    def predict(self, rows: Array) -> Array:
        return self.outputs.predictions[rows]

    def score(self, rows: Array, y: Array, sample_weight: Array | None = None) -> float:
        metric = accuracy_score if len(self.classes_) else r2_score
        return float(metric(y, self.predict(rows), sample_weight=sample_weight))

    @available_if(lambda self: self.outputs.probabilities is not None)
    def predict_proba(self, rows: Array) -> Array:
        return np.asarray(self.outputs.probabilities)[np.ix_(rows, self._columns)]

    @available_if(lambda self: self.outputs.scores is not None and self.outputs.has_decisions)
    def decision_function(self, rows: Array) -> Array:
        scores = np.asarray(self.outputs.scores)[np.ix_(rows, self._columns)]
        scores = np.where(np.isnan(scores), np.nanmin(scores) - 1, scores)
        return scores[:, 1] - scores[:, 0] if self.classes_.shape == (2,) else scores


def try_scorer(scorer: Scorer, model: BaseEstimator, X: Rows, y: Array, **options: Array) -> float:
    """A score, or NaN where it is undefined, as on images that lack a class."""
    with collected_messages(hold=True):
        try:
            return float(scorer(model, X, y, **options))
        except Exception:  # a user's scorer may raise anything
            return math.nan


def replayed_score(
    scorer: Scorer,
    outputs: Outputs,
    y: Array,
    rows: Array | None = None,
    weights: Array | None = None,
) -> float:
    """A scorer's value on some rows of stored outputs, or NaN."""
    rows = np.arange(len(y)) if rows is None else rows
    if not len(rows):  # the jackknife has left out the only group
        return math.nan
    is_even = weights is None or np.ptp(weights[rows]) == 0
    options = {} if weights is None or is_even else {"sample_weight": weights[rows]}
    return try_scorer(scorer, Replay(outputs), rows, y[rows], **options)


def uses_only_outputs(scorer: Scorer) -> bool:
    """Whether this is a scorer from `make_scorer`.

    Another may look at the images or into the model. That of `check_scoring` calls its `score`.
    """
    return type(scorer) is type(get_scorer("accuracy"))


def sure_outputs(classes: Array, predicted: Array) -> Outputs:
    """The outputs of a model that is confident of these indices into `classes`."""
    probabilities = 0.8 * (predicted[:, None] == np.arange(len(classes))) + 0.2 / len(classes)
    return Outputs(classes, classes[predicted], probabilities, probabilities)
