"""Looking a data set over for what would spoil an experiment."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skvision._runtime.cache.store import cached
from skvision._runtime.docstrings import documented
from skvision._runtime.parallel.threads import Team
from skvision._runtime.text import first_few, printable, table
from skvision._runtime.types import Array, Auto
from skvision._runtime.validation import refuse_missing
from skvision.checking._copies.scan import Scan, scan_images
from skvision.checking._copies.search import Copies, group_copies, without_look_alikes
from skvision.checking._duplicates import NEAR_SEARCH_LIMIT, reading_key
from skvision.checking._findings import Entry, Finding, mixes_labels, sets_of_copies, shared_groups
from skvision.checking._groups import hidden_groups
from skvision.checking._sizes import describe_size_accuracy, size_accuracy
from skvision.images import (
    ImageBatch,
    Item,
    as_images,
    is_path,
    read_header,
    to_array,
    why_unusable,
)

FurtherPart: TypeAlias = (
    tuple[ImageBatch, ArrayLike] | tuple[ImageBatch, ArrayLike, ArrayLike | None]
)

_LISTED_SETS = 20
_LISTED_NAMES = 5


class Duplicate(NamedTuple):
    """Images that are copies of each other."""

    names: list[str]
    labels: list[Hashable]
    crosses_split: bool


@dataclass(frozen=True, repr=False)
class DataCheck:
    """What `check_dataset` found. It prints as a report.

    Attributes
    ----------
    class_counts : dict
        For each label, the number of its images in each of `parts`. Images
        without a label are counted under None.
    sizes, modes : collections.Counter
        Of (height, width), and of Pillow's modes or the arrays' dtypes.
    unreadable : list of str
        A message for each image that cannot be decoded, or holds NaN or no-data values.
    duplicates : list of named tuples
        ``names``, ``labels`` and ``crosses_split`` of each set of identical images.
    size_accuracy : float
        The mean per-class accuracy of a decision tree that sees only heights and widths.
    near_duplicates : list of named tuples, or None
        ``names``, ``labels`` and ``crosses_split`` of each set that holds an altered copy. None if
        they were not sought.
    parts : tuple of str
        Those of "train", "val", "test" and "unlabelled" that were given.
    findings : sequence of named tuples
        The unreadable images, the sets of copies and of look-alikes, and the groups in several
        parts or in the paths, in one form: ``kind``, ``message``, and ``images``, each with its
        ``part``, its ``position`` there, its ``name`` and its ``label``.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision.datasets import check_dataset
    >>> check_dataset(np.zeros((2, 8, 8)), ["a", "b"]).duplicates[0].labels
    ['a', 'b']
    """

    class_counts: dict[Hashable, list[int]]
    sizes: Counter[tuple[int, int]]
    modes: Counter[str]
    unreadable: list[str]
    duplicates: list[Duplicate]
    size_accuracy: float
    near_duplicates: list[Duplicate] | None = None
    parts: tuple[str, ...] = ("train", "test")
    findings: Sequence[Finding] = ()

    def __repr__(self) -> str:
        sizes = ", ".join(f"{h}x{w} ({n})" for (h, w), n in self.sizes.most_common(4))
        lines = [
            f"{headline(self)}\n",
            table(class_table(self)),
            f"\nSizes (height x width): {len(self.sizes)} different; most often {sizes}",
            "Modes: " + ", ".join(f"{mode} ({n})" for mode, n in self.modes.most_common()),
            f"Unreadable files: {len(self.unreadable)}",
            *(f"  {printable(problem)}" for problem in self.unreadable),
            f"Duplicates: {count_sets(self.duplicates, 'identical')}",
            *_list_sets(self.duplicates, " = "),
            f"Near-duplicates: {count_sets(self.near_duplicates, 'altered')}",
            *_list_sets(self.near_duplicates or [], " ~ "),
            *_list_look_alikes([found for found in self.findings if found.kind == "look-alike"]),
            *(f"Warning: {text[0].lower()}{text[1:]}" for text in self.warnings),
        ]
        return "\n".join(lines)

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the data set as a whole."""
        labelled = [sum(counts) for label, counts in self.class_counts.items() if label is not None]
        if not labelled:
            return []
        text = describe_size_accuracy(self.size_accuracy, len(labelled), sum(labelled))
        texts = [text] if text else []
        if shared := [found for found in self.findings if found.kind == "shared group"]:
            parts = {image.part for group in shared for image in group.images}
            where = "more than one part"
            if len(parts) == 2:
                where = f"both the {' and the '.join(sorted(parts, key=self.parts.index))} part"
            names = printable(first_few([group.message for group in shared]))
            texts.append(
                f"{len(shared):,} groups have images in {where}, which flatters every score: "
                f"{names}."
            )
        return texts + [found.message for found in self.findings if found.kind == "groups in paths"]


