"""Which columns of a table hold the labels, and each row's label as text."""

import re
from collections import Counter

from skvision._runtime.messages import note
from skvision._runtime.text import first_few
from skvision.datasets._listing import (
    NO_LABEL,
    Reading,
    UnlabelledError,
    join_labels,
    option,
    target_option,
)
from skvision.datasets._numbers import are_quantities
from skvision.datasets._spellings import spelling
from skvision.datasets._words import is_number, key, words
from skvision.datasets.tables._cells import is_flag, is_one_hot, truth, without_missing
from skvision.datasets.tables._groups import may_be_groups, names_groups
from skvision.datasets.tables._header import FOLDER_NAMES, LABEL_NAMES, Table

_ALSO_LABELS = {"subject", "person", "individual"}  # groups, unless there is no other column
_NO_LABELS = {"sex", "gender", "fold", "kfold"}  # also written as 0 and 1, but not for yes and no
_LABEL_STUDIO = {"id", "annotationid", "annotator", "createdat", "updatedat", "leadtime"}


def _is_indicator(cells: list[str]) -> bool:
    """Whether a column says yes or no, apart from blanks, -1 and a few faulty cells.

    Such cells are refused later, by line. Passing over their column would lose a label.
    """
    filled = list(filter(None, cells))
    faulty = [
        cell for cell in filled if truth(cell) is None and not re.fullmatch(r"-1(\.0)?", cell)
    ]
    return 2 * len(faulty) < len(filled) and 20 * sum(map(is_number, faulty)) < len(filled)


def _indicator_columns(table: Table, free: list[int]) -> list[int]:
    """The columns of yes and no. An empty one counts too: its label may occur in another split."""
    found = [i for i in free if _NO_LABELS.isdisjoint(words(table.names[i])[-1:])]
    found = [i for i in found if _is_indicator(table.columns[i])]
    empty = [i for i, cells in enumerate(table.columns) if table.names[i] and not any(cells)]
    has_blanks = any("" in table.columns[i] for i in found)
    return sorted(found + empty) if has_blanks and len(found) > 1 else found


def _are_numbered(table: Table, first: int, other: int) -> bool:
    """Whether two headings differ only in a number."""
    return bool(table.header) and words(table.names[first]) == words(table.names[other]) != []


def _continues(table: Table, first: int, other: int, reading: Reading) -> bool:
    """Whether a column holds further labels, as "label 2" does beside "label 1".

    It has the first column's names, but not in the same row, as a second opinion would.
    """
    firsts, cells = table.columns[first], without_missing(table.columns[other])
    is_numbered = _are_numbered(table, first, other)
    names = set(map(spelling, set(firsts) - {""}))
    if len(names) < 3 or is_flag(cells) or _is_indicator(firsts):
        return False
    if are_quantities(set(firsts) - {""}) and not (is_numbered and reading.wants_labels):
        return False
    rows = Counter(zip(firsts, cells, strict=True))
    filled = shared = repeated = 0
    for (a, b), count in rows.items():
        if b and spelling(b) != "none":
            filled += count
            shared += count * (spelling(b) in names)
            repeated += count * (spelling(a) == spelling(b))
    return 20 * repeated < filled and (
        2 * shared > filled or (is_numbered and reading.wants_labels)
    )


def _with_further_labels(table: Table, first: int, free: list[int], reading: Reading) -> list[int]:
    """The column `first` and those that continue it, or nothing if none does."""
    found = [i for i in free if i != first and _continues(table, first, i, reading)]
    numbered = [i for i in free if _are_numbered(table, first, i)]
    others = [table.names[i] or f"column {i}" for i in found if i not in numbered]
    if others and not reading.wants_labels:
        raise ValueError(
            f"In {table.path}, {first_few(others)} may hold further labels beside "
            f"{table.names[first]!r}. Pass {target_option('labels')} to read them all, or name one "
            f"column with {option('label_column')}."
        )
    return [first, *sorted({*found, *numbered} - {first})] if found else []


def hold_names(table: Table, columns: list[int], reading: Reading) -> bool:
    """Whether several columns of labels name them, and do not say yes or no to their headings."""
    return any(_continues(table, columns[0], i, reading) for i in columns[1:])


