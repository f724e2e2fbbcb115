"""Sorting images into a folder for each predicted class, for a person to correct."""

import json
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from skvision._runtime.cache.fingerprint import file_fingerprint
from skvision._runtime.files import check_writable_folder
from skvision._runtime.messages import note
from skvision._runtime.text import first_few
from skvision._runtime.types import StrPath
from skvision.datasets import REVIEW_MARK, is_class_name
from skvision.inference._prediction import Prediction

_REVIEW_FOLDERS = ("uncertain", "unfamiliar")
# Characters that some file system forbids, or that would make a hidden or a parent folder.
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?= *(\.|$))", re.IGNORECASE)  # of Windows
_LONGEST_LABEL, _LONGEST_NAME = 200, 255  # bytes
# A link's target may be overwritten later. This file has its fingerprint at the time of sorting.
_LINK_RECORD = ".skvision-links"


def _shortened(text: str, n_bytes: int) -> str:
    encoded = text.encode(errors="replace")
    return text if len(encoded) <= n_bytes else encoded[:n_bytes].decode(errors="ignore")


def _folder_names(labels: Iterable[str]) -> dict[str, str]:
    """A safe folder name for each label, unique even on a case-insensitive file system."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for label in labels:
        name = _DEVICE.sub(r"\1_", _UNSAFE.sub("_", _shortened(label, _LONGEST_LABEL)))
        name = base = name if is_class_name(name) else f"{name}_"
        number = 1
        while name.casefold() in taken:
            name = f"{base}_{(number := number + 1)}"
        names[label] = name
        taken.add(name.casefold())
    return names


def _numbered(source: Path, number: int) -> str:
    """The file's name for `number` 1, and otherwise a name such as "name (2).png"."""
    ending = source.suffix if number == 1 else f" ({number}){source.suffix}"
    return _shortened(source.stem, _LONGEST_NAME - len(os.fsencode(ending))) + ending


def _read_link_record(path: Path) -> dict[str, str]:
    """For each file that was linked to, the fingerprint that it had then."""
    record = {}
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):  # the last line of a run that was killed
            target, digest = json.loads(line)
            record[target] = digest
    return record


class Sorter:
    """Copies or links files into folders below `root`. It never moves or overwrites one."""

    def __init__(
        self,
        root: StrPath,
        classes: Iterable[object],
        links: bool = False,
        sources: Iterable[str] = (),
    ) -> None:
        self._root, self._links = check_writable_folder("--sort", root).resolve(), links
        self._folders = _folder_names(map(str, classes))
        taken = {name.casefold() for name in self._folders.values()}
        self._review_folders = {
            it: f"{it} (to review)" if it in taken else it for it in _REVIEW_FOLDERS
        }
        for name in [*self._folders.values(), *self._review_folders.values()]:
            folder = self._root / name
            if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
                raise ValueError(f"Cannot sort into {folder}: it is a file or a link.")
        if changed := [
            f"{name} for {label}" for label, name in self._folders.items() if label != name
        ]:
            note(
                f"Some labels are not valid folder names, and are written as: {first_few(changed)}."
            )
        own = {Path(path).parent.resolve() / Path(path).name for path in sources}
        self._linked = _read_link_record(self._root / _LINK_RECORD)
        # What earlier runs have sorted. A file is hashed once, when a source has its size.
        self._by_size: defaultdict[int, list[Path]] = defaultdict(list)
        self._links_to: defaultdict[str, list[Path]] = defaultdict(list)
        self._sorted: Counter[str] = Counter()  # by fingerprint
        for file in filter(Path.is_file, self._root.rglob("*")):
            if file in own:
                continue
            if file.is_symlink() and (target := str(file.resolve())) in self._linked:
                self._links_to[target].append(file)
                self._sorted[self._linked[target]] += 1
            else:
                self._by_size[file.stat().st_size].append(file)
        self._numbers: Counter[Path] = Counter()
        self.counts: Counter[str] = Counter()  # by folder
        self.n_known = self.n_stale = 0

    def place(self, prediction: Prediction) -> None:
        """Sort one image, unless it is there already: a person may have moved it since."""
        source, reason = Path(prediction.path), prediction.withheld
        name = self._review_folders[reason] if reason else self._folders[str(prediction.labels[0])]
        folder, digest = self._root / name, file_fingerprint(source)
        self._remove_stale_links(str(source.resolve()), digest)
        for file in self._by_size.pop(source.stat().st_size, ()):
            with suppress(OSError):  # a file that cannot be read counts as another image
                self._sorted[file_fingerprint(file)] += 1
        if self._sorted[digest] > 0 or source.parent.resolve() == folder:
            self._sorted[digest] -= 1  # identical sources are sorted once each
            self.n_known += 1
            return
        folder.mkdir(exist_ok=True)
        if reason:
            (folder / REVIEW_MARK).write_text(folder.name)  # once renamed, it counts as a class
        if self._links:
            with (self._root / _LINK_RECORD).open("a") as record:
                print(json.dumps([str(source.resolve()), digest]), file=record)
        while True:
            self._numbers[key := folder / source.name] += 1
            with suppress(FileExistsError):
                self._create(source, folder / _numbered(source, self._numbers[key]))
                break
        self.counts[folder.name] += 1

    def _remove_stale_links(self, target: str, digest: str) -> None:
        """Remove our links to a file that has changed, since they are in the old image's folder."""
        if self._linked.get(target, digest) != digest:
            for link in self._links_to.pop(target, ()):
                link.unlink()
                self._sorted[self._linked[target]] -= 1
                self.n_stale += 1

    def _create(self, source: Path, target: Path) -> None:
        if self._links:
            target.symlink_to(source.resolve())
            return
        with source.open("rb") as original, target.open("xb") as copy:
            try:
                shutil.copyfileobj(original, copy)
                copy.flush()
            except BaseException:  # do not leave a partial copy
                target.unlink()
                raise
