"""The commands' arguments. This imports nothing heavy, so that --help answers at once."""

import argparse
import ast
import re
from typing import NoReturn

from skvision._runtime.text import printable
from skvision._runtime.version import VERSION
from skvision.cli._data_flags import add_data
from skvision.recipes import RECIPES

_RECIPES = f"{', '.join(RECIPES)}, a Hub model's owner/name, or net.onnx; + joins their features"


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


def _add_trusted(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trusted",
        type=lambda text: [name.strip() for name in text.split(",")],
        action="extend",
        default=[],
        metavar="TYPE,TYPE",
        help="also accept these types in the model file, if you trust its maker",
    )


def _add_cache(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    text = "keep finished work here (default: $SKVISION_CACHE, or your cache folder)"
    group.add_argument("--cache", metavar="DIR", help=text)
    group.add_argument("--no-cache", action="store_true", help="keep nothing, and reuse nothing")


def _add_compute(parser: argparse.ArgumentParser, learns: bool = False) -> None:
    _add_cache(parser)
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")
    parser.add_argument(
        "--device", choices=["cpu", "numpy", "cuda"], default="cpu", help="where networks run"
    )
    if learns:
        parser.add_argument(
            "--duplicates",
            choices=["group", "ignore"],
            help="keep copies of an image in one fold (default), or do not look for them; "
            "group also searches sets of over 100,000 images",
        )
        parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
        parser.add_argument("--quiet", action="store_true", help="show no progress")


def _add_positive(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--positive",
        action="append",
        metavar="A,B",
        help="the classes that must be caught",
    )


def _add_test_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--test-images", metavar="DIR", help="the folder of --test's table (default: --images)"
    )


def _add_extension(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--extension", metavar="EXT", help="of a folder's images take only such, as bmp or jpg,png"
    )


