"""Which row is a table's header, and the columns below it."""

import re
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from skvision._runtime.text import first_few
from skvision.datasets._listing import Reading, UnlabelledError, option
from skvision.datasets._walk import is_image_name
from skvision.datasets._words import key
from skvision.datasets.tables._files import Files
from skvision.datasets.tables._rows import Row

FILE_NAMES = re.compile(
    "(nom(du|de|d)?|rel|relative|full)?"
    "((image|img|photo|picture|file|path|fname|datei|bild|foto|pfad|fichier|chemin)s?)+"
    "(name|path|id|url|no|nr|number)?s?"
)
FOLDER_NAMES = re.compile(
    "(rel|relative|sub|image|img|file)?(folder|dir|directory|path|ordner|dossier)(name|path)?"
)
_NAMES_OF_ROWS = {"name", "scan", "sample", "specimen", "uid", "no", "nr", "number"}
LABEL_NAMES = (  # the second names count only where none of the first is there
    {"label", "labels", "class", "classname", "category", "target"},
    {"classlabel", "labelname", "classid", "classes", "categoryname", "choice"}
    | {"klasse", "kategorie", "classe", "categorie", "catégorie", "etiquette", "étiquette"},
)


@dataclass
class Table:
    """A table below its header. Without a header, the columns are named by their numbers."""

    path: Path
    names: list[str]
    columns: list[list[str]]
    lines: list[int]
    titles: list[Row]  # the rows above the header
    header: Row | None
    may_have_decimal_commas: bool = False

    def named(self, role: str, given: str | int) -> int:
        """The column that the user asked for, by its name or else by its number from 0."""
        numbers = range(len(self.names))
        for found in (
            [i for i in numbers if self.names[i] == given],
            [i for i in numbers if isinstance(given, str) and key(self.names[i]) == key(given)],
            [i for i in numbers if str(given) in (str(i), f"column {i}")],
            [i for i in numbers if self.names[i] == str(given)],
        ):
            if len(found) == 1:
                return found[0]
            if found:
                break
        kind = UnlabelledError if role == "label" else ValueError
        raise kind(f"{role}_column={given!r} must name one of {self.names} in {self.path}.")

    def all_named(self, role: str, given: str | int) -> list[int]:
        """The column that the user asked for, or several, with commas between their names."""
        names = given.split(",") if isinstance(given, str) and given not in self.names else [given]
        return list(dict.fromkeys(self.named(role, name) for name in names))

    def stacked(self, files: list[int], name: str) -> "Table":
        """One row for each image of a table with several file columns, as for left and right eyes.

        The images of one row become a group.
        """
        rows = [row for row in range(len(self.lines)) for i in files if self.columns[i][row]]
        columns = [[cells[row] for row in rows] for cells in self.columns]
        images = list(zip(*(self.columns[i] for i in files), strict=True))
        for i in files:
            columns[i] = [""] * len(rows)
        columns[files[0]] = [name for row in images for name in row if name]
        columns.append([" ".join(images[row]) for row in rows])
        names = ["" if i in files[1:] else name for i, name in enumerate(self.names)]
        names[files[0]] = name
        lines = [self.lines[row] for row in rows]
        return replace(self, names=[*names, "same row"], columns=columns, lines=lines)

    def only(self, role: str, candidates: list[int]) -> int:
        """Return the only candidate, or raise an error that names the argument."""
        if len(candidates) == 1:
            return candidates[0]
        kind = UnlabelledError if role == "label" else ValueError
        names = [self.names[i] for i in candidates] or self.names
        several = {
            "file": " Name several, as in 'left,right', if a row has several images.",
            "label": " Several labels need a column of 0 and 1 each, or one cell such as 'a|b'.",
        }.get(role, "")
        raise kind(
            f"Cannot tell which column of {self.path} holds the {role}s: it has "
            f"{first_few(names, 8)}. Name it with {option(f'{role}_column')}.{several}"
        )

    def refuse_lost_rows(self, file: int, files: Files) -> None:
        """Refuse a row that stands above the header, or that a stray quote has put into a cell."""
        for line, cells in self.titles:
            if len(cells) == len(self.names) and files.find([cells[file]])[0]:
                raise ValueError(
                    f"{self.path}, line {line} names an image, but is above the header."
                )
        within = {
            cells[file].strip(' "'): line
            for column in self.columns
            for line, cell in zip(self.lines, column, strict=True)
            if "\n" in cell
            for text in cell.split("\n")[1:]
            if len(cells := re.split("[\t;,|]", text)) > max(file, 1)
        }
        lost = sorted(within.keys() - set(self.columns[file]))
        for name, paths in zip(lost, files.find(lost), strict=True):
            if paths:
                raise ValueError(
                    f"{self.path}, line {within[name]}: a cell spans lines, and holds the row of "
                    f"{name!r}. Is a quote left open?"
                )

    def counts_rows(self, i: int) -> bool:
        """Whether a column just numbers the rows, from 0 or from 1."""
        numbers = [str(n) for n in range(len(self.lines) + 1)]
        return self.columns[i] in (numbers[:-1], numbers[1:])

    def in_use(self) -> list[int]:
        """The columns that hold something, except for the index that pandas and R write."""

        def is_index(i: int) -> bool:
            name = key(self.names[i])
            is_unnamed = re.fullmatch(r"unnamed\d+", name) or (i == 0 and not name)
            return bool(is_unnamed) and self.columns[i][0].isdecimal()

        return [i for i, cells in enumerate(self.columns) if any(cells) and not is_index(i)]


