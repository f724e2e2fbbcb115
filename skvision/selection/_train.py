"""Tuning, fitting and calibrating one recipe."""

from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array, Rows
from skvision.evaluation import CalibratedClassifier, Grid, best_settings
from skvision.features import remembering
from skvision.recipes import full_name


@remembering()
def train(
    recipe: Pipeline,
    X: Rows,
    y: Array,
    groups: Array | None,
    grid: Grid,
    seed: int,
    max_folds: int = 5,
) -> tuple[Pipeline, dict[str, object]]:
    """Return the fitted model, and the settings that the grid search chose.

    No fold of the search or the calibration splits one of the `groups`.
    """
    grid = {full_name(recipe, name): values for name, values in grid.items()}
    chosen = best_settings(recipe, [grid], X, y, groups, seed) if grid else {}
    *features, (_, last) = recipe.set_params(**chosen).steps
    # Features that saw the labels would make held-out images look easy, so they are held out too.
    if any(hasattr(step, "predict") and is_classifier(step) for step in steps_of(recipe)[:-1]):
        features, last = [], recipe
    calibrated = CalibratedClassifier(last, max_folds=max_folds, random_state=seed)
    model = Pipeline([*features, ("classifier", calibrated)])
    return model.fit(X, y, classifier__groups=groups), chosen
