"""``skvision compare``."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from skvision._runtime.files import check_writable_folder
from skvision._runtime.messages import collected_messages, note, note_texts, warning_texts
from skvision._runtime.parallel.cluster import cluster
from skvision._runtime.text import printable, table
from skvision._runtime.validation import check_integer
from skvision.cli._data import held_out, held_out_name, joined, read_parts
from skvision.cli._data_flags import add_data
from skvision.cli._options import (
    check_outputs,
    computing,
    duplicates_of,
    recipe_named,
    set_parameter,
    time_left,
)
from skvision.evaluation import Labelled, commonest_settings
from skvision.experiment import DefaultModels, compare
from skvision.inference import calibration_folds, check_positives
from skvision.plotting import number_format
from skvision.recipes import default_recipes, listed_recipes, split_names
from skvision.report import WRITE_UP_FILES, Comparison, check_can_render, earlier_write_up

T = TypeVar("T")


def _train_command(options: Namespace, result: Comparison, data: Labelled) -> str:
    """The command that trains the best recipe on `data`, read in the same way."""
    best, parser = result[result.best], ArgumentParser()
    add_data(parser, optional=True)
    defaults = vars(parser.parse_args([])) | {"duplicates": None, "seed": 0, "device": "cpu"}
    defaults |= {"cache": None, "no_cache": False}
    words = ["skvision", "train", options.data or "digits", "--model", best.name]
    for name, default in defaults.items():
        flag, value = "--" + name.replace("_", "-"), getattr(options, name)
        # --test may have decided it. With --skip-bad, the flag would turn skipped rows into images
        # without labels.
        if name == "target" and result.target != "class" and not options.skip_bad:
            value = result.target
        if name != "data" and value != default:
            words.append(flag if value is True else f"{flag}={value}")
    words += [f"--positive={names}" for names in options.positive or ()]
    if result.metric == "specificity":  # this needs a threshold, which `train` may refuse
        with suppress(ValueError), collected_messages(hold=True):
            check_positives(
                data, options.positive, result.recall, calibration_folds(data, options.seed)
            )
            words.append(f"--recall={result.recall}")
    settings = best.settings
    if best.param_grid and options.scoring:  # train's own search would rank by another score
        settings = settings | best.best_params[commonest_settings(best)]
    elif best.param_grid:
        for name, values in best.param_grid[0].items():
            words += ["--grid", f"{name}={','.join(map(repr, values))}"]
    for name, value in settings.items():
        words += ["--set", f"{name}={value!r}"]
    return shlex.join([*words, "-o", "model.skv"])


def _takes(recipe: str, model: BaseEstimator, name: str) -> bool:
    """Whether a model has a parameter. `mean`, `std` and `output` are for ONNX files alone."""
    if name.rpartition("__")[2] in ("mean", "std", "output") and ".onnx" not in recipe.lower():
        return False
    return any(f"__{known}".endswith(f"__{name}") for known in model.get_params())


def _by_model(
    flag: str, models: dict[str, BaseEstimator], settings: list[tuple[str, T]]
) -> dict[str, dict[str, T]]:
    """Give each value of --set or --grid to the model that it names, or to all that can take it."""
    applied: dict[str, dict[str, T]] = {name: {} for name in models}
    for setting, value in settings:
        owner, _, name = setting.rpartition(":")
        if owner and owner not in models:
            raise ValueError(f"{flag} names {owner!r}, but the models are {', '.join(models)}.")
        owners = [owner] if owner else [key for key in models if _takes(key, models[key], name)]
        if not owners:
            raise ValueError(f"{flag} names {name!r}, which none of {', '.join(models)} has.")
        for key in owners:
            applied[key].pop(name, None)  # order matters: a step precedes its parameters
            applied[key][name] = value
    return applied


def _suspects(result: Comparison, count: int) -> str:
    """A table of the images whose labels the model contradicts most."""
    header = ["likely wrong labels", "label", "suggested"]
    text: Callable[[Any], str] = str
    if result.target == "number":
        header, text = ["largest errors", "true", "predicted"], number_format(result.y_true)
    rows = []
    for found in result.suspects(count):
        suggested = text(found.suggested)
        if result.target == "labels":
            suggested = "add it" if found.suggested else "remove it"
        if found.margin < 0:
            rows.append([found.path or f"image {found.index}", text(found.label), suggested])
    return table([header, *rows]) if rows else "The model agrees with every label."


def _compare(options: Namespace) -> Comparison:
    parts = read_parts(options)
    data, test = parts["train"], held_out(parts)
    if options.cv is not None:
        data, test = joined(list(parts.values())), None
    elif test and held_out_name(parts) != "test":
        note("The data has no test split, so the models are tested on the validation images.")
    kind, is_default = data.target.kind, options.models is None
    names = default_recipes(data.X, kind) if is_default else split_names(options.models, ",")
    models = {name: recipe_named(name, options, kind) for name in listed_recipes(names, kind)}
    settings = _by_model("--set", models, options.set)
    for name, model in models.items():
        for setting, value in settings[name].items():
            set_parameter(model, setting, value)
    grids = {name: it for name, it in _by_model("--grid", models, options.grid).items() if it}
    duplicates, limit = duplicates_of(options)
    with cluster(options.scheduler), computing(options):
        result = compare(
            DefaultModels(models) if is_default else models,
            data.X,
            data.y,
            cv=5 if options.cv is None else options.cv,
            groups=False if options.no_groups else data.groups,
            test=(test.X, test.y, test.groups) if test else None,
            target=kind,
            target_names=getattr(data.target, "names", None),
            n_jobs=options.jobs,
            scoring=options.scoring,
            positive=options.positive,
            param_grids=grids,
            train_sizes=options.train_sizes,
            duplicates=duplicates,
            duplicates_limit=limit,
            time_limit=options.time_limit and time_left(options, options.time_limit),
            random_state=options.seed,
            verbose=not options.quiet,
        )
    for name in result:
        result[name].recipe, result[name].settings = name, settings[name]
    result.train_command = _train_command(options, result, parts["train"])
    return result


def run(options: Namespace) -> int:
    """Run a comparison, print it, and write the files that the flags ask for."""
    folder = options.write_up and check_writable_folder("--write-up", options.write_up)
    write_up = [str(folder / name) for name in WRITE_UP_FILES] if folder else []
    check_outputs(options, options.json, options.report, *write_up)
    check_integer("--suspects", options.suspects, 0)
    if folder:
        earlier_write_up(folder)
    if options.report or folder:
        check_can_render(figures=True)
    result = _compare(options)
    result.warnings = list(dict.fromkeys([*warning_texts(options.messages), *result.warnings]))
    result.notes = list(dict.fromkeys([*note_texts(options.messages), *result.notes]))
    print(replace(result, warnings=[]), flush=True)  # they were printed as they arose
    if options.suspects:
        print(f"\n{_suspects(result, options.suspects)}", flush=True)
    if options.json:
        result.to_json(options.json)
    if options.report:
        result.to_html(options.report)
    if folder:
        names = ", ".join(path.name for path in result.write_up(folder))
        print("", printable(f"Wrote to {folder}: {names}"), sep="\n")
    return 0
