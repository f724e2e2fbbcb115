"""The page on which a person reviews a model's predictions."""

import math
from collections import Counter
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple
from warnings import catch_warnings

from sklearn.base import BaseEstimator

from skvision._runtime.types import Array
from skvision.inference import CalibratedClassifier, Prediction, explain, view_of
from skvision.report._heat import heat_peak, heat_picture
from skvision.report._html import fill_in

# These keep the page within a few megabytes.
_SHOWN = 60
_LISTED = 200  # classes, and unreadable files


class _Shown(NamedTuple):
    prediction: Prediction
    name: str
    picture: str | None  # as a data address
    explained: object  # the label of its heat map, if it has one


def _urgency(found: Prediction) -> tuple[bool, float]:
    """The withheld images come first, and the least sure first among those and among the others."""
    confidence = found.confidences[0]
    return found.withheld is None, found.lead if math.isnan(confidence) else confidence


def _heat_map(model: BaseEstimator, found: Prediction, label: object) -> Array | None:
    # A user's model may raise anything. The page is then written without this map.
    with suppress(Exception), catch_warnings(action="ignore"):
        return explain(model, [found.path], label)[0]
    return None


def _weight(calibrator: CalibratedClassifier | None, found: Prediction, label: object) -> float:
    """From 0 to 1: how near an image came to getting this label.

    Every map has a peak, and a page may hold only sound parts. Theirs must not look like defects.
    """
    if calibrator is None or found.labels[0] == label:
        return 1.0
    share = calibrator.class_shares_[calibrator.classes_ == label].item()
    return min(1.0, (1 - found.confidences[0]) / (calibrator.threshold_ or share))


def _shown(model: BaseEstimator, predictions: list[Prediction]) -> list[_Shown]:
    """Images beside the evidence for their labels, or for the one class that must be caught."""
    calibrator = view_of(model).calibrator
    positive = getattr(calibrator, "positive_", None)
    labels = [it.labels[0] for it in predictions]
    if positive is not None and len(positive) == 1:
        labels = [positive[0]] * len(predictions)
    maps = [_heat_map(model, *pair) for pair in zip(predictions, labels, strict=True)]
    rows = list(zip(predictions, labels, maps, strict=True))
    usual = [
        heat
        for found, label, heat in rows
        if heat is not None and found.labels[0] == label and found.withheld != "unfamiliar"
    ]
    peak, shown = heat_peak(usual or [heat for heat in maps if heat is not None]), []
    for found, label, heat in rows:
        drawn = [] if heat is None else [heat * _weight(calibrator, found, label)]
        picture = heat_picture([found.path], *drawn, peak=peak)
        shown.append(_Shown(found, PurePath(found.path).name, picture, label if drawn else None))
    return shown


def render_review(model: BaseEstimator, predictions: list[Prediction], warnings: list[str]) -> str:
    """Fill in the page: the counts, and then the images that most need a person."""
    judged = [found for found in predictions if not found.error]
    shown = sorted(judged, key=_urgency)[:_SHOWN]
    return fill_in(
        "review.html",
        total=len(judged),
        labels=Counter(str(it.labels[0]) for it in judged if not it.withheld).most_common(),
        withheld=Counter(it.withheld for it in judged if it.withheld).most_common(),
        errors=[found.error for found in predictions if found.error],
        warnings=warnings,
        calibrator=view_of(model).calibrator,
        shown=_shown(model, shown),
        most_listed=_LISTED,
    )
