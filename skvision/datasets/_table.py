"""A table of file names and labels, as spreadsheets and Kaggle save it."""

import csv
import io
import os
import re
import warnings
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
from charset_normalizer import from_path

from skvision._runtime.text import first_few
from skvision._runtime.types import Array, StrPath
from skvision.datasets._bunch import Loaded, existing, labelled
from skvision.datasets._folder import OnError, normal, readable, walk_images, warn_left_out
from skvision.images import SUFFIXES

_MOST_BYTES = 2**30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets write
_USUAL = {
    "file": {
        "file",
        "filename",
        "filepath",
        "path",
        "image",
        "imageid",
        "imagename",
        "imagepath",
        "img",
        "id",
    },
    "label": {"label", "labels", "class", "classname", "category", "target"},
    "group": {"group", "groups", "groupid"},
}

Row = tuple[int, list[str]]  # the line's number, and its cells


def read_rows(path: Path, encoding: str | None) -> list[Row]:
    """Return the rows that are not blank, split by the separator that fills most of them."""
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} is larger than 1 GiB, the limit for a label table.")
    encodings = [encoding] if encoding else _ENCODINGS
    text = str(
        from_path(path, cp_isolation=encodings, threshold=100, enable_fallback=False).best() or "\0"
    )
    if "\0" in text:
        raise ValueError(
            f"{path} is not text in {' or '.join(encodings)}. Save it as 'CSV UTF-8', or name its "
            "encoding with encoding= (--encoding)."
        )

    def split(separator: str) -> list[Row]:
        reader = csv.reader(
            io.StringIO(text.lstrip("\ufeff"), newline=None),
            delimiter=separator,
            skipinitialspace=True,
        )
        rows = ((reader.line_num, [normal(cell.strip()) for cell in row]) for row in reader)
        try:
            return [row for row in rows if any(row[1])]
        except csv.Error as error:
            raise ValueError(
                f"{path}, line {reader.line_num}: {error}. Is a quote left open?"
            ) from None

    # A comma may be part of every name; a tab or a semicolon hardly is, so they win a tie.
    return max(map(split, "\t;,|"), key=lambda rows: sum(len(cells) > 1 for _, cells in rows))


