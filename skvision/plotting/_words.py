"""Choosing visual words to show, and cutting out patches that stand for them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from skvision._runtime.types import Array
from skvision.features import Encoder
from skvision.images import Geometry, ImageBatch, resize
from skvision.plotting._tiles import as_rgb, visible

_SEARCHED_IMAGES = 40
_IMAGES_OF_A_CLASS = 12
_IMAGES_OF_OTHER_CLASSES = 24
_KEPT = Geometry(max_area=400 * 400)
_PATCH = 48
_BLANK = 0.01  # the deviation of a patch that shows nothing
_CONTRAST = 0.15  # and of one that is easy to see
_LARGEST_GAIN = 5


class Word(NamedTuple):
    """A word of the codebook, and what it looks like."""

    number: int
    patches: Array  # (n, side, side, 3), each from another image


class _SearchedImage(NamedTuple):
    """Where one image comes nearest to each word."""

    pixels: Array  # RGB
    side: int  # of a region, in those pixels
    counts: Array  # (n_words,): the regions that each word stands for
    distances: Array  # (n_words,): of its nearest region
    positions: Array  # (n_words, 2): of that region

    def patch(self, word: int, reach: int) -> Array:
        """A square `reach` regions wide around the nearest one, moved inwards at the border."""
        size, side = np.array(self.pixels.shape[:2]), reach * self.side
        corner = np.rint(self.positions[word] * size - side / 2)
        top, left = corner.clip(0, np.maximum(size - side, 0)).astype(int)
        square = self.pixels[top : top + side, left : left + side]
        return resize(square, (_PATCH, _PATCH))


def _search(encoder: Encoder, X: ImageBatch, most: int) -> list[_SearchedImage]:
    """Search some of the images. Those without descriptors are left out."""
    region = getattr(encoder.descriptor_, "region_size", lambda: 16)()  # a user's has none
    found = []
    for image, positions, distances in encoder.word_distances(X, most):
        if len(distances):
            pixels = visible(resize(as_rgb(image), _KEPT.scaled(*image.shape[:2])))
            side = max(2, round(region * len(pixels) / len(image)))
            counts = np.bincount(distances.argmin(axis=1), minlength=encoder.n_words_)
            places = positions[distances.argmin(axis=0)]
            found.append(_SearchedImage(pixels, side, counts, distances.min(axis=0), places))
    return found


def _word(number: int, images: Sequence[_SearchedImage], n_patches: int, reach: int = 1) -> Word:
    nearest = sorted(images, key=lambda image: image.distances[number])[:n_patches]
    return Word(number, np.array([image.patch(number, reach) for image in nearest]))


def commonest_words(encoder: Encoder, X: ImageBatch, n_words: int, n_patches: int) -> list[Word]:
    """The words that stand for the most regions."""
    images = _search(encoder, X, _SEARCHED_IMAGES)
    if not images:
        raise ValueError("These images have no descriptors.")
    counts = np.sum([image.counts for image in images], axis=0)
    numbers = np.argsort(-counts, kind="stable")[:n_words].tolist()
    return [_word(number, images, n_patches) for number in numbers]


def _effect_sizes(counts: Array, own: Array) -> Array:
    """How much more frequent each word is in the `own` images, in standard deviations.

    `counts` is (n_images, n_words). The square root limits the influence of any one image.
    """
    roots = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    spread = np.sqrt(roots[own].var(axis=0) + roots[~own].var(axis=0))
    # A rare word can have a tiny spread by luck, so each gets the usual spread on top.
    floor = max(float(np.median(spread)), 1e-3)
    return (roots[own].mean(axis=0) - roots[~own].mean(axis=0)) / (spread + floor)


def _evenly_lit(patches: Array) -> Array:
    """Give patches one brightness, and faint ones more contrast, so that their pattern shows."""
    centred = patches - patches.mean(axis=(1, 2, 3), keepdims=True)
    deviations = centred.std(axis=(1, 2, 3), keepdims=True)
    gains = np.clip(_CONTRAST / np.maximum(deviations, _BLANK), 1, _LARGEST_GAIN)
    return (0.5 + gains * centred).clip(0, 1)


def _words_of_class(
    images: Sequence[_SearchedImage], effects: Array, n_words: int, n_patches: int
) -> list[Word]:
    words: list[Word] = []
    for number in np.argsort(-effects, kind="stable").tolist():
        if effects[number] <= 0 or len(words) == n_words:
            break
        holders = [image for image in images if image.counts[number]]
        regions = _word(number, holders, n_patches).patches
        if np.median(regions.std(axis=(1, 2)).max(axis=1)) > _BLANK:
            # An edge alone could be anything, so the patches take in what surrounds it.
            patches = _word(number, holders, n_patches, reach=2).patches
            words.append(Word(number, _evenly_lit(patches)))
    return words


def discriminative_words(
    encoder: Encoder,
    X: ImageBatch,
    rows: Array,
    members: Mapping[object, Array],
    n_words: int,
    n_patches: int,
) -> dict[object, list[Word]]:
    """For each class, the words that best separate it from the rest, with patches of its images.

    `members` marks each class's images among the `rows` of `X`. Blank words are skipped, and so
    are unreadable files.
    """
    shuffled = np.random.default_rng(0).permutation(len(rows))
    masks = np.array(list(members.values()))
    sample = shuffled[~masks.any(axis=0)[shuffled]][:_IMAGES_OF_OTHER_CLASSES].tolist()
    sample += [place for mask in masks for place in shuffled[mask[shuffled]][:_IMAGES_OF_A_CLASS]]
    images: dict[int, _SearchedImage] = {}
    for place in dict.fromkeys(sample):
        with suppress(OSError, ValueError):  # the unpacking fails if there are no descriptors
            (images[place],) = _search(encoder, _safe_indexing(X, [rows[place]]), 1)
    counts, words = np.array([image.counts for image in images.values()]), {}
    for label, mask in members.items():
        if (own := mask[list(images)]).any() and not own.all():
            shown = [image for place, image in images.items() if mask[place]]
            words[label] = _words_of_class(shown, _effect_sizes(counts, own), n_words, n_patches)
    if not words:
        raise ValueError("Words can only be drawn from readable images of at least two classes.")
    return words


def in_rows(words: Sequence[Word]) -> Array:
    """The patches as (n_words, n_patches, side, side, 3), white where a word has too few."""
    longest = max(len(word.patches) for word in words)
    tiles = np.ones((len(words), longest, _PATCH, _PATCH, 3), np.float32)
    for row, word in zip(tiles, words, strict=True):
        row[: len(word.patches)] = word.patches
    return tiles
