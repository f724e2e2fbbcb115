"""Held-out outputs of a model, from which it is calibrated and learns what is familiar."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from skvision._runtime.cache.sharing import SharedFits
from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array, Rows
from skvision.evaluation import Labelled, NoFolds, Split, enough_folds, numbered, stratified
from skvision.inference import _familiarity
from skvision.inference._view import scoring_view, view_of


class HeldOut(NamedTuple):
    """The validation samples of all folds, with one entry in each array for each sample."""

    y: Array
    groups: Array  # numbered; a sample without a group has its own number
    folds: Array
    scores: Array  # (n, n_outputs): NaN for an output that the fold could not learn
    predictions: Array
    distances: Array  # (n, 2) to the fold's training samples, or NaN if they cannot be measured


def calibration_folds(data: Labelled, seed: int, max_folds: int = 5) -> list[Split]:
    """Up to five folds. Their validation sets leave out the classes that were not trained on."""
    y, strata = data.y, data.strata
    try:
        folds = enough_folds(stratified(strata, data.groups, 5, seed), strata, data.groups)
    except NoFolds:
        return []
    if data.target.kind == "class":
        folds = [(train, test[np.isin(y[test], y[train])]) for train, test in folds]
    usable = [it for it in folds if len(it[1]) and data.target.can_be_learned(y[it[0]])]
    return usable[:max_folds]


def group_numbers(data: Labelled) -> Array:
    """A number for each sample's group. Without groups, each sample is its own."""
    return np.arange(len(data.y)) if data.groups is None else numbered(data.groups)


def hold_out(
    estimator: BaseEstimator,
    fitted: BaseEstimator,
    data: Labelled,
    folds: list[Split],
    seed: int,
    outputs_of: Callable[[BaseEstimator, Rows, Array, Array], tuple[Array, Array]],
) -> HeldOut:
    """Fit `estimator` on each fold. `fitted` is its fit on all of `data`.

    ``outputs_of(head, features, y_train, addend)`` gives a fold's scores and predictions.
    """
    model, addend, groups = clone(estimator), np.zeros(1), data.groups
    # A head that tunes itself would give each fold's scores a different scale.
    last = steps_of(model)[-1]
    is_frozen = last is steps_of(estimator)[-1]  # its clone is the user's own object
    if hasattr(last, "_settled") and not is_frozen:
        settings, addend = steps_of(fitted)[-1]._settled()
        last.set_params(**settings)
        groups = None  # nothing is left to validate
    parts, units = [], group_numbers(data)
    is_pairwise = get_tags(model).input_tags.pairwise
    for number, (first, second) in enumerate(folds):
        columns = first if is_pairwise else None  # a kernel has one for each training sample
        train, test = data.part(first, columns), data.part(second, columns)
        shared = SharedFits(train.X, train.y, test.X, None if groups is None else train.groups)
        whole, last, stage = shared.fit(model)
        rest = scoring_view(last)
        view = view_of(whole)._replace(head=rest.head)
        features, distances = rest.transform(stage.test), np.full((len(second), 2), np.nan)
        outputs = outputs_of(rest.head, features, train.y, addend)
        if (vectors := _familiarity.as_vectors(view, test.X, features)) is not None:
            known = rest.transform(stage.train)
            if references := _familiarity.references_of(view, train, seed, known, vectors):
                distances = _familiarity.distances(references, vectors)
        parts.append((test.y, units[second], np.full(len(second), number), *outputs, distances))
    return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
