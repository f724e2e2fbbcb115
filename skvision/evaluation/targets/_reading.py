"""Telling from `y` what is to be predicted."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from skvision._runtime.messages import note
from skvision._runtime.targets import (
    TARGET_KINDS,
    TargetKind,
    check_indicators,
    has_several_columns,
    may_be_measurement,
)
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision._runtime.validation import check_choice
from skvision.evaluation.targets._base import Target
from skvision.evaluation.targets._number import Number
from skvision.evaluation.targets._one_class import OneClass
from skvision.evaluation.targets._several_labels import SeveralLabels


def target_named(kind: TargetKind, names: Sequence[object] | Array = ()) -> Target:
    """The target of this kind. `names` are those of several labels."""
    check_choice("target", kind, TARGET_KINDS)
    if kind != "labels":
        return OneClass() if kind == "class" else Number()
    labels = tuple(np.array(list(names)).tolist())
    if len(set(labels)) < len(labels):
        raise ValueError(f"The labels must have different names; got {first_few(labels, 12)}.")
    return SeveralLabels(labels)


def _kind_of_column(y: ArrayLike) -> TargetKind:
    values = np.asarray(y, object).ravel().tolist()
    if any(isinstance(it, float | np.floating) and it % 1 > 0 for it in values):
        note("y has fractions, so it is taken as a number to predict, and not as classes.")
        return "number"
    if any(isinstance(it, list | tuple | set) for it in values):
        raise ValueError(
            "y has lists of labels. Make them an indicator matrix with scikit-learn's "
            "MultiLabelBinarizer, and pass its classes_ as target_names."
        )
    if may_be_measurement(values):
        raise ValueError(
            f"y has {len(set(values)):,} different numbers, which may be measurements or "
            "the names of classes. Pass target='number' (--target number) to predict the number, "
            "or target='class' (--target class) to make each a class."
        )
    return "class"


def read_target(
    y: ArrayLike,
    count: int,
    kind: TargetKind | None = None,
    names: Sequence[object] | Array | None = None,
) -> tuple[Target, Array]:
    """Say what `y` is, unless `kind` does, and check it. A `DataFrame`'s columns are `names`."""
    check_choice("target", kind, (*TARGET_KINDS, None))
    if y is None or kind == "number" or not (has_several_columns(y) or kind == "labels"):
        target = target_named(kind or ("class" if y is None else _kind_of_column(y)))
        return target, target.checked(y, count)
    indicators = check_indicators(y, count)
    columns = list(getattr(y, "columns", range(indicators.shape[1])))
    target = target_named("labels", columns if names is None else names)
    # A DataFrame's columns follow the names, unless those are all new ones.
    indicators = target.checked(
        indicators if set(columns).isdisjoint(target.classes().tolist()) else y, count
    )
    if kind == "labels" or (kind is None and (indicators.sum(axis=1) != 1).any()):
        return target, indicators
    if (indicators.sum(axis=1) != 1).any():
        raise ValueError("target='class' needs one class an image, but y has rows without one 1.")
    note("Each row of y has exactly one 1, so its columns are taken as classes.")
    return OneClass(), target.classes()[indicators.argmax(axis=1)]
