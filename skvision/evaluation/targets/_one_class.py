"""Each image has exactly one of several classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.targets import in_order
from skvision._runtime.types import Array, Rows
from skvision.classifiers import check_labels
from skvision.evaluation._outputs import Outputs, outputs_of, places_in, sure_outputs
from skvision.evaluation._suspects import label_margins
from skvision.evaluation.targets._base import Suspects, Target

ACCURACIES = ("accuracy", "balanced_accuracy")


def accuracies(codes: Array, right: Array, weights: Array | None = None) -> dict[str, float]:
    """Accuracy, and the mean recall of the classes that occur. `codes` numbers the true classes."""
    weights = np.ones(len(codes)) if weights is None else weights
    totals, hits = np.bincount(codes, weights), np.bincount(codes, weights * right)
    recalls = hits[totals > 0] / totals[totals > 0]
    return {
        "accuracy": float(hits.sum() / totals.sum()),
        "balanced_accuracy": float(recalls.mean()),
    }


@dataclass(frozen=True)
class OneClass(Target):
    """`y` has a label for each image, in shape (n,)."""

    kind, metric, own_scores = "class", "balanced_accuracy", ACCURACIES

    def checked(self, y: ArrayLike, count: int, name: str = "y") -> Array:
        return check_labels(y, count, name)

    def classes(self, *parts: Array) -> Array:
        labels = np.concatenate(parts)
        return np.array(in_order(labels.tolist()), labels.dtype)

    def counts(self, y: Array) -> dict[object, int]:
        labels, counts = np.unique(y, return_counts=True)
        return dict(zip(labels.tolist(), counts.tolist(), strict=True))

    def strata(self, y: Array) -> Array:
        return y

    def positives(self, y: Array, labels: Array) -> list[Array]:
        return [np.isin(y, labels)]

    def outputs(self, model: BaseEstimator, X: Rows, predictions: ArrayLike, count: int) -> Outputs:
        labels = np.asarray(predictions)
        if labels.shape not in ((count,), (count, 1)):
            raise ValueError(f"predict must give {count} labels; got shape {labels.shape}.")
        return outputs_of(model, X, labels.ravel())

    def examples(self, y: Array) -> Array:
        return np.unique(y)

    def certain(self, classes: Array, y: Array) -> Outputs:
        return sure_outputs(classes, places_in(classes, y))

    def score(
        self, name: str, y: Array, predictions: Array, scores: Array | None, weights: Array | None
    ) -> float:
        return accuracies(np.unique(y, return_inverse=True)[1], predictions == y, weights)[name]

    def per_class(
        self, classes: Array, y: Array, predictions: Array, scores: Array | None, weights: Array
    ) -> dict[object, Bunch]:
        codes, guesses, size = places_in(classes, y), places_in(classes, predictions), len(classes)
        counts = np.bincount(codes, weights, size)
        hits = np.bincount(codes, weights * (guesses == codes), size)
        predicted = np.bincount(guesses[guesses >= 0], weights[guesses >= 0], size)
        with np.errstate(invalid="ignore"):
            recalls, precisions = (hits / counts).tolist(), (hits / predicted).tolist()
        return {
            label: Bunch(recall=recalls[at], precision=precisions[at], count=round(counts[at]))
            for at, label in enumerate(classes.tolist())
        }

    def chance(
        self, y: Array, weights: Array, folds: Array, trained: Sequence[Array]
    ) -> dict[str, float]:
        counts = np.bincount(np.unique(y, return_inverse=True)[1], weights)
        commonest, even = float(counts.max() / counts.sum()), 1 / len(counts)
        return (
            dict.fromkeys(["accuracy", "f1_micro"], commonest)
            | dict.fromkeys(["balanced_accuracy", "f1_macro", "recall_macro"], even)
            | dict.fromkeys(["roc_auc", "roc_auc_ovr", "roc_auc_ovo"], 0.5)
            | {"matthews_corrcoef": 0.0}
        )

    def suspects(self, y: Array, outputs: Outputs, folds: Array, images: Array) -> Suspects:
        """The margin is the score of an image's class minus that of the best other class."""
        classes, scores = outputs.classes, outputs.scores
        if scores is None:
            guesses = places_in(classes, outputs.predictions)
            scores = (guesses[:, None] == np.arange(len(classes))).astype(float)
        margins, rivals = label_margins(scores, places_in(classes, y), folds, images)
        return Suspects(margins, y[np.unique(images, return_index=True)[1]], classes[rivals])
