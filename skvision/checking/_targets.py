"""How a check shows, counts and stratifies each kind of target."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skvision._runtime.targets import (
    TargetKind,
    aligned_indicators,
    check_indicators,
    check_numbers,
    has_several_columns,
    in_order,
    quantile_bins,
)
from skvision._runtime.types import Array

NO_LABEL = "(none)"  # an image that is known to have none of several labels
_RANGES = 5  # a number is counted in this many quantile bins


class Targets(NamedTuple):
    """The targets of all labelled images. The first three fields have an entry for each image."""

    labels: Sequence[Hashable]  # copies of an image must agree in this
    strata: Sequence[Hashable]  # one class, which sizes and paths should not predict
    counted_in: Sequence[Sequence[Hashable]]  # the rows of the table of counts
    rows: Sequence[Hashable]  # all rows of that table, in order


def kind_of(y: ArrayLike) -> TargetKind:
    """A matrix is several labels, and a column with fractions is a number."""
    if has_several_columns(y):
        return "labels"
    has_fractions = any(isinstance(it, float) and it % 1 for it in np.ravel(y).tolist())
    return "number" if has_fractions else "class"


def _classes(parts: list[tuple[ArrayLike, int]], names: Sequence[object] | None) -> Targets:
    for y, count in parts:
        if np.shape(y) not in ((count,), (count, 1)):
            raise ValueError(f"There are {count} images, but labels of shape {np.shape(y)}.")
    labels = [label for y, _ in parts for label in np.ravel(y).tolist()]
    return Targets(labels, labels, [[label] for label in labels], in_order(labels))


def _several_labels(parts: list[tuple[ArrayLike, int]], names: Sequence[object] | None) -> Targets:
    first = parts[0][0]
    width = check_indicators(*parts[0]).shape[1]
    columns = list(getattr(first, "columns", range(width)) if names is None else names)
    matrices = [aligned_indicators(y, count, columns) for y, count in parts]
    indicators, texts = np.vstack(matrices), list(map(str, columns))
    present = [[texts[i] for i in np.flatnonzero(row)] or [NO_LABEL] for row in indicators]
    totals = dict(zip(texts, indicators.sum(axis=0), strict=True)) | {NO_LABEL: 0}
    rarest = [min(labels, key=totals.__getitem__) for labels in present]
    return Targets(list(map("|".join, present)), rarest, present, texts)


def _numbers(parts: list[tuple[ArrayLike, int]], names: Sequence[object] | None) -> Targets:
    values: Array = np.concatenate([check_numbers(*part) for part in parts])
    bins = quantile_bins(values, _RANGES)
    texts = {}
    for number in np.unique(bins):
        low, high = values[bins == number].min(), values[bins == number].max()
        texts[number] = f"{low:.8g}" if low == high else f"{low:.8g} to {high:.8g}"
    ranges = [texts[number] for number in bins]
    return Targets(values.tolist(), ranges, [[it] for it in ranges], list(texts.values()))


class TargetForm(NamedTuple):
    """One kind of target."""

    read: Callable[[list[tuple[ArrayLike, int]], Sequence[object] | None], Targets]
    headline: str  # follows the number of images, and may use the number of rows
    heading: str  # of the table of counts
    stratum: str  # what the strata are


FORMS: dict[TargetKind, TargetForm] = {
    "class": TargetForm(_classes, "in {} classes", "class", "class"),
    "labels": TargetForm(_several_labels, "with {} labels", "label", "rarest label"),
    "number": TargetForm(_numbers, "with a number to predict", "target", "range of the target"),
}
