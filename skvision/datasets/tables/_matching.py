"""Giving each row of a table its file, or saying why it has none."""

import re
from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np

from skvision._runtime.messages import note
from skvision._runtime.text import first_few
from skvision.datasets._label_sets import are_many
from skvision.datasets._listing import (
    Listing,
    Reading,
    UnlabelledError,
    join_labels,
    option,
    target_option,
)
from skvision.datasets._masks import find_masks
from skvision.datasets._numbers import are_quantities
from skvision.datasets._spellings import spelling
from skvision.datasets._walk import below, is_image_name, subfolders
from skvision.datasets._words import key, plain_split, split_named
from skvision.datasets.tables._cells import is_flag
from skvision.datasets.tables._columns import Roles
from skvision.datasets.tables._files import Files
from skvision.datasets.tables._groups import repeating_columns
from skvision.datasets.tables._header import FOLDER_NAMES, Table, is_known_name

_FOR_A_LABEL = (
    "Fill it in, or leave out such rows with on_error='skip' (--skip-bad). If a mark such as N/A "
    "is a class, rename it."
)
_FOR_A_BLANK = (
    " If a blank among names or ticks means that the image has no label, pass "
    f"{target_option('labels')}."
)
_RATERS = re.compile("annotat|rater|worker|reader|reviewer|labell?er|grader")
_FOR_A_GROUP = (
    "Fill it in, or name another column with group_column= (--group-column). If the images are "
    "independent, pass groups=False (--no-groups)."
)


def _folder_of_split(root: Path, word: str) -> str:
    """The one folder of the split that a word names, as "training" for "train"; or else ""."""
    split = plain_split(word)
    names = [it.name for it in subfolders(root) if split and plain_split(it.name) == split]
    return names[0] if len(names) == 1 else ""


def _names(table: Table, roles: Roles, files: Files) -> tuple[list[str], list[list[str]]]:
    """Each row's file name and the files that fit it.

    The name's folder may have a column of its own. A name that fits several files is looked for in
    the folder that is named as its split, its label, or the table.
    """
    names = table.columns[roles.file]
    found = files.find(names)
    named = [i for i in roles.unused if FOLDER_NAMES.fullmatch(key(table.names[i]))]
    folders = [table.columns[i] for i in named]
    if any(len(paths) > 1 for paths in found):
        splits = [] if roles.split is None else [table.columns[roles.split]]
        folders += splits + [table.columns[i] for i in roles.labels[:1]]
        others = [table.columns[i] for i in (*roles.unused, roles.group) if i is not None]
        places = {key(Path(path).parent.name) for path in found[0]}
        folders += [it for it in others if key(re.split(r"[/\\]", it[0])[-1]) in places]
        for column in [*splits, [table.path.stem] * len(names)]:
            own = {word: _folder_of_split(files.folder, word) for word in set(column)}
            if all(own.values()):
                folders.append([own[word] for word in column])
    for column in folders:
        longer = [f"{a}/{b}" if a and b else b for a, b in zip(column, names, strict=True)]
        fitting = files.find(longer)
        # A label such as "1" tells nothing, unless there is a folder of that name.
        pairs = zip(column, fitting, strict=True)
        inside = sum(len(p) == 1 and key(Path(p[0]).parent.name) in key(a) for a, p in pairs)
        if 2 * inside >= len(names):
            return longer, fitting
    return names, found


def _without_masks(found: list[list[str]], files: Files) -> list[list[str]]:
    """Where a name fits a photo and its mask, it means the photo."""
    rivals = sorted({path for paths in found if len(paths) > 1 for path in paths})
    masks = set(compress(rivals, find_masks(files.folder, rivals))) if rivals else set()
    if masks:
        note(f"Skipped {len(masks):,} masks, such as {below(files.folder, min(masks))}.")
    return [[path for path in paths if path not in masks] or paths for paths in found]


def _not_found(
    where: str, name: str, files: Files, reading: Reading, others_found: bool
) -> OSError:
    """The error for a missing file. `others_found` says whether other rows' files exist."""
    nearest = files.nearest(name)
    text = f"{where}: there is no image {name!r} in {files.folder}"
    text += f"; the nearest is {nearest!r}." if nearest else ", nor any other."
    if others_found:
        return FileNotFoundError(
            f"{text} Correct the row, or skip it with on_error='skip' (--skip-bad)."
        )
    unset = [option(n) for n in ("image_folder", "file_column") if getattr(reading, n) is None]
    if not name.isascii() and reading.encoding is None:
        unset.append(option("encoding"))
    advice = f" Set {' or '.join(unset)}." if unset else ""
    return FileNotFoundError(f"{text} The table names no image there.{advice}")


def _ambiguous(
    where: str, name: str, paths: list[str], files: Files, reading: Reading
) -> ValueError:
    advice = []
    if len({Path(path).parent for path in paths}) > 1:
        advice.append("a narrower folder" if reading.image_folder else option("image_folder"))
    if len({Path(path).suffix for path in paths}) > 1:
        advice.append("one extension" if reading.extension else option("extension"))
    return ValueError(
        f"{where}: {name!r} fits {first_few([below(files.folder, path) for path in paths], 4)}. "
        f"Choose with {' and '.join(advice) or 'the exact name in the table'}."
    )


def _check_cell(where: str, role: str, cell: str, cure: str) -> None:
    if "\n" in cell:
        raise ValueError(f"{where}: the {role} spans lines. Is a quote left open?")
    if not cell:
        raise ValueError(f"{where}: the {role} is empty or missing. {cure}")


