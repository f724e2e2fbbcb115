"""What the folders above an image say: its class, and whether it is held out.

The class is the first folder that is not a split, so ``test/cat``, ``cat/test`` and ``cat_test``
all hold test images of cats. Where the names allow two readings, that is an error.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import NamedTuple, TypeAlias

from skvision._runtime.text import first_few
from skvision.datasets._listing import UnlabelledError, option
from skvision.datasets._spellings import spelling
from skvision.datasets._words import SPLITS, key, other_words, plain_split, split_named, words

Place: TypeAlias = tuple[str, ...]  # the folders from the root down to an image

TOP_FOLDERS = f"{option('label_pattern')} '^([^/]+)/'"
_LAST_FOLDERS = f"{option('label_pattern')} '([^/]+)/[^/]+$'"
_UNLABELLED = re.compile(
    r"((un|not)(labell?ed|sorted|annotated)|nolabels?|to(label|sort))(data|images|set)?"
)
# Without class folders inside, "valid", "development" or "training" may well be a class.
_SET_ASIDE = re.compile(r"test|holdout|heldout|val$|validation|pred|inference")


class Meaning(NamedTuple):
    """The label and the split of the images in one place."""

    label: str  # "" if they have none
    split: str  # "" if they lie beside a train folder, and so in no split


def split_within(folders: Iterable[str]) -> str:
    """The split that some of these folders assign an image to; otherwise "train"."""
    return next((split for name in folders if (split := plain_split(name)) in SPLITS[1:]), "train")


def classes_with_splits(tops: Set[str]) -> dict[str, Meaning]:
    """The meanings of names such as cat_test, if at least two classes are divided in that way."""
    meanings = {}
    for name in tops:
        pieces = re.split(r"([-_ .]+)", name)
        for word, rest in ((pieces[-1], pieces[:-2]), (pieces[0], pieces[2:])):
            if rest and (split := plain_split(word)) in SPLITS and other_words("".join(rest)):
                meanings[name] = Meaning("".join(rest), split)
    trained = {spelling(name) for name in tops - meanings.keys()}
    trained |= {spelling(it.label) for it in meanings.values() if it.split == "train"}
    divided = trained & {spelling(it.label) for it in meanings.values() if it.split != "train"}
    if len(divided) < 2:
        return {}
    are_all_named = len(meanings) == len(tops)
    return {
        name: it for name, it in meanings.items() if are_all_named or spelling(it.label) in divided
    }


def _inner_folders(places: Iterable[Place]) -> dict[str, set[str]]:
    """For each top folder, the first folders in it that are not splits; "" stands for its files."""
    inner = defaultdict(set)
    for top, *rest in places:
        inner[top].add(next((name for name in rest if plain_split(name) in (None, "train")), ""))
    return inner


def _split_folders(inner: Mapping[str, Set[str]]) -> dict[str, str]:
    """The top folders that are named as splits, and hold classes that also occur elsewhere."""
    named = {top: split for top in inner if (split := split_named(top)) in SPLITS}
    splits = {}
    for top, split in named.items():
        elsewhere = set(inner).union(*(inner[other] for other in named if other != top))
        shared = set(map(spelling, inner[top] - {"", top})) & set(map(spelling, elsewhere))
        if len(shared) >= (1 if plain_split(top) else 2):
            splits[top] = split
    return splits


def _without_labels(tops: Set[str]) -> set[str]:
    """The top folders that hold unlabelled images. `predict --sort` adds "_" to such a class."""
    names = {name for name in tops if not name.endswith("_")}
    found = {name for name in names if _UNLABELLED.fullmatch(key(name))}
    if any("label" in name.lower() for name in tops - found):  # as in the inspection of bottles
        found = set()
    aside = {it for it in names if plain_split(it) and any(map(_SET_ASIDE.match, words(it)))}
    return found | aside if len(tops - found - aside) > 1 else found  # "control" beside "test"


def _refuse_ambiguous(root: Path, places: Set[Place], has_loose_test: bool) -> None:
    """Raise if the top folders may be something other than the classes."""
    stripped = {(top, *(it for it in rest if not plain_split(it))) for top, *rest in places}
    inner = _inner_folders(stripped)
    cure = f"If the folders of {root} are the classes after all, pass {TOP_FOLDERS}."
    classes = {spelling(name) for name in inner}
    for name, folders in inner.items():
        others = sorted(it for it in folders if spelling(it) in classes - {spelling(name)})
        if others and not (name + "".join(others)).isdigit():  # 1/2 is a batch of class 1
            raise ValueError(
                f"{root / name} holds folders that are named as other classes: "
                f"{first_few(others)}. If the innermost folders are the classes, pass "
                f"{_LAST_FOLDERS}. {cure}"
            )
        is_only_nested = len(folders - {""}) > 1 and all(
            inner[it] == {""} for it in inner.keys() - {name}
        )
        if plain_split(name) == "train" and len(inner) > 1 and (is_only_nested or has_loose_test):
            raise ValueError(
                f"{root / name} may be a class, or the training set. In that case, load it "
                f"by itself or move it away. {cure}"
            )
        if name.casefold() in ("images", "imgs"):
            raise UnlabelledError(
                f"{root / name} does not seem to be a class. If the labels are in a table, load "
                f"that; if they are in the files' names, give a pattern. {cure}"
            )
    common = set.intersection(*inner.values()) if len(inner) > 1 else set()
    are_nested = not any("" in folders for folders in inner.values())
    if are_nested and len({tuple(words(name)) for name in common}) > 1:  # not day1 and day2
        raise ValueError(
            f"All folders of {root} hold the same folders: {first_few(sorted(common))}. If those "
            f"are the classes, load one of {first_few(sorted(inner))}, or pool them with "
            f"{_LAST_FOLDERS}. {cure}"
        )


def wrapper(counts: Mapping[Place, int], is_whole: bool) -> Place:
    """The folders that only wrap the class folders, as in archive/PetImages/Cat.

    In a split of a data set, the only folder may well be a class, unless its name says nothing.
    """
    tops = {place[0] for place in counts if place}
    if len(tops) != 1 or not (is_whole or (words(min(tops)) and not other_words(min(tops)))):
        return ()
    below = {place[1:]: count for place, count in counts.items() if place}
    if below.pop((), 0) >= sum(below.values()):
        return ()
    deeper = wrapper(below, is_whole)
    has_classes = len({place[0] for place in below if plain_split(place[0]) in (None, "train")}) > 1
    return (*tops, *deeper) if deeper or has_classes else ()


def meanings(root: Path, places: Set[Place]) -> dict[Place, Meaning]:
    """Give each place its class and its split."""
    inner = _inner_folders(places)
    splits, divided = _split_folders(inner), classes_with_splits(inner.keys())
    unlabelled = _without_labels(inner.keys() - splits.keys())
    found, plain = {}, set()
    for place in places:
        top, *rest = place
        if top in splits:
            label = next((name for name in rest if name != top), "")
            is_labelled = label and label not in _without_labels(inner[top])
            found[place] = Meaning(label if is_labelled else "", splits[top])
        elif top in unlabelled:
            found[place] = Meaning("", "")
        elif "train" in splits.values():
            found[place] = Meaning(top, "")
        elif top in divided:
            found[place] = divided[top]
        else:
            found[place] = Meaning(top, split_within(rest))
            plain.add(place)
    _refuse_ambiguous(root, plain, any(plain_split(name) in SPLITS for name in unlabelled))
    return found
