"""Putting predicted images into a folder for each label, for a person to correct."""

import filecmp
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from skvision._runtime.files import check_writable_folder
from skvision._runtime.messages import warn
from skvision._runtime.text import first_few
from skvision._runtime.types import StrPath
from skvision.datasets import REVIEW_MARK, is_class_name
from skvision.inference._prediction import Prediction

_PILES = ("uncertain", "unfamiliar")
# What some system forbids in a name, or would take for a hidden or a parent folder.
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_LONGEST = 200  # bytes


def _folder_names(labels: Iterable[str]) -> dict[str, str]:
    """A safe name for each, which is no other's even where case is ignored."""
    names: dict[str, str] = {}
    for label in labels:
        name = _UNSAFE.sub("_", label.encode(errors="replace")[:_LONGEST].decode(errors="ignore"))
        name = base = name if is_class_name(name) else f"{name}_"
        number = 1
        while name.casefold() in map(str.casefold, names.values()):
            name = f"{base}_{(number := number + 1)}"
        names[label] = name
    return names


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
        self._piles = {it: f"{it} (to review)" if it in taken else it for it in _PILES}
        for name in [*self._folders.values(), *self._piles.values()]:
            folder = self._root / name
            if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
                raise ValueError(f"Cannot sort into {folder}: it is a file or a link.")
        if changed := [
            f"{label} as {name}" for label, name in self._folders.items() if label != name
        ]:
            warn(f"Some labels cannot name a folder, so they are written: {first_few(changed)}.")
        self._before = defaultdict(list)  # what earlier runs have sorted, by size
        own = {Path(path).parent.resolve() / Path(path).name for path in sources}
        for file in filter(Path.is_file, self._root.rglob("*")):
            if file not in own:
                self._before[file.stat().st_size].append(file)
        self._numbers: Counter[Path] = Counter()
        self.counts: Counter[str] = Counter()  # by folder
        self.n_known = 0

    def place(self, prediction: Prediction) -> None:
        """Sort one image, unless it is there already: a person may have moved it since."""
        source = Path(prediction.path)
        earlier = (
            it for it in self._before[source.stat().st_size] if it.stem.startswith(source.stem)
        )
        if any(filecmp.cmp(source, file, shallow=False) for file in earlier):
            self.n_known += 1
            return
        pile = prediction.withheld
        folder = self._root / (
            self._piles[pile] if pile else self._folders[str(prediction.labels[0])]
        )
        folder.mkdir(exist_ok=True)
        if pile:
            (folder / REVIEW_MARK).write_text(folder.name)  # a renamed pile has become a class
        while True:
            self._numbers[folder / source.name] += 1
            number = self._numbers[folder / source.name]
            name = source.name if number == 1 else f"{source.stem} ({number}){source.suffix}"
            try:
                self._create(source, folder / name)
                break
            except FileExistsError:
                continue
        self.counts[folder.name] += 1

    def _create(self, source: Path, target: Path) -> None:
        if self._links:
            target.symlink_to(source.resolve())
            return
        with source.open("rb") as original, target.open("xb") as copy:
            try:
                shutil.copyfileobj(original, copy)
                copy.flush()
            except BaseException:  # half an image must not stay among the others
                target.unlink()
                raise
