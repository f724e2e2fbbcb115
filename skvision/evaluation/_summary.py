"""From the measurements of all folds to a `Comparison`."""

import os
from typing import TypeAlias

import numpy as np

from skvision._runtime.fingerprint import versions
from skvision._runtime.types import Array
from skvision.evaluation import _statistics
from skvision.evaluation._folds import Experiment, FoldResult, Outcome
from skvision.evaluation._result import Comparison, ModelResult, percent_or_number
from skvision.evaluation._splits import Split
from skvision.images import is_path

# For a model's name and a training size, or None for all images: an entry for each split.
Outcomes: TypeAlias = dict[tuple[str, int | None], list[Outcome]]


def _model_result(
    name: str, outcomes: list[Outcome], order: Array, n_tested: int, share: float
) -> ModelResult:
    for fold in outcomes:
        if isinstance(fold, Exception):
            return ModelResult(name, error=f"{type(fold).__name__}: {fold}")
    folds = [fold for fold in outcomes if isinstance(fold, FoldResult)]
    scores = {key: np.array([fold.scores[key] for fold in folds]) for key in folds[0].scores}
    samples = folds[0].draws if len(folds) == 1 else scores
    means = {key: float(values.mean()) for key, values in scores.items()}
    return ModelResult(
        name,
        accuracy=means["accuracy"],
        accuracy_std=float(samples["accuracy"].std(ddof=1)),
        accuracy_interval=_statistics.accuracy_interval(scores["accuracy"], n_tested, share),
        balanced_accuracy=means["balanced_accuracy"],
        balanced_accuracy_std=float(samples["balanced_accuracy"].std(ddof=1)),
        top5_accuracy=means.get("top5_accuracy", np.nan),
        scores=means,
        fold_scores=scores,
        best_params=[fold.settings for fold in folds],
        predictions=np.concatenate([fold.predictions for fold in folds])[order],
        fit_time=float(np.mean([fold.fit_time for fold in folds])),
        predict_time=float(np.mean([fold.predict_time for fold in folds])),
        model_size=float(np.mean([fold.model_size for fold in folds])),
        n_features=float(np.mean([fold.n_features for fold in folds])),
    )


def _judge(
    ranked: list[ModelResult], metric: str, draws: dict[str, dict[str, Array]], share: float
) -> None:
    """Test each model against the first, and put the outcome into words."""
    best, *others = ranked
    raw = []
    for other in others:
        gaps = best.fold_scores[metric] - other.fold_scores[metric]
        if len(gaps) > 1:
            raw.append(_statistics.folds_p_value(gaps, share))
        else:
            resampled = draws[best.name][metric] - draws[other.name][metric]
            raw.append(_statistics.bootstrap_p_value(gaps[0], resampled))
    title = "mean per-class accuracy" if metric == "balanced_accuracy" else metric
    best.verdict = (
        f"{best.name} scores best, with {title} {percent_or_number(metric, best.scores[metric])}."
    )
    for other, p in zip(others, _statistics.holm(np.array(raw)).tolist(), strict=True):
        gap = percent_or_number(metric, best.scores[metric] - other.scores[metric]).replace(
            "%", " points"
        )
        evidence = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
        outcome = (
            f"the gap is real ({evidence})" if p < 0.05 else f"that could be chance ({evidence})"
        )
        other.p_value = p
        other.verdict = (
            f"{other.name} is {gap} behind {best.name}: {'untested' if np.isnan(p) else outcome}."
        )


def summarize(
    experiment: Experiment, splits: list[Split], sizes: list[int], outcomes: Outcomes
) -> Comparison:
    """Rank the models, and test each against the best."""
    tested = np.concatenate([test for _, test in splits])
    order = np.argsort(tested, kind="stable")
    share = len(tested) / sum(len(train) for train, _ in splits)
    results = [
        _model_result(name, outcomes[name, None], order, len(np.unique(tested)), share)
        for name in experiment.models
    ]
    ranked = [result for result in results if result.error is None]
    if not ranked:
        raise next(fold for fold in outcomes[results[0].name, None] if isinstance(fold, Exception))
    ranked.sort(key=lambda result: -np.nan_to_num(result.scores[experiment.metric], nan=-np.inf))
    firsts = {
        name: it
        for name in experiment.models
        if isinstance(it := outcomes[name, None][0], FoldResult)
    }
    _judge(ranked, experiment.metric, {name: fold.draws for name, fold in firsts.items()}, share)
    for result in ranked:
        for size in sizes:  # the full size was not run a second time
            folds = outcomes.get((result.name, size), outcomes[result.name, None])
            scores = [
                np.nan if isinstance(f, Exception) else f.scores[experiment.metric] for f in folds
            ]
            result.learning_curve[size] = float(np.mean(scores))
    failed = [result for result in results if result.error is not None]
    for result in failed:
        result.verdict = f"{result.name} failed. {result.error}"

    indices, X = tested[order], experiment.X_test
    has_paths = isinstance(X, np.ndarray) and X.ndim == 1 and all(map(is_path, X))
    _, counts = np.unique(experiment.y_test[indices], return_counts=True)
    return Comparison(
        results={result.name: result for result in (*ranked, *failed)},
        metric=experiment.metric,
        chance={
            "accuracy": float(counts.max() / counts.sum()),
            "balanced_accuracy": 1 / len(counts),
        },
        n_splits=len(splits),
        n_train=round(np.mean([len(train) for train, _ in splits])),
        indices=indices,
        paths=np.array([os.fspath(path) for path in np.take(X, indices)], object)
        if has_paths
        else None,
        y_true=experiment.y_test[indices],
        random_state=experiment.seed,
        versions=versions(),
        _images=X,
        _learned={},
        _fitted={result.name: firsts[result.name].model for result in ranked},
        _training=(experiment.X, splits[0][0]),
    )