def headline(found: DataCheck) -> str:
    """How many images and classes there are."""
    total = sum(map(sum, found.class_counts.values()))
    return f"{total:,} images in {len(found.class_counts.keys() - {None})} classes"


def class_table(found: DataCheck) -> list[list[object]]:
    """A heading, and each class's counts."""
    rows: list[list[object]] = [
        ["(no label)" if label is None else label, *counts]
        for label, counts in found.class_counts.items()
    ]
    headings = list(found.parts) if len(rows[0]) > 2 else ["images"]
    return [["class", *headings], *rows]


def count_sets(sets: Sequence[Duplicate] | None, adjective: str) -> str:
    """Count sets of copies, and the harmful ones among them."""
    if sets is None:
        return (
            f"not sought. They are by default up to {NEAR_SEARCH_LIMIT:,} images, and always with "
            "--duplicates, or duplicates=True."
        )
    noun = "pairs" if all(len(copies.names) == 2 for copies in sets) else "sets"
    crossing = sum(copies.crosses_split for copies in sets)
    mixed = sum(mixes_labels(copies.labels) for copies in sets)
    return (
        f"{len(sets)} {adjective} {noun}, {crossing} across the split, "
        f"{mixed} with more than one label"
    )


def _list_sets(sets: Sequence[Duplicate], separator: str) -> list[str]:
    lines = []
    for names, labels, crosses_split in sets[:_LISTED_SETS]:
        marks = "[two labels] " if mixes_labels(labels) else ""
        if crosses_split:
            marks += "[across the split] "
        lines.append(f"  {marks}{printable(separator.join(names[:_LISTED_NAMES]))}")
    if len(sets) > _LISTED_SETS:
        lines.append(f"  and {len(sets) - _LISTED_SETS} more")
    return lines


def _list_look_alikes(sets: Sequence[Finding]) -> list[str]:
    if not sets:
        return []
    crossing = sum(alike.crosses_split for alike in sets)
    heading = (
        f"Look-alikes: {len(sets)} sets, {crossing} across the split. They differ in shading or in "
        "a mark, as parts of one design do, so they are no copies. Keep them."
    )
    unmarked = [_as_duplicate(alike)._replace(labels=[]) for alike in sets]
    return [heading, *_list_sets(unmarked, ", ")]


