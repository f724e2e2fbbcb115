"""From the graph's input to an estimator's working pixels: scale, channels and size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator

from skvision._runtime.messages import collected_messages
from skvision._runtime.types import Array, Shape
from skvision.backbones import Preprocessing
from skvision.export._graph import BATCH, Length, Tensor, where
from skvision.export._resampling import PILLOW, Span, opencv, resampled
from skvision.export._spans import network_spans, spans_of
from skvision.images import UNIT, WORD, Geometry, Images, check_fixed_size


def reading(estimator: BaseEstimator, shape: Shape, dtype: np.dtype[np.generic]) -> Images:
    """The settings with which an estimator reads such images. Raise if it cannot read them."""
    blank = [np.zeros((2, 2, shape[-1]), dtype)]
    with collected_messages(hold=True):  # discard any messages about the blank image
        is_fixed = hasattr(estimator, "image_shape_")
        images = check_fixed_size(estimator, blank) if is_fixed else estimator._check_images(blank)
    images.scaled(0)
    return images


def working_pixels(x: Tensor, estimator: BaseEstimator, channels: int | None = None) -> Tensor:
    """Bring (N, H, W, C) to float planes (N, channels, H, W) on the scale 0 to 1."""
    dtype = x.dtype if x.stands_for is None else x.stands_for
    if x.ndim == 2 and estimator.image_shape is not None:
        x = x.reshape(BATCH, *(*estimator.image_shape, 1)[:3])
    if x.ndim != 4:
        raise ValueError(
            f"Cannot export {type(estimator).__name__} here: the step before it gives flat rows. "
            "Set its image_shape."
        )
    images = reading(estimator, x.shape[1:], dtype)
    low, high = images.range_of(dtype)
    unit = (x.astype(np.float32) - low if low else x.astype(np.float32)) / (high - low)
    if dtype == np.uint16 and (low, high) != WORD and not images.forced:
        unit = unit.apply("Clip", -1, 2)
    if x.shape[-1] == 4 and images.alpha:
        opacity = unit.slice(3, 4, axis=3)
        opacity = opacity if images.uint16_range == WORD else opacity.apply("Clip", 0, 1)
        unit = unit.slice(0, 3, axis=3) * opacity + (1 - opacity)
    mixing = _mixing(unit.shape[-1], channels or estimator.channels_)
    if not np.array_equal(mixing, np.eye(len(mixing))):
        unit = unit @ mixing
    return unit.moveaxis(3, 1)


def _mixing(found: int, wanted: int) -> Array:
    """The matrix (found, wanted) that converts channels, found by converting each unit vector."""
    pure = Images(np.eye(found, dtype=np.float32)[None, None], UNIT, alpha=False)
    return replace(pure, channels=wanted).scaled(0)[0]


def _goes_down_first(height: int, new_height: int, width: int, new_width: int) -> bool:
    """Whether Pillow resizes the height before the width. That depends on its version."""
    noise = np.random.default_rng(0).integers(256, size=(height, width), dtype=np.uint8)
    image, goal = Image.fromarray(noise), (new_width, new_height)
    return image.resize((new_width, height)).resize(goal) != image.resize(goal)


def _pillows_passes(down: Span, across: Span) -> list[tuple[int, Span]]:
    """The axes with their spans, in the order in which Pillow scales them."""
    sides = down.kept, down.scaled, across.kept, across.scaled
    if not isinstance(down.kept, Tensor):
        is_reversed = _goes_down_first(*cast(Shape, sides))
        return [(0, down), (1, across)] if is_reversed else [(1, across), (0, down)]
    if not _goes_down_first(60, 16, 20, 16):
        return [(1, across), (0, down)]
    # Newer versions start with the height if it loses over twice as many pixels as the width. So
    # the graph has a vertical pass both before and after the horizontal one, and one of the two
    # does nothing.
    height, new_height, width, new_width = map(down.kept.graph.whole, sides)
    is_early = height - new_height > ((width - new_width) * 2).at_least(0)
    between = where(is_early, new_height, height)
    early = Span(down.first, height, between, 0, between)
    return [(0, early), (1, across), (0, down._replace(first=0, kept=between))]


def resized(planes: Tensor, geometry: Geometry) -> Tensor:
    """Scale (N, C, H, W) as `geometry` says, and cut or pad it to the frame."""
    if geometry.size or geometry.max_area:
        for axis, span in enumerate(spans_of(planes, geometry)):
            planes = resampled(planes, axis, span, opencv)
    return planes


def prepared(planes: Tensor, settings: Preprocessing, tiles: Sequence[Length] = (1, 1)) -> Tensor:
    """From RGB planes (N, 3, H, W) to a pretrained network's input (N, height, width, 3).

    With `tiles`, the result covers that many inputs, down and across.
    """
    frame = [count * side for count, side in zip(tiles, settings["input_size"][1:], strict=True)]
    spans, method = network_spans(planes, settings, frame), settings["interpolation"].lower()

    # Pillow works on bytes: it scales along one axis, rounds, scales along the other, and rounds.
    levels = (planes * 255).apply("Round").clip(0, 255)
    for axis, span in _pillows_passes(*spans):
        levels = resampled(levels, axis, span, PILLOW[method])
        levels = (levels + 0.5).apply("Floor").clip(0, 255)
    mean, deviation = (255 * np.array(values) for values in (settings["mean"], settings["std"]))
    return (levels.moveaxis(1, 3) - mean) / deviation
