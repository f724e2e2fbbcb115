"""A comparison as files for a paper: Markdown, LaTeX, CSV and figures."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from skvision._runtime.files import atomic_write, write_text
from skvision._runtime.messages import note
from skvision._runtime.text import csv_text, printable
from skvision.evaluation import Ranking
from skvision.plotting import (
    plot_accuracy_against_time,
    plot_catching_curves,
    plot_confusions,
    plot_learning_curves,
    plot_scores,
)
from skvision.report import _tables
from skvision.report._confusions import Confusions
from skvision.report._html import drawn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Tables: TypeAlias = Mapping[str, list[list[str]]]  # by their captions, each with its header first

_FIGURES = ("scores", "time", "confusions", "learning_curves", "roc", "precision")
WRITE_UP_FILES = (
    *(f"results.{kind}" for kind in ("md", "tex", "csv")),
    *(f"{name}.{kind}" for name in _FIGURES for kind in ("pdf", "svg")),
)

_RECORD = ".skvision-write-up"  # the SHA-256 of each file that skvision wrote in the folder
_CLASSES_IN_A_MATRIX = 16
# Markup anywhere; what would make a link of an address; and what would begin a list.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#@^{}]|:(?=\S)|(?<=www)\.|^[-+]|(?<=\d)[.)](?= )")
_LATEX = {char: "\\" + char for char in "{}$&#_%"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "[": "{[}",  # this and the next would be read as part of the line break before them
    "*": "{*}",
}


def _markdown(tables: Tables, sentences: list[str]) -> str:
    def text(value: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(" ".join(value.split())))

    parts = []
    for caption, rows in tables.items():
        header, *body = ([text(cell) for cell in row] for row in rows)
        rule = [":--", *["--:"] * (len(header) - 1)]
        lines = (f"| {' | '.join(row)} |" for row in (header, rule, *body))
        parts += [text(caption), "\n".join(lines)]
    return "\n\n".join([*parts, "\n".join(f"- {text(it)}" for it in sentences)]) + "\n"


def _latex(tables: Tables, sentences: list[str]) -> str:
    """A fragment for a document to read in. It needs no package."""

    def text(value: str) -> str:
        escaped = printable(" ".join(value.split())).translate(str.maketrans(_LATEX))
        return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash

    lines = []
    for caption, rows in tables.items():
        header, *body = (" & ".join(map(text, row)) + r" \\" for row in rows)
        lines += [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize",
            rf"\caption{{{text(caption)}}}",
        ]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}", r"\hline", header]
        lines += [r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}", ""]
    items = [rf"\item {text(it)}" for it in sentences]
    return "\n".join([*lines, r"\begin{itemize}", *items, r"\end{itemize}", ""])


def _csv(comparison: Ranking) -> str:
    """A row for each model, with plain numbers."""
    keys = list(dict.fromkeys([comparison.metric, *comparison[comparison.best].scores]))
    bounds = [f"{of}_{end}" for of in ("score", "gap", "accuracy") for end in ("low", "high")]
    others = ["p_value", "fit_time", "predict_time", "model_size", "n_features"]
    rows = [["model", *keys, *bounds, *others, "best_params", "verdict"]]
    for name, result in comparison.items():
        numbers = [result.scores.get(key, math.nan) for key in keys]
        numbers += [*result.score_interval, *result.gap_interval, *result.accuracy_interval]
        numbers += [getattr(result, key) for key in others]
        cells = ["" if math.isnan(it) else f"{it:.8f}".rstrip("0").rstrip(".") for it in numbers]
        tuned = str(result.best_params) if any(result.best_params) else ""
        rows.append([name, *cells, tuned, result.verdict])
    return csv_text(rows)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def earlier_write_up(folder: Path) -> dict[str, str]:
    """The digests of the files that a write-up would replace. Raise unless skvision wrote them."""
    record = folder / _RECORD
    known = record.read_text("ascii", "replace").split() if record.is_file() else []
    found = {
        name: _digest(path.read_bytes()) if path.is_file() else ""
        for name in WRITE_UP_FILES
        if (path := folder / name).exists()
    }
    if foreign := [name for name, digest in found.items() if digest not in known]:
        raise FileExistsError(
            f"A write-up in {folder} would replace files that skvision did not write, or that were "
            f"edited since: {', '.join(foreign)}. Give --write-up another folder, or move them."
        )
    return found


def write_up(comparison: Ranking, folder: Path) -> list[Path]:
    """Write some of `WRITE_UP_FILES`, and return their paths."""
    earlier = earlier_write_up(folder)
    tables, sentences = _tables.captioned_tables(comparison), _tables.sentences(comparison)
    texts = {
        "results.md": _markdown(tables, sentences),
        "results.tex": _latex(tables, sentences),
        "results.csv": _csv(comparison),
    }
    files = {name: text.encode("utf-8", "backslashreplace") for name, text in texts.items()}
    matrix = Confusions(comparison, comparison.best).matrix(_CLASSES_IN_A_MATRIX)
    figures: dict[str, Callable[[Axes], object]] = {
        "scores": lambda ax: plot_scores(comparison, ax),
        "time": lambda ax: plot_accuracy_against_time(comparison, ax=ax),
    }
    if matrix.labels:  # of many classes, only those with mistakes are shown
        figures["confusions"] = lambda ax: plot_confusions(*matrix[:3], comparison.best, ax)
    if comparison[comparison.best].learning_curve:
        figures["learning_curves"] = lambda ax: plot_learning_curves(comparison, ax=ax)
    if any(result.positive_scores is not None for result in comparison.values()):
        figures["roc"] = lambda ax: plot_catching_curves(comparison, ax=ax)
        figures["precision"] = lambda ax: plot_catching_curves(comparison, "precision", ax=ax)
    for name, draw in figures.items():
        files |= {f"{name}.{kind}": drawn(draw, kind).getvalue() for kind in ("pdf", "svg")}
    # The record comes first and covers both write-ups, so an interrupted one can be run again.
    write_text(folder / _RECORD, "\n".join([*earlier.values(), *map(_digest, files.values()), ""]))
    for name, content in files.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    if stale := [name for name in earlier if name not in files]:
        for name in stale:
            (folder / name).unlink()
        note(f"Removed the figures of an earlier comparison from {folder}: {', '.join(stale)}.")
    return [folder / name for name in files]
