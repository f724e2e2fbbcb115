"""Binary scores of the positive classes, taken together against all others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.base import BaseEstimator

from skvision._runtime.types import Array, Rows
from skvision.evaluation._outputs import Outputs

USUAL_RECALL = 0.95
_OF_LABELS = {
    "recall": metrics.recall_score,
    "precision": metrics.precision_score,
    "f1": metrics.f1_score,
    "jaccard": metrics.jaccard_score,
}
_OF_EVIDENCE = {
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
}
# "specificity" is 1 minus the false-positive rate, so that higher is better and it can rank.
RANKING_SCORES = (*_OF_LABELS, *_OF_EVIDENCE, "specificity")
REPORTED_SCORES = (*_OF_EVIDENCE, "false_alarms")


def _positive_score(outputs: Outputs, positive: Array) -> Array:
    """A score that is high for the positive classes, and constant if training lacked a side."""
    assert outputs.scores is not None
    marks = np.isin(outputs.classes, positive)
    if marks.all() or not marks.any():
        return np.full(len(outputs.scores), 1e30 if marks.all() else -1e30)
    if not outputs.has_decisions:
        return outputs.scores[:, marks].sum(axis=1)
    return outputs.scores[:, marks].max(axis=1) - outputs.scores[:, ~marks].max(axis=1)


def on_one_scale(scores: Sequence[Array], is_positive: Sequence[Array]) -> Array:
    """Join the scores of several folds, although each fold's model has a scale of its own.

    A score is replaced by the share of its fold's negative images that score lower.
    """
    scores = [np.nan_to_num(it.astype(float)) for it in scores]
    negatives = [np.sort(it[~truth]) for it, truth in zip(scores, is_positive, strict=True)]
    if len(scores) == 1 or not all(map(len, negatives)):
        return np.concatenate(scores)
    parts = []
    for own, known in zip(scores, negatives, strict=True):
        below = (np.searchsorted(known, own, "left") + np.searchsorted(known, own, "right")) / 2
        parts.append(below / len(known) + 1e-9 * rankdata(own) / len(own))  # the order stays
    return np.concatenate(parts)


def evidence(folds: list[Outputs], labels: list[Array], positive: Array) -> Array | None:
    """For each tested image of each fold, a score that is high for a positive one."""
    if any(outputs.scores is None for outputs in folds):
        return None
    scores = [_positive_score(outputs, positive) for outputs in folds]
    return on_one_scale(scores, [np.isin(y, positive) for y in labels])


@dataclass(frozen=True)
class BinaryScore:
    """A scorer for stored outputs, which is always computed on all folds together."""

    name: str
    positive: Array  # of labels
    recall: float  # at which the false-positive rate is measured

    def __call__(
        self, stored: BaseEstimator, rows: Rows, y: Array, sample_weight: Array | None = None
    ) -> float:
        truth = np.isin(y, self.positive)
        if self.name in _OF_LABELS:
            predicted = np.isin(stored.predict(rows), self.positive)
            return float(_OF_LABELS[self.name](truth, predicted, sample_weight=sample_weight))
        if stored.outputs.evidence is None or truth.all() or not truth.any():
            return np.nan
        scores = stored.outputs.evidence[rows]
        if self.name in _OF_EVIDENCE:
            return float(_OF_EVIDENCE[self.name](truth, scores, sample_weight=sample_weight))
        false_positive_rates, recalls, _ = metrics.roc_curve(
            truth, scores, sample_weight=sample_weight, drop_intermediate=False
        )
        rate = float(false_positive_rates[np.argmax(recalls >= self.recall - 1e-9)])
        return rate if self.name == "false_alarms" else 1 - rate
