"""From the measurements of all folds to a `Ranking`."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from skvision._runtime.cache.fingerprint import versions
from skvision._runtime.clock import OutOfTime
from skvision._runtime.messages import note, warn
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.evaluation import _statistics
from skvision.evaluation._data import pictures_in
from skvision.evaluation._estimates import Estimate, estimate
from skvision.evaluation._layout import FoldResult, Layout, ranking_score
from skvision.evaluation._ranking import ModelResult, Ranking
from skvision.evaluation._scorers import FoldScores, Scorers, is_loss, rank_key
from skvision.evaluation._scores import TOP_5_FROM, Pooled, Tested
from skvision.evaluation._splits import Split, numbered
from skvision.evaluation._statistics import UNKNOWN, Gap, Interval, gaps_to_first, reported_interval
from skvision.evaluation._verdict import Verdicts, scale_of, title_of
from skvision.evaluation.targets._number import medians
from skvision.images import is_path

# For each number of training images, the splits of that size and a model's results on them.
Curve: TypeAlias = Mapping[int, tuple[list[Split], Sequence[FoldResult] | None]]


def _keys(model: Pooled) -> list[str]:
    """The names of all of a model's scores."""
    target, n_classes = model.tested.target, len(model.tested.classes)
    top_5 = ["top5_accuracy"] * (target.kind == "class" and n_classes >= TOP_5_FROM)
    return list(dict.fromkeys([*target.own_scores, *top_5, *model.scorers]))


class _Measurer:
    """Computes intervals and tests, for as long as the time limit allows."""

    def __init__(self, layout: Layout, scorers: Scorers, seed: int) -> None:
        self._layout, self._scorers, self._seed = layout, scorers, seed
        self._found: dict[tuple[Pooled, str], Estimate | None] = {}

    def pool(self, splits: list[Split], folds: Sequence[FoldResult]) -> Pooled:
        return self._layout.pooled(splits, folds, self._scorers)

    def groups(self, tested: Tested) -> Array:
        units = self._layout.units
        return numbered(tested.indices if units is None else units[tested.indices])

    def _estimate(self, model: Pooled, key: str) -> Estimate | None:
        if (model, key) not in self._found:
            try:
                found = estimate(model, key, self.groups(model.tested), self._seed)
            except OutOfTime:
                found = None
                warn(
                    f"The time limit left no room to test the gaps in {key}, or for all intervals."
                )
            self._found[model, key] = found
        return self._found[model, key]

    def deviation(self, model: Pooled, key: str) -> float:
        """Over the folds, or else a test set's standard error."""
        if key not in _keys(model):
            return math.nan
        if len(model.folds) > 1:
            return float(model.by_fold(key).std(ddof=1))
        found = self._estimate(model, key)
        is_known = found is not None and len(found.by_group) > 1
        return float(np.linalg.norm(found.by_group)) if found and is_known else math.nan

    def interval(self, model: Pooled, key: str) -> Interval:
        if key not in _keys(model) or (found := self._estimate(model, key)) is None:
            return UNKNOWN
        interval, n_groups = reported_interval(key, found), len(found.group_shares)
        is_expected = n_groups >= _statistics.FEWEST_FOR_AN_INTERVAL and not math.isnan(found.value)
        if is_expected and math.isnan(interval[0]):
            warn(
                f"{key} gets no interval and no test: it cannot be computed on a part of the "
                "stored outputs, as when a class has only one group."
            )
        return interval

    def gaps(self, models: list[Pooled], key: str) -> list[Gap]:
        """From the first model to each of the others."""
        found = [it for model in models if (it := self._estimate(model, key))]
        if len(found) < len(models):
            sign, first = -1 if is_loss(key) else 1, models[0].score(key)
            return [Gap(sign * (first - other.score(key))) for other in models[1:]]
        return gaps_to_first(found)


