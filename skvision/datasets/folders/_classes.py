"""A folder of class folders, or of files whose paths tell their class."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from skvision._runtime.docstrings import documented
from skvision._runtime.targets import TargetKind
from skvision._runtime.text import first_few
from skvision._runtime.types import Seed, StrPath
from skvision.datasets._finish import training_split
from skvision.datasets._listing import (
    Listing,
    OnError,
    Reading,
    UnlabelledError,
    from_paths,
    option,
    with_splits_in_names,
)
from skvision.datasets._loaders import LOADERS, Loaded, existing
from skvision.datasets._masks import find_masks
from skvision.datasets._walk import (
    REVIEW_MARK,
    below,
    entries,
    has_ending,
    is_image_name,
    walk_images,
)
from skvision.datasets._words import plain_split
from skvision.datasets.folders._layout import (
    Meaning,
    Place,
    classes_with_splits,
    meanings,
    split_within,
    wrapper,
)
from skvision.datasets.tables._rows import tables_in


def _in_folders(root: Path, others: list[str]) -> list[str]:
    """The images in the folders of `root`. Its other entries go to `others`."""
    top = entries(root)
    classes = [path for path in top if path.is_dir()]
    others += [str(path) for path in top if not path.is_dir()]
    around = {root.resolve(), *root.resolve().parents}
    barred = around | {path.resolve() for path in classes}  # no class leads into another
    paths: list[str] = []
    for folder in classes:
        found = [] if folder.resolve() in around else list(walk_images(folder, others, set(barred)))
        paths += found
        if not found:
            others.append(str(folder))
    return paths


def _nothing_found(root: Path, others: list[str]) -> UnlabelledError:
    loose = [below(root, path) for path in others if is_image_name(path)]
    tables = [table.name for table in tables_in(root)]
    if not loose and not tables:
        kinds = Counter(Path(path).suffix.lower() for path in others if Path(path).suffix)
        formats = first_few([kind for kind, _ in kinds.most_common()])
        cause = (
            f" Its files ({formats}) are not in a supported format; convert them to PNG or TIFF."
        )
        return UnlabelledError(f"Found no images in {root}.{cause if kinds else ''}")
    if tables:
        cure = f"If a table has the labels, load it instead of the folder: {first_few(tables)}."
    else:
        cure = (
            f"Lay them out as {root.name}/cat/1.jpg, {root.name}/dog/2.jpg, list them in a label "
            f"table, or take the labels from names such as {loose[0]!r} with "
            f"{option('label_pattern')}."
        )
    return UnlabelledError(f"Found no images in class folders of {root}. {cure}")


def _with_extension(listing: Listing, reading: Reading) -> Listing:
    endings = reading.endings
    wanted = np.array([has_ending(path, endings) for path in listing.X.tolist()])
    if not wanted.any():
        raise ValueError(
            f"No image in {listing.root} ends in {' or '.join(endings)}; there is "
            f"{below(listing.root, listing.X[0])!r}."
        )
    if not wanted.all():
        listing.notes.append(f"{(~wanted).sum():,} images with another extension skipped")
    return listing.take(wanted)


def _places(listing: Listing) -> list[Place]:
    """The folders above each image."""
    folders = [path.rpartition(os.sep)[0] + os.sep for path in listing.X.tolist()]
    places = {it: tuple(below(listing.root, it).split("/")[:-1]) for it in set(folders)}
    return [places[folder] for folder in folders]


def _without_review_folders(listing: Listing) -> Listing:
    """Leave out the folders in which `predict` has put images for a person to label."""
    tops = [place[0] for place in _places(listing)]
    marks = {name: listing.root / name / REVIEW_MARK for name in set(tops)}
    unreviewed = sorted(
        name for name, it in marks.items() if it.is_file() and it.read_text() == name
    )
    if len(unreviewed) == len(marks):
        raise UnlabelledError(
            f"All {len(tops):,} images in {' and '.join(unreviewed)} have no label yet. Move "
            "each into the folder of its class."
        )
    return listing.without(np.isin(tops, unreviewed), "not yet reviewed") if unreviewed else listing


def _labelled_by_folders(listing: Listing, is_whole: bool) -> Listing:
    listing = _without_review_folders(listing)
    places = _places(listing)
    outer = wrapper(Counter(places), is_whole)
    if outer:
        listing.notes.append(f"the classes are the folders in {'/'.join(outer)}")
        places = [place[len(outer) :] for place in places]
    meaning = meanings(listing.root.joinpath(*outer), set(places) - {()})
    found = [meaning.get(place, Meaning("", "")) for place in places]
    listing.y, listing.splits = np.array(found, object).T
    listing = listing.without(listing.y == "", "unlabelled")
    if not len(listing.y):
        raise UnlabelledError(f"The images in {listing.root} are unlabelled.")
    return listing


def _labelled_by_pattern(listing: Listing, pattern: str, skip: bool) -> Listing:
    listing.y = from_paths(listing.X, listing.root, "label", pattern, skip)
    listing.notes.append("labels from the paths")
    rows = list(zip(_places(listing), listing.y.tolist(), strict=True))
    divided = classes_with_splits({place[0] for place, _ in rows if place})

    def split(place: Place, label: str) -> str:
        if place and place[0] in divided and place[0] != label:
            return divided[place[0]].split
        return split_within(name for name in place if name != label)

    splits = {row: split(*row) for row in set(rows)}
    listing.splits = np.array([splits[row] for row in rows], object)
    return listing.without(listing.y == "", "the pattern finds no label")


def list_folder(root: Path, reading: Reading, is_whole: bool = True) -> Listing:
    """List the images below a folder, labelled by their class folder or by the pattern.

    `is_whole` says that the folder is a whole data set, and not one split of it.
    """
    others: list[str] = []
    pattern = reading.label_pattern
    paths = _in_folders(root, others) if pattern is None else [*walk_images(root, others)]
    if not paths:
        raise _nothing_found(root, others)
    listing = Listing(root, np.array(paths, object), np.full(len(paths), "", object))
    for path in others:
        is_loose = is_image_name(path) and Path(path).is_file()
        if not Path(path, REVIEW_MARK).is_file():  # an emptied review folder is not worth a note
            listing.left_out[path] = "in no class folder" if is_loose else "not images"
    if reading.extension is not None:
        listing = _with_extension(listing, reading)
    listing = listing.without(find_masks(root, listing.X.tolist()), "masks of other images")
    if pattern is None:
        listing = _labelled_by_folders(listing, is_whole)
    else:
        listing = _labelled_by_pattern(listing, pattern, reading.on_error == "skip")
    return with_splits_in_names(listing) if is_whole and not plain_split(root.name) else listing


@documented(LOADERS)
def load_image_folder(
    path: StrPath,
    *,
    return_X_y: bool = False,
    on_error: OnError = None,
    target: TargetKind | None = None,
    label_pattern: str | None = None,
    group_pattern: str | None = None,
    groups: bool = True,
    extension: str | None = None,
    max_per_class: int | None = None,
    random_state: Seed = 0,
) -> Loaded:
    """List the images in a folder that holds one folder for each class.

    Folders within a class belong to it, and links are followed. Hidden entries are ignored, and so
    is what operating systems and file servers leave behind. One note counts whatever else is
    left out, such as masks beside their photos, or a folder ``unlabelled``. It also counts
    held-out images, as in ``test/cat`` or ``cat/val``; `load_splits` returns those too.

    Parameters
    ----------
    path : str or path-like
        The folder.
    {return_X_y, on_error, target}
    {label_pattern, group_pattern, groups, extension, max_per_class, random_state}

    Returns
    -------
    {listed images}

    Notes
    -----
    The order is the same on every machine. No link is followed back up or into another class.

    Folders whose names differ only in case, spacing or the spelling of a number are one class.
    If at least five images, and a tenth of all, lie in several class folders under one name, each
    image has the labels of all its folders. ``target="labels"`` does so for any identical files.

    Where the top folders may not be the classes, as when all hold the same folders, an error gives
    the `label_pattern` for each reading.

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
    reading = Reading.from_arguments(locals())
    root = existing(path)
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is a file. Give a folder with one folder for each class.")
    data = training_split(list_folder(root, reading), reading)
    return (data.data, data.target) if return_X_y else data
