"""The images that a comparison's page shows: leaks, suspects, mistakes and heat maps."""

import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from skvision._runtime.types import Array, Rows
from skvision.evaluation import Confusions, Ranking
from skvision.images import is_path
from skvision.inference import explain
from skvision.report._heat import heat_peak, heat_picture
from skvision.report._html import thumbnail

# These keep the page within a megabyte or so, whatever was found.
_PAIRS = 6
_SUSPECTS = 12
_MISTAKES = 6
_IMAGES_OF_A_MISTAKE = 2
_EXPLAINED = 4  # mistakes, and as many successes
_SIDE = 256  # pixels; with fewer, a crack cannot be seen


class Tile(NamedTuple):
    """One image on the page."""

    name: str  # of its file, with the folder where that tells images apart; or its index
    path: str
    picture: str | None  # as a data address


class Pairs(NamedTuple):
    """Some pairs of copies."""

    shown: list[tuple[Tile, Tile]]
    total: int


class Suspect(NamedTuple):
    """An image whose label the models doubt."""

    number: int  # its index in the data
    tile: Tile
    label: object
    suggested: object
    votes: int  # the models that give the suggested label


class Mistake(NamedTuple):
    """One class taken for another."""

    label: object
    said: object
    times: float
    size: float  # of the true class
    tiles: list[Tile]
    lookalike: Tile | None  # an image that does belong to the other class


class Explained(NamedTuple):
    """An image beside the evidence for the label that it got, and for its own if that differs."""

    tile: Tile
    label: object
    said: object


def _tile(images: Rows, index: int) -> Tile:
    name, path, picture = f"row {index}", "", None
    if isinstance(images, np.ndarray) and images.ndim != 2:  # two axes are a table of features
        name, picture = f"image {index}", thumbnail(images[index : index + 1], _SIDE)
        if is_path(item := images[index]):
            file = PurePath(item)
            folders = {PurePath(end).parent for end in (images[0], images[-1]) if is_path(end)}
            path = str(file)
            name = file.name if folders == {file.parent} else "/".join(file.parts[-2:])
    return Tile(name, path, picture)


def _spread(count: int) -> list[int]:
    """Evenly spaced places, since the first few would all be of one class."""
    return np.linspace(0, count - 1, min(count, _PAIRS)).round().astype(int).tolist()


def leaks(comparison: Ranking, training: Array | None) -> Pairs:
    """Test images that were left out, each beside the training image that gives it away."""
    if training is None:
        return Pairs([], 0)
    shown = [
        (
            _tile(comparison._images, comparison.leaked[row]),
            _tile(training, comparison.leaked_from[row]),
        )
        for row in _spread(len(comparison.leaked))
    ]
    return Pairs(shown, len(comparison.leaked))


def grouped_copies(comparison: Ranking, training: Array | None) -> Pairs:
    """Two images from each of some sets of copies that were kept within one fold."""
    if training is None or comparison.duplicates is None or not comparison.duplicates_grouped:
        return Pairs([], 0)
    sets = np.flatnonzero(np.bincount(comparison.duplicates) > 1)
    sets = np.setdiff1d(sets, comparison.duplicates[comparison.leaked])
    shown = []
    for number in sets[_spread(len(sets))]:
        members = np.flatnonzero(comparison.duplicates == number)
        shown.append((_tile(training, members[0]), _tile(training, members[-1])))
    return Pairs(shown, len(sets))


def suspects(comparison: Ranking, judge: str, working: Mapping[str, Confusions]) -> list[Suspect]:
    """The labels that the model `judge` contradicts most."""
    found = []
    for suspect in comparison.suspects(_SUSPECTS, model=judge):
        if suspect.margin < 0:
            rows = comparison.indices == suspect.index
            votes = sum(
                np.mean(answers.said[rows] == answers.labels.index(suspect.suggested)) >= 0.5
                for answers in working.values()
            )
            tile = _tile(comparison._images, suspect.index)
            found.append(Suspect(suspect.index, tile, suspect.label, suspect.suggested, int(votes)))
    return found


def _surest_first(comparison: Ranking, rows: Array, said: int, rival: int) -> list[int]:
    """The images in some rows, by how far the best model prefers one class to another."""
    scores = comparison[comparison.best].class_scores
    if scores is not None and said < scores.shape[1]:
        with np.errstate(invalid="ignore"):  # a log-probability may be infinite
            rows = rows[np.argsort(scores[rows, rival] - scores[rows, said], kind="stable")]
    return list(dict.fromkeys(comparison.indices[rows].tolist()))


def mistakes(comparison: Ranking, answers: Confusions, seen: Collection[int]) -> list[Mistake]:
    """The best model's commonest mistakes. Images already `seen` give way to others."""
    found = []
    for true, said in answers.commonest(_MISTAKES):
        wrong = _surest_first(comparison, answers.rows_of(true, said), said, true)
        wrong.sort(key=lambda index: index in seen)
        recognised = _surest_first(comparison, answers.rows_of(said, said), said, true)
        members = recognised or comparison.indices[answers.true == said].tolist()
        found.append(
            Mistake(
                answers.labels[true],
                answers.labels[said],
                answers.counts[true, said],
                answers.sizes[true],
                [_tile(comparison._images, index) for index in wrong[:_IMAGES_OF_A_MISTAKE]],
                _tile(comparison._images, members[len(members) // 2]) if members else None,
            )
        )
    return found


def _rare_classes_first(rows: Array, answers: Confusions) -> list[int]:
    """A few of these rows: one of each class in turn, from the rarest, which matters most."""
    true = answers.true[rows]
    turns = np.zeros(len(rows), int)
    for code in np.unique(true):
        turns[true == code] = np.arange(np.sum(true == code))
    return list(rows[np.lexsort((true, answers.sizes[true], turns))[:_EXPLAINED]])


def explained(comparison: Ranking, answers: Confusions) -> list[Explained]:
    """Heat maps of the first split's model, on its successes and its mistakes."""
    images, model = comparison._images, (comparison._fitted or {}).get(comparison.best)
    if model is None or not isinstance(images, np.ndarray) or images.ndim == 2:
        return []
    found, tested = [], comparison.folds == 0
    for kind in (answers.right, ~answers.right):
        for row in _rare_classes_first(np.flatnonzero(tested & kind), answers):
            index = comparison.indices[row]
            label, said = answers.labels[answers.true[row]], answers.labels[answers.said[row]]
            # A user's model may raise anything. The report is then written without this picture.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                shown = [it for it in dict.fromkeys([said, label]) if it in model.classes_.tolist()]
                maps = explain(model, images[[index] * len(shown)], shown)
                found.append((index, label, said, maps))
    peak = heat_peak(heat for *_, maps in found for heat in maps)
    return [
        Explained(
            _tile(images, index)._replace(
                picture=heat_picture(images[index : index + 1], *maps, peak=peak)
            ),
            label,
            said,
        )
        for index, label, said, maps in found
    ]
