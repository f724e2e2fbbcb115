"""The picture of a fitted model that the report shows, if one would teach anything."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.types import Array
from skvision.features import Encoder, PolarWarp, extractor_of
from skvision.images import Geometry, ImageBatch, resize
from skvision.plotting._tiles import all_steps, filter_images, mosaic, weight_images
from skvision.plotting._words import in_rows, telling_words

_CLASSES_WITH_WORDS = 8
_WORDS, _PATCHES = 3, 5
_TEMPLATES = 12
_FILTERS = 48
_RECOGNISED = 0.5  # the template of a class that is mostly missed shows only the training images
_TILE = Geometry(max_area=64 * 64)
_NOISE = 0.25  # neighbouring weights that correlate less than this look like noise
_LARGEST_KERNEL = 7  # up to this side, a useful filter may change sign at every pixel


class Learned(NamedTuple):
    """Pictures of one model."""

    kind: Literal["words", "templates", "filters"]
    title: str
    pictures: dict[object, Array]  # RGB, by class; under None if it is of no class


def _looks_like_noise(tiles: Array) -> bool:
    centred = tiles - tiles.mean(axis=(1, 2), keepdims=True)
    across = np.sum(centred[:, :, 1:] * centred[:, :, :-1])
    down = np.sum(centred[:, 1:] * centred[:, :-1])
    return bool(max(across, down) <= _NOISE * np.sum(centred**2))


def _small(tiles: Array) -> Array:
    size = _TILE.scaled(*tiles.shape[1:3])
    return np.array([resize(tile.astype(np.float32), size) for tile in tiles])


def _words(
    encoder: Encoder, X: ImageBatch, rows: Array, y: Array, classes: Sequence[object]
) -> Learned | None:
    found = telling_words(encoder, X, rows, y, classes[:_CLASSES_WITH_WORDS], _WORDS, _PATCHES)
    pictures = {label: mosaic(in_rows(words)) for label, words in found.items() if words}
    title = (
        "The visual words that most set each class apart. A row is one word, in the middle of "
        "patches from different images of that class, with brightness and contrast evened out."
    )
    return Learned("words", title, pictures) if pictures else None


def _filters(model: BaseEstimator) -> Learned | None:
    tiles = _small(filter_images(model)[:_FILTERS])
    if tiles.shape[1] > _LARGEST_KERNEL and _looks_like_noise(tiles):
        return None
    return Learned("filters", "The weights of the first layer.", {None: mosaic(tiles, 12)})


def _templates(model: BaseEstimator, classes: Sequence[object]) -> Learned | None:
    *earlier, linear = all_steps(model)
    if any(isinstance(step, PolarWarp) for step in earlier):  # nobody can read an unrolled one
        return None
    if hasattr(linear, "support_vectors_") and len(linear.classes_) > 2:  # a row for each pair
        return None
    weights = np.atleast_2d(linear.coef_)
    # With two classes there is one row, which speaks for the second.
    row_of = {label: row for row, label in enumerate(linear.classes_[-len(weights) :].tolist())}
    shown = [label for label in classes if label in row_of][:_TEMPLATES]
    if not shown:
        return None
    tiles = _small(weight_images(model, weights[[row_of[label] for label in shown]]))
    if _looks_like_noise(tiles):
        return None
    title = "Each class's template: light pixels speak for it, and dark ones against it."
    return Learned("templates", title, dict(zip(shown, tiles, strict=True)))


def what_was_learned(
    model: BaseEstimator,
    X: ImageBatch,
    rows: Array,
    y: Array,
    success: Mapping[object, float],
    *,
    with_words: bool = True,
) -> Learned | None:
    """Words, filters or templates, for the classes that a model has the most `success` with.

    That is a share for each class, such as its recall. `y` labels the `rows` of `X`.
    """
    classes = sorted(success, key=lambda label: -success[label])
    steps = all_steps(model)
    try:
        if isinstance(steps[0], Encoder):
            return _words(steps[0], X, rows, y, classes) if with_words else None
        if any(map(extractor_of, steps)):
            return None  # its filters were learned elsewhere, and say nothing of these images
        if any(hasattr(step, "layers_") for step in steps):
            return _filters(model)
        if hasattr(steps[-1], "coef_"):
            return _templates(model, [label for label in classes if success[label] >= _RECOGNISED])
    except Exception:  # a user's model may raise anything; the report does without this picture
        pass
    return None
