"""Fitting several pipelines on one split, so that steps which they share run once."""

import copy
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline

from skvision._runtime.cache.keys import key_of
from skvision._runtime.cache.store import fit_once
from skvision._runtime.clock import stopwatch
from skvision._runtime.groups import groups_argument
from skvision._runtime.pipelines import (
    estimators_in,
    is_plain_union,
    is_step,
    leading_steps,
    package_of,
)
from skvision._runtime.types import Array, Rows

Steps: TypeAlias = list[tuple[str, BaseEstimator]]


class Stage(NamedTuple):
    """The data after some steps, and each step's seconds on the training and on the test data."""

    key: str
    train: Rows
    test: Rows
    seconds: dict[str, tuple[float, float]]

    def with_time(self, key: str, fit: float, predict: float) -> "Stage":
        """The same data, with the time of one more step."""
        return self._replace(seconds=self.seconds | {key: (fit, predict)})


def families(models: dict[str, BaseEstimator]) -> list[list[str]]:
    """Group the names of models that have a first step in common."""
    groups: list[tuple[list[str], set[str]]] = []
    for name, model in models.items():
        keys = {key_of(step).hash for step in leading_steps(model)}
        related = [group for group in groups if group[1] & keys]
        groups = [group for group in groups if not group[1] & keys]
        names = [other for group in related for other in group[0]]
        groups.append(([*names, name], keys.union(*(group[1] for group in related))))
    return [names for names, _ in groups]


class SharedFits:
    """The fits on one split. Each model's time includes all of its steps, shared or not."""

    def __init__(
        self, X_train: Rows, y_train: Array, X_test: Rows, groups: Array | None = None
    ) -> None:
        self._groups = groups
        self._start, self._y = Stage("", X_train, X_test, {}), y_train
        self._fitted: dict[str, tuple[BaseEstimator, float]] = {}
        self._transformed: dict[str, tuple[BaseEstimator, Stage]] = {}

    def fit(self, model: BaseEstimator) -> tuple[BaseEstimator, BaseEstimator, Stage]:
        """Return the fitted model, its last step, and the data as that step sees it."""
        if type(model) is not Pipeline:
            last, stage = self._fit(model, self._start, self._groups)
            return last, last, stage
        steps, stage = self._through(model.steps[:-1], self._start)
        last, stage = self._fit(model.steps[-1][1], stage, self._groups)
        return Pipeline([*steps, (model.steps[-1][0], last)]), last, stage

    def _fit(
        self, step: BaseEstimator, stage: Stage, groups: Array | None = None
    ) -> tuple[BaseEstimator, Stage]:
        groups = groups if groups_argument(step) else None
        key = key_of(stage.key, step, groups).hash
        if key not in self._fitted:
            train = protected_input(step, stage.train)
            with stopwatch() as watch:
                fitted = fit_once(step, train, self._y, groups)
            self._fitted[key] = fitted, watch.seconds
        fitted, seconds = self._fitted[key]
        return fitted, stage.with_time(key, seconds, 0)

    def _through(self, steps: Steps, stage: Stage) -> tuple[Steps, Stage]:
        fitted = []
        for name, step in steps:
            if is_step(step):
                step, stage = self._transform(step, stage)
            fitted.append((name, step))
        return fitted, stage

    def _transform(self, step: BaseEstimator, stage: Stage) -> tuple[BaseEstimator, Stage]:
        if type(step) is Pipeline:
            steps, stage = self._through(step.steps, stage)
            return Pipeline(steps), stage
        key = key_of(stage.key, step).hash
        if is_plain_union(step) and _gives_arrays(step):
            return self._join(step, stage, key)
        if key not in self._transformed:
            # A CNN may be one model's classifier and another's features.
            fitted, stage = self._fit(step, stage) if is_classifier(step) else (clone(step), stage)
            train, test = protected_input(step, stage.train), protected_input(step, stage.test)
            with stopwatch() as fitting:
                if is_classifier(step):
                    train = fitted.transform(train)
                elif hasattr(fitted, "fit_transform"):
                    train = fitted.fit_transform(train, self._y)
                else:
                    train = fitted.fit(train, self._y).transform(train)
            with stopwatch() as applying:
                test = fitted.transform(test)
            stage = stage._replace(key=key, train=train, test=test)
            timed = stage.with_time(f"features of {key}", fitting.seconds, applying.seconds)
            self._transformed[key] = fitted, timed
        return self._transformed[key]

    def _join(self, union: BaseEstimator, stage: Stage, key: str) -> tuple[BaseEstimator, Stage]:
        fitted, weights, parts = copy.copy(union), union.transformer_weights or {}, []
        fitted.transformer_list = []
        for name, step in union.transformer_list:
            step, part = self._transform(step, stage)
            fitted.transformer_list.append((name, step))
            parts.append((part, weights.get(name)))
        joined = Stage(
            key,
            _side_by_side([(part.train, weight) for part, weight in parts]),
            _side_by_side([(part.test, weight) for part, weight in parts]),
            {name: it for part, _ in parts for name, it in part.seconds.items()},
        )
        return fitted, joined


def _gives_arrays(union: BaseEstimator) -> bool:
    """Whether a union's output is its parts side by side, and not a data frame of its own."""
    own = getattr(union, "_sklearn_output_config", {}).get("transform")
    return (own or get_config()["transform_output"]) == "default"


def _side_by_side(weighted: list[tuple[Rows, Array | None]]) -> Rows:
    blocks = [block if weight is None else block * weight for block, weight in weighted]
    return sparse.hstack(blocks).tocsr() if any(map(sparse.issparse, blocks)) else np.hstack(blocks)


def protected_input(step: BaseEstimator, data: Rows) -> Rows:
    """Protect data from a step that may modify it in place. skvision's own steps never do."""
    if all(package_of(type(it)) == "skvision" for it in [step, *estimators_in(step)]):
        return data
    if isinstance(data, np.memmap) and data.filename:  # may be larger than the memory
        locked = data.view()
        locked.flags.writeable = False
        return locked
    return data.copy() if hasattr(data, "copy") else data
