"""Finding the image files below a folder."""

import os
import unicodedata
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path

from skvision._runtime.messages import note
from skvision._runtime.text import first_few
from skvision._runtime.types import StrPath
from skvision.datasets._words import plain_split
from skvision.images import SUFFIXES, is_unnamed_dicom

ENDINGS = tuple(sorted(SUFFIXES))
REVIEW_MARK = ".skvision-review"  # in a folder of images that `predict` has left to a person
# What macOS, Windows, Linux and file servers leave behind, in lower case.
_CLUTTER = frozenset(
    {"__macosx", "icon\r", "network trash folder", "temporary items", "thevolumesettingsfolder"}
    | {"thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"}
    | {"found.000", "_vti_cnf", "lost+found", "__pycache__"}
    | {"@eadir", "@tmp", "@sharebin", "#recycle", "#snapshot", "~snapshot"}
    | {"@recycle", "@recently-snapshot", "@transcode", "@__thumb"}
)
_CLUTTER_ENDINGS = ("zone.identifier", "@synoeastream", "@synoresource", ":encryptable")


def normal(name: str) -> str:
    """One spelling for accents, which macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", name)


def is_image_name(name: str) -> bool:
    """Whether a name has the extension of an image."""
    return name.lower().endswith(ENDINGS)


def has_ending(image: str, endings: tuple[str, ...]) -> bool:
    """Whether an image that was found is wanted. By default all are, even without an extension."""
    return endings == ENDINGS or image.lower().endswith(endings)


def _is_clutter(name: str) -> bool:
    return name.lower() in _CLUTTER or name.lower().endswith(_CLUTTER_ENDINGS)


def is_class_name(name: str) -> bool:
    """Whether a folder of this name would be read as a class, and not as a split or as clutter."""
    return not _is_clutter(name) and not plain_split(name)


def _visible(folder: StrPath) -> list[os.DirEntry[str]]:
    """The entries that are not hidden, in the same order on every machine."""
    with os.scandir(folder) as found:
        kept = [entry for entry in found if entry.name[0] != "."]
    kept.sort(key=attrgetter("name"))
    if not "".join(map(attrgetter("name"), kept)).isascii():
        kept.sort(key=lambda entry: normal(entry.name))
    return kept


def entries(folder: StrPath) -> list[Path]:
    """A folder's entries, without hidden ones and clutter."""
    return [Path(entry) for entry in _visible(folder) if not _is_clutter(entry.name)]


def other_entries(folder: StrPath) -> list[Path]:
    """A folder's entries without the image files, which may be millions."""
    with os.scandir(folder) as found:
        names = [e.name for e in found if not (is_image_name(e.name) and _is_plain_file(e))]
    kept = (name for name in names if name[0] != "." and not _is_clutter(name))
    return [Path(folder, name) for name in sorted(kept, key=normal)]


def _is_plain_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False)


def _holds_images(folder: Path, barred: set[Path]) -> bool:
    with os.scandir(folder) as found:  # the first entry mostly settles it, without a whole walk
        if any(e.name[0] != "." and is_image_name(e.name) and _is_plain_file(e) for e in found):
            return True
    return any(walk_images(folder, barred=set(barred)))


def subfolders(folder: StrPath) -> list[Path]:
    """The folders in a folder that have an image somewhere below them."""
    around = {Path(folder).resolve(), *Path(folder).resolve().parents}
    inner = (p for p in other_entries(folder) if p.is_dir() and p.resolve() not in around)
    return [path for path in inner if _holds_images(path, around)]


def walk_images(
    folder: StrPath, left_out: list[str] | None = None, barred: set[Path] | None = None
) -> Iterator[str]:
    """Yield the image files below a folder, and append its other entries to `left_out`.

    Links are followed, but never to a folder in `barred`, to which each visited folder is added.
    """
    left_out, barred = [] if left_out is None else left_out, barred or set()
    real = Path(folder).resolve()
    barred.update([real, *real.parents])
    for entry in _visible(folder):  # this runs a million times for ImageNet, so images come first
        kind = Path(entry) if entry.is_symlink() else entry  # an entry raises if its link loops
        if kind.is_file() and (is_image_name(entry.name) or is_unnamed_dicom(entry.path)):
            yield entry.path
        elif _is_clutter(entry.name):
            continue
        elif kind.is_dir() and Path(entry).resolve() not in barred:
            yield from walk_images(entry.path, left_out, barred)
        else:
            left_out.append(entry.path)


def below(root: Path, path: str) -> str:
    """A path relative to a folder above it, spelled the same on every system."""
    return normal(path.removeprefix(f"{root}".rstrip(os.sep) + os.sep).replace(os.sep, "/"))


def note_left_out(left_out: list[str], root: Path) -> None:
    """Count, in one note, the entries that are not images."""
    if left_out:
        names = [os.path.relpath(path, root) for path in left_out]
        note(
            f"Left out {len(names)} of the entries in {root}, which are not images: "
            f"{first_few(names)}."
        )
