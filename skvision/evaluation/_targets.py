"""What is predicted: one class, several labels, or a number.

Splits, the search for leaks and the statistics see a target only through these classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from skvision._runtime.messages import note
from skvision._runtime.targets import (
    TARGET_KINDS,
    TargetKind,
    check_indicators,
    check_numbers,
    has_several_columns,
    in_order,
    may_be_measurement,
)
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision._runtime.validation import check_choice, refuse_missing
from skvision.classifiers import check_labels

_QUANTILES = 10  # the strata of a number


class Target(ABC):
    """One kind of `y`, and all that depends on the kind."""

    kind: ClassVar[TargetKind]
    metric: ClassVar[str]  # the score that ranks models, unless the user names another

    @abstractmethod
    def checked(self, y: ArrayLike, count: int, name: str = "y") -> Array:
        """Return `y` in this kind's form, for `count` samples, or raise."""

    @abstractmethod
    def classes(self, *parts: Array) -> Array:
        """The names of the columns of a model's scores, for these parts of the data together."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """What splits and samples keep in proportion: a value (n,), or an indicator matrix."""

    def can_be_learned(self, y: Array) -> bool:
        """Whether the samples differ in their target."""
        return bool(np.any(y != y[:1]))


@dataclass(frozen=True)
class OneClass(Target):
    """Each image has exactly one of several classes. `y` has shape (n,)."""

    kind, metric = "class", "balanced_accuracy"

    def checked(self, y: ArrayLike, count: int, name: str = "y") -> Array:
        return check_labels(y, count, name)

    def classes(self, *parts: Array) -> Array:
        labels = np.concatenate(parts)
        return np.array(in_order(labels.tolist()), labels.dtype)

    def strata(self, y: Array) -> Array:
        return y


@dataclass(frozen=True)
class SeveralLabels(Target):
    """Each image has any number of labels. `y` is an indicator matrix (n, len(names))."""

    names: tuple[object, ...]
    kind, metric = "labels", "average_precision"

    def checked(self, y: ArrayLike, count: int, name: str = "y") -> Array:
        if hasattr(y, "columns") and set(y.columns) == set(self.names):
            y = y[list(self.names)]  # type: ignore[index, call-overload]
        elif hasattr(y, "columns") and set(y.columns) & set(self.names):
            raise ValueError(f"{name} must have the columns {first_few(self.names, 12)}.")
        indicators = check_indicators(y, count, name)
        if indicators.shape[1] != len(self.names):
            raise ValueError(
                f"{name} has {indicators.shape[1]} columns, but there are {len(self.names)} "
                f"labels: {first_few(self.names, 12)}."
            )
        return indicators

    def classes(self, *parts: Array) -> Array:
        return np.array(self.names)

    def strata(self, y: Array) -> Array:
        return np.column_stack([y, ~y.any(axis=1)]).astype(bool)


@dataclass(frozen=True)
class Number(Target):
    """Each image has a number, such as an age. `y` is float, of shape (n,)."""

    kind, metric = "number", "mean_absolute_error"

    def checked(self, y: ArrayLike, count: int, name: str = "y") -> Array:
        return check_numbers(y, count, name)

    def classes(self, *parts: Array) -> Array:
        return np.empty(0)

    def strata(self, y: Array) -> Array:
        count = int(np.clip(len(y) // 20, 1, _QUANTILES))
        edges = np.quantile(y, np.arange(1, count) / count)
        # A value that lies on an edge, as a common grade does, is a stratum of its own.
        ranks = np.searchsorted(edges, y, "left") + np.searchsorted(edges, y, "right")
        return np.unique(ranks, return_inverse=True)[1]


def target_named(kind: TargetKind, names: Sequence[object] | Array = ()) -> Target:
    """The target of this kind. `names` are those of several labels."""
    check_choice("target", kind, TARGET_KINDS)
    if kind != "labels":
        return OneClass() if kind == "class" else Number()
    if len(set(names := np.asarray(names).tolist())) < len(names):
        raise ValueError(f"The labels must have different names; got {first_few(names, 12)}.")
    return SeveralLabels(tuple(names))


def _kind_of_column(y: ArrayLike) -> TargetKind:
    refuse_missing(y)
    values = np.asarray(y).ravel()
    if any(isinstance(it, float) and it % 1 for it in values.tolist()):
        note("y has fractions, so it is taken as a number to predict, and not as classes.")
        return "number"
    if may_be_measurement(values.tolist()):
        raise ValueError(
            f"y has {len(set(values.tolist())):,} different numbers, which may be measurements or "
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
    if names is None:
        names = list(getattr(y, "columns", range(indicators.shape[1])))
    target = target_named("labels", names)
    indicators = target.checked(y, count)
    if kind == "labels" or (kind is None and (indicators.sum(axis=1) != 1).any()):
        return target, indicators
    if (indicators.sum(axis=1) != 1).any():
        raise ValueError("target='class' needs one class an image, but y has rows without one 1.")
    note("Each row of y has exactly one 1, so its columns are taken as classes.")
    return OneClass(), target.classes()[indicators.argmax(axis=1)]
