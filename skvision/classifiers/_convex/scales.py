"""How much the scales of a matrix's columns differ, as when one is a price and others pixels."""

from typing import NamedTuple

import numpy as np

from skvision._runtime.messages import warn
from skvision._runtime.types import Matrix

_SAMPLED_VALUES = 2**22
_PAST_FLOAT32, _PAST_FLOAT64 = 1e3, 1e11  # a column's variance over that of all the usual ones


class ColumnScales(NamedTuple):
    """The largest variance of a column, and two robust estimates of the total variance."""

    largest: float
    usual: float  # if each had the median variance
    small: float  # if each had that of the lowest tenth

    @property
    def need_float64(self) -> bool:
        """Whether float32 would lose the usual columns in the largest one's rounding errors."""
        return self.largest > _PAST_FLOAT32 * self.usual


def column_scales(X: Matrix) -> ColumnScales:
    """Measure a sample of the rows, and warn if no precision is enough."""
    count, features = X.shape
    chosen = np.random.default_rng(0).permutation(count)[: max(64, _SAMPLED_VALUES // features)]
    rows = X[np.sort(chosen)]
    if isinstance(rows, np.ndarray):
        means, variances = rows.mean(axis=0, dtype=float), rows.var(axis=0, dtype=float)
    else:
        rows = rows.astype(float)
        means, squares = np.ravel(rows.mean(axis=0)), np.ravel(rows.power(2).mean(axis=0))
        variances = squares - means**2
    varying = variances[variances > (1e-6 * means) ** 2]  # less than that is rounding
    if not len(varying):
        return ColumnScales(1.0, 1.0, 1.0)
    usual, small = len(varying) * np.quantile(varying, [0.5, 0.1], method="lower")
    if varying.max() > _PAST_FLOAT64 * usual:
        warn(
            f"Column {variances.argmax()} of X is so much larger than the other columns that they "
            "may be lost in its rounding errors. Put a StandardScaler before the classifier."
        )
    return ColumnScales(float(varying.max()), float(usual), float(small))
