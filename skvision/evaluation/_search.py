"""A grid search that computes no features twice, and pools its folds as `compare` does."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from joblib import parallel_config
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import _safe_indexing

from skvision._runtime.pipelines import estimators_in
from skvision._runtime.temporary import temporary_folder
from skvision._runtime.types import Array, Rows
from skvision.evaluation._pooling import Pooled, Tested, score_fold
from skvision.evaluation._scoring import Scorer
from skvision.evaluation._splits import stratified
from skvision.features import Encoder, remembering

Grid: TypeAlias = Mapping[str, Sequence[object]]


def with_settings(model: BaseEstimator, settings: dict[str, object]) -> BaseEstimator:
    """An unfitted copy of a model, at one point of a grid."""
    return clone(model).set_params(**clone(settings, safe=False))


def best_settings(
    model: BaseEstimator,
    grid: list[Grid],
    X: Rows,
    y: Array,
    groups: Array | None,
    seed: int,
    scorer: Scorer | None = None,
    metric: str = "balanced_accuracy",
) -> dict[str, object]:
    """Return the best point of a grid, by three-fold cross-validation on this data.

    Points are ranked by `scorer`, or else by the accuracy that `metric` names.
    """
    splits = [split for split in stratified(y, groups, 3, seed) if len(set(y[split[0]])) > 1]
    if not splits:
        raise ValueError("The grid cannot be searched: each class lies within a single group.")
    tested, scorers = Tested.of(splits, y, y), {} if scorer is None else {metric: scorer}

    def score(settings: dict[str, object], folder: Path) -> float:
        candidate, folds = with_settings(model, settings), []
        for step in estimators_in(candidate):
            if isinstance(step, Encoder) and step.memory is None:
                step.memory = folder
        for train, test in splits:
            fitted = clone(candidate).fit(_safe_indexing(X, train), y[train])
            X_test = _safe_indexing(X, test)
            predictions = np.asarray(fitted.predict(X_test))
            folds.append(score_fold(fitted, X_test, y[test], predictions, scorers, tested))
        return Pooled(folds, scorers, tested).score(metric)

    # One candidate at a time: each uses all the cores, and finds the last one's features.
    points = list(ParameterGrid(grid))
    with temporary_folder() as folder, parallel_config(backend="threading"), remembering():
        scores = np.array([score(point, folder) for point in points])
    if np.isnan(scores).all():
        raise ValueError(f"The grid cannot be searched: {metric} is undefined on its folds.")
    return dict(points[np.nanargmax(scores)])
