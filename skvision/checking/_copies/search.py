"""From scanned images to groups of copies."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from skvision._runtime.parallel.threads import Team
from skvision._runtime.progress import progress
from skvision._runtime.types import Array
from skvision.checking._copies.agreement import agree
from skvision.checking._copies.alignment import MIN_INLIERS, by_frames, by_keypoints
from skvision.checking._copies.candidates import layout_vectors, nearest, word_vectors
from skvision.checking._copies.likeness import are_look_alikes
from skvision.checking._copies.scan import Scan
from skvision.checking._copies.sketch import Sketch

Aligner: TypeAlias = Callable[[Sketch, Sketch], Iterator[Array]]
Judge: TypeAlias = Callable[[Sketch, Sketch, Array], bool]


class Copies(NamedTuple):
    """Two numbers for each image, counted from 0 in order of appearance."""

    identical: Array  # shared by images with the same pixels
    groups: Array  # shared by those, by altered copies and by look-alikes
    n_unread: int  # images that could not be read, each a group of its own
    blank: Array  # for each image, whether it is of one flat colour


class _Strategy(NamedTuple):
    """One way to find copies."""

    images: Array  # the indices of the images that it applies to
    vectors: Array  # a row for each of them
    candidates: int  # for each image
    align: Aligner


def group_copies(scans: Sequence[Scan], team: Team, verbose: int, judge: Judge = agree) -> Copies:
    """Join identical images, and those with a sketch that `judge` accepts once they are aligned."""
    identical = _numbered(index if scan.error else scan.digest for index, scan in enumerate(scans))
    firsts = np.unique(identical, return_index=True)[1]
    sketches = {
        number: sketch for number, index in enumerate(firsts) if (sketch := scans[index].sketch)
    }
    n_unread = sum(scan.error is not None for scan in scans)
    blank = np.array([scan.is_blank for scan in scans], bool)
    if len(sketches) < 2:
        return Copies(identical, identical.copy(), n_unread, blank)
    joined = DisjointSet(range(len(firsts)))
    for strategy in _strategies(sketches, team):
        _join_copies(strategy, judge, sketches, joined, team, verbose)
    groups = _numbered(joined[number] for number in identical.tolist())
    return Copies(identical, groups, n_unread, blank)


def without_look_alikes(scans: Sequence[Scan], copies: Copies, team: Team, verbose: int) -> Array:
    """Divide `copies.groups` into true copies, by a stricter search among the joined images."""

    def judge(first: Sketch, second: Sketch, affine: Array) -> bool:
        return agree(first, second, affine) and not are_look_alikes(first, second, affine)

    firsts = np.unique(copies.identical, return_index=True)[1]
    joined = np.flatnonzero(np.bincount(copies.groups[firsts])[copies.groups] > 1).tolist()
    finer = np.zeros(len(scans), np.intp)
    finer[joined] = group_copies([scans[index] for index in joined], team, verbose, judge).groups
    return _numbered(zip(copies.groups.tolist(), finer.tolist(), strict=True))


def without_blanks(copies: Copies) -> Copies:
    """Make each blank image a group of its own. Any scan may begin with a black slice."""
    identical, groups = (
        np.where(copies.blank, sets.max() + np.cumsum(copies.blank), sets)
        for sets in (copies.identical, copies.groups)
    )
    return copies._replace(identical=identical, groups=groups)


def _numbered(keys: Iterable[Hashable]) -> Array:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def _strategies(sketches: dict[int, Sketch], team: Team) -> Iterator[_Strategy]:
    """Thumbnails find whole copies, however small or smooth; keypoints also crops and turns."""
    yield _Strategy(np.array(list(sketches)), layout_vectors(list(sketches.values())), 3, by_frames)
    textured = {
        key: sketch for key, sketch in sketches.items() if len(sketch.points) >= MIN_INLIERS
    }
    if len(textured) > 1:
        vectors = word_vectors(list(textured.values()), team)
        yield _Strategy(np.array(list(textured)), vectors, 6, by_keypoints)


def _join_copies(
    strategy: _Strategy,
    judge: Judge,
    sketches: dict[int, Sketch],
    joined: DisjointSet,
    team: Team,
    verbose: int,
) -> None:
    """Verify each image's candidates, and join those that prove to be copies.

    An image with many copies has only copies for candidates, which may hide further ones. So it
    is queried again, for candidates outside its group, until most of them fail.
    """

    def are_copies(pair: tuple[int, int]) -> bool:
        first, second = sketches[pair[0]], sketches[pair[1]]
        found = any(judge(first, second, affine) for affine in strategy.align(first, second))
        advance()
        return found

    def current_groups() -> Array:
        return np.array([joined[image] for image in strategy.images.tolist()])

    tried: set[tuple[int, int]] = set()
    queries = np.arange(len(strategy.images))
    while len(queries):
        with progress("comparing images", len(queries) * strategy.candidates, verbose) as advance:
            candidates = nearest(
                strategy.vectors, queries, current_groups(), strategy.candidates, team
            )
            # Rank by rank: what the best candidates have joined needs no more verifying.
            for column in candidates.T:
                ends = strategy.images[np.column_stack([queries, column])[column >= 0]]
                proposed = {(first, second) for first, second in np.sort(ends).tolist()}
                pairs = sorted(pair for pair in proposed - tried if not joined.connected(*pair))
                tried.update(pairs)
                advance(len(queries) - len(pairs))
                for pair, found in zip(pairs, team.map(are_copies, pairs), strict=True):
                    if found:
                        joined.merge(*pair)
        groups = current_groups()
        successes = (candidates >= 0) & (groups[candidates] == groups[queries, None])
        queries = queries[successes.mean(axis=1) >= 0.5]
