"""The findings of a check, and the images that they concern."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from skvision._runtime.types import Array

Kind: TypeAlias = Literal[
    "unreadable",
    "identical",
    "near-duplicate",
    "look-alike",
    "shared group",
    "groups in paths",
    "rare labels",
]


class Entry(NamedTuple):
    """One image of a data set."""

    part: str
    position: int  # within the part
    name: str
    label: Hashable  # None in a part without labels


class Finding(NamedTuple):
    """An unreadable image, a set of copies or look-alikes, or groups, which `message` names."""

    kind: Kind
    images: list[Entry]
    message: str = ""

    @property
    def mixes_labels(self) -> bool:
        """Whether the images carry more than one label."""
        return mixes_labels(image.label for image in self.images)

    @property
    def crosses_split(self) -> bool:
        """Whether the images lie in more than one part."""
        return len({image.part for image in self.images}) > 1

    @property
    def marks(self) -> list[str]:
        """What makes these copies harmful, in words."""
        is_mislabelled = self.mixes_labels and self.kind != "look-alike"
        harms = {"two labels": is_mislabelled, "across the split": self.crosses_split}
        return [words for words, holds in harms.items() if holds]


def sets_of_copies(
    kind: Kind, entries: Sequence[Entry], groups: Array, units: Array
) -> list[Finding]:
    """The groups that span several of the finer `units`: label conflicts first, then leaks."""
    members = defaultdict(list)
    for index, group in enumerate(groups.tolist()):
        members[group].append(index)
    found = [
        Finding(kind, [entries[index] for index in indices])
        for indices in members.values()
        if len(indices) > 1 and len(set(units[indices])) > 1
    ]
    return sorted(found, key=lambda copies: (not copies.mixes_labels, not copies.crosses_split))


def group_name(group: object) -> str:
    """A group as text, since two tables may hold the same one as 7, 7.0 and "7"."""
    return str(int(group) if isinstance(group, float) and group.is_integer() else group)


def shared_groups(entries: Sequence[Entry], groups: Sequence[object]) -> list[Finding]:
    """The groups that have images in several parts. None is no group."""
    members = defaultdict(list)
    for entry, group in zip(entries, groups, strict=True):
        if group is not None:
            members[group_name(group)].append(entry)
    found = [Finding("shared group", members[name], name) for name in sorted(members)]
    return [group for group in found if group.crosses_split]


def mixes_labels(labels: Iterable[Hashable]) -> bool:
    """Whether there are two labels or more. None is no label."""
    return len(set(labels) - {None}) > 1
