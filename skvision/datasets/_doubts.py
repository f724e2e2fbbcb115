"""Signs that labels or folders are not what their owner meant. Each gives a warning's text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from pathlib import Path

from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.datasets._walk import below
from skvision.datasets._words import plain_part, words

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_MASK = re.compile(r"(?<![^/])(images?|masks?)/|[-_ ](mask|seg|segmentation|gt)$")
_MOST_COMPARED = 50_000  # files; masks are a habit of the whole set, so its start shows them


def is_number(text: str) -> bool:
    """Whether text is a number, with a decimal point or comma."""
    return bool(_NUMBER.fullmatch(text))


def _spelling(label: str) -> str | Decimal:
    text = unicodedata.normalize("NFKC", label).strip()
    if is_number(text):
        return Decimal(text.replace(",", "."))
    if len(text) == 1:  # "a" and "A" may well be classes of their own
        return text
    visible = "".join(char for char in text if unicodedata.category(char) != "Cf")
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", "", visible.casefold())


def spelt_alike(labels: Iterable[object], what: str) -> list[str]:
    """Such as "Cat" beside "cat", or "1" beside "1.0"."""
    spellings = defaultdict(list)
    for label in sorted(label for label in labels if isinstance(label, str)):
        spellings[_spelling(label)].append(repr(label))
    alike = [" and ".join(same) for same in spellings.values() if len(same) > 1]
    if not alike:
        return []
    return [
        f"Some names differ only in case, spacing or the spelling of a number, and count as "
        f"different {what}: {first_few(alike)}."
    ]


def several_in_a_cell(labels: Set[str]) -> list[str]:
    """Such as "rust scab" beside "rust" and "scab", or "rust|scab" anywhere."""

    def is_several(label: str) -> bool:
        for separator in (r"\s*[,;|/+&]\s*", r"\s+"):
            pieces = [piece.strip("'\"") for piece in re.split(separator, label.strip("[]()"))]
            if len(pieces) > 1 and all(piece in labels for piece in pieces):
                return True
            if len(pieces) > 1 and len(orders[frozenset(pieces)]) > 1:
                return True
        return bool(re.search(r"\w\s*[|;]\s*\w|^\[.*,.*\]$|^\d+( \d+)+$", label))

    orders = defaultdict(set)
    for label in labels:
        pieces = re.split(r"[\s,;|/+&]+", label)
        orders[frozenset(pieces)].add(tuple(pieces))
    several = [repr(label) for label in sorted(labels) if is_several(label)]
    if not several:
        return []
    return [
        f"Some cells seem to hold several labels: {first_few(several)}. An image has one class, so "
        "each combination counts as a class of its own."
    ]


def doubts_between_parts(
    labels: Mapping[str, Set[object]], groups: Mapping[str, Set[object]]
) -> list[str]:
    """Classes that the training part lacks, and groups that it shares."""
    doubts = []
    for part in list(labels)[1:]:
        if new := sorted(map(str, labels[part] - labels["train"])):
            doubts.append(
                f"The {part} part has classes that the train part lacks: {first_few(new)}."
            )
        if shared := sorted(map(str, groups.get(part, set()) & groups.get("train", set()))):
            doubts.append(
                f"Some groups are in both the train and the {part} part, which flatters a score on "
                f"the latter: {first_few(shared)}."
            )
    return doubts


def odd_classes(root: Path, inner: Mapping[str, Set[str]]) -> list[str]:
    """Folders that may be no classes. `inner` has the names of the folders within each class."""
    doubts = []
    parts = {name: part for name in inner if (part := plain_part(name))}
    # A railway train is a fine class, unless it holds classes or stands beside a test.
    if set(parts.values()) - {"train"} or any(len(inner[name]) > 1 for name in parts):
        doubts.append(
            f"Some classes of {root} look like a split: {first_few(list(parts))}. If they are "
            "parts, load one, or lay all out as train/CLASS and test/CLASS for load_splits."
        )
    elif len(inner) == 1 and len(next(iter(inner.values()))) > 1:
        doubts.append(
            f"{root} has one class only. If the folders within it are the classes, load "
            f"{root / next(iter(inner))}."
        )
    classes = {name.casefold() for name in inner}
    for name, folders in inner.items():
        others = sorted(f for f in folders if f.casefold() in classes - {name.casefold()})
        if others and not (name + "".join(others)).isdigit():  # 1/2 is a batch of class 1
            doubts.append(
                f"The class {name!r} in {root} holds folders named as other classes: "
                f"{first_few(others)}. If it is no class, move it away."
            )
    common = set.intersection(*map(set, inner.values()))
    if all({"train"} < set(map(plain_part, folders)) - {None} for folders in inner.values()):
        doubts.append(
            f"Each class of {root} holds parts, and they are pooled. To keep them apart, lay them "
            "out as train/CLASS and test/CLASS."
        )
    elif len(inner) > 1 and len({tuple(words(name)) for name in common}) > 1:  # not day1 and day2
        doubts.append(
            f"All classes of {root} hold the same folders: {first_few(sorted(common))}. If those "
            f"are the classes, load one of {first_few(list(inner))}."
        )
    if generic := [name for name in inner if name.casefold() in ("images", "imgs")]:
        doubts.append(
            f"The folder {generic[0]!r} in {root} is taken for a class. If the labels are in a "
            "table, load that; if in the files' names, use label_pattern= (--label-pattern)."
        )
    return doubts


def masks_among(root: Path, paths: Array, labels: Array) -> tuple[str, str] | None:
    """Two files of one class that look like an image and its mask, or one image in two formats."""
    seen: dict[tuple[str, str], str] = {}
    for path, label in zip(paths[:_MOST_COMPARED], labels, strict=False):
        name = below(root, path)
        first = seen.setdefault((label, _MASK.sub("", name.rpartition(".")[0].lower())), name)
        if first.lower() != name.lower():
            return first, name
    return None
