"""Fitting and calibrating the final model."""

from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array
from skvision.evaluation import Labelled, Positive
from skvision.inference import (
    CalibratedClassifier,
    CalibratedModel,
    CalibratedPipeline,
    CalibratedRegressor,
    record_training,
)


def fit_for_use(
    recipe: Pipeline,
    data: Labelled,
    seed: int,
    max_folds: int = 5,
    positive: Positive = None,
    recall: float | None = None,
    all_labels: Array | None = None,
    group_names: Array | None = None,
) -> CalibratedPipeline:
    """Return a fitted copy of a recipe that ends in a calibrated classifier or regressor.

    If `data` is a sample, the probabilities are to hold under the class shares of `all_labels`.
    `group_names` are the groups as the user gave them; the model keeps their digests.
    """
    # Each fold fits the whole recipe. Images that helped to make a codebook are encoded unlike new
    # ones, so their scores would give wrong confidences.
    name, options = "classifier", {"max_folds": max_folds, "random_state": seed}
    calibrated: CalibratedModel
    if data.target.kind == "number":
        name, calibrated = "regressor", CalibratedRegressor(clone(recipe), **options)
    else:
        calibrated = CalibratedClassifier(
            clone(recipe), positive=positive, recall=recall, **options
        )
    calibrated._fit(data, all_labels)
    calibrated._training = record_training(data.X, group_names)
    # Familiarity reads the early layers of a trained network, so that stays inside the calibration.
    if any(hasattr(step, "predict") and is_classifier(step) for step in steps_of(recipe)[:-1]):
        return CalibratedPipeline([(name, calibrated)])
    # Other feature steps keep their places and names, as in the recipe.
    *features, (_, head) = calibrated.estimator_.steps
    calibrated._wrap(head)
    return CalibratedPipeline([*features, (name, calibrated.set_params(estimator=clone(head)))])
