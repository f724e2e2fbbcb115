"""ImageNet-1k and -21k, as the devkit and Kaggle lay them out."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.io import loadmat

from skvision._runtime.docstrings import documented
from skvision._runtime.types import Array, StrPath
from skvision._runtime.validation import check_choice
from skvision.datasets._loaders import LOADERS, Loaded, existing, labelled
from skvision.datasets._walk import entries, note_left_out, walk_images
from skvision.datasets.folders._classes import load_image_folder
from skvision.datasets.tables._rows import read_text, split_rows

_SYNSET = re.compile(r"n\d{8}")
_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"


def _find(root: Path, given: StrPath | None, *names: str) -> Path | None:
    """The file that was given, or one of the usual ones in or beside the data."""
    if given is not None:
        return existing(given)
    parts = ("", "data", "ILSVRC2012_devkit_t12/data", "devkit/data")
    places = (
        base / part / name for name in names for base in (root, root.parent) for part in parts
    )
    return next((place for place in places if place.is_file()), None)


def _synsets(meta: Path) -> Array:
    try:
        synsets = np.atleast_1d(loadmat(meta, squeeze_me=True)["synsets"])
        return synsets[["ILSVRC2012_ID", "WNID", "words"]]
    except Exception as error:  # SciPy's reader raises many types
        raise ValueError(f"{meta} is damaged, or not the devkit's meta.mat: {error}.") from error


def _pairs(path: Path) -> list[list[str]]:
    """The lines of a file of a synset, white space and some text."""
    lines = [line.split(None, 1) for line in read_text(path, None)[0].splitlines() if line.strip()]
    for pair in lines:
        if len(pair) != 2 or not _SYNSET.fullmatch(pair[0]):
            raise ValueError(f"Each line of {path} must be a synset and its text; got {pair}.")
    return [[synset, text.strip()] for synset, text in lines]


def _flat_labels(paths: list[str], labels: Path) -> list[str]:
    """The synset of each validation image, by its name, so that a missing file shifts no label."""
    stems = [Path(path).stem for path in paths]
    if labels.suffix.lower() == ".csv":
        text, _ = read_text(labels, None)
        rows = (cells for _, cells in split_rows(text, labels) if len(cells) > 1)
        known = {Path(cells[0]).stem: cells[1][:9] for cells in rows if _SYNSET.match(cells[1])}
    else:
        lines = read_text(labels, None)[0].split()
        if not all(map(_SYNSET.fullmatch, lines)):
            if not (meta := labels.with_name("meta.mat")).is_file():
                raise FileNotFoundError(
                    f"The ids in {labels} need the devkit's meta.mat beside them."
                )
            by_id = {str(int(number)): str(synset) for number, synset, _ in _synsets(meta)}
            lines = [by_id.get(line, "") for line in lines]
        numbers = [int(match[0]) if (match := re.search(r"\d+$", stem)) else 0 for stem in stems]
        known = {
            stem: lines[n - 1]
            for stem, n in zip(stems, numbers, strict=True)
            if 0 < n <= len(lines)
        }
    if missing := [stem for stem in stems if not known.get(stem)]:
        raise ValueError(f"{labels} has no label for {len(missing)} images, such as {missing[0]}.")
    return [known[stem] for stem in stems]


def _images(root: Path, subset: str, labels_file: StrPath | None) -> tuple[Array, Array]:
    parts = (subset, f"ILSVRC2012_img_{subset}", f"ILSVRC/Data/CLS-LOC/{subset}")
    folder = next((root / part for part in parts if (root / part).is_dir()), root)
    if any(_SYNSET.fullmatch(entry.name) for entry in entries(folder)):
        if folder == root and subset == "val" and "val" not in root.name:
            raise FileNotFoundError(f"{root} has synset folders, but no val folder.")
        X, y = load_image_folder(folder, return_X_y=True)
        if others := sorted(name for name in set(y) if not _SYNSET.fullmatch(name)):
            raise ValueError(f"{folder / others[0]} is not a synset folder. Move it away.")
        return X, y
    left_out: list[str] = []
    paths = list(walk_images(folder, left_out))
    named = [_SYNSET.match(Path(path).name) for path in paths]
    labels = _find(root, labels_file, "LOC_val_solution.csv", _GROUND_TRUTH)
    if paths and all(named):
        synsets = [match[0] for match in named if match]
    elif paths and labels is not None and (subset == "val" or labels_file is not None):
        synsets = _flat_labels(paths, labels)
    else:
        raise FileNotFoundError(
            f"{folder} has no synset folders. A flat validation folder needs subset='val', and "
            f"LOC_val_solution.csv or the devkit's {_GROUND_TRUTH} (labels_file=)."
        )
    note_left_out(
        [path for path in left_out if Path(path).suffix not in (".txt", ".csv", ".mat")], folder
    )
    return np.array(paths, object), np.array(synsets, object)


@documented(LOADERS)
def load_imagenet(
    path: StrPath,
    *,
    subset: Literal["train", "val"] = "train",
    return_X_y: bool = False,
    labels_file: StrPath | None = None,
    names_file: StrPath | None = None,
    is_a_file: StrPath | None = None,
) -> Loaded:
    """List ImageNet-1k or -21k, which must be on disk.

    Parameters
    ----------
    path : str or path-like
        A folder of synset folders, or of files whose names start with their synset; or one that
        holds ``train`` and ``val``; or Kaggle's download.
    subset : {"train", "val"}, default="train"
        Which split to load.
    {return_X_y}
    labels_file : str or path-like, optional
        For a flat validation folder: ``LOC_val_solution.csv``, or the devkit's ground truth with
        ``meta.mat`` beside it. This and the next two files are found under their usual names.
    names_file : str or path-like, optional
        ``LOC_synset_mapping.txt``, ``words.txt`` or ``meta.mat``.
    is_a_file : str or path-like, optional
        ``wordnet.is_a.txt``.

    Returns
    -------
    Bunch
        ``data`` (also as ``images``), the paths, of shape (n_images,); ``target``, their synsets;
        ``target_names``, the sorted synsets. ``class_names`` maps a synset to its words, and
        ``parents`` to the list of its WordNet parents; each is empty without its file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from skvision.datasets import load_imagenet
    >>> with tempfile.TemporaryDirectory() as root:
    ...     Image.new("RGB", (8, 8)).save(pathlib.Path(root, "n01440764_1.JPEG"))
    ...     load_imagenet(root).target.tolist()
    ['n01440764']
    """
    check_choice("subset", subset, ("train", "val"))
    root = existing(path)
    X, y = _images(root, subset, labels_file)
    names: dict[str, str] = {}
    if file := _find(root, names_file, "LOC_synset_mapping.txt", "words.txt", "meta.mat"):
        pairs = [tuple(it)[1:] for it in _synsets(file)] if file.suffix == ".mat" else _pairs(file)
        names = {str(synset): str(words) for synset, words in pairs}
    parents = defaultdict(list)
    if file := _find(root, is_a_file, "wordnet.is_a.txt"):
        for parent, child in _pairs(file):
            parents[child].append(parent)
    return labelled(X, y, return_X_y, class_names=names, parents=dict(parents))
