"""The unit of work of a comparison: one family of models on one split."""

import copy
import math
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from joblib import parallel_config
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from skvision._runtime.cache.sharing import SharedFits, protected_input
from skvision._runtime.cache.store import Cache, caching, holds_frozen_network
from skvision._runtime.clock import OutOfTime, check_deadline, deadline, stopwatch
from skvision._runtime.groups import fit_with_groups
from skvision._runtime.messages import Message, collected_messages
from skvision._runtime.parallel.threads import Team, thread_limit
from skvision._runtime.pipelines import estimators_in, steps_of
from skvision._runtime.types import Array, Rows
from skvision.evaluation import (
    FoldResult,
    FoldScores,
    Labelled,
    Pooled,
    Scorers,
    Split,
    Tested,
    rank_key,
    stratified,
)
from skvision.experiment._shrinking import Shrinkage, shrinkage
from skvision.inference import CalibratedClassifier

Grid: TypeAlias = Mapping[str, Sequence[object]]
Settings: TypeAlias = dict[str, object]

_KEPT_BYTES = 2**24


@dataclass(frozen=True)
class Work:
    """All that the folds of a comparison have in common. It travels to the workers."""

    data: Labelled  # its groups include the copies
    test: Labelled  # the same images, unless there is a test set
    scorers: Scorers
    seed: int
    cache: Cache
    models: dict[str, BaseEstimator] = field(default_factory=dict)
    grids: dict[str, list[Grid]] = field(default_factory=dict)
    calibrated: set[str] = field(default_factory=set)  # the models that need it for a score
    stoppable: set[str] = field(default_factory=set)  # those to stop if they are clearly behind
    end: float = math.inf  # the `time.time` at which folds are given up


class FoldTask(NamedTuple):
    """A family of models on one split. Dask would scatter bare arrays, and could lose them."""

    names: list[str]
    train: Array
    test: Array
    number: int  # of the split; the first one keeps its fitted models
    lacks_classes: bool  # whether some split does, so that a score may be undefined


class Finished(NamedTuple):
    """A model's result on one split. Its times leave out any frozen network's."""

    result: FoldResult
    messages: list[Message]
    core_seconds: float  # the fold's time, multiplied by its threads
    reused_share: float  # of that time, which the work of other models saved
    shrinkage: Shrinkage | None


FoldOutcome: TypeAlias = Finished | BaseException


def candidates(work: Work, name: str) -> list[BaseEstimator]:
    """A model at each point of its grid, or else the model itself."""
    model, grid = work.models[name], work.grids.get(name)
    return [with_settings(model, it) for it in ParameterGrid(grid)] if grid else [model]


def with_settings(model: BaseEstimator, settings: Settings) -> BaseEstimator:
    """An unfitted copy of a model, at one point of a grid."""
    return clone(model).set_params(**clone(settings, safe=False))


def _with_probabilities(
    work: Work, name: str, scored: FoldScores, model: BaseEstimator, train: Labelled, X: Rows
) -> FoldScores:
    """Add calibrated probabilities of `X`, if a score needs them and the model has none."""
    if name not in work.calibrated or scored.outputs.probabilities is not None:
        return scored
    calibrated = CalibratedClassifier(model, random_state=work.seed)
    calibrated.fit(protected_input(model, train.X), train.y, train.groups)
    outputs = replace(
        scored.outputs, probabilities=calibrated.predict_proba(protected_input(model, X))
    )
    return scored._replace(outputs=outputs)


def _is_pairwise(model: BaseEstimator) -> bool:
    return hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise


def _sides(
    model: BaseEstimator, data: Labelled, tested: Labelled, split: Split
) -> tuple[Labelled, Labelled]:
    """The training and the test samples. A precomputed kernel keeps only the training columns."""
    columns = split[0] if _is_pairwise(model) else None
    return data.part(split[0], columns), tested.part(split[1], columns)


def search(work: Work, name: str, data: Labelled) -> list[tuple[Settings, float]]:
    """Score each point of a model's grid by three-fold cross-validation, the best first."""
    y, scorers = data.y, work.scorers
    splits = stratified(data.strata, data.groups, 3, work.seed)
    splits = [(train, test) for train, test in splits if data.target.can_be_learned(y[train])]
    if not splits:
        raise ValueError("The grid cannot be searched: each class lies within a single group.")
    tested = Tested.of(splits, y, y, data.target)

    def score(settings: Settings) -> float:
        folds = []
        for split in splits:
            train, test = _sides(work.models[name], data, data, split)
            model = with_settings(work.models[name], settings)
            fitted = fit_with_groups(model, train.X, train.y, train.groups)
            predictions = fitted.predict(protected_input(fitted, test.X))
            scored = scorers.of_fold(fitted, test.X, test.y, predictions, tested.lacks_classes)
            folds.append(_with_probabilities(work, name, scored, fitted, train, test.X))
        return Pooled(folds, scorers, tested).score(scorers.metric)

    # One candidate at a time: each uses all the cores, and finds its features in the cache.
    with parallel_config(backend="threading"):
        scored = [(dict(point), score(point)) for point in ParameterGrid(work.grids[name])]
    if all(math.isnan(value) for _, value in scored):
        raise ValueError(
            f"The grid cannot be searched: {scorers.metric} is undefined on its folds."
        )
    return sorted(scored, key=lambda pair: rank_key(scorers.metric, pair[1]))


