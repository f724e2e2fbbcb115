"""Finding the splits of a data set in a folder, and where each split's labels are."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from skvision._runtime.messages import note
from skvision._runtime.text import first_few
from skvision.datasets._listing import (
    Listing,
    Reading,
    UnlabelledError,
    by_column,
    is_placeholder,
    option,
)
from skvision.datasets._walk import entries, is_image_name, other_entries, subfolders, walk_images
from skvision.datasets._words import SPLITS, other_words, plain_split, split_named, words
from skvision.datasets.folders._layout import classes_with_splits
from skvision.datasets.folders._tables_beside import (
    OWN_TABLES,
    divided_by_lists,
    names_images,
    read_labels,
)
from skvision.datasets.tables._rows import holds_predictions, tables_in
from skvision.datasets.tables._table import list_table, predictions_text

_LABEL_TABLE_WORDS = {"label", "labels", "metadata", "annotations", "groundtruth", "truth"}
_NO_LABELS = (
    "no labels",
    "only placeholders for labels",
    "in a split without labels",
    "unlabelled",
)
_USUAL_NAMES = ("train", "test", "val", "valid", "validation")


def _own_table(folder: Path) -> Path | None:
    return next((folder / name for name in OWN_TABLES if (folder / name).is_file()), None)


def _split_tables(root: Path) -> dict[str, list[Path]]:
    """Tables such as train.csv and val.txt, by split."""
    tables = defaultdict(list)
    for table in tables_in(root):
        if (split := plain_split(table.stem)) in SPLITS and not holds_predictions(table):
            tables[split].append(table)
    return dict(tables)


def _share_classes(one: Path, other: Path) -> bool:
    return len({f.name for f in subfolders(one)} & {f.name for f in subfolders(other)}) > 1


def _split_folders(root: Path) -> dict[str, list[Path]]:
    """The folders of each split, or none if they are classes such as "train" and "test_tube"."""
    folders = subfolders(root)
    named = defaultdict(list)
    for folder in folders:
        if split := split_named(folder.name):
            named[split].append(folder)
    held_out = [folder for split in named if split != "train" for folder in named[split]]
    training = named.get("train", [])
    scored = [*named.get("val", []), *named.get("test", [])]
    paired = any(other_words(a.name) == other_words(b.name) for a in training for b in scored)
    only_splits = len(training) + len(held_out) == len(folders)
    alone = len(folders) == 1 and plain_split(folders[0].name) == "train"
    has_classes = any(plain_split(f.name) and len(subfolders(f)) > 1 for f in training)
    are_few = 2 * (len(training) + len(held_out)) <= len(folders)
    paired = paired or (not are_few and any(_share_classes(a, b) for a in training for b in scored))
    flat = not any(subfolders(folder) or _own_table(folder) for folder in training)
    are_classes = are_few or classes_with_splits({folder.name for folder in folders})
    if flat and are_classes and not _split_tables(root):
        return {}  # as in cat_train and dog_train, or two of many classes with such names
    if training and (paired or alone or (held_out and (only_splits or has_classes))):
        return dict(named)
    if only_splits and len(named) > 1 and all(plain_split(folder.name) for folder in folders):
        raise ValueError(
            f"{root} holds {first_few([f.name for f in folders])}, but no train split. Name "
            "the folder to be read."
        )
    return {}


def _unwrapped(folder: Path, reading: Reading) -> Path:
    """Descend into a lone subfolder that is not a class, as in train/train or data/images."""
    inner = subfolders(folder)
    if len(inner) != 1 or _own_table(folder) or "train" in _split_tables(folder):
        return folder
    if reading.names_columns and tables_in(folder):
        return folder
    if any(is_image_name(path.name) for path in folder.iterdir() if path.name[0] != "."):
        return folder
    only, split = inner[0], split_named(folder.name)
    is_same_name = only.name.lower() == folder.name.lower()
    doubled = is_same_name or (split and plain_split(only.name) == split)
    says_nothing = words(only.name) and not other_words(only.name)
    has_labels = reading.label_pattern is None and (subfolders(only) or _own_table(only))
    deeper = _unwrapped(only, reading)
    if (doubled and split) or ((doubled or says_nothing) and has_labels) or _split_folders(deeper):
        return deeper
    return folder


def _chosen(paths: list[Path]) -> list[Path]:
    """Of a split's folders or tables, those with the plainest name: train before train_masks."""
    for name in _USUAL_NAMES:
        if usual := [path for path in paths if path.name.lower().rsplit(".")[0] == name]:
            return usual
    return [path for path in paths if plain_split(path.stem)] or paths


