"""The page on which a person reviews a model's predictions."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np
from sklearn.base import BaseEstimator

from skvision.inference import Prediction, interval_texts, target_of, view_of
from skvision.report._heat import heat_map, heat_peak, heat_picture
from skvision.report._html import fill_in

# These keep the page within a few megabytes.
_SHOWN = 60
_LISTED = 200  # classes, and unreadable files


def _tiles(model: BaseEstimator, shown: list[Prediction]) -> Iterator[dict[str, object]]:
    """Each image beside its heat map, all on one colour scale."""
    maps = [heat_map(model, [found.path], found.focus) for found in shown]
    drawn = [(found, heat) for found, heat in zip(shown, maps, strict=True) if heat is not None]
    typical = [heat for it, heat in drawn if it.nearness == 1 and it.withheld != "unfamiliar"]
    peak = heat_peak(typical or [heat for _, heat in drawn])
    for found, heat in zip(shown, maps, strict=True):
        # Every map has a peak. Fading it keeps a page of sound parts from looking defective.
        faded = [] if heat is None else [heat * found.nearness]
        yield {
            "found": found,
            "name": PurePath(found.path).name,
            "image": heat_picture([found.path], *faded, peak=peak),
            "has_map": bool(faded),
        }


def render_review(model: BaseEstimator, predictions: list[Prediction], warnings: list[str]) -> str:
    """Fill in the page: a summary, and then the images that most need a review."""
    predicted = [found for found in predictions if not found.error]
    kept, kind = [found for found in predicted if not found.withheld], target_of(model).kind
    shown = sorted(predicted, key=lambda it: (not it.withheld, it.certainty, it.familiarity))
    counted = slice(1 if kind == "class" else None)  # the runners-up of --top do not count
    return fill_in(
        "review.html",
        kind=kind,
        total=len(predicted),
        labels=Counter(
            str(label) for it in kept for label in it.labels[counted] or ["(no labels)"]
        ).most_common(),
        by_value=sorted(kept, key=lambda it: tuple(it.values[:1])),
        withheld=Counter(it.withheld for it in predicted if it.withheld).most_common(),
        errors=[found.error for found in predictions if found.error],
        warnings=warnings,
        calibrator=view_of(model).calibrator,
        names=target_of(model).classes(getattr(model, "classes_", np.empty(0))).tolist(),
        tiles=list(_tiles(model, shown[:_SHOWN])),
        interval_texts=interval_texts,
        most_listed=_LISTED,
    )
