"""One view of a fitted model, however it is nested: its feature steps, head and calibrator."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.frozen import FrozenEstimator

from skvision._runtime.pipelines import THRESHOLD_CLASSIFIERS, inner_model, is_pipeline, is_step
from skvision._runtime.types import Array, Rows
from skvision.evaluation import (
    Number,
    OneClass,
    Target,
    class_scores,
    label_probabilities,
    target_named,
)

if TYPE_CHECKING:
    from skvision.inference._calibrated_model import CalibratedModel


class ModelView(NamedTuple):
    """The steps that a sample passes through, without the estimators that merely hold them."""

    features: list[BaseEstimator]  # in order; a `FeatureUnion` is one step
    head: BaseEstimator  # the last step, usually a classifier or a regressor
    calibrator: "CalibratedModel | None" = None  # turns the head's scores into decisions
    n_before_calibrator: int = 0  # the feature steps that run outside the calibrator
    has_outer_threshold: bool = False  # whether scikit-learn's threshold classifier sets the labels

    @property
    def steps(self) -> list[BaseEstimator]:
        return [*self.features, self.head]

    def transform(self, X: Rows, n_steps: int | None = None) -> Rows:
        """The samples as the head sees them, or as they are after the first `n_steps`."""
        for step in self.features[:n_steps]:
            X = step.transform(X)
        return X

    def calibrator_input(self, X: Rows) -> Rows:
        """The samples as the calibrator's methods take them."""
        return self.transform(X, self.n_before_calibrator)

    def class_scores(self, X: Rows) -> Array:
        """The head's scores (n, n_classes) before calibration, or a regressor's number (n, 1).

        If a classifier has no scores, what it predicts scores 1.
        """
        features, kind = self.transform(X), target_of(self.head).kind
        if kind == "labels" and not hasattr(self.head, "decision_function"):
            if hasattr(self.head, "predict_proba"):
                return label_probabilities(self.head, features)
        elif kind != "number" and (scores := class_scores(self.head, features)) is not None:
            return scores
        predictions = np.asarray(self.head.predict(features))
        if kind == "class":
            return (predictions[:, None] == self.head.classes_) * 1.0
        return predictions.reshape(len(predictions), -1).astype(float)


def view_of(model: BaseEstimator) -> ModelView:
    """See through pipelines, searches, `FrozenEstimator`, an automatic model and one calibration.

    A calibrated model within another is the head of the outer one.
    """
    from skvision.inference._calibrated_model import CalibratedModel  # which itself uses views

    features: list[BaseEstimator] = []
    calibrator, n_before, has_threshold = None, 0, False
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif is_pipeline(model) and (steps := [it for _, it in model.steps if is_step(it)]):
            *first, model = steps
            features += [inner for step in first for inner in _feature_steps(step)]
        elif (inner := inner_model(model)) is None:
            break
        else:
            if isinstance(model, (CalibratedModel, *THRESHOLD_CLASSIFIERS)) and calibrator:
                break
            if isinstance(model, CalibratedModel):
                calibrator, n_before = model, len(features)
            has_threshold |= isinstance(model, THRESHOLD_CLASSIFIERS)
            model = inner
    return ModelView(features, model, calibrator, n_before, has_threshold)


def scoring_view(model: BaseEstimator) -> ModelView:
    """The view whose head gives this model's own scores and labels, even if it has a threshold."""
    view = view_of(model)
    return ModelView([], model) if view.calibrator or view.has_outer_threshold else view


def target_of(model: BaseEstimator) -> Target:
    """What a fitted model predicts. Labels without names are numbered from 0."""
    view = view_of(model)
    last = view.calibrator or view.head
    if hasattr(last, "__sklearn_tags__") and is_regressor(last):
        return Number(getattr(last, "_quantity", None))
    if hasattr(last, "target_names_"):
        return target_named("labels", last.target_names_)
    # scikit-learn's classifiers have no common way to say that they were fitted on a matrix.
    classes, binarizer = getattr(last, "classes_", None), getattr(last, "_label_binarizer", None)
    if (
        getattr(last, "multilabel_", False)
        or getattr(binarizer, "y_type_", None) == "multilabel-indicator"
        or (isinstance(classes, list) and np.ndim(classes[0]) == 1)
    ):
        return target_named("labels", np.arange(len(last.classes_)))
    return OneClass()


def _feature_steps(step: BaseEstimator) -> list[BaseEstimator]:
    """A transformer's steps. A pipeline of nothing but "passthrough" has none."""
    return [it for it in view_of(step).steps if not is_pipeline(it)]
