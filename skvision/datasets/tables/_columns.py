"""What each column of a table holds.

One rule decides: a column that the user or the header names beats any guess from the cells, and a
guess that is not certain is an error that names the argument.
"""

import re
from typing import NamedTuple

from skvision._runtime.messages import note
from skvision._runtime.targets import may_be_measurement
from skvision._runtime.text import first_few
from skvision.datasets._listing import Reading, option
from skvision.datasets._walk import is_image_name
from skvision.datasets._words import is_number, key, words
from skvision.datasets.tables._files import Files
from skvision.datasets.tables._groups import group_column
from skvision.datasets.tables._header import FILE_NAMES, Table, is_known_name, is_label_name
from skvision.datasets.tables._labels import label_columns, labels_in
from skvision.datasets.tables._split import NO_SPLIT, split_column

_BOX_PREFIX = re.compile("^(bbox|box|boundingbox|roi)")
_BOXES = (  # the headings that together give a box
    "xmin ymin xmax ymax",
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "xtl ytl xbr ybr",
    "left top right bottom",
    "left top width height",
    "x y w h",
    "x y width height",
    "xcenter ycenter width height",
    "cx cy w h",
    "bbox",
    "bboxes",
    "boxes",
    "boundingbox",
)


def _guess_file_column(table: Table, free: list[int], files: Files) -> int:
    """The column of file names. A faulty cell in it never makes another column take its place."""
    step = 1 + len(table.lines) // 200
    no_masks = [i for i in free if "mask" not in words(table.names[i])]
    if not all(is_label_name(table.names[i]) for i in no_masks):
        free = no_masks
    sample = {i: table.columns[i][::step] for i in free}
    named = [i for i in sample if FILE_NAMES.fullmatch(key(table.names[i]))]
    with_extension = [i for i, cells in sample.items() if any(map(is_image_name, cells))]
    certain = [i for i in named if i in with_extension]
    if len(certain) == 1 and any(files.find(sample[certain[0]])):
        return certain[0]

    found = {i: files.find(cells) for i, cells in sample.items()}
    distinct = {i: len({paths[0] for paths in found[i] if paths}) for i in sample}
    others = [i for i in sample if not is_label_name(table.names[i])]
    # Labels that happen to be numbers fit files too, but they repeat.
    likely = [i for i in others if 2 * distinct[i] > max(distinct.values())]
    numbers = [i for i in sample if all(is_number(cell) for cell in sample[i] if cell)]
    candidates = (
        certain
        or [i for i in named if distinct[i]]
        or with_extension
        or named
        or [i for i in likely if key(table.names[i]) == "id"]
        or likely
        or others[:1]
    )
    # Numbers fit 1.jpg, 2.jpg, ... by chance, and other names do not. So numbers must be the only
    # candidate, and only other names can stand in for a column that finds nothing, such as of URLs.
    if not any(distinct[i] for i in candidates):
        candidates = [i for i in likely if i not in numbers] or candidates
    elif len(candidates) == 1 and (chosen := candidates[0]) in numbers:
        # Of two columns, the other must hold the labels.
        is_weak = len(table.in_use()) > 2 and (chosen not in named or table.counts_rows(chosen))
        candidates = sorted({chosen, *with_extension, *(likely if is_weak else [])})
    rows = zip(*(found[i] for i in candidates), strict=True)
    agree = all(len({paths[0] for paths in row if len(paths) == 1}) <= 1 for row in rows)
    if not candidates or not agree:
        return table.only("file", candidates)
    # They agree, as a name does with its full path. Take the most specific one.
    return max(candidates, key=lambda i: (i in with_extension, [*map(len, found[i])].count(1)))


def file_column(table: Table, free: list[int], files: Files, reading: Reading) -> int:
    """The column of file names that the user named, or else the one among `free`."""
    named = reading.file_column
    file = _guess_file_column(table, free, files) if named is None else table.named("file", named)
    table.refuse_lost_rows(file, files)
    return file


