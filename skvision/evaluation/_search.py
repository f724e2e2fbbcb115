"""A grid search that computes no features twice."""

from tempfile import TemporaryDirectory
from typing import Any

from joblib import parallel_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skvision._runtime.types import Array
from skvision.evaluation._splits import stratified
from skvision.features import Encoder


def best_settings(
    model: Any, grid: Any, X: Any, y: Array, groups: Any, scoring: Any, seed: int
) -> dict[str, Any]:
    """Return the best point of a grid, by three-fold cross-validation on this data."""
    model = clone(model)
    with TemporaryDirectory() as folder:
        for step in model.get_params().values():
            if isinstance(step, Encoder) and step.memory is None:
                step.memory = folder
        folds = stratified(y, groups, 3, seed)
        # One candidate at a time: each uses all the cores, and finds the last one's features.
        search = GridSearchCV(
            model, grid, scoring=scoring, cv=folds, n_jobs=1, refit=False, error_score="raise"
        )
        with parallel_config(backend="threading"):
            return dict(search.fit(X, y).best_params_)
