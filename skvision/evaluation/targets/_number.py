"""Each image has a number, such as an age or a price."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.targets import check_numbers, quantile_bins
from skvision._runtime.types import Array, Rows
from skvision.evaluation._outputs import Outputs
from skvision.evaluation.targets._base import Suspects, Target

LOSSES = ("mean_absolute_error", "root_mean_squared_error")  # the scores for which lower is better

_MOST_STRATA, _FEWEST_IN_A_STRATUM = 10, 20


def medians(trained: Sequence[Array], folds: Array) -> Array:
    """The best guess for each tested image, by absolute error: its training set's median."""
    return np.array([np.median(y) for y in trained])[folds]


@dataclass(frozen=True)
class Number(Target):
    """`y` has a float for each image, in shape (n,)."""

    quantity: tuple[str, str] | None = None  # its heading and its unit, if it came from a table

    kind, metric = "number", "mean_absolute_error"
    own_scores = ("mean_absolute_error", "r2", "root_mean_squared_error")

    def checked(self, y: ArrayLike, count: int, name: str = "y") -> Array:
        return check_numbers(y, count, name)

    def classes(self, *parts: Array) -> Array:
        return np.empty(0)

    def counts(self, y: Array) -> dict[object, int]:
        return {}

    def strata(self, y: Array) -> Array:
        return quantile_bins(y, int(np.clip(len(y) // _FEWEST_IN_A_STRATUM, 1, _MOST_STRATA)))

    def positives(self, y: Array, labels: Array) -> list[Array]:
        return []

    def outputs(self, model: BaseEstimator, X: Rows, predictions: ArrayLike, count: int) -> Outputs:
        return self.certain(np.empty(0), self.checked(predictions, count, "the result of predict"))

    def examples(self, y: Array) -> Array:
        """They have fractions even if `y` has none, so that a score of classes fails on them."""
        return y.min() + np.ptp(y) * np.sqrt(np.linspace(0, 1, 8))

    def certain(self, classes: Array, y: Array) -> Outputs:
        return Outputs(classes, y, None, None)

    def score(
        self, name: str, y: Array, predictions: Array, scores: Array | None, weights: Array | None
    ) -> float:
        if name == "mean_absolute_error":
            return float(np.average(np.abs(predictions - y), weights=weights))
        squared = np.average((predictions - y) ** 2, weights=weights)
        if name == "root_mean_squared_error":
            return float(np.sqrt(squared))
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return float(1 - squared / variance) if np.ptp(y) else np.nan

    def per_class(
        self, classes: Array, y: Array, predictions: Array, scores: Array | None, weights: Array
    ) -> dict[object, Bunch]:
        return {}

    def chance(
        self, y: Array, weights: Array, folds: Array, trained: Sequence[Array]
    ) -> dict[str, float]:
        found = self.summary(y, medians(trained, folds), None, weights)
        found |= {f"neg_{name}": -found[name] for name in LOSSES}
        return found | {"neg_mean_squared_error": -(found["root_mean_squared_error"] ** 2)}

    def suspects(self, y: Array, outputs: Outputs, folds: Array, images: Array) -> Suspects:
        """The margin is the absolute error, with a minus sign."""
        truth = y[np.unique(images, return_index=True)[1]]
        predicted = np.bincount(images, outputs.predictions) / np.bincount(images)
        return Suspects(-np.abs(predicted - truth), truth, predicted)
