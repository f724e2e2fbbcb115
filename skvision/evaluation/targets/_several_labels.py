"""Each image has any number of labels, or none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.cache.sharing import protected_input
from skvision._runtime.targets import aligned_indicators
from skvision._runtime.types import Array, Rows
from skvision.evaluation._binary_scores import on_one_scale
from skvision.evaluation._outputs import Outputs, places_in
from skvision.evaluation.targets._base import Suspects, Target

_RANDOM_SCORES = 50_000  # about so many are drawn to measure chance


def average_precisions(y: Array, scores: Array, weights: Array) -> Array:
    """Each label's mean precision at the scores of its images, as `average_precision_score` has it.

    A label that is on no image, or on all, has NaN. scikit-learn takes a millisecond a label, which
    is too long for the jackknife.
    """
    order = np.argsort(-scores, axis=0)
    scores, seen = np.take_along_axis(scores, order, 0), weights[order]
    hits = seen * np.take_along_axis(y, order, 0)
    # Equal scores pass a threshold together, so each takes the precision at the last of them.
    is_last = np.vstack([scores[1:] != scores[:-1], np.ones_like(y[:1], bool)])
    lasts = np.minimum.accumulate(np.where(is_last, np.arange(len(y))[:, None], len(y))[::-1])[::-1]
    precisions = np.take_along_axis(hits.cumsum(axis=0) / seen.cumsum(axis=0), lasts, 0)
    return (hits * precisions).sum(axis=0) / np.where(_varies(y), hits.sum(axis=0), np.nan)


def _varies(y: Array) -> Array:
    return np.asarray(y.any(axis=0) & ~y.all(axis=0))


def _mean_of_known(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def label_probabilities(model: BaseEstimator, X: Rows) -> Array:
    """Each label's probability (n, n_labels). A forest gives a table of 0 and 1 for each label."""
    found = model.predict_proba(X)
    if isinstance(found, list):
        pairs = zip(found, model.classes_, strict=True)
        found = np.column_stack([table @ (np.asarray(values) == 1) for table, values in pairs])
    return np.asarray(found)


