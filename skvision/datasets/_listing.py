"""What every reader is given and gives back, and the last steps that they all share."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np
from sklearn.utils import Bunch, check_random_state

from skvision._runtime.messages import note, warn
from skvision._runtime.parallel.threads import Team
from skvision._runtime.targets import TARGET_KINDS, TargetKind, check_numbers
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Seed, StrPath
from skvision._runtime.validation import check_choice, check_integer
from skvision.datasets._dicom import add_patient_groups
from skvision.datasets._loaders import labelled
from skvision.datasets._spellings import merge_spellings, spelling
from skvision.datasets._walk import ENDINGS, below
from skvision.datasets._words import PARTS, part_named, words
from skvision.images import why_unusable

OnError: TypeAlias = Literal["raise", "skip"] | None
Column: TypeAlias = str | int | None

_MANY = 10  # held-out rows; so many with one label are a sample submission


class UnlabelledError(ValueError):
    """There are images, but no labels to be had. A test part may well be so."""


def option(name: str) -> str:
    """An argument as a message names it, for Python and for the command line."""
    flag = "images" if name == "image_folder" else name.replace("_", "-")
    return f"{name}= (--{flag})"


@dataclass(frozen=True)
class Reading:
    """What the user said about how to read the data. See `load_splits`."""

    target: TargetKind | None = None
    label_names: tuple[str, ...] = ()  # of a model with several labels, in the order of its columns
    file_column: Column = None
    label_column: Column = None
    group_column: Column = None
    split_column: Column = None
    image_folder: StrPath | None = None
    encoding: str | None = None
    label_pattern: str | None = None
    group_pattern: str | None = None
    extension: str | None = None
    max_per_class: int | None = None
    random_state: Seed = 0
    on_error: OnError = None
    groups: bool = True  # False is the user's word that the images are independent

    def __post_init__(self) -> None:
        check_choice("target", self.target, (*TARGET_KINDS, None))
        check_choice("on_error", self.on_error, ("raise", "skip", None))
        if self.max_per_class is not None:
            check_integer("max_per_class", self.max_per_class)
        if not set(self.endings) <= set(ENDINGS):
            raise ValueError(f"extension must be among {', '.join(ENDINGS)}; got {self.extension}.")
        if not self.groups and (self.group_column, self.group_pattern) != (None, None):
            raise ValueError(
                f"Give groups=False (--no-groups), or else {option('group_column')} or "
                f"{option('group_pattern')}, but not both."
            )
        for role in ("label", "group"):
            pattern = getattr(self, f"{role}_pattern")
            if pattern is None:
                continue
            if getattr(self, f"{role}_column") is not None:
                raise ValueError(f"Give {role}_pattern or {role}_column, but not both.")
            try:
                has_group = re.compile(pattern).groups > 0
            except re.error as error:
                raise ValueError(f"{role}_pattern is no regular expression: {error}.") from None
            if not has_group:
                raise ValueError(f"{role}_pattern needs parentheses around the {role}: {pattern}")

    @property
    def endings(self) -> tuple[str, ...]:
        """The extensions of the files that count."""
        if self.extension is None:
            return ENDINGS
        return tuple("." + end.strip("*. ").lower() for end in self.extension.split(","))

    @property
    def names_columns(self) -> bool:
        """Whether the user has a table in mind."""
        columns = (self.file_column, self.label_column, self.group_column, self.split_column)
        return any(column is not None for column in columns)


@dataclass
class Listing:
    """Labelled images, and what there is to say about how they were read."""

    root: Path  # patterns are searched in the paths below it
    X: Array
    y: Array
    groups: Array | None = None
    parts: Array | None = None  # from a table's split column, or from folders such as cat/test
    table: Path | None = None
    label_guessed: bool = False  # the column had no telling name, but was the only one
    folder_of: dict[str, str] = field(default_factory=dict)  # for each label of a table that agrees
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # a table's others, by file
    notes: list[str] = field(default_factory=list)  # phrases that describe how it was read
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each

    def take(self, rows: Array) -> Self:
        """Some of the images. The notes and reasons are shared, not copied."""
        groups, parts = (None if a is None else a[rows] for a in (self.groups, self.parts))
        return replace(self, X=self.X[rows], y=self.y[rows], groups=groups, parts=parts)

    def without(self, rows: Array, reason: str) -> Self:
        """Leave out the files that a mask marks, and say why."""
        self.left_out.update(dict.fromkeys(self.X[rows].tolist(), reason))
        return self.take(~rows)


def from_paths(paths: Array, root: Path, role: str, pattern: str, skip: bool = False) -> Array:
    """Take each image's label or group from its path. With `skip`, "" marks one that has none."""
    search = re.compile(pattern).search
    names = [below(root, path) for path in paths.tolist()]
    values = np.array([(match[1] or "") if (match := search(n)) else "" for n in names], object)
    unmatched = [name for name, value in zip(names, values, strict=True) if not value]
    if unmatched and (not skip or len(unmatched) == len(names)):
        kind = UnlabelledError if role == "label" and len(unmatched) == len(names) else ValueError
        can_skip = role == "label" and len(unmatched) < len(names)
        cure = " To leave them out, pass on_error='skip' (--skip-bad)." if can_skip else ""
        raise kind(
            f"The {role} pattern '{pattern}' finds no {role} in {len(unmatched):,} of the "
            f"{len(names):,} paths below {root}: {first_few(unmatched)}.{cure}"
        )
    return values


