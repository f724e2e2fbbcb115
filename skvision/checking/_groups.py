"""Whether the paths name groups, such as patients, that the user has not given.

A candidate is a part of the path that several images share. It is tested on four images of one
class at a time, two from each of two groups. Four images can be paired in three ways, so if the
part means nothing, the pairs by group are the most alike in a third of the trials. Wald's
sequential test stops as soon as that is clearly true or clearly false, so few files are read.
"""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skvision._runtime.parallel.threads import Team
from skvision._runtime.text import first_few, printable
from skvision._runtime.types import Array
from skvision.checking._copies.scan import READ_ERRORS
from skvision.images import Item, decode, is_path, read_header, resize

Look: TypeAlias = list[Array]  # an image's layout, colours, texture and size

_BLOCKS, _BLOCK = 40, 50  # a sample of paths in runs, since a group's files often stand together
_FEWEST_GROUPS = 4  # fewer may be train, val and test, and would give no folds
_CHANCE, _TELLING = 1 / 3, 0.75  # the shares of trials won, between which the test decides
_SURE, _HOPELESS = 500, 1 / 30  # likelihood ratios; a meaningless part passes once in 500 at most
_MOST_TRIALS = 50
_SIDE = 64  # pixels

_FIELD = "[^/_ -]+"


def refuse_hidden_groups(
    X: Sequence[Item] | Array, y: ArrayLike, splits: Sequence[tuple[Array, Array]] | None = None
) -> None:
    """Raise if a part of the paths marks groups that would make the scores too high."""
    if text := groups_warning(X, y, splits):
        raise ValueError(f"{text} If the images are independent, pass --no-groups (groups=False).")


def groups_warning(
    X: Sequence[Item] | Array, y: ArrayLike, splits: Sequence[tuple[Array, Array]] | None = None
) -> str | None:
    """Advice on the `group_pattern`, if images that share a part of their path look alike.

    It reads no file unless the paths have such a part, and then a few dozen for each. It is
    silent on a part that the user's `splits` already keep on one side.
    """
    labels, rng = np.ravel(y), np.random.default_rng(0)
    starts = rng.permutation(range(0, len(labels), _BLOCK))[:_BLOCKS]
    rows = [row for start in sorted(starts) for row in range(start, start + _BLOCK)]
    rows = [row for row in rows if row < len(labels)]
    paths = [os.fspath(item) for row in rows if is_path(item := X[row])]
    if not paths or len(paths) < len(rows):
        return None
    folders = [path.replace(os.sep, "/").split("/") for path in paths]
    depth = next(
        (n for n, level in enumerate(zip(*folders, strict=False)) if len(set(level)) > 1), 0
    )
    names = ["/".join(path[depth:]) for path in folders]  # below the folder that holds them all
    look = cache(lambda index: _look(paths[index]))
    found: dict[str, list[str]] = {}
    for pattern, groups in _candidates(names):
        # Folds by patient already keep each of a patient's slides together.
        is_covered = any(_lies_within(groups, coarser) for coarser in found.values())
        trials = _trials(groups, labels[rows].tolist(), rng)
        is_covered |= splits is not None and _stay_whole(
            dict(zip(rows, groups, strict=True)), splits
        )
        if len(found) < 2 and not is_covered and _look_alike(trials, look):
            found[pattern] = groups
    if not found:
        return None
    pattern, *others = found
    examples = first_few([repr(group) for group in dict.fromkeys(found[pattern]) if group])
    text = (
        f"Images that share a part of their path ({examples}) look more alike than the others of "
        "their class. If each comes from one patient, slide or video, scores are too high until "
        f"those are given as groups: --group-pattern '{pattern}', or group_pattern= when loading."
    )
    if others:
        text += f" The same holds for '{others[0]}'."
    everything = (os.fspath(item).replace(os.sep, "/") for item in X if is_path(item))
    if unmatched := [path for path in everything if not re.search(pattern, path)]:
        text += f" Every path must match, so first rename {first_few(unmatched)}."
    return printable(text)


def _stay_whole(group_of: dict[int, str], splits: Sequence[tuple[Array, Array]]) -> bool:
    """Whether no split both trains on and tests one of these rows' groups."""
    sides = ([{group_of.get(row, "") for row in side.tolist()} for side in it] for it in splits)
    return not any(train & test - {""} for train, test in sides)