def _model_result(
    name: str, folds: Sequence[FoldResult], pooled: Pooled, measurer: _Measurer
) -> ModelResult:
    tested, outputs, keys = pooled.tested, pooled.outputs, _keys(pooled)
    scores = {key: pooled.score(key) for key in keys}
    order = np.argsort(tested.indices, kind="stable")
    return ModelResult(
        name,
        accuracy=scores.get("accuracy", math.nan),
        accuracy_std=measurer.deviation(pooled, "accuracy"),
        accuracy_interval=measurer.interval(pooled, "accuracy"),
        balanced_accuracy=scores.get("balanced_accuracy", math.nan),
        balanced_accuracy_std=measurer.deviation(pooled, "balanced_accuracy"),
        top5_accuracy=scores.get("top5_accuracy", math.nan),
        scores=scores,
        fold_scores={key: pooled.by_fold(key) for key in keys},
        fit_time=float(np.mean([fold.fit_time for fold in folds])),
        predict_time=float(np.mean([fold.predict_time for fold in folds])),
        model_size=float(np.mean([fold.model_size for fold in folds])),
        n_features=float(np.mean([fold.n_features for fold in folds])),
        best_params=[fold.settings for fold in folds],
        predictions=outputs.predictions[order],
        per_class=tested.target.per_class(
            tested.classes, tested.y, outputs.predictions, outputs.evidence, tested.weights
        ),
        class_scores=None if outputs.scores is None else outputs.scores[order],
        positive_scores=None if outputs.evidence is None else outputs.evidence[order],
    )


def _add_curve(
    result: ModelResult,
    own: Sequence[FoldResult],
    whole: Pooled,
    curve: Curve,
    verdicts: Verdicts,
    measurer: _Measurer,
) -> None:
    """Give a result its learning curve, and say whether that still rises at its end."""
    metric = verdicts.metric
    points: dict[int, Pooled] = {}
    for size, (splits, folds) in curve.items():
        result.learning_curve[size], result.learning_curve_intervals[size] = math.nan, UNKNOWN
        if folds is not None:
            is_whole = all(a is b for a, b in zip(folds, own, strict=True))
            points[size] = point = whole if is_whole else measurer.pool(splits, folds)
            result.learning_curve[size] = point.score(metric)
            result.learning_curve_intervals[size] = measurer.interval(point, metric)
    # The last doubling tells most: a shorter step drowns in noise, and the first ones always gain.
    largest = whole.tested.n_train
    if smaller := [size for size, point in points.items() if point is not whole]:
        size = min(smaller, key=lambda size: abs(math.log(2 * size / largest)))
        (gain,) = measurer.gaps([whole, points[size]], metric)
        result.learning_verdict = verdicts.of_curve(result.name, gain, size, largest)


def _note_few_groups(n_groups: int, n_models: int) -> None:
    groups = "1 independent group is" if n_groups == 1 else f"{n_groups} independent groups are"
    if n_groups < _statistics.FEWEST_FOR_AN_INTERVAL:
        warn(f"{groups} too few for an interval or a test: new groups may score quite differently.")
    elif n_models > 1 and n_groups < _statistics.FEWEST_FOR_A_VERDICT:
        warn(f"{groups} too few for any gap to be significant.")


def _note_scores(results: list[ModelResult], pooled: list[Pooled]) -> None:
    """Say which of the user's scores are not the plain mean over complete folds."""
    for key in pooled[0].scorers:
        if lacking := [result.name for result in results if math.isnan(result.scores[key])]:
            warn(f"{key} cannot be computed on these test images for {first_few(lacking)}.")
        if any(key in model.opaque for model in pooled) and pooled[0].tested.lacks_classes:
            warn(
                f"Some folds lack a class, and {key} needs more than a model's outputs, so it "
                "cannot be pooled. It is the mean over the folds, which misleads if it needs "
                "every class."
            )
        elif pooled[0].is_always_pooled(key):
            continue
        elif pooled[0].tested.lacks_classes and len(lacking) < len(results):
            text = f"Some folds lack a class, so {key} is computed on all folds together."
            if pooled[0].needs_more_than_labels(key):
                warn(
                    f"{text} That mixes the scores of models that saw different shares of each "
                    "class, which can put a weak model far below chance."
                )
            else:
                note(text)


