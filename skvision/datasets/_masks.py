"""Telling segmentation masks from the photos that they belong to.

A name alone proves nothing: "mask" is also a class, and 1.png may be another photo than 1.jpg. Nor
do the pixels, since drawings and silhouettes are images too. So the names give candidate pairs,
and the pixels of a few pairs decide for all files that are named in the same way.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import entropy

from skvision._runtime.types import Array
from skvision.datasets._walk import below
from skvision.images import decode

_WORD = (
    r"(?:masks?|seg|segs|segmentations?|gt|ground[-_ ]?truth|labels?|annotations?|annot|trimaps?)"
)
_IN_FOLDER = re.compile(rf"(?<![a-z]){_WORD}(?![a-z])")
_IN_NAME = re.compile(rf"^{_WORD}[-_ .]|(?:[-_ .]|(?<=\d)){_WORD}(?:[-_ ]?\d)?$")
_PHOTO_WORD = re.compile(r"^(?:image|img)[-_ .]|[-_ .](?:image|img|sat|rgb|raw)$")
_SAMPLE = 9  # pairs that are decoded for each way of naming
_MOST_BITS = 3  # of entropy in a mask's values; a photo's have about 7


class _Name(NamedTuple):
    folder: str
    stem: str  # without the word for a mask
    mark: str  # that word, from the name or from a folder, or ""
    extension: str
    is_marked_within_class: bool  # the word is not just that of the top folder


def _names(root: Path, paths: Sequence[str]) -> Iterator[_Name]:
    marks: dict[str, str] = {}  # of the folders
    for path in paths:
        folder, _, file = below(root, path).lower().rpartition("/")
        stem, _, extension = file.rpartition(".")
        if folder not in marks:
            marked = [name for name in folder.split("/") if _IN_FOLDER.search(name)]
            marks[folder] = f"{marked[-1]}/" if marked else ""
        if word := _IN_NAME.search(stem):
            yield _Name(folder, _IN_NAME.sub("", stem), word[0], extension, True)
        else:
            is_within = marks[folder] not in ("", f"{folder.partition('/')[0]}/")
            yield _Name(folder, _PHOTO_WORD.sub("", stem), marks[folder], extension, is_within)


def _bits(path: str) -> float:
    """The entropy of an image's values, or NaN if it cannot be read."""
    try:
        pixels = np.atleast_3d(decode(path, lambda height, width: (256, 256))[0])
    except (ValueError, OSError, ImportError):
        return np.nan  # whoever uses the file will report it
    step = 1 + min(pixels.shape[:2]) // 256
    counts = np.unique(pixels[::step, ::step].sum(axis=2), return_counts=True)[1]
    return float(entropy(counts, base=2))


def _are_masks(pairs: list[tuple[str, str]], is_named_so: bool) -> bool:
    """Whether in most pairs the first has few values, and far fewer than the second."""
    sample = pairs[:: -(-len(pairs) // _SAMPLE)]
    votes = sum(
        (bits := _bits(mask)) < _MOST_BITS and (is_named_so or bits < _bits(photo) / 2)
        for mask, photo in sample
    )
    return votes > len(sample) / 2


def find_masks(root: Path, paths: Sequence[str]) -> Array:
    """Mark the files below `root` that are masks of other files among them."""
    names = list(_names(root, paths))
    beside: dict[tuple[str, str], list[int]] = defaultdict(list)
    unmarked: dict[str, int] = {}
    kinds: dict[tuple[str, str], list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        kinds[name.mark, name.extension].append(row)
        if not name.mark or not name.is_marked_within_class:
            beside[name.folder, name.stem].append(row)
        if not name.mark:
            unmarked[name.stem] = row

    def photo_of(row: int) -> int | None:
        name = names[row]
        others = (it for it in beside.get((name.folder, name.stem), ()) if it != row)
        return next(others, unmarked.get(name.stem) if name.mark else None)

    is_mask = np.zeros(len(paths), bool)
    for rows in kinds.values():
        photos = {row: photo for row in rows if (photo := photo_of(row)) is not None}
        pairs = [(paths[row], paths[photo]) for row, photo in photos.items()]
        is_named_so = all(names[row].is_marked_within_class for row in photos)
        if not pairs or not _are_masks(pairs, is_named_so):
            continue
        is_mask[list(photos)] = True
        if 2 * len(photos) > len(rows):  # a mask whose photo was deleted is still a mask
            folders = {names[row].folder for row in photos}
            alone = [row for row in rows if row not in photos and names[row].folder in folders]
            is_mask[alone] = [_bits(paths[row]) < _MOST_BITS for row in alone]
    return is_mask
