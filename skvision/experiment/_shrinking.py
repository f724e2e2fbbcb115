"""Saying so when poor scores may come from images that were shrunk much."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.messages import warn
from skvision._runtime.pipelines import leading_steps
from skvision._runtime.types import Shape
from skvision.evaluation import Ranking
from skvision.features import DescriptorMixin, extractor_of
from skvision.images import fixed_geometry

# For each kind of target, a score and the share of the way from chance to 1 below which it is poor.
_POOR = {
    "class": ("balanced_accuracy", 0.75),
    "labels": ("average_precision", 0.75),
    "number": ("r2", 0.5),
}
_MUCH = 2  # times, along a side


class Shrinkage(NamedTuple):
    """How much a model shrinks a typical training image."""

    factor: float  # along the side that shrinks most
    size: Shape
    scaled: Shape


def _working_size(step: BaseEstimator, height: int, width: int) -> Shape:
    """The size at which a fitted step sees an image of this size."""
    if extractor := extractor_of(step):
        return extractor.scaled(height, width)
    if isinstance(step, DescriptorMixin):
        return step._geometry().scaled(height, width)
    if shorter := getattr(step, "shorter_side", None):
        return tuple(round(side * shorter / min(height, width)) for side in (height, width))
    return fixed_geometry(step).scaled(height, width)


def shrinkage(model: BaseEstimator) -> Shrinkage | None:
    """How much a fitted model's least shrinking step shrinks images, if that is known."""
    found = []
    for step in leading_steps(model):
        with suppress(AttributeError, TypeError):  # it may not be skvision's, or take no images
            size = step._typical_shape[:2]
            scaled = _working_size(step, *size)
            found.append(Shrinkage(float(np.max(np.divide(size, scaled))), size, scaled))
    return min(found, default=None)


def warn_of_shrinking(comparison: Ranking, found: dict[str, Shrinkage]) -> None:
    """Say by how much the images were shrunk, if all models score poorly and shrink them much."""
    key, poor = _POOR[comparison.target]
    chance = comparison.chance[key]
    limit = chance + poor * (1 - chance)
    if not found or not all(it.scores[key] < limit for it in comparison.values()):
        return
    (factor, size, scaled), name = min((it, name) for name, it in found.items())
    if factor >= _MUCH:
        which = f"Even {name}, which shrinks them least," if len(found) > 1 else name
        more = " The recipe dinov2-regions with tiles=auto shrinks nothing."
        more *= comparison.target != "number"
        warn(
            f"The scores may be limited by details that are lost in shrinking the images. {which} "
            f"saw {size[0]}x{size[1]} pixels as {scaled[0]}x{scaled[1]}, {factor:.1f} times "
            "smaller along a side. If such details matter, crop the images, or raise the "
            f"parameter size.{more}"
        )