def _chance(
    tested: Tested, trained: list[Array], scorers: Scorers, metric: str
) -> dict[str, float]:
    """What guessing scores: the target's own scores, and the ranking score where that is known."""
    known = tested.target.chance(tested.y, tested.weights, tested.folds, trained)
    if scorers.positive is not None:
        share = float(np.average(np.isin(tested.y, scorers.positive), weights=tested.weights))
        known |= {"average_precision": share, "precision": share, "specificity": 1 - scorers.recall}
    return {key: known[key] for key in (*tested.target.own_scores, metric) if key in known}


def _median_guesser(tested: Tested, trained: list[Array], scorers: Scorers) -> Pooled:
    """The model that predicts the median of each split's `trained` numbers."""
    guesses = medians(trained, tested.folds)
    folds = (guesses[tested.folds == k] for k in range(len(trained)))
    outputs = (tested.target.certain(tested.classes, it) for it in folds)
    return Pooled([FoldScores(it, {}) for it in outputs], scorers, tested)


def _warn_of_unscored_labels(result: ModelResult) -> None:
    areas = {label: it.get("average_precision", 0) for label, it in result.per_class.items()}
    if labels := [label for label, area in areas.items() if math.isnan(area)]:
        warn(
            "The mean average precision and the macro F1 leave out these labels, which are on "
            f"none of the tested images or on all of them: {first_few(labels)}."
        )


def is_clearly_behind(
    layout: Layout,
    own: Sequence[FoldResult],
    finished: Mapping[str, Sequence[FoldResult]],
    scorers: Scorers,
    seed: int,
) -> bool:
    """Whether a model with these results on the first splits has no real chance to be the best.

    On each of those splits it must score less than the best of the `finished` models, and on all
    of them together significantly less.
    """
    start, metric = layout.first(len(own)), scorers.metric
    if not finished or not start.clean(start.splits):
        return False
    best = min(
        finished.values(), key=lambda it: rank_key(metric, ranking_score(layout, it, scorers))
    )
    measurer = _Measurer(start, scorers, seed)
    ahead, behind = (measurer.pool(start.splits, folds) for folds in (best[: len(own)], own))
    leads = ahead.by_fold(metric) - behind.by_fold(metric)
    if not np.all(leads < 0 if is_loss(metric) else leads > 0):
        return False
    groups = measurer.groups(ahead.tested)
    one, other = (estimate(model, metric, groups, seed) for model in (ahead, behind))
    return _statistics.is_clear(one - other)


def _stopped_result(
    name: str, folds: Sequence[FoldResult], layout: Layout, scorers: Scorers, metric: str, seed: int
) -> ModelResult:
    """A model's scores on the first splits. Its outputs would not line up with the others'."""
    start = layout.first(len(folds))
    measurer = _Measurer(start, scorers, seed)
    pooled = measurer.pool(start.splits, folds)
    return replace(
        _model_result(name, folds, pooled, measurer),
        stopped=True,
        score_interval=measurer.interval(pooled, metric),
        verdict=f"{name} was stopped after {len(folds)} of {len(layout.splits)} folds, since it "
        "was clearly behind.",
        predictions=np.empty(0),
        class_scores=None,
        positive_scores=None,
    )


