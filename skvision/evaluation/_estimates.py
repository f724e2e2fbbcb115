"""A score together with each group's and each fold's part in it, as the statistics need it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean

from skvision._runtime.clock import check_deadline
from skvision._runtime.types import Array
from skvision.evaluation._binary_scores import BinaryScore
from skvision.evaluation._outputs import Outputs, replayed_score, sure_outputs
from skvision.evaluation._scorers import is_loss
from skvision.evaluation._scores import Pooled, image_weights

BLOCKS = 100  # a user's scorer is called this often, to find what each group adds to its score
_PROBED = 12  # classes, whose weight in a user's score is measured


def effective_count(shares: Array) -> float:
    """Kish's effective sample size of these unequal shares."""
    return float(1 / np.sum(shares**2))


class Estimate(NamedTuple):
    """A score, or the gap between two on the same images. Higher is better: a loss is negated."""

    value: float
    # What leaving out each part changes (the jackknife), scaled so that the squares add up to the
    # variance of `value`. The terms of groups are NaN for a score that needs the model itself.
    by_group: Array
    by_fold: Array
    repeats: float  # how often an image was tested, on average
    n_images: float  # the number of equally weighted images that would tell as much
    group_shares: Array  # each group's share of the score
    step: float  # what one wrong image can cost
    lowest: float  # the worst score if perfect answers score 1, and else NaN
    inflation: float  # the share added to the variance for the variation between training sets
    is_loss: bool = False

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self._replace(
            value=self.value - other.value,
            by_group=self.by_group - other.by_group,
            by_fold=self.by_fold - other.by_fold,
        )


def _of_accuracy(model: Pooled, name: str, groups: Array) -> Estimate:
    """An accuracy is a mean, or a mean of the classes' means, so the jackknife has a formula."""
    tested, score = model.tested, model.score(name)
    shares = image_weights(name, tested.codes, tested.weights)
    codes = np.unique(tested.codes * (name != "accuracy"), return_inverse=True)[1]
    totals = np.bincount(codes, shares)
    means = np.bincount(codes, shares * model.right) / totals

    def terms(parts: Array) -> Array:
        cells = np.unique(parts * len(totals) + codes, return_inverse=True)[1]
        rest = 1 - np.bincount(cells, shares)[cells] / totals[codes]
        # A class that lies within one part can only be held against the other classes.
        apart = (model.right - means[codes]) / np.maximum(rest, 1e-9)
        effects = np.bincount(parts, shares * np.where(rest > 1e-9, apart, model.right - score))
        return effects * np.sqrt(1 - 1 / len(effects))

    return _with_shares(model, score, terms(groups), terms(tested.folds), shares, groups)


def _score_of(model: Pooled, name: str, outputs: Outputs, rows: Array | None = None) -> float:
    check_deadline()
    return replayed_score(model.scorers[name], outputs, model.tested.y, rows, model.tested.weights)


def _jackknife(model: Pooled, name: str, groups: Array, seed: int) -> tuple[Array, Array]:
    """The terms of a scorer's value, by blocks of groups and by folds."""

    def terms(parts: Array) -> Array:
        count = parts.max() + 1
        rests = (np.flatnonzero(parts != part) for part in range(count))
        without = np.array([_score_of(model, name, model.outputs, rows) for rows in rests])
        return (without.mean() - without) * np.sqrt(1 - 1 / count)

    folds = model.by_fold(name)
    by_fold = (folds - folds.mean()) / np.sqrt(len(folds) * max(len(folds) - 1, 1))
    if model.is_pooled(name) and len(folds) > 1:
        by_fold = terms(model.tested.folds)
    blocks = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % BLOCKS
    return np.full(blocks.max() + 1, np.nan) if name in model.opaque else terms(blocks), by_fold


def _of_other_target(model: Pooled, name: str, groups: Array, seed: int) -> Estimate:
    """A score of several labels or of a number. The target says what each image counts for."""
    tested, sign = model.tested, -1 if is_loss(name) else 1
    # The micro F1 pools the labels, so that a rare one has no more weight than its images.
    is_micro = name == "f1_micro" and tested.y.ndim == 2
    y = tested.y.sum(axis=1, keepdims=True) if is_micro else tested.y
    score, shares = model.score(name), tested.target.shares(y, tested.weights)
    by_group, by_fold = (sign * terms for terms in _jackknife(model, name, groups, seed))
    found = _with_shares(model, sign * score, by_group, by_fold, shares, groups)
    if tested.target.kind == "labels" and name in tested.target.own_scores:
        return found
    # The score may have any unit, so one image can cost its share of the score itself.
    return found._replace(step=found.step * abs(score), lowest=np.nan, is_loss=is_loss(name))


