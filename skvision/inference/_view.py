"""One view of a fitted model, however it is nested: its feature steps, head and calibrator."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from skvision._runtime.pipelines import THRESHOLD_CLASSIFIERS, inner_model, is_pipeline, is_step
from skvision._runtime.types import Array, Rows
from skvision.evaluation import class_scores

if TYPE_CHECKING:
    from skvision.inference._calibration import CalibratedClassifier


class ModelView(NamedTuple):
    """The steps that a sample passes through, without the estimators that merely hold them."""

    features: list[BaseEstimator]  # in order; a `FeatureUnion` is one step
    head: BaseEstimator  # the last step, which is usually a classifier
    calibrator: "CalibratedClassifier | None" = None  # turns the head's scores into decisions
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
        """The head's scores (n, n_classes), before calibration. Without any, its label scores 1."""
        features = self.transform(X)
        if (scores := class_scores(self.head, features)) is not None:
            return scores
        return (np.asarray(self.head.predict(features))[:, None] == self.head.classes_) * 1.0


def view_of(model: BaseEstimator) -> ModelView:
    """See through pipelines, searches, `FrozenEstimator`, `AutoClassifier` and one calibration.

    A calibrated model within another is the head of the outer one.
    """
    from skvision.inference._calibration import CalibratedClassifier  # which itself uses views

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
            if isinstance(model, (CalibratedClassifier, *THRESHOLD_CLASSIFIERS)) and calibrator:
                break
            if isinstance(model, CalibratedClassifier):
                calibrator, n_before = model, len(features)
            has_threshold |= isinstance(model, THRESHOLD_CLASSIFIERS)
            model = inner
    return ModelView(features, model, calibrator, n_before, has_threshold)


def _feature_steps(step: BaseEstimator) -> list[BaseEstimator]:
    """A transformer's steps. A pipeline of nothing but "passthrough" has none."""
    return [it for it in view_of(step).steps if not is_pipeline(it)]
