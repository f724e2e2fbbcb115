"""Choosing the linear classifier's `alpha` by validation, from strong to weak."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skvision._runtime.types import Array
from skvision.classifiers._convex import Problem
from skvision.classifiers._labels import hold_out, inner_folds

_FACTOR = 4.0
_STEPS = 14
_ENOUGH_HELD_OUT = 2000  # from five times as many samples, one split replaces three folds
_TOL, _MAX_ITER = 1e-3, 150


def validation_masks(y: Array, rng: np.random.Generator) -> list[Array]:
    """Mark the samples that each inner split holds out."""
    folds = inner_folds(y, 3, rng)
    return [hold_out(y, 0.2, rng)] if folds and len(y) >= 5 * _ENOUGH_HELD_OUT else folds


def choose_alpha(
    problem: Problem, masks: list[Array], log_prior: Callable[[Array], Array]
) -> tuple[float, Array]:
    """Return the alpha with the best mean per-class accuracy, and a point near its solution.

    Each fit starts from the last. The path ends when accuracy has stopped rising.
    """
    variance = float(problem.space.variances.sum()) or 1.0
    if not masks:
        return variance * 1e-3, problem.zeros()
    folds = [replace(problem, weight=problem.weight * ~mask) for mask in masks]
    points = [problem.zeros() for _ in folds]
    labels = np.concatenate([problem.y[mask] for mask in masks])
    weight = np.concatenate([problem.weight[mask] for mask in masks])
    weight = weight / np.bincount(labels, weight)[labels]
    held = [problem.space.X[mask] for mask in masks]
    best, best_step, result = -1.0, 0, (0.0, points[0])
    for step in range(_STEPS):
        alpha = variance * (0.1 if problem.loss != "log_loss" else 0.01) / _FACTOR**step
        guesses = []
        for index, fold in enumerate(folds):
            points[index], _ = fold.solve(points[index], alpha, _TOL, _MAX_ITER, lambda point: None)
            prior = log_prior(np.bincount(fold.y, fold.weight, fold.n_classes))
            guesses.append((fold.scores(points[index], held[index]) - prior).argmax(axis=1))
        accuracy = float(np.average(np.concatenate(guesses) == labels, weights=weight))
        # A tie goes to the weaker penalty, whose probabilities are less timid, but only twice.
        if accuracy >= best:
            result = alpha, np.mean(points, axis=0)
        if accuracy > best + 5e-4:
            best_step = step
        best = max(best, accuracy)
        if step - best_step >= 2 and step >= 3:
            break
    return result
