"""Deciding, for all splits together, whether the labels are classes, several labels or numbers.

The readers leave each image's label as text. Here it becomes the `y` that estimators take.
"""

import re
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skvision._runtime.messages import note, warn
from skvision._runtime.targets import (
    MOST_GRADES,
    TargetKind,
    in_order,
    may_be_measurement,
    rarest_label,
)
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.datasets._label_sets import (
    are_many,
    copies_across_classes,
    split_cells,
    with_copies_merged,
)
from skvision.datasets._listing import Listing, Reading, option, split_labels, target_option
from skvision.datasets._numbers import are_quantities, missing_codes, read_numbers
from skvision.datasets._spellings import merge_spellings, spelling
from skvision.datasets._words import is_number, key

# Under the first headings any whole numbers are classes; under the second, only 0, 1, 2, ...
_CLASS_HEADING = re.compile(r"^(class|klasse|category|kategorie|species|breed|identity)(id)?$")
_LABEL_HEADING = re.compile(
    r"label|class|klasse|categ|kategor|target|choice|(id|code|type|^y|^column\d+)$"
)
_ID_HEADING = re.compile(r"id$|index|^n[or]$|^row|^unnamed")
_ANY_NUMBER_HEADING = re.compile(r"(label|target|value|number)s?|y|column\d+")
_QUANTILES = 10
_MOST_OPENED = 20_000  # files; among more, only those of the same name are compared unasked


class ReadTargets(NamedTuple):
    """The splits with `y` in its final form, its kind, and the names of its columns, if any."""

    splits: dict[str, Listing]
    kind: TargetKind
    names: list[str] | None = None
    unit: str = ""  # of a number, as its cells write it


def strata(y: Array, kind: TargetKind) -> Array:
    """What stands in for each image's class: its rarest label, or the decile of its number."""
    if kind == "labels":
        return rarest_label(y)
    if kind == "number" and len(np.unique(y)) > _QUANTILES:
        return np.searchsorted(np.quantile(y, np.arange(1, _QUANTILES) / _QUANTILES), y)
    return y


def _place(listing: Listing, row: int) -> str:
    """Where an image's label is written, for an error."""
    if listing.lines is not None:
        return f"{listing.table}, line {listing.lines[row]}"
    return str(listing.X[row]) if listing.X.ndim == 1 else f"{listing.root}, image {row}"


def _refuse_other_quantities(splits: dict[str, Listing], reading: Reading, unit: str) -> None:
    """Raise if the splits, or a model and its test set, may not measure the same thing."""
    learned, learned_unit = reading.quantity or ("target", unit)
    if unit != learned_unit and any(split.y.any() for split in splits.values()):
        raise ValueError(
            f"The model learned numbers with the unit {learned_unit!r}, but these have the unit "
            f"{unit!r}. Write them as in the training table."
        )
    headings = {key(it): it for it in chain([learned], *(p.headings for p in splits.values()))}
    specific = [it for name, it in headings.items() if not _ANY_NUMBER_HEADING.fullmatch(name)]
    if len(specific) > 1 and reading.label_column is None:
        cure = "name the column with --label-column" if reading.quantity else "head them alike"
        raise ValueError(
            f"The numbers for training are headed {specific[0]!r}, but those for testing "
            f"{specific[1]!r}. If they are the same quantity in the same unit, {cure}."
        )