def rank_models(
    layout: Layout,
    folds: Mapping[str, Sequence[FoldResult]],
    curves: Mapping[str, Curve],
    scorers: Scorers,
    seed: int,
) -> Ranking:
    """Rank the models that have finished on the images that count, and test each against the best.

    The splits of `curves` must test the same images as those of `layout`. A model with fewer
    `folds` than there are splits was stopped after the first ones: it comes last, and untested.
    """
    stopped = {name: it for name, it in folds.items() if len(it) < len(layout.splits)}
    folds = {name: it for name, it in folds.items() if name not in stopped}
    splits, metric = layout.clean(layout.splits), scorers.metric
    tested, target = layout.tested(splits), layout.data.target
    leaked, leaked_from = layout.report_leaks()
    measurer = _Measurer(layout, scorers, seed)
    n_images, n_groups = len(np.unique(tested.indices)), int(measurer.groups(tested).max() + 1)
    pooled = {name: measurer.pool(layout.splits, folds[name]) for name in folds}
    ranked = [_model_result(name, folds[name], pooled[name], measurer) for name in folds]
    _note_scores(ranked, list(pooled.values()))
    if all(math.isnan(result.scores[metric]) for result in ranked):
        if metric != target.metric:
            warn(f"Without {metric}, {title_of(target.metric, target.kind)} ranks the models.")
        metric = target.metric
    _warn_of_unscored_labels(ranked[0])
    _note_few_groups(n_groups, len(ranked))

    ranked.sort(key=lambda result: rank_key(metric, result.scores[metric]))
    trained = [layout.data.y[train] for train, _ in splits]
    best, chance = ranked[0], _chance(tested, trained, scorers, metric)
    scale = scale_of(metric, target.kind, chance, best.scores[metric])
    verdicts = Verdicts(metric, target.kind, scale)
    for result in ranked:
        model = pooled[result.name]
        result.score_interval = measurer.interval(model, metric)
        if len(leaked):
            whole = layout.pooled_with_leaks(layout.splits, folds[result.name], scorers)
            result.scores_with_leaks = {key: whole.score(key) for key in result.scores}
    gaps = measurer.gaps([pooled[result.name] for result in ranked], metric)
    for result, gap in zip(ranked[1:], gaps, strict=True):
        result.p_value, result.gap_interval = gap.p_value, gap.interval
        result.verdict = verdicts.of_other(result.name, best.name, gap, n_images, n_groups)
    if target.kind == "number" and n_groups >= _statistics.FEWEST_FOR_A_VERDICT:
        # A model and the guess both err on extreme values, so only a paired test tells them apart.
        guesser = _median_guesser(tested, trained, scorers)
        for result in ranked:
            (gap,) = measurer.gaps([pooled[result.name], guesser], metric)
            result.beats_median = None if math.isnan(gap.interval[0]) else gap.interval[0] > 0
    best.gap_interval = (0.0, 0.0)
    best.verdict = verdicts.of_best(best.name, best.scores[metric], best.score_interval)
    for result in ranked:
        name = result.name
        _add_curve(result, folds[name], pooled[name], curves[name], verdicts, measurer)

    order = np.argsort(tested.indices, kind="stable")
    indices, pictures, paths = tested.indices[order], pictures_in(layout.test.X), None
    if pictures is not None and all(map(is_path, pictures)):
        paths = np.array([os.fspath(path) for path in pictures[indices]], object)
    has_first_split = layout.counted()[0].any()
    return Ranking(
        results={result.name: result for result in ranked}
        | {
            name: _stopped_result(name, it, layout, scorers, metric, seed)
            for name, it in stopped.items()
        },
        metric=metric,
        target=target.kind,
        chance=chance,
        n_splits=len(splits),
        n_train=tested.n_train,
        indices=indices,
        paths=paths,
        y_true=tested.y[order],
        random_state=seed,
        versions=versions(),
        _images=layout.test.X if pictures is None else pictures,
        _fitted={it.name: folds[it.name][0].model for it in ranked} if has_first_split else None,
        _training=(layout.data.X, splits[0][0]),
        _named_groups=layout.named_groups,
        classes=tested.classes,
        positive=scorers.positive,
        recall=None if scorers.positive is None else scorers.recall,
        folds=tested.folds[order],
        n_groups=n_groups,
        duplicates=layout.duplicates,
        duplicates_grouped=layout.grouped,
        leaked=leaked,
        leaked_from=leaked_from,
    )
