"""Names that differ only in case, spacing or the spelling of a number are one class, or group."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import ArrayLike

from skvision._runtime.messages import note
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.datasets._words import is_number

_ALPHABET = 10  # single letters; with more than this, "a" and "A" are classes of their own
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_SPACING = r"[\s_]+|(?<=\w)-(?=\w)"


def spelling(label: object) -> str | Decimal:
    """What all spellings of a label have in common."""
    letters = unicodedata.normalize("NFKC", str(label))
    text = "".join(char for char in letters if unicodedata.category(char) != "Cf").strip()
    text = re.sub(r"(?<=[^\W\d_])\.$", "", text)  # a full stop after a word
    if _THOUSANDS.fullmatch(text):
        return Decimal(text.replace(",", ""))
    if is_number(text):
        return Decimal(text.replace(",", "."))
    # A gap between digits matters: "1_12" is not "11_2".
    return " ".join(
        re.sub(_SPACING, "", piece)
        for piece in re.split(rf"(?<=\d)(?:{_SPACING})+(?=\d)", text.casefold())
    )


def _keys(names: Sequence[Hashable]) -> dict[Hashable, Hashable]:
    """Each name's `spelling`, unless the other names show that its exact form matters."""
    texts = {str(name) for name in names}
    letters = {text for text in texts if len(text) == 1 and text.isalpha()}
    exact = letters if len(letters) > _ALPHABET else set()
    # In a numbered list, such as that of road signs, 1.10 follows 1.9 and is not 1.1.
    chapters = {text[:-1] for text in texts if re.fullmatch(r"[1-9]\d*\.9", text)}
    numbered = tuple(chapter for chapter in chapters if f"{chapter}10" in texts)
    exact |= {text for text in texts if text.startswith(numbered)}
    return {name: (str(name),) if str(name) in exact else spelling(name) for name in names}


def _respelled(values: Array, usual: dict[Hashable, Hashable]) -> Array:
    return np.array([usual.get(value, value) for value in values.tolist()], object)


def _note_respelled(usual: dict[Hashable, Hashable], kind: str) -> None:
    changes = [f"{old!r} as {new!r}" for old, new in usual.items() if str(old) != str(new)]
    if changes:
        note(
            f"Names that differ only in case, spacing or the spelling of a number are one {kind}. "
            f"Read {first_few(changes)}."
        )


def merge_spellings(columns: Sequence[Array], kind: str = "class") -> list[Array]:
    """Give each class, or group, the spelling that is most common in the first column with it."""
    names: list[Hashable] = []
    for column in columns:
        counts = Counter(value for value in column.tolist() if isinstance(value, str))
        names += [name for _, _, name in sorted((-n, len(it), it) for it, n in counts.items())]
    firsts: dict[Hashable, Hashable] = {}
    usual = {name: firsts.setdefault(key, name) for name, key in _keys(names).items()}
    usual = {old: new for old, new in usual.items() if old != new}
    _note_respelled(usual, kind)
    return [_respelled(column, usual) if usual else column for column in columns]


def match_labels(labels: ArrayLike, classes: ArrayLike) -> Array:
    """Replace each label by the one of `classes` that it spells. Other labels stay as they are."""
    values, known = np.asarray(labels), np.asarray(classes).tolist()
    new = [name for name in dict.fromkeys(values.tolist()) if name not in set(known)]
    keys = _keys([*known, *new])
    by_key = {keys[name]: name for name in reversed(known)}
    usual = {name: by_key[keys[name]] for name in new if keys[name] in by_key}
    _note_respelled(usual, "class")
    return _respelled(values, usual) if usual else values