def _pickled_size(model: BaseEstimator) -> float:
    buffers: list[pickle.PickleBuffer] = []
    try:
        head = pickle.dumps(model, 5, buffer_callback=buffers.append)
    except (pickle.PicklingError, AttributeError, TypeError):
        return np.nan
    return len(head) + sum(memoryview(buffer).nbytes for buffer in buffers)


def _without_lambdas(step: BaseEstimator) -> BaseEstimator:
    """A step without its functions that cannot be pickled. Its weights can still be drawn."""
    step = copy.copy(step)
    for name, value in getattr(step, "__dict__", {}).items():
        if callable(value) and np.isnan(_pickled_size(value)):
            setattr(step, name, None)
    return step


def _to_keep(model: BaseEstimator, size: float) -> BaseEstimator | None:
    """What the report may draw of a model: the steps that are small, and can be pickled."""
    if holds_frozen_network(model):
        if np.isnan(size):
            return None
        # The copy has None in place of each network, which is loaded again if it is needed.
        networks = {
            id(vars(step)[name]): None
            for step in estimators_in(model)
            for name in vars(step).keys() & getattr(step, "_network_attributes", ())
        }
        model = copy.deepcopy(model, networks)
        size = _pickled_size(model)
    if size <= _KEPT_BYTES:
        return model
    parts = map(_without_lambdas, steps_of(model))
    steps = [step if _pickled_size(step) <= _KEPT_BYTES else None for step in parts]
    return Pipeline([(str(place), step) for place, step in enumerate(steps)])


def _measure(work: Work, name: str, fits: SharedFits, task: FoldTask) -> Finished:
    model, settings = work.models[name], {}
    train = _sides(model, work.data, work.test, (task.train, task.test))[0]
    y = work.test.y[task.test]
    with stopwatch() as whole, collected_messages(hold=True) as messages:
        with stopwatch() as searching:
            if name in work.grids:
                settings = search(work, name, train)[0][0]
                model = with_settings(model, settings)
        fitted, last, stage = fits.fit(model)
        with stopwatch() as predicting:
            predictions = last.predict(protected_input(last, stage.test))
        scored = work.scorers.of_fold(last, stage.test, y, predictions, task.lacks_classes)
        with stopwatch() as calibrating:
            features = train._replace(X=stage.train)
            scored = _with_probabilities(work, name, scored, last, features, stage.test)
    fit_time, predict_time = map(sum, zip(*stage.seconds.values(), strict=True))
    shape, size = getattr(stage.train, "shape", ()), _pickled_size(fitted)
    result = FoldResult(
        scored,
        fit_time=fit_time + searching.seconds + calibrating.seconds,
        predict_time=predict_time + predicting.seconds,
        model_size=size,
        n_features=getattr(last, "_n_features_out", np.prod(shape[1:]) if shape[1:] else np.nan),
        settings=settings,
        model=_to_keep(fitted, size) if task.number == 0 else None,
    )
    reused = whole.reused / max(whole.seconds, 1e-9)
    return Finished(result, messages, whole.seconds * Team(None).size, reused, shrinkage(fitted))


def run_family(work: Work, task: FoldTask, threads: int | None) -> dict[str, FoldOutcome]:
    """Return each model's measurements, or the exception that it raised."""
    fits: dict[bool, SharedFits] = {}
    outcomes: dict[str, FoldOutcome] = {}
    with thread_limit(threads), caching(work.cache), deadline(work.end):
        for name in task.names:
            try:
                check_deadline()
                model = work.models[name]
                if (kind := _is_pairwise(model)) not in fits:
                    train, test = _sides(model, work.data, work.test, (task.train, task.test))
                    fits[kind] = SharedFits(train.X, train.y, test.X, train.groups)
                outcomes[name] = _measure(work, name, fits[kind], task)
            except (Exception, OutOfTime) as error:
                outcomes[name] = error.with_traceback(None)  # its frames would hold the features
    return outcomes
