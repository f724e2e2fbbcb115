"""Groups that the user has not given, such as patients or hospitals, in paths or table columns.

A candidate gives each image a value. It makes scores too high if two things hold, since a model
can then recognise the source in place of the class:

- Images with the same value look alike. This is measured within classes, so a candidate that is
  only a coarser or renamed label offers nothing to compare. The measure is the AUC: how often an
  image is nearer to one with its own value than to one with another.
- The value predicts the label. An exposure or a view that all classes have equally does not.
  Numbers that start again in each class (cat/video1, dog/video1) seem not to either. They are
  recognised because the likeness ends at the border of the class.

For a number, the classes are ranges of it, within which it still varies. A column that rises or
falls with it, as age does with height, would seem to mark groups. So for such a column, the part of
the looks that a quadratic in the target explains is removed first.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter, laplace
from scipy.spatial.distance import cdist
from scipy.stats import chi2, rankdata, spearmanr

from skvision._runtime.parallel.threads import Team
from skvision._runtime.text import first_few, printable
from skvision._runtime.types import Array
from skvision.images import READ_ERRORS, Item, decode, is_path, read_header, resize

# An image's layout, brightness, tint, white balance, texture, noise, blur and size.
Appearance: TypeAlias = list[Array]
Splits: TypeAlias = Sequence[tuple[Array, Array]]
LabelSets: TypeAlias = Sequence[Sequence[Hashable] | Array]

_BLOCKS, _BLOCK = 200, 50  # a sample of paths in runs, since a group's files often stand together
_CLASSES, _IMAGES = 6, 150  # the most that are read for one candidate
_MIN_YOUDEN = 0.15  # Youden's index; for two classes, a balanced accuracy of 57.5%
_MIN_AUC = 0.65  # AUC; the breeds and models within CIFAR-10's classes reach 0.59
_MIN_CORRELATION = 0.5  # Spearman's, from which a column follows a numeric target
_PERMUTATIONS = 500  # a meaningless candidate beats all of them once in 500
_SIDE, _CROP = 64, 256  # pixels

_FIELD = "[^/_ -]+"
_NUMBERED = re.compile(r"(?<![A-Za-z\d])([A-Za-z]+[_ -]?)\d")  # the "slide_" of slide_12
_CAMERA = "(?:^|/)([A-Za-z]+)[^/]*$"  # DSC01.jpg beside IMG_1234.jpg
_STARTS = r"(\d+)[^/]*$", r"([^/_ .-]+)[^/]*$"  # 12L.png; 12.3.png; 12.png beside 12_flip_x.png
_SPLIT = re.compile("train|test|val|dev|hold|held", re.IGNORECASE)
_TRAIN = re.compile("(?<![a-z])train", re.IGNORECASE)  # without it, "device" and "Valencia" fit too


class _Candidate(NamedTuple):
    values: list[str]  # one for each image, or ""
    column: str | None = None
    pattern: str | None = None


def hidden_groups(
    X: Sequence[Item] | Array,
    y: ArrayLike,
    splits: Splits | None = None,
    *,
    columns: Mapping[str, Sequence[str]] | None = None,
    in_paths: bool = True,
    label_sets: LabelSets = (),
    numbers: Sequence[float] | Array = (),
    parts: Sequence[Hashable] = (),
) -> str | None:
    """Describe the first column, or part of the paths, that marks groups, and what to do.

    No file is read unless some value repeats within a class. A candidate that the `splits`
    already keep on one side is skipped. With several labels, `y` has only one of each image's
    labels, and `label_sets` their names. For a number, `y` has ranges, and `numbers` the values.
    `parts` tells training from test images; a candidate that only does the same is skipped.
    """
    files = [os.fspath(item) for item in X if is_path(item)]
    if not files or len(files) < len(X):
        return None
    everything = [path.replace(os.sep, "/") for path in files]
    rows = _sampled_rows(everything)
    paths = [everything[row] for row in rows]
    labels = np.unique([str(label) for label in np.ravel(y)[rows]], return_inverse=True)[1]
    sets = [tuple(label_sets[row]) for row in rows] if label_sets else []
    look = cache(lambda index: _appearance(files[rows[index]]))
    candidates = [
        _Candidate([cells[row] for row in rows], column=name)
        for name, cells in (columns or {}).items()
    ]
    candidates.sort(key=lambda it: len(set(it.values)))  # a hospital before its cameras
    for candidate in [*candidates, *(_parts_of_paths(paths) if in_paths else ())]:
        values = candidate.values
        if all(map(_SPLIT.search, set(values) - {""})) and any(map(_TRAIN.search, values)):
            continue
        if splits is not None and _stay_whole(dict(zip(rows, values, strict=True)), splits):
            continue
        if sets and (_names_a_label(values, sets) or _are_categories(values, sets, paths)):
            continue
        if parts and _names_a_label(values, [(parts[row],) for row in rows]):
            continue
        targets = np.asarray(numbers)[rows] if len(numbers) and candidate.column else None
        if _inflates_scores(values, labels, look, targets if _follows(values, targets) else None):
            return printable(_advice(candidate, everything))
    return None


def _advice(found: _Candidate, paths: list[str]) -> str:
    examples = first_few([repr(value) for value in dict.fromkeys(found.values) if value])
    if found.pattern is None:
        shared = f"a value in the column {found.column!r}"
        remedy = f"--group-column '{found.column}' (group_column=)"
    else:
        shared = "a part of their path"
        remedy = f"--group-pattern '{found.pattern}' (group_pattern= when loading, then groups=)"
        if unmatched := [path for path in paths if not re.search(found.pattern, path)]:
            remedy += f"; every path must match, so first rename {first_few(unmatched)}"
    return (
        f"Images that share {shared} ({examples}) look alike and tend to share their label, so a "
        "model could score well just by recognising their source. If each value is one patient, "
        f"video, camera or site, keep its images together with {remedy}. If the images are "
        "independent, pass --no-groups (groups=False)."
    )


def _sampled_rows(paths: list[str]) -> list[int]:
    """Runs of neighbours in alphabetical order, so the order of the data does not matter."""
    order = sorted(range(len(paths)), key=paths.__getitem__)
    starts = np.random.default_rng(0).permutation(range(0, len(paths), _BLOCK))[:_BLOCKS]
    return [row for start in sorted(starts) for row in order[start : start + _BLOCK]]


def _stay_whole(group_of: dict[int, str], splits: Splits) -> bool:
    """Whether no split both trains on and tests one of these rows' groups."""
    sides = ([{group_of.get(row, "") for row in side.tolist()} for side in it] for it in splits)
    return not any(train & test - {""} for train, test in sides)