def _candidates(names: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Patterns, each with every name's group or "", and each way of grouping only once.

    Paths go from the whole to its pieces, as in patient07_slice3, so the earliest part is first.
    """
    words = Counter(w for name in names for w in set(re.findall(r"([A-Za-z]+[_ -]?)\d", name)))
    patterns = [rf"{word}(\d+)" for word, _ in words.most_common(6)]
    # The others count from the path's end, so that they hold below whichever folder is loaded.
    patterns += ["([^/]+)" + "/[^/]+" * depth + "$" for depth in (1, 2, 3)]
    tails = [f"[_ -]{_FIELD}$", *(f"(?:[_ -]{_FIELD}){{{count}}}$" for count in (2, 3, 4))]
    patterns += [f"({part}){tail}" for part in ("[^/]+", _FIELD) for tail in tails]
    patterns.append(rf"({_FIELD})\.\w+$")
    distinct: dict[tuple[int, ...], tuple[tuple[int, float], str, list[str]]] = {}
    for pattern in patterns:
        matches = list(map(re.compile(pattern).search, names))
        groups = [match[1] if match else "" for match in matches]
        ends = [match.end(1) for match in matches if match]
        if 2 * len(ends) > len(names) and _FEWEST_GROUPS <= len(set(groups) - {""}) < len(ends):
            firsts: dict[str, int] = {}
            grouping = tuple(firsts.setdefault(group, len(firsts)) for group in groups)
            order = len(names) - len(ends), sum(ends) / len(ends)  # one that fits all paths is best
            if grouping not in distinct or order[0] < distinct[grouping][0][0]:
                distinct[grouping] = order, pattern, groups
    return ((pattern, groups) for _, pattern, groups in sorted(distinct.values()))


def _lies_within(groups: list[str], coarser: list[str]) -> bool:
    pairs = {pair for pair in zip(groups, coarser, strict=True) if all(pair)}
    return len(pairs) == len({group for group, _ in pairs})


def _trials(groups: list[str], labels: list[object], rng: np.random.Generator) -> list[list[int]]:
    """Fours of one class: two images of one group, then two of another. None is used twice."""
    members: dict[object, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in rng.permutation(len(groups)).tolist():
        if groups[index]:
            members[labels[index]][groups[index]].append(index)
    trials = []
    for of_class in members.values():
        left = list(of_class.values())
        while len(left := [indices for indices in left if len(indices) > 1]) > 1:
            for one, other in zip(left[::2], left[1::2], strict=False):
                trials.append([one.pop(), one.pop(), other.pop(), other.pop()])
            left.insert(0, left.pop())  # other partners in the next round
    return [trials[index] for index in rng.permutation(len(trials))]


def _look_alike(trials: list[list[int]], look: Callable[[int], Look | None]) -> bool:
    """Whether the images of one group are the most alike in far more than a third of the trials."""
    ratio = 1.0
    if len(trials) < math.log(_SURE, _TELLING / _CHANCE):
        return False
    with Team(None) as team:
        for trial in islice(trials, _MOST_TRIALS):
            looks = [found for found in team.map(look, trial) if found is not None]
            is_won = len(looks) == 4 and _first_pairing_is_closest(looks)
            ratio *= _TELLING / _CHANCE if is_won else (1 - _TELLING) / (1 - _CHANCE)
            if not _HOPELESS < ratio < _SURE:
                break
    return ratio >= _SURE


def _first_pairing_is_closest(looks: list[Look]) -> bool:
    """Each aspect of the looks has the same weight, whatever its unit."""
    totals = np.zeros(3)
    for a, b, c, d in zip(*looks, strict=True):
        pairings = [(a - b, c - d), (a - c, b - d), (a - d, b - c)]
        distances = np.array([sum(map(np.linalg.norm, pairing)) for pairing in pairings])
        totals += distances / (distances.sum() or 1)
    return bool(totals[0] < totals[1:].min())


def _look(path: str) -> Look | None:
    """Frames of a video share their layout, and tiles of a slide their stain and texture."""
    try:
        pixels, header = decode(path, lambda height, width: (_SIDE, _SIDE))[0], read_header(path)
    except READ_ERRORS:
        return None  # whoever uses the file will report it
    step = max(1, min(pixels.shape[:2]) // (4 * _SIDE))
    bands = np.atleast_3d(pixels[::step, ::step])
    small = resize(bands[..., np.arange(3) % bands.shape[2]].astype(np.float32), (_SIDE, _SIDE))
    edges = np.abs(np.gradient(small.mean(axis=2))).reshape(2, -1)
    return [
        resize(small, (8, 8)),
        np.quantile(small, [0.1, 0.5, 0.9], axis=(0, 1)),
        np.quantile(edges, [0.25, 0.5, 0.9], axis=1),
        np.log([header.height, header.width]),
    ]
