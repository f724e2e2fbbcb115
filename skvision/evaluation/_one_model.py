"""Confidence intervals for the scores of one fitted model on one test set."""

import sys

import numpy as np

from skvision._runtime.types import Array
from skvision.evaluation._estimates import estimate
from skvision.evaluation._outputs import Outputs
from skvision.evaluation._scorers import FoldScores, Scorers
from skvision.evaluation._scores import Pooled, Tested
from skvision.evaluation._statistics import FEWEST_FOR_AN_INTERVAL, Interval, reported_interval
from skvision.evaluation.targets._base import Target


def score_intervals(
    target: Target, y: Array, predictions: Array, scores: Array | None, groups: Array
) -> dict[str, Interval]:
    """A 95% interval for each of the target's own scores. `groups` are numbered from 0."""
    if groups.max() + 1 < FEWEST_FOR_AN_INTERVAL:
        return {}
    classes, rows = target.classes(y, predictions), np.arange(len(y))
    # The model is fixed, so its training adds no variance, as if it had seen countless images.
    tested = Tested(classes, rows, 0 * rows, y, np.ones(len(y)), False, sys.maxsize, target)
    outputs = Outputs(classes, predictions, scores, None)
    model = Pooled([FoldScores(outputs, {})], Scorers(target=target), tested)
    return {it: reported_interval(it, estimate(model, it, groups, 0)) for it in target.own_scores}
