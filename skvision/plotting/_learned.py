"""The report's images of what a model has learned: visual words, filters or templates."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.types import Array
from skvision.features import Encoder, PolarWarp, extractor_of
from skvision.images import Geometry, ImageBatch, resize
from skvision.plotting._tiles import all_steps, filter_images, is_one_vs_one, mosaic, weight_images
from skvision.plotting._words import discriminative_words, in_rows

_CLASSES_WITH_WORDS = 8
_WORDS, _PATCHES = 3, 5
_TEMPLATES = 12
_FILTERS = 48
_RECOGNISED = 0.5  # the template of a class that is mostly missed shows only the training images
_TILE = Geometry(max_area=64 * 64)
_NOISE = 0.25  # neighbouring weights that correlate less than this look like noise
_LARGEST_KERNEL = 7  # up to this side, a useful filter may change sign at every pixel


class Learned(NamedTuple):
    """Images of what one model has learned."""

    kind: Literal["words", "templates", "filters"]
    title: str
    images: dict[object, Array]  # RGB, by class; under None if an image belongs to no class


def _looks_like_noise(tiles: Array) -> bool:
    centred = tiles - tiles.mean(axis=(1, 2), keepdims=True)
    across = np.sum(centred[:, :, 1:] * centred[:, :, :-1])
    down = np.sum(centred[:, 1:] * centred[:, :-1])
    return bool(max(across, down) <= _NOISE * np.sum(centred**2))


def _small(tiles: Array) -> Array:
    size = _TILE.scaled(*tiles.shape[1:3])
    return np.array([resize(tile.astype(np.float32), size) for tile in tiles])


def _words(
    encoder: Encoder, X: ImageBatch, rows: Array, members: Mapping[object, Array]
) -> Learned | None:
    found = discriminative_words(encoder, X, rows, members, _WORDS, _PATCHES)
    images = {label: mosaic(in_rows(words)) for label, words in found.items() if words}
    title = (
        "The most discriminative visual words of each class or label. A row shows one word at the "
        "centre of patches from different images, with brightness and contrast normalised."
    )
    return Learned("words", title, images) if images else None


def _filters(model: BaseEstimator) -> Learned | None:
    tiles = _small(filter_images(model)[:_FILTERS])
    if tiles.shape[1] > _LARGEST_KERNEL and _looks_like_noise(tiles):
        return None
    return Learned("filters", "The weights of the first layer.", {None: mosaic(tiles, 12)})


def _templates(
    model: BaseEstimator, classes: Sequence[object], names: Sequence[object]
) -> Learned | None:
    *earlier, linear = all_steps(model)
    is_unrolled = any(isinstance(step, PolarWarp) for step in earlier)  # and so hard to read
    if is_unrolled or is_one_vs_one(linear):
        return None
    weights = np.atleast_2d(linear.coef_)
    # With two classes there is one row, which belongs to the second.
    names = names or linear.classes_[-len(weights) :].tolist()
    row_of = {label: row for row, label in enumerate(names)}
    shown = [label for label in classes if label in row_of][:_TEMPLATES]
    if not shown:
        return None
    tiles = _small(weight_images(model, weights[[row_of[label] for label in shown]]))
    if _looks_like_noise(tiles):
        return None
    title = "Each class's weights: light pixels raise its score, and dark pixels lower it."
    return Learned("templates", title, dict(zip(shown, tiles, strict=True)))


def what_was_learned(
    model: BaseEstimator,
    X: ImageBatch,
    rows: Array,
    y: Array,
    success: Mapping[object, float],
    names: Sequence[object] = (),
    *,
    with_words: bool = True,
) -> Learned | None:
    """Words, filters or templates of the best recognised classes, or None if none would inform.

    `success` has a score from 0 to 1 for each class, such as its recall. `y` is the target of the
    `rows` of `X`; if it is an indicator matrix, `names` has the labels of its columns.
    """
    classes = sorted(success, key=lambda label: -success[label])
    steps = all_steps(model)
    with suppress(Exception):  # a user's model may raise anything; the report then omits this
        if isinstance(steps[0], Encoder):
            best = classes[:_CLASSES_WITH_WORDS]
            members = {it: y == it if y.ndim == 1 else y[:, names.index(it)] == 1 for it in best}
            return _words(steps[0], X, rows, members) if with_words else None
        if any(map(extractor_of, steps)):
            return None  # its filters were learned elsewhere, and say nothing of these images
        if any(hasattr(step, "layers_") for step in steps):
            return _filters(model)
        if hasattr(steps[-1], "coef_"):
            recognised = [label for label in classes if success[label] >= _RECOGNISED]
            return _templates(model, recognised, names if y.ndim == 2 else ())
    return None