def _names_a_label(values: list[str], label_sets: list[tuple[Hashable, ...]]) -> bool:
    """Whether the values follow from the labels and are no more than they, as class folders are."""
    follows = len(set(zip(label_sets, values, strict=True))) == len(set(label_sets))
    return follows and len(set(values)) <= len(set().union(*label_sets))


def _are_categories(
    values: list[str], label_sets: list[tuple[Hashable, ...]], paths: list[str]
) -> bool:
    """Whether the values are kinds of subject, such as airplane, beach and forest, and not sources.

    Sets with several labels are often made by annotating a set of class folders. The sign is that
    some values are also labels. It holds only for a whole level of the paths, without numbering.
    """
    pairs = zip(values, label_sets, strict=True)
    shared = {value for value, labels in pairs if value in labels and len(labels) > 1}
    is_level = len({path.count("/") for path in paths}) == 1
    return len(shared) > 1 and is_level and not re.search(r"\d", "".join(set(values)))


def _follows(cells: list[str], targets: Array | None) -> bool:
    """Whether a column holds numbers that rise or fall with the targets."""
    found = [re.fullmatch(r"(-?\d+(?:[.,]\d+)?)\D*", cell) for cell in cells]  # with any unit
    rows = [row for row, match in enumerate(found) if match]
    values = [float(match[1].replace(",", ".")) for match in found if match]
    if targets is None or 2 * len(rows) < len(cells) or not np.ptp(values) * np.ptp(targets[rows]):
        return False
    return bool(abs(spearmanr(values, targets[rows])[0]) >= _MIN_CORRELATION)


