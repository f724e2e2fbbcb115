"""The commands' arguments. This module imports nothing heavy, so that --help is fast."""

import argparse
import ast
import re
from typing import Any, NoReturn

from skvision._runtime.text import printable
from skvision._runtime.version import VERSION
from skvision.cli._data_flags import add_data
from skvision.recipes import RECIPES

_RECIPES = (
    f"{', '.join(RECIPES)}, the owner/name of a Hugging Face model, or an .onnx file; "
    "A+B concatenates the features of two recipes"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skvision: error: {printable(message)} (see {self.prog} --help)\n")


def _value(text: str) -> object:
    """A Python literal, a pair such as 224x448, or else the text itself."""
    if pair := re.fullmatch(r"([1-9]\d*)[xX](\d+)", text.strip()):
        return int(pair[1]), int(pair[2])
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def _values(text: str) -> list[object]:
    return [_value(part.strip()) for part in re.split(r",(?![^()\[\]{}]*[)\]}])", text)]


def _pair(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not (name and sign and value):
        raise argparse.ArgumentTypeError(f"expected name=value, got {text!r}")
    return name.strip(), value


def _setting(text: str) -> tuple[str, object]:
    name, value = _pair(text)
    return name, _value(value)


def _grid(text: str) -> tuple[str, list[object]]:
    name, values = _pair(text)
    return name, _values(values)


def _shares(text: str) -> list[tuple[str, object]]:
    return [_setting(part) for part in text.split(",")]


def _seconds(text: str) -> float:
    """A duration such as 90, 90s, 5m or 1.5h."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h)?", text.strip().lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(f"expected a time such as 90s, 5m or 1.5h, got {text!r}")
    return float(match[1]) * {"m": 60, "min": 60, "h": 3600}.get(match[2], 1)


def _size(text: str) -> tuple[int, int] | str:
    """A height and a width such as 480x640, the side of a square, or "any"."""
    if text.strip().lower() == "any":
        return "any"
    match = re.fullmatch(r"([1-9]\d*)(?:x([1-9]\d*))?", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(
            f"expected HEIGHTxWIDTH, such as 480x640, or any; got {text!r}"
        )
    return int(match[1]), int(match[2] or match[1])


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _valued(metavar: str, text: str, **more: object) -> dict[str, Any]:
    """The arguments of `add_argument` for a flag that takes a value."""
    return {"metavar": metavar, "help": text, **more}


def _switch(text: str) -> dict[str, Any]:
    """The arguments of `add_argument` for a flag that takes none."""
    return {"action": "store_true", "help": text}


# The flags that mean the same in several commands.
_SHARED = {
    "file": _valued("FILE", "the model file"),
    "--test": _valued("DIR", "a separate test set, in any form that DATA can have"),
    "--test-images": _valued("DIR", "the image folder of --test's table (default: --images)"),
    "--positive": _valued("A,B", "the positive classes, such as the defects", action="append"),
    "--extension": _valued("EXT", "read only these file types from a folder, such as jpg,png"),
    "--trusted": _valued(
        "TYPE,TYPE",
        "also load these Python types from the model file; use it only if you trust the file",
        type=_names,
        action="extend",
        default=[],
    ),
    "--jobs": _valued("N", "the number of CPU cores to use (default: all)", type=int),
    "--device": {
        "choices": ["cpu", "numpy", "cuda"],
        "default": "cpu",
        "help": "where networks run; numpy is the CPU without compiled kernels (default: cpu)",
    },
    "--duplicates": {
        "choices": ["group", "ignore"],
        "help": "keep duplicate images in one fold (group, the default), or do not search for them "
        "(ignore); with over 100,000 images you must choose",
    },
    "--seed": _valued("N", "the random seed of folds and models (default: 0)", type=int, default=0),
    "--quiet": _switch("do not show progress"),
}


def _add(parser: argparse._ActionsContainer, *shared: str) -> None:
    for flag in shared:
        parser.add_argument(flag, **_SHARED[flag])


def _add_parameters(parser: argparse.ArgumentParser, prefix: str, where: str) -> None:
    for flag, parse, form, text in (
        ("--set", _setting, "NAME=VALUE", "set a parameter"),
        ("--grid", _grid, "NAME=A,B", "tune a parameter by a grid search on the training images"),
    ):
        arguments = _valued(prefix + form, text + where, type=parse, action="append", default=[])
        parser.add_argument(flag, **arguments)


def _compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data(parser, optional=True)
    add("--models", **_valued("A,B", f"any of {_RECIPES}; all means every recipe but auto"))
    split = parser.add_mutually_exclusive_group()
    text = "the number of cross-validation folds (default: DATA's own split, or else 5)"
    split.add_argument("--cv", **_valued("N", text, type=int))
    _add(split, "--test")
    _add(parser, "--test-images", "--positive")
    text = (
        "rank by this scikit-learn score (default: balanced accuracy for classes, mean average "
        "precision for several labels, mean absolute error for a number)"
    )
    add("--scoring", **_valued("NAME", text))
    text = "compute learning curves at these numbers or fractions of the training images"
    add("--train-sizes", **_valued("A,B", text, type=_values))
    add("--suspects", **_valued("N", "list the N likeliest wrong labels", type=int, default=0))
    _add_parameters(parser, "[MODEL:]", ", in one model or in all that have it")
    text = "run the most promising models that fit in this time, such as 90s or 5m"
    add("--time-limit", **_valued("TIME", text, type=_seconds))
    add("--json", **_valued("FILE", "write all scores and predictions as JSON"))
    add("--report", **_valued("FILE", "write an HTML report, which shows some of your images"))
    add("--write-up", **_valued("DIR", "write tables (Markdown, LaTeX, CSV) and figures here"))
    add("--scheduler", **_valued("ADDRESS", "run on the Dask cluster with this scheduler"))
    _add(parser, "--device", "--duplicates", "--seed", "--jobs", "--quiet")


def _check(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data(parser)
    _add(parser, "--test", "--test-images")
    text = "whether to search for near-duplicates (default: yes, unless DATA is very large)"
    add("--duplicates", action=argparse.BooleanOptionalAction, help=text)
    add("--csv", **_valued("FILE", "write all findings as a table"))
    add("--report", **_valued("FILE", "write an HTML report with thumbnails"))
    _add(parser, "--jobs", "--quiet")


def _train(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data(parser)
    add("-o", "--output", **_valued("FILE", "the model file to write", required=True))
    text = f"one of {_RECIPES} (default: auto, which picks the best by cross-validation)"
    add("--model", **_valued("RECIPE", text, default="auto"))
    _add(parser, "--test", "--test-images", "--positive")
    text = "set the decision threshold to reach this recall on --positive, such as 0.95"
    add("--recall", **_valued("R", text, type=float))
    text = "the time that --model auto may take, such as 90s or 1h (default: 10m)"
    add("--time-limit", **_valued("TIME", text, type=_seconds))
    _add_parameters(parser, "", "")
    _add(parser, "--device", "--duplicates", "--seed", "--jobs", "--quiet")


def _predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add(parser, "file")
    add("sources", **_valued("IMAGES", "image files, folders, or tables of files", nargs="+"))
    add("--file-column", **_valued("NAME", "the table's column of file names"))
    add("--images", **_valued("DIR", "the folder that holds a table's images"))
    add("--encoding", **_valued("NAME", "the table's text encoding, such as cp1251"))
    _add(parser, "--extension")
    add("--top", **_valued("K", "give the K most probable (classes only)", type=int, default=1))
    text = "give no label to an image whose confidence is below P (classes only)"
    add("--min-confidence", **_valued("P", text, type=float, default=0.0))
    text = (
        "withhold the prediction for out-of-distribution images, whose familiarity is below P, "
        "such as 0.05 (default: only for those far from all training images; 0 withholds none)"
    )
    add("--min-familiarity", **_valued("P", text, type=float))
    text = "adjust the confidences to these class priors, such as crack=0.01 (classes only)"
    add("--class-shares", **_valued("A=P,B=P", text, type=_shares, action="extend"))
    add("--csv", **_valued("FILE", "write the predictions as a table"))
    add("--sort", **_valued("DIR", "copy the images into a folder for each class (classes only)"))
    add("--link", **_switch("with --sort, make links instead of copies"))
    add("--report", **_valued("FILE", "write an HTML page of the images that need review"))
    _add(parser, "--trusted", "--device", "--jobs", "--quiet")


def _evaluate(parser: argparse.ArgumentParser) -> None:
    _add(parser, "file")
    add_data(parser)
    parser.add_argument("--csv", **_valued("FILE", "write each image's result as a table"))
    _add(parser, "--positive", "--trusted", "--device", "--jobs")


def _export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add(parser, "file")
    add("-o", "--output", **_valued("FILE", "the ONNX file to write", required=True))
    text = "the input size (default: any, or for hand-made descriptors the training images' size)"
    add("--size", **_valued("HxW", text, type=_size))
    text = "the number of input channels, such as 4 for RGBA (default: as in training)"
    add("--channels", **_valued("N", text, type=int))
    add("--dtype", **_valued("NAME", "the input's dtype, such as uint16 (default: as in training)"))
    text = "int8 stores DINOv2 in less than half the space (default: the model's own precision)"
    add("--precision", choices=["float32", "int8"], default="float32", help=text)
    text = "check the ONNX file against the model on these images (default: synthetic images)"
    add("--check", **_valued("IMAGES", text, nargs="+"))
    _add(parser, "--extension", "--trusted")


def _describe(parser: argparse.ArgumentParser) -> None:
    _add(parser, "file", "--trusted")


_COMMANDS = {
    "compare": (_compare, "Score models on the same folds, and test their differences."),
    "check": (_check, "Check a data set for unreadable files, duplicates and data leakage."),
    "train": (_train, "Train the best model or a named one, calibrate it and save it."),
    "predict": (_predict, "Predict the class, labels or number of each image with a saved model."),
    "evaluate": (_evaluate, "Score a saved model on labelled images."),
    "export": (_export, "Export a saved model to ONNX, to run it without Python."),
    "describe": (_describe, "Show what a model file holds."),
}


def make_parser() -> argparse.ArgumentParser:
    """Build the parser of all commands."""
    parser = _Parser(prog="skvision", description="Image classification the scikit-learn way.")
    parser.add_argument("--version", action="version", version=f"skvision {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (add_flags, text) in _COMMANDS.items():
        # No abbreviations: a new flag would break the scripts that used one.
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        add_flags(command)
        if name != "describe":
            cache = command.add_mutually_exclusive_group()
            text = "cache results here (default: $SKVISION_CACHE, or else your cache folder)"
            cache.add_argument("--cache", **_valued("DIR", text))
            cache.add_argument("--no-cache", **_switch("neither read nor write the cache"))
    return parser
