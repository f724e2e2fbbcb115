"""A folder of class folders."""

import os
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from skvision._runtime.text import first_few
from skvision._runtime.threads import Team
from skvision._runtime.types import Array, StrPath
from skvision._runtime.validation import check_choice
from skvision.datasets._bunch import Loaded, existing, labelled
from skvision.images import SUFFIXES, decode

OnError: TypeAlias = Literal["raise", "skip"] | None

_CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "__pycache__"})
_ENDINGS = tuple(SUFFIXES)


def normal(name: str) -> str:
    """One spelling for accents, which macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", name)


def entries(folder: StrPath) -> list[os.DirEntry[str]]:
    """A folder's visible entries, in the same order on every machine."""
    with os.scandir(folder) as found:
        kept = [e for e in found if not e.name.startswith(".") and e.name.lower() not in _CLUTTER]
    return sorted(kept, key=lambda entry: (normal(entry.name), entry.name))


def _target(entry: os.DirEntry[str]) -> Path | os.DirEntry[str]:
    """What to ask for the kind of an entry: the entry is fast, but raises on a link that loops."""
    return Path(entry) if entry.is_symlink() else entry


def walk_images(folder: StrPath, left_out: list[str], barred: set[Path]) -> Iterator[str]:
    """Yield the image files below a folder. Links are followed, but to no folder twice."""
    real = Path(folder).resolve()
    barred.update([real, *real.parents])
    for entry in entries(folder):
        if _target(entry).is_dir() and Path(entry).resolve() not in barred:
            yield from walk_images(entry.path, left_out, barred)
        elif entry.name.lower().endswith(_ENDINGS) and _target(entry).is_file():
            yield entry.path
        else:
            left_out.append(entry.path)


def problem_with(path: StrPath) -> str | None:
    """Why an image cannot be decoded, if so."""
    try:
        decode(path, lambda height, width: (1, 1))
    except (ValueError, OSError, ImportError) as error:
        return str(error)
    return None


def readable(paths: Array, on_error: OnError, left_out: list[str]) -> Array:
    """Mark the files to keep; with `on_error`, by decoding each."""
    check_choice("on_error", on_error, ("raise", "skip", None))
    if on_error is None:
        return np.ones(len(paths), bool)
    with Team(None) as team:
        problems = team.map(problem_with, paths.tolist())
    found = [problem for problem in problems if problem]
    if found and (on_error == "raise" or len(found) == len(paths)):
        raise ValueError(
            f"{found[0]} In all, {len(found)} of {len(paths)} files are unreadable. Mend or remove "
            "them, or skip them with on_error='skip' (--skip-bad)."
        )
    keep = np.array([not problem for problem in problems])
    left_out += paths[~keep].tolist()
    return keep


def warn_left_out(left_out: list[str], root: Path) -> None:
    """Count, in one warning, what a loader passed over."""
    if left_out:
        names = [os.path.relpath(path, root) for path in left_out]
        warnings.warn(
            f"Left out {len(names)} of the entries in {root}, which must be readable images "
            f"in a class: {first_few(names)}.",
            stacklevel=3,
        )


def load_image_folder(
    path: StrPath, *, return_X_y: bool = False, on_error: OnError = None
) -> Loaded:
    """List the images in a folder that holds one folder for each class.

    Folders within a class belong to it, and links are followed. Hidden files and folders,
    ``__MACOSX`` and ``Thumbs.db`` are ignored; one warning counts whatever else is left out.

    Parameters
    ----------
    path : str or path-like
        The folder.
    return_X_y : bool, default=False
        Return ``(data, target)`` in place of a Bunch.
    on_error : {"raise", "skip"}, optional
        Decode every file now, and raise an error for bad ones or leave them out. By default no
        file is opened until an estimator needs it.

    Returns
    -------
    Bunch
        ``data`` (also as ``images``), the paths, of shape (n_images,); ``target``, the names of
        their classes, of shape (n_images,); ``target_names``, the sorted names.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from skvision.datasets import load_image_folder
    >>> with tempfile.TemporaryDirectory() as root:
    ...     for name in ("cat", "dog"):
    ...         pathlib.Path(root, name).mkdir()
    ...         Image.new("RGB", (8, 8)).save(pathlib.Path(root, name, "1.png"))
    ...     load_image_folder(root).target.tolist()
    ['cat', 'dog']
    """
    root = existing(path)
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is a file. Give a folder with one folder for each class.")
    top = entries(root)
    classes = [entry for entry in top if _target(entry).is_dir()]
    left_out = [entry.path for entry in top if not _target(entry).is_dir()]
    around = {root.resolve(), *root.resolve().parents}
    barred = around | {Path(entry).resolve() for entry in classes}  # no class leads into another
    paths: list[str] = []
    labels: list[str] = []
    for entry in classes:
        loops = Path(entry).resolve() in around
        found = [] if loops else list(walk_images(entry.path, left_out, set(barred)))
        paths += found
        labels += [normal(entry.name)] * len(found)
        if not found:
            left_out.append(entry.path)
    if not paths:
        raise ValueError(
            f"Found no images in class folders of {root}. Lay them out as {root.name}/cat/1.jpg, "
            f"{root.name}/dog/2.jpg, or list them in a label table."
        )
    names = {label.lower() for label in set(labels)}
    if "train" in names and names & {"test", "val", "valid", "validation"} and len(names) <= 3:
        warnings.warn(
            f"The classes of {root} look like a split. Load {root / 'train'}.", stacklevel=2
        )
    X, y = np.array(paths, object), np.array(labels, object)
    keep = readable(X, on_error, left_out)
    warn_left_out(left_out, root)
    return labelled(X[keep], y[keep], return_X_y)