@documented()
def check_dataset(
    X: ImageBatch,
    y: ArrayLike,
    *,
    groups: ArrayLike | Literal[False] | None = None,
    val: FurtherPart | None = None,
    test: FurtherPart | None = None,
    unlabelled: ImageBatch | None = None,
    duplicates: bool | Auto = "auto",
    n_jobs: int | None = None,
    verbose: int = 0,
) -> DataCheck:
    """Decode every image, and look for unreadable files, copies, leaks and telltale sizes.

    Parameters
    ----------
    X : n_images images
        In any form.
    y : array-like of shape (n_images,)
        Their labels.
    groups : array-like of shape (n_images,) or False, optional
        Their groups, such as patients. By default, groups are sought in the paths. False says that
        the images are independent.
    val, test : (X, y) or (X, y, groups), optional
        Further parts, to find the pictures and the groups that several parts hold.
    unlabelled : images, optional
        A further part that has no labels.
    duplicates : bool or "auto", default="auto"
        Whether to look for near-duplicates; "auto" does so for up to 100,000 images in all.
        Identical images are always found.
    {n_jobs, verbose}

    Returns
    -------
    DataCheck
        The findings. It prints as a report.

    See Also
    --------
    find_duplicates : Which copies are found, and their numbers for use as groups.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision.datasets import check_dataset
    >>> digits = load_digits()
    >>> check_dataset(digits.images, digits.target).sizes
    Counter({(8, 8): 1797})
    """
    if duplicates not in ("auto", True, False):
        raise ValueError(f"duplicates must be 'auto', True or False; got {duplicates!r}.")
    given = {"train": (X, y, None if groups is False else groups), "val": val, "test": test}
    parts: dict[str, tuple[ImageBatch, ArrayLike | None, ArrayLike | None]] = {}
    for name, part in given.items():
        if part is not None:
            refuse_missing(part[1], "y" if name == "train" else f"{name}'s y")
            parts[name] = part[0], part[1], part[2] if len(part) == 3 else None
    if unlabelled is not None:
        parts["unlabelled"] = unlabelled, None, None
    items: list[Item] = []
    entries: list[Entry] = []
    owners: list[object] = []
    for name, (batch, labels, part_groups) in parts.items():
        images = as_images(batch).items
        items.extend(images)
        entries.extend(_entries(name, images, labels))
        owners.extend(_groups(name, len(images), part_groups))

    near = len(items) <= NEAR_SEARCH_LIMIT if duplicates == "auto" else bool(duplicates)
    batches = [to_array(batch) for batch, _, _ in parts.values()]

    def examine() -> tuple[list[Scan], list[str], Copies, Array]:
        with Team(n_jobs) as team:
            scans = scan_images(items, near, team, verbose)
            # A comparison of the same images will find this entry.
            key = partial(reading_key, "copies" if near else "identical", batches)
            copies = cached(key, partial(group_copies, scans, team, verbose))
            true_copies = without_look_alikes(scans, copies, team, verbose)
            readable = [item for item, scan in zip(items, scans, strict=True) if not scan.error]
            modes = team.map(_mode, readable)
        return [replace(scan, sketch=None) for scan in scans], modes, copies, true_copies

    scans, modes, copies, true_copies = cached(
        partial(reading_key, f"check {near}", batches), examine
    )
    unreadable = [
        Finding("unreadable", [entry], problem)
        for item, entry, scan in zip(items, entries, scans, strict=True)
        if (problem := _problem(item, entry, scan))
    ]
    identical = sets_of_copies("identical", entries, copies.identical, np.arange(len(items)))
    altered = sets_of_copies("near-duplicate", entries, true_copies, copies.identical)
    alike = sets_of_copies("look-alike", entries, copies.groups, true_copies)
    grouped = shared_groups(entries, owners)
    given_labels = [str(entry.label) for entry in entries if entry.label is not None]
    if groups is None and (advice := hidden_groups(items[: len(given_labels)], given_labels)):
        grouped.append(Finding("groups in paths", [], advice))

    read = [(entry, scan) for entry, scan in zip(entries, scans, strict=True) if not scan.error]
    sizes = np.array([scan.size for entry, scan in read if entry.label is not None])
    known = [str(entry.label) for entry, _ in read if entry.label is not None]
    return DataCheck(
        class_counts=_class_counts(entries, list(parts)),
        sizes=Counter(scan.size for _, scan in read),
        modes=Counter(modes),
        unreadable=[finding.message for finding in unreadable],
        duplicates=list(map(_as_duplicate, identical)),
        size_accuracy=size_accuracy(sizes, known),
        near_duplicates=list(map(_as_duplicate, altered)) if near else None,
        parts=tuple(parts),
        findings=[*unreadable, *identical, *altered, *alike, *grouped],
    )


def _entries(part: str, images: Array, y: ArrayLike | None) -> list[Entry]:
    labels = np.full(len(images), None) if y is None else np.asarray(y)
    if labels.shape not in ((len(images),), (len(images), 1)):
        raise ValueError(f"There are {len(images)} images, but labels of shape {labels.shape}.")
    noun = "image" if part == "train" else f"{part} image"
    return [
        Entry(part, index, os.fspath(item) if is_path(item) else f"{noun} {index}", label)
        for index, (item, label) in enumerate(zip(images, labels.ravel().tolist(), strict=True))
    ]


def _groups(part: str, count: int, groups: ArrayLike | None) -> list[object]:
    if groups is None:
        return [None] * count
    refuse_missing(groups, "groups" if part == "train" else f"{part}'s groups")
    if np.shape(groups) != (count,):
        raise ValueError(f"There are {count} images, but groups of shape {np.shape(groups)}.")
    return list(np.asarray(groups).tolist())


def _mode(item: Item) -> str:
    """Pillow's mode, or an array's dtype and channels."""
    if isinstance(item, np.ndarray):
        return f"{item.dtype} x {item.shape[2]}"
    return read_header(item).mode


def _problem(item: Item, entry: Entry, scan: Scan) -> str | None:
    """Why an image cannot be used, with its name. Decoding has already judged all but arrays."""
    problem = why_unusable(item) if isinstance(item, np.ndarray) else scan.error
    if problem is None:
        return None
    return str(problem) if is_path(item) else f"{entry.name}: {problem}"


def _class_counts(entries: Sequence[Entry], parts: list[str]) -> dict[Hashable, list[int]]:
    counts: dict[Hashable, list[int]] = defaultdict(lambda: [0] * len(parts))
    for entry in entries:
        counts[entry.label][parts.index(entry.part)] += 1
    return dict(sorted(counts.items(), key=lambda item: (item[0] is None, item[0])))


def _as_duplicate(copies: Finding) -> Duplicate:
    names = [image.name for image in copies.images]
    return Duplicate(names, [image.label for image in copies.images], copies.crosses_split)
