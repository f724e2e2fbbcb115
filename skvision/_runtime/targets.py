"""The three kinds of target, as arrays: one class, several labels, or a number for each sample."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin

from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows
from skvision._runtime.validation import refuse_missing

T = TypeVar("T")
TargetKind: TypeAlias = Literal["class", "labels", "number"]

TARGET_KINDS: tuple[TargetKind, ...] = get_args(TargetKind)
MOST_GRADES = 20  # a column with more different numbers than this may be a measurement

# Unlike `float`, this takes neither "nan" nor "1_000", which are likelier to be names.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)


def as_numbers(labels: Iterable[object]) -> Array | None:
    """The labels as floats, if all of them are numbers or numbers in text."""
    texts = [str(label).strip() for label in labels]
    return np.array(texts, float) if all(map(_NUMBER.fullmatch, texts)) else None


def in_order(classes: Iterable[T]) -> list[T]:
    """The different classes, sorted. Numbers in text go by their value, so "2" precedes "10"."""
    distinct = sorted(set(classes))  # type: ignore[type-var]
    numbers = as_numbers(distinct)
    return distinct if numbers is None else [distinct[i] for i in numbers.argsort(kind="stable")]


def may_be_measurement(labels: Iterable[object]) -> bool:
    """Whether these are many different numbers, other than the codes 0, 1, 2, ... of classes."""
    numbers = as_numbers(set(labels))
    if numbers is None or len(numbers := np.unique(numbers)) <= MOST_GRADES:
        return False
    return not (numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def quantile_bins(y: Array, count: int) -> Array:
    """Each value's bin, from 0. A value on an edge, such as a common grade, has its own bin."""
    edges = np.quantile(y, np.arange(1, count) / count)
    ranks = np.searchsorted(edges, y, "left") + np.searchsorted(edges, y, "right")
    return np.unique(ranks, return_inverse=True)[1]


def rarest_label(y: Array) -> Array:
    """The column of each row's rarest label in an indicator matrix, or -1 if it has none."""
    return np.where(y.any(axis=1), np.where(y, y.sum(axis=0), np.inf).argmin(axis=1), -1)


def has_several_columns(y: object) -> bool:
    """Whether `y` is a matrix, as that of several labels is."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    return len(shape) == 2 and shape[1] > 1


def _check_length(y: Array, count: int, name: str) -> None:
    if len(y) != count:
        raise ValueError(
            f"Found inconsistent numbers of samples: {count} samples, but {len(y)} in {name}."
        )


def check_indicators(y: ArrayLike, count: int, name: str = "y") -> Array:
    """Return an indicator matrix (count, n_labels) of the integers 0 and 1."""
    y = y.toarray() if sparse.issparse(y) else y  # type: ignore[union-attr]
    refuse_missing(y, name)
    cells = np.asarray(y)
    if not has_several_columns(cells) or not ((cells == 0) | (cells == 1)).all():
        raise ValueError(
            f"For several labels, {name} must be an indicator matrix, with a column of 0 and 1 for "
            f"each label, as MultiLabelBinarizer makes. It has shape {cells.shape}, and other "
            "values or too few columns."
        )
    _check_length(cells, count, name)
    return (cells == 1).astype(np.int64)


def aligned_indicators(
    y: ArrayLike, count: int, labels: Iterable[object], name: str = "y"
) -> Array:
    """The same, with a column for each of `labels`. A `DataFrame`'s are matched by their names."""
    indicators = check_indicators(y, count, name)
    columns, wanted = (list(map(str, it)) for it in (getattr(y, "columns", ()), labels))
    if set(columns) == set(wanted) and len(columns) == len(wanted):
        return indicators[:, [columns.index(label) for label in wanted]]
    positions = list(map(str, range(len(wanted))))
    if indicators.shape[1] != len(wanted) or (columns and positions not in (columns, wanted)):
        raise ValueError(
            f"{name} must have a column for each of the {len(wanted)} labels "
            f"({first_few(wanted, 12)}); got {first_few(columns, 12) or indicators.shape[1]}."
        )
    return indicators


class NamedLabelsMixin(ClassifierMixin):
    """A classifier that matches a `DataFrame`'s columns to its `target_names_`, if it has any."""

    def _in_fitted_order(self, y: ArrayLike, name: str = "y") -> ArrayLike:
        if hasattr(self, "target_names_") and hasattr(y, "columns"):
            return aligned_indicators(y, np.shape(y)[0], self.target_names_, name)
        return y

    def score(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy. With several labels, a sample counts if all of them are right."""
        return float(super().score(X, self._in_fitted_order(y), sample_weight))


def check_numbers(y: ArrayLike | None, count: int, name: str = "y") -> Array:
    """Return a finite float for each of `count` samples. Numbers in text are converted."""
    if y is None:
        raise ValueError(f"The model requires {name} to be passed, but the target {name} is None.")
    refuse_missing(y, name)
    cells = np.asarray(y)
    if cells.ndim == 0 or cells.size != len(cells):
        raise ValueError(f"{name} must have one number for each sample; got shape {cells.shape}.")
    _check_length(cells, count, name)
    cells = cells.ravel()
    numbers = cells.astype(float) if cells.dtype.kind in "biuf" else as_numbers(cells.tolist())
    if numbers is None or not np.isfinite(numbers).all():
        index = next(i for i, cell in enumerate(cells.tolist()) if as_numbers([cell]) is None)
        raise ValueError(f"{name}[{index}] is {cells.tolist()[index]!r}, not a finite number.")
    return numbers