def make_parser() -> argparse.ArgumentParser:
    """Build the parser of all commands."""
    parser = _Parser(prog="skvision", description="Image classification the scikit-learn way.")
    parser.add_argument("--version", action="version", version=f"skvision {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        # No abbreviations: a new flag would break the scripts that used one.
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    sub = command("compare", "Score recipes on the same folds, and say which gaps are real.")
    add_data(sub, optional=True)
    sub.add_argument("--models", metavar="A,B", help=f"{_RECIPES}; all is every one but auto")
    split = sub.add_mutually_exclusive_group()
    split.add_argument(
        "--cv", type=int, metavar="N", help="folds (default: DATA's own split, or 5)"
    )
    split.add_argument("--test", metavar="DIR", help="a test set, in any form that DATA takes")
    _add_test_images(sub)
    sub.add_argument("--scoring", metavar="NAME", help="rank by this scikit-learn score")
    _add_positive(sub)
    sub.add_argument(
        "--train-sizes", type=_values, metavar="A,B", help="counts or shares, for learning curves"
    )
    sub.add_argument(
        "--suspects", type=int, default=0, metavar="N", help="list likely wrong labels"
    )
    sub.add_argument(
        "--set",
        type=_setting,
        metavar="[MODEL:]NAME=VALUE",
        action="append",
        default=[],
        help="set a parameter in one model, or in all that have it",
    )
    sub.add_argument(
        "--grid",
        type=_grid,
        metavar="[MODEL:]NAME=A,B",
        action="append",
        default=[],
        help="search a parameter's values within each training set",
    )
    sub.add_argument(
        "--time-limit",
        type=_seconds,
        metavar="TIME",
        help="such as 90s or 5m: run the most promising models that fit",
    )
    sub.add_argument("--json", metavar="FILE", help="write all results and predictions")
    sub.add_argument("--report", metavar="FILE", help="write an HTML page with pictures")
    sub.add_argument(
        "--write-up", metavar="DIR", help="write tables (Markdown, LaTeX, CSV) and figures here"
    )
    sub.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _add_compute(sub, learns=True)

    sub = command("check", "Look for unreadable files, duplicates and leaks.")
    add_data(sub)
    sub.add_argument("--test", metavar="DIR", help="a test set, in any form that DATA takes")
    _add_test_images(sub)
    sub.add_argument(
        "--duplicates",
        action=argparse.BooleanOptionalAction,
        help="whether to search for near-duplicates (default: unless DATA is very large)",
    )
    sub.add_argument("--csv", metavar="FILE", help="write all findings as a table")
    sub.add_argument("--report", metavar="FILE", help="write an HTML page with thumbnails")
    _add_cache(sub)
    sub.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")
    sub.add_argument("--quiet", action="store_true", help="show no progress")

    sub = command("train", "Find or fit a recipe, calibrate its confidences and save it.")
    add_data(sub)
    sub.add_argument(
        "--model", default="auto", metavar="RECIPE", help=f"{_RECIPES} (default: auto)"
    )
    sub.add_argument("--test", metavar="DIR", help="a test set, in any form that DATA takes")
    _add_test_images(sub)
    _add_positive(sub)
    sub.add_argument(
        "--recall", type=float, metavar="R", help="the share of them to catch, such as 0.95"
    )
    sub.add_argument(
        "--time-limit",
        type=_seconds,
        metavar="TIME",
        help="for auto: such as 90s or 1h (default: 10m)",
    )
    for flag, parse, form, text in (
        ("--set", _setting, "NAME=VALUE", "set a parameter"),
        ("--grid", _grid, "NAME=A,B", "search its values"),
    ):
        sub.add_argument(flag, type=parse, metavar=form, help=text, action="append", default=[])
    sub.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="the model file to write"
    )
    _add_compute(sub, learns=True)

    sub = command("predict", "Label images with a saved model.")
    sub.add_argument("file", metavar="FILE", help="the model file")
    sub.add_argument(
        "sources", nargs="+", metavar="IMAGES", help="files, folders, or tables of files"
    )
    sub.add_argument("--file-column", metavar="NAME", help="a table's column of files")
    sub.add_argument("--images", metavar="DIR", help="the folder of a table's images")
    sub.add_argument("--encoding", metavar="NAME", help="a table's encoding, such as cp1251")
    _add_extension(sub)
    sub.add_argument("--top", type=int, default=1, metavar="K", help="labels for each image")
    sub.add_argument(
        "--min-confidence", type=float, default=0.0, metavar="P", help="below it, give no label"
    )
    sub.add_argument(
        "--min-familiarity",
        type=float,
        metavar="P",
        help="give no label to images this unlike the training set, such as 0.05 (default: only to "
        "those far from all training images; 0 labels every image)",
    )
    sub.add_argument("--csv", metavar="FILE", help="write the predictions as a table")
    sub.add_argument(
        "--class-shares",
        type=_shares,
        action="extend",
        metavar="A=P,B=P",
        help="give confidences for these shares, such as crack=0.01, and not the training set's",
    )
    sub.add_argument("--sort", metavar="DIR", help="copy the images into a folder for each label")
    sub.add_argument("--link", action="store_true", help="with --sort: link them, and copy none")
    sub.add_argument("--report", metavar="FILE", help="write a page of the images to review")
    sub.add_argument("--quiet", action="store_true", help="show no progress")
    _add_trusted(sub)
    _add_compute(sub)

    sub = command("evaluate", "Score a saved model, at several confidence thresholds.")
    sub.add_argument("file", metavar="FILE", help="the model file")
    add_data(sub)
    _add_positive(sub)
    sub.add_argument("--csv", metavar="FILE", help="write each image's result as a table")
    _add_trusted(sub)
    _add_compute(sub)

    sub = command("export", "Write a saved model as ONNX, to run it without Python.")
    sub.add_argument("file", metavar="FILE", help="the model file")
    sub.add_argument("-o", "--output", required=True, metavar="FILE", help="the ONNX file to write")
    sub.add_argument(
        "--size",
        type=_size,
        metavar="HxW",
        help="of its input (default: any, or for hand-made descriptors the training images')",
    )
    sub.add_argument(
        "--channels", type=int, metavar="N", help="such as 4 for RGBA (default: as in training)"
    )
    sub.add_argument("--dtype", metavar="NAME", help="such as uint16 (default: as in training)")
    sub.add_argument(
        "--precision",
        choices=["float32", "int8"],
        default="float32",
        help="int8 stores DINOv2 in under half the space (default: as the model has it)",
    )
    sub.add_argument(
        "--check",
        nargs="+",
        metavar="IMAGES",
        help="files or folders on which to compare it with the model (default: made-up images)",
    )
    _add_extension(sub)
    _add_cache(sub)
    _add_trusted(sub)

    sub = command("describe", "Show what a model file holds.")
    sub.add_argument("file", metavar="FILE", help="the model file")
    _add_trusted(sub)
    return parser
