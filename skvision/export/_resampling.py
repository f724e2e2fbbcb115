"""Resizing, with weights that the graph computes from the image's size.

Each new pixel is a weighted mean of a few old ones in its row or column. No table of weights is
stored, so the file's size does not depend on the images' size, and the file can take any size.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from skvision.export._graph import ANY, Length, Tensor, integers, where


class Span(NamedTuple):
    """Along one axis, a range of pixels is resized, and a frame is cropped from the result."""

    first: Length  # the range's first pixel
    kept: Length  # its length
    scaled: Length  # its length after resizing
    corner: Length  # of the frame; negative where black is added
    frame: Length


# Distances between the centres of old and new pixels are counted in 1 / (2 * new) of an old pixel.
# That makes them whole numbers, which float32 could not keep exact on a long side.
class FilterWindow(NamedTuple):
    """A filter's radius, and its weight as a function of the distance."""

    reach: Tensor
    weights: Callable[[Tensor], Tensor]


Filter: TypeAlias = Callable[[Tensor, Tensor], FilterWindow]  # from the old and the new length


def opencv(old: Tensor, new: Tensor) -> FilterWindow:
    """By area where it shrinks, and bilinearly where it grows. Both are a trapezoid."""
    reach = old.at_least(new) + new
    return FilterWindow(reach, lambda gaps: (reach - abs(gaps)).clip(0, new * 2).astype(np.float32))


def _pillow(
    radius: int, curve: Callable[[Tensor], Tensor], old: Tensor, new: Tensor
) -> FilterWindow:
    unit = old.at_least(new) * 2  # the curve widens where the image shrinks

    def weights(gaps: Tensor) -> Tensor:
        x = (abs(gaps).astype(np.float32) / unit.astype(np.float32)).at_least(1e-9)
        return where(x < radius, curve(x), 0)

    return FilterWindow(unit * radius, weights)


def _cubic(x: Tensor) -> Tensor:
    return where(x < 1, (x * 1.5 - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)


def _sinc(x: Tensor) -> Tensor:
    return (x * math.pi).apply("Sin") / (x * math.pi)


def _box(reach: Tensor) -> FilterWindow:
    return FilterWindow(reach, lambda gaps: (gaps < reach + 1).astype(np.float32))


PILLOW: dict[str, Filter] = {
    "nearest": lambda old, new: _box(new),
    "box": lambda old, new: _box(old.at_least(new)),
    "bilinear": partial(_pillow, 1, lambda x: 1 - x),
    "hamming": partial(_pillow, 1, lambda x: _sinc(x) * ((x * math.pi).apply("Cos") * 0.46 + 0.54)),
    "bicubic": partial(_pillow, 2, _cubic),
    "lanczos": partial(_pillow, 3, lambda x: _sinc(x) * _sinc(x / 3)),
}


def resampled(planes: Tensor, axis: int, span: Span, method: Filter) -> Tensor:
    """Resize (N, C, H, W) down its columns (axis 0) or along its rows (axis 1)."""
    if all(it == planes.length(2 + axis) for it in (span.kept, span.scaled, span.frame)):
        return planes
    graph = planes.graph
    first, old, new, corner, frame = map(graph.whole, span)
    reach, weights_at = method(old, new)
    reach = where(old.apply("Equal", new), new, reach)  # then each pixel is only copied
    taps = graph.add("Range", graph.whole(0), (reach / new + 1).apply("Min", old), 1)
    targets = corner.apply("Range", corner + frame, 1).unsqueeze(1)
    centres = (targets * 2 + 1) * old
    sources = ((centres - reach + new) / (new * 2)).at_least(0) + taps  # (frame, taps)
    is_inside = (sources < old).apply("And", (targets > -1).apply("And", targets < new))
    weights = where(is_inside, weights_at((sources * 2 + 1) * new - centres), 0)
    weights = weights / weights.sum(1, keepdims=True).at_least(1e-20)

    lines = planes.moveaxis(2 + axis, 2)
    near = lines.apply("Gather", sources.apply("Min", old - 1) + first, axis=2)
    result = (weights.unsqueeze(1) @ near).apply("Squeeze", integers([3]))
    length = ANY if isinstance(span.frame, Tensor) else span.frame
    return result.known_as(*lines.shape[:2], length, lines.shape[3]).moveaxis(2, 2 + axis)
