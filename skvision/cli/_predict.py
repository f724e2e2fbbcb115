"""``skvision predict``."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from skvision._runtime.files import check_distinct, write_text
from skvision._runtime.messages import note, warning_texts
from skvision._runtime.text import first_few, printable
from skvision.cli._data import image_files
from skvision.cli._options import check_outputs, computing, load_model
from skvision.cli._output import number, say, write_csv
from skvision.cli._process import output_is_lost
from skvision.datasets import Reading
from skvision.images import describe_pixels
from skvision.inference import Prediction, Review, Sorter, interval_texts, predict_files, target_of
from skvision.report import check_can_render, render_review


def _pairs(found: Prediction) -> list[str]:
    pairs = zip(found.labels, map(number, found.confidences), strict=True)
    return [str(cell) for pair in pairs for cell in pair]


class _ClassFormat:
    """How a prediction is printed (`line`), and what it adds to the CSV (`heading` and `cells`)."""

    def __init__(self, names: list[object], top: int) -> None:
        ranks = ["", *(f"_{rank}" for rank in range(2, min(top, len(names)) + 1))]
        columns = [key + rank for rank in ranks for key in ("label", "confidence")]
        self.heading = ["path", *columns, "note", "familiarity"]

    def line(self, found: Prediction) -> list[str]:
        return [found.withheld, _pairs(found)[1]] if found.withheld else _pairs(found)

    def cells(self, found: Prediction) -> list[str]:
        return ["", _pairs(found)[1]] if found.withheld else _pairs(found)


class _LabelsFormat(_ClassFormat):
    """A column of 0 and 1 for each label, as in a label table, and then each one's probability."""

    def __init__(self, names: list[object], top: int) -> None:
        self.names, taken = names, {str(name).casefold() for name in names}
        own = ["path", *(f"confidence_{name}" for name in names), "note", "familiarity"]
        for index in range(len(own)):  # the labels keep their names, for training again
            while own[index].casefold() in taken:
                own[index] = "file" if own[index] == "path" else f"{own[index]}_"
        self.heading = [own[0], *map(str, names), *own[1:]]

    def line(self, found: Prediction) -> list[str]:
        return [found.withheld] if found.withheld else _pairs(found) or ["(no labels)"]

    def cells(self, found: Prediction) -> list[str]:
        present = [str(int(name in found.labels)) for name in self.names]
        return [] if found.withheld else [*present, *map(number, found.values)]


class _NumberFormat(_ClassFormat):
    def __init__(self, names: list[object], top: int) -> None:
        self.heading = ["path", "label", "interval_low", "interval_high", "note", "familiarity"]

    def line(self, found: Prediction) -> list[str]:
        value, low, high = interval_texts(*found.values)
        interval = [f"90% interval: {low} to {high}"] if low else []
        return [found.withheld] if found.withheld else [value, *interval]

    def cells(self, found: Prediction) -> list[str]:
        return [] if found.withheld else interval_texts(*found.values)


_FORMATS = {"class": _ClassFormat, "labels": _LabelsFormat, "number": _NumberFormat}


def _rows(predictions: list[Prediction], form: _ClassFormat) -> Iterator[list[str]]:
    """A heading, and a row for each image. A withheld prediction is left empty."""
    yield form.heading
    for found in predictions:
        cells = [found.path, *([] if found.error else form.cells(found))]
        cells += [""] * (len(form.heading) - len(cells) - 2)
        yield [*cells, found.error or found.withheld or "", number(found.familiarity)]


def _without_sorted(paths: list[str], options: Namespace) -> list[str]:
    """If --sort's folder is inside a source, leave out the images that an earlier run sorted."""
    target = Path(options.sort).expanduser().resolve()
    sources = [Path(it).expanduser().resolve() for it in options.sources]
    if target in sources:
        raise ValueError(
            f"--sort {options.sort} is also a source, so a later run could not tell the sorted "
            f"images from the new ones. Use --sort {Path(options.sort, 'sorted')}."
        )
    if not any(source in target.parents for source in sources):
        return paths
    return [path for path in paths if not Path(path).parent.resolve().is_relative_to(target)]


def _say_what_was_sorted(sorter: Sorter, options: Namespace) -> None:
    counts = first_few([f"{name} {count:,}" for name, count in sorter.counts.most_common()], 12)
    known = f"; {sorter.n_known:,} were there already" if sorter.n_known else ""
    say("sorted", f"into {options.sort}: {counts or 'nothing'}{known}")
    if sorter.n_stale:
        note(f"Replaced {sorter.n_stale:,} links whose files have changed since they were sorted.")


def _placed(sorter: Sorter, found: Prediction) -> bool:
    """Sort one image, or print the error, so that the others are still sorted."""
    try:
        sorter.place(found)
    except OSError as error:
        say("error", f"Cannot sort {found.path}: {error.strerror or error}.")
        return False
    return True


def run(options: Namespace) -> int:
    """Print a line for each image. The status is 1 if any could not be read or sorted."""
    check_outputs(options, options.csv, options.report)
    shares = None if options.class_shares is None else dict(options.class_shares)
    review = Review(options.top, options.min_confidence, options.min_familiarity, shares)
    if options.link and not options.sort:
        raise ValueError("--link says how --sort places the images, but --sort is missing.")
    if options.report:
        check_can_render()
    reading = Reading(
        file_column=options.file_column,
        image_folder=options.images,
        encoding=options.encoding,
        extension=options.extension,
        on_error="skip",
    )
    model = load_model(options)
    review.check(model, bool(options.sort))
    target = target_of(model)
    classes = target.classes(getattr(model, "classes_", np.empty(0))).tolist()
    form = _FORMATS[target.kind](classes, options.top)
    paths, missing = image_files(options.sources, reading)
    if options.sort:
        paths = _without_sorted(paths, options)
    check_distinct(options.outputs, paths)
    say("read", f"images: {len(paths):,}; {describe_pixels(paths)}")
    sorter = Sorter(Path(options.sort), classes, options.link, paths) if options.sort else None
    predictions, status = [], 0
    lost = [Prediction(name, [], [], message) for name, message in missing]
    with computing(options):
        for found in chain(lost, predict_files(model, paths, review, not options.quiet)):
            predictions.append(found)
            if found.error:
                say("error", found.error)
                status = 1
                continue
            print(*map(printable, [found.path, *form.line(found)]), sep="\t", flush=True)
            if sorter and not _placed(sorter, found):
                status = 1
            if output_is_lost() and not (options.outputs or sorter):
                break
        if sorter:
            _say_what_was_sorted(sorter, options)
        if options.csv:
            write_csv(options.csv, _rows(predictions, form))
        if options.report:
            page = render_review(model, predictions, warning_texts(options.messages))
            write_text(options.report, page)
    return status