def _readable(listing: Listing, on_error: OnError) -> Listing:
    with Team(None) as team:
        problems = team.map(why_unusable, listing.X.tolist())
    found = [problem for problem in problems if problem]
    count = f"In all, {len(found)} of {len(problems)} files are unreadable."
    if len(found) == len(problems):
        raise ValueError(f"{found[0]} {count}")
    if found and on_error == "raise":
        raise ValueError(
            f"{found[0]} {count} Mend or remove them, or skip them with on_error='skip' "
            "(--skip-bad)."
        )
    return listing.without(np.array([bool(problem) for problem in problems]), "unreadable")


def _sample(y: Array, most: int, random_state: Seed) -> Array:
    """The rows of up to `most` images of each class, in their first order."""
    chosen = defaultdict(list)
    for row in check_random_state(random_state).permutation(len(y)).tolist():
        chosen[y[row]].append(row)
    return np.sort([row for rows in chosen.values() for row in rows[:most]])


def _left_out_text(listing: Listing) -> str:
    folder = listing.root
    outside = (Path(name) for name in listing.left_out if not name.startswith(f"{folder}{os.sep}"))
    if beside := next((path for path in outside if path.parent in folder.parents[:3]), None):
        folder = beside.parent if beside.is_absolute() else folder  # another part, for one
    names = defaultdict(list)
    for path, reason in listing.left_out.items():
        names[reason].append(below(folder, path))
    kinds = "; ".join(f"{first_few(paths)} ({reason})" for reason, paths in names.items())
    return f"Left out {len(listing.left_out):,} of the entries in {folder}: {kinds}."


def is_placeholder(part: Listing, train: Listing) -> bool:
    """Whether a part's labels are none: test/unknown, a column of -1 or of 0, or another column."""
    labels, known = (set(map(spelling, set(it.y.tolist()))) for it in (part, train))
    if labels & known:
        return part.table is not None and len(labels) == 1 < len(known) and len(part.y) >= _MANY
    from_elsewhere = part.table is not None and (train.table is None or part.label_guessed)
    return len(labels) == 1 or (from_elsewhere and part.table != train.table)