def _numbers(splits: dict[str, Listing], reading: Reading) -> ReadTargets:
    places: dict[str, str] = {}
    for split in splits.values():
        for row, cell in enumerate(map(str, split.y.tolist())):
            places[cell] = places.get(cell) or _place(split, row)
    decimal = None if any(split.may_have_decimal_commas for split in splits.values()) else "."
    numbers, unit = read_numbers(places, decimal)
    if example := next((it for it in numbers if unit or re.search(r"[,' ]|\..*\.", it)), None):
        splits["train"].notes.append(f"{example!r} is read as {numbers[example]:.15g}")
    train = splits["train"]
    codes = missing_codes(numbers) if train.X.ndim == 1 else []
    if codes and reading.on_error != "skip":
        raise ValueError(
            f"{places[codes[0]]}: {codes[0]} lies apart from the other numbers, and may be a code "
            "for a missing value. To leave such images out, pass on_error='skip' (--skip-bad). "
            f"If it is a true value, write it as {numbers[codes[0]]:.2f}."
        )
    for name, split in splits.items():
        if codes:
            reason = f"with {first_few(codes)} for a missing value"
            splits[name] = split = split.without(np.isin(split.y.astype(str), codes), reason)
        split.y = np.array([numbers[str(cell)] for cell in split.y.tolist()])
    is_id = any(_ID_HEADING.search(key(name)) for name in train.headings)
    if is_id and reading.label_column is None and (np.diff(splits["train"].y) == 1).all():
        raise ValueError(
            f"The numbers in {train.table} only count its rows, as an ID does. Name the column to "
            "predict with label_column= (--label-column)."
        )
    _refuse_other_quantities(splits, reading, unit)
    return ReadTargets(splits, "number", train.headings[:1] or ["target"], unit)


def _refuse_measurements(train: Listing, classes: set[object]) -> None:
    """Raise if the classes may be values of a number, which a classifier would score as noise."""
    cells = sorted(map(str, classes))
    if len(cells) <= 2 or not are_quantities(cells):
        return
    headings = [key(name) for name in train.headings]
    are_codes = all(map(str.isdecimal, cells)) and (
        any(map(_CLASS_HEADING.search, headings))
        or (all(map(_LABEL_HEADING.search, headings)) and not may_be_measurement(cells))
    )
    if len(cells) > MOST_GRADES and not are_codes:
        raise ValueError(
            f"The labels in {train.table or train.root} are {len(cells):,} different numbers "
            f"({first_few(in_order(cells))}). Pass {target_option('number')} to predict the "
            f"number, or {target_option('class')} to make each one a class."
        )
    if train.X.ndim == 1 or train.y.dtype.kind == "f":
        note(
            f"The {len(cells)} different numbers are taken as classes. To predict a number "
            f"instead, pass {target_option('number')}."
        )


def _classes(
    splits: dict[str, Listing], sets: dict[str, list[str]], reading: Reading
) -> ReadTargets:
    for name, split in splits.items():
        if split.y.dtype != object:
            continue
        counts = np.array([len(sets[cell]) for cell in split.y.tolist()])
        if (counts > 1).any() or (not counts.all() and reading.on_error != "skip"):
            row = int((counts > 1).argmax() if (counts > 1).any() else counts.argmin())
            skip = "" if counts[row] else " To leave such images out, pass --skip-bad."
            raise ValueError(
                f"{_place(split, row)} has {'several labels' if counts[row] else 'no label'}, but "
                "a class is exactly one label. If an image may have any number of labels, pass "
                f"{target_option('labels')}.{skip}"
            )
        splits[name] = split = split.without(counts == 0, "without a label")
        split.y = np.array([sets[cell][0] for cell in split.y.tolist()], object)
    merged = merge_spellings([it.y for it in splits.values()])
    for split, y in zip(splits.values(), merged, strict=True):
        split.y = y
    if reading.target is None:
        classes = {label for split in splits.values() for label in split.y.tolist()}
        _refuse_measurements(splits["train"], classes)
    return ReadTargets(splits, "class")


