"""What each column of a table holds.

One rule decides: a column that the user or the header names beats any guess from the cells, and a
guess that is not certain is a question.
"""

import re
from typing import NamedTuple

from skvision._runtime.text import first_few
from skvision.datasets._files import Files
from skvision.datasets._header import FILE_NAMES, LABEL_NAMES, Table, is_known_name
from skvision.datasets._listing import Reading, UnlabelledError, option
from skvision.datasets._walk import is_image_name
from skvision.datasets._words import PARTS, key, other_words, part_named, words

_GROUPS = {"group", "groups", "groupid"}
_SPLITS = {"split", "splits", "subset", "partition", "set", "dataset", "usage", "phase"}
_BELONG_TOGETHER = re.compile(
    "(id|num|n)?(patient|subject|participant|person|donor|case|lesion|slide|specimen|study|series|session"
    "|video|sequence|animal|mouse|individual|batch|plate|proband|gruppe|groupe|sujet)"
    "(s|en)?(id|no|nr|num|number|nummer|name|code)?"
)
TRUTH = {"1": True, "1.0": True, "1,0": True, "true": True, "wahr": True, "vrai": True}
TRUTH |= {"0": False, "0.0": False, "0,0": False, "false": False, "falsch": False, "faux": False}


def _file_column(table: Table, free: list[int], files: Files) -> int:
    """The column of file names. One flaw in it never makes another column take its place."""
    step = 1 + len(table.lines) // 200
    sample = {i: table.columns[i][::step] for i in free}
    sample = {i: cells for i, cells in sample.items() if "mask" not in words(table.names[i])}
    named = [i for i in sample if FILE_NAMES.fullmatch(key(table.names[i]))]
    with_extension = [i for i, cells in sample.items() if any(map(is_image_name, cells))]
    if len(certain := [i for i in named if i in with_extension]) == 1:
        return certain[0]

    found = {i: files.find(cells) for i, cells in sample.items()}
    distinct = {i: len({paths[0] for paths in found[i] if paths}) for i in sample}
    is_label = {i: any(key(table.names[i]) in names for names in LABEL_NAMES) for i in sample}
    fitting = [i for i in sample if distinct[i] and not is_label[i]]
    # Labels that happen to be numbers fit files too, but they repeat.
    likely = [i for i in fitting if 2 * distinct[i] > max(distinct.values())]
    candidates = (
        certain
        or [i for i in named if i in fitting]
        or with_extension
        or named
        or [i for i in likely if key(table.names[i]) == "id"]
        or likely
        or [i for i in sample if not is_label[i]][:1]
    )
    if len(candidates) == 1 and table.counts_rows(candidates[0]):
        # Row numbers fit 1.jpg, 2.jpg, ... by chance, so they need to be without a rival.
        rivals = [i for i in likely if distinct[i] >= 0.8 * distinct[candidates[0]]]
        candidates = sorted({*candidates, *with_extension, *rivals})
    rows = zip(*(found[i] for i in candidates), strict=True)
    agree = all(len({paths[0] for paths in row if len(paths) == 1}) <= 1 for row in rows)
    if not candidates or not agree:
        return table.only("file", candidates)
    # They say the same, as a name does beside its full path. Take the one that says it best.
    return max(candidates, key=lambda i: (i in with_extension, [*map(len, found[i])].count(1)))


def is_yes_or_no(cells: list[str]) -> bool:
    """Whether a column holds only 0 and 1, or true and false."""
    return all(cell.lower() in TRUTH for cell in set(cells))


def _split_column(table: Table, free: list[int]) -> int | None:
    """The column that says which part a row is in: by its cells, or a flag like "is_test"."""

    def names_parts(i: int) -> bool:
        name, values = table.names[i], set(table.columns[i]) - {""}
        if any(key(name) in names for names in LABEL_NAMES):
            return False
        if is_yes_or_no(table.columns[i]):  # "is_valid" may be about quality, so it is not certain
            return words(name)[:1] == ["is"] and part_named(name) in ("train", "test")
        if len(values) > 20:
            return False
        parts = {part_named(value) for value in values}
        if key(name) in _SPLITS:
            return bool(parts & set(PARTS))
        is_plain = any(not other_words(value) for value in values)
        return None not in parts and "train" in parts and len(parts) > 1 and is_plain

    candidates = [i for i in free if names_parts(i)]
    return table.only("split", candidates) if candidates else None


def _group_column(table: Table, free: list[int]) -> int | None:
    """The column of groups. Only the name "group" is certain enough."""
    candidates = [i for i in free if key(table.names[i]) in _GROUPS]
    return table.only("group", candidates) if candidates else None


