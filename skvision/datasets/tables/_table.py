"""A table of file names and labels: rows, then columns, then labels and splits, then files."""

from pathlib import Path

import numpy as np

from skvision._runtime.docstrings import documented
from skvision._runtime.messages import note
from skvision._runtime.targets import TargetKind
from skvision._runtime.text import first_few
from skvision._runtime.types import Seed, StrPath
from skvision.datasets._finish import training_split
from skvision.datasets._listing import (
    NO_LABEL,
    Column,
    Listing,
    OnError,
    Reading,
    UnlabelledError,
    from_paths,
    option,
    target_option,
    with_splits_in_names,
)
from skvision.datasets._loaders import LOADERS, Loaded, existing
from skvision.datasets._words import split_named
from skvision.datasets.tables import _columns
from skvision.datasets.tables._cells import without_missing
from skvision.datasets.tables._files import Files
from skvision.datasets.tables._groups import groups_in_columns
from skvision.datasets.tables._header import Table, make_table
from skvision.datasets.tables._labels import headings, hold_names, labels_in
from skvision.datasets.tables._matching import match_files
from skvision.datasets.tables._rows import holds_predictions, read_text, split_rows
from skvision.datasets.tables._split import splits_in_column, splits_in_paths

_FEW_ROWS = 10  # in so few rows, all labels may well differ


def predictions_text(path: Path) -> str:
    """Why a table of predictions gives no labels, and how it can."""
    return (
        f"{path} holds a model's predictions or a sample submission, which are not used as true "
        f"labels. If they are true, load that file, and name its column with "
        f"{option('label_column')}, or pass {target_option('labels')} if each label has one."
    )


def _check_labels(table: Table, labels: list[str], may_be_captions: bool) -> None:
    """Raise if no row has a label, or if a column that was only guessed never repeats one."""
    distinct = set(labels) - {"", NO_LABEL}
    if not distinct and NO_LABEL in labels:
        raise UnlabelledError(f"No row of {table.path} has any of the labels.")
    if not distinct:
        raise UnlabelledError(
            f"{table.path}, line {table.lines[0]}: the label is empty, as in all other rows."
        )
    if may_be_captions and len(distinct) == len(labels) > _FEW_ROWS:
        raise UnlabelledError(
            f"No two rows of {table.path} have the same label, such as {labels[0]!r}. If this is "
            f"the right column, name it with {option('label_column')}, or pass "
            f"{target_option('number')} or {target_option('class')}."
        )


def _open(path: Path, reading: Reading, folder: Path | None) -> tuple[Table, Files, bool]:
    """The table, the images that it may name, and whether its encoding was assumed."""
    if reading.image_folder is not None:
        folder = existing(reading.image_folder)
    files = Files(folder or path.parent, reading.endings)
    text, assumed_encoding = read_text(path, reading.encoding)
    table = make_table(path, split_rows(text, path), files, reading)
    table.may_have_decimal_commas = not set(";\t").isdisjoint(text[:1000])
    return table, files, assumed_encoding


def list_table(path: Path, reading: Reading, folder: Path | None = None) -> Listing:
    """List a table whose images are in the user's folder, else in `folder`, else beside it."""
    # A user who names both the table and its column of labels has reviewed the predictions.
    is_reviewed = folder is None and (
        reading.label_column is not None or reading.target == "labels"
    )
    if reading.label_pattern is None and not is_reviewed and holds_predictions(path):
        raise UnlabelledError(predictions_text(path))
    is_stated = reading.target is not None and (folder is None or reading.target != "class")
    table, files, assumed_encoding = _open(path, reading, folder)
    roles = _columns.assign(table, files, reading)

    labels = labels_in(table, roles.labels, reading) or [""] * len(table.lines)
    if roles.labels:
        _check_labels(table, labels, roles.label_guessed and not is_stated)
    y = np.array(labels, object)
    listing = Listing(files.folder, y, y, table=path, label_guessed=roles.label_guessed)
    listing.lines, listing.headings = np.array(table.lines), headings(table, roles.labels)
    if hold_names(table, roles.labels, reading):  # several headings would be taken for labels
        del listing.headings[1:]
    listing.may_have_decimal_commas = table.may_have_decimal_commas
    if roles.group is not None:
        listing.groups = np.array(without_missing(table.columns[roles.group]), object)
    if roles.split is not None:
        listing.splits = np.array(splits_in_column(table, roles.split), object)
        for split in ("val", "test", "") if roles.labels else ():
            if set(listing.y[listing.splits == split]) <= {"", NO_LABEL}:
                listing.splits[listing.splits == split] = "unlabelled"
    listing.notes.append(_columns.describe(table, roles))

    listing = match_files(table, roles, listing, files, reading)
    if reading.label_pattern is not None:
        skip = reading.on_error == "skip"
        listing.y = from_paths(listing.X, listing.root, "label", reading.label_pattern, skip)
        listing = listing.without(listing.y == "", "the pattern finds no label")
    if path.name == "_classes.csv":  # Roboflow has a column for the images without a class
        listing = listing.without(listing.y == "Unlabeled", "unlabelled")
        if not len(listing.y):
            raise UnlabelledError(f"All images in {path} are marked as unlabelled.")
    # A list such as train.csv is a split by itself, wherever its images lie.
    may_have_splits = roles.split is reading.split_column is None and not split_named(path.stem)
    if may_have_splits and (splits := splits_in_paths(listing)):
        listing.splits = np.array(splits, object)
        listing.notes.append("splits from the images' folders")
    elif may_have_splits:
        listing = with_splits_in_names(listing)
    if assumed_encoding and (foreign := sorted(it for it in set(labels) if not it.isascii())):
        note(
            f"{path} is not UTF-8, and was read as Windows-1252. If labels such as "
            f"{first_few(foreign)} look wrong, name its code page: {option('encoding')}."
        )
    return listing