def _parts_of_paths(paths: list[str]) -> Iterator[_Candidate]:
    """Each way of grouping the paths by a pattern, only once.

    Paths go from the whole to its pieces, as in patient07_slice3, so the earliest part is first.
    """
    folders = [path.split("/") for path in paths]
    levels = enumerate(zip(*folders, strict=False))
    shared = next((n for n, level in levels if len(set(level)) > 1), 0)
    names = ["/".join(path[shared:]) for path in folders]  # below the folder that holds them all
    words = Counter(word for name in names for word in sorted(set(_NUMBERED.findall(name))))
    patterns = [rf"{word}(\d+)" for word, n in words.most_common(6) if 2 * n > len(names)]
    # The others count from the path's end, so that they hold below whichever folder is loaded.
    patterns += ["([^/]+)" + "/[^/]+" * depth + "$" for depth in (1, 2, 3)]
    tails = [f"[_ -]{_FIELD}$", *(f"(?:[_ -]{_FIELD}){{{count}}}$" for count in (2, 3, 4))]
    patterns += [f"({part}){tail}" for part in ("[^/]+", _FIELD) for tail in tails]
    patterns += [rf"({_FIELD})\.\w+$", _CAMERA, *_STARTS]
    distinct: dict[tuple[int, ...], tuple[tuple[int, float], str, list[str]]] = {}
    for pattern in patterns:
        matches = list(map(re.compile(pattern).search, names))
        values = [match[1] if match else "" for match in matches]
        ends = [match.end(1) for match in matches if match]
        if 2 * len(ends) > len(names) and 1 < len(set(values) - {""}) < len(ends):
            firsts: dict[str, int] = {}
            grouping = tuple(firsts.setdefault(value, len(firsts)) for value in values)
            order = len(names) - len(ends), sum(ends) / len(ends)  # one that fits all paths is best
            if grouping not in distinct or order[0] < distinct[grouping][0][0]:
                distinct[grouping] = order, pattern, values
    return (_Candidate(values, pattern=it) for _, it, values in sorted(distinct.values()))


def _inflates_scores(
    cells: list[str], labels: Array, look: Callable[[int], Appearance | None], targets: Array | None
) -> bool:
    """Whether the values predict the label, and images that share a value look alike.

    With `targets`, only the likeness that they do not explain counts.
    """
    rng = np.random.default_rng(0)
    # An image without a value shares it with no other.
    named = [cell or f"\n{row}" for row, cell in enumerate(cells)]
    values = np.unique(named, return_inverse=True)[1]
    values = rng.permutation(values.max() + 1)[values]  # so the lowest are a random sample
    is_predictive = _predicts_label(values, labels)
    if not is_predictive and not _may_restart_in_each_class(values, labels):
        return False
    rows = _comparable_rows(values, labels, rng)
    with Team(None) as team:
        looks = dict(zip(rows, team.map(look, rows), strict=True))
    read = {row: found for row, found in looks.items() if found is not None}
    if not read:
        return False
    values, labels = values[list(read)], labels[list(read)]
    targets = None if targets is None else targets[list(read)]
    distances = _distances(list(read.values()), labels, targets)
    same_class = labels[:, None] == labels
    auc = _likeness(distances, same_class)
    within = auc(values)
    if within.max() < _MIN_AUC:
        return False
    across = _likeness(distances, ~same_class)(values)[within.argmax()]
    if not is_predictive and across - 0.5 > (within.max() - 0.5) / 3:
        return False
    by_class = np.argsort(labels, kind="stable")
    shuffled = values.copy()
    for _ in range(_PERMUTATIONS):
        shuffled[by_class] = values[np.lexsort((rng.random(len(labels)), labels))]
        if auc(shuffled).max() >= within.max():
            return False
    return True


def _predicts_label(values: Array, labels: Array) -> bool:
    """Whether the other images with an image's value predict its class, averaged over classes.

    Every class has the same weight, so a rare one that comes from one source counts.
    """
    (value, label), counts = np.unique([values, labels], axis=1, return_counts=True)
    totals, sizes = np.bincount(labels), np.bincount(values)[value]
    is_scored = totals > 1
    if is_scored.sum() < 2:
        return False
    # A class is predicted for an image if it is over-represented among the others with its value.
    by_chance = (sizes - 1) * totals[label] / len(labels)
    hits = np.bincount(label, counts * (counts - 1 > by_chance))
    false_positives = np.bincount(label, (sizes - counts) * (counts > by_chance))
    youden = (hits / totals - false_positives / (len(labels) - totals))[is_scored].mean()
    # Pearson's test, from the cells that are not empty: the whole table may be huge.
    statistic = len(labels) * (np.sum(counts**2 / (sizes * totals[label])) - 1)
    freedom = values.max() * (len(totals) - 1)
    return bool(youden >= _MIN_YOUDEN and chi2.sf(statistic, freedom) < 0.01)


def _may_restart_in_each_class(values: Array, labels: Array) -> bool:
    """Whether there are more than two values, and many images share theirs within their class."""
    (value, _), counts = np.unique([values, labels], axis=1, return_counts=True)
    return bool(len(set(value[counts > 1])) > 2 and 4 * counts[counts > 1].sum() > len(labels))


