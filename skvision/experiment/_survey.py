"""Reading the images before any fit, for copies, unreadable files, groups and telltale sizes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Literal, TypeAlias, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from skvision._runtime.cache.store import cache_for, cached
from skvision._runtime.docstrings import entries
from skvision._runtime.messages import warn
from skvision._runtime.parallel.threads import Team
from skvision._runtime.pipelines import estimators_in, inherits_parameter, leading_steps
from skvision._runtime.types import Array, Rows
from skvision._runtime.validation import check_choice, check_integer
from skvision.checking import (
    Copies,
    reading_key,
    refuse_hidden_groups as refuse_groups_in_paths,
    search_copies,
    size_warning,
    without_blanks,
)
from skvision.evaluation import Independent, Labelled, Split, pictures_in
from skvision.images import decode, is_path, is_picture

T = TypeVar("T")
Duplicates: TypeAlias = Literal["group", "ignore"]

DUPLICATES_PARAMETERS = entries("""
    duplicates : {"group", "ignore"}, default="group"
        With "group", copies of an image are kept within one fold, and a test image that still has
        a copy in training is left out of the scores. "ignore" is your word that there are none.
    duplicates_limit : int or None, default=100000
        With more images than this, an error asks whether to search them. None sets no limit.
""")


def check_duplicates(duplicates: Duplicates, limit: int | None) -> None:
    """Raise unless both arguments make sense."""
    check_choice("duplicates", duplicates, ("group", "ignore"))
    check_integer("duplicates_limit", limit, 0, also=(None,))


def unflattened(X: Rows, models: Iterable[BaseEstimator]) -> Rows:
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


def _pictures(parts: list[Labelled], models: Iterable[BaseEstimator]) -> list[Array]:
    """Each part's images, or nothing if some part holds other samples."""
    found = (pictures_in(unflattened(part.X, models)) for part in parts)
    batches = [batch for batch in found if batch is not None]
    return batches if len(batches) == len(parts) else []


def _find_copies(batches: list[Array], verbose: int) -> Copies | None:
    """Number the sets of copies in batches that are laid end to end."""
    try:
        return _cached_reading("copies", batches, partial(search_copies, *batches, verbose=verbose))
    except ValueError as error:  # the user's own pipeline may know how to read them
        warn(f"Copies could not be looked for. {error}")
        return None


def _unreadable(batches: list[Array]) -> Exception | None:
    """The error of the first file that cannot be decoded."""

    def error_of(item: object) -> Exception | None:
        try:
            if is_path(item):
                decode(item, lambda height, width: (1, 1))
        except (ValueError, OSError, ImportError) as error:
            return error.with_traceback(None)
        return None

    def read() -> None:
        with Team(None) as team:
            files = [item for batch in batches if batch.ndim == 1 for item in batch]
            if errors := list(filter(None, team.map(error_of, files))):
                raise errors[0]

    try:
        _cached_reading("readable", batches, read)
    except (ValueError, OSError, ImportError) as error:
        return error
    return None


def _reads_files(model: BaseEstimator) -> bool:
    """Whether one of our image estimators gets the samples as they are."""
    return any(inherits_parameter(step, "image_shape") for step in leading_steps(model))


def _to_read(batch: Array, rows: Array | None) -> Array:
    """Mark these rows, or all, but not the empty cells of a column of files."""
    wanted = np.ones(len(batch), bool) if rows is None else np.isin(np.arange(len(batch)), rows)
    return wanted & np.array(list(map(is_picture, batch))) if batch.ndim == 1 else wanted


def read_images(
    parts: list[Labelled],
    models: dict[str, BaseEstimator],
    duplicates: Duplicates,
    splits: list[Split] | None,
    verbose: int,
    rows: list[Array] | None = None,
) -> tuple[Array | None, dict[str, BaseException]]:
    """Return the sets of copies, for `Design`, and the error of each model that meets a bad file.

    If `splits` are given, only their images must be readable. `rows` are, for each part, the only
    images to read.
    """
    if not (whole := _pictures(parts, models.values())):
        return None, {}
    is_read = [_to_read(batch, rows[place] if rows else None) for place, batch in enumerate(whole)]
    batches = [it if mask.all() else it[mask] for it, mask in zip(whole, is_read, strict=True)]
    copies = None if duplicates == "ignore" else _find_copies(batches, verbose)
    readers, error = [name for name, model in models.items() if _reads_files(model)], None
    if readers and (copies is None or copies.n_unread):
        if splits:
            used = np.unique(np.concatenate([*map(np.concatenate, splits)]))
            batches = [whole[0][used[is_read[0][used]]]]
        error = _unreadable(batches)
    refused: dict[str, BaseException] = dict.fromkeys(readers, error) if error else {}
    if copies is None:
        return None, refused
    if copies.n_unread and len(refused) < len(models):
        warn(
            f"{copies.n_unread:,} of the {len(copies.groups):,} images could not be read as they "
            "were given, so their copies were not looked for. Pass those as groups, from "
            "find_duplicates."
        )
    if any(part.groups is not None for part in parts):
        copies = without_blanks(copies)
    sets = np.full(sum(map(len, whole)), -1)
    sets[np.concatenate(is_read)] = copies.groups
    return sets, refused


def note_telltale_sizes(data: Labelled) -> None:
    """Say if the images' sizes alone give their classes away."""
    pictures = pictures_in(data.X)
    with suppress(ValueError):  # a column with empty cells, which a user's pipeline may take
        if pictures is not None and pictures.ndim == 1 and (text := size_warning(pictures, data.y)):
            warn(text)


def refuse_hidden_groups(parts: list[Labelled], given: list[Split] | None) -> None:
    """Raise if the paths name groups, and the user has neither given groups nor denied them."""
    if isinstance(parts[0], Independent) or any(part.groups is not None for part in parts):
        return
    found = [pictures_in(part.X) for part in parts]
    files = [pictures for pictures in found if pictures is not None and pictures.ndim == 1]
    if len(files) == len(parts):
        labels = [str(label) for part in parts for label in part.y.tolist()]
        refuse_groups_in_paths(np.concatenate(files), labels, given)
