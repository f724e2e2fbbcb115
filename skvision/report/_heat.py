"""An image beside its heat maps, large enough to judge."""

from collections.abc import Iterable
from contextlib import suppress
from warnings import catch_warnings

import cv2
import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.types import Array
from skvision.images import ImageBatch
from skvision.inference import explain, has_exact_maps
from skvision.report._html import picture, preview

_SIDE = 336  # of the square into which each panel fits
_GAP = 6
_WEAK, _STRONG = np.array([[0.9, 0.1, 0.1], [1, 0.9, 0.1]], np.float32)  # red, and yellow
_OPACITY = 0.65


def heat_map(
    model: BaseEstimator, batch: ImageBatch, label: object, exact_only: bool = False
) -> Array | None:
    """`explain`'s map of a batch's one image, or None if the page must go without it."""
    # A user's model may raise anything, and a fold may lack a class.
    with suppress(Exception), catch_warnings(action="ignore"):
        if not exact_only or has_exact_maps(model, batch):
            return explain(model, batch, label)[0]
    return None


def _excess(heat: Array) -> Array:
    """The map minus its median."""
    seen = heat[heat > heat.min()]  # the lowest value also marks what the model cropped away
    return heat - np.median(seen if len(np.unique(seen)) > 1 else heat)


def heat_peak(maps: Iterable[Array]) -> float:
    """The top of a shared colour scale: the median peak, so that an outlier dims no other map."""
    peaks = [float(_excess(heat).max()) for heat in maps]
    return float(np.median(peaks) or max(peaks) or 1) if peaks else 1.0


def _overlaid(pixels: Array, heat: Array, peak: float) -> Array:
    """Colour the values above the map's median, with full strength at `peak`."""
    excess = cv2.resize(_excess(heat).astype(np.float32), pixels.shape[1::-1])
    strength = np.clip(excess / peak, 0, 1)[..., None] ** 2
    colour, opacity = _WEAK + strength**2 * (_STRONG - _WEAK), _OPACITY * strength**0.75
    return (1 - opacity) * pixels.mean(axis=2, keepdims=True) + opacity * colour


def heat_picture(batch: ImageBatch, *maps: Array, peak: float | None = None) -> str | None:
    """The first image of a batch unchanged, and then overlaid with each of `explain`'s maps.

    `peak` is the `heat_peak` of all maps on the page, or by default of these.
    The result is one data URL, at most 336 pixels high, or None if the image cannot be drawn.
    """
    if (pixels := preview(batch, _SIDE)) is None:
        return None
    peak = peak or heat_peak(maps)
    gap = np.ones((len(pixels), _GAP, 3))
    panels = [panel for heat in maps for panel in (gap, _overlaid(pixels, heat, peak))]
    return picture(np.hstack([pixels, *panels]), "jpeg")