def with_parts_in_names(listing: Listing) -> Listing:
    """Set images aside if most paths name their part, as cat/train_1.png and cat/cat_test/2.png do.

    A few such names prove nothing: test.png may be any picture.
    """

    def part(row: int) -> str | None:
        path, label = below(listing.root, listing.X[row]), words(str(listing.y[row]))
        return part_named(" ".join(it for it in words(path) if it not in label)) or part_named(path)

    rows = range(len(listing.X))
    sample = [part(row) for row in rows[:: 1 + len(rows) // 200]]
    is_divided = listing.parts is not None and np.any(listing.parts != "train")
    if is_divided or "train" not in sample or 2 * sample.count(None) >= len(sample):
        return listing
    parts = np.array([it if (it := part(row)) in PARTS else "train" for row in rows], object)
    if set(listing.y[parts != "train"]) & set(listing.y[parts == "train"]):
        listing.parts = parts
        listing.notes.append("parts from the images' names")
    return listing


def by_column(listing: Listing) -> dict[str, Listing]:
    """Divide the images as `listing.parts` says. A single part is the train part."""
    if listing.parts is None:
        return {"train": listing}
    listing = listing.without(listing.parts == "unlabelled", "in a part without labels")
    if not np.any(listing.parts == "train"):  # only the held-out images are marked
        listing.parts = np.where(listing.parts == "", "train", np.asarray(listing.parts))
    listing = listing.without(np.asarray(listing.parts == ""), "in no part")
    found = [part for part in PARTS if np.any(listing.parts == part)]
    if len(found) < 2:
        return {"train": listing}
    if "train" not in found:
        raise ValueError(
            f"{listing.table or listing.root} has a val and a test part, but no part to train on. "
            "Mark the images to train on as train, or load one part by itself."
        )
    parts = {part: listing.take(np.asarray(listing.parts == part)) for part in found}
    for part in found[1:]:
        if is_placeholder(parts[part], parts["train"]):
            listing.without(np.asarray(listing.parts == part), "in a part without labels")
            del parts[part]
    return parts


def training_part(listing: Listing, reading: Reading) -> Bunch:
    """For a loader of one part: the images that are not set aside for validation or testing."""
    parts = by_column(listing)
    for name in list(parts)[1:]:
        reason = f"in the {name} part, which load_splits returns"
        listing.left_out.update(dict.fromkeys(parts[name].X.tolist(), reason))
    return finish({"train": parts["train"]}, reading)["train"]


def _merge_spellings(listings: list[Listing]) -> None:
    for listing, y in zip(listings, merge_spellings([it.y for it in listings]), strict=True):
        listing.y = y
    grouped = [listing for listing in listings if listing.groups is not None]
    merged = merge_spellings([np.asarray(listing.groups) for listing in grouped], "group")
    for listing, groups in zip(grouped, merged, strict=True):
        listing.groups = groups


def finish(parts: dict[str, Listing], reading: Reading) -> dict[str, Bunch]:
    """Find the groups, merge spellings, take the sample, try the files, and say what is omitted."""
    for listing in parts.values():
        if listing.X.ndim == 1 and reading.group_pattern is not None:
            listing.groups = from_paths(listing.X, listing.root, "group", reading.group_pattern)
    _merge_spellings(list(parts.values()))
    done = {}
    for name, listing in parts.items():
        if reading.max_per_class is not None:
            count = len(listing.y)
            listing = listing.take(_sample(listing.y, reading.max_per_class, reading.random_state))
            if len(listing.y) < count:
                where = f" in {name}" if len(parts) > 1 else ""
                listing.notes.append(f"a sample of the {count:,} images{where}")
        if listing.X.ndim == 1 and reading.on_error is not None:
            listing = _readable(listing, reading.on_error)
        done[name] = listing
    add_patient_groups(list(done.values()), reading)

    for text in dict.fromkeys(_left_out_text(it) for it in done.values() if it.left_out):
        note(text)
    for name in list(done)[1:]:
        if new := set(done[name].y.tolist()) - set(done["train"].y.tolist()):
            warn(
                f"The {name} part has classes that the train part lacks: "
                f"{first_few(sorted(map(str, new)))}."
            )
    is_number = reading.target == "number"
    return {
        name: labelled(
            p.X,
            check_numbers(p.y, len(p.y)) if is_number else p.y,
            False,
            ["target"] if is_number else None,
            "number" if is_number else "class",
            groups=p.groups,
            notes=p.notes,
            left_out=p.left_out,
        )
        for name, p in done.items()
    }
