"""The interface through which splits, scores and statistics see what is predicted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.targets import TargetKind
from skvision._runtime.types import Array, Rows
from skvision.evaluation._outputs import Outputs


class Suspects(NamedTuple):
    """For each image, its most doubtful label, and what a model suggests in its place."""

    margins: Array  # negative where the model disagrees, and NaN where it cannot judge
    labels: Array
    suggested: Array


class Target(ABC):
    """One kind of `y`, and all that depends on the kind."""

    kind: ClassVar[TargetKind]
    metric: ClassVar[str]  # the score that ranks models, unless the user names another
    own_scores: ClassVar[tuple[str, ...]]  # those of `summary`, which every model gets

    @abstractmethod
    def checked(self, y: ArrayLike, count: int, name: str = "y") -> Array:
        """Return `y` in this kind's form, for `count` samples, or raise."""

    def can_be_learned(self, y: Array) -> bool:
        """Whether the samples differ in their target."""
        return bool(np.any(y != y[:1]))

    @abstractmethod
    def classes(self, *parts: Array) -> Array:
        """The names of the columns of a model's scores, for these parts of the data together."""

    @abstractmethod
    def counts(self, y: Array) -> dict[object, int]:
        """The number of images of each class or label that occurs."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """What splits and samples keep in proportion: a value (n,), or an indicator matrix."""

    @abstractmethod
    def positives(self, y: Array, labels: Array) -> list[Array]:
        """A mask of the positive images for each threshold that these positive labels need."""

    @abstractmethod
    def outputs(self, model: BaseEstimator, X: Rows, predictions: ArrayLike, count: int) -> Outputs:
        """Check a fitted model's predictions for `count` samples, and add its scores."""

    @abstractmethod
    def examples(self, y: Array) -> Array:
        """A few different targets like these, on which to try a scorer before any fit."""

    @abstractmethod
    def certain(self, classes: Array, y: Array) -> Outputs:
        """The outputs of a model that confidently predicts `y`."""

    def evidence(self, folds: Sequence[Outputs], truths: Sequence[Array]) -> Array | None:
        """The folds' scores on one scale, if `summary` needs them."""
        return None

    def summary(
        self,
        y: Array,
        predictions: Array,
        scores: Array | None = None,
        weights: Array | None = None,
    ) -> dict[str, float]:
        """The `own_scores` of some predictions."""
        return {name: self.score(name, y, predictions, scores, weights) for name in self.own_scores}

    @abstractmethod
    def score(
        self, name: str, y: Array, predictions: Array, scores: Array | None, weights: Array | None
    ) -> float:
        """One of the `own_scores`. The jackknife calls this a hundred times."""

    @abstractmethod
    def per_class(
        self, classes: Array, y: Array, predictions: Array, scores: Array | None, weights: Array
    ) -> dict[object, Bunch]:
        """The figures of each class or label. NaN stands where there is nothing to divide by."""

    @abstractmethod
    def chance(
        self, y: Array, weights: Array, folds: Array, trained: Sequence[Array]
    ) -> dict[str, float]:
        """What guessing scores on `y`. Its rows were tested in `folds`, after training on these."""

    def shares(self, y: Array, weights: Array) -> Array:
        """Each tested image's share of the ranking score."""
        return weights / weights.sum()

    @abstractmethod
    def suspects(self, y: Array, outputs: Outputs, folds: Array, images: Array) -> Suspects:
        """Judge the labels by out-of-fold outputs. `images` numbers each row's image from 0."""
