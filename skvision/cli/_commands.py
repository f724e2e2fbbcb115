"""One function for each command. Each returns the exit status."""

import csv
import io
import math
import re
from argparse import Namespace
from typing import Any

from skvision import datasets, evaluation, persistence
from skvision._runtime.cluster import cluster
from skvision._runtime.files import check_writable, write_text
from skvision._runtime.pipelines import estimators_in
from skvision._runtime.progress import progress
from skvision._runtime.text import printable
from skvision._runtime.threads import allowance, check_n_jobs
from skvision._runtime.validation import check_integer, check_number
from skvision.cli import say
from skvision.datasets import Part, joined, open_data
from skvision.evaluation import (
    _deployment,
    check_can_render,
    default_recipes,
    full_name,
    set_everywhere,
)
from skvision.nn import kernels_for
from skvision.persistence import read_header, skops


def _open(options: Namespace, data: str | None) -> list[Part]:
    columns = {
        name: getattr(options, name) for name in ("file_column", "label_column", "group_column")
    }
    on_error = "skip" if options.skip_bad else None
    return open_data(
        data, on_error, image_folder=options.images, encoding=options.encoding, **columns
    )


def _parts(options: Namespace) -> list[Part]:
    parts = _open(options, options.data)
    return parts if options.test is None else [parts[0], _open(options, options.test)[-1]]


def _check_outputs(options: Namespace, *paths: str | None) -> None:
    """Fail now, not after the work."""
    check_n_jobs(options.jobs)
    for path in filter(None, paths):
        check_writable(path)


def _recipe(name: str, options: Namespace) -> Any:
    if not getattr(options, "scheduler", None):  # on a cluster, the workers have the cards
        kernels_for(options.device)
    recipe = evaluation.make_recipe(name, random_state=options.seed)
    return set_everywhere(recipe, "device", options.device)


def _load(options: Namespace) -> Any:
    kernels_for(options.device)
    model = persistence.load(options.file)
    for estimator in estimators_in(model):
        if hasattr(estimator, "device"):
            estimator.device = options.device
    return model


def compare(options: Namespace) -> int:
    """Print a comparison, and write it to any files."""
    _check_outputs(options, options.json, options.report)
    if options.report:
        check_can_render()
    parts = _parts(options)
    if options.cv is not None:
        parts = [joined(parts)]
    X, y, groups = parts[0]
    names = default_recipes(X) if options.models is None else options.models.split(",")
    models = {name.strip(): _recipe(name, options) for name in names}
    with cluster(options.scheduler):
        result = evaluation.compare(
            models,
            X,
            y,
            cv=5 if options.cv is None else options.cv,
            groups=groups,
            test=parts[1][:2] if parts[1:] else None,
            n_jobs=options.jobs,
            scoring=options.scoring,
            train_sizes=options.train_sizes,
            memory=options.cache,
            random_state=options.seed,
            verbose=not options.quiet,
        )
    print(result, flush=True)
    if options.json:
        result.to_json(options.json)
    if options.report:
        result.to_html(options.report)
    return 0


def check(options: Namespace) -> int:
    """Print what is wrong with a data set. The status is 1 if a file is unreadable."""
    first, *test = _parts(options)
    found = datasets.check_dataset(first.X, first.y, test=test[0][:2] if test else None)
    print(found)
    return int(bool(found.unreadable))


def train(options: Namespace) -> int:
    """Save a model, and score it if the data has a test part."""
    _check_outputs(options, options.output)
    skops()
    recipe = _recipe(options.model, options)
    for name, value in options.set:
        recipe.set_params(**{full_name(recipe, name): value})
    data, *test = _open(options, options.data)
    with allowance(options.jobs):
        with progress("train", 1, not options.quiet):
            model, chosen = _deployment.train(recipe, data, dict(options.grid), options.seed)
        persistence.save(model, options.output)
        for name, value in chosen.items():
            print(printable(f"Chose {name}={value}"))
        print(
            printable(
                f"Trained {options.model} on {len(data.y):,} images and saved {options.output}"
            )
        )
        if test:
            print("On the test part,", _deployment.evaluation(model, test[0]))
    return 0


def _cell(value: object) -> str:
    """Text that no spreadsheet takes for a formula."""
    text = printable(value)
    is_number = re.fullmatch(r"-?\d+(\.\d+)?", text)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") and not is_number else text


def predict(options: Namespace) -> int:
    """Print a line for each image. The status is 1 if any could not be read."""
    _check_outputs(options, options.csv)
    check_integer("--top", options.top)
    check_number("--min-confidence", options.min_confidence, "[0, 1]")
    model, paths = _load(options), _deployment.image_files(options.sources)
    if options.min_confidence and not hasattr(model, "predict_proba"):
        raise ValueError(
            "--min-confidence needs a model with probabilities, as 'skvision train' makes."
        )
    top = min(options.top, len(getattr(model, "classes_", [None])))
    ranks = ["", *(f"_{rank}" for rank in range(2, top + 1))]
    rows, failed = (
        [["path", *(f"{key}{rank}" for rank in ranks for key in ("label", "confidence")), "note"]],
        0,
    )
    with allowance(options.jobs):
        for path, labels, confidences, error in _deployment.predict_files(model, paths, top):
            unsure = bool(labels) and confidences[0] < options.min_confidence
            numbers = ["" if math.isnan(value) else f"{value:.3f}" for value in confidences]
            pairs = [("", numbers[0])] if unsure else list(zip(labels, numbers, strict=True))
            cells = [cell for pair in pairs for cell in pair]
            rows.append(
                [path, *cells, *[""] * (2 * top - len(cells)), error or "uncertain" * unsure]
            )
            if error:
                say("error", error)
                failed += 1
            else:
                print(
                    *map(printable, [path, *(["uncertain", numbers[0]] if unsure else cells)]),
                    sep="\t",
                )
    if options.csv:
        text = io.StringIO()
        # All cells are quoted, so that a semicolon in a name starts no new one.
        csv.writer(text, quoting=csv.QUOTE_ALL).writerows(
            [_cell(cell) for cell in row] for row in rows
        )
        write_text(options.csv, text.getvalue())
    return int(failed > 0)


def evaluate(options: Namespace) -> int:
    """Print a model's scores on the data, or on its test part."""
    with allowance(options.jobs):
        print(_deployment.evaluation(_load(options), _open(options, options.data)[-1]))
    return 0


def describe(options: Namespace) -> int:
    """Print what a model file holds."""
    header = read_header(options.file)
    written = ", ".join(f"{name} {version}" for name, version in header["versions"].items())
    print(printable(f"Format version {header['format']}, written by {written}"))
    print(_deployment.description(persistence.load(options.file)))
    return 0
