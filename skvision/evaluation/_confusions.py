"""A model's confusion matrix, kept sparse so that thousands of classes need little memory."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skvision._runtime.types import Array
from skvision.evaluation._ranking import Ranking

_CLASSES_IN_A_MATRIX = 16


class ConfusionMatrix(NamedTuple):
    """A confusion matrix, or the part of it that belongs to some classes."""

    labels: list[object]
    counts: list[list[float]]  # of a part, the last column holds all other classes
    sizes: list[float]
    is_part: bool


class Confusions:
    """One model's confusions. An image that several splits tested has a total weight of one."""

    def __init__(self, comparison: Ranking, name: str) -> None:
        given = comparison[name].predictions.tolist()
        self.labels: list[object] = list(dict.fromkeys([*comparison.classes.tolist(), *given]))
        code = {label: index for index, label in enumerate(self.labels)}
        self.true = np.array([code[label] for label in comparison.y_true.tolist()])
        self.predicted = np.array([code[label] for label in given])
        weights = 1 / np.bincount(comparison.indices)[comparison.indices]
        size = len(self.labels)
        cells = sparse.coo_array((weights, (self.true, self.predicted)), (size, size))
        self.counts = cells.tocsr()  # adds up each cell, which SciPy 1.13's constructor omits
        self.sizes = np.bincount(self.true, weights, size)

    def commonest(self, most: int) -> list[tuple[int, int]]:
        """The true and the predicted class of the commonest errors, as indices in `labels`."""
        cells = self.counts.tocoo()
        order = np.lexsort((self.sizes[cells.row], -cells.data.round(9)))
        order = order[cells.row[order] != cells.col[order]][:most]
        return list(zip(cells.row[order].tolist(), cells.col[order].tolist(), strict=True))

    def rows_of(self, true: int, predicted: int) -> Array:
        """The rows of the comparison that fall into one cell."""
        return np.flatnonzero((self.true == true) & (self.predicted == predicted))

    def matrix(self, most: int = _CLASSES_IN_A_MATRIX) -> ConfusionMatrix:
        """All classes if there are at most `most`, and else those of the commonest mistakes."""
        codes, is_part = list(range(len(self.labels))), len(self.labels) > most
        if is_part:
            codes = []
            for pair in self.commonest(most**2):
                if len(joined := list(dict.fromkeys([*codes, *pair]))) <= most:
                    codes = joined
            codes = codes or list(range(most))  # there are no mistakes
        counts, sizes = self.counts[codes][:, codes].toarray(), self.sizes[codes]
        if is_part:
            counts = np.column_stack([counts, sizes - counts.sum(axis=1)])
        labels = [self.labels[code] for code in codes]
        return ConfusionMatrix(labels, counts.round(6).tolist(), sizes.tolist(), is_part)
