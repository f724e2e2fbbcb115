"""Fitting several pipelines on one split, so that steps which they share run once."""

import copy
from collections.abc import Hashable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import FeatureUnion, Pipeline

from skvision._runtime.identity import identity
from skvision._runtime.pipelines import estimators_in, package_of, walk
from skvision._runtime.types import Array, Rows
from skvision.features import charged_time

Steps: TypeAlias = list[tuple[str, BaseEstimator]]


class Stage(NamedTuple):
    """The data after some steps, and the seconds that these took."""

    key: Hashable
    train: Rows
    test: Rows
    fit_time: float = 0.0
    predict_time: float = 0.0


def step_identity(step: BaseEstimator) -> Hashable:
    """What two steps have in common only if they do the same."""
    try:
        return identity(step).hash
    except Exception:  # what cannot be hashed is simply not shared
        return id(step)


def _is_step(step: BaseEstimator) -> bool:
    return step is not None and not isinstance(step, str)


def _is_plain_union(step: BaseEstimator) -> bool:
    return type(step) is FeatureUnion and all(_is_step(part) for _, part in step.transformer_list)


def _leading_parts(model: BaseEstimator) -> list[BaseEstimator]:
    if type(model) is Pipeline:
        return [step for _, step in model.steps if _is_step(step)][:1]
    return [part for _, part in model.transformer_list] if _is_plain_union(model) else []


def leading_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """The steps that get a model's input as it is."""
    return [step for step in walk(model, _leading_parts) if not _leading_parts(step)]


def families(models: dict[str, BaseEstimator]) -> list[list[str]]:
    """Group the names of models that begin with some same step."""
    groups: list[tuple[list[str], set[Hashable]]] = []
    for name, model in models.items():
        keys = {step_identity(step) for step in leading_steps(model)}
        related = [group for group in groups if group[1] & keys]
        groups = [group for group in groups if not group[1] & keys]
        names = [other for group in related for other in group[0]]
        groups.append(([*names, name], keys.union(*(group[1] for group in related))))
    return [names for names, _ in groups]


class SharedFits:
    """One split. Each model is charged the full time of its steps, shared or not."""

    def __init__(self, X_train: Rows, y_train: Array, X_test: Rows) -> None:
        self.start, self.y = Stage((), X_train, X_test), y_train
        self._fitted: dict[Hashable, tuple[BaseEstimator, float]] = {}
        self._transformed: dict[Hashable, tuple[BaseEstimator, Stage]] = {}

    def fit(self, model: BaseEstimator) -> tuple[BaseEstimator, BaseEstimator, Stage]:
        """Return the fitted model, its last step, and the data as that step sees it."""
        if type(model) is not Pipeline:
            last, stage = self._fit(model, self.start)
            return last, last, stage
        steps, stage = self._through(model.steps[:-1], self.start)
        last, stage = self._fit(model.steps[-1][1], stage)
        return Pipeline([*steps, (model.steps[-1][0], last)]), last, stage

    def _fit(self, step: BaseEstimator, stage: Stage) -> tuple[BaseEstimator, Stage]:
        key = stage.key, step_identity(step)
        if key not in self._fitted:
            train, start = _safe_from(step, stage.train), charged_time()
            self._fitted[key] = clone(step).fit(train, self.y), charged_time() - start
        fitted, seconds = self._fitted[key]
        test = _safe_from(step, stage.test)
        return fitted, stage._replace(test=test, fit_time=stage.fit_time + seconds)

    def _through(self, steps: Steps, stage: Stage) -> tuple[Steps, Stage]:
        fitted = []
        for name, step in steps:
            if _is_step(step):
                step, stage = self._transform(step, stage)
            fitted.append((name, step))
        return fitted, stage

    def _transform(self, step: BaseEstimator, stage: Stage) -> tuple[BaseEstimator, Stage]:
        key = stage.key, step_identity(step)
        if type(step) is Pipeline:
            steps, stage = self._through(step.steps, stage)
            return Pipeline(steps), stage
        if _is_plain_union(step):
            return self._join(step, stage, key)
        if key not in self._transformed:
            # A CNN may be one model's classifier and another's features.
            fitted, stage = self._fit(step, stage) if is_classifier(step) else (clone(step), stage)
            train, test = _safe_from(step, stage.train), _safe_from(step, stage.test)
            start = charged_time()
            if is_classifier(step):
                train = fitted.transform(train)
            elif hasattr(fitted, "fit_transform"):
                train = fitted.fit_transform(train, self.y)
            else:
                train = fitted.fit(train, self.y).transform(train)
            middle = charged_time()
            test = fitted.transform(test)
            times = (
                stage.fit_time + middle - start,
                stage.predict_time + charged_time() - middle,
            )
            self._transformed[key] = fitted, Stage(key, _read_only(train), _read_only(test), *times)
        return self._transformed[key]

    def _join(
        self, union: BaseEstimator, stage: Stage, key: Hashable
    ) -> tuple[BaseEstimator, Stage]:
        fitted, weights, parts = copy.copy(union), union.transformer_weights or {}, []
        fitted.transformer_list = []
        for name, step in union.transformer_list:
            step, part = self._transform(step, stage)
            fitted.transformer_list.append((name, step))
            parts.append((part, weights.get(name)))

        train = _side_by_side([(part.train, weight) for part, weight in parts])
        test = _side_by_side([(part.test, weight) for part, weight in parts])
        fit_time = sum(part.fit_time - stage.fit_time for part, _ in parts)
        predict_time = sum(part.predict_time - stage.predict_time for part, _ in parts)
        times = stage.fit_time + fit_time, stage.predict_time + predict_time
        return fitted, Stage(key, train, test, *times)


def _side_by_side(weighted: list[tuple[Rows, Array | None]]) -> Rows:
    blocks = [block if weight is None else block * weight for block, weight in weighted]
    return sparse.hstack(blocks).tocsr() if any(map(sparse.issparse, blocks)) else np.hstack(blocks)


def _safe_from(step: BaseEstimator, data: Rows) -> Rows:
    """Data that other models will need too, for a step that may work in place. Ours never do."""
    is_locked = isinstance(data, np.ndarray) and not data.flags.writeable
    if is_locked or all(package_of(type(it)) == "skvision" for it in [step, *estimators_in(step)]):
        return data
    if isinstance(data, np.memmap):  # may be larger than the memory
        return _read_only(data)
    return data.copy() if hasattr(data, "copy") else data


def _read_only(data: Rows) -> Rows:
    """So that a step with ``copy=False`` cannot spoil the next model's input."""
    if isinstance(data, np.ndarray):
        data = data.view()
        data.flags.writeable = False
    return data
