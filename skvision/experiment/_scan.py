"""Scanning the images before any fit, for copies, bad files, groups and leaks through size."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator

from skvision._runtime.cache.store import cache_for, cached
from skvision._runtime.docstrings import entries
from skvision._runtime.messages import warn
from skvision._runtime.parallel.threads import Team
from skvision._runtime.pipelines import estimators_in, inherits_parameter, routed_steps
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows
from skvision._runtime.validation import check_choice, check_integer
from skvision.checking import (
    Copies,
    hidden_groups,
    reading_key,
    search_copies,
    size_warning,
    without_blanks,
)
from skvision.datasets import refuse_groups_in_frame
from skvision.evaluation import Independent, Labelled, Split, picture_columns, rarest_stratum
from skvision.images import READ_ERRORS, decode, holds_images, is_path, is_picture

T = TypeVar("T")
Duplicates: TypeAlias = Literal["group", "ignore"]

_PLACEHOLDER = 0.2  # the share of rows above which an image that they share is a placeholder

DUPLICATES_PARAMETERS = entries("""
    duplicates : {"group", "ignore"}, default="group"
        With "group", copies of an image are kept within one fold, and a test image that still has
        a copy in training is left out of the scores. "ignore" skips the search for copies.
    duplicates_limit : int or None, default=100000
        With more images than this, an error asks whether to search them. None sets no limit.
""")


def check_duplicates(duplicates: Duplicates, limit: int | None) -> None:
    """Raise unless both arguments make sense."""
    check_choice("duplicates", duplicates, ("group", "ignore"))
    check_integer("duplicates_limit", limit, 0, also=(None,))


def _unflattened(X: Rows, models: Iterable[BaseEstimator]) -> Rows:
    """Flat rows as images, if some model's `image_shape` says that they are."""
    if sparse.issparse(X) or len(getattr(X, "shape", ())) != 2:
        return X
    for step in (step for model in models for step in estimators_in(model)):
        shape = step.image_shape if inherits_parameter(step, "image_shape") else None
        if shape is not None:
            with suppress(ValueError, TypeError):  # it is the shape of something else
                return np.asarray(X).reshape(len(X), *shape)
    return X


def _cached_reading(what: str, batches: list[Array], read: Callable[[], T]) -> T:
    return cached(partial(reading_key, what, batches), read) if cache_for().is_lasting else read()


def refuse_long_search(
    parts: list[Labelled], models: Iterable[BaseEstimator], limit: int | None
) -> None:
    """Raise if there are more images than may be searched for copies without asking."""
    count = sum(len(part.y) for part in parts)
    if limit is not None and count > limit and _pictures(parts, models):
        raise ValueError(
            f"Searching {count:,} images for copies may take long, so above {limit:,} you must "
            "choose. Pass --duplicates group (duplicates_limit=None) to search them, or "
            "--duplicates ignore (duplicates='ignore') if you know that they hold no copies."
        )


def _pictures(parts: list[Labelled], models: Iterable[BaseEstimator]) -> list[list[Array]]:
    """Each part's columns of images, or nothing if some part holds other samples."""
    found = [picture_columns(_unflattened(part.X, models)) for part in parts]
    return found if all(found) else []


def _find_copies(batches: list[Array], verbose: int) -> Copies | None:
    """Number the sets of copies in batches that are laid end to end."""
    try:
        return _cached_reading("copies", batches, partial(search_copies, *batches, verbose=verbose))
    except ValueError as error:  # the user's own pipeline may know how to read them
        warn(f"The images could not be searched for copies. {error}")
        return None


def _unreadable(files: tuple[str, ...]) -> Exception | None:
    """The error of the first file that cannot be decoded."""

    def error_of(file: str) -> Exception | None:
        try:
            decode(file, lambda height, width: (1, 1))
        except READ_ERRORS as error:
            return error.with_traceback(None)
        return None

    def read() -> None:
        with Team(None) as team:
            if errors := list(filter(None, team.map(error_of, files))):
                raise errors[0]

    try:
        _cached_reading("readable", [np.array(files, object)], read)
    except READ_ERRORS as error:
        return error
    return None


def _columns_read(model: BaseEstimator, X: Rows) -> list[Array]:
    """The columns of files or images that a model gives to our image estimators as they are."""
    given = (it for step, it in routed_steps(model, X) if inherits_parameter(step, "image_shape"))
    return [column for it in given for column in picture_columns(it) if column.ndim == 1]


def _refused(
    parts: list[Labelled], models: dict[str, BaseEstimator], used: list[Array], decodes: bool
) -> dict[str, BaseException]:
    """The error of each model that would meet an empty cell or a bad file in the `used` rows."""
    refused: dict[str, BaseException] = {}
    unreadable = cache(_unreadable)  # models share columns
    for name, model in models.items():
        cells = [
            (row, column[row])
            for part, rows in zip(parts, used, strict=False)
            for column in _columns_read(model, part.X)
            for row in rows.tolist()
        ]
        files = tuple(os.fspath(cell) for _, cell in cells if is_path(cell))
        if empty := [row for row, cell in cells if not is_picture(cell)]:
            refused[name] = ValueError(
                f"The column of images has empty cells, at the positions {first_few(empty)}. "
                "Leave those rows out."
            )
        elif decodes and files and (error := unreadable(files)):
            refused[name] = error
    return refused


