"""Which part of an image is resized to which size.

If the image's size is known, the model's own code computes that. Otherwise the graph repeats the
computation, in integer arithmetic whose division rounds towards zero.
"""

import numpy as np

from skvision.backbones import Preprocessing, placement
from skvision.export._graph import Length, Tensor, where
from skvision.export._resampling import Span
from skvision.images import Geometry


def _nearest(numerator: Tensor, denominator: Tensor) -> Tensor:
    ratio = numerator.astype(np.float32) / denominator.astype(np.float32)
    return ratio.apply("Round").astype(np.int64)


def _root(square: Tensor) -> Tensor:
    """The integer square root. It corrects that of float32, which may be off by one."""
    root = square.astype(np.float32).sqrt().astype(np.int64) + 1
    for _ in range(2):
        root = root - (root * root > square).astype(np.int64)
    return root


def _in_proportion(size: list[Tensor], goal: tuple[int, ...], covers: bool) -> list[Tensor]:
    """Scale a size until it just covers a goal, or just fits into it."""
    is_tall = size[0] * goal[1] > size[1] * goal[0]
    axes = (1, 0) if covers else (0, 1)  # the one that decides for a tall image, and for a wide
    old = where(is_tall, *(size[axis] for axis in axes))
    new = where(is_tall, *(old.graph.whole(goal[axis]) for axis in axes))
    return [_nearest(side * new, old).at_least(1) for side in size]


def _scaled(size: list[Tensor], geometry: Geometry) -> list[Length]:
    """`Geometry.scaled`."""
    if geometry.size is None:
        assert geometry.max_area
        pairs = zip(size, size[::-1], strict=True)
        return [_root(side * geometry.max_area / other).clip(1, side) for side, other in pairs]
    if geometry.shorter_side:
        return [*_in_proportion(size, (geometry.shorter_side,) * 2, covers=True)]
    if geometry.mode == "stretch":
        return [*geometry.size]
    return [*_in_proportion(size, geometry.size, covers=geometry.mode == "crop")]


def spans_of(planes: Tensor, geometry: Geometry) -> list[Span]:
    """What a geometry does to (N, C, H, W), down and across."""
    size, whole = [planes.length(2), planes.length(3)], planes.graph.whole
    scaled: list[Length]
    if all(planes.shape[2:]):
        scaled = [*geometry.scaled(*planes.shape[2:])]
    else:
        scaled = _scaled([*map(whole, size)], geometry)
    spans = []
    for old, new, frame in zip(size, scaled, geometry.size or scaled, strict=True):
        slack = None if new == frame else whole(new) - whole(frame)
        corner = 0 if slack is None else (slack + slack.clip(0, 1)) / 2
        spans.append(Span(0, old, new, corner, frame))
    return spans


def network_spans(planes: Tensor, settings: Preprocessing, frame: list[Length]) -> list[Span]:
    """`placement`, for a network's input of the size `frame`."""
    fixed = tuple(side for side in frame if not isinstance(side, Tensor))
    if all(planes.shape[2:]):
        height, width = planes.shape[2:]
        place = placement(height, width, {**settings, "input_size": [3, *fixed]})
        return [Span(*map(int, axis)) for axis in zip(*place, fixed, strict=True)]
    whole = planes.graph.whole
    size = kept = [whole(planes.length(axis)) for axis in (2, 3)]
    if (share := settings["crop_pct"]) is not None:
        kept = [side.apply("Min", size[0].apply("Min", size[1]) * 8) for side in size]
        is_wide = kept[0] * fixed[1] < kept[1] * fixed[0]
        new = where(is_wide, *(whole(int(side / share)) for side in fixed))
        scaled = [side * new / where(is_wide, *kept) for side in kept]
    elif settings.get("pads"):
        scaled = _in_proportion(size, fixed, covers=False)
    else:
        return [Span(0, old, new, 0, new) for old, new in zip(size, frame, strict=True)]
    return [
        Span((side - old) / 2, old, new, _nearest(new - length, whole(2)), length)
        for side, old, new, length in zip(size, kept, scaled, fixed, strict=True)
    ]
