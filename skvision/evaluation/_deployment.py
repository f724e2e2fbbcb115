"""Training a recipe for use, and using it on files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from skvision._runtime.text import first_few, printable, table
from skvision._runtime.types import Array
from skvision.datasets import Part, problem_with, walk_images, warn_left_out
from skvision.evaluation import _scoring
from skvision.evaluation._calibration import CalibratedClassifier
from skvision.evaluation._recipes import full_name
from skvision.evaluation._search import best_settings

_CHUNK = 512
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def train(recipe: Pipeline, data: Part, grid: dict[str, Any], seed: int) -> tuple[Pipeline, Any]:
    """Tune, fit and calibrate. Return the model, and the settings that the grid search chose."""
    grid = {full_name(recipe, name): values for name, values in grid.items()}
    chosen = best_settings(recipe, grid, *data, "balanced_accuracy", seed) if grid else {}
    *features, (_, last) = recipe.set_params(**chosen).steps
    # Features that saw the labels would make held-out images look easy, so they are held out too.
    if features and any(
        hasattr(step, "predict") and is_classifier(step)
        for step in recipe[:-1].get_params().values()
    ):
        features, last = [], recipe
    model = Pipeline([*features, ("classifier", CalibratedClassifier(last, random_state=seed))])
    return model.fit(data.X, data.y, classifier__groups=data.groups), chosen


def _confidences(model: Any, X: Any) -> tuple[Array, bool]:
    """Probabilities and True, or for a model without any, scores and False."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X), True
    scores = _scoring.class_scores(model, X) if hasattr(model, "predict") else None
    if scores is None:
        raise ValueError("This file holds no classifier with scores.")
    return scores, False


class Prediction(NamedTuple):
    """A file's likeliest labels and their confidences, or why it has none."""

    path: str
    labels: list[Any]
    confidences: list[float]
    error: str | None = None


def image_files(sources: list[str]) -> list[str]:
    """The files that are named, and the images below the folders that are."""
    paths: list[str] = []
    for source in map(os.path.expanduser, sources):
        left_out: list[str] = []
        found = list(walk_images(source, left_out, set())) if Path(source).is_dir() else [source]
        warn_left_out(left_out, Path(source))
        paths += found
    if not paths:
        raise ValueError(f"There are no images in {first_few(sources)}.")
    return paths


def predict_files(model: Any, paths: list[str], top: int) -> Iterator[Prediction]:
    """Yield a prediction for each file; a bad one spoils no other."""
    for start in range(0, len(paths), _CHUNK):
        chunk = paths[start : start + _CHUNK]
        problems: list[str | None] = [None] * len(chunk)
        try:
            scores, calibrated = _confidences(model, chunk)
        except (ValueError, OSError, ImportError):
            problems = list(map(problem_with, chunk))
            good = [path for path, problem in zip(chunk, problems, strict=True) if not problem]
            scores, calibrated = _confidences(model, good) if good else (np.empty(0), False)
        rows = iter(scores)
        for path, problem in zip(chunk, problems, strict=True):
            if problem:
                yield Prediction(path, [], [], problem)
                continue
            row = next(rows)
            best = np.argsort(-row, kind="stable")[:top]
            confidences = row[best] if calibrated else np.full(len(best), np.nan)
            yield Prediction(path, model.classes_[best].tolist(), confidences.tolist())


def evaluation(model: Any, data: Part) -> str:
    """A model's accuracy, and what each confidence threshold buys."""
    scores, calibrated = _confidences(model, data.X)
    # As text, since a folder named "7" means the label 7.
    classes, y = np.asarray(model.classes_).astype(str), data.y.astype(str)
    unknown = sorted(set(y.tolist()) - set(classes.tolist()))
    if len(unknown) == len(set(y)):
        raise ValueError(
            f"The model knows {first_few(classes.tolist())}, but the data has {first_few(unknown)}."
        )
    hits = classes[np.argsort(-scores, axis=1, kind="stable")[:, :5]] == y[:, None]
    found = _scoring.accuracies(np.unique(y, return_inverse=True)[1], hits[:, 0])
    lines = [
        f"{len(y):,} images: accuracy {found['accuracy']:.1%}, mean per-class accuracy "
        f"{found['balanced_accuracy']:.1%}"
        + f", top-5 {hits.any(axis=1).mean():.1%}"
        * (len(classes) > 10)
    ]
    if unknown:
        lines.append(
            f"The model does not know these classes, so they count as wrong: {first_few(unknown)}."
        )
    if calibrated:
        confidence = scores.max(axis=1)
        rows = [["min. confidence", "accuracy", "kept", "turned away"]]
        for threshold in _THRESHOLDS:
            kept = confidence >= threshold
            accuracy = f"{hits[kept, 0].mean():.1%}" if kept.any() else "-"
            rows.append(
                [
                    f"{threshold:.2f}",
                    accuracy,
                    f"{kept.sum():,}",
                    f"{(~kept).sum():,} ({(~kept).mean():.0%})",
                ]
            )
        lines += [f"Mean confidence {confidence.mean():.1%}\n", table(rows)]
    return "\n".join(lines)


def description(model: Any) -> str:
    """A model's classes, its steps with what they settled on, and its networks."""
    lines = []
    if hasattr(model, "classes_"):
        lines.append(f"{len(model.classes_)} classes: {first_few(list(model.classes_), 100)}")
    waiting = [model]
    while waiting:
        step = waiting.pop(0)
        if parts := getattr(step, "steps", None) or getattr(step, "transformer_list", None):
            waiting[:0] = [part for _, part in parts]
        elif isinstance(step, CalibratedClassifier) and hasattr(step, "estimator_"):
            lines.append(f"Confidences calibrated with temperature {step.temperature_:.3g}")
            waiting.insert(0, step.estimator_)
        else:
            lines.append(printable(" ".join(repr(step).split())))
            settled = ("image_shape_", "n_words_", "pyramid_levels_", "alpha_", "n_iter_")
            for name in settled:
                if (value := getattr(step, name, None)) is not None:
                    shown = f"{value:.3g}" if isinstance(value, float) else printable(value)
                    lines.append(f"  {name[:-1]}: {shown}")
            if hasattr(step, "summary") and hasattr(step, "layers_"):
                lines.append(str(step.summary()))
    return "\n".join(lines)