def _tied_rows(owners: Array, sets: Array, count: int) -> Array:
    """Number `count` rows, so that those with copies of one image share a number.

    For each image, `owners` has its row and `sets` its set of copies. A row without any gets -1.
    """
    # A row may have several images. Beside one of its own, a placeholder or a reference is ignored.
    holders = np.bincount(np.unique(np.column_stack([sets, owners]), axis=0)[:, 0])
    is_own = holders[sets] <= max(_PLACEHOLDER * len(np.unique(owners)), 2)
    ties = is_own | ~np.isin(owners, owners[is_own])
    ends, size = (owners[ties], count + sets[ties]), count + len(holders)
    links = sparse.coo_matrix((np.ones(ties.sum()), ends), (size, size))
    numbers = connected_components(links, directed=False)[1][:count]
    return np.where(np.isin(np.arange(count), owners), numbers, -1)


def read_images(
    parts: list[Labelled],
    models: dict[str, BaseEstimator],
    duplicates: Duplicates,
    splits: list[Split] | None,
    verbose: int,
    rows: list[Array],
) -> tuple[Array | None, dict[str, BaseException]]:
    """Return the sets of copies, for `Design`, and the error of each model that meets a bad file.

    If `splits` are given, only their images must be readable. `rows` are, for each part, the only
    ones to read. All of a table's columns of images are searched, whichever the models use.
    """
    if not (columns := _pictures(parts, models.values())):
        return None, {}
    rows = [np.unique(it) for it in rows]
    starts, batches, owners = np.cumsum([0, *(len(part.y) for part in parts)]), [], []
    for start, own, wanted in zip(starts[:-1], columns, rows, strict=True):
        for column in own:
            read = wanted[list(map(is_picture, column[wanted]))] if column.ndim == 1 else wanted
            if len(read):
                batches.append(column if len(read) == len(column) else column[read])
                owners.append(start + read)
    copies = _find_copies(batches, verbose) if batches and duplicates != "ignore" else None
    if splits:
        rows = [np.intersect1d(rows[0], np.concatenate([*map(np.concatenate, splits)]))]
    refused = _refused(parts, models, rows, decodes=copies is None or copies.n_unread > 0)
    if copies is None:
        return None, refused
    if copies.n_unread and len(refused) < len(models):
        warn(
            f"{copies.n_unread:,} of the {len(copies.groups):,} images could not be read as they "
            "were given, so they were not searched for copies. Use find_duplicates on the "
            "decoded images, and pass its result as groups."
        )
    if any(part.groups is not None for part in parts) or len(batches) > len(parts):
        copies = without_blanks(copies)
    return _tied_rows(np.concatenate(owners), copies.groups, starts[-1]), refused


def _as_classes(parts: list[Labelled]) -> list[str]:
    """One label for each image of all parts: its class, or else its stratum."""
    target = parts[0].target
    if target.kind == "class":
        return [str(label) for part in parts for label in part.y.tolist()]
    strata = target.strata(np.concatenate([part.y for part in parts]))
    return [f"stratum {code}" for code in rarest_stratum(strata)]


def warn_of_size_leak(data: Labelled) -> None:
    """Warn if the images' sizes alone predict their targets."""
    for pictures in picture_columns(data.X):
        strata, kind = _as_classes([data]), data.target.kind
        with suppress(ValueError):  # a column with empty cells, which a user's pipeline may take
            if pictures.ndim == 1 and (text := size_warning(pictures, strata, kind)):
                warn(text)


def _metadata(X: Any) -> dict[str, list[str]]:
    """As text, the columns of a `DataFrame` that hold neither images nor measurements."""
    found = {}
    for name, column in X.items() if hasattr(X, "iloc") and X.ndim == 2 else ():
        is_measured = column.dtype.kind == "f" and (column.dropna() % 1).any()
        if not is_measured and not holds_images(cells := column.to_numpy(object)):
            found[str(name)] = list(map(str, np.where(column.isna(), "", cells)))
    return found


def refuse_hidden_groups(parts: list[Labelled], given: list[Split] | None) -> None:
    """Raise if paths or columns name groups, and the user has not passed any, or groups=False."""
    if isinstance(parts[0], Independent) or any(part.groups is not None for part in parts):
        return
    labels = _as_classes(parts)
    pictures = zip(*(picture_columns(part.X) for part in parts), strict=False)
    columns = [np.concatenate(it) for it in pictures if all(column.ndim == 1 for column in it)]
    if columns:
        tables = [_metadata(part.X) for part in parts]
        shared = [name for name in tables[0] if all(name in table for table in tables)]
        if cells := {name: [it for table in tables for it in table[name]] for name in shared}:
            numbers = [it for part in parts if part.target.kind == "number" for it in part.y]
            refuse_groups_in_frame(cells, columns[0], labels, given, numbers)
    label_sets = [it.target.classes()[row == 1] for it in parts if it.y.ndim == 2 for row in it.y]
    sides = [side for side, part in enumerate(parts) for _ in part.y]
    for files in columns:
        if text := hidden_groups(files, labels, given, label_sets=label_sets, parts=sides):
            raise ValueError(text)
