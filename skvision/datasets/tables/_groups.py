"""Which column of a table marks images that belong together, such as one patient's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from skvision._runtime.types import Array
from skvision.checking import hidden_groups
from skvision.datasets._listing import Reading
from skvision.datasets._spellings import spelling
from skvision.datasets._targets import strata
from skvision.datasets._words import key, words
from skvision.datasets.tables._header import Table

_IDENTIFIER = "id|uid|uuid|instanceuid|no|nr|num|number|nummer|name|code|barcode|key|idx|index"
_SOURCES = (  # from the widest to the narrowest
    "patient|paciente|paziente|pat|subject|subj|sujet|participant|person|donor|proband|mrn"
    "|medicalrecord|individual|volunteer|animal|mouse",
    "case|study|accession|specimen|exam|visit|session",
    "slide|wsi|video|clip|series|sequence|seq|lesion",
)
_NAMES = [
    re.compile(f"(?:id|num|n)?({words})(?:s|en|e)?({_IDENTIFIER})?")
    for words in ("group|gruppe|samerow", *_SOURCES)
]
# Without "id", these often head a category: the kind of animal, or an MRI sequence such as T1.
_ALSO_CATEGORIES = {"animal", "mouse", "case", "study", "specimen", "exam", "visit", "session"}
_ALSO_CATEGORIES |= {"series", "sequence", "seq", "lesion"}
_FEW = 5  # numbered values, as T1 and T2, that are still categories
_MEASURES = {"width", "height", "w", "h", "size"}


def _rank(table: Table, i: int) -> int | None:
    """0 for a column "group", 1 for a patient, and more for what lies within one."""
    values = set(table.columns[i]) - {""}
    for rank, pattern in enumerate(_NAMES):
        if match := pattern.fullmatch(key(table.names[i])):
            are_numbered = len(values) > _FEW and all(re.search(r"\d", it) for it in values)
            return rank if match[2] or match[1] not in _ALSO_CATEGORIES or are_numbered else None
    return None


def names_groups(table: Table, i: int) -> bool:
    """Whether a column's heading names a patient, a slide or the like."""
    return _rank(table, i) is not None


def may_be_groups(table: Table, i: int) -> bool:
    """Whether a column holds identifiers of any kind, and so probably not the labels."""
    heading = words(table.names[i])
    return names_groups(table, i) or (len(heading) > 1 and heading[-1] in ("id", "uid"))


def _decides(one: list[str], other: list[str]) -> bool:
    """Whether rows that agree in one column, in any spelling, agree in the other."""
    pairs = {(spelling(a), spelling(b)) for a, b in set(zip(one, other, strict=True)) if a}
    return len(pairs) == len({first for first, _ in pairs})


def group_column(table: Table, free: list[int], labels: list[str]) -> int | None:
    """The column among `free` that names the widest source, unless it only renames the labels."""
    classes = set(labels) - {""}
    has_classes = len(classes) > 1 and 2 * len(classes) <= len(labels)
    named = {i: rank for i in free if (rank := _rank(table, i)) is not None}
    ranks = {i: named[i] for i in named if not (has_classes and _decides(labels, table.columns[i]))}
    for i in () if ranks else named:
        cells = table.columns[i]
        are_ids = all(re.search(r"\d", it) and it not in classes for it in set(cells))
        if named[i] and are_ids and labels and _decides(cells, labels):
            raise ValueError(
                f"Each class of {table.path} has a single {table.names[i]!r}, so no score could "
                "tell whether a model recognises the class or just that source. Add images from "
                "other sources. If identifying it is the task, pass --no-groups (groups=False)."
            )
    found = sorted(ranks, key=lambda i: (ranks[i], len(set(table.columns[i]))))
    if len(found) > 1 and [ranks[i] for i in found[:2]] == [0, 1]:
        # A "group" that divides a patient's images is a treatment or the like.
        is_wider = _decides(table.columns[found[1]], table.columns[found[0]])
        return found[0] if is_wider else found[1]
    return found[0] if found else None


