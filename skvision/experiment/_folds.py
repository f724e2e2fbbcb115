"""The unit of work of a comparison: one family of models on one split."""

import copy
import math
import pickle
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from joblib import parallel_config
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.cache.keys import Key
from skvision._runtime.cache.sharing import SharedFits, StepTime
from skvision._runtime.cache.store import Cache, cached, caching
from skvision._runtime.clock import OutOfTime, check_deadline, deadline, stopwatch
from skvision._runtime.messages import Message, collected_messages
from skvision._runtime.parallel.threads import allowance
from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array, Rows
from skvision.evaluation import (
    FoldResult,
    FoldScores,
    Labelled,
    Pooled,
    Scorers,
    Split,
    Tested,
    stratified,
    subsample,
)
from skvision.inference import CalibratedClassifier
from skvision.nn import as_trial_for

Grid: TypeAlias = Mapping[str, Sequence[object]]
Settings: TypeAlias = dict[str, object]

_KEPT_BYTES = 2**27


class Job(NamedTuple):
    """The splits on which all models are scored, and smaller ones for their learning curves."""

    splits: list[Split]
    curves: dict[int, list[Split]]  # by the number of training images

    @property
    def all_splits(self) -> list[Split]:
        return [*self.splits, *(split for splits in self.curves.values() for split in splits)]


@dataclass(frozen=True)
class Work:
    """All that the tasks of a comparison have in common. It travels to the workers."""

    data: Labelled  # its groups include the copies
    test: Labelled  # the same images, unless there is a test set
    scorers: Scorers
    seed: int
    cache: Cache
    models: dict[str, BaseEstimator] = field(default_factory=dict)
    grids: dict[str, list[Grid]] = field(default_factory=dict)
    keys: dict[str, Key] = field(default_factory=dict)  # of the models whose folds are kept
    calibrated: set[str] = field(default_factory=set)  # those that need it for a score
    end: float = math.inf  # the `time.time` at which folds are given up

    def job(self, splits: list[Split], sizes: list[int]) -> Job:
        """These splits, and their parts of those sizes that are smaller."""
        lengths, (_, y, groups) = [len(train) for train, _ in splits], self.data
        # The smallest training set stands for all of them, unless groups have made them uneven.
        whole = min(lengths) if max(lengths) <= 1.1 * min(lengths) + 1 else max(lengths)
        curves = {
            size: [(subsample(train, y, size, self.seed, groups), test) for train, test in splits]
            for size in sizes
            if size < max(lengths) and size != whole
        }
        return Job(splits, curves)


class Task(NamedTuple):
    """A family of models on one split. Dask would scatter bare arrays, and could lose them."""

    names: list[str]
    train: Array
    test: Array
    number: int = -1  # of the split; the first one keeps its fitted models
    lacks_classes: bool = True  # whether some split does, so that a score may be undefined
    trial_for: int = 0  # in a trial, the training images of the real job


class Finished(NamedTuple):
    """A model's result on one split, and what its steps cost."""

    result: FoldResult
    notices: list[Message]
    steps: dict[str, StepTime]
    networks: dict[str, float]  # for each frozen one, its seconds an image


Outcome: TypeAlias = Finished | BaseException


def with_settings(model: BaseEstimator, settings: Settings) -> BaseEstimator:
    """An unfitted copy of a model, at one point of a grid."""
    return clone(model).set_params(**clone(settings, safe=False))


def _with_probabilities(
    work: Work, name: str, scored: FoldScores, model: BaseEstimator, train: Labelled, X: Rows
) -> FoldScores:
    """Add calibrated probabilities of `X`, if a score needs them and the model has none."""
    if name not in work.calibrated or scored.outputs.probabilities is not None:
        return scored
    calibrated = CalibratedClassifier(model, random_state=work.seed).fit(*train)
    outputs = replace(scored.outputs, probabilities=calibrated.predict_proba(X))
    return scored._replace(outputs=outputs)