def _refuse_boxes(table: Table) -> None:
    """The label of a box is not that of its image, which may show other classes too."""
    keys = {key(table.names[i]): table.names[i] for i in table.in_use()}
    keys |= {_BOX_PREFIX.sub("", heading): name for heading, name in keys.items()}
    for box in map(str.split, _BOXES):
        if all(heading in keys for heading in box):
            raise ValueError(
                f"{table.path} is a table of boxes ({', '.join(keys[it] for it in box)}), but "
                "skvision labels whole images. Crop the boxes into files of their own. If each "
                f"label holds for its whole image, name their column with {option('label_column')}."
            )


class Roles(NamedTuple):
    """The columns by what they hold."""

    file: int
    labels: list[int]  # none if a pattern gives the labels, and several for an indicator matrix
    group: int | None
    split: int | None
    unused: list[int]
    label_guessed: bool


def assign(table: Table, files: Files, reading: Reading) -> Roles:
    """Give each role its column: first those that the user named, then the others in turn."""
    names = {role: getattr(reading, f"{role}_column") for role in ("file", "group", "split")}
    if reading.split_column == NO_SPLIT:
        del names["split"]
    given = {role: table.named(role, name) for role, name in names.items() if name is not None}
    labels = [] if reading.label_column is None else table.all_named("label", reading.label_column)
    if not labels and reading.quantity and reading.label_pattern is None:  # as in training
        labels = [i for i, it in enumerate(table.names) if key(it) == key(reading.quantity[0])]
    if given.get("file") in labels:
        raise ValueError("file_column and label_column name the same column.")
    if len(labels) > 1 and reading.target == "number":
        raise ValueError("A number needs one label_column (--label-column), but several are named.")
    taken: list[int | None] = [*given.values(), *labels]

    def free() -> list[int]:
        return [i for i in table.in_use() if i not in taken]

    taken.append(file := file_column(table, free(), files, reading))
    needs_labels = not labels and reading.label_pattern is None
    split, group = given.get("split"), given.get("group")
    if reading.split_column is None:
        taken.append(split := split_column(table, free(), needs_labels))
    if needs_labels:
        _refuse_boxes(table)
        taken += (labels := label_columns(table, free(), reading))
    if reading.looks_for_groups:
        cells = labels_in(table, labels, reading)
        # Each patient may have a number of their own, but a class of their own is suspicious.
        is_number_target = reading.target == "number" or (
            reading.target is None and may_be_measurement(cells)
        )
        taken.append(group := group_column(table, free(), [] if is_number_target else cells))
    if len(labels) < 2:  # words above columns of 0 and 1 are surely a header
        _note_unusual_header(table, file, reading)
    guessed = len(labels) == 1 and not is_known_name(table.names[labels[0]], reading)
    return Roles(file, labels, group, split, free(), guessed and reading.label_column is None)


def _note_unusual_header(table: Table, file: int, reading: Reading) -> None:
    if table.header is None or any(is_known_name(name, reading) for name in table.names):
        return
    headed = zip(table.names, table.columns, strict=True)
    recurs = any(name in cells for name, cells in headed if name and not name.isdecimal())
    if recurs or not is_image_name(table.columns[file][0]):
        note(
            f"Line {table.header.line} of {table.path} names no image, so it is read as the "
            f"header: {first_few(table.names)}."
        )


def describe(table: Table, roles: Roles) -> str:
    """Say which column has which role."""
    columns = {
        "files": [roles.file],
        "labels": roles.labels,
        "groups": [] if roles.group is None else [roles.group],
        "splits": [] if roles.split is None else [roles.split],
    }
    said = [
        f"{role} in {first_few([repr(table.names[i]) for i in numbers])}"
        for role, numbers in columns.items()
        if numbers
    ]
    start = f" from line {table.lines[0]}" if table.titles else ""
    return f"{table.path.name}{start} has {', '.join(said)}"