def _labels(
    splits: dict[str, Listing], sets: dict[str, list[str]], reading: Reading
) -> ReadTargets:
    columns = [split.headings for split in splits.values() if len(split.headings) > 1]
    used = [it for split in splits.values() for cell in split.y.tolist() for it in sets[str(cell)]]
    lists = [list(reading.label_names), *columns, used]
    merged = merge_spellings([np.array(it, object) for it in lists], "label")
    usual = dict(zip(chain(*lists), chain(*merged), strict=True))
    headed, present = dict.fromkeys(chain(*merged[:-1])), set(merged[-1].tolist())
    present -= {it for it in present if spelling(it) == "none" and it not in headed}
    names = list(reading.label_names)
    if not names:
        others = in_order(present - headed.keys())
        others.sort(key=lambda it: "" if is_number(it) else it.casefold())
        names = [it for it in headed if it in present] + others
        if absent := [it for it in headed if it not in present]:
            note(f"No image has these labels, so they are left out: {first_few(absent)}.")
    if len(names) < 2:
        raise ValueError(
            f"Several labels need at least two names, but there is only {first_few(names)}. For "
            f"one label that is present or absent, pass {target_option('class')}."
        )
    if unknown := in_order(present.difference(names)):
        text = f"The model does not know these labels: {first_few(unknown)}."
        if present.isdisjoint(names):
            raise ValueError(f"{text} Its labels are {first_few(names, 8)}.")
        warn(f"{text} They are not scored.")
    index = {name: column for column, name in enumerate(names)}
    for split in splits.values():
        stated = {usual[it] for it in split.headings} if len(split.headings) > 1 else index
        if lacking := [name for name in names if name not in stated]:
            shared = f" Or name the labels that all tables share with {option('label_column')}."
            raise ValueError(
                f"{split.table or split.root} has no column for {first_few(lacking)}. Add a column "
                f"for each label.{'' if reading.label_names else shared}"
            )
        y = np.zeros((len(split.y), len(names)), np.int64)
        for row, cell in enumerate(split.y.tolist()):
            y[row, [index[usual[it]] for it in sets[str(cell)] if usual[it] in index]] = 1
        split.y = y
    return ReadTargets(splits, "labels", names)


def _with_folders_merged(splits: dict[str, Listing], reading: Reading) -> dict[str, Listing]:
    """Give an image that lies in several class folders all their labels, unless few images do."""
    copies = {
        name: copies_across_classes(split, not reading.wants_labels and len(split.X) > _MOST_OPENED)
        for name, split in splits.items()
        if split.table is None and split.X.ndim == 1
    }
    count = sum(map(len, copies.values()))
    total = sum(len(splits[name].X) for name in copies) - count
    if not count or not (reading.wants_labels or are_many(count, total)):
        return splits
    for name, found in () if reading.wants_labels else copies.items():
        files = [splits[name].X[rows].tolist() for it in found.values() for rows in it]
        renamed = [it for it in files if len({Path(path).name for path in it}) > 1]
        if 2 * len(renamed) > len(files):
            raise ValueError(
                f"{count:,} images lie in several class folders under different names, such as "
                f"{renamed[0][0]} and {renamed[0][1]}. Pass {target_option('labels')} to give "
                f"each the labels of all its folders, or {target_option('class')} to keep the "
                "conflicting copies."
            )
    note(f"{count:,} images lie in several class folders, and have the labels of all of them.")
    return splits | {
        name: with_copies_merged(splits[name], (rows for it in sets.values() for rows in it))
        for name, sets in copies.items()
    }


def read_targets(splits: dict[str, Listing], reading: Reading) -> ReadTargets:
    """Turn the splits' labels into classes, an indicator matrix or numbers."""
    if reading.target == "number":
        return _numbers(splits, reading)
    if reading.target != "class":
        splits = _with_folders_merged(splits, reading)
    known = {it for split in splits.values() if len(split.headings) > 1 for it in split.headings}
    sets: dict[str, list[str]] = {}
    cells: set[str] = set()  # those that may hold several labels; a folder's name is one class
    for split in splits.values():
        found = {str(cell): split_labels(str(cell)) for cell in set(split.y.tolist())}
        sets |= found
        if split.table is not None or reading.wants_labels:
            cells.update(chain(*found.values()))
        if any(len(labels) > 1 for labels in found.values()):  # then spaces do not separate too
            known.update(it for it in chain(*found.values()) if not re.search(r"[|;,\[{]", it))
    inner = split_cells(cells, known.union(reading.label_names), reading)
    for cell, labels in sets.items():
        sets[cell] = list(dict.fromkeys(it for label in labels for it in inner.get(label, [label])))
    has_several = reading.target is None and any(len(labels) > 1 for labels in sets.values())
    return (_labels if reading.wants_labels or has_several else _classes)(splits, sets, reading)
