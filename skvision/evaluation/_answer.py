"""The sentences that head a comparison: which kind of features wins, and what else would do."""

from __future__ import annotations

import ast
import math
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from skvision._runtime.groups import groups_argument
from skvision._runtime.text import printable
from skvision.evaluation._scorers import is_loss, rank_key
from skvision.evaluation._statistics import FEWEST_FOR_A_VERDICT, LEVEL
from skvision.evaluation._verdict import (
    percent_or_number,
    points,
    range_text,
    scale_of,
    seconds_text,
    title_of,
)
from skvision.recipes import OTHER, PRETRAINED, RAW_PIXELS, RECIPES, TRAINED_HERE, make_recipe

if TYPE_CHECKING:
    from skvision.evaluation._ranking import ModelResult, Ranking

# A smaller saving of time may be the noise of the clock, and is no reason to choose a model.
_FASTER_BY, _LEAST_SECONDS = 1.5, 0.05
# A model that may be further behind than this is not called as good, though the gap is not proven.
_WIDEST_GAP = 0.1


def is_significant(result: ModelResult) -> bool:
    """Whether a model is significantly behind the best."""
    return result.p_value < LEVEL


def gap_of(comparison: Ranking, result: ModelResult) -> float:
    """How far a model is behind the best, whichever way the score runs."""
    metric = comparison.metric
    return abs(comparison[comparison.best].scores[metric] - result.scores[metric])


def seconds_of(result: ModelResult) -> float:
    """The time of one fit and its prediction."""
    return result.fit_time + result.predict_time


def is_at_chance(comparison: Ranking, result: ModelResult) -> bool:
    """Whether a model is not significantly better than guessing, if that is known."""
    if result.beats_median is not None:
        return not result.beats_median
    metric = comparison.metric
    values = [result.scores[metric], *result.score_interval]
    chance = comparison.chance.get(metric, math.nan)
    return any(value >= chance if is_loss(metric) else value <= chance for value in values)


def _kinds(result: ModelResult) -> set[str]:
    return set(result.kind.split(" + "))


def _features(kind: str) -> str:
    """A kind of features, as the subject of a sentence."""
    if " + " in kind:
        return f"joined features ({kind})"
    phrases = {RAW_PIXELS: "raw pixels", TRAINED_HERE: "features trained here"}
    return phrases.get(kind, f"{kind} features")


def _with_kind(result: ModelResult) -> str:
    if result.name == result.kind:
        return f"the model {result.name!r}"
    return result.name if result.kind == OTHER else f"{result.name} ({result.kind})"


def _scores(comparison: Ranking, result: ModelResult) -> str:
    metric = comparison.metric
    value = percent_or_number(metric, result.scores[metric])
    title = title_of(metric, comparison.target)
    return f"has a {title} of {value}" if is_loss(metric) else f"scores {value} in {title}"


def _interval(metric: str, interval: tuple[float, float]) -> str:
    return "" if math.isnan(interval[0]) else f" (95% interval {range_text(metric, interval)})"


def _lead(comparison: Ranking, rival: ModelResult, name: str) -> str:
    """The end of a sentence about the best model: its lead over a rival, called `name`."""
    metric, gap = comparison.metric, gap_of(comparison, rival)
    size, interval = points(metric, gap), _interval(metric, rival.gap_interval)
    if is_significant(rival):
        return f"and leads {name} by {size}{interval}"
    if gap <= 1e-12 * abs(rival.scores[metric]):
        return f"and {name} scores the same{interval.replace('interval', 'interval of the gap')}"
    doubt = "could not be tested" if math.isnan(rival.p_value) else "is not significant"
    return f"but its lead of {size} over {name} {doubt}{interval}"


def _toughest(rivals: list[ModelResult]) -> ModelResult:
    """The best rival that is not significantly behind, or else the best. A win must beat all."""
    return next((it for it in rivals if not is_significant(it)), rivals[0])


def _among(comparison: Ranking) -> str:
    """A claim's limit. A model that failed or was left out might have won; a stopped one not."""
    scores = [it.scores.get(comparison.metric, math.nan) for it in comparison.values()]
    return " among the models that finished" * any(map(math.isnan, scores))


def _stopped_ahead_of(comparison: Ranking, rival: ModelResult) -> ModelResult | None:
    """The best of the models that were stopped, if it scored more than this rival."""
    stopped = [it for it in comparison.values() if it.stopped]
    metric = comparison.metric
    first = min([rival, *stopped], key=lambda it: rank_key(metric, it.scores[metric]))
    return None if first is rival else first


def _which_wins(comparison: Ranking, others: list[ModelResult]) -> str:
    """The first sentence. `others` are the models that were ranked behind the best."""
    best, metric = comparison[comparison.best], comparison.metric
    score = _scores(comparison, best)
    if not others:
        was = "was scored" if len(comparison) == 1 else "has a full score"
        own = _interval(metric, best.score_interval)
        return f"Only one model {was}: {_with_kind(best)} {score}{own}."

    # A join that includes the best model's kind is no rival of that kind.
    rivals = [it for it in others if not _kinds(best) <= _kinds(it)]
    among = _among(comparison)
    is_tried = any({PRETRAINED, OTHER} & _kinds(it) for it in comparison.values())
    if OTHER not in _kinds(best) and any(it.kind != OTHER for it in rivals):
        rival, name = _toughest(rivals), _with_kind(best)
        head, called = f"No kind of features is clearly best{among}", _with_kind(rival)
        if is_significant(rival):
            head, name = f"{_features(best.kind).capitalize()} win{among}", best.name
            head += "" if is_tried else " (no pretrained features were tried)"
            which = "best fully scored model" if _stopped_ahead_of(comparison, rival) else "best"
            called = f"the {which} of another kind, {called},"
        elif _kinds(rival) < _kinds(best):
            head = "Joining features brings no clear gain"
    else:
        rival = _toughest(others)
        name, called = _with_kind(best), _with_kind(rival)
        head = f"{'One model wins' if is_significant(rival) else 'No model is clearly best'}{among}"
        if best.kind != OTHER and all(it.kind == best.kind for it in others):
            is_whole = all(it.kind == best.kind for it in comparison.values())
            were = "were compared" if is_whole else "have a full score"
            head, name, called = f"Only {_features(best.kind)} {were}", best.name, rival.name
    text = f"{head}: {name} {score}, {_lead(comparison, rival, called)}."
    if stopped := _stopped_ahead_of(comparison, rival):  # the lead over it is the smaller one
        so_far = percent_or_number(metric, stopped.scores[metric])
        text += f" Being clearly behind, {_with_kind(stopped)} was stopped at {so_far}."
    return text


