"""Reading DATA as its flags say, and telling the user what was understood."""

import os
from argparse import Namespace
from itertools import compress
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from skvision._runtime.files import check_distinct
from skvision._runtime.messages import collected_messages, note, send, warn
from skvision._runtime.text import first_few
from skvision.cli._output import say
from skvision.datasets import (
    TABLE_ENDINGS,
    Reading,
    find_masks,
    has_ending,
    list_files,
    note_left_out,
    read_splits,
    walk_images,
)
from skvision.evaluation import Labelled, Number, SeveralLabels, Target, target_named
from skvision.images import describe_pixels

_MOST_RELABELLED = 0.05  # the share of a test set's labels that may be wrong by accident


def _reading(options: Namespace, target: Target | None) -> Reading:
    if target is not None and options.target not in (None, target.kind):
        raise ValueError(f"--target is {options.target}, but the model's target is {target.kind}.")
    names = tuple(map(str, target.names)) if isinstance(target, SeveralLabels) else ()
    renamed = {
        # Only the user's own --target labels says that a blank cell means "no label".
        "target": options.target if target is None or names else target.kind,
        "label_names": names,
        "quantity": target.quantity if isinstance(target, Number) else None,
        "groups": not options.no_groups,
        "image_folder": options.images,
        "random_state": getattr(options, "seed", 0),
        "on_error": "skip" if options.skip_bad else None,
    }
    return Reading.from_arguments(vars(options) | renamed)


def _targets(parts: list[Bunch]) -> str:
    """What the images are labelled with."""
    names = list(dict.fromkeys(name for part in parts for name in part.target_names.tolist()))
    if parts[0].target_kind == "class":
        return f"classes: {len(names):,} ({first_few(names, 5)})"
    y = np.concatenate([part.target for part in parts])
    if parts[0].target_kind == "number":
        return f"number: {first_few(names)}, from {y.min():.10g} to {y.max():.10g}"
    counts = y.sum(axis=1)
    without = f", and {np.sum(counts == 0):,} images with none" if not counts.all() else ""
    return f"labels: {len(names):,} ({first_few(names, 5)}), {counts.mean():.1f} per image{without}"


def _contents(parts: dict[str, Bunch]) -> str:
    """The splits with their counts, the target, the groups and the bit depth."""
    counts = [f"{name} {len(part.target):,}" for name, part in parts.items()]
    total = sum(len(part.target) for part in parts.values())
    groups = {group for part in parts.values() if part.groups is not None for group in part.groups}
    depths = dict.fromkeys(describe_pixels(part.data) for part in parts.values())
    said = [
        f"images: {', '.join(counts) if len(parts) > 1 else f'{total:,}'}",
        _targets(list(parts.values())),
        f"groups: {len(groups):,}" if groups else "",
        " and ".join(it for it in depths if it and f"{it} and grey" not in depths),
    ]
    return "; ".join(filter(None, said))


def _use(parts: dict[str, Bunch], options: Namespace) -> list[str]:
    """What the command does with the splits, where that is not obvious."""
    if len(parts) == 1 or options.command == "check":
        return []
    if getattr(options, "cv", None) is not None:
        return ["the splits are pooled"]
    if options.command == "evaluate":
        return [f"only {list(parts)[-1]} is scored"]
    return ["test is scored, and val is not used"] if len(parts) == 3 else []


def _check_one_label_each(train: Bunch, test: Bunch, options: Namespace) -> None:
    """Two tables may both name 001.jpg, and mean files in different folders."""
    if train.data.ndim > 1 or test.data.ndim > 1:
        return
    trained = dict(zip(train.data, train.target, strict=True))
    tested = zip(test.data, test.target, strict=True)
    relabelled = [path for path, label in tested if np.any(trained.get(path, label) != label)]
    if not relabelled:
        return
    text = f"--test lists training files with different labels: {first_few(relabelled)}."
    if options.test_images is None:
        text += " If its table refers to another folder, name that folder with --test-images."
    if len(relabelled) > max(1, _MOST_RELABELLED * len(test.data)):
        raise ValueError(text)
    warn(text)


