"""A comparison as files for a paper: Markdown, LaTeX, CSV and figures."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from skvision._runtime.files import atomic_write, write_text
from skvision._runtime.messages import note
from skvision._runtime.text import csv_text, printable
from skvision.evaluation import Ranking, findings
from skvision.plotting import (
    plot_accuracy_against_time,
    plot_catching_curves,
    plot_confusions,
    plot_learning_curves,
    plot_scores,
    scores_size,
)
from skvision.report import _tables
from skvision.report._html import drawn
from skvision.report._latex import latex

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIGURES = ("scores", "time", "confusions", "learning_curves", "roc", "precision")
WRITE_UP_FILES = (
    *(f"results.{kind}" for kind in ("md", "tex", "csv")),
    *(f"{name}.{kind}" for name in _FIGURES for kind in ("pdf", "svg")),
)

_RECORD = ".skvision-write-up"  # the SHA-256 of each file that skvision wrote in the folder
# Markup anywhere; what would make a link of an address; and what would begin a list.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#@^{}]|:(?=\S)|(?<=www)\.|^[-+]|(?<=\d)[.)](?= )")


def _markdown(answer: list[str], tables: list[_tables.CaptionedTable], remarks: list[str]) -> str:
    def text(value: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(" ".join(value.split())))

    parts = [text(" ".join(answer))]
    for table in tables:
        header, *body = ([text(cell) for cell in row] for row in table.rows)
        if table.has_winner:
            body[0][:2] = (f"**{cell}**" for cell in body[0][:2])
        rule = [":--", *["--:"] * (len(header) - 1)]
        lines = (f"| {' | '.join(row)} |" for row in (header, rule, *body))
        parts += [text(table.caption), "\n".join(lines)]
    return "\n\n".join([*parts, "\n".join(f"- {text(it)}" for it in remarks)]) + "\n"


def _csv(comparison: Ranking) -> str:
    """A row for each model, with plain numbers."""
    keys = list(dict.fromkeys([comparison.metric, *comparison[comparison.best].scores]))
    bounds = [f"{of}_{end}" for of in ("score", "gap", "accuracy") for end in ("low", "high")]
    others = ["p_value", "fit_time", "predict_time", "model_size", "n_features"]
    rows = [["model", *keys, *bounds, *others, "best_params", "verdict", "kind"]]
    for name, result in comparison.items():
        numbers = [result.scores.get(key, math.nan) for key in keys]
        numbers += [*result.score_interval, *result.gap_interval, *result.accuracy_interval]
        numbers += [getattr(result, key) for key in others]
        cells = ["" if math.isnan(it) else f"{it:.8f}".rstrip("0").rstrip(".") for it in numbers]
        tuned = str(result.best_params) if any(result.best_params) else ""
        rows.append([name, *cells, tuned, result.verdict, result.kind])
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
    # A page has no room for further scores beside the ranking one.
    content = findings(comparison), _tables.tables(comparison, width=0), _tables.remarks(comparison)
    texts = {
        "results.md": _markdown(*content),
        "results.tex": latex(*content),
        "results.csv": _csv(comparison),
    }
    files = {name: text.encode("utf-8", "backslashreplace") for name, text in texts.items()}
    figures: dict[str, Callable[[Axes], object]] = {
        "scores": lambda ax: plot_scores(comparison, ax=ax),
        "time": lambda ax: plot_accuracy_against_time(comparison, ax=ax),
        "confusions": lambda ax: plot_confusions(comparison, ax=ax),
    }
    if comparison[comparison.best].learning_curve:
        figures["learning_curves"] = lambda ax: plot_learning_curves(comparison, ax=ax)
    if any(result.positive_scores is not None for result in comparison.values()):
        figures["roc"] = lambda ax: plot_catching_curves(comparison, ax=ax)
        figures["precision"] = lambda ax: plot_catching_curves(comparison, "precision", ax=ax)
    sizes = {"scores": scores_size(comparison), "confusions": (4.2, 4.2)}
    for name, draw in figures.items():
        for kind in "pdf", "svg":
            files[f"{name}.{kind}"] = drawn(draw, kind, sizes.get(name)).getvalue()
    # The record comes first and covers both write-ups, so an interrupted one can be run again.
    write_text(folder / _RECORD, "\n".join([*earlier.values(), *map(_digest, files.values()), ""]))
    for name, data in files.items():
        with atomic_write(folder / name) as file:
            file.write(data)
    if stale := [name for name in earlier if name not in files]:
        for name in stale:
            (folder / name).unlink()
        note(f"Removed the figures of an earlier comparison from {folder}: {', '.join(stale)}.")
    return [folder / name for name in files]
