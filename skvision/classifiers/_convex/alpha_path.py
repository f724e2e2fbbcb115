"""Choosing the linear classifier's `alpha` by validation, from strong to weak."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.metrics import average_precision_score

from skvision._runtime.types import Array
from skvision.classifiers._convex.problem import Problem
from skvision.classifiers._convex.splitting import solver_for
from skvision.classifiers._labels import class_mass, hold_out, inner_folds
from skvision.nn import log_loss

_FACTOR = 4.0
_STEPS = 14
_UNEQUAL = 300  # up to this ratio of variances, the first steps already reach the small columns
_PRIOR_SHARES = (1.0, 0.5, 0.25, 0.0)
_LABEL_PRIOR_SHARES = np.arange(0, 2, 0.1)  # at 2, a sample without evidence is on the threshold
_ENOUGH_HELD_OUT = 2000  # from five times as many samples, one split replaces three folds
_ENOUGH_OF_A_CLASS = 10  # samples, from which a class or label counts in full
_TOL, _MAX_ITER = 1e-2, 100


def validation_masks(y: Array, rng: np.random.Generator, groups: Array | None) -> list[Array]:
    """Mark the samples that each inner split holds out."""
    folds = inner_folds(y, rng, groups)
    if groups is not None and np.sum(folds) < len(y) / 2:  # most classes have only one group
        return validation_masks(y, rng, None)
    return [hold_out(y, 0.2, rng, groups)] if folds and len(y) >= 5 * _ENOUGH_HELD_OUT else folds


class Choice(NamedTuple):
    """The result of the inner validation."""

    alpha: float
    start: Array  # a point near the solution
    temperature: float  # the multiple of the log prior to subtract from the scores


def _share_to_remove(scores: Array, prior: Array, y: Array, weight: Array) -> tuple[float, float]:
    """How much of the prior to subtract from held-out scores, and the accuracy then.

    It is all of it, unless less is clearly better. The scores of a class with a sample or two may
    hold little of the prior, and removing it all would assign other classes' samples to it.
    """
    weight = weight / weight.sum()
    right = np.array([(scores - share * prior).argmax(axis=1) == y for share in _PRIOR_SHARES], int)
    best = int(np.argmax(right @ weight))
    gains = (right[best] - right[0]) * weight
    if gains.sum() <= 2 * np.linalg.norm(gains):  # within two standard errors
        best = 0
    return _PRIOR_SHARES[best], float(right[best] @ weight)


def _judge_classes(
    problem: Problem, masks: list[Array], scores: list[Array], prior: Array
) -> tuple[float, float]:
    """The balanced accuracy of held-out scores, and the multiple of the prior to subtract."""
    labels = [problem.y[mask] for mask in masks]
    truth, weight = np.concatenate(labels), np.concatenate([problem.weight[m] for m in masks])
    # One sample more or less of a tiny class must not change the choice, so such a class counts
    # for less. Otherwise a fold and the fit on all samples could choose quite differently.
    importance = np.minimum(np.bincount(problem.y) / _ENOUGH_OF_A_CLASS, 1)
    weight = weight / np.bincount(truth, weight)[truth] * importance[truth]
    temperature = 1.0
    if problem.kinked and prior.any():
        temperature = fit_temperature(list(zip(scores, labels, strict=True)))
    share, accuracy = _share_to_remove(np.concatenate(scores), temperature * prior, truth, weight)
    return accuracy, temperature * share


def _judge_labels(
    problem: Problem, masks: list[Array], scores: list[Array], prior: Array
) -> tuple[float, float]:
    """The quality of held-out scores for several labels, and the multiple of the prior to subtract.

    Average precision counts most. Alone, it could favour scores too shrunk to pass the threshold.
    """
    rows, pooled = np.concatenate([np.flatnonzero(mask) for mask in masks]), np.concatenate(scores)
    truth, weight = problem.y[rows], problem.weight[rows]
    importance = np.minimum(np.minimum(truth.sum(0), (1 - truth).sum(0)) / _ENOUGH_OF_A_CLASS, 1)
    if not importance.any():
        return 0.0, 1.0
    used = np.flatnonzero(importance)
    importance /= importance.sum()
    precision = sum(
        importance[k] * average_precision_score(truth[:, k], pooled[:, k], sample_weight=weight)
        for k in used
    )

    def f1(share: float) -> float:
        """The mean of micro-averaged and macro-averaged F1."""
        predicted = pooled > share * prior
        hits, counts = weight @ (predicted * truth), weight @ (predicted + truth)
        return float(hits.sum() / counts.sum() + importance[used] @ (hits[used] / counts[used]))

    best, share = max((f1(it), it) for it in (_LABEL_PRIOR_SHARES if prior.any() else [1.0]))
    return 0.8 * precision + 0.2 * best, float(share)


def choose_alpha(
    problem: Problem, given: float | None, masks: list[Array], log_prior: Callable[[Array], Array]
) -> Choice:
    """Find the alpha with the best validation score, or only validate a `given` one.

    Each fit is warm-started from the last. The path ends when the score stops improving.
    """
    total = float(problem.space.variances.sum()) or 1.0
    strongest = total * (0.1 if problem.kinked else 0.01)
    # While alpha suits a few huge columns, the others have no effect: the plateau is false.
    delay = max(0, math.ceil(math.log(total / (_UNEQUAL * problem.scales.small), _FACTOR)))
    alphas = (strongest / _FACTOR ** np.arange(delay + _STEPS)).tolist()
    if given is not None:
        alphas = [given]
    result = Choice(alphas[min(delay + 2, len(alphas) - 1)], problem.zeros(), 1.0)
    if not masks:
        return result
    folds = [replace(problem, weight=problem.weight * ~mask) for mask in masks]
    solvers = [solver_for(fold, alphas[0]) for fold in folds]
    masses = [class_mass(it.y, it.weight, it.n_classes, it.label_weight) for it in folds]
    prior = np.repeat([log_prior(it) for it in masses], [mask.sum() for mask in masks], axis=0)
    points, held = [problem.zeros() for _ in folds], [problem.space.X[mask] for mask in masks]
    judge = _judge_classes if problem.label_weight is None else _judge_labels
    best, best_step = -1.0, 0
    for step, alpha in enumerate(alphas):
        scores = []
        for index, solver in enumerate(solvers):
            points[index], _ = solver.solve(points[index], alpha, _TOL, _MAX_ITER, lambda *_: None)
            scores.append(problem.scores(points[index], held[index]))
        quality, temperature = judge(problem, masks, scores, prior)
        if quality >= best:  # a tie goes to the weaker penalty, which is less underconfident
            result = Choice(alpha, np.mean(points, axis=0), temperature)
        if quality > best + 5e-4:
            best_step = step
        best = max(best, quality)
        if step - best_step >= 2 and step >= delay + 3:
            break
    return result


def fit_temperature(held_out: list[tuple[Array, Array]]) -> float:
    """The divisor that turns scores into log-probabilities (Guo and others, 2017).

    It has the least cross-entropy on these pairs of scores (n, classes) and labels.
    """
    count = sum(len(y) for _, y in held_out)
    spread = np.mean([scores.std() for scores, _ in held_out]) or 1.0
    # As in Platt's method, targets are softened: n right answers do not prove certainty.
    smoothing = 2 / (count + 2)

    def loss(log_temperature: float) -> float:
        scale = np.exp(-log_temperature) / spread
        return sum(float(log_loss(scores * scale, y, smoothing)[0].sum()) for scores, y in held_out)

    return float(spread * np.exp(minimize_scalar(loss, bounds=(-7, 7), options={"xatol": 1e-3}).x))
