"""Keeping the names of files and groups out of the files that users share.

A message may come from any library, and a name may hold spaces, so no part of a message can safely
be cut out. One that may hold a name is withheld whole.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import PurePath

from skvision._runtime.text import printable
from skvision._runtime.types import Array
from skvision.images import is_path
from skvision.recipes import split_names

# A path, or a name with a suffix. This also finds skipped files, which are not in the data.
_FILE = re.compile(r"[/\\]|\w\.[A-Za-z][A-Za-z0-9]{1,4}\b")
_HELP_LINK = re.compile(r"https://scikit-learn\.org/\S*")
# Such names identify no one, and are words or counts in most messages.
_ORDINARY = re.compile(
    r"\d{1,3}|\w|(image|file|label|group|score|test|train|model|class)(s|es|ing)?|data"
)


def _without(text: str, name: str) -> str:
    """The text without a name, wherever that is not part of a longer word."""
    return re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", " ", text) if name in text else text


def path_shortener(
    paths: Iterable[str], prefix: str = "", taken: Iterable[str] = ()
) -> Callable[[str], str]:
    """A function that replaces each of these paths in a text by `prefix` and its last part.

    The short names are numbered where they would equal each other, or one that is `taken`.
    """
    short: dict[str, str] = {}
    for path in paths:
        name = prefix + PurePath(path).name
        short[path] = f"{name} ({len(short) + 1})" if name in {*taken, *short.values()} else name
    longest_first = "|".join(map(re.escape, sorted(short, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w/])({longest_first})(?![\w/])")
    return partial(pattern.sub, lambda found: short.get(found[0], ""))


def _is_local_path(name: str) -> bool:
    """A Hub name such as "owner/name" is not, nor is a name such as "C=1/2"."""
    is_local = PurePath(name).is_absolute() or name.startswith("~") or os.access(name, os.F_OK)
    return is_local and len(PurePath(name).parts) > 1


def without_folders(names: Iterable[str]) -> Callable[[str], str]:
    """The `path_shortener` for the networks that these names of models give by a path."""
    parts = list(dict.fromkeys(part for name in names for part in split_names(name, "+")))
    return path_shortener(filter(_is_local_path, parts), taken=parts)


class PrivateNames:
    """The names of these files, their folders and groups, unless they are also `public`."""

    def __init__(
        self, files: Iterable[Array], groups: Iterable[Array], public: Iterable[object]
    ) -> None:
        self._files, self._groups, self._public = files, groups, set(map(printable, public))

    @cached_property
    def _names(self) -> list[str]:
        paths = (PurePath(item) for batch in self._files for item in batch if is_path(item))
        names = {part for path in paths for part in (*path.parts[:-1], path.stem)}
        names |= {str(group).removesuffix(".0") for part in self._groups for group in part.tolist()}
        return [
            name
            for name in {*names, *map(printable, names)} - self._public
            if re.search(r"\w", name) and not _ORDINARY.fullmatch(name)
        ]

    def occur_in(self, text: str) -> bool:
        """Whether a text holds one of the names, or anything that looks like a file's."""
        text = _HELP_LINK.sub("", text)
        if any(_without(text, name) != text for name in self._names):
            return True
        for name in filter(_FILE.search, self._public):  # a class such as "AC/DC" is no path
            text = _without(text, name)
        return bool(_FILE.search(text))

    def withheld(self, texts: list[str], kind: str) -> list[str]:
        """The texts that hold no name, and then a count of the others."""
        kept = [text for text in texts if not self.occur_in(text)]
        if count := len(texts) - len(kept):
            some = f"1 {kind} is" if count == 1 else f"{count} {kind}s are"
            kept.append(f"{some} withheld here, to keep the names of files and groups private.")
        return kept
