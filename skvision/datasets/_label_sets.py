"""Finding the several labels of one image: in a cell such as "rust|scab", or in class folders."""

import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Set
from pathlib import Path

import numpy as np

from skvision._runtime.messages import note
from skvision.datasets._listing import Listing, Reading, join_labels, target_option
from skvision.datasets._numbers import are_quantities
from skvision.datasets._spellings import spelling
from skvision.datasets._words import is_number

_LIST = re.compile(
    r'\{"choices": *\[(.*)\]\}|\[(.*)\]|\{([^:]*)\}|c?\((.*,.*)\)|(?:set)?\(\)|character\(0\)'
)
# What NumPy and PyTorch print around a list or an item, as in array([1, 2]) and np.int64(1).
_WRAPPED = re.compile(
    r"\b(?:np\.\w+|array|tensor|frozenset)\((.*?)(?:, +dtype=[^()]*)?\)(?=[],]|$)"
)
_STRUCTURED = re.compile(r"""\[? *\{ *["'].*["'] *:|\[ *\[""")
_QUOTED = re.compile(r"""'([^']*)'|("(?:[^"\\]|\\["\\/]|\\u[0-9a-fA-F]{4})*")""")
_PUNCTUATION = "|;,\t\u3001\uff0c\uff1b"  # the last three are Chinese and Japanese
_JOINERS = "_-:#"  # so common within names that they separate only if several labels are asked for
# Each separator, and the share of the cells with it whose pieces must also occur as labels alone.
_SEPARATORS = (
    dict.fromkeys(_PUNCTUATION, 0.5)
    | {"|": 0.0, "+": 1.0, "&": 1.0, "/": np.inf, " and ": np.inf, " ": 1.0}
    | dict.fromkeys(_JOINERS, np.inf)
)
_BITS = dict.fromkeys(("0", "0.", "0.0", "false", "np.false_"), False)
_BITS |= dict.fromkeys(("1", "1.", "1.0", "true", "np.true_"), True)
_FEW_IMAGES, _FEW_SHARE = 5, 0.1  # fewer images with two labels are probably mistakes


def are_many(several: int, total: int) -> bool:
    """Whether too many images are listed under several labels for that to be a mistake."""
    return several >= max(_FEW_IMAGES, _FEW_SHARE * total)


def items_of(cell: str) -> list[str] | None:
    """The items of a list as Python, NumPy, JSON, R or Label Studio write it, or else None."""
    match = _LIST.fullmatch(_WRAPPED.sub(lambda it: it[1] or "[]", cell))
    if _STRUCTURED.match(cell) and not (match and match[1] is not None):
        raise ValueError(
            f"The label {cell[:60]!r} holds regions or other structured annotations. Give each "
            "image a class, a list of labels or a number."
        )
    if not match:
        return None
    inner = "".join(filter(None, match.groups()))
    if re.match(" *u?['\"]", inner):
        return [it or json.loads(text or '""', strict=False) for it, text in _QUOTED.findall(inner)]
    if re.fullmatch(r"([\d. ]|True|False)*", inner):
        return inner.split()
    return _pieces(inner, "," if "," in inner else ";")


def _pieces(cell: str, separator: str) -> list[str]:
    return [piece for it in cell.split(separator) if (piece := it.strip())]


def _separates(separator: str, cells: Set[str], known: Set[str], reading: Reading) -> bool:
    """Whether a character separates labels, or is part of names such as "black, white"."""
    pieces = {cell: tuple(map(spelling, _pieces(cell, separator))) for cell in sorted(cells)}
    combined = {cell: it for cell, it in pieces.items() if len(it) > 1 and cell not in known}
    if not combined:
        return False
    alone = {*map(spelling, known), *(it[0] for it in pieces.values() if len(it) == 1)}
    orders = Counter(frozenset(it) for it in set(combined.values()))
    explained = [
        cell
        for cell, it in combined.items()
        # The grades 3+4 and 4+3 are two classes, but "rust scab" and "scab rust" are not.
        if alone.issuperset(it) or (orders[frozenset(it)] > 1 and not re.search(r"\d", cell))
    ]
    # Combinations outnumber their labels, while the names of classes have more words than classes.
    lengths_vary = len(set(map(len, pieces.values()))) > 1
    reuse = lengths_vary * len(set(pieces.values())) / len(set().union(*pieces.values()))
    are_codes = separator == " " and all(re.fullmatch(r"[\d ]+", cell) for cell in combined)
    # Among many names of classes, a "tiger shark" beside a "tiger" and a "shark" is chance.
    is_usual = 2 * len(explained) > len(combined) or (bool(explained) and separator != " ")
    is_likely = is_usual or reuse > 1.5 or are_codes or separator == "|"
    overlaps = any(alone.intersection(it) for it in combined.values())
    if separator in _JOINERS:
        return reading.wants_labels and 2 * len(explained) > len(combined)
    if known:  # other labels are already apart, so these must be made of them
        return separator == "|" or 2 * len(explained) >= len(combined)
    if reading.wants_labels:
        return is_likely or overlaps or separator in _PUNCTUATION
    is_certain = len(explained) >= _SEPARATORS[separator] * len(combined)
    is_certain &= separator != " " or 2 * len(set().union(*combined.values())) > len(alone)
    is_certain = (is_certain and bool(explained)) or ((is_certain or are_codes) and lengths_vary)
    is_certain |= reuse > 3
    if are_quantities(cells) and not explained:  # decimal commas, or thousands
        return False
    if is_certain and not are_quantities(cells):
        return True
    if is_likely or (overlaps and separator in _PUNCTUATION):
        number = f" or {target_option('number')}" if are_quantities(cells) else ""
        raise ValueError(
            f"{(explained or list(combined))[0]!r} may be several labels, or the name of one class."
            f" Pass {target_option('labels')} to split such cells at {separator!r}, or "
            f"{target_option('class')}{number} to keep them whole."
        )
    return False