@dataclass(frozen=True)
class SeveralLabels(Target):
    """`y` is an indicator matrix, of shape (n, len(names))."""

    names: tuple[object, ...]
    kind, metric = "labels", "average_precision"
    own_scores = ("average_precision", "f1_micro", "f1_macro")

    def checked(self, y: ArrayLike, count: int, name: str = "y") -> Array:
        return aligned_indicators(y, count, self.names, name)

    def classes(self, *parts: Array) -> Array:
        return np.array(self.names)

    def counts(self, y: Array) -> dict[object, int]:
        return {it: n for it, n in zip(self.names, y.sum(axis=0).tolist(), strict=True) if n}

    def strata(self, y: Array) -> Array:
        return np.column_stack([y, ~y.any(axis=1)]).astype(bool)

    def positives(self, y: Array, labels: Array) -> list[Array]:
        return list(y[:, places_in(self.classes(), labels)].T == 1)

    def outputs(self, model: BaseEstimator, X: Rows, predictions: ArrayLike, count: int) -> Outputs:
        labels = self.checked(predictions, count, "the result of predict")
        has_decisions, scores, probabilities = hasattr(model, "decision_function"), None, None
        if hasattr(model, "predict_proba"):
            scores = probabilities = label_probabilities(model, protected_input(model, X))
        if has_decisions:
            scores = np.asarray(model.decision_function(protected_input(model, X)))
        return Outputs(self.classes(), labels, scores, probabilities, has_decisions)

    def examples(self, y: Array) -> Array:
        return np.vstack([np.eye(y.shape[1], dtype=int), np.ones_like(y[:1])])

    def certain(self, classes: Array, y: Array) -> Outputs:
        return Outputs(classes, y, y - 0.5, 0.1 + 0.8 * y)

    def evidence(self, folds: Sequence[Outputs], truths: Sequence[Array]) -> Array | None:
        scores = [it.scores for it in folds if it.scores is not None]
        if len(scores) < len(folds):
            return None
        return np.column_stack(
            [
                on_one_scale([it[:, label] for it in scores], [y[:, label] == 1 for y in truths])
                for label in range(len(self.names))
            ]
        )

    def score(
        self, name: str, y: Array, predictions: Array, scores: Array | None, weights: Array | None
    ) -> float:
        """The two means over the labels leave out those that are on no image, or on all."""
        weights = np.ones(len(y)) if weights is None else weights
        if name == "average_precision":
            ranked = predictions if scores is None else scores
            return _mean_of_known(average_precisions(y, ranked, weights))
        hits, sizes = 2 * weights @ (y * predictions), weights @ (y + predictions)
        if name == "f1_micro":
            return float(hits.sum() / (sizes.sum() or np.nan))
        return _mean_of_known(hits / np.where(_varies(y), sizes, np.nan))

    def per_class(
        self, classes: Array, y: Array, predictions: Array, scores: Array | None, weights: Array
    ) -> dict[object, Bunch]:
        hits, counts, predicted = weights @ (y * predictions), weights @ y, weights @ predictions
        areas = average_precisions(y, predictions if scores is None else scores, weights)
        with np.errstate(invalid="ignore"):
            recalls, precisions, f1 = (
                hits / counts,
                hits / predicted,
                2 * hits / (counts + predicted),
            )
        return {
            label: Bunch(
                recall=float(recalls[at]),
                precision=float(precisions[at]),
                f1=float(f1[at]),
                average_precision=float(areas[at]),
                count=round(counts[at]),
            )
            for at, label in enumerate(classes.tolist())
        }

    def chance(
        self, y: Array, weights: Array, folds: Array, trained: Sequence[Array]
    ) -> dict[str, float]:
        """A guess does best on the micro F1 if it gives every image the commonest few labels.

        Random scores give a label with few images an average precision well above its prevalence,
        so they are tried on the same folds.
        """
        rng = np.random.default_rng(0)
        parts = [np.flatnonzero(folds == k) for k in set(folds.tolist())]
        rows, truths, areas = np.concatenate(parts), [y[it] for it in parts], []
        for _ in range(np.clip(_RANDOM_SCORES // y.size, 1, 50)):
            guesses = [Outputs(self.classes(), it, rng.random(it.shape), None) for it in truths]
            scores = self.evidence(guesses, truths)
            areas.append(self.score(self.metric, y[rows], y[rows], scores, weights[rows]))
        shares = np.sort(weights @ y)[::-1] / weights.sum()
        micro = 2 * shares.cumsum() / (shares.sum() + np.arange(1, len(shares) + 1))
        always = self.summary(y, np.ones_like(y), None, weights)
        return always | {
            self.metric: float(np.mean(areas)),
            "f1_micro": float(micro.max()),
            "roc_auc": 0.5,
        }

    def shares(self, y: Array, weights: Array) -> Array:
        """A label's own images decide half of its part in the score, and all images the rest."""
        own = weights * (y / np.maximum(weights @ y, 1e-9)).sum(axis=1)
        shares = own / (own.sum() or 1) + weights / weights.sum()
        return shares / shares.sum()

    def suspects(self, y: Array, outputs: Outputs, folds: Array, images: Array) -> Suspects:
        """The margin is how far a label's score lies on the side of its threshold that y names.

        It counts as far as the model is usually right on that side: a model that never finds a rare
        label is no reason to doubt it.
        """
        scores = np.array(outputs.predictions if outputs.scores is None else outputs.scores, float)
        is_probability = scores.min() >= 0 and scores.max() <= 1
        scores -= 0.5 * is_probability
        for fold in np.unique(folds):  # each fold's model has a scale of its own
            scores[folds == fold] /= scores[folds == fold].std() or 1
        for side in y == 0, y == 1:
            agreed = (side & (outputs.predictions == y)).sum(axis=0) / side.sum(axis=0).clip(min=1)
            scores *= np.where(side, agreed, 1)
        margins = np.zeros((images.max() + 1, y.shape[1]))
        np.add.at(margins, images, (2 * y - 1) * scores / np.bincount(images)[images, None])
        worst, rows = margins.argmin(axis=1), np.unique(images, return_index=True)[1]
        return Suspects(margins.min(axis=1), outputs.classes[worst], y[rows, worst] == 0)
