"""Lists and joins of recipes' names, which may be paths that contain "," or "+"."""

import os
import re

from skvision.recipes._table import RECIPES, recipe_of

_LINEAR_HEAD = re.compile("^(Softmax regression|(A|One) linear (SVM|classifier))")


def _is_one_path(pieces: list[str]) -> bool:
    """Whether these names and separators form one existing path, and not a list of recipes."""

    def exists(name: str) -> bool:
        return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111 (any text is allowed)

    if not exists("".join(pieces).strip()):
        return False
    from skvision.backbones import BACKBONES

    return not all(it in RECIPES | BACKBONES or exists(it) for it in map(str.strip, pieces[::2]))


def split_names(text: str, separator: str) -> list[str]:
    """Split a list at "," or a join at "+", but not within the path of a network."""
    pieces, names = re.split("([+,])", text), [""]
    while pieces:
        count = next((n for n in range(len(pieces), 1, -2) if _is_one_path(pieces[:n])), 1)
        if pieces[count : count + 1] == [separator]:
            names[-1] += "".join(pieces[:count])
            names.append("")
        else:
            names[-1] += "".join(pieces[: count + 1])
        del pieces[: count + 1]
    return [name.strip() for name in names]


def priority_of(name: str) -> int:
    """When a model of this name runs. A join runs no sooner than the last of its parts."""
    return max(recipe_of(part).priority for part in split_names(name, "+"))


def cost_of(name: str) -> float:
    """Roughly what a model of this name costs. A join takes as long as its parts together."""
    return sum(recipe_of(part).cost for part in split_names(name, "+"))


def description_of(name: str, target: str = "class") -> str:
    """What a recipe is, in one line. A name that is not in the table is a pretrained network's."""
    parts = split_names(name, "+")
    usual = "A linear classifier on the features of the pretrained network of this name."
    text = recipe_of(parts[0]).description or usual
    if len(parts) > 1:
        text = f"One linear classifier on the joined features of {' and '.join(parts)}."
    return _LINEAR_HEAD.sub("Ridge regression", text) if target == "number" else text
