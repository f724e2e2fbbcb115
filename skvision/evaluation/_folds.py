"""The unit of work of a comparison: one family of models on one split."""

import pickle
import time
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # public, despite its name

from skvision._runtime.cache import CacheFolder, cached
from skvision._runtime.pipelines import steps_of
from skvision._runtime.threads import allowance
from skvision._runtime.types import Array, Rows
from skvision.evaluation import _scoring
from skvision.evaluation._search import Grid, best_settings
from skvision.evaluation._sharing import SharedFits

_KEPT_BYTES = 2**27


@dataclass(frozen=True)
class Experiment:
    """All that the tasks of a comparison have in common."""

    models: dict[str, BaseEstimator]
    grids: dict[str, list[Grid]]
    scorers: dict[str, _scoring.Scorer]
    metric: str
    X: Rows
    y: Array
    groups: Array | None
    X_test: Rows
    y_test: Array
    n_classes: int
    bootstrap: bool
    seed: int
    memory: CacheFolder
    data_key: str


class Task(NamedTuple):
    """A family of models on one split. Dask would scatter bare arrays, and could lose them."""

    names: list[str]
    size: int | None  # of the training set, for a learning curve
    split: int
    train: Array
    test: Array


@dataclass(frozen=True)
class FoldResult:
    """One model on one split."""

    scores: dict[str, float]
    draws: dict[str, Array]  # the scores on resamples of the test set
    predictions: Array
    fit_time: float
    predict_time: float
    model_size: float
    n_features: float
    settings: dict[str, object]
    model: BaseEstimator | None  # of the first split alone, for the report to draw


Outcome: TypeAlias = FoldResult | Exception


def _rows(X: Rows, rows: Array, count: int) -> Rows:
    return X if np.array_equal(rows, np.arange(count)) else _safe_indexing(X, rows)


def _pickled_size(model: BaseEstimator) -> float:
    buffers: list[pickle.PickleBuffer] = []
    try:
        head = pickle.dumps(model, 5, buffer_callback=buffers.append)
    except (pickle.PicklingError, AttributeError, TypeError):
        return np.nan
    return len(head) + sum(memoryview(buffer).nbytes for buffer in buffers)


def _to_keep(model: BaseEstimator, size: float) -> BaseEstimator:
    """The model without the steps that are too large to keep, or cannot be pickled."""
    if size <= _KEPT_BYTES:
        return model
    steps = [step if _pickled_size(step) <= _KEPT_BYTES else None for step in steps_of(model)]
    return Pipeline([(str(place), step) for place, step in enumerate(steps)])


def _measure(
    setup: Experiment, name: str, fits: SharedFits, train: Array, y: Array, first: bool
) -> FoldResult:
    model, settings, start = setup.models[name], {}, time.perf_counter()
    if name in setup.grids:
        groups = None if setup.groups is None else setup.groups[train]
        scoring = setup.scorers.get(setup.metric, setup.metric)
        grid = setup.grids[name]
        settings = best_settings(model, grid, fits.start.train, fits.y, groups, scoring, setup.seed)
        model = clone(model).set_params(**clone(settings, safe=False))
    search_time = time.perf_counter() - start
    fitted, last, stage = fits.fit(model)
    start = time.perf_counter()
    predictions = np.asarray(last.predict(stage.test))
    predict_time = stage.predict_time + time.perf_counter() - start

    codes, right = np.unique(y, return_inverse=True)[1], predictions == y
    scores = _scoring.accuracies(codes, right)
    if setup.n_classes > 10:
        scores["top5_accuracy"] = _scoring.top_5_accuracy(last, stage.test, y)
    scores |= {key: float(scorer(last, stage.test, y)) for key, scorer in setup.scorers.items()}
    draws = _scoring.bootstrap_accuracies(codes, right, setup.seed) if setup.bootstrap else {}
    if setup.bootstrap and setup.metric not in draws:
        scorer = setup.scorers[setup.metric]
        draws[setup.metric] = _scoring.bootstrap_scorer(scorer, last, stage.test, y, setup.seed)
    shape = getattr(stage.train, "shape", ())
    size = _pickled_size(fitted)
    return FoldResult(
        scores,
        draws,
        predictions,
        fit_time=search_time + stage.fit_time,
        predict_time=predict_time,
        model_size=size,
        n_features=getattr(last, "_n_features_out", np.prod(shape[1:]) if shape[1:] else np.nan),
        settings=settings,
        model=_to_keep(fitted, size) if first else None,
    )


def run_family(setup: Experiment, task: Task, threads: int | None) -> dict[str, Outcome]:
    """Return each model's measurements, or the exception that it raised."""
    train, test, first = task.train, task.test, task.size is None and task.split == 0

    @cache
    def fits() -> SharedFits:
        X_test = _rows(setup.X_test, test, len(setup.y_test))
        return SharedFits(_rows(setup.X, train, len(setup.y)), setup.y[train], X_test)

    def key(name: str) -> object:
        model, grid = setup.models[name], setup.grids.get(name)
        settings = setup.scorers, setup.metric, setup.bootstrap, setup.seed
        return "fold", model, grid, settings, setup.data_key, train, test, first

    def measure(name: str) -> FoldResult:
        return _measure(setup, name, fits(), train, setup.y_test[test], first)

    outcomes: dict[str, Outcome] = {}
    with allowance(threads):
        for name in task.names:
            try:
                outcomes[name] = cached(setup.memory, partial(key, name), partial(measure, name))
            except Exception as error:
                outcomes[name] = error.with_traceback(None)  # its frames would hold the features
    return outcomes