def refuse_groups_in_frame(
    cells: Mapping[str, list[str]],
    images: Array,
    labels: list[str],
    splits: Sequence[tuple[Array, Array]] | None,
    numbers: Sequence[float],
) -> None:
    """Raise if a `DataFrame` has a column of groups that `splits`, or random folds, would divide.

    `cells` are its other columns as text, with "" where a value is missing. `numbers` are the
    values of a numeric target.
    """

    def is_cut(column: list[str]) -> bool:
        if splits is None:
            return len(set(filled := list(filter(None, column)))) < len(filled)
        sides = ([{column[row] for row in side} for side in split] for split in splits)
        return any(train & test - {""} for train, test in sides)

    cut = {name: it for name, it in cells.items() if len(set(it)) > 1 and is_cut(it)}
    table = Table(Path("X"), list(cut), list(cut.values()), list(range(len(labels))), [], None)
    if (found := group_column(table, list(range(len(cut))), labels)) is not None:
        name = table.names[found]
        raise ValueError(
            f"The column {name!r} seems to mark images that belong together, so a model could "
            f"score well just by recognising their source. Pass groups=X[{name!r}] to keep them "
            "together, or groups=False if the images are independent."
        )
    unused = {it: cut[it] for it in cut if not _MEASURES.intersection(words(it)[-1:])}
    if text := hidden_groups(
        images, labels, splits, columns=unused, in_paths=False, numbers=numbers
    ):
        raise ValueError(f"{text} With a DataFrame, pass that column as groups=.")


def repeating_columns(
    table: Table, unused: list[int], rows: Mapping[str, int]
) -> dict[str, dict[str, str]]:
    """Each file's cell in the columns that could mark groups. `rows` has each file's row."""
    return {
        table.names[i]: {path: table.columns[i][row] for path, row in rows.items()}
        for i in unused
        if len(set(table.columns[i])) < len(table.lines)
        and not _MEASURES.intersection(words(table.names[i])[-1:])
    }


def groups_in_columns(
    splits: Iterable[Bunch], columns: Iterable[Mapping[str, Mapping[str, str]]], reading: Reading
) -> str | None:
    """Describe any column that marks groups although its heading does not say so.

    If a heading has named the groups, look for wider ones, such as the patients' hospitals.
    """
    if not reading.looks_for_groups:
        return None
    cells: dict[str, dict[str, str]] = {}
    for of_table in columns:
        for name, by_file in of_table.items():
            cells.setdefault(name, {}).update(by_file)
    labels: dict[str, object] = {}
    sets: dict[str, Array] = {}
    numbers: dict[str, float] = {}
    split_of: dict[str, int] = {}
    seen: set[tuple[object, object]] = set()
    for index, split in enumerate(it for it in splits if it.data.ndim == 1):
        classes = strata(split.target, split.target_kind)
        for row in np.random.default_rng(0).permutation(len(split.data)).tolist():
            if split.groups is not None:
                # A patient's images look alike, which would make age or sex look like groups too.
                if (split.groups[row], classes[row]) in seen:
                    continue
                seen.add((split.groups[row], classes[row]))
            labels[split.data[row]], split_of[split.data[row]] = classes[row], index
            if split.target.ndim == 2:
                sets[split.data[row]] = split.target_names[split.target[row] == 1]
            elif split.target_kind == "number":
                numbers[split.data[row]] = split.target[row]
    if not cells and not seen:
        return None
    values = {}
    for name, by_file in cells.items():
        firsts: dict[object, str] = {}
        usual = {it: firsts.setdefault(spelling(it), it) for it in sorted(set(by_file.values()))}
        values[name] = [usual.get(by_file.get(path, ""), "") for path in labels]
    # Without groups, `compare` tests the paths itself, and knows the splits.
    y = list(map(str, labels.values()))
    text = hidden_groups(
        list(labels),
        y,
        columns=values,
        in_paths=bool(seen),
        label_sets=list(sets.values()),
        numbers=list(numbers.values()),
        parts=list(split_of.values()),
    )
    if text and seen:
        text += " To keep the groups that the table already has, name their column instead."
    return text