def _of_class_score(model: Pooled, name: str, groups: Array, seed: int) -> Estimate:
    """A scorer's value on classes. Made-up mistakes tell what each image counts for."""
    tested, scorer = model.tested, model.scorers[name]
    by_group, by_fold = _jackknife(model, name, groups, seed)
    is_positive = np.isin(tested.classes, getattr(scorer, "positive", []))

    def score_if(wrong: Array) -> float:
        """The score of a model that is sure of every image, and wrong on these."""
        predicted = (tested.codes + wrong) % len(tested.classes)
        outputs = sure_outputs(tested.classes, predicted)
        return _score_of(model, name, replace(outputs, evidence=1.0 * is_positive[predicted]))

    # Errors in the positive classes, the commonest and the rarest show whether each class affects
    # the score at all, and what one error can cost.
    sizes, no_errors = np.bincount(tested.codes, tested.weights), np.zeros(len(tested.y), bool)
    *rarer, commonest = (code for code in np.argsort(sizes, kind="stable") if sizes[code])
    positive = np.flatnonzero(is_positive[: len(sizes)])
    perfect, worst = score_if(no_errors), score_if(~no_errors)
    weights, costs, span = tested.weights.copy(), [0.0], abs(perfect - worst)
    for code in {*positive[:_PROBED], *rarer[:_PROBED], commonest}:
        if (members := tested.codes == code).any():
            one = tested.indices == tested.indices[members.argmax()]
            costs.append(abs(perfect - score_if(one)))
            if costs[-1] == 0 and score_if(members) == perfect:
                weights[members] = 0
    cost, weights = float(np.nanmax(costs)), weights if weights.any() else tested.weights
    weighting = "balanced_accuracy" if cost * weights.sum() > 2 * span else "accuracy"
    shares = image_weights(weighting, tested.codes, weights)
    found = _with_shares(model, model.score(name), by_group, by_fold, shares, groups)
    inflation = found.inflation
    if isinstance(scorer, BinaryScore) and scorer.name == "specificity":
        # A score at a given recall rests on the few images around its threshold. It moves in jumps,
        # which the jackknife often misses, and which are no measure of one image's weight.
        cost, inflation = 0, inflation + 2
    is_share = np.isclose(perfect, 1) and found.value <= 1 + 1e-9
    return found._replace(
        n_images=min(found.n_images, span / cost) if span and cost else found.n_images,
        step=float(np.nan_to_num(max(found.step * span, cost), posinf=0)),
        lowest=min(worst, 0) if is_share else np.nan,
        inflation=inflation,
    )


def _with_shares(
    model: Pooled, score: float, by_group: Array, by_fold: Array, shares: Array, groups: Array
) -> Estimate:
    tested, images = model.tested, np.bincount(model.tested.indices, shares)
    # Overlapping training sets tie the folds' results together. A test set has a single fit, whose
    # variance matters less the more images it was trained on.
    inflation = 0.8 if len(model.folds) > 1 else 0.25 * min(len(shares) / tested.n_train, 1)
    if tested.target.kind == "class":  # a rare class sways training even if it hardly counts
        classes = np.bincount(tested.codes, shares)
        inflation *= classes[classes > 0].mean() / gmean(classes[classes > 0])
    return Estimate(
        score,
        by_group,
        by_fold,
        repeats=1 / tested.weights.mean(),
        n_images=effective_count(images),
        group_shares=np.bincount(groups, shares),
        step=float(images.max()),
        lowest=0,
        inflation=float(inflation),
    )


def estimate(model: Pooled, name: str, groups: Array, seed: int) -> Estimate:
    """One of a model's scores. `groups` numbers each tested image's independent group."""
    if model.tested.target.kind != "class":
        return _of_other_target(model, name, groups, seed)
    if name in model.scorers:
        return _of_class_score(model, name, groups, seed)
    return _of_accuracy(model, name, groups)