def search(work: Work, name: str, data: Labelled) -> list[tuple[Settings, float]]:
    """Score each point of a model's grid by three-fold cross-validation, the best first."""
    y, scorers = data.y, work.scorers
    splits = [it for it in stratified(y, data.groups, 3, work.seed) if len(set(y[it[0]])) > 1]
    if not splits:
        raise ValueError("The grid cannot be searched: each class lies within a single group.")
    tested = Tested.of(splits, y, y)

    def score(settings: Settings) -> float:
        folds = []
        for train, test in ((data.part(first), data.part(second)) for first, second in splits):
            fitted = with_settings(work.models[name], settings).fit(train.X, train.y)
            predictions = np.asarray(fitted.predict(test.X))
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
    return sorted(scored, key=lambda pair: -np.nan_to_num(pair[1], nan=-np.inf))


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


def _to_keep(model: BaseEstimator, size: float) -> BaseEstimator:
    """The model without the steps that are too large to keep, or cannot be pickled."""
    if size <= _KEPT_BYTES:
        return model
    parts = map(_without_lambdas, steps_of(model))
    steps = [step if _pickled_size(step) <= _KEPT_BYTES else None for step in parts]
    return Pipeline([(str(place), step) for place, step in enumerate(steps)])


def _measure(work: Work, name: str, fits: SharedFits, task: Task) -> Finished:
    model, settings, y = work.models[name], {}, work.test.y[task.test]
    with collected_messages(hold=True) as notices:
        with stopwatch() as searching:
            if name in work.grids:
                settings = search(work, name, work.data.part(task.train))[0][0]
                model = with_settings(model, settings)
        fitted, last, stage = fits.fit(model)
        with stopwatch() as predicting:
            predictions = np.asarray(last.predict(stage.test))
        if predictions.shape not in (y.shape, (len(y), 1)):
            raise ValueError(f"predict must give {len(y)} labels; got shape {predictions.shape}.")
        scored = work.scorers.of_fold(last, stage.test, y, predictions.ravel(), task.lacks_classes)
        with stopwatch() as calibrating:
            groups = None if work.data.groups is None else work.data.groups[task.train]
            train = Labelled(stage.train, work.data.y[task.train], groups)
            scored = _with_probabilities(work, name, scored, last, train, stage.test)
    steps = {f"search of {name}": StepTime(searching.own + calibrating.own, 0, False)} | stage.steps
    final = next(reversed(steps))
    steps[final] = steps[final]._replace(predict=predicting.own)
    trained, tested = searching.passes | stage.train_passes, predicting.passes | stage.test_passes
    by_network: dict[str, list[float]] = {}
    for (network, _), seconds in (trained | tested).items():
        by_network.setdefault(network, []).append(seconds)
    shape, size = getattr(stage.train, "shape", ()), _pickled_size(fitted)
    result = FoldResult(
        scored,
        fit_time=sum(step.fit for step in steps.values()) + sum(trained.values()),
        predict_time=sum(step.predict for step in steps.values()) + sum(tested.values()),
        model_size=size,
        n_features=getattr(last, "_n_features_out", np.prod(shape[1:]) if shape[1:] else np.nan),
        settings=settings,
        model=_to_keep(fitted, size) if task.number == 0 else None,
    )
    networks = {network: float(np.median(times)) for network, times in by_network.items()}
    return Finished(result, notices, steps, networks)


def run_family(work: Work, task: Task, threads: int | None) -> dict[str, Outcome]:
    """Return each model's measurements, or the exception that it raised."""

    @cache
    def fits() -> SharedFits:
        train = work.data.part(task.train)
        return SharedFits(train.X, train.y, work.test.part(task.test).X)

    def key(name: str) -> Key:
        known = work.keys[name]
        return known._replace(hash=fingerprint(known.hash, task.train, task.test, task.number == 0))

    def measure(name: str) -> Finished:
        check_deadline()
        return _measure(work, name, fits(), task)

    outcomes: dict[str, Outcome] = {}
    with ExitStack() as stack:
        stack.enter_context(allowance(threads))
        stack.enter_context(caching(work.cache))
        stack.enter_context(deadline(work.end, is_trial=task.trial_for > 0))
        stack.enter_context(as_trial_for(task.trial_for))
        for name in task.names:
            try:
                if name in work.keys and not task.trial_for:
                    outcomes[name] = cached(partial(key, name), partial(measure, name))
                else:
                    outcomes[name] = measure(name)
            except (Exception, OutOfTime) as error:
                outcomes[name] = error.with_traceback(None)  # its frames would hold the features
    return outcomes
