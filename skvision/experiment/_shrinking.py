"""Saying so when poor scores may come from images that were shrunk much."""

from contextlib import suppress

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.messages import warn
from skvision._runtime.pipelines import leading_steps
from skvision._runtime.types import Shape
from skvision.evaluation import Comparison
from skvision.features import DescriptorMixin, PretrainedDescriptor, PretrainedFeatures
from skvision.images import fixed_geometry

_POOR = 0.75  # of the way from chance to a perfect mean per-class accuracy
_MUCH = 2  # times, along a side


def _working_size(step: BaseEstimator, height: int, width: int) -> Shape:
    """The size at which a fitted step sees an image of this size."""
    network = getattr(step, "descriptor_", step)
    if isinstance(network, PretrainedDescriptor | PretrainedFeatures):
        return network._frozen().scaled(height, width)
    if isinstance(step, DescriptorMixin):
        return step._geometry().scaled(height, width)
    if shorter := getattr(step, "shorter_side", None):
        return tuple(round(side * shorter / min(height, width)) for side in (height, width))
    return fixed_geometry(step).scaled(height, width)


def note_shrinking(comparison: Comparison) -> None:
    """Say by how much the images were shrunk, if all models score poorly and shrink them much."""
    chance, models = comparison.chance["balanced_accuracy"], comparison._fitted or {}
    best = max((comparison[name].balanced_accuracy for name in models), default=1.0)
    if best >= chance + _POOR * (1 - chance):
        return
    seen = []
    for name, model in models.items():
        for step in leading_steps(model):
            # A step may not be skvision's, or may take no images.
            with suppress(AttributeError, TypeError):
                size = step._typical_shape[:2]
                scaled = _working_size(step, *size)
                seen.append((float(np.max(np.divide(size, scaled))), name, size, scaled))
    if seen and min(seen)[0] >= _MUCH:
        factor, name, size, scaled = min(seen)
        which = f"Even {name}, which keeps most," if len(models) > 1 else name
        warn(
            f"The scores are poor, and the images were shrunk: small details may be lost. {which} "
            f"saw {size[0]}x{size[1]} pixels as {scaled[0]}x{scaled[1]}, {factor:.1f} times "
            "smaller along a side. Cut the images down to the part that matters, raise size, or "
            "try the recipe dinov2-regions with tiles=auto, which shrinks nothing."
        )
