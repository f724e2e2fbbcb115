"""Choosing the linear classifier's `alpha` by validation, from strong to weak."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skvision._runtime.types import Array
from skvision.classifiers._convex.problem import Problem
from skvision.classifiers._labels import hold_out, inner_folds
from skvision.classifiers._temperature import fit_temperature

_FACTOR = 4.0
_STEPS = 14
_ENOUGH_HELD_OUT = 2000  # from five times as many samples, one split replaces three folds
_TOL, _MAX_ITER = 1e-2, 100


def validation_masks(y: Array, rng: np.random.Generator) -> list[Array]:
    """Mark the samples that each inner split holds out."""
    folds = inner_folds(y, 3, rng)
    return [hold_out(y, 0.2, rng)] if folds and len(y) >= 5 * _ENOUGH_HELD_OUT else folds


class Choice(NamedTuple):
    """What validation found."""

    alpha: float
    start: Array  # a point near the solution
    temperature: float  # the units of score in one of log-probability


def choose_alpha(
    problem: Problem, given: float | None, masks: list[Array], log_prior: Callable[[Array], Array]
) -> Choice:
    """Find the alpha with the best mean per-class accuracy, or only validate a `given` one.

    Each fit starts from the last. The path ends when accuracy has stopped rising.
    """
    strongest = (float(problem.space.variances.sum()) or 1.0) * (0.1 if problem.kinked else 0.01)
    alphas = (strongest / _FACTOR ** np.arange(_STEPS)).tolist() if given is None else [given]
    result = Choice(alphas[:3][-1], problem.zeros(), 1.0)
    if not masks:
        return result
    folds = [replace(problem, weight=problem.weight * ~mask) for mask in masks]
    priors = [log_prior(np.bincount(fold.y, fold.weight, fold.n_classes)) for fold in folds]
    needs_temperature = problem.kinked and np.any(priors)
    points, held = [problem.zeros() for _ in folds], [problem.space.X[mask] for mask in masks]
    labels = [problem.y[mask] for mask in masks]
    truth, weight = np.concatenate(labels), np.concatenate([problem.weight[m] for m in masks])
    weight = weight / np.bincount(truth, weight)[truth]
    best, best_step = -1.0, 0
    for step, alpha in enumerate(alphas):
        scores = []
        for index, fold in enumerate(folds):
            points[index], _ = fold.solve(points[index], alpha, _TOL, _MAX_ITER, lambda point: None)
            scores.append(fold.scores(points[index], held[index]))
        temperature = (
            fit_temperature(list(zip(scores, labels, strict=True))) if needs_temperature else 1.0
        )
        guesses = [
            (s - temperature * p).argmax(axis=1) for s, p in zip(scores, priors, strict=True)
        ]
        accuracy = float(np.average(np.concatenate(guesses) == truth, weights=weight))
        if accuracy >= best:  # a tie goes to the weaker penalty, whose probabilities are less timid
            result = Choice(alpha, np.mean(points, axis=0), temperature)
        if accuracy > best + 5e-4:
            best_step = step
        best = max(best, accuracy)
        if step - best_step >= 2 and step >= 3:
            break
    return result
