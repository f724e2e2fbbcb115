"""The unit of work of a comparison: one family of models on one split."""

import pickle
import time
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # public, despite its name

from skvision._runtime.cache import cached
from skvision._runtime.threads import allowance
from skvision._runtime.types import Array
from skvision.evaluation import _scoring
from skvision.evaluation._search import best_settings
from skvision.evaluation._sharing import Workbench
from skvision.plotting import what_was_learned


@dataclass(frozen=True)
class Study:
    """All that the tasks of a comparison have in common."""

    models: dict[str, Any]
    grids: dict[str, Any]
    scorers: dict[str, Any]
    metric: str
    X: Any
    y: Array
    groups: Array | None
    X_test: Any
    y_test: Array
    n_classes: int
    bootstrap: bool
    seed: int
    memory: Any
    data_key: str


def _rows(X: Any, rows: Array, count: int) -> Any:
    return X if np.array_equal(rows, np.arange(count)) else _safe_indexing(X, rows)


def _pickled_size(model: Any) -> float:
    buffers: list[pickle.PickleBuffer] = []
    try:
        head = pickle.dumps(model, 5, buffer_callback=buffers.append)
    except (pickle.PicklingError, AttributeError, TypeError):
        return np.nan
    return len(head) + sum(memoryview(buffer).nbytes for buffer in buffers)


def _measure(study: Study, name: str, bench: Workbench, train: Array, y: Array, first: bool) -> Any:
    model, settings, start = study.models[name], {}, time.perf_counter()
    if name in study.grids:
        groups = None if study.groups is None else study.groups[train]
        scoring = study.scorers.get(study.metric, study.metric)
        grid = study.grids[name]
        settings = best_settings(
            model, grid, bench.start.train, bench.y, groups, scoring, study.seed
        )
        model = clone(model).set_params(**clone(settings, safe=False))
    search_time = time.perf_counter() - start
    fitted, last, stage = bench.fit(model)
    start = time.perf_counter()
    predictions = np.asarray(last.predict(stage.test))
    predict_time = stage.predict_time + time.perf_counter() - start

    codes, right = np.unique(y, return_inverse=True)[1], predictions == y
    scores = _scoring.accuracies(codes, right)
    if study.n_classes > 10:
        scores["top5_accuracy"] = _scoring.top_5_accuracy(last, stage.test, y)
    scores |= {key: float(scorer(last, stage.test, y)) for key, scorer in study.scorers.items()}
    draws = _scoring.bootstrap_accuracies(codes, right, study.seed) if study.bootstrap else {}
    if study.bootstrap and study.metric not in draws:
        scorer = study.scorers[study.metric]
        draws[study.metric] = _scoring.bootstrap_scorer(scorer, last, stage.test, y, study.seed)
    shape = getattr(stage.train, "shape", ())
    return {
        "scores": scores,
        "draws": draws,
        "predictions": predictions,
        "fit_time": search_time + stage.fit_time,
        "predict_time": predict_time,
        "model_size": _pickled_size(fitted),
        "n_features": getattr(last, "_n_features_out", np.prod(shape[1:]) if shape[1:] else np.nan),
        "settings": settings,
        "learned": what_was_learned(fitted, bench.start.train) if first else None,
    }


def run_family(
    study: Study,
    names: list[str],
    train_rows: Any,
    test_rows: Any,
    first: bool,
    threads: int | None,
) -> dict[str, Any]:
    """Return each model's measurements, or the exception that it raised."""
    train, test = np.asarray(train_rows), np.asarray(test_rows)

    @cache
    def bench() -> Workbench:
        X_test = _rows(study.X_test, test, len(study.y_test))
        return Workbench(_rows(study.X, train, len(study.y)), study.y[train], X_test)

    def key(name: str) -> Any:
        settings = study.grids.get(name), study.scorers, study.metric, study.bootstrap, study.seed
        return study.models[name], settings, study.data_key, train, test, first

    def measure(name: str) -> Any:
        return _measure(study, name, bench(), train, study.y_test[test], first)

    outcomes = {}
    with allowance(threads):
        for name in names:
            try:
                outcomes[name] = cached(study.memory, partial(key, name), partial(measure, name))
            except Exception as error:
                outcomes[name] = error.with_traceback(None)  # its frames would hold the features
    return outcomes
