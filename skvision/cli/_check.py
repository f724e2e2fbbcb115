"""``skvision check``."""

import random
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from sklearn.utils import Bunch

from skvision._runtime.files import write_text
from skvision._runtime.messages import note
from skvision.checking import DataCheck, check_dataset, count_sets
from skvision.cli._data import read_bunches
from skvision.cli._options import check_outputs, computing
from skvision.cli._output import say, write_csv
from skvision.datasets import unlabelled_images
from skvision.images import why_unusable
from skvision.report import check_can_render, render_findings


def run(options: Namespace) -> int:
    """Print what is wrong with a data set. The status is 1 if a file is unreadable."""
    check_outputs(options, options.csv, options.report)
    if options.report:
        check_can_render()
    parts = read_bunches(options)
    unlabelled = _unlabelled(parts, options)
    given = {name: (part.data, part.target, part.groups) for name, part in parts.items()}
    X, y, groups = given["train"]
    with computing(options):
        found = check_dataset(
            X,
            y,
            target=parts["train"].target_kind,
            target_names=parts["train"].target_names,
            groups=False if options.no_groups else groups,
            val=given.get("val"),
            test=given.get("test"),
            unlabelled=unlabelled,
            duplicates="auto" if options.duplicates is None else options.duplicates,
            n_jobs=options.jobs,
            verbose=not options.quiet,
        )
    print(found)
    if options.csv:
        write_csv(options.csv, _rows(found))
    if options.report:
        images = {name: part.data for name, part in parts.items()}
        if unlabelled:
            images["unlabelled"] = unlabelled
        write_text(options.report, render_findings(found, images))
    return 1 if found.unreadable else 0


def _unlabelled(parts: dict[str, Bunch], options: Namespace) -> list[str] | None:
    """The files of a split without labels, filtered by DATA's flags."""
    left_out = {place: why for part in parts.values() for place, why in part.left_out.items()}
    paths = unlabelled_images(left_out)
    if paths and options.extension:
        suffixes = {Path(path).suffix.lower() for path in parts["train"].data}
        paths = [path for path in paths if Path(path).suffix.lower() in suffixes]
    if options.max_per_class is not None and len(paths) > options.max_per_class:
        say("read", f"--max-per-class also limits the {len(paths):,} images without labels")
        paths = sorted(random.Random(0).sample(paths, options.max_per_class))
    if options.skip_bad:
        problems = {path: why_unusable(path) for path in paths}
        for problem in filter(None, problems.values()):
            note(f"{problem} It is skipped.")
        paths = [path for path in paths if not problems[path]]
    if paths:
        say("read", f"images without labels, which are checked too: {len(paths):,}")
    return paths or None


def _rows(found: DataCheck) -> Iterator[list[object]]:
    """A heading, a row for each image of each finding, and one for each warning."""
    yield ["finding", "set", "part", "file", "label", "detail"]
    numbers: Counter[str] = Counter()
    for finding in found.findings:
        numbers[finding.kind] += 1
        detail = finding.message or ", ".join(finding.marks)
        for image in finding.images:
            label = "" if image.label is None else image.label
            yield [finding.kind, numbers[finding.kind], image.part, image.name, label, detail]
    for text in found.warnings:
        yield ["warning", "", "", "", "", text]
    if found.near_duplicates is None:
        yield ["warning", "", "", "", "", f"Near-duplicates: {count_sets(None, 'altered')}"]