class _Files:
    """Finds the file that a cell means."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        """The images below the folder, by name with and without the extension."""
        index = defaultdict(list)
        for path in walk_images(self.folder, [], set()):
            name = normal(os.path.basename(path)).lower()  # noqa: PTH119
            index[name].append(path)
            index[name.rpartition(".")[0]].append(path)
        return index

    def find(self, cell: str) -> list[str]:
        """The exact path; else the files below whose path ends so, in any case and extension."""
        name = PurePosixPath(cell.replace("\\", "/"))
        exact = os.path.normpath(self.folder / name)
        if name.suffix.lower() in SUFFIXES and os.path.isfile(exact):  # noqa: PTH113
            return [exact]
        found = self._index.get(name.name.lower(), [])
        parents = [(path, normal(str(Path(path).parent)).lower()) for path in found]
        here = [
            path for path, parent in parents if parent == normal(str(Path(exact).parent)).lower()
        ]
        tail = str(Path("/", name.parent)).lower()
        return here or [
            path for path, parent in parents if len(name.parts) == 1 or parent.endswith(tail)
        ]


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _column(
    role: str, given: str | int | None, header: list[str], candidates: list[int], path: Path
) -> int | None:
    """The column that was asked for, or the one with a usual name, or the only candidate."""
    if given is not None:
        named = [i for i, name in enumerate(header) if given == i or _key(str(given)) == _key(name)]
        if len(named) != 1:
            raise ValueError(f"{role}_column={given!r} must name one of {header} in {path}.")
        return named[0]
    usual = [index for index in candidates if _key(header[index]) in _USUAL[role]]
    if role == "file" and len(usual) > 1:
        usual = [index for index in usual if _key(header[index]) != "id"]
    if role == "group" and not usual:
        return None
    if len(usual or candidates) != 1:
        raise ValueError(
            f"Cannot tell which column of {path} holds the {role}s: it has {first_few(header, 8)}. "
            f"Name it with {role}_column= (--{role}-column)."
        )
    return (usual or candidates)[0]


def _split_header(rows: list[Row], files: _Files, path: Path) -> tuple[list[str], list[Row]]:
    """Drop any titles. The header is the last wide row before the first that names an image."""
    wide = [i for i, (_, cells) in enumerate(rows[:50]) if sum(map(bool, cells)) > 1]
    if not wide:
        raise ValueError(f"{path} needs a column of file names and one of labels.")

    def is_data(cells: list[str]) -> bool:
        return any(
            Path(cell).suffix.lower() in SUFFIXES or files.find(cell) for cell in cells if cell
        )

    first = next((i for i in wide if is_data(rows[i][1])), None)
    if first is None:
        raise ValueError(f"{path} names no image in {files.folder}. Set image_folder= (--images).")
    above = [i for i in wide if i < first]
    usual = [i for i in above if set(map(_key, rows[i][1])) & (_USUAL["file"] | _USUAL["label"])]
    if not above:
        return [f"column {i}" for i in range(len(rows[first][1]))], rows[first:]
    # Rows between the header and the first image found are data whose files are missing.
    start = usual[-1] if usual else above[0]
    return rows[start][1], [row for row in rows[start + 1 :] if row[1] != rows[start][1]]


def load_image_table(
    path: StrPath,
    *,
    return_X_y: bool = False,
    file_column: str | int | None = None,
    label_column: str | int | None = None,
    group_column: str | int | None = None,
    image_folder: StrPath | None = None,
    encoding: str | None = None,
    on_error: OnError = None,
) -> Loaded:
    """Read a CSV table of file names and labels.

    Commas, semicolons and tabs, title rows, blank rows and backslashes are understood. A name
    may lack its extension and its folder, as long as it fits one file. Labels stay text, so
    ``007`` and ``NA`` are kept as they are.

    Parameters
    ----------
    path : str or path-like
        The table.
    return_X_y : bool, default=False
        Return ``(data, target)`` in place of a Bunch.
    file_column, label_column : str or int, optional
        Needed only if the content and the header leave a doubt.
    group_column : str or int, optional
        Marks images that belong together, such as one patient's. By default the column "group".
    image_folder : str or path-like, optional
        What the names are relative to; by default the table's folder.
    encoding : str, optional
        Needed for any but UTF-8, UTF-16 and Windows-1252, such as "cp1251".
    on_error : {"raise", "skip"}, optional
        As in `load_image_folder`. "skip" also leaves out rows whose file is missing.

    Returns
    -------
    Bunch
        As `load_image_folder` gives, with ``groups``: of shape (n_images,), or None.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from skvision.datasets import load_image_table
    >>> with tempfile.TemporaryDirectory() as root:
    ...     Image.new("RGB", (8, 8)).save(pathlib.Path(root, "007.png"))
    ...     _ = pathlib.Path(root, "labels.csv").write_text("id;breed" + chr(10) + "007;pug")
    ...     load_image_table(pathlib.Path(root, "labels.csv")).target.tolist()
    ['pug']
    """
    table = existing(path)
    files = _Files(table.parent if image_folder is None else existing(image_folder))
    header, rows = _split_header(read_rows(table, encoding), files, table)
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise ValueError(
                f"{table}, line {line}: more cells than the {len(header)} columns. Quote "
                "names that hold the separator."
            )
        cells.extend([""] * (len(header) - len(cells)))

    filled = [i for i in range(len(header)) if any(cells[i] for _, cells in rows)]
    filled = [i for i in filled if header[i]] or filled  # pandas writes its index without a name
    sample = [cells for _, cells in rows[:: 1 + len(rows) // 200]]
    hits = {
        i: len({cells[i] for cells in sample if cells[i] and files.find(cells[i])}) for i in filled
    }
    best = [i for i in filled if hits[i] == max(hits.values())]
    name_at = _column("file", file_column, header, best, table)
    group_at = _column("group", group_column, header, [i for i in filled if i != name_at], table)
    others = [i for i in filled if i not in (name_at, group_at)]
    columns = name_at, _column("label", label_column, header, others, table), group_at

    found: dict[str, tuple[int, list[str]]] = {}
    left_out: list[str] = []
    for line, cells in rows:
        where, (name, *values) = (
            f"{table}, line {line}",
            [cells[i] for i in columns if i is not None],
        )
        if not all([name, *values]) or "\n" in name + "".join(values):
            raise ValueError(
                f"{where}: a file name, label or group is empty or spans lines. Mend or "
                "delete the row."
            )
        matches = files.find(name)
        if not matches and on_error == "skip":
            left_out.append(str(files.folder / name))
        elif not matches:
            raise FileNotFoundError(f"{where}: there is no image {name!r} in {files.folder}.")
        elif len(matches) > 1:
            raise ValueError(
                f"{where}: {name!r} fits {first_few(matches)}. Give its folder and extension, or "
                "image_folder= (--images)."
            )
        elif found.setdefault(matches[0], (line, values))[1] != values:
            raise ValueError(
                f"{where}: {name!r} has another label or group on line {found[matches[0]][0]}."
            )
        elif found[matches[0]][0] != line:
            left_out.append(matches[0])
    if not found:
        raise ValueError(f"{table} names no image in {files.folder}. Set image_folder= (--images).")
    X, cells_by_image = (
        np.array(list(found), object),
        np.array([v for _, v in found.values()], object),
    )
    _check_spellings(cells_by_image[:, 0], table)
    keep = readable(X, on_error, left_out)
    warn_left_out(left_out, files.folder)
    groups = None if group_at is None else cells_by_image[keep, 1]
    return labelled(X[keep], cells_by_image[keep, 0], return_X_y, groups=groups)


def _check_spellings(labels: Array, path: Path) -> None:
    """Warn of "Cat" beside "cat". Single letters may well be classes of their own."""
    names = sorted(set(labels))
    counts = Counter(name.casefold() for name in names)
    alike = [name for name in names if counts[name.casefold()] > 1 and len(name) > 1]
    if alike:
        warnings.warn(
            f"Labels in {path} differ only in case, and count as different classes: "
            f"{first_few(alike, 6)}.",
            stacklevel=3,
        )