def is_label_name(name: str) -> bool:
    """Whether a heading is one like "label" or "class"."""
    return any(key(name) in names for names in LABEL_NAMES)


def is_known_name(cell: str, reading: Reading) -> bool:
    """Whether a cell is what a header would call the files or the labels."""
    given = (reading.file_column, reading.label_column, reading.group_column, reading.split_column)
    listed = (it for name in given if isinstance(name, str) for it in (name, *name.split(",")))
    names = {key(name) for name in listed if not name.isdecimal()}
    return key(cell) in names.union({"id"}, *LABEL_NAMES) or bool(FILE_NAMES.fullmatch(key(cell)))


def _first_naming_a_file(head: list[list[str]], files: Files, reading: Reading) -> int | None:
    """The first row that is surely data. "image" is a heading even beside image.jpg."""
    extended = (i for cells in head for i, cell in enumerate(cells) if is_image_name(cell))
    at = next(extended, None)  # where names have extensions, a 1 elsewhere is not 1.jpg
    is_list = all(sum(map(bool, cells)) < 2 for cells in head)
    for number, cells in enumerate(head):
        if any(map(is_image_name, cells)):
            return number
        is_title = sum(map(bool, cells)) < 2 and not is_list
        if is_title or is_known_name(cells[0], reading) or _is_numbering(cells):
            continue
        names = cells if at is None else cells[at : at + 1]
        if any(files.find([name])[0] for name in names if not is_known_name(name, reading)):
            return number
    return None


def _is_numbering(cells: list[str]) -> bool:
    """Whether a row is the header that pandas gives to columns without names."""
    return cells == [str(i) for i in range(len(cells))]


def _header_at(rows: list[Row], files: Files, reading: Reading) -> tuple[int | None, int]:
    """The positions of the header, if there is one, and of the first row of data."""
    head = [cells for _, cells in rows[:50]]
    extended = next((i for i, cells in enumerate(head) if any(map(is_image_name, cells))), None)
    known = [sum(is_known_name(cell, reading) for cell in cells) for cells in head[:extended]]
    if max(known, default=0) > 1:  # as in "file,label"
        at = known.index(max(known))
        return at, at + 1
    first = _first_naming_a_file(head, files, reading)
    if first is None:  # no file is there, and the first row will be refused by name
        first = min(len(head), known.index(1) + 1 if 1 in known else 1)
    if named := [i for i in range(first) if known[i] and (len(head[i]) > 1 or i == first - 1)]:
        at = max(named, key=lambda i: (sum(map(bool, head[i])), i))
        return at, at + 1

    def is_data(cells: list[str]) -> bool:
        """A row whose file is missing repeats a label, or has digits where a header has words."""
        recurs = any(c and c in row[i : i + 1] for row in head[first:] for i, c in enumerate(cells))
        if extended is None:
            is_heading = key(cells[0]) in _NAMES_OF_ROWS
            return not is_heading and (recurs or any(map(str.isdecimal, cells[0])))
        name = "".join(compress(cells, map(is_image_name, head[extended])))
        is_path = re.search(r"\d\.[a-z]|[/\\]\w*\d", name, re.IGNORECASE)
        return bool(is_path or (recurs and re.search(r"\d", name))) and not _is_numbering(cells)

    wide = [i for i in range(first) if sum(map(bool, head[i])) > 1]
    while wide and is_data(head[wide[-1]]):
        first = wide.pop()
    return (wide[-1], wide[-1] + 1) if wide else (None, first)


def make_table(path: Path, rows: list[Row], files: Files, reading: Reading) -> Table:
    """Find the header, and turn the rows below it into columns."""
    at, start = _header_at(rows, files, reading)
    header = None if at is None else rows[at]
    body = [row for row in rows[start:] if header is None or row.cells != header.cells]
    if not body:
        raise UnlabelledError(
            f"{path} needs a column of file names and one of labels, and has no rows."
        )
    names = header.cells if header else [f"column {i}" for i in range(len(body[0].cells))]
    if all(len(c) == len(names) + 1 and c[0] == str(n) for n, (_, c) in enumerate(body, 1)):
        names = ["", *names]  # R's write.table gives its row numbers no heading
    for line, cells in body:
        if any(cells[len(names) :]):
            raise ValueError(
                f"{path}, line {line}: more cells than the {len(names)} columns. Quote names that "
                "hold the separator."
            )
    if len(names) * len(body) > 100 * sum(len(cells) for _, cells in body):
        raise ValueError(
            f"{path} has {len(names):,} columns, but its rows fill almost none of them."
        )
    columns = [[c[i] if i < len(c) else "" for _, c in body] for i in range(len(names))]
    titles = rows[: start if at is None else at]
    table = Table(path, names, columns, [row.line for row in body], titles, header)
    named = [] if reading.file_column is None else table.all_named("file", reading.file_column)
    return table.stacked(named, str(reading.file_column)) if len(named) > 1 else table