def _comparable_rows(values: Array, labels: Array, rng: np.random.Generator) -> list[int]:
    """A sample in which each class has several values, and each value several images."""
    members: dict[int, dict[int, list[int]]] = {}
    for row in rng.permutation(len(values)).tolist():
        members.setdefault(labels[row], {}).setdefault(values[row], []).append(row)
    classes = [
        [rows for _, rows in sorted(of_class.items()) if len(rows) > 1]
        for of_class in members.values()
    ]
    classes = [groups for groups in classes if len(groups) > 1]
    sample: list[int] = []
    for groups in classes:
        share = _IMAGES // min(len(classes), _CLASSES)
        each = max(4, share // len(groups))
        sample += [row for rows in groups for row in rows[:each]][:share]
    return sample[:_IMAGES]


def _distances(looks: list[Appearance], labels: Array, targets: Array | None) -> Array:
    """Distances of shape (n_aspects + 1, n, n): for each aspect of the looks, and for all."""
    # Each class's mean is removed, so that images of two classes can be compared.
    distances, basis = [], (labels[:, None] == np.unique(labels)).astype(float)
    if targets is not None:
        scaled = (targets - targets.mean()) / (targets.std() or 1)
        basis = np.column_stack([basis, scaled, scaled**2])
    for aspect in zip(*looks, strict=True):
        features = np.nan_to_num(np.reshape(aspect, (len(looks), -1)).astype(float))
        features -= basis @ np.linalg.lstsq(basis, features, rcond=None)[0]
        distances.append(cdist(features, features).round(6))
    return np.array([*distances, sum(it / (it.mean() or 1) for it in distances)])


def _likeness(distances: Array, compared: Array) -> Callable[[Array], Array]:
    """A function from the images' values to each aspect's AUC, among the pairs in `compared`."""
    compared = compared & ~np.eye(len(compared), dtype=bool)
    ranks = rankdata(np.where(compared, distances, np.inf), axis=2)

    def auc(values: Array) -> Array:
        same = compared & (values[:, None] == values)
        n_same, n_other = same.sum(axis=1), (compared & ~same).sum(axis=1)
        usable = (n_same > 0) & (n_other > 0)
        if not usable.any():
            return np.full(len(ranks), 0.5)
        # Mann and Whitney's count of the pairs in which the image with the same value is farther.
        farther = np.einsum("aij,ij->ai", ranks, same) - n_same * (n_same + 1) / 2
        return np.mean(1 - farther[:, usable] / (n_same * n_other)[usable], axis=1)

    return auc


def _appearance(path: str) -> Appearance | None:
    """Frames of a video share their layout, and a slide's or camera's images tint and texture."""
    try:
        pixels, header = decode(path, lambda height, width: (_CROP, _CROP))[0], read_header(path)
    except READ_ERRORS:
        return None  # whoever uses the file will report it
    bands = np.atleast_3d(pixels)
    channels = np.arange(3) % bands.shape[2]
    step = max(1, min(pixels.shape[:2]) // _CROP)
    small = resize(bands[::step, ::step, channels].astype(np.float32), (_SIDE, _SIDE))
    gray = small.mean(axis=2)
    tiny = 1e-3 * np.abs(gray).mean() + 1e-9  # keeps logarithms finite, on any scale
    white = np.log(np.abs(np.quantile(small, 0.95, axis=(0, 1))) + tiny)
    # Noise and blur vanish on shrinking, so they are measured on the centre as it was decoded.
    top, left = (max(0, side - _CROP) // 2 for side in pixels.shape[:2])
    centre = bands[top : top + _CROP, left : left + _CROP, channels].mean(axis=2)
    fine, coarse = (np.abs(laplace(it)) for it in (centre, gaussian_filter(centre, 1.5)))
    return [
        resize(small, (8, 8)),
        np.quantile(small, [0.1, 0.5, 0.9], axis=(0, 1)),
        np.median(small - gray[..., None], axis=(0, 1)),
        white - white.mean(),
        np.quantile(np.abs(np.gradient(gray)).reshape(2, -1), [0.25, 0.5, 0.9], axis=1),
        np.log([np.quantile(fine, 0.25) + tiny]),
        np.log([(fine.mean() + tiny) / (coarse.mean() + tiny)]),
        np.log([header.height, header.width]),
    ]
