"""Finding the files that a table's cells mean, and never a substitute for a missing one."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from skvision.datasets._walk import below, has_ending, normal, walk_images
from skvision.datasets._words import plain_split

FolderNames: TypeAlias = tuple[str, ...]  # the names of a path's folders, in lower case
_UPLOADED = re.compile(r"^.*/upload/\d+/[0-9a-f]{8}-")  # Label Studio puts this before a name
_WHOLE_NUMBER = re.compile(r"(0|[1-9]\d*)(?:[.,]0)?")


def _split(path: str) -> tuple[FolderNames, str]:
    """The folders and the name of a path from any system. The root is "", a drive "c:"."""
    *folders, name = normal(path).lower().replace("\\", "/").split("/")
    return tuple(f for i, f in enumerate(folders) if f != "." and (f or i == 0)), name


def _without_address(cell: str) -> str:
    """The path within a web address, as Label Studio and cloud storage write them."""
    if "?d=" in cell:
        return "/" + unquote(cell.partition("?d=")[2])
    return unquote(cell.partition("?")[0]) if re.match(r"\w{2,}://", cell) else cell


def _is_absolute(place: FolderNames) -> bool:
    return place[0] in ("", "..", "~") or place[0].endswith(":")


class Files:
    """The images below a folder. It is walked only if a cell is not a file's exact path."""

    def __init__(self, folder: Path, endings: tuple[str, ...]) -> None:
        self.folder, self.endings = Path(os.path.normpath(folder)), endings
        self._home = self._place_of("")

    def _place_of(self, relative: str) -> FolderNames:
        return _split(os.path.normpath(self.folder / relative / "name"))[0]

    @cached_property
    def paths(self) -> list[str]:
        """Every image that has one of the extensions."""
        found = walk_images(self.folder)
        return [path for path in found if has_ending(path, self.endings)]

    @cached_property
    def _named(self) -> dict[str | int, dict[FolderNames, list[str]]]:
        """The paths by name, by name without extension and by number; then by folder."""
        index: dict[str | int, dict[FolderNames, list[str]]] = defaultdict(dict)
        for path in self.paths:
            place, name = _split(path)
            stem = name.rpartition(".")[0]
            for key in (name, stem, int(stem)) if stem.isdecimal() else (name, stem):
                index[key].setdefault(place, []).append(path)
        return dict(index)

    @cached_property
    def _ending_in(self) -> dict[FolderNames, set[FolderNames]]:
        """The folders that hold images, by every ending of their paths, the empty one too."""
        index = defaultdict(set)
        for place in {place for places in self._named.values() for place in places}:
            for start in range(len(place) + 1):
                index[place[start:]].add(place)
        return dict(index)

    def _exact(self, cell: str) -> list[str]:
        if not cell.lower().endswith(self.endings):
            return []
        path = os.path.normpath(os.path.join(self.folder, cell.replace("\\", "/")))  # noqa: PTH118
        return [path] if os.path.isfile(path) else []  # noqa: PTH113

    def _longest_ending(self, written: FolderNames) -> tuple[FolderNames, set[FolderNames]]:
        """The start of a written folder that must be dropped, and the folders that end as it."""
        in_place = self._place_of("/".join(written))
        if in_place in self._ending_in:
            return (), {in_place}
        cut = next(i for i in range(len(written) + 1) if written[i:] in self._ending_in)
        dropped, places = written[:cut], self._ending_in[written[cut:]]
        if cut == len(written) and not _is_absolute(written):  # cat/1.jpg is not dog/1.jpg
            places = places & {self._home}
        if splits := set(map(plain_split, dropped[-2:])) - {None}:  # nor is test/cat train/cat
            places = {
                place
                for place in places
                if set(map(plain_split, place[len(self._home) - 1 :])) <= {None, *splits}
            }
        return dropped, places

    def _places(self, folders: set[FolderNames]) -> dict[FolderNames, set[FolderNames]]:
        """For each written folder, the folders here that it may mean."""
        endings = {written: self._longest_ending(written) for written in folders if written}
        moves = {dropped for dropped, places in endings.values() if places}
        if () in folders:  # if 1.jpg is written without a folder, then fox/2.jpg is not 2.jpg
            moves.add(())
        meant = {}
        for written, (dropped, places) in endings.items():
            # If /old/cat is cat/ here, then /old/fox is fox/ or nothing: no more may be dropped.
            shortest = 1 if _is_absolute(written) else 0
            drops_more = any(dropped[:n] in moves for n in range(shortest, len(dropped)))
            meant[written] = set() if drops_more else places
        return meant

    def _in(self, key: str | int, places: set[FolderNames]) -> list[str]:
        found = self._named.get(key, {})
        shared = [p for p in min(found, places, key=len) if p in found and p in places]
        return sorted(path for place in shared for path in found[place])

    def _anywhere(self, key: str | int) -> list[str]:
        return [path for paths in self._named.get(key, {}).values() for path in paths]

    def _keys(self, names: Iterable[str]) -> dict[str, str | int]:
        """Each name's key in the index: itself, or its number if a spreadsheet cut its zeros."""
        keys: dict[str, str | int] = {name: name for name in names}
        numbers = {n: m[1] for n in keys if len(n) < 100 and (m := _WHOLE_NUMBER.fullmatch(n))}
        # If 12 is 12.png, then numbers are not padded to three digits, and 7 is not 007.png.
        width = min(
            (len(digits) for digits in numbers.values() if digits in self._named), default=0
        )
        for name, digits in numbers.items():
            if name in self._named:
                continue
            padded = self._anywhere(int(digits))
            if digits in self._named:
                keys[name] = digits
            elif not width or any(len(Path(path).stem) <= width for path in padded):
                keys[name] = int(digits)
        return keys

    def find(self, cells: Sequence[str]) -> list[list[str]]:
        """The files that fit each cell of a column. Its cells are judged together."""
        exact = [self._exact(cell) for cell in cells]
        if all(exact) or not self.paths:
            return exact
        written = [_split(_without_address(cell)) for cell in cells]
        if not any(name in self._named for _, name in written):
            written = [_split(_UPLOADED.sub("", _without_address(cell))) for cell in cells]
        keys = self._keys(name for _, name in written)
        places = self._places({folder for folder, _ in written})
        # A bare name may be anywhere, except among namesakes of the files in the folder itself:
        # those are thumbnails or masks.
        distinct = set(written)
        bare = [self._named.get(keys[name], {}) for folder, name in distinct if not folder]
        namesakes = {place for found in bare if self._home in found for place in found}
        places[()] = self._ending_in[()] - namesakes
        fitting = {}
        for folder, name in distinct:
            at_home = [] if folder else self._in(keys[name], {self._home})
            fitting[folder, name] = at_home or self._in(keys[name], places[folder])
        return [found or fitting[path] for found, path in zip(exact, written, strict=True)]

    def nearest(self, cell: str) -> str | None:
        """The image whose name is most like a cell's, to show beside it."""
        if not self.paths:
            return None
        namesakes = self._anywhere(_split(cell)[1].rsplit(".", 1)[0])
        names = [below(self.folder, path) for path in (namesakes or self.paths)[:2000]]
        return difflib.get_close_matches(cell[-200:], names, 1, 0)[0]