def _lists(cells: Set[str], reading: Reading) -> dict[str, list[str]]:
    """The cells that are lists, unless they name classes, as "[unknown]" and "(4, 6)" do."""
    listed = {it: items for it in cells if (items := items_of(it)) is not None}
    if reading.wants_labels or _are_indicators(listed.values()):
        return listed
    are_ranges = all(len(it) == 2 and all(map(is_number, it)) for it in listed.values())
    if are_ranges or all(items == [cell[1:-1]] for cell, items in listed.items()):
        return {}
    return {cell: it for cell, it in listed.items() if len(it) < 2 or reading.target != "class"}


def _are_indicators(rows: Collection[list[str]]) -> bool:
    """Whether all rows are like [0, 1, 0]."""
    is_binary = all(item.lower() in _BITS for row in rows for item in row)
    return is_binary and len(lengths := set(map(len, rows))) == 1 and min(lengths) > 1


def split_cells(cells: Set[str], known: Set[str], reading: Reading) -> dict[str, list[str]]:
    """The labels in each cell. `known` are whole labels: headings, or those of a model."""
    listed = _lists(cells - known, reading)
    found = {cell: [cell] for cell in cells - listed.keys()}
    known = known | {item for items in listed.values() for item in items}
    for separator in _SEPARATORS if reading.target != "class" else ():
        labels = {label for it in found.values() for label in it}
        if _separates(separator, labels, known, reading):
            for cell, names in found.items():
                split = ([it] if it in known else _pieces(it, separator) for it in names)
                found[cell] = [piece for pieces in split for piece in pieces]
            example = min(cell for cell in found if separator in cell and len(found[cell]) > 1)
            note(f"Cells such as {example!r} are read as several labels, split at {separator!r}.")
            # What is left may still hold other punctuation, but its spaces are within names.
            pieces = {label for it in found.values() for label in it}
            known = known | {it for it in pieces if not set(it) & set(_PUNCTUATION)}
    found |= listed
    if _are_indicators(found.values()):
        return {
            cell: [str(i) for i, it in enumerate(row) if _BITS[it.lower()]]
            for cell, row in found.items()
        }
    return found


def _middle(path: str) -> bytes:
    with Path(path).open("rb") as file:
        file.seek(os.fstat(file.fileno()).st_size // 2)
        return hashlib.sha256(file.read(4096)).digest()


def _digest(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def copies_across_classes(listing: Listing, by_name: bool) -> dict[Hashable, list[list[int]]]:
    """The rows of identical files with different labels, by their content.

    The cheap tests come first, so that most files are never opened.
    """
    tests: list[Callable[[str], Hashable]] = [os.path.getsize, _middle, _digest]
    if by_name:
        tests.insert(0, os.path.basename)
    paths, labels = listing.X.tolist(), listing.y.tolist()
    sets: dict[Hashable, list[list[int]]] = {None: [list(range(len(paths)))]}
    for test in tests:
        candidates, sets = [rows for it in sets.values() for rows in it], defaultdict(list)
        for rows in candidates:
            alike = defaultdict(list)
            for row in rows:
                try:
                    alike[test(paths[row])].append(row)
                except OSError:  # whoever decodes the file will report it
                    continue
            for value, same in alike.items():
                if len(same) > 1 and len({labels[row] for row in same}) > 1:
                    sets[value].append(same)
    return sets


def with_copies_merged(listing: Listing, copies: Iterable[list[int]]) -> Listing:
    """Keep the first file of each set of copies, with the labels of them all."""
    is_kept, listing.y = np.ones(len(listing.y), bool), listing.y.copy()
    for rows in copies:
        listing.y[rows[0]] = join_labels(listing.y[rows].tolist())
        is_kept[rows[1:]] = False
    return listing.take(is_kept)
