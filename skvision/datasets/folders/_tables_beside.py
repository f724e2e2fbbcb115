"""A table beside class folders: which of the two has the labels, and what else the table says."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from skvision._runtime.messages import collected_messages, note, send
from skvision._runtime.text import first_few
from skvision.datasets._listing import Listing, Reading, UnlabelledError, option
from skvision.datasets._spellings import spelling
from skvision.datasets._walk import normal, walk_images
from skvision.datasets._words import plain_split, split_named, words
from skvision.datasets.folders._classes import list_folder
from skvision.datasets.folders._layout import TOP_FOLDERS
from skvision.datasets.tables._table import list_files, list_table

OWN_TABLES = ("metadata.csv", "metadata.jsonl", "_classes.csv")  # Hugging Face's and Roboflow's
_START = 1_000_000  # bytes of a table, which show whether it names the images


def names_images(table: Path, paths: Iterable[str]) -> bool:
    """Whether a table is about these images, however faulty it may be otherwise."""

    def stem(name: str) -> str:
        return re.split(r"[\s,;]", name.partition(".")[0])[-1].lstrip("0")

    with table.open("rb") as file:
        text = file.read(_START).replace(b"\0", b"").decode("utf-8", "replace")
    stems = {stem(normal(Path(path).name).lower()) for path in paths}
    lines = [line for line in normal(text).lower().splitlines() if line.strip()]
    cells = (re.findall(r"""[^\s,;"'/\\]+""", line) for line in lines)
    naming = sum(any(stem(cell) in stems for cell in line) for line in cells)
    return naming > 0 and 2 * naming >= min(len(lines) - 1, len(stems))


def from_table(table: Path, folder: Path, reading: Reading) -> Listing:
    """Read a table that the user did not name, and record the images that it does not list."""
    listing = list_table(table, reading, folder)
    if table.parent == folder and plain_split(table.stem):
        return listing  # the folder has the other splits' images too
    unlisted = set(walk_images(listing.root)) - set(listing.X.tolist())
    for path in sorted(unlisted):
        if path.lower().endswith(reading.endings):
            listing.left_out[path] = f"without a label in {table.name}"
    return listing


def _agree(cells: Mapping[str, str], folders: Mapping[str, str]) -> bool:
    """Whether a column and the folders divide the files into the same classes."""
    pairs = {(spelling(cell), spelling(folders[it])) for it, cell in cells.items() if it in folders}
    return 1 < len(pairs) == len({cell for cell, _ in pairs}) == len({name for _, name in pairs})


def _may_be_labels(cells: Mapping[str, str]) -> bool:
    return 1 < len(set(cells.values())) < len(cells)


def _labels_by_file(listing: Listing) -> dict[str, str]:
    return dict(zip(map(os.path.normpath, listing.X), listing.y.tolist(), strict=True))


def _table_or_folders(table: Path, by_folder: Listing) -> ValueError:
    return ValueError(
        f"The labels may be in {table}, or be the names of the folders "
        f"({first_few(sorted(set(by_folder.y)))}). Name the table's column with "
        f"{option('label_column')}, or choose the folders with {TOP_FOLDERS}."
    )


def _reconciled(by_folder: Listing, table: Path, folder: Path, reading: Reading) -> Listing:
    """Take the labels from the table or from the folders, and groups and splits from the table."""
    folders = _labels_by_file(by_folder)
    try:
        listing = from_table(table, folder, reading)
    except UnlabelledError:  # any pattern lets the table's other columns be read
        listing = from_table(table, folder, replace(reading, label_pattern="(.)", on_error="skip"))
        are_batches = len({tuple(words(name)) for name in folders.values()}) == 1
        columns = listing.columns.values()
        are_in_table = any(_agree(cells, folders) for cells in columns)
        if are_batches and not are_in_table and any(map(_may_be_labels, columns)):
            raise _table_or_folders(table, by_folder) from None
        agrees = False
    else:
        cells = _labels_by_file(listing)
        needs_table = reading.wants_labels or reading.target == "number"
        agrees = not needs_table and _agree(cells, folders)
        if needs_table or not (agrees or listing.label_guessed):
            note(f"The labels are read from {table}, and not from the names of the folders.")
            return listing
        if not agrees and _may_be_labels(cells):
            raise _table_or_folders(table, by_folder)
        if agrees:
            by_folder.folder_of = {cells[it]: folders[it] for it in cells.keys() & folders.keys()}
    if listing.groups is None and listing.splits is None:
        by_folder.columns = listing.columns
        by_folder.left_out.pop(str(table), None)
        agreement = f", with which {table.name} agrees" if agrees else ""
        by_folder.notes.append(f"labels from the folders{agreement}")
        return by_folder
    if not agrees:
        listing.y = np.array([folders.get(path, "") for path in listing.X.tolist()], object)
        listing = listing.without(listing.y == "", "in no class folder")
    return listing


def read_labels(folder: Path, table: Path | None, reading: Reading, is_whole: bool) -> Listing:
    """Read a folder's images, with the labels of its table or of its class folders."""
    if table is None:
        return list_folder(folder, reading, is_whole)
    if reading.names_columns or reading.label_pattern:
        return from_table(table, folder, reading)
    try:
        by_folder = list_folder(folder, reading, is_whole)
    except ValueError:  # the folders are not classes
        return from_table(table, folder, reading)
    classes = set(by_folder.y.tolist())
    if len(classes) < 2 or all(map(split_named, classes)):
        return from_table(table, folder, reading)
    if not names_images(table, by_folder.X.tolist()):
        return by_folder
    with collected_messages(hold=True) as messages:  # the table may be read twice
        try:
            listing = _reconciled(by_folder, table, folder, reading)
        except UnlabelledError:
            return by_folder
        except (ValueError, FileNotFoundError) as error:
            if TOP_FOLDERS in str(error):
                raise
            cure = f"To ignore the table and use the folders as classes, pass {TOP_FOLDERS}."
            raise type(error)(f"{error} {cure}") from None
    for message in messages:
        send(message)
    return listing


def divided_by_lists(
    listing: Listing, lists: Mapping[str, list[Path]], reading: Reading
) -> Listing:
    """Give the images of class folders the splits that lists such as test.txt assign them."""
    paths = listing.X.tolist()
    lists = {split: [it for it in lists[split] if names_images(it, paths)] for split in lists}
    if not lists.get("val") and not lists.get("test"):
        return listing
    split_of: dict[str, str] = {}
    for split, tables in lists.items():  # a file that train.txt lists too is still held out
        for table in tables:
            # A missing file is in no class folder either, so it cannot be trained on.
            files = list_files(table, replace(reading, image_folder=listing.root, on_error="skip"))
            split_of |= dict.fromkeys(files.X.tolist(), split)
            listing.left_out.pop(str(table), None)
            listing.notes.append(f"{split} is listed in {table.name}")
    listing.splits = np.array([split_of.get(os.path.normpath(it), "") for it in paths], object)
    return listing