def read_parts(options: Namespace, target: Target | None = None) -> dict[str, Labelled]:
    """The labelled splits of DATA in the order train, val, test, with --test as the test split.

    `target` is a fitted model's. It decides the kind of target and the order of the labels.
    """
    parts = read_bunches(options, target)
    train = parts["train"]
    if target is None and "target_unit" in train:
        target = Number((str(train.target_names[0]), train.target_unit))
    target = target or target_named(train.target_kind, train.target_names)
    return {name: Labelled(it.data, it.target, it.groups, target) for name, it in parts.items()}


def joined(parts: list[Labelled]) -> Labelled:
    """Pool the splits, for cross-validation."""
    if len(parts) == 1:
        return parts[0]
    X, y = np.concatenate([part.X for part in parts]), np.concatenate([part.y for part in parts])
    if all(part.groups is None for part in parts):
        return Labelled(X, y, None, parts[0].target)
    groups = [
        # In a split without groups, each image is its own group. No real name has a line break.
        [f"\n{n} {row}" for row in range(len(part.y))] if part.groups is None else part.groups
        for n, part in enumerate(parts)
    ]
    names = np.array([str(it) for part in groups for it in part], object)
    return Labelled(X, y, names, parts[0].target)


def read_bunches(options: Namespace, target: Target | None = None) -> dict[str, Bunch]:
    """The same splits, as the Bunches that the loaders return."""
    test, test_images = getattr(options, "test", None), getattr(options, "test_images", None)
    if test_images is not None and test is None:
        raise ValueError("--test-images is the folder of the table in --test, which is missing.")
    source = "digits" if options.data is None else options.data
    with collected_messages(hold=True) as messages:  # they follow the summary
        parts, find_groups = read_splits(source, _reading(options, target), test, test_images)
        if test is not None:
            _check_one_label_each(parts["train"], parts["test"], options)
    images = (path for part in parts.values() if part.data.ndim == 1 for path in part.data)
    check_distinct(getattr(options, "outputs", []), images)
    say("read", _contents(parts))
    notes = dict.fromkeys(text for part in parts.values() for text in part.notes)
    if remarks := [*notes, *_use(parts, options)]:
        say("read", "; ".join(remarks))
    for message in messages:
        send(message)
    if options.command != "evaluate" and (text := find_groups()):  # it makes no folds
        if options.command != "check":
            raise ValueError(text)
        warn(text)
    return parts


def held_out_name(parts: dict[str, Labelled]) -> str:
    """What to call the split that `held_out` gives."""
    return "test" if "test" in parts else "validation"


def held_out(parts: dict[str, Labelled]) -> Labelled | None:
    """The split to score on: the test split, or else the validation split."""
    return parts.get("test", parts.get("val"))


def _without_masks(paths: list[str], folder: Path) -> list[str]:
    is_mask = find_masks(folder, paths)
    if is_mask.any():
        note(f"Left out {is_mask.sum():,} masks, such as {paths[is_mask.argmax()]}.")
    return list(compress(paths, ~is_mask))


def image_files(sources: list[str], reading: Reading) -> tuple[list[str], list[tuple[str, str]]]:
    """The image files that `sources` name: directly, through a folder or through a table.

    Also return the tables' rows whose files are missing, each with a message.
    """
    paths: list[str] = []
    # Among images, as after "new/*", a table is a stray file, and its rows would count twice.
    missing, are_tables = [], not any(it.lower().endswith(Reading().endings) for it in sources)
    for source in map(os.path.expanduser, sources):
        left_out: list[str] = []
        if Path(source).is_dir():
            found = walk_images(source, left_out)
            wanted = [path for path in found if has_ending(path, reading.endings)]
            paths += _without_masks(wanted, Path(source))
        elif source.lower().endswith(TABLE_ENDINGS) and are_tables:
            listing = list_files(Path(source), reading)
            paths += listing.X.tolist()
            say("read", "; ".join(listing.notes))
            for row, why in listing.left_out.items():
                if why == "missing":
                    missing.append((row.rpartition(" on line ")[0], f"{source}: {row} is missing."))
                else:
                    say("read", f"{source}: {row} is {why}.")
        else:
            paths.append(source)
        note_left_out(left_out, Path(source))
    if not paths:
        kind = f"{reading.extension} " if reading.extension else ""
        raise ValueError(f"There are no {kind}images in {first_few(sources)}.")
    return paths, missing