def _which_is_faster(comparison: Ranking, others: list[ModelResult]) -> list[str]:
    """A sentence on the fastest model that is not significantly behind, if there is a test."""
    seconds, metric = seconds_of(comparison[comparison.best]), comparison.metric
    most = min(seconds / _FASTER_BY, seconds - _LEAST_SECONDS)
    candidates = [it for it in others if seconds_of(it) <= most and not is_significant(it)]
    if not others or any(math.isnan(it.gap_interval[1]) for it in others):
        return []
    if not candidates:
        return [f"No model that is much faster does as well{_among(comparison)}."]
    best = comparison[comparison.best].scores[metric]
    widest = _WIDEST_GAP * scale_of(metric, comparison.target, comparison.chance, best)
    close = [
        it for it in candidates if it.gap_interval[1] <= widest and not is_at_chance(comparison, it)
    ]
    if close:
        fastest = min(close, key=seconds_of)
        claim = f"As far as these images can tell, {_with_kind(fastest)} is as good, and takes"
    else:
        fastest = candidates[0]
        claim = f"More images are needed to tell whether {_with_kind(fastest)} is as good. It takes"
    return [
        f"{claim} {seconds_text(seconds_of(fastest))} instead of {seconds_text(seconds)}: it is "
        f"{points(metric, gap_of(comparison, fastest))} behind, and may be up to "
        f"{points(metric, fastest.gap_interval[1])} behind."
    ]


def findings(comparison: Ranking) -> list[str]:
    """One or two sentences: which kind of features wins, and which faster model is as good."""
    best, metric = comparison[comparison.best], comparison.metric
    ranked = [it for it in comparison.values() if it.finished and it is not best]
    others = [it for it in ranked if not math.isnan(it.scores[metric])]
    summary = f"{_with_kind(best)} {_scores(comparison, best)}"
    summary += _interval(metric, best.score_interval)
    if not math.isnan(chance := comparison.chance.get(metric, math.nan)):
        guess = "guessing the median gives" if comparison.target == "number" else "chance is"
        summary += f", and {guess} {percent_or_number(metric, chance)}"
    if comparison.n_groups < FEWEST_FOR_A_VERDICT:
        sentences = [
            f"There are too few independent groups to test anything ({comparison.n_groups}, and a "
            f"test needs {FEWEST_FOR_A_VERDICT}): {summary}."
        ]
    elif all(is_at_chance(comparison, it) for it in (best, *others)):
        sentences = [f"No model is clearly better than guessing{_among(comparison)}: {summary}."]
    else:
        sentences = [_which_wins(comparison, others), *_which_is_faster(comparison, others)]
    if comparison.sample is not None:  # more images may change the order
        sentences[0] = f"On a sample of the images, {sentences[0][0].lower()}{sentences[0][1:]}"
    return [printable(text) for text in sentences]


def commonest_settings(result: ModelResult) -> int:
    """The first split in which a grid search made the choice that it made most often."""
    choices = list(map(repr, result.best_params))
    return choices.index(Counter(choices).most_common(1)[0][0])


def _settings_code(result: ModelResult) -> str:
    """Python for a search's commonest choice. An object is fetched, as its text is no code."""
    split = commonest_settings(result)
    chosen = result.best_params[split].items()
    code = repr({key: it.item() if isinstance(it, np.generic) else it for key, it in chosen})
    try:
        ast.literal_eval(code)
    except (ValueError, SyntaxError):
        return f"result[{result.name!r}].best_params[{split}]"
    return code


def how_to_train(comparison: Ranking) -> list[str]:
    """An introduction, and then the command or the lines of Python that train the best model.

    An anonymized result has none: the command names a path, and only it knows the settings.
    """
    best = comparison[comparison.best]
    if comparison.train_command:
        return [printable(f"To train {best.name}, run:"), printable(comparison.train_command)]
    if comparison._training is None:
        return []
    lines, model = [f"To train {best.name} in Python:"], f"models[{best.name!r}]"
    arguments = "X, y"
    if best.recipe is not None:
        lines.append("from skvision import make_recipe")
        target = f", target={comparison.target!r}" * (comparison.target != "class")
        model = f"make_recipe({best.recipe!r}{target}, random_state={comparison.random_state})"
        # A network's name is not looked up, since its file may be gone. Joins and networks have the
        # same head as "bovw".
        like = make_recipe(
            best.recipe if best.recipe in RECIPES else "bovw", target=comparison.target
        )
        if comparison._named_groups and (argument := groups_argument(like)):
            arguments += f", {argument}=groups"
    if any(best.best_params):
        model += f".set_params(**{_settings_code(best)})"
    return [printable(line) for line in (*lines, f"model = {model}.fit({arguments})")]
