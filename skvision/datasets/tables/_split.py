"""Which rows of a table are held out for validation or testing."""

from skvision._runtime.messages import note
from skvision._runtime.text import first_few
from skvision.datasets._listing import Listing, option
from skvision.datasets._walk import below
from skvision.datasets._words import SPLITS, key, plain_split, split_named, words
from skvision.datasets.tables._cells import is_flag, is_one_hot, truth
from skvision.datasets.tables._header import Table, is_label_name

NO_SPLIT = "none"  # as `split_column`, this declares all rows one split
_SPLIT_HEADINGS = {"split", "splits", "subset", "partition"}
_MOST_VALUES = 20


def _ambiguous_split(table: Table, i: int, fault: str, cure: str) -> ValueError:
    return ValueError(
        f"The column {table.names[i]!r} of {table.path} {fault}. If it holds images out for "
        f"testing, {cure}. If not, pass split_column='none' (--split-column none)."
    )


def _flags_a_split(table: Table, i: int, free: list[int]) -> bool:
    """Whether a column is a flag like "is_test", "holdout" or fastai's "is_valid"."""
    name, cells = table.names[i], table.columns[i]
    if not is_flag(cells):
        return False
    is_question = words(name)[:1] in (["is"], ["in"], ["for"], ["use"], ["used"])
    split = split_named(name) if is_question else plain_split(name)
    flags = [table.columns[other] for other in free if is_flag(table.columns[other])]
    if split not in SPLITS or (len(flags) == len(free) > 1 and is_one_hot(flags)):
        return False  # the class "train", beside "bus" and "car"
    is_small = 2 * sum(bool(truth(cell)) for cell in cells) <= len(cells)
    if split == "train" and is_small and not is_question and len(flags) > 2:
        return False  # the same, where an image may have several labels
    if "valid" in words(name) and not is_small:
        return False  # it is about quality
    if is_question or is_small != (split == "train"):
        return True
    fault = f"may mark the {split} split, but marks {'few' if is_small else 'most'} rows"
    raise _ambiguous_split(table, i, fault, f"name it with {option('split_column')}")


def _names_splits(table: Table, i: int) -> bool:
    """Whether a column's cells say which split each row is in."""
    values = set(table.columns[i])
    if key(table.names[i]) in _SPLIT_HEADINGS and (len(values) > 1 or split_named(min(values))):
        return True
    if len(values) > _MOST_VALUES:
        return False
    plain = set(map(plain_split, values))
    others = {value for value in values if value and not split_named(value)}
    if "train" in plain:
        return not others or bool(plain & {"val", "test"})
    # Only the held-out rows may be marked, among blanks or the numbers of folds.
    return len(plain) > 1 and bool(plain & {"val", "test"}) and all(map(str.isdecimal, others))


def split_column(table: Table, free: list[int], needs_labels: bool) -> int | None:
    """The column among `free` that holds rows out, if there is one."""
    if needs_labels and len(free) < 2:
        return None  # the only column that is left holds the labels
    others = (i for i in free if not is_label_name(table.names[i]))
    found = [i for i in others if _names_splits(table, i) or _flags_a_split(table, i, free)]
    if len(found) > 1 and not _flags_of_one_split(table, found):
        raise ValueError(
            f"{table.path} has several splits: {first_few([table.names[i] for i in found])}. Name "
            f"one with {option('split_column')}, or 'none' to use all rows."
        )
    return found[0] if found else None


def _flags_of_one_split(table: Table, columns: list[int]) -> bool:
    """Whether the columns are a pair, such as "is_train" and "is_test", that say the same."""
    flags = [table.columns[i] for i in columns]
    return len(flags) == 2 and all(map(is_flag, flags)) and is_one_hot(flags)


def splits_in_column(table: Table, i: int) -> list[str]:
    """Each row's split, from the words in its cell or from a flag such as "is_test"; or ""."""
    cells, flagged = table.columns[i], split_named(table.names[i])
    if flagged and is_flag(cells):
        other = "test" if flagged == "train" else "train"
        return [flagged if truth(cell) else other for cell in cells]
    splits = {value: split_named(value) or "" for value in sorted(set(cells))}
    odd = [value for value, split in splits.items() if value and not split]
    are_folds = all(map(str.isdecimal, odd)) and any(splits.values())
    if odd and "train" not in splits.values() and not are_folds:
        fault = f"says {first_few([repr(value) for value in odd])}"
        raise _ambiguous_split(table, i, fault, "write train, val or test in its cells")
    for split in SPLITS:
        merged = [value for value in splits if splits[value] == split]
        if len(set(map(key, merged))) > 1:
            note(f"{first_few(merged)} in {table.path} are read as one {split} split.")
    return [splits[cell] for cell in cells]


def splits_in_paths(listing: Listing) -> list[str] | None:
    """Each file's split, if some lie in a folder such as test/ or cat/test/ and others do not."""
    folders = (below(listing.root, path).rpartition("/")[0] for path in listing.X.tolist())
    places = list(zip(folders, listing.y.tolist(), strict=True))
    split_of = {}
    for place, label in set(places):
        named = (plain_split(name) for name in place.split("/") if key(name) != key(label))
        split_of[place, label] = next((split for split in named if split in SPLITS), "train")
    if not {"train"} < set(split_of.values()):
        return None
    return [split_of[place] for place in places]