def label_columns(table: Table, free: list[int], reading: Reading) -> list[int]:
    """The column of labels among `free`, or the indicator columns, one for each label."""
    of_model = set(map(spelling, reading.label_names))
    if len(found := [i for i, it in enumerate(table.names) if spelling(it) in of_model]) > 1:
        return found
    if len(found := [i for i in free if f"confidence_{table.names[i]}" in table.names]) > 1:
        return found  # as `skvision predict` writes them
    tiers = [[i for i, n in enumerate(table.names) if key(n) in names] for names in LABEL_NAMES]
    # If the column "label" is empty, the table has no labels: no other column replaces it.
    empty = [i for tier in tiers for i in tier if not any(table.columns[i])]
    named = [i for i in tiers[0] if i in free] or [i for i in tiers[1] if i in free] or empty
    if "annotationid" in map(key, table.names):
        free = [i for i in free if key(table.names[i]) not in _LABEL_STUDIO]
    if len(table.lines) >= 10:
        free = [i for i in free if not table.counts_rows(i)] or free
    indicators = _indicator_columns(table, free) if table.header or reading.wants_labels else []
    is_folder = [FOLDER_NAMES.fullmatch(key(name)) for name in table.names]
    last_resorts = [i for i in free if is_folder[i] or key(table.names[i]) in _ALSO_LABELS]
    free = [i for i in free if not is_folder[i] and not names_groups(table, i)] or last_resorts
    if reading.target == "number":
        numeric = [i for i in free if are_quantities({*without_missing(table.columns[i])} - {""})]
        named = [i for i in named if i in numeric or i in empty]
        numeric = [
            i for i in numeric if key(table.names[i]) != "id" and not may_be_groups(table, i)
        ]
        free = [i for i in numeric if i not in indicators] or numeric or free
    elif len(indicators) > 1 and set(named) <= set(indicators):
        rivals = [i for i in free if i not in indicators and not may_be_groups(table, i)]
        # Among three one-hot columns, "target" is a class like the others.
        is_one_class = len(indicators) > 2 and is_one_hot([table.columns[i] for i in indicators])
        is_likely = is_one_class or not named
        if table.path.name == "_classes.csv" or reading.wants_labels or (is_likely and not rivals):
            if reading.target == "labels" and (others := [table.names[i] for i in rivals]):
                note(f"These columns of {table.path} are not read as labels: {first_few(others)}.")
            return indicators
        if is_likely:
            raise UnlabelledError(
                f"The labels of {table.path} may be in "
                f"{first_few([table.names[i] for i in rivals], 8)}, or in the columns of 0 and 1. "
                f"Name one column with {option('label_column')}, or several, as in "
                f"'{table.names[indicators[0]]},{table.names[indicators[1]]},...'. "
                f"{target_option('labels')} takes the columns that say yes or no."
            )
    if not (candidates := named or free):
        raise UnlabelledError(
            f"{table.path} needs a column of file names and one of labels. Name that with "
            f"{option('label_column')}, or take the labels from the file names with "
            f"{option('label_pattern')}."
        )
    is_single = reading.target in ("class", "number")
    found = [] if is_single else _with_further_labels(table, candidates[0], free, reading)
    return found or [table.only("label", candidates)]


def _in_one_column(cells: list[str], reading: Reading) -> list[str]:
    values = set(cells) - {""}
    is_ticked = "" in cells and len(set(map(spelling, values))) == 1 and all(map(truth, values))
    if is_ticked and not reading.wants_labels:  # a tick for yes, and a blank for no
        yes, no = ("1", "0") if is_number(min(values)) else ("yes", "no")
        return [yes if cell else no for cell in cells]
    blank = NO_LABEL if reading.target == "labels" else ""
    return [
        NO_LABEL if cell == "[]" else label if cell else blank
        for cell, label in zip(cells, without_missing(cells), strict=True)
    ]


def _unfinished_from(is_blank: list[bool]) -> int:
    """Where a table ends in more blank rows than chance explains, as an unfinished one does."""
    start = max((row + 1 for row, blank in enumerate(is_blank) if not blank), default=0)
    rate = (sum(is_blank[:start]) + 1) / (start + 2)
    return start if rate ** (len(is_blank) - start) < 1e-3 else len(is_blank)


def labels_in(table: Table, columns: list[int], reading: Reading) -> list[str]:
    """Each row's cell, or the headings of the columns that say yes. "" is a missing label."""
    if len(columns) < 2:
        return _in_one_column(table.columns[columns[0]], reading) if columns else []
    if hold_names(table, columns, reading):
        firsts = _in_one_column(table.columns[columns[0]], reading)
        named = zip(firsts, *(without_missing(table.columns[i]) for i in columns[1:]), strict=True)
        return ["\n".join(filter(None, row)) for row in named]
    names = headings(table, columns)
    rows = list(zip(*(table.columns[i] for i in columns), strict=True))
    # A blank means no among ticks, but may mean "not labelled yet" where no is written out.
    writes_no = [False in map(truth, set(table.columns[i])) for i in columns]
    has_several = any(sum(map(bool, map(truth, row))) > 1 for row in rows)
    unfinished = _unfinished_from([not any(row) for row in rows])
    labels = []
    for number, row in enumerate(rows):
        faulty = [i for i, cell in enumerate(row) if cell and truth(cell) is None]
        if number == 0 and len(faulty) == len(set(row)) == len(row):
            raise ValueError(
                f"{table.path}, line {table.lines[0]} looks like a second header. Keep only the "
                "header that names the labels."
            )
        if faulty and len(set(row)) > 1 and reading.on_error != "skip":
            raise ValueError(
                f"{table.path}, line {table.lines[number]}: {names[faulty[0]]!r} must be 0 or 1, "
                f"not {row[faulty[0]]!r}. Correct it, or leave out such rows with --skip-bad."
            )
        has_gap = any(writes and not cell for writes, cell in zip(writes_no, row, strict=True))
        is_ambiguous = number >= unfinished or (has_gap and has_several)
        is_missing = faulty or (has_gap and not any(row))
        is_missing = is_missing or (is_ambiguous and reading.target != "labels")
        present = [name for name, cell in zip(names, row, strict=True) if truth(cell)]
        labels.append("" if is_missing else join_labels(present))
    return labels


def headings(table: Table, columns: list[int]) -> list[str]:
    """The names of some columns, each on one line."""
    return [re.sub(r"\s*\n\s*", " ", table.names[i]) or f"column {i}" for i in columns]
