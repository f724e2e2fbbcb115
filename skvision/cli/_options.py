"""Applying the flags that several commands share."""

import csv
import os
import re
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path
from sklearn.base import BaseEstimator

from skvision._runtime.cache.store import caching
from skvision._runtime.files import check_distinct, check_writable, check_writable_folder
from skvision._runtime.messages import warn
from skvision._runtime.parallel.threads import check_n_jobs, thread_limit
from skvision._runtime.pipelines import estimators_in, inherits_parameter
from skvision._runtime.targets import TargetKind
from skvision._runtime.text import csv_text
from skvision._runtime.types import Device
from skvision.checking import NEAR_SEARCH_LIMIT
from skvision.datasets import TABLE_ENDINGS
from skvision.experiment import Duplicates
from skvision.images import SUFFIXES
from skvision.persistence import load
from skvision.recipes import full_name, make_recipe, set_everywhere
from skvision.selection import check_device

# The options, of any command, that name what is read.
_INPUTS = ("file", "data", "test", "sources", "check", "images", "test_images")
# Each table that a command writes has one of these columns.
_OUR_COLUMNS = {"confidence", "familiarity", "finding"}
_LABELS = re.compile("label|class|categor|target|" + "|".join(map(re.escape, SUFFIXES)), re.I)
_SAMPLE = 2**16  # bytes at each end of a file


def _is_our_table(lines: list[str]) -> bool:
    """Whether a table is as we wrote it. A spreadsheet that saves corrections quotes otherwise."""
    rows = list(csv.reader(lines[:1]))
    return bool(rows and _OUR_COLUMNS & set(rows[0])) and csv_text(rows) == lines[0]


def _why_irreplaceable(path: Path, inputs: list[str]) -> str | None:
    """Why a file must not be overwritten. Ours may be, and any without labels outside the data."""
    if not path.is_file() or not (size := (path := path.resolve()).stat().st_size):
        return None
    if path.suffix.lower() in SUFFIXES:
        return "it is an image"
    if _is_being_added_to(path):
        return "standard output or error is appended to it, and its content would be lost"
    with path.open("rb") as file:
        start = file.read(_SAMPLE)
        file.seek(max(size - _SAMPLE, 0))
        end = file.read()
    text = start.replace(b"\0", b"").decode(errors="replace")  # UTF-16 has zeros between letters
    if _is_our_table(lines := text.splitlines(keepends=True)):
        return None
    if path.suffix.lower() in (*TABLE_ENDINGS, ".xlsx", ".xls", ".ods"):
        if start.startswith((b"PK", b"\xd0\xcf")) or (len(lines) > 1 and _LABELS.search(text)):
            return "it seems to hold labels, which would be lost"
    elif b"skvision" in start + end:  # our models, pages and results contain this name
        return None
    folders = (Path(it).expanduser().resolve() for it in inputs)
    if any(folder in path.parents for folder in folders):
        return "it lies among the data, so it may be an input, and skvision did not write it"
    return None


def _is_being_added_to(path: Path) -> bool:
    """Whether standard output or error goes to this file, after other text, as with ``>>``."""
    if not path.is_file() or not path.stat().st_size:
        return False
    return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))


def check_outputs(options: Namespace, *paths: str | None) -> None:
    """Raise before the work unless each output can be written, and overwrites nothing of value.

    That would be an input, another output, or a file such as a table of labels.
    """
    check_n_jobs(getattr(options, "jobs", None))
    options.outputs = [path for path in paths if path]
    inputs: list[str] = []
    for name in _INPUTS:
        value = getattr(options, name, None) or []
        inputs += [value] if isinstance(value, str) else value
    cache = getattr(options, "cache", None)
    check_distinct(options.outputs + ([cache] if cache else []))
    check_distinct(options.outputs, inputs)
    for path in map(check_writable, options.outputs):
        if reason := _why_irreplaceable(path, inputs):
            raise ValueError(f"Cannot write {path}: {reason}. Give the output another name.")
    if cache and not Path(cache).expanduser().is_dir():  # one that is read-only can still be read
        check_writable_folder("--cache", cache)


def _cache_folder(options: Namespace) -> str | Path | None:
    if options.no_cache:
        return None
    try:
        named = options.cache or os.environ.get("SKVISION_CACHE")
        return named or user_cache_path("skvision") / "results"
    except (RuntimeError, KeyError):
        warn("There is no home folder, so nothing is cached. Name a folder with --cache.")
        return None


@contextmanager
def computing(options: Namespace) -> Iterator[None]:
    """Run the calls inside with the cache of --cache and the cores of --jobs."""
    with caching(_cache_folder(options)), thread_limit(getattr(options, "jobs", None)):
        yield


def duplicates_of(options: Namespace) -> tuple[Duplicates, int | None]:
    """What to do about duplicates, and the limit of the search, which --duplicates lifts."""
    return (options.duplicates, None) if options.duplicates else ("group", NEAR_SEARCH_LIMIT)


def time_left(options: Namespace, limit: float) -> float:
    """What remains of a time limit, which began with the command."""
    return max(limit - (time.time() - options.started), 0.001)


def recipe_named(name: str, options: Namespace, target: TargetKind = "class") -> BaseEstimator:
    """A recipe for this kind of target, with --seed and --device applied."""
    recipe = make_recipe(name, target=target, random_state=options.seed)
    if not getattr(options, "scheduler", None):  # on a cluster, the workers have the GPUs
        check_device(recipe, options.device)
    return set_everywhere(recipe, "device", options.device)


def set_parameter(recipe: BaseEstimator, name: str, value: object) -> None:
    """Apply --set. `memory` and `verbose` go to the steps: we never run a recipe's own `fit`."""
    nested = [key for key in recipe.get_params() if key.endswith(f"__{name}")]
    keys = nested if nested and name in ("memory", "verbose") else [full_name(recipe, name)]
    recipe.set_params(**dict.fromkeys(keys, value))


def load_model(options: Namespace) -> BaseEstimator:
    """The model in the file, set to run on --device."""
    device: Device = getattr(options, "device", "cpu")
    model = load(options.file, trusted=options.trusted)
    check_device(model, device)
    for estimator in estimators_in(model):
        if inherits_parameter(estimator, "device"):
            estimator.device = device
    return model