def _is_usual(folder: Path) -> bool:
    return folder.name.lower() in _USUAL_NAMES and bool(subfolders(folder))


def _without_lookalikes(places: list[Path]) -> list[Path]:
    """Where train/ and val/ are complete by themselves, ignore test_old/ and test2.csv."""
    return [
        place
        for place in places
        if (plain_split(place.stem) and not re.search(r"\d", place.name))
        or (place.is_dir() and not subfolders(place) and not _own_table(place))  # it has no labels
    ]


def _several(root: Path, paths: list[Path]) -> UnlabelledError:
    return UnlabelledError(
        f"{root} has several candidates for one split: {first_few([path.name for path in paths])}. "
        "Name the one to be read, or move the others away."
    )


def _read_split(root: Path, folders: list[Path], tables: list[Path], reading: Reading) -> Listing:
    if len(folders) > 1:
        raise _several(root, folders)
    folder = _unwrapped(folders[0], reading) if folders else root
    if folders and (own := _own_table(folder)):
        tables = [own]
    if folders and reading.label_pattern is not None and not reading.names_columns:
        tables = []
    if len(tables) > 1 and len(subfolders(folder)) < 2:
        raise _several(root, tables)
    return read_labels(folder, tables[0] if len(tables) == 1 else None, reading, not folders)


def _held_out(
    root: Path, folders: list[Path], tables: list[Path], train: Listing, reading: Reading
) -> Listing | None:
    """Read a validation or test split. If it has no labels, tell `train` that it is left out."""
    places = [*folders, *tables]
    try:
        if not folders and len(tables) > 1:
            raise _several(root, tables)
        if folders:
            listing = _read_split(root, folders, tables, reading)
        else:
            listing = list_table(tables[0], reading)
    except (ValueError, FileNotFoundError) as error:
        # Beside class folders, a test.txt may be anything.
        is_meant = train.table or folders or names_images(tables[0], walk_images(root))
        if is_meant and not isinstance(error, UnlabelledError):
            raise
        train.left_out[str(places[0])] = "no labels"
        return None
    _name_alike(listing, train)
    if is_placeholder(listing, train):
        train.left_out[str(places[0])] = "only placeholders for labels"
        return None
    return listing


def _name_alike(split: Listing, train: Listing) -> None:
    """Where one split is named by its folders and the other by its table, use the train split's."""
    names = {}
    if split.table and len(set(split.y)) > 1:  # one label throughout may be a placeholder
        names = train.folder_of
    elif train.table:
        names = {folder: label for label, folder in split.folder_of.items()}
    split.y = np.array([names.get(label, label) for label in split.y.tolist()], object)


def _kept_apart(train: Listing, split: Listing, name: str) -> Listing:
    """The train split, without the images that another split's table lists."""
    if split.table is None:
        return train
    claimed = set(split.X.tolist())
    shared = np.array([os.path.normpath(path) in claimed for path in train.X.tolist()])
    if shared.all():
        raise ValueError(
            f"{split.table} lists all images of the train split, so no training image is left. "
            f"Load the two by themselves, and name each one's folder with {option('image_folder')}."
        )
    return train.without(shared, f"in the {name} split")


def _up_to(source: Path, root: Path) -> list[Path]:
    return [root, *(folder for folder in root.parents if folder.is_relative_to(source))]


def _table_of_all(source: Path, root: Path, reading: Reading) -> Path | None:
    """A table for all images below `root`, in any folder from there up to `source`."""
    tables = [table for folder in _up_to(source, root) for table in tables_in(folder)]
    if reading.names_columns and len(tables) == 1 and not plain_split(tables[0].stem):
        return tables[0]
    if reading.label_pattern is not None and not reading.names_columns:
        return None
    if own := _own_table(root):
        return own
    if "train" in _split_tables(root):
        return None
    candidates = [
        table
        for table in tables
        if (_LABEL_TABLE_WORDS & set(words(table.stem)) or split_named(table.stem) == "train")
        and table.suffix != ".txt"
        and not holds_predictions(table)
        and names_images(table, walk_images(root))
    ]
    if len(candidates) > 1:
        raise ValueError(
            f"Several tables may hold the labels: {first_few(list(map(str, candidates)))}. Load "
            f"one of them, or take the labels from the paths with {option('label_pattern')}."
        )
    return candidates[0] if candidates else None


