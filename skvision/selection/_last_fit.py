"""Fitting and calibrating the model that is shipped."""

from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array
from skvision.evaluation import Labelled, Positive
from skvision.inference import CalibratedClassifier, CalibratedPipeline, record_training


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
    """Return a fitted copy of a recipe that ends in a `CalibratedClassifier`.

    If `data` is a sample, the probabilities are to hold under the shares of `all_labels`.
    `group_names` are the groups as the user gave them; the model keeps their digests.
    """
    # Each fold fits the whole recipe. Images that helped to make a codebook are encoded unlike new
    # ones, so their scores would give wrong confidences.
    calibrated = CalibratedClassifier(
        clone(recipe), positive=positive, recall=recall, max_folds=max_folds, random_state=seed
    )
    calibrated._fit(data.X, data.y, data.groups, data.y if all_labels is None else all_labels)
    calibrated._training = record_training(data.X, group_names)
    # Familiarity looks into a network that was trained for its features, so that stays inside.
    if any(hasattr(step, "predict") and is_classifier(step) for step in steps_of(recipe)[:-1]):
        return CalibratedPipeline([("classifier", calibrated)])
    # Other feature steps keep their places and names, as in the recipe.
    *features, (_, head) = calibrated.estimator_.steps
    calibrated._wrap(head)
    return CalibratedPipeline(
        [*features, ("classifier", calibrated.set_params(estimator=clone(head)))]
    )
