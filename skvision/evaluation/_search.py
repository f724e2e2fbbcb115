"""A grid search that computes no features twice."""

from collections.abc import Mapping, Sequence
from tempfile import TemporaryDirectory
from typing import TypeAlias

from joblib import parallel_config
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV

from skvision._runtime.types import Array, Rows
from skvision.evaluation._scoring import Scorer
from skvision.evaluation._splits import stratified
from skvision.features import Encoder

Grid: TypeAlias = Mapping[str, Sequence[object]]


def best_settings(
    model: BaseEstimator,
    grid: list[Grid],
    X: Rows,
    y: Array,
    groups: Array | None,
    scoring: Scorer | str,
    seed: int,
) -> dict[str, object]:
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
