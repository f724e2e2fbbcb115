"""What every reader is given (a `Reading`) and returns (a `Listing`)."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from skvision._runtime.targets import TARGET_KINDS, TargetKind
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Seed, StrPath
from skvision._runtime.validation import check_choice, check_integer
from skvision.datasets._numbers import are_quantities
from skvision.datasets._spellings import spelling
from skvision.datasets._walk import ENDINGS, below
from skvision.datasets._words import SPLITS, split_named, words

OnError: TypeAlias = Literal["raise", "skip"] | None
Column: TypeAlias = str | int | None

NO_LABEL = "\n"  # in a listing, an image with none of the labels; "" is a missing label
_MANY = 10  # held-out rows; this many with a single label are taken for placeholders


class UnlabelledError(ValueError):
    """There are images, but no labels. That is allowed in a test split."""


def option(name: str) -> str:
    """How a message names an argument, for Python and for the command line."""
    flag = "images" if name == "image_folder" else name.replace("_", "-")
    return f"{name}= (--{flag})"


def target_option(kind: TargetKind) -> str:
    """The same for one value of `target`."""
    return f"target={kind!r} (--target {kind})"


def join_labels(labels: Iterable[str]) -> str:
    """One image's labels as a single text, a line for each. No label has a line break."""
    return "\n".join(labels) or NO_LABEL


def split_labels(text: str) -> list[str]:
    """Undo `join_labels`."""
    return [label for label in text.split("\n") if label]


@dataclass(frozen=True)
class Reading:
    """The user's arguments for reading the data. See `load_splits`."""

    target: TargetKind | None = None
    label_names: tuple[str, ...] = ()  # of a model with several labels, in the order of its columns
    quantity: tuple[str, str] | None = None  # the heading and unit of a model's number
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
    groups: bool = True  # False declares the images independent

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick the fields out of a loader's ``locals()``, or out of a command's flags."""
        return cls(**{it.name: arguments[it.name] for it in fields(cls) if it.name in arguments})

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
                raise ValueError(f"{role}_pattern is not a regular expression: {error}.") from None
            if not has_group:
                raise ValueError(f"{role}_pattern needs parentheses around the {role}: {pattern}")

    @property
    def endings(self) -> tuple[str, ...]:
        """The extensions of the files that count."""
        if self.extension is None:
            return ENDINGS
        return tuple("." + end.strip("*. ").lower() for end in self.extension.split(","))

    @property
    def wants_labels(self) -> bool:
        """Whether the user or the model says that an image may have several labels."""
        return self.target == "labels" or bool(self.label_names)

    @property
    def looks_for_groups(self) -> bool:
        """Whether the user has neither named the groups nor declared the images independent."""
        return self.groups and self.group_column is None and self.group_pattern is None

    @property
    def names_columns(self) -> bool:
        """Whether the user has named a column, and so expects a table."""
        columns = (self.file_column, self.label_column, self.group_column, self.split_column)
        return any(column is not None for column in columns)


@dataclass
class Listing:
    """Labelled images, with notes on how they were read."""

    root: Path  # patterns are searched in the paths below it
    X: Array
    y: Array  # one entry for each image, until `read_targets` gives it its final form
    groups: Array | None = None
    splits: Array | None = None  # from a table's split column, or from folders such as cat/test
    table: Path | None = None
    lines: Array | None = None  # each image's line in the table
    headings: list[str] = field(default_factory=list)  # of the label column, or of each label's
    may_have_decimal_commas: bool = False  # as in a table with semicolons
    label_guessed: bool = False  # the column was chosen only because no other was left
    folder_of: dict[str, str] = field(default_factory=dict)  # each table label's class folder
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # other columns, by file
    notes: list[str] = field(default_factory=list)  # phrases that describe how it was read
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each

    def take(self, rows: Array) -> Self:
        """Select some images. The notes and reasons are shared, not copied."""
        arrays = {name: it for name, it in vars(self).items() if isinstance(it, np.ndarray)}
        return replace(self, **{name: it[rows] for name, it in arrays.items()})  # type: ignore[arg-type]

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


def is_placeholder(split: Listing, train: Listing) -> bool:
    """Whether a split has only placeholders for labels: test/unknown, all -1, or another column."""
    labels, known = (set(map(spelling, set(it.y.tolist()))) for it in (split, train))
    if labels & known:
        return split.table is not None and len(labels) == 1 < len(known) and len(split.y) >= _MANY
    is_other_column = split.label_guessed and split.headings != train.headings
    from_elsewhere = split.table is not None and (train.table is None or is_other_column)
    return len(labels) == 1 or (from_elsewhere and split.table != train.table)


def with_splits_in_names(listing: Listing) -> Listing:
    """Assign splits if most paths name theirs, as cat/train_1.png and cat/cat_test/2.png do.

    A few such names prove nothing: test.png may be any image.
    """

    def split(row: int) -> str | None:
        path, label = below(listing.root, listing.X[row]), words(str(listing.y[row]))
        rest = " ".join(it for it in words(path) if it not in label)
        return split_named(rest) or split_named(path)

    rows = range(len(listing.X))
    sample = [split(row) for row in rows[:: 1 + len(rows) // 200]]
    is_divided = listing.splits is not None and np.any(listing.splits != "train")
    if is_divided or "train" not in sample or 2 * sample.count(None) >= len(sample):
        return listing
    splits = np.array([it if (it := split(row)) in SPLITS else "train" for row in rows], object)
    shared = set(listing.y[splits != "train"]) & set(listing.y[splits == "train"])
    if shared or are_quantities(set(listing.y)):
        listing.splits = splits
        listing.notes.append("splits from the images' names")
    return listing


def by_column(listing: Listing) -> dict[str, Listing]:
    """Divide the images as `listing.splits` says. A lone split is the train split."""
    if listing.splits is None:
        return {"train": listing}
    listing = listing.without(listing.splits == "unlabelled", "in a split without labels")
    if not np.any(listing.splits == "train"):  # only the held-out images are marked
        listing.splits = np.where(listing.splits == "", "train", np.asarray(listing.splits))
    listing = listing.without(np.asarray(listing.splits == ""), "in no split")
    found = [split for split in SPLITS if np.any(listing.splits == split)]
    if len(found) < 2:
        return {"train": listing}
    if "train" not in found:
        raise ValueError(
            f"{listing.table or listing.root} has a val and a test split, but no train split. "
            "Mark the training images as train, or load one split by itself."
        )
    splits = {split: listing.take(np.asarray(listing.splits == split)) for split in found}
    for split in found[1:]:
        if is_placeholder(splits[split], splits["train"]):
            listing.without(np.asarray(listing.splits == split), "in a split without labels")
            del splits[split]
    return splits
