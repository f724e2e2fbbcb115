"""Fitting several pipelines on one split, so that steps which they share run once."""

import copy
import time
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import FeatureUnion, Pipeline

from skvision._runtime.fingerprint import fingerprint
from skvision._runtime.types import Array


class Stage(NamedTuple):
    """The data after some steps, and the seconds that these took."""

    key: Any
    train: Any
    test: Any
    fit_time: float = 0.0
    predict_time: float = 0.0


def _identity(step: Any) -> Any:
    try:
        return fingerprint(step)
    except Exception:  # what cannot be hashed is simply not shared
        return id(step)


def _is_step(step: Any) -> bool:
    return step is not None and not isinstance(step, str)


def _is_plain_union(step: Any) -> bool:
    return type(step) is FeatureUnion and all(_is_step(part) for _, part in step.transformer_list)


def _first_steps(model: Any) -> set[Any]:
    if type(model) is Pipeline:
        return _first_steps(next((step for _, step in model.steps if _is_step(step)), None))
    if _is_plain_union(model):
        return set().union(*(_first_steps(part) for _, part in model.transformer_list))
    return {_identity(model)}


def families(models: dict[str, Any]) -> list[list[str]]:
    """Group the names of models that begin with some same step."""
    groups: list[tuple[list[str], set[Any]]] = []
    for name, model in models.items():
        keys = _first_steps(model)
        related = [group for group in groups if group[1] & keys]
        groups = [group for group in groups if not group[1] & keys]
        names = [other for group in related for other in group[0]]
        groups.append(([*names, name], keys.union(*(group[1] for group in related))))
    return [names for names, _ in groups]


class Workbench:
    """One split. Each model is charged the full time of its steps, shared or not."""

    def __init__(self, X_train: Any, y_train: Array, X_test: Any) -> None:
        self.start, self.y = Stage((), X_train, X_test), y_train
        self._fitted: dict[Any, tuple[Any, float]] = {}
        self._transformed: dict[Any, tuple[Any, Stage]] = {}

    def fit(self, model: Any) -> tuple[Any, Any, Stage]:
        """Return the fitted model, its last step, and the data as that step sees it."""
        if type(model) is not Pipeline:
            last, stage = self._fit(model, self.start)
            return last, last, stage
        steps, stage = self._through(model.steps[:-1], self.start)
        last, stage = self._fit(model.steps[-1][1], stage)
        return Pipeline([*steps, (model.steps[-1][0], last)]), last, stage

    def _fit(self, step: Any, stage: Stage) -> tuple[Any, Stage]:
        key = stage.key, _identity(step)
        if key not in self._fitted:
            start = time.perf_counter()
            self._fitted[key] = clone(step).fit(stage.train, self.y), time.perf_counter() - start
        fitted, seconds = self._fitted[key]
        return fitted, stage._replace(fit_time=stage.fit_time + seconds)

    def _through(self, steps: Any, stage: Stage) -> tuple[list[Any], Stage]:
        fitted = []
        for name, step in steps:
            if _is_step(step):
                step, stage = self._transform(step, stage)
            fitted.append((name, step))
        return fitted, stage

    def _transform(self, step: Any, stage: Stage) -> tuple[Any, Stage]:
        key = stage.key, _identity(step)
        if type(step) is Pipeline:
            steps, stage = self._through(step.steps, stage)
            return Pipeline(steps), stage
        if _is_plain_union(step):
            return self._join(step, stage, key)
        if key not in self._transformed:
            # A CNN may be one model's classifier and another's features.
            fitted, stage = self._fit(step, stage) if is_classifier(step) else (clone(step), stage)
            start = time.perf_counter()
            if is_classifier(step):
                train = fitted.transform(stage.train)
            elif hasattr(fitted, "fit_transform"):
                train = fitted.fit_transform(stage.train, self.y)
            else:
                train = fitted.fit(stage.train, self.y).transform(stage.train)
            middle = time.perf_counter()
            test = fitted.transform(stage.test)
            times = (
                stage.fit_time + middle - start,
                stage.predict_time + time.perf_counter() - middle,
            )
            self._transformed[key] = fitted, Stage(key, _read_only(train), _read_only(test), *times)
        return self._transformed[key]

    def _join(self, union: Any, stage: Stage, key: Any) -> tuple[Any, Stage]:
        fitted, weights, parts = copy.copy(union), union.transformer_weights or {}, []
        fitted.transformer_list = []
        for name, step in union.transformer_list:
            step, part = self._transform(step, stage)
            fitted.transformer_list.append((name, step))
            parts.append((part, weights.get(name)))

        def joined(side: int) -> Any:
            blocks = [
                part[side] if weight is None else part[side] * weight for part, weight in parts
            ]
            return (
                sparse.hstack(blocks).tocsr()
                if any(map(sparse.issparse, blocks))
                else np.hstack(blocks)
            )

        times = (stage[i] + sum(part[i] - stage[i] for part, _ in parts) for i in (3, 4))
        return fitted, Stage(key, joined(1), joined(2), *times)


def _read_only(data: Any) -> Any:
    """So that a step with ``copy=False`` cannot spoil the next model's input."""
    if isinstance(data, np.ndarray):
        data = data.view()
        data.flags.writeable = False
    return data
