"""From a head's scores to the graph's outputs, for each kind of target.

Each class has the same methods: `predict` for an uncalibrated head, `calibrated` for what
`skvision.inference._calibrators` adds, and `outputs`, in which None means that there is none.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from skvision.export._graph import BATCH, Tensor, concatenate, integers, where
from skvision.inference import LABEL_SMOOTHING


class Decision(NamedTuple):
    """What a model computes. Any probabilities are the softmax or the sigmoid of `scores`."""

    scores: Tensor  # (N, n_classes); for a number (N, 1)
    prediction: Tensor  # a class's index (N,), indicators (N, n_labels), or a number (N,)
    maps: Tensor | None = None  # the regions' scores (N, n_classes, rows, columns)
    interval: Tensor | None = None  # (N, 2)


class _Classes:
    def predict(self, scores: Tensor) -> Tensor:
        return scores.apply("ArgMax", axis=1, keepdims=0)

    def calibrated(self, decision: Decision, model: Any) -> Decision:
        scores, label = decision[:2]
        if not hasattr(model.estimator_, "decision_function"):
            scores = (scores.apply("Softmax", axis=1) + 1e-12).apply("Log")
        logits = scores / model.temperature_ + model.offsets_
        if model.threshold_ is not None:
            positive = np.isin(model.classes_, np.asarray(model.positive_))
            # As log-odds, since float32 cannot tell the probabilities near 1 apart.
            sides = (logits.take(np.flatnonzero(it), 1) for it in (positive, ~positive))
            axis = integers([1])
            inside, outside = (it.apply("ReduceLogSumExp", axis, keepdims=0) for it in sides)
            best = (self.predict(scores + np.where(it, 0, -1e30)) for it in (~positive, positive))
            label = where(inside - outside < float(logit(model.threshold_)), *best)
        return Decision(logits, label, decision.maps)

    def outputs(self, decision: Decision, first: str) -> dict[str, Tensor | None]:
        scores, label, maps, _ = decision
        if maps is not None:  # only that of the predicted class
            own = maps.apply("GatherND", label.unsqueeze(1), batch_dims=1)
            maps = own.known_as(BATCH, *maps.shape[2:])
        values = scores.apply("Softmax", axis=1) if first == "probabilities" else scores
        return {first: values, "label": label, "heat_map": maps}


class _Labels:
    def predict(self, scores: Tensor) -> Tensor:
        return (scores > 0).astype(np.int64)

    def calibrated(self, decision: Decision, model: Any) -> Decision:
        scores = decision.scores
        if not hasattr(model.estimator_, "decision_function"):
            smoothed = scores.apply("Sigmoid") * (1 - 2 * LABEL_SMOOTHING) + LABEL_SMOOTHING
            scores = (smoothed / (1 - smoothed)).apply("Log")
        logits = scores / model.temperature_ + model.offsets_
        present = logits.apply("Less", logit(model.threshold_)).apply("Not")
        return Decision(logits, present.astype(np.int64), decision.maps)

    def outputs(self, decision: Decision, first: str) -> dict[str, Tensor | None]:
        scores, labels, maps, _ = decision
        values = scores.apply("Sigmoid") if first == "probabilities" else scores
        return {first: values, "labels": labels, "heat_map": maps}


class _Number:
    def predict(self, scores: Tensor) -> Tensor:
        return scores.apply("Squeeze", integers([1]))

    def calibrated(self, decision: Decision, model: Any) -> Decision:
        number = decision.scores
        low = (number - model.margin_).at_least(number.apply("Min", model.lower_limit_))
        return decision._replace(interval=concatenate([low, number + model.margin_], axis=1))

    def outputs(self, decision: Decision, first: str) -> dict[str, Tensor | None]:
        return {first: decision.prediction, "interval": decision.interval}


Rule = _Classes | _Labels | _Number
RULES: dict[str, Rule] = {"class": _Classes(), "labels": _Labels(), "number": _Number()}
