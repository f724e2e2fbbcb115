"""Walking through pipelines and the other estimators that hold estimators."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing  # public, despite its name

from skvision._runtime.types import Rows

_signature = cache(inspect.signature)
THRESHOLD_CLASSIFIERS = FixedThresholdClassifier, TunedThresholdClassifierCV


def inner_model(model: object) -> BaseEstimator | None:
    """The fitted model in a search, or in a threshold, calibrated or automatic estimator.

    Other estimators use these attributes' names too: a forest's `estimator_` is only a template.
    """
    state = getattr(model, "__dict__", {})
    if isinstance(model, THRESHOLD_CLASSIFIERS):
        return state.get("estimator_", model.estimator)  # a fixed threshold needs no fit
    if any(package_of(cls) == "skvision" for cls in type(model).__mro__):
        return state.get("estimator_")
    return state.get("best_estimator_")


def working_parts(model: object) -> Sequence[object]:
    """The steps of a pipeline or a union, or the `inner_model`. A frozen model has none."""
    if isinstance(model, FrozenEstimator):
        return []
    if pairs := getattr(model, "steps", None) or getattr(model, "transformer_list", None):
        return [step for _, step in pairs]
    return [] if (inner := inner_model(model)) is None else [inner]


def is_estimator(value: object) -> bool:
    """Whether this is an instance with parameters, such as a classifier or a layer."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def contents(value: object) -> Sequence[object]:
    """All that an estimator or a container holds: parameters and fitted copies alike."""
    if isinstance(value, dict):
        return list(value.values())
    # scikit-learn keeps some estimators in plain objects, such as a calibration's.
    if is_estimator(value) or package_of(type(value)) == "sklearn":
        return list(getattr(value, "__dict__", {}).values())
    if isinstance(value, np.ndarray) and value.dtype == object:
        return list(value.flat)
    return value if isinstance(value, list | tuple) else []


def walk(
    model: object, parts_of: Callable[[object], Sequence[object]] = working_parts
) -> Iterator[BaseEstimator]:
    """Yield a model and, depth first, all that `parts_of` finds within it."""
    waiting, opened = [model], set()
    while waiting:
        part = waiting.pop()
        yield part
        if id(part) not in opened:  # a part may refer back to its owner
            opened.add(id(part))
            waiting.extend(reversed(parts_of(part)))


def steps_of(model: object) -> list[BaseEstimator]:
    """The steps that do a model's work, in the order in which they run."""
    return [part for part in walk(model) if not working_parts(part)]


def estimators_in(model: object) -> list[BaseEstimator]:
    """Every estimator within a model, unfitted templates and layers too."""
    return [part for part in walk(model, contents) if is_estimator(part)]


def package_of(value: type | Callable[..., object]) -> str:
    """The top-level package that defines a class or a function."""
    return str(value.__module__).partition(".")[0]


def inherits_parameter(estimator: object, name: str) -> bool:
    """Whether a class of ours or scikit-learn's gives an estimator this parameter.

    Only then do we know what it means: in a third-party class, `memory` may be a window length.
    """
    known = (cls for cls in type(estimator).__mro__ if package_of(cls) in ("skvision", "sklearn"))
    return any(name in _signature(cls).parameters for cls in known)


def is_pipeline(model: object) -> bool:
    """Whether this is scikit-learn's `Pipeline` or ours. Another subclass may do anything."""
    return isinstance(model, Pipeline) and package_of(type(model)) in ("sklearn", "skvision")


def is_step(step: BaseEstimator) -> bool:
    """Whether this entry of a pipeline does anything, unlike None or "passthrough"."""
    return step is not None and not isinstance(step, str)


def is_plain_union(step: BaseEstimator) -> bool:
    """Whether this is scikit-learn's own `FeatureUnion`, with estimators only."""
    return type(step) is FeatureUnion and all(is_step(part) for _, part in step.transformer_list)


def _leading_parts(model: BaseEstimator) -> list[BaseEstimator]:
    if is_pipeline(model):
        return [step for _, step in model.steps if is_step(step)][:1]
    return [part for _, part in model.transformer_list] if is_plain_union(model) else []


def leading_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """The steps that get a model's input as it is."""
    return [step for step in walk(model, _leading_parts) if not _leading_parts(step)]


def column_parts(step: BaseEstimator) -> list[tuple[str, BaseEstimator, Any]]:
    """The name, estimator and columns of each part, if this is a `ColumnTransformer`."""
    if type(step) is not ColumnTransformer:
        return []
    parts = vars(step).get("transformers_") or step.transformers
    return [part for part in parts if len(part) == 3 and is_step(part[1])]


def given_columns(transformer: ColumnTransformer, columns: Any, X: Rows) -> Rows:
    """What a `ColumnTransformer` hands to the part that asks for these columns of `X`."""
    columns = columns(X) if callable(columns) else columns
    names = getattr(transformer, "feature_names_in_", None)
    # Once it is fitted, positions refer to the training table, whose order X need not have.
    if names is not None and hasattr(X, "columns") and np.asarray(columns).dtype.kind in "ib":
        columns = np.asarray(names[columns]).tolist()
    return _safe_indexing(X, columns, axis=1)


def routed_steps(model: BaseEstimator, X: Rows) -> Iterator[tuple[BaseEstimator, Rows]]:
    """The steps that get `X` or some of its columns unchanged, each with what it gets."""
    for step in leading_steps(model):
        if not (parts := column_parts(step)):
            yield step, X
        for _, part, columns in parts:
            try:
                given = given_columns(step, columns, X)
            except (ValueError, TypeError, IndexError, KeyError):
                continue  # X has no such column, which the model's own fit reports
            yield from routed_steps(part, given)