def list_splits(source: Path, reading: Reading) -> dict[str, Listing]:
    """List the labelled splits in a folder. Without any, all its images are the training split."""
    root = _unwrapped(source, reading)
    for table in tables_in(root):
        if plain_split(table.stem) in SPLITS and holds_predictions(table):
            note(predictions_text(table))
    folders, tables = _split_folders(root), _split_tables(root)
    if overall := _table_of_all(source, root, reading):
        try:
            listing = read_labels(root, overall, reading, is_whole=True)
        except UnlabelledError:  # splits that hold class folders do without the table
            if not folders or reading.names_columns or not subfolders(folders["train"][0]):
                raise
        else:
            if listing.table or not folders:
                return by_column(listing)
    if not folders and "train" not in tables:
        listing = read_labels(root, None, reading, is_whole=True)
        return _by_lists(listing, tables or _lists_nearby(source, root), reading)
    return _splits_in(root, folders, tables, reading)


def _lists_nearby(source: Path, root: Path) -> dict[str, list[Path]]:
    """Lists such as meta/test.txt, in the first folder around the images that has any."""
    for folder in _up_to(source, root):
        with_images = subfolders(folder)
        beside = [it for it in other_entries(folder) if it.is_dir() and it not in with_images]
        for lists in filter(None, map(_split_tables, [folder, *beside])):
            return {split: _without_lookalikes(found) for split, found in lists.items()}
    return {}


def _by_lists(
    listing: Listing, lists: dict[str, list[Path]], reading: Reading
) -> dict[str, Listing]:
    chosen = {split: _chosen(lists.get(split, [])) for split in SPLITS}
    return by_column(divided_by_lists(listing, chosen, reading))


def _splits_in(
    root: Path, folders: dict[str, list[Path]], tables: dict[str, list[Path]], reading: Reading
) -> dict[str, Listing]:
    """Read each split from its own folder or table."""

    def best(places: list[Path]) -> list[Path]:
        return _chosen(_without_lookalikes(places) if is_plain_split else places)

    is_plain_split = {"train"} < {split for split in folders if any(map(_is_usual, folders[split]))}
    chosen = {p: (best(folders.get(p, [])), best(tables.get(p, []))) for p in SPLITS}
    try:
        train = _read_split(root, *chosen["train"], reading)
    except UnlabelledError as error:
        if "train" in tables or not (beside := [table.name for table in tables_in(root)]):
            raise
        advice = f"If a table has the labels, load it instead of {root}: {first_few(beside)}."
        raise UnlabelledError(f"{error} {advice}") from None
    if not folders and train.table is None:
        return _by_lists(train, tables, reading)
    splits = by_column(train)
    for split in SPLITS[1:]:
        places = [*chosen[split][0], *chosen[split][1]]
        if places and split in splits:
            train.left_out[str(places[0])] = f"the train split has a {split} split of its own"
        elif places and (scored := _held_out(root, *chosen[split], train, reading)):
            splits[split] = scored
            splits["train"] = _kept_apart(splits["train"], scored, split)
    read = [Path(os.path.normpath(listing.root)) for listing in splits.values()]
    for folder in subfolders(root):
        plain = Path(os.path.normpath(folder))
        if not any(place.is_relative_to(plain) or plain.is_relative_to(place) for place in read):
            train.left_out.setdefault(str(folder), "not one of the labelled splits")
    if train.table is None:
        loose = [str(path) for path in entries(root) if is_image_name(path.name)]
        loose += [str(t) for p in SPLITS[1:] for t in tables.get(p, []) if not chosen[p][1]]
        train.left_out |= dict.fromkeys(loose, "in no split")
    return {name: splits[name] for name in SPLITS if name in splits}


def unlabelled_images(left_out: Mapping[str, str]) -> list[str]:
    """List the image files in what a loader left out for having no labels."""
    paths: list[str] = []
    for place, reason in left_out.items():
        if reason not in _NO_LABELS and split_named(Path(place).name) != "unlabelled":
            continue
        if Path(place).is_dir():
            paths.extend(walk_images(place))
        elif reason in _NO_LABELS and is_image_name(place) and Path(place).is_file():
            paths.append(place)
    return paths