def _label_columns(table: Table, free: list[int]) -> list[int]:
    """The column of labels, or several that hold a 1 for the image's class and 0 for the others."""
    tiers = [[i for i, n in enumerate(table.names) if key(n) in names] for names in LABEL_NAMES]
    # An empty column of labels still names the labels: no other column stands in for it.
    empty = [i for tier in tiers for i in tier if not any(table.columns[i])]
    named = [i for i in tiers[0] if i in free] or [i for i in tiers[1] if i in free] or empty
    if len(table.lines) >= 10:
        free = [i for i in free if not table.counts_rows(i)] or free
    if table.header and len(free) > 1 and all(is_yes_or_no(table.columns[i]) for i in free):
        rows = zip(*(table.columns[i] for i in free), strict=True)
        one_each = all(sum(TRUTH[cell.lower()] for cell in row) == 1 for row in rows)
        if not named or table.path.name == "_classes.csv" or (one_each and len(free) > 2):
            return free  # a class may be called "target"
    if not named and not free:
        raise UnlabelledError(
            f"{table.path} needs a column of file names and one of labels, or "
            f"{option('label_pattern')} to take the labels from the names."
        )
    return [table.only("label", named or free)]


class Roles(NamedTuple):
    """The columns by what they hold."""

    file: int
    labels: list[int]  # none if a pattern gives the labels, and several if they are one-hot
    group: int | None
    split: int | None
    unused: list[int]
    label_guessed: bool


def assign(table: Table, files: Files, reading: Reading) -> Roles:
    """Give each role its column: first those that the user named, then the others in turn."""
    given = {
        role: table.named(role, name)
        for role in ("file", "label", "group", "split")
        if (name := getattr(reading, f"{role}_column")) is not None
    }
    if "file" in given and given["file"] == given.get("label"):
        raise ValueError("file_column and label_column name the same column.")
    taken: list[int | None] = list(given.values())

    def free() -> list[int]:
        return [i for i in table.in_use() if i not in taken]

    taken.append(file := given["file"] if "file" in given else _file_column(table, free(), files))
    for line, cells in table.titles:
        if len(cells) == len(table.names) and files.find([cells[file]])[0]:
            raise ValueError(f"{table.path}, line {line} names an image, but is above the header.")
    taken.append(split := given["split"] if "split" in given else _split_column(table, free()))
    group = given.get("group")
    if group is None and reading.group_pattern is None:
        taken.append(group := _group_column(table, free()))
    labels = [given["label"]] if "label" in given else []
    if not labels and reading.label_pattern is None:
        taken += (labels := _label_columns(table, free()))
    guessed = len(labels) == 1 and not is_known_name(table.names[labels[0]], reading)
    return Roles(file, labels, group, split, free(), guessed and "label" not in given)


def describe(table: Table, roles: Roles) -> str:
    """Say which column was taken for what."""
    columns = {
        "files": [roles.file],
        "labels": roles.labels,
        "groups": [] if roles.group is None else [roles.group],
        "parts": [] if roles.split is None else [roles.split],
    }
    said = [
        f"{role} in {first_few([repr(table.names[i]) for i in numbers])}"
        for role, numbers in columns.items()
        if numbers
    ]
    start = f" from line {table.lines[0]}" if table.titles else ""
    return f"{table.path.name}{start} has {', '.join(said)}"


def doubts(
    table: Table, roles: Roles, labels: list[str], has_groups: bool, reading: Reading
) -> list[str]:
    """Warnings of a header that may be data, and of columns that look like groups or a split."""
    doubts = []
    is_sure = any(is_known_name(name, reading) for name in table.names)
    if table.header and not is_sure and not is_image_name(table.columns[roles.file][0]):
        doubts.append(
            f"Line {table.header.line} of {table.path} is taken for the header: "
            f"{first_few(table.names)}. If it is a row, its image is missing."
        )
    for i in roles.unused:
        name, cells = table.names[i], table.columns[i]
        is_flag = words(name)[:1] == ["is"] and part_named(name)
        if len(set(cells)) > 1 and (is_flag or key(name) in ("split", "subset", "partition")):
            doubts.append(
                f"The column {name!r} of {table.path} looks like a split, but is not used. It "
                f"needs the values train, val and test, or, if it is a flag, "
                f"{option('split_column')}."
            )
        is_identifier = len(words(name)) > 1 and words(name)[-1] in ("id", "uid")
        is_telling = is_identifier or _BELONG_TOGETHER.fullmatch(key(name))
        repeats = 1 < len(set(cells)) < len(cells)
        is_the_label = len(set(zip(cells, labels, strict=True))) == len(set(labels))
        if not has_groups and is_telling and repeats and not is_the_label:
            doubts.append(
                f"The column {name!r} of {table.path} looks like groups. If its images belong "
                f"together, keep them in one fold with {option('group_column')}; scores are too "
                "high otherwise."
            )
    return doubts