def _merge_repeats(
    table: Table, roles: Roles, listing: Listing, rows: dict[str, list[int]], reading: Reading
) -> None:
    """Give an image that has a row for each of its labels all of them, in its first row."""
    added, agreeing = [], 0
    for path, (first, *others) in rows.items():
        seen = {spelling(listing.y[first])} if others else set()
        for row in others:
            where = f"{table.path}, line {table.lines[row]}: {below(listing.root, path)!r}"
            groups, splits = listing.groups, listing.splits
            if groups is not None and spelling(groups[row]) != spelling(groups[first]):
                raise ValueError(f"{where} has another group on line {table.lines[first]}.")
            if spelling(listing.y[row]) in seen:
                agreeing += 1
                moved = splits is not None and splits[row] != splits[first]
                why = "repeated from another split" if moved else "repeated"
                listing.left_out[f"{below(listing.root, path)} on line {table.lines[row]}"] = why
            else:
                seen.add(spelling(listing.y[row]))
                added.append((first, row, where))
    if not added:
        return
    for i in roles.unused:  # as in Open Images, where a row with "Confidence" 0 denies its label
        cells = table.columns[i]
        differing = (where for first, row, where in added if cells[first] != cells[row])
        if is_flag(cells) and (place := next(differing, None)):
            raise ValueError(
                f"{place} has several rows, and {table.names[i]!r} may say which of their labels "
                "are present. Delete the rows of absent labels, or else that column."
            )
    count = len({first for first, _, _ in added})
    # Raters who disagree, and repeated measurements, also give an image several rows.
    may_be_ratings = (
        2 * agreeing > count
        or len(roles.labels) > 1  # each row then speaks of every label
        or any(_RATERS.match(key(name)) for name in table.names)
        or are_quantities(set(listing.y) - {""})
    )
    is_certain = reading.target is None and are_many(count, len(rows)) and not may_be_ratings
    if not is_certain and not reading.wants_labels:
        first, _, where = added[0]
        raise ValueError(
            f"{where} has another label on line {table.lines[first]}. Keep one row, or pass "
            f"{target_option('labels')} to give such an image the labels of all its rows."
        )
    for first, row, _ in added:
        listing.y[first] = join_labels([listing.y[first], listing.y[row]])
    note(f"{count:,} images have several rows in {table.path}, and the labels of all of them.")


def match_files(
    table: Table, roles: Roles, listing: Listing, files: Files, reading: Reading
) -> Listing:
    """Give each row its file. A row is kept, or is refused, or is left out with a reason."""
    names, found = _names(table, roles, files)
    found = _without_masks(found, files)
    is_file_heading = is_known_name(table.names[roles.file], reading)
    if not (is_file_heading or any(map(is_image_name, names)) or any(found)):
        where = f"{table.path}, line {table.lines[0]}"
        raise UnlabelledError(str(_not_found(where, names[0], files, reading, others_found=False)))
    rows: dict[str, list[int]] = {}
    for row, (line, name, paths) in enumerate(zip(table.lines, names, found, strict=True)):
        where = f"{table.path}, line {line}"
        if listing.splits is not None and listing.splits[row] == "unlabelled":
            listing.left_out[f"{name} on line {line}"] = "in a split without labels"
            continue
        if roles.labels and not listing.y[row] and reading.on_error == "skip":
            listing.left_out[f"{name} on line {line}"] = "without a label"
            continue
        _check_cell(where, "file name", name, "Correct or delete the row.")
        if roles.labels:
            written = table.columns[roles.labels[0]][row] or "no"  # a blank may well be a label
            cure = _FOR_A_LABEL + _FOR_A_BLANK * (reading.target is None)
            _check_cell(where, "label", listing.y[row] and written, cure)
        if listing.groups is not None:
            _check_cell(where, "group", listing.groups[row], _FOR_A_GROUP)
        if not paths and (reading.on_error != "skip" or not any(found)):
            raise _not_found(where, name, files, reading, any(found))
        if len(paths) > 1:
            raise _ambiguous(where, name, paths, files, reading)
        if not paths:
            listing.left_out[f"{name} on line {line}"] = "missing"
        else:
            rows.setdefault(paths[0], []).append(row)
    _merge_repeats(table, roles, listing, rows, reading)
    first_row = {path: first for path, (first, *_) in rows.items()}
    if not first_row:
        raise UnlabelledError(f"{table.path} has no labelled row whose image is there.")
    listing = listing.take(np.array(list(first_row.values())))
    listing.X = np.array(list(first_row), object)
    listing.columns = repeating_columns(table, roles.unused, first_row)
    _say_how_found({names[row]: path for path, row in first_row.items()}, listing)
    return listing


def _say_how_found(paths: dict[str, str], listing: Listing) -> None:
    """Give an example of an inexact name, and note any few files that lie apart from the rest."""
    found = {name: below(listing.root, path) for name, path in paths.items() if name != path}
    inexact = {name: path for name, path in found.items() if name.replace("\\", "/") != path}
    examples = [f"{name!r} is {path!r}" for name, path in inexact.items()]
    listing.notes += examples[:1]
    bare = {name: path for name, path in inexact.items() if not re.search(r"[/\\]", name)}
    tops = {name: path.rpartition("/")[0].partition("/")[0] for name, path in found.items()}
    counts = Counter(tops.values())
    usual = max(counts, key=counts.__getitem__, default="")
    # Files may be spread over class folders, but a few in another split's folder are suspicious.
    is_one_split = listing.splits is None and split_named(Path(str(listing.table)).stem)
    is_home = not usual or (plain_split(usual) and is_one_split)
    apart = [f"{name!r} is {path!r}" for name, path in bare.items() if tops[name] != usual]
    if is_home and 0 < len(apart) < counts[usual]:
        note(
            f"Most images of {listing.table} lie in {listing.root / usual}, but {first_few(apart)}."
        )
