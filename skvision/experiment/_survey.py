"""Reading the images before any fit, for copies, unreadable files, groups and telltale sizes."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Literal, TypeAlias, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from skvision._runtime.cache.store import cache_for, cached
from skvision._runtime.clock import OutOfTime, deadline, seconds_left
from skvision._runtime.docstrings import entries
from skvision._runtime.messages import warn
from skvision._runtime.parallel.threads import Team
from skvision._runtime.pipelines import estimators_in, inherits_parameter, leading_steps
from skvision._runtime.types import Array, Rows
from skvision._runtime.validation import check_choice, check_integer
from skvision.checking import Copies, groups_warning, reading_key, search_copies, size_warning
from skvision.evaluation import Labelled, Split, pictures_in
from skvision.images import decode, is_path

T = TypeVar("T")
Duplicates: TypeAlias = Literal["group", "warn", "ignore"]

DUPLICATES_PARAMETERS = entries("""
    duplicates : {"group", "warn", "ignore"}, default="group"
        Whether copies of an image are kept within one fold, only reported where they cross a
        split, or not looked for.
    duplicates_limit : int or None, default=10000
        With more images than this, only identical ones are looked for. None sets no limit.
""")

_FOR_READING = 0.2  # of the time that is left
_TRIAL = 40  # images, to see whether that is enough


def check_duplicates(duplicates: Duplicates, limit: int | None) -> None:
    """Raise unless both arguments make sense."""
    check_choice("duplicates", duplicates, ("group", "warn", "ignore"))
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
    key = partial(reading_key, what, batches)
    with deadline(time.time() + _FOR_READING * seconds_left()):
        return cached(key, read) if cache_for().is_lasting else read()


def _search(batches: list[Array], near: bool, verbose: int) -> Copies:
    """Give up at once if a few images show that the time will not suffice."""
    count, start = sum(map(len, batches)), time.time()
    if near and count > 4 * _TRIAL and seconds_left() < math.inf:
        search_copies(batches[0][:: math.ceil(len(batches[0]) / _TRIAL)])
        if (time.time() - start) * count / _TRIAL > seconds_left():
            raise OutOfTime
    return search_copies(*batches, near=near, verbose=verbose)


def _find_copies(batches: list[Array], limit: int | None, verbose: int) -> Copies | None:
    """Number the sets of copies in batches that are laid end to end, as far as time allows."""
    count = sum(map(len, batches))
    wants_near = limit is None or count <= limit
    for near in (True, False) if wants_near else (False,):
        try:
            copies = _cached_reading(
                "copies" if near else "identical", batches, partial(_search, batches, near, verbose)
            )
        except OutOfTime:
            continue
        except ValueError as error:  # the user's own pipeline may know how to read them
            warn(f"Copies could not be looked for. {error}")
            return None
        if not wants_near:
            warn(
                f"With more than {limit:,} images, only identical ones were looked for. To find "
                "altered copies too, pass --duplicates group, or duplicates_limit=None."
            )
        elif not near:
            warn(
                "The time limit allowed a search for identical images only, not for altered copies."
            )
        return copies
    warn("The time limit allowed no search for copies, which would flatter every score.")
    return None


def _unreadable(batches: list[Array]) -> Exception | None:
    """The error of the first file that cannot be decoded, as far as time allows to look."""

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
        with suppress(OutOfTime):
            _cached_reading("readable", batches, read)
    except (ValueError, OSError, ImportError) as error:
        return error
    return None


def _reads_files(model: BaseEstimator) -> bool:
    """Whether one of our image estimators gets the samples as they are."""
    return any(inherits_parameter(step, "image_shape") for step in leading_steps(model))


def read_images(
    parts: list[Labelled],
    models: dict[str, BaseEstimator],
    duplicates: Duplicates,
    limit: int | None,
    splits: list[Split] | None,
    verbose: int,
) -> tuple[Copies | None, dict[str, BaseException]]:
    """Return the copies among all images, and the error of each model that would meet a bad file.

    If `splits` are given, only their images must be readable.
    """
    found = (pictures_in(unflattened(part.X, models.values())) for part in parts)
    batches = [batch for batch in found if batch is not None]
    if len(batches) < len(parts):
        return None, {}
    copies = None if duplicates == "ignore" else _find_copies(batches, limit, verbose)
    readers, error = [name for name, model in models.items() if _reads_files(model)], None
    if readers and (copies is None or copies.n_unread):
        used = np.unique(np.concatenate([*map(np.concatenate, splits)])) if splits else None
        error = _unreadable(batches if used is None else [batches[0][used]])
    if copies is not None and copies.n_unread and not (error and len(readers) == len(models)):
        warn(
            f"{copies.n_unread:,} of the {len(copies.groups):,} images could not be read as they "
            "were given, so their copies were not looked for. Pass those as groups, from "
            "find_duplicates."
        )
    return copies, dict.fromkeys(readers, error) if error else {}


def note_telltale_sizes(data: Labelled) -> None:
    """Say if the images' sizes alone give their classes away."""
    pictures = pictures_in(data.X)
    with suppress(ValueError):  # a column with empty cells, which a user's pipeline may take
        if pictures is not None and pictures.ndim == 1 and (text := size_warning(pictures, data.y)):
            warn(text)


def note_groups_in_paths(parts: list[Labelled], given: list[Split] | None) -> None:
    """Say if the paths name groups. So few files are read that the cache would cost more."""
    found = [pictures_in(part.X) for part in parts]
    files = [pictures for pictures in found if pictures is not None and pictures.ndim == 1]
    if len(files) < len(parts):
        return
    labels = [str(label) for part in parts for label in part.y.tolist()]
    with suppress(OutOfTime), deadline(time.time() + _FOR_READING * seconds_left()):
        if text := groups_warning(np.concatenate(files), labels, given):
            warn(text)
