"""The images of a comparison's report: leaks, duplicates, suspect labels and heat maps."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from sklearn.utils import Bunch

from skvision._runtime.cache.store import holds_frozen_network
from skvision._runtime.types import Array, Rows
from skvision.evaluation import Ranking
from skvision.images import is_path
from skvision.report._errors import Errors
from skvision.report._heat import heat_map, heat_peak, heat_picture
from skvision.report._html import thumbnail

# These keep the page small, whatever was found.
_PAIRS = 6
_SUSPECTS = 12
_SIDE = 256  # pixels; with fewer, a crack cannot be seen


class Tile(NamedTuple):
    """One image on the page."""

    name: str  # of its file, with the folder where that tells images apart; or its index
    path: str
    picture: str | None  # as a data URL


class Pairs(NamedTuple):
    """Some pairs of duplicates, and how many there are in all."""

    shown: list[tuple[Tile, Tile]]
    total: int


def tile(images: Rows, index: int) -> Tile:
    """One of the images. A row of a feature matrix gets only a name."""
    name, path, picture = f"row {index}", "", None
    if isinstance(images, np.ndarray) and images.ndim != 2:
        name, picture = f"image {index}", thumbnail(images[index : index + 1], _SIDE)
        if is_path(item := images[index]):
            file = PurePath(item)
            folders = {PurePath(end).parent for end in (images[0], images[-1]) if is_path(end)}
            path = str(file)
            name = file.name if folders == {file.parent} else "/".join(file.parts[-2:])
    return Tile(name, path, picture)


def _spread(count: int) -> list[int]:
    """Evenly spaced indices, since the first few would all be of one class."""
    return np.linspace(0, count - 1, min(count, _PAIRS)).round().astype(int).tolist()


def leaks(comparison: Ranking, training: Array | None) -> Pairs:
    """Test images that were left out, each beside its duplicate or group mate in training."""
    if training is None:
        return Pairs([], 0)
    shown = [
        (
            tile(comparison._images, comparison.leaked[row]),
            tile(training, comparison.leaked_from[row]),
        )
        for row in _spread(len(comparison.leaked))
    ]
    return Pairs(shown, len(comparison.leaked))


def grouped_copies(comparison: Ranking, training: Array | None) -> Pairs:
    """Two images from each of some sets of duplicates that were kept within one fold."""
    if training is None or comparison.duplicates is None or not comparison.duplicates_grouped:
        return Pairs([], 0)
    sets = np.flatnonzero(np.bincount(comparison.duplicates) > 1)
    sets = np.setdiff1d(sets, comparison.duplicates[comparison.leaked])
    shown = []
    for number in sets[_spread(len(sets))]:
        members = np.flatnonzero(comparison.duplicates == number)
        shown.append((tile(training, members[0]), tile(training, members[-1])))
    return Pairs(shown, len(sets))


def suspects(comparison: Ranking, model: str, errors: Mapping[str, Errors]) -> list[Bunch]:
    """The labels that `model` contradicts most, each with the `votes` of the models that agree."""
    found = [it for it in comparison.suspects(_SUSPECTS, model=model) if it.margin < 0]
    for suspect in found:
        rows = comparison.indices == suspect.index
        suspect.votes = sum(it.supports(suspect)[rows].mean() >= 0.5 for it in errors.values())
    return found


def explained(comparison: Ranking, errors: Errors) -> list[tuple[Tile, str]]:
    """Images beside the heat maps of the best model of the first split, each with a caption."""
    images, model = comparison._images, (comparison._fitted or {}).get(comparison.best)
    if model is None or not isinstance(images, np.ndarray) or images.ndim == 2:
        return []
    found = []
    exact_only = holds_frozen_network(model)  # occlusion would run it 50 times for each map
    for index, caption, labels in errors.to_explain():
        drawn = (heat_map(model, images[[index]], label, exact_only) for label in labels)
        maps = [heat for heat in drawn if heat is not None]
        found += [(index, caption, maps)] if maps else []
    peak, shown = heat_peak(heat for *_, maps in found for heat in maps), []
    for index, caption, maps in found:
        picture = heat_picture(images[[index]], *maps, peak=peak)
        shown.append((tile(images, index)._replace(picture=picture), caption))
    return shown
