"""Checking a data set for problems that would invalidate an experiment."""

import os
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skvision._runtime.cache.store import cached
from skvision._runtime.docstrings import documented
from skvision._runtime.parallel.threads import Team
from skvision._runtime.targets import TARGET_KINDS, TargetKind
from skvision._runtime.text import first_few, printable, table
from skvision._runtime.types import Array, Auto
from skvision._runtime.validation import check_choice, refuse_missing
from skvision.checking._copies.scan import Scan, scan_images
from skvision.checking._copies.search import Copies, group_copies, without_look_alikes
from skvision.checking._duplicates import NEAR_SEARCH_LIMIT, reading_key
from skvision.checking._findings import Entry, Finding, mixes_labels, sets_of_copies, shared_groups
from skvision.checking._groups import hidden_groups
from skvision.checking._patients import patient_groups
from skvision.checking._sizes import describe_size_accuracy, size_accuracy
from skvision.checking._targets import FORMS, NO_LABEL, Targets, kind_of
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
_FEWEST_EXAMPLES = 5  # of a label, so that each of five folds can have one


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
        The number of images in each of `parts`, for each class or label, or for up to nine ranges
        of a number. Images that have none of several labels are counted under "(none)", and
        unlabelled ones under None.
    sizes, modes : collections.Counter
        The number of images with each (height, width), and with each Pillow mode or array dtype.
    unreadable : list of str
        A message for each image that cannot be decoded, or holds NaN or no-data values.
    duplicates : list of named tuples
        ``names``, ``labels`` and ``crosses_split`` of each set of identical images.
    size_accuracy : float
        The balanced accuracy of a decision tree that predicts the stratum from height and width.
    near_duplicates : list of named tuples, or None
        ``names``, ``labels`` and ``crosses_split`` of each set that holds an altered copy. None if
        they were not searched for.
    parts : tuple of str
        Those of "train", "val", "test" and "unlabelled" that were given.
    findings : sequence of named tuples
        The unreadable images, the sets of duplicates and of look-alikes, the groups that cross a
        split or appear in the paths, and rare labels. Each has a ``kind``, a ``message`` and
        ``images``. An image has a ``part``, a ``position`` in it, a ``name`` and a ``label``.
        Several labels are joined, as in "rust|scab".
    target : {"class", "labels", "number"}
        The kind of target.
    strata : collections.Counter
        The number of images in each stratum: their class, their rarest label, or their range.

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
    target: TargetKind = "class"
    strata: Counter[Hashable] | None = None

    def __repr__(self) -> str:
        sizes = ", ".join(f"{h}x{w} ({n})" for (h, w), n in self.sizes.most_common(4))
        others = f" and {len(self.sizes) - 4:,} more" * (len(self.sizes) > 4)
        lines = [
            f"{headline(self)}\n",
            table(class_table(self)),
            f"\nSizes (height x width): {sizes}{others}",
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
        strata = _stratum_sizes(self)
        text = describe_size_accuracy(self.size_accuracy, len(strata), sum(strata), self.target)
        texts = [text] if text else []
        if shared := [found for found in self.findings if found.kind == "shared group"]:
            parts = {image.part for group in shared for image in group.images}
            where = "more than one part"
            if len(parts) == 2:
                where = f"both the {' and the '.join(sorted(parts, key=self.parts.index))} part"
            names = printable(first_few([group.message for group in shared]))
            texts.append(
                f"{len(shared):,} groups have images in {where}, which inflates every score: "
                f"{names}."
            )
        return texts + [found.message for found in self.findings if not found.images]


def _stratum_sizes(found: DataCheck) -> list[int]:
    if found.strata is None:  # pickled by version 1, which knew only classes
        return [sum(counts) for label, counts in found.class_counts.items() if label is not None]
    return list(found.strata.values())


def headline(found: DataCheck) -> str:
    """How many images there are, and what their target is."""
    total = sum(_stratum_sizes(found)) + sum(found.class_counts.get(None, ()))
    count = len(found.class_counts.keys() - {None, NO_LABEL})
    return f"{total:,} images {FORMS[found.target].headline.format(count)}"


def class_table(found: DataCheck) -> list[list[object]]:
    """A heading, and each class's counts."""
    rows: list[list[object]] = [
        ["(no label)" if label is None else label, *counts]
        for label, counts in found.class_counts.items()
    ]
    headings = list(found.parts) if len(rows[0]) > 2 else ["images"]
    return [[FORMS[found.target].heading, *headings], *rows]


def count_sets(sets: Sequence[Duplicate] | None, adjective: str) -> str:
    """Count sets of copies, and the harmful ones among them."""
    if sets is None:
        return (
            f"not searched for. By default the search runs on up to {NEAR_SEARCH_LIMIT:,} images. "
            "To force it, pass --duplicates (duplicates=True)."
        )
    noun = "pairs" if all(len(copies.names) == 2 for copies in sets) else "sets"
    crossing = sum(copies.crosses_split for copies in sets)
    mixed = sum(mixes_labels(copies.labels) for copies in sets)
    return (
        f"{len(sets)} {adjective} {noun}, {crossing} across the split, "
        f"{mixed} with conflicting labels"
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
        "a mark, as parts of one design do, so they are not duplicates. Keep them."
    )
    unmarked = [_as_duplicate(alike)._replace(labels=[]) for alike in sets]
    return [heading, *_list_sets(unmarked, ", ")]


@documented()
def check_dataset(
    X: ImageBatch,
    y: ArrayLike,
    *,
    target: TargetKind | None = None,
    target_names: Sequence[object] | None = None,
    groups: ArrayLike | Literal[False] | None = None,
    val: FurtherPart | None = None,
    test: FurtherPart | None = None,
    unlabelled: ImageBatch | None = None,
    duplicates: bool | Auto = "auto",
    n_jobs: int | None = None,
    verbose: int = 0,
) -> DataCheck:
    """Decode every image, and look for unreadable files, duplicates, leaks and informative sizes.

    Parameters
    ----------
    X : n_images images
        In any form.
    y : array-like of shape (n_images,) or (n_images, n_labels)
        Their classes, an indicator matrix of several labels, or numbers.
    target : {"class", "labels", "number"}, optional
        What `y` is. By default a matrix is several labels, and fractions are numbers.
    target_names : sequence, optional
        The names of several labels. By default they are a DataFrame's columns, or 0, 1, 2, ...
    groups : array-like of shape (n_images,) or False, optional
        Their groups, such as patients. By default they are the PatientID of DICOM files, or are
        looked for in the paths. False declares the images independent.
    val, test : (X, y) or (X, y, groups), optional
        The validation and test sets, to find images and groups that cross a split.
    unlabelled : images, optional
        More images to check, which have no labels.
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
    find_duplicates : Number the sets of duplicates, for use as groups.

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
    check_choice("target", target, (*TARGET_KINDS, None))
    given = {"train": (X, y, None if groups is False else groups), "val": val, "test": test}
    parts: dict[str, tuple[ImageBatch, ArrayLike | None, ArrayLike | None]] = {}
    for name, part in given.items():
        if part is not None:
            refuse_missing(part[1], "y" if name == "train" else f"{name}'s y")
            parts[name] = part[0], part[1], part[2] if len(part) == 3 else None
    if unlabelled is not None:
        parts["unlabelled"] = unlabelled, None, None
    images = {name: as_images(batch).items for name, (batch, _, _) in parts.items()}
    items: list[Item] = [item for batch in images.values() for item in batch]
    kind = target or kind_of(y)
    labelled = [(it, len(images[name])) for name, (_, it, _) in parts.items() if it is not None]
    targets = FORMS[kind].read(labelled, target_names)
    entries = _entries(images, targets.labels)
    group_ids = [
        it for name, part in parts.items() for it in _groups(name, len(images[name]), part[2])
    ]
    if groups is None and not any(group_ids) and (patients := patient_groups(items)):
        group_ids = patients[0].tolist()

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
    grouped = shared_groups(entries, group_ids)
    strata = list(map(str, targets.strata))
    is_ungrouped = groups is None and len(set(group_ids)) in (1, len(group_ids))
    sets, names = targets.counted_in, [entry.part for entry in entries]
    if is_ungrouped and (
        advice := hidden_groups(items[: len(strata)], strata, label_sets=sets, parts=names)
    ):
        grouped.append(Finding("groups in paths", [], advice))
    counts = _counts(entries, targets, list(parts))
    rare = _rare_labels(counts, targets.rows, len(images["train"])) if kind == "labels" else []

    read = [row for row in range(len(strata)) if not scans[row].error]
    sizes = np.array([scans[row].size for row in read])
    return DataCheck(
        class_counts=counts,
        sizes=Counter(scan.size for scan in scans if not scan.error),
        modes=Counter(modes),
        unreadable=[finding.message for finding in unreadable],
        duplicates=list(map(_as_duplicate, identical)),
        size_accuracy=size_accuracy(sizes, [strata[row] for row in read]),
        near_duplicates=list(map(_as_duplicate, altered)) if near else None,
        parts=tuple(parts),
        findings=[*unreadable, *identical, *altered, *alike, *grouped, *rare],
        target=kind,
        strata=Counter(targets.strata),
    )


def _entries(images: dict[str, Array], labels: Sequence[Hashable]) -> list[Entry]:
    """An entry for each image of each part. The unlabelled ones come last."""
    entries, remaining = [], iter(labels)
    for part, items in images.items():
        noun = "image" if part == "train" else f"{part} image"
        for index, item in enumerate(items):
            name = os.fspath(item) if is_path(item) else f"{noun} {index}"
            entries.append(Entry(part, index, name, next(remaining, None)))
    return entries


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
    """Why an image cannot be used, with its name. Only arrays were not checked by decoding."""
    problem = why_unusable(item) if isinstance(item, np.ndarray) else scan.error
    if problem is None:
        return None
    return str(problem) if is_path(item) else f"{entry.name}: {problem}"


def _counts(entries: list[Entry], targets: Targets, parts: list[str]) -> dict[Hashable, list[int]]:
    counts = {row: [0] * len(parts) for row in targets.rows}
    remaining = iter(targets.counted_in)
    for entry in entries:
        for row in next(remaining, [None]):
            counts.setdefault(row, [0] * len(parts))[parts.index(entry.part)] += 1
    return counts


def _rare_labels(
    counts: dict[Hashable, list[int]], labels: Sequence[Hashable], total: int
) -> list[Finding]:
    """The labels with too few positive or too few negative training images."""
    rare = [
        f"{label} ({counts[label][0]:,} of {total:,})"
        for label in labels
        if not _FEWEST_EXAMPLES <= counts[label][0] <= total - _FEWEST_EXAMPLES
    ]
    text = (
        f"Some labels have fewer than {_FEWEST_EXAMPLES} positive or negative training images, so "
        f"their scores will be unreliable: {first_few(rare, 10)}."
    )
    return [Finding("rare labels", [], text)] if rare else []


def _as_duplicate(copies: Finding) -> Duplicate:
    names = [image.name for image in copies.images]
    return Duplicate(names, [image.label for image in copies.images], copies.crosses_split)