def list_files(path: Path, reading: Reading) -> Listing:
    """List the images that a table names, whether or not it has labels."""
    table, files, _ = _open(path, reading, None)
    blank = np.full(len(table.lines), "", object)
    listing = Listing(files.folder, blank, blank, table=path)
    file = _columns.file_column(table, table.in_use(), files, reading)
    roles = _columns.Roles(file, [], None, None, [i for i in table.in_use() if i != file], False)
    header = "no header" if table.header is None else f"its header on line {table.header.line}"
    listing.notes.append(f"{path.name} has {header}, and files in {table.names[file]!r}")
    return match_files(table, roles, listing, files, reading)


@documented(LOADERS)
def load_image_table(
    path: StrPath,
    *,
    return_X_y: bool = False,
    file_column: Column = None,
    label_column: Column = None,
    group_column: Column = None,
    split_column: Column = None,
    groups: bool = True,
    image_folder: StrPath | None = None,
    encoding: str | None = None,
    on_error: OnError = None,
    target: TargetKind | None = None,
    label_pattern: str | None = None,
    group_pattern: str | None = None,
    extension: str | None = None,
    max_per_class: int | None = None,
    random_state: Seed = 0,
) -> Loaded:
    """Read a table of file names and labels: CSV, lines of ``path label``, or JSON lines.

    Commas, semicolons and tabs, title rows, blank rows and backslashes are all understood.
    A name may lack its extension, its folder or its leading zeros, or be a
    path from another machine, as long as it fits one file. Labels stay text, so ``007`` is kept.
    Rows that are held out for validation or testing are left out; `load_splits` returns them.

    Parameters
    ----------
    path : str or path-like
        The table.
    {return_X_y, file_column, label_column, group_column, split_column, groups, image_folder}
    {encoding, on_error, target}
    {label_pattern, group_pattern, extension, max_per_class, random_state}

    Returns
    -------
    {listed images}

    Notes
    -----
    A table may have 1 GiB, and the index column of pandas or R. Text that is valid UTF-8 is read
    so, and UTF-16 needs its byte-order mark. Anything else is read as Windows-1252, with a
    note if the labels are not ASCII.

    The files are in the column named like ``filename``, ``image_id`` or ``path``, or else in the
    one whose cells name images; bare numbers under another heading serve only if no other column
    could. The labels are in the column named like ``label``, ``class`` or ``target``, or else in
    the only one left.

    Several labels may be columns of 0 and 1 (or yes and no, or ticks and blanks), cells such as
    ``rust|scab``, ``rust scab`` or ``['rust', 'scab']``, names in columns such as ``label1`` and
    ``label2``, or one row for each label. If every image has exactly one, they are classes. An
    empty cell means "no label" only with ``target="labels"``.

    With ``target="number"``, decimal commas, thousands separators and one unit or currency are
    understood. Without `target`, more than 20 different numbers are an error, unless they are the
    codes 0, 1, 2, ... under a heading such as ``class``.

    A path from another machine, or a web address, is matched by its longest ending; nothing is
    downloaded. Another column, such as ``folder`` or ``RelativePath``, may give the names' folders.
    A name that fits several files is looked for in the folder named as its split, its label or
    the table. The rows are judged together, so that a missing file is reported and not replaced:
    ``cat/2.jpg`` is never ``dog/2.jpg``, nor a thumbnail. A repeated row is left out.

    A missing label is an error, unless `on_error` is "skip": an empty cell, a spreadsheet's error
    in any language, ``NaN`` or ``NULL``, and beside two other classes also ``NA``, ``N/A``, ``?``
    or ``-``. ``None`` is a class, except among numbers. A table of boxes, of predictions or a
    sample submission is an error, unless `label_column` is given.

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
    reading = Reading.from_arguments(locals())
    listing = list_table(existing(path), reading)
    data = training_split(listing, reading)
    if text := groups_in_columns([data], [listing.columns], reading):
        raise ValueError(text)
    return (data.data, data.target) if return_X_y else data
