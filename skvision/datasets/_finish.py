"""The last steps of every reader, which turn its listings into the Bunches that users get."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch, check_random_state

from skvision._runtime.messages import note, warn
from skvision._runtime.parallel.threads import Team
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Seed
from skvision.datasets._dicom import add_patient_groups
from skvision.datasets._listing import Listing, OnError, Reading, by_column, from_paths
from skvision.datasets._loaders import labelled
from skvision.datasets._spellings import merge_spellings
from skvision.datasets._targets import read_targets, strata
from skvision.datasets._walk import below
from skvision.images import why_unusable


def _readable(listing: Listing, on_error: OnError) -> Listing:
    with Team(None) as team:
        problems = team.map(why_unusable, listing.X.tolist())
    found = [problem for problem in problems if problem]
    count = f"In all, {len(found)} of {len(problems)} files are unreadable."
    if len(found) == len(problems):
        raise ValueError(f"{found[0]} {count}")
    if found and on_error == "raise":
        raise ValueError(
            f"{found[0]} {count} Repair or remove them, or skip them with on_error='skip' "
            "(--skip-bad)."
        )
    return listing.without(np.array([bool(problem) for problem in problems]), "unreadable")


def _sample(y: Array, most: int, random_state: Seed) -> Array:
    """The rows of up to `most` images of each class, in their original order."""
    chosen = defaultdict(list)
    for row in check_random_state(random_state).permutation(len(y)).tolist():
        chosen[y[row]].append(row)
    return np.sort([row for rows in chosen.values() for row in rows[:most]])


def _left_out_text(listing: Listing) -> str:
    folder = listing.root
    outside = (Path(name) for name in listing.left_out if not name.startswith(f"{folder}{os.sep}"))
    if beside := next((path for path in outside if path.parent in folder.parents[:3]), None):
        folder = beside.parent if beside.is_absolute() else folder  # such as another split
    names = defaultdict(list)
    for path, reason in listing.left_out.items():
        names[reason].append(below(folder, path))
    kinds = "; ".join(f"{first_few(paths)} ({reason})" for reason, paths in names.items())
    return f"Left out {len(listing.left_out):,} of the entries in {folder}: {kinds}."


def training_split(listing: Listing, reading: Reading) -> Bunch:
    """For a loader of one split: the images that are not set aside for validation or testing."""
    splits = by_column(listing)
    for name in list(splits)[1:]:
        reason = f"in the {name} split, which load_splits returns"
        listing.left_out.update(dict.fromkeys(splits[name].X.tolist(), reason))
    return finish({"train": splits["train"]}, reading)["train"]


def _find_groups(listings: list[Listing], reading: Reading) -> None:
    for listing in listings:
        if listing.X.ndim == 1 and reading.group_pattern is not None:
            listing.groups = from_paths(listing.X, listing.root, "group", reading.group_pattern)
    grouped = [listing for listing in listings if listing.groups is not None]
    merged = merge_spellings([np.asarray(listing.groups) for listing in grouped], "group")
    for listing, groups in zip(grouped, merged, strict=True):
        listing.groups = groups


def _warn_of_untrained(splits: dict[str, Bunch]) -> None:
    def present(split: Bunch) -> set[str]:
        has_columns = split.target.ndim > 1
        names = split.target_names[split.target.any(axis=0)] if has_columns else split.target_names
        return set(map(str, names))

    for name, split in splits.items():
        if new := present(split) - present(splits["train"]):
            warn(
                f"The {name} split has {'labels' if split.target.ndim > 1 else 'classes'} that the "
                f"train split lacks: {first_few(sorted(new))}."
            )


def finish(splits: dict[str, Listing], reading: Reading) -> dict[str, Bunch]:
    """Read the targets and groups, take the sample, try the files, and say what is left out."""
    splits, kind, names, unit = read_targets(splits, reading)
    _find_groups(list(splits.values()), reading)
    for name, listing in splits.items():
        if reading.max_per_class is not None:
            count = len(listing.y)
            rows = _sample(strata(listing.y, kind), reading.max_per_class, reading.random_state)
            listing = listing.take(rows)
            if len(rows) < count:
                where = f" in {name}" if len(splits) > 1 else ""
                listing.notes.append(f"a sample of the {count:,} images{where}")
        if listing.X.ndim == 1 and reading.on_error is not None:
            listing = _readable(listing, reading.on_error)
        splits[name] = listing
    add_patient_groups(list(splits.values()), reading)
    for text in dict.fromkeys(_left_out_text(it) for it in splits.values() if it.left_out):
        note(text)
    loaded: dict[str, Bunch] = {
        name: labelled(
            p.X, p.y, False, names, kind, groups=p.groups, notes=p.notes, left_out=p.left_out
        )
        for name, p in splits.items()
    }
    if kind == "number":
        for split in loaded.values():
            split.target_unit = unit
    _warn_of_untrained(loaded)
    return loaded
